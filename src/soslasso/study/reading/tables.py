"""A study's tables and arrays, read with its options."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from soslasso.formats.arrays import read_matrix
from soslasso.formats.tables import ReadOptions, Table, read_table
from soslasso.study.reading.images import image_format
from soslasso.study.schema import TablesSection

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


def read_samples(file: Path, options: TablesSection) -> Table:
    return read_table(file, ReadOptions(**options.model_dump()))


def read_with_points(file: Path, options: TablesSection) -> Table:
    """Read events or confounds, in which BIDS makes 12.000 twelve. A file saved with decimal commas is read too."""
    table = read_samples(file, options.model_copy(update={"decimal": options.decimal or "."}))
    names = table.distinct_names[:_COLUMNS_SAMPLED]
    marks = [number[1] for name in names for text in table.texts(name) if (number := _DECIMAL_MARK.fullmatch(text))]
    return read_samples(file, options) if marks.count(",") > marks.count(".") else table


def read_numbers(file: Path, options: TablesSection, variable: str | None = None, timed: bool = False) -> np.ndarray:
    """A matrix, or something with an entry for each of its columns."""
    if image_format(file):
        raise ValueError(f"{file} is a brain image, where a .npy, .npz or .mat file or a table is needed")
    with advising_keys("matrices"):
        return np.asarray(read_matrix(file, variable, timed=timed, **options.model_dump()))


def read_per_column(file: Path, n_columns: int, options: TablesSection, variable: str | None = None) -> np.ndarray:
    """A table with a row for each column of a matrix. It may be stored either way round."""
    values = read_numbers(file, options, variable).astype(float)
    if n_columns not in values.shape:
        raise ValueError(f"{file} has shape {values.shape}, but the matrix has {n_columns} columns")
    return values if len(values) == n_columns else values.T
