"""What the log losses of classes and counts share."""

import numpy as np

from soslasso.runtime.arrays import Floats

FLAT = 1e-15  # the least curvature that a row is given, beside its weight
_NEVER = 1e-20  # stands in for a mean of zero, where a class or a count never occurs


def positive_mean(y: Floats, weight: Floats) -> Floats:
    return np.maximum(y @ weight, _NEVER)


def entropy_terms(probability: Floats) -> Floats:
    """-p log p, which is 0 at 0."""
    return -probability * np.log(np.maximum(probability, 1e-300))
