"""The lasso and the elastic net, whose conjugates have a closed form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.penalties.base import Offer
from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import kernel
from soslasso.solvers.terms.base import LOOSER, LOWER, NORM, UPPER, WEIGHT
from soslasso.solvers.terms.convex import ConvexTerm
from soslasso.solvers.terms.separable import within_bounds


@kernel
def _conjugate(Z: Floats, alphas: Floats, r: float, traits: Floats, bounded: bool, slack: float) -> Floats:
    weights, norm = traits[WEIGHT], traits[NORM]
    out = np.zeros((2, len(alphas)))
    for k, alpha in enumerate(alphas):
        divisor = 1.0
        for j in range(Z.shape[1]):
            size = abs(Z[k, j]) - slack * norm[j] * (1.0 if weights[j] else LOOSER)
            if size > alpha * r * weights[j] and (r == 1 or weights[j] == 0):
                reach = traits[UPPER, j] if Z[k, j] > 0 else -traits[LOWER, j]
                if reach == np.inf:
                    divisor = max(divisor, size / (alpha * r * weights[j]))
        out[0, k] = divisor
        if r == 1 and not bounded:
            continue
        for j in range(Z.shape[1]):
            size = max(abs(Z[k, j]) - slack * norm[j], 0.0) / divisor
            l1, l2 = alpha * r * weights[j], alpha * (1 - r) * weights[j]
            if size > l1 or bounded:
                w = np.copysign((size - l1) / l2, Z[k, j]) if size > l1 else 0.0
                if not abs(within_bounds(traits, j, w)) < np.inf:  # over by rounding alone
                    w = 0.0
                w = within_bounds(traits, j, w)
                out[1, k] += np.copysign(size, Z[k, j]) * w - abs(w) * (l1 + 0.5 * l2 * abs(w))
    return out


@dataclass
class ElasticTerm(ConvexTerm):
    """The penalty's shape is its l1 ratio. `vacuous` marks a penalty of nothing."""

    vacuous: bool = False

    needs = Offer.ELASTIC

    @staticmethod
    def check(penalty: Any) -> None:
        """Its formulas are the library's own."""

    @property
    def _kink(self) -> float:
        return self.penalty.shape

    @property
    def has_gap(self) -> bool:
        return not self.vacuous

    def _release_levels(self, t: Floats, weights: Floats, size: Floats) -> Floats:
        return size / self._slope(t, weights)

    def conjugate(self, Z: Floats, alphas: Floats, slack: float) -> tuple[Floats, Floats]:
        divisor, value = _conjugate(Z, alphas, self.penalty.shape, self.traits, self.bounded, slack)
        return divisor, value
