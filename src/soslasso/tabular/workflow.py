"""From a table to a `TableFit`."""

import dataclasses
import os
import warnings
from typing import Any

import numpy as np

from soslasso.formats.tables import ReadOptions
from soslasso.tabular import certainty, frames
from soslasso.tabular.direct import fit_direct
from soslasso.tabular.effects import is_genotypes
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.folder import check_output
from soslasso.tabular.folds import assign_folds
from soslasso.tabular.genotyped import EncodedGenotypes
from soslasso.tabular.model import TableModel
from soslasso.tabular.paths import fit_path
from soslasso.tabular.result import TableFit
from soslasso.tabular.settings import PATH_METHODS, Settings
from soslasso.tabular.validation import Calibration, Validated


def _means_and_spreads(data: EncodedTable) -> tuple[np.ndarray, np.ndarray]:
    """Each task's column means and standard deviations, under the rows' own weights and not the classes'."""
    moments = []
    for storage, weights in zip(data.problem.storages, data.problem.sample_weight, strict=True):
        weights = weights / weights.sum()
        design = storage.learned_from(weights).design(weights, centre=True, standardize=False, name="X")
        moments.append((design.shift if design.dense else design.moments(weights)[0], design.spread))
    return np.array(moments)[:, 0], np.array(moments)[:, 1]


def _model(data: EncodedTable, fit: Validated, means: np.ndarray, spreads: np.ndarray) -> TableModel:
    settings, (shift, baselines) = data.settings, Calibration.of(data.problem, fit.model, None)
    coef, width = fit.model.coef.toarray().reshape(*shift.shape, -1), data.X.shape[1]
    return TableModel(
        target=settings.target,
        loss=data.problem.loss.name,
        columns=data.columns,
        coef=coef[..., :width].copy(),
        intercept=fit.model.intercept + shift,
        means=means[:, :width].copy(),
        spreads=spreads[:, :width].copy(),
        classes=data.classes,
        tasks=data.task.levels if data.task else None,
        task_column=settings.task,
        identifier=data.identifier,
        missing="impute" if settings.missing == "impute" else "refuse",
        features_in_rows=settings.features_in_rows,
        missing_words=data.reading.missing,
        keep_case=data.reading.keep_case,
        decision_shift=-shift if settings.balance else None,
        is_linear=data.loss.quadratic,
        outcome=data.outcome,
        fitted_loss=fit.loss(data) if data.loss.get_params() else None,
        horizon=data.horizon,
        baselines=None if data.horizon is None else baselines,
        weights_column=settings.weights,
        group_column=data.groups.name if data.groups else None,
        variants=data.effects(coef[0], means[0]) if isinstance(data, EncodedGenotypes) else None,
    )


def _warn_if_short(fit: Validated) -> None:
    from sklearn.exceptions import ConvergenceWarning

    places = [] if fit.model.converged or fit.penalty is None else ["the final fit"]  # an estimator warns itself
    places += [f"{fit.validation.n_unconverged} of the folds"] if fit.validation.n_unconverged else []
    if places:
        message = f"The solver did not converge in {' and '.join(places)}. A stronger penalty may help."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)


def _summary(data: EncodedTable, fit: Validated, model: TableModel, n_folds: int) -> dict[str, Any]:
    scored = fit.validation.scored(data, fit.loss(data))
    per_task = scored.per_task()
    summary = {
        "table": data.name,
        "target": model.target,
        "kind": data.kind,
        "reason": data.reason,
        "loss": data.loss.name,
        "loss_parameters": fit.loss(data).get_params(),
        "ratio": None if data.loss.couples_outputs else data.loss.ratio,
        "classes": data.classes,
        "n_rows": len(data.y),
        "n_features": len(data.features),
        "n_candidates": int(np.count_nonzero(~data.forced)),
        "unpenalized": data.features[data.forced].tolist(),
        "left_out": data.roles.left_out,
        "tuned": data.settings.tuned,
        "intercept": model.intercept.squeeze().tolist(),
        **scored.facts(per_task, data.settings.level, cross_validated=fit.validation.rows is None),
        "n_folds": n_folds,
        "groups": data.groups.name if data.groups else None,
        "converged": fit.model.converged and not fit.validation.n_unconverged,
        **dict.fromkeys(("alpha", "l1_ratio", "gap")),
        **fit.facts,
        **data.facts,
    }
    if data.outcome.event:
        summary |= {"n_events": int(data.y["event"].sum()), "event": data.outcome.event_labels[0]}
    if data.task:
        pairs = zip(data.task.levels, per_task.iloc[:, 0].tolist(), strict=True)
        summary["tasks"] = {task: {"test_score": score} for task, score in pairs}
    return summary | {"notes": data.notes, "settings": dataclasses.asdict(data.settings)}


def _run(data: EncodedTable) -> TableFit:
    if data.settings.debias:
        certainty.check_debiasing(data)
    repeats = assign_folds(data)
    fit = fit_path(data, repeats) if data.settings.penalty in PATH_METHODS else fit_direct(data, repeats)
    _warn_if_short(fit)
    if data.settings.stability:
        certainty.add_stability(data, fit)
    if data.settings.debias:
        certainty.add_debiasing(data, fit)
    elif data.settings.alpha == 0:
        certainty.add_tests(data, fit)
    means, spreads = _means_and_spreads(data)
    model = _model(data, fit, means, spreads)
    coefficients = frames.coefficients(data, model, fit, spreads)
    result = TableFit(
        model=model,
        coefficients=data.describe_variants(coefficients) if isinstance(data, EncodedGenotypes) else coefficients,
        intercepts=frames.long_frame(model, {}, {"intercept": model.intercept[:, :, None]}),
        predictions=frames.predictions(data, model, repeats, fit.validation),
        summary=_summary(data, fit, model, repeats[0].n_outer),
        path=fit.path,
        curve=fit.validation.table,
        curve_alphas=fit.tuning_alphas,
    )
    result.summary["selected"] = result.selected["feature"].unique().tolist()
    if data.classes:
        result.summary["calibration"] = frames.calibration(data, result.predictions)
    return result


def _read(table: Any, samples: Any, covariates: Any, reading: ReadOptions, settings: Settings) -> EncodedTable:
    if is_genotypes(table):
        return EncodedGenotypes(table, samples, covariates, reading, settings)
    for name, value in {"covariates": covariates, "maf": settings.maf, "geno": settings.geno}.items():
        if value is not None:
            raise ValueError(f"--{name} is for PLINK files.")
    return EncodedTable(table, samples, reading, settings)


def fit_table(
    table: Any,
    target: str,
    *,
    samples: Any = None,
    covariates: Any = None,
    reading: ReadOptions | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> TableFit:
    """Predict one column of a table from the others: tune, test on rows that tuning never saw, and fit.

    Parameters
    ----------
    table : path or data frame
        CSV, TSV, xlsx or Parquet. Or PLINK genotypes: a .bed file, a list of them, or `Genotypes`.
    target : str
        The column to predict.
    samples : path or data frame, optional
        A second table that holds the target, matched to the first by the samples' names.
    covariates : path or data frame, optional
        For genotypes, a table of people whose columns are all unpenalised.
    reading : ReadOptions, optional
        The encoding, delimiter and so on, where they cannot be worked out.
    out : path, optional
        A folder for the results. It is checked before the fitting starts.
    **options
        See `Settings`.
    """
    settings = Settings(target, **options)
    if out is not None:
        check_output(out)
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            result = _run(_read(table, samples, covariates, reading or ReadOptions(), settings))
    finally:
        # Warnings belong in the report as well as on the screen.
        distinct = {str(warning.message): warning.category for warning in caught}
        for message, category in distinct.items():
            warnings.warn(message, category, stacklevel=2)
    result.summary["warnings"] = list(distinct)
    if out is not None:
        result.write(out)
    return result
