"""Penalties that are a sum over the coefficients."""

from abc import abstractmethod

import numpy as np

from soslasso.penalties.base import Penalty
from soslasso.runtime.arrays import Floats
from soslasso.runtime.callbacks import address_of, call
from soslasso.runtime.compiling import inline_kernel, kernel


@inline_kernel
def signed_threshold(threshold: int, v: float, a: float, step: float, shape: float) -> float:
    """The scalar prox, from a penalty's `threshold` of abs(v)."""
    if a == 0 or step == 0:
        return v
    size = call(threshold, (abs(v), a, step, shape))
    return size if v >= 0 or size == 0 else -size


@kernel
def threshold_each(threshold: int, v: Floats, a: Floats, step: Floats, shape: float) -> Floats:
    out = np.empty(len(v))
    for j in range(len(v)):
        out[j] = signed_threshold(threshold, v[j], a[j], step[j], shape)
    return out


class Separable(Penalty):
    """The sum of one function of t = abs(w_j) and a = alpha * weights[j], with one shape parameter."""

    # Zero is a coordinate's best value while a >= (entry_factor * abs(gradient)) ** entry_power.
    @property
    def entry_power(self) -> float:
        return 1.0

    @abstractmethod
    def entry_factor(self, curvature: Floats) -> Floats | float:
        """See `entry_power`. `curvature` is the loss's along each coordinate."""

    @property
    @abstractmethod
    def shape(self) -> float:
        """The shape parameter, checked."""

    @staticmethod
    @abstractmethod
    def scalar_value(t: Floats, a: Floats, shape: float) -> Floats:
        """The function itself. numba also compiles this for single numbers."""

    @abstractmethod
    def derivatives(self, t: Floats, a: Floats) -> tuple[Floats, Floats]:
        """Its first and second derivatives, at t > 0."""

    @staticmethod
    @abstractmethod
    def threshold(v: float, a: float, step: float, shape: float) -> float:
        """The t >= 0 that minimises (t - v)^2 / 2 + step * scalar_value(t, a). numba compiles this."""

    def _value(self, w: Floats, alpha: float) -> float:
        return float(self.scalar_value(np.abs(w), alpha * self.resolve_weights([len(w)]), self.shape).sum())

    def _prox(self, v: Floats, alpha: float, step: float) -> Floats:
        a = alpha * self.resolve_weights([len(v)])
        return threshold_each(address_of(self.threshold), v, a, np.full(len(v), step), self.shape)
