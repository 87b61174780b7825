"""Newton's method for a sorted L1 norm.

While the clusters keep their members and their order, the penalty is smooth. The variables are then one length
for each cluster and a direction for each row, and conjugate gradients solve Newton's system in those.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns, fill_dots
from soslasso.linalg.gram import Curvature
from soslasso.penalties.ranking import Ranking, pooled, row_lengths
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, kernel
from soslasso.solvers import heuristics
from soslasso.solvers.descent.cluster_sweeps import find_clusters
from soslasso.solvers.newton_system import lower_by_step

_DAMPING = 1e-12  # of the curvature, for clusters that outnumber the rows


class Pattern(NamedTuple):
    """For each coefficient of the support: its `row`, or -1 if it has none, and its part of that row's direction.

    Row g is in cluster[g]. Its `bend` is the penalty's curvature across its direction, and its `price` the slope
    along it. Cluster c has length[c] and size[c] rows, and segment s has the clusters edges[s]:edges[s + 1].
    """

    row: Ints
    direction: Floats
    cluster: Ints
    bend: Floats
    price: Floats
    length: Floats
    size: Floats
    edges: Ints


@kernel
def find_pattern(ranking: Ranking, alpha: float, w: Floats, support: Ints, z: Floats) -> Pattern:
    """`z` holds the gradients on the support."""
    lengths, k = row_lengths(ranking, w), len(support)
    place, row, direction = np.full(len(w), -1), np.full(k, -1), np.zeros(k)
    for at, j in enumerate(support):
        place[j] = at
    cluster, bend, price = np.empty(k, np.int64), np.empty(k), np.empty(k)
    length, size, edges = np.empty(k), np.empty(k), np.zeros(len(ranking.edges), np.int64)
    n_rows = n_clusters = 0
    for segment in range(len(edges) - 1):
        rows, starts, own_length, paid = find_clusters(ranking, segment, lengths, alpha)
        for c in range(len(own_length)):
            first, stop = starts[c], starts[c + 1]
            for g in rows[first:stop]:
                along = 0.0
                for j in ranking.members[ranking.indptr[g] : ranking.indptr[g + 1]]:
                    if place[j] >= 0:
                        row[place[j]], direction[place[j]] = n_rows, w[j] / lengths[g]
                        along += z[place[j]] * w[j] / lengths[g]
                # Each row of a cluster pays between its last rank's weight and its first's.
                bend[n_rows] = min(max(along, paid[stop] - paid[stop - 1]), paid[first + 1] - paid[first]) / lengths[g]
                cluster[n_rows], price[n_rows] = n_clusters, (paid[stop] - paid[first]) / (stop - first)
                n_rows += 1
            length[n_clusters], size[n_clusters] = own_length[c], stop - first
            n_clusters += 1
        edges[segment + 1] = n_clusters
    rows_part, clusters_part = slice(n_rows), slice(n_clusters)
    return Pattern(
        row, direction, cluster[rows_part], bend[rows_part], price[rows_part],
        length[clusters_part], size[clusters_part], edges,
    )  # fmt: skip


@inner_kernel
def _radial(pattern: Pattern, v: Floats, of_rows: Floats, of_clusters: Floats) -> None:
    """v's part along each row's direction, and the mean of those in each cluster."""
    for g in range(len(of_rows)):
        of_rows[g] = 0.0
    for c in range(len(of_clusters)):
        of_clusters[c] = 0.0
    for at, g in enumerate(pattern.row):
        if g >= 0:
            of_rows[g] += v[at] * pattern.direction[at]
    for g, c in enumerate(pattern.cluster):
        of_clusters[c] += of_rows[g] / pattern.size[c]


@kernel
def newton_change(
    columns: Columns, support: Ints, edges: Ints, curvature: Curvature, pattern: Pattern, z: Floats, curve: Floats,
    tolerance: float, most: int, reduction: float,
) -> Floats:  # fmt: skip
    """Conjugate gradients among the changes that keep the clusters. `curve` is the Hessian's diagonal.

    They stop once the squared gradient is at `tolerance`, or has fallen by the factor `reduction`.
    """
    row, direction, cluster, bend, price, length, size, _ = pattern
    k, of_rows, of_clusters = len(support), np.empty(len(bend)), np.empty(len(length))
    row_curve, cluster_curve = np.zeros(len(bend)), np.zeros(len(length))
    change, rest, eased, way, image = np.zeros(k), z.copy(), np.empty(k), np.zeros(k), np.empty(k)
    for at, g in enumerate(row):
        if g >= 0:
            rest[at] -= price[g] * direction[at]
            row_curve[g] = max(row_curve[g], curve[at])
            cluster_curve[cluster[g]] += curve[at] * direction[at] ** 2 / size[cluster[g]]
    error = np.inf
    for done in range(most):
        _radial(pattern, rest, of_rows, of_clusters)
        earlier, error = error, 0.0
        for at, g in enumerate(row):
            if g < 0:
                eased[at] = rest[at] / curve[at]
            else:
                rest[at] -= (of_rows[g] - of_clusters[cluster[g]]) * direction[at]  # which no allowed change sees
                along = of_clusters[cluster[g]] * direction[at]
                eased[at] = (rest[at] - along) / (row_curve[g] + bend[g]) + along / cluster_curve[cluster[g]]
            error += rest[at] * eased[at]
        if done == 0:
            tolerance = max(tolerance, reduction * error)
        if not error > tolerance:
            break
        for at in range(k):
            way[at] = eased[at] + error / earlier * way[at]
        lowered = np.zeros(edges[-1])
        lower_by_step(columns, support, way, edges, curvature, lowered)
        fill_dots(columns, support, lowered, image)
        _radial(pattern, way, of_rows, of_clusters)
        steepness = 0.0
        for at, g in enumerate(row):
            image[at] = _DAMPING * curve[at] * way[at] - image[at]
            if g >= 0:
                image[at] += bend[g] * (way[at] - of_rows[g] * direction[at])
            steepness += way[at] * image[at]
        for at in range(k):
            change[at] += error / steepness * way[at]
            rest[at] -= error / steepness * image[at]
        if _first_bend(pattern, change, of_rows, of_clusters) < heuristics.PATTERN_OVERSHOOT:
            break
    return change


@inner_kernel
def _first_bend(pattern: Pattern, change: Floats, of_rows: Floats, growth: Floats) -> float:
    """The share of `change` at which two clusters meet, or one reaches zero."""
    _radial(pattern, change, of_rows, growth)
    share, length = 1.0, pattern.length
    for segment in range(len(pattern.edges) - 1):
        last = pattern.edges[segment + 1] - 1
        for c in range(pattern.edges[segment], last + 1):
            room, closing = length[c], -growth[c]
            if c < last:
                room, closing = room - length[c + 1], closing + growth[c + 1]
            if closing * share > room:
                share = room / closing
    return share


@kernel
def moved_by(pattern: Pattern, w: Floats, change: Floats) -> tuple[Floats, float]:
    """w + change, where clusters that would pass one another merge instead; and the share at which any first do."""
    row, _, cluster, bend, _, length, size, edges = pattern
    of_rows, growth, new_length = np.empty(len(bend)), np.empty(len(length)), np.empty(len(length))
    first_bend = _first_bend(pattern, change, of_rows, growth)
    for segment in range(len(edges) - 1):
        lo, hi = edges[segment], edges[segment + 1]
        totals = np.empty(hi - lo)
        for c in range(lo, hi):
            totals[c - lo] = (length[c] + growth[c]) * size[c]
        for at, value in enumerate(pooled(totals, size[lo:hi].copy())):
            new_length[lo + at] = max(value, 0.0)
    moved, squares = np.empty(len(w)), np.zeros(len(bend))
    for at, g in enumerate(row):
        moved[at] = w[at] + change[at]
        if g >= 0:
            across = change[at] - of_rows[g] * pattern.direction[at]
            moved[at] = new_length[cluster[g]] * pattern.direction[at] + across
            squares[g] += moved[at] ** 2
    for at, g in enumerate(row):
        if g >= 0:
            moved[at] *= new_length[cluster[g]] / np.sqrt(squares[g]) if squares[g] else 0.0
    return moved, first_bend
