"""The Bayesian lasso's posterior: draws in the caller's units, and intervals from them."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from soslasso.inference import gibbs
from soslasso.inference.chains import Chains
from soslasso.linalg.centred import EPS, CentredSystem

# The default hyperprior's mean of lam^2, over the square of the lam that expects as much signal as noise.
_VAGUENESS = 10
# An exact fit would leave the posterior improper, so rounding error stands in for the noise.
_LEAST_RSS = 1e4 * EPS**2
_NO_NOISE = 1e-10  # sigma, as a share of y's standard deviation


@dataclass(frozen=True, kw_only=True)
class Prior:
    """`BayesianLasso`'s parameters of these names, with the hyperprior as `shape` and `rate`."""

    lam: float | str
    l1_ratio: float
    shape: float
    rate: float | None
    standardize: bool


class Draws(NamedTuple):
    """Each is chains x draws, and `coef` has a last axis of features."""

    coef: np.ndarray
    intercept: np.ndarray
    sigma: np.ndarray
    lam: np.ndarray


def draw_posterior(
    system: CentredSystem,
    prior: Prior,
    rng: np.random.Generator,
    *,
    n_chains: int,
    n_warmup: int,
    n_draws: int,
    n_jobs: int | None,
) -> Draws:
    """Sample a dense system with one response, whose weights count repeats of a row."""
    spread = system.column_norms / np.sqrt(system.total)
    # A constant column would only echo the prior, so it is held at zero.
    varies = spread > 0
    scale = np.divide(1.0, spread if prior.standardize else 1.0, out=np.zeros(len(spread)), where=varies)
    used = np.flatnonzero(varies) if varies.any() else np.arange(1)
    y_scale = linalg.norm(system.y[:, 0]) if system.y_varies() else 0.0
    # Near this lam, the prior expects as much signal as noise.
    typical_lam = linalg.norm(spread * scale) * np.sqrt(2) or 1.0
    model = _rotate(system.matrix[:, used] * scale[used], system, y_scale, prior, typical_lam)

    chains = Chains(model, typical_lam, rng.spawn(n_chains), n_jobs)
    if prior.lam == "hyperprior":
        fixed_lam = None
    elif prior.lam == "marginal":
        fixed_lam = chains.most_likely_lam(typical_lam, n_draws) if y_scale else typical_lam
    else:
        fixed_lam = float(prior.lam)
    coef, trace = chains.sample(fixed_lam, n_warmup, n_draws)

    coef *= y_scale * scale[used]
    if len(used) < len(scale):
        of_used, coef = coef, np.zeros((n_chains, n_draws, len(scale)))
        coef[:, :, used] = of_used
    sigma = y_scale * trace[:, :, gibbs.SIGMA]
    if np.median(sigma) < _NO_NOISE * y_scale / np.sqrt(system.total):
        warnings.warn(
            "X fits y exactly with rows to spare, so the posterior has no noise. Are rows repeated?", stacklevel=3
        )
    error_of_mean = system.fit_intercept * sigma * rng.normal(0, system.total**-0.5, sigma.shape)
    intercept = system.y_mean[0] - coef @ system.mean + error_of_mean
    return Draws(coef, intercept, sigma, trace[:, :, gibbs.LAM].copy())


def _rotate(
    X: np.ndarray, system: CentredSystem, y_scale: float, prior: Prior, typical_lam: float
) -> gibbs.RotatedModel:
    left, values, right = linalg.svd(X, full_matrices=False, check_finite=False)
    # The prior acts in X's units, so a direction that is lost in their rounding carries no information.
    n_rows = max(int(np.count_nonzero(values > values[0] * EPS * max(X.shape))), 1)
    left, values, right = left[:, :n_rows], values[:n_rows], right[:n_rows]
    y = system.y[:, 0] / (y_scale or np.inf)
    rotated = left.T @ y
    df = system.total - system.fit_intercept
    if not y_scale:
        rss = 1.0
    elif df > n_rows:
        rss = max(np.sum((y - left @ rotated) ** 2), _LEAST_RSS)
    else:
        rss = 0.0
    # Fixing the signs makes the draws independent of the order of the rows.
    rows = np.ascontiguousarray(np.copysign(values, rotated)[:, None] * right)
    rate = prior.rate or prior.shape / (_VAGUENESS * typical_lam**2)
    return gibbs.RotatedModel(rows, np.abs(rotated), *map(float, (rss, df, prior.l1_ratio, prior.shape, rate)))


def mixture_quantile(means: np.ndarray, scales: np.ndarray, probability: float) -> np.ndarray:
    """For each row of `means`, a quantile of the equal mixture of normals that it describes."""
    from scipy.optimize import elementwise

    def excess(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return special.ndtr((values[:, None] - means[rows]) / scales).mean(axis=1) - probability

    each = means + special.ndtri(probability) * scales
    if not scales.all():
        return each.mean(axis=1)
    bracket = each.min(axis=1) - scales.max(), each.max(axis=1) + scales.max()
    tolerances = {"fatol": 1e-7 * min(probability, 1 - probability)}
    found = elementwise.find_root(excess, bracket, args=(np.arange(len(means)),), tolerances=tolerances)
    # The bracket closes to a point where the noise is below the rounding of the means.
    return np.where(found.success, found.x, each.mean(axis=1))
