"""The solver for the lasso and the elastic net. It keeps each part's factor from one run to the next."""

import numpy as np

from soslasso.linalg.large_gram import fill_gram
from soslasso.linalg.quadratic import empty_quadratic, refactor_large
from soslasso.penalties.base import Offer
from soslasso.runtime.arrays import NO_IDS, Floats, Ints
from soslasso.solvers import heuristics
from soslasso.solvers.descent.solver import CoordinateDescent
from soslasso.solvers.inner import Attempt, Coefficients, Goal, InnerSolver, Run, Working, scatter
from soslasso.solvers.prox_newton.advance import Halt, advance
from soslasso.solvers.prox_newton.conjugate import minimise_by_gradients
from soslasso.solvers.prox_newton.ridge import SpectralRidge
from soslasso.solvers.prox_newton.screening import new_watch
from soslasso.solvers.prox_newton.skipping import Skipper
from soslasso.solvers.prox_newton.workspace import PART_RECORD, RowVectors, RunInput, RunOutput
from soslasso.solvers.regression import Regression
from soslasso.solvers.terms import ElasticTerm


class _OutgrownError(Exception):
    """A factor would pay, but only one of the rows' side."""


class _Part:
    """One part's candidates, as places in the working set, with their Gram matrix and factor."""

    def __init__(self, lo: int, hi: int, own: Ints, coef: Floats, most: int) -> None:
        self.records = np.zeros(1, PART_RECORD)
        record = self.record = self.records[0]
        record["lo"], record["hi"] = lo, hi
        record["count"] = record["free"] = len(own)
        record["debt"], record["reluctance"] = np.inf, 1.0
        record["iterative"] = len(own) > heuristics.SMALL_FACTOR
        self.candidates = own
        self._allocate(min(most, 2 * len(own) + heuristics.SPARE_COLUMNS))
        self.qp.w[: len(own)] = coef

    @property
    def own(self) -> Ints:
        return self.candidates[: self.record["count"]]

    @property
    def _outgrown(self) -> bool:
        """Whether the candidates are too many for their Gram matrix."""
        count, free, n_rows = len(self.own), self.record["free"], self.record["hi"] - self.record["lo"]
        crowded = count > heuristics.SMALL_FACTOR and free > heuristics.FREE_PER_ROW * n_rows
        return crowded or count > heuristics.MOST_CANDIDATES

    def _allocate(self, size: int) -> None:
        own, size = self.own, size // 16 * 16 + 24  # rows a power of two apart would share cache sets
        side = 0 if self.record["iterative"] else size
        self.qp, self.scratch = empty_quadratic(np.empty((side, side)), size), np.empty((3, size))
        self.candidates = np.empty(size, np.int64)
        self.candidates[: len(own)] = own

    def _move(self, *, with_matrices: bool) -> None:
        old, count = self.qp, len(self.own)
        self._allocate(max(2 * (count + heuristics.FIRST_BATCH), count + self.record["n_new"]))
        for source, target in zip(old, self.qp, strict=True):
            if with_matrices or source.ndim == 1:
                used = (slice(count),) * source.ndim
                target[used] = source[used]

    def sort(self) -> None:
        """Bring each class's candidates together, so that they share passes over its rows."""
        order = self.own.argsort(kind="stable")
        for values in (self.candidates, *self.scratch, *self.qp[2:]):
            values[: len(order)] = values[order]

    def grow(self) -> None:
        record = self.record
        if self._outgrown and not record["iterative"]:
            return self.change_method()
        if len(self.own) > heuristics.STALE_PER_FREE * record["free"] + heuristics.STALE_SPARE:
            record["debt"] = np.inf
        return self._move(with_matrices=not record["iterative"])

    def reconsider(self) -> None:
        """Change the method, unless the factor shows the columns to be more alike than the choice assumed."""
        record, qp = self.record, self.qp
        if not record["iterative"] and record["free"] > 1:
            latest = np.arange(record["free"] // 2, record["free"])
            own = qp.order[latest]
            explained = 1 - np.mean(qp.R[latest, latest] ** 2 / (qp.G[own, own] + qp.ridge[own]))
            pace = -2 / np.log(np.clip(heuristics.CROWDING_MARGIN * explained, 1e-9, heuristics.MOST_CROWDING))
            if pace > 1.1 * record["pace"]:
                record["pace"], record["debt"] = pace, np.inf if record["renewed"] else record["debt"]
                return
        self.change_method()

    def change_method(self) -> None:
        record = self.record
        if record["iterative"]:
            if self._outgrown:
                raise _OutgrownError
            record["reluctance"] *= 2
        record["iterative"], record["regret"], record["debt"] = not record["iterative"], 0.0, np.inf
        self._move(with_matrices=False)


class ProxNewton(InnerSolver):
    """Exact steps on the support. Hands over to coordinate descent where a factor of the rows is wanted."""

    needs = Offer.ELASTIC
    all_below = heuristics.NEWTON_ALL_BELOW

    def __init__(self, regression: Regression) -> None:
        super().__init__(regression)
        self._ids, self._ridge = NO_IDS, SpectralRidge()
        self._parts: list[_Part] = []
        self._successor: InnerSolver | None = None

    def retained(self) -> Ints:
        return self._ids[np.concatenate([part.own for part in self._parts])] if self._parts else NO_IDS

    def solve(self, working: Working[ElasticTerm], run: Run, start: Coefficients, goal: Goal) -> Attempt:
        if self._ridge.pays(working, run):
            return self._ridge.solve(working, run)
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
        earlier, move, prior, trial, change, target = [np.zeros(len(response.weight)) for _ in range(6)]
        self._image = np.empty(len(response.weight))
        local, curvature = response.blank(), response.curvature(response.blank())
        self._rows = RowVectors(working.margin(coef), earlier, move, prior, trial, change, target, local, curvature)
        for first, last, lo, hi in working.spans(working.all):
            own = first + coef[first:last].nonzero()[0]
            self._parts.append(_Part(lo, hi, own, coef[own], last - first))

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
        own_dual = bool(by_tangent.any()) and not len(term.unpenalised)
        may_skip = count > heuristics.SHORTEST_RUN and (own_dual or self.regression.loss.has_conjugate)
        skipped_cost = heuristics.SKIPPED_COST if may_skip else np.inf
        followed = np.zeros(count, bool)
        followed[:-1] = by_tangent[1:]
        given = RunInput(
            working.columns, term.traits, new_watch(size, n_rows), run.alphas, term.penalty.shape,
            np.where(run.rough, heuristics.ROUGH_GAP, relative), run.rough, by_tangent, followed, own_dual,
            skipped_cost, absolute, goal.relative, goal.absolute / len(self._parts), 0.5 * self.regression.slack,
        )  # fmt: skip
        slot, coef = np.zeros(size + 1, np.int64), np.empty((size + 1, count))
        coef[0] = 0.0
        out = RunOutput(slot, coef, np.empty((count, n_rows)), np.zeros(count), np.zeros(count))
        least_left, spans = run.budget, working.parts.tolist()
        for part, first, last in zip(self._parts, spans, spans[1:], strict=False):
            part.record["first"], part.record["last"] = first, last
            part.record["at"] = part.record["wake"] = 0
            part.record["previous"], part.record["skipping"] = -1, False
            given.watch.due[part.own] = np.inf
            left, own = run.budget.copy(), RunOutput(slot, coef, out.dual, *np.zeros((2, count)))
            self._advance(part, given, own, left)
            out.loss[:] += own.loss
            out.tangent[:] += own.tangent
            least_left = np.minimum(least_left, left)
        attempt = _gather(working, run.alphas, out, run.budget - least_left)
        attempt.tangents = out.tangent if own_dual else None
        return attempt

    def _advance(self, part: _Part, given: RunInput, out: RunOutput, budget: Ints) -> None:
        """Take one part through the run, and do whatever the kernel halts for."""
        response, rows, record = self.regression.response, self._rows, part.record
        record["forcing"] = heuristics.QUADRATIC_FORCING if response.quadratic else heuristics.FORCING
        skipper = Skipper(record, response, rows, given, out)
        while halt := advance(response, rows, given, out, part.qp, part.candidates, part.records, budget, part.scratch):
            if halt == Halt.MODEL:
                if response.width > 1:
                    part.sort()
                most = int(min(heuristics.MOST_GRADIENT_STEPS, 3 + heuristics.WORK_PER_CALL / record["gradient_cost"]))
                l2 = part.scratch[0, : record["count"]]
                minimise_by_gradients(rows, given, out, part.qp, part.own, part.records, l2, self._image, most)
            elif halt == Halt.SOLVED:
                skipper.move_on()
            elif halt == Halt.GRAM:
                fill_gram(given.columns, part.own, int(record["known"]), rows.curvature, int(record["lo"]), part.qp.G)
            elif halt == Halt.FACTOR:
                record["free"] = refactor_large(part.qp, int(record["count"]))
            elif halt == Halt.FULL:
                part.grow()
            elif halt == Halt.CHANGE:
                part.reconsider()
            if record["halted"] or record["between"]:
                record["work"] = 0.0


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
