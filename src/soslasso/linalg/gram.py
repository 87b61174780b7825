"""Products of the working columns through a loss's Hessian."""

import itertools
from typing import NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns
from soslasso.linalg.lanes import LANES, sparse_lanes
from soslasso.linalg.packed import packed_add, packed_entry, unpack
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.callbacks import invoke
from soslasso.runtime.compiling import inline_kernel, inner_kernel, kernel, unsigned, variable

GROUP = 32  # vectors that share one reading of a dense column
_BAND = 1024  # rows at a time, so that a tile's operands stay in cache


class Curvature(NamedTuple):
    """A loss's Hessian in the margins: diag(diagonal), less a positive semidefinite coupling between them.

    With `width` classes, a part's margins are that many blocks of rows, and the coupling is u u' across each
    row's classes, with u in `coupling`. Any other is the loss's to apply, by the function at the address `couple`,
    from what it left in `coupling`. A diagonal Hessian has neither.
    """

    diagonal: Floats
    coupling: Floats
    width: int
    couple: int = 0

    def own_curves(self) -> Floats:
        """Each margin's second derivative or, where the loss applies its own coupling, a bound on that."""
        if self.width == 1:
            return self.diagonal
        return np.maximum(self.diagonal - self.coupling**2, 5e-15 * self.diagonal)

    def diagonal_bound(self) -> Floats:
        """A diagonal matrix that lies above the Hessian."""
        return self.diagonal if self.width == 1 else 2 * self.own_curves()


@inner_kernel
def _add_coupled(curvature: Curvature, lo: int, change: Floats, out: Floats) -> None:
    """out += the loss's own coupling times change. Both cover just the part that starts at row `lo`."""
    depth = len(curvature.coupling) // len(curvature.diagonal)
    invoke(curvature.couple, (curvature.coupling[depth * lo : depth * (lo + len(out))], change, out))


@kernel
def _subtract_across_classes(
    diagonal: Floats, u: Floats, lo: int, hi: int, n: int, change: Floats, out: Floats
) -> None:
    """Each row's changes are measured from its likeliest class's, which keeps a sure row's terms from cancelling."""
    largest, base, total = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        largest[i], base[i], total[i] = -1.0, 0.0, 0.0
    for top in range(lo, hi, n):
        for i in range(unsigned(n)):
            own, moved, best, kept = u[unsigned(top) + i], change[unsigned(top) + i], largest[i], base[i]
            largest[i], base[i] = (own if own > best else best), (moved if own > best else kept)
    for top in range(lo, hi, n):
        for i in range(unsigned(n)):
            total[i] += u[unsigned(top) + i] * (change[unsigned(top) + i] - base[i])
    for top in range(lo, hi, n):
        for i in range(unsigned(n)):
            at = unsigned(top) + i
            out[at] -= diagonal[at] * (change[at] - base[i]) - u[at] * total[i]


@inner_kernel
def subtract_curved(curvature: Curvature, lo: int, hi: int, change: Floats, out: Floats) -> None:
    """out -= H change, on the rows of one part."""
    diagonal, u, width, couple = curvature
    if width == 1:
        for i in range(unsigned(lo), unsigned(hi)):
            out[i] -= diagonal[i] * change[i]
        if couple:
            _add_coupled(curvature, lo, change[lo:hi], out[lo:hi])
        return
    _subtract_across_classes(diagonal, u, lo, hi, (hi - lo) // width, change, out)


@inner_kernel
def spread(columns: Columns, j: int, own: Floats, left: Floats, right: Floats, lo: int, out: Floats) -> None:
    """out += (diag(own) - left right') column j, where `out` covers the part that starts at row `lo`.

    The outer product is across each row's classes, if there are several. Then `own` is `left` times the
    row's sum of `right`, so the column's own class gets a sum over the others, and nothing cancels.
    """
    start, top, size = unsigned(columns.start[j]), unsigned(columns.top[j]), unsigned(columns.size[j])
    values, rows, n, base = columns.values, columns.rows, columns.height[j], unsigned(lo)
    dense, packed = columns.size[j] == n, columns.size[j] > n
    if len(out) == n:
        if packed:
            packed_add(values, columns.start[j], n, 1.0, own, columns.top[j], out, variable(0))
        elif dense:
            for i in range(size):
                out[i] += own[top + i] * values[start + i]
        else:
            for at in range(size):
                out[rows[start + at]] += own[top + rows[start + at]] * values[start + at]
        return
    for other in range(base, base + unsigned(len(out)), unsigned(n)):
        if other == top:
            continue
        theirs, mine = out[other - base :], out[top - base :]
        if dense:  # two loops, since one that wrote to both classes would not vectorise
            for i in range(size):
                theirs[i] -= left[other + i] * right[top + i] * values[start + i]
            for i in range(size):
                mine[i] += left[top + i] * right[other + i] * values[start + i]
            continue
        for at in range(unsigned(n) if packed else size):
            row = at if packed else unsigned(rows[start + at])
            value = packed_entry(values, columns.start[j], n, variable(at)) if packed else values[start + at]
            theirs[row] -= left[other + row] * right[top + row] * value
            mine[row] += left[top + row] * right[other + row] * value


@inner_kernel
def fill_lanes(V: Floats, first: int, lanes: Floats) -> None:
    """Rows of V from `first` on become the columns of `lanes`."""
    for i in range(len(lanes)):
        for lane in range(LANES):
            lanes[i, lane] = V[min(first + lane, len(V) - 1), i]


@inline_kernel
def _tile(
    values: Floats, starts: tuple[int, ...], V: Floats, r: int, top: int, count: int
) -> tuple[tuple[float, ...], ...]:
    """Four dense columns against rows r to r + 3 of V. Sixteen sums share eight loads."""
    p0, p1, p2, p3 = unsigned(starts[0]), unsigned(starts[1]), unsigned(starts[2]), unsigned(starts[3])
    r1, r2, r3 = min(r + 1, len(V) - 1), min(r + 2, len(V) - 1), min(r + 3, len(V) - 1)
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
    for i in range(unsigned(count)):
        x0, x1, x2, x3 = values[p0 + i], values[p1 + i], values[p2 + i], values[p3 + i]
        at = unsigned(top) + i
        a, b, c, d = V[r, at], V[r1, at], V[r2, at], V[r3, at]
        a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
        b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
        c0, c1, c2, c3 = c0 + c * x0, c1 + c * x1, c2 + c * x2, c3 + c * x3
        d0, d1, d2, d3 = d0 + d * x0, d1 + d * x1, d2 + d * x2, d3 + d * x3
    return (a0, a1, a2, a3), (b0, b1, b2, b3), (c0, c1, c2, c3), (d0, d1, d2, d3)


@inner_kernel
def _unpack_tile(columns: Columns, which: Ints, four: Ints, band: int, count: int, out: Floats) -> None:
    """A band of each of four columns, dense or packed, one after another."""
    for k in range(4):
        j, own = which[four[k]], out[k * _BAND : k * _BAND + count]
        if columns.size[j] > columns.height[j]:
            unpack(columns.values, columns.start[j], columns.height[j], band, own)
        else:
            for i in range(count):
                own[i] = columns.values[columns.start[j] + band + i]


@kernel
def _fill_products(columns: Columns, which: Ints, lo: int, V: Floats, out: Floats) -> None:
    """out[r, a] = V[r] . column which[a], where V's columns are whole blocks of rows from `lo` on."""
    n, start, count = columns.height[which[0]], columns.start, len(V)
    found = np.empty(len(which) + 3, np.int64)
    for top in range(0, V.shape[1], n):
        size, packed = 0, False
        for a in range(len(which)):
            if columns.top[which[a]] == lo + top and columns.size[which[a]] >= n:
                packed |= columns.size[which[a]] > n
                found[size] = found[size + 1] = found[size + 2] = found[size + 3] = a
                size += 1
        source = np.empty(4 * _BAND) if packed else columns.values
        for band in range(0, n, _BAND):
            for a in range(0, size, 4):
                starts = (
                    start[which[found[a]]] + band,
                    start[which[found[a + 1]]] + band,
                    start[which[found[a + 2]]] + band,
                    start[which[found[a + 3]]] + band,
                )
                if packed:
                    _unpack_tile(columns, which, found[a:], band, min(_BAND, n - band), source)
                    starts = (0, _BAND, 2 * _BAND, 3 * _BAND)
                for r in range(0, count, 4):
                    tile = _tile(source, starts, V, r, top + band, min(_BAND, n - band))
                    for down in range(min(4, count - r)):
                        for across in range(min(4, size - a)):
                            at = found[a + across]
                            out[r + down, at] = tile[down][across] + (out[r + down, at] if band else 0.0)
    size = 0
    for a in range(len(which)):
        found[size] = a
        size += columns.size[which[a]] < n
    lanes = np.empty((V.shape[1] if size else 0, LANES))
    for first in range(0, count if size else 0, LANES):
        fill_lanes(V, first, lanes)
        for at in range(size):
            j = which[found[at]]
            totals = sparse_lanes(
                columns.values, columns.rows, start[j], start[j] + columns.size[j], lanes, columns.top[j] - lo
            )
            for r in range(min(LANES, count - first)):
                out[first + r, found[at]] = totals[r]


def products(columns: Columns, spans: Ints, edges: Ints, vectors: Floats) -> Floats:
    """vectors @ X. Block b has the columns from spans[b], and the rows from edges[b]."""
    pieces = []
    for (a, b), (lo, hi) in zip(itertools.pairwise(spans.tolist()), itertools.pairwise(edges.tolist()), strict=True):
        pieces.append(np.empty((len(vectors), b - a)))
        if a < b:
            _fill_products(columns, np.arange(a, b), lo, np.ascontiguousarray(vectors[:, lo:hi]), pieces[-1])
    return np.concatenate(pieces, axis=1)


@kernel
def extend_gram(columns: Columns, which: Ints, done: int, curvature: Curvature, lo: int, G: Floats) -> None:
    """Fill in X[:, which]' H X[:, which] past its first `done` rows and columns.

    The columns all belong to the part that starts at row `lo`.
    """
    diagonal, u, width, couple = curvature
    height = columns.height[which[0]] * width if done < len(which) else 0
    space = np.empty((min(GROUP, len(which) - done), height))
    negated = np.empty(height if couple else 0)
    for first in range(done, len(which), GROUP):
        count = min(GROUP, len(which) - first)
        V = space[:count]
        for r in range(count):
            for i in range(height):
                V[r, i] = 0.0
            spread(columns, which[first + r], diagonal, u, u, lo, V[r])
            if couple:
                for i in range(unsigned(height)):
                    negated[i] = -V[r, i] / diagonal[unsigned(lo) + i]
                _add_coupled(curvature, lo, negated, V[r])
        _fill_products(columns, which[: first + count], lo, V, G[first:])
        for a in range(first + count):
            for r in range(max(a - first, 0), count):
                G[a, first + r] = G[first + r, a]
