"""Minimum-norm least squares, by factorisation."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from soslasso.linalg.centred import CentredSystem
from soslasso.linalg.rank import (
    GRAM_CONDITION,
    ROUNDING_MARGIN,
    RankFactor,
    dependent_columns,
    factorise,
    rounding_level,
    uncentred_norms,
)
from soslasso.linalg.refinement import refine

# A sparse X is factorised only if its shorter side is at most this.
LONGEST_SIDE = 5000
# Below this variance inflation, one correction in double precision leaves nothing to gain.
_WELL_CONDITIONED = 1e3


@dataclass
class LeastSquaresFit:
    """Arrays have one column, or entry, per response where they depend on y."""

    coef: np.ndarray
    intercept: np.ndarray
    rss: np.ndarray
    rank: int
    singular: np.ndarray
    aliased: np.ndarray
    # Standard errors at unit noise, the intercept's first. NaN where the data do not identify the term.
    unit_errors: np.ndarray
    factor: RankFactor | None = None  # absent from most fits with more columns than rows

    def inverse_gram(self, features: np.ndarray) -> np.ndarray:
        """These columns of the inverse of Z'Z, for features that have a standard error."""
        assert self.factor is not None
        root = np.zeros((len(self.coef), self.rank))
        root[self.factor.kept] = self.factor.root
        return root @ root[features].T


def solve_least_squares(system: CentredSystem) -> LeastSquaresFit:
    """Least squares, with the coefficients of least norm where several fit equally well."""
    n, p = system.shape
    by_rows = _by_rows(system) if system.fit_intercept < n < p else None
    return by_rows or _by_columns(system)


def solve_nonnegative(system: CentredSystem) -> np.ndarray:
    """Least-squares coefficients at or above zero, as features x responses."""
    from scipy.optimize import nnls

    return np.column_stack([nnls(system.dense(), y)[0] for y in system.y.T])


def _by_rows(system: CentredSystem) -> LeastSquaresFit | None:
    """The usual wide case, in which rows are either dependent or far from it. None in any other."""
    n, p = system.shape
    gram, y = system.row_gram(), system.y
    squares = np.linalg.eigvalsh(gram)
    norms, noise = uncentred_norms(system, system.column_squares), rounding_level(system)
    floor = max(squares[-1] / GRAM_CONDITION, (10 * noise * norms.max()) ** 2)
    most_rank = n - system.fit_intercept
    lost = int(np.searchsorted(squares[:most_rank], floor, side="right"))
    if lost == most_rank:
        return None
    if lost:
        null = linalg.eigh(gram, subset_by_index=(0, lost - 1), check_finite=False)[1]
        if (np.abs(system.transposed_dot(null)) > noise * norms[:, None]).any():
            return None
        gram += squares[-1] * null @ null.T
        y = y - null @ (null.T @ y)
    cholesky = linalg.cho_factor(gram, check_finite=False)
    coef = system.transposed_dot(linalg.cho_solve(cholesky, y, check_finite=False))
    coef += system.transposed_dot(linalg.cho_solve(cholesky, y - system.dot(coef), check_finite=False))
    return LeastSquaresFit(
        coef=coef,
        intercept=system.intercept(coef),
        rss=np.sum((system.y - y) ** 2, axis=0),
        rank=int(most_rank - lost),
        singular=np.sqrt(squares[lost:most_rank][::-1]),
        aliased=dependent_columns(system.dense(), most_rank - lost, ROUNDING_MARGIN * noise * norms),
        unit_errors=np.full(p + 1, np.nan),
    )


def _by_columns(system: CentredSystem) -> LeastSquaresFit:
    factor = factorise(system)
    kept, dropped, root = factor.kept, factor.dropped, factor.root
    coef = np.zeros((system.shape[1], system.y.shape[1]))
    coef[kept] = root @ (root.T @ system.transposed_dot(system.y)[kept])
    if factor.inflation < _WELL_CONDITIONED or not len(kept):
        residual = system.y - system.dot(coef)
        coef[kept] += root @ (root.T @ system.transposed_dot(residual)[kept])
        intercept = system.intercept(coef)
        rss = np.einsum("ik,ik->k", residual, residual)
    else:
        intercept, coef[kept], rss = refine(system, factor, coef)

    errors = np.full(len(coef) + 1, np.nan)
    errors[0] = np.sqrt(1 / system.total + np.sum((system.mean[kept] @ root) ** 2))
    errors[1 + kept] = np.sqrt(np.einsum("ij,ij->i", root, root))
    if len(dropped):
        coef[dropped] = _least_norm_share(factor.combination, coef[kept])
        coef[kept] -= factor.combination @ coef[dropped]
        constants = system.mean[dropped] - system.mean[kept] @ factor.combination
        intercept = intercept - constants @ coef[dropped]
        errors[1 + kept[factor.combination.any(axis=1)]] = np.nan
        rounding = ROUNDING_MARGIN * rounding_level(system) * factor.term_sizes()
        if (np.abs(constants) * np.sqrt(system.total) > rounding).any():
            errors[0] = np.nan
    singular, aliased = factor.singular_values(), factor.aliased_columns()
    return LeastSquaresFit(coef, intercept, rss, len(kept), singular, aliased, errors, factor)


def _least_norm_share(combination: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """The dropped columns' coefficients u that minimise |u|^2 + |coef - combination @ u|^2."""
    tied = combination.any(axis=1)
    combination, coef = combination[tied], coef[tied]
    n_kept, n_dropped = combination.shape
    if n_dropped <= n_kept:
        orthogonal, triangle = np.linalg.qr(np.vstack([combination, np.eye(n_dropped)]))
        return linalg.solve_triangular(triangle, orthogonal[:n_kept].T @ coef)
    orthogonal, triangle = np.linalg.qr(np.vstack([combination.T, np.eye(n_kept)]))
    return orthogonal[:n_dropped] @ linalg.solve_triangular(triangle, coef, trans="T")
