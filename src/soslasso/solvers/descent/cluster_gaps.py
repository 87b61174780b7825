"""The exact minimum of a quadratic surrogate under SLOPE, by an active-set method.

Line the coefficients up by size. Each gap between two neighbours is a variable that moves all those above it
together, and the penalty is linear in the gaps, which may not be negative. A gap that closes merges two
clusters. One opens where the members of a cluster that are pulled hardest would gain by leaving the rest.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.cholesky import append
from soslasso.linalg.columns import Columns, add, add_combination, fill_dots
from soslasso.linalg.quadratic import Quadratic, settle
from soslasso.penalties.ranking import Ranking, contenders, row_lengths
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, inner_kernel, kernel, unsigned, variable
from soslasso.solvers import heuristics
from soslasso.solvers.descent.cluster_sweeps import find_clusters
from soslasso.solvers.descent.sweeps import Rule, Surrogate, curved
from soslasso.solvers.terms.base import LOWER, UPPER
from soslasso.solvers.terms.separable import within_bounds

_CLOSED = -1


class Line(NamedTuple):
    """The penalised columns by rank, with their signs. The gap below a rank is the variable `gap[rank]`, if open.

    A variable's column of `images` is the signed sum of those that it moves.
    """

    column: Ints
    sign: Floats
    gap: Ints
    images: Columns


@inline_kernel
def _add_to_image(images: Columns, own: int, columns: Columns, j: int, amount: float) -> None:
    add(columns, j, amount, images.values[images.start[own] :])


@inner_kernel
def _new_variable(qp: Quadratic, images: Columns, k: int) -> int:
    """One that is not in use becomes the free one after the first k, with an image of zeros."""
    own, n = 0, images.size[0]
    while qp.sign[own] != 0:
        own += 1
    qp.order[k], qp.sign[own], qp.w[own] = own, 1.0, 0.0
    for i in range(unsigned(own * n), unsigned((own + 1) * n)):
        images.values[i] = 0.0
    return own


@inner_kernel
def _open_gap(columns: Columns, line: Line, qp: Quadratic, k: int, top: int, stop: int) -> int:
    """Free the gap below the ranks from `top` to `stop`, and return its variable. Any above `top` is open."""
    own = _new_variable(qp, line.images, k)
    if top:
        _add_to_image(line.images, own, line.images, line.gap[top - 1], 1.0)
    for rank in range(top, stop):
        _add_to_image(line.images, own, columns, line.column[rank], line.sign[rank])
    line.gap[stop - 1] = own
    return own


@kernel
def _factor_more(surrogate: Surrogate, edges: Ints, images: Columns, qp: Quadratic, done: int, k: int) -> None:
    n = images.size[0]
    lowered, products = np.empty(n), np.empty(k)
    for at in range(done, k):
        own = qp.order[at]
        curved(surrogate, edges, images.values[own * n : (own + 1) * n], lowered)
        fill_dots(images, qp.order[: at + 1], lowered, products)
        for other in range(at + 1):
            qp.G[own, qp.order[other]] = products[other]
    append(qp.R, qp.G, qp.ridge, qp.order, done, k)


@kernel
def _split_clusters(
    columns: Columns, rule: Rule, ranking: Ranking, alpha: float, z: Floats, allowed: float, line: Line,
    qp: Quadratic, k: int,
) -> int:  # fmt: skip
    """Open the best gap in each cluster that has a good one, the zeros included. Return how many are then free."""
    count, column, sign = len(line.column), line.column, line.sign
    starts, n_clusters = np.zeros(count + 2, np.int64), 1
    for rank in range(count):
        starts[n_clusters] = rank + 1
        n_clusters += line.gap[rank] != _CLOSED
    starts[n_clusters] = count
    pulls = np.empty(count)
    for rank in range(count):
        pull = z[column[rank]]
        if rank >= starts[n_clusters - 1]:
            pull = within_bounds(rule.traits, column[rank], pull)
            sign[rank] = np.sign(pull)
        pulls[rank] = sign[rank] * pull
    within = Ranking(ranking.indptr, ranking.members, starts, ranking.sequence)
    for c in range(n_clusters):
        top, is_zero = starts[c], c == n_clusters - 1
        most = starts[c + 1] - top - (not is_zero)
        if most == 0 or k == len(qp.w):
            continue
        ranks, gain, best, leaving = contenders(within, c, pulls, alpha), 0.0, 0.0, 0
        for at in range(min(most, len(ranks))):
            gain += pulls[ranks[at]] - (1 + allowed) * alpha * ranking.sequence[top + at]
            if gain > best:
                best, leaving = gain, at + 1
        for at in range(leaving):
            rank = ranks[at]
            while rank < top + at:  # it has been swapped out of there
                rank = ranks[rank - top]
            column[top + at], column[rank] = column[rank], column[top + at]
            sign[top + at], sign[rank] = sign[rank], sign[top + at]
        if leaving:
            _open_gap(columns, line, qp, k, top, top + leaving)
            k += 1
    return k


@kernel
def _unbounded_and_unpenalised(surrogate: Surrogate, rule: Rule) -> Ints:
    found, count = np.empty(len(rule.a), np.int64), 0
    for j in range(len(found)):
        found[count] = j
        is_unbounded = rule.traits[LOWER, j] == -np.inf and rule.traits[UPPER, j] == np.inf
        count += rule.a[j] == 0 and surrogate.curve[j] > 0 and is_unbounded
    return found[:count]


@kernel
def exact_minimum(
    columns: Columns, surrogate: Surrogate, rule: Rule, ranking: Ranking, alpha: float, w: Floats, edges: Ints,
    z: Floats, allowed: float,
) -> Floats:  # fmt: skip
    """From w, whose gradients are z. The blocks start at the rows `edges`.

    No gap is opened for a gain below `allowed` times its penalty.
    """
    rows, starts, length, _ = find_clusters(ranking, variable(0), row_lengths(ranking, w), alpha)
    loose = _unbounded_and_unpenalised(surrogate, rule)
    count, n, k = len(ranking.sequence), len(surrogate.residual), len(loose)
    room = k + min(count, max(len(length), min(n, 2 * len(length))) + heuristics.SPARE_GAPS)
    heights, tops = np.full(room, n), np.zeros(room, np.int64)
    images = Columns(np.empty(room * n), columns.rows, np.arange(0, room * n, n), heights, tops, heights)
    line, at = Line(np.empty(count, np.int64), np.zeros(count), np.full(count, _CLOSED), images), len(rows)
    for rank, g in enumerate(rows):
        line.column[rank], line.sign[rank] = ranking.members[g], np.sign(w[ranking.members[g]])
    for j in ranking.members:
        if w[j] ** 2 == 0:
            line.column[at] = j
            at += 1
    zeros, sign, gaps, pull, lower = np.zeros(room), np.zeros(room), np.zeros(room), np.zeros(room), np.zeros(room)
    G, R, order = np.empty((room, room)), np.empty((room, room)), np.empty(room, np.int64)
    qp = Quadratic(G, R, order, zeros, sign, gaps, pull, zeros, lower, np.full(room, np.inf), zeros)
    for at, j in enumerate(loose):
        _add_to_image(images, _new_variable(qp, images, at), columns, j, 1.0)
        gaps[at], lower[at] = w[j], -np.inf
    for c in range(len(length)):
        below = length[c + 1] if c + 1 < len(length) else 0.0
        gaps[_open_gap(columns, line, qp, k, starts[c], starts[c + 1])] = length[c] - below
        k += 1
    z, every, change, lowered, done = z.copy(), np.arange(len(w)), np.empty(len(w)), np.empty(n), variable(0)
    for _ in range(heuristics.MOST_GAP_ROUNDS):
        _factor_more(surrogate, edges, images, qp, done, k)
        total = 0.0
        for rank in range(count):
            total += line.sign[rank] * z[line.column[rank]] - alpha * ranking.sequence[rank]
            if line.gap[rank] != _CLOSED:
                pull[line.gap[rank]] = total
        for at, j in enumerate(loose):
            pull[at] = z[j]
        moved, image = np.zeros(room), np.zeros(n)
        done = settle(qp, k, moved)
        add_combination(images, np.arange(room), moved, image)
        curved(surrogate, edges, image, lowered)
        fill_dots(columns, every, lowered, change)
        for j in range(len(z)):
            z[j] -= change[j]
        for rank in range(count):
            if line.gap[rank] != _CLOSED and sign[line.gap[rank]] == 0:
                line.gap[rank] = _CLOSED
        k = _split_clusters(columns, rule, ranking, alpha, z, allowed, line, qp, done)
        if k == done:
            break
    target, size = w.copy(), 0.0
    for rank in range(count - 1, -1, -1):
        size += max(gaps[line.gap[rank]], 0.0) if line.gap[rank] != _CLOSED else 0.0
        target[line.column[rank]] = line.sign[rank] * size if size else 0.0
    for at, j in enumerate(loose):
        target[j] = gaps[at]
    return target
