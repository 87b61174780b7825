"""Newton's system for sets that share no column, by conjugate gradients.

Each set's multiplier is eliminated, which leaves its ridge with no effect along its own share of w. The
preconditioner has that part exactly, and the diagonal of the loss's Hessian.
"""

import numpy as np

from soslasso.linalg.gram import Curvature
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers.inner import Working
from soslasso.solvers.newton_system import hessian_product


class DisjointSystem:
    """`owner` is each column's set, or the number of sets for a column in none. s is w times the ridge."""

    def __init__(
        self, working: Working, support: Ints, curvature: Curvature, curve: Floats,
        ridge: Floats, s: Floats, owner: Ints, n_sets: int,
    ) -> None:  # fmt: skip
        self._curved = hessian_product(working, support, curvature)
        self._ridge, self._owner, self._n_sets = ridge, owner, n_sets
        self._normal, self._diagonal = ridge * s, curve + ridge
        self._stiffness = self._by_set(self._normal * s) + 1e-300
        self._radial = self._by_set(self._normal * s * curve / self._diagonal) + 1e-300

    def _by_set(self, values: Floats) -> Floats:
        return np.bincount(self._owner, values, self._n_sets + 1).astype(float, copy=False)

    def _along_shares(self, v: Floats, divisors: Floats) -> Floats:
        return self._normal * (self._by_set(self._normal * v) / divisors)[self._owner]

    def _times(self, v: Floats) -> Floats:
        return self._curved(v) + self._ridge * v - self._along_shares(v, self._stiffness)

    def _preconditioned(self, v: Floats) -> Floats:
        return (v + self._along_shares(v / self._diagonal, self._radial)) / self._diagonal

    def solve(self, pull: Floats, push: Floats, share: float, most: int) -> tuple[Floats, Floats, int] | None:
        """The changes in w and the multipliers that leave this share of the gradient, and the steps taken.

        None if `most` steps will not do.
        """
        push = np.append(push, 0.0)
        rest = pull + self._normal * (push / self._stiffness)[self._owner]
        change, direction = np.zeros(len(pull)), self._preconditioned(rest)
        first = size = float(rest @ direction)
        for steps in range(most + 1):
            if size <= share**2 * first:
                return change, ((push + self._by_set(self._normal * change)) / self._stiffness)[:-1], steps
            if 3 * steps > most and size > first * share ** (steps / most):  # far behind the pace that it needs
                break
            image = self._times(direction)
            bend = float(direction @ image)
            if not bend > 0:
                break
            change += size / bend * direction
            rest -= size / bend * image
            downhill, before = self._preconditioned(rest), size
            size = float(rest @ downhill)
            direction = downhill + size / before * direction
        return None
