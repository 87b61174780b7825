"""The log loss for counts."""

import numpy as np
from scipy.special import gammaln, xlogy

from soslasso.losses.base import Variance
from soslasso.losses.evaluate import Derivatives, Observed
from soslasso.losses.likelihood import FLAT, CountLoss, count_entropy, entropy_terms, log_rate
from soslasso.runtime.arrays import Floats
from soslasso.runtime.elementary import exp_of, expm1_of, log_of


class Poisson(CountLoss):
    """e^m - y m, with y >= 0."""

    is_likelihood = has_conjugate = True
    least_curvature = 0.0
    variance = Variance.LEAST

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, _, _ = rows
        losses, residual, curvature, _ = out
        for i in range(len(y)):
            counted = y[i] > 0  # then measured from log y, so that large counts do not cancel
            excess = margin[i] - log_of(y[i] if counted else 1.0)
            growth, mean = expm1_of(excess), exp_of(margin[i])
            losses[i] = y[i] * (growth - excess) if counted else mean
            error = -y[i] * growth if counted else -mean
            residual[i] = weight[i] * error
            curvature[i] = weight[i] * max(y[i] - error, FLAT * y[i], 1e-100)

    def saturated_log_likelihood(self, y: Floats) -> float:
        return float(np.sum(xlogy(y, y) - y - gammaln(y + 1.0)))

    def intercept(self, y: Floats, offset: Floats, weight: Floats) -> Floats:
        return log_rate(y, offset, weight)

    def saturated(self, y: Floats, weight: Floats) -> float:
        return float((y + entropy_terms(y)).sum(axis=0) @ weight)

    def curvature_at(self, y: Floats, error: Floats) -> Floats:
        return y - error

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        error = residual / weight
        return (count_entropy(y, error) - error) @ weight
