"""The parts of a space on the surface: a hemisphere, and a subcortical structure. Nothing passes between them."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from soslasso.sets import Sets
from soslasso.sets.geodesics import discs, edge_graph, path_graph, vertex_areas
from soslasso.study.reading.meshes import Mesh
from soslasso.study.reading.surfaces import Structure
from soslasso.study.spaces.base import SIGMAS_PER_FWHM

_KERNEL_SIGMAS = 3.5
_MOST_PAIRS = 2**24  # in a hemisphere's kernel. A wider one is applied as several narrower ones.


class Cortex:
    """A hemisphere's vertices. Cells are numbered as the members of `structure` are."""

    def __init__(self, structure: Structure, mesh: Mesh, fwhm: float) -> None:
        self.structure, self.mesh, self._fwhm = structure, mesh, fwhm
        self.places = mesh.points[structure.members].round(3)
        self.sizes = vertex_areas(mesh.points, mesh.faces)[structure.members]

    def neighbours(self) -> sparse.csr_array:
        members = self.structure.members
        return edge_graph(self.mesh.faces, len(self.mesh.points))[members][:, members]

    def sets(self, cells: Sequence[np.ndarray], diameter: float, overlap: float) -> Sets:
        vertices = [self.structure.members[own] for own in cells]
        return Sets.from_mesh(self.mesh.points, self.mesh.faces, diameter, overlap, vertices=vertices)

    @functools.cached_property
    def _paths(self) -> sparse.csr_array:
        return path_graph(self.mesh.points, self.mesh.faces)

    @functools.cached_property
    def _kernel(self) -> tuple[sparse.csc_array, int]:
        """How each cell's value is shared out, in a column; and how many times."""
        members, sigma = self.structure.members, self._fwhm * SIGMAS_PER_FWHM
        in_disc = min(math.pi * (_KERNEL_SIGMAS * sigma) ** 2 / max(self.sizes.mean(), 1e-9), len(members))
        passes = math.ceil(len(members) * in_disc / _MOST_PAIRS)
        sigma /= math.sqrt(passes)
        shares = discs(self._paths, members, _KERNEL_SIGMAS * sigma)[1]
        shares.data = np.exp(-((shares.data / np.float32(sigma)) ** 2) / 2)
        shares = shares[:, members]
        shares.data /= np.repeat(shares.sum(axis=1, dtype=float), np.diff(shares.indptr))
        return shares.T, passes

    def smooth(self, values: np.ndarray) -> np.ndarray:
        (kernel, passes), values = self._kernel, values.astype(np.float32)
        for _ in range(passes):
            nonzero = np.flatnonzero(values)
            values = kernel[:, nonzero] @ values[nonzero] if 4 * len(nonzero) < len(values) else kernel @ values
        return values

    def near(self, chosen: np.ndarray) -> np.ndarray:
        """The cells within half the FWHM of a chosen one."""
        members = self.structure.members
        return np.isfinite(dijkstra(self._paths, indices=members[chosen], min_only=True, limit=self._fwhm / 2)[members])


class Subcortex:
    """One structure's voxels, in the box around them."""

    def __init__(self, structure: Structure, fwhm: float) -> None:
        self.structure, self._fwhm, self.places = structure, fwhm, structure.voxel_places.round(3)
        axes = np.array(structure.frame.affine)[:3, :3]
        self.sizes = np.full(len(self.places), abs(np.linalg.det(axes)).round(6))
        self._steps = np.linalg.norm(axes, axis=0)
        self._voxels = tuple((structure.voxels - structure.voxels.min(axis=0)).T)
        self._shape = tuple(axis.max() + 1 for axis in self._voxels)

    def _box(self, values: np.ndarray) -> np.ndarray:
        box = np.zeros(self._shape, values.dtype)
        box[self._voxels] = values
        return box

    def neighbours(self) -> sparse.csr_array:
        numbers = self._box(np.arange(len(self.places)) + 1)
        turned = [np.moveaxis(numbers, axis, 0) for axis in range(3)]
        pairs = np.hstack([[own[:-1].ravel(), own[1:].ravel()] for own in turned])
        first, second = pairs[:, pairs.all(axis=0)] - 1
        return sparse.csr_array((np.ones(len(first)), (first, second)), shape=(len(self.places),) * 2)

    def sets(self, cells: Sequence[np.ndarray], diameter: float, overlap: float) -> Sets:
        return Sets.from_coordinates([self.places[own] for own in cells], diameter, overlap)

    def _blur(self, values: np.ndarray) -> np.ndarray:
        sigmas = self._fwhm * SIGMAS_PER_FWHM / self._steps
        return ndimage.gaussian_filter(self._box(values), sigmas, mode="constant")[self._voxels]

    @functools.cached_property
    def _share_inside(self) -> np.ndarray:
        return self._blur(np.ones(len(self.places)))

    def smooth(self, values: np.ndarray) -> np.ndarray:
        return self._blur(values / self._share_inside)

    def near(self, chosen: np.ndarray) -> np.ndarray:
        """The cells within half the FWHM of a chosen one."""
        return ndimage.distance_transform_edt(~self._box(chosen), self._steps)[self._voxels] <= self._fwhm / 2
