"""Sparse X, held by column. It is never filled in."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from soslasso.data.storage import Design, Storage, all_finite, on_all_features, read_only, refuse_value, worth_picking
from soslasso.linalg.columns import first_from
from soslasso.linalg.lanes import LANES, sparse_lanes
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel, lean_kernel, unsigned
from soslasso.runtime.threads import ENTRIES_PER_PIECE, in_pieces

RowNumbers = NDArray[np.uint32]

_LANE_COST = 8  # of laying one row of some vectors side by side, beside one entry's product
# Rows at a time, so that those vectors stay in cache; or more, if a column would have few entries among them.
_BAND, _ENTRIES_PER_BAND = 4096, 64


@lean_kernel
def _moments(data: Floats, rows: RowNumbers, indptr: Ints, weight: Floats, kept: int, out: Floats) -> None:
    for j in range(len(indptr) - 1):
        mean = stored = 0.0
        count = 0
        for at in range(indptr[j], indptr[j + 1]):
            mean += weight[rows[at]] * data[at]
            stored += weight[rows[at]]
            count += weight[rows[at]] > 0
        drift = square = 0.0
        for at in range(indptr[j], indptr[j + 1]):
            drift += weight[rows[at]] * (data[at] - mean)
            square += weight[rows[at]] * (data[at] - mean) ** 2
        if count == kept:
            mean, square = mean + drift, abs(square - drift * drift)
        else:
            square += max(1.0 - stored, 0.0) * mean * mean
        out[0, j], out[1, j], out[2, j] = mean, np.sqrt(square), count


@kernel
def _products(data: Floats, rows: RowNumbers, indptr: Ints, factor: Floats, vectors: Floats, out: Floats) -> None:
    n_columns = len(indptr) - 1
    n_rows, n_entries = vectors.shape[1], indptr[-1] - indptr[0]
    if len(vectors) == 1 or n_entries * len(vectors) < _LANE_COST * n_rows:
        for r in range(len(vectors)):
            for j in range(n_columns):
                total = 0.0
                for at in range(unsigned(indptr[j]), unsigned(indptr[j + 1])):
                    total += data[at] * vectors[r, rows[at]]
                out[r, j] = total * factor[j]
        return
    height = min(n_rows, max(_BAND, _ENTRIES_PER_BAND * n_columns * n_rows // n_entries))
    lanes, passed = np.empty((height, LANES)), np.empty(n_columns, np.int64)
    for first in range(0, len(vectors), LANES):
        count = min(LANES, len(vectors) - first)
        for top in range(0, n_rows, height):
            for i in range(min(height, n_rows - top)):
                for lane in range(LANES):
                    lanes[i, lane] = vectors[first + min(lane, count - 1), top + i]
            for j in range(n_columns):
                start, stop = passed[j] if top else indptr[j], indptr[j + 1]
                passed[j] = first_from(rows, start, stop, top + height) if top + height < n_rows else stop
                totals = sparse_lanes(data, rows, start, passed[j], lanes, -top)
                for lane in range(count):
                    out[first + lane, j] = totals[lane] * factor[j] + (out[first + lane, j] if top else 0.0)


@lean_kernel
def _gather(
    stored: tuple[Floats, RowNumbers, Ints],
    place: Ints,
    kept: int,
    features: Ints,
    shift: Floats,
    factor: Floats,
    out: tuple[Ints, Floats, RowNumbers],
) -> None:
    data, rows, indptr = stored
    starts, values, value_rows = out
    for column, j in enumerate(features):
        end = starts[column]
        if shift[j] != 0:
            for i in range(kept):
                values[end + i] = -shift[j] * factor[j]
        for at in range(indptr[j], indptr[j + 1]):
            i = place[rows[at]]
            if i >= 0 and shift[j] != 0:
                values[end + i] = (data[at] - shift[j]) * factor[j]
            elif i >= 0:
                values[end], value_rows[end] = data[at] * factor[j], i
                end += 1


class SparseStorage(Storage):
    def __init__(self, X: Any) -> None:
        self.X = X if X.format == "csc" else X.tocsr()
        self.shape, self.size = X.shape, self.X.nnz

    @cached_property
    def by_column(self) -> tuple[Floats, RowNumbers, Ints]:
        """The values, their rows and the columns' bounds. Only fitting needs them."""
        X = sparse.csc_array(self.X, dtype=np.float64)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        self.X = X
        rows = X.indices.astype(np.int32, copy=False).view(np.uint32)
        return np.ascontiguousarray(X.data), np.ascontiguousarray(rows), X.indptr.astype(np.int64)

    def design(self, weight: Floats, *, centre: bool, standardize: bool, name: str) -> "SparseDesign":
        return SparseDesign(self, weight, centre=centre, standardize=standardize, name=name)

    def take(self, rows: Ints | None = None, features: Ints | None = None) -> Any:
        X = self.X if features is None else self.X[:, features]
        return X if rows is None else X[rows]

    def product(self, features: Ints, weights: Floats, rows: Ints | None = None) -> Floats:
        if worth_picking(features, weights, self.shape[1]):
            return self.take(rows, features) @ weights
        return self.take(rows) @ on_all_features(features, weights, self.shape[1])

    def refuse_non_finite(self, name: str) -> None:
        if not all_finite(self.X.data):
            entries = self.X.tocoo()
            at = np.isfinite(entries.data).argmin()
            refuse_value(name, entries.data[at], entries.row[at], entries.col[at])


class SparseDesign(Design):
    dense = False

    def __init__(self, storage: SparseStorage, weight: Floats, *, centre: bool, standardize: bool, name: str) -> None:
        values, rows, bounds = storage.by_column
        self._arrays = read_only(values), read_only(rows), bounds
        super().__init__(storage, weight, centre=centre, standardize=standardize, name=name)

    def _in_strips(self, work: Callable[[Ints, slice, Floats], None], out: Floats) -> Floats:
        """Have `work(bounds, places, out)` fill in `out` for each strip of columns."""
        values, _, bounds = self._arrays

        def fill(a: int, b: int) -> None:
            own = np.empty((len(out), b - a))
            work(bounds[a : b + 1], slice(a, b), own)
            out[:, a:b] = own

        entries = max(ENTRIES_PER_PIECE // 4, 8 * self.storage.shape[0])
        in_pieces(fill, 0, self.n_features, 1 + entries * self.n_features // (len(values) + 1))
        return out

    def moments(self, weight: Floats) -> tuple[Floats, Floats]:
        values, rows, _ = self._arrays
        out = self._in_strips(
            lambda bounds, _, own: _moments(values, rows, bounds, weight, len(self.rows), own),
            np.empty((3, self.n_features)),
        )
        self._counts = out[2].astype(np.int64)
        self._place = np.full(len(weight), -1)
        self._place[self.rows] = np.arange(len(self.rows))
        return out[0], out[1]

    def affordable_shift(self, mean: Floats) -> Floats:
        # Only a column that is over half full can lie close to the intercept's, and centring it is cheap.
        return np.where(2 * self._counts > len(self.rows), mean, 0.0)

    def products(self, vectors: Floats, out: Floats) -> None:
        (values, rows, _), vectors = self._arrays, np.ascontiguousarray(vectors)
        self._in_strips(lambda bounds, some, own: _products(values, rows, bounds, self.factor[some], vectors, own), out)

    def sizes(self, features: Ints) -> Ints:
        return np.where(self.shift[features] != 0, len(self.rows), self._counts[features])

    def gather(self, features: Ints, starts: Ints, values: Floats, rows: RowNumbers) -> None:
        kept = len(self.rows)
        _gather(self._arrays, self._place, kept, features, self.shift, self.factor, (starts, values, rows))
