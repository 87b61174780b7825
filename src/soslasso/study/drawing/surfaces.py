"""Maps on the inflated cortex.

Each view is rendered once, as the vertices behind each pixel, so that a map costs one product. matplotlib's
three-dimensional axes take seconds for every view of every map.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from matplotlib.cm import ScalarMappable
from scipy import sparse

from soslasso.runtime.compiling import exact_kernel
from soslasso.sets.geodesics import edge_graph
from soslasso.study.drawing import strongest

_WIDTH, _HEIGHT = 480, 330  # pixels
_SULCUS, _GYRUS, _NO_DATA = 0.66, 0.86, 0.45  # greys
_INFLATION = 1 / 450  # the variance of the smoothing, as a share of the surface's area
# What points right, up and at the viewer, for the left hemisphere. The right one is its mirror image.
_VIEWS = {
    "lateral": [[0, -1, 0], [0, 0, 1], [-1, 0, 0]],
    "medial": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "ventral": [[0, -1, 0], [-1, 0, 0], [0, 0, -1]],
}


@dataclass(frozen=True, eq=False)
class SurfaceView:
    """A hemisphere from one side."""

    title: str
    pixels: sparse.csr_array  # pixels x the map's cells: how much of each is seen there
    ground: np.ndarray  # each pixel's grey, and NaN off the brain
    light: np.ndarray

    def seen(self, values: np.ndarray) -> np.ndarray:
        return (self.pixels @ values.astype(np.float32)).reshape(self.ground.shape)

    def paint(self, values: np.ndarray, covered: np.ndarray, scale: ScalarMappable) -> np.ndarray:
        """Red, green, blue and opacity at each pixel."""
        ground = np.where(self.seen(covered) > 0.5, self.ground, _NO_DATA * self.ground / _GYRUS)
        return _blend(ground, scale.to_rgba(self.seen(values)), self.light)

    def smaller(self, step: int) -> "SurfaceView":
        kept = np.arange(self.ground.size).reshape(self.ground.shape)[::step, ::step]
        return SurfaceView(self.title, self.pixels[kept.ravel()], self.ground.flat[kept], self.light.flat[kept])


@dataclass(frozen=True, eq=False)
class VoxelView:
    """The subcortex along one axis, as through glass. `voxels` count along x, y and z."""

    title: str
    cells: np.ndarray
    voxels: np.ndarray
    along: int

    def seen(self, values: np.ndarray) -> np.ndarray:
        volume = np.zeros(self.voxels.max(axis=0) + 3)
        volume[tuple(self.voxels.T + 1)] = values[self.cells]
        return strongest(volume, self.along)

    def paint(self, values: np.ndarray, covered: np.ndarray, scale: ScalarMappable) -> np.ndarray:
        ground = np.where(self.seen(covered), _GYRUS, np.where(self.seen(np.ones_like(covered)), _NO_DATA, np.nan))
        return _blend(ground, scale.to_rgba(self.seen(values)), np.ones_like(ground))

    def smaller(self, step: int) -> "VoxelView":
        return self


View = SurfaceView | VoxelView


def _blend(ground: np.ndarray, colours: np.ndarray, light: np.ndarray) -> np.ndarray:
    opacity = colours[..., 3:]
    mixed = (np.nan_to_num(ground, nan=1)[..., None] * (1 - opacity) + colours[..., :3] * opacity) * light[..., None]
    return (255 * np.dstack([mixed, np.isfinite(ground)])).astype(np.uint8)


def _normals(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Of the vertices, pointing out of a closed surface."""
    of_faces = np.cross(*(points[faces[:, corner]] - points[faces[:, 0]] for corner in (1, 2)))
    normals = np.zeros_like(points)
    np.add.at(normals, faces, of_faces[:, None])
    normals *= np.sign((normals * (points - points.mean(axis=0))).sum()) or 1
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)


def _inflated(name: str, side: str, points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The surface with its folds smoothed out, and how deep in them each vertex lay."""
    if name == "fsaverage5":
        from nilearn.datasets import fetch_surf_fsaverage

        files = fetch_surf_fsaverage(name)
        inflated, depth = (nib.GiftiImage.from_filename(Path(files[f"{kind}_{side}"])) for kind in ("infl", "sulc"))
        return inflated.darrays[0].data.astype(float), depth.darrays[0].data
    neighbours = edge_graph(faces, len(points)) + sparse.eye_array(len(points))
    mean, smooth = sparse.diags_array(1 / neighbours.sum(axis=1)) @ neighbours, points
    # A step adds about half the area of a vertex to the variance.
    for _ in range(math.ceil(2 * _INFLATION * len(points))):
        smooth = mean @ smooth
    depth = ((smooth - points) * _normals(smooth, faces)).sum(axis=1)
    return smooth, depth - np.median(depth)


def surface_views(
    name: str, side: str, points: np.ndarray, faces: np.ndarray, vertex_of_cell: sparse.csr_array
) -> list[SurfaceView]:
    """A hemisphere's views. `vertex_of_cell` is vertices x cells, and 1 where the two are the same."""
    inflated, depth = _inflated(name, side, points, faces)
    normals, views = _normals(inflated, faces), []
    inflated = inflated - (inflated.min(axis=0) + inflated.max(axis=0)) / 2
    spans = np.maximum(np.ptp(inflated, axis=0), 1e-9)
    zoom = 0.98 * min(_WIDTH / spans[1], _HEIGHT / spans[[0, 2]].max())
    for title, axes in _VIEWS.items():
        turn = np.array(axes) * (1 if side == "left" else np.outer([-1, 1, 1], [-1, 1, 1]))
        corners, shares = np.zeros((_HEIGHT, _WIDTH, 3), np.int64), np.zeros((_HEIGHT, _WIDTH, 3))
        _rasterise(zoom * inflated @ turn.T + [_WIDTH / 2, _HEIGHT / 2, 0], faces, corners, shares)
        rows = shares.ravel().astype(np.float32), corners.ravel(), np.arange(0, corners.size + 1, 3)
        pixels = sparse.csr_array(rows, shape=(_HEIGHT * _WIDTH, len(points)))
        on_brain, facing, deep = (
            shares.any(axis=2),
            *((own[corners] * shares).sum(axis=2) for own in (normals @ turn[2], depth)),
        )
        ground = np.where(on_brain, np.where(deep > 0, _SULCUS, _GYRUS), np.nan)
        light = np.where(on_brain, 0.6 + 0.4 * np.abs(facing), 1)
        views.append(SurfaceView(f"{side}, {title}", pixels @ vertex_of_cell, ground, light))
    return views


@exact_kernel
def _rasterise(points: np.ndarray, faces: np.ndarray, corners: np.ndarray, shares: np.ndarray) -> None:
    """For each pixel, the corners of the nearest triangle over it, and their barycentric weights."""
    height, width = corners.shape[:2]
    nearest = np.full((height, width), -np.inf)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, bx, by, cx, cy = points[a, 0], points[a, 1], points[b, 0], points[b, 1], points[c, 0], points[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        for y in range(max(int(min(ay, by, cy)), 0), min(int(max(ay, by, cy)) + 1, height)):
            for x in range(max(int(min(ax, bx, cx)), 0), min(int(max(ax, bx, cx)) + 1, width)):
                of_b = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area
                of_c = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area
                of_a = 1 - of_b - of_c
                depth = of_a * points[a, 2] + of_b * points[b, 2] + of_c * points[c, 2]
                if of_a >= -1e-9 and of_b >= -1e-9 and of_c >= -1e-9 and depth > nearest[y, x]:
                    nearest[y, x] = depth
                    corners[y, x, 0], corners[y, x, 1], corners[y, x, 2] = a, b, c
                    shares[y, x, 0], shares[y, x, 1], shares[y, x, 2] = of_a, of_b, of_c
