"""Choosing the next run: how many alphas, on which columns. A poor choice costs time, never accuracy."""

import numpy as np

from soslasso.data.stack import Stack
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers.gradients import Gradients
from soslasso.solvers.solution import InnerSolver, Point, strongest
from soslasso.solvers.terms import Term

_RUN_VALUES = 8_000_000  # the most gradients or residuals that a run may hold
_SHARED_ENTRIES = 5e7  # a solver's share is of at most this much of X, which bounds the copies
_FIRST_REACH = 1.1  # how far a run takes log alpha; it shrinks after a miss, and grows otherwise


class Planner:
    """Remembers `z`, the gradients on all the columns at `alpha`, and where they are heading."""

    def __init__(self, stack: Stack, term: Term, solver: InnerSolver, alpha: float, z: Floats) -> None:
        self._stack, self._term, self._solver, self.alpha, self.z = stack, term, solver, alpha, z
        self._reach = _FIRST_REACH
        self._trend: Floats | None = None  # how z changes as alpha falls
        self._ahead: Floats | None = None  # the largest gradients over alpha in a run that missed columns

    def room(self, support: int) -> int:
        """How many columns it pays to work on, beyond the support."""
        stack = self._stack
        share = self._solver.column_share * stack.n_columns * min(1.0, _SHARED_ENTRIES / stack.entries)
        return int(share) + 100 * len(stack.blocks) + support

    def _takes_all(self, n_alphas: int, point: Point) -> bool:
        """Whether choosing columns would cost more than it saves."""
        stack = self._stack
        if stack.entries <= self._solver.all_below or self._term.ridge:
            return True
        # A long path on data that are not wide ends up using most of them.
        long_and_narrow = n_alphas > 20 and stack.n_columns <= 4 * stack.n_rows and stack.entries <= _SHARED_ENTRIES
        return long_and_narrow or stack.n_columns <= 2 * self.room(len(point.coef.nonzero()[0]))

    def plan(self, alphas: Floats, point: Point, kept: Ints) -> tuple[int, Ints]:
        """How many of these alphas to solve from `point`, and the working set, which includes `kept`."""
        stack, term = self._stack, self._term
        count = min(len(alphas), max(4, _RUN_VALUES // max(stack.n_columns, 4 * stack.n_rows)))
        if self._takes_all(len(alphas), point):
            chosen = term.norm > 0
            chosen[kept] = True
            return count, chosen.nonzero()[0]
        support = point.ids[point.coef != 0]
        room, chosen = self.room(len(support)), np.zeros(stack.n_columns, bool)
        chosen[kept], chosen[self._solver.retained()], chosen[support] = True, True, True
        here = self.alpha if alphas[0] <= self.alpha < np.inf else alphas[0]
        count = min(count, max(1, int(np.count_nonzero(alphas > alphas[0] * np.exp(-self._reach)))))
        while True:
            end, size = alphas[count - 1], term.outward(self.z)
            if self._trend is not None:  # gradients shrink with alpha; their trend says which shrink least
                size = np.maximum(size * (end / here), term.outward(self.z + (here - end) * self._trend))
            if self._ahead is not None:
                size = np.maximum(size, self._ahead * end)
            floor = end * max(0.9 * (end / here) ** 1.2, 0.2)
            levels = term.levels(size, floor)
            levels[chosen] = 0.0
            if count == 1 or self._trend is None or np.count_nonzero(levels > end) <= 0.5 * room:
                break
            count = count * 2 // 3
        chosen[strongest(levels, floor, room)] = True
        return count, chosen.nonzero()[0]

    def learn(self, alphas: Floats, seen: Gradients, accepted: int) -> None:
        """Take in a run's gradients. Its first `accepted` alphas passed the certificate."""
        missed = accepted < len(alphas)
        self._reach = max(0.7 * self._reach, 0.1) if missed else min(1.15 * self._reach, 2.0)
        alphas, passed = alphas[seen.nodes], int(seen.nodes.searchsorted(accepted))
        self._ahead = self._term.largest_outward(seen.at_nodes[passed:], 1 / alphas[passed:]) if missed else None
        if passed:
            last = passed - 1
            alpha, z = (alphas[last - 1], seen.at_nodes[last - 1]) if last else (self.alpha, self.z)
            self.alpha, self.z, fall = alphas[last], seen.at_nodes[last], alpha - alphas[last]
            self._trend = (self.z - z) / fall if 0 < fall < np.inf else None
