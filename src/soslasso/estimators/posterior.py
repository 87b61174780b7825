"""What a fitted Bayesian model can say, given its draws."""

from typing import Any

import numpy as np
from scipy import special

from soslasso.estimators.base import LinearRegressor, linear_predictor
from soslasso.inference.arguments import check_level, feature_names
from soslasso.runtime.extras import import_extra

PARAMETERS = ("coef", "intercept", "sigma", "lam")
_BLOCK_CELLS = 2**20


def _mixture_quantile(means: np.ndarray, scales: np.ndarray, probability: float) -> np.ndarray:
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


class PosteriorRegressor(LinearRegressor):
    """Base of regressors that hold posterior draws."""

    coef_draws_: np.ndarray
    intercept_draws_: np.ndarray
    sigma_draws_: np.ndarray
    lam_draws_: np.ndarray
    r_hat_: dict[str, Any]
    ess_: dict[str, Any]

    def credible_interval(self, level: float = 0.95) -> np.ndarray:
        """Equal-tailed posterior intervals of the coefficients, as features x (lower, upper)."""
        self._check_fitted()
        tail = (1 - check_level(level)) / 2
        return np.quantile(self.coef_draws_, [tail, 1 - tail], axis=(0, 1)).T

    def predictive_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """Equal-tailed intervals for a new y at each row, noise included, as rows x (lower, upper)."""
        X, tail = self._check_predict_data(X), (1 - check_level(level)) / 2
        coef, sigma = self.coef_draws_.reshape(-1, self.n_features_in_), self.sigma_draws_.ravel()
        interval, step = np.empty((X.shape[0], 2)), _BLOCK_CELLS // len(sigma) + 1
        for start in range(0, len(interval), step):
            rows = slice(start, start + step)
            means = linear_predictor(X[rows], coef, self.intercept_draws_.ravel())
            interval[rows] = np.column_stack([_mixture_quantile(means, sigma, q) for q in (tail, 1 - tail)])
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
        draws = {name: getattr(self, f"{name}_draws_") for name in PARAMETERS}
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
