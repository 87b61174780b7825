"""From a penalty and bounds in the caller's terms to a `Term` on the solvers' columns."""

from typing import Any

import numpy as np

from soslasso.data import Dataset
from soslasso.penalties import L1, Penalty, Separable, SetPenalty
from soslasso.penalties.base import coefficient_sources, flatten
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, as_floats, refuse_entry
from soslasso.solvers.problem import Problem
from soslasso.solvers.set_term import SetTerm
from soslasso.solvers.terms import SeparableTerm, Term


def _read_bounds(bounds: Any, data: Dataset, penalty: Penalty, any_box: bool) -> Floats | None:
    """A row of lower and a row of upper bounds, with an entry for each coefficient."""
    if bounds is None:
        return None
    if not isinstance(bounds, list | tuple | np.ndarray) or len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper): numbers, arrays or None.")
    box = np.empty((2, sum(data.n_features) * data.n_outputs))
    for row, given, side, unbounded in zip(box, bounds, ("lower", "upper"), (-np.inf, np.inf), strict=True):
        name = f"The {side} bound"
        values = as_floats(flatten(unbounded if given is None else given), name)
        refuse_entry(name, values, np.isnan(values) | (values == -unbounded), "no coefficient can meet it")
        row[:] = values[
            0 if len(values) == 1 else coefficient_sources(len(values), data.n_features, data.n_outputs, name)
        ]
    refuse_entry("The lower bound", box[0], box[0] > box[1], "that is above the upper bound")
    if not any_box and (np.isfinite(box) & (box != 0)).any():
        raise ValueError(
            f"{type(penalty).__name__} with bounds other than 0 and infinity is not supported; "
            "general bounds need L1 or L1L2."
        )
    return box


class Binding:
    """Checks a penalty against the data's shape, before anything is computed.

    `stretch` is the factor on each column that turns a set penalty's feature weights into ones.
    """

    def __init__(self, penalty: Penalty, bounds: Any, data: Dataset) -> None:
        self._sets: Memberships | None = None
        self._separable: Separable = L1()
        self.stretch: Floats | None = None
        if isinstance(penalty, SetPenalty):
            self._ratio = penalty.ratio
            sets, self._weights = penalty.standard_form(data.n_features, data.n_outputs)
            if self._ratio < 1:
                self._sets, d = sets, self._weights
                self._weights = (d > 0).astype(float)
                self.stretch = None if (d == self._weights).all() else 1 / np.where(d > 0, d, 1.0)
        elif isinstance(penalty, Separable):
            self._ratio, self._separable = penalty.shape, penalty
            self._weights = penalty.resolve_weights(data.n_features, data.n_outputs)
        else:
            raise ValueError(f"penalty must be one of soslasso.penalties, such as L1(), not {penalty!r}.")
        self.box = _read_bounds(bounds, data, penalty, self._sets is None and penalty.convex)

    def term(self, problem: Problem) -> Term:
        stack = problem.stack
        table = np.empty((4, stack.n_columns))
        table[0], table[1], table[2], table[3] = (
            stack.with_intercepts(self._weights, 0.0),
            -np.inf,
            np.inf,
            stack.norm,
        )
        if self.box is not None:
            table[1] = stack.with_intercepts(self.box[0], -np.inf) / problem.factor
            table[2] = stack.with_intercepts(self.box[1], np.inf) / problem.factor
        if self._sets is None:
            return SeparableTerm(table, self.box is not None, self._separable, problem.curvature)
        sets = self._sets
        if stack.ones:
            sets = sets._replace(members=np.delete(np.arange(stack.n_columns), stack.intercepts)[sets.members])
        return SetTerm(table, self.box is not None, sets, self._ratio)


def without_penalty(problem: Problem, term: Term, *, pinned: bool) -> SeparableTerm:
    """The same bounds and no penalty. If `pinned`, the penalised coefficients stay at their origins."""
    table = term.table.copy()
    if pinned:
        penalised = term.weights > 0
        table[1:3, penalised] = term.origin[penalised]
        table[3, penalised] = 0.0
    table[0] = 0.0
    return SeparableTerm(table, term.bounded or pinned, L1(), problem.curvature, vacuous=True)
