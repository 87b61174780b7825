"""Features on the cortical surface, and in the subcortex beside it. The vertices and voxels are the cells."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from soslasso.sets import Sets
from soslasso.sets.members import pointers
from soslasso.study.reading.meshes import MeshMask
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.surfaces import Structure, write_values
from soslasso.study.schema import MapsSection, Size
from soslasso.study.spaces.base import AXES, NoSharedSpace, Space
from soslasso.study.spaces.parts import Cortex, Subcortex
from soslasso.study.spaces.regions import Regions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from soslasso.study.drawing.cortex import CortexPictures


def _shared_structures(subjects: Sequence[Subject], masks: Sequence[MeshMask]) -> list[Structure]:
    """Every vertex and voxel that some subject's files have, with the cortex first."""
    found: dict[str, Structure] = {}
    frames: dict[str, tuple[Structure, Subject]] = {}
    for subject, mask in zip(subjects, masks, strict=True):
        for own in mask.data.structures:
            first, owner = frames.setdefault(own.name if own.is_surface else "voxels", (own, subject))
            if own.frame != first.frame:
                raise NoSharedSpace(
                    f"Subject {subject.id}: {subject.file} has {own.frame} for the {own.title}, but subject "
                    f"{owner.id} has {first.frame}."
                )
            members = np.union1d(found.get(own.name, own).members, own.members)
            found[own.name] = dataclasses.replace(own, members=members)
    return sorted(found.values(), key=lambda own: (not own.is_surface, own.name))


class MeshSpace(Space):
    """The vertices and voxels of the subjects' files, one structure after another."""

    def __init__(self, subjects: Sequence[Subject], masks: Sequence[MeshMask], maps: MapsSection) -> None:
        maps.refuse("maps on the surface have a value at each vertex", "voxel_size")
        maps.refuse("maps on the surface are drawn on the mesh", "anatomy")
        self.structures, self.fwhm = _shared_structures(subjects, masks), maps.fwhm
        self.parts = [
            Cortex(own, masks[0].meshes[own.name], maps.fwhm) if own.is_surface else Subcortex(own, maps.fwhm)
            for own in self.structures
        ]
        self._starts = pointers([len(own.members) for own in self.structures])
        self.shape = (int(self._starts[-1]),)
        self.panel_height = 2.1 if all(own.is_surface for own in self.structures) else 2.6
        self._is_cifti = any(mask.data.is_cifti for mask in masks)
        # Workbench combines only files that list their vertices and voxels in the same order.
        layouts = (mask.data.structures for mask in masks if mask.data.is_cifti == self._is_cifti)
        whole = (layout for layout in layouts if sum(len(own.members) for own in layout) == self.shape[0])
        self._layout = next(whole, self.structures)
        self.cells = [np.concatenate([self._cells_of(own) for own in mask.structures]) for mask in masks]
        self._regions = Regions.on_mesh(maps, subjects[0], self.structures) if maps.atlas else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_pictures"}

    def _cells_of(self, structure: Structure) -> np.ndarray:
        number = [own.name for own in self.structures].index(structure.name)
        return self._starts[number] + np.searchsorted(self.structures[number].members, structure.members)

    def _by_part(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self._starts[1:-1])

    def check_overlap(self, reach: float) -> None:
        """A vertex is the same place in everyone, whichever of them a mask keeps."""

    def sets(self, shape: str, diameter: Size, overlap: Size) -> Sets:
        if shape != "sphere" or isinstance(diameter, list) or isinstance(overlap, list):
            raise ValueError("Sets on the surface are discs, so they take no shape, and one size for all axes.")
        everyone, sizes, members, centres = np.concatenate(self.cells), [], [], []
        for part, start, stop in zip(self.parts, self._starts, self._starts[1:], strict=False):
            if len(features := np.flatnonzero((everyone >= start) & (everyone < stop))):
                own = part.sets([everyone[features] - start], diameter, overlap)
                sizes.append(own.sizes)
                members.append(features[own.indices])
                centres.append(np.asarray(own.centres))
        task_sizes = tuple(map(len, self.cells)) if len(self.cells) > 1 else None
        indptr = pointers(np.concatenate(sizes))
        return Sets(indptr, np.concatenate(members), len(everyone), None, task_sizes, np.vstack(centres))

    def smooth(self, subject: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        smooth = np.bincount(self.cells[subject], values, self.shape[0])
        near = smooth != 0
        for part, own, chosen in zip(self.parts, self._by_part(smooth), self._by_part(near), strict=True):
            if self.fwhm and chosen.any():
                own[:] = part.smooth(own)
                chosen[:] = chosen.all() or part.near(chosen)
        return smooth, near

    def describe_smoothing(self) -> str:
        subcortex = " and within each subcortical structure" * (not self.structures[-1].is_surface)
        return f"smoothed ({self.fwhm:g} mm FWHM) along the surface{subcortex}"

    @functools.cached_property
    def _neighbours(self) -> sparse.csr_array:
        return sparse.block_diag([part.neighbours() for part in self.parts], "csr")

    def clusters(self, chosen: np.ndarray) -> np.ndarray:
        cells, numbers = np.flatnonzero(chosen), np.zeros(self.shape, np.int32)
        numbers[cells] = connected_components(self._neighbours[cells][:, cells], directed=False)[1] + 1
        return numbers

    def places(self, cells: np.ndarray) -> np.ndarray:
        """The coordinates of these cells."""
        return np.concatenate([part.places for part in self.parts])[cells]

    def describe_clusters(self, clusters: np.ndarray, peaks: np.ndarray) -> dict[str, np.ndarray]:
        structures = [self.structures[number] for number in np.searchsorted(self._starts, peaks, side="right") - 1]
        on_surface = np.array([own.is_surface for own in structures], bool)
        sizes = np.bincount(clusters, np.concatenate([part.sizes for part in self.parts]))[clusters[peaks]].round(1)
        vertices = np.concatenate([own.members for own in self.structures])[peaks]
        columns = dict(zip(AXES, self.places(peaks).T, strict=True))
        columns["structure"] = np.array([own.title for own in structures], str)
        columns["vertex"] = np.where(on_surface, vertices.astype(object), np.array(None))
        columns["size_mm2"] = np.where(on_surface, sizes, np.nan)
        if not self.structures[-1].is_surface:
            columns["size_mm3"] = np.where(on_surface, np.nan, sizes)
        return columns | ({"region": self._regions.of_clusters(clusters, peaks)} if self._regions else {})

    def write(self, folder: Path, maps: Mapping[str, np.ndarray], covered: np.ndarray) -> None:
        cells = np.concatenate([self._cells_of(own) for own in self._layout])
        for name, values in maps.items():
            write_values(self._layout, values[cells], folder / f"group_{name}", self._is_cifti)

    @functools.cached_property
    def _pictures(self) -> CortexPictures:
        from soslasso.study.drawing.cortex import CortexPictures

        pictures, cells = CortexPictures(self.shape[0]), self._by_part(np.arange(self.shape[0]))
        for part, own in zip(self.parts, cells, strict=True):
            if isinstance(part, Cortex):
                side, mesh = part.structure.title.split()[0], part.mesh
                pictures.add_hemisphere(mesh.name, side, mesh.points, mesh.faces, part.structure.members, own)
        if voxels := [own for structure, own in zip(self.structures, cells, strict=True) if not structure.is_surface]:
            pictures.add_voxels(
                np.concatenate(voxels), self.places(np.concatenate(voxels)), self.parts[-1].sizes[0] ** (1 / 3)
            )
        return pictures

    def draw_group(self, values: np.ndarray, covered: np.ndarray, significant: np.ndarray, label: str) -> Figure:
        return self._pictures.figure(values, covered, significant, label)

    def draw_subject(self, ax: Axes, weight: np.ndarray, covered: np.ndarray) -> None:
        self._pictures.panel(ax, weight, covered)
