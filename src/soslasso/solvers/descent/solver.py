"""The inner solver that takes one alpha at a time, and gives `Descent` a good start and few columns."""

import numpy as np

from soslasso.linalg.columns import dots
from soslasso.runtime.arrays import NO_IDS, Floats, Ints
from soslasso.solvers.descent.iteration import Descent, Outcome
from soslasso.solvers.problem import Problem
from soslasso.solvers.solution import ROUGH, Goal, Point, Run, Solutions, Working, scatter, strongest

_NARROW_ABOVE = 1.5e5  # entries in the working set
_TRAIL = 40
_HURRIED_ALPHAS = 4  # after sweeps alone fail to solve one alpha, this many go straight to Newton's method


class Stepper:
    column_share, all_below = 0.1, 4e6

    def __init__(self, problem: Problem, method: type[Descent]) -> None:
        self._problem, self._method = problem, method
        self._trail: dict[float, Point] = {}
        self._hurry = 0

    def retained(self) -> Ints:
        return NO_IDS

    def solve(self, working: Working, run: Run, start: Point, goal: Goal) -> Solutions:
        term, out = working.term, Solutions.blank(len(run.alphas), self._problem, working)
        narrowing = working.columns.size.sum() > _NARROW_ABOVE and not term.ridge and term.weights.any()
        z = earlier = np.zeros(len(working.ids))
        if narrowing:
            z = earlier = dots(working.columns, working.all, working.residual(start.on(working)[0]))
        for row, alpha in enumerate(run.alphas.tolist()):
            coef, set_norms, lead = self._guess(working, alpha, start)
            aim = goal._replace(relative=ROUGH) if run.rough[row] else goal
            if narrowing:
                ahead = z + lead * (z - earlier) if lead else z
                found = self._narrowly(working, alpha, aim, coef, set_norms, run.budget[row], ahead)
            else:
                found = self._descend(working, alpha, aim, coef, set_norms, run.budget[row])
            out.coef[row], out.set_norms[row], out.dual[row] = found.coef, found.set_norms, found.dual
            out.loss[row], out.penalty[row], out.n_iter[row] = found.loss, found.penalty, found.n_iter
            if run.anchors[row]:
                start, z, earlier = out.point(row), z if found.z is None else found.z, z
            if term.convex:  # a nonconvex fit must depend on nothing but its start
                self._trail = dict([*self._trail.items()][-_TRAIL:]) | {alpha: start}
                self._hurry = self._hurry - 1 if self._hurry else _HURRIED_ALPHAS * (not found.swept_alone)
        return out

    def _descend(
        self, working: Working, alpha: float, goal: Goal, coef: Floats, set_norms: Floats, budget: int
    ) -> Outcome:
        return self._method(self._problem, working, alpha, goal).run(coef, set_norms, budget, not self._hurry)

    def _narrowly(
        self, working: Working, alpha: float, goal: Goal, coef: Floats, set_norms: Floats, budget: int, z: Floats
    ) -> Outcome:
        """Iterate on just the columns whose gradients z are near to entering, and then check the rest."""
        term, floor, n_iter = working.term, alpha * (0.96 if working.term.convex else 0.7), 0
        near = (coef != 0) | (term.weights == 0)
        levels = term.levels(term.outward(z), floor) * ~near
        while True:
            near[strongest(levels, floor, 200 * len(self._problem.stack.blocks) + int(near.sum()))] = True
            own = near.nonzero()[0]
            few = working.narrow(own)
            set_norms = scatter(set_norms, term.set_numbers, few.term.set_numbers)
            found = self._descend(few, alpha, goal, coef[own], set_norms, budget - n_iter)
            coef[own], n_iter = found.coef, n_iter + found.n_iter
            set_norms = scatter(found.set_norms, few.term.set_numbers, term.set_numbers)
            if found.z is None:
                z = dots(working.columns, working.all, found.dual)
            else:
                z, rest = np.empty(len(near)), (~near).nonzero()[0]
                z[own], z[rest] = found.z, dots(working.columns, rest, found.dual)
            levels = term.levels(term.outward(z), 0.995 * alpha) * ~near
            if n_iter >= budget or not levels.max() > alpha:
                return found._replace(coef=coef, set_norms=set_norms, z=z, n_iter=n_iter)

    def _guess(self, working: Working, alpha: float, start: Point) -> tuple[Floats, Floats, float]:
        """Where the path is heading, and how many of its last steps ahead that is."""
        term, above = working.term, sorted(known for known in self._trail if known >= alpha)[:2]
        coef, set_norms = (self._trail[above[0]] if above else start).on(working)
        lead = np.log(above[0] / alpha) / np.log(above[1] / above[0]) if len(above) == 2 else 0.0
        if not 0 < lead < 2.5:
            return coef, set_norms, 0.0
        earlier_coef, earlier_norms = self._trail[above[1]].on(working)
        ahead = coef + lead * (coef - earlier_coef)
        coef = np.where((ahead * coef > 0) | (term.weights == 0), ahead, 0.0).clip(term.lower, term.upper)
        return coef, np.maximum(set_norms + lead * (set_norms - earlier_norms), 0.0), lead
