"""The solver for SOS and the group lasso: Newton's method on one multiplier for each set.

With the multipliers fixed, the tasks separate into elastic nets with ridge 1 / zeta. Each is eliminated
by its own factor, which leaves a small problem in eta >= 0. No column is copied for any set.
"""

from collections.abc import Callable, Iterator

import numpy as np

from soslasso.linalg.columns import dots
from soslasso.linalg.quadratic import box_minimum
from soslasso.penalties import L1, latent
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel
from soslasso.solvers.descent.extrapolation import descending_penalty
from soslasso.solvers.descent.iteration import CALL_COST, LARGEST_PIECE, MOST_WORK, Descent, Piece, State, Step
from soslasso.solvers.descent.set_dual import projected_residual, projection_cost
from soslasso.solvers.descent.set_steps import BY_ORTHOGONAL_SETS, best_stepping
from soslasso.solvers.descent.set_sweeps import sweep_sets
from soslasso.solvers.descent.sweeps import Model, new_rule
from soslasso.solvers.newton_system import LARGEST_FACTOR, Incidence, diagonal_of
from soslasso.solvers.problem import Problem
from soslasso.solvers.set_term import SetTerm
from soslasso.solvers.solution import Goal, Working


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


class Multipliers(Descent):
    def __init__(self, problem: Problem, working: Working, alpha: float, goal: Goal) -> None:
        super().__init__(problem, working, alpha, goal)
        assert isinstance(working.term, SetTerm)
        self._term = term = working.term
        self._tau, self._rule = alpha * (1 - term.ratio), new_rule(L1(), term.table, alpha * term.ratio)
        self._projecting = False
        self._stepping = best_stepping(problem.stack, term, self._blocks)

    def _multipliers(self, coef: Floats, set_norms: Floats) -> Floats:
        term = self._term
        eta = set_norms / (self._tau * term.sets.weight)
        coef[(latent.cover(term.sets, eta, len(coef)) == 0) & (term.weights > 0)] = 0.0
        return eta

    def _descending_penalty(self, coef: Floats, eta: Floats) -> float:
        return descending_penalty(self._rule, self._term.sets, self._tau, coef, eta)

    def _penalty(self, state: State) -> tuple[float, Floats]:
        norms = latent.split_norms(self._term.sets, state.coef, state.eta)
        return self._term.value(state.coef, norms, self.alpha), norms

    def _newton_cost(self, support: Ints, n_sets: int) -> tuple[float, float]:
        entries, factored = self._costs(support)
        coupling = n_sets**2 * (n_sets + min(len(support), self.problem.stack.n_rows)) / 6
        return entries, factored + coupling if n_sets <= LARGEST_FACTOR else np.inf

    def _sweeps(self, model: Model, state: State, accuracy: float, entering: bool, patient: bool) -> bool:
        sets, n_sets, most, relative = self._term.sets, len(state.eta.nonzero()[0]), 1, self.goal.relative
        entries, newton = self._newton_cost(state.coef.nonzero()[0], n_sets)
        one_round = 2 * entries + 100 * len(sets.members)
        exact = self._stepping == BY_ORTHOGONAL_SETS
        steps = 10 if exact else 4  # of Newton's that the rounds may cost
        rounds = int(min(steps * newton + CALL_COST, MOST_WORK + 13 * one_round) / one_round)
        patient = patient or (exact and self.faithful and rounds > 150)
        if (rounds > 20 and patient) or (newton == np.inf and (patient or not self.faithful)):
            most = min(rounds, 600)
        projection = projection_cost(n_sets + len(self._term.unpenalised), len(model.residual))
        self._projecting = most > 1 and patient and relative < 1e-3 and projection < 20 * one_round
        if self._projecting:  # which squares the error that the sweeps leave
            accuracy *= max(min(0.4 * np.sqrt(relative), 1.5e-3) / max(relative, 1e-300), 1.0)
        if most > 1 and 8 * one_round < CALL_COST:  # a few more rounds cost less than the calls around them
            accuracy = min(accuracy, 3e-4)
        return sweep_sets(
            self.working.columns, model, self._rule, sets, self._tau, state.coef, state.eta,
            accuracy, state.value, most, entering, self._stepping,
        )  # fmt: skip

    def _dual_guesses(self, state: State, predicted: Floats | None) -> Iterator[Floats]:
        term, active = self._term, state.eta.nonzero()[0]
        worthwhile = state.settled and self._projecting
        if predicted is not None and not worthwhile and self.faithful:
            projection = projection_cost(len(active) + len(term.unpenalised), len(predicted))
            worthwhile = 2 * projection < self._newton_cost(state.coef.nonzero()[0], len(active))[1] + CALL_COST
        if worthwhile and len(active):
            yield projected_residual(self.working.columns, term, self.alpha, active, state.local)
        yield from super()._dual_guesses(state, predicted)

    def _newton(self, state: State) -> Step | None:
        term, columns, coef = self._term, self.working.columns, state.coef
        support, active = self._support(coef), state.eta.nonzero()[0]
        if not len(support) or self._newton_cost(support, len(active))[1] == np.inf:
            return None
        w, eta, curvature, k, g = (coef[support], state.eta[active], self._curvature(state), len(support), len(active))
        indptr, held, owner = _by_column(term.sets, active, support, len(coef))
        zeta = np.bincount(held, eta[owner], k)
        ridge = np.divide(1.0, zeta, out=np.zeros(k), where=zeta > 0)
        s, curve = w * ridge, diagonal_of(columns, support, curvature.diagonal)
        # Minus the gradients in w and in eta.
        pull = dots(columns, support, state.local.residual) - self._rule.a[support] * np.sign(w) - s
        push = 0.5 * (np.bincount(owner, (s * s)[held], g) - (self._tau * term.sets.weight[active]) ** 2)
        damped = np.maximum(ridge, np.where(zeta > 0, 1e-14, 1e-10) * curve)
        system = self._factored(support, curvature, damped)
        if system is None:
            return None
        change, rise = system.solve(pull), np.zeros(g)
        if g:
            hessian = system.coupling(Incidence(indptr, owner, s, g))
            rise = (
                box_minimum(hessian, push + np.bincount(owner, (s * ridge * change)[held], g), eta, 0.0, np.inf) - eta
            )
            change = system.solve(pull + ridge * s * np.bincount(held, rise[owner], k))
        piece = Piece(term.table[:, support], w, change)

        def step(change: Floats, rise: Floats, first_bend: float, fallback: Callable[[], Step] | None) -> Step:
            def at(length: float) -> tuple[Floats, Floats]:
                moved, multipliers = coef.copy(), state.eta.copy()
                multipliers[active] = np.maximum(eta + length * rise, 0.0)
                new_zeta = np.bincount(held, multipliers[active][owner], k)
                # w = zeta s, so the product of their changes matters, as far as the loss lets w follow it.
                growth = new_zeta - zeta
                second = growth * ridge * (length * change - s * growth) / (1 + new_zeta * curve)
                straight = piece.clip(w + length * change)
                moved[support] = piece.clip(straight + second * (straight != 0)) * ((new_zeta > 0) | (zeta == 0))
                return moved, multipliers

            return Step(support, change, True, first_bend, at, fallback)

        def within_piece() -> Step:
            G, E = self._gram(support, curvature, k + g), np.zeros((k, g))
            E[held, owner] = s[held]
            G[np.diag_indices(k)] += damped
            G[:k, k:] = -ridge[:, None] * E
            G[k:, :k], G[k:, k:] = G[:k, k:].T, -E.T @ G[:k, k:]
            lower, upper = np.append(piece.lower, np.zeros(g)), np.append(piece.upper, np.full(g, np.inf))
            best = box_minimum(G, np.append(pull, push), np.append(w, eta), lower, upper)
            return step(best[:k] - w, best[k:] - eta, 1.0, None)

        return step(change, rise, piece.first_bend, within_piece if k + g <= LARGEST_PIECE else None)
