"""The tables that a fit gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from soslasso.inference.wald import ratio_columns
from soslasso.resampling.splits import LabelledFolds
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.model import TableModel
from soslasso.tabular.validation import Validated, Validation


def long_frame(model: TableModel, first: dict[str, Any], last: dict[str, Any]) -> pd.DataFrame:
    """A row for each entry of arrays that broadcast to tasks x outputs x any number."""
    columns = dict(first)
    if model.tasks:
        columns["task"] = np.array(model.tasks, dtype=object)[:, None, None]
    if model.coef.shape[1] > 1:
        columns["class"] = np.array(model.classes, dtype=object)[:, None]
    columns |= last
    return pd.DataFrame(dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True)))


def coefficients(data: EncodedTable, model: TableModel, fit: Validated, spreads: np.ndarray) -> pd.DataFrame:
    """A row for each task, output and feature."""
    spreads, coef = spreads[:, None], fit.model.coef.toarray().reshape(*model.intercept.shape, -1)
    columns = {"coefficient": coef, "standardized": coef * spreads, "sd": spreads}
    columns |= {name: np.reshape(values, spreads.shape) for name, values in fit.columns.items()}
    if data.loss.ratio and not data.loss.couples_outputs:
        columns |= ratio_columns(columns)
    return long_frame(model, {"feature": data.features}, columns | {"unpenalized": data.forced})


def _truth(data: EncodedTable) -> dict[str, np.ndarray]:
    columns = {"truth": np.array(data.classes, dtype=object)[data.y] if data.classes else data.y}
    if data.outcome.event:
        columns = {"truth": data.y["time"], "event": data.y["event"].astype(int)}
        columns |= {"start": data.y["start"]} if data.outcome.start else {}
    return columns | ({"weight": data.weights} if data.settings.weights else {})


def predictions(
    data: EncodedTable, model: TableModel, repeats: Sequence[LabelledFolds], validation: Validation
) -> pd.DataFrame:
    """A row for each repeat and row of the table."""
    frames = []
    for repeat, splits in enumerate(repeats):
        columns = dict(data.row_labels)
        if data.task:
            columns["task"] = data.task.labels()
        if len(repeats) > 1:
            columns["repeat"] = repeat + 1
        columns["fold"] = data.folds.labels() if data.folds else data.join(splits.labels) + 1
        columns |= _truth(data)
        if validation.rows is not None:
            columns = {name: np.asarray(values)[validation.rows] for name, values in columns.items()}
        columns |= model.describe(validation.margins[repeat], -validation.shifts[repeat])
        if validation.risks is not None:
            columns["risk"] = validation.risks[repeat]
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def calibration(data: EncodedTable, held_out: pd.DataFrame) -> list[dict[str, Any]]:
    """Each class's share of the rows' weight, beside its mean held-out probability."""
    weights = held_out.get("weight")
    return [
        {
            "class": label,
            "share": float(np.average(held_out["truth"] == label, weights=weights)),
            "probability": float(np.average(held_out[f"probability_{label}"], weights=weights)),
        }
        for label in data.classes or ()
    ]
