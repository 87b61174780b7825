"""What an inner solver is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from soslasso.linalg.columns import Columns, add_combination, dots
from soslasso.losses.evaluate import evaluate
from soslasso.penalties.base import Offer
from soslasso.runtime.arrays import NO_IDS, Bools, Floats, Ints
from soslasso.solvers.regression import Regression
from soslasso.solvers.terms import Term

AnyTerm = TypeVar("AnyTerm", bound=Term)


class Coefficients(NamedTuple):
    """Those of the columns `ids`. Set penalties add each set's share of them, by its norm."""

    ids: Ints
    values: Floats
    set_numbers: Ints = NO_IDS
    set_norms: Floats = np.empty(0)

    def size(self, intercepts: Ints) -> int:
        """How many are nonzero, apart from those of these columns."""
        return int(np.count_nonzero(self.values) - np.count_nonzero(scatter(self.values, self.ids, intercepts)))

    def on(self, working: "Working") -> tuple[Floats, Floats]:
        """The values and the shares' norms, for that working set's columns and sets."""
        norms = scatter(self.set_norms, self.set_numbers, working.term.set_numbers)
        return scatter(self.values, self.ids, working.ids), norms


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


class Working(Generic[AnyTerm]):
    """The regression cut down to the columns `ids`, to which `term` is already restricted."""

    def __init__(self, regression: Regression, term: AnyTerm, ids: Ints) -> None:
        self.regression, self.term, self.ids = regression, term, ids
        self.columns: Columns = regression.stack.columns(ids)
        self.all = np.arange(len(ids))
        self.parts: Ints = ids.searchsorted(regression.part_columns)

    @cached_property
    def blocks(self) -> Ints:
        """The stack's block that each column is in."""
        return self.regression.stack.block_of(self.ids)

    @cached_property
    def intercepts(self) -> Ints:
        """Their places among these columns."""
        return self.ids.searchsorted(self.regression.stack.intercepts)

    def narrow(self, own: Ints) -> "Working[AnyTerm]":
        """Just the columns at these places."""
        return Working(self.regression, self.term.restrict(own), self.ids[own])

    def spans(self, own: Ints) -> Iterator[tuple[int, int, int, int]]:
        """Where each part starts and stops among these sorted places, and among the rows."""
        places, edges = own.searchsorted(self.parts).tolist(), self.regression.response.edges.tolist()
        return zip(places, places[1:], edges, edges[1:], strict=False)

    def margin(self, coef: Floats) -> Floats:
        margin = self.regression.response.offset.copy()
        add_combination(self.columns, self.all, coef, margin)
        return margin

    def residual(self, coef: Floats) -> Floats:
        return evaluate(self.regression.response, self.margin(coef))[1].residual

    def correlate(self, vector: Floats, own: Ints | None = None) -> Floats:
        """Its products with the columns at these places, or with all."""
        return dots(self.columns, self.all if own is None else own, vector)


class Run(NamedTuple):
    """Alphas to solve in turn. Each starts from the last that was an `anchor`, and has `budget` iterations.

    A `rough` one is only a step towards the next, and may stop early.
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
class Attempt:
    """An inner solver's answers to a run, not yet certified, with a row for each alpha.

    `working` may have fewer columns than were given. `dual` is the solver's best guess at the dual optimum.
    """

    working: Working
    coef: Floats
    set_norms: Floats
    dual: Floats
    loss: Floats
    penalty: Floats
    n_iter: Ints
    history: list[Floats] = field(default_factory=list)
    tangents: Floats | None = None  # with these, `dual` is already fit to certify with; see `DualPoints`

    @classmethod
    def blank(cls, working: Working, count: int) -> "Attempt":
        coef = np.zeros((count, len(working.ids)))
        set_norms = np.zeros((count, len(working.term.set_numbers)))
        dual = np.empty((count, working.regression.stack.n_rows))
        return cls(working, coef, set_norms, dual, np.zeros(count), np.zeros(count), np.zeros(count, np.int64))

    def coefficients(self, row: int) -> Coefficients:
        return Coefficients(self.working.ids, self.coef[row], self.working.term.set_numbers, self.set_norms[row])


class InnerSolver(ABC):
    """Solves runs of alphas on working sets, for any penalty that offers what it `needs`."""

    needs: ClassVar[Offer]
    all_below: ClassVar[float]  # the number of entries in X up to which it pays to work on every column
    first_order: ClassVar[bool] = False  # such a solver keeps a history, and gains nothing from extra alphas or digits
    max_iter: ClassVar[int] = 2000  # by default

    def __init__(self, regression: Regression) -> None:
        self.regression = regression

    def retained(self) -> Ints:
        """Columns that must stay in the working set."""
        return NO_IDS

    @abstractmethod
    def solve(self, working: Working[Any], run: Run, start: Coefficients, goal: Goal) -> Attempt: ...
