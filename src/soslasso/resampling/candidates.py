"""What tuning chooses among, and the model that a choice gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.data import Rows
from soslasso.resampling.grids import Grid
from soslasso.resampling.metrics import mean_weights, null_loss, task_losses
from soslasso.resampling.problem import Problem
from soslasso.runtime.arrays import Bools, Floats
from soslasso.solvers import PathResult

# A task whose training loss is below this share of the empty model's has had its classes separated.
_SEPARATED = 0.01
# A multiple of the largest alpha of all the rows, at which every fold's fit is empty.
_SURELY_EMPTY = 1e30


@dataclass
class Model:
    """One fit. `coef` is one row, and `intercept` is tasks x outputs, laid out as in `PathResult`.

    The driver adds `margins`: for each task, the held-out rows' linear predictors, rows x outputs.
    """

    coef: sparse.csr_array
    intercept: Floats
    alpha: float = np.nan
    objective: float = np.nan
    gap: float = np.nan
    n_iter: int = 0
    converged: bool = True
    margins: list[Floats] = field(default_factory=list)

    @classmethod
    def at(cls, fit: PathResult, index: int) -> "Model":
        coef = fit.coef if len(fit.alphas) == 1 else fit.coef[[index]]
        intercept = fit.intercept[index].reshape(len(fit.n_features), -1)
        figures = fit.alphas[index], fit.objective[index], fit.gap[index], fit.n_iter[index], fit.converged[index]
        return cls(coef, intercept, *(figure.item() for figure in figures))


@dataclass(frozen=True, eq=False)
class Candidate:
    """A penalty and its alphas. A subclass can fit in another way, and `rows` of None means all of them."""

    penalty: Any
    grid: Grid

    def jumps(self, problem: Problem) -> bool:
        """Whether a feature can leap to its unpenalised size, which is infinite where it separates the classes."""
        return not problem.resolve(self.penalty).convex

    def grid_options(self, problem: Problem) -> dict[str, Floats]:
        """The grid for a fold. If fits jump, a fold's can be far from empty where that of all the rows is."""
        if self.grid.starts_empty and self.jumps(problem):
            return {"alphas": np.append(_SURELY_EMPTY * self.grid.values[0], self.grid.values[1:])}
        return self.grid.options()

    def paths(self, problem: Problem, rows: Rows | None) -> list[PathResult]:
        """The path on these rows, or several variants of it, which lie side by side in the tables."""
        return [problem.path(self.penalty, rows, warn=False, **self.grid_options(problem))]

    def eligible(self, problem: Problem, rows: Rows | None, fit: PathResult) -> Bools:
        """Which of a path's fits may be chosen: none from the first that has separated a task's classes."""
        eligible = np.ones(len(fit.alphas), bool)
        if self.grid.fixed:
            eligible[:-1] = False
        elif problem.loss.classifies and self.jumps(problem):
            eligible[1:] = ~np.logical_or.accumulate(_separated(problem, rows, fit)[1:])
        return eligible

    def settle(self, problem: Problem, rows: Rows | None, fit: PathResult, index: int) -> int:
        """The chosen `index` of a path on these rows or, if that fit is not eligible, the last before it that is."""
        return int(self.eligible(problem, rows, fit)[: index + 1].nonzero()[0].max(initial=0))

    def model(self, problem: Problem, rows: Rows | None, index: int, fit: PathResult | None = None) -> Model:
        """The model at one alpha of the grid, which is taken from `fit` if the whole path is at hand."""
        if fit is None:
            first = 0 if self.jumps(problem) else index  # such a fit walks down the path in any case
            fit = problem.path(self.penalty, rows, warn=False, **self.grid.options(slice(first, index + 1)))
            index -= first
        return Model.at(fit, self.settle(problem, rows, fit, index))


def _separated(problem: Problem, rows: Rows | None, fit: PathResult) -> Bools:
    training = problem.training(rows)
    used = [weights.nonzero()[0] for weights in training.sample_weight]
    weights = [own * len(used) for own in mean_weights(training, used)]
    tasks = zip(training.targets, used, weights, strict=True)
    empty = np.array([null_loss(training.loss, y[own], training.n_outputs, weight) for y, own, weight in tasks])
    return (task_losses(training, fit, used, weights) < _SEPARATED * empty[:, None]).any(axis=0)
