"""Fan and Li's smoothly clipped absolute deviation."""

import numpy as np

from soslasso.penalties.folded_concave import FoldedConcave
from soslasso.runtime.arrays import Floats


class SCAD(FoldedConcave):
    """With t = abs(w_j) and a = alpha d_j: a t up to t = a, level from t = a gamma, quadratic between.

    Parameters
    ----------
    gamma : float, optional
        Above 2. Larger is closer to the lasso. The default is 3.7, and four times that with classes.
    weights : array, optional
        d, one for each feature. 0 leaves a feature unpenalised.
    """

    least_gamma = 2.0
    usual_gamma = 3.7

    @staticmethod
    def scalar_value(t: Floats, a: Floats, gamma: float) -> Floats:
        t = np.minimum(t, a * gamma)
        return a * t - np.maximum(t - a, 0.0) ** 2 / (2 * (gamma - 1))

    def derivatives(self, t: Floats, a: Floats) -> tuple[Floats, Floats]:
        gamma = self.shape
        slope = np.minimum(a, np.maximum(a * gamma - t, 0.0) / (gamma - 1))
        return slope, ((t > a) & (slope > 0)) / (1 - gamma)

    def entry_factor(self, curvature: Floats) -> Floats:
        return np.minimum(curvature * (self.shape + 1), 1.0) ** -0.5

    @staticmethod
    def threshold(v: float, a: float, step: float, gamma: float) -> float:
        soft = max(v - step * a, 0.0)
        if step >= gamma - 1:  # concave in the middle piece, so compare the best of the other two
            near, far = min(soft, a), max(v, a * gamma)
            near_cost = (near - v) ** 2 + 2 * step * a * near
            return far if (far - v) ** 2 + step * a * a * (gamma + 1) < near_cost else near
        if soft <= a:
            return soft
        return v if v > a * gamma else ((gamma - 1) * v - step * a * gamma) / (gamma - 1 - step)
