"""SOS's penalty, bound to the solvers' columns. Feature weights are already folded into the columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from soslasso.data.stack import Stack
from soslasso.penalties import SetPenalty, latent
from soslasso.penalties.base import Offer
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import exact_kernel, inline_kernel, kernel, unsigned
from soslasso.solvers.terms.base import LOOSER, LOWER, NORM, UPPER, WEIGHT, Term


@inline_kernel
def _set_level(sets: Memberships, g: int, size: Floats, r: float, floor: float) -> float:
    """The alpha at which set g's constraint holds with equality, or `floor` if that is larger."""
    level, rate = floor, (1 - r) * sets.weight[g]
    members = sets.members
    for _ in range(100):  # the excess is convex and falling in alpha, so Newton's method rises to its root
        total = square = 0.0
        for at in range(unsigned(sets.indptr[g]), unsigned(sets.indptr[g + 1])):
            excess = size[unsigned(members[at])] - level * r
            excess = excess if excess > 0 else 0.0
            total, square = total + excess, square + excess * excess
        norm = np.sqrt(square)
        if norm <= level * rate:
            break
        rise = (norm - level * rate) / (rate + r * total / norm)
        level += rise
        if rise <= 1e-15 * level or r == 0:
            break
    return level


@exact_kernel
def _levels(sets: Memberships, size: Floats, r: float, floor: float) -> Floats:
    out, squares = np.zeros(len(size)), np.empty(len(size))
    for j in range(len(size)):
        squares[j] = (size[j] - floor * r) ** 2 if size[j] > floor * r else 0.0
    for g in range(len(sets.weight)):
        total = 0.0
        for at in range(unsigned(sets.indptr[g]), unsigned(sets.indptr[g + 1])):
            total += squares[unsigned(sets.members[at])]
        level = _set_level(sets, g, size, r, floor) if total > (floor * (1 - r) * sets.weight[g]) ** 2 else 0.0
        if level > floor:
            for at in range(sets.indptr[g], sets.indptr[g + 1]):
                j = sets.members[at]
                out[j] = max(out[j], level if size[j] >= level * r else size[j] / r)
    return out


@kernel
def _divisors(sets: Memberships, Z: Floats, alphas: Floats, r: float, traits: Floats, slack: float) -> Floats:
    out, size = np.empty(len(alphas)), np.empty(Z.shape[1])
    for k, alpha in enumerate(alphas):
        loose = 0.0
        for j in range(len(size)):
            reach = traits[UPPER, j] if Z[k, j] > 0 else -traits[LOWER, j]
            size[j] = abs(Z[k, j]) - slack * traits[NORM, j] if reach > 0 else 0.0
            loose += 1.0 if traits[WEIGHT, j] == 0 and size[j] > LOOSER * slack * traits[NORM, j] else 0.0
        level = alpha
        for g in range(len(sets.weight)):
            level = _set_level(sets, g, size, r, level)
        out[k] = np.inf if loose else level / alpha
    return out


@dataclass
class SetTerm(Term):
    """Weights are 1 for the columns in `sets`, and 0 for the rest."""

    penalty: SetPenalty
    sets: Memberships
    ratio: float

    needs = Offer.SETS
    weights_stretch = True

    @classmethod
    def bind(cls, penalty: Any, traits: Floats, bounded: bool, curvature: float, stack: Stack, structure: Any) -> Self:
        structure = structure._replace(members=stack.of_features(structure.members))
        return cls(penalty, traits, bounded, curvature, structure, penalty.ratio)

    def _structure_on(self, ids: Ints) -> dict[str, Any]:
        return {"sets": latent.restricted(self.sets, ids, len(self.weights))}

    @property
    def set_numbers(self) -> Ints:
        return self.sets.number

    @cached_property
    def disjoint(self) -> bool:
        """Whether the sets share no column."""
        return len(self.sets.members) == np.count_nonzero(self.weights)

    def set_norms(self, coef: Floats) -> Floats:
        return latent.best_split_norms(self.sets, coef)

    def value(self, coef: Floats, set_norms: Floats, alpha: float) -> float:
        """The penalty of one split of `coef` among the sets, which bounds the true one from above."""
        l1, omega = float(np.abs(coef) @ self.weights), float(self.sets.weight @ set_norms)
        return alpha * (self.ratio * l1 + (1 - self.ratio) * omega)

    def prox(self, v: Floats, set_norms: Floats, alpha: float, step: Floats) -> tuple[Floats, Floats]:
        l1, tau = alpha * self.ratio * self.weights, alpha * (1 - self.ratio)
        guess = set_norms / (tau * self.sets.weight)
        coef, eta = latent.shrink(self.sets, v.clip(self.lower, self.upper), l1, tau, step, guess)
        return coef, latent.split_norms(self.sets, coef, eta)

    def levels(self, size: Floats, floor: float) -> Floats:
        return _levels(self.sets, size, self.ratio, floor)

    def conjugate(self, Z: Floats, alphas: Floats, slack: float) -> tuple[Floats, Floats]:
        return _divisors(self.sets, Z, alphas, self.ratio, self.traits, slack), np.zeros(len(alphas))
