"""What each row of a subject's tables is: its target, its groups, and its side in cross-decoding."""

import functools

import numpy as np

from soslasso.formats.tables import Table
from soslasso.study.grouping import Vocabulary
from soslasso.study.reading.columns import read_column, run_numbers
from soslasso.study.reading.files import SubjectFiles
from soslasso.study.reading.subjects import ROLES, TEST, TRAIN
from soslasso.study.schema import StudyFile

# BIDS's columns for a person and a stimulus, and two names that data sets use for the latter.
_USUAL_COLUMNS = {"participant_id": "people", "stim_file": "stimuli", "identifier": "stimuli", "stimulus": "stimuli"}
# Where all the data are in one table, these name people too.
_COHORT_COLUMNS = dict.fromkeys(("participant", "subject_id", "subject"), "people")
BETWEEN_RESPONSES = "|"
UNLABELLED = "0"


def read_labels(tables: list[Table], files: SubjectFiles, settings: StudyFile, alone: bool) -> dict[str, np.ndarray]:
    """The text of the column that plays each role. `alone` is whether the study has no other subject."""
    read = functools.partial(read_column, tables, files)
    labels = {role: read(column) for role in ROLES if isinstance(column := getattr(settings, role), str)}
    if settings.similarity:
        labels["target"] = labels["items"]
    elif isinstance(settings.target, list):
        labels["target"] = _responses(tables, settings.target)
    elif settings.target is None:
        labels["target"] = np.full(sum(map(len, tables)), UNLABELLED)
    elif isinstance(settings.classes, dict):
        labels["unmerged"] = labels["target"]
        labels["target"] = merged_classes(labels["target"], settings.classes, settings.tables.keep_case)
    if settings.generalize:
        labels["side"] = _sides(tables, files, settings)
    if files.events:
        labels.setdefault("runs", read("run") if settings.bids else run_numbers(tables))
    for column, role in (_USUAL_COLUMNS | (_COHORT_COLUMNS if alone else {})).items():
        if role not in labels and all(column in table for table in tables) and any(values := read(column)):
            labels[role] = values
    return labels


def _responses(tables: list[Table], columns: list[str]) -> np.ndarray:
    """Each row's numbers as one label, so that they are selected and permuted together."""
    rows = np.vstack([table.matrix(columns, allow_missing=True) for table in tables])
    return np.array([BETWEEN_RESPONSES.join(map(repr, row.tolist())) * bool(np.isfinite(row).all()) for row in rows])


def _among(labels: np.ndarray, wanted: list[str], keep_case: bool) -> np.ndarray:
    return Vocabulary(wanted, keep_case).codes(labels) >= 0


def merged_classes(labels: np.ndarray, classes: dict[str, list[str]], keep_case: bool) -> np.ndarray:
    """Each label's class. Those in none stay as they are."""
    # A label that merely has a class's name is not one of its members.
    merged = np.where(_among(labels, list(classes), keep_case), "", labels).astype(object)
    for name, members in classes.items():
        merged[_among(labels, members, keep_case)] = name
    return merged.astype(str)


def _sides(tables: list[Table], files: SubjectFiles, settings: StudyFile) -> np.ndarray:
    assert settings.generalize
    chosen = {}
    for side, wanted in ((TRAIN, settings.generalize.train), (TEST, settings.generalize.test)):
        columns = {name: read_column(tables, files, name) for name in wanted}
        matches = [_among(columns[name], values, settings.tables.keep_case) for name, values in wanted.items()]
        chosen[side] = np.all(matches, axis=0)
        if not chosen[side].any():
            asked = " and ".join(f"{name} = {' or '.join(values)}" for name, values in wanted.items())
            raise ValueError(f"{tables[0].source} has no row to {side} on, with {asked}")
    if (both := chosen[TRAIN] & chosen[TEST]).any():
        raise ValueError(f"{tables[0].source}: {both.sum()} rows match both 'train' and 'test' under [generalize]")
    return np.select([chosen[TRAIN], chosen[TEST]], [TRAIN, TEST], "")
