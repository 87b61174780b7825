"""The sets that a study asks for: neighbourhoods in its space, an atlas's regions, or those of a file."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from soslasso.formats.set_files import read_set_file
from soslasso.sets import Sets
from soslasso.study.reading.files import find_one, naming
from soslasso.study.reading.images import atlas_labels, image_format
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.tables import read_per_column
from soslasso.study.schema import SetsSection, StudyFile, TablesSection
from soslasso.study.spaces import find_space


def make_sets(entry: SetsSection, subjects: Sequence[Subject], folder: Path, settings: StudyFile) -> dict[str, Sets]:
    """The sets of one entry under [model], by the words that describe them."""
    if entry.file:
        sizes = [subject.X.shape[1] for subject in subjects]
        return {f"the sets of {entry.file}": read_set_file(find_one(folder, entry.file), sizes)}
    if entry.atlas:
        labels = []
        for subject in subjects:
            with naming(subject.id):
                labels.append(_regions(find_one(folder, entry.atlas, subject.id), subject, settings.matrices))
        return {f"the regions of {entry.atlas}": Sets.from_labels(labels)}
    space, made = find_space(subjects, settings.maps, f"{entry.shape}s"), {}
    overlaps = entry.overlap or [(np.array(diameter) / 2).tolist() for diameter in entry.diameter]
    for diameter, overlap in zip(entry.diameter, itertools.cycle(overlaps)):
        name = f"{entry.shape}s of {_size(diameter)} mm, overlapping by {_size(overlap)}"
        try:
            made[name] = space.sets(entry.shape, diameter, overlap)
        except ValueError as error:
            raise ValueError(f"{error} (The sets are {name}.)") from None
    return made


def _size(size: float | list[float]) -> str:
    return " x ".join(f"{length:g}" for length in np.atleast_1d(size))


def _regions(atlas: Path, subject: Subject, options: TablesSection) -> np.ndarray:
    """Each feature's region, and NaN for those in none."""
    if image_format(atlas):
        if subject.xyz is None or subject.xyz.shape[1] != 3:
            raise ValueError(f"the atlas {atlas} is an image, so the features need 3-D coordinates")
        labels = atlas_labels(atlas, subject.xyz)
    else:
        labels = np.nan_to_num(read_per_column(atlas, subject.X.shape[1], options)[:, 0])
    if (np.abs(labels - labels.round()) > 1e-3).any():
        raise ValueError(f"the atlas {atlas} must hold a whole number for each region, but it has fractions")
    if not labels.any():
        raise ValueError(f"no feature of {subject.xyz_file} lies in a region of the atlas {atlas}")
    if outside := np.count_nonzero(labels == 0):
        subject.notes.append(f"Features outside the atlas, each a set of its own: {outside:,} of {len(labels):,}.")
    return np.where(labels == 0, np.nan, labels.round())
