"""The sorted L1 norm of the rows' lengths, with its prox and its dual norm.

A row is one feature's coefficients, over the responses or classes. All three come from ranking the lengths,
and then pooling neighbours that are out of order.
"""

from typing import NamedTuple

import numpy as np

from soslasso.penalties import latent
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, inner_kernel, kernel, unsigned

_CROWDED = 24  # rows in a bin, up to which sorting by insertion is quicker


class Ranking(NamedTuple):
    """Row g holds members[indptr[g]:indptr[g + 1]]. The rows edges[s]:edges[s + 1] are ranked among themselves.

    The longest of those is weighted by sequence[edges[s]], the next by the entry after it, and so on.
    """

    indptr: Ints
    members: Ints
    edges: Ints
    sequence: Floats


def restricted(ranking: Ranking, ids: Ints, n_columns: int) -> Ranking:
    """Within these columns, which are renumbered in order. The absent rows are zero, and so rank last."""
    n_rows = len(ranking.sequence)
    rows = latent.Memberships(ranking.indptr, ranking.members, ranking.sequence, np.arange(n_rows))
    rows = latent.restricted(rows, ids, n_columns)
    edges = rows.number.searchsorted(ranking.edges)
    places = np.arange(edges[-1]) + np.repeat((ranking.edges - edges)[:-1], edges[1:] - edges[:-1])
    return Ranking(rows.indptr, rows.members, edges, ranking.sequence[places])


@kernel
def row_lengths(ranking: Ranking, w: Floats) -> Floats:
    indptr, members = ranking.indptr, ranking.members
    lengths = np.empty(len(indptr) - 1)
    for g in range(len(lengths)):
        square = 0.0
        for at in range(unsigned(indptr[g]), unsigned(indptr[g + 1])):
            square += w[unsigned(members[at])] ** 2
        lengths[g] = np.sqrt(square)
    return lengths


@inline_kernel
def _bin(most: float, length: float, scale: float) -> int:
    return int((most - length) * scale) if scale else 0


@inner_kernel
def _merge(lengths: Floats, rows: Ints, width: int, out: Ints) -> None:
    """One pass of a merge sort, whose runs have this width. numba's own sorts take far longer to compile."""
    for left in range(0, len(rows), 2 * width):
        middle, end = min(left + width, len(rows)), min(left + 2 * width, len(rows))
        a, b, at = left, middle, left
        while a < middle and b < end:
            first, second = rows[unsigned(a)], rows[unsigned(b)]
            from_left = lengths[unsigned(first)] >= lengths[unsigned(second)]
            out[unsigned(at)] = first if from_left else second
            a, b, at = a + from_left, b + 1 - from_left, at + 1
        for rest in range(end - at):
            out[at + rest] = rows[(a if a < middle else b) + rest]


@inner_kernel
def _sort(lengths: Floats, rows: Ints, spare: Ints, ends: Ints) -> None:
    """Longest first. Dealing the rows into as many equal bins leaves few to be sorted in each. `ends` is zeros."""
    most, least = -np.inf, np.inf
    for g in rows:
        most, least = max(most, lengths[unsigned(g)]), min(least, lengths[unsigned(g)])
    scale = (len(rows) - 1) / (most - least)
    scale = scale if 0 < scale < np.inf else 0.0
    for g in rows:
        ends[_bin(most, lengths[unsigned(g)], scale) + 1] += 1
    for at in range(len(rows)):
        ends[at + 1] += ends[at]
    for g in rows:
        own = _bin(most, lengths[unsigned(g)], scale)
        spare[unsigned(ends[own])] = g
        ends[own] += 1
    start = 0
    for stop in ends[:-1]:
        source, target, width = spare[start:stop], rows[start:stop], 1
        while _CROWDED < stop - start > width:
            _merge(lengths, source, width, target)
            _merge(lengths, target, 2 * width, source)
            width *= 4
        start = stop
    for at, g in enumerate(spare):
        while at and lengths[unsigned(rows[at - 1])] < lengths[unsigned(g)]:
            rows[at] = rows[at - 1]
            at -= 1
        rows[at] = g


@kernel
def contenders(ranking: Ranking, segment: int, lengths: Floats, floor: float) -> Ints:
    """One segment's rows, longest first, less a tail that falls short of `floor` times its weights."""
    lo, count = ranking.edges[segment], ranking.edges[segment + 1] - ranking.edges[segment]
    rows, before = np.arange(lo, lo + count), 2 * count
    while 0 < count < 0.9 * before:
        before, count, least = count, 0, floor * ranking.sequence[lo + count - 1]
        for at in range(before):
            rows[count] = rows[at]
            count += lengths[rows[at]] > least
    _sort(lengths, rows[:count], np.empty(count, np.int64), np.zeros(count + 1, np.int64))
    return rows[:count]


@kernel
def pooled(totals: Floats, weights: Floats) -> Floats:
    """The falling sequence that is nearest to totals / weights, under those weights. Both are overwritten."""
    ends, count = np.empty(len(totals), np.int64), 0
    for at in range(len(totals)):
        total, weight = totals[at], weights[at]
        while count and totals[count - 1] * weight <= total * weights[count - 1]:
            count -= 1
            total, weight = total + totals[count], weight + weights[count]
        totals[count], weights[count], ends[count] = total, weight, at + 1
        count += 1
    out, block = np.empty(len(totals)), 0
    for at in range(len(out)):
        block += at == ends[block]
        out[at] = totals[block] / weights[block]
    return out


@kernel
def sorted_norm(ranking: Ranking, w: Floats) -> float:
    lengths, total = row_lengths(ranking, w), 0.0
    for segment in range(len(ranking.edges) - 1):
        for rank, g in enumerate(contenders(ranking, segment, lengths, 0.0)):
            total += ranking.sequence[ranking.edges[segment] + rank] * lengths[g]
    return total


@kernel
def shrink(ranking: Ranking, v: Floats, strength: float) -> None:
    """Replace v by the prox of `strength` times the norm. Entries in no row stay as they are."""
    lengths = row_lengths(ranking, v)
    factors = np.zeros(len(lengths))
    for segment in range(len(ranking.edges) - 1):
        rows = contenders(ranking, segment, lengths, strength)
        excess = np.empty(len(rows))
        for rank, g in enumerate(rows):
            excess[rank] = lengths[g] - strength * ranking.sequence[ranking.edges[segment] + rank]
        for rank, length in enumerate(pooled(excess, np.ones(len(rows)))):
            factors[rows[rank]] = max(length, 0.0) / lengths[rows[rank]]
    indptr, members = ranking.indptr, ranking.members
    for g in range(len(factors)):
        for at in range(indptr[g], indptr[g + 1]):
            v[members[at]] = v[members[at]] * factors[g] if factors[g] else 0.0


@kernel
def entry_levels(ranking: Ranking, z: Floats, floor: float) -> Floats:
    """For each gradient, the strength below which the prox of z keeps its row. The largest is the dual norm.

    Levels under `floor` may be understated.
    """
    lengths, levels = row_lengths(ranking, z), np.zeros(len(z))
    indptr, members = ranking.indptr, ranking.members
    for segment in range(len(ranking.edges) - 1):
        rows = contenders(ranking, segment, lengths, floor)
        totals, weights = np.empty(len(rows)), np.empty(len(rows))
        for rank, g in enumerate(rows):
            totals[rank], weights[rank] = lengths[g], ranking.sequence[ranking.edges[segment] + rank]
        for rank, level in enumerate(pooled(totals, weights)):
            for at in range(indptr[rows[rank]], indptr[rows[rank] + 1]):
                levels[members[at]] = level if z[members[at]] else 0.0
    return levels
