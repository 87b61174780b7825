"""A study's tables and arrays, read with its options, and the columns that play a role in it."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from soslasso.formats.arrays import read_matrix
from soslasso.formats.tables import ReadOptions, Table, label_key, read_table
from soslasso.study.reading.images import image_format
from soslasso.study.schema import StudyFile, TablesSection

ROLES = ("target", "runs", "folds", "blocks", "average", "items", "include")
INCLUDED = ("1", "true", "yes")
# The table reader words its advice for the command line.
_TABLE_OPTION = re.compile(r"(?<=[ (])--(encoding|delimiter|decimal|sheet|header-row)\b")
_DECIMAL_MARK = re.compile(r"-?\d+([.,])\d+")
_COLUMNS_SAMPLED = 12


@contextlib.contextmanager
def advising_keys(section: str) -> Iterator[None]:
    """Where the table reader advises a flag, name the study file's key instead."""
    try:
        yield
    except ValueError as error:
        message = _TABLE_OPTION.sub(lambda flag: f"{flag[1].replace('-', '_')} under [{section}]", str(error))
        raise ValueError(message) from None


def read_options(section: TablesSection) -> ReadOptions:
    return ReadOptions(**section.model_dump())


def read_with_points(file: Path, section: TablesSection) -> Table:
    """Read events or confounds, in which BIDS makes 12.000 twelve. A file saved with decimal commas is read too."""
    options = read_options(section)
    table = read_table(file, replace(options, decimal=options.decimal or "."))
    names = [name for name in table.names[:_COLUMNS_SAMPLED] if table.names.count(name) == 1]
    marks = [number[1] for name in names for text in table.texts(name) if (number := _DECIMAL_MARK.fullmatch(text))]
    return read_table(file, options) if marks.count(",") > marks.count(".") else table


def read_labels(tables: Sequence[Table], column: str) -> np.ndarray:
    """A column of all the tables as text, with "" where it is missing."""
    return np.concatenate([table.labels(column, allow_missing=True) for table in tables]).astype(str)


def rows_in_use(labels: dict[str, np.ndarray], settings: StudyFile) -> np.ndarray:
    """The rows that have a target which the study asks for, and are not left out."""
    in_use = labels["target"] != ""
    if settings.classes:
        keep_case = settings.tables.keep_case
        classes = {label_key(name, keep_case) for name in settings.classes}
        in_use &= np.array([label_key(label, keep_case) in classes for label in labels["target"]])
    if "include" in labels:
        in_use &= np.isin(np.char.lower(labels["include"]), INCLUDED)
    return in_use


def read_numbers(file: Path, options: TablesSection, variable: str | None = None) -> np.ndarray:
    """A matrix, or something with an entry for each of its columns."""
    if image_format(file):
        raise ValueError(f"{file} is a brain image, where a .npy, .npz or .mat file or a table is needed")
    with advising_keys("matrices"):
        return np.asarray(read_matrix(file, variable, **options.model_dump()))


def read_per_column(file: Path, n_columns: int, options: TablesSection, variable: str | None = None) -> np.ndarray:
    """A table with a row for each column of a matrix. It may be stored either way round."""
    values = read_numbers(file, options, variable).astype(float)
    if n_columns not in values.shape:
        raise ValueError(f"{file} has shape {values.shape}, but the matrix has {n_columns} columns")
    return values if len(values) == n_columns else values.T
