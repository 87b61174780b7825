"""The solver for the lasso and the elastic net. It keeps each part's factor from one run to the next."""

import numpy as np

from soslasso.linalg.gram import Curvature
from soslasso.linalg.quadratic import empty_quadratic
from soslasso.losses.evaluate import Local
from soslasso.runtime.arrays import NO_IDS, Floats, Ints
from soslasso.solvers.descent.coordinate import Coordinate
from soslasso.solvers.descent.solver import Stepper
from soslasso.solvers.lasso.prox_newton import FINISHED, FULL, advance
from soslasso.solvers.lasso.run_state import MEMORY, Job, Rows
from soslasso.solvers.lasso.screening import new_watch
from soslasso.solvers.problem import Problem
from soslasso.solvers.solution import ROUGH, Goal, Point, Run, Solutions, Working, scatter
from soslasso.solvers.terms import SeparableTerm

_FINE = 1e-12
_FAR_BACK = 8.0
_MOST_CANDIDATES = 6000  # two matrices of 300 MB


class _OutgrownError(Exception):
    """The support is too large for a factor to pay."""


class _Part:
    """One part's candidates, as places in the working set, with their Gram matrix and factor."""

    def __init__(self, working: Working, lo: int, hi: int, own: Ints, coef: Floats, most: int) -> None:
        self.memory = np.zeros(1, MEMORY)
        record = self.record = self.memory[0]
        record["lo"], record["hi"], record["debt"] = lo, hi, np.inf
        record["count"] = record["free"] = len(own)
        self.candidates = own
        self._allocate(working, min(most, 2 * len(own) + 100))
        self.qp.w[: len(own)] = coef

    @property
    def own(self) -> Ints:
        return self.candidates[: self.record["count"]]

    def _allocate(self, working: Working, size: int) -> None:
        own = self.own
        if len(own) > 400:
            n_rows, entries = self.record["hi"] - self.record["lo"], working.columns.size[own].sum()
            if self.record["free"] > 1.5 * n_rows or len(own) > _MOST_CANDIDATES or len(own) ** 2 > 30 * entries:
                raise _OutgrownError
        size = size // 16 * 16 + 24  # rows a power of two apart would share cache sets
        self.qp, self.candidates = empty_quadratic(np.empty((size, size))), np.empty(size, np.int64)
        self.candidates[: len(own)] = own

    def grow(self, working: Working) -> None:
        old, count = self.qp, len(self.own)
        if count > 2.5 * self.record["free"] + 200:  # most are stale, and a renewal will forget them
            self.record["debt"] = np.inf
        self._allocate(working, 2 * count + 64)
        for source, target in zip(old, self.qp, strict=True):
            used = (slice(count),) * source.ndim
            target[used] = source[used]


class ActiveSet:
    """Exact steps on the support. Hands over to coordinate descent once the support is too large."""

    column_share, all_below = 0.1, 1.5e6

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._ids = NO_IDS
        self._parts: list[_Part] = []
        self._successor: Stepper | None = None

    def retained(self) -> Ints:
        return self._ids[np.concatenate([part.own for part in self._parts])] if self._parts else NO_IDS

    def solve(self, working: Working, run: Run, start: Point, goal: Goal) -> Solutions:
        if self._successor is None:
            try:
                return self._solve(working, run, start, goal)
            except _OutgrownError:
                self._successor, self._parts = Stepper(self._problem, Coordinate), []
        return self._successor.solve(working, run, start, goal)

    def _begin(self, working: Working, start: Point) -> None:
        response, coef = self._problem.response, scatter(start.coef, start.ids, working.ids)
        earlier, trial, change, target, losses, residual, diagonal, kept = np.zeros((8, len(response.y)))
        coupling, kept_coupling = np.empty((2, len(response.y) * (response.width > 1)))
        local, curvature = (Local(losses, residual, diagonal, coupling), Curvature(kept, kept_coupling, response.width))
        self._rows = Rows(working.margin(coef), earlier, trial, change, target, local, curvature)
        edges, spans = response.edges.tolist(), working.parts.tolist()
        for lo, hi, first, last in zip(edges, edges[1:], spans, spans[1:], strict=False):
            own = first + coef[first:last].nonzero()[0]
            self._parts.append(_Part(working, lo, hi, own, coef[own], last - first))

    def _solve(self, working: Working, run: Run, start: Point, goal: Goal) -> Solutions:
        problem, term = self._problem, working.term
        assert isinstance(term, SeparableTerm)
        if self._parts and run.alphas[-1] > _FAR_BACK * self._parts[0].record["alpha"]:
            self._parts = []  # going this far back up the path, a new factor costs less than the deletions
        for part in self._parts:
            part.own[:] = working.ids.searchsorted(self._ids[part.own])
        if not self._parts:
            self._begin(working, start)
        self._ids, count, size, n_rows = working.ids, len(run.alphas), len(working.ids), problem.stack.n_rows
        if 0 < goal.relative < _FINE:  # nothing would certify more digits, but here they cost a step or two
            goal = Goal(1e-6 * goal.relative, 1e-6 * goal.absolute, goal.residual)
        job = Job(
            working.columns, term.table, new_watch(size, n_rows), run.alphas, term.penalty.shape,
            np.where(run.rough, ROUGH, goal.relative), goal.absolute / len(self._parts), 0.5 * problem.slack,
            np.zeros(size + 1, np.int64), np.empty((size + 1, count)), np.empty((count, n_rows)), np.zeros(count),
        )  # fmt: skip
        job.coef[0], least_left, spans = 0.0, run.budget, working.parts.tolist()
        for part, first, last in zip(self._parts, spans, spans[1:], strict=False):
            part.record["first"], part.record["last"], part.record["at"] = first, last, 0
            job.watch.due[part.own], left, status = np.inf, run.budget.copy(), None
            while status != FINISHED:
                status = advance(problem.response, self._rows, job, part.qp, part.candidates, part.memory, left)
                if status == FULL:
                    part.grow(working)
            least_left = np.minimum(least_left, left)
        return self._gather(working, job, run.budget - least_left)

    @staticmethod
    def _gather(working: Working, job: Job, n_iter: Ints) -> Solutions:
        slots = job.slot[:-1]
        if len(slots) > 100:
            used = ((slots > 0) | (working.term.weights == 0)).nonzero()[0]
            working, slots = working.narrow(used), slots[used]
        term, coef, dual = working.term, job.coef[slots].T.copy(), job.dual
        assert isinstance(term, SeparableTerm)
        if not term.has_gap:  # stationarity is judged by the loss's own residual, not the model's
            dual = np.array([working.residual(own) for own in coef])
        return Solutions(working, coef, dual, job.loss, term.value(coef, job.alphas[:, None]), n_iter, coef[:, :0])
