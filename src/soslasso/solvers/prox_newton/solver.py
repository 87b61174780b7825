"""The solver for the lasso and the elastic net. It keeps each part's factor from one run to the next."""

import numpy as np

from soslasso.linalg.quadratic import empty_quadratic
from soslasso.penalties.base import Offer
from soslasso.runtime.arrays import NO_IDS, Floats, Ints
from soslasso.solvers import heuristics
from soslasso.solvers.descent.solver import CoordinateDescent
from soslasso.solvers.inner import Attempt, Coefficients, Goal, InnerSolver, Run, Working, scatter
from soslasso.solvers.prox_newton.advance import Halt, advance
from soslasso.solvers.prox_newton.screening import new_watch
from soslasso.solvers.prox_newton.workspace import PART_RECORD, RowVectors, RunInput, RunOutput
from soslasso.solvers.regression import Regression
from soslasso.solvers.terms import ElasticTerm


class _OutgrownError(Exception):
    """The support is too large for a factor to pay."""


class _Part:
    """One part's candidates, as places in the working set, with their Gram matrix and factor."""

    def __init__(self, working: Working, lo: int, hi: int, own: Ints, coef: Floats, most: int) -> None:
        self.records = np.zeros(1, PART_RECORD)
        record = self.record = self.records[0]
        record["lo"], record["hi"] = lo, hi
        record["count"] = record["free"] = len(own)
        record["debt"] = np.inf
        self.candidates = own
        self._allocate(working, min(most, 2 * len(own) + heuristics.SPARE_COLUMNS))
        self.qp.w[: len(own)] = coef

    @property
    def own(self) -> Ints:
        return self.candidates[: self.record["count"]]

    def _allocate(self, working: Working, size: int) -> None:
        own, record = self.own, self.record
        if len(own) > heuristics.SMALL_FACTOR and (
            len(own) > heuristics.MOST_CANDIDATES
            or record["free"] > heuristics.FREE_PER_ROW * (record["hi"] - record["lo"])
            or len(own) ** 2 > heuristics.GRAM_PER_ENTRY * working.columns.size[own].sum()
        ):
            raise _OutgrownError
        size = size // 16 * 16 + 24  # rows a power of two apart would share cache sets
        self.qp = empty_quadratic(np.empty((size, size)))
        self.candidates = np.empty(size, np.int64)
        self.candidates[: len(own)] = own

    def grow(self, working: Working) -> None:
        old, count = self.qp, len(self.own)
        if count > heuristics.STALE_PER_FREE * self.record["free"] + heuristics.STALE_SPARE:
            self.record["debt"] = np.inf
        self._allocate(working, 2 * (count + heuristics.FIRST_BATCH))
        for source, target in zip(old, self.qp, strict=True):
            used = (slice(count),) * source.ndim
            target[used] = source[used]


class ProxNewton(InnerSolver):
    """Exact steps on the support. Hands over to coordinate descent once the support is too large."""

    needs = Offer.ELASTIC
    all_below = heuristics.NEWTON_ALL_BELOW

    def __init__(self, regression: Regression) -> None:
        super().__init__(regression)
        self._ids = NO_IDS
        self._parts: list[_Part] = []
        self._successor: InnerSolver | None = None

    def retained(self) -> Ints:
        return self._ids[np.concatenate([part.own for part in self._parts])] if self._parts else NO_IDS

    def solve(self, working: Working[ElasticTerm], run: Run, start: Coefficients, goal: Goal) -> Attempt:
        if self._successor is None:
            try:
                return self._solve(working, run, start, goal)
            except _OutgrownError:
                self._parts = []
                self._successor = CoordinateDescent(self.regression)
        return self._successor.solve(working, run, start, goal)

    def _carry_over(self, working: Working, run: Run, start: Coefficients) -> None:
        """Find the last run's candidates in this working set, or else begin at `start`."""
        if self._parts and run.alphas[-1] > heuristics.FAR_BACK * self._parts[0].record["alpha"]:
            self._parts = []
        for part in self._parts:
            part.own[:] = working.ids.searchsorted(self._ids[part.own])
        self._ids = working.ids
        if self._parts:
            return
        response, coef = self.regression.response, scatter(start.values, start.ids, working.ids)
        earlier, trial, change, target = [np.zeros(len(response.weight)) for _ in range(4)]
        local, curvature = response.blank(), response.curvature(response.blank())
        self._rows = RowVectors(working.margin(coef), earlier, trial, change, target, local, curvature)
        for first, last, lo, hi in working.spans(working.all):
            own = first + coef[first:last].nonzero()[0]
            self._parts.append(_Part(working, lo, hi, own, coef[own], last - first))

    def _own_goal(self, goal: Goal) -> tuple[float, float]:
        """The relative and absolute goal for `advance`."""
        relative, absolute = goal.relative, goal.absolute / len(self._parts)
        if 0 < relative < heuristics.FINE_GAP and self.regression.loss.has_conjugate:
            return heuristics.POLISHING * relative, heuristics.POLISHING * absolute
        return relative, absolute

    def _solve(self, working: Working[ElasticTerm], run: Run, start: Coefficients, goal: Goal) -> Attempt:
        self._carry_over(working, run, start)
        response, term = self.regression.response, working.term
        count, size, n_rows = len(run.alphas), len(working.ids), len(response.weight)
        relative, absolute = self._own_goal(goal)
        by_tangent = ~run.rough & (term.has_gap and not self.regression.loss.has_conjugate)
        followed = np.zeros(count, bool)
        followed[:-1] = by_tangent[1:]
        given = RunInput(
            working.columns, term.traits, new_watch(size, n_rows), run.alphas, term.penalty.shape,
            np.where(run.rough, heuristics.ROUGH_GAP, relative), by_tangent, followed, absolute,
            0.5 * self.regression.slack,
        )  # fmt: skip
        slot, coef = np.zeros(size + 1, np.int64), np.empty((size + 1, count))
        coef[0] = 0.0
        out = RunOutput(slot, coef, np.empty((count, n_rows)), np.zeros(count))
        least_left, spans = run.budget, working.parts.tolist()
        for part, first, last in zip(self._parts, spans, spans[1:], strict=False):
            part.record["first"], part.record["last"] = first, last
            part.record["at"] = 0
            given.watch.due[part.own] = np.inf
            left, halt = run.budget.copy(), Halt.PAUSED.value
            while halt != Halt.FINISHED:
                halt = advance(response, self._rows, given, out, part.qp, part.candidates, part.records, left)
                if halt == Halt.FULL:
                    part.grow(working)
            least_left = np.minimum(least_left, left)
        return _gather(working, run.alphas, out, run.budget - least_left)


def _gather(working: Working[ElasticTerm], alphas: Floats, out: RunOutput, n_iter: Ints) -> Attempt:
    slots = out.slot[:-1]
    if len(slots) > heuristics.MANY_COLUMNS:
        used = ((slots > 0) | (working.term.weights == 0)).nonzero()[0]
        working, slots = working.narrow(used), slots[used]
    coef, dual = out.coef[slots].T.copy(), out.dual
    if not working.term.has_gap:  # stationarity is judged by the loss's own residual, not the model's
        dual = np.array([working.residual(own) for own in coef])
    penalty = working.term.values(coef, alphas[:, None])
    return Attempt(working, coef, coef[:, :0], dual, out.loss, penalty, n_iter)
