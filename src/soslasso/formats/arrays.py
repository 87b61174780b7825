"""Arrays of numbers from NumPy files, MATLAB files and tables."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .matlab import Unreadable, choose_variable, read_variable


def _read_numpy(path: Path, variable: str | None) -> np.ndarray:
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded as archive:
            if {"format", "shape", "data"} <= set(archive.files) and variable is None:
                raise Unreadable("it holds a SciPy sparse matrix. Save its `toarray()` with `numpy.save`")
            return archive[choose_variable(archive.files, variable)]
    except (FileNotFoundError, PermissionError):
        raise
    except Unreadable as reason:
        raise ValueError(f"{path}: {reason}.") from None
    except Exception as error:  # a damaged header fails in NumPy's tokeniser, in several ways
        if re.search("pickle|Python objects", str(error)):
            raise ValueError(f"{path} does not hold a NumPy array of plain numbers. Pickles are not read.") from None
        raise ValueError(f"{path} is damaged or unreadable ({error}).") from None


def read_matrix(
    path: str | PathLike[str], variable: str | None = None, *, timed: bool = False, **options: Any
) -> np.ndarray:
    """Read a matrix of numbers, with its stored type. A vector becomes one column.

    Parameters
    ----------
    path : path-like
        A .npy file, which is mapped read-only and never unpickled; a .npz or .mat file; or a table.
    variable : str, optional
        Which variable of a .npz or .mat file, if it holds several.
    timed : bool
        Whether it may have a third axis.
    **options
        How to read a table: the fields of `ReadOptions`.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix == ".mat":
        array = read_variable(path, variable)
    elif variable is not None and suffix != ".npz":
        raise ValueError(f"{path} is not a .npz or .mat file, so it has no variable {variable!r}.")
    elif suffix in (".npy", ".npz"):
        array = _read_numpy(path, variable)
    else:
        from . import tables  # it loads Arrow

        array = tables.read_number_table(path, tables.ReadOptions(**options))
    place = f"{path}: {variable}" if variable else str(path)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        raise ValueError(f"{place} must be an array of real numbers.")
    if array.size == 0:
        raise ValueError(f"{place} is empty.")
    if not 1 <= array.ndim <= 2 + timed:
        raise ValueError(f"{path} must hold a matrix, but its array has shape {array.shape}.")
    return array[:, None] if array.ndim == 1 else array
