"""Any norm that has a prox and a dual norm. It always sees all the coefficients, with zeros for absent columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from soslasso.data.stack import Stack
from soslasso.penalties import Norm
from soslasso.penalties.base import Offer
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers.terms.base import LOOSER, Term


@dataclass
class NormTerm(Term):
    """`place` is each column's in the flattened matrix of outputs by features, whose shape is `layout`."""

    penalty: Norm
    place: Ints
    layout: tuple[int, int]

    needs = Offer.DUAL_NORM
    weights_stretch = True

    @classmethod
    def bind(cls, penalty: Any, traits: Floats, bounded: bool, curvature: float, stack: Stack, structure: Any) -> Self:
        place = stack.with_intercepts(structure, 0).astype(np.int64)
        return cls(penalty, traits, bounded, curvature, place, (stack.n_outputs, len(structure) // stack.n_outputs))

    def _structure_on(self, ids: Ints) -> dict[str, Any]:
        return {"place": self.place[ids]}

    def _matrix(self, values: Floats) -> Floats:
        matrix, penalised = np.zeros(self.layout), self.weights > 0
        matrix.flat[self.place[penalised]] = values[penalised]
        return matrix

    def value(self, coef: Floats, set_norms: Floats, alpha: float) -> float:
        return alpha * self.penalty.norm(self._matrix(coef))

    def prox(self, v: Floats, set_norms: Floats, alpha: float, step: Floats) -> tuple[Floats, Floats]:
        v, penalised = v.clip(self.lower, self.upper), self.weights > 0
        common_step = step[penalised].max(initial=0.0)  # only an intercept's differs
        shrunk = self.penalty.shrink(self._matrix(v), alpha * common_step)
        return np.where(penalised, shrunk.flat[self.place], v), set_norms

    def levels(self, size: Floats, floor: float) -> Floats:
        levels = self.penalty.entry_levels(self._matrix(size)).flat[self.place]
        return np.where(size * self.weights > 0, levels, 0.0)

    def conjugate(self, Z: Floats, alphas: Floats, slack: float) -> tuple[Floats, Floats]:
        sizes = np.maximum(self.outward(Z) - slack * self.norm, 0.0)
        divisor = np.maximum([self.penalty.dual_norm(self._matrix(size)) for size in sizes] / alphas, 1.0)
        unbalanced = (sizes > LOOSER * slack * self.norm)[:, self.unpenalised].any(axis=1)
        return np.where(unbalanced, np.inf, divisor), np.zeros(len(alphas))
