"""Choosing the next run: how many alphas, on which columns. A poor choice costs time, never accuracy."""

import numpy as np

from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers import heuristics
from soslasso.solvers.gradients import Gradients
from soslasso.solvers.inner import Coefficients, InnerSolver, strongest
from soslasso.solvers.terms import Term


class Planner:
    """Remembers `z`, the gradients on all the columns at `alpha`, and where they are heading."""

    def __init__(self, term: Term, solver: InnerSolver, alpha: float, z: Floats) -> None:
        self._stack, self._term, self._solver = solver.regression.stack, term, solver
        self.alpha, self.z = alpha, z
        self._reach = heuristics.FIRST_REACH
        self._trend: Floats | None = None  # how z changes as alpha falls
        self._ahead: Floats | None = None  # the largest gradients over alpha in a run that missed columns

    def room(self, support: int) -> int:
        """How many columns it pays to work on, beyond the support."""
        stack = self._stack
        share = heuristics.COLUMN_SHARE * stack.n_columns * min(1.0, heuristics.SHARED_ENTRIES / stack.entries)
        affordable = heuristics.SHARED_ENTRIES * stack.n_columns * stack.n_outputs / stack.entries
        growth = min(support, max(affordable - share, heuristics.LEAST_GROWTH * support))
        return int(share + growth) + heuristics.SPARE_COLUMNS * len(stack.blocks)

    def _takes_all(self, n_alphas: int, start: Coefficients) -> bool:
        """Whether choosing columns would cost more than it saves."""
        stack = self._stack
        all_below = self._solver.all_below
        if n_alphas <= heuristics.SHORTEST_RUN and not self._solver.first_order:
            all_below = min(all_below, heuristics.SHORT_ALL_BELOW)
        if stack.entries <= all_below or self._term.ridge:
            return True
        narrow = stack.n_columns <= heuristics.NARROW * stack.n_rows and stack.entries <= heuristics.SHARED_ENTRIES
        if narrow and n_alphas > heuristics.LONG_PATH:
            return True
        return stack.n_columns <= 2 * self.room(int(np.count_nonzero(start.values)))

    def plan(self, alphas: Floats, start: Coefficients, kept: Ints) -> tuple[int, Ints]:
        """How many of these alphas to solve from `start`, and the working set, which includes `kept`."""
        stack, term = self._stack, self._term
        longest = heuristics.RUN_VALUES // max(stack.n_columns, 4 * stack.n_rows)
        count = min(len(alphas), max(heuristics.SHORTEST_RUN, longest))
        if self._takes_all(len(alphas), start):
            chosen = term.norm > 0
            chosen[kept] = True
            return count, chosen.nonzero()[0]
        support = start.ids[start.values != 0]
        room, chosen = self.room(len(support)), np.zeros(stack.n_columns, bool)
        chosen[kept] = chosen[self._solver.retained()] = chosen[support] = True
        here = self.alpha if alphas[0] <= self.alpha < np.inf else alphas[0]
        count = min(count, max(1, int(np.count_nonzero(alphas > alphas[0] * np.exp(-self._reach)))))
        while True:
            end = alphas[count - 1]
            floor = end * max(heuristics.FLOOR_SHARE * (end / here) ** heuristics.FLOOR_POWER, heuristics.FLOOR_LEAST)
            levels = term.levels(self._expected_sizes(here, end), floor)
            levels[chosen] = 0.0
            if count == 1 or self._trend is None or np.count_nonzero(levels > end) <= 0.5 * room:
                break
            count = count * 2 // 3
        chosen[strongest(levels, floor, room)] = True
        return count, chosen.nonzero()[0]

    def _expected_sizes(self, here: float, end: float) -> Floats:
        """A guess at the outward gradients once alpha has fallen from `here` to `end`."""
        size = self._term.outward(self.z)
        if self._trend is not None:  # gradients shrink with alpha; their trend says which shrink least
            size = np.maximum(size * (end / here), self._term.outward(self.z + (here - end) * self._trend))
        return size if self._ahead is None else np.maximum(size, self._ahead * end)

    def learn(self, alphas: Floats, seen: Gradients, accepted: int) -> None:
        """Take in a run's gradients. Its first `accepted` alphas passed the certificate."""
        alphas_at_nodes, passed = alphas[seen.nodes], int(seen.nodes.searchsorted(accepted))
        if accepted < len(alphas):
            self._reach = max(heuristics.REACH_AFTER_MISS * self._reach, heuristics.LEAST_REACH)
            self._ahead = self._term.largest_outward(seen.at_nodes[passed:], 1 / alphas_at_nodes[passed:])
        else:
            self._reach = min(heuristics.REACH_AFTER_HIT * self._reach, heuristics.MOST_REACH)
            self._ahead = None
        if not passed:
            return
        if passed > 1:
            self.alpha, self.z = alphas_at_nodes[passed - 2], seen.at_nodes[passed - 2]
        alpha, z = alphas_at_nodes[passed - 1], seen.at_nodes[passed - 1]
        fall = self.alpha - alpha
        self._trend = (z - self.z) / fall if 0 < fall < np.inf else None
        self.alpha, self.z = alpha, z
