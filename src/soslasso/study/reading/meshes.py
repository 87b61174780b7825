"""The mesh that surface data lie on, and the vertices and voxels of a subject on it."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from soslasso.sets.geodesics import as_mesh
from soslasso.study.reading.images import Features, Scan, image_format, reading
from soslasso.study.reading.surfaces import (
    CORTEX,
    Cifti,
    Hemispheres,
    Structure,
    check_side,
    stated_structures,
    write_values,
)

_DISTORTED = ("Inflated", "VeryInflated", "Spherical", "Sphere", "SemiSpherical", "Ellipsoid", "Flat", "Hull")
_DISTORTED_IN_FREESURFER = (".inflated", ".sphere", ".sphere.reg")


@dataclass(frozen=True, eq=False)
class Mesh:
    """One hemisphere's surface, in mm. `name` is a file's, or "fsaverage5"."""

    name: str
    points: np.ndarray
    faces: np.ndarray


def read_mesh(file: Path, side: str) -> Mesh:
    """A GIFTI or FreeSurfer surface."""
    stated, is_distorted = list[str | None](), file.name.endswith(_DISTORTED_IN_FREESURFER)
    with reading(file, "surface"):
        if image_format(file) == "GIFTI":
            gifti: Any = nib.load(file)
            points, faces = as_mesh(*gifti.agg_data(("pointset", "triangle")))
            stated = stated_structures(gifti)
            is_distorted = any(array.meta.get("GeometricType") in _DISTORTED for array in gifti.darrays)
        else:
            points, faces = as_mesh(*nib.freesurfer.read_geometry(file))
    check_side(file, side, stated)
    if is_distorted:
        raise ValueError(
            f"the mesh {file} is inflated, flat or a sphere, which distorts distances. Give the midthickness."
        )
    if (span := np.ptp(points, axis=0).max()) < 1:
        raise ValueError(f"the mesh {file} spans only {span:.2g}. Give it in mm.")
    return Mesh(str(file), points, faces)


@functools.cache
def fsaverage5(side: str) -> Mesh:
    """The surface halfway between the white and pial ones that nilearn ships."""
    from nilearn.datasets import fetch_surf_fsaverage

    files = fetch_surf_fsaverage("fsaverage5")
    white, pial = (read_mesh(Path(files[f"{kind}_{side}"]), side) for kind in ("white", "pial"))
    return Mesh("fsaverage5", (white.points + pial.points) / 2, white.faces)


def places_of(structure: Structure, meshes: dict[str, Mesh]) -> np.ndarray:
    """Where its members are, in mm."""
    places = meshes[structure.name].points[structure.members] if structure.is_surface else structure.voxel_places
    return places.round(3)


def positions_in(image: Hemispheres | Cifti, structures: Sequence[Structure], source: Path) -> np.ndarray:
    """Where an image keeps each member of these structures, which are those of `source`; -1 if it lacks one."""
    starts = np.cumsum([0, *(len(own.members) for own in image.structures)])
    found = []
    for structure in structures:
        positions = np.full(len(structure.members), -1)
        for start, own in zip(starts, image.structures, strict=False):
            if own.name == structure.name:
                if own.frame != structure.frame:
                    file = image.stored[min(image.structures.index(own), len(image.stored) - 1)]
                    raise ValueError(f"{file} has {own.frame} for the {own.title}, but {source} has {structure.frame}")
                order = np.argsort(own.members)
                nearest = order[np.searchsorted(own.members, structure.members, sorter=order) % len(order)]
                positions = np.where(own.members[nearest] == structure.members, start + nearest, positions)
        found.append(positions)
    return np.concatenate(found)


class MeshMask(Features):
    """Some of the vertices and voxels of `data`, by structure. `meshes` are by the names of the structures."""

    data: Hemispheres | Cifti

    def __init__(self, data: Hemispheres | Cifti, meshes: dict[str, Mesh]) -> None:
        self.data, self.meshes = data, meshes
        for number, own in enumerate(data.structures):
            file = data.stored[min(number, len(data.stored) - 1)]
            if own.is_surface and own.name not in meshes:
                raise ValueError(f"{file} has the {own.title}, but 'mesh' gives no surface for it")
            if own.is_surface and len(points := meshes[own.name].points) != own.frame.shape[0]:
                raise ValueError(
                    f"{file} has {own.frame} for the {own.title}, but the mesh {meshes[own.name].name} has "
                    f"{len(points):,}. Give the mesh that the data were sampled on."
                )
        # In one order however the file has them, so that features are alike from one file to the next.
        ordered = sorted(data.structures, key=lambda own: (own.name not in CORTEX.values(), own.name))
        self.structures = [dataclasses.replace(own, members=np.sort(own.members)) for own in ordered]
        self.xyz = np.concatenate([places_of(own, meshes) for own in self.structures])

    def keep(self, chosen: np.ndarray) -> None:
        """Leave out the other features."""
        ends = np.cumsum([len(own.members) for own in self.structures])
        parts = zip(self.structures, np.split(chosen, ends[:-1]), strict=True)
        self.structures = [dataclasses.replace(own, members=own.members[kept]) for own, kept in parts if kept.any()]
        self.xyz = self.xyz[chosen]

    def within(self, image: Scan) -> tuple[np.ndarray, ...]:
        if not isinstance(image, Hemispheres | Cifti):
            raise ValueError(f"{image.file} is a volume, but {self.data.file} is on the surface")
        positions = positions_in(image, self.structures, self.data.file)
        if n_lacking := np.count_nonzero(positions < 0):
            raise ValueError(f"{image.file} lacks {n_lacking:,} of the vertices and voxels of {self.data.file}")
        return (positions,)

    def save(self, values: np.ndarray, stem: Path) -> None:
        whole = np.zeros(sum(len(own.members) for own in self.data.structures))
        whole[self.within(self.data)] = values
        write_values(self.data.structures, whole, stem, self.data.is_cifti)
