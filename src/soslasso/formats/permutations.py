"""WISC_MVPA's permutation files."""

from os import PathLike

import numpy as np

from .matlab import by_subject, read_variable


def read_permutations(path: str | PathLike[str], variable: str | None = None) -> dict[str, np.ndarray]:
    """Read each subject's orders of its unfiltered rows.

    Returns
    -------
    dict
        From the subject's id, as text, to zero-based orders, one to a row. Pass them to `restrict_orders`.
    """
    orders = {}
    for subject, record in by_subject(read_variable(path, variable), f"{path}: {variable or 'its variable'}").items():
        index, place = record.get("permutation_index"), f"{path}, subject {subject}"
        if not isinstance(index, np.ndarray) or index.dtype.kind not in "iuf" or index.ndim != 2 or not index.size:
            raise ValueError(f"{place}: permutation_index must be a matrix with one permutation to a column.")
        wrong = np.flatnonzero((np.sort(index.T) != np.arange(1, len(index) + 1)).any(axis=1))
        if wrong.size:
            raise ValueError(f"{place}: column {wrong[0] + 1} is not a permutation of 1 to {len(index)}.")
        orders[subject] = np.ascontiguousarray(index.T, dtype=np.int64) - 1
    return orders


def restrict_orders(orders: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Turn orders of all the rows into orders of the kept ones: `y[keep][order]` is a permuted target.

    Orders that are shorter than `keep` apply to each successive block of that many rows.
    """
    count, length = orders.shape
    if len(keep) % length:
        raise ValueError(f"the permutations have {length} rows, which do not fit data with {len(keep)} rows")
    full = (orders[:, None, :] + np.arange(0, len(keep), length)[:, None]).reshape(count, len(keep))
    return (np.cumsum(keep) - 1)[full[keep[full]]].reshape(count, np.count_nonzero(keep))
