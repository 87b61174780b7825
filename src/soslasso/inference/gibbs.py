"""The compiled Gibbs sampler of the Bayesian lasso.

Every prior is one scale family: z = lam * beta / sigma has density proportional to
exp(-r |z| - (1 - r) z^2 / 2), which is a normal whose variance v is itself random. Park and Casella draw
each unknown given all the others, and lam and sigma then crawl. Here lam is drawn twice a sweep, once given
v with beta and sigma integrated out, and once given beta and sigma with v integrated out. What is
left to crawl is a large beta and its own v, and over-relaxing the draw of beta offsets that.
"""

from typing import Any, NamedTuple

import numpy as np

from soslasso.inference.gibbs_algebra import outer_product, shifted_cholesky
from soslasso.linalg.cholesky import backward, forward
from soslasso.runtime.compiling import kernel

# What a sweep does about lam.
FIXED, SLOPE, WALK, JUMP = range(4)
# The columns of a chain's trace, and the first two also the entries of its scales.
LAM, SIGMA, LIKELIHOOD_SLOPE = range(3)

_PROPOSAL_DF = 4.0
_SLOPE_STEP = 1e-3
# The correlation of a draw's noise with the last one's. Nearer -1 it would slow the mixing of |beta|.
_RELAXATION = -0.5


class RotatedModel(NamedTuple):
    """A regression rotated to as many rows as its rank, and its prior."""

    X: np.ndarray
    y: np.ndarray
    rss: float  # of least squares, which the rotation leaves out
    df: float
    l1_ratio: float
    shape: float
    rate: float


class ChainState(NamedTuple):
    """Where a chain is. `scales` holds lam and sigma, which is 0 until the first draw."""

    v: np.ndarray
    scaled_coef: np.ndarray  # beta / sigma
    scales: np.ndarray


@kernel
def _collapse(
    potrf: Any, model: RotatedModel, covariance: np.ndarray, lam: float, factor: np.ndarray
) -> tuple[float, float]:
    """log p(y | v, lam) and the penalised RSS. `factor` becomes the factor of X diag(v) X' + lam^2 I."""
    shifted_cholesky(potrf, covariance, lam * lam, factor)
    whitened = model.y.copy()
    forward(factor, len(factor), whitened[None])
    rss, log_likelihood = model.rss, 0.0
    for i in range(len(factor)):
        rss += (lam * whitened[i]) ** 2
        log_likelihood += np.log(lam / factor[i, i])
    return log_likelihood - model.df / 2 * np.log(rss), rss


@kernel
def _log_prior(model: RotatedModel, lam: float, mode: int, centre: float, spread: float) -> float:
    """The prior density of log lam, over that of an independent proposal."""
    density = 2 * model.shape * np.log(lam) - model.rate * lam * lam
    if mode == JUMP:
        density += (_PROPOSAL_DF + 1) / 2 * np.log1p(((np.log(lam) - centre) / spread) ** 2 / _PROPOSAL_DF)
    return density


@kernel
def _draw_noise(
    model: RotatedModel, state: ChainState, factor: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Noise for `_solve_coefficients`, negatively correlated with noise that would give the present draw.

    That noise is independent of lam and sigma, so it stays valid while they move.
    """
    n, p = model.X.shape
    lam, sigma = state.scales[LAM], state.scales[SIGMA]
    prior_noise, data_noise = np.zeros(p), np.zeros(n)
    memory = 0.0
    if sigma > 0:
        memory = _RELAXATION
        dual = model.y.copy()
        forward(factor, len(factor), dual[None])
        for i in range(n):
            dual[i] = dual[i] / sigma - rng.standard_normal() / lam
        backward(factor, len(factor), dual, dual)
        fitted, pull = np.dot(model.X, state.scaled_coef), np.dot(dual, model.X)
        for i in range(n):
            data_noise[i] = model.y[i] / sigma - lam * lam * dual[i] - fitted[i]
        for j in range(p):
            prior_noise[j] = (state.scaled_coef[j] - state.v[j] * pull[j]) * lam / np.sqrt(state.v[j])
    for noise in (prior_noise, data_noise):
        for i in range(len(noise)):
            noise[i] = memory * noise[i] + np.sqrt(1 - memory * memory) * rng.standard_normal()
    return prior_noise, data_noise


@kernel
def _solve_coefficients(
    model: RotatedModel, state: ChainState, factor: np.ndarray, prior_noise: np.ndarray, data_noise: np.ndarray
) -> None:
    """A prior draw moved towards the data (Bhattacharya, Chakraborty and Mallick, 2016)."""
    draw = state.scaled_coef
    for j in range(len(draw)):
        draw[j] = np.sqrt(state.v[j]) * prior_noise[j] / state.scales[LAM]
    misfit = np.dot(model.X, draw)
    for i in range(len(misfit)):
        misfit[i] = model.y[i] / state.scales[SIGMA] - data_noise[i] - misfit[i]
    forward(factor, len(factor), misfit[None])
    backward(factor, len(factor), misfit, misfit)
    pull = np.dot(misfit, model.X)
    for j in range(len(draw)):
        draw[j] += state.v[j] * pull[j]


@kernel
def _draw_lam(model: RotatedModel, scaled: np.ndarray, rng: np.random.Generator) -> float:
    """From the density lam^power exp(-linear lam - square lam^2), under a gamma that touches at its mode."""
    power = len(scaled) + 2 * model.shape - 1
    linear, square = 0.0, model.rate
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
    size = abs(z) / l1_ratio
    half = (rng.standard_normal() / l1_ratio) ** 2 / 2
    variance = size + half + np.sqrt(half * (half + 2 * size))
    if rng.random() * (variance + size) > variance:
        variance = size * size / variance
    return variance / (1 + (1 - l1_ratio) * variance)


@kernel
def sweep(
    syrk: Any,
    potrf: Any,
    model: RotatedModel,
    state: ChainState,
    mode: int,
    centre: float,
    spread: float,
    coef: np.ndarray,
    trace: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Move `state` on, filling each row of `coef` and `trace` with a draw."""
    n, p = model.X.shape
    v, scaled, scales = state
    scaled_X, root = np.empty((n, p)), np.empty(p)
    covariance, factor, spare = np.empty((n, n)), np.empty((n, n)), np.empty((n, n))
    for step in range(len(trace)):
        for j in range(p):
            root[j] = np.sqrt(v[j])
        for i in range(n):
            for j in range(p):
                scaled_X[i, j] = model.X[i, j] * root[j]
        outer_product(syrk, scaled_X, covariance)
        lam = scales[LAM]
        log_likelihood, rss = _collapse(potrf, model, covariance, lam, factor)
        prior_noise, data_noise = _draw_noise(model, state, factor, rng)
        if mode == SLOPE:
            moved = _collapse(potrf, model, covariance, lam * np.exp(_SLOPE_STEP), spare)[0]
            trace[step, LIKELIHOOD_SLOPE] = (moved - log_likelihood) / _SLOPE_STEP
        elif mode != FIXED:
            jump = spread * rng.standard_normal() / np.sqrt(rng.standard_gamma(_PROPOSAL_DF / 2) * 2 / _PROPOSAL_DF)
            if abs(jump) < 100:  # beyond this lam^2 could overflow, and the move would be refused anyway
                trial = np.exp(jump + (centre if mode == JUMP else np.log(lam)))
                trial_likelihood, trial_rss = _collapse(potrf, model, covariance, trial, spare)
                gain = trial_likelihood + _log_prior(model, trial, mode, centre, spread)
                gain -= log_likelihood + _log_prior(model, lam, mode, centre, spread)
                if gain > -rng.standard_exponential():
                    scales[LAM], rss = trial, trial_rss
                    factor, spare = spare, factor
        scales[SIGMA] = np.sqrt(rss / (2 * rng.standard_gamma(model.df / 2)))
        _solve_coefficients(model, state, factor, prior_noise, data_noise)
        if mode >= WALK:
            scales[LAM] = _draw_lam(model, scaled, rng)
        for j in range(p):
            coef[step, j] = scales[SIGMA] * scaled[j]
            if model.l1_ratio > 0:
                v[j] = _draw_variance(scales[LAM] * scaled[j], model.l1_ratio, rng)
        trace[step, LAM], trace[step, SIGMA] = scales[LAM], scales[SIGMA]
