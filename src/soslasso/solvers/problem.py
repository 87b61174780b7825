"""The loss and the data in the solvers' terms, and the way back to the caller's."""

import copy
from typing import Self

import numpy as np

from soslasso.data import Dataset, Design
from soslasso.data.compress import compress, worth_compressing
from soslasso.data.stack import Stack
from soslasso.losses.evaluate import Response, evaluate
from soslasso.runtime.arrays import Floats

# A mean that stands in for zero, where a class or a count never occurs.
_NEVER = 1e-20


class Problem:
    """Every task and output as one regression, on the columns of `stack`.

    Attributes
    ----------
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
        shared.data, shared.stack = data, shared.stack.for_another_fit()
        return shared

    def __init__(
        self, data: Dataset, fit_intercept: bool, standardize: bool, stretch: Floats | None, n_alphas: int
    ) -> None:
        loss = data.loss
        self.data, self.loss, self.fit_intercept = data, loss, fit_intercept
        K, self.quadratic = data.n_outputs, loss.quadratic
        self.designs = data.designs(centre=fit_intercept, standardize=standardize)
        centred = self.quadratic and all(design.dense for design in self.designs)
        designs: list[Design] = []
        ys, offsets, levels, start = [], [], [], []
        for target, given_offset, design in zip(data.targets, data.offset, self.designs, strict=True):
            y, level = loss.coded(target[design.rows], K), np.zeros(K)
            offset = np.zeros(y.shape) if given_offset is None else given_offset[design.rows].T
            if self.quadratic:
                y -= offset
                if fit_intercept:  # measured from a real row, so that a constant y becomes exactly 0
                    level = y[:, 0] + (y - y[:, :1]) @ design.weight
                    y -= level[:, None]
                if centred and worth_compressing(design, K, n_alphas):
                    design, y = compress(design, y)
                offset = np.zeros(y.shape)
                start.append(np.zeros(K))
            else:
                start.append(loss.intercept(np.maximum(y @ design.weight, _NEVER), offset, design.weight))
            designs.append(design)
            ys.append(y.ravel())
            offsets.append(offset.ravel())
            levels.append(level)
        self.stack = stack = Stack(designs, K, fit_intercept and not centred, stretch)
        self.level = np.concatenate(levels)
        self.start = np.concatenate(start)[: len(stack.intercepts)]
        self.exact_start = self.quadratic or not fit_intercept or all(offset is None for offset in data.offset)
        self.blocks = [design for design in self.designs for _ in range(K)]
        self.factor = stack.per_column([design.factor for design in self.blocks], 1.0)
        self.factor[self.factor == 0] = 1.0  # a column of no effect may still be bounded away from 0
        self.factor *= stack.stretch
        width = K if loss.couples_outputs else 1
        self.part_columns = stack.column_edges[::width]
        weight = np.concatenate([design.weight for design in stack.blocks])
        edges = stack.row_edges[::width].copy()
        self.response = Response(loss.code, width, np.concatenate(ys), weight, np.concatenate(offsets), edges)
        self._measure_null()

    def _measure_null(self) -> None:
        y, weight = self.response.y, self.response.weight
        margin = self.response.offset
        if self.stack.ones:
            margin = margin + np.repeat(self.start, np.diff(self.stack.row_edges))
        self.start_loss, local = evaluate(self.response, margin)
        if not np.isfinite(self.start_loss):
            raise ValueError("offset is so large that the loss overflows; it should be on the margin's scale.")
        self.start_residual = local.residual
        # A y that the intercept fits exactly leaves only rounding, which is no scale to measure against.
        noise = 0.0 if self.quadratic else 1e-13 * float(weight @ y) + _NEVER
        self.null_loss = self.start_loss + noise
        # Poisson's curvature has no bound, but fitted means stay near the largest count.
        self.curvature = self.loss.curvature_bound or 2 * float(np.maximum(y, local.diagonal / weight).max())
        self.slack = 1e-14 * float(np.sqrt(local.residual**2 @ (1 / weight) + noise * self.curvature))
