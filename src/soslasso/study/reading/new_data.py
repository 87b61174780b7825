"""New sessions or people, read as a study read its own."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from soslasso.study.reading.columns import read_column
from soslasso.study.reading.files import naming, subject_files
from soslasso.study.reading.labels import merged_classes
from soslasso.study.reading.recordings import read_subjects
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.tables import read_with_points
from soslasso.study.schema import StudyFile, listed, parse_settings, read_keys
from soslasso.study.schema.inputs import InputKeys

# These make the features what the model expects, so they are the study's whatever the new file says.
_FIXED = ("covariates", "within_runs")
_ROW_KEYS = ("runs", "blocks", "average", "include")


def _cohort_keys(saved: Mapping[str, Any], table: Path) -> tuple[dict[str, Any], Path]:
    """The study's one entry, with another table. Its paths are taken to lie beside that table as they did."""
    entries = saved.get("subjects", [])
    paths = [path for entry in entries for key in ("images", "left", "right") for path in entry.get(key, ())]
    if len(entries) != 1 or len(entries[0]["id"]) != 1 or "{" not in "".join(paths).replace("{subject}", ""):
        raise ValueError(
            f"{table} is not a study file. Only a cohort whose table fills its images' paths can be given as a table. "
            "Write a .toml file whose [[subjects]] or [bids] lists the new data."
        )
    table, old = table.absolute(), Path(entries[0]["samples"])
    folder = table.parent
    if table.parent.parts[len(table.parent.parts) - len(old.parent.parts) :] == old.parent.parts:
        folder = table.parents[len(old.parent.parts)]
    shared = {key: saved[key] for key in ("tables", "mesh") if key in saved}
    return shared | {"subjects": [entries[0] | {"samples": str(table)}]}, folder


def _new_settings(saved: Mapping[str, Any], source: Any) -> tuple[StudyFile, Path]:
    if isinstance(source, Mapping):
        given, folder = dict(source), Path.cwd()
    elif Path(source).suffix.lower() == ".toml":
        given, folder = read_keys(Path(source)), Path(source).absolute().parent
    else:
        given, folder = _cohort_keys(saved, Path(source))
    # A copy of the whole study file will do, so the keys about fitting are passed over. Unknown ones are not.
    keys = {
        key: value
        for key, value in given.items()
        if key not in {*StudyFile.model_fields} - {*InputKeys.model_fields, *_ROW_KEYS}
    }
    keys.pop("maps", None)
    is_raw = "bids" in keys or any("events" in entry for entry in listed(keys.get("subjects", [])))
    inherited = ["mesh", *["runs"] * ("within_runs" in saved), *["glm"] * is_raw]
    inherited += ["blocks"] * (is_raw and saved.get("glm", {}).get("estimates") == "block")
    keys = {key: saved[key] for key in inherited if key in saved} | keys | {key: saved.get(key) for key in _FIXED}
    target = (
        {"target": saved["target"], "classes": saved.get("classes")} if isinstance(saved.get("target"), str) else {}
    )
    settings = parse_settings(keys | (target or {"target": "unknown"}), "The new data")
    # Events list more than trials, so where they have the target, it picks the same ones as in the study.
    events = subject_files(settings, folder)[0].events if target and is_raw else None
    if not (events and saved["target"] in read_with_points(events[0], settings.tables)):
        settings = settings.model_copy(update={"target": None, "classes": None})
    return settings, folder


def read_new_data(
    saved: Mapping[str, Any], source: str | os.PathLike[str] | Mapping[str, Any]
) -> tuple[StudyFile, list[Subject]]:
    """`saved` has the study's keys. A subject's labels include the "truth" if its tables have the target."""
    settings, folder = _new_settings(saved, source)
    subjects, column = read_subjects(settings, folder), saved.get("target")
    for subject in subjects:
        with naming(subject.id):
            if isinstance(column, str) and all(column in table for table in subject.tables):
                truth, classes = read_column(subject.tables, subject.files, column), saved.get("classes", [])
                is_merged = isinstance(classes, dict)
                subject.labels["truth"] = (
                    merged_classes(truth, classes, settings.tables.keep_case) if is_merged else truth
                )
            subject.select(np.where(subject.in_use, 0.0, np.nan), False, settings, fitting=False)
            subject.fold = np.zeros(len(subject.y), np.int64)
    return settings, subjects
