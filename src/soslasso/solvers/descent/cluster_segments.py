"""Minimising a quadratic surrogate under a sorted L1 norm. A task that is ranked on its own is solved on its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns
from soslasso.linalg.gram import Curvature
from soslasso.penalties.ranking import Ranking, entry_levels, sorted_norm
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel
from soslasso.solvers import heuristics
from soslasso.solvers.descent.cluster_gaps import exact_minimum
from soslasso.solvers.descent.cluster_newton import find_pattern, moved_by, newton_change
from soslasso.solvers.descent.cluster_sweeps import go_to, gradients, image_of, sweep_ranks
from soslasso.solvers.descent.sweeps import Rule, Surrogate
from soslasso.solvers.terms.base import LOWER, UPPER
from soslasso.solvers.terms.separable import within_bounds

_ROUNDING = 1e-14  # of the penalty
_HALVINGS = 12


@kernel
def _measure(
    columns: Columns, surrogate: Surrogate, rule: Rule, ranking: Ranking, alpha: float, w: Floats
) -> tuple[float, Floats]:
    """The error, which is the duality gap to first order as a share of the penalty; and the gradients."""
    z = gradients(columns, surrogate)
    outward, paid, earned, level = np.empty(len(z)), alpha * sorted_norm(ranking, w), 0.0, alpha
    for j in range(len(z)):
        outward[j] = within_bounds(rule.traits, j, z[j])
        earned += z[j] * w[j] * (rule.a[j] > 0)
    for own in entry_levels(ranking, outward, alpha):
        level = max(level, own)
    return level / alpha - 1 + (abs(1 - earned / paid) if paid > 0 else 0.0), z


@kernel
def _accepts(
    columns: Columns, surrogate: Surrogate, ranking: Ranking, alpha: float, w: Floats, z: Floats, target: Floats
) -> bool:
    """Go to `target`, unless that is uphill."""
    move, fall = np.empty(len(w)), (1 + _ROUNDING) * alpha * sorted_norm(ranking, w)
    for j in range(len(w)):
        move[j] = target[j] - w[j]
        fall += z[j] * move[j]
    image, curve = image_of(columns, surrogate, move)
    if not alpha * sorted_norm(ranking, target) + curve / 2 <= fall:
        return False
    go_to(surrogate, target, image, w)
    return True


def affordable(columns: Columns, most: int, passes: int) -> int:
    """How many rounds of so many passes over these columns fit in one call of a kernel."""
    return max(1, min(most, int(heuristics.WORK_PER_CALL / (passes * columns.size.sum() + 1))))


class Segment(NamedTuple):
    """A surrogate, whose blocks start at the rows `edges`. Its residual and the coefficients w change in place."""

    columns: Columns
    surrogate: Surrogate
    rule: Rule
    ranking: Ranking
    alpha: float
    w: Floats
    edges: Ints

    def apart(self) -> Iterator["Segment"]:
        """A view for each of the ranking's segments, which is all the tasks or one."""
        columns, surrogate, rule, ranking, alpha, w, edges = self
        if len(ranking.edges) == 2:
            yield self
            return
        firsts = np.linspace(0, len(edges) - 1, len(ranking.edges)).round().astype(int)
        bounds = np.array([firsts, surrogate.block.searchsorted(firsts), edges[firsts], ranking.edges])
        diagonal, block, mass, curve, inverse_total, residual, fall = surrogate
        for at in range(len(firsts) - 1):
            blocks, own, rows, ranks = (slice(*pair) for pair in bounds[:, at : at + 2].tolist())
            indptr = ranking.indptr[ranks.start : ranks.stop + 1]
            members, sequence = ranking.members[indptr[0] : indptr[-1]], ranking.sequence[ranks]
            start, size, top, height = (of_each[own] for of_each in columns[2:])
            of_columns = block[own] - blocks.start, mass[own], curve[own]
            yield Segment(
                Columns(columns.values, columns.rows, start, size, top - rows.start, height),
                Surrogate(diagonal[rows], *of_columns, inverse_total[blocks], residual[rows], fall[blocks]),
                rule._replace(traits=rule.traits[:, own].copy(), a=rule.a[own], zeta=rule.zeta[own]),
                Ranking(indptr - indptr[0], members - own.start, np.array([0, len(sequence)]), sequence),
                alpha,
                w[own],
                edges[blocks.start : blocks.stop + 1] - rows.start,
            )

    def sweep(self, tolerance: float, splits: int, entering: bool) -> bool:
        """Return whether the moves fell below `tolerance`."""
        return sweep_ranks(*self[:6], tolerance, splits, entering)

    def solve(self, tolerance: float, allowed: float, reduction: float, patient: bool) -> tuple[bool, bool]:
        """Aim for an error of `allowed`, or `reduction` times the present one. If `patient`, sweeps come first.

        Return whether that was reached, and whether by the first sweeps alone.
        """
        if reduction:
            allowed = max(allowed, reduction * self._measure()[0])
        is_exact, best, stalls = self._suits_active_set(), np.inf, 0
        needs_sweeps = patient or not is_exact
        for steps in range(heuristics.MOST_PATTERN_STEPS):
            if needs_sweeps:
                self.sweep(tolerance, heuristics.SPLITS, True)
            error, z = self._measure()
            if error <= allowed:
                return True, steps == 0
            best, stalls = (error, 0) if error < best else (best, stalls + 1)
            if stalls > heuristics.MOST_STALLS:
                break
            is_exact = is_exact and self._accepts(z, exact_minimum(*self, z, heuristics.GAP_GAIN * allowed))
            if not is_exact:
                self._newton(z, tolerance)
            needs_sweeps = steps > 0 or not is_exact
        return False, False

    def _measure(self) -> tuple[float, Floats]:
        return _measure(*self[:6])

    def _accepts(self, z: Floats, target: Floats) -> bool:
        return _accepts(self.columns, self.surrogate, self.ranking, self.alpha, self.w, z, target)

    def _suits_active_set(self) -> bool:
        """Whether each row is one coefficient, and the factor is cheap beside the passes that it would save."""
        has_scalar_rows = 0 < len(self.ranking.sequence) == len(self.ranking.members)
        n_rows = len(self.surrogate.residual)
        if not has_scalar_rows or n_rows > heuristics.MOST_GAP_ROWS:
            return False
        # No more clusters than rows outlast the first step.
        most = heuristics.MOST_GAPS if n_rows <= heuristics.FEW_GAPS else heuristics.FEW_GAPS
        return int(np.count_nonzero(self.w)) <= most or len(np.unique(np.abs(self.w))) <= most

    def _newton(self, z: Floats, tolerance: float) -> None:
        columns, surrogate, rule, ranking, alpha, w, edges = self
        curve = surrogate.curve + surrogate.mass**2 * surrogate.inverse_total[surrogate.block]
        lower, upper = rule.traits[LOWER], rule.traits[UPPER]
        support = ((curve > 0) & (lower < w) & (w < upper) & ((w != 0) | (rule.a == 0))).nonzero()[0]
        pattern = find_pattern(ranking, alpha, w, support, z[support])
        curvature = Curvature(surrogate.diagonal, np.empty(0), 1)
        most = affordable(columns, heuristics.CG_ITERATIONS, 2)
        change = newton_change(
            columns, support, edges[[0, -1]], curvature, pattern, z[support], curve[support], tolerance, most,
            heuristics.SURROGATE_REDUCTION,
        )  # fmt: skip
        target = w.copy()
        for _ in range(_HALVINGS):
            target[support], first_bend = moved_by(pattern, w[support], change)
            if self._accepts(z, target.clip(lower, upper)):
                return
            change *= max(0.5, first_bend * (1 + 1e-12)) if first_bend < 0.99 else 0.5
