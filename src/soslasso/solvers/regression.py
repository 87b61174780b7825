"""The loss and the data in the solvers' terms, and the way back to the caller's."""

import copy
import itertools
from typing import Self

import numpy as np

from soslasso.data import Dataset
from soslasso.data.compress import compress, worth_compressing
from soslasso.data.stack import Stack
from soslasso.losses.evaluate import Derivatives, evaluate
from soslasso.runtime.arrays import Floats
from soslasso.solvers.memory import NewtonMemory

_EPSILON = 1e-14  # about the relative rounding in a sum over the rows


class Regression:
    """Every task and output as one regression, on the columns of `stack`.

    Attributes
    ----------
    loss : the loss, with any parameters learnt from these rows.
    saturated : what that loss is measured from.
    blocks : the uncompressed design of each of the stack's blocks.
    level : what was taken from each block's y.
    factor : a caller's coefficient is `factor` times the solvers'.
    start : the intercepts of the model with no features; exact if `exact_start`.
    null_loss : that model's loss. Rounding levels are measured against it.
    slack : the rounding error in the product of a residual and a column of norm 1.
    """

    @classmethod
    def of(cls, data: Dataset, fit_intercept: bool, standardize: bool, stretch: Floats | None, n_alphas: int) -> Self:
        """A new one, or one that shares its moments and copied columns with an earlier fit's on these rows."""
        if data.prepared is None or stretch is not None:
            return cls(data, fit_intercept, standardize, stretch, n_alphas)
        key = fit_intercept, standardize, n_alphas * data.loss.quadratic  # which decides on compressing
        if key not in data.prepared:
            data.prepared.clear()
            data.prepared[key] = cls(data, fit_intercept, standardize, None, n_alphas)
            data.prepared[key].data = None  # a cycle would keep the columns in memory
        shared = copy.copy(data.prepared[key])
        shared.data, shared.stack, shared.memory = data, shared.stack.for_another_fit(), NewtonMemory()
        return shared

    def __init__(
        self, data: Dataset, fit_intercept: bool, standardize: bool, stretch: Floats | None, n_alphas: int
    ) -> None:
        self.data, self.fit_intercept = data, fit_intercept and data.loss.has_intercept
        # A loss with no intercept ignores constants, so centring is free.
        designs = data.designs(centre=fit_intercept or not data.loss.has_intercept, standardize=standardize)
        n_outputs, self.blocks = data.n_outputs, [design for design in designs for _ in range(data.n_outputs)]
        ys, offsets = data.coded([design.rows for design in designs])
        loss = self.loss = data.loss.with_defaults(ys, [design.weight for design in designs], offsets)
        self.saturated = sum(loss.saturated(y, design.weight) for y, design in zip(ys, designs, strict=True))

        # Least squares on centred columns needs no column for the intercept.
        centred = loss.quadratic and all(design.dense for design in designs)
        self.level = np.zeros((len(designs), n_outputs))
        for task, (y, design) in enumerate(zip(ys, designs, strict=True) if loss.quadratic else ()):
            if data.offset[task] is not None:
                y -= offsets[task]
            if fit_intercept:  # measured from a real row, so that a constant y becomes exactly 0
                level = self.level[task] = y[:, 0] + (y - y[:, :1]) @ design.weight
                y -= level[:, None]
            if centred and worth_compressing(design, n_outputs, n_alphas):
                designs[task], ys[task] = compress(design, y)
        for task, y in enumerate(ys if loss.of_residual and fit_intercept else ()):
            self.level[task] = np.median(y - offsets[task], axis=1)  # or a large mean would cost the gap its digits
            y -= self.level[task][:, None]
        self._ys, self.memory = ys, NewtonMemory()

        self.stack = stack = Stack(designs, n_outputs, self.fit_intercept and not centred, stretch)
        self.factor = stack.per_column([design.factor for design in self.blocks], 1.0)
        self.factor[self.factor == 0] = 1.0  # a column of no effect may still be bounded away from 0
        if stretch is not None:
            self.factor *= stack.stretch
        width = n_outputs if loss.couples_outputs else 1
        self.part_columns = stack.column_edges[::width]
        weight = np.concatenate([design.weight for design in stack.blocks])
        y = np.concatenate(ys, axis=None)
        offset = np.zeros(len(weight)) if loss.quadratic else np.concatenate(offsets, axis=None)
        self.response = loss.response(y, weight, offset, width, stack.row_edges[::width].copy())
        self.start = np.zeros(len(stack.intercepts))
        if stack.ones and not loss.quadratic:
            self.start = self.intercepts_beside(offset)
        self._measure_null()

    def intercepts_beside(self, margin: Floats) -> Floats:
        """About the best intercepts to add to these margins."""
        stack, found = self.stack, []
        spans = itertools.pairwise(stack.row_edges[:: stack.n_outputs].tolist())
        for y, design, (lo, hi) in zip(self._ys, stack.designs, spans, strict=True):
            found.append(self.loss.intercept(y, margin[lo:hi].reshape(stack.n_outputs, -1), design.weight))
        return np.concatenate(found)

    def _measure_null(self) -> None:
        weight, margin = self.response.weight, self.response.offset
        if self.stack.ones:
            margin = margin + np.repeat(self.start, np.diff(self.stack.row_edges))
        self.start_loss, local = evaluate(self.response, margin)
        if not np.isfinite(self.start_loss):
            raise ValueError("offset is so large that the loss overflows; it should be on the margin's scale.")
        self.start_residual = local.residual
        # A y that the intercept fits exactly leaves only rounding, which is no scale to measure against.
        noise = 0.0 if self.loss.quadratic else self._rounding(margin, local)
        if self.start_loss < -noise:
            raise ValueError(f"The {self.loss.name} loss is negative. It must be measured from its least value.")
        self.null_loss = self.start_loss + noise
        self.exact_start = not self.stack.ones or self._is_settled(local)
        self.curvature = self.loss.curvature_bound or _working_curvature(local, weight)
        # Where rows are coupled, a residual is a difference of sums, which can cancel.
        size = np.hypot(local.residual, 0.1 * local.diagonal) if self.response.couple else local.residual
        self.slack = _EPSILON * float(np.sqrt(size**2 @ (1 / weight) + noise * self.curvature))

    def _rounding(self, margin: Floats, local: Derivatives) -> float:
        """More than rounding can leave of the loss at these margins."""
        curvature = float(local.diagonal.sum())
        if self.loss.has_units:
            return curvature * (100 * _EPSILON * np.abs(margin).max()) ** 2 + 10 * _EPSILON * abs(self.saturated)
        return 10 * _EPSILON * curvature + 1e-20

    def _is_settled(self, local: Derivatives) -> bool:
        """Whether there is no offset, and Newton's step on any intercept would gain only rounding."""
        if np.count_nonzero(self.response.offset):
            return False
        pull, curve = (np.add.reduceat(own, self.stack.row_edges[:-1]) for own in (local.residual, local.diagonal))
        return not np.count_nonzero(pull * pull > 10 * _EPSILON * self.null_loss * curve)


def _working_curvature(local: Derivatives, weight: Floats) -> float:
    """A stand-in where there is no bound, as with a log link: fitted means stay near the largest count."""
    return 2 * float(((local.diagonal + np.maximum(local.residual, 0.0)) / weight).max())
