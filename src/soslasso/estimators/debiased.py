"""Confidence intervals and p-values with more features than rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from soslasso.estimators.base import LinearRegressor, linear_predictor
from soslasso.inference.arguments import check_flags, check_level, feature_names
from soslasso.inference.debiasing import DebiasedFit, adjust_p_values, debias
from soslasso.inference.debiasing_likelihood import debias_likelihood
from soslasso.inference.wald import ratio_columns
from soslasso.linalg.centred import CentredSystem
from soslasso.losses import Loss, get_loss
from soslasso.losses.base import Variance
from soslasso.resampling.metrics import deviance_explained
from soslasso.resampling.problem import Problem
from soslasso.runtime.arrays import number_in


def can_debias(loss: Loss) -> bool:
    """Whether the loss is least squares, or a likelihood of one margin that needs no other parameter."""
    return loss.quadratic or (loss.variance in (Variance.EQUAL, Variance.LEAST) and not loss.couples_outputs)


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def _check_rows(count: int) -> None:
    if count < 3:
        raise ValueError(f"DebiasedLasso needs at least 3 rows, but X has {count} sample(s).")


@dataclass(repr=False, eq=False, kw_only=True)
class DebiasedLasso(LinearRegressor):
    """The lasso with its bias removed, so that each coefficient has an interval and a p-value.

    This is Zhang and Zhang's estimator with Bellec and Zhang's correction for degrees of freedom. It assumes
    independent rows, and few true features beside the number of rows. With over twice
    as many rows as columns it is least squares, whose intervals are exact and need no sparsity.

    Where a feature rests on a few rows and the noise is skewed or heavy-tailed, its test uses the residuals' own
    distribution, and its standard error is raised to match. Where the noise is larger in the rows that weigh most
    in a test, the error is a sandwich one.

    For two classes, counts and survival times, each feature is tested by a penalised likelihood ratio, along a line
    on which the other features make up for it.

    Columns are standardised inside, and results are in the caller's units. Nothing is random.

    Parameters
    ----------
    loss : "squared", "logistic", "poisson" or "cox", or that Loss
        The squared loss refuses an outcome with two values. Counts may be overdispersed.
    penalty_level : float, optional
        The first fit is the lasso whose alpha is this many times the residuals' root mean square, over
        sqrt(rows). The default is sqrt(log(features)), or with another loss sqrt(2 log(features)).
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
        The noise's estimated standard deviation. For counts it is the root of the dispersion, and otherwise 1.
    residual_df_ : int, or infinity with another loss
    classes_ : ndarray
        With the logistic loss. Coefficients are log odds ratios of the second.
    unidentified_ : ndarray
        Indices of constant columns and of exact combinations of a few others, such as duplicates. With another
        loss, also of those that rest on one row. Their standard errors are infinite and their p-values 1.
    """

    loss: str | Loss = "squared"
    penalty_level: float | None = None
    nodewise_level: float | None = None
    fit_intercept: bool = True
    n_jobs: int | None = None

    _is_penalised = False

    def fit(self, X: Any, y: Any, offset: Any = None) -> Self:
        """Estimate every coefficient and its standard error. An `offset`, such as log exposure, needs another loss."""
        check_flags(self, "fit_intercept")
        for name in ("penalty_level", "nodewise_level"):
            if getattr(self, name) is not None:
                number_in(getattr(self, name), name, 0, ends=False)
        loss = get_loss(self.loss)
        if not can_debias(loss):
            raise ValueError(f"DebiasedLasso has no tests for the {loss.name} loss. Use StabilitySelection.")
        self.__dict__.pop("classes_", None)
        fit = self._fit_linear(X, y, offset) if loss.quadratic else self._fit_likelihood(X, y, loss, offset)
        self.coef_ = fit.coef
        self.standard_error_ = fit.standard_error
        self.lasso_coef_ = fit.lasso_coef
        self.sigma_ = fit.sigma
        self.residual_df_ = fit.residual_df
        self.unidentified_ = np.flatnonzero(np.isinf(fit.standard_error))
        return self

    def _fit_linear(self, X: Any, y: Any, offset: Any) -> DebiasedFit:
        if offset is not None:
            raise ValueError("With the squared loss, subtract the offset from y.")
        X, y, _ = self._check_fit_data(X, y, finite=True)
        _check_rows(len(y))
        if len(np.unique(y)) == 2:
            raise ValueError("y has only two values, so its tests need logistic regression: give loss='logistic'.")
        system = CentredSystem(_dense(X), y, None, self.fit_intercept)
        fit = debias(system, self.penalty_level, self.nodewise_level, self.n_jobs)
        self.p_values_ = fit.p_values() if system.y_varies() else np.ones(X.shape[1])
        self.intercept_ = float(system.intercept(fit.lasso_coef)[0])
        return fit

    def _fit_likelihood(self, X: Any, y: Any, loss: Loss, offset: Any) -> DebiasedFit:
        X = _dense(self._read_features(X, self.fit_intercept or not loss.has_intercept).take())
        problem = Problem(X, y, loss, offset=offset, fit_intercept=self.fit_intercept, standardize=True)
        _check_rows(len(X))
        if problem.output_shape:
            raise ValueError(f"y must have one value for each row, but its shape is {problem.y[0].shape}.")
        levels = self.penalty_level, self.nodewise_level
        fit, self.p_values_, self.intercept_ = debias_likelihood(problem, *levels, self.n_jobs)
        if problem.classes is not None:
            self.classes_ = problem.classes
        return fit

    @property
    def _has_intercept(self) -> bool:  # type: ignore[override]
        return get_loss(self.loss).has_intercept

    def _margin(self, X: Any, offset: Any) -> np.ndarray:
        return linear_predictor(self._check_predict_data(X), self.lasso_coef_, self.intercept_, offset)

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """From `lasso_coef_`: the mean of y, the second class's probability, or the log hazard ratio."""
        return get_loss(self.loss).mean(self._margin(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or with another loss the share of deviance explained."""
        loss = get_loss(self.loss)
        if loss.quadratic:
            return super().score(X, y, sample_weight)
        margin = self._margin(X, None)[:, None]
        rows = Problem(margin, y, loss, sample_weight=sample_weight, classes=getattr(self, "classes_", None))
        return deviance_explained(loss, rows.targets[0], margin, rows.sample_weight[0])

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
        """A data frame, by feature: coefficient, standard_error, lower, upper, p_value, p_holm and p_bh.

        With another loss than the squared, ratio, ratio_lower and ratio_upper are the odds, rate or hazard ratios.
        """
        import pandas as pd

        lower, upper = self.confidence_interval(level).T
        columns = {"coefficient": self.coef_, "standard_error": self.standard_error_}
        columns |= {"lower": lower, "upper": upper, "p_value": self.p_values_}
        columns |= {f"p_{method}": self.adjusted_p_values(method) for method in ("holm", "bh")}
        columns |= ratio_columns(columns) if get_loss(self.loss).ratio else {}
        return pd.DataFrame(columns, index=feature_names(self))

    def plot(self, ax: Any = None, level: float = 0.95) -> Any:
        """Draw the estimates and their confidence intervals, and return the axes."""
        from soslasso.plots import plot_intervals

        lower, upper = self.confidence_interval(level).T
        return plot_intervals(self.coef_, lower, upper, feature_names(self), ax)
