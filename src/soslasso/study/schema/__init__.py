"""The study file: its keys, their defaults, and the checks that need no data."""

from soslasso.study.schema.base import Several, Size, listed
from soslasso.study.schema.glm import GlmSection
from soslasso.study.schema.inputs import BidsSection, MapsSection, MeshSection, SubjectSection, TablesSection
from soslasso.study.schema.study import (
    MAX_FOLDS,
    ModelSection,
    SetsSection,
    StudyFile,
    parse_settings,
    read_keys,
    read_settings,
)

__all__ = [
    "MAX_FOLDS",
    "BidsSection",
    "GlmSection",
    "MapsSection",
    "MeshSection",
    "ModelSection",
    "SetsSection",
    "Several",
    "Size",
    "StudyFile",
    "SubjectSection",
    "TablesSection",
    "listed",
    "parse_settings",
    "read_keys",
    "read_settings",
]
