"""Tables for people to open, in which text stays text."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

import numpy as np

from soslasso.formats.atomic import atomic_file

# A spreadsheet runs a cell that starts with one of these signs, unless it is a number or the sign alone.
_FORMULA = re.compile(r"(?![+-](\d*\.?\d+([eE][+-]?\d+)?)?\Z)\s*[=+\-@]")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return None if value != value else value


def _cells(column: Iterable[Any]) -> Iterable[Any]:
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "iuf" and not np.isnan(column).any():
            return column.tolist()
        column = column.tolist()
    return map(_cell, column)


def write_table(
    destination: str | os.PathLike[str] | TextIO, columns: Mapping[str, Any] | Any, delimiter: str = "\t"
) -> None:
    """Write columns (a mapping or a data frame) as UTF-8 delimited text; to a path, atomically.

    Numbers keep every digit, and NaN or None is an empty cell. Text that a spreadsheet would run as a
    formula gets a leading apostrophe, which `read_table` takes off again.
    """
    if isinstance(destination, str | os.PathLike):
        with atomic_file(destination) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
            write_table(stream, columns, delimiter)
        return
    writer = csv.writer(destination, delimiter=delimiter, lineterminator="\n")
    writer.writerow(_cell(str(name)) for name in columns)
    writer.writerows(zip(*(_cells(column) for _, column in columns.items()), strict=True))
