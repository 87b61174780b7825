"""What passes between the path loop and the inner solvers."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from soslasso.linalg.columns import Columns, add_combination
from soslasso.losses.evaluate import evaluate
from soslasso.runtime.arrays import NO_IDS, Bools, Floats, Ints
from soslasso.solvers.problem import Problem
from soslasso.solvers.terms import Term

ROUGH = 1e-3


class Point(NamedTuple):
    """Coefficients of the columns `ids`. Set penalties add each set's share of them, by its norm."""

    ids: Ints
    coef: Floats
    set_numbers: Ints = NO_IDS
    set_norms: Floats = np.empty(0)

    def on(self, working: "Working") -> tuple[Floats, Floats]:
        """The coefficients and the shares' norms, for that working set's columns and sets."""
        norms = scatter(self.set_norms, self.set_numbers, working.term.set_numbers)
        return scatter(self.coef, self.ids, working.ids), norms


def scatter(values: Floats, own: Ints, wanted: Ints) -> Floats:
    """`values`, which belong to the sorted numbers `own`, at the sorted numbers `wanted`; 0 elsewhere."""
    if own is wanted:
        return values.copy()
    if not len(own):
        return np.zeros((*values.shape[:-1], len(wanted)))
    place = np.minimum(own.searchsorted(wanted), len(own) - 1)
    return np.where(own[place] == wanted, values.take(place, axis=-1), 0.0)


def strongest(levels: Floats, floor: float, room: int) -> Ints:
    """About `room` of the highest levels above `floor`. Ties are kept, so that no set is cut in two."""
    found = (levels > floor).nonzero()[0]
    if len(found) > room:
        levels = levels[found]
        found = found[levels >= np.partition(levels, -room)[-room]]
    return found


class Working:
    """The problem cut down to some columns."""

    def __init__(self, problem: Problem, term: Term, ids: Ints) -> None:
        """`term` is already restricted to `ids`."""
        self.ids, self.term = ids, term
        self.columns: Columns = problem.stack.columns(ids)
        self.all = np.arange(len(ids))
        self.parts: Ints = ids.searchsorted(problem.part_columns)
        self._problem, self._response = problem, problem.response

    def narrow(self, own: Ints) -> "Working":
        """Just the columns at these places."""
        return Working(self._problem, self.term.restrict(own), self.ids[own])

    def margin(self, coef: Floats) -> Floats:
        margin = self._response.offset.copy()
        add_combination(self.columns, self.all, coef, margin)
        return margin

    def residual(self, coef: Floats) -> Floats:
        return evaluate(self._response, self.margin(coef))[1].residual


class Run(NamedTuple):
    """Alphas to solve in turn. Each starts from the last that was an `anchor`, and has `budget` iterations.

    A `rough` one is only a step towards the next, and may stop at a relative gap of `ROUGH`.
    """

    alphas: Floats
    anchors: Bools
    rough: Bools
    budget: Ints


class Goal(NamedTuple):
    """When an inner solver may stop: at a gap of `relative` * objective + `absolute`, or at this residual."""

    relative: float
    absolute: float
    residual: float


@dataclass
class Solutions:
    """One row for each alpha solved. `coef` is on the columns of `working`, which may be fewer than were given.

    `dual` is the solver's best guess at the dual optimum."""

    working: Working
    coef: Floats
    dual: Floats
    loss: Floats
    penalty: Floats
    n_iter: Ints
    set_norms: Floats
    history: list[Floats] = field(default_factory=list)

    @classmethod
    def blank(cls, count: int, problem: Problem, working: Working) -> "Solutions":
        coef, dual = np.zeros((count, len(working.ids))), np.empty((count, problem.stack.n_rows))
        set_norms = np.zeros((count, len(working.term.set_numbers)))
        return cls(working, coef, dual, np.zeros(count), np.zeros(count), np.zeros(count, np.int64), set_norms)

    def point(self, row: int) -> Point:
        return Point(self.working.ids, self.coef[row], self.working.term.set_numbers, self.set_norms[row])


class Solved(NamedTuple):
    """One alpha's result. `error` is the gap over the objective, or the stationarity residual."""

    point: Point
    loss: float
    objective: float
    gap: float
    error: float
    converged: bool
    n_iter: int
    history: Floats | None


class InnerSolver(Protocol):
    column_share: float  # of all the columns, how many it pays to work on, to be spared passes over X
    all_below: float  # the number of entries in X up to which it pays to work on every column

    def retained(self) -> Ints:
        """Columns that must stay in the working set."""

    def solve(self, working: Working, run: Run, start: Point, goal: Goal) -> Solutions: ...
