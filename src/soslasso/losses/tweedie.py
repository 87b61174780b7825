"""The Tweedie loss, for amounts that are often exactly zero, such as insurance claims."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from soslasso.losses.base import Loss, Variance
from soslasso.losses.evaluate import Derivatives, Observed
from soslasso.losses.likelihood import NEVER
from soslasso.runtime.arrays import Floats, number_in, refuse_entry
from soslasso.runtime.compiling import inline_kernel, kernel
from soslasso.runtime.elementary import exp_of

_MOST_STEPS = 100


@dataclass(eq=False, repr=False)
class Tweedie(Loss):
    """e^((2 - p) m) / (2 - p) - y e^((1 - p) m) / (1 - p), with y >= 0. The mean is e^m.

    Parameters
    ----------
    power : float
        p, between 1 (the Poisson loss) and 2 (the Gamma loss). The variance grows as the mean to this power.
    """

    power: float = 1.5

    has_conjugate = True
    mean_range = (0.0, np.inf)
    variance = Variance.SCALED
    ratio = "ratio of means"

    @property
    def parameters(self) -> Sequence[float]:
        power = number_in(self.power, "Tweedie's power", 1, 2, ends=False)
        return power - 1, 2 - power

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, parameters, _ = rows
        losses, residual, curvature, _ = out
        fall, rise = parameters[0], parameters[1]
        for i in range(len(y)):  # as if every y were 0, as most are
            power_of_mean = exp_of(rise * margin[i])
            losses[i] = power_of_mean / rise
            residual[i] = -weight[i] * power_of_mean
            curvature[i] = weight[i] * rise * power_of_mean
        for i in range(len(y)):
            if y[i] > 0:  # measured from log y, so that large amounts do not cancel
                log_y = np.log(y[i])
                scale = np.exp(rise * log_y)
                over, under = np.expm1(rise * (margin[i] - log_y)), np.expm1(fall * (log_y - margin[i]))
                losses[i] = scale * (over / rise + under / fall)
                residual[i] = weight[i] * scale * (under - over)
                curvature[i] = weight[i] * scale * (1 + rise * over + fall * under)

    def read(self, values: Any, name: str, n_rows: int) -> Floats:
        y = super().read(values, name, n_rows)
        refuse_entry(name, y, y < 0, "the Tweedie loss needs amounts of zero or more")
        return y

    def mean(self, margin: Floats) -> Floats:
        return np.exp(margin)

    def intercept(self, y: Floats, offset: Floats, weight: Floats) -> Floats:
        fall, rise = self.parameters
        observed = logsumexp(-fall * offset, axis=1, b=y * weight)
        expected = logsumexp(rise * offset, axis=1, b=weight)
        return np.where(y.any(axis=1), observed, np.log(NEVER) / rise) - expected

    def expected_curvature(self, y: Floats, weight: Floats, margin: Floats) -> Floats:
        return np.exp(self.parameters[1] * margin)

    def saturated(self, y: Floats, weight: Floats) -> float:
        fall, rise = self.parameters
        return float((y**rise).sum(axis=0) @ weight) / (fall * rise)

    def error_range(self, y: Floats) -> tuple[Floats | float | None, Floats | float | None]:
        return None, np.where(y > 0, np.inf, 0.0)

    def curvature_at(self, y: Floats, error: Floats) -> Floats:
        return np.abs(error) + y ** self.parameters[1]

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        fall, rise = self.parameters
        positive = y.nonzero()[0]
        power_of_mean = np.maximum(residual / -weight, 1e-300)
        values = power_of_mean * (1 - np.log(power_of_mean)) / rise
        values[:, positive] = _dual_where_positive(y[positive], residual[:, positive] / weight[positive], fall, rise)
        return values @ weight


@inline_kernel
def _log_ratio(error: float, fall: float, rise: float) -> float:
    """The t at which e^(-fall t) - e^(rise t) = error.

    In logarithms the equation is convex with a slope of at least min(fall, rise), so Newton's method is safe.
    """
    toward, away = (fall, rise) if error > 0 else (rise, fall)
    size, t = abs(error), 0.0
    for _ in range(_MOST_STEPS):
        term = np.exp(-away * t)
        step = (np.log(term + size) - toward * t) / (toward + away * term / (term + size))
        t += step
        if step < 1e-8:
            break
    return -t if error > 0 else t


@kernel
def _dual_where_positive(y: Floats, errors: Floats, fall: float, rise: float) -> Floats:
    values = np.empty(errors.shape)
    for i in range(len(y)):
        log_y, scale = np.log(y[i]), y[i] ** rise
        for row in range(len(errors)):
            t = _log_ratio(errors[row, i] / scale, fall, rise)
            loss = scale * (np.expm1(rise * t) / rise + np.expm1(-fall * t) / fall)
            values[row, i] = loss + errors[row, i] * (log_y + t)
    return values
