"""Groups of rows, given as one number for each row."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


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


def is_split(groups: np.ndarray, by: np.ndarray) -> np.ndarray:
    """For each row, whether its group holds more than one value of `by`."""
    return np.bincount(groups[first_rows(codes(groups, by))])[groups] > 1


def linked(groups: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Join the groups that share a value of `by`, directly or through others. They keep their order."""
    groups, by = codes(groups), codes(by)
    n_groups = groups.max() + 1
    n_nodes = n_groups + by.max() + 1
    edges = sparse.coo_array((np.ones(len(groups)), (groups, n_groups + by)), shape=(n_nodes, n_nodes))
    return connected_components(edges, directed=False)[1][groups].astype(np.int64)
