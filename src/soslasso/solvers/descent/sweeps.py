"""Coordinate descent on a quadratic model of the loss, with a diagonal Hessian.

Each intercept follows every move at no cost, as if the columns were centred. Sparse ones stay sparse.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.columns import Columns, add_then_dot, add_weighted, dot, weighted_moments
from soslasso.penalties import Separable
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.callbacks import address_of
from soslasso.runtime.compiling import inline_kernel, inner_kernel, kernel, lean_kernel
from soslasso.solvers.terms import bounded_threshold


class Model(NamedTuple):
    """The model's residual is `residual` + `diagonal` * (its block's `fall`), the fall of the intercept.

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
    """Column j is thresholded at a[j] within the bounds in `table`, and also bears a ridge of 1 / zeta[j].

    `threshold` and `value` are the addresses of the penalty's scalar functions.
    """

    threshold: int
    value: int
    shape: float
    table: Floats
    a: Floats
    zeta: Floats


def new_rule(penalty: Separable, table: Floats, alpha: float) -> Rule:
    functions = address_of(penalty.threshold), address_of(penalty.scalar_value)
    return Rule(*functions, penalty.shape, table, alpha * table[0], np.full(table.shape[1], np.inf))


@kernel
def new_model(columns: Columns, block: Ints, edges: Ints, intercepts: Ints, diagonal: Floats) -> Model:
    inverse_total = np.zeros(len(edges) - 1)
    for b, j in enumerate(intercepts):
        inverse_total[b] = 1 / weighted_moments(columns, j, diagonal)[0]
    mass, curve = np.empty(len(block)), np.empty(len(block))
    for j in range(len(block)):
        mass[j], square = weighted_moments(columns, j, diagonal)
        curve[j] = max(square - mass[j] ** 2 * inverse_total[block[j]], 1e-12 * square)
    for j in intercepts:
        curve[j] = 0.0
    return Model(diagonal, block, mass, curve, inverse_total, np.empty(len(diagonal)), np.zeros(len(edges) - 1))


@lean_kernel
def start_model(columns: Columns, model: Model, intercepts: Ints, residual: Floats) -> None:
    for i in range(len(residual)):
        model.residual[i] = residual[i]
    for b, j in enumerate(intercepts):
        model.fall[b] = -dot(columns, j, residual) * model.inverse_total[b]


@inline_kernel
def gradient(columns: Columns, model: Model, j: int) -> float:
    return dot(columns, j, model.residual) + model.fall[model.block[j]] * model.mass[j]


@inline_kernel
def follow(model: Model, j: int, amount: float) -> None:
    """Move the intercept, as column j's coefficient has moved by `amount`."""
    model.fall[model.block[j]] += amount * model.mass[j] * model.inverse_total[model.block[j]]


@inline_kernel
def excess(rule: Rule, j: int, z: float) -> float:
    """The gradient, soft-thresholded, where the bounds let the coefficient follow it."""
    size = abs(z) - rule.a[j]
    return np.copysign(size, z) if size > 0 and rule.table[2 if z > 0 else 1, j] != 0 else 0.0


@inner_kernel
def sweep(columns: Columns, model: Model, rule: Rule, w: Floats, z: Floats, entering: bool) -> float:
    """Minimise along each column in turn; only along the support unless `entering`.

    Leave the gradients in z, and return the sum of the moves' squared lengths.
    """
    change, (threshold, _, shape, table, a, zeta), curves = 0.0, rule, model.curve
    last, amount = 0, 0.0  # the latest move, which the residual has yet to follow
    for j in range(len(w)):
        curve = curves[j]
        if curve > 0 and (entering or w[j] != 0):
            z[j] = add_then_dot(columns, last, -amount, model.diagonal, model.residual, j)
            z[j], last = z[j] + model.fall[model.block[j]] * model.mass[j], j
            step = 1 / (curve + 1 / zeta[j])
            v = step * (curve * w[j] + z[j])
            amount = bounded_threshold(threshold, v, a[j], step, shape, table[1, j], table[2, j]) - w[j]
            if amount != 0:
                follow(model, j, amount)
                w[j], z[j] = min(max(w[j] + amount, table[1, j]), table[2, j]), z[j] - curve * amount
                change += curve * amount * amount
    if amount != 0:
        add_weighted(columns, last, -amount, model.diagonal, model.residual)
    return change
