"""The methods that have nothing to tune: least squares, the lasso's other forms and the Bayesian lasso."""

import warnings
from typing import Any

import numpy as np

from soslasso.formats.labels import listing
from soslasso.tabular.columns import feature_names
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.fitted import Fitted
from soslasso.tabular.paths import alphas_down_to, make_problem
from soslasso.tabular.settings import Settings
from soslasso.tuning import parallel_map

NAMES = {
    "constrained": "constrained lasso",
    "basis-pursuit": "basis pursuit",
    "least-squares": "least squares",
    "bayesian": "Bayesian lasso",
}
# A held-out prediction needs only the posterior mean, which one short chain gives.
_FOLD_SAMPLER: dict[str, Any] = {"n_chains": 1, "n_draws": 500}


def _estimator(data: EncodedTable, settings: Settings, train: np.ndarray) -> Any:
    """Fit the rows in the mask `train`."""
    import soslasso as sl

    X, y, weights = data.filled(train)[0][train], data.y[train], data.weights[train]
    common: dict[str, Any] = {"standardize": settings.standardize}
    if settings.penalty == "least-squares":
        model: Any = sl.LinearRegression()
    elif settings.penalty == "bayesian":
        model = sl.BayesianLasso(random_state=settings.seed, **common, **({} if train.all() else _FOLD_SAMPLER))
    elif settings.penalty == "constrained":
        model = sl.ConstrainedLasso(settings.radius or 0.0, **common)
    else:
        bound = (settings.max_rss or 0.0) * weights.sum() / data.weights.sum()
        if bound and not train.all():
            # A fold gets its share of the bound, or as near to that as its rows allow.
            residuals = y - sl.LinearRegression().fit(X, y, weights).predict(X)
            bound = max(bound, weights @ residuals**2 * (1 + 1e-6))
        model = sl.BasisPursuit(bound, **common)
    return model.fit(X, y, sample_weight=weights if settings.weights else None)


def _intervals(model: Any, data: EncodedTable, settings: Settings) -> dict[str, np.ndarray]:
    if data.groups is not None and len(data.groups.levels) < len(data.y):
        warnings.warn(
            f"Intervals and p-values are left out: they need independent rows, and {data.groups.name!r} repeats. "
            "Give one row for each, or use --stability.",
            stacklevel=2,
        )
        return {}
    if settings.penalty == "bayesian":
        return dict(zip(("lower", "upper"), model.credible_interval(settings.level).T, strict=True))
    table = model.summary(settings.level).table.iloc[1:]
    return {name: table[name].to_numpy() for name in ("standard_error", "lower", "upper", "p_value")}


def _describe(fit: Fitted, model: Any, data: EncodedTable, settings: Settings) -> None:
    if settings.penalty == "least-squares":
        fit.details = _intervals(model, data, settings)
        if len(model.aliased_):
            names = np.array(feature_names(data.columns), dtype=object)[model.aliased_].tolist()
            warnings.warn(
                f"The data cannot tell {listing(names)} from the other features, so the coefficients are not "
                "unique. Drop some columns, or use a penalty.",
                stacklevel=2,
            )
    elif settings.penalty == "bayesian":
        fit.details = _intervals(model, data, settings)
    else:
        problem, fit.alpha = make_problem(data, settings, np.ones(len(data.y), bool)), model.alpha_
        top = problem.alpha_grid(None, n_alphas=2)[0]
        fit.path = problem.path(None, alphas=alphas_down_to(max(model.alpha_, 1e-4 * top), top), warn=False)


def fit_direct(data: EncodedTable, settings: Settings, repeats: list[np.ndarray]) -> Fitted:
    from sklearn.exceptions import ConvergenceWarning

    model = _estimator(data, settings, np.ones(len(data.y), bool))
    margins = np.empty((len(repeats), len(data.y), 1))

    def test(piece: tuple[int, int]) -> bool:
        held = repeats[piece[0]] == piece[1]
        fitted = _estimator(data, settings, ~held)
        margins[piece[0], held, 0] = fitted.predict(data.filled(~held)[0][held])
        return settings.penalty != "bayesian" and not getattr(fitted, "converged_", True)

    pieces = [(repeat, fold) for repeat, labels in enumerate(repeats) for fold in range(labels.max() + 1)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # counted here, and reported once
        short = sum(parallel_map(test, pieces, settings.jobs, description="Testing"))
    converged = bool(getattr(model, "converged_", True))
    fit = Fitted(model.coef_[None, None], np.array([[model.intercept_]]), margins, converged, short)
    _describe(fit, model, data, settings)
    return fit
