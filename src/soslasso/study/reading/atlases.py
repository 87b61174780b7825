"""Atlases and masks, in a volume or on the surface, and the names of an atlas's regions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from nibabel.filename_parser import splitext_addext

from soslasso.formats.tables import read_table
from soslasso.study.reading.images import Image, image_format, reading
from soslasso.study.reading.meshes import positions_in
from soslasso.study.reading.surfaces import (
    CORTEX,
    Cifti,
    Frame,
    Hemispheres,
    Structure,
    open_image,
    side_of,
    stated_structures,
)

_NUMBER_COLUMNS, _NAME_COLUMNS = ("index", "id", "value", "number", "label"), ("name", "label", "region")
_NO_REGION = ("???", "unknown", "medial_wall", "medialwall", "background")


def values_at(file: Path, xyz: np.ndarray) -> np.ndarray:
    """The value of the voxel nearest to each point, and 0 outside the image."""
    image = Image(file)
    indices = np.rint(apply_affine(np.linalg.inv(image.affine), xyz)).astype(np.int64)
    inside = ((indices >= 0) & (indices < image.shape)).all(axis=1)
    values = np.zeros(len(xyz))
    values[inside] = image.only_volume()[tuple(indices[inside].T)]
    return values


def whole_labels(labels: np.ndarray, atlas: Path) -> np.ndarray:
    """An atlas's values as integers."""
    if (np.abs(labels - labels.round()) > 1e-3).any():
        raise ValueError(f"the atlas {atlas} must hold a whole number for each region, but it has fractions")
    return labels.round().astype(np.int64)


def _of_hemisphere(file: Path) -> tuple[str | None, np.ndarray, dict[int, str]]:
    """A file's side, its value at every vertex, and the names that it gives to values."""
    if file.suffix == ".annot":
        with reading(file, "FreeSurfer annotation"):
            labels, _, names = nib.freesurfer.read_annot(file)
            named = {number: bytes(name).decode() for number, name in enumerate(names, start=1)}
        return side_of(file), labels + 1, named
    side, named = side_of(file), {}
    if image_format(file) == "GIFTI":
        with reading(file, "GIFTI"):
            gifti: Any = nib.load(file)
            named = {label.key: getattr(label, "label", "") for label in gifti.labeltable.labels}
        side = side_of(file, stated_structures(gifti))
    elif sum(size > 1 for size in Image(file).shape) > 1:
        raise ValueError(
            f"{file} is a volume, but the data are on the surface. Give a CIFTI file, or a GIFTI or .annot file for "
            'each hemisphere, as in "?h.aparc.annot".'
        )
    return side, Hemispheres({side or "left": file}).only_volume(), named


def values_on(
    files: Sequence[Path], structures: Sequence[Structure], source: Path
) -> list[tuple[np.ndarray, dict[int, str]]]:
    """For each structure of `source`, its members' values and their names, from CIFTI or a file for each hemisphere.

    A member that the files lack, or that they name as no region, gets 0.
    """
    found = {}
    if len(files) == 1 and image_format(files[0]) == "NIfTI" and isinstance(cifti := open_image(files[0]), Cifti):
        values = np.append(cifti.only_volume(), 0)
        found = {own.name: (values[positions_in(cifti, [own], source)], cifti.names) for own in structures}
    else:
        seen: dict[str, Path] = {}
        for file in files:
            side, values, names = _of_hemisphere(file)
            if side is None:
                raise ValueError(f"{file} does not say which hemisphere it is of. Put hemi-L or hemi-R in its name.")
            if seen.setdefault(side, file) != file:
                raise ValueError(f"{seen[side]} and {file} are both of the {side} hemisphere")
            for own in (own for own in structures if own.name == CORTEX[side]):
                if (frame := Frame((len(values),))) != own.frame:
                    raise ValueError(f"{file} has {frame}, but {source} has {own.frame} for the {own.title}")
                found[own.name] = values[own.members], names
    result = []
    for own in structures:
        values, names = found.get(own.name, (np.zeros(len(own.members)), {}))
        blank = [number for number, name in names.items() if name.casefold() in _NO_REGION]
        result.append((np.where(np.isin(values, blank), 0, values), names))
    return result


def table_beside(atlas: Path) -> Path | None:
    """The table of labels that BIDS keeps next to an atlas."""
    table = atlas.with_name(f"{splitext_addext(atlas.name)[0]}.tsv")
    return table if table.is_file() else None


def read_region_names(file: Path) -> dict[int, str]:
    """A table with each region's number and name."""
    table = read_table(file)
    numbers = [name for name in _NUMBER_COLUMNS if name in table and table.is_numeric(name)]
    names = [name for name in _NAME_COLUMNS if name in table and not table.is_numeric(name)]
    if not (numbers and names):
        raise ValueError(f"{file} needs a column 'index' with each region's number, and a column 'name'")
    labels = whole_labels(table.numbers(numbers[0]), file).tolist()
    if len(set(labels)) < len(labels):
        raise ValueError(f"{file} lists region {max(labels, key=labels.count)} more than once")
    return dict(zip(labels, table.texts(names[0]), strict=True))
