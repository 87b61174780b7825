"""The space that subjects share, and smoothing their weights onto a grid in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from soslasso.runtime.compiling import exact_kernel
from soslasso.study.schema import MapsSection
from soslasso.study.subjects import Subject

MAX_MAP_CELLS = 20_000_000  # a head at 0.7 mm
_SIGMAS_PER_FWHM = 1 / math.sqrt(8 * math.log(2))
_KERNEL_SIGMAS = 4
_UNSMOOTHED_SPACING = 3.0


def coordinates(subjects: Sequence[Subject], purpose: str) -> list[np.ndarray]:
    """Every subject's coordinates, which `purpose` needs."""
    found: list[np.ndarray] = []
    for subject in subjects:
        if subject.xyz is None:
            raise ValueError(f"Subject {subject.id} has no 'coordinates', which {purpose} need.")
        if found and subject.xyz.shape[1] != found[0].shape[1]:
            raise ValueError(
                f"Subject {subject.id}: {subject.xyz_file} has {subject.xyz.shape[1]} coordinates for each "
                f"feature, but subject {subjects[0].id} has {found[0].shape[1]}."
            )
        found.append(subject.xyz)
    return found


def check_overlap(subjects: Sequence[Subject], reach: float) -> None:
    """Refuse subjects that no chain of features, each within `reach` of the next, ties to the rest."""
    xyz = coordinates(subjects, "group analyses")
    apart, groups = list(range(len(subjects))), []
    while apart:
        group = [apart.pop(0)]
        for member in group:  # which grows as it is walked
            if apart:
                tree = KDTree(xyz[member], balanced_tree=False, compact_nodes=False)
                group += [other for other in apart if _touches(tree, xyz[other], reach)]
                apart = [other for other in apart if other not in group]
        groups.append(group)
    if len(groups) > 1:
        main, stray, *_ = (group[0] for group in sorted(groups, key=len, reverse=True))
        raise ValueError(
            f"Subject {subjects[stray].id}: {subjects[stray].xyz_file} does not overlap subject "
            f"{subjects[main].id} in space. Its features are centred on {_centre(xyz[stray])}, against "
            f"{_centre(xyz[main])}. Bring all the subjects into one space, in mm."
        )


def _touches(tree: KDTree, points: np.ndarray, reach: float) -> bool:
    # A sample nearly always settles it.
    samples = (points[:: max(1, len(points) // 200)], points)
    return any((tree.query(sample, distance_upper_bound=reach)[0] < reach).any() for sample in samples)


def _centre(xyz: np.ndarray) -> str:
    return f"({', '.join(f'{value:.0f}' for value in xyz.mean(axis=0))})"


@exact_kernel
def _spread(
    places: np.ndarray, values: np.ndarray, sigma: float, radius: float, smooth: np.ndarray, near: np.ndarray
) -> None:
    """Add a Gaussian of each value to `smooth`, and mark the cells within `radius`. Lengths are in cells."""
    half = int(np.ceil(_KERNEL_SIGMAS * sigma))
    squares, shares = np.zeros((3, 2 * half + 1)), np.zeros((3, 2 * half + 1))
    low, count = np.zeros(3, np.int64), np.zeros(3, np.int64)
    for point in range(len(values)):
        for axis in range(3):
            centre = int(np.rint(places[point, axis]))
            low[axis] = max(centre - half, 0)
            count[axis] = min(centre + half + 1, smooth.shape[axis]) - low[axis]
            nearest, total = (centre - places[point, axis]) ** 2, 0.0
            for i in range(count[axis]):
                squares[axis, i] = (low[axis] + i - places[point, axis]) ** 2
                shares[axis, i] = np.exp((nearest - squares[axis, i]) / (2 * sigma**2)) if half else 1.0
                total += shares[axis, i]
            for i in range(count[axis]):
                shares[axis, i] /= total
        for i in range(count[0]):
            for j in range(count[1]):
                share, square = values[point] * shares[0, i] * shares[1, j], squares[0, i] + squares[1, j]
                for k in range(count[2]):
                    smooth[low[0] + i, low[1] + j, low[2] + k] += share * shares[2, k]
                    if square + squares[2, k] <= radius**2:
                        near[low[0] + i, low[1] + j, low[2] + k] = True


@dataclass(frozen=True)
class CommonGrid:
    """A regular grid around all the subjects. It has three axes, of size 1 where the data have none."""

    origin: np.ndarray
    spacing: float
    shape: tuple[int, ...]
    fwhm: float
    n_axes: int

    @classmethod
    def around(cls, xyz: Sequence[np.ndarray], maps: MapsSection) -> "CommonGrid":
        spacing = maps.voxel_size or maps.fwhm / 3 or _UNSMOOTHED_SPACING
        low = np.floor((np.min([each.min(axis=0) for each in xyz], axis=0) - maps.fwhm) / spacing)
        high = np.ceil((np.max([each.max(axis=0) for each in xyz], axis=0) + maps.fwhm) / spacing)
        if math.prod((high - low + 1).tolist()) > MAX_MAP_CELLS:
            raise ValueError(
                f"The group maps would have {' x '.join(f'{size:,.0f}' for size in high - low + 1)} cells of "
                f"{spacing:g} mm, and the limit is {MAX_MAP_CELLS:,}. Check that the coordinates are in mm, "
                "or raise voxel_size under [maps]."
            )
        shape = (*(high - low + 1).astype(int).tolist(), 1, 1)[:3]
        return cls(np.r_[low * spacing, 0, 0][:3], spacing, shape, maps.fwhm, len(low))

    @property
    def affine(self) -> np.ndarray:
        affine = np.diag([self.spacing] * 3 + [1.0])
        affine[:3, 3] = self.origin
        return affine

    def places(self, cells: np.ndarray) -> np.ndarray:
        """The coordinates of cells, given by their flat indices."""
        indices = np.column_stack(np.unravel_index(cells, self.shape))
        return (self.origin + self.spacing * indices)[:, : self.n_axes]

    def smooth(self, xyz: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values smoothed, keeping their sum; and the cells within half the FWHM of a nonzero one."""
        nonzero = np.flatnonzero(values)
        places = np.zeros((len(nonzero), 3))
        places[:, : self.n_axes] = (xyz[nonzero] - self.origin[: self.n_axes]) / self.spacing
        smooth, near = np.zeros(self.shape), np.zeros(self.shape, bool)
        width = self.fwhm / self.spacing
        radius = max(width, math.sqrt(self.n_axes)) / 2 + 1e-9  # always reaches the nearest cell
        _spread(places, values[nonzero].astype(float), width * _SIGMAS_PER_FWHM, radius, smooth, near)
        return smooth, near
