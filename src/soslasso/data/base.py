"""One task's X as the solvers see it: centred and scaled, without a copy."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soslasso.runtime.arrays import Floats, Ints, spell

# A column whose spread is this small beside its mean differs only by rounding.
_CONSTANT = 1e-15


class Design(ABC):
    """The matrix with columns (x_j - shift_j) * factor_j, on the rows of positive weight.

    Attributes
    ----------
    rows : the rows of positive weight.
    shift : what is taken from each column. It is the mean, or 0 where centring is not wanted or would
        fill in a sparse column; the intercept makes up the difference.
    factor : the reciprocal of the scale. It is 0 for a column that can have no effect.
    spread : each raw column's root mean square, about its mean when there is an intercept.
    """

    dense: bool

    def __init__(self, X: Any, weight: Floats, *, centre: bool, standardize: bool, name: str) -> None:
        self.X = self._stored(X)
        self.n_features: int = X.shape[1]
        self.rows: Ints = weight.nonzero()[0]
        self.weight = weight if len(self.rows) == len(weight) else weight[self.rows]
        self.centred = centre
        mean, deviation = self._moments(weight)
        if not np.isfinite(deviation.sum()):
            self._refuse(name, int(np.argmin(np.isfinite(deviation))))
        deviation[deviation <= _CONSTANT * np.abs(mean)] = 0.0
        self.spread = deviation if centre else np.hypot(mean, deviation)
        self.shift = self._shift(mean) if centre else np.zeros(self.n_features)
        self.factor = np.sign(self.spread)
        if standardize:
            np.divide(1.0, deviation, out=self.factor, where=deviation > 0)

    def _refuse(self, name: str, column: int) -> None:
        values = self._raw_column(column)
        row = int(np.argmax(np.abs(values)))
        demand = "it is too large to square" if np.isfinite(values[row]) else "every value must be finite"
        raise ValueError(f"{name} contains {spell(values[row])} at row {row}, column {column}; {demand}.")

    def correlate(self, vectors: Floats, out: Floats) -> None:
        """Fill `out` with the products of `vectors`, one to a row, with every column."""
        if self.centred:  # the same as centring the columns
            vectors = vectors - np.add.reduce(vectors, 1)[:, None] * self.weight
        if len(self.rows) < self.X.shape[0]:
            padded = np.zeros((len(vectors), self.X.shape[0]))
            padded[:, self.rows] = vectors
            vectors = padded
        self._products(vectors, out)

    @abstractmethod
    def sizes(self, features: Ints) -> Ints:
        """How many values `gather` writes for each of these columns."""

    @abstractmethod
    def gather(self, features: Ints, starts: Ints, values: Floats, rows: NDArray[np.uint32]) -> None:
        """Write each column from its start on, with the row numbers of sparse ones."""

    @abstractmethod
    def _stored(self, X: Any) -> Any:
        """X in the form that the kernels read."""

    @abstractmethod
    def _moments(self, weight: Floats) -> tuple[Floats, Floats]:
        """Weighted means and standard deviations; not finite where any entry of the column is not."""

    @abstractmethod
    def _shift(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def _raw_column(self, column: int) -> Floats: ...

    @abstractmethod
    def _products(self, vectors: Floats, out: Floats) -> None:
        """out = vectors @ X * factor, in float64."""


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that no kernel can write to. It also spares compiling each for both kinds of array."""
    view = array.view()
    view.flags.writeable = False
    return view
