"""What the log losses of classes and counts share."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from soslasso.losses.base import Loss
from soslasso.runtime.arrays import Floats, refuse_entry
from soslasso.runtime.compiling import lean_kernel
from soslasso.runtime.elementary import log1p_of, log_of

FLAT = 1e-15  # the least curvature that a row is given, beside its weight
NEVER = 1e-20  # stands in for a mean of zero, where a class or a count never occurs


def positive_mean(y: Floats, weight: Floats) -> Floats:
    return np.maximum(y @ weight, NEVER)


@lean_kernel
def _fill_entropies(probability: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = -probability[i] * log_of(max(probability[i], 1e-300))


def entropy_terms(probability: Floats) -> Floats:
    """-p log p, which is 0 at 0."""
    out = np.empty(np.shape(probability))
    _fill_entropies(np.ravel(probability).astype(float, copy=False), out.reshape(-1))
    return out


@lean_kernel
def _fill_count_entropies(y: Floats, error: Floats, out: Floats) -> None:
    for i in range(len(out)):
        rest, counted = max(y[i] - error[i], 0.0), y[i] > 0
        log = log_of(y[i] if counted else max(rest, 1e-300))
        log_ratio = log1p_of(max(-error[i] / y[i], -1 + 1e-16) if counted else 0.0)
        out[i] = error[i] * log - rest * log_ratio if counted else -rest * log


def count_entropy(y: Floats, error: Floats) -> Floats:
    """y log y - (y - error) log(y - error), in a form that large counts do not cancel in."""
    out = np.empty(np.broadcast_shapes(y.shape, error.shape))
    y, error = (np.broadcast_to(own, out.shape).astype(float).ravel() for own in (y, error))
    _fill_count_entropies(y, error, out.reshape(-1))
    return out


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
