"""What SCAD and MCP share: a lasso near zero, which levels off by gamma times alpha."""

from dataclasses import dataclass
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from soslasso.penalties.separable import Separable
from soslasso.runtime.arrays import number_in


@dataclass(eq=False, repr=False)
class FoldedConcave(Separable):
    gamma: float | None = None
    weights: ArrayLike | None = None

    convex = False
    least_gamma: ClassVar[float]
    usual_gamma: ClassVar[float]  # for the squared loss

    @property
    def shape(self) -> float:
        if self.gamma is None:
            return self.usual_gamma
        return number_in(self.gamma, f"{type(self).__name__}'s gamma", self.least_gamma, ends=False)

    def with_defaults(self, curvature: float = 1.0) -> Self:
        # If the penalty curved more than the loss, each feature would leap from zero to its unpenalised size.
        filled = super().with_defaults(curvature)
        if self.gamma is None:
            filled.gamma = self.usual_gamma / curvature
        return filled
