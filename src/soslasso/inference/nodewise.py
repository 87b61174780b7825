"""Many scaled lassos on one design, in lock-step, so that one matrix product certifies them all.

The scaled lasso (Sun and Zhang, 2012) minimises |y - X w|^2 / (2 sigma) + sigma / 2 + level |w|_1 over w and
sigma >= LEAST_SIGMA. It is the lasso whose alpha is `level` times sigma, the norm of its own residual. Columns
and targets have norm 1 here.
"""

from typing import NamedTuple

import numpy as np

from soslasso.linalg.cholesky import forward
from soslasso.linalg.quadratic import Quadratic, empty_quadratic, minimise, refactor
from soslasso.runtime.compiling import kernel

# A target that its columns reproduce exactly would drive alpha to zero, so its residual counts as this.
LEAST_SIGMA = 1e-5
# Every fit ends with a duality gap of at most this share of its objective.
GAP_TOL = 1e-4
# A working set is solved more tightly, so that what is left of the gap comes from columns outside it.
_WORKING_TOL = GAP_TOL / 5
_SPARE_COLUMNS = 24
_MAX_ROUNDS = 200


class ScaledLassos(NamedTuple):
    """One row, or entry, per target."""

    coef: np.ndarray
    residuals: np.ndarray
    gaps: np.ndarray


def scaled_lassos(
    columns: np.ndarray, targets: np.ndarray, level: float, own: np.ndarray | None = None
) -> ScaledLassos:
    """Regress each row of `targets` on the rows of `columns`, leaving out the one that `own` names."""
    fits = ScaledLassos(np.zeros((len(targets), len(columns))), targets.copy(), np.zeros(len(targets)))
    available = len(columns) if own is None else len(columns) - 1
    pending = np.arange(len(targets))
    working = np.zeros((len(targets), 0), dtype=np.intp)  # for each pending target, the columns that it may use
    pulls = np.empty_like(fits.coef)
    for _ in range(_MAX_ROUNDS):
        residuals, coef = fits.residuals[pending], fits.coef[pending[:, None], working]
        pull = np.matmul(residuals, columns.T, out=pulls[: len(pending)])
        np.abs(pull, out=pull)
        if own is not None:
            pull[np.arange(len(pending)), own[pending]] = -1
        objective, bound = _objective_and_bound(targets[pending], residuals, coef, pull.max(axis=1), level)
        fits.gaps[pending] = objective - bound
        unsettled = objective - bound > GAP_TOL * objective
        if not unsettled.any():
            return fits

        # The next working set is the columns in use, and those that pull hardest on the residual.
        rows, places = np.nonzero(coef)
        pull[rows, working[rows, places]] = np.inf
        most_used = np.count_nonzero(coef[unsettled], axis=1).max()
        size = min(available, _SPARE_COLUMNS + 3 * most_used // 2)
        pending = pending[unsettled]
        working = np.array([np.argpartition(pull[row], -size)[-size:].copy() for row in np.flatnonzero(unsettled)])
        qp = empty_quadratic(np.empty((size, size)))
        qp.lower[:], qp.upper[:] = -np.inf, np.inf
        _solve_working_sets(columns, targets, pending, working, level, fits, qp)
    raise RuntimeError("The nodewise regressions did not reach their duality gap. Please report these data.")


def _objective_and_bound(
    targets: np.ndarray, residuals: np.ndarray, coef: np.ndarray, largest_pull: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each fit's objective, and a lower bound on its optimum.

    The dual maximises u . y + LEAST_SIGMA (1 - |u|^2) / 2, where |u| <= 1 and no column's product with u exceeds
    `level`. The residual, scaled down until it meets both, is such a u.
    """
    rss = np.einsum("ij,ij->i", residuals, residuals)
    sigma = np.maximum(np.sqrt(rss), LEAST_SIGMA)
    objective = rss / (2 * sigma) + sigma / 2 + level * np.abs(coef).sum(axis=1)
    scale = np.maximum(sigma, largest_pull / level)
    bound = np.einsum("ij,ij->i", residuals, targets) / scale + LEAST_SIGMA * (1 - rss / scale**2) / 2
    return objective, bound


@kernel
def _solve_working_sets(
    columns: np.ndarray,
    targets: np.ndarray,
    pending: np.ndarray,
    working: np.ndarray,
    level: float,
    fits: ScaledLassos,
    qp: Quadratic,
) -> None:
    """Move each pending fit to its optimum over the columns in its row of `working`."""
    size, n = working.shape[1], columns.shape[1]
    chosen = np.empty((size, n))
    for row in range(len(pending)):
        coef, residual = fits.coef[pending[row]], fits.residuals[pending[row]]
        for c in range(size):
            pull = 0.0
            for i in range(n):
                chosen[c, i] = columns[working[row, c], i]
                pull += chosen[c, i] * residual[i]
            qp.pull[c] = pull
            qp.w[c] = coef[working[row, c]]
        np.dot(chosen, chosen.T, qp.G)
        _find_alpha(qp, chosen, targets[pending[row]], residual, level)
        for c in range(size):
            coef[working[row, c]] = qp.w[c]


@kernel
def _find_alpha(qp: Quadratic, chosen: np.ndarray, target: np.ndarray, residual: np.ndarray, level: float) -> None:
    """Solve lassos until alpha is `level` times the residual's norm."""
    size = len(chosen)
    n_free = refactor(qp, size)
    low, high = level * LEAST_SIGMA / 2, 2 * level
    alpha = level * max(np.sqrt(_update_residual(qp, chosen, target, residual)), LEAST_SIGMA)
    for _ in range(_MAX_ROUNDS):
        for c in range(size):
            qp.l1[c] = alpha
            qp.slack[c] = alpha * _WORKING_TOL
        n_free = minimise(qp, size, n_free, _MAX_ROUNDS)[0]
        rss = _update_residual(qp, chosen, target, residual)
        wanted = level * max(np.sqrt(rss), LEAST_SIGMA)
        if abs(wanted - alpha) <= _WORKING_TOL * alpha:
            return
        if wanted > alpha:
            low = alpha
        else:
            high = alpha
        # Short falls keep the support from swelling on the way.
        alpha = max(_predict_alpha(qp, n_free, alpha, rss, level), alpha / 3)
        if not low < alpha < high:
            alpha = np.sqrt(low * high)


@kernel
def _update_residual(qp: Quadratic, chosen: np.ndarray, target: np.ndarray, residual: np.ndarray) -> float:
    """Compute it afresh, so that the gap inherits no drift. Return its sum of squares."""
    for i in range(len(target)):
        residual[i] = target[i]
    for c in range(len(chosen)):
        weight = qp.w[c]
        if weight != 0:
            for i in range(len(target)):
                residual[i] -= weight * chosen[c, i]
    rss = 0.0
    for i in range(len(target)):
        rss += residual[i] ** 2
    return rss


@kernel
def _predict_alpha(qp: Quadratic, n_free: int, alpha: float, rss: float, level: float) -> float:
    """Solve alpha = level * sqrt(rss), given that rss is floor + growth * alpha^2 while the signs last."""
    signs = np.empty((1, n_free))
    for i in range(n_free):
        signs[0, i] = qp.sign[qp.order[i]]
    forward(qp.R, n_free, signs)
    growth = 0.0
    for i in range(n_free):
        growth += signs[0, i] ** 2
    if level**2 * growth >= 1:
        return np.inf
    floor = rss - growth * alpha**2
    return level * np.sqrt(max(floor / (1 - level**2 * growth), LEAST_SIGMA**2))
