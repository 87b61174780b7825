"""The rank of a centred design, and its dependent columns, whatever their units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from soslasso.linalg.centred import EPS, CentredSystem, blocks

# Products such as Z'Z square the condition number, so they serve only while they keep half the digits.
GRAM_CONDITION = 1e8
# What a factorisation shows to be zero is accepted up to this many times the rounding level.
ROUNDING_MARGIN = 100
# `ColumnRank` takes more columns than this to be independent, since the test would cost more than a fit.
_MOST_COLUMNS = 4000
_COORDINATE_TOL = 1e-9
_DENSE_BLOCK_CELLS = 2**22
_COLUMNS_AT_ONCE = 64


@dataclass
class RankFactor:
    """Z[:, dropped] = Z[:, kept] @ combination, and root @ root.T inverts the kept columns' Gram matrix."""

    kept: np.ndarray
    dropped: np.ndarray
    triangle: np.ndarray  # R of the QR factors of the kept and then the dropped columns
    root: np.ndarray
    combination: np.ndarray
    norms: np.ndarray  # of the columns before centring
    inflation: float = np.inf  # the largest variance inflation factor, where it is known
    gram: np.ndarray | None = None

    def term_sizes(self) -> np.ndarray:
        """For each dropped column, the total norm of the terms that cancel in its dependency."""
        return self.norms[self.dropped] + self.norms[self.kept] @ np.abs(self.combination)

    def singular_values(self) -> np.ndarray:
        """Those of Z that are not zero, largest first."""
        if self.gram is not None:
            squares = np.linalg.eigvalsh(self.gram)[::-1][: len(self.kept)]
            if squares[-1] * GRAM_CONDITION > squares[0]:
                return np.sqrt(squares)
        return linalg.svdvals(self.triangle, check_finite=False)

    @cached_property
    def coordinates(self) -> np.ndarray:
        """`combination`, for columns of norm 1."""
        return self.combination * self.norms[self.kept, None] / self.norms[self.dropped]

    def aliased_columns(self) -> np.ndarray:
        """The columns that are combinations of earlier ones, whichever of them pivoting happened to drop."""
        if not len(self.dropped):
            return np.empty(0, dtype=np.intp)
        tied = self.combination.any(axis=1)
        columns = np.concatenate([self.kept[tied], self.dropped]).astype(np.intp)
        order = np.argsort(columns)
        coordinates = np.hstack([np.eye(tied.sum()), self.coordinates[tied]])[:, order]
        return columns[order][dependent_columns(coordinates, tied.sum(), _tolerances(coordinates))]

    def rank_of(self, used: np.ndarray) -> int:
        """The rank of the columns in the mask `used`."""
        kept, dropped = used[self.kept], used[self.dropped]
        if kept.all() or not dropped.any():
            return int(np.count_nonzero(kept))
        # A dropped column adds to the rank only through kept columns that are not in use.
        coordinates = self.coordinates[:, dropped]
        outside = coordinates[~kept] / _tolerances(coordinates)
        pivots = lapack.dgeqp3(outside, overwrite_a=True)[0].diagonal()
        return int(np.count_nonzero(kept) + np.count_nonzero(np.abs(pivots) > 1))


class ColumnRank:
    """Called with a mask of columns, all of which are in the mask `among`. It centres them if `centre`.

    `take(features=indices)` gives those columns as a dense or sparse matrix.
    """

    def __init__(self, take: Callable[..., Any], among: np.ndarray, centre: bool) -> None:
        self._take, self._among, self._centre = take, among, centre

    @cached_property
    def _factor(self) -> RankFactor:
        X = self._take(features=np.flatnonzero(self._among))
        return factorise(CentredSystem(X, np.zeros(X.shape[0]), None, self._centre))

    def __call__(self, used: np.ndarray) -> int:
        count = int(np.count_nonzero(used))
        if not count or np.count_nonzero(self._among) > _MOST_COLUMNS or not len(self._factor.dropped):
            return count
        return self._factor.rank_of(used[self._among])


def rounding_level(system: CentredSystem) -> float:
    """The share of a column's norm that rounding, in its storage or in a factorisation, can explain."""
    n, p = system.shape
    in_storage = 2 * system.input_eps * (1 + np.sqrt(p / n))
    in_factorising = 8 * EPS * (np.sqrt(n) + np.sqrt(p))
    return max(in_storage, in_factorising)


def uncentred_norms(system: CentredSystem, squares: np.ndarray) -> np.ndarray:
    """Rounding errors are relative to these, not to the centred norms whose squares are given."""
    norms = np.hypot(np.sqrt(squares), np.sqrt(system.total) * system.mean)
    return np.where(norms > 0, norms, 1.0)


def factorise(system: CentredSystem) -> RankFactor:
    """Factor a design by the quickest method that is accurate for it. A tall sparse one is never dense whole."""
    n, p = system.shape
    gram = system.column_gram() if n >= p else None
    squares = system.column_squares if gram is None else gram.diagonal()
    noise, norms = rounding_level(system), uncentred_norms(system, squares)
    factor = None if gram is None else _by_cholesky(system, gram, norms, noise)
    factor = factor or _by_qr(system, norms, noise)
    if len(factor.dropped):
        # Rounding must not tie unrelated columns together: where units differ, the tie would be strong.
        blur = noise * np.linalg.norm(factor.root, axis=1)
        blur = np.minimum(blur, ROUNDING_MARGIN * noise / np.sqrt(squares[factor.kept]))
        factor.combination[np.abs(factor.combination) < np.outer(blur, factor.term_sizes())] = 0
    return factor


def _inverse(triangle: np.ndarray) -> np.ndarray:
    return lapack.dtrtri(triangle)[0] if len(triangle) else triangle


def _by_cholesky(system: CentredSystem, gram: np.ndarray, norms: np.ndarray, noise: float) -> RankFactor | None:
    """Pivoted Cholesky, or None where it cannot be trusted."""
    centred_norms = np.sqrt(gram.diagonal())
    scale = np.where(centred_norms > noise * norms, centred_norms, np.inf)
    triangle, pivots, rank, _ = lapack.dpstrf(gram / scale / scale[:, None], tol=1 / GRAM_CONDITION)
    if rank == 0:
        return None
    order = pivots - 1
    kept, dropped = order[:rank], order[rank:]
    triangle = np.triu(triangle[:rank])
    root = _inverse(triangle[:, :rank])
    inflation = np.einsum("ij,ij->i", root, root)
    rounding_in_fit = noise**2 * (inflation @ (norms[kept] / scale[kept]) ** 2)
    if inflation.sum() > GRAM_CONDITION or rounding_in_fit > 1 / ROUNDING_MARGIN:
        return None
    root /= scale[kept, None]

    # Z @ null is what the kept columns leave of the dropped ones. It must be rounding error.
    null = np.zeros((len(norms), len(dropped)))
    null[dropped, np.arange(len(dropped))] = 1
    null[kept] = -root @ (root.T @ gram[np.ix_(kept, dropped)])
    for some in blocks(len(dropped), max(_DENSE_BLOCK_CELLS // system.shape[0], _COLUMNS_AT_ONCE)):
        misfit = system.dot(null[:, some])
        if inflation.max() > ROUNDING_MARGIN or system.is_sparse:
            null[kept, some] -= root @ (root.T @ system.transposed_dot(misfit)[kept])
            misfit = system.dot(null[:, some])
        if (np.linalg.norm(misfit, axis=0) > noise * (norms @ np.abs(null[:, some]))).any():
            return None
    triangle *= centred_norms[order]
    return RankFactor(kept, dropped, triangle, root, -null[kept], norms, inflation.max(), gram)


def _by_qr(system: CentredSystem, norms: np.ndarray, noise: float) -> RankFactor:
    n, p = system.shape
    scaled = np.empty((0, p))
    for rows in blocks(n, max(_DENSE_BLOCK_CELLS // p, 2 * p) if system.is_sparse else n):
        block = np.divide(system.dense(rows), norms, order="F")
        scaled = np.vstack([scaled, block]) if len(scaled) else block
        if len(scaled) > p:
            # Pivoting is slow, so it is done on the triangle alone.
            scaled = np.triu(lapack.dgeqrt(min(p, 32), scaled, overwrite_a=True)[0][:p])
    triangle, order = linalg.qr(scaled, mode="r", pivoting=True, overwrite_a=True, check_finite=False)
    rank = min(np.count_nonzero(np.abs(triangle.diagonal()) > noise), n - system.fit_intercept)
    triangle = triangle[:rank] * norms[order]
    root = _inverse(triangle[:, :rank])
    return RankFactor(order[:rank], order[rank:], triangle, root, root @ triangle[:, rank:], norms)


def _tolerances(coordinates: np.ndarray) -> np.ndarray:
    return _COORDINATE_TOL * np.linalg.norm(coordinates, axis=0) + np.finfo(float).tiny


def dependent_columns(matrix: np.ndarray, rank: int, tol: np.ndarray) -> np.ndarray:
    """The columns that lie within their `tol` of the span of those before them. At most `rank` do not."""
    n, p = matrix.shape
    basis = np.empty((n, rank), order="F")
    dependent = np.ones(p, dtype=bool)
    found = start = 0
    while found < rank and start < p:
        span = slice(start, start + _COLUMNS_AT_ONCE)
        block = matrix[:, span] / tol[span]
        for _ in range(2 if found else 0):  # Gram-Schmidt needs a second pass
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
