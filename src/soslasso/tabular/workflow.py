"""From a table to a `TableFit`."""

import dataclasses
import itertools
import os
import warnings
from typing import Any

import numpy as np

from soslasso.formats.tables import ReadOptions
from soslasso.resampling.problem import Problem
from soslasso.tabular import evidence, frames
from soslasso.tabular.columns import feature_names
from soslasso.tabular.direct import fit_direct
from soslasso.tabular.encoded import EncodedTable, encode_table
from soslasso.tabular.fitted import Fitted
from soslasso.tabular.folder import check_output
from soslasso.tabular.folds import assign_folds
from soslasso.tabular.model import TableModel
from soslasso.tabular.paths import fit_path
from soslasso.tabular.penalty import forced_features, sets_found
from soslasso.tabular.result import TableFit
from soslasso.tabular.scores import task_scores
from soslasso.tabular.settings import PATH_METHODS, Settings
from soslasso.tabular.validation import make_problem, means_and_spreads


def _model(data: EncodedTable, settings: Settings, reading: ReadOptions, fit: Fitted, means: np.ndarray) -> TableModel:
    return TableModel(
        target=data.target,
        loss=data.loss,
        columns=data.columns,
        coef=fit.coef + 0.0,  # no negative zeros
        intercept=fit.intercept,
        means=means,
        classes=data.classes,
        tasks=data.task.levels if data.task else None,
        task_column=data.task.name if data.task else None,
        identifier=data.identifier,
        missing="impute" if settings.missing == "impute" else "refuse",
        features_in_rows=settings.features_in_rows,
        missing_words=reading.missing,
        keep_case=reading.keep_case,
        decision_shift=fit.decision_shift,
    )


def _warn_if_short(fit: Fitted, settings: Settings) -> None:
    from sklearn.exceptions import ConvergenceWarning

    places = [] if fit.converged or settings.penalty not in PATH_METHODS else ["the final fit"]
    places += [f"{fit.validation.n_unconverged} of the folds"] if fit.validation.n_unconverged else []
    if places:
        message = f"The solver did not converge in {' and '.join(places)}. A stronger penalty may help."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)


def _summary(data: EncodedTable, problem: Problem, settings: Settings, fit: Fitted, n_folds: int) -> dict[str, Any]:
    per_task = task_scores(data, problem, fit.validation)
    scores = per_task.mean().to_dict()
    metric, forced = next(iter(scores)), forced_features(data)
    summary = {
        "table": data.name,
        "target": data.target,
        "kind": data.kind,
        "reason": data.reason,
        "classes": data.classes,
        "n_rows": len(data.y),
        "n_features": data.X.shape[1],
        "n_candidates": int(np.count_nonzero(~forced)),
        "unpenalized": list(itertools.compress(feature_names(data.columns), forced)),
        "left_out": data.left_out,
        "method": fit.method,
        "alpha": fit.alpha,
        "l1_ratio": fit.penalty.l1_ratio if settings.penalty in ("sos", "elastic-net") else None,
        "tuned": settings.tuned,
        "intercept": fit.intercept.squeeze().tolist(),
        "metric": metric,
        "test_score": scores[metric],
        "test_scores": scores,
        "n_folds": n_folds,
        "groups": data.groups.name if data.groups else None,
        "converged": fit.converged and not fit.validation.n_unconverged,
        "gap": float(fit.path.gap[fit.index]) if fit.curve else None,
    }
    if data.task:
        pairs = zip(data.task.levels, per_task[metric].tolist(), strict=True)
        summary["tasks"] = {task: {"test_score": score} for task, score in pairs}
    if fit.covariates_alone:
        summary["covariates_score"] = float(task_scores(data, problem, fit.covariates_alone)[metric].mean())
    if settings.sets and fit.penalty is not None:
        selected = fit.coef.any(axis=(0, 1)) & ~forced
        summary["active_sets"] = sets_found(fit.penalty.sets, fit.path.active_sets(fit.index), selected)
    return summary


def _run(data: EncodedTable, settings: Settings, reading: ReadOptions) -> TableFit:
    if settings.debias:
        evidence.check_debiasing(data)
    problem = make_problem(data, settings)
    repeats = assign_folds(data, problem, settings)
    method = fit_path if settings.penalty in PATH_METHODS else fit_direct
    fit = method(data, problem, settings, repeats)
    _warn_if_short(fit, settings)
    if settings.alpha is None and fit.curve and fit.index == len(fit.curve.alphas) - 1:
        data.notes.append("The weakest penalty on the grid did best, so a smaller --alpha may do better still.")
    summary, details = _summary(data, problem, settings, fit, repeats[0].n_outer), dict(fit.details)
    found = {}
    if settings.stability:
        found["stability"] = evidence.select_stably(data, problem, settings, fit.penalty)
    if settings.debias:
        found["debiasing"] = evidence.debias(data, problem, settings)
    for name, part in found.items():
        details |= part.columns
        summary[name] = part.facts
    summary |= {"notes": data.notes, "settings": dataclasses.asdict(settings)}
    means, spreads = means_and_spreads(problem)
    model = _model(data, settings, reading, fit, means)
    coefficients = frames.coefficients(data, model, spreads, details)
    predictions = frames.predictions(data, repeats, fit.validation)
    if data.classes:
        summary["calibration"] = frames.calibration(data, predictions)
    result = TableFit(model, coefficients, frames.intercepts(model), predictions, summary, fit.path, fit.curve)
    summary["selected"] = result.selected["feature"].unique().tolist()
    return result


def fit_table(
    table: Any,
    target: str,
    *,
    samples: Any = None,
    reading: ReadOptions | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> TableFit:
    """Predict one column of a table from the others: tune, test on rows that tuning never saw, and fit.

    Parameters
    ----------
    table : path or data frame
        CSV, TSV, xlsx or Parquet.
    target : str
        The column to predict.
    samples : path or data frame, optional
        A second table that holds the target, matched to the first by the samples' names.
    reading : ReadOptions, optional
        The encoding, delimiter and so on, where they cannot be worked out.
    out : path, optional
        A folder for the results. It is checked before the fitting starts.
    **options
        See `Settings`.
    """
    settings, reading = Settings(target, **options), reading or ReadOptions()
    if out is not None:
        check_output(out)
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            result = _run(encode_table(table, samples, reading, settings), settings, reading)
    finally:
        # Warnings belong in the report as well as on the screen.
        distinct = {str(warning.message): warning.category for warning in caught}
        for message, category in distinct.items():
            warnings.warn(message, category, stacklevel=2)
    result.summary["warnings"] = list(distinct)
    if out is not None:
        result.write(out)
    return result
