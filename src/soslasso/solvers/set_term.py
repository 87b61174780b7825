"""SOS's penalty, bound to the solvers' columns. Feature weights are already folded into the columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from soslasso.penalties import latent
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import exact_kernel, inline_kernel, kernel, unsigned
from soslasso.solvers.terms import LOOSER, Term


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
def _divisors(sets: Memberships, Z: Floats, alphas: Floats, r: float, table: Floats, slack: float) -> Floats:
    out, size = np.empty(len(alphas)), np.empty(Z.shape[1])
    for k, alpha in enumerate(alphas):
        loose = 0.0
        for j in range(len(size)):
            reach = table[2, j] if Z[k, j] > 0 else -table[1, j]
            size[j] = abs(Z[k, j]) - slack * table[3, j] if reach > 0 else 0.0
            loose += 1.0 if table[0, j] == 0 and size[j] > LOOSER * slack * table[3, j] else 0.0
        level = alpha
        for g in range(len(sets.weight)):
            level = _set_level(sets, g, size, r, level)
        out[k] = np.inf if loose else level / alpha
    return out


@dataclass
class SetTerm(Term):
    """Weights are 1 for the columns in `sets`, and 0 for the rest."""

    sets: Memberships
    ratio: float

    @property
    def set_numbers(self) -> Ints:
        return self.sets.number

    def _restricted(self, ids: Ints) -> Self:
        sets = latent.restricted(self.sets, ids, len(self.weights))
        return replace(self, table=self.table.take(ids, axis=1), sets=sets)

    def levels(self, size: Floats, floor: float) -> Floats:
        return _levels(self.sets, size, self.ratio, floor)

    def conjugate(self, Z: Floats, alphas: Floats, slack: float) -> tuple[Floats, Floats]:
        return _divisors(self.sets, Z, alphas, self.ratio, self.table, slack), np.zeros(len(alphas))

    def value(self, coef: Floats, set_norms: Floats, alpha: float) -> float:
        """The penalty of one split of `coef` among the sets, which bounds the true one from above."""
        l1, omega = float(np.abs(coef) @ self.weights), float(self.sets.weight @ set_norms)
        return alpha * (self.ratio * l1 + (1 - self.ratio) * omega)
