"""The log loss for counts."""

from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp, xlogy

from soslasso.losses.base import Loss
from soslasso.losses.evaluate import Derivatives, Observed
from soslasso.losses.likelihood import FLAT, entropy_terms, positive_mean
from soslasso.runtime.arrays import Floats, refuse_entry


class Poisson(Loss):
    """e^m - y m, with y >= 0."""

    has_conjugate = True
    least_curvature = 0.0
    mean_range = (0.0, np.inf)

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, _, _ = rows
        losses, residual, curvature, _ = out
        for i in range(len(y)):
            if y[i] > 0:  # measured from log y, so that large counts do not cancel
                excess = margin[i] - np.log(y[i])
                growth = np.expm1(excess)
                losses[i] = y[i] * (growth - excess)
                error = -y[i] * growth
            else:
                losses[i] = np.exp(margin[i])
                error = -losses[i]
            residual[i] = weight[i] * error
            curvature[i] = weight[i] * max(y[i] - error, FLAT * y[i], 1e-100)

    def read(self, values: Any, name: str, n_rows: int) -> Floats:
        y = super().read(values, name, n_rows)
        refuse_entry(name, y, y < 0, "counts cannot be negative")
        return y

    def saturated_log_likelihood(self, y: Floats) -> float:
        return float(np.sum(xlogy(y, y) - y - gammaln(y + 1.0)))

    def mean(self, margin: Floats) -> Floats:
        return np.exp(margin)

    def intercept(self, y: Floats, offset: Floats, weight: Floats) -> Floats:
        return np.log(positive_mean(y, weight)) - logsumexp(offset, axis=1, b=weight)

    def variance(self, mean: Floats) -> Floats:
        return mean

    def saturated(self, y: Floats, weight: Floats) -> float:
        return float((y + entropy_terms(y)).sum(axis=0) @ weight)

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        error = residual / weight
        mean, unit = np.maximum(y - error, 0.0), np.where(y > 0, y, 1.0)
        log_ratio = np.log1p(np.maximum(-error / unit, -1 + 1e-16))
        entropy = np.where(y > 0, error * np.log(unit) - mean * log_ratio, entropy_terms(mean))
        return (entropy - error) @ weight
