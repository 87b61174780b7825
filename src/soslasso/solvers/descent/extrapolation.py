"""Leaps ahead of coordinate descent, from the last few rounds. A leap is kept only if it descends."""

import numpy as np

from soslasso.linalg.cholesky import append, backward, forward
from soslasso.linalg.columns import Columns, add_weighted
from soslasso.penalties.latent import Memberships, cover
from soslasso.runtime.arrays import Floats
from soslasso.runtime.callbacks import call
from soslasso.runtime.compiling import inner_kernel, kernel, spliced_kernel, variable
from soslasso.solvers.descent.sweeps import Rule, Surrogate, follow
from soslasso.solvers.heuristics import LEAP_ROUNDS, LONGEST_LEAP
from soslasso.solvers.terms.base import WEIGHT
from soslasso.solvers.terms.separable import within_bounds


@kernel
def descending_penalty(rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats) -> float:
    """The separable penalty and, if there are sets, the bound on theirs that the multipliers give."""
    zeta, total = cover(sets, eta, len(w)), 0.0
    for j in range(len(w)):
        if w[j] != 0 and rule.traits[WEIGHT, j] > 0:
            total += call(rule.value, (abs(w[j]), rule.a[j], rule.shape))
            if tau > 0:
                total += 0.5 * w[j] * (w[j] / zeta[j])
    for g in range(len(eta)):
        total += 0.5 * eta[g] * (tau * sets.weight[g]) ** 2
    return total


@inner_kernel
def _surrogate_loss(surrogate: Surrogate) -> float:
    total = 0.0
    for i in range(len(surrogate.residual)):
        total += surrogate.residual[i] ** 2 / surrogate.diagonal[i]
    for b in range(len(surrogate.fall)):
        if surrogate.fall[b] != 0:
            total -= surrogate.fall[b] ** 2 / surrogate.inverse_total[b]
    return 0.5 * total


@kernel
def _anderson(past: Floats, curve: Floats) -> Floats:
    """The weights, summing to 1, under which the rounds' moves cancel best."""
    k = len(past) - 1
    G, R = np.empty((k, k)), np.empty((k, k))
    ridge, ones, mix = np.empty(k), np.empty((1, k)), np.empty(k)
    for a in range(k):
        for b in range(a + 1):
            total = 0.0
            for j in range(len(curve)):
                total += curve[j] * (past[a + 1, j] - past[a, j]) * (past[b + 1, j] - past[b, j])
            G[a, b] = G[b, a] = total
        ridge[a], ones[0, a] = 1e-10 * G[a, a], 1.0
    append(R, G, ridge, np.arange(k), variable(0), k)
    forward(R, k, ones)
    backward(R, k, ones[0], mix)
    total = 0.0
    for a in range(k):
        total += mix[a]
    for a in range(k):
        mix[a] /= total
    return mix


@kernel
def _leap(
    columns: Columns, surrogate: Surrogate, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats,
    target: Floats,
) -> bool:  # fmt: skip
    """Go to `target`, which holds w and then eta, as far as signs and bounds allow, if that is lower."""
    diagonal, block, mass, curve, inverse_total, _, _ = surrogate
    p, residual, fall = len(w), surrogate.residual.copy(), surrogate.fall.copy()
    trial = Surrogate(diagonal, block, mass, curve, inverse_total, residual, fall)
    for g in range(len(eta)):
        target[p + g] = max(target[p + g], 0.1 * eta[g]) if eta[g] > 0 else 0.0
    for j in range(p):
        if w[j] == 0 or (target[j] * w[j] < 0 and rule.a[j] > 0):
            target[j] = 0.0
        target[j] = within_bounds(rule.traits, j, target[j]) if curve[j] else w[j]
        if target[j] != w[j]:
            add_weighted(columns, j, w[j] - target[j], diagonal, residual)
            follow(trial, j, target[j] - w[j])
    now = _surrogate_loss(surrogate) + descending_penalty(rule, sets, tau, w, eta)
    then = _surrogate_loss(trial) + descending_penalty(rule, sets, tau, target[:p], target[p:])
    if not then <= now * (1 + 1e-15):
        return False
    for old, new in ((w, target), (eta, target[p:]), (surrogate.residual, residual), (surrogate.fall, fall)):
        for at in range(len(old)):
            old[at] = new[at]
    return True


@spliced_kernel
def remember(
    columns: Columns, surrogate: Surrogate, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats,
    past: Floats, done: int,
) -> bool:  # fmt: skip
    """Note round number `done` in `past`. Once that is full, try to leap, and return True."""
    p, size = len(w), past.shape[1]
    for at in range(size):
        past[(done - 1) % LEAP_ROUNDS, at] = w[at] if at < p else eta[at - p]
    if done % LEAP_ROUNDS:
        return False
    mix, target = _anderson(past, surrogate.curve), np.zeros(size)
    for a in range(len(mix)):
        for at in range(size):
            target[at] += mix[a] * past[a + 1, at]
    # Near a saddle that mix leads back uphill. Then go on the way the rounds were going.
    stride = 0.0
    while _leap(columns, surrogate, rule, sets, tau, w, eta, target) == (stride > 0) and stride < LONGEST_LEAP:
        stride = max(2 * stride, 2.0)
        for at in range(size):
            target[at] = past[-1, at] + stride * (past[-1, at] - past[-3, at])
    return True


@inner_kernel
def hopeless(error: float, last_error: float, tolerance: float, chances: int) -> bool:
    """Whether, falling as it just did, the error would not reach the tolerance in this many more chances."""
    return not error * (error / last_error) ** float(chances) <= tolerance
