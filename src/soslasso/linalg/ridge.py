"""Ridge regression at given alphas, with least squares at 0, by the method that suits the design."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from soslasso.linalg.centred import EPS, CentredSystem
from soslasso.linalg.iterative import iterate
from soslasso.linalg.least_squares import LONGEST_SIDE, solve_least_squares
from soslasso.linalg.rank import GRAM_CONDITION
from soslasso.linalg.ridge_spectrum import ridge_spectrum

# Up to this shorter side, factorising a sparse X is about as quick as iterating.
_QUICK_SIDE = 1000
# An eigendecomposition costs about as much as this many Gram matrices of its size.
_GRAMS_PER_SPECTRUM = 10
# Least squares can factorise a wide X only as a dense one.
_MOST_DENSE_CELLS = 2**26


class RidgeFit(NamedTuple):
    """Coefficients as features x responses, the method's name, and each response's iterations."""

    coef: np.ndarray
    method: str
    n_iter: np.ndarray


def solve_ridge(
    system: CentredSystem, alphas: np.ndarray | float, tol: float = 1e-10, max_iter: int | None = None
) -> RidgeFit:
    """Minimise |y - Z w|^2 + alpha |w|^2, for one alpha or one per response. At 0, w has the least norm.

    A large sparse Z is solved iteratively. If that fails, it is factorised, unless `max_iter` limits the work.
    """
    alphas = np.broadcast_to(alphas, system.y.shape[1])
    n, p = system.shape
    if not system.is_sparse or (min(n, p) <= _QUICK_SIDE and alphas.all()):
        return _by_factorising(system, alphas)
    can_factorise = min(n, p) <= LONGEST_SIDE and (n >= p or alphas.all() or n * p <= _MOST_DENSE_CELLS)
    can_factorise &= max_iter is None
    limit = max_iter or max(1000, 10 * min(n, p))
    fits = []
    for y, alpha in zip(system.y.T, alphas, strict=True):
        fits.append(iterate(system, y, alpha, max(tol, EPS), limit))
        if can_factorise and not fits[-1].converged:
            return _by_factorising(system, alphas)
    if not all(fit.converged for fit in fits):
        warnings.warn(
            f"The sparse solver did not reach tol={tol:g} in {limit} iterations. "
            "Put the columns of X on one scale, or pass a dense X.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return RidgeFit(np.column_stack([fit.coef for fit in fits]), "iterative", np.array([fit.n_iter for fit in fits]))


def ridge_at_each(system: CentredSystem, alphas: np.ndarray) -> Iterator[np.ndarray]:
    """The coefficients at each of `alphas`, from one decomposition where that is quicker."""
    short, long = sorted(system.shape)
    positive = alphas[alphas > 0]
    too_large = system.is_sparse and short > _QUICK_SIDE
    spectrum = None
    if not too_large and len(positive) > 1 and len(positive) * long >= _GRAMS_PER_SPECTRUM * short:
        spectrum = ridge_spectrum(system, positive.min())
    for alpha in alphas:
        yield spectrum.coef(alpha) if spectrum and alpha else solve_ridge(system, alpha).coef


def _by_factorising(system: CentredSystem, alphas: np.ndarray) -> RidgeFit:
    once = np.ones(len(alphas), dtype=int)
    if not alphas.any():
        return RidgeFit(solve_least_squares(system).coef, "least_squares", once)
    if (alphas == alphas[0]).all() and (coef := _by_cholesky(system, alphas[0])) is not None:
        return RidgeFit(coef, "cholesky", once)
    penalised = alphas > 0
    coef = ridge_spectrum(system, alphas[penalised].min()).coef(np.where(penalised, alphas, 1))
    if not penalised.all():
        coef = np.where(penalised, coef, solve_least_squares(system).coef)
    return RidgeFit(coef, "svd", once)


def _by_cholesky(system: CentredSystem, alpha: float) -> np.ndarray | None:
    """Solve on the smaller side, or return None if that system is too ill-conditioned."""
    tall = system.shape[0] >= system.shape[1]
    gram = system.column_gram() if tall else system.row_gram()
    gram.flat[:: len(gram) + 1] += alpha
    if gram.diagonal().min() <= 0:
        return None
    scale = gram.diagonal()[:, None] ** -0.5
    gram *= scale
    gram *= scale.T
    norm = np.linalg.norm(gram, 1)
    triangle, failed = lapack.dpotrf(gram.T, overwrite_a=True, clean=False)
    if failed or lapack.dpocon(triangle, norm)[0] * GRAM_CONDITION < 1:
        return None
    right_side = system.transposed_dot(system.y) if tall else system.y
    solution = scale * lapack.dpotrs(triangle, scale * right_side)[0]
    return solution if tall else system.transposed_dot(solution)
