"""Coordinate descent on the coefficients and the sets' multipliers together.

Every move lowers  loss + l1 ||w||_1 + sum_j w_j^2 / (2 zeta_j) + sum_g (tau c_g)^2 eta_g / 2,
whose least value over eta is SOS's objective. `price` is tau c.
"""

import numpy as np

from soslasso.design.columns import Columns, add_weighted, dot
from soslasso.penalties.latent import Memberships, cover, split_norms
from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import inline_kernel, kernel, lean_kernel
from soslasso.solvers.cholesky import append, backward, forward
from soslasso.solvers.sweeps import Model, Rule, follow, gradient, hopeless, sweep

_MEMORY = 6  # rounds to each extrapolation


@kernel
def variational(sets: Memberships, tau: float, table: Floats, l1: Floats, w: Floats, eta: Floats) -> float:
    """The penalty terms above."""
    zeta, total = cover(sets, eta, len(w)), 0.0
    for j in range(len(w)):
        if w[j] != 0 and table[0, j] > 0:
            total += l1[j] * abs(w[j]) + 0.5 * w[j] * (w[j] / zeta[j])
    for g in range(len(eta)):
        total += 0.5 * eta[g] * (tau * sets.weight[g]) ** 2
    return total


@inline_kernel
def _excess(rule: Rule, j: int, z: float) -> float:
    """The gradient, soft-thresholded, where the bounds let the coefficient follow it."""
    size = abs(z) - rule.a[j]
    return np.copysign(size, z) if size > 0 and rule.table[2 if z > 0 else 1, j] != 0 else 0.0


@lean_kernel
def _step_set(
    columns: Columns, model: Model, rule: Rule, own: Floats, price: float, w: Floats, eta: float,
    direction: Floats, image: Floats,
) -> float:  # fmt: skip
    """Rescale one set's share of w or, if it has none, start one along the gradient. Return eta's rise."""
    zeta = rule.zeta
    slope = square = curve = entries = 0.0
    for j in own:
        direction[j] = 0.0
        if w[j] != 0 or eta == 0:
            z = gradient(columns, model, j)
            direction[j] = w[j] * (eta / max(zeta[j], eta)) if eta > 0 else _excess(rule, j, z)
            slope += z * direction[j] - rule.a[j] * abs(direction[j])
            square += direction[j] ** 2
    slope -= 0.5 * (square / eta + eta * price**2) if eta > 0 else price * np.sqrt(square)
    if slope <= 0 and eta == 0:
        return 0.0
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
    rise = length * (eta if eta > 0 else np.sqrt(square) / price)
    for j in own:
        zeta[j] = max(zeta[j] + rise, 0.0)
        if direction[j] != 0:
            w[j] += length * direction[j]
            follow(model, j, length * direction[j])
            if not whole:
                add_weighted(columns, j, -length * direction[j], model.diagonal, model.residual)
                add_weighted(columns, j, -direction[j], model.diagonal, image)
    return rise


@lean_kernel
def _misses(
    model: Model, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats, z: Floats, out: Floats
) -> None:
    """How far each set's constraint is from equality (row 0), and how firmly the loss holds its share (row 1)."""
    for g in range(len(eta)):
        square = firmness = 0.0
        for j in sets.members[sets.indptr[g] : sets.indptr[g + 1]]:
            term = (w[j] / rule.zeta[j] if rule.zeta[j] > 0 else _excess(rule, j, z[j])) ** 2
            square, firmness = square + term, firmness + term * model.curve[j]
        out[0, g] = np.sqrt(square) / (tau * sets.weight[g]) - 1
        out[1, g] = eta[g] * firmness / square if square > 0 else 0.0


@lean_kernel
def _model_loss(model: Model, residual: Floats, fall: Floats) -> float:
    total = 0.0
    for i in range(len(residual)):
        total += residual[i] * residual[i] / model.diagonal[i]
    for b in range(len(fall)):
        total -= fall[b] ** 2 / model.inverse_total[b] if fall[b] != 0 else 0.0
    return 0.5 * total


@kernel
def _extrapolate(
    columns: Columns,
    model: Model,
    rule: Rule,
    sets: Memberships,
    tau: float,
    w: Floats,
    eta: Floats,
    past: Floats,
) -> None:
    """Anderson's method: go to the mix of the `past` rounds whose moves cancel best, if that is lower."""
    k, p = len(past) - 1, len(w)
    G, R, ridge, ones, mix = np.zeros((k, k)), np.empty((k, k)), np.empty(k), np.ones((1, k)), np.empty(k)
    for a in range(k):
        for b in range(a + 1):
            total = 0.0
            for j in range(p):
                total += model.curve[j] * (past[a + 1, j] - past[a, j]) * (past[b + 1, j] - past[b, j])
            G[a, b] = G[b, a] = total
        ridge[a] = 1e-10 * G[a, a]
    append(R, G, ridge, np.arange(k), np.int64(0), k)
    forward(R, k, ones)
    backward(R, k, ones[0], mix)
    mixed, total = np.zeros(past.shape[1]), 0.0
    for a in range(k):
        total += mix[a]
    for a in range(k):
        for at in range(len(mixed)):
            mixed[at] += mix[a] / total * past[a + 1, at]
    for g in range(len(eta)):
        mixed[p + g] = max(mixed[p + g], 0.1 * eta[g]) if eta[g] > 0 else 0.0
    trial = Model(
        model.diagonal, model.block, model.mass, model.curve, model.inverse_total, model.residual.copy(), model.fall.copy()
    )  # fmt: skip
    for j in range(p):
        crossed = mixed[j] * w[j] < 0 and (
            rule.a[j] > 0 or not rule.table[1, j] < mixed[j] < rule.table[2, j]
        )
        mixed[j] = w[j] if model.curve[j] == 0 else 0.0 if w[j] == 0 or crossed else mixed[j]
        if mixed[j] != w[j]:
            add_weighted(columns, j, w[j] - mixed[j], model.diagonal, trial.residual)
            follow(trial, j, mixed[j] - w[j])
    now = _model_loss(model, model.residual, model.fall) + variational(sets, tau, rule.table, rule.a, w, eta)
    then = _model_loss(model, trial.residual, trial.fall) + variational(
        sets, tau, rule.table, rule.a, mixed[:p], mixed[p:]
    )
    if then <= now * (1 + 1e-15):
        for target, source in (
            (w, mixed),
            (eta, mixed[p:]),
            (model.residual, trial.residual),
            (model.fall, trial.fall),
        ):
            for at in range(len(target)):
                target[at] = source[at]


@kernel
def _cover(sets: Memberships, eta: Floats, rule: Rule) -> None:
    zeta = cover(sets, eta, len(rule.zeta))
    for j in range(len(zeta)):
        rule.zeta[j] = zeta[j] if rule.table[0, j] > 0 else np.inf


@kernel
def sweep_sets(
    columns: Columns, model: Model, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats,
    accuracy: float, value: float, most: int, entering: bool,
) -> bool:  # fmt: skip
    """Up to `most` rounds. Return whether the constraints came within `accuracy`; give up early if they will not."""
    p, last_error = len(w), np.inf
    z, direction, image, misses = (
        np.zeros(p),
        np.empty(p),
        np.zeros(len(model.residual)),
        np.empty((2, len(eta))),
    )
    past = np.empty((_MEMORY if most > _MEMORY else 0, p + len(eta)))
    for done in range(1, most + 1):
        looking = entering and done % _MEMORY == 1
        _cover(sets, eta, rule)
        change = sweep(columns, model, rule, w, z, looking)
        _misses(model, rule, sets, tau, w, eta, z, misses)
        worst, error, recount = 0.0, change / value, False
        for g in range(len(eta)):
            worst = max(worst, misses[0, g] if eta[g] == 0 and looking else 0.0)
            error = max(error, abs(misses[0, g]) if eta[g] > 0 else worst)
        # Rescaling eta, below, moves a firmly held share fast enough. The others need a step of their own.
        leeway = 0.3 if most == 1 else 0.02 * error
        for g in range(len(eta)):
            if (
                abs(misses[0, g]) > leeway and misses[1, g] < 1
                if eta[g] > 0
                else misses[0, g] > 0.05 * worst > 0
            ):
                own = sets.members[sets.indptr[g] : sets.indptr[g + 1]]
                rise = _step_set(columns, model, rule, own, tau * sets.weight[g], w, eta[g], direction, image)
                eta[g] += rise
                recount |= eta[g] == 0 and rise < 0
        if recount:  # clear what rounding left in the sets that emptied
            _cover(sets, eta, rule)
            sweep(columns, model, rule, w, z, not recount)
        norms = split_norms(sets, w, eta)
        for g in range(len(eta)):
            eta[g] = norms[g] / (tau * sets.weight[g])
        if error <= accuracy:
            return True
        for at in range(past.shape[1] if len(past) else 0):
            past[(done - 1) % _MEMORY, at] = w[at] if at < p else eta[at - p]
        if done % _MEMORY == 0 and len(past):
            _extrapolate(columns, model, rule, sets, tau, w, eta, past)
            if done > 2 * _MEMORY and hopeless(error, last_error, accuracy, (most - done) // _MEMORY + 1):
                break
            last_error = error
    return False
