"""Descent for any separable penalty, and for the lasso's supports too large to keep a factor of."""

from collections.abc import Callable

import numpy as np

from soslasso.linalg.columns import Columns
from soslasso.linalg.quadratic import box_minimum
from soslasso.penalties.latent import NO_SETS, Memberships
from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import kernel
from soslasso.solvers import heuristics
from soslasso.solvers.descent.extrapolation import descending_penalty, hopeless, remember
from soslasso.solvers.descent.iteration import Descent, Iterate, NewtonStep, Orthant
from soslasso.solvers.descent.sweeps import Rule, Surrogate, new_rule, sweep
from soslasso.solvers.heuristics import LEAP_ROUNDS
from soslasso.solvers.inner import Goal, Working
from soslasso.solvers.newton_system import diagonal_of, factored, gram, iterate, newton_costs
from soslasso.solvers.terms import SeparableTerm


@kernel
def _sweep_columns(
    columns: Columns, surrogate: Surrogate, rule: Rule, no_sets: Memberships, w: Floats,
    tolerance: float, least: int, most: int, entering: bool,
) -> bool:  # fmt: skip
    """Settle the support, let other columns in, and repeat: in `most` sweeps, or `least` if those will not do."""
    z, past, total = np.empty(len(w)), np.empty((LEAP_ROUNDS, len(w))), 0
    while True:
        last_change, settled, done = np.inf, False, 0
        while not settled and total < most:
            change = sweep(columns, surrogate, rule, w, z, False)
            settled = change <= tolerance
            done += 1
            total += 1
            if not settled and remember(columns, surrogate, rule, no_sets, 0.0, w, w[:0], past, done):
                if total >= least and hopeless(change, last_change, tolerance, (most - total) // LEAP_ROUNDS):
                    break
                last_change = change
        if not entering or sweep(columns, surrogate, rule, w, z, entering) <= tolerance or not settled:
            return settled


class Coordinate(Descent[SeparableTerm]):
    def __init__(self, working: Working[SeparableTerm], alpha: float, goal: Goal) -> None:
        super().__init__(working, alpha, goal)
        self._rule = new_rule(self.term.penalty, self.term.traits, alpha)

    def _descending_penalty(self, coef: Floats, eta: Floats) -> float:
        return descending_penalty(self._rule, NO_SETS, 0.0, coef, eta)

    def _sweeps(self, surrogate: Surrogate, now: Iterate, accuracy: float, entering: bool, patient: bool) -> bool:
        term, least, most = self.term, 1, 1
        if patient:
            one_pass, factoring = newton_costs(self.working, now.coef.nonzero()[0])
            newton = 2 * min(factoring, heuristics.CG_ITERATIONS * one_pass) + 3 * heuristics.CALL_COST
            affordable = int(min(newton, heuristics.WORK_PER_CALL) / (2 * one_pass))
            most = min(max(affordable, heuristics.FEWEST_SWEEPS), heuristics.MOST_SWEEPS)
            least = most // (heuristics.CONVEX_TRIAL if term.convex else heuristics.NONCONVEX_TRIAL)
        tolerance = accuracy**2 * (heuristics.MOVES_PER_GAP * now.value if term.has_gap else self.regression.null_loss)
        ridge_share = term.penalty.ridge_share
        if term.has_gap and ridge_share and not term.ridge:  # which makes the gap quadratic in the moves
            ridge = ridge_share * self._rule.a / np.where(surrogate.curve > 0, surrogate.curve, np.inf)
            tolerance = max(tolerance, 0.1 * accuracy * now.value * ridge.min(initial=1.0, where=ridge > 0))
        columns = self.working.columns
        return _sweep_columns(columns, surrogate, self._rule, NO_SETS, now.coef, tolerance, least, most, entering)

    def _newton(self, now: Iterate) -> NewtonStep | None:
        working, support = self.working, self._support(now.coef)
        if not len(support):
            return None
        w, a = now.coef[support], self._rule.a[support]
        slope, bend = self.term.penalty.derivatives(np.where(a > 0, np.abs(w), 1.0), a)
        slope, bend = np.where(a > 0, slope, 0.0), np.where(a > 0, bend, 0.0)
        pull = working.correlate(now.local.residual, support) - np.sign(w) * slope
        curvature = self.regression.response.curvature(now.local)
        floor = 1e-11 * diagonal_of(working.columns, support, curvature.diagonal)

        one_pass, factoring = newton_costs(working, support)
        affordable = factoring <= heuristics.FACTOR_PREFERENCE * heuristics.CG_ITERATIONS * one_pass
        system = factored(working, support, curvature, bend + floor) if affordable else None
        exact = system is not None
        ridge = bend + floor if exact else np.maximum(bend, floor)
        if affordable and not exact:  # the penalty's concavity outweighs the loss, so its tangent stands in
            system = factored(working, support, curvature, ridge)
        change = system.solve(pull) if system else iterate(working, support, curvature, ridge, pull)
        orthant = Orthant(self.term.traits[:, support], w, change)

        def step(change: Floats, first_bend: float, fallback: Callable[[], NewtonStep] | None) -> NewtonStep:
            def at(length: float) -> tuple[Floats, Floats]:
                moved = now.coef.copy()
                moved[support] = orthant.clip(w + length * change)
                return moved, now.eta

            return NewtonStep(support, change, exact, first_bend, at, fallback)

        def within_orthant() -> NewtonStep:
            G = gram(working, support, curvature, len(w)) + np.diag(ridge)
            return step(box_minimum(G, pull, w, orthant.lower, orthant.upper) - w, 1.0, None)

        return step(change, orthant.first_bend, within_orthant if len(w) <= heuristics.LARGEST_ORTHANT else None)
