"""Newton's system for sets that share no column, by conjugate gradients.

Each set's multiplier is eliminated, which leaves its ridge with no effect along its own share of w. The
preconditioner has that part exactly, and the diagonal of the loss's Hessian.
"""

import numpy as np

from soslasso.linalg.gram import Curvature
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import lean_kernel, unsigned
from soslasso.solvers.inner import Working
from soslasso.solvers.newton_system import hessian_product

_RIDGE, _NORMAL, _EASE, _CHANGE, _REST, _WAY = range(6)  # the rows of a table with a column for each coefficient
_STIFFNESS, _RADIAL, _TOTAL = range(3)  # and of one with a column for each set


@lean_kernel
def _step(own: Floats, of_sets: Floats, owner: Ints, image: Floats, size: float) -> float:
    """One step along the way, whose product with the loss's Hessian is `image`. Return the error's new size.

    The first call, which only chooses the way, has an infinite `size`.
    """
    ridge, normal, ease, change, rest, way = own[_RIDGE], own[_NORMAL], own[_EASE], own[_CHANGE], own[_REST], own[_WAY]
    stiffness, radial, total = of_sets[_STIFFNESS], of_sets[_RADIAL], of_sets[_TOTAL]
    for g in range(len(total)):
        total[g] = 0.0
    for j in range(len(way)):
        total[unsigned(owner[j])] += normal[j] * way[j]
    for g in range(len(total)):
        total[g] /= stiffness[g]
    bend = 0.0
    for j in range(len(way)):
        image[j] += ridge[j] * way[j] - normal[j] * total[unsigned(owner[j])]
        bend += way[j] * image[j]
    if size < np.inf and not bend > 0:
        return np.nan
    length = size / bend if size < np.inf else 0.0
    for g in range(len(total)):
        total[g] = 0.0
    for j in range(len(way)):
        change[j] += length * way[j]
        rest[j] -= length * image[j]
        total[unsigned(owner[j])] += normal[j] * rest[j] * ease[j]
    for g in range(len(total)):
        total[g] /= radial[g]
    new_size = 0.0
    for j in range(len(way)):
        image[j] = (rest[j] + normal[j] * total[unsigned(owner[j])]) * ease[j]
        new_size += rest[j] * image[j]
    kept = new_size / size
    for j in range(len(way)):
        way[j] = image[j] + kept * way[j]
    return new_size


class DisjointSystem:
    """`owner` is each column's set, or the number of sets for a column in none. s is w times the ridge."""

    def __init__(
        self, working: Working, support: Ints, curvature: Curvature, curve: Floats,
        ridge: Floats, s: Floats, owner: Ints, n_sets: int,
    ) -> None:  # fmt: skip
        self._curved = hessian_product(working, support, curvature)
        self._owner, self._n_sets = owner, n_sets
        own, of_sets = self._own, self._of_sets = np.zeros((6, len(s))), np.empty((3, n_sets + 1))
        own[_RIDGE], own[_NORMAL], own[_EASE] = ridge, ridge * s, 1 / (curve + ridge)
        of_sets[_STIFFNESS] = self._along_shares(s) + 1e-300
        of_sets[_RADIAL] = self._along_shares(s * curve * own[_EASE]) + 1e-300

    def _along_shares(self, v: Floats) -> Floats:
        return np.bincount(self._owner, self._own[_NORMAL] * v, self._n_sets + 1).astype(float, copy=False)

    def solve(self, pull: Floats, push: Floats, share: float, most: int) -> tuple[Floats, Floats, int] | None:
        """The changes in w and the multipliers that leave this share of the gradient, and the steps taken.

        None if `most` steps will not do.
        """
        own, of_sets, owner, push = self._own, self._of_sets, self._owner, np.append(push, 0.0)
        own[_REST] = pull + own[_NORMAL] * (push / of_sets[_STIFFNESS])[owner]
        first = size = _step(own, of_sets, owner, np.zeros(len(pull)), np.inf)
        for steps in range(most + 1):
            if size <= share**2 * first:
                return own[_CHANGE], ((push + self._along_shares(own[_CHANGE])) / of_sets[_STIFFNESS])[:-1], steps
            is_behind = 3 * steps > most and size > first * share ** (steps / most)  # the pace that it needs, by far
            if is_behind or not size < np.inf:
                break
            size = _step(own, of_sets, owner, self._curved(own[_WAY]), size)
        return None
