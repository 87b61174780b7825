"""Several alphas in one compiled call, for sets that share no column, for as long as sweeps alone solve them.

The gap here is the loss's quadratic model's, which is near enough to stop by. The certificate has the last word.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns, add_combination, fill_dots
from soslasso.losses.evaluate import Derivatives, Response, evaluate_parts
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, kernel, lean_kernel, spliced_kernel
from soslasso.solvers import heuristics
from soslasso.solvers.descent.set_projection import project
from soslasso.solvers.descent.set_sweeps import sweep_sets
from soslasso.solvers.descent.sweeps import Rule, Surrogate, excess, start_sweeps, surrogate_for
from soslasso.solvers.terms.base import WEIGHT
from soslasso.solvers.terms.separable import within_bounds


class Stretch(NamedTuple):
    """Alphas in a row, with the gap allowed at each as a share of the objective, and room for their solutions.

    Row 0 is already solved, and row 1 holds a start.
    """

    alphas: Floats
    relative: Floats
    coef: Floats
    set_norms: Floats
    dual: Floats
    loss: Floats
    penalty: Floats
    n_iter: Ints


@lean_kernel
def extrapolate(traits: Floats, earlier: Floats, latest: Floats, lead: float, out: Floats) -> None:
    """Go on from `latest` by `lead` times the step that led to it, as far as signs and bounds allow."""
    for j in range(len(out)):
        ahead = latest[j] + lead * (latest[j] - earlier[j])
        out[j] = within_bounds(traits, j, ahead if ahead * latest[j] > 0 or traits[WEIGHT, j] == 0 else 0.0)


@inner_kernel
def _penalty(rule: Rule, sets: Memberships, tau: float, w: Floats, norms: Floats) -> float:
    """Also fill in the sets' norms."""
    total = 0.0
    for g in range(len(norms)):
        square = 0.0
        for j in sets.members[sets.indptr[g] : sets.indptr[g + 1]]:
            square += w[j] ** 2
            total += rule.a[j] * abs(w[j])
        norms[g] = np.sqrt(square)
        total += tau * sets.weight[g] * norms[g]
    return total


@spliced_kernel
def _gap(
    columns: Columns, surrogate: Surrogate, rule: Rule, sets: Memberships, tau: float, edges: Ints, every: Ints,
    local: Derivatives, w: Floats, norms: Floats, penalty: float, goal: float, dual: Floats,
) -> float:  # fmt: skip
    """Project `dual` if that can bring the gap within `goal`. Return the gap, or what projecting would leave of it."""
    s, rest, allowed, held = np.empty(len(w)), np.empty(len(norms)), np.empty(len(norms)), norms.copy()
    gap = np.inf
    for left in range(heuristics.MOST_PROJECTIONS, -1, -1):
        fill_dots(columns, every, dual, s)
        earned, overpaid, divisor, mismatch = 0.0, 0.0, 1.0, 0.0
        for j in range(len(w)):
            earned += s[j] * w[j]
            s[j] = excess(rule, j, s[j]) * rule.traits[WEIGHT, j]
        for g in range(len(norms)):
            own, price, square = sets.members[sets.indptr[g] : sets.indptr[g + 1]], tau * sets.weight[g], 0.0
            for j in own:
                square += s[j] ** 2
            length = np.sqrt(square)
            held[g] += length > price
            scale = 1 / length if held[g] > 0 and length > 0 else 0.0
            for j in own:
                s[j] *= scale
            rest[g], allowed[g] = length - price if scale else 0.0, heuristics.PROJECTED_SHARE * price * goal / penalty
            overpaid += norms[g] * (length - price)
            divisor = max(divisor, length / price)
        for i in range(len(dual)):
            mismatch += 0.5 * (dual[i] - local.residual[i]) ** 2 / local.diagonal[i]
        least = mismatch + penalty - earned + overpaid
        if not least <= (1 - heuristics.PROJECTED_SHARE) * goal:
            return max(least, 1.01 * goal)
        mismatch = 0.0
        for i in range(len(dual)):
            mismatch += 0.5 * (dual[i] / divisor - local.residual[i]) ** 2 / local.diagonal[i]
        gap = mismatch + penalty - earned / divisor
        if gap <= goal:
            return least
        if left:
            project(columns, surrogate, sets, edges, s, rest, allowed, dual)
    return gap


@kernel
def solve_stretch(
    response: Response, local: Derivatives, columns: Columns, surrogate: Surrogate, edges: Ints, intercepts: Ints,
    rule: Rule, sets: Memberships, ratio: float, stepping: int, most: int, absolute: float, looseness: float,
    out: Stretch,
) -> tuple[int, float]:  # fmt: skip
    """Return the first row that `most` rounds at a time did not solve, and the `looseness` to go on with.

    That is the error at which sweeps stop, over the root of the relative gap.
    """
    alphas, p = out.alphas, len(rule.a)
    every, margin, before, eta = np.arange(p), np.empty(len(local.residual)), np.empty(p), np.empty(len(sets.weight))
    for row in range(1, len(alphas)):
        w, norms, dual, tau = out.coef[row], out.set_norms[row], out.dual[row], alphas[row] * (1 - ratio)
        if row > 1:
            lead = np.log(alphas[row - 1] / alphas[row]) / np.log(alphas[row - 2] / alphas[row - 1])
            lead = lead if 0 < lead < heuristics.LONGEST_LEAD else 0.0
            extrapolate(rule.traits, out.coef[row - 2], out.coef[row - 1], lead, w)
        for j in range(p):
            rule.a[j] = alphas[row] * ratio * rule.traits[WEIGHT, j]
        accuracy, objective, settled = looseness * np.sqrt(out.relative[row]), np.inf, most > 0
        while True:
            for i in range(len(margin)):
                margin[i] = response.offset[i]
            add_combination(columns, every, w, margin)
            loss, penalty = evaluate_parts(response, margin, local), _penalty(rule, sets, tau, w, norms)
            out.loss[row], out.penalty[row] = loss, penalty
            if not loss + penalty < objective * (1 + 1e-12):
                for j in range(p):
                    w[j] = before[j] if out.n_iter[row] else 0.0
                _penalty(rule, sets, tau, w, norms)
                return row, looseness
            if not settled:
                return row, looseness
            objective = loss + penalty
            if out.n_iter[row]:
                goal = out.relative[row] * objective + absolute
                gap = _gap(columns, surrogate, rule, sets, tau, edges, every, local, w, norms, penalty, goal, dual)
                # The gap goes with the square of the sweeps' error.
                change = min(max(np.sqrt(heuristics.AIMED_SHARE * goal / max(gap, 1e-300)), 0.1), 1.3)
                if out.n_iter[row] == 1:
                    looseness = min(looseness * max(change, 0.5), heuristics.LOOSEST_SWEEPS)
                if gap <= goal:
                    break
                if out.n_iter[row] == heuristics.MOST_RESWEEPS:
                    return row, looseness
                accuracy *= change
            if not response.quadratic:
                surrogate = surrogate_for(columns, surrogate.block, edges, intercepts, local.diagonal.copy())
            for j in range(p):
                before[j] = w[j]
            for g in range(len(eta)):
                eta[g] = norms[g] / (tau * sets.weight[g])
            start_sweeps(columns, surrogate, intercepts, local.residual)
            settled = sweep_sets(
                columns, surrogate, rule, sets, tau, w, eta, accuracy, objective, most, most > 0, stepping
            )
            out.n_iter[row] += 1
            for block in range(len(edges) - 1):
                for i in range(edges[block], edges[block + 1]):
                    dual[i] = surrogate.residual[i] + surrogate.fall[block] * surrogate.diagonal[i]
            for block, j in enumerate(intercepts):
                w[j] -= surrogate.fall[block]
    return len(alphas), looseness
