"""log(1 + e^m) - y m, with y 0 or 1."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from soslasso.losses.base import FLAT, Loss, entropy_terms
from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import inner_kernel
from soslasso.runtime.elementary import exp_of_negative, log1p_of_fraction

LOGISTIC = 1


@inner_kernel
def logistic_rows(y: Floats, weight: Floats, margin: Floats, out: tuple[Floats, Floats, Floats]) -> None:
    losses, residual, curvature = out
    for i in range(len(y)):
        # The wrong class's probability keeps its digits where 1 - p would round to 0.
        sign = 2.0 * y[i] - 1.0
        odds = exp_of_negative(-abs(margin[i]))
        larger = 1.0 / (1.0 + odds)
        wrong = odds * larger if sign * margin[i] > 0 else larger
        losses[i] = log1p_of_fraction(odds) + max(-sign * margin[i], 0.0)
        residual[i] = weight[i] * sign * wrong
        curvature[i] = weight[i] * max(odds * larger * larger, FLAT)


class Logistic(Loss):
    name, code, curvature_bound = "logistic", LOGISTIC, 0.25
    classifies, mean_range = True, (0.0, 1.0)
    usual_curvature = 0.25

    def output_shape(self, y: Any, n_classes: int) -> tuple[int, ...]:
        if n_classes > 2:
            raise ValueError(f"y has {n_classes} classes, but loss='logistic' takes two; use loss='multinomial'.")
        return ()

    def mean(self, margin: Floats) -> Floats:
        return expit(margin)

    def intercept(self, mean: Floats, offset: Floats, weight: Floats) -> Floats:
        return logit(mean) - offset @ weight

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        wrong = np.abs(residual) / weight
        return (entropy_terms(wrong) + entropy_terms(1 - wrong)) @ weight
