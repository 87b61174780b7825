"""A run's gradients on every column that could matter, without multiplying all of X by every residual.

Scaled by alpha, a run's residuals lie close to the segments between a few of them, the nodes. A column's
gradient is then at most its largest at the nodes, plus its norm times the residual's distance from the
segment. That is a proof, so only the columns that it fails to clear need exact products.
"""

from typing import NamedTuple

import numpy as np

from soslasso.data.stack import Stack
from soslasso.linalg.gram import products
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel, unsigned
from soslasso.solvers import heuristics
from soslasso.solvers.inner import Attempt
from soslasso.solvers.terms import Term


class Gradients(NamedTuple):
    """`Z` has every row's gradients on the columns `ids`; no other column violates anything.

    `at_nodes` has the gradients of the rows `nodes` on all the columns.
    """

    ids: Ints
    Z: Floats
    nodes: Ints
    at_nodes: Floats


@kernel
def _stray(rows: Floats, a: int, b: int, inverse_weight: Floats, edges: Ints) -> float:
    """The farthest that any block of a row between a and b lies from the segment that joins those two."""
    worst = 0.0
    for k in range(a + 1, b):
        for block in range(len(edges) - 1):
            along = length = square = 0.0
            for i in range(unsigned(edges[block]), unsigned(edges[block + 1])):
                step = rows[b, i] - rows[a, i]
                along += (rows[k, i] - rows[a, i]) * step * inverse_weight[i]
                length += step * step * inverse_weight[i]
            t = min(max(along / length, 0.0), 1.0) if length > 0 else 0.0
            for i in range(unsigned(edges[block]), unsigned(edges[block + 1])):
                square += (rows[k, i] - rows[a, i] - t * (rows[b, i] - rows[a, i])) ** 2 * inverse_weight[i]
            worst = square if not square <= worst else worst
    return np.sqrt(worst)


@kernel
def _choose_nodes(rows: Floats, inverse_weight: Floats, edges: Ints, allowed: float) -> tuple[Ints, float]:
    nodes, count = np.zeros(len(rows), np.int64), 1
    worst, span = 0.0, heuristics.FIRST_SEGMENT
    while nodes[count - 1] < len(rows) - 1:
        a = nodes[count - 1]
        b = min(a + span, len(rows) - 1)
        stray = _stray(rows, a, b, inverse_weight, edges)
        if stray <= allowed or b == a + 1:
            nodes[count] = b
            count += 1
            worst = max(worst, stray)
            if stray < 0.5 * allowed:
                span += span // 2 + 1
        else:
            span = max((b - a) * 2 // 3, 1)
    return nodes[:count], worst


def exact_products(stack: Stack, ids: Ints, vectors: Floats) -> Floats:
    """Those of `vectors`, one to a row, with copies of these columns."""
    return products(stack.columns(ids), ids.searchsorted(stack.column_edges), stack.row_edges, vectors)


def gradients(term: Term, attempt: Attempt, needed: Ints, alphas: Floats, duals: Floats) -> Gradients:
    """The products of `duals` with the columns in use or `needed`, and any that may violate their constraints."""
    regression, stack = attempt.working.regression, attempt.working.regression.stack
    nodes, stray = np.arange(len(alphas)), 0.0
    if stack.entries * len(alphas) <= heuristics.CHEAP_PRODUCT:
        Z = stack.correlate(duals)
        return Gradients(np.arange(stack.n_columns), Z, nodes, Z)
    scale = alphas[:, None] ** (-1 / term.entry_power)
    if len(alphas) > 2 and not term.ridge:
        allowed = heuristics.MOST_STRAY * term.typical_threshold
        nodes, stray = _choose_nodes(duals * scale, 1 / regression.response.weight, stack.row_edges, allowed)
    at_nodes = stack.correlate(duals[nodes])
    suspect = term.levels(term.largest_outward(at_nodes, scale[nodes, 0]) + stray * term.norm, 1.0) > 1 - 1e-12
    suspect[needed] = suspect[attempt.working.ids[attempt.coef.any(axis=0)]] = True
    ids = suspect.nonzero()[0]
    if len(nodes) == len(alphas):
        Z = at_nodes.take(ids, axis=1)
    elif stack.uncopied_entries(ids) <= heuristics.MOST_COPIED:
        Z = exact_products(stack, ids, duals)
    else:
        Z = stack.correlate(duals).take(ids, axis=1)
    return Gradients(ids, Z, nodes, at_nodes)
