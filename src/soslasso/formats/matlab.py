"""Variables from MATLAB files, which come out alike from v5 and v7.3.

Numbers and logicals are arrays of MATLAB's shape, text is `str`, a struct array is a list of dicts and a
cell array is an array of objects. Anything else (a `string`, a table, a function handle) is None.
"""

import math
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

MAX_ELEMENTS = 2 * 10**9
MAX_ITEMS = 5 * 10**6  # cells and struct fields
_NUMERIC = {"double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


class _Refusal(ValueError):
    """Ours, as opposed to a library's complaint about the bytes."""


def _choose(path: Path, names: list[str], name: str | None) -> str:
    if name is None and len(names) == 1:
        return names[0]
    if name not in names:
        wanted = "say which variable to read" if name is None else f"there is no variable {name!r}"
        raise _Refusal(f"{path}: {wanted}. It holds {', '.join(names[:20]) or 'none'}.")
    return name


def _check_size(path: Path, count: int, limit: int) -> None:
    if count > limit:
        raise _Refusal(f"{path} declares an array of {count:,} entries; the limit is {limit:,}.")


def _cells(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape, order="F")


def _text(rows: list[str]) -> str | np.ndarray:
    return "".join(rows) if len(rows) <= 1 else _cells([row.rstrip() for row in rows], (len(rows), 1))


def _from_v5(value: Any) -> Any:
    if hasattr(value, "toarray"):
        return _densify(value)
    if type(value) is not np.ndarray:
        return None
    if value.dtype.names is not None:
        return [{key: _from_v5(item[key]) for key in value.dtype.names} for item in value.ravel("F")]
    if value.dtype.kind == "O":
        return _cells([_from_v5(item) for item in value.ravel("F")], value.shape)
    if value.dtype.kind == "U":
        return _text(value.ravel().tolist())
    return value if value.dtype.kind in "biuf" else None


def _densify(matrix: Any) -> np.ndarray:
    if math.prod(matrix.shape) > MAX_ELEMENTS:
        raise ValueError(
            f"a sparse matrix of shape {matrix.shape} is past the limit of {MAX_ELEMENTS:,} entries"
        )
    matrix.check_format()  # toarray trusts the indices
    return matrix.toarray()


def _read_v5(path: Path, name: str | None) -> Any:
    from scipy.io import loadmat, whosmat

    with path.open("rb") as file:
        found = {key: (shape, kind) for key, shape, kind in whosmat(file) if not key.startswith("__")}
        name = _choose(path, list(found), name)
        shape, kind = found[name]
        _check_size(path, math.prod(shape), MAX_ITEMS if kind in ("cell", "struct") else MAX_ELEMENTS)
        return _from_v5(loadmat(file, variable_names=[name], mat_dtype=True, spmatrix=False)[name])


class _Hdf5Reader:
    """Follows v7.3's references, within one file and a budget of items."""

    def __init__(self, path: Path) -> None:
        self.path, self.items = path, 0

    def member(self, group: Any, name: str) -> Any:
        if type(group.get(name, getlink=True)).__name__ != "HardLink":
            raise ValueError(f"{name!r} is missing, or is a link")
        return group[name]

    def array(self, node: Any) -> np.ndarray:
        if node.external or node.is_virtual:
            raise ValueError("its data lie in another file")
        _check_size(self.path, node.size, MAX_ITEMS if node.dtype.kind == "O" else MAX_ELEMENTS)
        return np.atleast_2d(node[()]).T

    def referenced(self, node: Any) -> np.ndarray:
        references = self.array(node)
        self.items += references.size
        _check_size(self.path, self.items, MAX_ITEMS)
        return _cells([self.value(node.file[item]) for item in references.ravel("F")], references.shape)

    def struct(self, group: Any) -> list[dict[str, Any]]:
        nodes = {name: self.member(group, name) for name in group}
        # Only the fields of a struct array are bare references, with no class of their own.
        if all("MATLAB_class" in node.attrs for node in nodes.values()):
            return [{name: self.value(node) for name, node in nodes.items()}]
        columns = [self.referenced(node).ravel("F") for node in nodes.values()]
        return [dict(zip(nodes, values, strict=True)) for values in zip(*columns, strict=True)]

    def sparse(self, group: Any) -> np.ndarray:
        from scipy.sparse import csc_array

        data, rows, starts = (
            self.array(self.member(group, name)).ravel() if name in group else np.zeros(0, int)
            for name in ("data", "ir", "jc")
        )
        shape = int(group.attrs["MATLAB_sparse"]), len(starts) - 1
        return _densify(csc_array((data, rows.astype(np.int64), starts.astype(np.int64)), shape=shape))

    def value(self, node: Any) -> Any:
        kind = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
        if node.attrs.get("MATLAB_empty", 0):
            return {"char": "", "struct": [], "cell": _cells([], (0, 0))}.get(kind, np.zeros((0, 0)))
        if kind == "struct":
            return self.struct(node)
        if kind == "cell":
            return self.referenced(node)
        if kind == "char":
            return _text([row.astype("<u2").tobytes().decode("utf-16-le") for row in self.array(node)])
        if kind not in _NUMERIC:
            return None
        array = self.sparse(node) if "MATLAB_sparse" in node.attrs else self.array(node)
        if array.dtype.kind not in "biuf":
            return None
        return array.astype(bool) if kind == "logical" else array


def _read_v73(path: Path, name: str | None) -> Any:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        reader = _Hdf5Reader(path)
        name = _choose(path, [key for key in file if not key.startswith("#")], name)
        return reader.value(reader.member(file, name))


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
    is_hdf5 = header[124:] in (b"\0\2IM", b"\2\0MI")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", np.exceptions.ComplexWarning)
            return (_read_v73 if is_hdf5 else _read_v5)(path, name)
    except (_Refusal, ImportError):
        raise
    except Exception as error:  # the libraries raise a dozen kinds for damaged bytes
        raise ValueError(f"{path} is damaged or unreadable ({type(error).__name__}: {error}).") from None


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
