"""What a loss's curvature says about the coefficients of some columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from soslasso.linalg.centred import CentredSystem, blocks
from soslasso.linalg.gram import Curvature, subtract_curved
from soslasso.linalg.least_squares import solve_least_squares
from soslasso.runtime.arrays import Bools, Floats
from soslasso.runtime.compiling import lean_kernel

_BLOCK_CELLS = 2**22
# A direction is flat if it curves this little beside the steepest. Rounding hides what is 1e4 times less.
_FLAT = 1e-11
# A term depends on the flat directions if they hold this share of it.
_INVOLVED = 1e-4


@lean_kernel
def _subtract_each(curvature: Curvature, changes: Floats, out: Floats) -> None:
    for k in range(len(changes)):
        subtract_curved(curvature, 0, changes.shape[1], changes[k], out[k])


def curved(curvature: Curvature, changes: Floats) -> Floats:
    """The Hessian times each row of `changes`."""
    out = np.zeros(changes.shape)
    _subtract_each(curvature, np.ascontiguousarray(changes), out)
    return np.negative(out, out=out)


class Span:
    """Orthonormal coordinates for the margins that X and an intercept can make. A sparse X stays sparse.

    With `width` classes the first is the reference: its margins stay put, and each other has a block of coordinates.

    Attributes
    ----------
    terms : ndarray
        Terms x coordinates: how the intercept and the coefficients of each block follow from the coordinates.
    identified : ndarray
        Marks the terms that no dependency among the columns involves.
    aliased : ndarray
        The columns that are combinations of earlier ones.
    """

    def __init__(self, X: Any, intercept: bool, width: int = 1, *, centre: bool = False) -> None:
        """`centre` sets constant margins aside also where there is no intercept to take them."""
        self._system = system = CentredSystem(X, np.zeros(X.shape[0]), None, intercept or centre)
        fit = solve_least_squares(system)
        assert fit.factor is not None
        self._root = np.zeros((X.shape[1], intercept + fit.rank))
        self._root[fit.factor.kept, intercept:] = fit.factor.root
        self._constant = np.zeros(intercept + fit.rank)
        self._constant[:intercept] = system.total**-0.5
        self._width, self._n_blocks = width, max(width - 1, 1)
        terms = np.vstack([self._constant - system.mean @ self._root, self._root])
        self.terms = np.kron(np.eye(self._n_blocks), terms)
        self.identified = np.tile(np.isfinite(fit.unit_errors), self._n_blocks)
        self.aliased, self.size = fit.aliased, self.terms.shape[1]

    def margins(self, coordinates: Floats) -> Floats:
        """The margins of each row of `coordinates`."""
        count, n_rows = len(coordinates), self._system.shape[0]
        own = coordinates.reshape(count * self._n_blocks, len(self._constant))
        moved = self._system.dot(self._root @ own.T).T + (own @ self._constant)[:, None]
        margins = np.zeros((count, self._width * n_rows))
        margins[:, -self._n_blocks * n_rows :] = moved.reshape(count, self._n_blocks * n_rows)
        return margins

    def products(self, vectors: Floats) -> Floats:
        """The transpose of `margins`."""
        n_rows = self._system.shape[0]
        own = vectors[:, -self._n_blocks * n_rows :].reshape(-1, n_rows)
        products = self._system.transposed_dot(own.T).T @ self._root + np.outer(own.sum(axis=1), self._constant)
        return products.reshape(len(vectors), self.size)

    def in_blocks(self, coordinates: Floats) -> Iterator[tuple[slice, Floats]]:
        """`margins`, for as many rows of `coordinates` at a time as need little memory."""
        for some in blocks(len(coordinates), _BLOCK_CELLS // (self._width * self._system.shape[0])):
            yield some, self.margins(coordinates[some])


class Information:
    """The Hessian over a span. The directions in which it is flat are set aside.

    `usual` is a curvature to judge flatness by if no direction is steeper.

    Attributes
    ----------
    root : ndarray
        Directions x coordinates. `root.T @ root` is the Hessian's inverse, outside the flat directions.
    """

    def __init__(self, span: Span, curvature: Curvature, usual: float) -> None:
        self._span, hessian = span, np.empty((span.size, span.size))
        for some, margins in span.in_blocks(np.eye(span.size)):
            hessian[some] = span.products(curved(curvature, margins))
        self._values, self._vectors = np.linalg.eigh(hessian)
        self._least = _FLAT * self._values.max(initial=usual)
        self._flat = self._values <= self._least
        self.root = (self._vectors[:, ~self._flat] / np.sqrt(self._values[~self._flat])).T

    def solve(self, rows: Floats) -> Floats:
        """Each of `rows` times the inverse."""
        return rows @ self.root.T @ self.root

    def step(self, gradient: Floats) -> Floats:
        """Newton's step, damped in the flat directions."""
        return (gradient @ self._vectors / np.maximum(self._values, self._least / 10)) @ self._vectors.T

    def flat_terms(self) -> Bools:
        """Marks the terms that can change with no effect on the loss."""
        terms = self._span.terms
        return np.linalg.norm(terms @ self._vectors[:, self._flat], axis=1) > _INVOLVED * np.linalg.norm(terms, axis=1)
