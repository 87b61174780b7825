"""One fold's fit: the piece of work that every kind of tuning is made of."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.resampling.executors.threads import one_blas_thread
from soslasso.solvers import PathResult
from soslasso.tuning.folds import Fold
from soslasso.tuning.problem import Problem, Rows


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
    with one_blas_thread():
        fit = problem.path(penalty, fold.train, warn=False, **grid)
        margins = held_out_margins(problem, fold.test, fit)
    return FoldFit(fit.alphas, margins, np.diff(fit.coef.indptr), fit.converged)


def held_out_margins(problem: Problem, rows: Rows, fit: PathResult) -> list[np.ndarray]:
    """For each task, the linear predictors of its `rows` along a path."""
    X = [x[kept] for x, kept in zip(problem.X, rows, strict=True)]
    offset = [o if o is None else o[kept] for o, kept in zip(problem.offset, rows, strict=True)]
    margins = fit.predict(problem.as_given(X), offset=problem.as_given(offset))
    return margins if problem.multi_task else [margins]
