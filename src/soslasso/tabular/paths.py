"""The methods that have a path: tuned on some folds, tested on others, and then fitted to all the rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from soslasso.penalties import L1
from soslasso.resampling.candidates import Candidate, Model, gentler_penalties
from soslasso.resampling.grids import Grid, grid_down_to, relative_grid
from soslasso.resampling.splits import LabelledFolds
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.folds import uses_split
from soslasso.tabular.held_out import validate_on_split
from soslasso.tabular.penalty import build_penalties, features_by_set
from soslasso.tabular.validation import Validated, validate

_N_ALPHAS = 100
_N_ALPHAS_RIDGE = 36  # its curve is smooth, and each of its fits is dense
_N_ALPHAS_TO_TURN, _DEEPEST = 150, 1e-3  # the same steps, for a path that stops once its tuning loss has turned
_TOL = 1e-6
# At a given alpha we aim for rounding error, so that the order of the columns does not show.
_AIM_AT_GIVEN = 1e-13


def _candidates(data: EncodedTable, penalties: list[Any]) -> list[Candidate]:
    problem, alpha = data.problem, data.settings.alpha
    if alpha is not None:
        grid = grid_down_to(problem, penalties[0], alpha)
        return [Candidate(penalty, grid) for penalty in penalties]
    if max(problem.n_features) > min(problem.n_rows):  # where SCAD and MCP soon separate the classes
        penalties = [*penalties, *gentler_penalties(problem, penalties[0])[:1]]
    if uses_split(data) and penalties[0].selects:
        return [Candidate(own, relative_grid(problem, own, _N_ALPHAS_TO_TURN, _DEEPEST)) for own in penalties]
    n_alphas = _N_ALPHAS if any(penalty.selects for penalty in penalties) else _N_ALPHAS_RIDGE
    return [Candidate(penalty, relative_grid(problem, penalty, n_alphas)) for penalty in penalties]


def fit_path(data: EncodedTable, repeats: Sequence[LabelledFolds]) -> Validated:
    problem, settings, (penalties, method) = data.problem, data.settings, build_penalties(data)
    candidates = _candidates(data, penalties)
    facts: dict[str, Any] = {}
    if uses_split(data):
        validation, of_covariates, facts["split"] = validate_on_split(data, repeats[0], candidates)
    else:
        validation, of_covariates = validate(data, repeats, candidates), None
    assert validation.table is not None
    choice = validation.table.choose(settings.rule)
    chosen, tol = candidates[choice.candidate], _TOL if settings.alpha is None else _AIM_AT_GIVEN
    wanted = slice(choice.alpha + 1 if "split" in facts else None)
    path = problem.path(chosen.penalty, None, warn=False, tol=tol, **chosen.grid.options(wanted))
    index = chosen.settle(problem, None, path, choice.alpha)
    if settings.alpha is None and index == len(chosen.grid) - 1:
        data.notes.append("The weakest penalty on the grid did best, so a smaller --alpha may do better still.")
    model = replace(Model.at(path, index), converged=bool(path.error[index] <= _TOL))
    facts |= {"method": method, "alpha": model.alpha, "gap": float(model.gap)}
    if settings.penalty in ("sos", "elastic-net"):
        facts["l1_ratio"] = chosen.penalty.l1_ratio
        facts["tried"] = [f"l1_ratio = {penalty.l1_ratio:g}" for penalty in penalties]
    if settings.penalty in ("scad", "mcp"):  # whose default gamma depends on the loss
        gammas = [own.penalty.with_defaults(problem.loss.usual_curvature).gamma for own in candidates]
        facts["tried"] = [f"gamma = {gamma:g}" for gamma in gammas]
        facts["method"] += f" ({facts['tried'][choice.candidate]})"
    if settings.sets:
        selected = model.coef.toarray().reshape(-1, len(data.features)).any(axis=0)
        found = features_by_set(chosen.penalty.sets, path.active_sets(index), selected & ~data.forced, data.features)
        facts["active_sets"], facts["features_by_set"] = [row["set"] for row in found], found
    # An offset ranks the rows by itself, whereas the share of deviance is measured beyond it.
    if settings.unpenalized or (settings.offset and (data.classes or settings.event)):
        # At a lasso's largest alpha, only the covariates are in the model.
        alone = Candidate(L1(weights=1.0 - data.forced), Grid("fractions", np.ones(1)))
        scored = (of_covariates or validate(data, repeats, [alone])).scored(data, path.fitted_loss)
        facts["covariates_score"] = float(scored.per_task().mean().iloc[0])
    tried = chosen.grid.values[: validation.table.loss.shape[-1]] / chosen.grid.values[0] * path.alphas[0]
    return Validated(model, validation, facts, {}, chosen.penalty, path, tried if "split" in facts else None)
