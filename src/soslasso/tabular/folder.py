"""The folder that a table's fit writes."""

import json
import os
from pathlib import Path

from soslasso.formats.atomic import check_folder
from soslasso.formats.models import MODEL_FILE

SUMMARY_FORMAT, SUMMARY_VERSION = "soslasso fit", 1
_FILES = ("coefficients.tsv", "predictions.tsv", "summary.json", MODEL_FILE, "report.html")


def fit_files(folder: str | os.PathLike[str]) -> tuple[str, ...]:
    """The names of a fit's files, if a fit wrote this folder. Only another fit may replace them."""
    try:
        ours = json.loads((Path(folder) / "summary.json").read_bytes())["format"] == SUMMARY_FORMAT
    except (OSError, ValueError, LookupError, TypeError):
        ours = False
    return _FILES if ours else ()


def check_output(folder: str | os.PathLike[str]) -> None:
    check_folder(folder, fit_files(folder))
