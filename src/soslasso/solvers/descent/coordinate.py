"""The solver for nonconvex penalties, and for supports too large to keep a factor of."""

from collections.abc import Callable

import numpy as np

from soslasso.linalg.columns import Columns, dots
from soslasso.linalg.quadratic import box_minimum
from soslasso.penalties.latent import NO_SETS, Memberships
from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import kernel
from soslasso.solvers.descent.extrapolation import MEMORY, descending_penalty, hopeless, remember
from soslasso.solvers.descent.iteration import CALL_COST, LARGEST_PIECE, MOST_WORK, Descent, Piece, State, Step
from soslasso.solvers.descent.sweeps import Model, Rule, new_rule, sweep
from soslasso.solvers.newton_system import diagonal_of, iterate, iterative_cost
from soslasso.solvers.problem import Problem
from soslasso.solvers.solution import Goal, Working
from soslasso.solvers.terms import SeparableTerm


@kernel
def _sweep_columns(
    columns: Columns, model: Model, rule: Rule, no_sets: Memberships, w: Floats,
    tolerance: float, least: int, most: int, entering: bool,
) -> bool:  # fmt: skip
    """Settle the support, let other columns in, and repeat: in `most` sweeps, or `least` if those will not do."""
    z, past, total = np.empty(len(w)), np.empty((MEMORY, len(w))), 0
    while True:
        last_change, settled, done = np.inf, False, 0
        while not settled and total < most:
            change = sweep(columns, model, rule, w, z, False)
            done, total, settled = done + 1, total + 1, change <= tolerance
            if not settled and remember(columns, model, rule, no_sets, 0.0, w, w[:0], past, done):
                if total >= least and hopeless(change, last_change, tolerance, (most - total) // MEMORY):
                    break
                last_change = change
        if not entering or sweep(columns, model, rule, w, z, entering) <= tolerance or not settled:
            return settled


class Coordinate(Descent):
    def __init__(self, problem: Problem, working: Working, alpha: float, goal: Goal) -> None:
        super().__init__(problem, working, alpha, goal)
        assert isinstance(working.term, SeparableTerm)
        self._term = working.term
        self._rule = new_rule(self._term.penalty, self._term.table, alpha)

    def _multipliers(self, coef: Floats, set_norms: Floats) -> Floats:
        return set_norms

    def _descending_penalty(self, coef: Floats, eta: Floats) -> float:
        return descending_penalty(self._rule, NO_SETS, 0.0, coef, eta)

    def _penalty(self, state: State) -> tuple[float, Floats]:
        return self._descending_penalty(state.coef, state.eta), state.eta

    def _sweeps(self, model: Model, state: State, accuracy: float, entering: bool, patient: bool) -> bool:
        term, least, most = self._term, 1, 1
        if patient:
            entries, factored = self._costs(state.coef.nonzero()[0])
            newton = 2 * min(factored, iterative_cost(entries)) + 3 * CALL_COST
            most = min(max(int(min(newton, MOST_WORK) / (2 * entries)), 3), 1000)
            least = most // (8 if term.convex else 2)
        tolerance = accuracy**2 * (1e-2 * state.value if term.has_gap else self.problem.null_loss)
        if term.has_gap and 0 < term.penalty.shape < 1:  # a ridge makes the gap quadratic in the moves
            ridge = (1 - term.penalty.shape) * self._rule.a / np.where(model.curve > 0, model.curve, np.inf)
            tolerance = max(tolerance, 0.1 * accuracy * state.value * ridge.min(initial=1.0, where=ridge > 0))
        columns = self.working.columns
        return _sweep_columns(columns, model, self._rule, NO_SETS, state.coef, tolerance, least, most, entering)

    def _newton(self, state: State) -> Step | None:
        term, columns, support = self._term, self.working.columns, self._support(state.coef)
        if not len(support):
            return None
        w, weights, curvature = state.coef[support], term.weights[support], self._curvature(state)
        slope, bend = term.penalty.derivatives(np.where(weights > 0, np.abs(w), 1.0), self.alpha * weights)
        pull = dots(columns, support, state.local.residual) - np.sign(w) * slope
        floor = 1e-11 * diagonal_of(columns, support, curvature.diagonal)
        entries, factored = self._costs(support)
        affordable, tangent = factored <= 4 * iterative_cost(entries), np.maximum(bend, floor)
        system = self._factored(support, curvature, bend + floor) if affordable else None
        exact = system is not None
        if affordable and not exact:  # the penalty's concavity outweighs the loss, so its tangent stands in
            system = self._factored(support, curvature, tangent)
        edges = self.problem.response.edges
        change = system.solve(pull) if system else iterate(columns, support, edges, curvature, tangent, pull)
        piece = Piece(term.table[:, support], w, change)

        def step(change: Floats, first_bend: float, fallback: Callable[[], Step] | None) -> Step:
            def at(length: float) -> tuple[Floats, Floats]:
                moved = state.coef.copy()
                moved[support] = piece.clip(w + length * change)
                return moved, state.eta

            return Step(support, change, exact, first_bend, at, fallback)

        def within_piece() -> Step:
            G = self._gram(support, curvature, len(w)) + np.diag(bend + floor if exact else tangent)
            return step(box_minimum(G, pull, w, piece.lower, piece.upper) - w, 1.0, None)

        return step(change, piece.first_bend, within_piece if len(w) <= LARGEST_PIECE else None)
