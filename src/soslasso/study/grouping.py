"""Labels as numbers, and groups of rows, which are given as one number for each row."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence, Sized

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from soslasso.formats.labels import label_key
from soslasso.runtime.text import natural_order


class Vocabulary:
    """The labels of all the subjects, sorted, with one spelling for each."""

    def __init__(self, labels: Iterable[str], keep_case: bool) -> None:
        self._key = functools.partial(label_key, keep_case=keep_case)
        spellings: dict[str, str] = {}
        for label in filter(None, dict.fromkeys(map(str, labels))):
            spellings.setdefault(self._key(label), label)
        try:
            keys = sorted(spellings, key=lambda key: float(spellings[key]))
        except ValueError:
            keys = sorted(spellings, key=natural_order)
        self.names = [spellings[key] for key in keys]
        self._index = {key: index for index, key in enumerate(keys)}

    def codes(self, labels: Sequence[str] | np.ndarray) -> np.ndarray:
        """Each label's place in `names`, or -1."""
        distinct, inverse = np.unique(labels, return_inverse=True)
        return np.array([self._index.get(self._key(label), -1) for label in distinct.tolist()])[inverse]


def codes(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of some columns' values from 0."""
    combined = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        distinct, numbered = np.unique(column, return_inverse=True)
        combined = np.unique(combined * len(distinct) + numbered, return_inverse=True)[1]
    return combined


def first_rows(groups: np.ndarray) -> np.ndarray:
    """The first row of each group."""
    return np.unique(groups, return_index=True)[1]


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean of each group's rows."""
    shares = 1 / np.bincount(groups)[groups]
    return sparse.csr_array((shares, (groups, np.arange(len(groups))))) @ values


def is_split(groups: np.ndarray, by: np.ndarray) -> np.ndarray:
    """For each row, whether its group holds more than one value of `by`."""
    return np.bincount(groups[first_rows(codes(groups, by))])[groups] > 1


def joined(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each row, all the labels that its group holds, as "a+b"."""
    held = defaultdict(set)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        held[group].add(label)
    return np.array(["+".join(sorted(held[group] - {""})) for group in range(groups.max() + 1)])[groups]


def linked(groups: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Join the groups that share a value of `by`, directly or through others. They keep their order."""
    groups, by = codes(groups), codes(by)
    n_groups = groups.max() + 1
    n_nodes = n_groups + by.max() + 1
    edges = sparse.coo_array((np.ones(len(groups)), (groups, n_groups + by)), shape=(n_nodes, n_nodes))
    return connected_components(edges, directed=False)[1][groups].astype(np.int64)


def split_like(values: np.ndarray, parts: Sequence[Sized]) -> list[np.ndarray]:
    """Cut values that lie end to end into pieces as long as these."""
    return np.split(values, np.cumsum([len(part) for part in parts])[:-1])
