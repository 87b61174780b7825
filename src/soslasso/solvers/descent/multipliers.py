"""The solver for SOS and the group lasso: Newton's method on one multiplier for each set.

With the multipliers fixed, the tasks separate into elastic nets with ridge 1 / zeta. Each is eliminated
by its own factor, which leaves a small problem in eta >= 0. No column is copied for any set.
"""

from collections.abc import Callable, Iterator

import numpy as np

from soslasso.linalg.quadratic import box_minimum
from soslasso.penalties import L1, latent
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel
from soslasso.solvers import heuristics
from soslasso.solvers.descent.extrapolation import descending_penalty
from soslasso.solvers.descent.iteration import Descent, Iterate, NewtonStep, Orthant
from soslasso.solvers.descent.set_dual import projected_residual, projection_cost
from soslasso.solvers.descent.set_iteration import DisjointSystem
from soslasso.solvers.descent.set_runs import Stretch, solve_stretch
from soslasso.solvers.descent.set_steps import BY_ORTHOGONAL_SETS, best_stepping
from soslasso.solvers.descent.set_sweeps import sweep_sets
from soslasso.solvers.descent.sweeps import Surrogate, new_rule
from soslasso.solvers.inner import Goal, Working
from soslasso.solvers.newton_system import Incidence, diagonal_of, factored, gram, newton_costs
from soslasso.solvers.terms import SetTerm
from soslasso.solvers.terms.base import WEIGHT


@kernel
def _by_column(sets: Memberships, active: Ints, support: Ints, n_columns: int) -> tuple[Ints, Ints, Ints]:
    """The active sets' memberships within the support, sorted by column: bounds, columns and sets."""
    place, indptr = np.zeros(n_columns, np.int64), np.zeros(len(support) + 2, np.int64)
    for at, j in enumerate(support):
        place[j] = at + 1
    for g in active:
        for j in sets.members[sets.indptr[g] : sets.indptr[g + 1]]:
            indptr[place[j] + 1] += place[j] > 0
    for at in range(len(support)):
        indptr[at + 2] += indptr[at + 1]
    columns, owners = np.empty(indptr[-1], np.int64), np.empty(indptr[-1], np.int64)
    for number, g in enumerate(active):
        for j in sets.members[sets.indptr[g] : sets.indptr[g + 1]]:
            if place[j]:
                columns[indptr[place[j]]], owners[indptr[place[j]]] = place[j] - 1, number
                indptr[place[j]] += 1
    return indptr[:-1], columns, owners


class Multipliers(Descent[SetTerm]):
    def __init__(self, working: Working[SetTerm], alpha: float, goal: Goal) -> None:
        super().__init__(working, alpha, goal)
        self._tau = alpha * (1 - self.term.ratio)
        self._rule = new_rule(L1(), self.term.traits, alpha * self.term.ratio)
        self._stepping = best_stepping(self.regression.stack, self.term, self._blocks)
        self._projecting = False
        shares_factors = self.regression.loss.quadratic and self.term.ratio == 0
        self._sharing = self.regression.stack.n_outputs if shares_factors else 1

    def _multipliers(self, coef: Floats, set_norms: Floats) -> Floats:
        term = self.term
        eta = set_norms / (self._tau * term.sets.weight)
        coef[(latent.cover(term.sets, eta, len(coef)) == 0) & (term.weights > 0)] = 0.0
        return eta

    def _descending_penalty(self, coef: Floats, eta: Floats) -> float:
        return descending_penalty(self._rule, self.term.sets, self._tau, coef, eta)

    def _penalty(self, now: Iterate) -> tuple[float, Floats]:
        norms = latent.split_norms(self.term.sets, now.coef, now.eta)
        return self.term.value(now.coef, norms, self.alpha), norms

    def _gradient_cost(self, one_pass: float, n_free: int) -> float:
        """Of one conjugate gradient step."""
        stack = self.regression.stack
        vectors = heuristics.VECTOR_COST * stack.n_rows + heuristics.GRADIENT_MEMBER_COST * n_free
        if self._stepping == BY_ORTHOGONAL_SETS and self.term.ratio == 0 and not stack.sparse:
            one_pass /= min(np.sqrt(stack.n_outputs), heuristics.FACTOR_SPEED)  # as a matrix product
        return 2 * one_pass + vectors + heuristics.PYTHON_STEP_COST if self.term.disjoint else np.inf

    def _newton_costs(self, support: Ints, n_sets: int) -> tuple[float, float]:
        """Of one pass over the support, and of the cheaper way to take Newton's step."""
        one_pass, factoring = self._factor_costs(support, n_sets)
        iterating = self.regression.memory.gradient_steps * self._gradient_cost(one_pass, len(support))
        return one_pass, min(factoring, iterating)

    def _by_gradients(
        self, support: Ints, n_sets: int, system: Callable[[], DisjointSystem], pull: Floats, push: Floats
    ) -> tuple[Floats, Floats] | None:
        """Newton's step, if conjugate gradients find it for less than a factor costs."""
        memory, (one_pass, factoring) = self.regression.memory, self._factor_costs(support, n_sets)
        step_cost = self._gradient_cost(one_pass, len(support))
        if not memory.gradient_steps * step_cost < factoring:
            memory.gradient_steps = max(heuristics.FORGIVENESS * memory.gradient_steps, heuristics.FIRST_GRADIENT_STEPS)
            return None
        most = int(min(factoring / step_cost, heuristics.MOST_SET_GRADIENT_STEPS))
        found = system().solve(pull, push, heuristics.SET_FORCING, most)
        memory.gradient_steps = 2.0 * most if found is None else 0.5 * (memory.gradient_steps + found[2])
        return found and found[:2]

    def _factor_costs(self, support: Ints, n_sets: int) -> tuple[float, float]:
        one_pass, factoring = newton_costs(self.working, support)
        if n_sets > heuristics.LARGEST_FACTOR:
            return one_pass, np.inf
        return one_pass, factoring + n_sets**2 * (
            n_sets + min(len(support), self.regression.stack.n_rows) / self._sharing
        ) / 6

    def _projection_cost(self, n_sets: int) -> float:
        if not self.regression.loss.has_conjugate:  # then only the loss's own residual will do
            return np.inf
        return projection_cost(n_sets + len(self.term.unpenalised), self.regression.stack.n_rows)

    def _round_costs(self, coef: Floats, n_sets: int, overhead: float) -> tuple[float, float, int]:
        """Of one round of sweeps and of Newton's step, and how many rounds are worth trying to avoid that."""
        one_pass, newton = self._newton_costs(coef.nonzero()[0], n_sets)
        one_round = 2 * one_pass + heuristics.MEMBER_COST * len(self.term.sets.members)
        steps = heuristics.ORTHOGONAL_STEPS if self._stepping == BY_ORTHOGONAL_SETS else heuristics.SET_STEPS
        longest_call = heuristics.WORK_PER_CALL + (2 * heuristics.LEAP_ROUNDS + 1) * one_round
        return one_round, newton, int(min(steps * newton + overhead, longest_call) / one_round)

    def sweep_through(self, stretch: Stretch, n_sets: int) -> int:
        """Solve as much of it as sweeps alone can, where about `n_sets` are active. Return the first row left."""
        regression, memory = self.regression, self.regression.memory
        rounds = self._round_costs(stretch.coef[1], n_sets, heuristics.SET_STEPS * heuristics.CALL_COST)[2]
        most = min(max(rounds, heuristics.FEW_ROUNDS), heuristics.MOST_SET_ROUNDS)
        surrogate = self._fixed or self._surrogate(regression.response.weight)
        row, memory.looseness = solve_stretch(
            regression.response, regression.response.blank(), self.working.columns, surrogate,
            regression.stack.row_edges, self._intercepts, self._rule, self.term.sets, self.term.ratio, self._stepping,
            most, self.goal.absolute, memory.looseness, stretch,
        )  # fmt: skip
        return row

    def _sweeps(self, surrogate: Surrogate, now: Iterate, accuracy: float, entering: bool, patient: bool) -> bool:
        sets, n_sets, relative = self.term.sets, int(np.count_nonzero(now.eta)), self.goal.relative
        one_round, newton, rounds = self._round_costs(now.coef, n_sets, heuristics.CALL_COST)
        if self._stepping == BY_ORTHOGONAL_SETS and self.faithful and rounds > heuristics.ORTHOGONAL_ROUNDS:
            patient = True
        only_hope = newton == np.inf and (patient or not self.faithful)
        most = 1
        if only_hope or (patient and rounds > heuristics.FEW_ROUNDS):
            most = min(rounds, heuristics.MOST_SET_ROUNDS)

        cheap_projection = self._projection_cost(n_sets) < heuristics.PROJECTION_ROUNDS * one_round
        self._projecting = most > 1 and patient and relative < heuristics.ROUGH_GAP and cheap_projection
        if self._projecting:  # which squares the error that the sweeps leave
            enough = min(0.4 * np.sqrt(relative), heuristics.PROJECTED_ACCURACY)
            accuracy *= max(enough / max(relative, 1e-300), 1.0)
        if most > 1 and heuristics.CHEAP_ROUNDS * one_round < heuristics.CALL_COST:
            accuracy = min(accuracy, heuristics.CHEAP_ACCURACY)
        return sweep_sets(
            self.working.columns, surrogate, self._rule, sets, self._tau, now.coef, now.eta,
            accuracy, now.value, most, entering, self._stepping,
        )  # fmt: skip

    def _better_duals(self, now: Iterate, stepped: bool) -> Iterator[Floats]:
        active = now.eta.nonzero()[0]
        worthwhile = now.settled and self._projecting
        if stepped and self.faithful and not worthwhile:
            another_step = self._newton_costs(now.coef.nonzero()[0], len(active))[1] + heuristics.CALL_COST
            worthwhile = 2 * self._projection_cost(len(active)) < another_step
        if worthwhile and len(active):
            yield projected_residual(self.working, self.alpha, active, now.local)

    def _newton(self, now: Iterate) -> NewtonStep | None:
        working, term, coef = self.working, self.term, now.coef
        support, active = self._support(coef), now.eta.nonzero()[0]
        k, g = len(support), len(active)
        if not k or self._newton_costs(support, g)[1] == np.inf:
            return None
        w, eta = coef[support], now.eta[active]
        curvature = self.regression.response.curvature(now.local)
        curve = diagonal_of(working.columns, support, curvature.own_curves())
        indptr, held, owner = _by_column(term.sets, active, support, len(coef))
        zeta = np.bincount(held, eta[owner], k)
        ridge = np.divide(1.0, zeta, out=np.zeros(k), where=zeta > 0)
        s = w * ridge
        # Minus the gradients in w and in eta.
        pull = working.correlate(now.local.residual, support) - self._rule.a[support] * np.sign(w) - s
        push = 0.5 * (np.bincount(owner, (s * s)[held], g) - (self._tau * term.sets.weight[active]) ** 2)
        damped = np.maximum(ridge, np.where(zeta > 0, 1e-14, 1e-10) * curve)

        def disjoint_system() -> DisjointSystem:
            owners = np.full(k, g)
            owners[held] = owner
            return DisjointSystem(working, support, curvature, curve, damped, s, owners, g)

        iterated = self._by_gradients(support, g, disjoint_system, pull, push)
        if iterated:
            change, rise = iterated
        else:
            system = (
                factored(working, support, curvature, damped) if self._factor_costs(support, g)[1] < np.inf else None
            )
            if system is None:
                return None
            change, rise = system.solve(pull), np.zeros(g)
            if g:
                hessian = system.coupling(Incidence(indptr, owner, s, g))
                reduced_push = push + np.bincount(owner, (s * ridge * change)[held], g)
                rise = box_minimum(hessian, reduced_push, eta, 0.0, np.inf) - eta
                change = system.solve(pull + ridge * s * np.bincount(held, rise[owner], k))
        traits = term.traits[:, support]
        traits[WEIGHT] *= term.ratio > 0  # with no L1 term, a coefficient passes smoothly through zero
        orthant = Orthant(traits, w, change)

        def step(change: Floats, rise: Floats, bend: float, fallback: Callable[[], NewtonStep] | None) -> NewtonStep:
            def at(length: float) -> tuple[Floats, Floats]:
                moved, multipliers = coef.copy(), now.eta.copy()
                multipliers[active] = np.maximum(eta + length * rise, 0.0)
                new_zeta = np.bincount(held, multipliers[active][owner], k)
                # w = zeta s, so the product of their changes matters, as far as the loss lets w follow it.
                growth = new_zeta - zeta
                second = growth * ridge * (length * change - s * growth) / (1 + new_zeta * curve)
                straight = orthant.clip(w + length * change)
                moved[support] = orthant.clip(straight + second * (straight != 0)) * ((new_zeta > 0) | (zeta == 0))
                return moved, multipliers

            return NewtonStep(support, change, True, bend, at, fallback)

        def within_orthant() -> NewtonStep:
            G, E = gram(working, support, curvature, k + g), np.zeros((k, g))
            E[held, owner] = s[held]
            G[np.diag_indices(k)] += damped
            G[:k, k:] = -ridge[:, None] * E
            G[k:, :k], G[k:, k:] = G[:k, k:].T, -E.T @ G[:k, k:]
            lower, upper = np.append(orthant.lower, np.zeros(g)), np.append(orthant.upper, np.full(g, np.inf))
            best = box_minimum(G, np.append(pull, push), np.append(w, eta), lower, upper)
            return step(best[:k] - w, best[k:] - eta, 1.0, None)

        affordable = k + g <= heuristics.LARGEST_ORTHANT and not iterated
        return step(change, rise, orthant.first_bend, within_orthant if affordable else None)
