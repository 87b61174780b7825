"""Coordinate descent on a surrogate: a quadratic model of the loss, with a diagonal Hessian.

Each intercept follows every move at no cost, as if the columns were centred. Sparse ones stay sparse.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns, add_then_dot, add_weighted, dot, weighted_moments
from soslasso.penalties.separable import Separable, signed_threshold
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.callbacks import address_of
from soslasso.runtime.compiling import inline_kernel, inner_kernel, kernel, lean_kernel, unsigned, variable
from soslasso.solvers.inner import Working
from soslasso.solvers.terms.base import LOWER, UPPER, WEIGHT
from soslasso.solvers.terms.separable import within_bounds


class Surrogate(NamedTuple):
    """The surrogate's residual is `residual` + `diagonal` * (its block's `fall`), the fall of the intercept.

    `mass` is each column's sum and `curve` its centred sum of squares, weighted by `diagonal`.
    """

    diagonal: Floats
    block: Ints
    mass: Floats
    curve: Floats
    inverse_total: Floats
    residual: Floats
    fall: Floats


class Rule(NamedTuple):
    """Column j is thresholded at a[j] within the bounds in `traits`, and also bears a ridge of 1 / zeta[j].

    `threshold` and `value` are the addresses of the penalty's scalar functions.
    """

    threshold: int
    value: int
    shape: float
    traits: Floats
    a: Floats
    zeta: Floats


def new_rule(penalty: Separable, traits: Floats, alpha: float) -> Rule:
    functions = address_of(penalty.threshold), address_of(penalty.scalar_value)
    return Rule(*functions, penalty.shape, traits, alpha * traits[WEIGHT], np.full(traits.shape[1], np.inf))


@kernel
def surrogate_for(columns: Columns, block: Ints, edges: Ints, intercepts: Ints, diagonal: Floats) -> Surrogate:
    inverse_total = np.zeros(len(edges) - 1)
    for b, j in enumerate(intercepts):
        inverse_total[b] = 1 / weighted_moments(columns, j, diagonal)[0]
    mass, curve = np.empty(len(block)), np.empty(len(block))
    for j in range(len(block)):
        mass[j], square = weighted_moments(columns, j, diagonal)
        curve[j] = max(square - mass[j] ** 2 * inverse_total[block[j]], 1e-12 * square)
    for j in intercepts:
        curve[j] = 0.0
    return Surrogate(diagonal, block, mass, curve, inverse_total, np.empty(len(diagonal)), np.zeros(len(edges) - 1))


def fixed_surrogate(working: Working) -> Surrogate:
    """The one with the loss's greatest curvature."""
    regression, stack = working.regression, working.regression.stack
    block, intercepts = working.blocks, working.intercepts
    diagonal = regression.curvature * regression.response.weight
    if stack.sparse:
        return surrogate_for(working.columns, block, stack.row_edges, intercepts, diagonal)
    # Dense columns are centred, and their norms are known.
    curve = regression.curvature * working.term.norm**2
    curve[intercepts] = 0.0
    inverse_total = np.full(len(stack.blocks), stack.ones / regression.curvature)
    mass, residual, fall = np.zeros(len(curve)), np.empty(len(diagonal)), np.zeros(len(stack.blocks))
    return Surrogate(diagonal, block, mass, curve, inverse_total, residual, fall)


@lean_kernel
def start_sweeps(columns: Columns, surrogate: Surrogate, intercepts: Ints, residual: Floats) -> None:
    for i in range(len(residual)):
        surrogate.residual[i] = residual[i]
    for b, j in enumerate(intercepts):
        surrogate.fall[b] = -dot(columns, j, residual) * surrogate.inverse_total[b]


@inline_kernel
def gradient(columns: Columns, surrogate: Surrogate, j: int) -> float:
    return dot(columns, j, surrogate.residual) + surrogate.fall[surrogate.block[j]] * surrogate.mass[j]


@inline_kernel
def follow(surrogate: Surrogate, j: int, amount: float) -> None:
    """Move the intercept, as column j's coefficient has moved by `amount`."""
    surrogate.fall[surrogate.block[j]] += amount * surrogate.mass[j] * surrogate.inverse_total[surrogate.block[j]]


@inner_kernel
def curved(surrogate: Surrogate, edges: Ints, image: Floats, out: Floats) -> None:
    """What a change in the margins takes from the residual, once the intercepts have followed it."""
    for block in range(len(edges) - 1):
        lo, hi, mean = unsigned(edges[block]), unsigned(edges[block + 1]), 0.0
        for i in range(lo, hi):
            mean += surrogate.diagonal[i] * image[i]
        for i in range(lo, hi):
            out[i] = surrogate.diagonal[i] * (image[i] - mean * surrogate.inverse_total[block])


@inline_kernel
def excess(rule: Rule, j: int, z: float) -> float:
    """The gradient, soft-thresholded, where the bounds let the coefficient follow it."""
    size = abs(z) - rule.a[j]
    return np.copysign(size, z) if size > 0 and rule.traits[UPPER if z > 0 else LOWER, j] != 0 else 0.0


@inner_kernel
def sweep(columns: Columns, surrogate: Surrogate, rule: Rule, w: Floats, z: Floats, entering: bool) -> float:
    """Minimise along each column in turn; only along the support unless `entering`.

    Leave the gradients in z, and return the sum of the moves' squared lengths.
    """
    threshold, _, shape, traits, a, zeta = rule
    curves, change = surrogate.curve, 0.0
    last, amount = variable(0), 0.0  # the latest move, which the residual has yet to follow
    for j in range(len(w)):
        curve = curves[j]
        if curve > 0 and (entering or w[j] != 0):
            z[j] = add_then_dot(columns, last, -amount, surrogate.diagonal, surrogate.residual, j)
            z[j] += surrogate.fall[surrogate.block[j]] * surrogate.mass[j]
            step = 1 / (curve + 1 / zeta[j])
            best = signed_threshold(threshold, step * (curve * w[j] + z[j]), a[j], step, shape)
            last, amount = j, within_bounds(traits, j, best) - w[j]
            if amount != 0:
                follow(surrogate, j, amount)
                w[j] = within_bounds(traits, j, w[j] + amount)
                z[j] -= curve * amount
                change += curve * amount * amount
    if amount != 0:
        add_weighted(columns, last, -amount, surrogate.diagonal, surrogate.residual)
    return change
