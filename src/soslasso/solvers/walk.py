"""The one path loop: choose a working set, solve a run of alphas on it, certify on all columns, repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soslasso.losses.evaluate import evaluate
from soslasso.runtime.arrays import Bools, Floats, Ints
from soslasso.solvers.certificate import ROUNDING, dual_points, gaps, stationarity
from soslasso.solvers.gradients import Gradients, gradients
from soslasso.solvers.planning import Planner
from soslasso.solvers.problem import Problem
from soslasso.solvers.solution import Goal, InnerSolver, Point, Run, Solutions, Solved, Working, scatter, strongest
from soslasso.solvers.terms import SeparableTerm, Term

_RETRIES = 2  # with a tighter goal, when a fit falls short though no column is missing


class _Verdict(NamedTuple):
    """A run's gaps and errors, and the gradients behind them, with the term on those columns."""

    gap: Floats
    error: Floats
    gradients: Gradients
    term: Term


class Walk:
    """Follows one term's solutions from `point`, which solves `alpha`. `z` is its gradients, if known."""

    def __init__(
        self, problem: Problem, term: Term, solver: InnerSolver, point: Point, alpha: float, z: Floats | None,
        tol: float, max_iter: int,
    ) -> None:  # fmt: skip
        self._problem, self._term, self._solver, self._point = problem, term, solver, point
        self._tol, self._max_iter = tol, max_iter
        self._always = np.append(term.unpenalised, term.origin.nonzero()[0]) if term.bounded else term.unpenalised
        z = problem.stack.correlate(self._here(1).dual)[0] if z is None else z
        self.planner = Planner(problem.stack, term, solver, alpha, z)

    def solve(
        self, alphas: Floats, wanted: Bools, anchors: Bools, aim: float, advance: Callable[[int], None] | None = None
    ) -> list[Solved]:
        """Solve falling alphas in turn, aiming for an error of `aim`, and return the wanted ones' results."""
        results: list[Solved] = []
        tail: list[Solved] = []  # of the alphas from `stop` on
        spent, checked = np.zeros(len(alphas), np.int64), wanted | (not self._term.convex)
        done, stop, retries, kept = 0, len(alphas), 0, self._always
        while done < stop:
            count, ids = self.planner.plan(alphas[done:stop], self._point, kept)
            span = slice(done, done + count)
            run = Run(alphas[span], anchors[span], ~checked[span], np.maximum(self._max_iter - spent[span], 1))
            found = self._solver.solve(self._working(ids), run, self._point, self._goal(aim, retries))
            verdict, used = self._certify(run.alphas, found), spent[span] + found.n_iter

            # Accept the run up to the first alpha that another try could improve.
            accepted, kept, tried, retries = count, self._always, retries, 0
            short = (~(verdict.error <= aim) & checked[span] & (used < self._max_iter)).nonzero()[0].tolist()
            for row in short:
                missed, tried = self._missed(ids, verdict, row, run.alphas[row]), 0 if row else tried
                if len(missed) or (tried < _RETRIES and not verdict.error[row] <= self._tol):
                    accepted, retries = row, tried + (not len(missed))
                    in_use = found.working.ids[found.coef[row:].any(axis=0)]
                    kept = np.concatenate([kept, missed, in_use if row else ids])
                    break
            spent[done : done + min(accepted + 1, count)] = used[: accepted + 1]
            results += self._results(found, verdict, wanted[done : done + accepted].nonzero()[0], used)
            self.planner.learn(run.alphas, verdict.gradients, accepted)
            for row in run.anchors[:accepted].nonzero()[0][-1:]:
                self._point = found.point(row)
            # A convex fit does not depend on its start, so the path's end stands wherever it has passed.
            passed = count - 1 - short[-1] if accepted < count == stop - done and self._term.convex else 0
            if passed:
                stop -= passed
                rows = stop - done + wanted[stop : stop + passed].nonzero()[0]
                tail = self._results(found, verdict, rows, used) + tail
            done += accepted
            if advance:
                advance(accepted + passed)
        return results + tail

    def certify_here(self, alphas: Floats) -> list[Solved]:
        """Certify the null fit, without moving it, at alphas where it should be the solution."""
        found = self._here(len(alphas))
        if isinstance(found.working.term, SeparableTerm):  # whose bounds may hold it away from zero
            found.penalty = found.working.term.value(found.coef, alphas[:, None])
        return self._results(found, self._certify(alphas, found), np.arange(len(alphas)), found.n_iter)

    def _working(self, ids: Ints) -> Working:
        return Working(self._problem, self._term.restrict(ids), ids)

    def _here(self, count: int) -> Solutions:
        """The present point, as the solution at this many alphas."""
        working = self._working(np.union1d(self._point.ids, self._always))
        found, coef = Solutions.blank(count, self._problem, working), self._point.on(working)[0]
        loss, local = evaluate(self._problem.response, working.margin(coef))
        found.coef[:], found.loss[:], found.dual[:] = coef, loss, local.residual
        return found

    def _goal(self, aim: float, retries: int) -> Goal:
        null, share = self._problem.null_loss, 0.3 * 1e-3**retries
        if self._term.has_gap:
            return Goal(aim * share, ROUNDING * null * share, 0.0)
        residual = max(aim * share, 1e-14)
        return Goal(0.0, 0.01 * residual**2 * null, residual)

    def _certify(self, alphas: Floats, found: Solutions) -> _Verdict:
        problem, working, objective = self._problem, found.working, found.loss + found.penalty
        duals = dual_points(problem, working, found.coef, found.dual) if self._term.has_gap else found.dual
        needed = np.concatenate([working.ids[found.coef.any(axis=0)], self._always])
        seen = gradients(problem, self._term, needed, alphas, duals)
        term = self._term.restrict(seen.ids)
        if term.has_gap:
            gap = gaps(problem, term, alphas, objective, duals, seen.Z)
            error = np.divide(gap, objective, np.zeros(len(gap)), where=~(gap <= ROUNDING * problem.null_loss))
            return _Verdict(gap, error, seen, term)
        error = stationarity(problem, term, alphas, scatter(found.coef, working.ids, seen.ids), seen.Z)
        return _Verdict(np.full(len(alphas), np.nan), error, seen, term)

    def _missed(self, ids: Ints, verdict: _Verdict, row: int, alpha: float) -> Ints:
        """Columns outside the working set that this alpha needs."""
        term, seen = verdict.term, verdict.gradients
        levels = term.levels(term.outward(seen.Z[row]), alpha)
        levels[scatter(np.ones(len(ids)), ids, seen.ids) > 0] = 0.0
        return seen.ids[strongest(levels, alpha, self.planner.room(0))]

    def _results(self, found: Solutions, verdict: _Verdict, rows: Ints, n_iter: Ints) -> list[Solved]:
        ids, coef, numbers, results = found.working.ids, found.coef, found.working.term.set_numbers, []
        if len(ids) > 100:  # so that a long path does not hold every working set
            used = coef.any(axis=0)
            ids, coef = ids[used], coef[:, used]
        figures = np.array([found.loss, found.loss + found.penalty, verdict.gap, verdict.error]).T.tolist()
        for row in rows.tolist():
            loss, objective, gap, error = figures[row]
            point = Point(ids, coef[row], numbers, found.set_norms[row])
            history = found.history[row] if found.history else None
            results.append(Solved(point, loss, objective, gap, error, error <= self._tol, n_iter[row], history))
        return results
