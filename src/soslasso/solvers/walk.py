"""The one path loop: choose a working set, solve a run of alphas on it, certify on all columns, repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soslasso.losses.evaluate import evaluate
from soslasso.runtime.arrays import Bools, Floats, Ints
from soslasso.solvers.certificate import ROUNDING, dual_points, gaps, stationarity
from soslasso.solvers.problem import Problem
from soslasso.solvers.solution import Goal, InnerSolver, Point, Run, Solutions, Working, scatter
from soslasso.solvers.terms import SeparableTerm, Term

_FEW_COLUMNS = 250  # up to this many are all taken, and every alpha is solved in one run
_RUN_VALUES = 4_000_000  # the most gradients or residuals that a run may hold
_RUN_FALL = 0.5  # a run ends above this fraction of the alpha that it starts from
_RETRIES = 2


class Solved(NamedTuple):
    """One alpha's result. `error` is the gap over the objective, or the stationarity residual."""

    point: Point
    loss: float
    objective: float
    gap: float
    error: float
    converged: bool
    n_iter: int
    history: Floats | None


class Walk:
    """Follows one term's solutions from alpha to alpha, starting at `point`, where the gradients are `z`."""

    def __init__(
        self,
        problem: Problem,
        term: Term,
        solver: InnerSolver,
        point: Point,
        z: Floats,
        tol: float,
        max_iter: int,
    ) -> None:
        self.problem, self.term, self._solver, self._tol, self._max_iter = (
            problem,
            term,
            solver,
            tol,
            max_iter,
        )
        self.point, self.z = point, z
        self.alpha = np.inf
        self._trend: Floats | None = None  # how z changes as alpha falls
        self._always = np.append(
            term.unpenalised, term.origin.nonzero()[0] if term.bounded else point.ids[:0]
        )

    def solve(
        self,
        alphas: Floats,
        wanted: Bools,
        anchors: Bools,
        aim: float,
        advance: Callable[[int], None] | None = None,
    ) -> list[Solved]:
        """Solve falling alphas in turn, aiming for an error of `aim`, and return the wanted ones' results."""
        results: list[Solved] = []
        spent = np.zeros(len(alphas), np.int64)
        done, retries, kept = 0, 0, self._always
        while done < len(alphas):
            count, ids = self._plan(alphas[done:], kept)
            span = slice(done, done + count)
            working, tighter = (
                Working(self.problem, self.term, ids),
                (1.0 if self._solver.wants_all_columns else 0.1) * 0.9 * 1e-3**retries,
            )
            goal = self._goal(aim, tighter)
            run = Run(alphas[span], anchors[span], np.maximum(self._max_iter - spent[span], 1))
            found = self._solver.solve(working, run, self.point, goal)
            Z, gap, error = self._certify(working, run.alphas, found)
            accepted, kept = 0, self._always
            for row in range(count):
                spent[done + row] += found.n_iter[row]
                if not error[row] <= aim and (wanted[done + row] or not self.term.convex):
                    missed = self._missed(ids, Z[row:], run.alphas[row:])
                    again = retries < _RETRIES and not self._solver.wants_all_columns
                    if spent[done + row] < self._max_iter and (len(missed) or again):
                        retries, kept = 0 if len(missed) else retries + 1, np.append(ids, missed)
                        break
                accepted, retries = row + 1, 0
                if wanted[done + row]:
                    results.append(self._solved(working, found, row, gap[row], error[row], spent[done + row]))
            if accepted:
                self._move(working, run, found, Z, accepted)
                done += accepted
                if advance:
                    advance(accepted)
        return results

    def _goal(self, aim: float, tighter: float) -> Goal:
        null = self.problem.null_loss
        if self.term.has_gap:
            return Goal(aim * tighter, ROUNDING * null * tighter, 0.0)
        residual = max(aim * tighter, 1e-14)
        return Goal(0.0, 0.01 * residual**2 * null, residual)

    def _solved(
        self, working: Working, found: Solutions, row: int, gap: float, error: float, n_iter: int
    ) -> Solved:
        loss, history = found.loss[row], found.history[row] if found.history else None
        point = found.point(working, row)
        return Solved(
            point, loss, loss + found.penalty[row], gap, error, bool(error <= self._tol), n_iter, history
        )

    def _here(self) -> tuple[Working, Floats, float, Floats]:
        working = Working(self.problem, self.term, np.union1d(self.point.ids, self._always))
        coef = scatter(self.point.coef, self.point.ids, working.ids)
        loss, local = evaluate(self.problem.response, working.margin(coef))
        return working, coef, loss, local.residual

    def measure(self) -> None:
        """Find the gradients at a starting point that came from elsewhere."""
        self.z = self.problem.stack.correlate(self._here()[3][None])[0]

    def certify_here(self, alphas: Floats) -> list[Solved]:
        """Certify the null fit, without moving it, at alphas where it should be the solution."""
        working, coef, loss, residual = self._here()
        found = Solutions.blank(len(alphas), self.problem, working)
        found.coef[:], found.loss[:], found.dual[:] = coef, loss, residual
        if isinstance(working.term, SeparableTerm):
            found.penalty = working.term.value(found.coef, alphas[:, None])
        _, gap, error = self._certify(working, alphas, found)
        return [self._solved(working, found, row, gap[row], error[row], 0) for row in range(len(alphas))]

    def _move(self, working: Working, run: Run, found: Solutions, Z: Floats, accepted: int) -> None:
        last = accepted - 1
        earlier = (run.alphas[last - 3], Z[last - 3]) if last > 2 else (self.alpha, self.z)
        fall = earlier[0] - run.alphas[last]
        self._trend = (Z[last] - earlier[1]) / fall if 0 < fall < np.inf else None
        self.alpha, self.z = run.alphas[last], Z[last]
        for row in run.anchors[:accepted].nonzero()[0][-1:]:
            self.point = found.point(working, row)

    def _room(self, support: int) -> int:
        """How many columns may join at once."""
        return 150 * len(self.problem.stack.blocks) + 3 * support

    def _strongest(self, levels: Floats, floor: float, support: int) -> Ints:
        found, room = (levels > floor).nonzero()[0], self._room(support)
        if len(found) > room:  # by value, so that no set is cut in two
            found = found[levels[found] >= np.partition(levels[found], -room)[-room]]
        return found

    def _missed(self, ids: Ints, Z: Floats, alphas: Floats) -> Ints:
        """Columns outside the working set that the first alpha needs, and then those the later ones do."""
        if len(ids) == self.problem.stack.n_columns:
            return ids[:0]
        levels = self.term.levels(self.term.outward(Z[0]), alphas[0])
        levels[ids] = 0.0
        if not (levels > alphas[0]).any():
            return ids[:0]
        levels = self.term.levels(
            (self.term.outward(Z[:8]) / alphas[:8, None]).max(axis=0) * alphas[0], 0.97 * alphas[0]
        )
        levels[ids] = 0.0
        return self._strongest(levels, 0.97 * alphas[0], len(ids))

    def _plan(self, alphas: Floats, kept: Ints) -> tuple[int, Ints]:
        """How many alphas to solve next, and on which columns."""
        stack, term = self.problem.stack, self.term
        count = min(len(alphas), max(4, _RUN_VALUES // max(stack.n_columns, stack.n_rows)))
        chosen = np.zeros(stack.n_columns, bool)
        chosen[kept], chosen[self._solver.retained()], chosen[self.point.ids[self.point.coef != 0]] = (
            True,
            True,
            True,
        )
        if (
            self._solver.wants_all_columns
            or stack.n_columns <= _FEW_COLUMNS * len(stack.blocks)
            or term.ridge
        ):
            return 1 if self._solver.wants_all_columns else count, (chosen | (term.norm > 0)).nonzero()[0]
        here = self.alpha if alphas[0] <= self.alpha < np.inf else alphas[0]
        count = min(count, max(1, int(np.count_nonzero(alphas > _RUN_FALL * here))))
        support, now = np.count_nonzero(self.point.coef), term.outward(self.z)
        while True:
            end = alphas[count - 1]
            size = (
                now
                if self._trend is None
                else np.maximum(now, term.outward(self.z + (here - end) * self._trend))
            )
            floor = end * (end / here) ** 0.4 * 0.98
            levels = term.levels(size, floor)
            levels[chosen] = 0.0
            if count == 1 or np.count_nonzero(levels > floor) <= self._room(support):
                break
            count = count * 2 // 3
        chosen[self._strongest(levels, floor, support)] = True
        return count, chosen.nonzero()[0]

    def _certify(self, working: Working, alphas: Floats, found: Solutions) -> tuple[Floats, Floats, Floats]:
        """Gradients on all the columns, with each alpha's gap and error."""
        problem, term, objective = self.problem, self.term, found.loss + found.penalty
        if term.has_gap:
            duals = dual_points(problem, working, found.coef, found.dual)
            Z = problem.stack.correlate(duals)
            gap = gaps(problem, term, alphas, objective, duals, Z)
            error = np.divide(
                gap, objective, np.zeros(len(gap)), where=~(gap <= ROUNDING * problem.null_loss)
            )
            return Z, gap, error
        Z = problem.stack.correlate(np.array([working.residual(coef) for coef in found.coef]))
        gate = (term.outward(Z) * (alphas[-1] / alphas[:, None]) ** (1 / term.entry_power)).max(axis=0)
        suspect = term.levels(gate, alphas[-1]) > alphas[-1]
        suspect[working.ids] = True
        ids = suspect.nonzero()[0]
        near = term.restrict(ids)
        residuals = [
            stationarity(problem, near, alpha, scatter(coef, working.ids, ids), z[ids])
            for alpha, coef, z in zip(alphas, found.coef, Z, strict=True)
        ]
        return Z, np.full(len(alphas), np.nan), np.array(residuals)
