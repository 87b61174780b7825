"""Reading a path at alphas other than its own."""

import numpy as np
from scipy import sparse

from soslasso.penalties import Penalty
from soslasso.runtime.arrays import Floats

_SAME_ALPHA = 1e-12  # relative


def neighbour_shares(fitted: Floats, wanted: Floats, alpha_max: float, penalty: Penalty) -> sparse.csr_array:
    """Each wanted alpha as a mixture of the two fitted ones beside it: wanted x fitted."""
    knots, entries = np.unique(fitted, return_index=True)
    # Every alpha from alpha_max up has the same fit, so they all count as that one.
    knots, alphas = np.minimum(knots, alpha_max), np.minimum(wanted, alpha_max)
    upper = knots.searchsorted(alphas * (1 - _SAME_ALPHA)).clip(max=len(knots) - 1)
    is_known = np.abs(knots[upper] - alphas) <= _SAME_ALPHA * knots[upper]

    outside = ~is_known & ((alphas < knots[0]) | (alphas > knots[-1]))
    if outside.any():
        _refuse(wanted[outside][0], f"is beyond this path, which runs from {fitted.max():g} to {fitted.min():g}")
    if not penalty.convex and not is_known.all():
        _refuse(
            wanted[~is_known][0], f"lies between this path's alphas, where a fit by {type(penalty).__name__} can jump"
        )

    lower = np.where(is_known, upper, upper - 1)
    share = np.divide(knots[upper] - alphas, knots[upper] - knots[lower], np.zeros(len(alphas)), where=~is_known)
    places = np.tile(np.arange(len(alphas)), 2), entries[np.append(lower, upper)]
    return sparse.csr_array((np.append(share, 1 - share), places), shape=(len(alphas), len(fitted)))


def _refuse(alpha: float, reason: str) -> None:
    raise ValueError(f"alpha={alpha:g} {reason}. Fit it with path(..., alphas=[{alpha:g}]).")
