"""The inner solvers that take the alphas in turn, and give a `Descent` a good start and few columns."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from soslasso.penalties.base import Offer
from soslasso.runtime.arrays import Bools, Floats, Ints
from soslasso.solvers import heuristics
from soslasso.solvers.descent.clusters import Hybrid
from soslasso.solvers.descent.coordinate import Coordinate
from soslasso.solvers.descent.iteration import Descent
from soslasso.solvers.descent.multipliers import Multipliers
from soslasso.solvers.descent.set_runs import Stretch, extrapolate
from soslasso.solvers.gradients import exact_products
from soslasso.solvers.inner import Attempt, Coefficients, Goal, InnerSolver, Run, Working, scatter, strongest
from soslasso.solvers.regression import Regression
from soslasso.solvers.terms import Term


class _Heading(NamedTuple):
    """The gradients on the working set at the last two alphas."""

    earlier: Floats
    latest: Floats

    def ahead(self, lead: float) -> Floats:
        return self.latest + lead * (self.latest - self.earlier) if lead else self.latest


class _AlphaByAlpha(InnerSolver):
    all_below = heuristics.DESCENT_ALL_BELOW
    method: ClassVar[type[Descent]]

    def __init__(self, regression: Regression) -> None:
        super().__init__(regression)
        self._trail: dict[float, Coefficients] = {}
        self._heading: _Heading | None = None  # known only where each alpha iterates on fewer columns
        self._hurry = 0  # how many more alphas go straight to Newton's method

    def solve(self, working: Working, run: Run, start: Coefficients, goal: Goal) -> Attempt:
        term, attempt = working.term, Attempt.blank(working, len(run.alphas))
        self._start, self._heading = start, None
        if working.columns.size.sum() > heuristics.NARROW_ABOVE and not term.ridge and term.weights.any():
            z = working.correlate(working.residual(start.on(working)[0]))
            self._heading = _Heading(z, z)
        row = 0
        while row < len(run.alphas):
            row = self._solve_from(attempt, run, row, goal)
        return attempt

    def _solve_from(self, attempt: Attempt, run: Run, row: int, goal: Goal) -> int:
        """Solve that row, and perhaps some after it. Return the next."""
        working, alpha, heading = attempt.working, float(run.alphas[row]), self._heading
        attempt.coef[row], attempt.set_norms[row], lead = self._guess(working, alpha)
        aim = goal._replace(relative=heuristics.ROUGH_GAP) if run.rough[row] else goal
        if heading:
            descent, z = self._narrowly(attempt, row, alpha, aim, run.budget[row], heading.ahead(lead))
            heading = _Heading(heading.latest, z)
        else:
            descent = self.method(working, alpha, aim)
            descent.improve(attempt, row, working.all, run.budget[row] - attempt.n_iter[row], not self._hurry)
        if run.anchors[row]:
            self._start, self._heading = attempt.coefficients(row), heading
        if working.term.convex:  # a nonconvex fit must depend on nothing but its start
            self._remember(alpha, self._start)
            if self._hurry:
                self._hurry -= 1
            elif not descent.swept_alone:
                self._hurry = heuristics.HURRIED_ALPHAS
        return row + 1

    def _remember(self, alpha: float, found: Coefficients) -> None:
        self._trail[alpha] = found
        if len(self._trail) > heuristics.TRAIL:
            del self._trail[next(iter(self._trail))]

    def _near(self, term: Term, coef: Floats, z: Floats, floor: float) -> Bools:
        """The support, and some columns whose levels pass `floor`."""
        near = (coef != 0) | (term.weights == 0)
        self._admit(near, term.levels(term.outward(z), floor) * ~near, floor)
        return near

    def _admit(self, near: Bools, levels: Floats, floor: float) -> None:
        spare = heuristics.NEAR_COLUMNS * len(self.regression.stack.blocks)
        near[strongest(levels, floor, spare + int(np.count_nonzero(near)))] = True

    def _narrowly(
        self, attempt: Attempt, row: int, alpha: float, goal: Goal, budget: int, z: Floats
    ) -> tuple[Descent, Floats]:
        """Iterate on just the columns whose gradients z are near to entering, and then check the rest."""
        working, term = attempt.working, attempt.working.term
        floor = alpha * (heuristics.NEAR_CONVEX if term.convex else heuristics.NEAR_NONCONVEX)
        near = self._near(term, attempt.coef[row], z, floor)
        while True:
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
            self._admit(near, levels, floor)

    def _above(self, alpha: float) -> list[float]:
        """The two nearest alphas of the trail that are no smaller."""
        return sorted(filter(alpha.__le__, self._trail))[:2]

    def _guess(self, working: Working, alpha: float) -> tuple[Floats, Floats, float]:
        """The coefficients and set norms where the path is heading, and how many of its last steps ahead that is."""
        above = self._above(alpha)
        coef, set_norms = (self._trail[above[0]] if above else self._start).on(working)
        lead = math.log(above[0] / alpha) / math.log(above[1] / above[0]) if len(above) == 2 else 0.0
        if not 0 < lead < heuristics.LONGEST_LEAD:
            return coef, set_norms, 0.0
        earlier_coef, earlier_norms = self._trail[above[1]].on(working)
        extrapolate(working.term.traits, earlier_coef, coef, lead, earlier_coef)
        return earlier_coef, np.maximum(set_norms + lead * (set_norms - earlier_norms), 0.0), lead


class CoordinateDescent(_AlphaByAlpha):
    needs = Offer.THRESHOLD
    method = Coordinate


class SetDescent(_AlphaByAlpha):
    needs = Offer.SETS
    method = Multipliers

    def _solve_from(self, attempt: Attempt, run: Run, row: int, goal: Goal) -> int:
        is_retry = row == 0 and run.alphas[0] in self._trail
        if self._hurry or is_retry or not self._suits_stretches(attempt.working, run, goal):
            return super()._solve_from(attempt, run, row, goal)
        stop = min(row + self._stretch_length(attempt.working), len(run.alphas))
        row = self._sweep_through(attempt, run, row, stop, goal)
        return row if row == stop else super()._solve_from(attempt, run, row, goal)

    def _suits_stretches(self, working: Working, run: Run, goal: Goal) -> bool:
        loss, term = self.regression.loss, working.term
        is_plain_loss = loss.has_conjugate and not loss.coupling_depth
        is_plain_term = term.disjoint and len(term.unpenalised) == len(self.regression.stack.intercepts)
        has_time = len(run.alphas) >= heuristics.SHORTEST_STRETCH and run.budget.min() > 2 * heuristics.MOST_RESWEEPS
        return is_plain_loss and is_plain_term and has_time and goal.relative > heuristics.FINEST_STRETCH

    def _stretch_length(self, working: Working) -> int:
        if not self._heading:
            return heuristics.STRETCH
        each = heuristics.STRETCH_PASSES * working.columns.size.sum()
        return min(1 + int(heuristics.WORK_PER_CALL / each), heuristics.NARROW_STRETCH)

    def _sweep_through(self, attempt: Attempt, run: Run, first: int, stop: int, goal: Goal) -> int:
        """Solve those rows in one call, by sweeps alone. Return the first that needs more."""
        working, heading, alphas = attempt.working, self._heading, run.alphas[first:stop]
        term, alpha = working.term, float(alphas[0])
        guess, set_norms, lead = self._guess(working, alpha)
        own, narrow = working.all, working
        if heading:
            z = heading.ahead(lead * len(alphas)) if lead else heading.latest * (alphas[-1] / alpha)
            own = self._near(term, guess, z, heuristics.NEAR_STRETCH * alphas[-1]).nonzero()[0]
            narrow = working.narrow(own)
        found, above = Attempt.blank(narrow, 1 + len(alphas)), self._above(alpha)
        found.coef[0], found.coef[1] = (self._trail[above[0]] if above else self._start).on(narrow)[0], guess[own]
        relative = np.where(run.rough[first:stop], heuristics.ROUGH_GAP, heuristics.STRETCH_LEEWAY * goal.relative)
        stretch = Stretch(
            np.append(above[0] if above else alpha, alphas), np.append(0.0, relative),
            found.coef, found.set_norms, found.dual, found.loss, found.penalty, found.n_iter,
        )  # fmt: skip
        solved = Multipliers(narrow, alpha, goal).sweep_through(stretch, int(np.count_nonzero(set_norms))) - 1
        if solved < len(alphas):
            self._hurry = heuristics.HURRIED_ALPHAS
        if heading and solved:
            solved = self._unchallenged(working, own, alphas[:solved], found.dual[1 : 1 + solved], heading)

        kept, rows = slice(1, 1 + solved), slice(first, first + solved)
        attempt.coef[rows, own] = found.coef[kept]
        attempt.set_norms[rows] = scatter(found.set_norms[kept], narrow.term.set_numbers, term.set_numbers)
        attempt.dual[rows], attempt.n_iter[rows] = found.dual[kept], found.n_iter[kept]
        attempt.loss[rows], attempt.penalty[rows] = found.loss[kept], found.penalty[kept]
        for row in range(first, first + solved):
            self._remember(float(run.alphas[row]), attempt.coefficients(row))
        if solved < len(alphas):  # what was done for the next is its start
            self._remember(float(alphas[solved]), found.coefficients(1 + solved))
            attempt.n_iter[first + solved] = found.n_iter[1 + solved]
        return first + solved

    def _unchallenged(self, working: Working, own: Ints, alphas: Floats, duals: Floats, heading: _Heading) -> int:
        """How many of these fits on the columns `own` need no other, before one does."""
        term, earlier, latest = working.term, *heading
        for row, z in enumerate(exact_products(self.regression.stack, working.ids, duals)):
            earlier, latest, size = latest, z, term.outward(z)
            size[own] = 0.0
            self._heading = _Heading(earlier, latest)
            if term.levels(size, alphas[row]).max() > alphas[row]:
                return row
        return len(alphas)


class RankDescent(_AlphaByAlpha):
    needs = Offer.RANKS
    method = Hybrid
