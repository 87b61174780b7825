"""The compiled Gibbs sampler of the Bayesian lasso.

Every prior is one scale family: z = lam * beta / sigma has density proportional to
exp(-r |z| - (1 - r) z^2 / 2), which is a normal whose variance v is itself random. Park and Casella draw
each unknown given all the others, and lam and sigma then crawl. Here lam is drawn twice a sweep, once given
v with beta and sigma integrated out, and once given beta and sigma with v integrated out.
"""

from typing import NamedTuple

import numpy as np

from soslasso.runtime.compiling import kernel

# What a sweep does about lam.
FIXED, SLOPE, WALK, JUMP = range(4)
# The columns of a chain's trace.
LAM, SIGMA, LIKELIHOOD_SLOPE = range(3)

_PROPOSAL_DF = 4.0
_SLOPE_STEP = 1e-3


class Model(NamedTuple):
    """A regression rotated to as many rows as its rank, and its prior."""

    X: np.ndarray
    y: np.ndarray
    rss: float  # of least squares, which the rotation leaves out
    df: float
    l1_ratio: float
    shape: float
    rate: float


@kernel
def _forward(lower: np.ndarray, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        total = vector[i]
        for j in range(i):
            total -= lower[i, j] * vector[j]
        vector[i] = total / lower[i, i]


@kernel
def _backward(lower: np.ndarray, vector: np.ndarray) -> None:
    for i in range(len(vector) - 1, -1, -1):
        value = vector[i] / lower[i, i]
        vector[i] = value
        for j in range(i):
            vector[j] -= lower[i, j] * value


@kernel
def _collapse(model: Model, covariance: np.ndarray, lam: float) -> tuple[float, float, np.ndarray]:
    """log p(y | v, lam), the penalised RSS, and the Cholesky factor of X diag(v) X' + lam^2 I."""
    shifted = covariance.copy()
    for i in range(len(shifted)):
        shifted[i, i] += lam * lam
    lower = np.ascontiguousarray(np.linalg.cholesky(shifted))
    whitened = model.y.copy()
    _forward(lower, whitened)
    rss, log_likelihood = model.rss, 0.0
    for i in range(len(lower)):
        rss += (lam * whitened[i]) ** 2
        log_likelihood += np.log(lam / lower[i, i])
    return log_likelihood - model.df / 2 * np.log(rss), rss, lower


@kernel
def _log_prior(model: Model, lam: float, mode: int, centre: float, spread: float) -> float:
    """The prior density of log lam, over that of an independent proposal."""
    density = 2 * model.shape * np.log(lam) - model.rate * lam * lam
    if mode == JUMP:
        density += (_PROPOSAL_DF + 1) / 2 * np.log1p(((np.log(lam) - centre) / spread) ** 2 / _PROPOSAL_DF)
    return density


@kernel
def _draw_coefficients(
    model: Model, v: np.ndarray, lam: float, sigma: float, lower: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """beta / sigma: a prior draw moved towards the data (Bhattacharya, Chakraborty and Mallick, 2016)."""
    n, p = model.X.shape
    draw, misfit = np.empty(p), np.empty(n)
    for j in range(p):
        draw[j] = np.sqrt(v[j]) * rng.standard_normal() / lam
    for i in range(n):
        total = model.y[i] / sigma - rng.standard_normal()
        for j in range(p):
            total -= model.X[i, j] * draw[j]
        misfit[i] = total
    _forward(lower, misfit)
    _backward(lower, misfit)
    for i in range(n):
        for j in range(p):
            draw[j] += v[j] * model.X[i, j] * misfit[i]
    return draw


@kernel
def _draw_lam(model: Model, scaled: np.ndarray, rng: np.random.Generator) -> float:
    """From the density lam^power exp(-linear lam - square lam^2), under a gamma that touches at its mode."""
    power, linear, square = len(scaled) + 2 * model.shape - 1, 0.0, model.rate
    for value in scaled:
        linear += model.l1_ratio * abs(value)
        square += (1 - model.l1_ratio) * value * value / 2
    mode = 2 * power / (linear + np.sqrt(linear * linear + 8 * square * power))
    while True:
        lam = rng.standard_gamma(power + 1) * mode / power
        if not rng.standard_exponential() < square * (lam - mode) ** 2:
            return lam


@kernel
def _draw_variance(z: float, l1_ratio: float, rng: np.random.Generator) -> float:
    """v given z. 1 / v - (1 - r) is inverse Gaussian, drawn in a form that holds as z goes to 0."""
    size, half = abs(z) / l1_ratio, (rng.standard_normal() / l1_ratio) ** 2 / 2
    variance = size + half + np.sqrt(half * (half + 2 * size))
    if rng.random() * (variance + size) > variance:
        variance = size * size / variance
    return variance / (1 + (1 - l1_ratio) * variance)


@kernel
def sweep(
    model: Model,
    v: np.ndarray,
    lam: float,
    mode: int,
    centre: float,
    spread: float,
    coef: np.ndarray,
    trace: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Fill each row of `coef` and `trace` with a draw. Updates `v` in place, and returns the last lam."""
    n, p = model.X.shape
    scaled_X, root = np.empty((n, p)), np.empty(p)
    for step in range(len(trace)):
        for j in range(p):
            root[j] = np.sqrt(v[j])
        for i in range(n):
            for j in range(p):
                scaled_X[i, j] = model.X[i, j] * root[j]
        covariance = np.dot(scaled_X, scaled_X.T)
        log_likelihood, rss, lower = _collapse(model, covariance, lam)
        if mode == SLOPE:
            moved = _collapse(model, covariance, lam * np.exp(_SLOPE_STEP))[0]
            trace[step, LIKELIHOOD_SLOPE] = (moved - log_likelihood) / _SLOPE_STEP
        elif mode != FIXED:
            jump = (
                spread
                * rng.standard_normal()
                / np.sqrt(2 * rng.standard_gamma(_PROPOSAL_DF / 2) / _PROPOSAL_DF)
            )
            if abs(jump) < 100:  # beyond this lam^2 could overflow, and the move would be refused anyway
                trial = np.exp(jump + (centre if mode == JUMP else np.log(lam)))
                trial_likelihood, trial_rss, trial_lower = _collapse(model, covariance, trial)
                gain = trial_likelihood + _log_prior(model, trial, mode, centre, spread)
                gain -= log_likelihood + _log_prior(model, lam, mode, centre, spread)
                if gain > -rng.standard_exponential():
                    lam, rss, lower = trial, trial_rss, trial_lower
        sigma = np.sqrt(rss / (2 * rng.standard_gamma(model.df / 2)))
        scaled = _draw_coefficients(model, v, lam, sigma, lower, rng)
        if mode >= WALK:
            lam = _draw_lam(model, scaled, rng)
        for j in range(p):
            coef[step, j] = sigma * scaled[j]
            if model.l1_ratio > 0:
                v[j] = _draw_variance(lam * scaled[j], model.l1_ratio, rng)
        trace[step, LAM], trace[step, SIGMA] = lam, sigma
    return lam
