"""Overlapping spheres or cubes, laid on a lattice over the features' coordinates."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from .members import MAX_MEMBERSHIPS, Members, from_pairs, uncovered

MAX_LATTICE = 10**9
MAX_SETS_PER_FEATURE = 10**6
MAX_AXES = 4
_CANDIDATES_PER_CHUNK = 2**19
_ROUNDING = 1e-6  # in steps: enough to keep a boundary point among the candidates


def _is_task(item: Any) -> bool:
    """Whether an item of a list is more than one feature's coordinates."""
    if hasattr(item, "ndim"):
        return item.ndim > 1 or item.size > MAX_AXES
    return isinstance(item, list | tuple | range) and (len(item) > MAX_AXES or any(isinstance(x, Sized) for x in item))


def as_points(coordinates: Any) -> tuple[np.ndarray, list[int]]:
    """Pool the tasks' coordinates into one array, features by axes. Also return the tasks' sizes."""
    nested = isinstance(coordinates, list | tuple) and any(map(_is_task, coordinates))
    tasks: list[np.ndarray] = []
    for task, item in enumerate(coordinates if nested else [coordinates]):
        place = f"coordinates[{task}]" if nested else "coordinates"
        try:
            points = np.asarray(item, dtype=float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{place} must be an array of numbers, one row per feature: {error}") from None
        points = points[:, None] if points.ndim == 1 else points
        if points.ndim != 2 or len(points) == 0 or not 1 <= points.shape[1] <= MAX_AXES:
            raise ValueError(f"{place} has shape {np.shape(item)}, not a row per feature and 1 to {MAX_AXES} columns.")
        if tasks and points.shape[1] != tasks[0].shape[1]:
            raise ValueError(f"{place} has {points.shape[1]} axes, but coordinates[0] has {tasks[0].shape[1]}.")
        if not np.isfinite(points).all():
            raise ValueError(f"{place} has NaN or infinity in row {np.argwhere(~np.isfinite(points))[0, 0]}.")
        tasks.append(points)
    return np.concatenate(tasks), [len(points) for points in tasks]


def _per_axis(value: Any, name: str, n_axes: int) -> np.ndarray:
    try:
        sizes = np.broadcast_to(np.asarray(value, dtype=float), n_axes)
    except (TypeError, ValueError):
        sizes = np.full(n_axes, np.nan)
    if not (np.abs(sizes) < 1e150).all():
        raise ValueError(f"{name} must be a finite number, or {n_axes} of them (one per axis), not {value!r}.")
    return sizes


@dataclass(frozen=True)
class _Lattice:
    """Along each axis, point k is at `origin + k * step` and its set spans `width`."""

    origin: np.ndarray
    step: np.ndarray
    width: np.ndarray
    counts: np.ndarray
    sphere: bool

    def flat(self, positions: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(tuple(positions.T), tuple(self.counts), order="F")

    def centres(self, flat: np.ndarray) -> np.ndarray:
        positions = np.column_stack(np.unravel_index(flat, tuple(self.counts), order="F"))
        return self.origin + positions * self.step + (0 if self.sphere else self.width / 2)

    def nearest(self, points: np.ndarray) -> np.ndarray:
        positions = np.rint((points - self.centres(np.zeros(1, np.int64))) / self.step)
        return self.flat(np.clip(positions, 0, self.counts - 1).astype(np.int64))


def _lay_lattice(points: np.ndarray, diameter: Any, overlap: Any, sphere: bool) -> _Lattice:
    n_axes = points.shape[1]
    size, shared = _per_axis(diameter, "diameter", n_axes), _per_axis(overlap, "overlap", n_axes)
    if not ((shared >= 0) & (shared < size)).all():
        raise ValueError(f"Sets need 0 <= overlap < diameter, but overlap={overlap!r} and diameter={diameter!r}.")
    step = size - shared
    width = np.full(n_axes, size.min()) if sphere else size
    low, high = np.floor([axis.min() for axis in points.T]), np.ceil([axis.max() for axis in points.T])
    with np.errstate(over="ignore"):
        counts = np.floor((high - low) / step + 1e-10) + 1
        if sphere:
            counts += low + (counts - 1) * step + size / 2 < high
        n_sets, per_feature = counts.prod(), np.clip(width / step, 1, counts).prod()
    if n_sets > MAX_LATTICE:
        raise ValueError(
            f"diameter={diameter!r} and overlap={overlap!r} make a lattice of {n_sets:.3g} sets "
            f"from {low.tolist()} to {high.tolist()}; the limit is {MAX_LATTICE:,}. "
            "Are the sizes in the coordinates' units?"
        )
    if per_feature > MAX_SETS_PER_FEATURE or per_feature * len(points) > MAX_MEMBERSHIPS:
        raise ValueError(
            f"diameter={diameter!r} and overlap={overlap!r} put each of {len(points):,} features in up to "
            f"{per_feature:,.0f} sets; the limits are {MAX_SETS_PER_FEATURE:,} each and {MAX_MEMBERSHIPS:,} "
            "in all. Use less overlap."
        )
    return _Lattice(low, step, width, counts.astype(np.int64), sphere)


def _memberships(points: np.ndarray, lattice: _Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Each (lattice point, feature) pair. A feature tests only the box of lattice points within its reach."""
    reach = np.minimum(np.floor(lattice.width / lattice.step + 2 * _ROUNDING) + 1, lattice.counts).astype(int)
    box = lattice.flat(np.indices(tuple(reach)).reshape(len(reach), -1).T)
    behind = lattice.width / 2 if lattice.sphere else lattice.width
    chunk = max(1, _CANDIDATES_PER_CHUNK // len(box))
    owners, features = [], []
    for start in range(0, len(points), chunk):
        part = points[start : start + chunk]
        first = np.ceil((part - behind - lattice.origin) / lattice.step - _ROUNDING)
        first = np.clip(first, 0, lattice.counts - reach).astype(np.int64)
        excess = np.zeros((1, len(part)))
        for axis, x in enumerate(part.T):
            at = lattice.origin[axis] + (first[:, axis] + np.arange(reach[axis])[:, None]) * lattice.step[axis]
            term = (x - at) ** 2 if lattice.sphere else (x < at) | (x >= at + lattice.width[axis])
            excess = (excess[:, None] + term).reshape(-1, len(part))
        inside = excess <= ((lattice.width[0] / 2) ** 2 if lattice.sphere else 0)
        feature, candidate = np.divmod(np.flatnonzero(inside.T), len(box))
        owners.append((lattice.flat(first)[feature] + box[candidate]).astype(np.int32))
        features.append((feature + start).astype(np.int32))
    return np.concatenate(owners), np.concatenate(features)


def _renumber(owners: np.ndarray, n_lattice: int) -> tuple[np.ndarray, np.ndarray]:
    """The lattice points in use, and `owners` as positions among them."""
    if n_lattice > len(owners):
        return np.unique(owners, return_inverse=True)
    used = np.zeros(n_lattice, bool)
    used[owners] = True
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[owners]


def lattice_sets(points: np.ndarray, diameter: Any, overlap: Any, shape: str) -> tuple[Members, np.ndarray, int]:
    """Return the sets that are not empty, their centres, and how many features had to join the nearest."""
    if shape not in ("sphere", "cube"):
        raise ValueError(f"shape must be 'sphere' or 'cube', not {shape!r}.")
    lattice = _lay_lattice(points, diameter, overlap, shape == "sphere")
    owners, features = _memberships(points, lattice)
    if len(owners) == 0:
        owners, features = lattice.nearest(points), np.arange(len(points))
    used, owners = _renumber(owners, int(lattice.counts.prod()))
    centres = lattice.centres(used)
    strays = uncovered(features, len(points)).astype(features.dtype)
    if strays.size:
        from scipy.spatial import KDTree

        nearest = KDTree(centres).query(points[strays])[1].astype(owners.dtype)
        owners, features = np.concatenate([owners, nearest]), np.concatenate([features, strays])
    return from_pairs(owners, features, len(used), len(points)), centres, len(strays)
