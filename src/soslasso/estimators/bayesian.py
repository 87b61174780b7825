"""The Bayesian lasso."""

import warnings
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from soslasso.estimators.posterior import PARAMETERS, PosteriorRegressor
from soslasso.inference import gibbs
from soslasso.inference.arguments import SEED, generator
from soslasso.inference.chains import Chains
from soslasso.inference.diagnostics import diagnose
from soslasso.linalg.centred import Centred

_WORST_R_HAT = 1.01
_LEAST_ESS = 400
_EPS = np.finfo(float).eps


@dataclass(repr=False, eq=False)
class BayesianLasso(PosteriorRegressor):
    """Park and Casella's Bayesian lasso, and its Gaussian and elastic-net relatives, by Gibbs sampling.

    y is normal about `X @ w + b` with standard deviation sigma. The priors on b and log(sigma) are flat.
    Each z = lam * w_j / sigma has density proportional to `exp(-r |z| - (1 - r) z^2 / 2)`.

    Parameters
    ----------
    lam : "hyperprior", "marginal" or float
        Draw lam under its hyperprior, set it by maximum marginal likelihood, or fix it.
    prior : "laplace", "gaussian" or "elastic-net"
        r is 1, 0 or `l1_ratio`.
    l1_ratio : float
    hyperprior : (shape, rate)
        Of the Gamma prior on lam^2. A rate of None makes its mean 20 times the columns' total variance,
        which is vague in any units.
    n_chains, n_draws, n_warmup : int
        Each chain discards `n_warmup` draws, and keeps `n_draws`.
    fit_intercept : bool
    standardize : bool
        Put the prior on the coefficients of columns with variance 1. Results are in the caller's units.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads that run chains. The draws do not depend on it.

    Attributes
    ----------
    coef_, intercept_
        Posterior means.
    lam_, sigma_ : float
        Posterior medians.
    coef_draws_ : ndarray of shape (chains, draws, features)
    intercept_draws_, sigma_draws_, lam_draws_ : ndarray of shape (chains, draws)
    r_hat_, ess_ : dict
        R-hat and bulk effective sample size of "coef", "intercept", "sigma" and "lam".
    converged_ : bool
        False, with a warning, if an R-hat exceeds 1.01 or an effective sample size is below 400.
    """

    lam: float | str = "hyperprior"
    _: KW_ONLY
    prior: str = "laplace"
    l1_ratio: float = 0.5
    hyperprior: tuple[float, float | None] = (1.0, None)
    n_chains: int = 4
    n_draws: int = 1000
    n_warmup: int = 200
    fit_intercept: bool = True
    standardize: bool = False
    random_state: Any = None
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict] = {
        "lam": [StrOptions({"hyperprior", "marginal"}), Interval(Real, 0, None, closed="neither")],
        "prior": [StrOptions({"laplace", "gaussian", "elastic-net"})],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "hyperprior": [tuple, list],
        "n_chains": [Interval(Integral, 1, None, closed="left")],
        "n_draws": [Interval(Integral, 8, None, closed="left")],
        "n_warmup": [Interval(Integral, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "standardize": ["boolean"],
        "random_state": SEED,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior. `sample_weight` says how many times each row was observed."""
        self._validate_params()
        X, y, counts = self._check_fit_data(X, y, sample_weight, finite=True)
        if counts is not None and (counts % 1).any():
            raise ValueError("sample_weight counts repeats of each row, so it must hold whole numbers.")
        data = Centred(X.toarray() if sparse.issparse(X) else X, y, counts, self.fit_intercept)
        if data.total < 2:
            raise ValueError("BayesianLasso needs more than 1 sample.")
        spread = np.sqrt(data.column_squares() / data.total)
        # A constant column would only echo the prior, so it is held at zero.
        varies = data.varying_columns()
        scale = np.divide(1.0, spread if self.standardize else 1.0, out=np.zeros(len(spread)), where=varies)
        y_scale = linalg.norm(data.y[:, 0]) * data.y_varies()
        used = np.flatnonzero(varies) if varies.any() else np.arange(1)
        # Near this lam, the prior expects as much signal as noise.
        typical_lam = linalg.norm(spread * scale) * np.sqrt(2) or 1.0
        model = self._model(data.matrix[:, used] * scale[used], data, y_scale, typical_lam)

        rng = generator(self.random_state)
        chains = Chains(model, typical_lam, rng.spawn(self.n_chains), self.n_jobs)
        if self.lam == "marginal":
            lam = chains.most_likely_lam(typical_lam, self.n_draws) if y_scale else typical_lam
        else:
            lam = None if self.lam == "hyperprior" else float(self.lam)
        coef, trace = chains.sample(lam, self.n_warmup, self.n_draws)

        coef *= y_scale * scale[used]
        self.coef_draws_ = coef
        if len(used) < len(scale):
            self.coef_draws_ = np.zeros((*coef.shape[:2], len(scale)))
            self.coef_draws_[:, :, used] = coef
        self.sigma_draws_, self.lam_draws_ = y_scale * trace[:, :, gibbs.SIGMA], trace[:, :, gibbs.LAM].copy()
        noise = self.fit_intercept * self.sigma_draws_ * rng.normal(0, data.total**-0.5, coef.shape[:2])
        self.intercept_draws_ = data.y_mean[0] - self.coef_draws_ @ data.mean + noise
        self.coef_ = self.coef_draws_.mean(axis=(0, 1))
        self.intercept_ = float(data.y_mean[0] - self.coef_ @ data.mean)
        self.lam_, self.sigma_ = float(np.median(self.lam_draws_)), float(np.median(self.sigma_draws_))
        if self.sigma_ < 1e-10 * y_scale / np.sqrt(data.total):
            warnings.warn(
                "X fits y exactly with rows to spare, so the posterior has no noise. Are rows repeated?",
                stacklevel=2,
            )
        self._check_mixing()
        return self

    def _model(self, X: np.ndarray, data: Centred, y_scale: float, typical_lam: float) -> gibbs.Model:
        shape, rate = self.hyperprior if len(self.hyperprior) == 2 else (np.nan, None)
        if not (0 < shape < np.inf and (rate is None or 0 < rate < np.inf)):
            raise ValueError(f"hyperprior must be a positive shape and rate, not {self.hyperprior!r}.")
        rate = shape / (10 * typical_lam**2) if rate is None else rate
        left, values, right = linalg.svd(X, full_matrices=False, check_finite=False)
        rank = max(int(np.sum(values > values[0] * _EPS * max(X.shape))), 1)
        y, df = data.y[:, 0] / (y_scale or np.inf), data.total - self.fit_intercept
        rotated = left[:, :rank].T @ y
        # An exact fit would leave the posterior improper, so rounding error stands in for the noise.
        rss = max(np.sum((y - left[:, :rank] @ rotated) ** 2), 1e4 * _EPS**2) if df > rank else 0.0
        # Fixing the signs makes the draws independent of the order of the rows.
        rows = np.ascontiguousarray(np.copysign(values[:rank], rotated)[:, None] * right[:rank])
        l1_ratio = {"laplace": 1.0, "gaussian": 0.0}.get(self.prior, self.l1_ratio)
        settings = (rss if y_scale else 1.0, df, l1_ratio, shape, rate)
        return gibbs.Model(rows, np.abs(rotated), *map(float, settings))

    def _check_mixing(self) -> None:
        self.r_hat_, self.ess_ = {}, {}
        for name in PARAMETERS:
            self.r_hat_[name], self.ess_[name] = diagnose(getattr(self, f"{name}_draws_"))
        r_hat, ess = np.hstack([*self.r_hat_.values()]).max(), np.hstack([*self.ess_.values()]).min()
        self.converged_ = bool(r_hat <= _WORST_R_HAT and ess >= _LEAST_ESS)
        if not self.converged_:
            warnings.warn(
                f"The chains have not mixed well: the worst R-hat is {r_hat:.3f} (at most {_WORST_R_HAT} is "
                f"wanted) and the least effective sample size {ess:.0f} (at least {_LEAST_ESS}). "
                "Raise n_draws.",
                ConvergenceWarning,
                stacklevel=3,
            )
