"""(y - m)^2 / 2."""

import numpy as np

from soslasso.losses.base import Loss
from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import inner_kernel

SQUARED = 0


@inner_kernel
def squared_rows(y: Floats, weight: Floats, margin: Floats, out: tuple[Floats, Floats, Floats]) -> None:
    losses, residual, curvature = out
    for i in range(len(y)):
        error = y[i] - margin[i]
        losses[i], residual[i], curvature[i] = 0.5 * error * error, weight[i] * error, weight[i]


class Squared(Loss):
    name, code, curvature_bound = "squared", SQUARED, 1.0
    quadratic = True

    def mean(self, margin: Floats) -> Floats:
        return margin

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        return residual @ y - (residual * residual) @ (0.5 / weight)
