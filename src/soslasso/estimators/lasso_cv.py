"""scikit-learn's LassoCV, ElasticNetCV and MultiTaskLassoCV, by the same names and arguments."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from soslasso.estimators.cross_validation import TunedPath
from soslasso.estimators.lasso import JointResponses, Namesake
from soslasso.estimators.lasso_path import alphas_or_count
from soslasso.penalties import L1L2, Penalty
from soslasso.resampling.grids import Grid, absolute_grid
from soslasso.resampling.problem import Problem
from soslasso.resampling.search import Chosen
from soslasso.solvers.multitask_net import across_responses


@dataclass(repr=False, eq=False, kw_only=True)
class _NamesakeCV(Namesake, TunedPath):
    eps: float = 1e-3
    alphas: Any = 100
    n_alphas: int | None = None
    verbose: int = 0

    _keeps_path = False  # scikit-learn's do not, and it would add a fifth to their time

    def _l1_ratios(self) -> list[float]:
        return [1.0]

    def _penalties(self, problem: Problem) -> list[Penalty]:
        return [L1L2(ratio) for ratio in self._l1_ratios()]

    def _grid(self, problem: Problem, penalty: Penalty) -> Grid:
        return absolute_grid(problem, penalty, alphas_or_count(self.alphas, self.n_alphas), alpha_min_ratio=self.eps)

    def _keep_chosen(self, problem: Problem, chosen: Chosen) -> None:
        super()._keep_chosen(problem, chosen)
        self._match_scikit_learn(problem.X[0])

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune by cross-validation, then fit on all the rows. Rows of one group stay together."""
        self._forget_fit()
        problem = Problem(*self._read_task(X, y), sample_weight=sample_weight, **self._path_options())
        self._tune(problem, groups, self._penalties(problem))
        if np.ndim(self.alphas) and self.alphas_.ndim == 2 and not self.stopped_early_:
            self.alphas_ = self.alphas_[0]
        self.mse_path_ = np.squeeze(self._mse_per_loss() * np.moveaxis(self.cv_loss_, 0, -1))
        return self

    def _mse_per_loss(self) -> float:
        """The loss is half the squared error, summed over the responses."""
        return 2 / len(np.atleast_2d(self.coef_))

    def plot_cv(self, ax: Any = None) -> Any:
        """Draw the held-out mean squared error against alpha, as `SparseRegressorCV.plot_cv` does its loss."""
        self._check_fitted()
        labels = [f"l1_ratio = {ratio:g}" for ratio in self._l1_ratios()]
        return self._draw_cv(ax, labels, "mean squared error", self._mse_per_loss())


@dataclass(repr=False, eq=False, kw_only=True)
class LassoCV(_NamesakeCV):
    """`Lasso` with alpha chosen by cross-validation, as in scikit-learn.

    The other parameters and attributes are those of `Lasso`.

    Parameters
    ----------
    alphas : int or array
        How many alphas to try (`n_alphas` says the same), or which.
    eps : float
        The smallest alpha of the automatic grid, over the largest.
    cv : int, splitter, array or iterable, optional
        Five folds by default. An array has each row's fold number.
    rule : {"min", "1se"}
        The least held-out error, or the largest alpha within one standard error of it.
    n_jobs : int, optional
        How many folds to fit at once.
    max_size, keep_predictions
        As for `SparseRegressorCV`.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray, falling
    mse_path_ : ndarray, alphas x folds
    cv_loss_, cv_converged_ : ndarray, folds x alphas
        Half the mean squared error, and whether each fit met `tol`.
    alpha_min_, alpha_1se_, one_se_loss_, tuning_loss_, cv_size_, cv_predictions_, stopped_early_
        As for `SparseRegressorCV`.
    """

    positive: bool = False
    precompute: Any = "auto"


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetCV(_NamesakeCV):
    """`ElasticNet` tuned as in `LassoCV`, also over `l1_ratio` if that is a list.

    The choice is in `l1_ratio_`. With a list, `mse_path_` and an automatic `alphas_` gain a first axis.
    """

    l1_ratio: Any = 0.5
    positive: bool = False
    precompute: Any = "auto"

    def _l1_ratios(self) -> list[float]:
        return np.atleast_1d(self.l1_ratio).tolist()

    def _keep_chosen(self, problem: Problem, chosen: Chosen) -> None:
        super()._keep_chosen(problem, chosen)
        self.l1_ratio_ = chosen.penalty.get_params()["l1_ratio"]


@dataclass(repr=False, eq=False)
class MultiTaskLassoCV(JointResponses, _NamesakeCV):
    """`MultiTaskLasso` tuned as in `LassoCV`, without `positive` and `precompute`. y is rows x responses.

    `mse_path_` is a mean over the responses, and `cv_loss_` is half their sum.
    """

    def _penalties(self, problem: Problem) -> list[Penalty]:
        return [across_responses(*problem.n_features)]
