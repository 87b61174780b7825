"""A penalty and its bounds, bound to the solvers' columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from soslasso.penalties import Separable
from soslasso.penalties.separable import signed_threshold
from soslasso.runtime.arrays import NO_IDS, Floats, Ints
from soslasso.runtime.callbacks import address_of
from soslasso.runtime.compiling import inline_kernel, kernel

# No rescaling can make up for rounding on an unpenalised column, so it is allowed this much more.
LOOSER = 30.0


@kernel
def _largest_sizes(Z: Floats, scale: Floats) -> Floats:
    out = np.zeros(Z.shape[1])
    for k in range(len(Z)):
        for j in range(Z.shape[1]):
            size = abs(Z[k, j]) * scale[k]
            out[j] = out[j] if size <= out[j] else size
    return out


@dataclass
class Term(ABC):
    """`table` has a row each for the columns' weights, lower and upper bounds, and norms."""

    table: Floats
    bounded: bool

    @property
    def weights(self) -> Floats:
        return self.table[0]

    @property
    def lower(self) -> Floats:
        return self.table[1]

    @property
    def upper(self) -> Floats:
        return self.table[2]

    @property
    def norm(self) -> Floats:
        return self.table[3]

    @property
    def set_numbers(self) -> Ints:
        return NO_IDS

    @property
    def convex(self) -> bool:
        return True

    @property
    def ridge(self) -> bool:
        """Whether no alpha makes the penalised coefficients zero."""
        return False

    @property
    def entry_power(self) -> float:
        return 1.0

    @property
    def has_gap(self) -> bool:
        """Whether a duality gap certifies the fit. If not, a stationarity residual does."""
        return True

    @cached_property
    def unpenalised(self) -> Ints:
        return ((self.weights == 0) & (self.norm > 0)).nonzero()[0]

    @cached_property
    def origin(self) -> Floats:
        """The feasible point nearest to zero."""
        return np.minimum(np.maximum(self.lower, 0.0), self.upper)

    def outward(self, z: Floats) -> Floats:
        """The size of each gradient, or 0 where it pushes a coefficient at its origin against a bound."""
        if self.bounded:
            z = z * np.where(z > 0, self.upper > self.origin, self.lower < self.origin)
        return np.abs(z)

    def largest_outward(self, Z: Floats, scale: Floats) -> Floats:
        """The most that `outward` is for any row of Z times its scale."""
        if self.bounded:
            return (self.outward(Z) * scale[:, None]).max(axis=0)
        return _largest_sizes(Z, scale)

    @cached_property
    def typical_threshold(self) -> float:
        """The gradient over the norm at which a typical column enters, at alpha 1."""
        top = self.levels(self.norm, 0.0)
        return float(np.count_nonzero(top) / top.sum()) ** (1 / self.entry_power) if top.any() else 0.0

    def restrict(self, ids: Ints) -> Self:
        """The term on these sorted columns."""
        return self if len(ids) == len(self.weights) else self._restricted(ids)

    def _restricted(self, ids: Ints) -> Self:
        return replace(self, table=self.table.take(ids, axis=1))

    @abstractmethod
    def levels(self, size: Floats, floor: float) -> Floats:
        """The alpha below which each column leaves its origin, given `outward` gradients.

        Levels under `floor` may be understated.
        """

    @abstractmethod
    def conjugate(self, Z: Floats, alphas: Floats, slack: float) -> tuple[Floats, Floats]:
        """For each row of gradients, the least divisor >= 1 that makes it feasible, and the conjugate there."""


@kernel
def _elastic_conjugate(Z: Floats, alphas: Floats, r: float, table: Floats, bounded: bool, slack: float) -> Floats:
    weights, lower, upper, norm = table[0], table[1], table[2], table[3]
    out = np.zeros((2, len(alphas)))
    for k, alpha in enumerate(alphas):
        divisor = 1.0
        for j in range(Z.shape[1]):
            size = abs(Z[k, j]) - slack * norm[j] * (1.0 if weights[j] else LOOSER)
            if size > alpha * r * weights[j] and (r == 1 or weights[j] == 0):
                reach = upper[j] if Z[k, j] > 0 else -lower[j]
                if reach == np.inf:
                    divisor = max(divisor, size / (alpha * r * weights[j]))
        out[0, k] = divisor
        for j in range(Z.shape[1] if bounded or r < 1 else 0):
            size = max(abs(Z[k, j]) - slack * norm[j], 0.0) / divisor
            l1, l2 = alpha * r * weights[j], alpha * (1 - r) * weights[j]
            if size > l1 or bounded:
                w = np.copysign((size - l1) / l2, Z[k, j]) if size > l1 else 0.0
                if not abs(min(max(w, lower[j]), upper[j])) < np.inf:  # over by rounding alone
                    w = 0.0
                w = min(max(w, lower[j]), upper[j])
                out[1, k] += np.copysign(size, Z[k, j]) * w - abs(w) * (l1 + 0.5 * l2 * abs(w))
    return out


@inline_kernel
def bounded_threshold(
    threshold: int, v: float, a: float, step: float, shape: float, lower: float, upper: float
) -> float:
    return min(max(signed_threshold(threshold, v, a, step, shape), lower), upper)


@kernel
def _thresholded(
    threshold: int, shape: float, table: Floats, step: Floats, W: Floats, Z: Floats, alphas: Floats
) -> Floats:
    out = np.empty(W.shape)
    for k, alpha in enumerate(alphas):
        for j in range(len(step)):
            v = W[k, j] + step[j] * Z[k, j]
            out[k, j] = bounded_threshold(threshold, v, alpha * table[0, j], step[j], shape, table[1, j], table[2, j])
    return out


@dataclass
class SeparableTerm(Term):
    """`curvature` bounds the loss's along a column of norm 1. `vacuous` marks a penalty of nothing."""

    penalty: Separable
    curvature: float
    vacuous: bool = False

    @property
    def convex(self) -> bool:
        return self.penalty.convex

    @property
    def ridge(self) -> bool:
        return self.penalty.convex and self.penalty.shape == 0

    @property
    def entry_power(self) -> float:
        return self.penalty.entry_power

    @property
    def has_gap(self) -> bool:
        return self.penalty.convex and not self.vacuous

    @cached_property
    def step(self) -> Floats:
        """The longest step along each column that is sure to descend."""
        return np.divide(1 / self.curvature, self.norm**2, out=np.zeros(len(self.norm)), where=self.norm > 0)

    @cached_property
    def _entry(self) -> Floats:
        weights, live = self.weights, self.weights * self.norm > 0
        factor = self.penalty.entry_factor(
            self.norm if self.convex else self.curvature * np.where(live, self.norm, 1.0) ** 2
        )
        return np.divide(
            factor, weights if self.convex else weights ** (1 / self.entry_power), np.zeros(len(live)), where=live
        )

    def levels(self, size: Floats, floor: float) -> Floats:
        if self.bounded and self.penalty.shape < 1 and self.penalty.convex:
            # Away from zero the ridge term holds a coefficient to its bound too.
            slope = self.penalty.derivatives(np.abs(self.origin), self.weights)[0]
            return np.divide(size, slope, size * self._entry, where=slope > 0)
        return size * self._entry if self.convex else (size * self._entry) ** self.penalty.entry_power

    def conjugate(self, Z: Floats, alphas: Floats, slack: float) -> tuple[Floats, Floats]:
        divisor, value = _elastic_conjugate(Z, alphas, self.penalty.shape, self.table, self.bounded, slack)
        return divisor, value

    def value(self, coef: Floats, alpha: Floats | float) -> Floats:
        return self.penalty.scalar_value(np.abs(coef), alpha * self.weights, self.penalty.shape).sum(axis=-1)

    def thresholded(self, coef: Floats, Z: Floats, alphas: Floats, step: Floats) -> Floats:
        """Where a thresholding step of the given length takes each coordinate, a row for each alpha."""
        return _thresholded(address_of(self.penalty.threshold), self.penalty.shape, self.table, step, coef, Z, alphas)
