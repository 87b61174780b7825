"""The log loss for any number of classes."""

import itertools
from typing import Any

import numpy as np
from scipy.special import softmax

from soslasso.losses.base import Loss, Variance
from soslasso.losses.evaluate import Derivatives, Observed, Response
from soslasso.losses.likelihood import FLAT, entropy_terms, positive_mean
from soslasso.runtime.arrays import Floats
from soslasso.runtime.compiling import ordered_inline_kernel, unsigned
from soslasso.runtime.elementary import exp_of_negative, log1p_of


@ordered_inline_kernel
def _below(largest: float, margin: float) -> float:
    """Taken before anything is added to it, or a sure row's small loss would be rounded away."""
    return largest - margin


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
        largest, best, others = np.full(n, -np.inf), np.zeros(n), np.zeros(n)
        for k in range(width):  # a class at a time, so that the loops vectorise
            own = margin[k * n : (k + 1) * n]
            for i in range(n):
                value, top, leader = own[i], largest[i], best[i]
                largest[i], best[i] = (value if value > top else top), (float(k) if value > top else leader)
        for k in range(width):
            for i in range(unsigned(n)):
                at = unsigned(k * n) + i
                odds = curvature[at] = max(exp_of_negative(margin[at] - largest[i]), FLAT)
                others[i] += 0.0 if best[i] == k else odds
        spare, share, root = np.empty(n), np.empty(n), np.empty(n)
        for i in range(n):
            spare[i], share[i], root[i] = log1p_of(others[i]), 1.0 / (1.0 + others[i]), np.sqrt(weight[i])
        for k in range(width):
            for i in range(unsigned(n)):
                at = unsigned(k * n) + i
                losses[at] = y[at] * (spare[i] + _below(largest[i], margin[at]))
                probability, rest = curvature[at] * share[i], others[i] * share[i]
                residual[at] = weight[i] * (rest if (best[i] == k) & (y[at] > 0) else y[at] - probability)
            for i in range(unsigned(n)):
                at = unsigned(k * n) + i
                probability = curvature[at] * share[i]
                curvature[at], coupling[at] = weight[i] * probability, root[i] * probability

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
