"""The solver for SOS and the group lasso: Newton's method on one multiplier for each set.

With the multipliers fixed, the tasks separate into elastic nets with ridge 1 / zeta. Each is eliminated
by its own factor, which leaves a small problem in eta >= 0. No column is copied for any set.
"""

import numpy as np

from soslasso.design.columns import dots
from soslasso.penalties import L1, latent
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.callbacks import address_of
from soslasso.runtime.compiling import kernel
from soslasso.solvers.descent import CALL_COST, MOST_WORK, Descent, Piece, State, Step
from soslasso.solvers.newton_system import LARGEST_FACTOR, Factored, Incidence, diagonal_of, factor_cost
from soslasso.solvers.quadratic import non_negative_minimum
from soslasso.solvers.set_sweeps import sweep_sets, variational
from soslasso.solvers.set_term import SetTerm
from soslasso.solvers.sweeps import Model, Rule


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
    all_below = 4e6

    @property
    def _term(self) -> SetTerm:
        assert isinstance(self.working.term, SetTerm)
        return self.working.term

    @property
    def _strengths(self) -> tuple[float, float]:
        """l1 and tau."""
        return self.alpha * self._term.ratio, self.alpha * (1 - self._term.ratio)

    def _multipliers(self, coef: Floats, set_norms: Floats) -> Floats:
        term = self._term
        eta = set_norms / (self._strengths[1] * term.sets.weight)
        coef[(latent.cover(term.sets, eta, len(coef)) == 0) & (term.weights > 0)] = 0.0
        return eta

    def _descending_penalty(self, coef: Floats, eta: Floats) -> float:
        term, (l1, tau) = self._term, self._strengths
        return variational(term.sets, tau, term.table, l1 * term.weights, coef, eta)

    def _penalty(self, state: State) -> tuple[float, Floats]:
        norms = latent.split_norms(self._term.sets, state.coef, state.eta)
        return self._term.value(state.coef, norms, self.alpha), norms

    def _newton_cost(self, support: Ints, n_sets: int) -> tuple[float, float]:
        """The entries in the support, and the work of a Newton step on it."""
        entries = float(self.working.columns.size[support].sum()) + 20.0 * len(support) + 1
        spans, edges = support.searchsorted(self.working.parts), self.problem.response.edges
        cost = factor_cost(spans[1:] - spans[:-1], edges[1:] - edges[:-1], entries) + n_sets**3 / 10
        return entries, cost if n_sets <= LARGEST_FACTOR else np.inf

    def _sweeps(self, model: Model, state: State, accuracy: float, entering: bool) -> bool:
        term, (l1, tau) = self._term, self._strengths
        entries, newton = self._newton_cost(state.coef.nonzero()[0], np.count_nonzero(state.eta))
        one_round = 2 * entries + 100 * len(term.sets.members)
        most = int(min(4 * newton + CALL_COST, MOST_WORK + 13 * one_round) / one_round)
        most = min(most, 600) if most > 20 or newton == np.inf else 1
        rule = Rule(address_of(L1.threshold), 1.0, term.table, l1 * term.weights, np.empty(len(state.coef)))
        columns = self.working.columns
        return sweep_sets(
            columns, model, rule, term.sets, tau, state.coef, state.eta, accuracy, state.value, most, entering
        )

    def _newton(self, state: State) -> Step | None:
        term, columns, (l1, tau), coef = self._term, self.working.columns, self._strengths, state.coef
        free = (term.weights == 0) & (term.lower < coef) & (coef < term.upper) & (term.norm > 0)
        support, active = ((coef != 0) | free).nonzero()[0], state.eta.nonzero()[0]
        if not len(support) or self._newton_cost(support, len(active))[1] == np.inf:
            return None
        w, eta, curvature, k = coef[support], state.eta[active], self._curvature(state), len(support)
        indptr, held, owner = _by_column(term.sets, active, support, len(coef))
        zeta = np.bincount(held, eta[owner], k)
        ridge = np.divide(1.0, zeta, out=np.zeros(k), where=zeta > 0)
        s, curve = w * ridge, diagonal_of(columns, support, curvature.diagonal)
        pull = dots(columns, support, state.local.residual) - l1 * term.weights[support] * np.sign(w) - s
        spans, edges = support.searchsorted(self.working.parts), self.problem.response.edges
        try:
            damped = np.maximum(ridge, np.where(zeta > 0, 1e-14, 1e-10) * curve)
            system = Factored(columns, support, spans, edges, curvature, damped)
        except np.linalg.LinAlgError:
            return None
        change, rise = system.solve(pull), np.zeros(len(active))
        if len(active):
            slope = np.bincount(owner, (s * (0.5 * s + ridge * change))[held], len(active))
            slope -= 0.5 * (tau * term.sets.weight[active]) ** 2
            hessian = system.coupling(Incidence(indptr, owner, s, len(active)))
            rise = non_negative_minimum(hessian, slope, eta, 1e-11) - eta
            change = system.solve(pull + ridge * s * np.bincount(held, rise[owner], k))
        piece = Piece(term.table[:, support], w, change)

        def at(length: float) -> tuple[Floats, Floats]:
            moved, multipliers = coef.copy(), state.eta.copy()
            multipliers[active] = np.maximum(eta + length * rise, 0.0)
            new_zeta = np.bincount(held, multipliers[active][owner], k)
            # w = zeta s, so the product of their changes matters, as far as the loss lets w follow it.
            growth = new_zeta - zeta
            second = growth * ridge * (length * change - s * growth) / (1 + new_zeta * curve)
            moved[support] = piece.clip(w + length * change + second) * ((new_zeta > 0) | (zeta == 0))
            return moved, multipliers

        return Step(support, change, piece.first_bend, at)
