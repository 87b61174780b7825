"""The model's minimum without a Gram matrix: conjugate gradients that stop each coefficient at its kink or bound."""

import numpy as np

from soslasso.linalg.columns import add_combination, fill_dots, weighted_moments
from soslasso.linalg.gram import Curvature, subtract_curved
from soslasso.linalg.quadratic import Quadratic, gain
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, inner_kernel, kernel, unsigned
from soslasso.solvers import heuristics
from soslasso.solvers.prox_newton.candidates import first_order_gap
from soslasso.solvers.prox_newton.workspace import PartRecord, RowVectors, RunInput, RunOutput

_FLATTEST = 1e-13  # of a direction's curvature as if its columns were orthogonal


@inner_kernel
def _measure_columns(part: PartRecord, run: RunInput, rows: RowVectors, own: Ints, curve: Floats) -> None:
    """The Hessian's diagonal, for the candidates that are not yet known."""
    diagonal, coupling, width, _ = rows.curvature
    if width > 1:
        for i in range(unsigned(part.lo), unsigned(part.hi)):
            rows.trial[i] = max(diagonal[i] - coupling[i] ** 2, 1e-14 * diagonal[i])
    for c in range(part.known, part.count):
        curve[c] = max(weighted_moments(run.columns, own[c], rows.trial if width > 1 else diagonal)[1], 1e-300)


@inner_kernel
def _curvature_along(part: PartRecord, curvature: Curvature, change: Floats, lowered: Floats) -> float:
    """change' H change, leaving -H change in `lowered`."""
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        lowered[i] = 0.0
    subtract_curved(curvature, part.lo, part.hi, change, lowered)
    total = 0.0
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        total -= change[i] * lowered[i]
    return total


@inner_kernel
def _allow(qp: Quadratic, slope: Floats, direction: Floats) -> float:
    """Keep a coefficient at a kink or bound there, unless it would go downhill. Return the slope along the rest."""
    w, lower, upper, total = qp.w, qp.lower, qp.upper, 0.0
    for c in range(len(slope)):
        held = (w[c] == 0) | (w[c] == lower[c]) | (w[c] == upper[c])
        direction[c] = 0.0 if held & (direction[c] * slope[c] <= 0) else direction[c]
        total += direction[c] * slope[c]
    return total


@inline_kernel
def _stopped(qp: Quadratic, c: int, w: float) -> float:
    return min(max(0.0 if (w * qp.w[c] < 0) & (qp.l1[c] > 0) else w, qp.lower[c]), qp.upper[c])


@kernel
def _step(
    part: PartRecord, run: RunInput, rows: RowVectors, own: Ints, qp: Quadratic,
    l2: Floats, slope: Floats, direction: Floats, image: Floats, residual: Floats,
) -> None:  # fmt: skip
    """Go to the minimum along `direction` or, if stopping coefficients on the way spoils that, less far."""
    w, curve, lowered, change, cut = qp.w, qp.ridge, rows.trial, rows.change, np.empty(len(own))
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        image[i] = 0.0
    add_combination(run.columns, own, direction, image)
    fall, bend = 0.0, _curvature_along(part, rows.curvature, image, lowered)
    for c in range(len(own)):
        fall += slope[c] * direction[c]
        bend += (l2[c] + _FLATTEST * curve[c]) * direction[c] ** 2
    length = share = fall / bend
    if not 0 < length < np.inf:
        return
    while True:
        first_stop, fall, bend = length, 0.0, 0.0
        for c in range(len(own)):
            free = w[c] + length * direction[c]
            moved = _stopped(qp, c, free) - w[c]
            cut[c] = _stopped(qp, c, free) - free
            fall, bend = fall + slope[c] * moved, bend + l2[c] * moved * moved
            if cut[c] != 0:
                first_stop = min(first_stop, moved / direction[c] * (1 + 1e-12))
        if first_stop == length == share:
            break
        for i in range(unsigned(part.lo), unsigned(part.hi)):
            change[i] = length * image[i]
        add_combination(run.columns, own, cut, change)
        bend, share = bend + _curvature_along(part, rows.curvature, change, lowered), 1.0
        if fall > 0.55 * bend or not length > first_stop * (1 + 1e-9):
            break
        length, share = max(0.4 * length, first_stop), np.nan
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        residual[i] += share * lowered[i]
    for c in range(len(own)):
        w[c] = _stopped(qp, c, w[c] + length * direction[c])


@kernel
def minimise_by_gradients(
    rows: RowVectors, run: RunInput, out: RunOutput, qp: Quadratic, own: Ints, records: np.ndarray,
    l2: Floats, image: Floats, most: int,
) -> None:  # fmt: skip
    """Take qp.w toward the model's minimum in at most `most` steps. `qp.ridge` holds the Hessian's diagonal here."""
    part, count = records[0], len(own)
    w, pull, curve, residual = qp.w, qp.pull, qp.ridge, out.dual[part.at]
    slope, direction = np.zeros(count), np.zeros(count)
    _measure_columns(part, run, rows, own, curve)
    for i in range(unsigned(part.lo), unsigned(part.hi)):
        residual[i] = rows.target[i]
    following = part.previous > 0 and part.n_steps == 0  # the path's last move is the best first direction
    for c in range(count if following else 0):
        direction[c] = w[c] - out.coef[out.slot[own[c]], part.previous - 1]

    goal = heuristics.ITERATIVE_LEEWAY * max(part.goal, run.least_relative * part.objective + run.least_absolute)
    goal *= heuristics.ROUGH_LEEWAY if run.rough[part.at] else 1.0
    unsettled = part.n_new > heuristics.MANY_ENTERING * count and part.error < np.inf
    forcing = heuristics.UNSETTLED_FORCING if unsettled or part.at < 2 else part.forcing
    aim, last_size, steps = np.nan, 0.0, 0
    while True:
        size = overlap = 0.0
        for c in range(count):
            new = gain(w[c], pull[c] - l2[c] * w[c], qp.l1[c], qp.lower[c], qp.upper[c])
            new = new if abs(new) > qp.slack[c] else 0.0
            size, overlap = size + new * new / (curve[c] + l2[c]), overlap + new * slope[c] / (curve[c] + l2[c])
            slope[c] = new
        gap = max(size, first_order_gap(part, run, qp, own, l2, False))
        if steps == 0:  # a model that will soon be replaced is not worth solving closely
            aim = max(heuristics.MODEL_SHARE * goal, forcing * gap)
        if gap <= aim or steps == most:
            break
        if not (following and _allow(qp, slope, direction) > 0):
            carried = max(size - overlap, 0.0) / last_size if last_size else 0.0
            for _ in range(2):
                for c in range(count):
                    direction[c] = slope[c] / (curve[c] + l2[c]) + carried * direction[c]
                if _allow(qp, slope, direction) > 0.1 * size:
                    break
                carried = 0.0
            last_size = size
        _step(part, run, rows, own, qp, l2, slope, direction, image, residual)
        fill_dots(run.columns, own, residual, pull[:count])
        following, steps = False, steps + 1

    part.solved, part.goal, part.shortfall = gap <= goal, goal, gap
    part.n_steps += steps
    part.regret += steps * part.gradient_cost
    part.free = 0
    for c in range(count):
        part.free += w[c] != 0
