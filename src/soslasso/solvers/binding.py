"""From a penalty and bounds in the caller's terms to a `Term` on the solvers' columns."""

from typing import Any

import numpy as np

from soslasso.data import Dataset
from soslasso.penalties import L1, Penalty
from soslasso.penalties.base import flatten
from soslasso.runtime.arrays import Floats, as_floats, refuse_entry
from soslasso.solvers.regression import Regression
from soslasso.solvers.terms import ElasticTerm, Term, term_kind
from soslasso.solvers.terms.base import LOWER, NORM, UPPER, WEIGHT


def _read_bounds(bounds: Any, data: Dataset) -> Floats:
    """A row of lower and a row of upper bounds, with an entry for each coefficient."""
    if not isinstance(bounds, list | tuple | np.ndarray) or len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper): numbers, arrays or None.")
    box = np.empty((2, data.n_coefficients))
    for row, given, side, unbounded in zip(box, bounds, ("lower", "upper"), (-np.inf, np.inf), strict=True):
        name = f"The {side} bound"
        values = as_floats(flatten(unbounded if given is None else given), name)
        refuse_entry(name, values, np.isnan(values) | (values == -unbounded), "no coefficient can meet it")
        row[:] = data.spread(name, values, unbounded)
    refuse_entry("The lower bound", box[0], box[0] > box[1], "that is above the upper bound")
    return box


class Binding:
    """Checks a penalty against the data's shape, before anything is computed.

    `penalty` is the simplest that equals the caller's. `stretch` is any factor on each column that turns its
    feature weights into ones.
    """

    def __init__(self, penalty: Penalty, bounds: Any, data: Dataset) -> None:
        self.penalty = penalty.simplest(data.n_features, data.n_outputs)
        self._kind = term_kind(self.penalty)
        self._kind.check(self.penalty)
        self._structure, self._weights = self.penalty.standard_form(data.n_features, data.n_outputs)
        self.stretch: Floats | None = None
        if self._kind.weights_stretch:
            d, self._weights = self._weights, np.sign(self._weights)
            if (d != self._weights).any():
                self.stretch = 1 / np.where(d > 0, d, 1.0)
        self.box = None if bounds is None else _read_bounds(bounds, data)
        if self.box is not None and not self._kind.takes_any_bounds and (np.isfinite(self.box) & (self.box != 0)).any():
            raise ValueError(
                f"{type(penalty).__name__} with bounds other than 0 and infinity is not supported; "
                "general bounds need a convex separable penalty, such as L1 or L1L2."
            )

    def term(self, regression: Regression) -> Term:
        stack, bounded = regression.stack, self.box is not None
        traits = np.empty((4, stack.n_columns))
        traits[WEIGHT] = stack.with_intercepts(self._weights, 0.0)
        traits[NORM] = stack.norm
        if self.box is None:
            traits[LOWER], traits[UPPER] = -np.inf, np.inf
        else:
            traits[LOWER] = stack.with_intercepts(self.box[0], -np.inf) / regression.factor
            traits[UPPER] = stack.with_intercepts(self.box[1], np.inf) / regression.factor
        penalty = self.penalty.with_defaults(regression.loss.usual_curvature)
        return self._kind.bind(penalty, traits, bounded, regression.curvature, stack, self._structure)


def without_penalty(term: Term, *, pinned: bool) -> Term:
    """The same bounds and no penalty. If `pinned`, the penalised coefficients stay at their origins."""
    traits = term.traits.copy()
    if pinned:
        penalised = term.weights > 0
        traits[LOWER, penalised] = traits[UPPER, penalised] = term.origin[penalised]
        traits[NORM, penalised] = 0.0
    traits[WEIGHT] = 0.0
    return ElasticTerm(L1(), traits, term.bounded or pinned, term.curvature, vacuous=True)
