"""The one path loop: choose a working set, solve a run of alphas on it, certify on all columns, repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soslasso.losses.evaluate import evaluate
from soslasso.runtime.arrays import Bools, Floats, Ints
from soslasso.solvers.certificate import ROUNDING, dual_points, gaps, stationarity
from soslasso.solvers.gradients import Gradients, gradients
from soslasso.solvers.problem import Problem
from soslasso.solvers.solution import Goal, InnerSolver, Point, Run, Solutions, Working, scatter, strongest
from soslasso.solvers.terms import SeparableTerm, Term

_RUN_VALUES = 8_000_000  # the most gradients or residuals that a run may hold
_SHARED_ENTRIES = 5e7  # a solver's share is of at most this much of X, which bounds the copies
_FIRST_REACH = 1.1  # how far a run takes log alpha; it shrinks after a miss, and grows otherwise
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


class _Verdict(NamedTuple):
    """A run's gaps and errors, and the gradients behind them, with the term on those columns."""

    gap: Floats
    error: Floats
    gradients: Gradients
    term: Term


class Walk:
    """Follows one term's solutions from alpha to alpha, starting at `point`, where the gradients are `z`."""

    def __init__(
        self, problem: Problem, term: Term, solver: InnerSolver, point: Point, z: Floats, tol: float, max_iter: int
    ) -> None:
        self.problem, self.term, self._solver, self._tol, self._max_iter = (problem, term, solver, tol, max_iter)
        self.point, self.z, self.alpha = point, z, np.inf
        self._reach = _FIRST_REACH
        self._trend: Floats | None = None  # how z changes as alpha falls
        self._ahead: Floats | None = None  # the largest gradients over alpha in a run that missed columns
        self._always = np.append(term.unpenalised, term.origin.nonzero()[0]) if term.bounded else term.unpenalised
        self._whole = solver.column_share == 1

    def solve(
        self, alphas: Floats, wanted: Bools, anchors: Bools, aim: float, advance: Callable[[int], None] | None = None
    ) -> list[Solved]:
        """Solve falling alphas in turn, aiming for an error of `aim`, and return the wanted ones' results."""
        results: list[Solved] = []
        spent, checked = np.zeros(len(alphas), np.int64), wanted | (not self.term.convex)
        done, retries, kept = 0, 0, self._always
        while done < len(alphas):
            count, ids = self._plan(alphas[done:], kept)
            span, working = slice(done, done + count), self._working(ids)
            run = Run(alphas[span], anchors[span], ~checked[span], np.maximum(self._max_iter - spent[span], 1))
            found = self._solver.solve(working, run, self.point, self._goal(aim, retries))
            verdict = self._certify(run.alphas, found)
            used = spent[span] + found.n_iter
            accepted, kept = count, self._always
            for row in (~(verdict.error <= aim) & checked[span] & (used < self._max_iter)).nonzero()[0].tolist():
                missed, retries = self._missed(ids, verdict, row, run.alphas[row]), 0 if row else retries
                if len(missed) or (retries < _RETRIES and not self._whole and not verdict.error[row] <= self._tol):
                    accepted, retries = row, retries + (not len(missed))
                    kept = np.concatenate(
                        [kept, missed, found.working.ids[found.coef[row:].any(axis=0)] if row else ids]
                    )
                    break
            else:
                retries = 0
            spent[done : done + min(accepted + 1, count)] = used[: accepted + 1]
            rows = wanted[done : done + accepted].nonzero()[0]
            results += self._results(found, verdict, rows, used)
            self._move(run, found, verdict.gradients, accepted)
            done += accepted
            if advance:
                advance(accepted)
        return results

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
        verdict = self._certify(alphas, found)
        return self._results(found, verdict, np.arange(len(alphas)), found.n_iter)

    def _working(self, ids: Ints) -> Working:
        return Working(self.problem, self.term.restrict(ids), ids)

    def _here(self) -> tuple[Working, Floats, float, Floats]:
        working = self._working(np.union1d(self.point.ids, self._always))
        coef = scatter(self.point.coef, self.point.ids, working.ids)
        loss, local = evaluate(self.problem.response, working.margin(coef))
        return working, coef, loss, local.residual

    def _goal(self, aim: float, retries: int) -> Goal:
        null, share = self.problem.null_loss, 0.3 * 1e-3**retries
        if self.term.has_gap:
            return Goal(aim * share, ROUNDING * null * share, 0.0)
        residual = max(aim * share, 1e-14)
        return Goal(0.0, 0.01 * residual**2 * null, residual)

    def _results(self, found: Solutions, verdict: _Verdict, rows: Ints, n_iter: Ints) -> list[Solved]:
        working, results = found.working, []
        ids, coef, numbers = working.ids, found.coef, working.term.set_numbers
        if len(ids) > 100:  # so that a long path does not hold every working set
            used = coef.any(axis=0)
            ids, coef = ids[used], coef[:, used]
        loss, penalty, gap, error = (
            found.loss.tolist(),
            found.penalty.tolist(),
            verdict.gap.tolist(),
            verdict.error.tolist(),
        )
        for row in rows.tolist():
            point, history = (
                Point(ids, coef[row], numbers, found.set_norms[row]),
                found.history[row] if found.history else None,
            )
            objective, converged = loss[row] + penalty[row], error[row] <= self._tol
            results.append(Solved(point, loss[row], objective, gap[row], error[row], converged, n_iter[row], history))
        return results

    def _move(self, run: Run, found: Solutions, seen: Gradients, accepted: int) -> None:
        """Stand at the last accepted anchor, and learn from the gradients how to plan the next run."""
        missed = accepted < len(run.alphas)
        self._reach = max(0.7 * self._reach, 0.1) if missed else min(1.15 * self._reach, 2.0)
        alphas, passed = run.alphas[seen.nodes], int(seen.nodes.searchsorted(accepted))
        self._ahead = self.term.largest_outward(seen.at_nodes[passed:], 1 / alphas[passed:]) if missed else None
        if passed:
            last = passed - 1
            alpha, z = (alphas[last - 1], seen.at_nodes[last - 1]) if last else (self.alpha, self.z)
            self.alpha, self.z, fall = alphas[last], seen.at_nodes[last], alpha - alphas[last]
            self._trend = (self.z - z) / fall if 0 < fall < np.inf else None
        for row in run.anchors[:accepted].nonzero()[0][-1:]:
            self.point = found.point(row)

    def _room(self, support: int) -> int:
        """How many columns it pays to work on, beyond the support."""
        stack = self.problem.stack
        share = self._solver.column_share * stack.n_columns * min(1.0, _SHARED_ENTRIES / stack.entries)
        return int(share) + 100 * len(stack.blocks) + support

    def _missed(self, ids: Ints, verdict: _Verdict, row: int, alpha: float) -> Ints:
        """Columns outside the working set that this alpha needs."""
        term, seen = verdict.term, verdict.gradients
        levels = term.levels(term.outward(seen.Z[row]), alpha)
        levels[scatter(np.ones(len(ids)), ids, seen.ids) > 0] = 0.0
        return seen.ids[strongest(levels, alpha, self._room(0))]

    def _takes_all(self, n_alphas: int) -> bool:
        """Whether choosing columns would cost more than it saves."""
        stack = self.problem.stack
        if stack.entries <= self._solver.all_below or self.term.ridge:
            return True
        # A long path on data that are not wide ends up using most of them.
        long_and_narrow = n_alphas > 20 and stack.n_columns <= 4 * stack.n_rows and stack.entries <= _SHARED_ENTRIES
        return long_and_narrow or stack.n_columns <= 2 * self._room(int(np.count_nonzero(self.point.coef)))

    def _plan(self, alphas: Floats, kept: Ints) -> tuple[int, Ints]:
        """How many alphas to solve next, and on which columns."""
        stack, term = self.problem.stack, self.term
        count = 1 if self._whole else min(len(alphas), max(4, _RUN_VALUES // max(stack.n_columns, 4 * stack.n_rows)))
        if self._takes_all(len(alphas)):
            chosen = term.norm > 0
            chosen[kept] = True
            return count, chosen.nonzero()[0]
        support = self.point.ids[self.point.coef != 0]
        room = self._room(len(support))
        chosen = np.zeros(stack.n_columns, bool)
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

    def _certify(self, alphas: Floats, found: Solutions) -> _Verdict:
        problem, working, objective = self.problem, found.working, found.loss + found.penalty
        duals = dual_points(problem, working, found.coef, found.dual) if self.term.has_gap else found.dual
        needed = np.concatenate([working.ids[found.coef.any(axis=0)], self._always])
        seen = gradients(problem, self.term, needed, alphas, duals)
        term = self.term.restrict(seen.ids)
        if term.has_gap:
            gap = gaps(problem, term, alphas, objective, duals, seen.Z)
            error = np.divide(gap, objective, np.zeros(len(gap)), where=~(gap <= ROUNDING * problem.null_loss))
            return _Verdict(gap, error, seen, term)
        error = stationarity(problem, term, alphas, scatter(found.coef, working.ids, seen.ids), seen.Z)
        return _Verdict(np.full(len(alphas), np.nan), error, seen, term)
