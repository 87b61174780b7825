"""A table's report."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from soslasso.report import render_page, versions
from soslasso.tabular import pictures
from soslasso.tabular.findings import TITLES, Findings

_MOST_CLASSES_SHOWN = 20


def _confusion(fit: Findings) -> pd.DataFrame | None:
    classes, rows = fit.summary["classes"], fit.predictions
    if not classes or len(classes) > _MOST_CLASSES_SHOWN:
        return None
    counts = pd.crosstab(rows["truth"], rows["prediction"]).reindex(index=classes, columns=classes, fill_value=0)
    return counts.add_prefix("predicted ").reset_index(names="true class")


def _can_debias(fit: Findings) -> bool:
    summary, settings = fit.summary, fit.summary["settings"]
    has_amounts = summary["kind"] == "regression" and fit.predictions["truth"].nunique() > 2
    return has_amounts and not (summary["groups"] or settings["task"] or settings["weights"])


def render_report(fit: Findings) -> str:
    summary, table = fit.summary, fit.candidates
    drawn = {
        "path": fit.path is not None and np.ptp(fit.path.alphas) > 0 and pictures.path_figure,
        "tuning": fit.curve is not None and np.ptp(fit.curve.alphas) > 0 and pictures.tuning_figure,
        "predictions": not summary["classes"] and pictures.predictions_figure,
        "intervals": "lower" in table and np.isfinite(table["lower"]).any() and pictures.intervals_figure,
        "stability": "stability" in summary and pictures.stability_figure,
    }
    tasks = [(task, scores["test_score"]) for task, scores in summary.get("tasks", {}).items()]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the tables show the names that the plots' font lacks
        warnings.filterwarnings("ignore", "Attempting to set identical")  # the path of an empty model
        return render_page(
            "soslasso.tabular",
            "report.html",
            title=f"What predicts {summary['target']} ({Path(summary['table']).name})",
            summary=summary,
            settings=summary["settings"],
            text=fit.sentences(),
            metric=TITLES[summary["metric"]],
            selected=fit.brief(),
            covariates=fit.brief(covariates=True),
            intercepts=fit.intercepts,
            can_debias=_can_debias(fit),
            is_sparse=fit.is_sparse,
            tests=table.nsmallest(25, "p_value") if "debiasing" in summary else None,
            figures={name: draw(fit) for name, draw in drawn.items() if draw},
            confusion=_confusion(fit),
            shares=pd.DataFrame(summary.get("calibration", ())),
            tasks=pd.DataFrame(tasks, columns=["task", TITLES[summary["metric"]]]),
            versions=versions("scikit-learn", "pandas"),
        )
