"""Variables from MATLAB files, which come out alike from v5 (read by SciPy) and v7.3 (by mat-io).

Real numbers and logicals are arrays of MATLAB's shape, text is `str`, a struct array is a list of dicts and a
cell array is an array of objects. Anything else (a `string`, a table, a function handle) is None.
"""

import math
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.extras import import_extra
from .matlab_worker import memory_for, read_in_worker

MAX_NUMBERS = 2 * 10**9  # in an array that is stored sparse and read dense
_V5_BYTES = 19 * 10**8  # v5 counts a variable's bytes in 31 bits. This leaves room for the tags.
_TAG_BYTES = 64
_COMPRESSED = 15  # the type of a v5 element
_BEST_COMPRESSION = 1032  # zlib's


class Unreadable(ValueError):
    """Why a sound file cannot be read, as opposed to a damaged one."""


def choose_variable(names: list[str], name: str | None) -> str:
    """The variable asked for, or the only one."""
    if name is None and len(names) == 1:
        return names[0]
    if name not in names:
        wanted = "say which variable to read" if name is None else f"there is no variable {name!r}"
        raise Unreadable(f"{wanted}. It holds {', '.join(map(repr, names[:20])) or 'none'}")
    return name


def _plain(value: Any) -> Any:
    """From the form that both libraries give to this module's."""
    if hasattr(value, "indptr"):
        value.check_format()  # toarray trusts the indices
        if math.prod(value.shape) > MAX_NUMBERS:
            raise Unreadable(f"a sparse matrix has shape {value.shape}, and the limit is {MAX_NUMBERS:,} entries")
        value = value.toarray()
    if isinstance(value, str):  # what SciPy puts in place of a variable that it cannot read
        raise ValueError(value)
    if type(value).__name__ == "MatlabCanonicalEmpty":  # a cell or field that was never set
        return np.zeros((0, 0))
    if type(value) is not np.ndarray or value.dtype.kind == "c":  # each kind of MATLAB object has its own class
        return None
    if value.dtype.kind in "biuf":
        return value.astype(value.dtype.newbyteorder("="), copy=False)
    items = value.ravel("F")
    if value.dtype.names:
        return [{field: _plain(record[field]) for field in value.dtype.names} for record in items]
    if value.dtype.kind == "U":
        if value.size <= 1 or value.dtype == "U1":  # a row or a column of characters
            return "".join(items)
        return np.char.rstrip(items).astype(object)[:, None]
    return np.fromiter(map(_plain, items), object, value.size).reshape(value.shape, order="F")


def _read_v5(path: Path, name: str | None, start: bytes) -> Any:
    from scipy.io import loadmat

    options = {"spmatrix": False, "uint16_codec": "utf-16-le" if start[126:128] == b"IM" else "utf-16-be"}
    expansion = _BEST_COMPRESSION if _COMPRESSED in start[128:] else 1
    with memory_for(expansion * path.stat().st_size), warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", np.exceptions.ComplexWarning)  # mat_dtype would drop imaginary parts
        try:
            found = loadmat(path, variable_names=name and [name], mat_dtype=True, **options)
        except np.exceptions.ComplexWarning:
            raise Unreadable("it holds complex numbers, and only real ones can be read") from None
        if name and name not in found:  # only to list the others; whosmat fails on MATLAB objects
            found = loadmat(path, **options)
    if name not in found and "None" in found:  # SciPy loses the names of objects
        raise Unreadable("it holds a table or another object, which cannot be read. Save a matrix, and name it")
    return _plain(found[choose_variable([key for key in found if not key.startswith("__")], name)])


def _read_v73(path: Path, name: str | None) -> Any:
    h5py = import_extra("h5py", "wisc")
    n_bytes = _BEST_COMPRESSION * path.stat().st_size

    def lies_elsewhere(key: str, link: Any) -> bool | None:
        if not isinstance(link, h5py.HardLink):
            return True
        node = file[key]
        return (isinstance(node, h5py.Dataset) and (node.is_virtual or bool(node.external))) or None

    with h5py.File(path, locking=False) as file, memory_for(n_bytes):
        if file.visititems_links(lies_elsewhere):  # the libraries would follow them, into any file
            raise Unreadable("it links to data in another file, which MATLAB's own files never do")
        name = choose_variable([key for key in file if not key.startswith("#")], name)
        node = file[name]
        if isinstance(node, h5py.Dataset) and node.dtype.kind == "f":  # a data matrix: spare mat-io's slow import
            return _plain(np.atleast_2d(node[()]).T)
    matio = import_extra("matio", "wisc")
    with memory_for(n_bytes), warnings.catch_warnings(action="ignore"):
        try:
            found = matio.load_from_mat(path, variable_names=[name], raw_data=True, spmatrix=False)
        except ValueError as error:
            if isinstance(error.__cause__, NotImplementedError):
                raise Unreadable(str(error.__cause__)) from None
            raise
    return _plain(found[name])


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
        start = file.read(132)  # the header, and the type of the first element
    if start[126:128] not in (b"IM", b"MI"):
        raise ValueError(f"{path} is not a MATLAB file of version 5 or later. Save it with -v7 or -v7.3.")
    try:
        if start[124:128] in (b"\0\2IM", b"\2\0MI"):
            return read_in_worker(_read_v73, path, name)
        return read_in_worker(_read_v5, path, name, start)
    except Unreadable as reason:
        raise ValueError(f"{path}: {reason}.") from None
    except ImportError:
        raise
    except Exception as error:  # zlib, SciPy and HDF5 raise a dozen kinds for damaged bytes
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"{path} is damaged, or holds a value that the reader does not know ({cause}).") from None


def _as_stored(value: Any) -> Any:
    """MATLAB's usual types: doubles, logicals, characters and structs, with vectors as columns."""
    if isinstance(value, dict):
        return {key: _as_stored(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        rows = [tuple(_as_stored(record[key]) for key in value[0]) for record in value]
        return np.array(rows, dtype=[(key, object) for key in value[0]])[:, None]
    array = np.asarray(value)
    if array.dtype.kind == "U":  # each string is a row of characters
        return np.atleast_1d(array)
    if array.dtype.kind != "b":
        array = array.astype(float, copy=False)
    return array if array.ndim == 2 else array.reshape(-1, 1)


def _bytes_in(value: Any) -> int:
    if isinstance(value, dict):
        return _TAG_BYTES + sum(map(_bytes_in, value.values()))
    if value.dtype.names:
        return _TAG_BYTES + sum(_bytes_in(item) for record in value.flat for item in record)
    return _TAG_BYTES + value.nbytes


def write_records(path: Path, name: str, records: list[dict[str, Any]]) -> None:
    """Write dicts with the same keys as a column struct array: in v7, or v7.3 if too large for that."""
    from scipy.io import savemat

    variables = {name: _as_stored(records)}
    if _bytes_in(variables[name]) > _V5_BYTES:
        import_extra("matio", "wisc").save_to_mat(path, variables, version="v7.3")
    else:
        savemat(path, variables, do_compression=True, long_field_names=True)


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
