"""Descent by turns: coordinate sweeps find the support, and Newton steps settle it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soslasso.design.columns import dots
from soslasso.design.gram import Curvature
from soslasso.losses.evaluate import Local, evaluate
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers.certificate import distance, dual_points
from soslasso.solvers.newton_system import lower_by_step
from soslasso.solvers.problem import Problem
from soslasso.solvers.solution import Goal, Point, Run, Solutions, Working, scatter, strongest
from soslasso.solvers.sweeps import Model, new_model, start_model

# What a Newton step's calls from Python cost, in multiplications.
CALL_COST = 4e6
# The multiplications in one call of the sweeps, after which Python can see an interrupt.
MOST_WORK = 3e8
_NARROW_ABOVE = 1.5e5  # entries in the working set


class State(NamedTuple):
    """`value` is what descends. It is the objective, or for sets a bound that meets it at the optimum."""

    coef: Floats
    eta: Floats
    loss: float
    local: Local
    value: float
    settled: bool  # whether sweeps alone solved the model that led here


class Step(NamedTuple):
    """A Newton step. `at` gives the point part of the way along; it bends from `first_bend` on."""

    support: Ints
    change: Floats
    first_bend: float
    at: Callable[[float], tuple[Floats, Floats]]


class Piece:
    """The box in which coefficients keep their signs and bounds, and how far along `change` they stay in it."""

    def __init__(self, table: Floats, w: Floats, change: Floats) -> None:
        kinked, lower, upper = table[0] > 0, table[1], table[2]
        self._lower = np.where(kinked & (w > 0), np.maximum(lower, 0.0), lower)
        self._upper = np.where(kinked & (w < 0), np.minimum(upper, 0.0), upper)
        room = np.where(change > 0, self._upper - w, w - self._lower)
        blocked = room < np.abs(change)
        self.first_bend = float((room[blocked] / np.abs(change[blocked])).min(initial=1.0)) * (1 + 1e-12)

    def clip(self, w: Floats) -> Floats:
        return np.minimum(np.maximum(w, self._lower), self._upper)


class Descent(ABC):
    column_share, all_below = 0.1, 2e4

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._trail: list[tuple[float, Point]] = []

    def retained(self) -> Ints:
        return np.empty(0, np.int64)

    @abstractmethod
    def _multipliers(self, coef: Floats, set_norms: Floats) -> Floats:
        """eta for a starting point. May zero coefficients that no set supports."""

    @abstractmethod
    def _descending_penalty(self, coef: Floats, eta: Floats) -> float: ...

    @abstractmethod
    def _penalty(self, state: State) -> tuple[float, Floats]:
        """The penalty, and the norm of each set's share."""

    @abstractmethod
    def _sweeps(self, model: Model, state: State, accuracy: float, entering: bool) -> bool:
        """Improve the state's coef and eta in place, and return whether the model is solved."""

    @abstractmethod
    def _newton(self, state: State) -> Step | None: ...

    def solve(self, working: Working, run: Run, start: Point, goal: Goal) -> Solutions:
        self._goal, term = goal, working.term
        out = Solutions.blank(len(run.alphas), self.problem, working)
        narrowing = working.columns.size.sum() > _NARROW_ABOVE and not term.ridge and term.weights.any()
        if narrowing:
            z = dots(
                working.columns, working.all, working.residual(scatter(start.coef, start.ids, working.ids))
            )
            latest = earlier = z
        else:
            self._focus(working)
        for row, alpha in enumerate(run.alphas.tolist()):
            self.alpha = alpha
            coef, set_norms, lead = self._guess(working, start)
            if narrowing:
                ahead = z + lead * (z - earlier) if lead else z
                latest = self._solve_narrowly(working, ahead, coef, set_norms, run.budget[row], out, row)
            else:
                out.coef[row], out.set_norms[row] = self._solve_here(
                    coef, set_norms, run.budget[row], out, row
                )
            if run.anchors[row]:
                start = out.point(row)
                if narrowing:
                    z, earlier = latest, z
            if term.convex:
                self._trail = [entry for entry in self._trail[-40:] if entry[0] != alpha] + [(alpha, start)]
        return out

    def _focus(self, working: Working) -> None:
        problem, self.working = self.problem, working
        self._blocks = problem.stack.block_of(working.ids)
        self._intercepts = working.ids.searchsorted(problem.stack.intercepts)
        # A nonconvex sweep may jump, so its model must lie above the loss everywhere.
        fixed = problem.quadratic or not working.term.convex
        self._fixed = self._model(problem.curvature * problem.response.weight) if fixed else None

    def _solve_here(
        self, coef: Floats, set_norms: Floats, budget: int, out: Solutions, row: int
    ) -> tuple[Floats, Floats]:
        state, out.dual[row], n_iter = self._descend(
            self._state(coef, self._multipliers(coef, set_norms)), budget
        )
        out.loss[row], (out.penalty[row], set_norms) = state.loss, self._penalty(state)
        out.n_iter[row] += n_iter
        return state.coef, set_norms

    def _solve_narrowly(
        self,
        working: Working,
        z: Floats,
        coef: Floats,
        set_norms: Floats,
        budget: int,
        out: Solutions,
        row: int,
    ) -> Floats:
        """Iterate on just the columns near to entering, and then check the rest. Return their gradients."""
        term, floor = working.term, self.alpha * (0.96 if working.term.convex else 0.7)
        near = (coef != 0) | (term.weights == 0)
        while True:
            levels = term.levels(term.outward(z), self.alpha * 0.995 if out.n_iter[row] else floor) * ~near
            if out.n_iter[row] and (out.n_iter[row] >= budget or not (levels > self.alpha).any()):
                out.coef[row], out.set_norms[row] = coef, set_norms
                return z
            near[strongest(levels, floor, 200 * len(self.problem.stack.blocks) + np.count_nonzero(near))] = (
                True
            )
            own = near.nonzero()[0]
            self._focus(working.narrow(own))
            numbers = self.working.term.set_numbers
            set_norms = scatter(set_norms, term.set_numbers, numbers)
            coef[own], set_norms = self._solve_here(coef[own], set_norms, budget - out.n_iter[row], out, row)
            set_norms = scatter(set_norms, numbers, term.set_numbers)
            z = dots(working.columns, working.all, out.dual[row])

    def _guess(self, working: Working, start: Point) -> tuple[Floats, Floats, float]:
        """Where the path is heading. A nonconvex one has no trail, and goes on from where it is."""
        term = working.term
        above = sorted(
            (entry for entry in self._trail if entry[0] >= self.alpha), key=lambda entry: entry[0]
        )[:2]
        known = [
            (
                scatter(point.coef, point.ids, working.ids),
                scatter(point.set_norms, point.set_numbers, term.set_numbers),
            )
            for point in [entry[1] for entry in above] or [start]
        ]
        coef, set_norms = known[0]
        lead = (
            np.log(above[0][0] / self.alpha) / np.log(above[1][0] / above[0][0]) if len(above) == 2 else 0.0
        )
        if 0 < lead < 2.5:
            ahead = coef + lead * (coef - known[1][0])
            coef = np.where((ahead * coef > 0) | (term.weights == 0), ahead, 0.0).clip(term.lower, term.upper)
            set_norms = np.maximum(set_norms + lead * (set_norms - known[1][1]), 0.0)
            return coef, set_norms, lead
        return coef, set_norms, 0.0

    def _state(self, coef: Floats, eta: Floats, settled: bool = False) -> State:
        loss, local = evaluate(self.problem.response, self.working.margin(coef))
        return State(coef, eta, loss, local, loss + self._descending_penalty(coef, eta), settled)

    def _curvature(self, state: State) -> Curvature:
        return Curvature(state.local.diagonal, state.local.coupling, self.problem.response.width)

    def _model(self, diagonal: Floats) -> Model:
        return new_model(
            self.working.columns, self._blocks, self.problem.stack.row_edges, self._intercepts, diagonal
        )

    def _swept(self, state: State, entering: bool, accuracy: float = 1.0) -> State:
        """Sweep on a model of the loss, stiffening it until the true objective falls too."""
        local, model = state.local, self._fixed
        if model is None:
            diagonal = local.diagonal
            if len(local.coupling):  # twice its diagonal bounds the multinomial Hessian
                diagonal = np.maximum(2 * (diagonal - local.coupling**2), 1e-14 * diagonal)
            model = self._model(diagonal)
        accuracy *= self._goal.relative if self.working.term.has_gap else self._goal.residual
        for _ in range(20 if np.isfinite(state.value) else 0):
            moved = State(state.coef.copy(), state.eta.copy(), *state[2:])
            start_model(self.working.columns, model, self._intercepts, local.residual)
            settled = self._sweeps(model, moved, accuracy, entering)
            if len(self._intercepts):
                moved.coef[self._intercepts] -= model.fall
            swept = self._state(moved.coef, moved.eta, settled)
            if self.problem.quadratic or self._no_worse(swept, state):
                return swept
            model = self._model(8 * model.diagonal)
        return state

    def _no_worse(self, new: State, old: State) -> bool:
        return new.value <= old.value + 1e-14 * np.sqrt(old.value * max(old.value, self.problem.null_loss))

    def _distance(self, state: State, guess: Floats) -> tuple[float, Floats]:
        """How many times the goal the error is, and the dual point that shows it."""
        problem, working = self.problem, self.working
        dual = (
            dual_points(problem, working, state.coef[None], np.array([guess]))[0]
            if working.term.has_gap
            else guess
        )
        z = dots(working.columns, working.all, dual)
        objective = state.loss + self._penalty(state)[0]
        return distance(problem, working.term, self._goal, self.alpha, state.coef, objective, dual, z), dual

    def _descend(self, state: State, budget: int) -> tuple[State, Floats, int]:
        state = self._swept(state, entering=True)
        guess, best, stalls, resweeps = state.local.residual, np.inf, 0, 0
        exact_model = self.problem.quadratic or (self._fixed is None and self.problem.response.width == 1)
        for n_iter in range(1, budget + 1):
            error = np.inf
            if state.settled or n_iter > 1 or budget == 1:
                error, dual = self._distance(state, guess)
                if error <= 1 or n_iter == budget or stalls > 5:
                    break
            before = state
            if state.settled and exact_model and resweeps < 3:
                state, resweeps = self._swept(state, True, 0.3 ** (resweeps + 1)), resweeps + 1
                guess = state.local.residual
            else:
                state, guess = self._advance(state)
            stalls = stalls + 1 if error > 0.7 * best and state.value > before.value * (1 - 1e-14) else 0
            best = min(best, error)
        return state, dual, n_iter

    def _advance(self, state: State) -> tuple[State, Floats]:
        """One Newton step and the sweeps after it, with a guess at the dual optimum."""
        step = self._newton(state)
        length = 1.0
        while step is not None and length > 1e-12:
            # After a step that stops at a bend, letting columns straight back in would undo it.
            trial = self._swept(
                self._state(*step.at(length)), entering=length > step.first_bend or length == 1
            )
            if self._no_worse(trial, state):
                if length < 1 or not self.working.term.has_gap:
                    return trial, trial.local.residual
                guess, edges = state.local.residual.copy(), self.problem.response.edges
                lower_by_step(
                    self.working.columns, step.support, step.change, edges, self._curvature(state), guess
                )
                return trial, guess
            shorter = length / 2 if length > 0.2 else length / 8
            length = max(shorter, step.first_bend) if length > step.first_bend else shorter
        state = self._swept(state, entering=True)
        return state, state.local.residual
