"""A column of a subject's rows, which its tables hold or its files' names imply."""

import numpy as np

from soslasso.formats.tables import Table
from soslasso.study.reading.files import SubjectFiles


def read_column(tables: list[Table], files: SubjectFiles, column: str) -> np.ndarray:
    """Its text in every row of the tables, with "" where it is missing."""
    # Events come in a file per run, so they need no column that says which.
    if files.events and column.casefold() == "run" and not any(column in table for table in tables):
        return run_numbers(tables)
    return np.concatenate([table.labels(column, allow_missing=True) for table in tables]).astype(str)


def run_numbers(tables: list[Table]) -> np.ndarray:
    """For each event, the number of its file, from 1."""
    return np.repeat(np.arange(1, len(tables) + 1), [len(table) for table in tables]).astype(str)
