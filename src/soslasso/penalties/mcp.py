"""Zhang's minimax concave penalty."""

import numpy as np

from soslasso.penalties.folded_concave import FoldedConcave
from soslasso.runtime.arrays import Floats


class MCP(FoldedConcave):
    """With t = abs(w_j) and a = alpha d_j: a t - t^2 / (2 gamma) up to t = a gamma, then level.

    Parameters
    ----------
    gamma : float, optional
        Above 1. Larger is closer to the lasso. The default is 3, and four times that with classes.
    weights : array, optional
        d, one for each feature. 0 leaves a feature unpenalised.
    """

    least_gamma = 1.0
    usual_gamma = 3.0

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
