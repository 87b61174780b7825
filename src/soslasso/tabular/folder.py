"""The folder that a table's fit writes."""

import json
import os
from pathlib import Path
from typing import Any

import soslasso
from soslasso.formats.atomic import SUMMARY, check_folder, read_summary
from soslasso.formats.models import MODEL_FILE
from soslasso.tabular.effects import FREQUENCY_FILE, SCORE_FILE

SUMMARY_FORMAT, SUMMARY_VERSION = "soslasso fit", 1
_FILES = ("coefficients.tsv", "predictions.tsv", SUMMARY, MODEL_FILE, "report.html")


def fit_files(folder: str | os.PathLike[str]) -> tuple[str, ...]:
    """The names of a fit's files, if a fit wrote this folder. Only another fit may replace them."""
    summary = read_summary(folder)
    if summary.get("format") != SUMMARY_FORMAT:
        return ()
    if "genome" in summary:
        return (*_FILES, "intercepts.tsv", SCORE_FILE, FREQUENCY_FILE)
    # Release 0.1.0, which did not sign its summary, wrote no intercepts: such a file there is the user's.
    return (*_FILES, "intercepts.tsv") if "soslasso_version" in summary else _FILES


def check_output(folder: str | os.PathLike[str]) -> tuple[str, ...]:
    """Refuse a folder that holds anything but the `fit_files`, which are returned."""
    check_folder(folder, replaced := fit_files(folder))
    return replaced


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    signed = {"format": SUMMARY_FORMAT, "version": SUMMARY_VERSION, "soslasso_version": soslasso.__version__} | summary
    text = json.dumps(signed, default=lambda value: value.item() if hasattr(value, "item") else os.fspath(value))
    finite = json.loads(text, parse_constant=lambda _: None)  # JSON has no NaN
    (folder / SUMMARY).write_text(json.dumps(finite, indent=2) + "\n", encoding="utf-8")
