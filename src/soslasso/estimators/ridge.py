"""Ridge regression at a given alpha."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import lapack
from sklearn.utils._param_validation import Interval, StrOptions

from soslasso.estimators.least_squares import DirectRegressor
from soslasso.linalg.centred import Centred
from soslasso.linalg.least_squares import solve
from soslasso.linalg.rank import GRAM_CONDITION
from soslasso.linalg.ridge_spectrum import spectrum

# A sparse X whose shorter side exceeds this is solved iteratively, without forming a Gram matrix.
_DIRECT_SIDE = 1000
_SOLVERS = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}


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

    _parameter_constraints: ClassVar[dict] = {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "fit_intercept": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "tol": [Interval(Real, 0, None, closed="left")],
        "solver": [StrOptions(_SOLVERS)],
        "positive": ["boolean"],
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X (rows x features, dense or sparse) and y (rows, or rows x responses)."""
        self._validate_params()
        X, y, weights = self._check_fit_data(X, y, sample_weight, multi_output=True, finite=True)
        data = Centred(X, y, weights, self.fit_intercept)
        alphas, responses = np.asarray(self.alpha, dtype=float).ravel(), data.y.shape[1]
        if len(alphas) not in (1, responses):
            raise ValueError(f"alpha has {len(alphas)} entries, but y has {responses} columns.")
        if not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError(f"alpha must be finite and not negative, not {self.alpha!r}.")
        self.n_iter_ = np.ones(responses, dtype=int)
        coef = self._solve(data, np.broadcast_to(alphas, responses))
        store_ridge(self, coef, data, X, y)
        return self

    def _solve(self, data: Centred, alphas: np.ndarray) -> np.ndarray:
        if self.positive:
            self.solver_ = "active_set"
            return np.column_stack([self._nonnegative(data, k, alpha) for k, alpha in enumerate(alphas)])
        if data.is_sparse and (min(data.shape) > _DIRECT_SIDE or not alphas.all()):
            self.solver_ = "iterative"
            coef, self.n_iter_ = data.solve_iteratively(alphas, self.tol, self.max_iter)
            return coef
        if not alphas.any():
            self.solver_ = "least_squares"
            return solve(data).coef
        if (alphas == alphas[0]).all() and (direct := _by_cholesky(data, alphas[0])) is not None:
            self.solver_ = "cholesky"
            return direct
        self.solver_ = "svd"
        coef = spectrum(data, alphas[alphas > 0].min()).coef(np.where(alphas > 0, alphas, 1))
        return coef if alphas.all() else np.where(alphas > 0, coef, solve(data).coef)

    def _nonnegative(self, data: Centred, response: int, alpha: float) -> np.ndarray:
        from soslasso.penalties import L1L2
        from soslasso.solvers import path

        fit = path(
            data.X,
            data.raw_y[:, response],
            L1L2(l1_ratio=0.0),
            alphas=[alpha / data.total],
            fit_intercept=self.fit_intercept,
            sample_weight=data.weights,
            bounds=(0, None),
            max_iter=self.max_iter,
            tol=self.tol,
        )
        self.n_iter_[response] = fit.n_iter[0]
        return fit.coef.toarray()[0]


def store_ridge(model: DirectRegressor, coef: np.ndarray, data: Centred, X: Any, y: np.ndarray) -> None:
    """Set the coefficients. As in scikit-learn, ridge flattens those of a y with one column."""
    model._store(coef, data.intercept(coef), X, y)
    if coef.shape[1] == 1:
        model.coef_ = model.coef_.ravel()


def _by_cholesky(data: Centred, alpha: float) -> np.ndarray | None:
    """Solve on the smaller side, or return None if that system is too ill-conditioned."""
    tall = data.shape[0] >= data.shape[1]
    gram = data.column_gram() if tall else data.row_gram()
    gram.flat[:: len(gram) + 1] += alpha
    if gram.diagonal().min() <= 0:
        return None
    scale = gram.diagonal()[:, None] ** -0.5
    gram *= scale
    gram *= scale.T
    norm = np.linalg.norm(gram, 1)
    triangle, failed = lapack.dpotrf(gram.T, overwrite_a=True, clean=False)
    if failed or lapack.dpocon(triangle, norm)[0] * GRAM_CONDITION < 1:
        return None
    solution = scale * lapack.dpotrs(triangle, scale * (data.transposed_dot(data.y) if tall else data.y))[0]
    return solution if tall else data.transposed_dot(solution)
