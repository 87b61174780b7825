"""Arrays of numbers from .npy files, MATLAB files and tables."""

from os import PathLike
from pathlib import Path

import numpy as np

from .matlab import read_variable


def _read_npy(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError:
        raise
    except Exception as error:  # a damaged header fails in NumPy's tokeniser, in several ways
        raise ValueError(f"{path} is damaged, or is not a .npy file of plain numbers ({error}).") from None


def _read_numbers_table(path: Path) -> np.ndarray:
    from . import tables  # it loads Arrow

    return tables.read_matrix(path)


def read_array(path: str | PathLike[str], variable: str | None = None) -> np.ndarray:
    """Read an array of numbers.

    Parameters
    ----------
    path : path-like
        A .npy file, which is mapped read-only and never unpickled; a .mat file; or a table.
    variable : str, optional
        Which variable of a .mat file, if it holds several.

    Returns
    -------
    ndarray
        With the stored type and shape, so a vector from MATLAB or a table is two-dimensional.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix == ".mat":
        array = read_variable(path, variable)
    elif variable is not None:
        raise ValueError(f"{path} is not a .mat file, so it has no variable {variable!r}.")
    else:
        array = _read_npy(path) if suffix == ".npy" else _read_numbers_table(path)
    place = f"{path}: {variable}" if variable else str(path)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        raise ValueError(f"{place} must be an array of real numbers.")
    if array.size == 0:
        raise ValueError(f"{place} is empty.")
    return array


def read_matrix(path: str | PathLike[str], variable: str | None = None) -> np.ndarray:
    """Like `read_array`, but two-dimensional: a vector becomes one column, and more axes are refused."""
    array = read_array(path, variable)
    if array.ndim not in (1, 2):
        raise ValueError(f"{path} must hold a matrix, but its array has shape {array.shape}.")
    return array[:, None] if array.ndim == 1 else array
