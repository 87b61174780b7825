"""Whether subjects, a template and an atlas are in one space, as far as their names and headers tell."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from soslasso.study.reading.bids import entities, space_of
from soslasso.study.reading.images import MNI, Mask
from soslasso.study.reading.subjects import Subject
from soslasso.study.spaces.base import NoSharedSpace

# Each person has their own.
_INDIVIDUAL = {"T1w", "T2w", "anat", "func", "boldref", "sbref", "run", "fsnative", "individual", "scanner", "orig"}
# The corners of the MNI template's field of view, in mm.
_MNI_LOW, _MNI_HIGH = (-98, -134, -80), (98, 98, 116)
_LEAST_INSIDE = 0.95


def check_names(subjects: Sequence[Subject]) -> None:
    """Raise NoSharedSpace if the images' names show that subjects are in different spaces."""
    first, *others = [subject for subject in subjects if subject.mask and subject.files.space] or subjects[:1]
    for subject in others:
        space = subject.files.space
        if space != first.files.space:
            raise NoSharedSpace(
                f"Subject {subject.id}: {subject.file} is in the space {space}, but subject {first.id} is in "
                f"{first.files.space}."
            )
        if space in _INDIVIDUAL and entities(subject.file.name).get("sub") != entities(first.file.name).get("sub"):
            raise NoSharedSpace(
                f"Subject {subject.id}: {subject.file} is in its own space ({space}), which the other subjects do "
                "not share. Use images in a template's space."
            )


def check_same_space(file: Path, role: str, subject: Subject) -> None:
    """Refuse an atlas or an anatomy whose name puts it in another space. The MNI152 templates count as one."""
    spaces = [space_of(file), subject.files.space]
    kinds = {"MNI152" if own.startswith("MNI152") else "own" if own in _INDIVIDUAL else own for own in spaces if own}
    if len(kinds) > 1:
        raise ValueError(f"the {role} {file} is in the space {spaces[0]}, but {subject.file} is in {spaces[1]}")


def fits_mni(subject: Subject) -> bool:
    """Whether its features lie within the template's field of view."""
    xyz = np.asarray(subject.xyz)
    return xyz.shape[1] == 3 and ((xyz >= _MNI_LOW) & (xyz <= _MNI_HIGH)).all(axis=1).mean() >= _LEAST_INSIDE


def is_mni(subject: Subject) -> bool:
    """Whether its images say that they are in MNI152 space. A name counts first: other templates share the code."""
    if not (isinstance(subject.mask, Mask) and fits_mni(subject)):
        return False
    return subject.files.space.startswith("MNI152") if subject.files.space else subject.mask.data.space == MNI
