"""The latent overlapping-set norm, through one multiplier for each set.

With zeta_j the sum of eta_g over the sets that hold j, Omega(w) is the least value over eta >= 0 of
sum_j w_j^2 / (2 zeta_j) + sum_g c_g^2 eta_g / 2, and set g's share of w is eta_g w / zeta.
"""

from typing import NamedTuple

import numpy as np

from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel, unsigned

_TOLERANCE = 1e-12  # of the duality gap, relative
_SWEEPS = 10  # between Newton steps
_ROUNDS = 500
_LARGEST_NEWTON = 3000  # sets


class Memberships(NamedTuple):
    """Set g holds members[indptr[g]:indptr[g + 1]], has weight c_g, and is number[g] among the user's."""

    indptr: Ints
    members: Ints
    weight: Floats
    number: Ints


NO_SETS = Memberships(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))


@kernel
def restrict(sets: Memberships, place: Ints) -> Memberships:
    """Renumber member j as place[j], leaving out those placed below 0, and sets that become empty."""
    indptr, members, weight, number = sets
    size = 0
    for j in members:
        size += place[j] >= 0
    kept, ends = np.empty(size + 1, np.int64), np.zeros(len(weight) + 1, np.int64)
    weights, numbers = np.empty(len(weight)), np.empty(len(weight), np.int64)
    size = count = 0
    for g in range(len(weight)):
        for at in range(unsigned(indptr[g]), unsigned(indptr[g + 1])):
            kept[size] = place[unsigned(members[at])]
            size += kept[size] >= 0
        if size > ends[count]:
            ends[count + 1], weights[count], numbers[count] = size, weight[g], number[g]
            count += 1
    return Memberships(ends[: count + 1], kept[:size], weights[:count], numbers[:count])


def restricted(sets: Memberships, ids: Ints, n_features: int) -> Memberships:
    """The sets within these features, which are renumbered in order."""
    place = np.full(n_features, -1)
    place[ids] = np.arange(len(ids))
    return restrict(sets, place)


@kernel
def cover(sets: Memberships, eta: Floats, n_features: int) -> Floats:
    """zeta."""
    zeta = np.zeros(n_features)
    for g in range(len(eta)):
        if eta[g] > 0:
            for at in range(sets.indptr[g], sets.indptr[g + 1]):
                zeta[sets.members[at]] += eta[g]
    return zeta


@kernel
def _sweep(sets: Memberships, target: Floats, floor: Floats, eta: Floats) -> None:
    """Minimise over each multiplier in turn."""
    zeta = cover(sets, eta, len(target))
    for g in range(len(eta)):
        own, c = sets.members[sets.indptr[g] : sets.indptr[g + 1]], sets.weight[g]
        least = 0.0
        for j in own:
            zeta[j] = max(zeta[j] - eta[g], 0.0)
            least = max(least, target[j] / c - zeta[j] - floor[j])
        # 1 / ||target / (floor + zeta)|| is concave in eta_g, so Newton's method on it is safe.
        eta[g] = max(eta[g], least)
        for _ in range(50):
            square = cube = 0.0
            for j in own:
                inverse = 1.0 / (floor[j] + zeta[j] + eta[g])
                square += (target[j] * inverse) ** 2
                cube += (target[j] * inverse) ** 2 * inverse
            excess = np.sqrt(square) / c - 1.0
            if eta[g] == 0 and excess <= 0:
                break
            eta[g] = max(eta[g] + excess * square / cube, least)
            if abs(excess) < 1e-4:
                break
        for j in own:
            zeta[j] += eta[g]


@kernel
def _settled(sets: Memberships, target: Floats, floor: Floats, eta: Floats) -> bool:
    """Sweep a few times. Return whether the duality gap closed."""
    s, over = np.empty(len(target)), np.empty(len(target))
    for _ in range(_SWEEPS):
        _sweep(sets, target, floor, eta)
        zeta, above, below = cover(sets, eta, len(target)), 0.0, 0.0
        for j in range(len(s)):
            s[j], over[j] = target[j] / (floor[j] + zeta[j]), 1.0
        for g in range(len(eta)):
            own, square = sets.members[sets.indptr[g] : sets.indptr[g + 1]], 0.0
            for j in own:
                square += s[j] ** 2
            above += sets.weight[g] * eta[g] * np.sqrt(square)
            for j in own:
                over[j] = max(over[j], np.sqrt(square) / sets.weight[g])
        for j in range(len(s)):
            above += 0.5 * floor[j] * s[j] ** 2
            below += s[j] / over[j] * (target[j] - 0.5 * floor[j] * s[j] / over[j])
        if above - below <= _TOLERANCE * above:
            return True
    return False


def _newton_step(sets: Memberships, target: Floats, floor: Floats, eta: Floats) -> None:
    """Sweeps crawl where sets nearly coincide. This moves weight between them at once."""
    from scipy import linalg, optimize, sparse

    active = eta.nonzero()[0]
    holds = sparse.csr_array((np.ones(len(sets.members)), sets.members, sets.indptr), (len(eta), len(target)))[active]
    start, prices = eta[active], sets.weight[active] ** 2
    depth = floor + start @ holds
    hessian = 2 * ((holds * (target / depth) ** 2 / depth) @ holds.T).toarray()
    scale = np.maximum(hessian.diagonal(), 1e-300) ** -0.5
    R = linalg.cholesky(hessian * np.outer(scale, scale) + 1e-12 * np.eye(len(active)))
    pull = linalg.solve_triangular(R, scale * (holds @ (target / depth) ** 2 - prices), trans="T")
    step = scale * optimize.nnls(R, R @ (start / scale) + pull, maxiter=50 * len(active))[0] - start
    for length in 0.5 ** np.arange(30):
        # The change in the objective, in a form that does not cancel. Sweeps mend a feature left nearly bare.
        rise = length * step @ holds
        new_depth = np.maximum(depth + rise, 0.5 * target / sets.weight.max())
        if length * prices @ step <= (target**2 * rise / depth / new_depth).sum():
            eta[active] = np.maximum(start + length * step, 0.0)
            return


def multipliers(sets: Memberships, target: Floats, floor: Floats, start: Floats | None = None) -> Floats:
    """The eta >= 0 that minimises sum_j target_j^2 / (floor_j + zeta_j) + sum_g c_g^2 eta_g."""
    held = np.zeros(len(target), bool)
    held[sets.members] = True
    nonzero = (held & (target != 0)).nonzero()[0]
    near = restricted(sets._replace(number=np.arange(len(sets.weight))), nonzero, len(target))
    own = np.zeros(len(near.weight)) if start is None else start[near.number]
    target, floor = np.abs(target[nonzero]), floor[nonzero]
    for left in range(_ROUNDS, -1, -1):
        if _settled(near, target, floor, own) or not left:
            break
        if 0 < np.count_nonzero(own) <= _LARGEST_NEWTON:
            _newton_step(near, target, floor, own)
    eta = np.zeros(len(sets.weight))
    eta[near.number] = own
    return eta


@kernel
def split_norms(sets: Memberships, w: Floats, eta: Floats) -> Floats:
    """The norm of each set's share of w."""
    zeta, norms = cover(sets, eta, len(w)), np.zeros(len(eta))
    for g in range(len(eta)):
        if eta[g] > 0:
            square = 0.0
            for j in sets.members[sets.indptr[g] : sets.indptr[g + 1]]:
                square += (w[j] * (eta[g] / zeta[j])) ** 2
            norms[g] = np.sqrt(square)
    return norms


def best_split_norms(sets: Memberships, w: Floats) -> Floats:
    """Those norms for the split that gives Omega(w)."""
    return split_norms(sets, w, multipliers(sets, w, np.zeros(len(w))))


def shrink(
    sets: Memberships, v: Floats, l1: Floats, tau: float, metric: Floats, start: Floats | None = None
) -> tuple[Floats, Floats]:
    """The u that minimises sum (u - v)^2 / (2 metric) + l1 . abs(u) + tau Omega(u), and its multipliers.

    Features in no set are only soft-thresholded.
    """
    soft = np.sign(v) * np.maximum(np.abs(v) - l1 * metric, 0.0)
    eta = multipliers(sets._replace(weight=tau * sets.weight), soft, metric, start)
    zeta, held = cover(sets, eta, len(v)), sets.members
    soft[held] *= zeta[held] / (zeta[held] + metric[held])
    return soft + 0.0, eta
