"""What every loss provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from soslasso.runtime.arrays import Floats, Ints, as_floats, check_rows, finite_floats, refuse_entry

# The least curvature that a row is given, beside its weight. It keeps Newton's systems definite.
FLAT = 1e-15
_LARGEST_Y = 1e150
_PIECE = 12_000  # margins at a time, so that temporaries stay in cache


class Loss(ABC):
    """The negative log-likelihood of an exponential family, in its natural parameter: the margin.

    Solvers measure it from the saturated model's, and call minus its weighted derivative the residual.
    The residual is weight * (y - mean), and is also the variable of the dual problem.
    """

    name: str
    code: int  # how kernels tell the losses apart
    classifies = False
    quadratic = False  # whether it is least squares, which sees the rows only through their moments
    couples_outputs = False
    curvature_bound: float | None = None  # of one row's loss, along one margin
    usual_curvature = 1.0  # beside the squared loss's; it scales SCAD's and MCP's default gamma
    mean_range: tuple[float, float] = (-np.inf, np.inf)

    def read(self, values: Any, name: str, n_rows: int) -> Any:
        """One task's y, checked, in a form that can be indexed by rows. Classes are read by the dataset."""
        y = as_floats(values, name)
        check_rows(y, name, n_rows, 2)
        if not np.abs(y).max() < _LARGEST_Y:
            refuse_entry(name, y, np.abs(finite_floats(y, name)) >= _LARGEST_Y, "it is too large to square")
        return y

    def output_shape(self, y: Any, n_classes: int) -> tuple[int, ...]:
        """The shape of one row's margin: empty for a single number."""
        return y.shape[1:]

    def coded(self, y: Any, n_outputs: int) -> Floats:
        """A copy of y as the kernels read it, outputs x rows. Classes are given by number."""
        return np.array(y.T, dtype=float, order="C", ndmin=2)

    def held_out(
        self, y: Any, rows: Ints, weight: Floats, margins_of: Callable[[Ints], Floats], training: Floats | None
    ) -> Floats:
        """Half the deviance of `rows` under each of some models, as a sum with a `weight` for each of those rows.

        `margins_of(rows)` is rows x models x outputs. `training` has the weights that the models were fitted
        with, for a loss that judges a row against the others.
        """
        return weight @ self.pointwise(y[rows], margins_of(rows)) - weight @ self.saturated(y[rows])

    def saturated_log_likelihood(self, y: Any) -> float:
        """That of the model that fits every row exactly, which information criteria start from."""
        return 0.0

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
