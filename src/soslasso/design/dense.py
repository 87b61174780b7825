"""Dense X of any real type and memory order, read in place."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soslasso.design.base import Design, read_only
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import lean_kernel

# Entries converted to float64 at a time: few enough to stay in the processor's cache.
_BLOCK = 1 << 16


@lean_kernel
def _sums_by_row(X: NDArray[Any], weight: Floats, origin: Floats, sums: Floats, squares: Floats) -> None:
    for i in range(X.shape[0]):
        share = weight[i]
        for j in range(X.shape[1]):
            difference = X[i, j] - origin[j]
            sums[j] += share * difference
            squares[j] += share * difference * difference


@lean_kernel
def _sums_by_column(XT: NDArray[Any], weight: Floats, origin: Floats, sums: Floats, squares: Floats) -> None:
    for j in range(XT.shape[0]):
        total = square = 0.0
        for i in range(XT.shape[1]):
            difference = XT[j, i] - origin[j]
            total += weight[i] * difference
            square += weight[i] * difference * difference
        sums[j], squares[j] = total, square


@lean_kernel
def _gather(
    X: NDArray[Any], rows: Ints, features: Ints, shift: Floats, factor: Floats, starts: Ints, out: Floats
) -> None:
    # Bands of rows keep both the reads and the writes in cache, whichever way X is laid out.
    band, every = len(rows) if abs(X.strides[0]) < abs(X.strides[1]) else 16, len(rows) == len(X)
    for top in range(0, len(rows), band):
        first, stop = np.uint64(top), np.uint64(min(top + band, len(rows)))
        for at in range(len(features)):
            j, start = np.uint64(features[at]), np.uint64(starts[at])
            centre, scale = shift[j], factor[j]
            for i in range(first, stop if every else first):
                out[start + i] = (X[i, j] - centre) * scale
            for i in range(first, first if every else stop):
                out[start + i] = (X[np.uint64(rows[i]), j] - centre) * scale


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
        sums, squares = np.zeros((2, self.n_features))
        if self._by_column:
            _sums_by_column(self.X.T, weight, origin, sums, squares)
        else:
            _sums_by_row(self.X, weight, origin, sums, squares)
        with np.errstate(invalid="ignore", over="ignore"):
            return origin + sums, np.sqrt(np.abs(squares - sums * sums))

    def _shift(self, mean: Floats) -> Floats:
        return mean

    def _raw_column(self, column: int) -> Floats:
        return self.X[:, column]

    def _products(self, vectors: Floats, out: Floats) -> None:
        X, (n, p) = self.X, self.X.shape
        if X.dtype == np.float64 and X.itemsize in X.strides and min(X.strides) > 0:
            np.matmul(vectors, X, out=out)
        elif n <= p or self._by_column:
            width = max(64, _BLOCK // n)
            for left in range(0, p, width):
                block = slice(left, left + width)
                np.matmul(vectors, X[:, block].astype(np.float64), out=out[:, block])
        else:
            height = max(64, _BLOCK // p)
            out[:] = 0.0
            for top in range(0, n, height):
                out += vectors[:, top : top + height] @ X[top : top + height].astype(np.float64)
        out *= self.factor

    def sizes(self, features: Ints) -> Ints:
        return np.full(len(features), len(self.rows))

    def gather(self, features: Ints, starts: Ints, values: Floats, rows: NDArray[np.uint32]) -> None:
        _gather(self.X, self.rows, features, self.shift, self.factor, starts, values)

    def weighted_bands(self, extra: Floats) -> Iterator[Floats]:
        """Bands of rows of [X - shift, extra], each row times the root of its weight. Each is reused."""
        n, p = len(self.rows), self.n_features
        height = min(n, max(2048, 2 * p, _BLOCK // p))
        band = np.empty((height, p + extra.shape[1]), order="F" if self._by_column else "C")
        for top in range(0, n, height):
            part = slice(top, top + height)
            out = band[: len(self.rows[part])]
            np.subtract(self.X[part if n == len(self.X) else self.rows[part]], self.shift, out=out[:, :p])
            out[:, p:] = extra[part]
            out *= np.sqrt(self.weight[part])[:, None]
            yield out
