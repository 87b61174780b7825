"""The parts of cross-validation, for a loop of your own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.data import Rows
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.choice import CVResult, choose, mean_and_error
from soslasso.resampling.driver import tuning_table
from soslasso.resampling.executors.threads import parallel_map
from soslasso.resampling.folds import Fold, check_folds, make_folds
from soslasso.resampling.grids import Grid
from soslasso.resampling.metrics import held_out_loss
from soslasso.resampling.problem import Problem
from soslasso.runtime.threads import one_blas_thread
from soslasso.solvers import PathResult

__all__ = [
    "CVResult",
    "Fold",
    "FoldFit",
    "Problem",
    "check_folds",
    "choose",
    "cross_validate",
    "fit_fold",
    "held_out_loss",
    "make_folds",
    "mean_and_error",
    "one_blas_thread",
    "parallel_map",
]


@dataclass(frozen=True)
class FoldFit:
    """What a fold leaves behind. It is plain arrays, each with one entry per alpha.

    Attributes
    ----------
    margins : list of ndarray
        For each task, the linear predictors of its test rows: rows x alphas [x classes or responses].
    support : ndarray
        The number of nonzero coefficients, over all the tasks.
    """

    alphas: np.ndarray
    margins: list[np.ndarray]
    support: np.ndarray
    converged: np.ndarray


def fit_fold(problem: Problem, fold: Fold, penalty: Any = None, **grid: Any) -> FoldFit:
    """Fit a path on the fold's training rows, and predict its test rows.

    `grid` is `alphas=` or `fractions=`, as for `soslasso.path`. Scaling, class weights and the largest
    alpha come from the training rows alone. Nothing is warned about: the caller reads `converged`.
    """
    problem = problem.pinned(fold.train)
    test = [every[rows] for every, rows in zip(problem.all_rows(), fold.test, strict=True)]
    with one_blas_thread():
        fit = problem.path(penalty, fold.train, warn=False, **grid)
        margins = problem.training(fold.train).margins(fit, test)
    margins = [own.reshape(own.shape[:2] + problem.output_shape) for own in margins]
    return FoldFit(fit.alphas, margins, np.diff(fit.coef.indptr), fit.converged)


@dataclass(frozen=True, eq=False)
class _CallersPaths(Candidate):
    fit_paths: Callable[..., list[PathResult]]

    def paths(self, problem: Problem, rows: Rows | None) -> list[PathResult]:
        return self.fit_paths(problem, self.penalty, rows, **self.grid.options())


def cross_validate(
    problem: Problem,
    folds: Sequence[Fold],
    penalties: Sequence[Any],
    *,
    alphas: Any = None,
    fractions: Any = None,
    paths: Callable[..., list[PathResult]] | None = None,
    measure: Callable[[Problem, Rows, PathResult], np.ndarray] | None = None,
    n_jobs: int | None = None,
) -> CVResult:
    """Fit every penalty on every fold. Folds whose test rows all have weight zero are left out.

    Parameters
    ----------
    alphas, fractions : array, falling
        One of the two: a grid for all the penalties, or a row for each. Fractions multiply each fit's
        own largest alpha, so that held-out rows have no say in the grid.
    paths : callable, optional
        `paths(problem, penalty, rows, **grid)` gives the variants of a penalty's path on one fold.
        They lie side by side on the tables' axis of penalties.
    measure : callable, optional
        `measure(problem, rows, fit)` gives the loss at each alpha. The default is `held_out_loss`.
    """
    kind, values = ("alphas", alphas) if fractions is None else ("fractions", fractions)
    grids = [Grid(kind, own) for own in np.broadcast_to(values, (len(penalties), np.shape(values)[-1]))]
    candidates = [
        Candidate(penalty, grid) if paths is None else _CallersPaths(penalty, grid, paths)
        for penalty, grid in zip(penalties, grids, strict=True)
    ]
    every = problem.all_rows()
    folds = [Fold(*([own[rows] for own, rows in zip(every, side, strict=True)] for side in fold)) for fold in folds]
    return tuning_table(problem, folds, candidates, n_jobs, measure)
