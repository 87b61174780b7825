"""Iterative refinement of least squares, with residuals in more than double precision.

Each factor of a product is split into leading bits, few enough that BLAS sums their products without
any rounding, and a small remainder. That adds 20 bits or so, on any platform and at the speed of BLAS.
"""

import numpy as np

from soslasso.linalg.centred import EPS, CentredSystem, blocks
from soslasso.linalg.rank import RankFactor

_MAX_STEPS = 10
_BLOCK_CELLS = 2**15
_ENOUGH = 1e3 * EPS  # relative error in a term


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


def _gradient(system: CentredSystem, columns: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A' diag(weights) r and r = y - A @ terms, where A is a column of ones beside the caller's columns."""
    step = max(_BLOCK_CELLS // len(terms), 256)
    bits = (52 - max(min(step, system.shape[0]), len(terms)).bit_length()) // 2
    total, carry = np.zeros_like(terms), np.zeros_like(terms)
    residuals = np.empty_like(system.raw_y)
    for rows in blocks(system.shape[0], step):
        block = system.X[rows, columns]
        A = np.ones((len(residuals[rows]), len(terms)), order="F")
        A[:, 1:] = block.toarray() if system.is_sparse else block
        scale = _power_of_two_above(A)[:, None]
        A /= scale.T
        head, tail = _split(A, 1.0, bits)
        large, small = _product(head, tail, -terms * scale, bits)
        residual, error = _two_sum(system.raw_y[rows], large)
        residual, error = _two_sum(residual, error + small)
        residuals[rows] = residual
        if system.weights is not None:
            residual, error = system.weights[rows, None] * residual, system.weights[rows, None] * error
        large, small = _product(head.T, tail.T, residual, bits)
        total, lost = _two_sum(total, large * scale)
        carry += lost + (small + A.T @ error) * scale
    return total + carry, residuals


def refine(system: CentredSystem, factor: RankFactor, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the intercepts, the kept columns' coefficients and the residual sums of squares.

    The residuals are of the caller's own numbers, since centring has rounded them.
    """
    kept = factor.kept
    terms = np.vstack([system.intercept(coef), coef[kept]])
    norms = np.append(np.sqrt(system.total), factor.norms[kept])[:, None]
    root = np.zeros((len(terms), len(terms)))
    root[0, 0] = system.fit_intercept / norms[0, 0]
    root[0, 1:] = -system.mean[kept] @ factor.root
    root[1:, 1:] = factor.root
    # Each step leaves at most about this share of the error.
    contraction = min(100 * EPS * np.sum((root * norms) ** 2), 1.0)
    previous = np.inf
    for _ in range(_MAX_STEPS):
        gradient, residuals = _gradient(system, kept, terms)
        change_in_fit = root.T @ gradient
        step = root @ change_in_fit
        terms += step
        size = np.abs(change_in_fit).max()
        remaining = contraction * np.abs(step * norms).max(axis=0)
        stalled = size >= previous / 4
        if stalled or (remaining <= _ENOUGH * np.abs(terms * norms)).all():
            break
        previous = size
    rss = system.root**2 @ residuals**2 - np.sum(change_in_fit**2, axis=0)
    return terms[0], terms[1:], np.maximum(rss, 0)
