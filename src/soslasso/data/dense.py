"""Dense X of any real type and memory order, read in place."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soslasso.data.storage import Design, Storage, all_finite, on_all_features, read_only, refuse_value, worth_picking
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, lean_kernel, unsigned
from soslasso.runtime.threads import ENTRIES_PER_PIECE, in_pieces

_IN_CACHE = 1 << 19  # entries of X
_FEW_VECTORS = 8
_LONG = 4096  # rows, past which a few vectors no longer stay in cache
_TALL_BAND = 5000  # rows; NumPy buffers shorter columns, which doubles the time to copy them
_STRIP = 4096  # columns at a time
_NARROWEST_STRIP = 512  # of an X stored by rows, for a thread
_PREDICTED_AT_ONCE = 1 << 18  # entries of X


@inline_kernel
def _four_rows(v: Floats, i: int) -> tuple[int, int, int, float, float, float, float]:
    """The three rows after i, and v at all four. Past the end, the last row stands in with a value of 0."""
    last = len(v) - 1
    i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
    return i1, i2, i3, v[i], v[i1] * (i < last), v[i2] * (i1 < last), v[i3] * (i2 < last)


@lean_kernel
def _moments_by_row(
    X: NDArray[Any], weight: Floats, origin: Floats, mean: Floats, spread: Floats, first: int, stop: int
) -> None:
    for i in range(0, len(X), 4):
        i1, i2, i3, a, b, c, d = _four_rows(weight, i)
        for j in range(unsigned(first), unsigned(stop)):
            p, q, s, t = X[i, j] - origin[j], X[i1, j] - origin[j], X[i2, j] - origin[j], X[i3, j] - origin[j]
            mean[j] += a * p + b * q + c * s + d * t
            spread[j] += a * p * p + b * q * q + c * s * s + d * t * t
    for j in range(first, stop):
        mean[j], spread[j] = origin[j] + mean[j], np.sqrt(abs(spread[j] - mean[j] * mean[j]))


@lean_kernel
def _moments_by_column(
    XT: NDArray[Any], weight: Floats, origin: Floats, mean: Floats, spread: Floats, first: int, stop: int
) -> None:
    for j in range(unsigned(first), unsigned(stop)):
        total = square = 0.0
        for i in range(XT.shape[1]):
            difference = XT[j, i] - origin[j]
            total += weight[i] * difference
            square += weight[i] * difference * difference
        mean[j], spread[j] = origin[j] + total, np.sqrt(abs(square - total * total))


@lean_kernel
def _gather(
    X: NDArray[Any], rows: Ints, features: Ints, shift: Floats, factor: Floats, starts: Ints, out: Floats
) -> None:
    # Bands of rows keep both the reads and the writes in cache, whichever way X is laid out.
    band, every = len(rows) if abs(X.strides[0]) < abs(X.strides[1]) else 16, len(rows) == len(X)
    for top in range(0, len(rows), band):
        first, stop = unsigned(top), unsigned(min(top + band, len(rows)))
        for at in range(len(features)):
            j, start = unsigned(features[at]), unsigned(starts[at])
            centre, scale = shift[j], factor[j]
            for i in range(first, stop if every else first):
                out[start + i] = (X[i, j] - centre) * scale
            for i in range(first, first if every else stop):
                out[start + i] = (X[unsigned(rows[i]), j] - centre) * scale


@lean_kernel
def _products_by_column(XT: NDArray[Any], V: Floats, out: Floats, first: int, stop: int) -> None:
    # Four columns that lie far apart keep four streams from memory going.
    last, quarter = stop - 1, (stop - first + 3) // 4
    for j in range(first, first + quarter):
        j1, j2, j3 = min(j + quarter, last), min(j + 2 * quarter, last), min(j + 3 * quarter, last)
        for r in range(0, len(V), 2):
            a = b = c = d = e = f = g = h = 0.0
            for i in range(XT.shape[1]):
                p, q, s, t, u, v = XT[j, i], XT[j1, i], XT[j2, i], XT[j3, i], V[r, i], V[r + 1, i]
                a, b, c, d = a + u * p, b + u * q, c + u * s, d + u * t
                e, f, g, h = e + v * p, f + v * q, g + v * s, h + v * t
            out[r, j], out[r, j1], out[r, j2], out[r, j3] = a, b, c, d
            out[r + 1, j], out[r + 1, j1], out[r + 1, j2], out[r + 1, j3] = e, f, g, h


@lean_kernel
def _products_by_row(X: NDArray[Any], V: Floats, out: Floats, first: int, stop: int) -> None:
    for left in range(first, stop, _STRIP):
        for i in range(0, len(X), 4):
            for r in range(0, len(V), 2):
                i1, i2, i3, a, b, c, d = _four_rows(V[r], i)
                _, _, _, e, f, g, h = _four_rows(V[r + 1], i)
                for j in range(unsigned(left), unsigned(min(left + _STRIP, stop))):
                    p, q, s, t = X[i, j], X[i1, j], X[i2, j], X[i3, j]
                    out[r, j] += a * p + b * q + c * s + d * t
                    out[r + 1, j] += e * p + f * q + g * s + h * t


class DenseStorage(Storage):
    def __init__(self, X: NDArray[Any]) -> None:
        self.X, self.shape, self.size = X, (len(X), X.shape[1]), X.size

    @property
    def by_column(self) -> bool:
        return abs(self.X.strides[0]) < abs(self.X.strides[1])

    def design(self, weight: Floats, *, centre: bool, standardize: bool, name: str) -> "DenseDesign":
        return DenseDesign(self, weight, centre=centre, standardize=standardize, name=name)

    def take(self, rows: Ints | None = None, features: Ints | None = None) -> NDArray[Any]:
        X = self.X
        if rows is not None and len(rows) and (np.diff(rows) == 1).all():
            X, rows = X[rows[0] : rows[-1] + 1], None
        if rows is None:
            return X if features is None else X[:, features]
        if features is None:
            return X.T.take(rows, axis=1).T if X.flags.f_contiguous else X[rows]
        return X.T[np.ix_(features, rows)].T if self.by_column else X[np.ix_(rows, features)]

    def product(self, features: Ints, weights: Floats, rows: Ints | None = None) -> Floats:
        n_rows, n_features = self.shape
        picked: Ints | None = features
        if not worth_picking(features, weights, n_features):
            weights, picked = on_all_features(features, weights, n_features), None
            if rows is None and self.X.dtype == np.float64:
                return self.X @ weights
        rows = np.arange(n_rows) if rows is None else rows
        out = np.empty((len(rows), weights.shape[1]))
        height = max(16, _PREDICTED_AT_ONCE // max(len(weights), 1))
        for top in range(0, len(rows), height):
            out[top : top + height] = self.take(rows[top : top + height], picked) @ weights
        return out

    def refuse_non_finite(self, name: str) -> None:
        if not all_finite(self.X):
            row, column = np.unravel_index(np.isfinite(self.X).argmin(), self.shape)
            refuse_value(name, float(self.X[row, column]), int(row), int(column))


class Preprocessed(DenseStorage):
    """An array that each fit first passes through `learn(X, weight)`, where held-out rows have a weight of 0."""

    def __init__(self, X: NDArray[Any], learn: Callable[[NDArray[Any], Floats], NDArray[Any]]) -> None:
        super().__init__(X)
        self._learn = learn

    def learned_from(self, weight: Floats) -> Storage:
        return DenseStorage(self._learn(self.X, weight))


class DenseDesign(Design):
    storage: DenseStorage

    def __init__(self, storage: DenseStorage, weight: Floats, *, centre: bool, standardize: bool, name: str) -> None:
        self.X = read_only(storage.X)
        super().__init__(storage, weight, centre=centre, standardize=standardize, name=name)

    def _in_strips(self, work: Callable[[int, int], Any], n_columns: int) -> None:
        narrowest = 16 if self.storage.by_column else _NARROWEST_STRIP
        in_pieces(work, 0, n_columns, max(ENTRIES_PER_PIECE // len(self.X), narrowest))

    def moments(self, weight: Floats) -> tuple[Floats, Floats]:
        # Measuring from a real row makes one pass accurate, and a constant column exactly constant.
        origin = self.X[weight.argmax()].astype(np.float64)
        mean, spread = np.zeros((2, self.n_features))
        measure, X = (_moments_by_column, self.X.T) if self.storage.by_column else (_moments_by_row, self.X)
        self._in_strips(partial(measure, X, weight, origin, mean, spread), self.n_features)
        return mean, spread

    def products(self, vectors: Floats, out: Floats) -> None:
        X, count = self.X, len(vectors)
        # BLAS repacks all of X for a matrix product, which for a few vectors costs more than the product.
        few = 1 < count <= _FEW_VECTORS and X.size > _IN_CACHE and len(X) <= _LONG
        if X.dtype == np.float64 and X.itemsize in X.strides and min(X.strides) > 0 and not few:
            self._in_strips(lambda a, b: np.matmul(vectors, X[:, a:b], out=out[:, a:b]), self.n_features)
        else:
            pairs, found = np.zeros((count + count % 2, len(X))), np.zeros((count + count % 2, X.shape[1]))
            pairs[:count] = vectors
            multiply, laid_out = (_products_by_column, X.T) if self.storage.by_column else (_products_by_row, X)
            self._in_strips(partial(multiply, laid_out, pairs, found), self.n_features)
            out[:] = found[:count]
        out *= self.factor

    def gather(self, features: Ints, starts: Ints, values: Floats, rows: NDArray[np.uint32]) -> None:
        def copy(a: int, b: int) -> None:
            _gather(self.X, self.rows, features[a:b], self.shift, self.factor, starts[a:b], values)

        self._in_strips(copy, len(features))

    def weighted_bands(self, extra: Floats) -> Iterator[Floats]:
        """Bands of rows of [X - shift, extra], each row times the root of its weight over the largest.

        Each band overwrites the last.
        """
        n, p, root = len(self.rows), self.n_features, np.sqrt(self.weight / self.weight.max())
        height, uneven = min(n, max(_TALL_BAND, 2 * p, _IN_CACHE // 8 // p)), root.min() < 1
        band = np.empty((height, p + extra.shape[1]), order="F" if self.storage.by_column else "C")
        for top in range(0, n, height):
            part = slice(top, top + height)
            out = band[: len(self.rows[part])]
            np.subtract(self.storage.take(self.rows[part]), self.shift, out=out[:, :p])
            out[:, p:] = extra[part]
            if uneven:
                out *= root[part, None]
            yield out
