"""What tuning chooses among, and the model that a choice gives."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from soslasso.data import Rows
from soslasso.penalties import Penalty, get_penalty
from soslasso.resampling.grids import Grid
from soslasso.resampling.problem import Problem
from soslasso.runtime.arrays import Bools, Floats, class_margins
from soslasso.solvers import PathResult

# A fit has separated a task's classes when it is this sure, in log odds, of most training rows of each.
_CERTAIN = np.log(1e4)
# Multiples of the default gamma. Near to separation the log loss curves far less than at its start.
_GENTLER = (16, 256)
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


def gentler_penalties(problem: Problem, penalty: Any) -> list[Penalty]:
    """SCAD or MCP at larger gammas, if none was given: what to try where the default separates the classes."""
    penalty = get_penalty(penalty)
    if not problem.loss.classifies or penalty.get_params().get("gamma", 0) is not None:
        return []
    gamma = penalty.with_defaults(problem.loss.usual_curvature).get_params()["gamma"]
    return [copy.copy(penalty).set_params(gamma=multiple * gamma) for multiple in _GENTLER]


def _separated(problem: Problem, rows: Rows | None, fit: PathResult) -> Bools:
    training = problem.training(rows)
    used = [weights.nonzero()[0] for weights in training.sample_weight]
    separated = np.zeros(len(fit.alphas), bool)
    for y, own, margins in zip(training.targets, used, training.margins(fit, used), strict=True):
        sure_of_all = np.ones(len(fit.alphas), bool)
        for label in np.unique(y[own]):
            scores = class_margins(margins[y[own] == label])
            lead = scores[..., label] - np.delete(scores, label, axis=-1).max(axis=-1)
            sure_of_all &= np.mean(lead > _CERTAIN, axis=0) > 0.5
        separated |= sure_of_all
    return separated
