"""scikit-learn's Lasso, ElasticNet and MultiTaskLasso, by the same names and arguments."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from soslasso.data import Storage
from soslasso.estimators.base import LinearRegressor
from soslasso.estimators.path_model import FittedPath, with_positive
from soslasso.penalties import L1, L1L2, Penalty
from soslasso.runtime.arrays import number_in
from soslasso.solvers import path
from soslasso.solvers.each_response import each_response
from soslasso.solvers.multitask_net import across_responses

_PER_RESPONSE = ("coef_", "intercept_", "objective_", "dual_gap_", "converged_", "n_iter_")


@dataclass(repr=False, eq=False, kw_only=True)
class Namesake(LinearRegressor, FittedPath):
    """The arguments that scikit-learn's coordinate-descent estimators share."""

    fit_intercept: bool = True
    max_iter: int | None = None
    tol: float = 1e-6
    # Hints to scikit-learn's algorithm, accepted so that changing the import is enough.
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    def _path_options(self) -> dict[str, Any]:
        bounds = with_positive(None, getattr(self, "positive", False))
        return {
            "fit_intercept": self.fit_intercept,
            "max_iter": self.max_iter,
            "tol": self.tol,
            "bounds": bounds,
        }

    @property
    def sparse_coef_(self) -> sparse.csr_matrix:
        """`coef_` as a sparse matrix, with a row for each response."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


@dataclass(repr=False, eq=False)
class _AtOneAlpha(Namesake):
    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False
    n_jobs: int | None = None

    def _path_options(self) -> dict[str, Any]:
        return super()._path_options() | {"n_jobs": self.n_jobs}

    def _solve(self, X: Any, y: np.ndarray, sample_weight: Any, penalty: Penalty, start: Any) -> None:
        alphas, options = [number_in(self.alpha, "alpha", 0)], self._path_options()
        self._keep(path(X, y, penalty, alphas=alphas, sample_weight=sample_weight, coef_init=start, **options))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class _EachResponse(_AtOneAlpha):
    positive: bool = False
    precompute: Any = False

    def _penalty(self) -> L1 | L1L2:
        return L1()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model. Each column of a 2-D y is fitted alone. The input is checked in any case."""
        X, y = self._read_task(X, y, multi_output=True)
        start = self._warm_start(X.shape[1] * (y.shape[1] if y.ndim == 2 else 1))
        if y.ndim == 1:
            self._solve(X, y, sample_weight, self._penalty(), start)
        else:
            self._solve_each(X, y, sample_weight, start)
        self._match_scikit_learn(X.take())
        return self

    def _solve_each(self, X: Any, y: np.ndarray, sample_weight: Any, start: Any) -> None:
        alpha, starts = number_in(self.alpha, "alpha", 0), None if start is None else start.reshape(y.shape[1], -1)
        fits = list(
            each_response(X, y, self._penalty(), alpha, starts, sample_weight=sample_weight, **self._path_options())
        )
        columns = map(np.array, zip(*fits, strict=True)) if len(fits) > 1 else fits[0]
        self.__dict__.update(zip(_PER_RESPONSE, columns, strict=True))
        self.intercept_ = np.atleast_1d(self.intercept_)


@dataclass(repr=False, eq=False)
class Lasso(_EachResponse):
    """Minimise `RSS / (2 n) + alpha * ||w||_1`, as scikit-learn's `Lasso` does.

    Parameters
    ----------
    alpha : float
    fit_intercept : bool
    positive : bool
        Keep the coefficients at zero or above.
    warm_start : bool
        Start from the last fit.
    max_iter, tol
        As for `soslasso.path`: `tol` bounds the duality gap, relative to the objective.
    n_jobs : int, optional
        Threads for a large fit, as for `soslasso.path`.
    precompute, copy_X, random_state, selection
        Accepted, with no effect. X is never changed.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (responses, features)
    intercept_, objective_, dual_gap_, converged_, n_iter_
        One of each, or one for each response.
    """

    l1_ratio: ClassVar[float] = 1.0


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNet(_EachResponse):
    """Minimise `RSS / (2 n) + alpha * (l1_ratio * ||w||_1 + (1 - l1_ratio) * ||w||^2 / 2)`.

    It is scikit-learn's `ElasticNet`. The other parameters and the attributes are those of `Lasso`.
    """

    l1_ratio: float = 0.5

    def _penalty(self) -> L1L2:
        return L1L2(self.l1_ratio)


class JointResponses(Namesake):
    """Base of scikit-learn's multi-task estimators, whose y has a column for each response."""

    def _read_task(self, X: Any, y: Any, *, multi_output: bool = True) -> tuple[Storage, np.ndarray]:
        storage, y = super()._read_task(X, y, multi_output=True)
        if y.ndim == 1:
            single = type(self).__name__.removeprefix("MultiTask")
            raise ValueError(f"y must have a column for each response. For one response, use {single}.")
        return storage, y

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output, tags.target_tags.multi_output = False, True
        return tags


@dataclass(repr=False, eq=False)
class MultiTaskLasso(JointResponses, _AtOneAlpha):
    """Several responses on one X, which keep or drop each feature together.

    It minimises `RSS / (2 n) + alpha * sum_j ||W[:, j]||_2`, as scikit-learn's `MultiTaskLasso` does.
    The parameters and attributes are those of `Lasso`, without `positive` and `precompute`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to y of shape (rows, responses)."""
        X, y = self._read_task(X, y)
        p = X.shape[1]
        self._solve(X, y, sample_weight, across_responses(p), self._warm_start(y.shape[1] * p))
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        self._match_scikit_learn(X.take())
        # scikit-learn's name for the gap that counts as converged.
        self.eps_ = self.tol * self.objective_
        return self
