"""How many of some columns are independent, so that constant and duplicate ones count for nothing."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

_MOST_COLUMNS = 4000  # more are taken to be independent, since the test would cost more than the fit
_DEPENDENT = 1e-11  # of a column's square that the others leave unexplained


class ColumnRank:
    """Called with a mask of columns, all of which are in the mask `among`. It centres them if `centre`."""

    def __init__(self, X: Any, among: np.ndarray, centre: bool) -> None:
        self._X, self._among, self._centre = X, among, centre

    @cached_property
    def _correlations(self) -> np.ndarray | None:
        """None where the columns are all independent, or are too many to test."""
        if not 0 < self._among.sum() <= _MOST_COLUMNS:
            return None
        X = self._X.tocsc() if sparse.issparse(self._X) else self._X
        correlations = _correlations(X[:, self._among].astype(float), self._centre)
        return None if _rank(correlations) == len(correlations) else correlations

    def __call__(self, used: np.ndarray) -> int:
        if self._correlations is None or not used.any():
            return int(used.sum())
        return _rank(self._correlations[np.ix_(used[self._among], used[self._among])])


def _correlations(X: Any, centre: bool) -> np.ndarray:
    if centre and not sparse.issparse(X):
        X -= X[0].copy()  # a constant column becomes exactly zero, and a large mean cannot cancel
    gram, total = X.T @ X, np.ones(X.shape[0]) @ X
    gram = gram.toarray() if sparse.issparse(gram) else gram
    floor = _DEPENDENT * gram.diagonal()
    gram = gram - centre * np.outer(total, total) / X.shape[0]
    scale = np.where(gram.diagonal() > floor, gram.diagonal(), np.inf) ** -0.5
    return gram * np.outer(scale, scale)


def _rank(correlations: np.ndarray) -> int:
    return int(lapack.dpstrf(correlations, tol=_DEPENDENT)[2])
