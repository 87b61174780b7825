"""Any sum over the coefficients, through its scalar threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from soslasso.penalties.base import Offer
from soslasso.penalties.separable import Separable, signed_threshold
from soslasso.runtime.arrays import Floats
from soslasso.runtime.callbacks import address_of
from soslasso.runtime.compiling import inline_kernel, kernel
from soslasso.solvers.terms.base import LOWER, UPPER, WEIGHT, Term


@inline_kernel
def within_bounds(traits: Floats, j: int, w: float) -> float:
    return min(max(w, traits[LOWER, j]), traits[UPPER, j])


@kernel
def _thresholded(threshold: int, shape: float, traits: Floats, step: Floats, V: Floats, alphas: Floats) -> Floats:
    out = np.empty(V.shape)
    for k, alpha in enumerate(alphas):
        for j in range(len(step)):
            unbounded = signed_threshold(threshold, V[k, j], alpha * traits[WEIGHT, j], step[j], shape)
            out[k, j] = within_bounds(traits, j, unbounded)
    return out


@dataclass
class SeparableTerm(Term):
    penalty: Separable

    needs, needs_convexity = Offer.THRESHOLD, False

    @property
    def entry_power(self) -> float:
        return self.penalty.entry_power

    def values(self, coef: Floats, alpha: Floats | float) -> Floats:
        """The penalty of each row of coefficients."""
        each = self.penalty.scalar_value(np.abs(coef), alpha * self.weights, self.penalty.shape)
        return each @ np.sign(self.weights)

    def value(self, coef: Floats, set_norms: Floats, alpha: float) -> float:
        return float(self.values(coef, alpha))

    def _thresholded(self, V: Floats, alphas: Floats, step: Floats) -> Floats:
        return _thresholded(address_of(self.penalty.threshold), self.penalty.shape, self.traits, step, V, alphas)

    def prox(self, v: Floats, set_norms: Floats, alpha: float, step: Floats) -> tuple[Floats, Floats]:
        return self._thresholded(v[None], np.array([alpha]), step)[0], set_norms

    def coordinate_moves(self, coef: Floats, Z: Floats, alphas: Floats) -> Floats:
        return self._thresholded(np.ascontiguousarray(coef + self.step * Z), alphas, self.step) - coef

    def _entry_factor(self, live: np.ndarray) -> Floats | float:
        return self.penalty.entry_factor(self.curvature * np.where(live, self.norm, 1.0) ** 2)

    @cached_property
    def _entry(self) -> Floats:
        live = self.weights * self.norm > 0
        weights = self.weights if self.entry_power == 1 else self.weights ** (1 / self.entry_power)
        return np.divide(self._entry_factor(live), weights, np.zeros(len(live)), where=live)

    def levels(self, size: Floats, floor: float) -> Floats:
        levels = size * self._entry
        return levels if self.entry_power == 1 else levels**self.entry_power
