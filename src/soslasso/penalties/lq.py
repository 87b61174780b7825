"""The bridge penalty, for powers below 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from soslasso.penalties.separable import Separable
from soslasso.runtime.arrays import Floats, number_in


@dataclass(eq=False, repr=False)
class Lq(Separable):
    """alpha * sum_j d_j abs(w_j)^q.

    Parameters
    ----------
    q : float
        Between 0 and 1.
    weights : array, optional
        d, one for each feature. 0 leaves a feature unpenalised.
    """

    q: float = 0.5
    weights: ArrayLike | None = None
    convex = False

    @property
    def shape(self) -> float:
        return number_in(self.q, "q", 0, 1, ends=False)

    @property
    def entry_power(self) -> float:
        return 2 - self.shape

    def entry_factor(self, curvature: Floats) -> Floats:
        q = self.shape
        return (curvature / (2 - 2 * q)) ** (1 / (2 - q)) * (2 - 2 * q) / ((2 - q) * curvature)

    @staticmethod
    def scalar_value(t: Floats, a: Floats, q: float) -> Floats:
        return a * t**q

    def derivatives(self, t: Floats, a: Floats) -> tuple[Floats, Floats]:
        slope = a * self.shape * t ** (self.shape - 1)
        return slope, slope * (self.shape - 1) / t

    @staticmethod
    def threshold(v: float, a: float, step: float, q: float) -> float:
        strength = step * a
        least = (2 * strength * (1 - q)) ** (1 / (2 - q))  # no smaller value beats 0
        if v <= least * (2 - q) / (2 - 2 * q):
            return 0.0
        if q == 0.5:  # Xu's half-thresholding
            angle = np.arccos(strength / 4 * (v / 3) ** -1.5)
            return 2 / 3 * v * (1 + np.cos(2 / 3 * (np.pi - angle)))
        # The derivative is convex and rising past `least`, so Newton's method from v cannot overshoot.
        t = v
        for _ in range(100):
            slope = strength * q * t ** (q - 1)
            change = (t - v + slope) / (1 - slope * (1 - q) / t)
            t = max(t - change, least)
            if change <= 1e-15 * t:
                break
        return t
