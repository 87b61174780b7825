"""Huber's loss, on which an outlier pulls no harder than a moderate error does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from soslasso.losses.base import Loss
from soslasso.losses.evaluate import Derivatives, Observed
from soslasso.losses.robust import robust_spread
from soslasso.runtime.arrays import Floats, number_in

_USUAL_DELTA = 1.345  # standard deviations, which keeps 95% of least squares' efficiency under normal noise


@dataclass(eq=False, repr=False)
class Huber(Loss):
    """With r = y - m: r^2 / 2 up to abs(r) = delta, and then delta abs(r) - delta^2 / 2.

    Parameters
    ----------
    delta : float, optional
        In y's units. The default is 1.345 times the spread of a pilot fit's residuals.
    """

    delta: float | None = None

    has_conjugate = of_residual = True
    curvature_bound = 1.0
    metrics = ("deviance_explained", "mae")

    @property
    def parameters(self) -> Sequence[float]:
        return (number_in(self.delta, "Huber's delta", 0, ends=False),)

    @property
    def lacks_scale(self) -> bool:
        return self.delta is None

    def with_defaults(self, ys: list[Floats], weights: list[Floats], offsets: list[Floats]) -> Self:
        filled = super().with_defaults(ys, weights, offsets)
        if self.delta is None:
            filled.delta = _USUAL_DELTA * robust_spread(ys, weights, offsets)
        return filled

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, parameters, _ = rows
        losses, residual, curvature, _ = out
        delta = parameters[0]
        for i in range(len(y)):
            error = y[i] - margin[i]
            clipped = min(max(error, -delta), delta)
            losses[i] = clipped * (error - 0.5 * clipped)
            residual[i] = weight[i] * clipped
            curvature[i] = weight[i] if error == clipped else 0.0

    def error_range(self, y: Floats) -> tuple[Floats | float | None, Floats | float | None]:
        (delta,) = self.parameters
        return -delta, delta

    def curvature_at(self, y: Floats, error: Floats) -> Floats:
        return 1 - np.abs(error) / self.parameters[0]

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        return residual @ y - (residual * residual) @ (0.5 / weight)
