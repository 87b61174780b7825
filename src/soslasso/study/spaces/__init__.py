"""The spaces that subjects can share. Each makes sets, smooths, finds clusters, writes and draws."""

from collections.abc import Sequence

from soslasso.study.reading.meshes import MeshMask
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import MapsSection
from soslasso.study.spaces.base import NoSharedSpace, Space
from soslasso.study.spaces.grid import GridSpace
from soslasso.study.spaces.matching import check_names
from soslasso.study.spaces.mesh import MeshSpace


def find_space(subjects: Sequence[Subject], maps: MapsSection, purpose: str) -> Space:
    """The space of the subjects' coordinates, which `purpose` needs."""
    for subject in subjects:
        if subject.xyz is None:
            raise NoSharedSpace(f"Subject {subject.id} has no 'coordinates', which {purpose} need.")
    check_names(subjects)
    masks = [subject.mask for subject in subjects if isinstance(subject.mask, MeshMask)]
    if 0 < len(masks) < len(subjects):
        stray = next(subject for subject in subjects if not isinstance(subject.mask, MeshMask))
        raise NoSharedSpace(f"Subject {stray.id}: {stray.file} is not on the surface, as the other subjects are.")
    return MeshSpace(subjects, masks, maps) if masks else GridSpace(subjects, maps)
