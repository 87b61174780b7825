"""What the two MATLAB readers share: limits, and the Python form of each kind of value."""

import math
from typing import Any

import numpy as np

MAX_NUMBERS = 2 * 10**9  # in one array
MAX_ITEMS = 5 * 10**6  # cells and struct fields, in one variable


class Refusal(ValueError):
    """A request or a size that is refused, as opposed to bytes that make no sense."""


def choose_variable(names: list[str], name: str | None) -> str:
    """The variable asked for, or the only one."""
    if name is None and len(names) == 1:
        return names[0]
    if name not in names:
        wanted = "say which variable to read" if name is None else f"there is no variable {name!r}"
        raise Refusal(f"{wanted}. It holds {', '.join(map(repr, names[:20])) or 'none'}")
    return name


def check_size(count: int, limit: int) -> None:
    """Refuse before anything is allocated."""
    if count > limit:
        raise Refusal(f"it declares {count:,} entries, and the limit is {limit:,}")


def cell_array(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    """Items in MATLAB's column-major order, as an array of objects."""
    return np.fromiter(items, object, len(items)).reshape(shape, order="F")


def text(units: np.ndarray) -> str | np.ndarray:
    """A vector of UTF-16 units as a `str`, and a matrix of them as a column of cells."""
    if units.size == 0 or units.size == max(units.shape):
        return units.astype("<u2").tobytes().decode("utf-16-le")
    check_size(len(units), MAX_ITEMS)
    return cell_array([str(text(row.ravel())).rstrip() for row in units], (len(units), 1))


def dense(values: np.ndarray, rows: np.ndarray, starts: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Expand MATLAB's compressed sparse columns, by checked indexing: SciPy's `toarray` trusts the file."""
    check_size(math.prod(shape), MAX_NUMBERS)
    counts = np.diff(starts)
    if len(counts) != shape[1] or starts[0] != 0 or starts[-1] > len(rows) or (starts[1:] < starts[:-1]).any():
        raise ValueError("a sparse matrix's columns are out of order")
    rows, matrix = rows[: starts[-1]], np.zeros(shape, values.dtype, order="F")
    if (rows < 0).any():
        raise ValueError("a sparse matrix has a negative row")
    matrix[rows, np.repeat(np.arange(shape[1]), counts)] = values[: len(rows)]
    return matrix
