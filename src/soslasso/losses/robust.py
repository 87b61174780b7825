"""What the losses that resist outliers share: a measure of spread that does too."""

import numpy as np

from soslasso.runtime.arrays import Floats

_NORMAL_DEVIATION = 0.6744897501960817  # the median deviation of a standard normal variable


def _median(values: Floats, weight: Floats) -> float:
    if np.ptp(weight) == 0:
        return float(np.median(values))
    order = np.argsort(values)
    below = weight[order].cumsum() / weight.sum()
    middle = below.searchsorted([0.5 - 1e-12, 0.5 + 1e-12])
    return float(values[order[middle]].mean())


def robust_spread(ys: list[Floats], weights: list[Floats], offsets: list[Floats]) -> float:
    """The median deviation of y less its offset from each task's and response's median, as a standard deviation.

    Rows at the median are left out, so that it is positive also where most of y has one value.
    """
    deviations, shares = [], []
    for y, weight, offset in zip(ys, weights, offsets, strict=True):
        for values in y - offset:
            deviations.append(np.abs(values - _median(values, weight)))
            shares.append(weight)
    deviation, share = np.concatenate(deviations), np.concatenate(shares)
    apart = deviation > 0
    return _median(deviation[apart], share[apart]) / _NORMAL_DEVIATION if apart.any() else 1.0
