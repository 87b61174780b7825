"""The methods that have a path: tuned on some folds, tested on others, and then fitted to all the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from soslasso.penalties import L1
from soslasso.resampling.candidates import Candidate, Model, gentler_penalties
from soslasso.resampling.grids import Grid, grid_down_to, relative_grid
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import LabelledFolds
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.fitted import Curve, Fitted
from soslasso.tabular.penalty import build_penalties, forced_features
from soslasso.tabular.settings import Settings
from soslasso.tabular.validation import risk_shift, validate

_N_ALPHAS = 100
_N_ALPHAS_RIDGE = 36  # its curve is smooth, and each of its fits is dense
_TOL = 1e-6
# At a given alpha we aim for rounding error, so that the order of the columns does not show.
_AIM_AT_GIVEN = 1e-13


def _candidates(problem: Problem, settings: Settings, penalties: list[Any]) -> list[Candidate]:
    if settings.alpha is not None:
        grid = grid_down_to(problem, penalties[0], settings.alpha)
        return [Candidate(penalty, grid) for penalty in penalties]
    if max(problem.n_features) > min(problem.n_rows):  # where SCAD and MCP soon separate the classes
        penalties = [*penalties, *gentler_penalties(problem, penalties[0])[:1]]
    is_ridge = settings.penalty == "ridge" or (settings.penalty == "elastic-net" and set(settings.l1_ratio) == {0})
    n_alphas = _N_ALPHAS_RIDGE if is_ridge else _N_ALPHAS
    return [Candidate(penalty, relative_grid(problem, penalty, n_alphas)) for penalty in penalties]


def _labels(problem: Problem, candidates: list[Candidate]) -> list[str] | None:
    if len(candidates) == 1:
        return None
    penalties = [candidate.penalty.with_defaults(problem.loss.usual_curvature) for candidate in candidates]
    varied = "gamma" if hasattr(penalties[0], "gamma") else "l1_ratio"
    return [f"{varied} = {getattr(penalty, varied):g}" for penalty in penalties]


def fit_path(data: EncodedTable, problem: Problem, settings: Settings, repeats: Sequence[LabelledFolds]) -> Fitted:
    penalties, method = build_penalties(data, settings)
    candidates = _candidates(problem, settings, penalties)
    validation = validate(data, problem, settings, repeats, candidates)
    table = validation.table
    assert table is not None
    choice = table.choose(settings.rule)
    chosen, tol = candidates[choice.candidate], _TOL if settings.alpha is None else _AIM_AT_GIVEN
    path = problem.path(chosen.penalty, None, warn=False, tol=tol, **chosen.grid.options())
    index = chosen.settle(problem, None, path, choice.alpha)
    if hasattr(path.penalty, "gamma"):  # whose default depends on the loss
        method += f" (gamma = {path.penalty.gamma:g})"
    model = Model.at(path, index)
    shift = risk_shift(problem, model, None)
    fit = Fitted(
        method=method,
        coef=np.reshape(path.task_coef(index), (*model.intercept.shape, -1)),
        intercept=model.intercept + shift,
        validation=validation,
        converged=bool(path.error[index] <= _TOL),
        alpha=model.alpha,
        penalty=chosen.penalty,
        path=path,
        index=index,
        curve=Curve(path.alphas, table.loss, table.shares, _labels(problem, candidates)),
        decision_shift=-shift if settings.balance else None,
    )
    if data.unpenalized:
        # At a lasso's largest alpha, only the covariates are in the model.
        alone = Candidate(L1(weights=1.0 - forced_features(data)), Grid("fractions", np.ones(1)))
        fit.covariates_alone = validate(data, problem, settings, repeats, [alone])
    return fit
