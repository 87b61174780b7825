"""Coordinate descent on a quadratic model of the loss, with a diagonal Hessian.

Each intercept follows every move at no cost, as if the columns were centred. Sparse ones stay sparse.
"""

from typing import NamedTuple

import numpy as np

from soslasso.design.columns import Columns, add_weighted, dot, weighted_moments
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, kernel, lean_kernel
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
    """Column j is thresholded at a[j] within the bounds in `table`, and also bears a ridge of 1 / zeta[j]."""

    threshold: int
    shape: float
    table: Floats
    a: Floats
    zeta: Floats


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
    return Model(
        diagonal, block, mass, curve, inverse_total, np.empty(len(diagonal)), np.zeros(len(edges) - 1)
    )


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


@lean_kernel
def sweep(columns: Columns, model: Model, rule: Rule, w: Floats, z: Floats, entering: bool) -> float:
    """Minimise along each column in turn; only along the support unless `entering`.

    Leave the gradients in z, and return the sum of the moves' squared lengths.
    """
    change, (threshold, shape, table, a, zeta), curves = 0.0, rule, model.curve
    for j in range(len(w)):
        curve = curves[j]
        if curve > 0 and (entering or w[j] != 0):
            z[j] = gradient(columns, model, j)
            step = 1 / (curve + 1 / zeta[j])
            v = step * (curve * w[j] + z[j])
            amount = bounded_threshold(threshold, v, a[j], step, shape, table[1, j], table[2, j]) - w[j]
            if amount != 0:
                add_weighted(columns, j, -amount, model.diagonal, model.residual)
                follow(model, j, amount)
                w[j], z[j] = min(max(w[j] + amount, table[1, j]), table[2, j]), z[j] - curve * amount
                change += curve * amount * amount
    return change


@lean_kernel
def hopeless(change: float, last_change: float, tolerance: float, sweeps_left: int) -> bool:
    """Whether, at the present rate, the sweeps that are left would not reach the tolerance."""
    return not change * (change / last_change) ** float(sweeps_left) <= tolerance


@kernel
def sweep_columns(
    columns: Columns,
    model: Model,
    rule: Rule,
    w: Floats,
    tolerance: float,
    least: int,
    most: int,
    entering: bool,
) -> bool:
    """Settle the support, let other columns in, and repeat: in `most` sweeps, or `least` if those will not do."""
    z, done = np.empty(len(w)), 0
    while True:
        last_change, settled = np.inf, False
        while not settled and done < most:
            change = sweep(columns, model, rule, w, z, np.bool_(False))
            done, settled = done + 1, change <= tolerance
            if done >= least and hopeless(change, last_change, tolerance, most - done):
                break
            last_change = change
        if not entering or sweep(columns, model, rule, w, z, entering) <= tolerance or not settled:
            return settled
