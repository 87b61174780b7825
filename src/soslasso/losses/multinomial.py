"""The log loss for any number of classes."""

import itertools
from typing import Any

import numpy as np
from scipy.special import softmax

from soslasso.losses.base import Loss, Variance
from soslasso.losses.evaluate import Derivatives, Observed, Response
from soslasso.losses.likelihood import FLAT, entropy_terms, positive_mean
from soslasso.runtime.arrays import Floats
from soslasso.runtime.elementary import exp_of_negative


class Multinomial(Loss):
    """The softmax log loss. A task's y and margins are one block of rows for each class."""

    classifies = is_likelihood = couples_outputs = has_conjugate = True
    coupling_depth = 1
    curvature_bound, usual_curvature, least_curvature = 0.5, 0.25, 0.0
    mean_range = (0.0, 1.0)
    variance = Variance.EQUAL
    ratio = "odds ratio"
    metrics = ("auc", "log_loss", "brier", "balanced_accuracy", "accuracy")

    @staticmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        y, weight, _, width = rows
        losses, residual, curvature, coupling = out
        n = len(y) // width
        for i in range(n):  # `losses` first holds each margin's distance below its row's largest
            largest = margin[i]
            for at in range(i + n, len(y), n):
                largest = max(largest, margin[at])
            for at in range(i, len(y), n):
                losses[at] = largest - margin[at]
        for at in range(len(y)):
            curvature[at] = max(exp_of_negative(-losses[at]), FLAT)
        for i in range(n):
            best, others = -1, 0.0
            for at in range(i, len(y), n):
                is_best = (best < 0) & (losses[at] == 0)
                best = at if is_best else best
                others += 0.0 if is_best else curvature[at]
            spare, share, root = np.log1p(others), 1.0 / (1.0 + others), np.sqrt(weight[i])
            for at in range(i, len(y), n):
                probability = curvature[at] * share
                losses[at] = y[at] * (spare + losses[at])
                error = others * share if at == best and y[at] > 0 else y[at] - probability
                residual[at] = weight[i] * error
                curvature[at] = weight[i] * probability
                coupling[at] = root * probability

    def output_shape(self, y: Any, n_classes: int) -> tuple[int, ...]:
        return (n_classes,)

    def coded(self, y: Any, n_outputs: int) -> Floats:
        return (y == np.arange(n_outputs)[:, None]).astype(float)

    def mean(self, margin: Floats) -> Floats:
        return softmax(margin, axis=-1)

    def intercept(self, y: Floats, offset: Floats, weight: Floats) -> Floats:
        return np.log(positive_mean(y, weight)) - offset @ weight

    def curvature_at(self, y: Floats, error: Floats) -> Floats:
        return y - error

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        return entropy_terms(y - residual / weight) @ weight

    def feasible(self, response: Response, residual: Floats) -> Floats:
        y, weight, width = response.y, response.weight, response.width
        # Clip the wrong classes. The right one then takes what makes each row's residuals sum to 0.
        residual = np.minimum(residual, 0.0) * (1 - y)
        for lo, hi in itertools.pairwise(response.edges):
            own = residual[:, lo:hi].reshape(len(residual), width, -1)
            wrong = -own.sum(axis=1, keepdims=True)
            shrink = 1 / np.maximum(wrong / weight[lo : lo + own.shape[2]], 1.0)
            own = (own + wrong * y[lo:hi].reshape(width, -1)) * shrink
            residual[:, lo:hi] = own.reshape(len(residual), -1)
        return residual
