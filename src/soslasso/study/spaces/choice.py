"""Which space a study's subjects are in."""

from collections.abc import Sequence

from soslasso.study.schema import MapsSection
from soslasso.study.spaces.base import NoSharedSpace, Space
from soslasso.study.spaces.points import PointSpace
from soslasso.study.spaces.volume import VolumeSpace
from soslasso.study.subjects import Subject


def find_space(subjects: Sequence[Subject], maps: MapsSection, purpose: str) -> Space:
    """The space of the subjects' coordinates, which `purpose` needs."""
    for subject in subjects:
        if subject.xyz is None:
            raise NoSharedSpace(f"Subject {subject.id} has no 'coordinates', which {purpose} need.")
        if subject.n_axes != subjects[0].n_axes:
            raise NoSharedSpace(
                f"Subject {subject.id}: {subject.xyz_file} has {subject.n_axes} coordinates for each "
                f"feature, but subject {subjects[0].id} has {subjects[0].n_axes}."
            )
    if subjects[0].n_axes == 3:
        return VolumeSpace(subjects, maps)
    return PointSpace(subjects, maps)
