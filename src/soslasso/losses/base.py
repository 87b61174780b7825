"""What every loss provides."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from soslasso.runtime.arrays import Floats

# The least curvature that a row is given, beside its weight. It keeps Newton's systems definite.
FLAT = 1e-15
_PIECE = 12_000  # margins at a time, so that temporaries stay in cache


class Loss(ABC):
    """The negative log-likelihood of an exponential family, in its natural parameter: the margin.

    Solvers measure it from the saturated model's, and call minus its weighted derivative the residual.
    The residual is weight * (y - mean), and is also the variable of the dual problem.
    """

    name: str
    code: int  # how kernels tell the losses apart
    classifies = False
    couples_outputs = False
    curvature_bound: float | None = None  # of one row's loss, along one margin
    mean_range: tuple[float, float] = (-np.inf, np.inf)

    @abstractmethod
    def mean(self, margin: Floats) -> Floats:
        """The inverse link."""

    def intercept(self, mean: Floats, offset: Floats, weight: Floats) -> Floats:
        """For each output, about the intercept that gives this mean beside a row of offsets. Exact without them."""
        return mean - offset @ weight

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """The diagonal term of the Hessian where the model has this mean."""

    @abstractmethod
    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        """The dual objective's share, for each row of `residual`."""

    def saturated(self, y: Any) -> Floats:
        """The least loss that each row can have."""
        return np.zeros(len(y))

    def feasible(self, y: Floats, weight: Floats, residual: Floats, edges: Any, width: int) -> Floats:
        """The nearest residuals that some model could have. `residual` may be overwritten."""
        low, high = self.mean_range
        if low > -np.inf:
            np.minimum(residual, weight * (y - low), out=residual)
        if high < np.inf:
            np.maximum(residual, weight * (y - high), out=residual)
        return residual

    def pointwise(self, y: Any, margin: Floats) -> Floats:
        """Each row's loss at each alpha, summed over any responses.

        Parameters
        ----------
        y : array of shape (n,) or (n, responses)
            Classes are given by number.
        margin : array of shape (n, alphas) or (n, alphas, outputs)
        """
        from soslasso.losses.evaluate import row_losses

        y, margin = np.asarray(y, dtype=float), np.atleast_3d(margin)
        K = margin.shape[2]
        coded = y[:, None] == np.arange(K) if self.couples_outputs else y.reshape(len(y), K)
        out, height = np.empty(margin.shape[:2]), 1 + _PIECE // (margin.shape[1] * K)
        for top in range(0, len(y), height):
            own = margin[top : top + height].transpose(2, 0, 1)
            own_y = np.broadcast_to(coded[top : top + height].T[:, :, None], own.shape)
            out[top : top + height] = row_losses(self, own_y, own).sum(axis=0)
        out += self.saturated(y)[:, None]
        return out


def entropy_terms(probability: Floats) -> Floats:
    """-p log p, which is 0 at 0."""
    return -probability * np.log(np.maximum(probability, 1e-300))
