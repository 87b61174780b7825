"""Fitting a growl, growl2 or L1L2 job, whose subjects share nothing."""

import itertools
import math
from typing import Any

import numpy as np

from soslasso.penalties import OWL
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.choice import Choice
from soslasso.resampling.driver import Driver, threads_for
from soslasso.resampling.executors.base import Advance
from soslasso.resampling.folds import Fold, check_folds
from soslasso.resampling.grids import given_grid
from soslasso.resampling.pieces import Workload
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import GivenFolds
from soslasso.runtime.arrays import Floats
from soslasso.wisc.normalizing import normalized, normalized_target
from soslasso.wisc.parameters import Job
from soslasso.wisc.penalty import JobPenalty
from soslasso.wisc.results import SubjectFit
from soslasso.wisc.subjects import FilteredSubject


def rank_weights(job: Job, penalty: JobPenalty, n_voxels: int) -> Floats:
    """The toolbox's weights, which go with a loss that is summed over the rows."""
    common, extra = penalty.old["lambda"], penalty.old["lambda1"]
    if job.sequence == "constant":
        return np.full(n_voxels, common)
    shape = OWL(job.sequence, spread=1).sequence_for(n_voxels)
    return common * shape if job.sequence == "exponential" else common + extra * (shape - 1)


def _relative_error(C: Floats, predicted: Floats) -> float:
    size = np.linalg.norm(C)
    return float(np.linalg.norm(C - predicted) / size) if size else math.nan


def fit_subject(
    job: Job, subject: FilteredSubject, task: int, targets: dict[int, Floats], penalties: list[JobPenalty],
    tol: float, n_jobs: int | None, advance: Advance,
) -> np.ndarray:  # fmt: skip
    """Its fits, as penalties x holdouts x seeds. `targets` has those of each seed."""
    labels, name = subject.folds[subject.rows], f"subject {subject.id}"
    X = normalized(subject.X, job)
    problem = Problem([X], [targets[job.seeds[0]]], task_names=[name], fit_intercept=job.bias, tol=tol)
    # Cz covers the training rows too, so every row is predicted.
    folds = [Fold(Fold.holding_out([labels], [holdout]).train, problem.all_rows()) for holdout in job.cvholdout]
    check_folds(problem, folds, job.cvholdout)
    splits = range(len(folds))
    scaled: dict[Any, Floats] = {
        (seed, split): normalized_target(C, labels != job.cvholdout[split], job)
        for seed, C in targets.items()
        for split in splits
    }
    candidates = []
    for penalty in penalties:
        weights = rank_weights(job, penalty, subject.X.shape[1])
        owl = OWL(weights / weights[0])
        candidates += [Candidate(owl, given_grid([weights[0] / len(fold.train[0])])) for fold in folds]
    work = Workload(problem, candidates, GivenFolds(folds), relabel=lambda labelling: [scaled[labelling]])
    order = list(itertools.product(splits, range(len(job.seeds)), range(len(penalties))))
    requests = [((job.seeds[seed], split), split, Choice(at * len(folds) + split, 0)) for split, seed, at in order]
    fits = np.empty((len(penalties), len(folds), len(job.seeds)), object)
    with threads_for(work, n_jobs) as executor:
        for (split, seed, at), model in zip(order, Driver(executor, advance).fit(requests), strict=True):
            holdout, C, predicted = job.cvholdout[split], scaled[job.seeds[seed], split], model.margins[0]
            parts = {"err1": labels == holdout, "err2": labels != holdout}
            scores = {key: _relative_error(C[rows], predicted[rows]) for key, rows in parts.items()}
            fit = SubjectFit(penalties[at], holdout, job.seeds[seed], task, model, slice(None), scores, C)
            fits[at, split, seed] = fit
    return fits
