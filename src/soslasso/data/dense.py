"""Dense X of any real type and memory order, read in place."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soslasso.data.base import Design, read_only
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, lean_kernel, unsigned

_IN_CACHE = 1 << 19  # entries of X
_FEW_VECTORS = 8
_LONG = 4096  # rows, past which a few vectors no longer stay in cache
_TALL_BAND = 5000  # rows; NumPy buffers shorter columns, which doubles the time to copy them
_STRIP = 4096  # columns at a time


@inline_kernel
def _four_rows(v: Floats, i: int) -> tuple[int, int, int, float, float, float, float]:
    """The three rows after i, and v at all four. Past the end, the last row stands in with a value of 0."""
    last = len(v) - 1
    i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
    return i1, i2, i3, v[i], v[i1] * (i < last), v[i2] * (i1 < last), v[i3] * (i2 < last)


@lean_kernel
def _moments_by_row(X: NDArray[Any], weight: Floats, origin: Floats, mean: Floats, spread: Floats) -> None:
    for i in range(0, len(X), 4):
        i1, i2, i3, a, b, c, d = _four_rows(weight, i)
        for j in range(X.shape[1]):
            p, q, s, t = X[i, j] - origin[j], X[i1, j] - origin[j], X[i2, j] - origin[j], X[i3, j] - origin[j]
            mean[j] += a * p + b * q + c * s + d * t
            spread[j] += a * p * p + b * q * q + c * s * s + d * t * t
    for j in range(X.shape[1]):
        mean[j], spread[j] = origin[j] + mean[j], np.sqrt(abs(spread[j] - mean[j] * mean[j]))


@lean_kernel
def _moments_by_column(XT: NDArray[Any], weight: Floats, origin: Floats, mean: Floats, spread: Floats) -> None:
    for j in range(XT.shape[0]):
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
def _products_by_column(XT: NDArray[Any], V: Floats, out: Floats) -> None:
    # Four columns that lie far apart keep four streams from memory going.
    last, quarter = len(XT) - 1, (len(XT) + 3) // 4
    for j in range(quarter):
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
def _products_by_row(X: NDArray[Any], V: Floats, out: Floats) -> None:
    for left in range(0, X.shape[1], _STRIP):
        for i in range(0, len(X), 4):
            for r in range(0, len(V), 2):
                i1, i2, i3, a, b, c, d = _four_rows(V[r], i)
                _, _, _, e, f, g, h = _four_rows(V[r + 1], i)
                for j in range(unsigned(left), unsigned(min(left + _STRIP, X.shape[1]))):
                    p, q, s, t = X[i, j], X[i1, j], X[i2, j], X[i3, j]
                    out[r, j] += a * p + b * q + c * s + d * t
                    out[r + 1, j] += e * p + f * q + g * s + h * t


class DenseDesign(Design):
    dense = True

    def _stored(self, X: Any) -> Any:
        return read_only(X)

    @property
    def _by_column(self) -> bool:
        return abs(self.X.strides[0]) < abs(self.X.strides[1])

    def _moments(self, weight: Floats) -> tuple[Floats, Floats]:
        # Measuring from a real row makes one pass accurate, and a constant column exactly constant.
        origin = self.X[weight.argmax()].astype(np.float64)
        mean, spread = np.zeros((2, self.n_features))
        if self._by_column:
            _moments_by_column(self.X.T, weight, origin, mean, spread)
        else:
            _moments_by_row(self.X, weight, origin, mean, spread)
        return mean, spread

    def _shift(self, mean: Floats) -> Floats:
        return mean

    def _raw_column(self, column: int) -> Floats:
        return self.X[:, column]

    def _products(self, vectors: Floats, out: Floats) -> None:
        X, count = self.X, len(vectors)
        # BLAS repacks all of X for a matrix product, which for a few vectors costs more than the product.
        few = 1 < count <= _FEW_VECTORS and X.size > _IN_CACHE and len(X) <= _LONG
        if X.dtype == np.float64 and X.itemsize in X.strides and min(X.strides) > 0 and not few:
            np.matmul(vectors, X, out=out)
        else:
            pairs, found = np.zeros((count + count % 2, len(X))), np.zeros((count + count % 2, X.shape[1]))
            pairs[:count] = vectors
            if self._by_column:
                _products_by_column(X.T, pairs, found)
            else:
                _products_by_row(X, pairs, found)
            out[:] = found[:count]
        out *= self.factor

    def sizes(self, features: Ints) -> Ints:
        return np.full(len(features), len(self.rows))

    def gather(self, features: Ints, starts: Ints, values: Floats, rows: NDArray[np.uint32]) -> None:
        _gather(self.X, self.rows, features, self.shift, self.factor, starts, values)

    def weighted_bands(self, extra: Floats) -> Iterator[Floats]:
        """Bands of rows of [X - shift, extra], each row times the root of its weight over the largest.

        Each band overwrites the last.
        """
        n, p, root = len(self.rows), self.n_features, np.sqrt(self.weight / self.weight.max())
        height, uneven = min(n, max(_TALL_BAND, 2 * p, _IN_CACHE // 8 // p)), root.min() < 1
        band = np.empty((height, p + extra.shape[1]), order="F" if self._by_column else "C")
        for top in range(0, n, height):
            part = slice(top, top + height)
            out = band[: len(self.rows[part])]
            np.subtract(self._take_rows(self.rows[part]), self.shift, out=out[:, :p])
            out[:, p:] = extra[part]
            if uneven:
                out *= root[part, None]
            yield out

    def _take_rows(self, rows: Ints) -> NDArray[Any]:
        if rows[-1] - rows[0] == len(rows) - 1:
            return self.X[rows[0] : rows[-1] + 1]
        return self.X.T.take(rows, axis=1).T if self.X.flags.f_contiguous else self.X[rows]
