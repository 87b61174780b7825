"""What a file of the toolbox holds, in a few lines."""

from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from soslasso.formats.labels import listing
from soslasso.formats.matlab import as_identifier, by_subject, read_variable
from soslasso.wisc.metadata import labelled
from soslasso.wisc.parameters import Job
from soslasso.wisc.penalty import JobPenalty, count_models, penalties_of
from soslasso.wisc.result_files import parse_results, read_stored
from soslasso.wisc.stubs import holds_results, read_jobs

_MOST_LINES = 20
_SETTINGS = ("alpha", "lambda", "lambda1", "lamL2", "diameter", "overlap")


def _first(lines: list[str]) -> list[str]:
    if len(lines) > _MOST_LINES:
        lines = [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES:,} more"]
    return [f"  {line}" for line in lines]


def _mean(values: list[Any]) -> float:
    known = [value for value in values if isinstance(value, int | float) and np.isfinite(value)]
    return float(np.mean(known)) if known else np.nan


def _n_voxels(record: dict[str, Any]) -> Any:
    return record["nzvox"] if "Uz" in record else int(record["nz_rows"].sum())


def _results(records: list[dict[str, Any]]) -> list[str]:
    groups = defaultdict(list)
    for record in records:
        values = {key: value for key in _SETTINGS if isinstance(value := record.get(key), int | float)}
        words = [f"{key} {value:.4g}" for key, value in values.items() if value > 0 or (key == "alpha" and value == 0)]
        if as_identifier(record.get("RandomSeed")) not in (None, "0"):
            words.append("permuted")
        groups[", ".join(words)].append(record)
    lines = [
        f"{setting}: error {_mean([r.get('err1') for r in group]):.3f} in cvholdout, "
        f"{_mean([r.get('err2') for r in group]):.3f} in training; "
        f"{_mean([_n_voxels(r) for r in group]):,.0f} voxels a subject"
        for setting, group in groups.items()
    ]
    error = "relative" if "Uz" in records[0] else "balanced"
    return [f"Results: {len(records):,}. Mean {error} error of each setting:", *_first(lines)]


def _rows_in_fold_zero(records: dict[str, dict[str, Any]]) -> list[str]:
    lines = []
    for subject, record in records.items():
        cvind = record.get("cvind")
        if not isinstance(cvind, np.ndarray) or cvind.dtype == object or cvind.ndim != 2:
            continue
        schemes = cvind if len(cvind) == 1 else cvind.T
        for scheme, count in enumerate((schemes == 0).sum(axis=1), start=1):
            if count:
                lines.append(f"subject {subject}, cvscheme {scheme}: finalholdout 0 drops {count} rows with cvind 0")
    return lines


def _metadata(records: dict[str, dict[str, Any]]) -> list[str]:
    first = next(iter(records.values()))
    targets = [(label, as_identifier(entry.get("type"))) for label, entry in labelled(first, "targets")]
    lines = [
        f"Metadata of subjects {listing(list(records))}. The first has:",
        "  targets: " + ", ".join(f"{label} ({kind})" for label, kind in targets),
        "  filters: " + ", ".join(label for label, _ in labelled(first, "filters")),
        "  orientations: " + ", ".join(label for label, _ in labelled(first, "coords", "orientation")),
    ]
    if not any((kind or "category").lower() == "category" for _, kind in targets):
        lines.append("No target is a category, so only growl, growl2 and L1L2 jobs can use it.")
    return lines + _first(_rows_in_fold_zero(records))


def _setting(job: Job, penalty: JobPenalty) -> str:
    if job.is_similarity:
        old = ", ".join(f"{key} {value:.4g}" for key, value in penalty.old.items() if np.isfinite(value))
        return f"{old}, in the {job.sequence} sequence"
    old = ", ".join(f"{key} {penalty.old[key]:.4g}" for key in ("lamSOS", "lamL1", "lamL2"))
    return f"{old} becomes alpha {penalty.alpha:.4g}, l1_ratio {penalty.l1_ratio:.4g}"


def _jobs(path: Path) -> list[str]:
    jobs = read_jobs(path)
    n_models, conversions = 0, []
    for job in jobs:
        penalties = penalties_of(job)
        n_models += count_models(job, len(penalties))
        conversions += [_setting(job, penalty) for penalty in penalties]
    first = jobs[0]
    return [
        f"Jobs: {len(jobs):,}. Models to fit: {n_models:,}.",
        f"The first: {first.regularization} for {first.target_label!r}, on {listing(first.data, 3)}, "
        f"without the rows whose cvind is {first.finalholdout}.",
        *_first(list(dict.fromkeys(conversions))),
    ]


def describe(path: str | PathLike[str]) -> str:
    """Summarise a WISC_MVPA job, stub, metadata file or results file."""
    path = Path(path)
    is_matlab = path.suffix.lower() == ".mat"
    stored = read_variable(path) if is_matlab else read_stored(path)
    if holds_results(stored):
        lines = _results(parse_results(stored, path))
    elif not is_matlab:
        lines = _jobs(path)
    elif isinstance(stored, list) and stored and "targets" in stored[0]:
        lines = _metadata(by_subject(stored, str(path)))
    else:
        raise ValueError(f"{path} holds neither metadata nor results.")
    return "\n".join(lines)
