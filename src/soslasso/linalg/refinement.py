"""Iterative refinement of least squares, with residuals in more than double precision.

Each factor of a product is split into leading bits, few enough that BLAS sums their products without
any rounding, and a small remainder. That adds 20 bits or so, on any platform and at the speed of BLAS.
"""

import numpy as np

from soslasso.linalg.centred import Centred
from soslasso.linalg.rank import Factor

_MAX_STEPS = 10
_BLOCK_CELLS = 2**15
_EPS = np.finfo(float).eps


def _power_of_two_above(columns: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(np.maximum(columns.max(axis=0), -columns.min(axis=0)))[1])


def _split(columns: np.ndarray, bound: np.ndarray | float, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Round to multiples of `bound / 2**bits`, and also return what that leaves over."""
    shift = bound * (1.5 * 2.0 ** (52 - bits))
    head = columns + shift
    head -= shift
    return head, columns - head


def _two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded sum and its rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _product(head: np.ndarray, tail: np.ndarray, right: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """`(head + tail) @ right`, as an exact large term and a rounded small one."""
    right_head, right_tail = _split(right, _power_of_two_above(right), bits)
    return head @ right_head, head @ right_tail + tail @ right


def _gradient(data: Centred, columns: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A' diag(weights) r and r = y - A @ terms, where A is a column of ones beside the caller's columns."""
    step = max(_BLOCK_CELLS // len(terms), 256)
    bits = (52 - max(min(step, data.shape[0]), len(terms)).bit_length()) // 2
    total, carry, residuals = np.zeros_like(terms), np.zeros_like(terms), np.empty_like(data.raw_y)
    for start in range(0, data.shape[0], step):
        rows = slice(start, start + step)
        A = np.ones((len(residuals[rows]), len(terms)), order="F")
        A[:, 1:] = data.X[rows, columns]
        scale = _power_of_two_above(A)[:, None]
        A /= scale.T
        head, tail = _split(A, 1.0, bits)
        large, small = _product(head, tail, -terms * scale, bits)
        residual, error = _two_sum(data.raw_y[rows], large)
        residual, error = _two_sum(residual, error + small)
        residuals[rows] = residual
        if data.weights is not None:
            residual, error = data.weights[rows, None] * residual, data.weights[rows, None] * error
        large, small = _product(head.T, tail.T, residual, bits)
        total, lost = _two_sum(total, large * scale)
        carry += lost + (small + A.T @ error) * scale
    return total + carry, residuals


def refine(data: Centred, factor: Factor, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the intercepts, the kept columns' coefficients and the residual sums of squares.

    The residuals are of the caller's own numbers, since centring has rounded them.
    """
    kept = factor.kept
    terms = np.vstack([data.intercept(coef), coef[kept]])
    norms = np.append(np.sqrt(data.total), factor.norms[kept])[:, None]
    root = np.zeros((len(terms), len(terms)))
    root[0, 0], root[0, 1:] = data.fit_intercept / norms[0, 0], -data.mean[kept] @ factor.root
    root[1:, 1:] = factor.root
    # Each step leaves at most about this share of the error.
    contraction = min(100 * _EPS * np.sum((root * norms) ** 2), 1.0)
    previous = np.inf
    for _ in range(_MAX_STEPS):
        gradient, residuals = _gradient(data, kept, terms)
        change_in_fit = root.T @ gradient
        step = root @ change_in_fit
        terms += step
        size, remaining = np.abs(change_in_fit).max(), contraction * np.abs(step * norms).max(axis=0)
        if size >= previous / 4 or (remaining <= 1e3 * _EPS * np.abs(terms * norms)).all():
            break
        previous = size
    rss = data.root**2 @ residuals**2 - np.sum(change_in_fit**2, axis=0)
    return terms[0], terms[1:], np.maximum(rss, 0)
