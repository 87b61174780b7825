"""The solver for the lasso and the elastic net. It keeps each part's factor from one run to the next."""

import numpy as np

from soslasso.design.gram import Curvature
from soslasso.losses.evaluate import empty_local
from soslasso.runtime.arrays import Ints
from soslasso.solvers.coordinate import Coordinate
from soslasso.solvers.problem import Problem
from soslasso.solvers.prox_newton import FINISHED, FULL, MEMORY, Job, Rows, advance
from soslasso.solvers.quadratic import empty_quadratic
from soslasso.solvers.screening import new_watch
from soslasso.solvers.solution import Goal, Point, Run, Solutions, Working, scatter
from soslasso.solvers.terms import SeparableTerm

_MOST_CANDIDATES = 6000  # two matrices of 300 MB
_NO_VARIABLES = empty_quadratic(np.empty((0, 0)))


class _OutgrownError(Exception):
    """The support is too large for a factor to pay."""


class _Part:
    def __init__(self, lo: int, hi: int) -> None:
        self.memory = np.array([(lo, hi, 0, 0, 0, 0, 0, 0.0, np.nan, np.nan, np.nan, np.inf, 0.0)], MEMORY)
        self.record = self.memory[0]
        self.qp, self.candidates = _NO_VARIABLES, np.empty(0, np.int64)

    @property
    def own(self) -> Ints:
        return self.candidates[: self.record["count"]]

    def reserve(self, size: int) -> None:
        old, own = self.qp, self.own
        size = size // 16 * 16 + 24  # rows a power of two apart would share cache sets
        self.qp, self.candidates = empty_quadratic(np.empty((size, size))), np.empty(size, np.int64)
        self.candidates[: len(own)] = own
        for source, target in zip(old, self.qp, strict=True) if len(own) else ():
            used = (slice(len(own)),) * source.ndim
            target[used] = source[used]


class ActiveSet:
    """Exact steps on the support. Hands over to coordinate descent once the support is too large."""

    column_share, all_below = 0.1, 1.5e6

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._ids = np.empty(0, np.int64)
        self._parts: list[_Part] = []
        self._successor: Coordinate | None = None

    def retained(self) -> Ints:
        return self._ids[np.concatenate([part.own for part in self._parts])] if self._parts else self._ids[:0]

    def solve(self, working: Working, run: Run, start: Point, goal: Goal) -> Solutions:
        if self._successor is None:
            try:
                return self._solve(working, run, start, goal)
            except _OutgrownError:
                self._successor, self._parts = Coordinate(self._problem), []
        return self._successor.solve(working, run, start, goal)

    def _begin(self, working: Working, start: Point) -> None:
        response = self._problem.response
        coef = scatter(start.coef, start.ids, working.ids)
        margin, local = working.margin(coef), empty_local(response)
        curvature = Curvature(np.empty_like(margin), np.empty_like(local.coupling), response.width)
        earlier, trial, change, target = np.zeros((4, len(margin)))
        self._rows = Rows(margin, earlier, trial, change, target, local, curvature)
        edges, spans = response.edges.tolist(), working.parts.tolist()
        for index in range(len(edges) - 1):
            part = _Part(edges[index], edges[index + 1])
            own = spans[index] + coef[spans[index] : spans[index + 1]].nonzero()[0]
            self._check_size(working, part, own)
            part.reserve(min(spans[index + 1] - spans[index], 2 * len(own) + 100))
            part.candidates[: len(own)], part.qp.w[: len(own)] = own, coef[own]
            part.record["count"] = len(own)
            self._parts.append(part)

    @staticmethod
    def _check_size(working: Working, part: _Part, own: Ints) -> None:
        if len(own) > 400:
            n_rows, entries = part.record["hi"] - part.record["lo"], working.columns.size[own].sum()
            if len(own) > min(_MOST_CANDIDATES, 5 * n_rows) or len(own) ** 2 > 30 * entries:
                raise _OutgrownError

    def _solve(self, working: Working, run: Run, start: Point, goal: Goal) -> Solutions:
        problem, term = self._problem, working.term
        assert isinstance(term, SeparableTerm)
        if not self._parts:
            self._begin(working, start)
        else:
            for part in self._parts:
                part.own[:] = working.ids.searchsorted(self._ids[part.own])
        self._ids = working.ids
        count, size = len(run.alphas), len(working.ids)
        watch, coef = new_watch(size, problem.stack.n_rows), np.empty((size + 1, count))
        coef[0] = 0.0
        job = Job(
            working.columns, term.table, watch, run.alphas, run.budget, term.penalty.shape,
            goal.relative, goal.absolute / len(self._parts), 0.5 * problem.slack,
            np.zeros(size + 1, np.int64), coef, np.empty((count, problem.stack.n_rows)), np.zeros(count),
        )  # fmt: skip
        most_iter = np.zeros(count, np.int64)
        for index, part in enumerate(self._parts):
            part.record["first"], part.record["last"] = working.parts[index : index + 2]
            part.record["at"], watch.due[part.own] = 0, np.inf
            n_iter = np.zeros(len(run.alphas), np.int64)
            status = None
            while status != FINISHED:
                status = advance(
                    problem.response, self._rows, job, part.qp, part.candidates, part.memory, n_iter
                )
                if status == FULL:
                    self._check_size(working, part, part.own)
                    part.reserve(2 * len(part.own) + 64)
            np.maximum(most_iter, n_iter, out=most_iter)
        used = ((job.slot[:-1] > 0) | (term.weights == 0)).nonzero()[0]
        working, coef, dual = working.narrow(used), np.ascontiguousarray(coef[job.slot[used]].T), job.dual
        assert isinstance(working.term, SeparableTerm)
        if not term.has_gap:  # stationarity is judged by the loss's own residual, not the model's
            dual = np.array([working.residual(own) for own in coef])
        penalty = working.term.value(coef, run.alphas[:, None])
        return Solutions(working, coef, dual, job.loss, penalty, most_iter, np.empty((count, 0)))
