"""A table's report."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soslasso.estimators.debiased import can_debias
from soslasso.formats.labels import listing
from soslasso.losses import get_loss
from soslasso.report import render_page, versions
from soslasso.resampling.choice import CVResult
from soslasso.tabular import pictures
from soslasso.tabular.clinical import clinical_figures
from soslasso.tabular.sentences import TITLES

_MOST_CLASSES_SHOWN, _MOST_NAMES_SHOWN = 20, 50


def _confusion(rows: pd.DataFrame, classes: tuple[str, ...] | None) -> pd.DataFrame | None:
    if not classes or len(classes) > _MOST_CLASSES_SHOWN:
        return None
    counts = pd.crosstab(rows["truth"], rows["prediction"]).reindex(index=classes, columns=classes, fill_value=0)
    return counts.add_prefix("predicted ").reset_index(names="true class")


def _by_set(summary: dict[str, Any]) -> pd.DataFrame:
    rows = [
        (own["set"], f"{len(own['selected']):,} of {own['size']:,}", listing(own["selected"], _MOST_NAMES_SHOWN))
        for own in sorted(summary.get("features_by_set", ()), key=lambda own: -len(own["selected"]))
    ]
    return pd.DataFrame(rows, columns=["set", "selected", "features"])


def render_report(
    summary: dict[str, Any],
    table: pd.DataFrame,
    rows: pd.DataFrame,
    path: Any,
    curve: CVResult | None,
    curve_alphas: Any = None,
    **context: Any,
) -> str:
    """From a fit's summary, its `table` of coefficients and its held-out `rows`."""
    table, settings, metric, figures = table[~table["unpenalized"]], summary["settings"], TITLES[summary["metric"]], {}
    has_tests = can_debias(get_loss(summary["loss"])) and (summary["classes"] or rows["truth"].nunique() > 2)
    tasks = [(task, scores["test_score"]) for task, scores in summary.get("tasks", {}).items()]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the tables show the names that the plots' font lacks
        warnings.filterwarnings("ignore", "Attempting to set identical")  # the path of an empty model
        if path is not None and np.ptp(path.alphas) > 0 and "genome" not in summary:
            figures["path"] = pictures.path_figure(path, table, summary["alpha"])
        alphas = getattr(path, "alphas", None) if curve_alphas is None else curve_alphas
        if curve is not None and alphas is not None and np.ptp(alphas) > 0:
            figures["tuning"] = pictures.tuning_figure(alphas, curve, summary)
        if "genome" in summary:
            figures["genome"] = pictures.genome_figure(table, summary["genome"])
        figures |= clinical_figures(rows.head(summary["n_rows"]), summary)
        if summary["kind"] in ("regression", "counts"):
            figures["predictions"] = pictures.predictions_figure(rows.head(summary["n_rows"]), summary["target"])
        if "lower" in table and len(bounded := table[np.isfinite(table["lower"])]):
            figures["intervals"] = pictures.intervals_figure(bounded, settings["level"])
        if "stability" in summary:
            figures["stability"] = pictures.stability_figure(table, summary["stability"]["threshold"])
        return render_page(
            "soslasso.tabular",
            "report.html",
            title=f"What predicts {summary['target']} ({Path(summary['table']).name})",
            summary=summary,
            settings=settings,
            metric=metric,
            can_debias=has_tests
            and not (summary["groups"] or settings["task"] or settings["weights"] or "genome" in summary),
            tests=table.nsmallest(25, "p_value") if "debiasing" in summary else None,
            figures=figures,
            confusion=_confusion(rows, summary["classes"]),
            shares=pd.DataFrame(summary.get("calibration", ())),
            by_set=_by_set(summary),
            tasks=pd.DataFrame(tasks, columns=["task", metric]),
            versions=versions("scikit-learn", "pandas"),
            **context,
        )
