"""Tables and arrays, read with a study's options."""

from pathlib import Path

import numpy as np

from soslasso.formats.arrays import read_array
from soslasso.study.reading.files import advising_keys
from soslasso.study.schema import TablesSection


def read_per_column(file: Path, n_columns: int, options: TablesSection, variable: str | None = None) -> np.ndarray:
    """A table with a row for each column of a matrix. It may be stored either way round."""
    with advising_keys("matrices"):
        values = np.array(read_array(file, variable, **options.model_dump()), dtype=float, ndmin=2)
    if values.ndim != 2 or n_columns not in values.shape:
        raise ValueError(f"{file} has shape {values.shape}, but the matrix has {n_columns} columns")
    return values if len(values) == n_columns else values.T
