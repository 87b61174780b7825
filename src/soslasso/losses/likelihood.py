"""What the log losses of classes and counts share."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from soslasso.losses.base import Loss
from soslasso.runtime.arrays import Floats, refuse_entry

FLAT = 1e-15  # the least curvature that a row is given, beside its weight
NEVER = 1e-20  # stands in for a mean of zero, where a class or a count never occurs


def positive_mean(y: Floats, weight: Floats) -> Floats:
    return np.maximum(y @ weight, NEVER)


def entropy_terms(probability: Floats) -> Floats:
    """-p log p, which is 0 at 0."""
    return -probability * np.log(np.maximum(probability, 1e-300))


def count_entropy(y: Floats, error: Floats) -> Floats:
    """y log y - (y - error) log(y - error), in a form that large counts do not cancel in."""
    rest, unit = np.maximum(y - error, 0.0), np.where(y > 0, y, 1.0)
    log_ratio = np.log1p(np.maximum(-error / unit, -1 + 1e-16))
    return np.where(y > 0, error * np.log(unit) - rest * log_ratio, entropy_terms(rest))


class CountLoss(Loss):
    """A log loss for y >= 0, whose mean is e^m."""

    mean_range = (0.0, np.inf)
    ratio = "rate ratio"

    def read(self, values: Any, name: str, n_rows: int) -> Floats:
        y = super().read(values, name, n_rows)
        refuse_entry(name, y, y < 0, "counts cannot be negative")
        return y

    def mean(self, margin: Floats) -> Floats:
        return np.exp(margin)


def log_rate(y: Floats, offset: Floats, weight: Floats) -> Floats:
    """The constant at which each output's mean count is as observed."""
    return np.log(positive_mean(y, weight)) - logsumexp(offset, axis=1, b=weight)
