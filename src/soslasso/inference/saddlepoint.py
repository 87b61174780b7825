"""P-values of a weighted sum of noise, where the central limit theorem does not reach.

A test of one feature adds up score * noise over the rows. If the scores rest on a few rows, as a rare variant's
do, and the noise is skewed or heavy-tailed, that sum is far from normal.
"""

import numpy as np
from scipy import optimize, special

# A sum within this many standard deviations of zero is no finding, whatever its distribution.
UNREMARKABLE = 1.5
# The normal tail stands unless skewness and kurtosis would multiply it by more than this.
_TOLERATED_FACTOR = 1.5
_USUAL_LEVEL = 0.05
_BINS_PER_DEVIATION = 10
_STEEPEST_TILT = 100.0


def non_normal_p_values(scores: np.ndarray, noise: np.ndarray, n_tests: int) -> np.ndarray:
    """For each row of `scores`, a two-sided p-value of its product with that row of `noise`.

    It is 0 wherever the normal approximation will do, also at Bonferroni's level for `n_tests`.
    """
    n = scores.shape[1]
    scores, noise = _standardised(scores), _standardised(noise)
    z = np.einsum("ij,ij->i", scores, noise) / np.sqrt(n)
    rows = np.flatnonzero(np.abs(z) > UNREMARKABLE)
    scores, noise = scores[rows] * np.sign(z[rows, None]), noise[rows]

    # The sum's cumulants over permutations of the rows, and their leading effect on the log of its tail.
    (score_skew, score_kurtosis), (noise_skew, noise_kurtosis) = _shape(scores), _shape(noise)
    skew = score_skew * noise_skew / np.sqrt(n)
    kurtosis = score_kurtosis * noise_kurtosis / n
    critical = -special.ndtri(_USUAL_LEVEL / 2 / n_tests)
    excess = skew * critical**3 / 6 + kurtosis * critical**4 / 24

    p_values = np.zeros(len(z))
    for k in np.flatnonzero(excess > np.log(_TOLERATED_FACTOR)):
        p_values[rows[k]] = min(2 * upper_tail(scores[k], noise[k], abs(z[rows[k]])), 1)
    return p_values


def upper_tail(scores: np.ndarray, pool: np.ndarray, observed: float) -> float:
    """The chance that `scores` times independent draws from `pool` add up to `observed` standard deviations or more.

    Both must be standardised. This is Barndorff-Nielsen's saddlepoint approximation.
    """
    weights, repeats = _binned(scores)
    values, counts = _binned(pool)
    terms = np.outer(weights, values) / np.sqrt(len(scores))
    largest = terms.max(axis=1)
    terms -= largest[:, None]  # so that no exponential overflows

    def cumulants(tilt: float) -> tuple[float, float, float]:
        """The sum's cumulant generating function, and its first two derivatives."""
        tilted = np.exp(tilt * terms) * (counts / len(pool))
        totals = tilted.sum(axis=1)
        means = np.einsum("ij,ij->i", tilted, terms) / totals
        variances = np.einsum("ij,ij,ij->i", tilted, terms, terms) / totals - means**2
        return repeats @ (np.log(totals) + tilt * largest), repeats @ (means + largest), repeats @ variances

    tilt = _STEEPEST_TILT
    if cumulants(tilt)[1] > observed:
        tilt = optimize.brentq(lambda tilt: cumulants(tilt)[1] - observed, 0, tilt, rtol=1e-4)
    value, _, curvature = cumulants(tilt)
    deviance_root = np.sqrt(2 * (tilt * observed - value))
    # Near the largest possible sum the approximation fails, but Chernoff's bound holds everywhere.
    chernoff = np.exp(-(deviance_root**2) / 2)
    wald = tilt * np.sqrt(max(curvature, np.finfo(float).tiny))
    return float(min(special.ndtr(-deviance_root - np.log(wald / deviance_root) / deviance_root), chernoff))


def _standardised(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True)
    spread = np.sqrt(np.einsum("ij,ij->i", centred, centred) / rows.shape[1])
    return centred / np.where(spread > 0, spread, 1)[:, None]


def _shape(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The skewness and excess kurtosis of standardised rows."""
    squares = rows**2
    return (squares * rows).mean(axis=1), (squares**2).mean(axis=1) - 3


def _binned(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's mean and count, so that the cost does not grow with the rows. Bins widen in the tails."""
    bins = np.round(np.arcsinh(values) * _BINS_PER_DEVIATION).astype(int)
    bins -= bins.min()
    counts, sums = np.bincount(bins), np.bincount(bins, values)
    return sums[counts > 0] / counts[counts > 0], counts[counts > 0]
