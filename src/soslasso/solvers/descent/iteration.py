"""Descent by turns: coordinate sweeps find the support, and Newton steps settle it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple

import numpy as np

from soslasso.losses.evaluate import Derivatives, evaluate
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers import heuristics
from soslasso.solvers.certificate import distance
from soslasso.solvers.descent.sweeps import Surrogate, fixed_surrogate, start_sweeps, surrogate_for
from soslasso.solvers.inner import AnyTerm, Attempt, Goal, Working, scatter
from soslasso.solvers.newton_system import lower_by_step
from soslasso.solvers.terms.base import LOWER, UPPER, WEIGHT

_ROUNDING = 1e-14  # of the objective
_SHORTEST_STEP = 1e-12


class Iterate(NamedTuple):
    """`value` is what descends. It is the objective, or for sets a bound that meets it at the optimum."""

    coef: Floats
    eta: Floats
    loss: float
    local: Derivatives
    value: float
    settled: bool  # whether sweeps alone solved the surrogate that led here


class NewtonStep(NamedTuple):
    """`at` gives the coefficients and multipliers part of the way along; they bend from `first_bend` on.

    `within_orthant` gives the dearer step that minimises the same model without crossing any kink or bound.
    """

    support: Ints
    change: Floats
    exact: bool
    first_bend: float
    at: Callable[[float], tuple[Floats, Floats]]
    within_orthant: "Callable[[], NewtonStep] | None"


class Orthant:
    """The box in which coefficients keep their signs and bounds, and how far along `change` they stay in it."""

    def __init__(self, traits: Floats, w: Floats, change: Floats) -> None:
        kinked, lower, upper = traits[WEIGHT] > 0, traits[LOWER], traits[UPPER]
        self.lower = np.where(kinked & (w > 0), np.maximum(lower, 0.0), lower)
        self.upper = np.where(kinked & (w < 0), np.minimum(upper, 0.0), upper)
        room = np.where(change > 0, self.upper - w, w - self.lower)
        blocked = room < np.abs(change)
        self.first_bend = float((room[blocked] / np.abs(change[blocked])).min(initial=1.0)) * (1 + 1e-12)

    def clip(self, w: Floats) -> Floats:
        return np.minimum(np.maximum(w, self.lower), self.upper)


class Descent(ABC, Generic[AnyTerm]):
    """Solves one alpha on one working set."""

    def __init__(self, working: Working[AnyTerm], alpha: float, goal: Goal) -> None:
        self.working, self.alpha, self.goal = working, alpha, goal
        self.regression, self.term = working.regression, working.term
        self.swept_alone = True  # whether no Newton step has been needed
        self.sweeps_certify = not self.term.has_gap  # whether, under least squares, they test the goal themselves
        loss, self._blocks, self._intercepts = self.regression.loss, working.blocks, working.intercepts
        # A nonconvex sweep may jump, so its surrogate must lie above the loss everywhere.
        fixed = loss.quadratic or not self.term.convex
        self._fixed = fixed_surrogate(working) if fixed else None
        # Whether solving the surrogate is a full Newton step on the loss.
        self.faithful = loss.quadratic or not (fixed or loss.coupling_depth)

    def _multipliers(self, coef: Floats, set_norms: Floats) -> Floats:
        """eta for a starting point. May zero coefficients that no set supports."""
        return set_norms

    @abstractmethod
    def _descending_penalty(self, coef: Floats, eta: Floats) -> float: ...

    def _penalty(self, now: Iterate) -> tuple[float, Floats]:
        """The penalty, and the norm of each set's share."""
        return now.value - now.loss, now.eta

    @abstractmethod
    def _sweeps(self, surrogate: Surrogate, now: Iterate, accuracy: float, entering: bool, patient: bool) -> bool:
        """Improve the coefficients and multipliers in place, and return whether the surrogate is solved."""

    @abstractmethod
    def _newton(self, now: Iterate) -> NewtonStep | None: ...

    def _better_duals(self, now: Iterate, stepped: bool) -> Iterator[Floats]:
        """Guesses at the dual optimum to try first. `stepped` is whether a whole Newton step led here."""
        yield from ()

    def improve(self, attempt: Attempt, row: int, own: Ints, budget: int, patient: bool) -> Floats | None:
        """Descend from that row, in which these columns have the places `own`, and replace it.

        If `patient`, sweeps get as long as a Newton step would take to finish alone. Return the dual point's
        products with the columns, if they are known.
        """
        all_sets, own_sets = attempt.working.term.set_numbers, self.term.set_numbers
        start = self._begin(attempt.coef[row][own], scatter(attempt.set_norms[row], all_sets, own_sets))
        now, predicted = self._swept(start, True, patient), None
        best, stalls, resweeps = np.inf, 0, 0
        for n_iter in range(1, budget + 1):
            error, dual, z = np.inf, now.local.residual, None
            if now.settled and self.regression.loss.quadratic and self.sweeps_certify:
                break
            if now.settled or n_iter > 1 or budget == 1:
                error, dual, z = self._measure(now, predicted)
                if error <= 1 or n_iter == budget or stalls > heuristics.MOST_STALLS:
                    break
            before = now.value
            if now.settled and self.faithful and self.swept_alone and patient and resweeps < heuristics.MOST_RESWEEPS:
                resweeps += 1
                now = self._swept(now, True, patient, heuristics.RESWEEP_TIGHTENING**resweeps)
            else:
                self.swept_alone = False
                now, predicted = self._step_and_sweep(now, patient)
            stalled = error > heuristics.STALLED * best and now.value > before * (1 - _ROUNDING)
            stalls = stalls + 1 if stalled else 0
            best = min(best, error)
        attempt.penalty[row], set_norms = self._penalty(now)
        attempt.coef[row][own], attempt.set_norms[row] = now.coef, scatter(set_norms, own_sets, all_sets)
        attempt.dual[row], attempt.loss[row] = dual, now.loss
        attempt.n_iter[row] += n_iter
        return z

    def _begin(self, coef: Floats, set_norms: Floats) -> Iterate:
        start = self._iterate(coef, self._multipliers(coef, set_norms))
        if np.isfinite(start.value):
            return start
        return self._iterate(self.term.origin.copy(), np.zeros(len(set_norms)))

    def _iterate(self, coef: Floats, eta: Floats, settled: bool = False) -> Iterate:
        loss, local = evaluate(self.regression.response, self.working.margin(coef))
        return Iterate(coef, eta, loss, local, loss + self._descending_penalty(coef, eta), settled)

    def _measure(self, now: Iterate, predicted: Floats | None) -> tuple[float, Floats, Floats]:
        """The error as a multiple of the goal, with the dual point that shows it and its products."""
        objective, tried = now.loss + self._penalty(now)[0], []
        for guess in self._better_duals(now, predicted is not None):
            tried.append(distance(self.working, self.goal, self.alpha, now.coef, objective, guess))
            if tried[-1][0] <= 1:
                return tried[-1]
        guess = now.local.residual if predicted is None else predicted
        tried.append(distance(self.working, self.goal, self.alpha, now.coef, objective, guess))
        return min(tried, key=lambda measured: measured[0])

    def _support(self, coef: Floats) -> Ints:
        """The coefficients that are free to move smoothly."""
        term = self.term
        inside = (term.lower < coef) & (coef < term.upper) & (term.norm > 0)
        return (inside & ((coef != 0) | (term.weights == 0))).nonzero()[0]

    def _swept(self, now: Iterate, entering: bool, patient: bool, accuracy: float = 1.0) -> Iterate:
        """Sweep on a surrogate of the loss, stiffening it until the true objective falls too."""
        if not np.isfinite(now.value):
            return now
        surrogate = self._fixed or self._surrogate(self.regression.response.curvature(now.local).diagonal_bound())
        accuracy *= self.goal.relative if self.term.has_gap else self.goal.residual
        for _ in range(heuristics.MOST_STIFFENINGS):
            moved = Iterate(now.coef.copy(), now.eta.copy(), *now[2:])
            start_sweeps(self.working.columns, surrogate, self._intercepts, now.local.residual)
            settled = self._sweeps(surrogate, moved, accuracy, entering, patient and self.faithful)
            if len(self._intercepts):
                moved.coef[self._intercepts] -= surrogate.fall
            swept = self._iterate(moved.coef, moved.eta, settled and entering)
            if self._no_worse(swept, now):
                return swept
            if self.regression.loss.quadratic or surrogate.diagonal.max() > 1e200:
                break
            surrogate = self._surrogate(heuristics.STIFFENING * surrogate.diagonal)
        return now

    def _surrogate(self, diagonal: Floats) -> Surrogate:
        edges = self.regression.stack.row_edges
        return surrogate_for(self.working.columns, self._blocks, edges, self._intercepts, diagonal)

    def _no_worse(self, new: Iterate, old: Iterate) -> bool:
        return new.value <= old.value + _ROUNDING * np.sqrt(old.value * max(old.value, self.regression.null_loss))

    def _step_and_sweep(self, now: Iterate, patient: bool) -> tuple[Iterate, Floats | None]:
        """One Newton step and the sweeps after it, with the dual point that a whole step predicts."""
        step, length = self._newton(now), 1.0
        while step is not None and length > _SHORTEST_STEP:
            # The dearer step pays where this one bends early or, if it is large, has already failed twice.
            blocked = step.first_bend < 0.5 if len(step.support) < heuristics.SMALL_ORTHANT else length < 0.5
            if step.within_orthant and step.first_bend < 1 and blocked:
                step, length = step.within_orthant(), 1.0
            # After a step that stops at a bend, letting columns straight back in would undo it.
            entering = length > step.first_bend or length == 1
            trial = self._swept(self._iterate(*step.at(length)), entering, patient or not step.exact)
            if self._no_worse(trial, now):
                whole = length == 1 and step.exact and self.term.has_gap
                return trial, self._predicted_residual(now, step) if whole else None
            shorter = length / 2 if length > 0.2 else length / 8
            length = max(shorter, step.first_bend) if length > step.first_bend else shorter
        return self._swept(now, True, True), None

    def _predicted_residual(self, now: Iterate, step: NewtonStep) -> Floats:
        """That of the step's linear model, which meets the dual constraints to second order."""
        response, dual = self.regression.response, now.local.residual.copy()
        curvature = response.curvature(now.local)
        lower_by_step(self.working.columns, step.support, step.change, response.edges, curvature, dual)
        return dual
