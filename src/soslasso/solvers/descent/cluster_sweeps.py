"""Coordinate descent for a sorted L1 norm, by clusters: rows of one length, which move together.

Sweeps can merge clusters but never split one, so a proximal gradient step comes between them. This is the hybrid
of Larsson, Klopfenstein, Massias and Wallin (2023), with rows in place of single coefficients.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns, add, add_combination, add_weighted, fill_dots
from soslasso.penalties.ranking import Ranking, contenders, row_lengths, shrink
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, inner_kernel, kernel
from soslasso.solvers.descent.extrapolation import hopeless
from soslasso.solvers.descent.sweeps import Rule, Surrogate, follow, gradient, sweep
from soslasso.solvers.heuristics import SWEEPS_PER_SPLIT
from soslasso.solvers.terms.base import WEIGHT
from soslasso.solvers.terms.separable import within_bounds

_TIED = 1e-13  # lengths this close, as a share, differ by rounding


class Clusters(NamedTuple):
    """Cluster c is rows[starts[c]:starts[c + 1]], whose length is length[c], and they fall with c.

    The ranks from a to b weigh paid[b] - paid[a], times alpha.
    """

    rows: Ints
    starts: Ints
    length: Floats
    paid: Floats


@kernel
def find_clusters(ranking: Ranking, segment: int, lengths: Floats, alpha: float) -> Clusters:
    """Those of one segment's nonzero rows."""
    rows = contenders(ranking, segment, lengths, 0.0)
    starts, length, paid = np.empty(len(rows) + 1, np.int64), np.empty(len(rows)), np.zeros(len(rows) + 1)
    count = 0
    for rank, g in enumerate(rows):
        paid[rank + 1] = paid[rank] + alpha * ranking.sequence[ranking.edges[segment] + rank]
        if count == 0 or lengths[g] < (1 - _TIED) * length[count - 1]:
            starts[count], length[count] = rank, lengths[g]
            count += 1
    starts[count] = len(rows)
    return Clusters(rows, starts[: count + 1], length[:count], paid)


class Lineup(NamedTuple):
    """During a sweep, `order` lists the clusters by length. Each has its `place` there, and its first row's `rank`."""

    order: Ints
    place: Ints
    rank: Ints


@inline_kernel
def _best_length(clusters: Clusters, lineup: Lineup, c: int, curve: float, pull: float) -> float:
    """Minimise curve t^2 / 2 - pull t + the penalty over cluster c's length, passing others on the way."""
    (_, starts, length, paid), (order, place, rank) = clusters, lineup
    size = starts[c + 1] - starts[c]
    best = (pull - paid[rank[c] + size] + paid[rank[c]]) / curve
    way = -1 if best > length[c] else 1
    while 0 <= place[c] + way < len(order):
        other = order[place[c] + way]
        if way * (best - length[other]) >= 0:
            break
        passed = rank[c] + way * (starts[other + 1] - starts[other])
        best = (pull - paid[passed + size] + paid[passed]) / curve
        if way * (best - length[other]) >= 0:
            return length[other]
        order[place[c]], order[place[other]] = other, c
        place[c], place[other] = place[other], place[c]
        rank[c], rank[other] = passed, rank[other] - way * size
    return max(best, 0.0)


@inline_kernel
def _move(surrogate: Surrogate, j: int, amount: float, w: Floats) -> None:
    """All but the residual."""
    follow(surrogate, j, amount)
    w[j] += amount


@inline_kernel
def _aim(columns: Columns, surrogate: Surrogate, rule: Rule, own: Ints, w: Floats, aim: Floats) -> tuple[float, float]:
    """Leave in `aim` the best direction for one row. Return its curvature, and the pull along that direction."""
    curve = square = 0.0
    for j in own:
        curve = max(curve, surrogate.curve[j])
    for j in own:
        aim[j] = within_bounds(rule.traits, j, curve * w[j] + gradient(columns, surrogate, j))
        aim[j] *= surrogate.curve[j] > 0
        square += aim[j] ** 2
    for j in own:
        aim[j] = aim[j] / np.sqrt(square) if square > 0 else 0.0
    return curve, np.sqrt(square)


@inner_kernel
def _along_cluster(
    columns: Columns, surrogate: Surrogate, ranking: Ranking, rows: Ints, w: Floats, image: Floats, mass: Floats
) -> tuple[float, float, bool]:
    """The surrogate's curvature and gradient along these rows of w, and whether they fill `image`.

    `image` and `mass` are zeros at first. `mass` stays so, and so does an image that would be mostly zeros.
    """
    curve = slope = 0.0
    entries = 0
    for g in rows:
        for j in ranking.members[ranking.indptr[g] : ranking.indptr[g + 1]]:
            add(columns, j, w[j], image)
            mass[surrogate.block[j]] += w[j] * surrogate.mass[j]
            entries += columns.size[j]
    for block in range(len(mass)):
        curve -= mass[block] ** 2 * surrogate.inverse_total[block]
        slope += mass[block] * surrogate.fall[block]
        mass[block] = 0.0
    if entries >= len(image):
        for i in range(len(image)):
            curve += image[i] ** 2 * surrogate.diagonal[i]
            slope += image[i] * surrogate.residual[i]
        return curve, slope, True
    for g in rows:
        for j in ranking.members[ranking.indptr[g] : ranking.indptr[g + 1]]:
            start, top, dense = columns.start[j], columns.top[j], columns.size[j] >= columns.height[j]
            for at in range(min(columns.size[j], columns.height[j])):
                i = top + (at if dense else np.int64(columns.rows[start + at]))
                curve += image[i] ** 2 * surrogate.diagonal[i]
                slope += image[i] * surrogate.residual[i]
                image[i] = 0.0
    return curve, slope, False


@inner_kernel
def _sweep_clusters(
    columns: Columns, surrogate: Surrogate, rule: Rule, ranking: Ranking, clusters: Clusters, w: Floats,
    lineup: Lineup, aim: Floats, image: Floats, mass: Floats,
) -> float:  # fmt: skip
    """Turn each row and resize each cluster. Return the sum of the moves' squared lengths."""
    change = 0.0
    for c in range(len(clusters.length)):
        rows, old = clusters.rows[clusters.starts[c] : clusters.starts[c + 1]], clusters.length[c]
        for g in rows:
            own = ranking.members[ranking.indptr[g] : ranking.indptr[g + 1]]
            if len(rows) == 1 or len(own) > 1:
                curve, pull = _aim(columns, surrogate, rule, own, w, aim)
                if len(rows) == 1:
                    clusters.length[c] = _best_length(clusters, lineup, c, curve, pull)
                for j in own[: len(own) if pull > 0 or len(rows) == 1 else 0]:
                    amount = clusters.length[c] * aim[j] - w[j]
                    change += curve * amount**2
                    add_weighted(columns, j, -amount, surrogate.diagonal, surrogate.residual)
                    _move(surrogate, j, amount, w)
        if len(rows) > 1:
            curve, slope, is_filled = _along_cluster(columns, surrogate, ranking, rows, w, image, mass)
            curve = max(curve, 1e-300) / old**2
            new = clusters.length[c] = _best_length(clusters, lineup, c, curve, curve * old + slope / old)
            change += curve * (new - old) ** 2
            for g in rows:
                for j in ranking.members[ranking.indptr[g] : ranking.indptr[g + 1]]:
                    if not is_filled:
                        add_weighted(columns, j, w[j] * (1 - new / old), surrogate.diagonal, surrogate.residual)
                    _move(surrogate, j, w[j] * (new / old - 1), w)
            for i in range(len(image) * is_filled):
                surrogate.residual[i] -= (new / old - 1) * image[i] * surrogate.diagonal[i]
                image[i] = 0.0
    return change


@kernel
def gradients(columns: Columns, surrogate: Surrogate) -> Floats:
    z = np.empty(len(surrogate.curve))
    fill_dots(columns, np.arange(len(z)), surrogate.residual, z)
    for j in range(len(z)):
        z[j] += surrogate.fall[surrogate.block[j]] * surrogate.mass[j]
    return z


@kernel
def image_of(columns: Columns, surrogate: Surrogate, move: Floats) -> tuple[Floats, float]:
    """X move, and the surrogate's curvature along it."""
    image, mass, curve = np.zeros(len(surrogate.residual)), np.zeros(len(surrogate.fall)), 0.0
    add_combination(columns, np.arange(len(move)), move, image)
    for j in range(len(move)):
        mass[surrogate.block[j]] += move[j] * surrogate.mass[j]
    for i in range(len(image)):
        curve += image[i] ** 2 * surrogate.diagonal[i]
    for block in range(len(mass)):
        curve -= mass[block] ** 2 * surrogate.inverse_total[block]
    return image, curve


@inner_kernel
def go_to(surrogate: Surrogate, target: Floats, image: Floats, w: Floats) -> None:
    """Replace w by `target`. `image` is that of the move."""
    for i in range(len(image)):
        surrogate.residual[i] -= image[i] * surrogate.diagonal[i]
    for j in range(len(w)):
        follow(surrogate, j, target[j] - w[j])
        w[j] = target[j]


@kernel
def _split(
    columns: Columns, surrogate: Surrogate, rule: Rule, ranking: Ranking, alpha: float, w: Floats, step: float
) -> tuple[float, float]:
    """A proximal gradient step, no longer than `step`. Return its squared length, and the step that was safe."""
    z, target, move = gradients(columns, surrogate), np.empty(len(w)), np.empty(len(w))
    while True:
        for j in range(len(w)):
            target[j] = within_bounds(rule.traits, j, w[j] + step * z[j] * (surrogate.curve[j] * rule.a[j] > 0))
        shrink(ranking, target, alpha * step)
        square = 0.0
        for j in range(len(w)):
            move[j] = target[j] - w[j]
            square += move[j] ** 2
        image, curve = image_of(columns, surrogate, move)
        if not step * curve > square:
            go_to(surrogate, target, image, w)
            return square / step, step
        step = min(0.5 * step, 0.9 * square / curve)


@kernel
def sweep_ranks(
    columns: Columns, surrogate: Surrogate, rule: Rule, ranking: Ranking, alpha: float, w: Floats,
    tolerance: float, most: int, entering: bool,
) -> bool:  # fmt: skip
    """Up to `most` rounds. Return whether the moves fell below `tolerance`; give up early if they will not."""
    diagonal, block, mass, curve, inverse_total, residual, fall = surrogate
    aim, image, loose = np.empty(len(w)), np.zeros(len(residual)), np.zeros(len(w))
    masses, gentlest, last_change = np.zeros(len(fall)), np.inf, np.inf
    for j in range(len(w)):
        if rule.traits[WEIGHT, j] == 0:
            loose[j] = curve[j]
        elif curve[j] > 0:
            gentlest = min(gentlest, curve[j])
    unranked, step = Surrogate(diagonal, block, mass, loose, inverse_total, residual, fall), 0.5 / gentlest
    for done in range(most):
        change = 0.0
        if entering and step > 0:
            change, step = _split(columns, surrogate, rule, ranking, alpha, w, 2 * step)
        for _ in range(SWEEPS_PER_SPLIT):
            moved, lengths = sweep(columns, unranked, rule, w, aim, entering), row_lengths(ranking, w)
            for segment in range(len(ranking.edges) - 1):
                clusters = find_clusters(ranking, segment, lengths, alpha)
                count = len(clusters.length)
                lineup = Lineup(np.arange(count), np.arange(count), clusters.starts.copy())
                moved += _sweep_clusters(columns, surrogate, rule, ranking, clusters, w, lineup, aim, image, masses)
            change += moved
            if moved <= tolerance:
                break
        if change <= tolerance:
            return True
        if done > 0 and hopeless(change, last_change, tolerance, most - done - 1):
            break
        last_change = change
    return False
