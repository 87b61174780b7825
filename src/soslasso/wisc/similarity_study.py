"""A growl, growl2 or L1L2 job's target and penalty, as a study states them."""

from pathlib import Path
from typing import Any

import numpy as np

from soslasso.wisc.parameters import Job
from soslasso.wisc.penalty import penalties_of
from soslasso.wisc.subjects import FilteredSubject
from soslasso.wisc.targets import embedding_size

_MOST_SPREADS = 10


def _study_embeds_alike(job: Job, subjects: list[FilteredSubject]) -> bool:
    """A study embeds the items that it uses, all scaled, and moves them by permutations of its own."""
    used = np.unique(np.concatenate([subject.target.items[subject.rows] for subject in subjects]))
    is_whole = len(used) == len(subjects[0].target.stored) and not job.filterstoapplybeforeembedding
    return bool(embedding_size(job)) and is_whole and job.scale_singular_vectors and not job.permutationtest


def target_keys(
    job: Job, subjects: list[FilteredSubject], files: Path, files_name: str, notes: list[str]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The study's keys, and each subject's columns. Any matrix goes into `files`, which will be `files_name`."""
    first = subjects[0].target
    is_shared = all(np.array_equal(subject.target.stored, first.stored, equal_nan=True) for subject in subjects)
    columns: list[dict[str, Any]] = [{"item": subject.target.items + 1} for subject in subjects]
    if is_shared and _study_embeds_alike(job, subjects):
        np.save(files / "similarity.npy", first.stored)
        size = {"rank": 1} if job.tau == 1 else embedding_size(job)
        return {"items": "item", "similarity": {"file": f"{files_name}/similarity.npy", **size}}, columns
    ranks = {subject.target.values.shape[1] for subject in subjects}
    if len(ranks) > 1:
        raise ValueError(f"The subjects' targets have {sorted(ranks)} columns, but a study needs one number for all.")
    names = [f"c{number + 1}" for number in range(ranks.pop())]
    for own, subject in zip(columns, subjects, strict=True):
        own |= dict(zip(names, subject.target.values.T, strict=True))
    if embedding_size(job):
        notes.append("The samples hold the job's embedding of the similarities, which are not embedded again.")
    keys: dict[str, Any] = {"target": names} if len(names) > 1 else {"target": names[0], "kind": "numbers"}
    return keys | ({"items": "item"} if is_shared and not job.permutationtest else {}), columns


def _training_rows(jobs: list[Job], subjects: list[FilteredSubject]) -> float:
    """The mean number in the old fits, whose loss was a sum over them."""
    held = {(job.finalholdout, holdout) for job in jobs for holdout in job.cvholdout}
    return float(np.mean([(~np.isin(s.folds[s.rows], pair)).sum() for s in subjects for pair in sorted(held)]))


def model_keys(jobs: list[Job], subjects: list[FilteredSubject]) -> tuple[dict[str, Any], dict[str, Any], str | None]:
    """The penalty; its old values, converted; and any reason why those cannot be kept."""
    job, olds = jobs[0], [penalty.old for each in jobs for penalty in penalties_of(each)]
    model = {"penalty": "growl", "sequence": job.sequence}
    if job.sequence == "constant":
        model = {"penalty": "group" if subjects[0].target.values.shape[1] > 1 else "lasso"}
    n_rows = _training_rows(jobs, subjects)
    values = {"alphas": sorted({float(f"{old['lambda'] / n_rows:.6g}") for old in olds})}
    if job.sequence in ("linear", "inf"):
        values["spread"] = sorted({float(f"{old['lambda1'] / old['lambda']:.6g}") for old in olds if old["lambda"]})
    if job.normalize_target not in ("none", "center"):
        return model, values, "a study does not scale its target"
    too_many = len(values.get("spread", ())) > _MOST_SPREADS
    return model, values, "they give too many spreads to cross with the alphas" if too_many else None
