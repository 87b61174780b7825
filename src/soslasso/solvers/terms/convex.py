"""Any convex sum over the coefficients. Its conjugate is found from its slope."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from soslasso.runtime.arrays import Bools, Floats
from soslasso.solvers.terms.base import LOOSER
from soslasso.solvers.terms.separable import SeparableTerm

_TINY, _HUGE = 1e-150, 1e150
_BISECTIONS = 62  # of the logarithms between those two, which leaves neighbouring floats


def _last_true(holds: Callable[[Floats], Bools], count: int) -> Floats:
    """For each of `count` conditions, which hold up to some positive number and not past it, that number."""
    low, high = np.full(count, _TINY), np.full(count, _HUGE)
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        below = holds(middle)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.where(low > _TINY, low, 0.0)


@dataclass
class ConvexTerm(SeparableTerm):
    needs_convexity = takes_any_bounds = True

    @staticmethod
    def check(penalty: Any) -> None:
        penalty.check_convex()

    @cached_property
    def _kink(self) -> float:
        return self.penalty.slope_at_zero()

    @property
    def ridge(self) -> bool:
        return self._kink == 0

    def _entry_factor(self, live: np.ndarray) -> float:
        # Convexity settles this, so an `entry_factor` that was inherited from another formula does no harm.
        return 1 / max(self._kink, 1e-100)

    def _slope(self, t: Floats, a: Floats) -> Floats:
        return self.penalty.derivatives(t, a)[0]

    def levels(self, size: Floats, floor: float) -> Floats:
        levels = super().levels(size, floor)
        if self.bounded:  # at a bound away from zero, the slope there is what holds a coefficient
            away = ((self.origin != 0) & (levels > 0)).nonzero()[0]
            levels[away] = self._release_levels(np.abs(self.origin[away]), self.weights[away], size[away])
        return levels

    @np.errstate(all="ignore")
    def _release_levels(self, t: Floats, weights: Floats, size: Floats) -> Floats:
        return _last_true(lambda alpha: self._slope(t, alpha * weights) < size, len(t))

    @np.errstate(all="ignore")
    def conjugate(self, Z: Floats, alphas: Floats, slack: float) -> tuple[Floats, Floats]:
        penalised, a = self.weights > 0, alphas[:, None] * self.weights
        size = np.maximum(np.abs(Z) - slack * self.norm * np.where(penalised, 1.0, LOOSER), 0.0)

        # The conjugate is infinite past the penalty's steepest slope, unless a bound is in the way.
        steepest = np.where(penalised, self._slope(np.full(Z.shape, _HUGE), a), 0.0)
        endless = np.where(Z > 0, self.upper, -self.lower) == np.inf
        too_steep = endless & (size > steepest)
        divisor = np.where(too_steep, size / steepest, 1.0).max(axis=1, initial=1.0)
        size /= divisor[:, None]
        size = np.where(too_steep, np.minimum(size, steepest), size)

        # It is size * t - penalty(t), at the t where the slope reaches the size.
        past_kink = penalised & (size > self._kink * a ** (1 / self.entry_power))
        own_size, own_a = size[past_kink], a[past_kink]
        t = np.where(penalised | (size == 0), 0.0, _HUGE)
        t[past_kink] = _last_true(lambda t: self._slope(t, own_a) < own_size, len(own_a))
        w = np.copysign(t, Z).clip(self.lower, self.upper)
        return divisor, (np.copysign(size, Z) * w).sum(axis=1) - self.values(w, alphas[:, None])
