"""The weighted, centred system that least squares, ridge regression and inference start from."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

EPS = float(np.finfo(float).eps)
# Columns whose norms are within this factor can share a Gram matrix, or a stopping rule, with digits to spare.
LIKE_UNITS = 1e3
# A sparse X with no more cells than this is solved as a dense one, which is exact and as quick.
_SMALL_CELLS = 2**16
# A sparse column whose mean holds this share of its sum of squares is nearly full, so centring it fills little.
_MOSTLY_MEAN = 0.9


def blocks(count: int, size: int) -> Iterator[slice]:
    """Slices of `size` items, or of 1 if that is 0, which together cover `count`."""
    size = max(size, 1)
    return (slice(start, start + size) for start in range(0, count, size))


class CentredSystem:
    """Z = diag(sqrt(weights)) (X - mean), and y likewise with one column per response.

    Z is `matrix - outer(root, shift)`. `shift` is the part of the mean that has not been subtracted, so that a
    sparse X stays sparse.
    """

    def __init__(self, X: Any, y: np.ndarray, weights: np.ndarray | None, fit_intercept: bool) -> None:
        n, p = self.shape = X.shape
        self.input_eps = float(np.finfo(np.float32).eps) if X.dtype == np.float32 else EPS
        if sparse.issparse(X) and n * p <= _SMALL_CELLS:
            X = X.toarray()
        elif sparse.issparse(X) and not X.has_canonical_format:
            X = X.copy()  # SciPy would sort the caller's entries in place
        self.is_sparse = sparse.issparse(X)
        self.X = self.matrix = X.astype(float, copy=False)
        self.raw_y = self.y = np.asarray(y, dtype=float).reshape(n, -1)
        self.weights, self.fit_intercept = weights, fit_intercept
        self.root = np.ones(n) if weights is None else np.sqrt(weights)
        self.total = float(n if weights is None else weights.sum())
        self.mean, self.shift, self.y_mean = np.zeros(p), np.zeros(p), np.zeros(self.y.shape[1])
        if fit_intercept:
            share = np.full(n, 1 / n) if weights is None else weights / self.total
            self.y, self.y_mean = _centre(self.y, share)
            if self.is_sparse:
                self._centre_sparse(share)
            else:
                self.matrix, self.mean = _centre(self.X, share)
        if weights is not None:
            rows = self.root[:, None]
            self.y = self.y * rows
            self.matrix = self.matrix.multiply(rows).tocsr() if self.is_sparse else self.matrix * rows
        self._transposed = self.matrix.T

    def _centre_sparse(self, share: np.ndarray) -> None:
        """Centre only columns such as dates, whose mean would cancel the digits that matter in each product."""
        self.mean = share @ self.X
        with np.errstate(over="ignore"):
            mean_squares = share @ self.X.power(2)
        _refuse_overflow(mean_squares)
        full = self.mean**2 > _MOSTLY_MEAN * mean_squares
        self.shift = np.where(full, 0.0, self.mean)
        self.column_squares = self.total * (mean_squares - self.mean**2)
        if full.any():
            centred, self.mean[full] = _centre(self.X[:, full].toarray(), share)
            self.column_squares[full] = self.total * (share @ centred**2)
            others = self.X @ sparse.diags_array(np.where(full, 0.0, 1.0))
            places = sparse.eye_array(len(full), format="csr")[full]
            self.matrix = (others + sparse.csr_array(centred) @ places).tocsr()

    def like(self, X: Any, y: np.ndarray) -> "CentredSystem":
        """The system for other columns of these rows, which were stored with the same precision."""
        system = CentredSystem(X, y, self.weights, self.fit_intercept)
        system.input_eps = self.input_eps
        return system

    def dot(self, right: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Z[rows] @ right."""
        if not self.is_sparse:
            return self.matrix[rows] @ right
        matrix = self.matrix if rows == slice(None) else self.matrix[rows]
        product, shift = matrix @ right, self.shift @ right
        product -= shift if self.weights is None else np.multiply.outer(self.root[rows], shift)
        return product

    def transposed_dot(self, right: np.ndarray) -> np.ndarray:
        """Z' @ right."""
        product = self._transposed @ right
        if self.is_sparse:
            product -= np.multiply.outer(self.shift, self.root @ right)
        return product

    def dense(self, rows: slice = slice(None)) -> np.ndarray:
        """Z[rows] as an array, which must not be changed."""
        if self.is_sparse:
            return self.matrix[rows].toarray() - np.outer(self.root[rows], self.shift)
        return self.matrix[rows]

    @cached_property
    def column_squares(self) -> np.ndarray:
        """The diagonal of Z'Z."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.is_sparse:
                squares = np.ones(self.shape[0]) @ self.matrix.power(2)  # with an intercept, centring has set it
            else:
                squares = np.einsum("ij,ij->j", self.matrix, self.matrix)
        _refuse_overflow(squares)
        return squares

    @cached_property
    def column_norms(self) -> np.ndarray:
        """Of Z's columns, with 0 for one that holds only rounding error."""
        norms = np.sqrt(self.column_squares)
        rounding = 4 * self.input_eps * np.abs(self.mean) * np.sqrt(self.total)
        return np.where(norms > rounding, norms, 0.0)

    def norm_ratio(self, alpha: float = 0.0) -> float:
        """The largest norm of a column that varies over the smallest, with ridge's `alpha` added to their squares."""
        squares = self.column_squares[self.column_norms > 0] + alpha
        return float(np.sqrt(squares.max() / squares.min())) if len(squares) else 1.0

    def y_varies(self) -> bool:
        """Whether the centred y holds more than rounding error."""
        return bool(np.abs(self.y).max() > 4 * EPS * np.abs(self.y_mean).max())

    def column_gram(self) -> np.ndarray:
        """Z'Z."""
        with np.errstate(over="ignore", invalid="ignore"):
            gram = self.matrix.T @ self.matrix
            if self.is_sparse:
                gram = gram.toarray() - self.total * np.outer(self.shift, self.shift)
        _refuse_overflow(gram.diagonal())
        return gram

    def row_gram(self) -> np.ndarray:
        """ZZ', with the null direction that centring leaves turned into the top eigenvector."""
        with np.errstate(over="ignore", invalid="ignore"):
            gram = self.matrix @ self.matrix.T
            if self.is_sparse:
                shifted = self.matrix @ self.shift - self.root * (self.shift @ self.shift) / 2
                cross = np.outer(shifted, self.root)
                gram = gram.toarray() - cross - cross.T
        _refuse_overflow(gram.diagonal())
        if self.fit_intercept:
            top_eigenvalue = 2 * gram.trace() or 1.0
            gram += np.outer(self.root * (top_eigenvalue / self.total), self.root)
        return gram

    def intercept(self, coef: np.ndarray) -> np.ndarray:
        """The intercepts that go with `coef` (features x responses)."""
        return self.y_mean - self.mean @ coef


def _centre(columns: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = share @ columns
    centred = columns - mean
    # A column far from zero keeps the rounding error of its mean, which would pass for variation.
    leftover = share @ centred
    if (np.abs(leftover) > 1e-13 * np.abs(centred[:16]).max(axis=0)).any():
        centred -= leftover
        mean += leftover
    return centred, mean


def _refuse_overflow(squares: np.ndarray) -> None:
    if not np.isfinite(squares.sum()):
        raise ValueError("X holds values so large that their squares overflow. Rescale its columns.")
