"""The v5 to v7 MAT format: a stream of tagged elements, each variable perhaps compressed.

SciPy's compiled reader trusts the tags, so that one damaged byte can crash the interpreter.
"""

import math
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from .matlab_values import MAX_ITEMS, cell_array, check_size, choose_variable, dense, text

_STORED = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_STORED |= {16: "u1", 17: "u2", 18: "u4"}  # Unicode
_NUMERIC = dict(enumerate(["f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=6))
_MATRIX, _COMPRESSED, _UTF8 = 14, 15, 16
_CELL, _STRUCT, _CHAR, _SPARSE, _OPAQUE = 1, 2, 4, 5, 17
_LOGICAL, _COMPLEX = 0x200, 0x800
_HEADER_BYTES, _ENOUGH_FOR_A_NAME = 128, 4096


class _Stream:
    def __init__(self, data: memoryview, byte_order: str) -> None:
        self.data, self.byte_order, self.at, self.items = data, byte_order, 0, 0

    def take(self, size: int) -> memoryview:
        if self.at + size > len(self.data):
            raise EOFError("it ends too early")
        self.at += size
        return self.data[self.at - size : self.at]

    def tag(self) -> tuple[int, int]:
        return struct.unpack(self.byte_order + "II", self.take(8))

    def element(self) -> tuple[int, memoryview]:
        kind, size = self.tag()
        if kind >> 16:  # up to four bytes share the tag
            kind, data = kind & 0xFFFF, self.data[self.at - 4 : self.at][: kind >> 16]
        else:
            data = self.take(size)
            self.at += -size % 8
        if kind not in _STORED:
            raise ValueError(f"there is no element of type {kind}")
        return kind, data

    def numbers(self) -> np.ndarray:
        kind, data = self.element()
        return np.frombuffer(data, self.byte_order + _STORED[kind])

    def heading(self) -> tuple[int, tuple[int, ...], str]:
        flags = int(self.numbers()[0])
        shape = np.ones(2, int) if flags & 0xFF == _OPAQUE else self.numbers()
        if shape.dtype.kind == "f" or not 2 <= len(shape) <= 32 or shape.min() < 0:
            raise ValueError("an array has an impossible shape")
        return flags, tuple(shape.tolist()), self.numbers().tobytes().decode("latin-1")

    def count_items(self, count: int) -> range:
        self.items += count
        check_size(self.items, MAX_ITEMS)
        return range(count)

    def records(self, count: int) -> list[dict[str, Any]]:
        width, packed = int(self.numbers()[0]), self.numbers().tobytes()
        names = [packed[at : at + width].split(b"\0")[0].decode() for at in range(0, len(packed), width or 1)]
        self.count_items(count * max(len(names), 1))
        return [{name: self.value() for name in names} for _ in range(count)]

    def characters(self, shape: tuple[int, ...]) -> str | np.ndarray:
        kind, data = self.element()
        units = np.frombuffer(data, self.byte_order + _STORED[kind])
        if kind == _UTF8:
            units = np.frombuffer(bytes(data).decode().encode("utf-16-le"), "<u2")
        return text(units.reshape(shape, order="F") if units.size == math.prod(shape) else units)

    def value(self) -> Any:
        kind, size = self.tag()
        if kind != _MATRIX:
            raise ValueError(f"an array was expected, not an element of type {kind}")
        if size == 0:
            return np.zeros((0, 0))
        end = self.at + size
        flags, shape, _ = self.heading()
        kind = 0 if flags & _COMPLEX else flags & 0xFF
        if kind in _NUMERIC:  # whole numbers are stored in the smallest type that holds them
            return self.numbers().astype(bool if flags & _LOGICAL else _NUMERIC[kind]).reshape(shape, order="F")
        if kind == _SPARSE:
            rows, starts = self.numbers().astype(int), self.numbers().astype(int)
            if flags & _LOGICAL:  # the values are all true, and their tag may name the wrong type
                self.element()
            values = np.ones(len(rows), bool) if flags & _LOGICAL else self.numbers().astype(float)
            return dense(values, rows, starts, shape)
        if kind == _CHAR:
            return self.characters(shape)
        if kind == _CELL:
            return cell_array([self.value() for _ in self.count_items(math.prod(shape))], shape)
        if kind == _STRUCT:
            return self.records(math.prod(shape))
        self.take(max(end - self.at, 0))
        return None


def _inflate(packed: memoryview, byte_order: str, whole: bool) -> memoryview:
    start = memoryview(zlib.decompressobj().decompress(packed[:_ENOUGH_FOR_A_NAME], _ENOUGH_FOR_A_NAME))
    if not whole:
        return start
    inflater = zlib.decompressobj()
    data = inflater.decompress(packed, _Stream(start, byte_order).tag()[1] + 16)
    if not inflater.eof:  # zlib compares the checksum only on reaching the end
        raise ValueError("its compressed data are not of the stated length")
    return memoryview(data)


def read_v5(path: Path, name: str | None, byte_order: str) -> Any:
    """Read one variable, and no more of the others than their names."""
    file = _Stream(np.memmap(path, mode="r").data[_HEADER_BYTES:], byte_order)
    variables: dict[str, tuple[bool, memoryview]] = {}

    def open_variable(compressed: bool, data: memoryview, whole: bool) -> _Stream:
        return _Stream(_inflate(data, byte_order, whole) if compressed else data, byte_order)

    while file.at < len(file.data) and name not in variables:
        start = file.at
        kind, size = file.tag()
        body = file.take(size)
        variable = (True, body) if kind == _COMPRESSED else (False, file.data[start : file.at])
        stream = open_variable(*variable, whole=False)
        stream.tag()
        if found := stream.heading()[2]:  # the nameless one is MATLAB's own
            variables[found] = variable
    return open_variable(*variables[choose_variable(list(variables), name)], whole=True).value()
