"""The range of a design's squared singular values, which sets ridge's grid and ISTA's step."""

import itertools

import numpy as np
from scipy.linalg import eigvalsh

from soslasso.linalg.columns import Columns, add_combination, dots
from soslasso.linalg.gram import Curvature, extend_gram
from soslasso.runtime.arrays import Floats, Ints
from soslasso.solvers.newton_system import whitened
from soslasso.solvers.regression import Regression

_LARGEST_SIDE = 1500
_ASSUMED_SPAN = 1e-4  # where the least would cost too much to find


def largest_eigenvalue(columns: Columns, which: Ints, scale: Floats, weight: Floats) -> float:
    """Of X' diag(weight) X, with each of these columns multiplied by its scale."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    def times(v: Floats) -> Floats:
        image = np.zeros(len(weight))
        add_combination(columns, which, scale * v.ravel(), image)
        return scale * dots(columns, which, weight * image)

    first = times(np.random.default_rng(0).normal(size=len(which)))
    if len(which) < 2 or not first.any():
        return float(times(np.ones(len(which))).sum())
    return float(eigsh(LinearOperator((len(which),) * 2, times, dtype=float), k=1, v0=first, tol=1e-8)[0][0])


def _block_eigenvalues(regression: Regression, ids: Ints, scale: Floats, lo: int, hi: int) -> Floats:
    columns, which, weight = regression.stack.columns(ids), np.arange(len(ids)), regression.response.weight
    nothing = np.empty(0)
    if min(len(ids), hi - lo) > _LARGEST_SIDE:
        return largest_eigenvalue(columns, which, scale, weight) * np.array([_ASSUMED_SPAN, 1.0])
    ignores_constants = regression.stack.ones or not regression.loss.has_intercept
    mean = dots(columns, which, weight) * scale * ignores_constants
    if len(ids) <= hi - lo:
        G = np.empty((len(ids), len(ids)))
        extend_gram(columns, which, 0, Curvature(weight, nothing, 1), lo, G)
        return eigvalsh(G * np.outer(scale, scale) - np.outer(mean, mean))
    root, G = np.sqrt(weight), np.zeros((hi - lo, hi - lo))
    for first in range(0, len(ids), 4096):
        some = slice(first, first + 4096)
        Z = whitened(columns, which[some], root, nothing, scale[some], lo, hi) - np.outer(mean[some], root[lo:hi])
        G += Z.T @ Z
    return eigvalsh(G)


def ridge_span(regression: Regression, weights: Floats) -> tuple[float, float]:
    """The greatest and least nonzero squared singular values over n, of the columns over their root weights."""
    stack, found = regression.stack, []
    ids = ((weights > 0) & (stack.norm > 0)).nonzero()[0]
    spans = itertools.pairwise(ids.searchsorted(stack.column_edges).tolist())
    for (a, b), (lo, hi) in zip(spans, itertools.pairwise(stack.row_edges.tolist()), strict=True):
        if a < b:
            values = _block_eigenvalues(regression, ids[a:b], weights[ids[a:b]] ** -0.5, lo, hi)
            found.append(values[values > 1e-12 * values[-1]])
    values = np.concatenate(found or [np.ones(1)])
    return float(values.max()), float(values.min())
