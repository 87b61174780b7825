"""The Gamma loss, for positive amounts whose spread grows with their mean."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from soslasso.losses.base import Loss, Variance
from soslasso.losses.evaluate import Derivatives, Observed
from soslasso.runtime.arrays import Floats, refuse_entry
from soslasso.runtime.compiling import kernel
from soslasso.runtime.elementary import expm1_of, log1p_of, log_of


class Gamma(Loss):
    """y e^-m + m, with y > 0. The mean is e^m."""

    has_conjugate = True
    mean_range = (0.0, np.inf)
    variance = Variance.SCALED
    ratio = "ratio of means"

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, _, _ = rows
        losses, residual, curvature, _ = out
        for i in range(len(y)):
            shortfall = log_of(y[i]) - margin[i]
            error = expm1_of(shortfall)
            losses[i] = error - shortfall
            residual[i] = weight[i] * error
            curvature[i] = weight[i] * max(1 + error, 1e-15)

    def read(self, values: Any, name: str, n_rows: int) -> Floats:
        y = super().read(values, name, n_rows)
        refuse_entry(name, y, y <= 0, "the Gamma loss needs amounts above zero, and the Tweedie loss allows zeros")
        return y

    def mean(self, margin: Floats) -> Floats:
        return np.exp(margin)

    def intercept(self, y: Floats, offset: Floats, weight: Floats) -> Floats:
        return logsumexp(np.log(y) - offset, axis=1, b=weight)

    def expected_curvature(self, y: Floats, weight: Floats, margin: Floats) -> Floats:
        return np.ones(len(margin))

    def saturated(self, y: Floats, weight: Floats) -> float:
        return float((1 + np.log(y)).sum(axis=0) @ weight)

    def error_range(self, y: Floats) -> tuple[Floats | float | None, Floats | float | None]:
        return -1.0, None

    def curvature_at(self, y: Floats, error: Floats) -> Floats:
        return 1 + error

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        return _dual(y, weight, np.ascontiguousarray(np.atleast_2d(residual))).reshape(residual.shape[:-1])


@kernel
def _dual(y: Floats, weight: Floats, residuals: Floats) -> Floats:
    totals = np.empty(len(residuals))
    for row in range(len(residuals)):
        total = 0.0
        for i in range(len(y)):
            error = max(residuals[row, i] / weight[i], -1.0)
            total += weight[i] * (error * (1 + log_of(y[i])) - (1 + error) * log1p_of(max(error, -1 + 1e-16)))
        totals[row] = total
    return totals
