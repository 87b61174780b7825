"""The alphas that tuning tries."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from soslasso.penalties import get_penalty
from soslasso.resampling.problem import Problem
from soslasso.runtime.arrays import Floats, whole_number
from soslasso.solvers.grid import MOST_ALPHAS, default_ratio, read_alphas, read_ratio

# Ridge still halves a direction at an alpha of its squared singular value, so the best lies beyond them.
_ABOVE_LARGEST_SINGULAR = 10.0
_BELOW_LEAST_SINGULAR = 1e-3
_LEAST_RIDGE_SPAN = 1e-6
_STEPS_TO_GIVEN = 20
_DEEPEST_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Grid:
    """Falling `values`, which `path` takes as its argument `kind`.

    "fractions" multiply each fit's own largest alpha, so that held-out rows have no say in the grid.

    Attributes
    ----------
    starts_empty : whether the first of some "alphas" is the one at which a fit to all the rows is empty.
    fixed : whether only the last value may be chosen, the others being there to draw.
    """

    kind: str
    values: Floats
    starts_empty: bool = False
    fixed: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def options(self, part: slice = slice(None)) -> dict[str, Any]:
        """The argument of `path` that asks for this grid, or a part of it."""
        return {self.kind: self.values[part]}

    def padded(self, length: int) -> "Grid":
        """With its last value repeated up to this length, which costs no fits."""
        return replace(self, values=self.values[np.minimum(np.arange(length), len(self) - 1)])


def given_grid(alphas: Any) -> Grid:
    """The caller's alphas, in any order."""
    return Grid("alphas", np.sort(read_alphas(alphas, "alphas"))[::-1])


def _spans_the_spectrum(penalty: Any, alpha_min_ratio: float | None) -> bool:
    return not get_penalty(penalty).selects and alpha_min_ratio is None


def _ridge_fractions(problem: Problem, penalty: Any, n_alphas: int) -> tuple[float, Floats]:
    """The largest squared singular value, and ridge's grid as multiples of it."""
    largest, least = problem.alpha_grid(penalty, n_alphas=2)
    last = min(_LEAST_RIDGE_SPAN, _BELOW_LEAST_SINGULAR * least / largest)
    return largest, np.geomspace(_ABOVE_LARGEST_SINGULAR, last, whole_number(n_alphas, "n_alphas", MOST_ALPHAS))


def relative_grid(problem: Problem, penalty: Any, n_alphas: int = 100, alpha_min_ratio: float | None = None) -> Grid:
    """The default grid as fractions, for nested cross-validation."""
    if _spans_the_spectrum(penalty, alpha_min_ratio):
        return Grid("fractions", _ridge_fractions(problem, penalty, n_alphas)[1])
    last = read_ratio(alpha_min_ratio) or default_ratio(problem)
    # Counted from the small end, so that a grid of one is not the empty model.
    return Grid("fractions", np.geomspace(last, 1, n_alphas)[::-1])


def absolute_grid(
    problem: Problem, penalty: Any, alphas: Any = None, n_alphas: int = 100, alpha_min_ratio: float | None = None
) -> Grid:
    """The alphas given, or else the default grid of all the rows. A whole number for `alphas` is their count."""
    if isinstance(alphas, numbers.Integral):
        alphas, n_alphas = None, int(alphas)
    if alphas is not None:
        return given_grid(alphas)
    if _spans_the_spectrum(penalty, alpha_min_ratio):
        largest, fractions = _ridge_fractions(problem, penalty, n_alphas)
        return Grid("alphas", largest * fractions)
    values = problem.alpha_grid(penalty, n_alphas=n_alphas, alpha_min_ratio=alpha_min_ratio)
    return Grid("alphas", values, starts_empty=True)


def grid_down_to(problem: Problem, penalty: Any, alpha: float) -> Grid:
    """A short path that ends at a given alpha, which is then the only choice."""
    top = problem.alpha_grid(penalty, n_alphas=1)[0]
    if alpha >= top:
        above = np.array([2 * alpha or 1.0])
    else:
        above = np.geomspace(top, max(alpha, _DEEPEST_STEP * top), _STEPS_TO_GIVEN)[:-1]
    return Grid("alphas", np.append(above, alpha), fixed=True)
