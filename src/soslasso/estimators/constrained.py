"""The lasso's other two forms: a bound on the coefficients, and a bound on the residual."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from sklearn.utils import Tags

from soslasso import solvers
from soslasso.estimators.base import LinearRegressor
from soslasso.estimators.path_model import FittedPath


@dataclass(repr=False, eq=False, kw_only=True)
class _LassoForm(LinearRegressor, FittedPath):
    fit_intercept: bool = True
    standardize: bool = False
    max_iter: int | None = None
    tol: float = 1e-6

    def _solve(self, solve: Callable[..., solvers.PathResult], bound: float, *data: Any) -> Self:
        X, y, sample_weight = self._check_fit_data(*data)
        options = {name: getattr(self, name) for name in ("fit_intercept", "standardize", "max_iter", "tol")}
        fit = solve(X, y, bound, sample_weight=sample_weight, **options)
        self._keep(fit)
        self.alpha_ = float(fit.alphas[0])
        return self


@dataclass(repr=False, eq=False)
class ConstrainedLasso(_LassoForm):
    """The least residual sum of squares with `||w||_1 <= radius`.

    Parameters
    ----------
    radius : float
        With `standardize`, it bounds the coefficients of the standardised columns.
    fit_intercept, standardize, max_iter, tol
        As for `soslasso.path`.

    Attributes
    ----------
    coef_, intercept_, dual_gap_, converged_, n_iter_
        As for `Lasso`.
    alpha_ : float
        The `Lasso` penalty that gives the same fit. It is 0 when the bound is slack.
    """

    radius: float = 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        return self._solve(solvers.constrained_lasso, self.radius, X, y, sample_weight)


@dataclass(repr=False, eq=False)
class BasisPursuit(_LassoForm):
    """The least `||w||_1` with a residual sum of squares of at most `max_rss`.

    The other parameters and the attributes are those of `ConstrainedLasso`.

    Parameters
    ----------
    max_rss : float
        0 asks for an exact fit. A bound that cannot be met is an error that gives the least attainable.
    """

    max_rss: float = 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. With weights, the bound is on `sum(sample_weight * residual ** 2)`."""
        return self._solve(solvers.basis_pursuit, self.max_rss, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The fit is as poor as max_rss allows, by design.
        tags.regressor_tags.poor_score = True
        return tags
