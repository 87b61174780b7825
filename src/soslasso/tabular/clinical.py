"""The pictures that a clinical paper needs, all from held-out rows: ROC, calibration and Kaplan-Meier curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from soslasso import plots
from soslasso.inference.survival_curves import kaplan_meier, survival_at
from soslasso.losses.survival import Survival
from soslasso.plots.axes import GUIDE
from soslasso.report import new_figure

_MOST_CURVES = 10
_MOST_BINS, _ROWS_PER_BIN = 10, 20
_RISK_GROUPS = {1: ["all rows"], 2: ["low risk", "high risk"], 3: ["low risk", "middle risk", "high risk"]}


def _bands(values: pd.Series, count: int) -> np.ndarray:
    """Up to `count` bands of about equally many rows, numbered upwards. Equal values stay together."""
    edges = np.quantile(values, np.arange(1, count) / count)
    return np.unique(edges.searchsorted(values), return_inverse=True)[1]


def _bins(rows: pd.DataFrame, column: str) -> list[pd.DataFrame]:
    count = int(np.clip(len(rows) // _ROWS_PER_BIN, 3, _MOST_BINS))
    return [part for _, part in rows.groupby(_bands(rows[column], count))]


def _outcome(rows: pd.DataFrame) -> np.ndarray:
    return Survival(rows["truth"], rows["event"], rows.get("start"))


def _square(xlabel: str, ylabel: str) -> tuple[Figure, Any]:
    figure = new_figure(4.6, 4.2)
    ax = figure.subplots()
    ax.axline((0, 0), slope=1, **GUIDE)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return figure, ax


def _legend(ax: Any, labels: list[str]) -> None:
    ax.legend(ax.lines[-len(labels) :], [plots.literal(label) for label in labels], fontsize="small", frameon=False)


def _roc_figure(rows: pd.DataFrame, classes: list[str]) -> Figure:
    from sklearn.metrics import roc_curve

    figure, ax = _square("1 - specificity", "sensitivity")
    for label in classes:
        ax.plot(*roc_curve(rows["truth"] == label, rows[f"probability_{label}"], sample_weight=rows["weight"])[:2])
    _legend(ax, classes)
    return figure


def _calibration_figure(rows: pd.DataFrame, classes: list[str]) -> Figure:
    figure, ax = _square("predicted probability", "observed share")
    for label in classes:
        column = f"probability_{label}"
        points = [
            np.average([part[column], part["truth"] == label], axis=1, weights=part["weight"])
            for part in _bins(rows, column)
        ]
        ax.plot(*np.transpose(points), marker="o")
    _legend(ax, classes)
    return figure


def _survival_calibration_figure(rows: pd.DataFrame, horizon: float) -> Figure:
    figure, ax = _square(f"predicted risk by time {horizon:g}", "observed risk (Kaplan-Meier)")
    parts = _bins(rows, "risk")
    predicted = [np.average(part["risk"], weights=part["weight"]) for part in parts]
    observed = [1 - survival_at(_outcome(part), part["weight"].to_numpy(), horizon) for part in parts]
    ax.plot(predicted, observed, marker="o")
    return figure


def _kaplan_meier_figure(rows: pd.DataFrame, target: str) -> Figure:
    figure = new_figure(height=3.8)
    ax, parts = figure.subplots(), [part for _, part in rows.groupby(_bands(rows["prediction"], 3))]
    for part in parts:
        times, survival = kaplan_meier(_outcome(part), part["weight"].to_numpy())
        steps = np.append(1, survival)
        ax.step([0, *times, part["truth"].max()], np.append(steps, steps[-1]), where="post")
    named = zip(_RISK_GROUPS[len(parts)], parts, strict=True)
    _legend(ax, [f"{name}: {len(part):,} rows, {part['event'].sum():,} events" for name, part in named])
    ax.set(xlabel=plots.literal(target), ylabel="share with no event", ylim=(0, 1.02))
    return figure


def clinical_figures(rows: pd.DataFrame, summary: dict[str, Any]) -> dict[str, Figure]:
    """Those that suit the target, from one repeat's held-out `rows`."""
    rows = rows if "weight" in rows else rows.assign(weight=1.0)
    if summary["kind"] == "survival":
        figures = {"kaplan_meier": _kaplan_meier_figure(rows, summary["target"])}
        if "risk" in rows:
            figures["calibration"] = _survival_calibration_figure(rows, summary["horizon"])
        return figures
    classes = list(summary["classes"] or ())
    if not 0 < len(classes) <= _MOST_CURVES:
        return {}
    shown = classes[1:] if len(classes) == 2 else classes
    return {"roc": _roc_figure(rows, shown), "calibration": _calibration_figure(rows, shown)}
