"""Zhang and Zhang's debiased lasso, with Bellec and Zhang's correction for degrees of freedom."""

from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from scipy import optimize, special, stats

from soslasso.inference.nodewise import LEAST_SIGMA, ScaledLassos, scaled_lassos
from soslasso.inference.saddlepoint import UNREMARKABLE, non_normal_p_values
from soslasso.linalg.centred import CentredSystem, blocks
from soslasso.linalg.least_squares import solve_least_squares
from soslasso.resampling.executors.threads import parallel_map
from soslasso.runtime.arrays import one_of

# Nodewise regressions are grouped until one product of their residuals with X costs about this much.
_OPERATIONS_PER_GROUP = 2e7
_GROUP_SIZES = 8, 128
_SCORE_CELLS = 2**22
# Without this floor on the residuals, as a share of y, an exact fit would find rounding errors significant.
_ROUNDING = 1e-13
# A larger p-value would give an infinite standard error, which marks a feature as unidentified.
_LARGEST_P = 0.99
# In standard errors, the correlation of squared scores and squared residuals from which the noise counts as uneven.
_UNEVEN = 3.0
_MOST_LEVERAGE = 0.99


@dataclass
class DebiasedFit:
    """One entry per feature, in the caller's units. A feature that cannot be tested has an infinite error."""

    coef: np.ndarray
    standard_error: np.ndarray
    lasso_coef: np.ndarray
    sigma: float
    residual_df: float

    def p_values(self) -> np.ndarray:
        """Two-sided tests of zero."""
        errors = self.standard_error
        t = np.divide(np.abs(self.coef), errors, out=np.zeros(len(errors)), where=errors > 0)
        return 2 * special.stdtr(self.residual_df, -t)

    def widen(self, features: np.ndarray, least_p: np.ndarray) -> None:
        """Raise these features' standard errors until their p-values are at least `least_p`."""
        features, least_p = features[least_p > 0], least_p[least_p > 0]
        t = -special.stdtrit(self.residual_df, np.minimum(least_p, _LARGEST_P) / 2)
        self.standard_error[features] = np.maximum(self.standard_error[features], np.abs(self.coef[features]) / t)


def debias(
    system: CentredSystem, penalty_level: float | None, nodewise_level: float | None, n_jobs: int | None
) -> DebiasedFit:
    """Estimate every coefficient of a dense system with one response and no weights."""
    lasso = _FirstLasso(system, penalty_level)
    if system.shape[0] > 2 * len(lasso.used):
        return _by_least_squares(system, lasso)
    return _by_nodewise_lassos(system, lasso, nodewise_level, n_jobs)


def adjust_p_values(p_values: np.ndarray, method: str) -> np.ndarray:
    """By "holm", for the chance of any false selection, or by "bh", for their expected share."""
    if one_of(method, "method", ("holm", "bh")) == "bh":
        return stats.false_discovery_control(p_values)
    order = np.argsort(p_values)
    remaining = np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * remaining)
    return np.minimum(adjusted, 1)


class _FirstLasso:
    """The scaled lasso of y on the columns that vary, each with norm 1. It is fitted when first needed."""

    def __init__(self, system: CentredSystem, level: float | None) -> None:
        self._system = system
        self.used = np.flatnonzero(system.column_norms)
        self.norms = system.column_norms[self.used]
        self.level = level or np.sqrt(np.log(max(len(self.used), 2)))

    @cached_property
    def columns(self) -> np.ndarray:
        columns = self._system.matrix.T[self.used]
        columns /= self.norms[:, None]
        return np.ascontiguousarray(columns)

    @cached_property
    def coef(self) -> np.ndarray:
        y = self._system.y.T
        y_norm = np.linalg.norm(y) or 1.0
        return scaled_lassos(self.columns, y / y_norm, self.level / np.sqrt(y.size)).coef[0] * y_norm

    @cached_property
    def residual(self) -> np.ndarray:
        return self._system.y[:, 0] - self.coef @ self.columns

    def least_p_values(self, nodes: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Floors for the p-values of these columns, from the residuals as they would be if each had no effect."""
        noise = self.residual + self.coef[nodes, None] * self.columns[nodes]
        return non_normal_p_values(scores, noise, len(self.used))


def _sandwich_factors(scores: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """By how much each standard error must grow, where the noise is larger in the rows that weigh most in its test.

    It is the ratio of the sandwich error to the usual one. Each residual is restored to what it would be had its
    row not helped to fit that coefficient, so that one far row cannot vouch for itself.
    """
    leverage = scores**2 / np.maximum(np.einsum("ij,ij->i", scores, scores), np.finfo(float).tiny)[:, None]
    squares = (residual / (np.linalg.norm(residual) or 1.0) / (1 - np.minimum(leverage, _MOST_LEVERAGE))) ** 2
    n = len(residual)
    covariance = np.einsum("ij,ij->i", leverage - 1 / n, squares) / n
    is_uneven = covariance * np.sqrt(n) > _UNEVEN * leverage.std(axis=1) * squares.std(axis=1)
    return np.where(is_uneven, np.sqrt(np.maximum(n * np.einsum("ij,ij->i", leverage, squares), 1)), 1.0)


def _by_least_squares(system: CentredSystem, lasso: _FirstLasso) -> DebiasedFit:
    exact = solve_least_squares(system)
    n, coef = system.shape[0], exact.coef[:, 0]
    df = int(n - system.fit_intercept - exact.rank)
    noise = max(np.sqrt(exact.rss[0]), _ROUNDING * np.linalg.norm(system.raw_y))
    sigma = float(noise / np.sqrt(df))
    fit = DebiasedFit(coef, np.nan_to_num(sigma * exact.unit_errors[1:], nan=np.inf), coef, sigma, df)

    residual = (system.y - system.dot(exact.coef))[:, 0]
    # The lasso's residuals show the noise's shape better than these, which mix the rows.
    nodes = np.flatnonzero((np.abs(coef) > UNREMARKABLE * fit.standard_error)[lasso.used])
    for some in blocks(len(nodes), _SCORE_CELLS // n):
        features = lasso.used[nodes[some]]
        scores = system.dot(exact.inverse_gram(features)).T
        fit.standard_error[features] *= _sandwich_factors(scores, residual)
        fit.widen(features, lasso.least_p_values(nodes[some], scores))
    return fit


def _by_nodewise_lassos(
    system: CentredSystem, lasso: _FirstLasso, level: float | None, n_jobs: int | None
) -> DebiasedFit:
    p, n = lasso.columns.shape
    rows_df = n - system.fit_intercept
    df = int(rows_df - np.count_nonzero(lasso.coef))
    if df < 1:
        raise ValueError(
            f"The lasso fits all {n} rows exactly, which leaves nothing to measure the noise by. "
            f"Use more rows, or a penalty_level above {lasso.level:.3g}."
        )
    noise = max(np.linalg.norm(lasso.residual), LEAST_SIGMA * np.linalg.norm(system.y))
    sigma = float(noise / np.sqrt(df))

    results = parallel_map(partial(_project, lasso, level), nodewise_groups(p, n), n_jobs, description="Debiasing")
    bias, spread, least_p = np.hstack(results)

    # The lasso's residuals are too small by the share of the degrees of freedom that it has used.
    inflation = rows_df / df
    n_features = system.shape[1]
    fit = DebiasedFit(np.zeros(n_features), np.full(n_features, np.inf), np.zeros(n_features), sigma, df)
    fit.lasso_coef[lasso.used] = lasso.coef / lasso.norms
    fit.coef[lasso.used] = (lasso.coef + inflation * bias) / lasso.norms
    known = np.isfinite(spread)
    fit.standard_error[lasso.used[known]] = sigma * np.sqrt(inflation) * (spread / lasso.norms)[known]
    fit.widen(lasso.used, least_p)
    return fit


def nodewise_groups(p: int, n: int) -> list[np.ndarray]:
    """The p columns, in groups whose nodewise regressions run together."""
    size = int(np.clip(_OPERATIONS_PER_GROUP / (n * (p + n * n / 4)), *_GROUP_SIZES))
    return [np.arange(p)[some] for some in blocks(p, size)]


def nodewise_scores(columns: np.ndarray, level: float | None, nodes: np.ndarray) -> tuple[ScaledLassos, np.ndarray]:
    """Each node's lasso on the other rows of `columns`, and a mask of the nodes that a few others reproduce."""
    p, n = columns.shape
    fits = scaled_lassos(columns, columns[nodes], (level or 0.75 * _quantile_level(p)) / np.sqrt(n), nodes)
    # Enough columns can reproduce anything, which does no harm. If a few do, they may hold its effect.
    aliased = np.linalg.norm(fits.residuals, axis=1) < LEAST_SIGMA
    aliased[aliased] = np.count_nonzero(fits.coef[aliased], axis=1) <= n / 2
    return fits, aliased


@cache
def _quantile_level(p: int) -> float:
    """Sun and Zhang's penalty level, which lets a few of p noise features through."""
    return optimize.brentq(lambda level: level**4 + 2 * level**2 - p * special.ndtr(-level), 0, 10)


def _project(lasso: _FirstLasso, level: float | None, nodes: np.ndarray) -> np.ndarray:
    """For each node: the correction to its coefficient, its standard error at unit noise, and its least p-value."""
    fits, aliased = nodewise_scores(lasso.columns, level, nodes)
    scores = fits.residuals
    norms = np.linalg.norm(scores, axis=1)
    gain = np.einsum("ij,ij->i", scores, lasso.columns[nodes])
    bias, spread = scores @ lasso.residual / gain, norms / gain * _sandwich_factors(scores, lasso.residual)
    bias[aliased], spread[aliased] = 0, np.inf
    return np.array([bias, spread, lasso.least_p_values(nodes, scores)])
