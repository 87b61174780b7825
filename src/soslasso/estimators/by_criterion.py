"""Any penalty, with alpha chosen by an information criterion."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from soslasso.estimators.path_model import TaskClassifier, TaskRegressor
from soslasso.estimators.tuned import AlongPath
from soslasso.penalties import Penalty
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.criteria import information_criteria
from soslasso.resampling.search import fit_alone
from soslasso.runtime.arrays import one_of


@dataclass(repr=False, eq=False)
class _ByCriterion(AlongPath):
    penalty: Penalty | str | None = "l1"
    _: KW_ONLY
    criterion: str = "bic"
    ebic_gamma: float = 1.0

    def fit(self, X: Any, y: Any, offset: Any = None) -> Self:
        """Fit one path, and keep the entry with the least criterion. For tasks, give lists."""
        one_of(self.criterion, "criterion", ("aic", "bic", "ebic"))
        problem = self._problem(X, y, None, offset)
        candidate = Candidate(self.penalty, self._grid(problem, self.penalty))
        fit = problem.path(self.penalty, max_size=self.max_size, **candidate.grid.options())
        criteria = information_criteria(
            problem, fit, noise_variance=getattr(self, "noise_variance", None), ebic_gamma=self.ebic_gamma
        )
        self.alphas_, self.df_, self.noise_variance_ = fit.alphas, criteria.df, criteria.noise_variance
        self.aic_, self.bic_, self.ebic_ = criteria.aic, criteria.bic, criteria.ebic
        self.criterion_ = getattr(criteria, self.criterion)
        best = int(np.where(candidate.eligible(problem, None, fit), self.criterion_, np.inf).argmin())
        self.path_, self.alpha_, self.stopped_early_ = fit, float(fit.alphas[best]), fit.stopped_early
        self._warn_if_grid_is_short(fit, best)
        self._keep(fit_alone(problem, fit, best, self.max_size))
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class SparseRegressorIC(TaskRegressor, _ByCriterion):
    """`SparseRegressor` with alpha chosen by AIC, BIC or extended BIC, from a single path.

    The grid, with `max_size` and `stopped_early_`, is as for `SparseRegressorCV`.

    Parameters
    ----------
    penalty : Penalty or str
    criterion : {"bic", "aic", "ebic"}
    ebic_gamma : float
        Extended BIC adds `2 * ebic_gamma * log(number of models of that size)`.
    noise_variance : float, optional
        For the squared loss. The default is the residual variance of least squares, or where that has
        under 10 degrees of freedom, the lasso's least cross-validated mean squared error.

    Attributes
    ----------
    alpha_ : float
    alphas_, aic_, bic_, ebic_, criterion_, df_ : ndarray
        One entry per alpha. `criterion_` is the one in use, and `df_` the degrees of freedom.
    noise_variance_ : float or None
    path_ : PathResult
    """

    noise_variance: float | None = None


@dataclass(repr=False, eq=False)
class SparseClassifierIC(TaskClassifier, _ByCriterion):
    """`SparseClassifier`, with alpha chosen as in `SparseRegressorIC`."""
