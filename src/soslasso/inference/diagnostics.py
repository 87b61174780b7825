"""Rank-normalised split R-hat and bulk effective sample size (Vehtari and others, 2021).

ArviZ computes the same, and the tests compare the two. It gives no R-hat for a single chain, and its loop over
parameters takes as long as the sampling.
"""

import numpy as np
from scipy import fft, special

from soslasso.linalg.centred import blocks

_BLOCK_CELLS = 2**18


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Replace each parameter's draws by the normal quantiles of their ranks over all chains."""
    flat = values.reshape(len(values), -1)
    count, scores = flat.shape[1], np.empty_like(flat)
    quantiles = special.ndtri((np.arange(count) + 5 / 8) / (count + 1 / 4))
    np.put_along_axis(scores, flat.argsort(axis=1), quantiles[None], axis=1)
    return scores.reshape(values.shape)


def _variances(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within chains, and over all of them."""
    within = scores.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / scores.shape[2]) + scores.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(scores: np.ndarray) -> np.ndarray:
    within, overall = _variances(scores)
    return np.sqrt(overall / within)


def _effective_size(scores: np.ndarray) -> np.ndarray:
    _, chains, length = scores.shape
    padded = fft.next_fast_len(2 * length, real=True)
    power = np.abs(fft.rfft(scores - scores.mean(axis=2, keepdims=True), padded)) ** 2
    covariance = fft.irfft(power.mean(axis=1), padded)[:, : length - length % 2] / length
    within, overall = _variances(scores)
    correlation = 1 - (within[:, None] - covariance) / overall[:, None]
    correlation[:, 0] = 1
    # Geyer's rule: sums of neighbouring lags are positive and falling, until noise takes over.
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    time = 2 * np.maximum(pairs, 0).sum(axis=1) - 1
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))


def diagnose(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R-hat and effective sample size of continuous draws, shaped chains x draws or chains x draws x p.

    A parameter that is held constant has R-hat 1, and counts every draw.
    """
    chains, count, *shape = draws.shape
    draws = draws.reshape(chains, count, -1)
    half = count // 2
    r_hat = np.ones(draws.shape[2])
    size = np.full(draws.shape[2], float(chains * count))
    varying = np.flatnonzero((draws[0, 0] != draws[-1, -1]) | (draws[0, 0] != draws[0, 1]))
    for some in blocks(len(varying), _BLOCK_CELLS // (chains * count)):
        block = varying[some]
        values = np.moveaxis(draws[:, :, block], 2, 0)
        split = np.ascontiguousarray(np.concatenate([values[:, :, :half], values[:, :, -half:]], axis=1))
        bulk = _normal_scores(split)
        folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
        r_hat[block] = np.maximum(_r_hat(bulk), _r_hat(folded))
        size[block] = _effective_size(bulk)
    return r_hat.reshape(shape)[()], size.reshape(shape)[()]
