"""Proximal Newton along a run of alphas, for one part and an elastic net: the compiled core.

Each step minimises a quadratic model exactly, over the candidates: the columns that are, or are about
to be, in the support. Their Gram matrix is kept while it still gives fast steps, however old its
curvature. The model's own residual is the dual point, so the gap is second order in the model's error.
Where a factor does not pay, conjugate gradients minimise the model instead.
"""

from enum import IntEnum

import numpy as np

from soslasso.linalg.columns import Columns, add_combination, fill_dots
from soslasso.linalg.gram import extend_gram, subtract_curved
from soslasso.linalg.quadratic import Quadratic, minimise, refactor
from soslasso.losses.evaluate import Derivatives, Response, evaluate_part
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, lean_kernel, unsigned
from soslasso.solvers import heuristics
from soslasso.solvers.prox_newton.candidates import (
    admit,
    candidates_penalty,
    find_entering,
    first_order_gap,
    load_penalty,
    look,
    weigh_renewal,
)
from soslasso.solvers.prox_newton.method import close_account, should_change
from soslasso.solvers.prox_newton.prediction import predict
from soslasso.solvers.prox_newton.screening import list_due
from soslasso.solvers.prox_newton.workspace import PartRecord, RowVectors, RunInput, RunOutput

_ROUNDING = 1e-14  # of the objective
_MOST_HALVINGS = 58
_MOST_CORRECTIONS, _NEGLIGIBLE = 30, 1e-4  # of the factor's ridge, until it hides only this share of the goal


class Halt(IntEnum):
    """Why `advance` returned."""

    FINISHED = 0
    PAUSED = 1  # so that Python can see an interrupt
    FULL = 2  # the candidates need more room
    CHANGE = 3  # from the factor to conjugate gradients, or back
    GRAM = 4  # its new columns are many enough to be made in pieces
    MODEL = 5  # conjugate gradients are to minimise it
    FACTOR = 6  # it is large enough for LAPACK
    SOLVED = 7  # one alpha, at such a cost that the next may be worth skipping


@lean_kernel
def advance(
    response: Response, rows: RowVectors, run: RunInput, out: RunOutput,
    qp: Quadratic, candidates: Ints, records: np.ndarray, budget: Ints, scratch: Floats,
) -> int:  # fmt: skip
    """Solve the run's alphas from the record's `at` on, spending `budget`. It can be resumed after any halt.

    `scratch` has three rows as long as `candidates`. The first holds their ridge.
    """
    part, columns = records[0], run.columns
    if not (part.halted or part.between):
        _resume(part, response, rows, run)
    part.between = False
    while part.at < len(run.alphas):
        dual = out.dual[part.at]
        if not part.halted:
            _begin_alpha(part, response, rows, run)
        while True:
            if not part.halted:
                if part.work > heuristics.WORK_PER_CALL:
                    return Halt.PAUSED.value
                weigh_renewal(part, columns, candidates[: part.count], response)
                if should_change(part, run, response):
                    return Halt.CHANGE.value
                if part.count + part.n_new > len(candidates):
                    part.debt = np.inf if part.renewed else part.debt
                    return Halt.FULL.value
                part.known = admit(part, run.watch, qp, candidates)
                _linearise(part, rows)
                if not part.iterative:
                    if (part.count - part.known) * part.gram_cost > heuristics.LARGE_GRAM:
                        part.halted = Halt.GRAM.value
                        return part.halted
                    extend_gram(columns, candidates[: part.count], part.known, rows.curvature, part.lo, qp.G)

            own = candidates[: part.count]
            l2, old, new = scratch[0, : part.count], scratch[1, : part.count], scratch[2, : part.count]
            if part.halted < Halt.MODEL.value:
                fill_dots(columns, own[part.exact :], rows.target, qp.pull[part.exact :])
                part.exact = part.count if response.quadratic else 0
                afresh = load_penalty(part, run, qp, own, part.known, l2)
                _begin_step(part, run, qp, l2, old)
                if part.iterative or (afresh and part.free > heuristics.LAPACK_FACTOR):
                    part.halted = Halt.MODEL.value if part.iterative else Halt.FACTOR.value
                    return part.halted
                if afresh:
                    part.free = refactor(qp, part.count)
            part.halted = 0
            budget[part.at] -= _minimise_model(part, qp, l2, new, budget[part.at])

            whole = _search_line(part, response, rows, columns, own, qp, l2, old, new)
            as_it_is = response.quadratic or (run.own_dual and run.by_tangent[part.at])
            error = _find_dual_point(part, rows, whole, as_it_is, dual) + part.shortfall
            if run.by_tangent[part.at] and error <= part.goal:
                fill_dots(columns, own, rows.local.residual, qp.pull)
                part.exact = part.count
                error = max(error, first_order_gap(part, run, qp, own, l2, not run.followed[part.at]))
            _charge_for_step(part, error, response.quadratic)
            look(part, run, response.weight, dual)
            find_entering(part, run, 1.0, 0.0)
            if _is_last_step(part, error, run.absolute) or budget[part.at] <= 0:
                break
        _record(part, out, candidates, qp.w)
        if run.own_dual:
            out.tangent[part.at] = _tangent(part, rows.local.residual, rows.margin, response.offset, dual)
        close_account(part, run)
        part.stride = part.distance - part.began
        part.previous = part.at
        part.at += 1
        exact = response.quadratic and not part.iterative  # such fits are worth more than skipping saves
        worth_asking = part.at >= part.wake and part.step_cost > run.skipped_cost and not exact
        if part.skipping or worth_asking:
            part.between = part.skipping = True
            return Halt.SOLVED.value
    return Halt.FINISHED.value


@inner_kernel
def _resume(part: PartRecord, response: Response, rows: RowVectors, run: RunInput) -> None:
    part.loss = evaluate_part(response, part.lo, part.hi, rows.margin, rows.local)
    if part.alpha == 0:
        part.alpha = run.alphas[0]
    part.speed = part.work = 0.0
    part.exact = 0
    look(part, run, response.weight, rows.local.residual)
    part.speed = 0.0  # that move from nowhere measures nothing


@inner_kernel
def _begin_alpha(part: PartRecord, response: Response, rows: RowVectors, run: RunInput) -> None:
    """Move on to the next alpha, and guess from the last two where the path is heading."""
    fall = np.log(part.alpha / run.alphas[part.at])
    lead = fall / np.log(part.earlier_alpha / part.alpha)
    if not 0 < lead < heuristics.LONGEST_LEAD:
        lead = 0.0
    part.earlier_alpha = part.alpha
    part.alpha = run.alphas[part.at]
    part.error, part.stalls, part.began = np.inf, 0, part.distance

    if not response.quadratic:
        predict(part, rows, lead)
    part.guessed = lead > 0 and not response.quadratic
    if part.guessed:
        part.exact = 0
        evaluate_part(response, part.lo, part.hi, rows.trial, rows.local)

    if part.speed:  # the latest scan may have followed a small correction, and so have read few columns
        part.n_read = list_due(run.watch, part.first, part.last, part.clock + part.speed * part.stride)
    caution = min(max(fall, 0.0), heuristics.MOST_CAUTION)
    if part.speed and part.iterative:  # a late entrant would cost another solve
        find_entering(part, run, 1 - heuristics.ITERATIVE_CAUTION * caution, lead)
    elif part.speed:
        find_entering(part, run, 1 - heuristics.TREND_CAUTION * caution, lead)
    else:  # the gradients have no trends yet
        find_entering(part, run, 1 - caution, 0.0)


@inner_kernel
def _linearise(part: PartRecord, rows: RowVectors) -> None:
    """Set the model's residual and, on renewal, its curvature."""
    if part.renewed:
        _copy(part, rows.local.diagonal, rows.curvature.diagonal)
        depth = len(rows.local.coupling) // len(rows.margin)
        for at in range(depth * part.lo, depth * part.hi):
            rows.curvature.coupling[at] = rows.local.coupling[at]
    _copy(part, rows.local.residual, rows.target)
    if part.guessed:
        subtract_curved(rows.curvature, part.lo, part.hi, rows.change, rows.target)


@inner_kernel
def _begin_step(part: PartRecord, run: RunInput, qp: Quadratic, l2: Floats, old: Floats) -> None:
    for c in range(part.count):
        old[c] = qp.w[c]
    part.objective = part.loss + candidates_penalty(qp, l2)
    part.goal = run.relative[part.at] * part.objective + run.absolute


@inner_kernel
def _minimise_model(part: PartRecord, qp: Quadratic, l2: Floats, new: Floats, budget: int) -> int:
    """Take qp.w and `new` to the model's minimum. Return the iterations that this counts for."""
    count, rounds = part.count, 0
    for c in range(count):
        new[c] = qp.w[c]
    if part.iterative:  # it is there already
        return 1
    part.shortfall = 0.0
    most = min(budget, heuristics.MOST_ROUNDS, 1 + heuristics.ROUND_ENTRIES // (count * count + 1))
    for _ in range(_MOST_CORRECTIONS):
        part.free, taken, part.solved = minimise(qp, count, part.free, most - rounds)
        rounds += taken
        if _correct_ridge(qp, l2, new) <= _NEGLIGIBLE * part.goal or not part.solved:
            break
    for c in range(count):
        qp.pull[c] += l2[c] * qp.w[c]
    part.work += part.step_cost * (1 + part.n_new / heuristics.BLOCK_SPEED)
    part.work += heuristics.ROUND_COST * rounds * count * count
    part.regret += heuristics.UPKEEP_COST * max(rounds - 1, 0) * part.free**2
    return max(rounds, 1)


@inner_kernel
def _correct_ridge(qp: Quadratic, l2: Floats, before: Floats) -> float:
    """Undo the factor's ridge, where it is not the penalty's. Return the gap that this uncovers."""
    gap = 0.0
    for c in range(len(l2)):
        error = (qp.ridge[c] - l2[c]) * (qp.w[c] - before[c])
        qp.pull[c] += error
        before[c] = qp.w[c]
        first_order = abs(error * qp.w[c])
        gap += min(first_order, error * error / l2[c]) if l2[c] > 0 else first_order
    return gap


@inner_kernel
def _search_line(
    part: PartRecord, response: Response, rows: RowVectors, columns: Columns,
    own: Ints, qp: Quadratic, l2: Floats, old: Floats, new: Floats,
) -> bool:  # fmt: skip
    """Go as much of the way from `old` to `new` as lowers the objective. Return whether that is all of it."""
    length, halvings = 1.0, 0
    while True:
        _copy(part, response.offset, rows.trial)
        add_combination(columns, own, qp.w, rows.trial)
        part.loss = evaluate_part(response, part.lo, part.hi, rows.trial, rows.local)
        part.progress = part.objective - part.loss - candidates_penalty(qp, l2)
        if response.quadratic or length == 0 or part.progress >= -_ROUNDING * part.objective:
            break
        if part.guessed or halvings == _MOST_HALVINGS:  # a wrong guess is dropped at once
            length = 0.0
        else:
            length *= 0.5
        halvings += 1
        for c in range(part.count):
            qp.w[c] = old[c] + length * (new[c] - old[c]) if length else old[c]
    part.guessed = False
    trial, margin, change = rows.trial, rows.margin, rows.change
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        change[i], margin[i] = trial[i] - margin[i], trial[i]
    return length == 1


@inner_kernel
def _find_dual_point(part: PartRecord, rows: RowVectors, whole: bool, as_it_is: bool, dual: Floats) -> float:
    """Fill in `dual` with the model's residual, or the loss's `as_it_is`. Return about the gap between the two."""
    if as_it_is or not whole:
        _copy(part, rows.local.residual, dual)
        return 0.0 if whole else np.inf
    _copy(part, rows.target, dual)
    subtract_curved(rows.curvature, part.lo, part.hi, rows.change, dual)
    return mismatch(part, rows.local, dual)


@lean_kernel
def mismatch(part: PartRecord, local: Derivatives, dual: Floats) -> float:
    """About the loss's share of the duality gap."""
    total, residual, diagonal = 0.0, local.residual, local.diagonal
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        error = abs(dual[i] - residual[i])
        total += error * error / (2 * diagonal[i] + error)
    return total


@inner_kernel
def _charge_for_step(part: PartRecord, error: float, quadratic: bool) -> None:
    """Blame the Gram matrix's old curvature for a step that fell short, and for those that its pace foretells."""
    if not error > part.goal or part.iterative:
        return
    left = error / part.error
    if error == np.inf or (quadratic and left > heuristics.SLOW_STEP):
        part.debt = np.inf
    elif left > heuristics.SLOW_STEP and not part.n_new:  # new columns would explain it
        part.debt += part.step_cost * (1 + np.log(error / part.goal) / max(-np.log(left), 1e-3))
    else:
        part.debt += part.step_cost


@inner_kernel
def _is_last_step(part: PartRecord, error: float, absolute: float) -> bool:
    """Take in a step's error. Return whether this alpha is solved, or has stalled."""
    fresh = part.renewed or part.iterative
    if fresh and not part.n_new and part.progress <= _ROUNDING * part.objective and error >= 0.5 * part.error:
        part.stalls += 1
    part.error = error
    close = error <= part.goal or part.objective - part.progress <= absolute
    return (close and part.solved and not part.n_new) or part.stalls > 1


@inner_kernel
def _record(part: PartRecord, out: RunOutput, candidates: Ints, w: Floats) -> None:
    slot, coef = out.slot, out.coef
    for c in range(part.count):
        j = candidates[c]
        if w[c] != 0 and slot[j] == 0:
            slot[j] = slot[-1] = slot[-1] + 1
            for k in range(coef.shape[1]):
                coef[slot[j], k] = 0.0
        coef[slot[j], part.at] = w[c]
    out.loss[part.at] = part.loss


@inner_kernel
def _tangent(part: PartRecord, residual: Floats, margin: Floats, offset: Floats, dual: Floats) -> float:
    """Make the loss's own residual the dual point, and return its tangent plane's height at the offset."""
    total = 0.0
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        dual[i] = residual[i]
        total += residual[i] * (margin[i] - offset[i])
    return part.loss + total


@inner_kernel
def _copy(part: PartRecord, source: Floats, out: Floats) -> None:
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        out[i] = source[i]
