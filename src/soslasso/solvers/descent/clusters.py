"""The solver for SLOPE and GrOWL. Kernels solve each quadratic surrogate, where that is a Newton step on the loss."""

from soslasso.penalties import L1
from soslasso.runtime.arrays import Floats
from soslasso.solvers import heuristics
from soslasso.solvers.descent.cluster_newton import find_pattern, moved_by, newton_change
from soslasso.solvers.descent.cluster_segments import Segment, affordable
from soslasso.solvers.descent.iteration import Descent, Iterate, NewtonStep
from soslasso.solvers.descent.sweeps import Surrogate, new_rule
from soslasso.solvers.inner import Goal, Working
from soslasso.solvers.newton_system import diagonal_of
from soslasso.solvers.terms import RankTerm


class Hybrid(Descent[RankTerm]):
    def __init__(self, working: Working[RankTerm], alpha: float, goal: Goal) -> None:
        super().__init__(working, alpha, goal)
        self._rule = new_rule(L1(), self.term.traits, alpha)
        self.sweeps_certify = len(self.term.unpenalised) == len(self._intercepts)

    def _descending_penalty(self, coef: Floats, eta: Floats) -> float:
        return self.term.value(coef, eta, self.alpha)

    def _sweeps(self, surrogate: Surrogate, now: Iterate, accuracy: float, entering: bool, patient: bool) -> bool:
        edges, tolerance = self.regression.stack.row_edges, accuracy**2 * heuristics.MOVES_PER_GAP * now.value
        whole = Segment(self.working.columns, surrogate, self._rule, self.term.rows, self.alpha, now.coef, edges)
        if not self.faithful:
            return whole.sweep(tolerance, 1, entering)
        penalty = now.value - now.loss
        # The gap's second-order term is the loss times the error's square.
        allowed = min(accuracy * now.value / penalty, accuracy**0.5 / 2) if penalty > 0 else accuracy
        reduction = 0.0 if self.regression.loss.quadratic else heuristics.ERROR_REDUCTION
        tolerance /= len(self.term.rows.edges) - 1
        outcomes = [segment.solve(tolerance, allowed, reduction, patient) for segment in whole.apart()]
        if self.regression.loss.quadratic:
            self.swept_alone &= all(swept_alone for _, swept_alone in outcomes)
        return all(solved for solved, _ in outcomes)

    def _newton(self, now: Iterate) -> NewtonStep | None:
        working, term, support = self.working, self.term, self._support(now.coef)
        if not len(support):
            return None
        response, w = self.regression.response, now.coef[support]
        z, curvature = working.correlate(now.local.residual, support), response.curvature(now.local)
        pattern = find_pattern(term.rows, self.alpha, now.coef, support, z)
        curve = diagonal_of(working.columns, support, curvature.diagonal)
        tolerance = self.goal.relative**2 * heuristics.MOVES_PER_GAP * now.value
        most = affordable(working.columns, heuristics.CG_ITERATIONS + 2 * len(support), 2)
        change = newton_change(
            working.columns,
            support,
            response.edges,
            curvature,
            pattern,
            z,
            curve,
            tolerance,
            most,
            heuristics.PATTERN_REDUCTION,
        )

        def at(length: float) -> tuple[Floats, Floats]:
            moved = now.coef.copy()
            moved[support] = moved_by(pattern, w, length * change)[0]
            return moved.clip(term.lower, term.upper) if term.bounded else moved, now.eta

        return NewtonStep(support, change, False, moved_by(pattern, w, change)[1] * (1 + 1e-12), at, None)
