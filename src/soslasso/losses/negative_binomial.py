"""The log loss for counts that vary more than Poisson counts do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from soslasso.losses.evaluate import Derivatives, Observed
from soslasso.losses.likelihood import FLAT, CountLoss, count_entropy, log_rate
from soslasso.runtime.arrays import Floats, number_in

# Counts that vary no more than Poisson counts get this many times their mean as theta.
_NEARLY_POISSON = 1e6


@dataclass(eq=False, repr=False)
class NegativeBinomial(CountLoss):
    """(y + theta) log(theta + e^m) - y m, with y >= 0. The mean is e^m.

    Parameters
    ----------
    theta : float, optional
        The variance is mean + mean^2 / theta. By default it matches the training rows' variance about a pilot fit.
    """

    theta: float | None = None

    name = "negative-binomial"
    is_likelihood = has_conjugate = True
    least_curvature = 0.0

    @property
    def parameters(self) -> Sequence[float]:
        return (number_in(self.theta, "NegativeBinomial's theta", 0, ends=False),)

    @property
    def lacks_scale(self) -> bool:
        return self.theta is None

    def with_defaults(self, ys: list[Floats], weights: list[Floats], offsets: list[Floats]) -> Self:
        filled = super().with_defaults(ys, weights, offsets)
        if self.theta is None:
            excess = squares = 0.0
            for y, weight, offset in zip(ys, weights, offsets, strict=True):
                mean = np.exp(log_rate(y, offset, weight)[:, None] + offset)
                excess += float(((y - mean) ** 2 - y).sum(axis=0) @ weight)
                squares += float((mean**2).sum(axis=0) @ weight)
            largest = _NEARLY_POISSON * max(np.sqrt(squares), 1.0)
            filled.theta = squares / excess if excess * largest > squares else float(largest)
        return filled

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, parameters, _ = rows
        losses, residual, curvature, _ = out
        theta = parameters[0]
        for i in range(len(y)):
            if y[i] > 0:  # measured from log y, so that large counts do not cancel
                excess = margin[i] - np.log(y[i])
                surplus = y[i] * np.expm1(excess)
                mean = y[i] * np.exp(excess) if excess < -1 else y[i] + surplus
            else:
                excess = 0.0
                mean = surplus = np.exp(margin[i])
            total = y[i] + theta
            growth = np.log1p(surplus / total) if excess > -1 else np.log((mean + theta) / total)
            share = theta / (theta + mean)
            losses[i] = total * growth - y[i] * excess
            residual[i] = -weight[i] * surplus * share
            curvature[i] = weight[i] * max(total * share * mean / (theta + mean), FLAT * y[i] * share, 1e-100)

    def saturated(self, y: Floats, weight: Floats) -> float:
        (theta,) = self.parameters
        return float((xlogy(y + theta, y + theta) - xlogy(y, y)).sum(axis=0) @ weight)

    def saturated_log_likelihood(self, y: Floats) -> float:
        (theta,) = self.parameters
        ways = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1.0)
        return float(np.sum(ways + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)))

    def error_range(self, y: Floats) -> tuple[Floats | float | None, Floats | float | None]:
        return -self.parameters[0], y

    def curvature_at(self, y: Floats, error: Floats) -> Floats:
        (theta,) = self.parameters
        return (y - error) * (theta + error) / (theta + y)

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        (theta,) = self.parameters
        error = np.maximum(residual / weight, -theta)
        return (count_entropy(y, error) - xlog1py(theta + error, error / theta)) @ weight
