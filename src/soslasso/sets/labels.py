"""Disjoint sets from one label per feature."""

import contextlib
import itertools
from collections.abc import Hashable, Mapping, Set
from typing import Any

import numpy as np

from .members import Members, from_pairs


def _flat(labels: Any, place: str) -> Any:
    """A plain array where NumPy keeps the labels distinct, and otherwise a list of them."""
    if isinstance(labels, str | bytes | Mapping | Set) or not hasattr(labels, "__len__"):
        raise ValueError(f"{place} must be a sequence with one label per feature, not {type(labels).__name__}.")
    if getattr(labels, "ndim", 1) != 1:
        raise ValueError(f"{place} must be a vector, but has shape {labels.shape}. For tasks, pass a list of arrays.")
    if len(labels) == 0:
        raise ValueError(f"{place} is empty.")
    dtype = getattr(labels, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and not np.ma.isMaskedArray(labels):
        return np.asarray(labels)
    return labels.tolist() if hasattr(labels, "tolist") else labels


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA has no truth value
        return True


def _code_numbers(labels: np.ndarray) -> tuple[np.ndarray, list[Hashable]]:
    distinct, codes = np.unique(labels, return_inverse=True)
    codes[labels != labels] = -1
    return codes, distinct[distinct == distinct].tolist()


def _code_objects(labels: list[Any]) -> tuple[np.ndarray, list[Hashable]]:
    try:
        code_of = dict.fromkeys(labels, -1)
    except TypeError as error:
        raise ValueError(
            f"labels must be numbers, text or tuples ({error}). For lists of indices use Sets.from_lists."
        ) from None
    distinct = [label for label in code_of if not _is_missing(label)]
    with contextlib.suppress(TypeError):  # labels of mixed kinds stay in order of appearance
        distinct = sorted(distinct)
    code_of.update(zip(distinct, itertools.count()))
    return np.fromiter(map(code_of.__getitem__, labels), np.int64, len(labels)), distinct


def group_by_label(tasks: list[Any], nested: bool) -> tuple[Members, list[Hashable], list[int]]:
    """Return the sets, their labels and the tasks' sizes. Features without a label are in no set."""
    tasks = [_flat(labels, f"labels[{task}]" if nested else "labels") for task, labels in enumerate(tasks)]
    if all(isinstance(labels, np.ndarray) for labels in tasks) and len({t.dtype for t in tasks}) == 1:
        codes, names = _code_numbers(np.concatenate(tasks))
    else:
        plain = (labels.tolist() if isinstance(labels, np.ndarray) else labels for labels in tasks)
        codes, names = _code_objects(list(itertools.chain.from_iterable(plain)))
    labelled = np.flatnonzero(codes >= 0)
    return from_pairs(codes[labelled], labelled, len(names), len(codes)), names, [len(task) for task in tasks]
