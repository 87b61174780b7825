"""The Bayesian lasso."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from soslasso.estimators.base import LinearRegressor, linear_predictor
from soslasso.inference.arguments import check_flags, check_level, feature_names, generator
from soslasso.inference.diagnostics import diagnose
from soslasso.inference.posterior import Draws, Prior, draw_posterior, mixture_quantile
from soslasso.linalg.centred import CentredSystem, blocks
from soslasso.runtime.arrays import number_in, one_of, whole_number
from soslasso.runtime.extras import import_extra

_WORST_R_HAT = 1.01
_LEAST_ESS = 400
_BLOCK_CELLS = 2**20


@dataclass(repr=False, eq=False)
class BayesianLasso(LinearRegressor):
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior. `sample_weight` says how many times each row was observed."""
        check_flags(self, "fit_intercept", "standardize")
        prior = self._checked_prior()
        X, y, counts = self._check_fit_data(X, y, sample_weight, finite=True)
        if counts is not None and (counts % 1).any():
            raise ValueError("sample_weight counts repeats of each row, so it must hold whole numbers.")
        system = CentredSystem(X.toarray() if sparse.issparse(X) else X, y, counts, self.fit_intercept)
        if system.total < 2:
            raise ValueError("BayesianLasso needs more than 1 sample.")
        draws = draw_posterior(
            system,
            prior,
            generator(self.random_state),
            n_chains=whole_number(self.n_chains, "n_chains"),
            n_warmup=whole_number(self.n_warmup, "n_warmup", least=0),
            n_draws=whole_number(self.n_draws, "n_draws", least=8),
            n_jobs=self.n_jobs,
        )
        self.coef_draws_, self.intercept_draws_, self.sigma_draws_, self.lam_draws_ = draws
        self.coef_ = draws.coef.mean(axis=(0, 1))
        self.intercept_ = float(system.intercept(self.coef_)[0])
        self.lam_ = float(np.median(draws.lam))
        self.sigma_ = float(np.median(draws.sigma))
        self._check_mixing(draws)
        return self

    def _checked_prior(self) -> Prior:
        if isinstance(self.lam, str):
            lam = one_of(self.lam, "lam", ("hyperprior", "marginal"))
        else:
            lam = number_in(self.lam, "lam", 0, ends=False)
        l1_ratios = {"laplace": 1.0, "gaussian": 0.0, "elastic-net": number_in(self.l1_ratio, "l1_ratio", 0, 1)}
        if not isinstance(self.hyperprior, tuple | list) or len(self.hyperprior) != 2:
            raise ValueError(f"hyperprior must be a positive shape and rate, not {self.hyperprior!r}.")
        shape, rate = self.hyperprior
        return Prior(
            lam=lam,
            l1_ratio=l1_ratios[one_of(self.prior, "prior", l1_ratios)],
            shape=number_in(shape, "The hyperprior's shape", 0, ends=False),
            rate=None if rate is None else number_in(rate, "The hyperprior's rate", 0, ends=False),
            standardize=self.standardize,
        )

    def _check_mixing(self, draws: Draws) -> None:
        self.r_hat_: dict[str, Any] = {}
        self.ess_: dict[str, Any] = {}
        for name, values in draws._asdict().items():
            self.r_hat_[name], self.ess_[name] = diagnose(values)
        r_hat = np.hstack([*self.r_hat_.values()]).max()
        ess = np.hstack([*self.ess_.values()]).min()
        self.converged_ = bool(r_hat <= _WORST_R_HAT and ess >= _LEAST_ESS)
        if not self.converged_:
            warnings.warn(
                f"The chains have not mixed well: the worst R-hat is {r_hat:.3f} (at most {_WORST_R_HAT} is "
                f"wanted) and the least effective sample size {ess:.0f} (at least {_LEAST_ESS}). "
                "Raise n_draws.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def credible_interval(self, level: float = 0.95) -> np.ndarray:
        """Equal-tailed posterior intervals of the coefficients, as features x (lower, upper)."""
        self._check_fitted()
        tail = (1 - check_level(level)) / 2
        return np.quantile(self.coef_draws_, [tail, 1 - tail], axis=(0, 1)).T

    def predictive_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """Equal-tailed intervals for a new y at each row, noise included, as rows x (lower, upper)."""
        X = self._check_predict_data(X)
        tail = (1 - check_level(level)) / 2
        coef = self.coef_draws_.reshape(-1, len(self.coef_))
        sigma = self.sigma_draws_.ravel()
        interval = np.empty((X.shape[0], 2))
        for rows in blocks(len(interval), _BLOCK_CELLS // len(sigma)):
            means = linear_predictor(X[rows], coef, self.intercept_draws_.ravel())
            interval[rows] = np.column_stack([mixture_quantile(means, sigma, q) for q in (tail, 1 - tail)])
        return interval

    def summary(self, level: float = 0.95) -> Any:
        """A data frame with a row per feature: coefficient, sd, lower, upper, r_hat and ess."""
        import pandas as pd

        lower, upper = self.credible_interval(level).T
        columns = {"coefficient": self.coef_, "sd": self.coef_draws_.std(axis=(0, 1), ddof=1)}
        columns |= {"lower": lower, "upper": upper, "r_hat": self.r_hat_["coef"], "ess": self.ess_["coef"]}
        return pd.DataFrame(columns, index=feature_names(self))

    def to_arviz(self) -> Any:
        """The draws as ArviZ's InferenceData, or from ArviZ 1.0 its DataTree. Needs the `bayes` extra.

        Parameters that the model holds constant are left out.
        """
        self._check_fitted()
        arviz = import_extra("arviz", "bayes")
        draws = {name: getattr(self, f"{name}_draws_") for name in Draws._fields}
        groups = {"posterior": {name: d for name, d in draws.items() if name == "coef" or np.ptp(d) > 0}}
        labels = {"coords": {"feature": feature_names(self)}, "dims": {"coef": ["feature"]}}
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**groups, **labels)
        return arviz.from_dict(groups, **labels)

    def plot(self, ax: Any = None, level: float = 0.95) -> Any:
        """Draw the posterior means and credible intervals, and return the axes."""
        from soslasso.plots import plot_intervals

        lower, upper = self.credible_interval(level).T
        return plot_intervals(self.coef_, lower, upper, feature_names(self), ax)
