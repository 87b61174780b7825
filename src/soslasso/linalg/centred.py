"""The weighted, centred system that least squares and ridge regression solve."""

import itertools
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, lsqr
from sklearn.exceptions import ConvergenceWarning

# A sparse X with no more cells than this is solved as a dense one, which is exact and as quick.
DENSE_CELLS = 2**16
_FIRM_PENALTY = 1e6
_EPS = np.finfo(float).eps


def _centre(columns: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = share @ columns
    centred = columns - mean
    # A column far from zero keeps the rounding error of its mean, which would pass for variation.
    leftover = share @ centred
    if (np.abs(leftover) > 1e-13 * np.abs(centred[:16]).max(axis=0)).any():
        centred -= leftover
        mean += leftover
    return centred, mean


class Centred:
    """Z = diag(sqrt(weights)) (X - mean), and y likewise with one column per response.

    Z is `matrix - outer(root, shift)`, where `shift` is zero for dense X, so that sparse X stays sparse.
    """

    def __init__(self, X: Any, y: np.ndarray, weights: np.ndarray | None, fit_intercept: bool) -> None:
        self.shape = n, p = X.shape
        self.input_eps = float(np.finfo(np.float32 if X.dtype == np.float32 else float).eps)
        if sparse.issparse(X) and n * p <= DENSE_CELLS:
            X = X.toarray()
        self.is_sparse = sparse.issparse(X)
        self.X, self.raw_y = X.astype(float, copy=False), np.asarray(y, dtype=float).reshape(n, -1)
        self.weights, self.fit_intercept = weights, fit_intercept
        self.root = np.ones(n) if weights is None else np.sqrt(weights)
        self.total = float(n if weights is None else weights.sum())
        self.matrix, self.y = self.X, self.raw_y
        self.mean, self.shift, self.y_mean = np.zeros(p), np.zeros(p), np.zeros(self.y.shape[1])
        if fit_intercept:
            share = np.full(n, 1 / n) if weights is None else weights / self.total
            self.y, self.y_mean = _centre(self.y, share)
            if self.is_sparse:
                self.mean = self.shift = self.X.T @ share
            else:
                self.matrix, self.mean = _centre(self.X, share)
        if weights is not None:
            self.y = self.y * self.root[:, None]
            rows = self.root[:, None]
            self.matrix = self.matrix.multiply(rows).tocsr() if self.is_sparse else self.matrix * rows
        self._transposed = self.matrix.T

    def dot(self, right: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Z[rows] @ right."""
        if not self.is_sparse:
            return self.matrix[rows] @ right
        matrix = self.matrix if rows == slice(None) else self.matrix[rows]
        return matrix @ right - np.multiply.outer(self.root[rows], self.shift @ right)

    def transposed_dot(self, right: np.ndarray) -> np.ndarray:
        """Z' @ right."""
        product = self._transposed @ right
        return product - np.multiply.outer(self.shift, self.root @ right) if self.is_sparse else product

    def column_squares(self) -> np.ndarray:
        """The diagonal of Z'Z."""
        if self.is_sparse:
            return np.maximum(np.ones(self.shape[0]) @ self.matrix.power(2) - self.total * self.shift**2, 0)
        return np.einsum("ij,ij->j", self.matrix, self.matrix)

    def varying_columns(self) -> np.ndarray:
        """Which columns of a dense Z hold more than rounding error."""
        return np.sqrt(self.column_squares() / self.total) > 4 * self.input_eps * np.abs(self.mean)

    def y_varies(self) -> bool:
        """Whether the centred y holds more than rounding error."""
        return bool(np.abs(self.y).max() > 4 * _EPS * np.abs(self.y_mean).max())

    def column_gram(self) -> np.ndarray:
        """Z'Z."""
        with np.errstate(over="ignore", invalid="ignore"):
            gram = self.matrix.T @ self.matrix
        if self.is_sparse:
            gram = gram.toarray() - self.total * np.outer(self.shift, self.shift)
        return _finite(gram)

    def row_gram(self) -> np.ndarray:
        """ZZ', with the null direction that centring leaves turned into the top eigenvector."""
        with np.errstate(over="ignore", invalid="ignore"):
            gram = self.matrix @ self.matrix.T
        if self.is_sparse:
            cross = np.outer(self.matrix @ self.shift - self.root * (self.shift @ self.shift) / 2, self.root)
            gram = gram.toarray() - cross - cross.T
        _finite(gram)
        if self.fit_intercept:
            gram += np.outer(self.root * ((2 * gram.trace() or 1.0) / self.total), self.root)
        return gram

    def intercept(self, coef: np.ndarray) -> np.ndarray:
        """The intercepts that go with `coef` (features x responses)."""
        return self.y_mean - self.mean @ coef

    def solve_iteratively(
        self, alphas: np.ndarray | float, tol: float, max_iter: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Ridge coefficients, with one alpha per response, and the iterations that each took."""
        limit = max_iter or max(1000, 10 * min(self.shape))
        pairs = zip(self.y.T, np.broadcast_to(alphas, len(self.y.T)), strict=True)
        coef, iterations, converged = zip(*(self._iterate(y, alpha, tol, limit) for y, alpha in pairs), strict=True)
        if not all(converged):
            warnings.warn(
                f"The sparse solver did not reach tol={tol:g} in {limit} iterations. "
                "Put the columns of X on one scale, or pass a dense X.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return np.column_stack(coef), np.array(iterations)

    def _iterate(self, y: np.ndarray, alpha: float, tol: float, limit: int) -> tuple[np.ndarray, int, bool]:
        n, p = self.shape
        squares = self.column_squares() if alpha and n >= p else None
        # Scaling the columns saves most of the steps, but takes a firm penalty to settle dependent ones.
        if squares is None or squares.max() > _FIRM_PENALTY * alpha:
            operator = LinearOperator(self.shape, self.dot, self.transposed_dot, dtype=float)
            coef, stop, iterations, *_ = lsqr(operator, y, np.sqrt(alpha), atol=tol, btol=tol, conlim=0, iter_lim=limit)
            return coef, iterations, stop < 6
        normal = LinearOperator((p, p), lambda w: self.transposed_dot(self.dot(w)) + alpha * w, dtype=float)
        scaling, steps = sparse.diags_array(1 / (squares + alpha)), itertools.count()
        options = {"rtol": max(tol, _EPS), "maxiter": limit, "M": scaling, "callback": lambda _: next(steps)}
        coef, unfinished = cg(normal, self.transposed_dot(y), **options)
        return coef, next(steps), not unfinished


def _finite(gram: np.ndarray) -> np.ndarray:
    if not np.isfinite(gram.trace()):
        raise ValueError("X holds values so large that their squares overflow. Rescale its columns.")
    return gram
