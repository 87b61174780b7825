"""Variables from MATLAB files, which come out alike from v5 and v7.3.

Numbers and logicals are arrays of MATLAB's shape, text is `str`, a struct array is a list of dicts and a
cell array is an array of objects. Anything else (a `string`, a table, a function handle) is None.
"""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .matlab_v5 import read_v5
from .matlab_v73 import read_v73, write_v73
from .matlab_values import Refusal

# v5 counts a variable's bytes in 31 bits. This leaves room for the tags.
_V5_BYTES = 19 * 10**8


def read_variable(path: str | PathLike[str], name: str | None = None) -> Any:
    """Read one variable from a MATLAB file.

    Parameters
    ----------
    path : path-like
        A v5, v7 or v7.3 file.
    name : str, optional
        May be left out if the file holds one variable.
    """
    path = Path(path)
    with path.open("rb") as file:
        header = file.read(128)
    if header[126:] not in (b"IM", b"MI"):
        raise ValueError(f"{path} is not a MATLAB file of version 5 or later. Save it with -v7 or -v7.3.")
    try:
        if header[124:] in (b"\0\2IM", b"\2\0MI"):
            return read_v73(path, name)
        return read_v5(path, name)
    except Refusal as refusal:
        raise ValueError(f"{path}: {refusal}.") from None
    except ImportError:
        raise
    except Exception as error:  # zlib, SciPy and HDF5 raise a dozen kinds for damaged bytes
        raise ValueError(f"{path} is damaged or unreadable ({type(error).__name__}: {error}).") from None


def _as_stored(value: Any) -> Any:
    """MATLAB's usual types: doubles, logicals, characters and structs, with vectors as columns."""
    if isinstance(value, dict):
        return {key: _as_stored(item) for key, item in value.items()}
    if isinstance(value, str):
        value = np.array([list(value)] if value else np.zeros((0, 0)), "U1")
    array = np.asarray(value)
    array = array if array.dtype.kind in "bU" else array.astype(float, copy=False)
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _bytes_in(value: Any) -> int:
    return 64 + (sum(map(_bytes_in, value.values())) if isinstance(value, dict) else value.nbytes)


def _for_scipy(value: Any) -> Any:
    """SciPy takes each row of characters as one string, and would give single ones a third axis."""
    if isinstance(value, dict):
        return {key: _for_scipy(item) for key, item in value.items()}
    return np.array(["".join(row) for row in value], str) if value.dtype.kind == "U" else value


def write_records(path: Path, name: str, records: list[dict[str, Any]]) -> None:
    """Write dicts with the same keys as a column struct array: in v7, or v7.3 if too large for that."""
    from scipy.io import savemat

    records = [_as_stored(record) for record in records]
    if sum(map(_bytes_in, records)) > _V5_BYTES:
        write_v73(path, name, records)
        return
    rows = [tuple(_for_scipy(record[key]) for key in records[0]) for record in records]
    array = np.array(rows, dtype=[(key, object) for key in records[0]])[:, None]
    savemat(path, {name: array}, do_compression=True, long_field_names=True)


def as_identifier(value: Any) -> str | None:
    """A number or text as text, so that 8, 8.0 and '8' compare equal. None if it is neither."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, int | float):
        return str(int(value)) if float(value).is_integer() else str(value)
    return value if isinstance(value, str) else None


def by_subject(records: Any, place: str) -> dict[str, dict[str, Any]]:
    """Key the elements of a struct array by their field `subject`."""
    if not isinstance(records, list) or not records or "subject" not in records[0]:
        raise ValueError(f"{place} must be a struct array with a field 'subject'.")
    keyed: dict[str, dict[str, Any]] = {}
    for position, record in enumerate(records, start=1):
        subject = as_identifier(record["subject"])
        if subject is None:
            raise ValueError(f"{place}({position}).subject must be a number or text in single quotes (char).")
        if keyed.setdefault(subject, record) is not record:
            raise ValueError(f"{place} lists subject {subject} twice.")
    return keyed
