"""Any penalty, with alpha chosen by cross-validation."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from soslasso import plots
from soslasso.estimators.path_model import TaskClassifier, TaskRegressor
from soslasso.estimators.sparse import Bounded
from soslasso.penalties import L1, Penalty
from soslasso.solvers import PathResult
from soslasso.tuning import Problem, cross_validate, make_folds, mean_and_error, one_blas_thread
from soslasso.tuning.choice import check_rule
from soslasso.tuning.condense import condense
from soslasso.tuning.search import alpha_grids, path_loss
from soslasso.tuning.two_stage import adapt, refit, staged_paths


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

    def _grids(self, problem: Problem, penalties: Sequence[Any]) -> np.ndarray:
        return alpha_grids(
            problem, penalties, self.alphas, n_alphas=self.n_alphas, alpha_min_ratio=self.alpha_min_ratio
        )

    def _settle(self, problem: Problem, fit: PathResult, index: int) -> PathResult:
        """Record a path and the choice from it. Return that entry fitted alone, which `path` takes to rounding."""
        self.path_ = dataclasses.replace(fit, feature_names=self._feature_names())
        self.alpha_ = float(fit.alphas[index])
        start = np.concatenate(fit.task_coef(index), axis=None)
        automatic = self.alphas is None and self.alpha_min_ratio is None
        if automatic and index == self.n_alphas - 1 > 0 and not start.all():
            advice = "" if self.standardize else " If the columns differ in scale, pass standardize=True."
            warnings.warn(
                f"The smallest alpha on the grid did best, so a lower alpha_min_ratio may do better.{advice}",
                stacklevel=3,
            )
        return problem.path(fit.penalty, alphas=[self.alpha_], coef_init=start)


@dataclass(repr=False, eq=False)
class _CrossValidated(AlongPath):
    penalty: Penalty | Sequence[Penalty] | None = None
    _: KW_ONLY
    cv: Any = None
    scoring: Any = None
    rule: str = "min"
    n_jobs: int | None = None
    relax: float | Sequence[float] | None = None
    adaptive: float | None = None

    def _penalties(self) -> list[Any]:
        if isinstance(self.penalty, list | tuple):
            return list(self.penalty)
        return [L1() if self.penalty is None else self.penalty]

    def _shares(self) -> list[Any]:
        return [None] if self.relax is None else np.atleast_1d(self.relax).tolist()

    def _measure(self) -> Any:
        if self.scoring is None:
            return path_loss
        from soslasso.estimators.scoring import NegativeScore

        return NegativeScore(self, self.scoring)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """Tune by cross-validation, then fit on all the rows.

        The arguments are those of `SparseRegressor.fit`. Rows with equal `groups`, such as scanner runs,
        stay on one side of every split, in all the tasks.
        """
        check_rule(self.rule)
        problem = self._problem(X, y, sample_weight, offset)
        penalties, shares = self._penalties(), self._shares()
        # One thread throughout, so that n_jobs alone says how many cores are used.
        with one_blas_thread():
            folds = make_folds(problem, self.cv, groups)
            if self.scoring is None:  # a scorer needs the real rows
                problem, folds = condense(problem, folds, self.n_jobs)
            adapted = [adapt(problem, penalty, self.adaptive) for penalty in penalties]
            grids = self._grids(problem, adapted)
            table = cross_validate(
                problem,
                folds,
                penalties,
                alphas=grids,
                paths=functools.partial(staged_paths, adaptive=self.adaptive, relax=self.relax),
                measure=self._measure(),
                n_jobs=self.n_jobs,
            )
            table.warn_if_unconverged()
            candidate, index = table.choose(self.rule)
            best, share = divmod(candidate, len(shares))
            fit = problem.path(adapted[best], alphas=grids[best, : index + 1], warn=False)
            final = self._settle(problem, fit, index)
            self._keep(final if self.relax is None else refit(problem, final, [0], [shares[share]]))
        self.penalty_, self.relax_ = penalties[best], shares[share]
        self.alphas_, self.cv_loss_ = np.repeat(grids, len(shares), axis=0), table.loss
        if len(self.alphas_) == 1:
            self.alphas_, self.cv_loss_ = self.alphas_[0], table.loss[:, 0]
        self.cv_converged_ = table.converged.reshape(self.cv_loss_.shape)
        self.tuning_loss_ = float(table.loss[:, candidate, index].mean())
        return self

    def plot_cv(self, ax: Any = None) -> Any:
        """Draw the held-out loss against alpha, with its standard error."""
        self._check_fitted()
        labels = [_describe(penalty, share) for penalty, share in itertools.product(self._penalties(), self._shares())]
        name = "loss" if self.scoring is None else "score, negated"
        return draw_cv(self.alphas_, self.cv_loss_, self.alpha_, labels, name, ax)


def _describe(penalty: Penalty, share: float | None) -> str:
    settings = penalty.get_params() | {"relax": share}
    numbers = [f"{name}={value:g}" for name, value in settings.items() if isinstance(value, int | float)]
    return " ".join([type(penalty).__name__, *numbers])


@dataclass(repr=False, eq=False)
class SparseRegressorCV(TaskRegressor, _CrossValidated):
    """`SparseRegressor` with alpha, and optionally the penalty, chosen by cross-validation.

    Scaling and adaptive weights are learned inside each fold. The other parameters and attributes are
    those of `SparseRegressor`.

    Parameters
    ----------
    penalty : Penalty or list of them, optional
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
class SparseClassifierCV(TaskClassifier, _CrossValidated):
    """`SparseClassifier`, tuned as in `SparseRegressorCV`. A number of folds is stratified by class."""
