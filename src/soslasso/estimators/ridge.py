"""Ridge regression at a given alpha."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from soslasso.estimators.least_squares import DirectRegressor
from soslasso.inference.arguments import check_flags
from soslasso.linalg.centred import CentredSystem
from soslasso.linalg.ridge import RidgeFit, solve_ridge
from soslasso.runtime.arrays import finite_floats, number_in, one_of, whole_number

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


@dataclass(repr=False, eq=False)
class Ridge(DirectRegressor):
    """Ridge regression: minimise the sum of `sample_weight * (y - X @ w - b)**2`, plus `alpha * ||w||^2`.

    Parameters
    ----------
    alpha : float, or array with one per response
        At 0 this is `LinearRegression`.
    fit_intercept : bool
    max_iter, tol
        For a large sparse X and for `positive=True`. Every other fit is a direct solve.
    positive : bool
        Keep the coefficients at or above zero.
    copy_X, solver, random_state
        Accepted for scikit-learn's sake. X is never changed, and the method follows from its shape.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (responses, features)
    intercept_ : float or ndarray of shape (responses,)
    n_iter_ : ndarray of shape (responses,)
        1 for a direct solve.
    solver_ : str
        The method used: "cholesky", "svd", "least_squares", "iterative" or "active_set".
    """

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-10
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows x features, dense or sparse) and y (rows, or rows x responses)."""
        check_flags(self, "fit_intercept", "positive")
        one_of(self.solver, "solver", _SOLVERS)
        tol = number_in(self.tol, "tol", 0)
        max_iter = None if self.max_iter is None else whole_number(self.max_iter, "max_iter")
        alphas = finite_floats(self.alpha, "alpha", non_negative=True).ravel()
        X, y, weights = self._check_fit_data(X, y, sample_weight, multi_output=True, finite=True)
        system = CentredSystem(X, y, weights, self.fit_intercept)
        n_responses = system.y.shape[1]
        if len(alphas) not in (1, n_responses):
            raise ValueError(f"alpha has {len(alphas)} entries, but y has {n_responses} columns.")
        alphas = np.broadcast_to(alphas, n_responses)
        solve = _solve_nonnegative if self.positive else solve_ridge
        coef, self.solver_, self.n_iter_ = solve(system, alphas, tol, max_iter)
        store_ridge(self, coef, system, X, y)
        return self


def store_ridge(model: DirectRegressor, coef: np.ndarray, system: CentredSystem, X: Any, y: np.ndarray) -> None:
    """Set the coefficients. As in scikit-learn, ridge flattens those of a y with one column."""
    model._store(coef, system.intercept(coef), X, y)
    if coef.shape[1] == 1:
        model.coef_ = model.coef_.ravel()


def _solve_nonnegative(system: CentredSystem, alphas: np.ndarray, tol: float, max_iter: int | None) -> RidgeFit:
    from soslasso.penalties import L1L2
    from soslasso.solvers import path

    fits = [
        path(
            system.X,
            y,
            L1L2(l1_ratio=0.0),
            alphas=[alpha / system.total],
            fit_intercept=system.fit_intercept,
            sample_weight=system.weights,
            bounds=(0, None),
            max_iter=max_iter,
            tol=tol,
        )
        for y, alpha in zip(system.raw_y.T, alphas, strict=True)
    ]
    coef = np.column_stack([fit.coef.toarray()[0] for fit in fits])
    return RidgeFit(coef, "active_set", np.array([fit.n_iter[0] for fit in fits]))
