"""Cross-validation over penalties and alphas."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.tuning.choice import choose
from soslasso.tuning.fitting import fit_fold
from soslasso.tuning.folds import Fold
from soslasso.tuning.parallel import parallel_map
from soslasso.tuning.problem import Problem, Rows, held_out_loss

Measure = Callable[[Problem, Rows, Sequence[np.ndarray]], np.ndarray]


@dataclass(frozen=True)
class CVResult:
    """Tables of folds x penalties x alphas. They serve to tune, and overstate how well the winner does."""

    loss: np.ndarray
    support: np.ndarray
    converged: np.ndarray

    def choose(self, rule: str = "min") -> tuple[int, int]:
        """The indices of the chosen penalty and alpha."""
        return choose(self.loss, self.support, rule)

    def warn_if_unconverged(self) -> None:
        """Give one `ConvergenceWarning` for all the folds."""
        if self.converged.all():
            return
        from sklearn.exceptions import ConvergenceWarning

        folds = np.flatnonzero(~self.converged.all(axis=(1, 2))).tolist()
        warnings.warn(
            f"{np.count_nonzero(~self.converged)} of {self.converged.size} cross-validation fits fell short "
            f"of tol, in folds {folds}. Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )


def cross_validate(
    problem: Problem,
    folds: Sequence[Fold],
    penalties: Sequence[Any],
    *,
    alphas: Any = None,
    fractions: Any = None,
    measure: Measure = held_out_loss,
    n_jobs: int | None = None,
) -> CVResult:
    """Fit every penalty on every fold. Folds whose test rows all have weight zero are left out.

    Parameters
    ----------
    alphas, fractions : array, falling
        One of the two: a grid for all the penalties, or a row for each. Fractions multiply each fit's
        own largest alpha, so that held-out rows have no say in the grid.
    measure : callable
        `measure(problem, rows, margins)` gives the loss at each alpha.
    """
    name, grid = ("alphas", alphas) if fractions is None else ("fractions", fractions)
    grids = np.broadcast_to(grid, (len(penalties), np.shape(grid)[-1]))
    folds = [
        fold
        for fold in folds
        if any(weights[rows].any() for weights, rows in zip(problem.sample_weight, fold.test, strict=True))
    ]
    if not folds:
        raise ValueError("No fold holds out a row with a positive weight.")

    def run(piece: tuple[Fold, int]) -> tuple[np.ndarray, ...]:
        fold, index = piece
        fit = fit_fold(problem, fold, penalties[index], **{name: grids[index]})
        return measure(problem, fold.test, fit.margins), fit.support, fit.converged

    pieces = [(fold, index) for fold in folds for index in range(len(penalties))]
    results = parallel_map(run, pieces, n_jobs, description="Cross-validating")
    return CVResult(*(np.reshape(table, (len(folds), *grids.shape)) for table in zip(*results, strict=True)))
