"""Targets of several numbers: columns of the table, or the items' places in an embedding."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from soslasso.formats.labels import listing
from soslasso.study.grouping import Vocabulary
from soslasso.study.notes import Caution
from soslasso.study.reading.files import find_one
from soslasso.study.reading.labels import BETWEEN_RESPONSES
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile
from soslasso.study.similarity import embed, read_similarity

_UNLIKE_SPREADS = 10


class Responses(NamedTuple):
    """A row whose label has number k among the `labels` has the responses table[k].

    An embedding also has the `matrix` that it stands for, in the labels' order, and how much of it is left over.
    """

    names: list[str]
    labels: Vocabulary
    table: np.ndarray
    matrix: np.ndarray | None = None
    residual: float | None = None
    shown_order: np.ndarray | None = None  # of the labels, as the matrix's file has them


def column_responses(subjects: Sequence[Subject], settings: StudyFile, notes: list[str]) -> Responses:
    assert isinstance(settings.target, list)
    labels = Vocabulary(np.concatenate([subject.labels["target"][subject.included] for subject in subjects]), True)
    if not labels.names:
        raise ValueError(f"No row of {subjects[0].table_file} has a number in each of {listing(settings.target)}.")
    table = np.array([label.split(BETWEEN_RESPONSES) for label in labels.names], float)
    spreads = table.std(axis=0)
    if not np.ptp(table, axis=0).all():
        raise ValueError(f"'{settings.target[spreads.argmin()]}' has only one value in {subjects[0].table_file}.")
    if spreads.max() > _UNLIKE_SPREADS * spreads.min():
        caution = (
            f"'{settings.target[spreads.argmax()]}' varies {spreads.max() / spreads.min():.0f} times as much as "
            f"'{settings.target[spreads.argmin()]}', and so decides the model. Rescale them if they should count alike."
        )
        notes.append(Caution(caution))
    return Responses(settings.target, labels, table)


def _numbered_items(listed: Vocabulary, count: int, file: Path) -> list[str]:
    """The names of a matrix that has none: its rows' numbers, from 0 or from 1 as the tables count."""
    numbers = {int(name) if name.isdecimal() else -1 for name in listed.names}
    first = 0 if 0 in numbers else 1
    if not numbers <= set(range(first, first + count)) or not numbers & {0, count}:
        raise ValueError(
            f"{file} does not name its {count} items, so the tables must number them from 1 to {count}, or from 0. "
            f"They have {listing(listed.names)}. Save the matrix as a table with the items' names."
        )
    return [str(number) for number in range(first, first + count)]


def embedded_responses(subjects: Sequence[Subject], settings: StudyFile, folder: Path, notes: list[str]) -> Responses:
    asked, keep_case = settings.similarity, settings.tables.keep_case
    assert asked
    file = find_one(folder, asked.file)
    matrix, names = read_similarity(file, asked.variable, settings.matrices.model_copy(update={"keep_case": keep_case}))
    if len(matrix) != matrix.shape[1]:
        raise ValueError(f"{file}: the {asked.kind} matrix must be square, but its shape is {matrix.shape}.")
    listed = Vocabulary(np.concatenate([subject.labels["target"] for subject in subjects]), keep_case)
    names = names or _numbered_items(listed, len(matrix), file)
    known = Vocabulary(names, keep_case)
    for subject in subjects:
        items = subject.labels["target"][subject.in_use]
        if len(unknown := np.unique(items[known.codes(items) < 0])):
            raise ValueError(
                f"Subject {subject.id}: {subject.table_file} has items that {file} lacks: {listing(unknown.tolist())}. "
                "Correct their names, or leave their rows out with an 'include' column."
            )
    shown = np.flatnonzero(listed.codes(names) >= 0)
    if len(shown) < len(names):
        notes.append(
            f"Items of {file.name} that no table lists, which the embedding leaves out: {len(names) - len(shown)}."
        )
    labels = Vocabulary(np.array(names)[shown], keep_case)
    order = labels.codes(np.array(names)[shown])
    matrix = matrix[np.ix_(shown, shown)]
    try:
        embedding = embed(matrix, kind=asked.kind, rank=asked.rank, residual=asked.residual)
    except ValueError as error:
        raise ValueError(f"{file}: {error}.") from None
    dimensions = [f"dimension {k}" for k in range(1, embedding.coordinates.shape[1] + 1)]
    rows = np.argsort(order)
    return Responses(
        dimensions, labels, embedding.coordinates[rows], matrix[np.ix_(rows, rows)], embedding.residual, order
    )
