"""Proximal Newton along a run of alphas, for one part and a convex separable penalty: the compiled core.

Each step minimises a quadratic model exactly, over the candidates: the columns that are, or are about
to be, in the support. Their Gram matrix is kept while it still gives fast steps, however old its
curvature. The model's own residual is the dual point, so the gap is second order in the model's error.
"""

import numpy as np

from soslasso.linalg.cholesky import DAMPING
from soslasso.linalg.columns import Columns, add_combination, fill_dots
from soslasso.linalg.gram import extend_gram, subtract_curved
from soslasso.linalg.quadratic import Quadratic, minimise, refactor
from soslasso.losses.evaluate import Local, Response, evaluate_part
from soslasso.losses.squared import SQUARED
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, kernel, unsigned, variable
from soslasso.solvers.lasso.run_state import Job, Memory, Rows
from soslasso.solvers.lasso.screening import Watch, scan, travel, wanted

FINISHED, PAUSED, FULL = 0, 1, 2
_WORK_PER_CALL = 3e9  # multiplications before Python can see an interrupt
_ROUND_ENTRIES = 20_000_000  # and, for the same reason, rounds times entries of the Gram matrix
_BLOCK_SPEED = 8.0  # of a matrix product, beside a product with one vector


@inner_kernel
def _combine(part: Memory, a: Floats, amount: float, b: Floats, out: Floats) -> None:
    """out = a + amount * b, on the part's rows."""
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        out[i] = a[i] + amount * b[i]


@inner_kernel
def _copy(part: Memory, source: Floats, out: Floats) -> None:
    for i in range(unsigned(part.lo), unsigned(min(part.hi, len(out)))):
        out[i] = source[i]


@inner_kernel
def _penalty(qp: Quadratic, l2: Floats) -> float:
    total = 0.0
    for c in range(len(l2)):
        total += abs(qp.w[c]) * (qp.l1[c] + 0.5 * l2[c] * abs(qp.w[c]))
    return total


@inner_kernel
def _mismatch(part: Memory, local: Local, dual: Floats) -> float:
    """About the loss's share of the duality gap."""
    total, residual, diagonal = 0.0, local.residual, local.diagonal
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        error = abs(dual[i] - residual[i])
        total += error * error / (2 * diagonal[i] + error)
    return total


@inner_kernel
def _costs(part: Memory, columns: Columns, candidates: Ints) -> tuple[float, float]:
    """The work of one step, and of a new Gram matrix and factor."""
    entries = 0.0
    for c in range(part.count):
        entries += columns.size[candidates[c]]
    step = 2 * entries + 30.0 * (part.hi - part.lo) + 4.0 * part.count**2 + (part.last - part.first)
    return step, (part.free**3 / 1.5 + part.count * entries / 2) / _BLOCK_SPEED


@inner_kernel
def _admit(part: Memory, watch: Watch, qp: Quadratic, candidates: Ints, n_new: int, renew: bool) -> int:
    """Add the columns found and, on renewal, forget those far from entering. Return how many need no products."""
    known = kept = 0 if renew else part.count
    for c in range(known, part.count):
        j = candidates[c]
        if qp.w[c] == 0 and abs(qp.pull[c]) < 0.9 * qp.l1[c]:
            watch.due[j], watch.level[j], watch.seen[j] = -np.inf, qp.pull[c] / part.alpha, part.distance
        else:
            candidates[kept], qp.w[kept], kept = j, qp.w[c], kept + 1
    for j in watch.found[:n_new]:
        candidates[kept], qp.w[kept], qp.sign[kept], watch.due[j], kept = j, 0.0, 0.0, np.inf, kept + 1
    part.count, part.exact = kept, min(part.exact, known)
    return known


@inner_kernel
def _load_penalty(part: Memory, job: Job, qp: Quadratic, own: Ints, known: int, l2: Floats) -> bool:
    """Give the candidates this alpha's penalty. Return whether the factor must be made again."""
    alpha, table = part.alpha, job.table
    # The factor keeps an earlier alpha's ridge while correcting for it is cheaper than a new one.
    drift = abs(np.log(part.factored_alpha / alpha)) if job.ratio < 1 else 0.0
    afresh = known == 0 or drift > min(0.3, 0.002 * max(part.free - 40, 0))
    if afresh:
        part.factored_alpha = alpha
    for c, j in enumerate(own):
        qp.l1[c], l2[c] = alpha * job.ratio * table[0, j], alpha * (1 - job.ratio) * table[0, j]
        qp.lower[c], qp.upper[c], qp.slack[c] = table[1, j], table[2, j], job.slack * table[3, j]
        qp.pull[c] -= l2[c] * qp.w[c]
        if afresh or c >= known:
            qp.ridge[c] = l2[c] * (part.factored_alpha / alpha) + DAMPING * qp.G[c, c]
    return afresh


@inner_kernel
def _correct_ridge(qp: Quadratic, l2: Floats, before: Floats) -> float:
    """Undo the factor's ridge, where it is not the penalty's. Return the gap that this uncovers."""
    gap = 0.0
    for c in range(len(l2)):
        error = (qp.ridge[c] - l2[c]) * (qp.w[c] - before[c])
        qp.pull[c] += error
        before[c] = qp.w[c]
        gap += min(abs(error * qp.w[c]), error * error / l2[c]) if l2[c] > 0 else abs(error * qp.w[c])
    return gap


@inner_kernel
def _look(part: Memory, job: Job, weight: Floats, residual: Floats) -> None:
    """Bring the watch on the other columns up to this residual."""
    stride = travel(job.watch, part.lo, part.hi, residual, weight, part.alpha)
    part.distance, part.clock = part.distance + stride, part.clock + part.speed * stride
    horizon = part.clock + part.speed * stride if part.speed > 0 else np.inf
    part.read, fastest, work = scan(
        job.watch, job.columns, job.table, part.first, part.last, job.ratio, part.distance, part.clock, horizon
    )
    part.speed, part.work = max(1.5 * fastest, 0.97 * part.speed), part.work + work


@inner_kernel
def _expected(part: Memory, job: Job, share: float, lead: float) -> int:
    """Find the columns whose gradients, `lead` alphas ahead, would pass this share of their thresholds."""
    most, slack = min(32 + part.count // 2, 600), job.slack / part.alpha
    found = wanted(job.watch, job.table, part.read, share * job.ratio, lead * part.stride, slack, most)
    if 0 < found < 16 and part.hi - part.lo > 8 * part.count:  # one pass admits many as cheaply as one
        return wanted(job.watch, job.table, part.read, 0.7 * job.ratio, lead * part.stride, slack, variable(24))
    return found


@inner_kernel
def _record(part: Memory, job: Job, candidates: Ints, w: Floats) -> None:
    slot, coef = job.slot, job.coef
    for c in range(part.count):
        j = candidates[c]
        if w[c] != 0 and slot[j] == 0:
            slot[j] = slot[-1] = slot[-1] + 1
            for k in range(coef.shape[1]):
                coef[slot[j], k] = 0.0
        coef[slot[j], part.at] = w[c]
    job.loss[part.at] += part.loss


@kernel
def advance(
    response: Response, rows: Rows, job: Job, qp: Quadratic, candidates: Ints, memory: np.ndarray, budget: Ints
) -> int:
    """Solve the run's alphas from memory["at"] on, spending `budget`. Return why it stopped; it can be resumed."""
    # One function, since each layer of kernels over the linear algebra would compile all of it again.
    part, columns, local, quadratic = memory[0], job.columns, rows.local, response.code == SQUARED
    lo, hi = part.lo, part.hi
    part.loss = evaluate_part(response, lo, hi, rows.margin, local)
    part.alpha, part.speed, part.exact, part.work = part.alpha or job.alphas[0], 0.0, 0, 0.0
    _look(part, job, response.weight, local.residual)
    part.speed = 0.0  # that move from nowhere measures nothing
    while part.at < len(job.alphas):
        dual, fall = job.dual[part.at], np.log(part.alpha / job.alphas[part.at])
        lead = fall / np.log(part.earlier_alpha / part.alpha)
        lead, part.earlier_alpha, part.alpha = (lead if 0 < lead < 2.5 else 0.0, part.alpha, job.alphas[part.at])
        guessed = lead > 0 and not quadratic
        _combine(part, rows.margin, -1.0, rows.earlier, rows.change)
        _copy(part, rows.margin, rows.earlier)
        if guessed:  # linearise the loss where the path is heading
            _combine(part, rows.margin, lead, rows.change, rows.trial)
            evaluate_part(response, lo, hi, rows.trial, local)
            _combine(part, rows.margin, -1.0, rows.trial, rows.change)
        caution = min(max(fall, 0.0), 0.3) * (0.25 if part.speed else 1.0)
        n_new = _expected(part, job, 1 - caution, lead if part.speed else 0.0)
        began, last_error, stalls = part.distance, np.inf, 0
        while True:
            if part.count + n_new > len(candidates) or part.work > _WORK_PER_CALL:
                return PAUSED if part.work > _WORK_PER_CALL else FULL
            step_cost, renewal = _costs(part, columns, candidates)
            renew = part.debt == np.inf or (not quadratic and part.debt + 0.3 * step_cost > renewal)
            if renew:
                part.debt, part.work = 0.0, part.work + renewal
                _copy(part, local.diagonal, rows.curvature.diagonal)
                _copy(part, local.coupling, rows.curvature.coupling)
            known = _admit(part, job.watch, qp, candidates, n_new, renew)
            count, own = part.count, candidates[: part.count]
            extend_gram(columns, own, known, rows.curvature, lo, qp.G)

            # The model, whose residual at the present margin is `target`, and its minimum.
            _copy(part, local.residual, rows.target)
            if guessed:
                subtract_curved(rows.curvature, lo, hi, rows.change, rows.target)
            fill_dots(columns, own[part.exact :], rows.target, qp.pull[part.exact :])
            l2, old, new = np.empty(count), np.empty(count), np.empty(count)
            for c in range(count):
                old[c] = new[c] = qp.w[c]
            if _load_penalty(part, job, qp, own, known, l2):
                part.free = refactor(qp, count)
            objective = part.loss + _penalty(qp, l2)
            goal, rounds, solved = job.relative[part.at] * objective + job.absolute, 0, False
            most_rounds = min(budget[part.at], 20, 1 + _ROUND_ENTRIES // (count * count + 1))
            for _ in range(30):
                part.free, taken, solved = minimise(qp, count, part.free, most_rounds - rounds)
                rounds += taken
                if _correct_ridge(qp, l2, new) <= 1e-4 * goal or not solved:
                    break
            for c in range(count):
                qp.pull[c] += l2[c] * qp.w[c]
            budget[part.at] -= max(rounds, 1)
            part.work += step_cost * (1 + n_new / _BLOCK_SPEED) + 20.0 * rounds * count * count
            part.exact = count if quadratic else 0

            # As much of the way there as lowers the objective. A wrong guess is dropped at once.
            length = 1.0
            for attempt in range(60):
                _copy(part, response.offset, rows.trial)
                add_combination(columns, own, qp.w, rows.trial)
                part.loss = evaluate_part(response, lo, hi, rows.trial, local)
                progress = objective - part.loss - _penalty(qp, l2)
                if quadratic or length == 0 or progress >= -1e-14 * objective:
                    break
                length = 0.0 if guessed or attempt == 58 else 0.5 * length
                for c in range(count):
                    qp.w[c] = old[c] + length * (new[c] - old[c]) if length else old[c]
            _combine(part, rows.trial, -1.0, rows.margin, rows.change)
            _copy(part, rows.trial, rows.margin)

            # The dual point, the gap that it leaves, and the columns that it shows to be missing.
            _copy(part, local.residual if quadratic or length < 1 else rows.target, dual)
            if not quadratic and length == 1:
                subtract_curved(rows.curvature, lo, hi, rows.change, dual)
            error, guessed = np.inf if length < 1 else _mismatch(part, local, dual), False
            _look(part, job, response.weight, dual)
            n_new = _expected(part, job, 1.0, 0.0)
            if error > goal:
                part.debt = np.inf if length < 1 or error > 0.3 * last_error else part.debt + step_cost
            stalls += renew and not n_new and progress <= 1e-14 * objective and error >= 0.5 * last_error
            done = solved and not n_new and (error <= goal or objective - progress <= job.absolute)
            if done or stalls > 1 or budget[part.at] <= 0:
                break
            last_error = error
        _record(part, job, candidates, qp.w)
        part.at, part.stride = part.at + 1, part.distance - began
    return FINISHED
