"""The exact minimum of a convex quadratic plus a weighted L1 norm, within bounds: an active-set method.

A variable is either held at a kink or a bound, or free within one smooth piece. With the free ones and
their signs fixed, the minimum is one solve with an updated Cholesky factor.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from soslasso.linalg.cholesky import DAMPING, append, backward, delete, forward
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, kernel, lean_kernel, unsigned, variable

_APPENDED_AT_ONCE = 128


class Quadratic(NamedTuple):
    """Minimise (x - w)' (G + diag(ridge)) (x - w) / 2 - pull . (x - w) + l1 . abs(x), updating w and pull.

    R is the factor for the free variables, which `order` lists. `sign` is 0 for the held ones.
    A variable is not freed for a gain in slope below its `slack`.
    """

    G: Floats
    R: Floats
    order: Ints
    ridge: Floats
    sign: Floats
    w: Floats
    pull: Floats
    l1: Floats
    lower: Floats
    upper: Floats
    slack: Floats


def empty_quadratic(G: Floats, size: int | None = None) -> Quadratic:
    size = len(G) if size is None else size
    return Quadratic(G, np.empty_like(G), np.empty(size, np.int64), *np.zeros((8, size)))


@inline_kernel
def gain(w: float, pull: float, l1: float, lower: float, upper: float) -> float:
    """The steepest fall in the objective that one variable offers, signed by its direction, or 0."""
    up = pull - (l1 if w >= 0 else -l1)
    if up > 0 and w < upper:
        return up
    down = pull + (l1 if w <= 0 else -l1)
    return down if down < 0 and w > lower else 0.0


@lean_kernel
def _free_smooth(qp: Quadratic, count: int) -> int:
    k = variable(0)
    for c in range(count):
        qp.sign[c] = 0.0
        if qp.w[c] != 0 and qp.lower[c] < qp.w[c] < qp.upper[c]:
            qp.sign[c], qp.order[k] = np.sign(qp.w[c]), c
            k += 1
    return k


@kernel
def refactor(qp: Quadratic, count: int) -> int:
    """Free the variables that are at no kink or bound, and factor afresh. Return their number."""
    k = _free_smooth(qp, count)
    append(qp.R, qp.G, qp.ridge, qp.order, variable(0), k)
    return k


def refactor_large(qp: Quadratic, count: int) -> int:
    """The same by LAPACK or, if the columns are dependent, in pieces that Ctrl-C can come between."""
    k = _free_smooth(qp, count)
    free = qp.order[:k]
    matrix = qp.G[:count, :count].take(free, 0).take(free, 1)
    least_pivots = DAMPING * matrix.diagonal()
    matrix.flat[:: k + 1] += qp.ridge[free]
    lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if not failed and (lower.diagonal() ** 2 > least_pivots).all():
        qp.R[:k, :k] = lower.T
        return k
    for first in range(0, k, _APPENDED_AT_ONCE):
        append(qp.R, qp.G, qp.ridge, qp.order, first, min(first + _APPENDED_AT_ONCE, k))
    return k


@kernel
def settle(qp: Quadratic, k: int, moved: Floats) -> int:
    """Minimise over the free variables, holding each that reaches the end of its piece."""
    R, order, sign, w = qp.R, qp.order, qp.sign, qp.w
    rows, step, room, end = np.empty((1, k)), np.empty(k), np.empty(k), np.empty(k)
    solved = rows[0]
    for i in range(k):
        solved[i] = qp.pull[order[i]] - qp.l1[order[i]] * sign[order[i]]
    forward(R, k, rows)
    while True:
        backward(R, k, solved, step)
        length = 1.0
        for i in range(k):
            c = order[i]
            end[i] = qp.upper[c] if step[i] > 0 else qp.lower[c]
            if step[i] * sign[c] < 0 and qp.l1[c] > 0 and end[i] * sign[c] < 0:
                end[i] = 0.0
            room[i] = max((end[i] - w[c]) / step[i], 0.0) if step[i] != 0 else np.inf
            length = min(length, room[i])
        for i in range(k):
            c = order[i]
            value = end[i] if room[i] <= length else w[c] + length * step[i]
            moved[c] += value - w[c]
            w[c] = value
            solved[i] *= 1.0 - length
        for i in range(k - 1, -1, -1):
            if room[i] <= length:
                delete(R, k, i, solved)
                sign[order[i]] = 0.0
                k -= 1
                for later in range(i, k):
                    order[later] = order[later + 1]
        if not length < 1.0:
            return k


@kernel
def minimise(qp: Quadratic, count: int, k: int, max_rounds: int) -> tuple[int, int, bool]:
    """Solve for the first `count` variables, of which k are free.

    Return the number now free, the rounds taken, and whether the minimum was reached.
    """
    G, order, sign, w, pull = qp.G, qp.order, qp.sign, qp.w, qp.pull
    moved, score, wanting = np.zeros(count), np.empty(count), np.empty(count, np.int64)
    rounds = 0
    while True:
        k = settle(qp, k, moved)
        n_wanting, stuck = 0, rounds > 0
        for c in range(count):
            stuck &= moved[c] == 0
            if sign[c] != 0:
                pull[c] = qp.l1[c] * sign[c]
                continue
            total = qp.ridge[c] * moved[c]
            for other in range(unsigned(count)):
                total += G[c, other] * moved[other]
            pull[c] -= total
            slope = abs(gain(w[c], pull[c], qp.l1[c], qp.lower[c], qp.upper[c]))
            if slope > qp.slack[c]:
                wanting[n_wanting], score[n_wanting] = c, slope * slope / (G[c, c] + qp.ridge[c])
                n_wanting += 1
        if n_wanting == 0 or stuck or rounds >= max_rounds:
            return k, rounds, n_wanting == 0 or stuck
        entering = min(n_wanting, 8 + k // 4, 200)
        for at in range(k, k + entering):
            best = 0
            for other in range(n_wanting):
                if score[other] > score[best]:
                    best = other
            c = order[at] = wanting[best]
            score[best] = -1.0
            sign[c] = np.sign(w[c] if w[c] != 0 else gain(w[c], pull[c], qp.l1[c], qp.lower[c], qp.upper[c]))
        append(qp.R, G, qp.ridge, order, k, k + entering)
        k, rounds = k + entering, rounds + 1
        for c in range(count):
            moved[c] = 0.0


def box_minimum(G: Floats, pull: Floats, start: Floats, lower: Floats | float, upper: Floats | float) -> Floats:
    """The x within bounds that minimises (x - start)' G (x - start) / 2 - pull . (x - start)."""
    qp = empty_quadratic(G)
    qp.w[:], qp.pull[:] = start, pull
    qp.lower[:], qp.upper[:] = lower, upper
    qp.ridge[:] = 1e-12 * G.diagonal()
    minimise(qp, len(G), refactor(qp, len(G)), 50)
    return qp.w
