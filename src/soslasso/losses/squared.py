"""Least squares."""

from soslasso.losses.base import Loss, Variance
from soslasso.losses.evaluate import Derivatives, Observed
from soslasso.runtime.arrays import Floats


class Squared(Loss):
    """(y - m)^2 / 2."""

    quadratic = is_likelihood = has_conjugate = True
    curvature_bound, least_curvature = 1.0, 0.0
    variance = Variance.SCALED
    metrics = ("r2", "rmse")

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, _, _ = rows
        losses, residual, curvature, _ = out
        for i in range(len(y)):
            error = y[i] - margin[i]
            losses[i] = 0.5 * error * error
            residual[i] = weight[i] * error
            curvature[i] = weight[i]

    def intercept(self, y: Floats, offset: Floats, weight: Floats) -> Floats:
        return (y - offset) @ weight

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        return residual @ y - (residual * residual) @ (0.5 / weight)
