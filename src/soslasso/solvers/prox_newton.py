"""Proximal Newton along a run of alphas, for one part and a convex separable penalty: the compiled core.

Each step minimises a quadratic model exactly, over the candidates: the columns that are, or are about
to be, in the support. Their Gram matrix is kept while it still gives fast steps, however old its
curvature. The model's own residual is the dual point, so the gap is second order in the model's error.
"""

from typing import NamedTuple

import numpy as np

from soslasso.design.columns import Columns, add_combination, fill_dots
from soslasso.design.gram import Curvature, extend_gram, subtract_curved
from soslasso.losses.evaluate import Local, Response, evaluate_part
from soslasso.losses.squared import SQUARED
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel, lean_kernel
from soslasso.solvers.cholesky import DAMPING
from soslasso.solvers.quadratic import Quadratic, minimise, refactor
from soslasso.solvers.screening import Watch, scan, travel, wanted

FINISHED, PAUSED, FULL = 0, 1, 2
_WORK_PER_CALL = 3e8  # multiplications before Python can see an interrupt
_BLOCK_SPEED = 8.0  # of a matrix product, beside a product with one vector

# What one part remembers between calls.
MEMORY = np.dtype(
    [(name, np.int64) for name in ("lo", "hi", "first", "last", "count", "free", "at")]
    + [(name, np.float64) for name in ("loss", "alpha", "earlier_alpha", "factored_alpha", "debt", "stride")]
)


class Rows(NamedTuple):
    """Vectors over the rows. `curvature` is the one that the Gram matrices were made with."""

    margin: Floats
    earlier: Floats
    trial: Floats
    change: Floats
    target: Floats
    local: Local
    curvature: Curvature


class Job(NamedTuple):
    """One run: its columns with their `table` (see `Term`), and where its results go.

    Column j's coefficients are row slot[j] of `coef`. Rows are given out from 1 on; slot[-1] counts them.
    """

    columns: Columns
    table: Floats
    watch: Watch
    alphas: Floats
    budget: Ints
    ratio: float
    relative: float
    absolute: float
    slack: float
    slot: Ints
    coef: Floats
    dual: Floats
    loss: Floats


@lean_kernel
def _prune(watch: Watch, qp: Quadratic, candidates: Ints, count: int, alpha: float, now: float) -> int:
    """Forget the candidates that are far from entering."""
    kept = 0
    for c in range(count):
        j = candidates[c]
        if qp.w[c] == 0 and abs(qp.pull[c]) < 0.9 * qp.l1[c]:
            watch.due[j], watch.level[j], watch.seen[j] = -np.inf, qp.pull[c] / alpha, now
        else:
            candidates[kept], qp.w[kept] = j, qp.w[c]
            kept += 1
    return kept


@lean_kernel
def _penalty(qp: Quadratic, l2: Floats) -> float:
    total = 0.0
    for c in range(len(l2)):
        total += abs(qp.w[c]) * (qp.l1[c] + 0.5 * l2[c] * abs(qp.w[c]))
    return total


@lean_kernel
def _correct_ridge(qp: Quadratic, l2: Floats, before: Floats) -> float:
    """Undo the factor's ridge, where it is not the penalty's. Return the gap that this uncovers."""
    gap = 0.0
    for c in range(len(l2)):
        error = (qp.ridge[c] - l2[c]) * (qp.w[c] - before[c])
        qp.pull[c] += error
        before[c] = qp.w[c]
        gap += min(abs(error * qp.w[c]), error * error / l2[c]) if l2[c] > 0 else abs(error * qp.w[c])
    return gap


@lean_kernel
def _mismatch(rows: Rows, lo: int, hi: int, dual: Floats) -> float:
    """About the loss's share of the duality gap."""
    total, residual, diagonal = 0.0, rows.local.residual, rows.local.diagonal
    for i in range(np.uint64(lo), np.uint64(hi)):
        error = abs(dual[i] - residual[i])
        total += error * error / (2 * diagonal[i] + error)
    return total


@lean_kernel
def _combine(lo: int, hi: int, a: Floats, amount: float, b: Floats, out: Floats) -> None:
    """out = a + amount * b, on one part's rows."""
    for i in range(np.uint64(lo), np.uint64(hi)):
        out[i] = a[i] + amount * b[i]


@lean_kernel
def _copy(lo: int, hi: int, source: Floats, out: Floats) -> None:
    for i in range(np.uint64(lo), np.uint64(min(hi, len(out)))):
        out[i] = source[i]


@lean_kernel
def _record(job: Job, candidates: Ints, w: Floats, at: int) -> None:
    slot, coef = job.slot, job.coef
    for c in range(len(candidates)):
        j = candidates[c]
        if w[c] != 0 and slot[j] == 0:
            slot[j] = slot[-1] = slot[-1] + 1
            for k in range(coef.shape[1]):
                coef[slot[j], k] = 0.0
        coef[slot[j], at] = w[c]


@kernel
def advance(
    response: Response,
    rows: Rows,
    job: Job,
    qp: Quadratic,
    candidates: Ints,
    memory: np.ndarray,
    n_iter: Ints,
) -> int:
    """Solve the run's alphas from memory["at"] on. Return why it stopped; it can always be resumed."""
    part, columns, table, watch, r = memory[0], job.columns, job.table, job.watch, job.ratio
    lo, hi, first, last = part.lo, part.hi, part.first, part.last
    quadratic = response.code == SQUARED
    part.loss = evaluate_part(response, lo, hi, rows.margin, rows.local)
    travel(
        watch, lo, hi, rows.local.residual, response.weight, part.alpha if part.alpha > 0 else job.alphas[0]
    )
    now, clock, speed, exact_pulls = 0.0, 0.0, 0.0, 0
    n_read, _, work = scan(watch, columns, table, first, last, r, now, clock, np.inf)
    while part.at < len(job.alphas):
        alpha, dual = job.alphas[part.at], job.dual[part.at]
        fall = np.log(part.alpha / alpha)
        lead = fall / np.log(part.earlier_alpha / part.alpha)
        lead = lead if 0 < lead < 2.5 else 0.0
        guessed = lead > 0 and not quadratic
        _combine(lo, hi, rows.margin, -1.0, rows.earlier, rows.change)
        _copy(lo, hi, rows.margin, rows.earlier)
        part.earlier_alpha, part.alpha = part.alpha, alpha
        if guessed:  # linearise the loss where the path is heading
            _combine(lo, hi, rows.margin, lead, rows.change, rows.trial)
            evaluate_part(response, lo, hi, rows.trial, rows.local)
            _combine(lo, hi, rows.margin, -1.0, rows.trial, rows.change)
        margin = (0.25 if now > 0 else 1.0) * min(fall, 0.3) if fall > 0 else 0.0
        n_new = wanted(
            watch,
            table,
            n_read,
            r * (1 - margin),
            lead * part.stride,
            job.slack / alpha,
            32 + part.count // 2,
        )
        if (
            0 < n_new < 16 and hi - lo > 20 * part.count
        ):  # one pass over tall columns admits many as cheaply as one
            n_new = wanted(watch, table, n_read, 0.7 * r, lead * part.stride, job.slack / alpha, 32)
        began, last_error, stalls = now, np.inf, 0
        while True:
            count = part.count
            if count + n_new > len(candidates) or work > _WORK_PER_CALL:
                return PAUSED if work > _WORK_PER_CALL else FULL
            entries = 0.0
            for c in range(count):
                entries += columns.size[candidates[c]]
            step_cost = 2 * entries + 30.0 * (hi - lo) + 4.0 * count * count + (last - first)
            renewal = (part.free**3 / 1.5 + count * entries / 2) / _BLOCK_SPEED
            renew = part.debt == np.inf or (not quadratic and part.debt + 0.3 * step_cost > renewal)
            if renew:
                count, part.debt, work, exact_pulls = (
                    _prune(watch, qp, candidates, count, alpha, now),
                    0.0,
                    work + renewal,
                    0,
                )
                _copy(lo, hi, rows.local.diagonal, rows.curvature.diagonal)
                _copy(lo, hi, rows.local.coupling, rows.curvature.coupling)
            known = 0 if renew else count
            for j in watch.found[:n_new]:
                candidates[count], qp.w[count], qp.sign[count], watch.due[j] = j, 0.0, 0.0, np.inf
                count += 1
            part.count, own = count, candidates[:count]
            extend_gram(columns, own, known, rows.curvature, lo, qp.G)
            work += step_cost + n_new * entries / _BLOCK_SPEED

            _copy(lo, hi, rows.local.residual, rows.target)
            if guessed:
                subtract_curved(rows.curvature, lo, hi, rows.change, rows.target)
            fill_dots(columns, own[exact_pulls:], rows.target, qp.pull[exact_pulls:])
            l2, old, before = np.empty(count), np.empty(count), np.empty(count)
            for c, j in enumerate(own):
                qp.l1[c], l2[c] = alpha * r * table[0, j], alpha * (1 - r) * table[0, j]
                qp.lower[c], qp.upper[c], qp.slack[c] = table[1, j], table[2, j], job.slack * table[3, j]
                qp.pull[c] -= l2[c] * qp.w[c]
                old[c] = before[c] = qp.w[c]
            objective = part.loss + _penalty(qp, l2)
            goal = job.relative * objective + job.absolute

            # The factor keeps an earlier alpha's ridge while correcting for it is cheaper than a new one.
            drift = abs(np.log(part.factored_alpha / alpha)) if r < 1 else 0.0
            redo = (
                renew or drift > min(0.3, 0.002 * (part.free - 40.0)) > 0 or (drift > 0 and part.free <= 40)
            )
            if redo:
                part.factored_alpha, known = alpha, 0
            for c in range(known, count):
                qp.ridge[c] = l2[c] * (part.factored_alpha / alpha) + DAMPING * qp.G[c, c]
            if redo:
                part.free = refactor(qp, count)
            rounds, solved = 0, False
            for _ in range(30):
                part.free, taken, solved = minimise(
                    qp, count, part.free, job.budget[part.at] - n_iter[part.at] - rounds
                )
                rounds += taken
                if _correct_ridge(qp, l2, before) <= 0.01 * goal or not solved:
                    break
            n_iter[part.at] += max(rounds, 1)
            work += rounds * 10.0 * count * count
            for c in range(count):
                qp.pull[c] += l2[c] * qp.w[c]
            exact_pulls = count if quadratic else 0  # the model is the loss, so it tracks the gradient

            length = 1.0
            for attempt in range(60):
                _copy(lo, hi, response.offset, rows.trial)
                add_combination(columns, own, qp.w, rows.trial)
                loss = evaluate_part(response, lo, hi, rows.trial, rows.local)
                if quadratic or length == 0 or loss + _penalty(qp, l2) <= objective * (1 + 1e-14):
                    break
                length = 0.0 if guessed or attempt == 58 else 0.5 * length
                for c in range(count):
                    qp.w[c] = old[c] + length * (before[c] - old[c])
            progress = objective - loss - _penalty(qp, l2)
            _combine(lo, hi, rows.trial, -1.0, rows.margin, rows.change)
            _copy(lo, hi, rows.trial, rows.margin)
            exact = quadratic or length < 1
            _copy(lo, hi, rows.local.residual if exact else rows.target, dual)
            if not exact:
                subtract_curved(rows.curvature, lo, hi, rows.change, dual)
            error = np.inf if length < 1 else _mismatch(rows, lo, hi, dual)
            stride = travel(watch, lo, hi, dual, response.weight, alpha)
            now, clock = now + stride, clock + speed * stride
            horizon = clock + speed * stride if speed > 0 else np.inf
            n_read, fastest, read = scan(watch, columns, table, first, last, r, now, clock, horizon)
            speed, work = max(1.5 * fastest, 0.97 * speed), work + read
            n_new = wanted(watch, table, n_read, r, 0.0, job.slack / alpha, 32 + count // 2)
            part.loss, guessed = loss, False

            stalls += renew and not n_new and progress <= 1e-14 * objective and error >= 0.5 * last_error
            done = solved and not n_new and (error <= goal or objective - progress <= job.absolute)
            if length < 1 or (error > 0.3 * last_error and error > goal):
                part.debt = np.inf
            elif error > goal:
                part.debt += step_cost
            last_error = error
            if done or stalls > 1 or n_iter[part.at] >= job.budget[part.at]:
                break
        _record(job, candidates[: part.count], qp.w, part.at)
        job.loss[part.at] += part.loss
        part.at, part.stride = part.at + 1, now - began
    return FINISHED
