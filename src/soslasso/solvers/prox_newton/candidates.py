"""Which columns are candidates, and when their Gram matrix and factor are made again."""

import numpy as np

from soslasso.linalg.cholesky import DAMPING
from soslasso.linalg.columns import Columns
from soslasso.linalg.quadratic import Quadratic, gain
from soslasso.losses.evaluate import Response
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, variable
from soslasso.solvers import heuristics
from soslasso.solvers.prox_newton.screening import Watch, scan, travel, wanted
from soslasso.solvers.prox_newton.workspace import PartRecord, RunInput
from soslasso.solvers.terms.base import LOWER, NORM, UPPER, WEIGHT


@inner_kernel
def look(part: PartRecord, run: RunInput, weight: Floats, residual: Floats) -> None:
    """Bring the watch on the other columns up to this residual."""
    stride = travel(run.watch, part.lo, part.hi, residual, weight, part.alpha)
    part.distance += stride
    part.clock += part.speed * stride
    horizon = part.clock + part.speed * stride if part.speed > 0 else np.inf
    part.n_read, fastest, work = scan(
        run.watch, run.columns, run.traits, part.first, part.last, run.ratio,
        part.distance, part.clock, horizon, heuristics.CORRECTING_MOVE * part.stride,
    )  # fmt: skip
    part.speed = max(heuristics.SPEED_MARGIN * fastest, heuristics.SPEED_DECAY * part.speed)
    part.work += work


@inner_kernel
def find_entering(part: PartRecord, run: RunInput, share: float, lead: float) -> None:
    """Find the columns whose gradients, `lead` alphas ahead, would pass this share of their thresholds."""
    most = min(heuristics.FIRST_BATCH + part.count // 2, heuristics.LARGEST_BATCH)
    ahead, slack = lead * part.stride, run.slack / part.alpha
    if part.iterative:
        most = heuristics.LARGEST_BATCH + part.count
    part.n_new = wanted(run.watch, run.traits, part.n_read, share * run.ratio, ahead, slack, most)
    if (
        not part.iterative
        and 0 < part.n_new < heuristics.SMALL_BATCH
        and part.hi - part.lo > heuristics.TALL * part.count
    ):
        share, most = heuristics.TOP_UP_SHARE, variable(heuristics.TOPPED_UP)
        part.n_new = wanted(run.watch, run.traits, part.n_read, share * run.ratio, ahead, slack, most)


@inner_kernel
def weigh_renewal(part: PartRecord, columns: Columns, own: Ints, response: Response) -> None:
    """Decide whether the Gram matrix's old curvature has now cost as much as a new one would."""
    entries, n_sparse, n_rows = 0.0, 0, part.hi - part.lo
    for j in own:
        is_sparse = columns.size[j] < columns.height[j]
        entries += columns.size[j] * (heuristics.SPARSE_COST if is_sparse else 1.0)
        n_sparse += is_sparse
    coupling = heuristics.COUPLING_COST if response.couple else 0.0
    passes = 2 * entries + (heuristics.ROW_COST + 3 * coupling) * n_rows + (part.last - part.first)
    part.step_cost = passes + 4.0 * part.count**2
    growth, row_cost = 1 + part.n_new / max(part.count, 1), heuristics.VECTOR_COST * min(response.width, 2)
    part.gradient_cost = growth * (2 * entries + heuristics.GRADIENT_COST * part.count) + (row_cost + coupling) * n_rows
    part.gram_cost = growth * entries + heuristics.FACTOR_SPEED * (row_cost / 2 + coupling) * n_rows
    if response.quadratic and len(own) and columns.size[own[-1]] > columns.height[own[-1]]:
        part.gram_cost /= heuristics.COUNTING_SPEED
    if part.iterative:  # renewing then costs one more pass
        idle = part.count - part.free > heuristics.IDLE_SHARE * part.count and part.n_steps == 0
        part.renewed, part.debt = not response.quadratic or idle or part.debt == np.inf, 0.0
        return
    renewal = (part.free**3 / 1.5 + part.count * entries / 2) / heuristics.BLOCK_SPEED
    renewal += (heuristics.SCRATCH_COST * n_sparse + coupling * part.count) * n_rows
    pays = not response.quadratic and part.debt + heuristics.RENEWAL_CREDIT * part.step_cost > renewal
    part.renewed = pays or part.debt == np.inf
    if part.renewed:
        part.debt = 0.0
        part.work += renewal


@inner_kernel
def admit(part: PartRecord, watch: Watch, qp: Quadratic, candidates: Ints) -> int:
    """Add the columns found and, on renewal, forget those far from entering. Return how many need no products."""
    known = kept = 0 if part.renewed else part.count
    for c in range(known, part.count):
        j = candidates[c]
        if qp.w[c] == 0 and abs(qp.pull[c]) < heuristics.FORGET_BELOW * qp.l1[c]:
            watch.due[j] = -np.inf
            watch.level[j], watch.seen[j] = qp.pull[c] / part.alpha, part.distance
        else:
            candidates[kept], qp.w[kept] = j, qp.w[c]
            kept += 1
    for j in watch.found[: part.n_new]:
        watch.due[j] = np.inf
        candidates[kept] = j
        qp.w[kept] = qp.sign[kept] = 0.0
        kept += 1
    part.count = kept
    part.exact = min(part.exact, known)
    return known


@inner_kernel
def load_penalty(part: PartRecord, run: RunInput, qp: Quadratic, own: Ints, known: int, l2: Floats) -> bool:
    """Give the candidates this alpha's penalty. Return whether the factor must be made again."""
    alpha, traits = part.alpha, run.traits
    # The factor keeps an earlier alpha's ridge while correcting for it is cheaper than a new one.
    drift = abs(np.log(part.factored_alpha / alpha)) if run.ratio < 1 else 0.0
    allowed = min(heuristics.DRIFT_MOST, heuristics.DRIFT_PER_FREE * max(part.free - heuristics.DRIFT_FREE, 0))
    afresh = known == 0 or drift > allowed
    if afresh:
        part.factored_alpha = alpha
    for c, j in enumerate(own):
        qp.l1[c] = alpha * run.ratio * traits[WEIGHT, j]
        l2[c] = alpha * (1 - run.ratio) * traits[WEIGHT, j]
        qp.lower[c], qp.upper[c] = traits[LOWER, j], traits[UPPER, j]
        qp.slack[c] = run.slack * traits[NORM, j]
        if part.iterative:
            continue
        qp.pull[c] -= l2[c] * qp.w[c]
        if afresh or c >= known:
            qp.ridge[c] = l2[c] * (part.factored_alpha / alpha) + DAMPING * qp.G[c, c]
    return afresh and not part.iterative


@inner_kernel
def candidates_penalty(qp: Quadratic, l2: Floats) -> float:
    total = 0.0
    for c in range(len(l2)):
        total += abs(qp.w[c]) * (qp.l1[c] + 0.5 * l2[c] * abs(qp.w[c]))
    return total


@inner_kernel
def first_order_gap(part: PartRecord, run: RunInput, qp: Quadratic, own: Ints, l2: Floats, whole: bool) -> float:
    """About the gap that a residual leaves, whose gradients are in `qp.pull`.

    Scaling it down to be feasible loses that share of the penalty, or of the `whole` objective.
    """
    excess = unpenalised_slope = sensitivity = gap = 0.0
    for c, j in enumerate(own):
        slope = gain(qp.w[c], qp.pull[c] - l2[c] * qp.w[c], qp.l1[c], qp.lower[c], qp.upper[c])
        slope, norm = max(abs(slope) - qp.slack[c], 0.0), run.traits[NORM, j]
        if l2[c] > 0:
            gap += slope * slope / l2[c]
        elif qp.l1[c] > 0:
            gap += slope * abs(qp.w[c])
            excess = max(excess, slope / qp.l1[c])
            sensitivity = max(sensitivity, norm / qp.l1[c])
        elif slope > 0:
            unpenalised_slope = max(unpenalised_slope, slope / norm)
    at_stake = part.objective if whole else candidates_penalty(qp, l2)
    return gap + (excess + unpenalised_slope * sensitivity) * at_stake
