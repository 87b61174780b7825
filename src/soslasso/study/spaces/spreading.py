"""Spreading values at any places over a regular grid, as Gaussians. Lengths are in cells."""

import math

import numpy as np
from scipy import sparse

from soslasso.runtime.compiling import exact_kernel

_KERNEL_SIGMAS = 4
_MOST_SITES_PER_POINT = 100


class Spreader:
    """Some points' places. Where they lie on a lattice, as voxels do, many values are spread one axis at a time."""

    def __init__(self, places: np.ndarray, shape: tuple[int, ...], sigma: float) -> None:
        self._shape, self._half = shape, math.ceil(_KERNEL_SIGMAS * sigma)
        self._levels, sites = zip(*(np.unique(axis, return_inverse=True) for axis in places.T), strict=True)
        self._sites, self._lattice = np.column_stack(sites).astype(np.int32), tuple(map(len, self._levels))
        self._shares = [self._along(levels, size, sigma) for levels, size in zip(self._levels, shape, strict=True)]

    def _along(self, levels: np.ndarray, size: int, sigma: float) -> sparse.csr_array:
        """Levels x cells: how a value at each level of an axis is shared out. Each row is one stretch of cells."""
        cells = np.rint(levels).astype(np.int64)[:, None] + np.arange(-self._half, self._half + 1)
        squares, inside = (cells - levels[:, None]) ** 2, (cells >= 0) & (cells < size)
        shares = inside * np.exp((squares[:, [self._half]] - squares) / (2 * sigma**2 or 1))
        shares /= shares.sum(axis=1, keepdims=True)
        rows = shares[inside], cells[inside], np.append(0, inside.sum(axis=1).cumsum())
        return sparse.csr_array(rows, shape=(len(levels), size))

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A map with the same sum."""
        nonzero = np.flatnonzero(values)
        sites, values = self._sites[nonzero], values[nonzero].astype(float)
        if math.prod(self._lattice) > _MOST_SITES_PER_POINT * len(nonzero):
            smooth = np.zeros(self._shape)
            x, y, z = ((own.indptr.astype(np.int64), own.indices.astype(np.int64), own.data) for own in self._shares)
            _spread(sites, values, x, y, z, smooth)
            return smooth
        flat = np.ravel_multi_index(tuple(sites.T), self._lattice)
        smooth = np.bincount(flat, values, math.prod(self._lattice)).astype(float, copy=False)
        for shares in self._shares:  # each turn takes the first axis, and leaves it last
            smooth = (shares.T @ smooth.reshape(shares.shape[0], -1)).T
        return smooth.reshape(self._shape)

    def near(self, chosen: np.ndarray, radius: float) -> np.ndarray:
        """The cells within `radius` of a chosen point."""
        near = np.zeros(self._shape, bool)
        x, y, z = (levels[sites] for levels, sites in zip(self._levels, self._sites[chosen].T, strict=True))
        _mark(x, y, z, radius, near)
        return near


Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


@exact_kernel
def _spread(sites: np.ndarray, values: np.ndarray, x: Rows, y: Rows, z: Rows, smooth: np.ndarray) -> None:
    for point in range(len(values)):
        first, last = z[0][sites[point, 2]], z[0][sites[point, 2] + 1]
        shares, low = z[2][first:last], z[1][first]
        for i in range(x[0][sites[point, 0]], x[0][sites[point, 0] + 1]):
            for j in range(y[0][sites[point, 1]], y[0][sites[point, 1] + 1]):
                share, line = values[point] * x[2][i] * y[2][j], smooth[x[1][i], y[1][j], low:]
                for k in range(len(shares)):
                    line[k] += share * shares[k]


@exact_kernel
def _mark(xs: np.ndarray, ys: np.ndarray, zs: np.ndarray, radius: float, near: np.ndarray) -> None:
    for point in range(len(xs)):
        x, y, z = xs[point], ys[point], zs[point]
        for i in range(max(math.ceil(x - radius), 0), min(int(x + radius) + 1, near.shape[0])):
            for j in range(max(math.ceil(y - radius), 0), min(int(y + radius) + 1, near.shape[1])):
                for k in range(max(math.ceil(z - radius), 0), min(int(z + radius) + 1, near.shape[2])):
                    near[i, j, k] |= (i - x) ** 2 + (j - y) ** 2 + (k - z) ** 2 <= radius**2
