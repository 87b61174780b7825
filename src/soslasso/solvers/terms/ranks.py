"""A sorted L1 norm, bound to the solvers' columns. Feature weights are already folded into the columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from soslasso.data.stack import Stack
from soslasso.penalties import ranking
from soslasso.penalties.base import Offer
from soslasso.penalties.ranking import Ranking
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers.terms.base import LOOSER, Term


@dataclass
class RankTerm(Term):
    """Weights are 1 for the columns in `rows`, and 0 for the rest."""

    rows: Ranking

    needs = Offer.RANKS
    weights_stretch = True

    @classmethod
    def bind(cls, penalty: Any, traits: Floats, bounded: bool, curvature: float, stack: Stack, structure: Any) -> Self:
        return cls(
            penalty, traits, bounded, curvature, structure._replace(members=stack.of_features(structure.members))
        )

    def _structure_on(self, ids: Ints) -> dict[str, Any]:
        return {"rows": ranking.restricted(self.rows, ids, len(self.weights))}

    def value(self, coef: Floats, set_norms: Floats, alpha: float) -> float:
        return alpha * ranking.sorted_norm(self.rows, coef)

    def prox(self, v: Floats, set_norms: Floats, alpha: float, step: Floats) -> tuple[Floats, Floats]:
        v = v.clip(self.lower, self.upper)
        ranking.shrink(self.rows, v, alpha * step[self.weights > 0].max(initial=0.0))  # only an intercept's differs
        return v, set_norms

    def levels(self, size: Floats, floor: float) -> Floats:
        return ranking.entry_levels(self.rows, size, floor)

    def conjugate(self, Z: Floats, alphas: Floats, slack: float) -> tuple[Floats, Floats]:
        sizes = np.maximum(self.outward(Z) - slack * self.norm, 0.0)
        levels = [self.levels(size, alpha).max(initial=alpha) for size, alpha in zip(sizes, alphas, strict=True)]
        divisor, free = levels / alphas, self.unpenalised
        divisor[(sizes[:, free] > LOOSER * slack * self.norm[free]).any(axis=1)] = np.inf
        return divisor, np.zeros(len(alphas))
