"""Rank-revealing factors of a centred design, unaffected by the units of its columns."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from soslasso.linalg.centred import Centred

# Products such as Z'Z square the condition number, so they serve only while they keep half the digits.
GRAM_CONDITION = 1e8
_BLOCK = 64


@dataclass
class Factor:
    """Z[:, dropped] = Z[:, kept] @ combination, and root @ root.T inverts the kept columns' Gram matrix."""

    kept: np.ndarray
    dropped: np.ndarray
    root: np.ndarray
    combination: np.ndarray
    norms: np.ndarray  # of the columns before centring
    inflation: float  # the largest variance inflation factor
    singular: np.ndarray

    def term_sizes(self) -> np.ndarray:
        """For each dropped column, the total norm of the terms that cancel in its dependency."""
        return self.norms[self.dropped] + self.norms[self.kept] @ np.abs(self.combination)


def rounding_level(data: Centred) -> float:
    """The share of a column's norm that rounding, in its storage or in a factorisation, can explain."""
    n, p = data.shape
    return max(2 * data.input_eps * (1 + np.sqrt(p / n)), 8 * np.finfo(float).eps * (np.sqrt(n) + np.sqrt(p)))


def uncentred_norms(data: Centred, squares: np.ndarray) -> np.ndarray:
    """Rounding errors are relative to these, not to the centred norms whose squares are given."""
    norms = np.hypot(np.sqrt(squares), np.sqrt(data.total) * data.mean)
    return np.where(norms > 0, norms, 1.0)


def _inverse(triangle: np.ndarray) -> np.ndarray:
    return lapack.dtrtri(np.triu(triangle))[0] if len(triangle) else triangle


def _from_gram(data: Centred, gram: np.ndarray, norms: np.ndarray, noise: float) -> Factor | None:
    """Pivoted Cholesky, or None where it cannot be trusted."""
    spread = np.sqrt(gram.diagonal())
    spread = np.where(spread > noise * norms, spread, np.inf)
    triangle, order, rank, _ = lapack.dpstrf(gram / spread / spread[:, None], tol=1 / GRAM_CONDITION)
    if rank == 0:
        return None
    kept, dropped = order[:rank] - 1, order[rank:] - 1
    root = _inverse(triangle[:rank, :rank])
    inflation = np.einsum("ij,ij->i", root, root)
    offsets = (norms[kept] / spread[kept]) ** 2
    if inflation.sum() > GRAM_CONDITION or noise**2 * (inflation @ offsets) > 0.01:
        return None
    root /= spread[kept, None]
    combination = np.zeros((len(norms), len(dropped)))
    if len(dropped):
        columns = data.matrix[:, dropped]
        combination[kept] = root @ (root.T @ gram[np.ix_(kept, dropped)])
        misfit = columns - data.dot(combination)
        if inflation.max() > 100:
            combination[kept] += root @ (root.T @ data.transposed_dot(misfit)[kept])
            misfit = columns - data.dot(combination)
        if (np.linalg.norm(misfit, axis=0) > noise * (norms[dropped] + norms @ np.abs(combination))).any():
            return None
    squares = np.linalg.eigvalsh(gram)[: -rank - 1 : -1]
    if squares[-1] * GRAM_CONDITION > squares[0]:
        singular = np.sqrt(squares)
    else:
        singular = linalg.svdvals(np.triu(triangle[:rank]) * np.sqrt(gram.diagonal())[order - 1])
    return Factor(kept, dropped, root, combination[kept], norms, inflation.max(), singular)


def _from_qr(data: Centred, norms: np.ndarray, noise: float) -> Factor:
    n, p = data.shape
    scaled = np.divide(data.matrix, norms, order="F")
    if n > p:
        # Pivoting is slow, so it is done on the triangle alone.
        scaled = np.triu(lapack.dgeqrt(min(p, 32), scaled, overwrite_a=True)[0][:p])
    triangle, order = linalg.qr(scaled, mode="r", pivoting=True, overwrite_a=True, check_finite=False)
    rank = min(np.count_nonzero(np.abs(triangle.diagonal()) > noise), n - data.fit_intercept)
    triangle = triangle[:rank] * norms[order]
    root = _inverse(triangle[:, :rank])
    singular = linalg.svdvals(triangle, check_finite=False)
    return Factor(order[:rank], order[rank:], root, root @ triangle[:, rank:], norms, np.inf, singular)


def factorise(data: Centred) -> Factor:
    """Factor a dense design by the quickest method that is accurate for it."""
    n, p = data.shape
    gram = data.column_gram() if n >= p else None
    squares = data.column_squares() if gram is None else gram.diagonal()
    noise, norms = rounding_level(data), uncentred_norms(data, squares)
    factor = None if gram is None else _from_gram(data, gram, norms, noise)
    factor = factor or _from_qr(data, norms, noise)
    if len(factor.dropped):
        # Rounding must not tie unrelated columns together: where units differ, the tie would be strong.
        blur = noise * np.linalg.norm(factor.root, axis=1)
        blur = np.minimum(blur, 100 * noise / np.sqrt(squares[factor.kept]))
        factor.combination[np.abs(factor.combination) < np.outer(blur, factor.term_sizes())] = 0
    return factor


def dependent_columns(matrix: np.ndarray, rank: int, tol: np.ndarray) -> np.ndarray:
    """The columns that lie within their `tol` of the span of those before them, given the matrix's rank."""
    n, p = matrix.shape
    basis, found, start = np.empty((n, rank), order="F"), 0, 0
    dependent = np.ones(p, dtype=bool)
    while found < rank and start < p:
        span = slice(start, start + _BLOCK)
        block = matrix[:, span] / tol[span]
        for _ in range(2 if found else 0):
            block = block - basis[:, :found] @ (basis[:, :found].T @ block)
        live = np.flatnonzero(np.linalg.norm(block, axis=0) > 1)
        orthogonal, triangle = np.linalg.qr(block[:, live[: rank - found]])
        # Past the first dependent column the factor holds noise, so the next block starts there.
        count = int(np.cumprod(np.abs(triangle.diagonal()) > 1).sum())
        basis[:, found : found + count] = orthogonal[:, :count]
        dependent[start + live[:count]] = False
        found += count
        start += live[count] + 1 if count < len(live) else block.shape[1]
    return np.flatnonzero(dependent)


def aliased_columns(factor: Factor) -> np.ndarray:
    """The columns that are combinations of earlier ones, whichever of them pivoting happened to drop."""
    if not len(factor.dropped):
        return np.empty(0, dtype=np.intp)
    tied = factor.combination.any(axis=1)
    kept, norms = factor.kept[tied], factor.norms
    columns = np.concatenate([kept, factor.dropped])
    scaled = factor.combination[tied] * norms[kept, None] / norms[factor.dropped]
    order = np.argsort(columns)
    coordinates = np.hstack([np.eye(len(kept)), scaled])[:, order]
    tol = 1e-9 * np.linalg.norm(coordinates, axis=0) + np.finfo(float).tiny
    return columns[order][dependent_columns(coordinates, len(kept), tol)].astype(np.intp)
