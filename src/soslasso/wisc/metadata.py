"""The parts of one subject's element of the metadata."""

from typing import Any

import numpy as np

from soslasso.formats.matlab import as_identifier

_ROWS, _COLUMNS = "1", "2"


def labelled(record: dict[str, Any], field: str, key: str = "label") -> list[tuple[str, dict[str, Any]]]:
    """The elements of one of a subject's struct arrays, each with its name."""
    entries = record.get(field)
    return [(as_identifier(entry.get(key)) or "", entry) for entry in entries] if isinstance(entries, list) else []


def named(record: dict[str, Any], field: str, name: str, key: str = "label") -> list[dict[str, Any]]:
    entries = labelled(record, field, key)
    if matches := [entry for label, entry in entries if label == name]:
        return matches
    choices = ", ".join(repr(label) for label, _ in entries) or "none"
    raise ValueError(f"{field} has no {key} {name!r}; it has {choices}")


def as_table(value: Any, length: int, what: str, axis: str) -> np.ndarray:
    """Numbers with one row for each row or column of the data. A vector may lie either way."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or value.ndim != 2:
        raise ValueError(f"{what} must be a vector or matrix of numbers")
    if len(value) == 1 and length > 1:
        value = value.T
    if len(value) != length or value.size == 0:
        raise ValueError(f"{what} is {value.shape[0]} x {value.shape[1]}, but the data have {length} {axis}")
    return value


def as_vector(value: Any, length: int, what: str, axis: str = "rows") -> np.ndarray:
    table = as_table(value, length, what, axis)
    if table.shape[1] != 1:
        raise ValueError(f"{what} must be a vector, but has {table.shape[1]} columns")
    return table[:, 0]


def filter_masks(
    names: list[list[str]], record: dict[str, Any], shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns that pass all these filters. Those in one inner list are alternatives."""
    keep = {_ROWS: np.ones(shape[0], bool), _COLUMNS: np.ones(shape[1], bool)}
    for alternatives in filter(None, names):
        passing: dict[str, list[np.ndarray]] = {}
        for name in alternatives:
            entries = named(record, "filters", name)
            dimension = as_identifier(entries[0].get("dimension"))
            if len(entries) > 1 or dimension not in keep:
                raise ValueError(f"filter {name!r} must appear once, with dimension 1 or 2")
            axis = "rows" if dimension == _ROWS else "columns"
            values = as_vector(entries[0].get("filter"), len(keep[dimension]), f"filter {name!r}", axis)
            if not np.isin(values, (0, 1)).all():
                raise ValueError(f"filter {name!r} must be true or false throughout")
            passing.setdefault(dimension, []).append(values == 1)
        if len(passing) > 1:
            raise ValueError(f"the alternatives {alternatives} mix a filter of rows with one of columns")
        for dimension, masks in passing.items():
            keep[dimension] &= np.any(masks, axis=0)
    return keep[_ROWS], keep[_COLUMNS]
