"""Values on the cortical surface, in GIFTI, CIFTI and FreeSurfer's overlays: reading them, and writing maps."""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from nibabel.cifti2 import BrainModelAxis, ScalarAxis, SeriesAxis

from soslasso.study.reading.images import Image, Scan, image_format, load_image, reading

CORTEX = {"left": "CORTEX_LEFT", "right": "CORTEX_RIGHT"}
MAX_VERTICES = 2**21  # of a hemisphere
_CIFTI_PREFIX = "CIFTI_STRUCTURE_"
_CIFTI_EXTENSION, _MAP_NAME = 32, "{name}"
_STRUCTURE_KEY = "AnatomicalStructurePrimary"
_SIDE_IN_NAME = re.compile(r"(?:^|[._-])(L|R|(?i:lh|rh|left|right))(?=[._-]|$)")
_NOT_VALUES = {"NIFTI_INTENT_POINTSET", "NIFTI_INTENT_TRIANGLE", "NIFTI_INTENT_NODE_INDEX"}


class Frame(NamedTuple):
    """What a structure's members are numbered on: a mesh of `(n_vertices,)`, or a grid of voxels and its affine."""

    shape: tuple[int, ...]
    affine: tuple[tuple[float, ...], ...] | None = None

    def __str__(self) -> str:
        if self.affine is None:
            return f"{self.shape[0]:,} vertices"
        return f"a grid of {self.shape} from {tuple(row[3] for row in self.affine[:3])}"


@dataclass(frozen=True, eq=False)
class Structure:
    """A hemisphere's cortex, or one part of the subcortex. `members` are flat indices into its frame."""

    name: str  # as in CIFTI
    frame: Frame
    members: np.ndarray

    @property
    def is_surface(self) -> bool:
        return self.frame.affine is None

    @property
    def title(self) -> str:
        """Such as "left cortex" or "brain stem"."""
        *words, last = self.name.lower().split("_")
        return " ".join([last, *words] if last in CORTEX else [*words, last])

    @property
    def voxels(self) -> np.ndarray:
        return np.column_stack(np.unravel_index(self.members, self.frame.shape))

    @property
    def voxel_places(self) -> np.ndarray:
        return apply_affine(np.array(self.frame.affine), self.voxels)


def side_of(file: Path, stated: Sequence[str | None] = ()) -> str | None:
    """The hemisphere that a file's metadata states, or else that its name marks."""
    sides = {side for side in CORTEX if f"Cortex{side.title()}" in stated}
    # Words such as "left" also name conditions, so the marks that cannot come first.
    marks = _SIDE_IN_NAME.findall(file.name)
    marks = re.findall(r"hemi-([LR])", file.name) or [mark for mark in marks if mark in ("lh", "rh")] or marks
    sides = sides or {"left" if mark[0] in "Ll" else "right" for mark in marks}
    return sides.pop() if len(sides) == 1 else None


def stated_structures(gifti: Any) -> list[str | None]:
    return [part.meta.get(_STRUCTURE_KEY) for part in (gifti, *gifti.darrays)]


def check_side(file: Path, side: str, stated: Sequence[str | None]) -> None:
    """Refuse a file that is surely of the other hemisphere."""
    sure = side_of(Path(), stated) or (re.search(r"hemi-[LR]|^[lr]h\.", file.name) and side_of(file))
    if sure and sure != side:
        raise ValueError(f"{file} is of the {sure} hemisphere, but is given for the {side}")


def _gifti_layout(file: Path, side: str) -> tuple[int, int]:
    """The numbers of vertices and of volumes. nibabel would decode all the values to tell."""
    with reading(file, "GIFTI"), nib.openers.Opener(str(file)) as stream:
        root = ElementTree.parse(stream).getroot()
        arrays = [array.attrib for array in root.iter("DataArray")]
        shapes = [[int(own[f"Dim{axis}"]) for axis in range(int(own["Dimensionality"]))] for own in arrays]
    pairs = [(pair.findtext("Name", "").strip(), pair.findtext("Value", "").strip()) for pair in root.iter("MD")]
    check_side(file, side, [value for name, value in pairs if name == _STRUCTURE_KEY])
    if any(array.get("Intent") in _NOT_VALUES for array in arrays):
        raise ValueError(f"{file} holds a mesh or a list of vertices, where a value for every vertex is needed")
    if not (shapes and all(shapes)) or len({shape[0] for shape in shapes}) > 1 or min(map(min, shapes)) < 1:
        raise ValueError(f"{file} must hold arrays that all have a value for every vertex")
    return shapes[0][0], sum(math.prod(shape[1:]) for shape in shapes)


class Hemispheres(Scan):
    """A file for each hemisphere, or for one: GIFTI, or an overlay such as FreeSurfer's .mgh."""

    is_cifti = False

    def __init__(self, files: dict[str, Path]) -> None:
        self.stored = list(files.values())
        self.file, self.structures, counts = self.stored[0], list[Structure](), []
        for side, file in files.items():
            if image_format(file) == "GIFTI":
                n_vertices, n_volumes = _gifti_layout(file, side)
            else:
                check_side(file, side, [])
                overlay = Image(file)
                n_vertices, n_volumes = math.prod(overlay.shape), overlay.n_volumes
            if n_vertices > MAX_VERTICES:
                raise ValueError(f"{file} has {n_vertices:,} vertices; the limit is {MAX_VERTICES:,}")
            self.structures.append(Structure(CORTEX[side], Frame((n_vertices,)), _every(n_vertices)))
            counts.append(n_volumes)
        if counts[0] != counts[-1]:
            raise ValueError(f"{self.file} has {counts[0]} volumes, but {self.stored[-1]} has {counts[-1]}")
        self.n_volumes = counts[0]
        self.format = "GIFTI" if image_format(self.file) == "GIFTI" else "surface overlay"

    def chunks(self) -> Iterator[np.ndarray]:
        yield np.concatenate([self._values(file) for file in self.stored])

    def _values(self, file: Path) -> np.ndarray:
        if image_format(file) != "GIFTI":
            return np.concatenate(list(Image(file).chunks()), axis=3).reshape(-1, self.n_volumes, order="F")
        with reading(file, "GIFTI"):
            return np.hstack([array.data.reshape(len(array.data), -1) for array in nib.load(file).darrays])  # type: ignore[attr-defined]


@functools.cache
def _every(n_vertices: int) -> np.ndarray:
    """One array for all the files of a cohort."""
    return np.arange(n_vertices, dtype=np.int32)


class Cifti(Scan):
    """A dense CIFTI-2 file: a series, scalars or labels, on vertices and voxels. `names` are those of its labels."""

    is_cifti, format = True, "CIFTI"

    def __init__(self, file: Path, loaded: Any = None) -> None:
        cifti = load_image(file) if loaded is None else loaded
        self.file, self.stored, self._proxy = file, [file], cifti.dataobj
        with reading(file, "CIFTI"):
            axes = [cifti.header.get_axis(axis) for axis in range(cifti.ndim)]
        if [isinstance(axis, BrainModelAxis) for axis in axes] != [False, True]:
            raise ValueError(
                f"{file} is not a dense CIFTI series or set of maps. Give parcels' values as a 'matrix' instead."
            )
        rows, models = axes
        with reading(file, "CIFTI"):
            self.structures = [_structure(name, part) for name, _, part in models.iter_structures()]
            if cifti.shape != (len(rows), len(models)) or cifti.get_data_dtype().kind not in "iuf":
                raise ValueError("its header does not describe its values")
        for own in self.structures:
            if own.is_surface and own.name not in CORTEX.values():
                raise ValueError(f"{file} has a surface of the {own.title}, and only those of the cortex are read")
        self.n_volumes = len(rows)
        if isinstance(rows, SeriesAxis) and rows.unit == "SECOND":
            self.seconds_apart = float(rows.step)
        self.names = {key: name for key, (name, _) in rows.label[0].items()} if hasattr(rows, "label") else {}

    def chunks(self) -> Iterator[np.ndarray]:
        with reading(self.file, "CIFTI"):
            # A place's values lie together, so some volumes cost as much to read as all.
            yield np.asarray(self._proxy).T


def _structure(name: str, part: Any) -> Structure:
    if name in part.nvertices:
        frame, indices = Frame((int(part.nvertices[name]),)), part.vertex[None]
    else:
        affine = tuple(map(tuple, part.affine.round(4).tolist()))
        frame, indices = Frame(tuple(part.volume_shape), affine), part.voxel.T
    members = np.ravel_multi_index(tuple(indices), frame.shape).astype(np.int32)
    return Structure(str(name).removeprefix(_CIFTI_PREFIX), frame, members)


def open_image(file: Path) -> Image | Cifti:
    """A volume or a CIFTI file, whose names end alike."""
    loaded = load_image(file)
    return Cifti(file, loaded) if isinstance(loaded, nib.Cifti2Image) else Image(file, loaded)


def write_values(structures: Sequence[Structure], values: np.ndarray, stem: Path, is_cifti: bool) -> None:
    """Save a value for each member of each structure: in one CIFTI file, or a GIFTI file for each hemisphere."""
    values = values.astype(np.float32)
    if is_cifti:
        xml = _cifti_xml(tuple((own.name, own.frame, own.members.astype("i8").tobytes()) for own in structures))
        nifti = nib.Nifti2Image(values.reshape(1, 1, 1, 1, 1, -1), None)
        nifti.header.set_intent("ConnDenseScalar")
        named = xml.replace(_MAP_NAME.encode(), escape(stem.name).encode())
        nifti.header.extensions.append(nib.nifti1.Nifti1Extension(_CIFTI_EXTENSION, named))
        nifti.to_filename(f"{stem}.dscalar.nii")
        return
    ends = np.cumsum([len(structure.members) for structure in structures])
    for structure, own in zip(structures, np.split(values, ends[:-1]), strict=True):
        side = structure.title.split()[0].title()
        array = nib.gifti.GiftiDataArray(own, "NIFTI_INTENT_NONE", meta={"Name": stem.name})
        gifti = nib.GiftiImage(darrays=[array], meta=nib.gifti.GiftiMetaData({_STRUCTURE_KEY: f"Cortex{side}"}))
        gifti.to_filename(f"{stem}_hemi-{side[0]}.func.gii")


@functools.lru_cache(1)
def _cifti_xml(structures: tuple[tuple[str, Frame, bytes], ...]) -> bytes:
    """The description of one map. nibabel takes seconds to write it, and a study's maps differ only in their names."""
    first, *others = (_brain_model(Structure(name, frame, np.frombuffer(own, "i8"))) for name, frame, own in structures)
    return nib.Cifti2Header.from_axes((ScalarAxis([_MAP_NAME]), sum(others, first))).to_xml()


def _brain_model(structure: Structure) -> BrainModelAxis:
    name, (shape, affine) = _CIFTI_PREFIX + structure.name, structure.frame
    if structure.is_surface:
        return BrainModelAxis.from_surface(structure.members, shape[0], name)
    return BrainModelAxis(name, voxel=structure.voxels, affine=np.array(affine), volume_shape=shape)
