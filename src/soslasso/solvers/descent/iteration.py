"""Descent by turns: coordinate sweeps find the support, and Newton steps settle it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from soslasso.linalg.columns import dots
from soslasso.linalg.gram import Curvature, extend_gram
from soslasso.losses.evaluate import Local, evaluate
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers.certificate import distance, dual_points
from soslasso.solvers.descent.sweeps import Model, new_model, start_model
from soslasso.solvers.newton_system import Factored, factor_cost, lower_by_step
from soslasso.solvers.problem import Problem
from soslasso.solvers.solution import Goal, Working

# What a Newton step's calls from Python cost, in multiplications.
CALL_COST = 4e6
# The multiplications in one call of the sweeps, after which Python can see an interrupt.
MOST_WORK = 3e9
LARGEST_PIECE = 2000  # variables in a step `within_piece`


class State(NamedTuple):
    """`value` is what descends. It is the objective, or for sets a bound that meets it at the optimum."""

    coef: Floats
    eta: Floats
    loss: float
    local: Local
    value: float
    settled: bool  # whether sweeps alone solved the model that led here


class Step(NamedTuple):
    """A Newton step. `at` gives the point part of the way along; it bends from `first_bend` on.

    `within_piece` gives the dearer step that minimises the same model without crossing any kink or bound.
    """

    support: Ints
    change: Floats
    exact: bool
    first_bend: float
    at: Callable[[float], tuple[Floats, Floats]]
    within_piece: "Callable[[], Step] | None"


class Piece:
    """The box in which coefficients keep their signs and bounds, and how far along `change` they stay in it."""

    def __init__(self, table: Floats, w: Floats, change: Floats) -> None:
        kinked, lower, upper = table[0] > 0, table[1], table[2]
        self.lower = np.where(kinked & (w > 0), np.maximum(lower, 0.0), lower)
        self.upper = np.where(kinked & (w < 0), np.minimum(upper, 0.0), upper)
        room = np.where(change > 0, self.upper - w, w - self.lower)
        blocked = room < np.abs(change)
        self.first_bend = float((room[blocked] / np.abs(change[blocked])).min(initial=1.0)) * (1 + 1e-12)

    def clip(self, w: Floats) -> Floats:
        return np.minimum(np.maximum(w, self.lower), self.upper)


class Outcome(NamedTuple):
    """`z` is the dual point's products with the columns, if they were needed."""

    coef: Floats
    set_norms: Floats
    dual: Floats
    z: Floats | None
    loss: float
    penalty: float
    n_iter: int
    swept_alone: bool


class Descent(ABC):
    """Solves one alpha on one working set."""

    def __init__(self, problem: Problem, working: Working, alpha: float, goal: Goal) -> None:
        self.problem, self.working, self.alpha, self.goal = problem, working, alpha, goal
        self._blocks = problem.stack.block_of(working.ids)
        self._intercepts = working.ids.searchsorted(problem.stack.intercepts)
        # A nonconvex sweep may jump, so its model must lie above the loss everywhere.
        fixed = problem.quadratic or not working.term.convex
        self._fixed = self._fixed_model() if fixed else None
        # Whether solving the sweeps' model is a full Newton step on the loss.
        self.faithful = problem.quadratic or (not fixed and problem.response.width == 1)

    @abstractmethod
    def _multipliers(self, coef: Floats, set_norms: Floats) -> Floats:
        """eta for a starting point. May zero coefficients that no set supports."""

    @abstractmethod
    def _penalty(self, state: State) -> tuple[float, Floats]:
        """The penalty, and the norm of each set's share."""

    @abstractmethod
    def _sweeps(self, model: Model, state: State, accuracy: float, entering: bool, patient: bool) -> bool:
        """Improve the state's coef and eta in place, and return whether the model is solved."""

    @abstractmethod
    def _newton(self, state: State) -> Step | None: ...

    @abstractmethod
    def _descending_penalty(self, coef: Floats, eta: Floats) -> float: ...

    def _dual_guesses(self, state: State, predicted: Floats | None) -> Iterator[Floats]:
        """Guesses at the dual optimum, best first. A whole Newton step has `predicted` one."""
        yield state.local.residual if predicted is None else predicted

    def run(self, coef: Floats, set_norms: Floats, budget: int, patient: bool) -> Outcome:
        """Descend from here. If `patient`, sweeps get as long as a Newton step would take to finish alone."""
        term, state = self.working.term, self._state(coef, self._multipliers(coef, set_norms))
        if not np.isfinite(state.value):
            state = self._state(term.origin.copy(), np.zeros(len(set_norms)))
        state, predicted = self._swept(state, True, patient), None
        best, stalls, resweeps, swept_alone = np.inf, 0, 0, True
        for n_iter in range(1, budget + 1):
            error, dual, z, before = np.inf, state.local.residual, None, state
            if state.settled and self.problem.quadratic and not term.has_gap:
                break  # the sweeps have just tested stationarity
            if state.settled or n_iter > 1 or budget == 1:
                error, dual, z = self._measure(state, predicted)
                if error <= 1 or n_iter == budget or stalls > 5:
                    break
            if state.settled and self.faithful and swept_alone and patient and resweeps < 4:
                state, resweeps = self._swept(state, True, patient, 0.3 ** (resweeps + 1)), resweeps + 1
            else:
                (state, predicted), swept_alone = self._advance(state, patient), False
            stalls = stalls + 1 if error > 0.7 * best and state.value > before.value * (1 - 1e-14) else 0
            best = min(best, error)
        penalty, set_norms = self._penalty(state)
        return Outcome(state.coef, set_norms, dual, z, state.loss, penalty, n_iter, swept_alone)

    def _measure(self, state: State, predicted: Floats | None) -> tuple[float, Floats, Floats]:
        """The error as a multiple of the goal, with the dual point that shows it and its products."""
        problem, working, tried = self.problem, self.working, []
        objective = state.loss + self._penalty(state)[0]
        for dual in self._dual_guesses(state, predicted):
            if working.term.has_gap:
                dual = dual_points(problem, working, state.coef[None], np.array([dual]))[0]
            z = dots(working.columns, working.all, dual)
            error = distance(problem, working.term, self.goal, self.alpha, state.coef, objective, dual, z)
            tried.append((error, dual, z))
            if error <= 1:
                break
        return min(tried, key=lambda measured: measured[0])

    def _state(self, coef: Floats, eta: Floats, settled: bool = False) -> State:
        loss, local = evaluate(self.problem.response, self.working.margin(coef))
        return State(coef, eta, loss, local, loss + self._descending_penalty(coef, eta), settled)

    def _curvature(self, state: State) -> Curvature:
        return Curvature(state.local.diagonal, state.local.coupling, self.problem.response.width)

    def _model(self, diagonal: Floats) -> Model:
        edges = self.problem.stack.row_edges
        return new_model(self.working.columns, self._blocks, edges, self._intercepts, diagonal)

    def _fixed_model(self) -> Model:
        """The model with the loss's greatest curvature. Dense columns are centred, and their norms are known."""
        problem, n_blocks = self.problem, len(self.problem.blocks)
        diagonal = problem.curvature * problem.response.weight
        if problem.stack.sparse:
            return self._model(diagonal)
        curve = problem.curvature * problem.stack.norm[self.working.ids] ** 2
        curve[self._intercepts] = 0.0
        inverse_total = np.full(n_blocks, problem.stack.ones / problem.curvature)
        mass, residual, fall = np.zeros(len(curve)), np.empty(len(diagonal)), np.zeros(n_blocks)
        return Model(diagonal, self._blocks, mass, curve, inverse_total, residual, fall)

    def _support(self, coef: Floats) -> Ints:
        """The coefficients that are free to move smoothly."""
        term = self.working.term
        inside = (term.lower < coef) & (coef < term.upper) & (term.norm > 0)
        return (inside & ((coef != 0) | (term.weights == 0))).nonzero()[0]

    def _costs(self, support: Ints) -> tuple[float, float]:
        """The work of one pass over these columns, and of factoring their Newton system."""
        entries = float(self.working.columns.size[support].sum()) + 20.0 * len(support) + 1
        spans, edges = support.searchsorted(self.working.parts), self.problem.response.edges
        return entries, factor_cost(spans[1:] - spans[:-1], edges[1:] - edges[:-1], entries)

    def _factored(self, support: Ints, curvature: Curvature, ridge: Floats) -> Factored | None:
        spans, edges = support.searchsorted(self.working.parts), self.problem.response.edges
        try:
            return Factored(self.working.columns, support, spans, edges, curvature, ridge)
        except np.linalg.LinAlgError:
            return None

    def _gram(self, support: Ints, curvature: Curvature, size: int) -> Floats:
        """A matrix of this size that starts with the loss's Hessian on the support."""
        G, spans = np.zeros((size, size)), support.searchsorted(self.working.parts).tolist()
        for a, b, lo in zip(spans, spans[1:], self.problem.response.edges.tolist(), strict=False):
            own = np.empty((b - a, b - a))
            extend_gram(self.working.columns, support[a:b], 0, curvature, lo, own)
            G[a:b, a:b] = own
        return G

    def _swept(self, state: State, entering: bool, patient: bool, accuracy: float = 1.0) -> State:
        """Sweep on a model of the loss, stiffening it until the true objective falls too."""
        local, model = state.local, self._fixed
        if model is None:
            diagonal = local.diagonal
            if len(local.coupling):  # twice its diagonal bounds the multinomial Hessian
                diagonal = np.maximum(2 * (diagonal - local.coupling**2), 1e-14 * diagonal)
            model = self._model(diagonal)
        accuracy *= self.goal.relative if self.working.term.has_gap else self.goal.residual
        for _ in range(20 if np.isfinite(state.value) else 0):
            moved = State(state.coef.copy(), state.eta.copy(), *state[2:])
            start_model(self.working.columns, model, self._intercepts, local.residual)
            settled = self._sweeps(model, moved, accuracy, entering, patient and self.faithful)
            if len(self._intercepts):
                moved.coef[self._intercepts] -= model.fall
            swept = self._state(moved.coef, moved.eta, settled and entering)
            if self._no_worse(swept, state):
                return swept
            if self.problem.quadratic or model.diagonal.max() > 1e200:
                break
            model = self._model(8 * model.diagonal)
        return state

    def _no_worse(self, new: State, old: State) -> bool:
        return new.value <= old.value + 1e-14 * np.sqrt(old.value * max(old.value, self.problem.null_loss))

    def _advance(self, state: State, patient: bool) -> tuple[State, Floats | None]:
        """One Newton step and the sweeps after it, with the dual point that a whole step predicts."""
        step, length, term = self._newton(state), 1.0, self.working.term
        while step is not None and length > 1e-12:
            if step.within_piece and step.first_bend < (0.5 if len(step.support) < 150 else float(length < 0.5)):
                step, length = step.within_piece(), 1.0
            # After a step that stops at a bend, letting columns straight back in would undo it.
            entering = length > step.first_bend or length == 1
            trial = self._swept(self._state(*step.at(length)), entering, patient or not step.exact)
            if self._no_worse(trial, state):
                if length < 1 or not term.has_gap or not step.exact:
                    return trial, None
                # The residual that the step's linear model predicts meets the constraints to second order.
                dual, edges = state.local.residual.copy(), self.problem.response.edges
                lower_by_step(self.working.columns, step.support, step.change, edges, self._curvature(state), dual)
                return trial, dual
            shorter = length / 2 if length > 0.2 else length / 8
            length = max(shorter, step.first_bend) if length > step.first_bend else shorter
        return self._swept(state, True, True), None
