"""The solver for nonconvex penalties, and for supports too large to keep a factor of."""

import numpy as np

from soslasso.design.columns import dots
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.callbacks import address_of
from soslasso.solvers.descent import CALL_COST, MOST_WORK, Descent, Piece, State, Step
from soslasso.solvers.newton_system import Factored, diagonal_of, factor_cost, iterate, iterative_cost
from soslasso.solvers.sweeps import Model, Rule, sweep_columns
from soslasso.solvers.terms import SeparableTerm


class Coordinate(Descent):
    @property
    def _term(self) -> SeparableTerm:
        assert isinstance(self.working.term, SeparableTerm)
        return self.working.term

    def _multipliers(self, coef: Floats, set_norms: Floats) -> Floats:
        return set_norms

    def _descending_penalty(self, coef: Floats, eta: Floats) -> float:
        return float(self._term.value(coef, self.alpha))

    def _penalty(self, state: State) -> tuple[float, Floats]:
        return state.value - state.loss, state.eta

    def _costs(self, support: Ints) -> tuple[float, float, float]:
        """Of one sweep of the support, of a factored Newton step, and of an iterative one."""
        entries = float(self.working.columns.size[support].sum()) + 20.0 * len(support) + 1
        spans, edges = support.searchsorted(self.working.parts), self.problem.response.edges
        return (
            2 * entries,
            factor_cost(spans[1:] - spans[:-1], edges[1:] - edges[:-1], entries),
            iterative_cost(entries),
        )

    def _sweeps(self, model: Model, state: State, accuracy: float, entering: bool) -> bool:
        term, coef = self._term, state.coef
        sweep, *newton = self._costs(coef.nonzero()[0])
        most = min(max(int(min(2 * min(newton) + 3 * CALL_COST, MOST_WORK) / sweep), 3), 1000)
        # Only a quadratic loss is its own model, and worth settling.
        most = most if self.problem.quadratic or term.convex else 3
        threshold, unbound = address_of(term.penalty.threshold), np.full(len(coef), np.inf)
        rule = Rule(threshold, term.penalty.shape, term.table, self.alpha * term.weights, unbound)
        tolerance = accuracy**2 * (1e-2 * state.value if term.has_gap else self.problem.null_loss)
        least = max(3, most // (8 if term.convex else 2))
        return sweep_columns(self.working.columns, model, rule, coef, tolerance, least, most, entering)

    def _newton(self, state: State) -> Step | None:
        term, columns, edges, coef = self._term, self.working.columns, self.problem.response.edges, state.coef
        inside = (term.lower < coef) & (coef < term.upper) & (term.norm > 0)
        support = (inside & ((coef != 0) | (term.weights == 0))).nonzero()[0]
        if not len(support):
            return None
        w, weights, curvature = coef[support], term.weights[support], self._curvature(state)
        slope, bend = term.penalty.derivatives(np.where(weights > 0, np.abs(w), 1.0), self.alpha * weights)
        pull = dots(columns, support, state.local.residual) - np.sign(w) * slope
        floor = 1e-11 * diagonal_of(columns, support, curvature.diagonal)
        _, factored, iterative = self._costs(support)
        change = None
        # Where the penalty's concavity outweighs the loss, its tangent stands in for it.
        for ridge in (bend + floor, np.maximum(bend, floor)) if factored <= 4 * iterative else ():
            try:
                spans = support.searchsorted(self.working.parts)
                change = Factored(columns, support, spans, edges, curvature, ridge).solve(pull)
                break
            except np.linalg.LinAlgError:
                continue
        if change is None:
            change = iterate(columns, support, edges, curvature, np.maximum(bend, floor), pull)
        piece = Piece(term.table[:, support], w, change)

        def at(length: float) -> tuple[Floats, Floats]:
            moved = coef.copy()
            moved[support] = piece.clip(w + length * change)
            return moved, state.eta

        return Step(support, change, piece.first_bend, at)
