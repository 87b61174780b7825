"""Zhang's minimax concave penalty."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from soslasso.penalties.separable import Separable
from soslasso.runtime.arrays import Floats, number_in


@dataclass(eq=False, repr=False)
class MCP(Separable):
    """With t = abs(w_j) and a = alpha d_j: a t - t^2 / (2 gamma) up to t = a gamma, then level.

    Parameters
    ----------
    gamma : float
        Above 1. Larger is closer to the lasso.
    weights : array, optional
        d, one for each feature. 0 leaves a feature unpenalised.
    """

    gamma: float = 3.0
    weights: ArrayLike | None = None
    convex = False

    @property
    def shape(self) -> float:
        return number_in(self.gamma, "MCP's gamma", 1, ends=False)

    @staticmethod
    def scalar_value(t: Floats, a: Floats, gamma: float) -> Floats:
        t = np.minimum(t, a * gamma)
        return t * (a - t / (2 * gamma))

    def derivatives(self, t: Floats, a: Floats) -> tuple[Floats, Floats]:
        slope = np.maximum(a - t / self.shape, 0.0)
        return slope, (slope > 0) / -self.shape

    def entry_factor(self, curvature: Floats) -> Floats:
        return np.minimum(curvature * self.shape, 1.0) ** -0.5

    @staticmethod
    def threshold(v: float, a: float, step: float, gamma: float) -> float:
        if step >= gamma:  # concave up to the level part, so the choice is between 0 and v
            return v if v > a * np.sqrt(step * gamma) else 0.0
        return v if v > a * gamma else max(v - step * a, 0.0) * gamma / (gamma - step)
