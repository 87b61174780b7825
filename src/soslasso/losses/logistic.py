"""The log loss for two classes."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from soslasso.losses.base import Loss, Variance
from soslasso.losses.evaluate import Derivatives, Observed
from soslasso.losses.likelihood import FLAT, entropy_terms, positive_mean
from soslasso.runtime.arrays import Floats
from soslasso.runtime.elementary import exp_of_negative, log1p_of_fraction


class Logistic(Loss):
    """log(1 + e^m) - y m, with the two classes coded 0 and 1."""

    classifies = is_likelihood = has_conjugate = True
    curvature_bound, usual_curvature, least_curvature = 0.25, 0.25, 0.0
    mean_range = (0.0, 1.0)
    variance = Variance.EQUAL
    ratio = "odds ratio"
    metrics = ("auc", "log_loss", "brier", "balanced_accuracy", "accuracy")

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, _, _ = rows
        losses, residual, curvature, _ = out
        for i in range(len(y)):
            # The wrong class's probability keeps its digits where 1 - p would round to 0.
            sign = 2.0 * y[i] - 1.0
            odds = exp_of_negative(-abs(margin[i]))
            larger = 1.0 / (1.0 + odds)
            wrong = odds * larger if sign * margin[i] > 0 else larger
            losses[i] = log1p_of_fraction(odds) + max(-sign * margin[i], 0.0)
            residual[i] = weight[i] * sign * wrong
            curvature[i] = weight[i] * max(odds * larger * larger, FLAT)

    def output_shape(self, y: Any, n_classes: int) -> tuple[int, ...]:
        if n_classes > 2:
            raise ValueError(f"y has {n_classes} classes, but loss='logistic' takes two; use loss='multinomial'.")
        return ()

    def mean(self, margin: Floats) -> Floats:
        return expit(margin)

    def intercept(self, y: Floats, offset: Floats, weight: Floats) -> Floats:
        return logit(positive_mean(y, weight)) - offset @ weight

    def curvature_at(self, y: Floats, error: Floats) -> Floats:
        return np.abs(error) * (1 - np.abs(error))

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        wrong = np.abs(residual) / weight
        return (entropy_terms(wrong) + entropy_terms(1 - wrong)) @ weight
