"""Fitted models as the records that the toolbox's users expect."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from soslasso.wisc.parameters import Job
from soslasso.wisc.penalty import Setting
from soslasso.wisc.subjects import Subject

if TYPE_CHECKING:
    from soslasso.solvers import PathResult

FORMAT_VERSION = 1
COUNTS = ("nt", "nd", "h", "f")
# Positives, negatives, hits and false alarms.
Counts = tuple[int, int, int, int]


@dataclass(frozen=True)
class Model:
    """One fit. Its lists have an entry per subject; in `counts`, a pair: test, then training."""

    setting: Setting
    holdout: int
    seed: int
    fit: "PathResult"
    margins: list[np.ndarray]
    counts: list[tuple[Counts, Counts]]


def tally(positive: np.ndarray, margins: np.ndarray) -> Counts:
    """Count the outcomes of calling a row positive when its margin is above zero."""
    called = margins > 0
    return (
        int(positive.sum()),
        int((~positive).sum()),
        int(called[positive].sum()),
        int(called[~positive].sum()),
    )


def balanced_error(positives: float, negatives: float, hits: float, false_alarms: float) -> float:
    """The mean of the two classes' error rates, or NaN if one is absent."""
    return (1 - hits / positives + false_alarms / negatives) / 2 if positives and negatives else math.nan


def _weights(subject: Subject, weights: np.ndarray) -> dict[str, Any]:
    selected = weights != 0
    columns = np.flatnonzero(subject.columns)[selected]
    coords = {"orientation": subject.coords["orientation"]} | {
        key: subject.coords[key][columns] if key in subject.coords else np.zeros((0, 0))
        for key in ("ind", "ijk", "xyz")
    }
    return {"Wz": weights, "nz_rows": selected, "nzvox": len(columns), "nvox": len(weights), "coords": coords}


def _scores(test: Counts, train: Counts) -> dict[str, float]:
    scores: dict[str, float] = {}
    for suffix, counts in (("1", test), ("2", train)):
        values = (*counts, balanced_error(*counts))
        scores |= {name + suffix: value for name, value in zip((*COUNTS, "err"), values, strict=True)}
    return scores


def _size(size: tuple[float, ...]) -> Any:
    return size[0] if len(size) == 1 else np.array(size, ndmin=2)


def records_of(job: Job, subjects: list[Subject], models: list[Model]) -> list[dict[str, Any]]:
    """One record per subject per model, with the subject varying fastest."""
    shared = {
        **job.model_dump(include={"finalholdout", "regularization", "target_label", "target_type", "metadata"}),
        **job.model_dump(include={"normalize_data", "normalize_target", "normalize_wrt"}),
        "bias": int(job.bias),
        "data_varname": job.data_varname or "",
        "metadata_varname": job.metadata_varname or "",
        "cvscheme": job.cvscheme,
        "filters": " & ".join("|".join(alternatives) for alternatives in job.filters),
        "format_version": FORMAT_VERSION,
    }
    records = []
    for model in models:
        fit, setting = model.fit, model.setting
        common = {
            "cvholdout": model.holdout,
            "RandomSeed": model.seed,
            **setting.old,
            "shape": setting.geometry.shape,
            "diameter": _size(setting.geometry.diameter),
            "overlap": _size(setting.geometry.overlap),
            "soslasso_alpha": setting.alpha,
            "soslasso_l1_ratio": setting.l1_ratio,
            "iter": int(fit.n_iter[0]),
            "objective": float(fit.objective[0]),
            "gap": float(fit.gap[0]),
            "converged": bool(fit.converged[0]),
        }
        for task, (subject, weights) in enumerate(zip(subjects, fit.task_coef(0), strict=True)):
            stored = subject.record["subject"]
            records.append(
                _weights(subject, weights)
                | {"Yz": model.margins[task], "intercept": float(fit.intercept[0, task])}
                | {"subject": stored if isinstance(stored, str) else stored.item(), "data": subject.file}
                | _scores(*model.counts[task])
                | common
                | shared
            )
    return records
