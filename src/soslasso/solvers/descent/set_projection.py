"""The dual point for sets that share no column, by conjugate gradients. `set_dual` says why it is projected."""

import numpy as np

from soslasso.linalg.columns import Columns, add_combination, fill_dots, weighted_moments
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel, spliced_kernel, unsigned
from soslasso.solvers import heuristics
from soslasso.solvers.descent.sweeps import Surrogate, curved


@kernel
def project(
    columns: Columns, surrogate: Surrogate, sets: Memberships, edges: Ints, s: Floats, rest: Floats, allowed: Floats,
    dual: Floats,
) -> None:  # fmt: skip
    """Move `dual` as little as lowers each set's gradient along s by `rest`, to within `allowed`.

    s has length 1 in each set that is to be moved, and is 0 elsewhere. The blocks start at the rows `edges`.
    """
    n, n_sets = len(dual), len(rest)
    owner, which, firmness = np.empty(len(s), np.int64), np.empty(len(s), np.int64), np.zeros(n_sets)
    count = entries = n_moved = 0
    for g in range(n_sets):
        for j in sets.members[sets.indptr[g] : sets.indptr[g + 1]]:
            owner[j] = g
            firmness[g] += s[j] ** 2 * surrogate.curve[j]
        n_moved += firmness[g] > 0
    for j in range(len(s)):
        if s[j] != 0:
            which[count], owner[count], s[count] = j, owner[j], s[j]
            count += 1
            entries += columns.size[j] + heuristics.COLUMN_COST
    if n_moved * n < heuristics.MERGED_SHARE * entries:
        columns = _merged(columns, which[:count], owner, s, firmness, n_moved, n)
        count = n_moved
        for at in range(count):
            firmness[owner[at]] = weighted_moments(columns, at, surrogate.diagonal)[1]
    own = which[:count]

    way, image, amounts = np.zeros(n_sets), np.empty(n_sets), np.empty(count)
    change, lowered, size = np.empty(n), np.empty(n), np.inf
    for _ in range(heuristics.MOST_PROJECTION_STEPS):
        before, size, is_met = size, 0.0, True
        for g in range(n_sets):
            image[g] = rest[g] / firmness[g] if firmness[g] > 0 else 0.0
            size += rest[g] * image[g]
            is_met &= abs(rest[g]) <= allowed[g]
        if is_met:
            return
        for g in range(n_sets):
            way[g] = image[g] + size / before * way[g]
            image[g] = 0.0
        for at in range(count):
            amounts[at] = s[at] * way[unsigned(owner[at])]
        for i in range(n):
            change[i] = 0.0
        add_combination(columns, own, amounts, change)
        curved(surrogate, edges, change, lowered)
        fill_dots(columns, own, lowered, amounts)
        bend = 0.0
        for at in range(count):
            image[unsigned(owner[at])] += s[at] * amounts[at]
        for g in range(n_sets):
            bend += way[g] * image[g]
        if not bend > 0:
            return
        for g in range(n_sets):
            rest[g] -= size / bend * image[g]
        for i in range(n):
            dual[i] -= size / bend * lowered[i]


@spliced_kernel
def _merged(columns: Columns, which: Ints, owner: Ints, s: Floats, firmness: Floats, count: int, n: int) -> Columns:
    """One column for each of the `count` firm sets: its own, combined by s. The other arrays now describe those."""
    values, place = np.zeros(count * n), np.empty(len(firmness), np.int64)
    start, size, top = np.empty(count, np.int64), np.empty(count, np.int64), np.zeros(count, np.int64)
    at = 0
    for g in range(len(firmness)):
        place[g] = min(at, count - 1)
        at += firmness[g] > 0
    first = 0
    for stop in range(1, len(which) + 1):
        if stop == len(which) or owner[stop] != owner[first]:
            add_combination(columns, which[first:stop], s[first:stop], values[place[owner[first]] * n :])
            first = stop
    for g in range(len(firmness)):
        if firmness[g] > 0:
            at = place[g]
            which[at], owner[at], s[at], start[at], size[at] = at, g, 1.0, at * n, n
    return Columns(values, columns.rows, start, size, top, size)
