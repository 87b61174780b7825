"""The check loss of quantile regression, smoothed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from soslasso.losses.base import Loss
from soslasso.losses.evaluate import Derivatives, Observed
from soslasso.losses.likelihood import entropy_terms
from soslasso.losses.robust import robust_spread
from soslasso.runtime.arrays import Floats, number_in
from soslasso.runtime.elementary import exp_of_negative, log1p_of_fraction

_USUAL_BANDWIDTH = 0.04  # of the residuals' spread
_PEAK_DENSITY = 0.4  # of the normal distribution, times its spread
_KERNEL_SCALE = 3**0.5 / np.pi  # of the logistic distribution whose standard deviation is 1


@dataclass(eq=False, repr=False)
class Quantile(Loss):
    """With r = y - m: q r + h log(1 + e^(-r / h)). m estimates the quantile q of y.

    Parameters
    ----------
    q : float
        Between 0 and 1.
    bandwidth : float, optional
        h, in y's units. The fit is that to y plus logistic noise of this scale, so it should be small beside the
        residuals. The default is 0.04 times the spread of a pilot fit's residuals.
    """

    q: float = 0.5
    bandwidth: float | None = None

    has_conjugate = of_residual = True
    metrics = ("deviance_explained", "share_below")

    @property
    def parameters(self) -> Sequence[float]:
        q = number_in(self.q, "Quantile's q", 0, 1, ends=False)
        bandwidth = number_in(self.bandwidth, "Quantile's bandwidth", 0, ends=False)
        return q, bandwidth, -q * np.log(q) - (1 - q) * np.log1p(-q)

    @property
    def curvature_bound(self) -> float:  # type: ignore[override]
        return 0.25 / self.parameters[1]

    @property
    def usual_curvature(self) -> float:  # type: ignore[override]
        return min(_PEAK_DENSITY * _USUAL_BANDWIDTH / self.parameters[1], 1.0)

    @property
    def lacks_scale(self) -> bool:
        return self.bandwidth is None

    def with_defaults(self, ys: list[Floats], weights: list[Floats], offsets: list[Floats]) -> Self:
        filled = super().with_defaults(ys, weights, offsets)
        if self.bandwidth is None:
            filled.bandwidth = _USUAL_BANDWIDTH * robust_spread(ys, weights, offsets)
        return filled

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, parameters, _ = rows
        losses, residual, curvature, _ = out
        q, bandwidth, least = parameters[0], parameters[1], parameters[2]
        for i in range(len(y)):
            error = (y[i] - margin[i]) / bandwidth
            odds = exp_of_negative(-abs(error))
            larger = 1.0 / (1.0 + odds)
            losses[i] = bandwidth * max(q * error + max(-error, 0.0) + log1p_of_fraction(odds) - least, 0.0)
            residual[i] = weight[i] * (q - (odds * larger if error > 0 else larger))
            curvature[i] = weight[i] * odds * larger * larger / bandwidth

    def expected_curvature(self, y: Floats, weight: Floats, margin: Floats) -> Floats:
        """A kernel estimate of the residuals' density at 0. The loss's own kernel is too narrow to give one."""
        q, bandwidth, _ = self.parameters
        normal = ndtri(q)
        density = np.exp(-(normal**2) / 2) / np.sqrt(2 * np.pi)
        # Hall and Sheather's window for 95% intervals, as a share of the rows.
        window = (1.5 * (1.96 * density) ** 2 / (2 * normal**2 + 1) / weight.sum()) ** (1 / 3)
        spread = robust_spread([y[None]], [weight], [margin[None]])
        width = np.hypot(bandwidth, _KERNEL_SCALE * spread * window / density)
        odds = np.exp(-np.abs(y - margin) / width)
        return odds / (1 + odds) ** 2 / width

    def saturated(self, y: Floats, weight: Floats) -> float:
        _, bandwidth, least = self.parameters
        return len(y) * bandwidth * least

    def error_range(self, y: Floats) -> tuple[Floats | float | None, Floats | float | None]:
        return self.q - 1, self.q

    def curvature_at(self, y: Floats, error: Floats) -> Floats:
        return (self.q - error) * (1 - self.q + error)

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        q, bandwidth, least = self.parameters
        below = q - residual / weight
        return residual @ y + bandwidth * ((entropy_terms(below) + entropy_terms(1 - below) - least) @ weight)
