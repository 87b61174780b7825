"""Many scaled lassos on one design, in lock-step, so that one matrix product checks them all.

The scaled lasso (Sun and Zhang, 2012) is the lasso whose alpha is `level` times the norm of its own residual.
Columns and targets have norm 1 here, and the loss is half the residual sum of squares.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.cholesky import forward
from soslasso.linalg.quadratic import Quadratic, empty_quadratic, minimise, refactor
from soslasso.runtime.compiling import kernel

# A target that its columns reproduce exactly would drive alpha to zero, so its residual counts as this.
LEAST_RESIDUAL = 1e-5
_SLACK = 1e-4
_MAX_ROUNDS = 200


class ScaledLassos(NamedTuple):
    """One row per target. `coef[t]` belongs to the columns `ids[t]`."""

    ids: np.ndarray
    coef: np.ndarray
    residuals: np.ndarray
    alphas: np.ndarray


@kernel
def _next_alpha(qp: Quadratic, k: int, alpha: float, rss: float, level: float) -> float:
    """Solve alpha = level * sqrt(rss), given that rss is a + b * alpha^2 while the signs last."""
    signs = np.empty((1, k))
    for i in range(k):
        signs[0, i] = qp.sign[qp.order[i]]
    forward(qp.R, k, signs)
    b = 0.0
    for i in range(k):
        b += signs[0, i] ** 2
    if level * level * b >= 1:
        return np.inf
    return level * np.sqrt(max((rss - b * alpha * alpha) / (1 - level * level * b), LEAST_RESIDUAL**2))


@kernel
def _settle(columns: np.ndarray, fits: ScaledLassos, level: float, qp: Quadratic) -> None:
    """Solve each target on its own columns `ids`, starting from the state in `fits`."""
    count, n = fits.ids.shape[1], columns.shape[1]
    chosen = np.empty((count, n))
    for t in range(len(fits.ids)):
        residual, alpha = fits.residuals[t], fits.alphas[t]
        for c in range(count):
            pull = 0.0
            for i in range(n):
                chosen[c, i] = columns[fits.ids[t, c], i]
                pull += chosen[c, i] * residual[i]
            qp.w[c], qp.pull[c] = fits.coef[t, c], pull
        np.dot(chosen, chosen.T, qp.G)
        k, low, high = refactor(qp, count), level * LEAST_RESIDUAL / 2, level
        for _ in range(_MAX_ROUNDS):
            for c in range(count):
                qp.l1[c], qp.slack[c] = alpha, alpha * _SLACK / 10
            k = minimise(qp, count, k, _MAX_ROUNDS)[0]
            for c in range(count):
                change, fits.coef[t, c] = qp.w[c] - fits.coef[t, c], qp.w[c]
                if change != 0:
                    for i in range(n):
                        residual[i] -= change * chosen[c, i]
            rss, fits.alphas[t] = 0.0, alpha
            for i in range(n):
                rss += residual[i] ** 2
            wanted = level * max(np.sqrt(rss), LEAST_RESIDUAL)
            if abs(wanted - alpha) <= _SLACK * alpha:
                break
            low, high = (alpha, high) if wanted > alpha else (low, alpha)
            # Short falls keep the support from swelling on the way.
            alpha = max(_next_alpha(qp, k, alpha, rss, level), alpha / 3)
            if not low < alpha < high:
                alpha = np.sqrt(low * high)


def scaled_lassos(
    columns: np.ndarray, targets: np.ndarray, level: float, own: np.ndarray | None = None
) -> ScaledLassos:
    """Regress each row of `targets` on the rows of `columns`, leaving out the one that `own` names."""
    size, available = len(targets), len(columns) - (own is not None)
    ids, coef = np.zeros((size, 0), dtype=np.intp), np.zeros((size, 0))
    residuals, alphas, pending = targets.copy(), np.full(size, level), np.arange(size)
    for _ in range(_MAX_ROUNDS):
        pull = np.abs(residuals[pending] @ columns.T)
        if own is not None:
            pull[np.arange(len(pending)), own[pending]] = -1
        rows, places = np.nonzero(coef[pending])
        pull[rows, ids[pending[rows], places]] = 0
        unsettled = pull.max(axis=1) > alphas[pending] * (1 + _SLACK)
        if not unsettled.any():
            return ScaledLassos(ids, coef, residuals, alphas)
        pull[rows, ids[pending[rows], places]] = np.inf
        pending, pull = pending[unsettled], pull[unsettled]
        count = min(available, 24 + 3 * np.count_nonzero(coef[pending], axis=1).max() // 2)
        chosen = np.ascontiguousarray(np.argpartition(pull, -count)[:, -count:])
        # The scores are spent, so their array can carry the coefficients over to their new places.
        pull[:] = 0
        rows, places = np.nonzero(coef[pending])
        pull[rows, ids[pending[rows], places]] = coef[pending[rows], places]
        fits = ScaledLassos(chosen, np.take_along_axis(pull, chosen, 1), residuals[pending], alphas[pending])
        qp = empty_quadratic(np.empty((count, count)))
        qp.lower[:], qp.upper[:] = -np.inf, np.inf
        _settle(columns, fits, level, qp)
        growth = (0, 0), (0, max(count - ids.shape[1], 0))
        ids, coef = np.pad(ids, growth), np.pad(coef, growth)
        coef[pending] = 0
        ids[pending, :count], coef[pending, :count], residuals[pending], alphas[pending] = fits
    raise RuntimeError("The nodewise regressions did not settle. Please report these data.")
