"""The spaces that subjects can share. Each makes sets, smooths, finds clusters, writes and draws."""

from collections.abc import Sequence

from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import MapsSection
from soslasso.study.spaces.base import NoSharedSpace, Space
from soslasso.study.spaces.grid import GridSpace


def find_space(subjects: Sequence[Subject], maps: MapsSection, purpose: str) -> Space:
    """The space of the subjects' coordinates, which `purpose` needs."""
    for subject in subjects:
        if subject.xyz is None:
            raise NoSharedSpace(f"Subject {subject.id} has no 'coordinates', which {purpose} need.")
    return GridSpace(subjects, maps)
