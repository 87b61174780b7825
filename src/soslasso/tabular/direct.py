"""The methods that have nothing to tune: least squares, the lasso's other forms and the Bayesian lasso."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

import soslasso as sl
from soslasso.data import Rows
from soslasso.formats.labels import listing
from soslasso.resampling.candidates import Candidate, Model
from soslasso.resampling.grids import given_grid, grid_down_to
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import LabelledFolds
from soslasso.tabular.certainty import has_independent_rows
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.settings import Settings
from soslasso.tabular.validation import Validated, validate

_NAMES = {
    "constrained": "constrained lasso",
    "basis-pursuit": "basis pursuit",
    "least-squares": "least squares",
    "bayesian": "Bayesian lasso",
}
# A held-out prediction needs only the posterior mean, which one short chain gives.
_FOLD_SAMPLER: dict[str, Any] = {"n_chains": 1, "n_draws": 500}
_SLACK_ABOVE_LEAST_RSS = 1e-6
_DEEPEST_DRAWN = 1e-4  # of the largest alpha


def _estimator(problem: Problem, settings: Settings, rows: Rows | None) -> Any:
    """Fit these rows, by default all."""
    (kept,) = rows or problem.all_rows()
    X, y, weights = problem.training(rows).storages[0].take(kept), problem.y[0][kept], problem.sample_weight[0][kept]
    common: dict[str, Any] = {"standardize": settings.standardize}
    if settings.penalty == "least-squares":
        model: Any = sl.LinearRegression()
    elif settings.penalty == "bayesian":
        model = sl.BayesianLasso(random_state=settings.seed, **common, **({} if rows is None else _FOLD_SAMPLER))
    elif settings.penalty == "constrained":
        model = sl.ConstrainedLasso(settings.radius or 0.0, **common)
    else:
        bound = (settings.max_rss or 0.0) * weights.sum() / problem.sample_weight[0].sum()
        if bound and rows is not None:
            # A fold gets its share of the bound, or as near to that as its rows allow.
            residuals = y - sl.LinearRegression().fit(X, y, weights).predict(X)
            bound = max(bound, weights @ residuals**2 * (1 + _SLACK_ABOVE_LEAST_RSS))
        model = sl.BasisPursuit(bound, **common)
    return model.fit(X, y, sample_weight=weights if settings.weights else None)


def _as_model(fitted: Any) -> Model:
    converged = bool(getattr(fitted, "converged_", True))
    return Model(sparse.csr_array(fitted.coef_[None]), np.array([[fitted.intercept_]]), converged=converged)


@dataclass(frozen=True, eq=False)
class _Direct(Candidate):
    """An estimator in place of a penalty's path."""

    settings: Settings

    def model(self, problem: Problem, rows: Rows | None, index: int, fit: Any = None) -> Model:
        model = _as_model(_estimator(problem, self.settings, rows))
        return replace(model, converged=model.converged or self.settings.penalty == "bayesian")


def _intervals(model: Any, data: EncodedTable) -> dict[str, np.ndarray]:
    if not has_independent_rows(data):
        return {}
    if data.settings.penalty == "bayesian":
        return dict(zip(("lower", "upper"), model.credible_interval(data.settings.level).T, strict=True))
    table = model.summary(data.settings.level).table.iloc[1:]
    return {name: table[name].to_numpy() for name in ("standard_error", "lower", "upper", "p_value")}


def fit_direct(data: EncodedTable, repeats: Sequence[LabelledFolds]) -> Validated:
    from sklearn.exceptions import ConvergenceWarning

    problem, method = data.problem, str(data.settings.penalty)
    estimator = _estimator(problem, data.settings, None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # they are counted, and reported once
        validation = validate(data, repeats, [_Direct(None, given_grid([0]), data.settings)])
    fit = Validated(_as_model(estimator), validation, {"method": _NAMES[method]})
    if method == "least-squares" and (aliased := data.features[estimator.aliased_].tolist()):
        problem_found = f"The data cannot tell {listing(aliased)} from the other features"
        advice = "Drop some columns, or use a penalty."
        warnings.warn(f"{problem_found}, so the coefficients are not unique. {advice}", stacklevel=2)
    if method in ("least-squares", "bayesian"):
        fit.columns = _intervals(estimator, data)
    else:
        fit.facts["alpha"], largest = estimator.alpha_, problem.alpha_grid(None, n_alphas=1)[0]
        grid = grid_down_to(problem, None, max(estimator.alpha_, _DEEPEST_DRAWN * largest))
        fit.path = problem.path(None, None, warn=False, **grid.options())
    return fit
