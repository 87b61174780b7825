"""The sets that a study asks for: neighbourhoods in its space, an atlas's regions, or those of a file."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from soslasso.formats.set_files import read_set_file
from soslasso.sets import Sets
from soslasso.study.reading.atlases import values_at, values_on, whole_labels
from soslasso.study.reading.files import find_all, find_one, naming
from soslasso.study.reading.images import image_format
from soslasso.study.reading.meshes import MeshMask
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.tables import read_per_column
from soslasso.study.schema import SetsSection, StudyFile, TablesSection
from soslasso.study.spaces import find_space
from soslasso.study.spaces.matching import check_same_space
from soslasso.study.spaces.mesh import MeshSpace

_SIDES = {"CORTEX_LEFT": 1, "CORTEX_RIGHT": 2}


def make_sets(entry: SetsSection, subjects: Sequence[Subject], folder: Path, settings: StudyFile) -> dict[str, Sets]:
    """The sets of one entry under [model], by the words that describe them."""
    if entry.file:
        sizes = [subject.n_places for subject in subjects]
        return {f"the sets of {entry.file}": read_set_file(find_one(folder, entry.file), sizes)}
    if entry.atlas:
        labels = []
        for subject in subjects:
            with naming(subject.id):
                labels.append(_regions(entry.atlas, subject, settings.matrices))
        return {f"the regions of {entry.atlas}": Sets.from_labels(labels)}
    undrawn = settings.maps.model_copy(update={"anatomy": None, "atlas": None})
    space, made = find_space(subjects, undrawn, f"{entry.shape}s"), {}
    shape = "geodesic disc" if isinstance(space, MeshSpace) and entry.shape == "sphere" else entry.shape
    overlaps = entry.overlap or [(np.array(diameter) / 2).tolist() for diameter in entry.diameter]
    for diameter, overlap in zip(entry.diameter, itertools.cycle(overlaps)):
        name = f"{shape}s of {_size(diameter)} mm, overlapping by {_size(overlap)}"
        try:
            made[name] = space.sets(entry.shape, diameter, overlap)
        except ValueError as error:
            raise ValueError(f"{error} (The sets are {name}.)") from None
    return made


def _size(size: float | list[float]) -> str:
    return " x ".join(f"{length:g}" for length in np.atleast_1d(size))


def _regions(atlas: Path, subject: Subject, options: TablesSection) -> np.ndarray:
    """Each feature's region, and NaN for those in none."""
    folder = subject.files.folder
    if isinstance(subject.mask, MeshMask) and (image_format(atlas) or atlas.suffix == ".annot"):
        structures = subject.mask.structures
        parts = values_on(find_all(folder, atlas, subject.id), structures, subject.file)
        # Many atlases give the two hemispheres the same numbers.
        sides = np.concatenate([np.full(len(own.members), _SIDES.get(own.name, 0)) for own in structures])
        labels = whole_labels(np.concatenate([values for values, _ in parts]), atlas)
        labels = np.where(labels == 0, 0, (len(_SIDES) + 1) * labels + sides)
    elif image_format(atlas := find_one(folder, atlas, subject.id)):
        if subject.xyz is None or subject.xyz.shape[1] != 3:
            raise ValueError(f"the atlas {atlas} is an image, so the features need 3-D coordinates")
        labels = whole_labels(values_at(atlas, subject.xyz), atlas)
        check_same_space(atlas, "atlas", subject)
    else:
        labels = whole_labels(np.nan_to_num(read_per_column(atlas, subject.n_places, options)[:, 0]), atlas)
    if not labels.any():
        raise ValueError(f"no feature of {subject.xyz_file} lies in a region of the atlas {atlas}")
    if outside := np.count_nonzero(labels == 0):
        subject.notes.append(f"Features outside the atlas, each a set of its own: {outside:,} of {len(labels):,}.")
    return np.where(labels == 0, np.nan, labels)
