"""Fitted models as the records that the toolbox's users expect."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from soslasso.wisc.parameters import Job
from soslasso.wisc.penalty import JobPenalty
from soslasso.wisc.subjects import FilteredSubject

if TYPE_CHECKING:
    from soslasso.resampling.candidates import Model

FORMAT_VERSION = 2
COUNTS = ("nt", "nd", "h", "f")  # positives, negatives, hits and false alarms
# The toolbox's fields come first, in its order: its users' scripts pick a table's columns by number.
_FIELDS = """
    Wz Yz target_label target_type data data_varname metadata metadata_varname subject cvholdout finalholdout
    regularization lamSOS lamL1 alpha lambda bias normalize_wrt normalize_data normalize_target nz_rows nzvox nvox
    coords nt1 nt2 nd1 nd2 h1 h2 f1 f2 err1 err2 RandomSeed iter
""".split()  # noqa: SIM905
_SIMILARITY_FIELDS = """
    Uz Cz target_label target_type sim_source sim_metric data data_varname metadata metadata_varname subject cvholdout
    finalholdout regularization lambda lambda1 bias normalize_wrt normalize_data normalize_target nz_rows nzvox nvox
    coords err1 err2 RandomSeed iter
""".split()  # noqa: SIM905
_NOTHING = np.zeros((0, 0))


@dataclass(frozen=True)
class SubjectFit:
    """One subject's part of one model. `task` is its place in `data`."""

    penalty: JobPenalty
    holdout: int
    seed: int
    task: int
    model: "Model"
    columns: slice  # the subject's, among the model's coefficients
    scores: dict[str, float]
    target: np.ndarray | None = None  # of a similarity analysis, as it was fitted

    def weights(self) -> np.ndarray:
        """Made on demand, since Hyperband holds many fits that are never saved."""
        return self.model.coef.toarray()[0, self.columns].copy()


def count_outcomes(positive: np.ndarray, margins: np.ndarray, held_out: np.ndarray) -> dict[str, float]:
    """The toolbox's counts and errors, which end in 1 for the test rows and in 2 for the training rows."""
    scores: dict[str, float] = {}
    for suffix, rows in (("1", held_out), ("2", ~held_out)):
        called_for_positives, called_for_negatives = margins[rows & positive] > 0, margins[rows & ~positive] > 0
        hits, false_alarms = int(called_for_positives.sum()), int(called_for_negatives.sum())
        counts = len(called_for_positives), len(called_for_negatives), hits, false_alarms
        scores |= {name + suffix: count for name, count in zip(COUNTS, counts, strict=True)}
        scores["err" + suffix] = balanced_error(*counts)
    return scores


def balanced_error(positives: float, negatives: float, hits: float, false_alarms: float) -> float:
    """The mean of the two classes' error rates, or NaN if one is absent."""
    return (1 - hits / positives + false_alarms / negatives) / 2 if positives and negatives else math.nan


def _places(coords: dict[str, Any], columns: np.ndarray) -> dict[str, Any]:
    places = {key: coords[key][columns] if key in coords else _NOTHING for key in ("ind", "ijk", "xyz")}
    return {"orientation": coords["orientation"]} | places


def _selection(subject: FilteredSubject, selected: np.ndarray) -> dict[str, Any]:
    columns = np.flatnonzero(subject.columns)[selected]
    coords = [_places(coords, columns) for coords in subject.all_coords]
    counts = {"nzvox": len(columns), "nvox": len(selected)}
    return {"nz_rows": selected, "coords": coords if len(coords) > 1 else coords[0]} | counts


def _size(size: float | tuple[float, ...]) -> Any:
    return np.array(size, ndmin=2) if isinstance(size, tuple) else size


def _of_classifier(subject: FilteredSubject, fit: SubjectFit) -> dict[str, Any]:
    weights, penalty = fit.weights(), fit.penalty
    return {
        **_selection(subject, weights != 0),
        "Wz": weights,
        "Yz": fit.model.margins[fit.task][:, 0],
        "intercept": float(fit.model.intercept[fit.task, 0]),
        "soslasso_alpha": penalty.alpha,
        "soslasso_l1_ratio": penalty.l1_ratio,
        "shape": penalty.layout.shape,
        "diameter": _size(penalty.layout.diameter),
        "overlap": _size(penalty.layout.overlap),
    }


def _of_similarity(job: Job, subject: FilteredSubject, fit: SubjectFit) -> dict[str, Any]:
    U = fit.weights().reshape(-1, subject.X.shape[1]).T
    selected = np.count_nonzero(U, axis=1) > 0
    record = {
        **_selection(subject, selected),
        **job.model_dump(include={"sim_source", "sim_metric", "tau", "scale_singular_vectors"}),
        "Uz": U[selected],
        "Cz": fit.model.margins[0],
        "C": fit.target,
        "intercept": fit.model.intercept,
        "rank": U.shape[1],
        "LambdaSeq": job.lambdaseq or "",
        "regularization": job.regularization.replace("l1l2", "L1L2"),
    }
    return record | dict.fromkeys(("Uz", "Cz", "C", "nz_rows", "coords") if job.smallfootprint else (), _NOTHING)


def record_of(job: Job, subject: FilteredSubject, fit: SubjectFit) -> dict[str, Any]:
    """One element of `results`. The `job` names its files as the user did."""
    model, stored_id = fit.model, subject.record["subject"]
    record = {
        **job.model_dump(include={"finalholdout", "regularization", "target_label", "target_type", "metadata"}),
        **job.model_dump(include={"normalize_data", "normalize_target", "normalize_wrt", "cvscheme"}),
        **fit.scores,
        **fit.penalty.old,
        "subject": stored_id if isinstance(stored_id, str) else stored_id.item(),
        "data": job.data[fit.task],
        "data_varname": job.data_varname or "",
        "metadata_varname": job.metadata_varname or "",
        "cvholdout": fit.holdout,
        "RandomSeed": fit.seed,
        "bias": int(job.bias),
        "iter": model.n_iter,
        "converged": model.converged,
        "objective": model.objective,
        "gap": model.gap,
        **(_of_similarity(job, subject, fit) if job.is_similarity else _of_classifier(subject, fit)),
        "filters": " & ".join("|".join(alternatives) for alternatives in job.filters),
        "format_version": FORMAT_VERSION,
    }
    return dict.fromkeys(_SIMILARITY_FIELDS if job.is_similarity else _FIELDS) | record
