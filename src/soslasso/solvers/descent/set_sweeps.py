"""Coordinate descent on the coefficients and the sets' multipliers together.

Every move lowers  loss + l1 ||w||_1 + sum_j w_j^2 / (2 zeta_j) + sum_g (tau c_g)^2 eta_g / 2,
whose least value over eta is SOS's objective. `price` is tau c.
"""

import numpy as np

from soslasso.linalg.columns import Columns, add_weighted, clear, dot
from soslasso.penalties.latent import Memberships, cover, split_norms
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inner_kernel, kernel, spliced_kernel
from soslasso.solvers.descent.extrapolation import hopeless, remember
from soslasso.solvers.descent.set_steps import BY_COLUMNS, BY_ORTHOGONAL_SETS, step_sets
from soslasso.solvers.descent.sweeps import Rule, Surrogate, excess, follow, gradient, sweep
from soslasso.solvers.heuristics import ENTERING_SHARE, LEAP_ROUNDS, LEEWAY_ALONE, LEEWAY_SHARE
from soslasso.solvers.terms.base import LOWER, UPPER, WEIGHT


@inner_kernel
def _step_set(
    columns: Columns, surrogate: Surrogate, rule: Rule, own: Ints, price: float, w: Floats, eta: float,
    direction: Floats, image: Floats,
) -> float:  # fmt: skip
    """Rescale one set's share of w or, if it has none, start one along the gradient. Return eta's rise."""
    zeta = rule.zeta
    slope = square = curve = entries = 0.0
    for j in own:
        direction[j] = 0.0
        if w[j] != 0 or eta == 0:
            z = gradient(columns, surrogate, j)
            direction[j] = w[j] * (eta / max(zeta[j], eta)) if eta > 0 else excess(rule, j, z)
            slope += z * direction[j] - rule.a[j] * abs(direction[j])
            square += direction[j] ** 2
    if eta > 0:
        slope -= 0.5 * (square / eta + eta * price**2)
    else:
        slope -= price * np.sqrt(square)
        if slope <= 0:
            return 0.0
    for j in own:
        if direction[j] != 0:
            add_weighted(columns, j, direction[j], surrogate.diagonal, image)
            entries += columns.size[j]
    whole = 4 * entries > len(image)  # else going through its columns again beats a pass over the rows
    if whole:
        for i in range(len(image)):
            curve += image[i] * image[i] / surrogate.diagonal[i]
    else:
        for j in own:
            curve += direction[j] * dot(columns, j, image)
    length = -1.0 if slope < 0 else 0.0  # -1 empties the set
    if curve > 0:
        length = max(slope / curve, -1.0)
    if whole:
        for i in range(len(image)):
            surrogate.residual[i] -= length * image[i]
            image[i] = 0.0
    rise = length * (eta if eta > 0 else np.sqrt(square) / price)
    for j in own:
        zeta[j] = max(zeta[j] + rise, 0.0)
        if direction[j] != 0:
            w[j] += length * direction[j]
            follow(surrogate, j, length * direction[j])
            if not whole:
                add_weighted(columns, j, -length * direction[j], surrogate.diagonal, surrogate.residual)
                clear(columns, j, image)
    return rise


@inner_kernel
def _misses(
    surrogate: Surrogate, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats, z: Floats, out: Floats
) -> None:
    """How far each set's constraint is from equality (row 0), and how firmly the loss holds its share (row 1)."""
    for g in range(len(eta)):
        square = firmness = 0.0
        for j in sets.members[sets.indptr[g] : sets.indptr[g + 1]]:
            term = (w[j] / rule.zeta[j] if rule.zeta[j] > 0 else excess(rule, j, z[j])) ** 2
            square += term
            firmness += term * surrogate.curve[j]
        out[0, g] = np.sqrt(square) / (tau * sets.weight[g]) - 1
        out[1, g] = eta[g] * firmness / square if square > 0 else 0.0


@kernel
def _cover(sets: Memberships, eta: Floats, rule: Rule) -> None:
    zeta = cover(sets, eta, len(rule.zeta))
    for j in range(len(zeta)):
        rule.zeta[j] = zeta[j] if rule.traits[WEIGHT, j] > 0 else np.inf


@spliced_kernel
def _round(
    columns: Columns, surrogate: Surrogate, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats,
    value: float, looking: bool, single: bool, z: Floats, direction: Floats, image: Floats,
) -> float:  # fmt: skip
    """Sweep the columns with eta fixed, and then move eta. Return the error."""
    misses = np.empty((2, len(eta)))
    _cover(sets, eta, rule)
    change = sweep(columns, surrogate, rule, w, z, looking)
    _misses(surrogate, rule, sets, tau, w, eta, z, misses)
    worst, error, recount = 0.0, change / value, False
    for g in range(len(eta)):
        worst = max(worst, misses[0, g] if eta[g] == 0 and looking else 0.0)
        error = max(error, abs(misses[0, g]) if eta[g] > 0 else worst)
    # Rescaling eta, below, moves a firmly held share fast enough. The others need a step of their own.
    leeway = LEEWAY_ALONE if single else LEEWAY_SHARE * error
    for g in range(len(eta)):
        loosely_held = eta[g] > 0 and abs(misses[0, g]) > leeway and misses[1, g] < 1
        entering = eta[g] == 0 and misses[0, g] > ENTERING_SHARE * worst > 0
        if loosely_held or entering:
            own = sets.members[sets.indptr[g] : sets.indptr[g + 1]]
            rise = _step_set(columns, surrogate, rule, own, tau * sets.weight[g], w, eta[g], direction, image)
            eta[g] += rise
            recount |= eta[g] == 0 and rise < 0
    if recount:  # clear what rounding left in the sets that emptied
        _cover(sets, eta, rule)
        sweep(columns, surrogate, rule, w, z, not recount)
    norms = split_norms(sets, w, eta)
    for g in range(len(eta)):
        eta[g] = norms[g] / (tau * sets.weight[g])
    return error


@kernel
def sweep_sets(
    columns: Columns, surrogate: Surrogate, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats,
    accuracy: float, value: float, most: int, entering: bool, stepping: int,
) -> bool:  # fmt: skip
    """Up to `most` rounds. Return whether the constraints came within `accuracy`; give up early if they will not."""
    p, last_error, last_look = len(w), np.inf, False
    diagonal, block, mass, curve, inverse_total, residual, fall = surrogate
    z, direction, image, loose = np.zeros(p), np.empty(p), np.zeros(len(residual)), np.zeros(p)
    past = np.empty((LEAP_ROUNDS, p + len(eta)))
    is_smooth, any_loose = p > 0, False
    for j in range(p):
        loose[j] = curve[j] if rule.traits[WEIGHT, j] == 0 else 0.0
        any_loose |= loose[j] > 0
        is_smooth &= rule.a[j] == 0 and rule.traits[LOWER, j] != 0 and rule.traits[UPPER, j] != 0
    in_no_set = Surrogate(diagonal, block, mass, loose, inverse_total, residual, fall)
    for done in range(1, most + 1):
        looking = entering and (done % LEAP_ROUNDS == 1 or last_look)
        if stepping != BY_COLUMNS:
            exact = stepping == BY_ORTHOGONAL_SETS
            error, change = step_sets(
                columns, surrogate, rule, sets, tau, w, eta, looking, exact, is_smooth, z, direction, image
            )
            if any_loose:
                change += sweep(columns, in_no_set, rule, w, z, looking)
            error = max(error, change / value)
        else:
            error = _round(columns, surrogate, rule, sets, tau, w, eta, value, looking, most == 1, z, direction, image)
        last_look = error <= accuracy
        if last_look and (looking or not entering):
            return True
        if remember(columns, surrogate, rule, sets, tau, w, eta, past, done):
            if done > 2 * LEAP_ROUNDS and hopeless(error, last_error, accuracy, (most - done) // LEAP_ROUNDS + 1):
                break
            last_error = error
    return False
