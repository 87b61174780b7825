"""WISC_MVPA's ready-made sets (`sosgroups`)."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import numpy as np

from ..sets import Sets
from .matlab import read_variable


def read_set_file(path: str | PathLike[str], task_sizes: Sequence[int]) -> Sets:
    """Read `G`, a sets-by-subjects cell array of one-based indices into each subject's filtered columns.

    Sets that are empty in every subject are dropped, and a column in no set forms one of its own.
    """
    cells = read_variable(path, "G")
    if not isinstance(cells, np.ndarray) or cells.dtype != object or cells.ndim != 2:
        raise ValueError(f"{path}: G must be a cell array, with a row per set and a column per subject.")
    if cells.shape[1] != len(task_sizes):
        raise ValueError(f"{path}: G has columns for {cells.shape[1]} subjects, but there are {len(task_sizes)}.")
    starts = np.cumsum([0, *task_sizes]).tolist()
    lists = {}
    for row, parts in enumerate(cells, start=1):
        members = []
        for task, part in enumerate(parts):
            place = f"{path}: G{{{row},{task + 1}}}"
            if not isinstance(part, np.ndarray) or (part.size and part.dtype.kind not in "iuf"):
                raise ValueError(f"{place} must be a vector of column numbers.")
            if part.size == 0:
                continue
            valid = (part >= 1) & (part <= task_sizes[task]) & (part == np.floor(part))
            if not valid.all():
                raise ValueError(
                    f"{place} holds {part[~valid][0]}, but after filtering that subject's columns are "
                    f"1 to {task_sizes[task]}."
                )
            members.append(part.ravel().astype(np.int64) + (starts[task] - 1))
        if members:
            lists[row] = np.concatenate(members)
    if not lists:
        raise ValueError(f"{path}: every set in G is empty.")
    return replace(Sets.from_lists(lists, starts[-1]), task_sizes=tuple(task_sizes))
