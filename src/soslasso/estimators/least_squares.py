"""Ordinary least squares."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from soslasso.estimators.base import LinearRegressor
from soslasso.inference.arguments import check_flags, feature_names, which_response
from soslasso.inference.least_squares_summary import FitStatistics, Summary, summarise
from soslasso.linalg.centred import CentredSystem
from soslasso.linalg.least_squares import solve_least_squares, solve_nonnegative
from soslasso.linalg.ridge import solve_ridge
from soslasso.runtime.arrays import number_in


class DirectRegressor(LinearRegressor):
    """Base of the regressors that solve a linear system rather than walk a path."""

    def _store(self, coef: np.ndarray, intercept: np.ndarray, X: Any, y: np.ndarray) -> None:
        """Set `coef_` from features x responses, and `intercept_`, in scikit-learn's shapes and types."""
        if y.ndim == 1:
            self.coef_, self.intercept_ = coef[:, 0], intercept[0]
        else:
            self.coef_, self.intercept_ = coef.T, intercept
        self._match_scikit_learn(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class LinearRegression(DirectRegressor):
    """Least squares: minimise the sum of `sample_weight * (y - X @ w - b)**2`.

    Ill-conditioned fits are refined with extended-precision residuals. Where several coefficient vectors
    fit equally well, the result is the shortest.

    Parameters
    ----------
    fit_intercept : bool
    tol : float
        Stopping tolerance for a large sparse X, which is solved iteratively. The rank of any other X is
        judged at rounding level, whatever the units of its columns.
    positive : bool
        Keep the coefficients at or above zero. Needs a dense X.
    copy_X, n_jobs
        Accepted for scikit-learn's sake. X is never changed.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (responses, features)
    intercept_ : float or ndarray of shape (responses,)
    rank_ : int
        Rank of the centred X. This and the next two are absent after a positive fit, or one to a large sparse X.
    singular_ : ndarray
        Singular values of the centred X.
    aliased_ : ndarray
        Indices of the columns that are combinations of the intercept and the columns before them.
    """

    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-10
    n_jobs: int | None = None
    positive: bool = False

    _is_penalised = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows x features) and y (rows, or rows x responses)."""
        check_flags(self, "fit_intercept", "positive")
        tol = number_in(self.tol, "tol", 0)
        X, y, weights = self._check_fit_data(X, y, sample_weight, multi_output=True, finite=True)
        if self.positive and not isinstance(X, np.ndarray):
            raise TypeError("positive=True needs a dense X, not a sparse one. Use X.toarray().")
        if weights is not None and not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        for name in ("rank_", "singular_", "aliased_", "statistics_"):
            self.__dict__.pop(name, None)
        system = CentredSystem(X, y, weights, self.fit_intercept)
        if self.positive or system.is_sparse:
            coef = solve_nonnegative(system) if self.positive else solve_ridge(system, 0.0, tol).coef
            self._store(coef, system.intercept(coef), X, y)
            return self

        fit = solve_least_squares(system)
        self._store(fit.coef, fit.intercept, X, y)
        self.rank_, self.aliased_ = fit.rank, fit.aliased
        self.singular_ = np.append(fit.singular, np.zeros(min(X.shape) - fit.rank))
        self.statistics_ = FitStatistics.of(system, fit)
        return self

    def summary(self, level: float = 0.95, *, response: int | None = None) -> Summary:
        """Standard errors, t tests, intervals, R^2 and the log-likelihood, under Gaussian noise.

        Sample weights are read as inverse variances, known up to a constant.

        Parameters
        ----------
        level : float
            Of the confidence intervals.
        response : int, optional
            Which column of y, when it had several.
        """
        self._check_fitted()
        if not hasattr(self, "statistics_"):
            raise ValueError("summary() needs positive=False and, if X is large, a dense X.")
        coef = np.atleast_2d(self.coef_)
        response = which_response(response, len(coef))
        terms = np.append(np.broadcast_to(self.intercept_, len(coef))[response], coef[response])
        return summarise(self.statistics_, response, terms, feature_names(self), self.aliased_, level)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.positive
        return tags
