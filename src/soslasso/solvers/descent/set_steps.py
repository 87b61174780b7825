"""Block coordinate descent for sets that share no column. `price` is tau c.

Each step heads for the set's minimum as if its columns were orthogonal, which needs only its multiplier. That
is exact where each column is in another task or output, as in `MultiTaskLasso`. Otherwise it may be shortened.
"""

import numpy as np

from soslasso.data.stack import Stack
from soslasso.linalg.columns import Columns, add_combination, add_weighted, fill_dots
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import inline_kernel, inner_kernel, unsigned
from soslasso.solvers.descent.sweeps import Rule, Surrogate, excess, follow
from soslasso.solvers.terms import SetTerm

BY_COLUMNS, BY_SETS, BY_ORTHOGONAL_SETS = 0, 1, 2


def best_stepping(stack: Stack, term: SetTerm, blocks: Ints) -> int:
    """Whether to sweep by columns or by sets. `blocks` has each column's."""
    sets = term.sets
    if not term.disjoint:
        return BY_COLUMNS
    if len(stack.blocks) == 1:  # in a wide group lasso, sets disturb one another more than their own columns do
        return BY_SETS if term.ratio == 0 and stack.n_rows < stack.n_columns and not stack.sparse else BY_COLUMNS
    rising = np.diff(blocks[sets.members], prepend=-1) > 0
    rising[sets.indptr[:-1]] = True
    return BY_ORTHOGONAL_SETS if rising.all() else BY_COLUMNS


@inline_kernel
def _multiplier(curves: Floats, own: Ints, pull: Floats, price: float, eta: float) -> float:
    """The eta >= 0 that brings ||pull / (1 + curve eta)|| down to `price`, by Newton's method on its reciprocal."""
    for _ in range(30):
        square = fall = 0.0
        for at in range(len(own)):
            curve = curves[unsigned(own[at])]
            inverse = 1 / (1 + curve * eta)
            square += (pull[at] * inverse) ** 2
            fall += (pull[at] * inverse) ** 2 * inverse * curve
        over = np.sqrt(square) / price - 1
        if square == 0 or (eta == 0 and over <= 0):
            return 0.0
        eta = max(eta + over * square / fall, 0.0)
        if abs(over) < 1e-8:
            break
    return eta


@inline_kernel
def _descend(columns: Columns, surrogate: Surrogate, own: Ints, step: Floats, slope: float, image: Floats) -> float:
    """Move the residual by as much of `step` as this slope pays for, and return that share. `image` is zeros."""
    curve, diagonal, residual = 0.0, surrogate.diagonal, surrogate.residual
    add_combination(columns, own, step, image)
    for i in range(len(image)):
        curve += image[i] * image[i] * diagonal[i]
    length = slope / curve if slope < curve else 1.0
    for i in range(len(image)):
        residual[i] -= length * image[i] * diagonal[i]
        image[i] = 0.0
    return length


@inner_kernel
def step_sets(
    columns: Columns, surrogate: Surrogate, rule: Rule, sets: Memberships, tau: float, w: Floats, eta: Floats,
    entering: bool, orthogonal: bool, is_smooth: bool, z: Floats, step: Floats, image: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Step each set in turn; only the active ones unless `entering`. The last three arrays are scratch.

    `is_smooth` says that no column has an L1 term or a bound.
    Return the most that a constraint was missed by, and the sum of the steps' squared lengths.
    """
    worst, change, curves = 0.0, 0.0, surrogate.curve
    for g in range(len(eta)):
        if eta[g] == 0 and not entering:
            continue
        own, price, square = sets.members[sets.indptr[g] : sets.indptr[g + 1]], tau * sets.weight[g], 0.0
        fill_dots(columns, own, surrogate.residual, z)
        common, pull, is_even = curves[own[0]], 0.0, True
        for at in range(len(own)):
            j = unsigned(own[at])
            own_z = z[at] + surrogate.fall[unsigned(surrogate.block[j])] * surrogate.mass[j] if curves[j] > 0 else 0.0
            excess_z, target = own_z, own_z + curves[j] * w[j]
            if not is_smooth:
                excess_z, target = excess(rule, own[at], excess_z), excess(rule, own[at], target)
            z[at], step[at] = own_z, target
            square, pull = square + excess_z * excess_z, pull + target * target
            is_even &= curves[j] == common
        miss = np.sqrt(square) / price - 1
        worst = max(worst, abs(miss) if eta[g] > 0 else miss)
        if eta[g] == 0 and miss <= 0:
            continue
        if is_even and common > 0:
            best = max(np.sqrt(pull) / price - 1, 0.0) / common
        else:
            best = _multiplier(curves, own, step, price, eta[g])
        shrink = best / (1 + common * best)

        slope = before = after = growth = moved = square = 0.0
        for at in range(len(own)):
            j = unsigned(own[at])
            target = step[at] * (shrink if is_even else best / (1 + curves[j] * best))
            step[at] = target - w[j]
            slope += z[at] * step[at]
            moved += curves[j] * step[at] ** 2
            before += w[j] ** 2
            after += target**2
            growth += step[at] * (target + w[j])
        change += moved
        length = 1.0
        if moved > 0 and not orthogonal:  # the slope is at least `moved`, which stands in when rounding hides it
            slope -= price * growth / (np.sqrt(after) + np.sqrt(before))
            length = _descend(columns, surrogate, own, step, max(slope, moved), image)
        for at, j in enumerate(own):
            if orthogonal and step[at] != 0:
                add_weighted(columns, j, -step[at], surrogate.diagonal, surrogate.residual)
            follow(surrogate, j, length * step[at])
            w[j] += length * step[at]
            square += w[j] ** 2
        eta[g] = np.sqrt(square) / price
    return worst, change
