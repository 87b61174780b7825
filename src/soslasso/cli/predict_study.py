"""`soslasso predict`, for a study's model."""

import sys
from pathlib import Path

from soslasso.cli.console import say
from soslasso.formats.models import load
from soslasso.formats.tsv import write_table
from soslasso.study import StudyModel
from soslasso.study.outputs import result_files
from soslasso.study.result import METRIC_NAMES


def predict_study(model: Path, source: Path, out: Path | None, score: bool) -> None:
    fitted = load(model)
    if not isinstance(fitted, StudyModel):
        raise ValueError(f"{model} is not a study's model, so it predicts a table and not a study file.")
    results = model if model.is_dir() else model.parent
    if out is not None and out.resolve() in [file.resolve() for file in result_files(results)]:
        raise ValueError(f"--out would overwrite {out}, which is one of the study's results. Choose another name.")
    predicted = fitted.predict(source)
    write_table(out or sys.stdout, predicted, "," if out and out.suffix.lower() == ".csv" else "\t")
    for note in predicted.attrs["notes"]:
        say(f"Note: {note}")
    if score and (scores := fitted.score(predicted)):
        say(f"Test {METRIC_NAMES[fitted.metric]}: " + ", ".join(f"{name} {own:.3f}" for name, own in scores.items()))
