"""Products of X with sparse coefficients."""

from typing import Any

import numpy as np
from scipy import sparse

from soslasso.runtime.arrays import Floats, spell

_BLOCK = 1 << 18


def _refuse_non_finite(X: Any, name: str) -> None:
    values = X.data if sparse.issparse(X) else X
    with np.errstate(over="ignore", invalid="ignore"):
        if values.dtype.kind != "f" or np.isfinite(values.sum()) or np.isfinite(values).all():
            return
    if sparse.issparse(X):
        X = X.tocoo()
        at = np.isfinite(X.data).argmin()
        row, column, value = X.row[at], X.col[at], X.data[at]
    else:
        row, column = np.unravel_index(np.isfinite(X).argmin(), X.shape)
        value = X[row, column]
    raise ValueError(f"{name} contains {spell(value)} at row {row}, column {column}; every value must be finite.")


def linear_predictor(X: Any, coef: sparse.csr_array, name: str) -> Floats:
    """X @ coef.T in float64, through only the columns that have a coefficient."""
    X = X.tocsr() if sparse.issparse(X) and X.format != "csc" else X
    _refuse_non_finite(X, name)
    in_use = np.zeros(coef.shape[1], bool)
    in_use[coef.indices] = True
    used = in_use.nonzero()[0]
    weights = np.zeros((len(used), coef.shape[0]))
    weights[used.searchsorted(coef.indices), np.arange(coef.shape[0]).repeat(np.diff(coef.indptr))] = coef.data
    if sparse.issparse(X):
        return X[:, used] @ weights
    out, height = np.empty((len(X), coef.shape[0])), max(16, _BLOCK // max(len(used), 1))
    for top in range(0, len(X), height):
        out[top : top + height] = X[top : top + height, used] @ weights
    return out
