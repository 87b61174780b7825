"""Newton's method on a few unpenalised columns, such as the intercepts, while the others stay where they are."""

import numpy as np

from soslasso.linalg.cholesky import DAMPING, append, backward, forward
from soslasso.linalg.columns import Columns, add_combination, fill_dots
from soslasso.linalg.gram import Curvature, extend_gram, subtract_curved
from soslasso.losses.evaluate import evaluate
from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.compiling import kernel, variable
from soslasso.solvers.regression import Regression

_REFINEMENTS = 3  # for dependent columns
_MOST_STEPS = _MOST_HALVINGS = 100
_SETTLED = 1e-20  # of the loss's scale: a step that gains no more is linear to rounding


@kernel
def balance(columns: Columns, free: Ints, parts: Ints, edges: Ints, curvature: Curvature, residual: Floats) -> Floats:
    """Make `residual` orthogonal to the free columns by one Newton step on them. Return the margins' change."""
    total, change = np.zeros(len(residual)), np.zeros(len(residual))
    for part in range(len(edges) - 1):
        own, lo, hi = free[parts[part] : parts[part + 1]], edges[part], edges[part + 1]
        k = len(own)
        G, R = np.empty((k, k)), np.empty((k, k))
        ridge, step, rest = np.empty(k), np.empty(k), np.empty((1, k))
        extend_gram(columns, own, variable(0), curvature, lo, G)
        for c in range(k):
            ridge[c] = DAMPING * G[c, c]
        append(R, G, ridge, np.arange(k), variable(0), k)
        for _ in range(_REFINEMENTS if k > 1 else k):
            fill_dots(columns, own, residual, rest[0])
            forward(R, k, rest)
            backward(R, k, rest[0], step)
            add_combination(columns, own, step, change)
            subtract_curved(curvature, lo, hi, change, residual)
            for i in range(lo, hi):
                total[i] += change[i]
                change[i] = 0.0
    return total


@np.errstate(all="ignore")
def settle(
    regression: Regression, columns: Columns, free: Ints, parts: Ints, margin: Floats
) -> tuple[Floats, float, Floats]:
    """The margins that are best along the free columns, with the loss and the residual there.

    Each part's columns start at `parts`.
    """
    response, scale = regression.response, regression.null_loss
    loss, local = evaluate(response, margin)
    for _ in range(_MOST_STEPS if len(free) and np.isfinite(loss) else 0):
        balanced = local.residual.copy()
        change = balance(columns, free, free.searchsorted(parts), response.edges, response.curvature(local), balanced)
        gain = abs(change @ (local.residual - balanced))
        if gain <= _SETTLED * max(scale, loss) or np.allclose(margin + change, margin, rtol=1e-15, atol=0):
            return margin, loss, balanced
        for _ in range(_MOST_HALVINGS):
            new_loss, new_local = evaluate(response, margin + change)
            # Where rounding hides the loss's fall, its slope still tells.
            level = new_loss <= loss + 1e-9 * scale and new_local.residual @ change >= -0.5 * gain
            if new_loss < loss or level:
                break
            change /= 2
        else:
            break
        margin, loss, local = margin + change, new_loss, new_local
    return margin, loss, local.residual
