"""The one path loop: choose a working set, solve a run of alphas on it, certify on all columns, repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soslasso.losses.evaluate import evaluate
from soslasso.runtime.arrays import NO_IDS, Floats, Ints
from soslasso.solvers import heuristics
from soslasso.solvers.certificate import ROUNDING, DualPoints, checked_gaps, dual_points, lower_bounds, stationarity
from soslasso.solvers.gradients import Gradients, gradients
from soslasso.solvers.grid import Steps
from soslasso.solvers.inner import Attempt, Coefficients, Goal, InnerSolver, Run, Working, scatter, strongest
from soslasso.solvers.planning import Planner
from soslasso.solvers.terms import Term

_LEAST_RESIDUAL = 1e-14


class CertifiedFit(NamedTuple):
    """One alpha's result. `error` is the gap over the objective, or the stationarity residual."""

    coefficients: Coefficients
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
    """Follows one term's solutions from `start`, which solves `alpha`. `z` is its gradients, if known."""

    def __init__(
        self, term: Term, solver: InnerSolver, start: Coefficients, alpha: float, z: Floats | None,
        tol: float, max_iter: int,
    ) -> None:  # fmt: skip
        self._regression, self._term, self._solver = solver.regression, term, solver
        self._latest = start
        self._tol, self._max_iter = tol, max_iter
        self._always = np.append(term.unpenalised, term.origin.nonzero()[0]) if term.bounded else term.unpenalised
        if z is None:
            z = self._regression.stack.correlate(self._staying(np.ones(1)).dual)[0]
        self.planner = Planner(term, solver, alpha, z)

    def solve(
        self, steps: Steps, aim: float, advance: Callable[[int], None] | None = None,
        until: Callable[[CertifiedFit], bool] | None = None,
    ) -> list[CertifiedFit]:  # fmt: skip
        """Solve falling alphas in turn, aiming for an error of `aim`, and return the wanted ones' results.

        It stops soon after a result of which `until` is true.
        """
        alphas, wanted, anchors = steps
        longest = len(alphas) if until is None else heuristics.STOPPABLE_RUN
        checked = wanted | (not self._term.convex)
        spent = np.zeros(len(alphas), np.int64)
        head: list[CertifiedFit] = []  # of the alphas before `done`
        tail: list[CertifiedFit] = []  # of the alphas from `stop` on
        done, stop = 0, len(alphas)
        retries, kept = 0, self._always
        while done < stop:
            count, ids = self.planner.plan(alphas[done:stop][:longest], self._latest, kept)
            span = slice(done, done + count)
            run = Run(alphas[span], anchors[span], ~checked[span], np.maximum(self._max_iter - spent[span], 1))
            self._regression.stack.release_all_but(ids)
            attempt = self._solver.solve(self._working(ids), run, self._latest, self._goal(aim, retries))
            verdict = self._certify(run.alphas, attempt)

            used = spent[span] + attempt.n_iter
            short = (~(verdict.error <= aim) & checked[span] & (used < self._max_iter)).nonzero()[0].tolist()
            accepted, retries, needed = self._accept(run.alphas, ids, attempt, verdict, short, retries)
            kept = np.concatenate([self._always, needed])
            spent[done : done + min(accepted + 1, count)] = used[: accepted + 1]
            fits = self._results(attempt, verdict, wanted[done : done + accepted].nonzero()[0], used)
            head += fits
            if until and any(map(until, fits)):
                return head
            self.planner.learn(run.alphas, verdict.gradients, accepted)
            for row in run.anchors[:accepted].nonzero()[0][-1:]:
                self._latest = attempt.coefficients(row)

            # A convex fit does not depend on its start, so fits that end the path need not wait for a retry.
            finished = count - 1 - short[-1] if accepted < count == stop - done and self._term.convex else 0
            if finished:
                stop -= finished
                rows = stop - done + wanted[stop : stop + finished].nonzero()[0]
                tail = self._results(attempt, verdict, rows, used) + tail
            done += accepted
            del attempt  # and its columns, so that the stack can release them
            if advance:
                advance(accepted + finished)
        return head + tail

    def certify_here(self, alphas: Floats) -> list[CertifiedFit]:
        """Certify the start, without moving it, at alphas where it should be the solution."""
        attempt = self._staying(alphas)
        return self._results(attempt, self._certify(alphas, attempt), np.arange(len(alphas)), attempt.n_iter)

    def _accept(
        self, alphas: Floats, ids: Ints, attempt: Attempt, verdict: _Verdict, short: list[int], retries: int
    ) -> tuple[int, int, Ints]:
        """Accept the run up to the first of the alphas that fell `short` which another try could improve.

        Return how many that is, the next alpha's retries so far, and the columns that it needs.
        """
        for row in short:
            tried = retries if row == 0 else 0
            missed = self._missed(ids, verdict, row, alphas[row])
            if not len(missed):
                if tried == heuristics.RETRIES or verdict.error[row] <= self._tol:
                    continue
                tried += 1
            in_use = attempt.working.ids[attempt.coef[row:].any(axis=0)] if row else ids
            return row, tried, np.concatenate([missed, in_use])
        return len(alphas), 0, NO_IDS

    def _working(self, ids: Ints) -> Working:
        return Working(self._regression, self._term.restrict(ids), ids)

    def _staying(self, alphas: Floats) -> Attempt:
        """The latest coefficients, as the solution at these alphas."""
        working = self._working(np.union1d(self._latest.ids, self._always))
        attempt, (coef, set_norms) = Attempt.blank(working, len(alphas)), self._latest.on(working)
        loss, local = evaluate(self._regression.response, working.margin(coef))
        attempt.coef[:], attempt.dual[:], attempt.loss[:] = coef, local.residual, loss
        attempt.penalty[:] = [working.term.value(coef, set_norms, alpha) for alpha in alphas.tolist()]
        return attempt

    def _goal(self, aim: float, retries: int) -> Goal:
        null, share = self._regression.null_loss, heuristics.GOAL_SHARE * heuristics.RETRY_TIGHTENING**retries
        if self._term.has_gap:
            return Goal(aim * share, ROUNDING * null * share, 0.0)
        residual = max(aim * share, _LEAST_RESIDUAL)
        return Goal(0.0, (0.1 * residual) ** 2 * null, residual)

    def _certify(self, alphas: Floats, attempt: Attempt) -> _Verdict:
        regression, working = self._regression, attempt.working
        duals = DualPoints(attempt.dual, attempt.tangents)
        if attempt.tangents is None:
            duals = dual_points(working, attempt.coef, attempt.dual)
        seen = gradients(self._term, attempt, self._always, alphas, duals.residuals)
        term = self._term.restrict(seen.ids)
        if not term.has_gap:
            error = stationarity(regression, term, alphas, scatter(attempt.coef, working.ids, seen.ids), seen.Z)
            return _Verdict(np.full(len(alphas), np.nan), error, seen, term)
        objective, bound = attempt.loss + attempt.penalty, lower_bounds(regression, term, alphas, duals, seen.Z)
        gap = checked_gaps(working, alphas, attempt.coef, objective, bound)
        error = np.divide(gap, objective, np.zeros(len(gap)), where=~(gap <= ROUNDING * regression.null_loss))
        return _Verdict(gap, error, seen, term)

    def _missed(self, ids: Ints, verdict: _Verdict, row: int, alpha: float) -> Ints:
        """Columns outside the working set that this alpha needs."""
        term, seen = verdict.term, verdict.gradients
        levels = term.levels(term.outward(seen.Z[row]), alpha)
        levels[scatter(np.ones(len(ids)), ids, seen.ids) > 0] = 0.0
        return seen.ids[strongest(levels, alpha, self.planner.room(0))]

    def _results(self, attempt: Attempt, verdict: _Verdict, rows: Ints, n_iter: Ints) -> list[CertifiedFit]:
        ids, coef, set_numbers = attempt.working.ids, attempt.coef, attempt.working.term.set_numbers
        if len(ids) > heuristics.MANY_COLUMNS:  # so that a long path does not hold every working set
            used = coef.any(axis=0)
            ids, coef = ids[used], coef[:, used]
        figures = np.array([attempt.loss, attempt.loss + attempt.penalty, verdict.gap, verdict.error]).T.tolist()
        counts, results = n_iter.tolist(), []
        for row in rows.tolist():
            loss, objective, gap, error = figures[row]
            found = Coefficients(ids, coef[row], set_numbers, attempt.set_norms[row])
            history = attempt.history[row] if attempt.history else None
            results.append(CertifiedFit(found, loss, objective, gap, error, error <= self._tol, counts[row], history))
        return results
