"""Ridge fits and their leave-one-out residuals at every alpha, from one decomposition."""

import numpy as np
from scipy import linalg

from soslasso.linalg.centred import EPS, LIKE_UNITS, CentredSystem, blocks
from soslasso.linalg.rank import GRAM_CONDITION, factorise

_BLOCK_CELLS = 2**18


def ridge_spectrum(system: CentredSystem, least_alpha: float) -> "ColumnSpectrum | RowSpectrum":
    """Decompose the smaller side of the design, accurately enough for alphas down to `least_alpha`."""
    n, p = system.shape
    if n > p + system.fit_intercept:
        return ColumnSpectrum(system, least_alpha)
    return RowSpectrum(system, least_alpha)


def _too_blunt(squares: np.ndarray, least_alpha: float) -> bool:
    """Whether squaring has lost small singular values that matter."""
    return len(squares) > 0 and squares.max() > GRAM_CONDITION * (squares.min() + least_alpha)


def _graded_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The thin SVD. Taking the largest columns first keeps small ones from drowning in their rounding."""
    order = np.argsort(-np.einsum("ij,ij->j", matrix, matrix))
    left, values, right = linalg.svd(matrix[:, order], full_matrices=False, check_finite=False)
    return left, values, right[:, np.argsort(order)].T


class ColumnSpectrum:
    """For more rows than columns: Z'Z = V diag(squares) V'."""

    def __init__(self, system: CentredSystem, least_alpha: float) -> None:
        self.system = system
        squares, self.vectors = np.linalg.eigh(system.column_gram())
        # The scores Z V are either stored, or made as Z @ to_scores.
        self.scores, self.to_scores = None, self.vectors
        if _too_blunt(squares, least_alpha):
            squares = self._sharpen() ** 2
        self.squares = np.maximum(squares, 0)[:, None]
        if self.scores is None:
            self.projection = self.to_scores.T @ system.transposed_dot(system.y)
        else:
            self.projection = self.scores.T @ system.y

    def _sharpen(self) -> np.ndarray:
        """Take the vectors from an SVD, and return its values."""
        if not self.system.is_sparse:
            left, values, self.vectors = _graded_svd(self.system.matrix)
            self.scores = left * values
            return values
        factor = factorise(self.system)
        order = np.concatenate([factor.kept, factor.dropped])
        left, values, self.vectors = _graded_svd(factor.triangle[:, np.argsort(order)])
        # Large columns would magnify the rounding of V itself.
        self.to_scores = np.zeros_like(self.vectors)
        self.to_scores[factor.kept] = factor.root @ (left * values)
        return values

    def coef(self, alphas: np.ndarray | float) -> np.ndarray:
        """Features x responses, for one alpha or one per response."""
        return self.vectors @ (self.projection / (self.squares + alphas))

    def left_out(self, alphas: np.ndarray) -> np.ndarray:
        """Weighted leave-one-out residuals, as alphas x responses x rows."""
        system = self.system
        n, p = system.shape
        y = np.ascontiguousarray(system.y.T)
        inverse = 1 / (self.squares + alphas).T
        rotated = (inverse[:, None, :] * self.projection.T).reshape(-1, len(self.squares))
        intercept_leverage = system.fit_intercept * system.root**2 / system.total
        residuals = np.empty((len(alphas), len(y), n))
        for rows in blocks(n, max(_BLOCK_CELLS // p, 512)):
            scores = system.dot(self.to_scores, rows).T if self.scores is None else self.scores[rows].T
            block = residuals[:, :, rows]
            np.subtract(y[:, rows], (rotated @ scores).reshape(block.shape), out=block)
            block /= (1 - intercept_leverage[rows] - inverse @ scores**2)[:, None, :]
        return residuals


class RowSpectrum:
    """For few rows: ZZ' = U diag(squares) U', where U spans all that the intercept leaves."""

    def __init__(self, system: CentredSystem, least_alpha: float) -> None:
        self.system = system
        self.loadings = None  # Z'U, where it is stored, for the columns of `bands` if there are any
        self.bands = None
        rank = system.shape[0] - system.fit_intercept
        squares, vectors = np.linalg.eigh(system.row_gram())
        squares, self.vectors = squares[:rank], vectors[:, :rank]
        if _too_blunt(squares, least_alpha) and not (system.is_sparse and system.norm_ratio() < LIKE_UNITS):
            self.bands = _Bands(system) if system.is_sparse else None
            left, values, right = _graded_svd(self.vectors.T @ (self.bands or system).matrix)
            squares = values**2
            self.vectors = self.vectors @ left
            self.loadings = right * values
        self.squares = np.maximum(squares, 0)[:, None]
        self.projection = self.vectors.T @ system.y

    def coef(self, alphas: np.ndarray | float) -> np.ndarray:
        """Features x responses, for one alpha or one per response."""
        rotated = self.projection / (self.squares + alphas)
        if self.loadings is None:
            return self.system.transposed_dot(self.vectors @ rotated)
        coef = self.loadings @ rotated
        return coef if self.bands is None else self.bands.expand(coef)

    def left_out(self, alphas: np.ndarray) -> np.ndarray:
        """Weighted leave-one-out residuals, as alphas x responses x rows."""
        inverse = 1 / (self.squares + alphas).T
        dual = np.tensordot(inverse[:, None, :] * self.projection.T, self.vectors.T, axes=1)
        dual /= (inverse @ self.vectors.T**2)[:, None, :]
        return dual


class _Bands:
    """A small dense `matrix` that has the same ridge fits as a wide sparse Z.

    Ridge is unchanged by rotating columns. So each band of columns in like units is replaced by its principal
    components, which its own Gram matrix gives accurately.
    """

    def __init__(self, system: CentredSystem) -> None:
        n, self.n_features = system.shape
        varying = np.flatnonzero(system.column_norms)
        levels = np.log(system.column_norms[varying]) // np.log(np.sqrt(LIKE_UNITS))
        self.parts = []
        components = [np.zeros((n, n))]  # which keep the matrix wide, so that its SVD spans every row
        for level in np.unique(levels):
            columns = varying[levels == level]
            band = system.like(system.X[:, columns], system.raw_y)
            gram = band.row_gram()
            squares, vectors = np.linalg.eigh(gram)
            real = squares > n * EPS * squares[-1]
            real[-1] = not system.fit_intercept
            to_dual = vectors[:, real] / np.sqrt(squares[real])
            self.parts.append((columns, band, to_dual))
            # A product, unlike the eigenvectors themselves, keeps equal rows equal.
            components.insert(-1, gram @ to_dual)
        self.matrix = np.hstack(components)

    def expand(self, coef: np.ndarray) -> np.ndarray:
        """The coefficients of Z's columns, from those of `matrix`."""
        expanded = np.zeros((self.n_features, coef.shape[1]))
        for columns, band, to_dual in self.parts:
            own, coef = np.split(coef, [to_dual.shape[1]])
            expanded[columns] = band.transposed_dot(to_dual @ own)
        return expanded
