"""The elastic net."""

import functools
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from soslasso.penalties.base import Offer
from soslasso.penalties.separable import Separable
from soslasso.runtime.arrays import Floats, number_in

_ELASTIC = Offer.PROX | Offer.THRESHOLD | Offer.ELASTIC
_FORMULAS = ("scalar_value", "derivatives", "threshold", "value", "prox", "_value", "_prox")


@functools.cache
def _keeps_formulas(kind: Any) -> bool:
    """A subclass that replaces any of them is some other penalty."""
    return all(getattr(kind, name) is getattr(Elastic, name) for name in _FORMULAS)


class Elastic(Separable):
    """a (r t + (1 - r) t^2 / 2), whose shape is r."""

    @property
    def offers(self) -> Offer:
        is_elastic = _keeps_formulas(self.__class__) and self.convex and 0 <= self.shape <= 1
        return _ELASTIC if is_elastic else super().offers

    @property
    def ridge_share(self) -> float:
        return 1 - self.shape if Offer.ELASTIC in self.offers else 0.0

    @staticmethod
    def scalar_value(t: Floats, a: Floats, r: float) -> Floats:
        return a * t * (r + 0.5 * (1 - r) * t)

    def derivatives(self, t: Floats, a: Floats) -> tuple[Floats, Floats]:
        r = self.shape
        return a * (r + (1 - r) * t), a * (1 - r)

    @staticmethod
    def threshold(v: float, a: float, step: float, shape: float) -> float:
        return max(v - step * a * shape, 0.0) / (1 + step * a * (1 - shape))


@dataclass(eq=False, repr=False)
class L1L2(Elastic):
    """The elastic net: alpha * sum_j d_j (r abs(w_j) + (1 - r) w_j^2 / 2).

    Parameters
    ----------
    l1_ratio : float
        r, from 0 (ridge) to 1 (the lasso).
    weights : array, optional
        d, one for each feature. 0 leaves a feature unpenalised.
    """

    l1_ratio: float = 0.5
    weights: ArrayLike | None = None

    @property
    def shape(self) -> float:
        return number_in(self.l1_ratio, "l1_ratio", 0, 1)
