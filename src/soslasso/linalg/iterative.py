"""Ridge and minimum-norm least squares on a large sparse design, by iteration, in any units."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg, lsqr

from soslasso.linalg.centred import LIKE_UNITS, CentredSystem
from soslasso.linalg.least_squares import LONGEST_SIDE, solve_least_squares

# Scaling columns whose norms differ less saves too few steps to pay for the search for dependent ones.
_WORTH_SCALING = 30
# An alpha of this share of the largest column's sum of squares settles dependent columns by itself.
_FIRM_ALPHA = 1e-6
_LSQR_GAVE_UP = 6  # the first of its reasons for stopping that is a failure


class IterativeFit(NamedTuple):
    """Where an iteration ended."""

    coef: np.ndarray
    n_iter: int
    converged: bool


def iterate(system: CentredSystem, y: np.ndarray, alpha: float, tol: float, limit: int) -> IterativeFit:
    """Minimise |y - Z w|^2 + alpha |w|^2, in at most `limit` steps for each system that has to be solved."""
    tall = system.shape[0] >= np.count_nonzero(system.column_norms)
    firm = alpha > _FIRM_ALPHA * system.column_squares.max()
    if not tall or (not firm and system.norm_ratio(alpha) < _WORTH_SCALING):
        return _unscaled(system, y, alpha, tol, limit)
    fit = _scaled(system, y, alpha, tol, limit)
    if firm or not fit.converged:
        return fit
    # Scaling changed how dependent columns share their effect, which must be the way of least norm.
    tied = _tied_columns(system, limit)
    if len(tied):
        X = system.X[:, tied]
        part = system.like(X, X @ fit.coef[tied])
        if not part.is_sparse or (len(tied) <= LONGEST_SIDE and part.norm_ratio() > LIKE_UNITS):
            fit.coef[tied] = solve_least_squares(part).coef[:, 0]
        else:
            fit.coef[tied], n_iter, converged = _unscaled(part, part.y[:, 0], 0.0, tol, limit)
            return IterativeFit(fit.coef, fit.n_iter + n_iter, converged)
    return fit


def _unscaled(system: CentredSystem, y: np.ndarray, alpha: float, tol: float, limit: int) -> IterativeFit:
    """LSQR, whose iterates have the least norm of all that fit alike."""
    design = LinearOperator(system.shape, system.dot, system.transposed_dot, dtype=float)
    scale, steps = _column_scale(system, alpha), 0
    # Its stopping rule sees only the largest columns. If the others are not yet settled, it runs on to rounding level.
    for rule, accepted in (tol, LIKE_UNITS * tol), (0.0, np.sqrt(tol)):
        coef, stop, n_iter, *_ = lsqr(design, y, np.sqrt(alpha), atol=rule, btol=rule, conlim=0, iter_lim=limit)
        steps += n_iter
        if stop >= _LSQR_GAVE_UP:
            break
        gradient = system.transposed_dot(y - system.dot(coef)) - alpha * coef
        if np.abs(scale * gradient).max() <= accepted * np.linalg.norm(y):
            return IterativeFit(coef, steps, True)
    return IterativeFit(coef, steps, False)


def _column_scale(system: CentredSystem, alpha: float) -> np.ndarray:
    norms = np.sqrt(system.column_squares + alpha)
    return np.divide(1, norms, out=np.zeros(len(norms)), where=system.column_norms > 0)


def _scaled(system: CentredSystem, y: np.ndarray, alpha: float, tol: float, limit: int) -> IterativeFit:
    """Iterate on columns of one norm, so that units affect neither the steps nor the stopping rule."""
    scale = _column_scale(system, alpha)
    if not alpha:
        design = LinearOperator(
            system.shape, lambda v: system.dot(scale * v), lambda r: scale * system.transposed_dot(r), dtype=float
        )
        scaled, stop, n_iter, *_ = lsqr(design, y, atol=tol, btol=tol, conlim=0, iter_lim=limit)
        return IterativeFit(scale * scaled, n_iter, stop < _LSQR_GAVE_UP)

    def normal_product(scaled: np.ndarray) -> np.ndarray:
        coef = scale * scaled
        return scale * (system.transposed_dot(system.dot(coef)) + alpha * coef)

    normal = LinearOperator((len(scale), len(scale)), normal_product, dtype=float)
    steps = itertools.count()
    right_side = scale * system.transposed_dot(y)
    scaled, unfinished = cg(normal, right_side, rtol=tol, maxiter=limit, callback=lambda _: next(steps))
    return IterativeFit(scale * scaled, next(steps), not unfinished)


def _tied_columns(system: CentredSystem, limit: int) -> np.ndarray:
    """The columns in any linear dependency: those whose made-up coefficients a fit fails to recover."""
    made_up = np.random.default_rng(0).normal(size=system.shape[1]) * _column_scale(system, 0.0)
    recovered = _scaled(system, system.dot(made_up), 0.0, 10 * system.input_eps, limit).coef
    return np.flatnonzero(np.abs(made_up - recovered) * system.column_norms > np.sqrt(system.input_eps))
