"""The toolbox's ways of scaling columns."""

import numpy as np

from soslasso.runtime.compiling import exact_kernel


@exact_kernel
def _scale(
    columns: np.ndarray, rows: np.ndarray, centre: bool, by_deviation: bool, by_norm: bool, out: np.ndarray
) -> None:
    for j in range(len(columns)):
        column = columns[j]
        # Measured from one of its values, a constant column has a spread of exactly zero.
        first, total, spread = np.float64(column[rows[0]]), 0.0, 0.0
        for i in rows:
            total += column[i] - first
        mean = first + total / len(rows)
        for i in rows:
            spread += (column[i] - mean) ** 2
        factor = 1.0
        if spread == 0:
            factor = 0.0
        elif by_deviation:
            factor = np.sqrt((len(rows) - 1) / spread)
        elif by_norm:
            factor = 1 / np.sqrt(spread + len(rows) * mean**2)
        shift = mean if centre else 0.0
        for i in range(len(column)):
            out[j, i] = (column[i] - shift) * factor


def normalize(X: np.ndarray, method: str, rows: np.ndarray) -> np.ndarray:
    """Scale each column by its statistics over `rows`. One that is constant there becomes zeros."""
    if method == "none":
        return X
    columns = np.ascontiguousarray(X.T)
    out = np.empty_like(columns)
    _scale(columns, rows, method != "stdev", method in ("zscore", "stdev"), method == "2norm", out)
    return out.T
