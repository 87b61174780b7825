"""Cross-validation over penalties and alphas."""

import itertools
import numbers
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.penalties import L1L2
from soslasso.resampling.executors.threads import parallel_map
from soslasso.solvers import PathResult
from soslasso.solvers.grid import read_alphas
from soslasso.tuning.choice import choose
from soslasso.tuning.fitting import held_out_margins
from soslasso.tuning.folds import Fold
from soslasso.tuning.problem import Problem, Rows, held_out_loss

RIDGE_FRACTIONS = 10.0, 1e-6  # the ends of its tuning grid, over the first alpha of `path`'s
# With fewer values in X, a fit is mostly Python, and threads only wait for each other.
_FEW_VALUES = 2**15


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


def _tuning_grid(problem: Problem, penalty: Any, spacing: dict[str, Any]) -> np.ndarray:
    grid = problem.alpha_grid(penalty, **spacing)
    if isinstance(penalty, L1L2) and penalty.l1_ratio == 0 and spacing.get("alpha_min_ratio") is None:
        # Ridge still halves a direction at an alpha of its squared singular value, so the best lies beyond them.
        top, bottom = RIDGE_FRACTIONS
        return np.geomspace(top * grid[0], min(bottom * grid[0], 1e-3 * grid[-1]), len(grid))
    return grid


def alpha_grids(problem: Problem, penalties: Sequence[Any], alphas: Any, **spacing: Any) -> np.ndarray:
    """A falling row of alphas for each penalty: those given, or else its default grid on all the rows.

    A whole number for `alphas` is their count, as in scikit-learn.
    """
    if not penalties:
        raise ValueError("The list of penalties, or of l1_ratio, is empty.")
    if isinstance(alphas, numbers.Integral):
        alphas, spacing = None, spacing | {"n_alphas": alphas}
    if alphas is None:
        return np.array([_tuning_grid(problem, penalty, spacing) for penalty in penalties])
    return np.tile(np.sort(read_alphas(alphas, "alphas"))[::-1], (len(penalties), 1))


def path_loss(problem: Problem, rows: Rows, fit: PathResult) -> np.ndarray:
    """The model's own loss on `rows`, at each alpha."""
    return held_out_loss(problem, rows, held_out_margins(problem, rows, fit))


def _one_path(problem: Problem, penalty: Any, rows: Rows, **grid: Any) -> list[PathResult]:
    return [problem.path(penalty, rows, warn=False, **grid)]


def cross_validate(
    problem: Problem,
    folds: Sequence[Fold],
    penalties: Sequence[Any],
    *,
    alphas: Any = None,
    fractions: Any = None,
    paths: Callable[..., list[PathResult]] = _one_path,
    measure: Callable[[Problem, Rows, PathResult], np.ndarray] = path_loss,
    n_jobs: int | None = None,
) -> CVResult:
    """Fit every penalty on every fold. Folds whose test rows all have weight zero are left out.

    Parameters
    ----------
    alphas, fractions : array, falling
        One of the two: a grid for all the penalties, or a row for each. Fractions multiply each fit's
        own largest alpha, so that held-out rows have no say in the grid.
    paths : callable
        `paths(problem, penalty, rows, **grid)` gives the variants of a penalty's path on one fold.
        They lie side by side on the tables' axis of penalties.
    measure : callable
        `measure(problem, rows, fit)` gives the loss at each alpha.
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

    def run(piece: tuple[Fold, int]) -> list[tuple[np.ndarray, ...]]:
        fold, index = piece
        fits = paths(problem, penalties[index], fold.train, **{name: grids[index]})
        return [(measure(problem, fold.test, fit), np.diff(fit.coef.indptr), fit.converged) for fit in fits]

    if sum(x.size for x in problem.X) < _FEW_VALUES:
        n_jobs = None
    pieces = [(fold, index) for fold in folds for index in range(len(penalties))]
    rows = itertools.chain.from_iterable(parallel_map(run, pieces, n_jobs, description="Cross-validating"))
    return CVResult(*(np.reshape(table, (len(folds), -1, grids.shape[1])) for table in zip(*rows, strict=True)))
