"""Confidence intervals and p-values with more features than rows."""

import functools
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize, sparse, special
from sklearn.utils._param_validation import Interval

from soslasso.estimators.base import LinearRegressor, linear_predictor
from soslasso.inference.arguments import check_level, feature_names
from soslasso.inference.nodewise import LEAST_RESIDUAL, scaled_lassos
from soslasso.linalg.centred import Centred
from soslasso.linalg.least_squares import solve
from soslasso.resampling.executors.threads import parallel_map

# Nodewise regressions are grouped until one product of their residuals with X costs about this much.
_OPERATIONS_PER_GROUP = 2e7


@dataclass(repr=False, eq=False, kw_only=True)
class DebiasedLasso(LinearRegressor):
    """The lasso with its bias removed, so that each coefficient has an interval and a p-value.

    This is Zhang and Zhang's estimator with Bellec and Zhang's correction for degrees of freedom. It assumes
    independent rows, noise of one variance, and few true features beside the number of rows. With over twice
    as many rows as columns it is least squares, whose intervals are exact and need no sparsity.

    Columns are standardised inside, and results are in the caller's units. Nothing is random.

    Parameters
    ----------
    penalty_level : float, optional
        The first fit is the lasso whose alpha is this many times the residuals' root mean square, over
        sqrt(rows). The default is sqrt(log(features)).
    nodewise_level : float, optional
        The same for each column's regression on the others. Lower gives less bias and wider intervals. The
        default is 0.75 L, where L^4 + 2 L^2 equals the number of features times the normal tail beyond L.
    fit_intercept : bool
    n_jobs : int, optional
        Threads for the nodewise regressions.

    Attributes
    ----------
    coef_, standard_error_, p_values_ : ndarray of shape (features,)
        The debiased estimates, and unadjusted two-sided tests of zero.
    lasso_coef_, intercept_
        The first fit, which `predict` uses: the debiased estimates are too noisy to add up.
    sigma_ : float
        The noise's estimated standard deviation.
    residual_df_ : int
    unidentified_ : ndarray
        Indices of constant columns and of exact combinations of a few others, such as duplicates. Their
        standard errors are infinite and their p-values 1.
    """

    penalty_level: float | None = None
    nodewise_level: float | None = None
    fit_intercept: bool = True
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict] = {
        "penalty_level": [Interval(Real, 0, None, closed="neither"), None],
        "nodewise_level": [Interval(Real, 0, None, closed="neither"), None],
        "fit_intercept": ["boolean"],
    }

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate every coefficient and its standard error."""
        self._validate_params()
        X, y, _ = self._check_fit_data(X, y, finite=True)
        if len(y) < 3:
            raise ValueError(f"DebiasedLasso needs at least 3 rows, but X has {len(y)} sample(s).")
        data = Centred(X.toarray() if sparse.issparse(X) else X, y, None, self.fit_intercept)
        varies = np.count_nonzero(data.varying_columns())
        if len(y) > 2 * varies:
            self._fit_least_squares(data)
        else:
            self._fit_wide(data)
        self.intercept_ = float(data.intercept(self.lasso_coef_)[0])
        self.unidentified_ = np.flatnonzero(np.isinf(self.standard_error_))
        tested = (self.standard_error_ > 0) & data.y_varies()
        t = np.divide(np.abs(self.coef_), self.standard_error_, out=np.zeros(X.shape[1]), where=tested)
        self.p_values_ = 2 * special.stdtr(self.residual_df_, -t)
        return self

    def _fit_least_squares(self, data: Centred) -> None:
        fit = solve(data)
        self.coef_ = self.lasso_coef_ = fit.coef[:, 0]
        self.residual_df_ = int(data.shape[0] - self.fit_intercept - fit.rank)
        # Without this floor, an exact fit would find rounding errors significant.
        rounding = 1e-13 * np.linalg.norm(data.raw_y)
        self.sigma_ = float(np.sqrt(max(fit.rss[0], rounding**2) / self.residual_df_))
        self.standard_error_ = np.nan_to_num(self.sigma_ * fit.unit_errors[1:], nan=np.inf)

    def _fit_wide(self, data: Centred) -> None:
        used, y = np.flatnonzero(data.varying_columns()), data.y[:, 0]
        norms, y_norm = np.sqrt(data.column_squares()[used]), np.linalg.norm(y) or 1.0
        columns = np.ascontiguousarray((data.matrix[:, used] / norms).T)
        (p, n), df = columns.shape, len(y) - self.fit_intercept

        level = self.penalty_level or np.sqrt(np.log(p))
        first = scaled_lassos(columns, y[None] / y_norm, level / np.sqrt(n))
        lasso, residual = np.bincount(first.ids[0], first.coef[0] * y_norm, p), first.residuals[0] * y_norm
        self.residual_df_ = int(df - np.count_nonzero(lasso))
        if self.residual_df_ < 1:
            raise ValueError(
                f"The lasso fits all {n} rows exactly, which leaves nothing to measure the noise by. "
                f"Use more rows, or a penalty_level above {level:.3g}."
            )
        noise = max(np.linalg.norm(residual), LEAST_RESIDUAL * np.linalg.norm(y))
        self.sigma_ = float(noise / np.sqrt(self.residual_df_))

        level = self.nodewise_level or 0.75 * _quantile_level(p)
        size = int(np.clip(_OPERATIONS_PER_GROUP / (n * (p + n * n / 4)), 8, 128))
        work = functools.partial(_project, columns, residual, level / np.sqrt(n))
        groups = np.split(np.arange(p), range(size, p, size))
        bias, spread = np.hstack(parallel_map(work, groups, self.n_jobs, description="Debiasing"))
        # The lasso's residuals are too small by the share of the degrees of freedom that it has used.
        inflation = df / self.residual_df_
        self.coef_, self.lasso_coef_ = np.zeros((2, data.shape[1]))
        self.standard_error_ = np.full(data.shape[1], np.inf)
        self.lasso_coef_[used], self.coef_[used] = lasso / norms, (lasso + inflation * bias) / norms
        known = np.isfinite(spread)
        self.standard_error_[used[known]] = self.sigma_ * np.sqrt(inflation) * (spread / norms)[known]

    def predict(self, X: Any) -> np.ndarray:
        """Return `X @ lasso_coef_ + intercept_`."""
        return linear_predictor(self._check_predict_data(X), self.lasso_coef_, self.intercept_)

    def confidence_interval(self, level: float = 0.95) -> np.ndarray:
        """One interval for each coefficient, as features x (lower, upper), not adjusted for their number."""
        self._check_fitted()
        margin = special.stdtrit(self.residual_df_, (1 + check_level(level)) / 2) * self.standard_error_
        return np.column_stack([self.coef_ - margin, self.coef_ + margin])

    def adjusted_p_values(self, method: str = "holm") -> np.ndarray:
        """Adjusted by "holm", for the chance of any false selection, or "bh", for their expected share."""
        self._check_fitted()
        order, count = np.argsort(self.p_values_), len(self.p_values_)
        ascending, adjusted = self.p_values_[order], np.empty(count)
        if method == "holm":
            adjusted[order] = np.maximum.accumulate(ascending * np.arange(count, 0, -1))
        elif method == "bh":
            adjusted[order] = np.minimum.accumulate((ascending * count / np.arange(1, count + 1))[::-1])[::-1]
        else:
            raise ValueError(f"method must be 'holm' or 'bh', not {method!r}.")
        return np.minimum(adjusted, 1)

    def get_support(self, level: float = 0.05, method: str = "holm", *, indices: bool = False) -> np.ndarray:
        """A mask of the features whose adjusted p-value is at most `level`, or their indices."""
        mask = self.adjusted_p_values(method) <= check_level(level)
        return np.flatnonzero(mask) if indices else mask

    def summary(self, level: float = 0.95) -> Any:
        """A data frame, by feature: coefficient, standard_error, lower, upper, p_value, p_holm and p_bh."""
        import pandas as pd

        lower, upper = self.confidence_interval(level).T
        columns = {"coefficient": self.coef_, "standard_error": self.standard_error_}
        columns |= {"lower": lower, "upper": upper, "p_value": self.p_values_}
        columns |= {f"p_{method}": self.adjusted_p_values(method) for method in ("holm", "bh")}
        return pd.DataFrame(columns, index=feature_names(self))

    def plot(self, ax: Any = None, level: float = 0.95) -> Any:
        """Draw the estimates and their confidence intervals, and return the axes."""
        from soslasso.plots import plot_intervals

        lower, upper = self.confidence_interval(level).T
        return plot_intervals(self.coef_, lower, upper, feature_names(self), ax)


def _quantile_level(p: int) -> float:
    """Sun and Zhang's penalty level, which lets a few of p noise features through."""
    return optimize.brentq(lambda level: level**4 + 2 * level**2 - p * special.ndtr(-level), 0, 10)


def _project(columns: np.ndarray, residual: np.ndarray, level: float, nodes: np.ndarray) -> np.ndarray:
    """For each node, the correction to its coefficient and the standard error of that at unit noise."""
    fits = scaled_lassos(columns, columns[nodes], level, nodes)
    scores, norms = fits.residuals, np.linalg.norm(fits.residuals, axis=1)
    # Enough columns can reproduce anything, which does no harm. If a few do, they may hold its effect.
    aliased = (norms < LEAST_RESIDUAL) & (np.count_nonzero(fits.coef, axis=1) <= len(residual) / 2)
    gain = np.einsum("ij,ij->i", scores, columns[nodes])
    return np.array([np.where(aliased, 0, scores @ residual / gain), np.where(aliased, np.inf, norms / gain)])
