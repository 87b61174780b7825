"""A tall least-squares task as an equivalent one with about as many rows as columns."""

from typing import TypeGuard

import numpy as np
import scipy.linalg

from soslasso.data.dense import DenseDesign, DenseStorage
from soslasso.data.storage import Design
from soslasso.runtime.arrays import Floats
from soslasso.runtime.threads import in_pieces

# Forming X'X squares the condition number, so its factor is trusted only while pivots keep this share.
_LEAST_PIVOT = 1e-5
_BANDS_AT_ONCE = 4  # for threads, each with a matrix of its own
_WORK_PER_CALL = 2e9  # multiplications before Python can see an interrupt


def worth_compressing(design: Design, n_outputs: int, n_alphas: int) -> TypeGuard[DenseDesign]:
    """Whether one X'X costs less than the passes over X that these alphas would take."""
    n, p = len(design.rows), design.n_features + n_outputs
    n_fits = n_alphas * n_outputs
    return isinstance(design, DenseDesign) and n > 2 * p and p < 60 * n_fits and n * (p + 20) * n_fits > 2e6


def _gram(design: DenseDesign, y: Floats) -> Floats:
    """That of `weighted_bands`. X is read in place where centring it afterwards loses no digits."""
    X, shift, (n, p) = design.X, design.shift, design.X.shape
    gram = np.zeros((p + len(y), p + len(y)))
    unweighted = len(design.rows) == n and np.ptp(design.weight) == 0
    if not (unweighted and X.dtype == np.float64 and X.flags.forc and (np.abs(shift) <= design.spread).all()):
        for band in design.weighted_bands(y.T):
            gram += band.T @ band
        return gram
    height = max(int(_WORK_PER_CALL / p**2), p)
    for top in range(0, n, _BANDS_AT_ONCE * height):
        for part in in_pieces(lambda a, b: X[a:b].T @ X[a:b], top, min(top + _BANDS_AT_ONCE * height, n), height):
            gram[:p, :p] += part
    gram[:p, :p] -= n * np.outer(shift, shift)
    gram[p:, :p], gram[p:, p:] = y @ X - np.outer(y.sum(axis=1), shift), y @ y.T
    gram[:p, p:] = gram[p:, :p].T
    return gram


def _triangle(design: DenseDesign, y: Floats) -> Floats:
    gram = _gram(design, y)
    size = len(gram)
    unused = np.flatnonzero(np.append(design.factor, gram.diagonal()[design.n_features :]) == 0)
    gram[unused], gram[:, unused] = 0.0, 0.0
    gram[unused, unused] = 1.0
    try:
        R: Floats = scipy.linalg.cholesky(gram, check_finite=False)
        if (R.diagonal() ** 2 > _LEAST_PIVOT * gram.diagonal()).all():
            R[unused] = 0.0
            return R
    except np.linalg.LinAlgError:
        pass
    R = np.empty((0, size))
    for band in design.weighted_bands(y.T):
        R = scipy.linalg.qr(np.vstack([R, band]), mode="r", check_finite=False)[0][:size]
    return R


def compress(design: DenseDesign, y: Floats) -> tuple[DenseDesign, Floats]:
    """A design and responses with the same squared loss at every w. Its columns are already scaled."""
    R = _triangle(design, y)
    R *= np.sqrt(len(R) * design.weight.max())
    p, weight = design.n_features, np.full(len(R), 1 / len(R))
    X = np.asfortranarray(R[:, :p] * design.factor)
    return DenseStorage(X).design(weight, centre=False, standardize=False, name="X"), R[:, p:].T
