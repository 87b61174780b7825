"""What every loss provides."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, Self

import numpy as np

from soslasso.losses.evaluate import COUPLE, EVALUATE, Derivatives, Observed, Response, evaluate
from soslasso.runtime.arrays import Floats, Ints, as_floats, check_rows, finite_floats, refuse_entry
from soslasso.runtime.callbacks import address_of
from soslasso.runtime.parameters import Parameterised, shallow_copy

_LARGEST_Y = 1e150
_CACHED_MARGINS = 12_000  # at a time, so that temporaries stay in cache
_FLATTEST = 1e-10  # of the bound on the curvature
# What holds for one formula only, and so is not inherited by a subclass with another `evaluate`.
_SHORTCUTS = (
    "quadratic", "is_likelihood", "has_conjugate", "curvature_bound", "least_curvature", "intercept",
    "variance", "expected_curvature", "of_residual",
)  # fmt: skip


class Variance(Enum):
    """How the variance of a row's residual follows from its curvature, which decides the standard errors."""

    EQUAL = auto()
    LEAST = auto()  # equal in the model, though real counts are often overdispersed
    SCALED = auto()  # by one unknown dispersion
    UNKNOWN = auto()


class Loss(Parameterised, ABC):
    """A smooth convex function of the linear predictor, or margin. Only `evaluate` must be written.

    Attributes
    ----------
    name : str
        For results and messages. The default is the class's, in lower case.
    curvature_bound : float or None
        Of one row's loss along one margin, if it has one.
    has_intercept : bool
        False if adding a constant to every margin changes nothing.
    coupling_depth : int
        How many numbers `evaluate` leaves in `out.coupling` for each margin, times y's coded numbers for each.
    """

    name: ClassVar[str]
    classifies: ClassVar[bool] = False
    couples_outputs: ClassVar[bool] = False  # whether a row's outputs share one loss, as classes do
    has_intercept: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False  # whether it is least squares, which sees the rows only through their moments
    of_residual: ClassVar[bool] = False  # whether it depends only on y - m, so that y may be centred
    is_likelihood: ClassVar[bool] = False  # with no unknown dispersion but the squared loss's, as AIC and BIC need
    has_conjugate: ClassVar[bool] = False  # whether it has `dual`; if not, its tangent plane gives the gap
    coupling_depth: ClassVar[int] = 0
    usual_curvature: ClassVar[float] = 1.0  # beside the squared loss's; it scales SCAD's and MCP's default gamma
    mean_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    variance: ClassVar[Variance] = Variance.UNKNOWN
    ratio: ClassVar[str | None] = None  # what e to the power of a coefficient is called
    metrics: ClassVar[tuple[str, ...]] = ("deviance_explained", "rmse")  # for reports, the headline first
    curvature_bound: float | None = None

    def __init_subclass__(cls) -> None:
        if "evaluate" in vars(cls):
            cls.name = vars(cls).get("name", cls.__name__.lower())
            for shortcut in _SHORTCUTS:
                if shortcut not in vars(cls):
                    setattr(cls, shortcut, vars(Loss)[shortcut])

    @staticmethod
    @abstractmethod
    def evaluate(rows: Observed, margin: Floats, out: Derivatives) -> None:
        """Fill in `out.losses`, `out.residual` and `out.diagonal`, from `rows.y`, `.weight` and `.parameters`.

        They are each row's loss, its weight times minus the derivative, and its weight times the second
        derivative. Measure the loss from its least value, so that it is never negative. numba compiles this.
        """

    @staticmethod
    def couple(coupling: Floats, change: Floats, out: Floats) -> None:
        """out += C change, where the Hessian is the diagonal less C, which is positive semidefinite.

        Only a loss whose rows depend on one another needs it. numba compiles this.
        """

    @property
    def parameters(self) -> Sequence[float]:
        """The numbers that `evaluate` needs, checked."""
        return ()

    @property
    def least_curvature(self) -> float:
        """What a flatter row is given, which keeps Newton's systems definite."""
        return max(_FLATTEST * (self.curvature_bound or 0.0), 1e-100)

    @property
    def lacks_scale(self) -> bool:
        """Whether `with_defaults` will measure the noise, so that its offsets should include a pilot fit."""
        return False

    def with_defaults(self, ys: list[Floats], weights: list[Floats], offsets: list[Floats]) -> Self:
        """A copy with every default filled in, from each task's training rows. y and offset are outputs x rows."""
        return shallow_copy(self)

    def read(self, values: Any, name: str, n_rows: int) -> Any:
        """One task's y, checked, in a form that can be indexed by rows. Classes are read by the dataset."""
        y = as_floats(values, name)
        check_rows(y, name, n_rows, 2)
        if not np.abs(y).max() < _LARGEST_Y:
            refuse_entry(name, y, np.abs(finite_floats(y, name)) >= _LARGEST_Y, "it is too large to square")
        return y

    def output_shape(self, y: Any, n_classes: int) -> tuple[int, ...]:
        """The shape of one row's margin: empty for a single number."""
        return y.shape[1:]

    def coded(self, y: Any, n_outputs: int) -> Floats:
        """A copy of y as `evaluate` reads it: a row, or several, for each output. Classes are given by number."""
        return np.array(y.T, dtype=float, order="C", ndmin=2)

    def mean(self, margin: Floats) -> Floats:
        """The inverse link, which gives predictions."""
        return margin

    def kinds_of_row(self, y: Any) -> np.ndarray | None:
        """Labels that folds should share out evenly, such as classes or events."""
        return y if self.classifies else None

    def expected_curvature(self, y: Any, weight: Floats, margin: Floats) -> Floats | None:
        """Each row's second derivative, averaged over y, if standard errors should use that and not its own."""
        return None

    def row_scores(self, response: Response, margin: Floats, changes: Floats) -> Floats:
        """Each row's part in the loss's rate of fall along each row of `changes`."""
        parts = changes * evaluate(response, margin)[1].residual
        return parts.reshape(len(changes), response.width, -1).sum(axis=1)

    def saturated(self, y: Floats, weight: Floats) -> float:
        """What measuring from the least value took from a task's loss. It is added to the objective."""
        return 0.0

    def saturated_log_likelihood(self, y: Any) -> float:
        """That of the model that fits every row exactly, which information criteria start from."""
        return 0.0

    def dual(self, y: Floats, weight: Floats, residual: Floats) -> Floats:
        """The least that the loss plus residual . margin can be, for each row of `residual`."""
        raise NotImplementedError

    def error_range(self, y: Floats) -> tuple[Floats | float | None, Floats | float | None]:
        """The least and greatest error, a row's residual over its weight, at which `dual` is finite."""
        low, high = self.mean_range
        return y - high if high < np.inf else None, y - low if low > -np.inf else None

    def curvature_at(self, y: Floats, error: Floats) -> Floats:
        """About in proportion to the second derivative where the error is this. It is 0 at the range's ends."""
        return np.ones_like(error)

    def feasible(self, response: Response, residual: Floats) -> Floats:
        """The nearest residuals at which `dual` is finite. They may be overwritten."""
        least, greatest = self.error_range(response.y)
        if least is not None:
            np.maximum(residual, response.weight * least, out=residual)
        if greatest is not None:
            np.minimum(residual, response.weight * greatest, out=residual)
        return residual

    def intercept(self, y: Floats, offset: Floats, weight: Floats) -> Floats:
        """Each output's best constant, for coded y, or else a start for finding it."""
        if not self.has_intercept or self.couples_outputs:
            return np.zeros(len(offset))
        outputs = zip(np.split(y, len(offset)), offset, strict=True)
        return np.array([_best_constant(self.response(own.ravel(), weight, shift.copy())) for own, shift in outputs])

    def response(
        self, y: Floats, weight: Floats, offset: Floats, width: int = 1, edges: Ints | None = None
    ) -> Response:
        """The loss as kernels take it, with these rows, which by default are one part."""
        edges = np.array([0, len(weight)]) if edges is None else edges
        depth = self.coupling_depth * (len(y) // len(weight))
        return Response(
            *_addresses(self.evaluate, self.couple), self.quadratic, width, depth,
            float(self.least_curvature), np.array(self.parameters, dtype=float), y, weight, offset, edges,
        )  # fmt: skip

    def on_rows(self, y: Any, weight: Floats, n_outputs: int = 1) -> Response:
        """The same for one task's y as it was read, with no offset. Margins are one block of rows for each output."""
        coded, width = self.coded(y, n_outputs).ravel(), n_outputs if self.couples_outputs else 1
        return self.response(coded, np.tile(weight, n_outputs), np.zeros(n_outputs * len(weight)), width)

    @property
    def has_units(self) -> bool:
        """Whether margins are in y's units, and not on the scale of a link or a hazard."""
        return type(self).mean is Loss.mean and not self.couples_rows

    @property
    def couples_rows(self) -> bool:
        """Whether a row's loss depends on the other rows' margins."""
        return type(self).couple is not Loss.couple

    def pointwise(self, y: Any, margin: Floats) -> Floats:
        """Half of each row's deviance under each model, where rows do not depend on one another.

        `margin` is rows x models, with a last axis for any outputs. Classes are given by number.
        """
        margin = np.atleast_3d(margin)
        n_rows, n_models, n_outputs = margin.shape
        coded, width = self.coded(np.asarray(y), n_outputs), n_outputs if self.couples_outputs else 1
        out, height = np.empty((n_rows, n_models)), 1 + _CACHED_MARGINS // (n_models * n_outputs)
        for top in range(0, n_rows, height):
            rows = slice(top, top + height)
            own = np.array(margin[rows].transpose(2, 0, 1), dtype=float, order="C")
            ones = np.ones(own.size)
            response = self.response(coded[:, rows].repeat(n_models), ones, ones, width)
            out[rows] = evaluate(response, own.ravel())[1].losses.reshape(own.shape).sum(axis=0)
        return out

    def held_out(
        self, y: Any, rows: Ints, weight: Floats, margins_of: Callable[[Ints], Floats], training: Floats | None
    ) -> Floats:
        """Half the deviance of `rows` under each of some models, as a sum with a `weight` for each of those rows.

        `margins_of(rows)` is rows x models x outputs. Where rows depend on one another, `training` has the
        weights that the models were fitted with, on the scale of `weight`.
        """
        return weight @ self.pointwise(y[rows], margins_of(rows))


@functools.cache
def _addresses(evaluate: Callable[..., None], couple: Callable[..., None]) -> tuple[int, int]:
    return address_of(evaluate, EVALUATE), 0 if couple is Loss.couple else address_of(couple, COUPLE)


def _best_constant(response: Response) -> float:
    from scipy.optimize import brentq

    def pull(constant: float) -> float:
        return float(evaluate(response, response.offset + constant)[1].residual.sum())

    near, far = 0.0, np.sign(pull(0.0))
    while pull(far) * far > 0 and abs(far) < _LARGEST_Y:
        near, far = far, 2 * far
    if not np.sign(pull(near)) * np.sign(pull(far)) < 0:
        return far
    return brentq(pull, near, far, xtol=1e-300, maxiter=500, disp=False)
