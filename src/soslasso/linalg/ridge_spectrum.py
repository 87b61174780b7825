"""Ridge fits and their leave-one-out residuals at every alpha, from one decomposition."""

import numpy as np
from scipy import linalg

from soslasso.linalg.centred import Centred
from soslasso.linalg.rank import GRAM_CONDITION

_BLOCK_CELLS = 2**18


def spectrum(data: Centred, least_alpha: float) -> "ColumnSpectrum | RowSpectrum":
    """Decompose the smaller side of the design, accurately enough for alphas down to `least_alpha`."""
    n, p = data.shape
    return (ColumnSpectrum if n > p + data.fit_intercept else RowSpectrum)(data, least_alpha)


def _too_blunt(squares: np.ndarray, least_alpha: float, data: Centred) -> bool:
    """Whether squaring has lost small singular values that matter."""
    return not data.is_sparse and squares.max(initial=0) > GRAM_CONDITION * (squares.min() + least_alpha)


def _graded_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The thin SVD. Taking the largest columns first keeps small ones from drowning in their rounding."""
    order = np.argsort(-np.einsum("ij,ij->j", matrix, matrix))
    left, values, right = linalg.svd(matrix[:, order], full_matrices=False, check_finite=False)
    return left, values, right[:, np.argsort(order)].T


class ColumnSpectrum:
    """For more rows than columns: Z'Z = V diag(squares) V'."""

    def __init__(self, data: Centred, least_alpha: float) -> None:
        self.data, self.scores = data, None
        squares, self.vectors = np.linalg.eigh(data.column_gram())
        if _too_blunt(squares, least_alpha, data):
            left, values, self.vectors = _graded_svd(data.matrix)
            squares, self.scores = values**2, left * values
            self.projection = self.scores.T @ data.y
        else:
            self.projection = self.vectors.T @ data.transposed_dot(data.y)
        self.squares = np.maximum(squares, 0)[:, None]

    def coef(self, alphas: np.ndarray) -> np.ndarray:
        """Features x responses, for one alpha or one per response."""
        return self.vectors @ (self.projection / (self.squares + alphas))

    def left_out(self, alphas: np.ndarray) -> np.ndarray:
        """Weighted leave-one-out residuals, as alphas x responses x rows."""
        data, (n, p) = self.data, self.data.shape
        inverse = 1 / (self.squares + alphas).T
        rotated = (inverse[:, None, :] * self.projection.T).reshape(-1, p)
        residuals = np.empty((len(alphas), data.y.shape[1], n))
        freedom, y = 1 - data.fit_intercept * data.root**2 / data.total, np.ascontiguousarray(data.y.T)
        step = max(_BLOCK_CELLS // p, 512)
        for start in range(0, n, step):
            rows = slice(start, start + step)
            scores = (data.dot(self.vectors, rows) if self.scores is None else self.scores[rows]).T
            block = residuals[:, :, rows]
            np.subtract(y[:, rows], (rotated @ scores).reshape(block.shape), out=block)
            block /= (freedom[rows] - inverse @ scores**2)[:, None, :]
        return residuals


class RowSpectrum:
    """For few rows: ZZ' = U diag(squares) U', where U spans all that the intercept leaves."""

    def __init__(self, data: Centred, least_alpha: float) -> None:
        self.data, self.loadings = data, None
        rank = data.shape[0] - data.fit_intercept
        squares, vectors = np.linalg.eigh(data.row_gram())
        squares, self.vectors = squares[:rank], vectors[:, :rank]
        if rank and _too_blunt(squares, least_alpha, data):
            left, values, right = _graded_svd(self.vectors.T @ data.matrix)
            squares, self.vectors, self.loadings = values**2, self.vectors @ left, right * values
        self.squares = np.maximum(squares, 0)[:, None]
        self.projection = self.vectors.T @ data.y

    def coef(self, alphas: np.ndarray) -> np.ndarray:
        """Features x responses, for one alpha or one per response."""
        rotated = self.projection / (self.squares + alphas)
        if self.loadings is None:
            return self.data.transposed_dot(self.vectors @ rotated)
        return self.loadings @ rotated

    def left_out(self, alphas: np.ndarray) -> np.ndarray:
        """Weighted leave-one-out residuals, as alphas x responses x rows."""
        inverse = 1 / (self.squares + alphas).T
        dual = np.tensordot(inverse[:, None, :] * self.projection.T, self.vectors.T, axes=1)
        dual /= (inverse @ self.vectors.T**2)[:, None, :]
        return dual
