"""The inner solvers that take one alpha at a time, and give a `Descent` a good start and few columns."""

from typing import ClassVar

import numpy as np

from soslasso.penalties.base import Offer
from soslasso.runtime.arrays import Floats
from soslasso.solvers import heuristics
from soslasso.solvers.descent.clusters import Hybrid
from soslasso.solvers.descent.coordinate import Coordinate
from soslasso.solvers.descent.iteration import Descent
from soslasso.solvers.descent.multipliers import Multipliers
from soslasso.solvers.inner import Attempt, Coefficients, Goal, InnerSolver, Run, Working, strongest
from soslasso.solvers.regression import Regression


class _AlphaByAlpha(InnerSolver):
    all_below = heuristics.DESCENT_ALL_BELOW
    method: ClassVar[type[Descent]]

    def __init__(self, regression: Regression) -> None:
        super().__init__(regression)
        self._trail: dict[float, Coefficients] = {}
        self._hurry = 0  # how many more alphas go straight to Newton's method

    def solve(self, working: Working, run: Run, start: Coefficients, goal: Goal) -> Attempt:
        term, attempt = working.term, Attempt.blank(working, len(run.alphas))
        narrowing = working.columns.size.sum() > heuristics.NARROW_ABOVE and not term.ridge and term.weights.any()
        z = earlier = working.correlate(working.residual(start.on(working)[0])) if narrowing else np.empty(0)
        for row, alpha in enumerate(run.alphas.tolist()):
            attempt.coef[row], attempt.set_norms[row], lead = self._guess(working, alpha, start)
            aim = goal._replace(relative=heuristics.ROUGH_GAP) if run.rough[row] else goal
            if narrowing:
                ahead = z + lead * (z - earlier) if lead else z
                descent, latest = self._narrowly(attempt, row, alpha, aim, run.budget[row], ahead)
            else:
                descent, latest = self.method(working, alpha, aim), z
                descent.improve(attempt, row, working.all, run.budget[row], not self._hurry)
            if run.anchors[row]:
                start = attempt.coefficients(row)
                earlier, z = z, latest
            if term.convex:  # a nonconvex fit must depend on nothing but its start
                self._remember(alpha, start, descent.swept_alone)
        return attempt

    def _remember(self, alpha: float, found: Coefficients, swept_alone: bool) -> None:
        self._trail[alpha] = found
        if len(self._trail) > heuristics.TRAIL:
            del self._trail[next(iter(self._trail))]
        if self._hurry:
            self._hurry -= 1
        elif not swept_alone:
            self._hurry = heuristics.HURRIED_ALPHAS

    def _narrowly(
        self, attempt: Attempt, row: int, alpha: float, goal: Goal, budget: int, z: Floats
    ) -> tuple[Descent, Floats]:
        """Iterate on just the columns whose gradients z are near to entering, and then check the rest."""
        working, term = attempt.working, attempt.working.term
        floor = alpha * (heuristics.NEAR_CONVEX if term.convex else heuristics.NEAR_NONCONVEX)
        spare = heuristics.NEAR_COLUMNS * len(self.regression.stack.blocks)
        near = (attempt.coef[row] != 0) | (term.weights == 0)
        levels = term.levels(term.outward(z), floor) * ~near
        while True:
            near[strongest(levels, floor, spare + int(near.sum()))] = True
            own, rest = near.nonzero()[0], (~near).nonzero()[0]
            descent = self.method(working.narrow(own), alpha, goal)
            known = descent.improve(attempt, row, own, budget - attempt.n_iter[row], not self._hurry)
            if known is None:
                z = working.correlate(attempt.dual[row])
            else:
                z = np.empty(len(near))
                z[own], z[rest] = known, working.correlate(attempt.dual[row], rest)
            levels = term.levels(term.outward(z), heuristics.NEAR_AFTER_MISS * alpha) * ~near
            if attempt.n_iter[row] >= budget or not levels.max() > alpha:
                return descent, z

    def _guess(self, working: Working, alpha: float, start: Coefficients) -> tuple[Floats, Floats, float]:
        """The coefficients and set norms where the path is heading, and how many of its last steps ahead that is."""
        term, above = working.term, sorted(filter(alpha.__le__, self._trail))[:2]
        coef, set_norms = (self._trail[above[0]] if above else start).on(working)
        lead = np.log(above[0] / alpha) / np.log(above[1] / above[0]) if len(above) == 2 else 0.0
        if not 0 < lead < heuristics.LONGEST_LEAD:
            return coef, set_norms, 0.0
        earlier_coef, earlier_norms = self._trail[above[1]].on(working)
        ahead = coef + lead * (coef - earlier_coef)
        coef = np.where((ahead * coef > 0) | (term.weights == 0), ahead, 0.0).clip(term.lower, term.upper)
        return coef, np.maximum(set_norms + lead * (set_norms - earlier_norms), 0.0), lead


class CoordinateDescent(_AlphaByAlpha):
    needs = Offer.THRESHOLD
    method = Coordinate


class SetDescent(_AlphaByAlpha):
    needs = Offer.SETS
    method = Multipliers


class RankDescent(_AlphaByAlpha):
    needs = Offer.RANKS
    method = Hybrid
