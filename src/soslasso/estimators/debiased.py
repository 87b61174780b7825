"""Confidence intervals and p-values with more features than rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from soslasso.estimators.base import LinearRegressor, linear_predictor
from soslasso.inference.arguments import check_flags, check_level, feature_names
from soslasso.inference.debiasing import adjust_p_values, debias
from soslasso.linalg.centred import CentredSystem
from soslasso.runtime.arrays import number_in


@dataclass(repr=False, eq=False, kw_only=True)
class DebiasedLasso(LinearRegressor):
    """The lasso with its bias removed, so that each coefficient has an interval and a p-value.

    This is Zhang and Zhang's estimator with Bellec and Zhang's correction for degrees of freedom. It assumes
    independent rows, noise of one variance, and few true features beside the number of rows. With over twice
    as many rows as columns it is least squares, whose intervals are exact and need no sparsity.

    Where a feature rests on a few rows and the noise is skewed or heavy-tailed, its test uses the residuals' own
    distribution, and its standard error is raised to match. An outcome with two values is refused.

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

    _is_penalised = False

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate every coefficient and its standard error."""
        check_flags(self, "fit_intercept")
        for name in ("penalty_level", "nodewise_level"):
            if getattr(self, name) is not None:
                number_in(getattr(self, name), name, 0, ends=False)
        X, y, _ = self._check_fit_data(X, y, finite=True)
        if len(y) < 3:
            raise ValueError(f"DebiasedLasso needs at least 3 rows, but X has {len(y)} sample(s).")
        if len(np.unique(y)) == 2:
            raise ValueError(
                "y has only two values, so its tests need logistic regression, and DebiasedLasso fits a linear "
                "model. To select features with a bound on false selections, use StabilitySelection."
            )
        system = CentredSystem(X.toarray() if sparse.issparse(X) else X, y, None, self.fit_intercept)
        fit = debias(system, self.penalty_level, self.nodewise_level, self.n_jobs)
        self.coef_ = fit.coef
        self.standard_error_ = fit.standard_error
        self.p_values_ = fit.p_values() if system.y_varies() else np.ones(X.shape[1])
        self.lasso_coef_ = fit.lasso_coef
        self.intercept_ = float(system.intercept(fit.lasso_coef)[0])
        self.sigma_ = fit.sigma
        self.residual_df_ = fit.residual_df
        self.unidentified_ = np.flatnonzero(np.isinf(fit.standard_error))
        return self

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
        return adjust_p_values(self.p_values_, method)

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
