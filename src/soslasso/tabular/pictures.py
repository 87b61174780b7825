"""The pictures in a table's report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from soslasso import plots
from soslasso.report import new_figure
from soslasso.resampling.choice import CVResult

_MOST_POINTS, _MOST_BARS, _LONGEST_LABEL = 5000, 25, 40


def _labels(table: pd.DataFrame) -> list[str]:
    parts = [table[name] for name in ("feature", "task", "class") if name in table]
    labels = (", ".join(row) for row in zip(*parts, strict=True))
    return [text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…" for text in labels]


def path_figure(path: Any, table: pd.DataFrame, chosen: float) -> Figure:
    """Coefficients per standard deviation, so that features in different units can share an axis."""
    figure = new_figure(8)
    # Far past the chosen alpha, coefficients can grow until they flatten the part that matters.
    shown = np.flatnonzero(path.alphas >= chosen / 10)
    coef = path.coef[shown][:, table.index.to_numpy()].multiply(table["sd"].to_numpy())
    ax = plots.plot_path(path.alphas[shown], coef, _labels(table), figure.subplots(), chosen=chosen or None)
    ax.set_ylabel("coefficient per standard deviation")
    if legend := ax.get_legend():
        legend.set_bbox_to_anchor((1, 1))
    return figure


def genome_figure(table: pd.DataFrame, genome: dict[str, list[int]]) -> Figure:
    """Each selected variant's effect at its place, with the chromosomes end to end."""
    figure, table = new_figure(9, 3.4), table[table["coefficient"] != 0]
    ax, names = (
        figure.subplots(),
        sorted(genome, key=lambda name: (len(name), name) if name[-1].isdigit() else (99, name)),
    )
    first, last = np.array([genome[name] for name in names], float).T
    widths = np.maximum(last - first, 0.01 * (last - first).sum() or 1.0)
    starts = np.cumsum(widths) - widths if len(names) > 1 else first
    own = table["chromosome"].map({name: at for at, name in enumerate(names)}).to_numpy(int)
    places = (table["position"].to_numpy(float) + (starts - first)[own]) / 1e6
    colours = np.where(own % 2, "C1", "C0").tolist()
    ax.vlines(places, 0, table["standardized"], colors=colours or None, linewidth=0.6)
    ax.scatter(places, table["standardized"], s=8, c=colours or None, linewidths=0)
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.set(xlim=(starts[0] / 1e6, (starts + widths)[-1] / 1e6), ylabel="effect per standard deviation")
    if len(names) > 1:
        ax.set_xticks((starts + widths / 2) / 1e6, map(plots.literal, names), fontsize="small")
    ax.set_xlabel("chromosome" if len(names) > 1 else plots.literal(f"position on chromosome {names[0]} (Mb)"))
    return figure


def tuning_figure(alphas: np.ndarray, curve: CVResult, summary: dict[str, Any]) -> Figure:
    figure, labels = new_figure(height=3.4), summary["tried"] if curve.loss.shape[1] > 1 else None
    plots.plot_cv(alphas, *curve.mean_and_error(), figure.subplots(), chosen=summary["alpha"], labels=labels)
    return figure


def predictions_figure(rows: pd.DataFrame, target: str) -> Figure:
    figure = new_figure(4.6, 4.2)
    ax = figure.subplots()
    rows = rows.iloc[:: 1 + len(rows) // _MOST_POINTS]
    ax.scatter(rows["truth"], rows["prediction"], s=12, alpha=0.6, linewidths=0)
    ax.axline((rows["truth"].mean(),) * 2, slope=1, color="0.6", linewidth=0.8)
    ax.set(xlabel=plots.literal(target), ylabel="held-out prediction")
    return figure


def intervals_figure(table: pd.DataFrame, level: float) -> Figure:
    figure = new_figure(height=1.2 + 0.22 * min(len(table), _MOST_BARS))
    centre = "debiased" if "debiased" in table else "coefficient"
    if centre == "debiased":
        table = table.nsmallest(_MOST_BARS, "p_value")
    estimate, lower, upper = (table[name] * table["sd"] for name in (centre, "lower", "upper"))
    ax = plots.plot_intervals(estimate, lower, upper, _labels(table), figure.subplots(), max_features=_MOST_BARS)
    if centre == "debiased":  # among thousands of intervals, many exclude zero by chance
        colours = np.where(table["p_holm"] <= 1 - level, "C0", "0.55").tolist()
        for marks in ax.collections:
            marks.set_color(colours)
    ax.set_xlabel(ax.get_xlabel().replace("coefficient", "coefficient per standard deviation"))
    return figure


def stability_figure(table: pd.DataFrame, threshold: float) -> Figure:
    table = table.drop(columns="class", errors="ignore")
    table = table.drop_duplicates([name for name in ("feature", "task") if name in table])
    table = table.nlargest(np.clip((table["frequency"] > 0).sum(), 1, _MOST_BARS), "frequency")
    figure = new_figure(height=1.2 + 0.22 * len(table))
    ax, places = figure.subplots(), np.arange(len(table))
    ax.barh(places, table["frequency"], color=np.where(table["stable"], "C0", "0.7"))
    ax.axvline(threshold, linestyle="--", color="black", linewidth=1)
    ax.set_yticks(places, [plots.literal(label) for label in _labels(table)])
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.4, -0.6), xlabel="share of half-samples that selected it")
    return figure
