"""Any penalty, with alpha chosen by cross-validation."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from soslasso.estimators.cross_validation import TunedPath
from soslasso.estimators.path_model import TaskClassifier, TaskRegressor
from soslasso.estimators.scoring import NegativeScore
from soslasso.estimators.sparse import Bounded
from soslasso.penalties import Penalty, get_penalty
from soslasso.resampling.grids import Grid, absolute_grid
from soslasso.resampling.problem import Problem
from soslasso.resampling.search import Chosen
from soslasso.solvers import PathResult


@dataclass(repr=False, eq=False, kw_only=True)
class AlongPath(Bounded):
    """Base of estimators that choose an alpha from a grid."""

    alphas: Any = None
    n_alphas: int = 100
    alpha_min_ratio: float | None = None
    max_size: int | None = None

    def _grid(self, problem: Problem, penalty: Any) -> Grid:
        return absolute_grid(problem, penalty, self.alphas, self.n_alphas, self.alpha_min_ratio)

    def _warn_if_grid_is_short(self, path: PathResult, index: int) -> None:
        automatic = self.alphas is None and self.alpha_min_ratio is None
        if automatic and index == self.n_alphas - 1 > 0 and path.size[index] < path.coef.shape[1]:
            advice = "" if self.standardize else " If the columns differ in scale, pass standardize=True."
            warnings.warn(
                f"The smallest alpha on the grid did best, so a lower alpha_min_ratio may do better.{advice}",
                stacklevel=3,
            )


@dataclass(repr=False, eq=False)
class CrossValidated(AlongPath, TunedPath):
    penalty: Penalty | str | Sequence[Penalty | str] | None = "l1"
    _: KW_ONLY
    scoring: Any = None
    relax: float | Sequence[float] | None = None
    adaptive: float | None = None

    def _penalties(self) -> list[Penalty]:
        penalties: Any = self.penalty if isinstance(self.penalty, list | tuple) else [self.penalty]
        return [get_penalty(penalty) for penalty in penalties]

    def _shares(self) -> Any:
        return None if self.relax is None else np.atleast_1d(self.relax).tolist()

    def _keep_chosen(self, problem: Problem, chosen: Chosen) -> None:
        super()._keep_chosen(problem, chosen)
        self.penalty_, self.relax_ = chosen.penalty, chosen.relax
        self._finish(problem)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """Tune by cross-validation, then fit on all the rows.

        The arguments are those of `SparseRegressor.fit`. Rows with equal `groups`, such as scanner runs,
        stay on one side of every split, in all the tasks.
        """
        self._forget_fit()
        problem = self._problem(X, y, sample_weight, offset)
        measure = None if self.scoring is None else NegativeScore(self, self.scoring)
        self._tune(problem, groups, self._penalties(), relax=self._shares(), adaptive=self.adaptive, measure=measure)
        self._warn_if_grid_is_short(self.path_, len(self.path_.alphas) - 1)
        return self

    def plot_cv(self, ax: Any = None) -> Any:
        """Draw the held-out loss against alpha, with its standard error, both rules' alphas and the models' sizes."""
        self._check_fitted()
        loss = self.path_.fitted_loss
        penalties = [penalty.with_defaults(loss.usual_curvature) for penalty in self._penalties()]
        labels = [_describe(*variant) for variant in itertools.product(penalties, self._shares() or [None])]
        if self.scoring is None:
            return self._draw_cv(ax, labels, f"{loss.name} loss")
        return self._draw_cv(ax, labels, f"{self.scoring if isinstance(self.scoring, str) else 'score'}, negated")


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
    max_size : int, optional
        The most nonzero coefficients that the model may have. Each grid ends where the path on all the rows
        would pass it.
    cv : int, splitter, array or iterable of (train, test), optional
        Five folds by default, unshuffled, as in scikit-learn. An array has each row's fold number.
    scoring : str or callable, optional
        A scikit-learn scorer. The default is the model's own loss.
    rule : {"min", "1se"}
        The least held-out loss, or the sparsest model within one standard error of it. `with_rule` gives
        the other rule's model from the same fit.
    keep_predictions : bool
        Keep `cv_predictions_`, at the cost of a fit at one alpha for each fold and rule.
    relax : float or list of them, optional
        A list is tuned over.
    n_jobs : int, optional
        How many folds to fit at once. The result does not depend on it.

    Attributes
    ----------
    alpha_, penalty_, relax_
        The choice.
    alpha_min_, alpha_1se_ : float
        Each rule's alpha.
    alphas_ : ndarray, [candidates x] alphas
        The candidates, if there are several, are the penalties crossed with the values of `relax`.
        A grid that `max_size` cut shorter than another repeats its last alpha.
    stopped_early_ : bool
        Whether `max_size` cut a grid.
    cv_loss_, cv_size_, cv_converged_ : ndarray, folds x [candidates x] alphas
        The held-out loss (or minus the score), the number of nonzero coefficients, and whether each fit met `tol`.
    cv_predictions_ : ndarray, or a list of them for tasks
        What `predict` (for classes, `predict_proba`) gives each row, from the fold that held it out.
    one_se_loss_ : float
        The least mean `cv_loss_` plus its standard error.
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
