"""What a way of storing X provides. Nothing above this package indexes X itself."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soslasso.data.frames import Coding
from soslasso.runtime.arrays import Floats, Ints, spell

# A column whose spread is this small beside its mean differs only by rounding.
_CONSTANT = 1e-15
# Picking a column out costs about as much as multiplying it by this many vectors.
_COPYING_COST = 20


class Storage(ABC):
    """One task's X, in the caller's units. `soslasso.path` and the `Sparse*` estimators take one as X.

    Attributes
    ----------
    shape : (rows, features)
    size : how many values it stores, which measures the cost of a pass over it.
    feature_names : list of str, or None.
    coding : how the features came from a data frame's categorical columns, or None.
    n_unpenalised : how many of the first features no penalty may touch.
    convoy_cores : if not 0, folds are fitted side by side on this many cores, and share their passes over it.
    """

    shape: tuple[int, int]
    size: int
    feature_names: list[str] | None = None
    coding: Coding | None = None
    n_unpenalised = convoy_cores = 0

    @property
    def n_columns(self) -> int:
        """How many columns X was given with, where a factor is one."""
        return len(self.coding.columns) if self.coding else self.shape[1]

    @abstractmethod
    def design(self, weight: Floats, *, centre: bool, standardize: bool, name: str) -> "Design":
        """X as the solvers see it. `weight` has an entry for every row, and sums to 1."""

    @abstractmethod
    def take(self, rows: Ints | None = None, features: Ints | None = None) -> Any:
        """Some rows and columns (by default all), as an array or a sparse matrix."""

    def product(self, features: Ints, weights: Floats, rows: Ints | None = None) -> Floats:
        """X[rows, features] @ weights, in float64."""
        return self.take(rows, features) @ weights

    def learned_from(self, weight: Floats) -> "Storage":
        """X after any preprocessing, such as filling gaps, which may look only at rows of positive weight."""
        return self

    def filled_with(self, fill: Floats | None) -> "Storage":
        """New rows, whose gaps take the `fill` of a fit's design."""
        return self

    def refuse_non_finite(self, name: str) -> None:  # noqa: B027
        """Name the first NaN or infinity, if this storage can hold one."""


class Design(ABC):
    """The matrix with columns (x_j - shift_j) * factor_j, on the rows of positive weight. X is not copied.

    Attributes
    ----------
    rows : the rows of positive weight.
    shift : what is taken from each column. It is the mean, or 0 where centring is not wanted or would
        fill in a sparse column; the intercept makes up the difference.
    factor : the reciprocal of the scale. It is 0 for a column that can have no effect.
    spread : each raw column's root mean square, about its mean when there is an intercept.
    dense : whether `gather` writes every row of every column.
    packs : whether it writes those whose `sizes` are short of the rows as `linalg.packed` lays them out.
    fill : what took the place of missing values, if the storage can have any.
    """

    dense = True
    packs = False
    fill: Any = None

    def __init__(self, storage: Storage, weight: Floats, *, centre: bool, standardize: bool, name: str) -> None:
        self.storage = storage
        self.n_features = storage.shape[1]
        self.rows: Ints = weight.nonzero()[0]
        self.weight = weight if len(self.rows) == len(weight) else weight[self.rows]
        self.centred = centre
        mean, deviation = self.moments(weight)
        if not np.isfinite(deviation.sum()):
            self._refuse(name, int(np.argmin(np.isfinite(deviation))))
        deviation[deviation <= _CONSTANT * np.abs(mean)] = 0.0
        self.spread = deviation if centre else np.hypot(mean, deviation)
        self.shift = self.affordable_shift(mean) if centre else np.zeros(self.n_features)
        self.factor = np.sign(self.spread)
        if standardize:
            np.divide(1.0, deviation, out=self.factor, where=deviation > 0)

    def _refuse(self, name: str, column: int) -> None:
        values = self.storage.take(features=np.array([column])) @ np.ones(1)
        row = int(np.argmax(np.abs(values)))
        refuse_value(name, values[row], row, column)

    def correlate(self, vectors: Floats, out: Floats) -> None:
        """Fill `out` with the products of `vectors`, one to a row, with every column."""
        if self.centred:  # the same as centring the columns
            vectors = vectors - np.add.reduce(vectors, 1)[:, None] * self.weight
        if len(self.rows) < self.storage.shape[0]:
            padded = np.zeros((len(vectors), self.storage.shape[0]))
            padded[:, self.rows] = vectors
            vectors = padded
        self.products(vectors, out)

    def affordable_shift(self, mean: Floats) -> Floats:
        """The means of the columns that `gather` centres, and 0 for the others."""
        return mean

    def sizes(self, features: Ints) -> Ints:
        """How many values `gather` writes for each of these columns."""
        return np.full(len(features), len(self.rows))

    @abstractmethod
    def moments(self, weight: Floats) -> tuple[Floats, Floats]:
        """Weighted means and standard deviations; not finite where any entry of the column is not."""

    @abstractmethod
    def gather(self, features: Ints, starts: Ints, values: Floats, rows: NDArray[np.uint32]) -> None:
        """Write each shifted and scaled column from its start on, with the row numbers of sparse ones."""

    @abstractmethod
    def products(self, vectors: Floats, out: Floats) -> None:
        """out = vectors @ X * factor, in float64, for vectors over all the rows."""


def refuse_value(name: str, value: float, row: int, column: int) -> None:
    demand = "it is too large to square" if np.isfinite(value) else "every value must be finite"
    raise ValueError(f"{name} contains {spell(value)} at row {row}, column {column}; {demand}.")


def all_finite(values: NDArray[Any]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(values.dtype.kind != "f" or np.isfinite(values.sum()) or np.isfinite(values).all())


def worth_picking(features: Ints, weights: Floats, n_features: int) -> bool:
    """Whether copying these columns out, to multiply them by `weights`, beats multiplying all the columns."""
    return len(features) * (weights.shape[1] + _COPYING_COST) < n_features * weights.shape[1]


def on_all_features(features: Ints, weights: Floats, n_features: int) -> Floats:
    """`weights`, with a row of zeros for each other feature."""
    if len(features) == n_features:
        return weights
    padded = np.zeros((n_features, weights.shape[1]))
    padded[features] = weights
    return padded


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that no kernel can write to. It also spares compiling each for both kinds of array."""
    view = array.view()
    view.flags.writeable = False
    return view
