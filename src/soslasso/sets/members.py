"""Steps that the constructors share, on sets held as (indptr, indices)."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

Members = tuple[np.ndarray, np.ndarray]

MAX_FEATURES = 10**9
MAX_MEMBERSHIPS = 5 * 10**8


def is_nested(items: Any) -> bool:
    """Whether this is a list with one array for each task. Tuples inside it are labels, not arrays."""
    return (
        isinstance(items, list | tuple)
        and len(items) > 0
        and all(isinstance(item, list | range) or getattr(item, "ndim", 0) > 0 for item in items)
    )


def pointers(sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of these runs starts when they are laid end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def from_pairs(owners: np.ndarray, features: np.ndarray, n_sets: int, n_features: int) -> Members:
    """Gather (set, feature) pairs by a counting sort, merging repeats."""
    from scipy.sparse import coo_array

    table = coo_array((np.ones(len(owners), bool), (owners, features)), shape=(n_sets, n_features)).tocsr()
    return table.indptr, table.indices


def uncovered(indices: np.ndarray, n_features: int) -> np.ndarray:
    """The features that are in no set."""
    covered = np.zeros(n_features, bool)
    covered[indices] = True
    return np.flatnonzero(~covered)


def cover(members: Members, n_features: int) -> tuple[Members, np.ndarray]:
    """Append a set for each feature that is in none. Also return those features."""
    indptr, indices = members
    alone = uncovered(indices, n_features)
    indptr = np.concatenate([indptr, indptr[-1] + np.arange(1, len(alone) + 1)])
    return (indptr, np.concatenate([indices, alone])), alone


def lone_names(alone: np.ndarray) -> list[Hashable]:
    """Names for the sets that `cover` appended."""
    return [f"feature {feature}" for feature in alone.tolist()]


def check_feature_count(n_features: Any) -> int:
    """Return the count as a plain integer."""
    if not isinstance(n_features, int | np.integer) or not 1 <= n_features <= MAX_FEATURES:
        raise ValueError(f"n_features must be a whole number from 1 to {MAX_FEATURES:,}, not {n_features!r}.")
    return int(n_features)


def from_index_lists(lists: Sequence[Any], n_features: int, names: Sequence[Hashable] | None) -> Members:
    """Check the caller's lists of indices and gather them."""

    def place(position: int) -> str:
        return f"Set {position}" + (f" ({names[position]!r})" if names is not None else "")

    arrays = []
    for position, members in enumerate(lists):
        if isinstance(members, range) and len(members) > n_features:
            raise ValueError(f"{place(position)} has more indices than the {n_features:,} features.")
        try:
            array = np.asarray(sorted(members) if isinstance(members, set | frozenset) else members)
        except (TypeError, ValueError):
            array = np.asarray(None)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iuf"):
            raise ValueError(
                f"{place(position)} must be a flat list of feature indices. "
                "For a mask use np.flatnonzero(mask); for one label per feature, Sets.from_labels."
            )
        if array.size == 0:
            raise ValueError(f"{place(position)} is empty.")
        arrays.append(array)
    indptr = pointers([len(array) for array in arrays])
    if indptr[-1] > MAX_MEMBERSHIPS:
        raise ValueError(f"The sets have {indptr[-1]:,} memberships; the limit is {MAX_MEMBERSHIPS:,}.")
    indices = np.concatenate(arrays) if arrays else np.zeros(0, np.int64)
    wrong = np.flatnonzero(~((indices >= 0) & (indices < n_features) & (indices == np.floor(indices))))
    if wrong.size:
        position = int(np.searchsorted(indptr, wrong[0], side="right")) - 1
        entry = wrong[0] - indptr[position]
        raise ValueError(
            f"{place(position)} has index {arrays[position][entry]} at position {entry}, "
            f"but the features are numbered from 0 to {n_features - 1}."
        )
    owners = np.repeat(np.arange(len(arrays)), np.diff(indptr))
    return from_pairs(owners, indices.astype(np.int64, copy=False), len(arrays), n_features)
