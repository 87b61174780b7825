"""A table's fit, and its files."""

import json
import math
import os
from typing import Any

import numpy as np

import soslasso
from soslasso.formats.atomic import SUMMARY, atomic_folder
from soslasso.formats.models import MODEL_FILE, save
from soslasso.formats.tsv import write_table
from soslasso.tabular.findings import Findings
from soslasso.tabular.folder import SUMMARY_FORMAT, SUMMARY_VERSION, check_output, fit_files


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


class TableFit(Findings):
    """The result of `fit_table`. Printing it gives what `soslasso fit` prints.

    Attributes
    ----------
    model : TableModel
    coefficients : DataFrame
        Every feature's `coefficient` in the table's own units, and per standard deviation (`standardized`).
    intercepts : DataFrame
        The `intercept` of each task and class.
    predictions : DataFrame
        Each row's prediction from a model that was neither tuned nor fitted on it.
    summary : dict
        The contents of `summary.json`.
    path : PathResult or None
        The coefficients at every alpha, for methods that have one.
    """

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables, the summary, the model and the report: all of them, or none.

        The folder must be new or empty, or hold only an earlier fit's files, which are replaced.
        """
        from soslasso.tabular.page import render_report  # matplotlib is slow to import

        summary = {"format": SUMMARY_FORMAT, "version": SUMMARY_VERSION, "soslasso_version": soslasso.__version__}
        summary |= _json_ready(self.summary)
        check_output(folder)
        with atomic_folder(folder, fit_files(folder)) as partial:
            write_table(partial / "coefficients.tsv", self.coefficients)
            write_table(partial / "intercepts.tsv", self.intercepts)
            write_table(partial / "predictions.tsv", self.predictions)
            (partial / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
            save(self.model, partial / MODEL_FILE)
            (partial / "report.html").write_text(render_report(self), encoding="utf-8", errors="replace")
