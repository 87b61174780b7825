"""A column of a subject's rows, which its tables hold or its files' names imply."""

import numpy as np

from soslasso.formats.tables import Table
from soslasso.study.grouping import codes, is_split
from soslasso.study.reading.files import SubjectFiles
from soslasso.study.reading.pairing import images_of_rows, run_identity
from soslasso.study.reading.scans import open_images

_ENTITIES = {"session": "ses", "ses": "ses", "task": "task", "run": "run", "acq": "acq", "acquisition": "acq"}


def read_column(tables: list[Table], files: SubjectFiles, column: str) -> np.ndarray:
    """Its text in every row of the tables, with "" where it is missing.

    Session, task, run and acq come from the files' names if no table has them. Where the numbers of runs start again,
    as in each session, the runs are counted through instead.
    """
    key, identities = _ENTITIES.get(column.casefold(), ""), [run_identity(file) for file in files.data]
    is_listed = any(column in table for table in tables)
    if key == "run" and files.events and not is_listed and not all(key in own for own in identities):
        return run_numbers(tables)
    if is_listed or not any(key in own for own in identities):
        values = np.concatenate([table.labels(column, allow_missing=True) for table in tables]).astype(str)
    else:
        values = np.array([*(own.get(key, "") for own in identities), ""])[_file_of_rows(tables, files)]
    if key != "run":
        return values
    # A table that gives one number to the runs of two tasks may mean it. Two sessions' runs are never one.
    apart = ("ses",) if is_listed else ("ses", "task", "acq", "ce", "rec", "dir")
    series = [repr([own.get(name) for name in apart]) for own in identities]
    if len(set(series)) == 1:
        return values
    file_of_rows = _file_of_rows(tables, files)
    of_rows = np.array([*series, ""])[file_of_rows]
    if not is_split(codes(values), of_rows)[values != ""].any():
        return values
    runs, numbers = list(zip(of_rows, values, strict=True)), dict[tuple[str, str], str]()
    for row in np.argsort(file_of_rows % (len(series) + 1), kind="stable"):
        if values[row]:
            numbers.setdefault(runs[row], str(len(numbers) + 1))
    return np.array([numbers.get(run, "") for run in runs])


def _file_of_rows(tables: list[Table], files: SubjectFiles) -> np.ndarray:
    """For each row, the number of its image or matrix, or -1 if it has none."""
    if files.events or len(files.data) == 1:
        return np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    (table,), numbers = tables, np.full(len(tables[0]), -1)
    volumes = {image.file: image.n_volumes for image in open_images(files)}
    rows = images_of_rows(table, volumes, np.zeros(len(table), bool), files.row_images, [])
    for number, file in enumerate(files.data):
        numbers[rows[file]] = number
    return numbers


def run_numbers(tables: list[Table]) -> np.ndarray:
    """For each event, the number of its file, from 1."""
    return np.repeat(np.arange(1, len(tables) + 1), [len(table) for table in tables]).astype(str)
