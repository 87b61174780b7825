"""A better dual point for set penalties.

The residual misses the active sets' constraints by as much as the coefficients miss the optimum, and
rescaling it leaves a gap of that order. The nearest point that meets them leaves a gap of its square.
"""

import itertools

import numpy as np
from scipy.linalg import lapack

from soslasso.data.stack import Stack
from soslasso.linalg.columns import Columns, add
from soslasso.losses.evaluate import Derivatives
from soslasso.penalties.latent import Memberships
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel
from soslasso.solvers import heuristics
from soslasso.solvers.inner import Working
from soslasso.solvers.newton_system import add_within
from soslasso.solvers.terms import SetTerm


@kernel
def _normals(columns: Columns, sets: Memberships, active: Ints, s: Floats, free: Ints, out: Floats) -> Floats:
    """Add to `out` the normal of each active set's constraint, and then the free columns. Return ||s_g||."""
    norms = np.zeros(len(active))
    for at, g in enumerate(active):
        for j in sets.members[sets.indptr[g] : sets.indptr[g + 1]]:
            if s[j] != 0:
                add(columns, j, s[j], out[at])
                norms[at] += s[j] ** 2
        norms[at] = np.sqrt(norms[at])
    for at, j in enumerate(free):
        add(columns, j, 1.0, out[len(active) + at])
    return norms


def _gram(normals: Floats, stack: Stack) -> Floats:
    """With several tasks, each is often in few of the constraints."""
    if len(stack.designs) == 1 or normals.size * len(normals) < heuristics.CALL_COST * len(stack.designs):
        return normals @ normals.T
    gram = np.zeros((len(normals), len(normals)))
    for lo, hi in itertools.pairwise(stack.row_edges[:: stack.n_outputs].tolist()):
        touched = np.flatnonzero(normals[:, lo:hi].any(axis=1))
        own = normals[touched, lo:hi]
        add_within(gram, touched, own @ own.T)
    return gram


def projection_cost(n_constraints: int, n_rows: int) -> float:
    if n_constraints > 0.9 * n_rows or n_constraints * n_rows > 2e7:
        return np.inf
    return n_constraints * n_rows * (5 + n_constraints / 12) + n_constraints**3 / 40


def projected_residual(working: Working[SetTerm], alpha: float, active: Ints, local: Derivatives) -> Floats:
    """The residual, moved onto the active constraints to first order. The Hessian must be diagonal."""
    term, free = working.term, working.term.unpenalised
    z, root = working.correlate(local.residual), np.sqrt(local.diagonal)
    s = np.copysign(np.maximum(term.outward(z) - alpha * term.ratio, 0.0), z)
    normals = np.zeros((len(active) + len(free), len(root)))
    norms = _normals(working.columns, term.sets, active, s, free, normals)
    misses = np.append(norms * (norms - alpha * (1 - term.ratio) * term.sets.weight[active]), z[free])
    normals *= root
    gram = _gram(normals, working.regression.stack)
    gram[np.diag_indices(len(gram))] *= 1 + 1e-10
    _, amounts, failed = lapack.dposv(gram.T, misses, overwrite_a=True)
    return local.residual if failed else local.residual - root * (amounts @ normals)
