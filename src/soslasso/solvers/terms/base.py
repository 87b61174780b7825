"""What the path loop and the solvers can ask of any penalty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from soslasso.data.stack import Stack
from soslasso.penalties.base import Offer
from soslasso.runtime.arrays import NO_IDS, Floats, Ints
from soslasso.runtime.compiling import kernel

WEIGHT, LOWER, UPPER, NORM = range(4)  # the rows of `traits`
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
    """`traits` has a column for each of the solvers' columns. `curvature` bounds the loss's along one of norm 1."""

    penalty: Any
    traits: Floats
    bounded: bool
    curvature: float

    needs: ClassVar[Offer]
    needs_convexity: ClassVar[bool] = True
    takes_any_bounds: ClassVar[bool] = False  # or only 0 and infinity
    weights_stretch: ClassVar[bool] = False  # whether feature weights go into the columns, leaving weights of 1

    @staticmethod  # noqa: B027
    def check(penalty: Any) -> None:
        """Refuse a penalty that this kind of term could not certify."""

    @classmethod
    def bind(cls, penalty: Any, traits: Floats, bounded: bool, curvature: float, stack: Stack, structure: Any) -> Self:
        """`structure` is from the penalty's `standard_form`."""
        return cls(penalty, traits, bounded, curvature)

    @abstractmethod
    def value(self, coef: Floats, set_norms: Floats, alpha: float) -> float: ...

    @abstractmethod
    def prox(self, v: Floats, set_norms: Floats, alpha: float, step: Floats) -> tuple[Floats, Floats]:
        """The prox within the bounds, and its set norms, for which `set_norms` is a guess."""

    @abstractmethod
    def levels(self, size: Floats, floor: float) -> Floats:
        """The alpha below which each column leaves its origin, given `outward` gradients.

        Levels under `floor` may be understated.
        """

    def conjugate(self, Z: Floats, alphas: Floats, slack: float) -> tuple[Floats, Floats]:
        """For each row of gradients, the least divisor >= 1 that makes it feasible, and the conjugate there.

        Only a term that `has_gap` is asked.
        """
        raise NotImplementedError

    def coordinate_moves(self, coef: Floats, Z: Floats, alphas: Floats) -> Floats:
        """How far a `step` along each coordinate alone would move it, by alpha. Only a term with no gap is asked."""
        raise NotImplementedError

    def set_norms(self, coef: Floats) -> Floats:
        """The norm of each set's share, in the best split of these coefficients."""
        return coef[:0]

    @property
    def set_numbers(self) -> Ints:
        return NO_IDS

    @property
    def weights(self) -> Floats:
        return self.traits[WEIGHT]

    @property
    def lower(self) -> Floats:
        return self.traits[LOWER]

    @property
    def upper(self) -> Floats:
        return self.traits[UPPER]

    @property
    def norm(self) -> Floats:
        return self.traits[NORM]

    @property
    def convex(self) -> bool:
        return self.penalty.convex

    @property
    def has_gap(self) -> bool:
        """Whether a duality gap certifies the fit. If not, a stationarity residual does."""
        return self.convex

    @property
    def ridge(self) -> bool:
        """Whether no alpha makes the penalised coefficients zero."""
        return False

    @property
    def entry_power(self) -> float:
        return 1.0

    @cached_property
    def unpenalised(self) -> Ints:
        return ((self.weights == 0) & (self.norm > 0)).nonzero()[0]

    @cached_property
    def origin(self) -> Floats:
        """The feasible point nearest to zero."""
        return np.minimum(np.maximum(self.lower, 0.0), self.upper)

    @cached_property
    def step(self) -> Floats:
        """The longest step along each column that is sure to descend."""
        return np.divide(1 / self.curvature, self.norm**2, out=np.zeros(len(self.norm)), where=self.norm > 0)

    @cached_property
    def typical_threshold(self) -> float:
        """The gradient over the norm at which a typical column enters, at alpha 1."""
        top = self.levels(self.norm, 0.0)
        return float(np.count_nonzero(top) / top.sum()) ** (1 / self.entry_power) if top.any() else 0.0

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

    def restrict(self, ids: Ints) -> Self:
        """The term on these sorted columns."""
        if len(ids) == len(self.weights):
            return self
        return replace(self, traits=self.traits.take(ids, axis=1), **self._structure_on(ids))

    def _structure_on(self, ids: Ints) -> dict[str, Any]:
        return {}
