"""scikit-learn's LassoCV and ElasticNetCV, by the same names and arguments."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from soslasso.estimators.lasso import Namesake
from soslasso.estimators.tuned import GroupAware, draw_cv, folds_for
from soslasso.penalties import L1L2
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.choice import check_rule
from soslasso.resampling.driver import tuning_table
from soslasso.resampling.executors.threads import one_blas_thread
from soslasso.resampling.grids import absolute_grid
from soslasso.resampling.problem import Problem


@dataclass(repr=False, eq=False, kw_only=True)
class _NamesakeCV(Namesake, GroupAware):
    eps: float = 1e-3
    alphas: Any = 100
    n_alphas: int | None = None
    cv: Any = None
    rule: str = "min"
    n_jobs: int | None = None
    positive: bool = False
    precompute: Any = "auto"
    verbose: int = 0

    def _l1_ratios(self) -> list[float]:
        return [1.0]

    def _candidate(self, problem: Problem, penalty: L1L2) -> Candidate:
        alphas = self.alphas if self.n_alphas is None or np.ndim(self.alphas) else self.n_alphas
        return Candidate(penalty, absolute_grid(problem, penalty, alphas, alpha_min_ratio=self.eps))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune by cross-validation, then fit on all the rows. Rows of one group stay together."""
        check_rule(self.rule)
        X, y, sample_weight = self._check_fit_data(X, y, sample_weight)
        problem = Problem(X, y, sample_weight=sample_weight, **self._path_options())
        ratios = self._l1_ratios()
        if not ratios:
            raise ValueError("The list of penalties, or of l1_ratio, is empty.")
        with one_blas_thread():
            problem, folds = folds_for(problem, self.cv, groups, self.n_jobs)
            candidates = [self._candidate(problem, L1L2(ratio)) for ratio in ratios]
            table = tuning_table(problem, folds, candidates, self.n_jobs)
            table.warn_if_unconverged()
            best, index = table.choose(self.rule)
            grids = np.array([candidate.grid.values for candidate in candidates])
            self._keep(problem.path(candidates[best].penalty, alphas=grids[best, [index]]))
        self._match_scikit_learn(X)
        self.alpha_ = float(grids[best, index])
        self.alphas_ = grids[0] if len(grids) == 1 or np.ndim(self.alphas) else grids
        self.mse_path_ = np.squeeze(2 * np.moveaxis(table.loss, 0, -1))
        self.cv_loss_ = table.loss if len(ratios) > 1 else table.loss[:, 0]
        self.cv_converged_ = table.converged.reshape(self.cv_loss_.shape)
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best]
        return self

    def plot_cv(self, ax: Any = None) -> Any:
        """Draw the held-out mean squared error against alpha, with its standard error."""
        self._check_fitted()
        labels = [f"l1_ratio = {ratio:g}" for ratio in self._l1_ratios()]
        return draw_cv(self.alphas_, 2 * self.cv_loss_, self.alpha_, labels, "mean squared error", ax)


@dataclass(repr=False, eq=False)
class LassoCV(_NamesakeCV):
    """`Lasso` with alpha chosen by cross-validation, as in scikit-learn.

    The other parameters and attributes are those of `Lasso`.

    Parameters
    ----------
    alphas : int or array
        How many alphas to try (`n_alphas` says the same), or which.
    eps : float
        The smallest alpha of the automatic grid, over the largest.
    cv : int, splitter or iterable, optional
        Five folds by default.
    rule : {"min", "1se"}
        The least held-out error, or the largest alpha within one standard error of it.
    n_jobs : int, optional
        How many folds to fit at once.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray, falling
    mse_path_ : ndarray, alphas x folds
    cv_loss_, cv_converged_ : ndarray, folds x alphas
        Half the mean squared error, and whether each fit met `tol`.
    """


@dataclass(repr=False, eq=False, kw_only=True)
class ElasticNetCV(_NamesakeCV):
    """`ElasticNet` tuned as in `LassoCV`, also over `l1_ratio` if that is a list.

    The choice is in `l1_ratio_`. With a list, `mse_path_` and an automatic `alphas_` gain a first axis.
    """

    l1_ratio: Any = 0.5

    def _l1_ratios(self) -> list[float]:
        return np.atleast_1d(self.l1_ratio).tolist()
