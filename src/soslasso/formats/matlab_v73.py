"""The v7.3 MAT format: HDF5 with reversed axes, and MATLAB's types in attributes."""

from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.extras import import_extra
from .matlab_values import MAX_ITEMS, MAX_NUMBERS, cell_array, check_size, choose_variable, dense, text

_BEST_COMPRESSION = 2000  # zlib reaches about 1,030
_NUMERIC = {"double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


class _Reader:
    """Follows v7.3's references, within one file and a budget of items."""

    def __init__(self) -> None:
        self.items = 0

    def member(self, group: Any, name: str) -> Any:
        if type(group.get(name, getlink=True)).__name__ != "HardLink":
            raise ValueError(f"{name!r} is missing, or is a link")
        return group[name]

    def array(self, node: Any) -> np.ndarray:
        if node.external or node.is_virtual:
            raise ValueError("its data lie in another file")
        check_size(node.size, MAX_NUMBERS)
        if node.nbytes > _BEST_COMPRESSION * node.id.get_storage_size() + 2**20:
            raise ValueError("an array is far larger than what is stored of it")  # HDF5 would fill it with zeros
        return np.atleast_2d(node[()]).T

    def referenced(self, node: Any) -> np.ndarray:
        self.items += node.size
        check_size(self.items, MAX_ITEMS)
        references = self.array(node)
        return cell_array([self.value(node.file[item]) for item in references.ravel("F")], references.shape)

    def struct(self, group: Any) -> list[dict[str, Any]]:
        nodes = {name: self.member(group, name) for name in group}
        # Only the fields of a struct array are bare references, with no class of their own.
        if all("MATLAB_class" in node.attrs for node in nodes.values()):
            return [{name: self.value(node) for name, node in nodes.items()}]
        columns = [self.referenced(node).ravel("F") for node in nodes.values()]
        return [dict(zip(nodes, values, strict=True)) for values in zip(*columns, strict=True)]

    def sparse(self, group: Any) -> np.ndarray:
        data, rows, starts = (
            self.array(self.member(group, name)).ravel() if name in group else np.zeros(0)
            for name in ("data", "ir", "jc")
        )
        shape = int(group.attrs["MATLAB_sparse"]), len(starts) - 1
        return dense(data, rows.astype(int), starts.astype(int), shape)

    def value(self, node: Any) -> Any:
        kind = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
        if node.attrs.get("MATLAB_empty", 0):
            return {"char": "", "struct": [], "cell": cell_array([], (0, 0))}.get(kind, np.zeros((0, 0)))
        if kind == "struct":
            return self.struct(node)
        if kind == "cell":
            return self.referenced(node)
        if kind == "char":
            return text(self.array(node))
        if kind not in _NUMERIC:
            return None
        array = self.sparse(node) if "MATLAB_sparse" in node.attrs else self.array(node)
        if array.dtype.kind not in "biuf":
            return None
        return array.astype(bool) if kind == "logical" else array


def read_v73(path: Path, name: str | None) -> Any:
    """Read one variable."""
    h5py = import_extra("h5py", "wisc")
    with h5py.File(path, "r", locking=False) as file:
        reader = _Reader()
        name = choose_variable([key for key in file if not key.startswith("#")], name)
        return reader.value(reader.member(file, name))


def _describe(node: Any, kind: str, fields: Any = ()) -> None:
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    if fields:
        names = cell_array([np.frombuffer(field.encode(), "S1") for field in fields], (len(fields),))
        node.attrs.create("MATLAB_fields", names, dtype=import_extra("h5py", "wisc").vlen_dtype(np.dtype("S1")))


def _write_value(group: Any, name: str, value: Any) -> Any:
    if isinstance(value, dict):
        node = group.create_group(name)
        _describe(node, "struct", value)
        for key, item in value.items():
            _write_value(node, key, item)
        return node
    kind = {"U": "char", "b": "logical", "f": "double"}[value.dtype.kind]
    if value.size == 0:
        node = group.create_dataset(name, data=np.array(value.shape, np.uint64))
        node.attrs["MATLAB_empty"] = np.uint8(1)
    else:
        stored = value.view(np.uint32).astype(np.uint16) if kind == "char" else value
        stored = stored.view(np.uint8) if kind == "logical" else stored
        node = group.create_dataset(name, data=stored.T, compression="gzip" if value.size > 1024 else None)
        if kind != "double":
            node.attrs["MATLAB_int_decode"] = np.int32(stored.itemsize)
    _describe(node, kind)
    return node


def write_v73(path: Path, name: str, records: list[dict[str, Any]]) -> None:
    """Write a column struct array whose values are dicts, or matrices of doubles, logicals or characters."""
    h5py = import_extra("h5py", "wisc")
    with h5py.File(path, "w", userblock_size=512, locking=False) as file:
        store = file.create_group("#refs#")
        if len(records) == 1:
            _write_value(file, name, records[0])
        else:
            variable = file.create_group(name)
            _describe(variable, "struct", records[0])
            for key in records[0]:
                links = [_write_value(store, f"{key}{at}", record[key]).ref for at, record in enumerate(records)]
                variable.create_dataset(key, data=[links], dtype=h5py.ref_dtype)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file, Platform: soslasso, HDF5 schema 1.00 .".ljust(116))
        stream.write(bytes(8) + b"\0\2IM")
