"""Gram matrices that are worth a call from Python: by rows if sparse, by BLAS if dense, and in pieces."""

import numpy as np

from soslasso.linalg.columns import Columns, first_from
from soslasso.linalg.gram import GROUP, Curvature, extend_gram
from soslasso.linalg.packed import unpack
from soslasso.linalg.packed_gram import can_count, extend_by_counting
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel, lean_kernel, unsigned
from soslasso.runtime.threads import in_pieces

_WORK_PER_PIECE = 1e9
_PAIR_COST = 4  # of two entries that meet in a row, beside an entry's product with a dense vector
_LEAST_FOR_BLAS = 2e6  # multiplications
_BLAS_COLUMNS, _BLAS_ENTRIES = 256, 100_000  # new columns at a time, and entries in a band of rows
_BAND = 8192  # rows at a time, so that their lists stay in cache


@kernel
def _extend_by_rows(columns: Columns, which: Ints, done: int, diagonal: Floats, G: Floats) -> None:
    """`extend_gram` for a diagonal Hessian. It lists the new columns' entries by row, and visits only those."""
    values, rows, count = columns.values, columns.rows, len(which)
    height, top = columns.height[which[0]], columns.top[which[0]]
    found, passed = np.zeros((count, count - done)), np.zeros(count, np.int64)
    for band in range(0, height, _BAND):
        stop, reached, heads = min(band + _BAND, height), passed.copy(), np.zeros(_BAND + 1, np.int64)
        for a in range(count):
            start, size, at = columns.start[which[a]], columns.size[which[a]], passed[a]
            while at < size and (i := at if size == height else np.int64(rows[start + at])) < stop:
                heads[unsigned(i - band + 1)] += a >= done
                at += 1
            reached[a] = at
        for i in range(_BAND):
            heads[i + 1] += heads[i]
        tails, owner, weighted = heads.copy(), np.empty(heads[-1], np.uint32), np.empty(heads[-1])
        for a in range(count - 1, -1, -1):  # so each meets the new columns from itself on
            start, dense, totals = columns.start[which[a]], columns.size[which[a]] == height, found[a]
            for at in range(passed[a], reached[a]):
                i, value = unsigned((at if dense else np.int64(rows[start + at])) - band), values[start + at]
                if a >= done:
                    place = unsigned(tails[i])
                    owner[place], weighted[place] = a - done, value * diagonal[unsigned(top + band) + i]
                    tails[i] += 1
                for other in range(unsigned(heads[i]), unsigned(tails[i])):
                    totals[owner[other]] += value * weighted[other]
        passed = reached
    for a in range(count):
        for b in range(max(a, done), count):
            G[a, b] = G[b, a] = found[a, b - done]


@lean_kernel
def _fill_band(columns: Columns, which: Ints, first_row: int, root: Floats, band: Floats) -> None:
    for a in range(len(which)):
        j, start = which[a], unsigned(columns.start[which[a]] + first_row)
        if columns.size[j] > columns.height[j]:
            unpack(columns.values, columns.start[j], columns.height[j], first_row, band[a, : len(root)])
            for i in range(len(root)):
                band[a, i] *= root[i]
        elif columns.size[j] == columns.height[j]:
            for i in range(unsigned(len(root))):
                band[a, i] = root[i] * columns.values[start + i]
        else:
            for i in range(len(root)):
                band[a, i] = 0.0
            stop = columns.start[j] + columns.size[j]
            first = first_from(columns.rows, columns.start[j], stop, first_row)
            for at in range(first, first_from(columns.rows, first, stop, first_row + len(root))):
                row = np.int64(columns.rows[at]) - first_row
                band[a, row] = root[row] * columns.values[at]


def _extend_by_blas(columns: Columns, which: Ints, done: int, root: Floats, G: Floats) -> None:
    """`extend_gram` for well-filled columns and a diagonal Hessian, whose root this is."""
    count, height = len(which), max(_BLAS_ENTRIES // len(which), _BLAS_COLUMNS)
    band, found = np.empty((count, min(height, len(root)))), np.zeros((count - done, count))
    for top in range(0, len(root), height):
        _fill_band(columns, which, top, root[top : top + height], band)
        filled = band[:, : len(root) - top]
        found[:, done:] += filled[done:] @ filled[done:].T
        found[:, :done] += filled[done:] @ filled[:done].T
    G[done:count, :count], G[:done, done:count] = found, found[:, :done].T


def fill_gram(columns: Columns, which: Ints, done: int, curvature: Curvature, lo: int, G: Floats) -> None:
    """As `extend_gram`."""
    if done == len(which):
        return
    if can_count(columns, which, curvature, lo):
        weight = float(curvature.diagonal[lo])
        in_pieces(lambda a, b: extend_by_counting(columns, which[:b], a, weight, G), done, len(which), GROUP)
        return
    sizes, height = columns.size[which], int(columns.height[which[0]])
    entries = float(sizes.sum())
    pair_cost = _PAIR_COST * entries / (len(which) * height)
    diagonal, n_new = curvature.width == 1 and not curvature.couple, len(which) - done
    by_rows = diagonal and pair_cost < 1 and sizes.max() <= height
    if diagonal and not by_rows and n_new > GROUP // 4 and n_new * entries > _LEAST_FOR_BLAS:
        root = np.sqrt(curvature.diagonal[lo : lo + height])
        in_pieces(lambda a, b: _extend_by_blas(columns, which[:b], a, root, G), done, len(which), _BLAS_COLUMNS)
        return

    def extend(first: int, stop: int) -> None:
        if by_rows:
            _extend_by_rows(columns, which[:stop], first, curvature.diagonal, G)
        else:
            extend_gram(columns, which[:stop], first, curvature, lo, G)

    each = entries * pair_cost if by_rows else entries + height * curvature.width
    in_pieces(extend, done, len(which), GROUP * (1 + int(_WORK_PER_PIECE / (GROUP * each + 1))))
