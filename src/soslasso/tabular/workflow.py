"""From a table to a `TableFit`."""

import dataclasses
import os
import warnings
from typing import Any

import numpy as np
import pandas as pd

from soslasso.formats.tables import ReadOptions
from soslasso.tabular import direct, evidence
from soslasso.tabular.encoded import EncodedTable, encode_table
from soslasso.tabular.fitting import Fit, fit_path
from soslasso.tabular.folder import check_output
from soslasso.tabular.folds import assign_folds
from soslasso.tabular.model import TableModel, describe_margins
from soslasso.tabular.penalty import build_penalties
from soslasso.tabular.result import TableFit
from soslasso.tabular.scores import task_scores
from soslasso.tabular.settings import PATH_METHODS, Settings


def _model(data: EncodedTable, settings: Settings, reading: ReadOptions, fit: Fit) -> TableModel:
    return TableModel(
        target=data.target,
        loss=data.loss,
        columns=data.columns,
        coef=fit.coef + 0.0,  # no negative zeros
        intercept=fit.intercept,
        means=data.means(np.ones(len(data.y), bool)),
        classes=data.classes,
        tasks=data.task.levels if data.task else None,
        task_column=data.task.name if data.task else None,
        identifier=data.identifier,
        missing="impute" if settings.missing == "impute" else "refuse",
        features_in_rows=settings.features_in_rows,
        missing_words=reading.missing,
        keep_case=reading.keep_case,
    )


def _coefficients(data: EncodedTable, model: TableModel, details: dict[str, np.ndarray]) -> pd.DataFrame:
    """A row for each task, output and feature."""
    tasks = zip(data.filled(np.ones(len(data.y), bool)), data.split(data.weights), strict=True)
    spreads = np.array([np.sqrt(w @ (X - w @ X / w.sum()) ** 2 / w.sum()) for X, w in tasks])
    columns: dict[str, Any] = {"feature": np.array(model.features, dtype=object)}
    if model.tasks:
        columns["task"] = np.array(model.tasks, dtype=object)[:, None, None]
    if model.loss == "multinomial":
        columns["class"] = np.array(model.classes, dtype=object)[:, None]
    columns |= {
        "coefficient": model.coef,
        "standardized": model.coef * spreads[:, None],
        "sd": spreads[:, None],
    }
    columns |= {name: np.reshape(values, (len(spreads), -1, spreads.shape[1])) for name, values in details.items()}
    return pd.DataFrame({name: np.broadcast_to(values, model.coef.shape).ravel() for name, values in columns.items()})


def _predictions(data: EncodedTable, repeats: list[np.ndarray], margins: np.ndarray) -> pd.DataFrame:
    frames = []
    for repeat, (labels, margin) in enumerate(zip(repeats, margins, strict=True)):
        columns = dict(data.row_labels)
        if data.task:
            columns["task"] = np.array(data.task.levels, dtype=object)[data.task.codes]
        if len(repeats) > 1:
            columns["repeat"] = repeat + 1
        columns["fold"] = np.array(data.folds.levels, dtype=object)[labels] if data.folds else labels + 1
        columns["truth"] = np.array(data.classes, dtype=object)[data.y] if data.classes else data.y
        frames.append(pd.DataFrame(columns | describe_margins(margin, data.loss, data.classes)))
    return pd.concat(frames, ignore_index=True)


def _warn_if_short(fit: Fit, settings: Settings) -> None:
    from sklearn.exceptions import ConvergenceWarning

    places = [] if fit.converged or settings.penalty not in PATH_METHODS else ["the final fit"]
    places += [f"{fit.unconverged_folds} of the folds"] if fit.unconverged_folds else []
    if places:
        message = f"The solver did not converge in {' and '.join(places)}. A stronger penalty may help."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)


def _summary(data: EncodedTable, settings: Settings, fit: Fit, method: str, n_folds: int) -> dict[str, Any]:
    per_task = task_scores(data, fit.margins)
    scores = {name: float(pd.Series(values).mean()) for name, values in per_task.items()}
    metric = next(iter(scores))
    summary = {
        "table": data.name,
        "target": data.target,
        "kind": data.kind,
        "reason": data.reason,
        "classes": data.classes,
        "n_rows": len(data.y),
        "n_features": data.X.shape[1],
        "left_out": data.left_out,
        "method": method,
        "alpha": fit.alpha,
        "l1_ratio": fit.penalty.l1_ratio if settings.penalty in ("sos", "elastic-net") else None,
        "tuned": settings.tuned,
        "intercept": fit.intercept.squeeze().tolist(),
        "metric": metric,
        "test_score": scores[metric],
        "test_scores": scores,
        "n_folds": n_folds,
        "groups": data.groups.name if data.groups else None,
        "converged": fit.converged and not fit.unconverged_folds,
        "gap": float(fit.path.gap[fit.index]) if fit.curve else None,
    }
    if data.task:
        pairs = zip(data.task.levels, per_task[metric].tolist(), strict=True)
        summary["tasks"] = {task: {"test_score": score} for task, score in pairs}
    if settings.sets and fit.penalty is not None:
        summary["active_sets"] = [str(fit.penalty.sets.names[index]) for index in fit.path.active_sets(fit.index)]
    return summary


def _run(data: EncodedTable, settings: Settings, reading: ReadOptions) -> TableFit:
    repeats = assign_folds(data, settings)
    if settings.penalty in PATH_METHODS:
        penalties, method = build_penalties(data, settings)
        fit = fit_path(data, settings, repeats, penalties)
    else:
        fit, method = direct.fit_direct(data, settings, repeats), direct.NAMES[str(settings.penalty)]
    _warn_if_short(fit, settings)
    if settings.alpha is None and fit.curve and fit.index == len(fit.curve.alphas) - 1:
        data.notes.append("The weakest penalty on the grid did best, so a smaller --alpha may do better still.")
    summary, details = _summary(data, settings, fit, method, int(repeats[0].max() + 1)), dict(fit.details)
    found = {}
    if settings.stability:
        found["stability"] = evidence.select_stably(data, settings, fit.penalty)
    if settings.debias:
        found["debiasing"] = evidence.debias(data, settings)
    for name, part in found.items():
        details |= part.columns
        summary[name] = part.facts
    summary |= {"notes": data.notes, "settings": dataclasses.asdict(settings)}
    model = _model(data, settings, reading, fit)
    coefficients, predictions = _coefficients(data, model, details), _predictions(data, repeats, fit.margins)
    result = TableFit(model, coefficients, predictions, summary, fit.path, fit.curve)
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
