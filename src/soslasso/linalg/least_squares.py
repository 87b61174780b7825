"""Minimum-norm least squares on a dense design."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from soslasso.linalg import rank as ranks
from soslasso.linalg.centred import Centred
from soslasso.linalg.refinement import refine

# Below this variance inflation, one correction in double precision leaves nothing to gain.
_WELL_CONDITIONED = 1e3


@dataclass
class Solution:
    """Arrays have one column, or entry, per response where they depend on y."""

    coef: np.ndarray
    intercept: np.ndarray
    rss: np.ndarray
    rank: int
    singular: np.ndarray
    aliased: np.ndarray
    # Standard errors at unit noise, the intercept's first. NaN where the data do not identify the term.
    unit_errors: np.ndarray


def solve(data: Centred) -> Solution:
    """Least squares, with the coefficients of least norm where several fit equally well."""
    n, p = data.shape
    wide = _by_rows(data) if data.fit_intercept < n < p else None
    return wide or _solve_factored(data, ranks.factorise(data))


def _by_rows(data: Centred) -> Solution | None:
    """The usual wide case, in which rows are either dependent or far from it. None in any other."""
    gram, end = data.row_gram(), data.shape[0] - data.fit_intercept
    squares = np.linalg.eigvalsh(gram)
    norms, noise = ranks.uncentred_norms(data, data.column_squares()), ranks.rounding_level(data)
    floor = max(squares[-1] / ranks.GRAM_CONDITION, (10 * noise * norms.max()) ** 2)
    lost, y = int(np.searchsorted(squares[:end], floor, side="right")), data.y
    if lost:
        null = linalg.eigh(gram, subset_by_index=(0, lost - 1), check_finite=False)[1]
        if lost == end or (np.abs(data.transposed_dot(null)) > noise * norms[:, None]).any():
            return None
        gram += squares[-1] * null @ null.T
        y = y - null @ (null.T @ y)
    cholesky = linalg.cho_factor(gram, check_finite=False)
    coef = data.transposed_dot(linalg.cho_solve(cholesky, y, check_finite=False))
    coef += data.transposed_dot(linalg.cho_solve(cholesky, y - data.dot(coef), check_finite=False))
    aliased = ranks.dependent_columns(data.matrix, end - lost, 100 * noise * norms)
    rss, singular = np.sum((data.y - y) ** 2, axis=0), np.sqrt(squares[lost:end][::-1])
    errors = np.full(len(coef) + 1, np.nan)
    return Solution(coef, data.intercept(coef), rss, end - lost, singular, aliased, errors)


def _solve_factored(data: Centred, factor: ranks.Factor) -> Solution:
    kept, root = factor.kept, factor.root
    coef, residual = np.zeros((data.shape[1], data.y.shape[1])), data.y
    easy = factor.inflation < _WELL_CONDITIONED or not len(kept)
    coef[kept] = root @ (root.T @ data.transposed_dot(residual)[kept])
    if easy:
        residual = data.y - data.dot(coef)
        coef[kept] += root @ (root.T @ data.transposed_dot(residual)[kept])
        intercept, rss = data.intercept(coef), np.einsum("ik,ik->k", residual, residual)
    else:
        intercept, coef[kept], rss = refine(data, factor, coef)

    errors = np.full(len(coef) + 1, np.nan)
    errors[0] = np.sqrt(1 / data.total + np.sum((data.mean[kept] @ root) ** 2))
    errors[1 + kept] = np.sqrt(np.einsum("ij,ij->i", root, root))
    if len(factor.dropped):
        moved = _least_norm_share(factor.combination, coef[kept])
        coef[factor.dropped] = moved
        coef[kept] -= factor.combination @ moved
        constants = data.mean[factor.dropped] - data.mean[kept] @ factor.combination
        intercept = intercept - constants @ moved
        errors[1 + kept[factor.combination.any(axis=1)]] = np.nan
        rounding = 100 * ranks.rounding_level(data) * factor.term_sizes()
        if (np.abs(constants) * np.sqrt(data.total) > rounding).any():
            errors[0] = np.nan
    return Solution(coef, intercept, rss, len(kept), factor.singular, ranks.aliased_columns(factor), errors)


def _least_norm_share(combination: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """The dropped columns' coefficients u that minimise |u|^2 + |coef - combination @ u|^2."""
    tied = combination.any(axis=1)
    combination, coef = combination[tied], coef[tied]
    kept, dropped = combination.shape
    if dropped <= kept:
        orthogonal, triangle = np.linalg.qr(np.vstack([combination, np.eye(dropped)]))
        return linalg.solve_triangular(triangle, orthogonal[:kept].T @ coef)
    orthogonal, triangle = np.linalg.qr(np.vstack([combination.T, np.eye(kept)]))
    return orthogonal[:dropped] @ linalg.solve_triangular(triangle, coef, trans="T")
