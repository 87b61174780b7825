"""Penalties that are a sum over the coefficients."""

from abc import abstractmethod

import numpy as np

from soslasso.penalties.base import Offer, Penalty
from soslasso.runtime.arrays import Floats
from soslasso.runtime.callbacks import address_of, call
from soslasso.runtime.compiling import inline_kernel, kernel

# Where a convex penalty's formulas are compared. They avoid round numbers, at which it may have corners.
_TRIAL_SIZES, _TRIAL_STRENGTHS = np.geomspace(0.0013, 2.3, 12), (0.031, 0.73, 1.9)


@inline_kernel
def signed_threshold(threshold: int, v: float, a: float, step: float, shape: float) -> float:
    """The scalar prox, from a penalty's `threshold` of abs(v)."""
    if a == 0 or step == 0:
        return v
    size = call(threshold, (abs(v), a, step, shape))
    return size if v >= 0 or size == 0 else -size


@kernel
def threshold_each(threshold: int, v: Floats, a: Floats, step: float, shape: float) -> Floats:
    out = np.empty(len(v))
    for j in range(len(v)):
        out[j] = signed_threshold(threshold, v[j], a[j], step, shape)
    return out


class Separable(Penalty):
    """The sum of one function of t = abs(w_j) and a = alpha * weights[j], with one shape parameter.

    The function is 0 at t = 0. Set `convex = False` unless it is convex in t.
    """

    @property
    def offers(self) -> Offer:
        return Offer.PROX | Offer.THRESHOLD

    @property
    def selects(self) -> bool:
        return not self.convex or self.slope_at_zero() > 0

    @property
    def shape(self) -> float:
        """The shape parameter, checked."""
        return 1.0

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

    @property
    def entry_power(self) -> float:
        """Zero is a coordinate's best value while a >= (entry_factor * abs(gradient)) ** entry_power."""
        return 1.0

    def entry_factor(self, curvature: Floats) -> Floats | float:
        """See `entry_power`. `curvature` is the loss's along each coordinate. A convex penalty is not asked."""
        return 1 / max(self.slope_at_zero(), 1e-100)

    @np.errstate(all="ignore")
    def slope_at_zero(self, a: float = 1.0) -> float:
        at_zero, beside = np.broadcast_to(self.derivatives(np.array([0.0, 1e-150]), np.full(2, a))[0], 2)
        # A formula for t > 0 may fail at 0 itself, or leave the kink out there.
        is_smooth = at_zero == 0 and beside < 1e-6 * a
        return 0.0 if is_smooth else float(beside)

    @np.errstate(all="ignore")
    def check_convex(self) -> None:
        """Refuse formulas that are not those of one convex function, since its duality gap would be false."""
        bare, t = self.with_defaults(), np.append(0.0, _TRIAL_SIZES)
        vars(bare)["weights"] = None
        for strength in _TRIAL_STRENGTHS:
            a, kink = np.full(len(t), strength), self.slope_at_zero(strength)
            values = self.scalar_value(t, a, self.shape)
            slopes = np.append(kink, np.broadcast_to(self.derivatives(t[1:], a[1:])[0], len(t) - 1))
            chords, rounding = np.diff(values) / np.diff(t), 1e-6 * (slopes[1:] + strength)
            faults = {
                "it is not convex; set convex = False": (np.diff(slopes) < -rounding).any(),
                "scalar_value is not 0 at 0": abs(values[0]) > rounding[0],
                "derivatives does not give the slope of scalar_value": (
                    (chords < slopes[:-1] - rounding) | (chords > slopes[1:] + rounding)
                ).any(),
                "value is not the sum of scalar_value": not np.isclose(bare.value(t, strength), values.sum()),
                "threshold does not match derivatives": (
                    np.abs(bare.prox(t + slopes / 2, strength, 0.5) - t) > 1e-6 * (t + slopes + strength)
                ).any(),
                "its slope at zero does not grow with a as entry_power says": not np.isclose(
                    kink, self.slope_at_zero() * strength ** (1 / self.entry_power)
                ),
            }
            for fault, found in faults.items():
                if found:
                    raise ValueError(f"{type(self).__name__} cannot be fitted: {fault}.")

    def _value(self, w: Floats, alpha: float) -> float:
        a = alpha * self.resolve_weights([w.size])
        return float(self.scalar_value(np.abs(w.ravel()), a, self.shape).sum(where=a > 0))

    def _prox(self, v: Floats, alpha: float, step: float) -> Floats:
        a = alpha * self.resolve_weights([v.size])
        return threshold_each(address_of(self.threshold), v.flatten(), a, step, self.shape)
