"""What a table's fit found, in words and in files."""

import json
import math
import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from soslasso.formats.atomic import SUMMARY, atomic_folder
from soslasso.formats.labels import listing
from soslasso.formats.models import MODEL_FILE, save
from soslasso.formats.tsv import write_table
from soslasso.tabular.fitting import Curve
from soslasso.tabular.folder import SUMMARY_FORMAT, SUMMARY_VERSION, check_output, fit_files
from soslasso.tabular.model import TableModel
from soslasso.tabular.scores import TITLES

_ROWS_PRINTED = 25


def _json_ready(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_ready(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _printable(text: str) -> str:
    """Users' text, without the control codes that a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


@dataclass(frozen=True, eq=False, repr=False)
class TableFit:
    """The result of `fit_table`. Printing it gives what `soslasso fit` prints.

    Attributes
    ----------
    model : TableModel
    coefficients : DataFrame
        Every feature's `coefficient` in the table's own units, and per standard deviation (`standardized`).
    predictions : DataFrame
        Each row's prediction from a model that was neither tuned nor fitted on it.
    summary : dict
        The contents of `summary.json`.
    path : PathResult or None
        The coefficients at every alpha, for methods that have one.
    """

    model: TableModel
    coefficients: pd.DataFrame
    predictions: pd.DataFrame
    summary: dict[str, Any]
    path: Any = None
    curve: Curve | None = None

    @property
    def test_score(self) -> float:
        """R², balanced accuracy or the share of deviance explained, on rows that tuning never saw."""
        return self.summary["test_score"]

    @property
    def selected(self) -> pd.DataFrame:
        """The rows of `coefficients` that are not zero, the strongest first."""
        chosen = self.coefficients[self.coefficients["coefficient"] != 0]
        return chosen.sort_values("standardized", key=abs, ascending=False, kind="stable")

    @property
    def is_sparse(self) -> bool:
        """Whether the method sets coefficients to zero, so that "selected" means something."""
        return self.summary["settings"]["penalty"] not in ("ridge", "least-squares", "bayesian")

    def brief(self) -> pd.DataFrame:
        """`selected`, with only the columns that are read at a glance."""
        debiasing = ["debiased", "lower", "upper", "p_value", "p_bh"] if "debiasing" in self.summary else []
        return self.selected.drop(columns=["sd", "standard_error", "stable", *debiasing], errors="ignore")

    def sentences(self) -> dict[str, str]:
        """The findings in words, by topic."""
        summary, settings = self.summary, self.summary["settings"]
        kind = {"counts": "Poisson regression"}.get(summary["kind"], summary["kind"].capitalize())
        size = f"{summary['n_rows']:,} rows, {summary['n_features']:,} features"
        text = {"data": f"{kind}, {summary['reason']}: {size}."}
        if classes := summary["classes"]:
            two = f" Positive coefficients favour {classes[1]!r} over {classes[0]!r}."
            text["data"] += two if len(classes) == 2 else f" The classes are {listing(classes)}."
        values = [f"{name} = {summary[name]:.4g}" for name in ("alpha", "l1_ratio") if summary[name] is not None]
        tuning = f" (tuned, by the {settings['rule']} rule)" if summary["tuned"] else ""
        text["method"] = f"Method: {', '.join([summary['method'], *values])}{tuning}."
        scores = ", ".join(f"{TITLES[name]} {value:.3g}" for name, value in summary["test_scores"].items())
        repeats = f", {settings['repeats']} times" if settings["repeats"] > 1 else ""
        design = f"{'nested ' * summary['tuned']}{summary['n_folds']}-fold cross-validation{repeats}"
        text["score"] = f"Held-out {scores} ({design}; not used for tuning)."
        if summary.get("active_sets"):
            text["sets"] = f"Active sets: {listing(summary['active_sets'], 15)}."
        if stability := summary.get("stability"):
            text["stability"] = (
                f"Stable {'sets' if 'sets' in stability else 'features'}, with at most "
                f"{stability['expected_false_selections']:.2g} expected to be false: "
                f"{listing(stability.get('sets', stability['selected']), 30) or 'none'}."
            )
        if debiasing := summary.get("debiasing"):
            holm, bh = (listing(debiasing[name], 30) or "none" for name in ("selected_holm", "selected_bh"))
            text["debiasing"] = (
                f"Significant at {1 - settings['level']:.3g} by the debiased lasso, "
                f"with Holm's adjustment: {holm}. With Benjamini-Hochberg's: {bh}."
            )
        return text

    def __repr__(self) -> str:
        text, selected = self.sentences(), self.brief()
        lines = [text.pop("data"), *self.summary["notes"], text.pop("method"), ""]
        count = f"{len(self.summary['selected']):,} of {self.summary['n_features']:,}"
        lines.append(f"Selected {count} features." if self.is_sparse else "This method keeps every feature.")
        if len(selected):
            shown = selected.head(_ROWS_PRINTED)
            lines.append(shown.to_string(index=False, float_format="{:.4g}".format, na_rep=""))
        if len(selected) > _ROWS_PRINTED:
            lines.append(f"... and {len(selected) - _ROWS_PRINTED:,} smaller coefficients.")
        return _printable("\n".join([*lines, "", *text.values()]))

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables, the summary, the model and the report: all of them, or none.

        The folder must be new or empty, or hold only an earlier fit's files, which are replaced.
        """
        from soslasso.tabular.page import render_report

        summary = {"format": SUMMARY_FORMAT, "version": SUMMARY_VERSION} | _json_ready(self.summary)
        check_output(folder)
        with atomic_folder(folder, fit_files(folder)) as partial:
            write_table(partial / "coefficients.tsv", self.coefficients)
            write_table(partial / "predictions.tsv", self.predictions)
            (partial / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
            save(self.model, partial / MODEL_FILE)
            (partial / "report.html").write_text(render_report(self), encoding="utf-8", errors="replace")
