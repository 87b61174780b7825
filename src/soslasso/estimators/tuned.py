"""Any penalty, with alpha chosen by cross-validation."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from soslasso import plots
from soslasso.estimators.path_model import TaskClassifier, TaskRegressor
from soslasso.estimators.scoring import NegativeScore
from soslasso.estimators.sparse import Bounded
from soslasso.penalties import Penalty, get_penalty
from soslasso.resampling.candidates import gentler_penalties
from soslasso.resampling.choice import Choice, CVResult, check_rule, mean_and_error
from soslasso.resampling.condense import condense
from soslasso.resampling.driver import tuning_table
from soslasso.resampling.executors.threads import one_blas_thread
from soslasso.resampling.folds import Fold, make_folds
from soslasso.resampling.grids import Grid, absolute_grid
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import GivenFolds
from soslasso.resampling.two_stage import StagedCandidate, adapt, refit
from soslasso.solvers import PathResult


class GroupAware(BaseEstimator):
    """Under scikit-learn's metadata routing, `fit` is sent `groups` as a splitter is, for its inner folds."""

    __metadata_request__fit: ClassVar = {"groups": True}


def folds_for(problem: Problem, cv: Any, groups: Any, n_jobs: int | None) -> tuple[Problem, list[Fold]]:
    """Checked folds, on fewer rows that stand in for the problem's where that gives the same fits and losses."""
    splits = GivenFolds(make_folds(problem, cv, groups))
    problem, splits = condense(problem, splits, n_jobs) or (problem, splits)
    return problem, splits.folds


def draw_cv(alphas: Any, losses: np.ndarray, chosen: float, labels: Sequence[str], name: str, ax: Any) -> Any:
    """The curve of a table of folds x [candidates x] alphas."""
    legend = labels if len(labels) > 1 else None
    ylabel = f"held-out {name} (for tuning)"
    return plots.plot_cv(alphas, *mean_and_error(losses), ax, chosen=chosen, labels=legend, ylabel=ylabel)


@dataclass(repr=False, eq=False, kw_only=True)
class AlongPath(Bounded):
    """Base of estimators that choose an alpha from a grid."""

    alphas: Any = None
    n_alphas: int = 100
    alpha_min_ratio: float | None = None

    def _grid(self, problem: Problem, penalty: Any) -> Grid:
        return absolute_grid(problem, penalty, self.alphas, self.n_alphas, self.alpha_min_ratio)

    def _settle(self, problem: Problem, fit: PathResult, index: int) -> PathResult:
        """Record a path and the choice from it. Return that entry fitted alone, which `path` takes to rounding."""
        self.path_, self.alpha_ = fit, float(fit.alphas[index])
        start = np.concatenate(fit.task_coef(index), axis=None)
        automatic = self.alphas is None and self.alpha_min_ratio is None
        if automatic and index == self.n_alphas - 1 > 0 and not start.all():
            advice = "" if self.standardize else " If the columns differ in scale, pass standardize=True."
            warnings.warn(
                f"The smallest alpha on the grid did best, so a lower alpha_min_ratio may do better.{advice}",
                stacklevel=3,
            )
        if self.alpha_ >= fit.alpha_max:  # where a nonconvex fit that is given a start could leap from it
            return problem.path(fit.penalty, alphas=[self.alpha_])
        return problem.path(fit.penalty, alphas=[self.alpha_], coef_init=start)


class _Search(NamedTuple):
    """A table, and what it chooses: the `best` candidate, its penalty as `adapted` to all the rows, and `relax`."""

    candidates: list[StagedCandidate]
    table: CVResult
    best: int
    adapted: Penalty
    relax: float | None
    choice: Choice

    @property
    def loss(self) -> float:
        return float(self.table.mean_and_error()[0][self.choice])


@dataclass(repr=False, eq=False)
class CrossValidated(AlongPath, GroupAware):
    penalty: Penalty | str | Sequence[Penalty | str] | None = "l1"
    _: KW_ONLY
    cv: Any = None
    scoring: Any = None
    rule: str = "min"
    n_jobs: int | None = None
    relax: float | Sequence[float] | None = None
    adaptive: float | None = None

    def _penalties(self) -> list[Penalty]:
        penalties: Any = self.penalty if isinstance(self.penalty, list | tuple) else [self.penalty]
        if not penalties:
            raise ValueError("The list of penalties, or of l1_ratio, is empty.")
        return [get_penalty(penalty) for penalty in penalties]

    def _shares(self) -> list[Any]:
        return [None] if self.relax is None else np.atleast_1d(self.relax).tolist()

    def _search(self, problem: Problem, folds: list[Fold], penalties: list[Penalty]) -> _Search:
        adapted = [adapt(problem, penalty, self.adaptive) for penalty in penalties]
        relax = None if self.relax is None else self._shares()
        candidates = [
            StagedCandidate(penalty, self._grid(problem, on_all_rows), self.adaptive, relax)
            for penalty, on_all_rows in zip(penalties, adapted, strict=True)
        ]
        measure = None if self.scoring is None else NegativeScore(self, self.scoring)
        table = tuning_table(problem, folds, candidates, self.n_jobs, measure)
        choice = table.choose(self.rule)
        best, share = divmod(choice.candidate, len(self._shares()))
        return _Search(candidates, table, best, adapted[best], self._shares()[share], choice)

    def _best_search(self, problem: Problem, folds: list[Fold]) -> _Search:
        """Search again at a larger gamma, if it was left open and separated classes cut the search short."""
        penalties = self._penalties()
        search = self._search(problem, folds, penalties)
        place = search.best
        for gentler in gentler_penalties(problem, penalties[place]):
            if not search.table.cut_short(search.table.choose()):
                break
            penalties[place] = gentler
            search = min(search, self._search(problem, folds, penalties), key=lambda own: own.loss)
        return search

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """Tune by cross-validation, then fit on all the rows.

        The arguments are those of `SparseRegressor.fit`. Rows with equal `groups`, such as scanner runs,
        stay on one side of every split, in all the tasks.
        """
        check_rule(self.rule)
        problem = self._problem(X, y, sample_weight, offset)
        # One thread throughout, so that n_jobs alone says how many cores are used.
        with one_blas_thread():
            if self.scoring is None:
                problem, folds = folds_for(problem, self.cv, groups, self.n_jobs)
            else:  # a scorer needs the real rows
                folds = make_folds(problem, self.cv, groups)
            search = self._best_search(problem, folds)
            search.table.warn_if_unconverged()
            candidate, index = search.candidates[search.best], search.choice.alpha
            fit = problem.path(search.adapted, warn=False, **candidate.grid.options(slice(index + 1)))
            if (settled := candidate.settle(problem, None, fit, index)) < index:
                fit = problem.path(search.adapted, warn=False, alphas=fit.alphas[: settled + 1])
            final = self._settle(problem, fit, settled)
            self._keep(final if search.relax is None else refit(problem, final, [0], [search.relax]))
        self.penalty_, self.relax_, self.tuning_loss_ = candidate.penalty, search.relax, search.loss
        self.alphas_ = np.repeat([own.grid.values for own in search.candidates], len(self._shares()), axis=0)
        self.cv_loss_ = search.table.loss
        if len(self.alphas_) == 1:
            self.alphas_, self.cv_loss_ = self.alphas_[0], self.cv_loss_[:, 0]
        self.cv_converged_ = search.table.converged.reshape(self.cv_loss_.shape)
        return self._finish(problem)

    def plot_cv(self, ax: Any = None) -> Any:
        """Draw the held-out loss against alpha, with its standard error."""
        self._check_fitted()
        penalties = [penalty.with_defaults(self.path_.fitted_loss.usual_curvature) for penalty in self._penalties()]
        labels = [_describe(penalty, share) for penalty, share in itertools.product(penalties, self._shares())]
        name = "loss" if self.scoring is None else "score, negated"
        return draw_cv(self.alphas_, self.cv_loss_, self.alpha_, labels, name, ax)


def _describe(penalty: Penalty, share: float | None) -> str:
    settings = penalty.get_params() | {"relax": share}
    numbers = [f"{name}={value:g}" for name, value in settings.items() if isinstance(value, int | float)]
    return " ".join([type(penalty).__name__, *numbers])


@dataclass(repr=False, eq=False)
class SparseRegressorCV(TaskRegressor, CrossValidated):
    """`SparseRegressor` with alpha, and optionally the penalty, chosen by cross-validation.

    Scaling and adaptive weights are learned inside each fold. The other parameters and attributes are
    those of `SparseRegressor`.

    Parameters
    ----------
    penalty : Penalty or str, or a list of them
    alphas : array or int, optional
        By default each penalty gets `n_alphas`, from its largest alpha down to `alpha_min_ratio` of it.
        A whole number stands for `n_alphas`.
    cv : int, splitter or iterable of (train, test), optional
        Five folds by default, unshuffled, as in scikit-learn.
    scoring : str or callable, optional
        A scikit-learn scorer. The default is the model's own loss.
    rule : {"min", "1se"}
        The least held-out loss, or the sparsest model within one standard error of it.
    relax : float or list of them, optional
        A list is tuned over.
    n_jobs : int, optional
        How many folds to fit at once. The result does not depend on it.

    Attributes
    ----------
    alpha_, penalty_, relax_
        The choice.
    alphas_ : ndarray, [candidates x] alphas
        The candidates, if there are several, are the penalties crossed with the values of `relax`.
    cv_loss_, cv_converged_ : ndarray, folds x [candidates x] alphas
        The held-out loss (or minus the score), and whether each fit met `tol`.
    tuning_loss_ : float
        The mean `cv_loss_` of the choice. It flatters the model, and is no test score.
    path_ : PathResult
        The chosen penalty's path on all the rows, down to `alpha_`.
    """


@dataclass(repr=False, eq=False)
class SparseClassifierCV(TaskClassifier, CrossValidated):
    """`SparseClassifier`, tuned as in `SparseRegressorCV`. A number of folds is stratified by class.

    Under SCAD, MCP, Lq or `relax=0`, a fit that has separated the classes is never chosen. If that cuts the
    search short and `gamma` was not given, larger ones are tried, and `penalty_` has the best.
    """
