"""Any penalty at one alpha, and SOS Lasso by name."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from soslasso.estimators.path_model import (
    TaskClassifier,
    TaskModel,
    TaskRegressor,
)
from soslasso.inference.arguments import feature_names, which_response
from soslasso.inference.model_summary import summarise_model
from soslasso.inference.standard_errors import MOST_TERMS, term_errors
from soslasso.penalties import SOS, Penalty
from soslasso.resampling.problem import Problem
from soslasso.resampling.two_stage import adapt, refit
from soslasso.runtime.arrays import number_in
from soslasso.solvers import PathResult


@dataclass(repr=False, eq=False, kw_only=True)
class Bounded(TaskModel):
    """Adds bounds on the coefficients."""

    positive: bool = False
    bounds: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class OneAlpha(TaskModel):
    """Fits at a given alpha."""

    warm_start: bool = False
    n_jobs: int | None = None

    def _solve(self, problem: Problem) -> PathResult:
        raise NotImplementedError

    def _path_to(self, problem: Problem, penalty: Penalty | str | None, alpha: float) -> PathResult:
        start = self._warm_start(problem.n_coefficients)
        return problem.path(penalty, alphas=[number_in(alpha, "alpha", 0)], coef_init=start, n_jobs=self.n_jobs)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. For several tasks, each argument is a list with one entry per task.

        Parameters
        ----------
        X : array, sparse matrix or data frame, rows x features
        y : array
        sample_weight : array, optional
            A whole number counts as that many copies of the row.
        offset : array, optional
            A known part of the linear predictor, such as the log of an exposure.
        """
        problem = self._problem(X, y, sample_weight, offset)
        self._keep(self._solve(problem))
        return self._finish(problem)


@dataclass(repr=False, eq=False)
class AnyPenalty(Bounded, OneAlpha):
    penalty: Penalty | str | None = "l1"
    alpha: float = 1.0
    _: KW_ONLY
    relax: float | None = None
    adaptive: float | None = None

    def _solve(self, problem: Problem) -> PathResult:
        fit = self._path_to(problem, adapt(problem, self.penalty, self.adaptive), self.alpha)
        fit = fit if self.relax is None else refit(problem, fit, [0], [self.relax])
        self.__dict__.pop("statistics_", None)
        if self.alpha == 0 and problem.options["bounds"] is None:
            self.statistics_ = term_errors(problem, fit)
        return fit

    def summary(self, level: float = 0.95, *, robust: bool = False, response: int | None = None) -> Any:
        """Standard errors, tests, intervals and ratios of a fit at alpha=0: a `ModelSummary`, or a list for tasks.

        Under the squared, Gamma and Tweedie losses, sample weights are inverse variances, known up to a constant.
        Under the others, whole numbers count copies of a row. Any other weights, and class weights, are read as
        sampling weights, and give sandwich errors.

        Parameters
        ----------
        level : float
            Of the confidence intervals.
        robust : bool
            Use sandwich errors, which do not rely on the model's variance. The negative binomial, Huber and
            quantile losses always do.
        response : int, optional
            Which column of y, when it had several.
        """
        self._check_fitted()
        if not hasattr(self, "statistics_"):
            raise ValueError(
                "summary() needs a fit with alpha=0 and no bounds, since a penalty biases the coefficients. "
                "For tests after a lasso, use DebiasedLasso."
            )
        if self.statistics_ is None:
            raise ValueError(
                f"summary() needs more rows than features, and at most {MOST_TERMS:,} coefficients. Use DebiasedLasso."
            )
        classes, summaries = getattr(self, "classes_", None), []
        for task, fits in enumerate(self.statistics_):
            fit = fits[which_response(response, len(fits))]
            summaries.append(summarise_model(fit, feature_names(self, task), classes, level, robust))
        return self._as_fitted(summaries)


@dataclass(repr=False, eq=False)
class SparseRegressor(TaskRegressor, AnyPenalty):
    """Regression with any penalty, on one task or a list of them.

    It minimises `sum over tasks of the mean loss + penalty(w; alpha)`.

    Parameters
    ----------
    penalty : Penalty or str
        From `soslasso.penalties`, or a name such as "mcp" for one at its defaults. The default is the lasso.
    alpha : float
        The penalty's strength.
    loss : Loss or str
        From `soslasso.losses`, or its name, such as "poisson".
    fit_intercept : bool
        Each task gets its own intercept, which is never penalised.
    standardize : bool
        Penalise as if every column had variance 1. Coefficients come back in the units of X.
    positive : bool
        Keep the coefficients at zero or above.
    bounds : (lower, upper), optional
        Each is a number, one per feature, or None.
    relax : float from 0 to 1, optional
        Refit on the selected features at `relax * alpha`: the relaxed lasso.
    adaptive : float, optional
        Divide each feature's penalty by a ridge estimate's size to this power: the adaptive lasso.
    max_iter, tol, solver, n_jobs
        As for `soslasso.path`.
    warm_start : bool
        Start from the last fit.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (responses, features), or a list of them for tasks
    intercept_ : float or ndarray
        For tasks, its first axis runs over them.
    objective_, dual_gap_ : float
        The objective, and a bound on its distance from the minimum (NaN for nonconvex penalties).
    converged_ : bool
    n_iter_ : int
    active_sets_ : ndarray
        With `SOS` or `Group`, the indices of the sets in use.
    """


@dataclass(repr=False, eq=False)
class SparseClassifier(TaskClassifier, AnyPenalty):
    """Logistic or multinomial regression with any penalty, on one task or a list of them.

    The other parameters and attributes are those of `SparseRegressor`.

    Parameters
    ----------
    penalty : Penalty or str
    alpha : float
    class_weight : "balanced" or dict, optional
        With "balanced", the classes weigh equally within each task.

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray of shape (1, features) or (classes, features), or a list of them for tasks
    """

    alpha: float = 0.01


@dataclass(repr=False, eq=False)
class _SetPenalty(OneAlpha):
    sets: Any = None
    alpha: float = 1.0
    l1_ratio: float = 0.5
    _: KW_ONLY
    weights: Any = None
    set_weights: Any = None

    def _solve(self, problem: Problem) -> PathResult:
        return self._path_to(problem, SOS(self.sets, self.l1_ratio, self.weights, self.set_weights), self.alpha)


@dataclass(repr=False, eq=False)
class SOSLasso(TaskRegressor, _SetPenalty):
    """Sparse overlapping sets lasso: few sets, and few features within them.

    It minimises `sum over tasks of the mean loss + alpha * (l1_ratio * ||w||_1 + (1 - l1_ratio) * Omega(w))`,
    where Omega is the latent overlapping group norm. The other parameters and attributes are those of
    `SparseRegressor`.

    Parameters
    ----------
    sets : Sets, or a label for each feature, optional
        By default each column forms a set with the same column of the other tasks.
    alpha : float
    l1_ratio : float from 0 to 1
        At 1 each task gets its own lasso. At 0 whole sets enter together.
    weights, set_weights : array, optional
        One per feature, and one per set.
    """


@dataclass(repr=False, eq=False)
class SOSLassoClassifier(TaskClassifier, _SetPenalty):
    """`SOSLasso` for classes. It takes `class_weight` as `SparseClassifier` does."""

    alpha: float = 0.01


@dataclass(repr=False, eq=False)
class RelaxedLasso(TaskRegressor, Bounded, OneAlpha):
    """The lasso selects features at `alpha`, and a lasso at `relax * alpha` refits them.

    Short for `SparseRegressor(L1(), alpha, relax=relax)`. At `relax=0` the refit is unpenalised.
    """

    alpha: float = 1.0
    relax: float = 0.0

    def _solve(self, problem: Problem) -> PathResult:
        return refit(problem, self._path_to(problem, None, self.alpha), [0], [self.relax])


@dataclass(repr=False, eq=False)
class AdaptiveLasso(TaskRegressor, Bounded, OneAlpha):
    """A lasso whose feature weights are `1 / abs(b) ** power`, for a ridge estimate b.

    Short for `SparseRegressor(L1(), alpha, adaptive=power)`.
    """

    alpha: float = 1.0
    power: float = 1.0

    def _solve(self, problem: Problem) -> PathResult:
        return self._path_to(problem, adapt(problem, None, self.power), self.alpha)
