"""Coordinate descent on the coefficients and the sets' multipliers together.

Every move lowers  loss + l1 ||w||_1 + sum_j w_j^2 / (2 zeta_j) + sum_g (tau c_g)^2 eta_g / 2,
whose least value over eta is SOS's objective.
"""

import numpy as np

from soslasso.design.columns import Columns, add_weighted, dot
from soslasso.penalties.latent import Memberships, cover, split_norms
from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import inline_kernel, kernel, lean_kernel
from soslasso.solvers.sweeps import Model, Rule, follow, gradient, hopeless, sweep


@inline_kernel
def _excess(rule: Rule, j: int, z: float) -> float:
    """The gradient, soft-thresholded, where the bounds let the coefficient follow it."""
    size = abs(z) - rule.a[j]
    return np.copysign(size, z) if size > 0 and rule.table[2 if z > 0 else 1, j] != 0 else 0.0


@lean_kernel
def _step_sets(
    columns: Columns, model: Model, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats, z: Floats,
    entering: bool, leeway: float, scratch: tuple[Floats, Floats, Floats],
) -> float:  # fmt: skip
    """Start each set whose constraint is broken, and rescale each share that misses its own by `leeway`."""
    (direction, image, misses), zeta, change, worst = scratch, rule.zeta, 0.0, 0.0
    for g in range(len(eta)):
        misses[g] = 0.0
        if eta[g] > 0 or entering:
            square = 0.0
            for j in sets.members[sets.indptr[g] : sets.indptr[g + 1]]:
                square += (w[j] / zeta[j] if zeta[j] > 0 else _excess(rule, j, z[j])) ** 2
            misses[g] = np.sqrt(square) / (tau * sets.weight[g]) - 1
            worst = max(worst, misses[g] if eta[g] == 0 else 0.0)
    for g in range(len(eta)):
        if not (abs(misses[g]) > leeway if eta[g] > 0 else misses[g] > 0.05 * worst + 1e-14):
            continue
        own, price = sets.members[sets.indptr[g] : sets.indptr[g + 1]], tau * sets.weight[g]
        slope = square = curve = 0.0
        for j in own:
            direction[j] = 0.0
            if w[j] != 0 or eta[g] == 0:
                z[j] = gradient(columns, model, j)
                direction[j] = (
                    w[j] * (eta[g] / max(zeta[j], eta[g])) if eta[g] > 0 else _excess(rule, j, z[j])
                )
                slope += z[j] * direction[j] - rule.a[j] * abs(direction[j])
                square += direction[j] ** 2
        slope -= 0.5 * (square / eta[g] + eta[g] * price**2) if eta[g] > 0 else price * np.sqrt(square)
        if slope <= 0 and eta[g] == 0:
            continue
        entries = 0
        for j in own:
            if direction[j] != 0:
                add_weighted(columns, j, direction[j], model.diagonal, image)
                entries += columns.size[j]
        whole = 4 * entries > len(image)  # else going through its columns again beats a pass over the rows
        for i in range(len(image) if whole else 0):
            curve += image[i] * image[i] / model.diagonal[i]
        for j in own[: 0 if whole else len(own)]:
            curve += direction[j] * dot(columns, j, image)
        length = max(slope / max(curve, 1e-300), -1.0)
        for i in range(len(image) if whole else 0):
            model.residual[i] -= length * image[i]
            image[i] = 0.0
        rise = length * (eta[g] if eta[g] > 0 else np.sqrt(square) / price)
        eta[g] += rise
        change += curve * length * length
        for j in own:
            zeta[j] = max(zeta[j] + rise, 0.0)
            if direction[j] != 0:
                w[j] += length * direction[j]
                follow(model, j, length * direction[j])
                if not whole:
                    add_weighted(columns, j, -length * direction[j], model.diagonal, model.residual)
                    add_weighted(columns, j, -direction[j], model.diagonal, image)
    return change


@kernel
def sweep_sets(
    columns: Columns, model: Model, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats,
    tolerance: float, least: int, most: int, entering: bool,
) -> None:  # fmt: skip
    """At most `most` rounds, or `least` if those would not bring the moves down to `tolerance`."""
    z, last_change = np.zeros(len(w)), np.inf
    scratch = np.empty(len(w)), np.zeros(len(model.residual)), np.empty(len(eta))
    for done in range(1, most + 1):
        change = 0.0
        for second in range(2):
            zeta = cover(sets, eta, len(w))
            for j in range(len(w)):
                rule.zeta[j] = zeta[j] if rule.table[0, j] > 0 else np.inf
            change += sweep(columns, model, rule, w, z, entering and not second)
            stepped = 0.0
            if not second:
                stepped = _step_sets(
                    columns, model, rule, sets, tau, w, eta, z, entering, 0.3 if most == 1 else 0.0, scratch
                )
            change += stepped
            if stepped == 0:
                break
        norms = split_norms(sets, w, eta)
        for g in range(len(eta)):
            eta[g] = norms[g] / (tau * sets.weight[g])
        if change <= tolerance or (done >= least and hopeless(change, last_change, tolerance, most - done)):
            return
        last_change = change
