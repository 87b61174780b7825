"""What a file of the toolbox holds, in a few lines."""

from collections import defaultdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from soslasso.formats.labels import listing
from soslasso.formats.matlab import as_identifier, by_subject, read_variable
from soslasso.wisc.penalty import count_models, settings_of
from soslasso.wisc.result_files import parse_results, read_stored
from soslasso.wisc.stubs import holds_results, read_jobs
from soslasso.wisc.subjects import labelled

_MOST_LINES = 20
_SETTINGS = ("alpha", "lambda", "lamL2", "diameter", "overlap")


def _first(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return [f"  {line}" for line in lines[:_MOST_LINES]] + [f"  and {rest:,} more"] * (rest > 0)


def _mean(values: list[Any]) -> float:
    known = [value for value in values if isinstance(value, int | float) and np.isfinite(value)]
    return float(np.mean(known)) if known else np.nan


def _results(records: list[dict[str, Any]]) -> list[str]:
    groups = defaultdict(list)
    for record in records:
        values = {key: value for key in _SETTINGS if isinstance(value := record.get(key), int | float)}
        words = [f"{key} {value:.4g}" for key, value in values.items() if value > 0 or (key == "alpha" and value == 0)]
        permuted = as_identifier(record.get("RandomSeed")) not in (None, "0")
        groups[", ".join(words + ["permuted"] * permuted)].append(record)
    lines = [
        f"{setting}: error {_mean([r.get('err1') for r in group]):.3f} in cvholdout, "
        f"{_mean([r.get('err2') for r in group]):.3f} in training; "
        f"{np.mean([r['nz_rows'].sum() for r in group]):,.0f} voxels a subject"
        for setting, group in groups.items()
    ]
    return [f"Results: {len(records):,}. Mean balanced error of each setting:", *_first(lines)]


def _metadata(records: dict[str, dict[str, Any]]) -> list[str]:
    first = next(iter(records.values()))
    targets = [(label, as_identifier(entry.get("type"))) for label, entry in labelled(first, "targets")]
    lines = [
        f"Metadata of subjects {listing(list(records))}. The first has:",
        "  targets: " + ", ".join(f"{label} ({kind})" for label, kind in targets),
        "  filters: " + ", ".join(label for label, _ in labelled(first, "filters")),
        "  orientations: " + ", ".join(label for label, _ in labelled(first, "coords", "orientation")),
    ]
    fittable = any((kind or "category").lower() == "category" for _, kind in targets)
    return lines + ["No target is a category, so no lasso, ridge or soslasso job can use it."] * (not fittable)


def _jobs(path: Path) -> list[str]:
    jobs = read_jobs(path)
    settings = [settings_of(job) for job in jobs]
    n_models = sum(map(count_models, jobs, settings))
    lines = dict.fromkeys(
        f"lamSOS {s.old['lamSOS']:.4g}, lamL1 {s.old['lamL1']:.4g}, lamL2 {s.old['lamL2']:.4g}"
        f" becomes alpha {s.alpha:.4g}, l1_ratio {s.l1_ratio:.4g}"
        for own in settings
        for s in own
    )
    job = jobs[0]
    return [
        f"Jobs: {len(jobs):,}. Models to fit: {n_models:,}.",
        f"The first: {job.regularization} for {job.target_label!r}, on {listing(job.data, 3)}.",
        *_first(list(lines)),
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
