"""Fitting the models of one job."""

import functools
import itertools
from typing import Any

import numpy as np

from soslasso.formats.set_files import read_set_file
from soslasso.penalties import L1, L1L2, SOS
from soslasso.sets import Sets
from soslasso.tuning import Fold, Problem, check_folds, parallel_map
from soslasso.wisc.normalizing import normalize
from soslasso.wisc.parameters import Job
from soslasso.wisc.penalty import JobPenalty, SetLayout
from soslasso.wisc.results import SubjectFit, count_outcomes
from soslasso.wisc.subjects import FilteredSubject, check_holdouts, targets_by_seed


def _sets(job: Job, subjects: list[FilteredSubject], layout: SetLayout) -> Sets | None:
    if layout.shape == "unitary":
        return None
    if layout.shape == "sosgroups":
        return read_set_file(job.sosgroups[0], [subject.X.shape[1] for subject in subjects])
    xyz = [subject.coords["xyz"][subject.columns] for subject in subjects]
    diameter, overlap = (size[0] if len(size) == 1 else size for size in (layout.diameter, layout.overlap))
    return Sets.from_coordinates(xyz, diameter, overlap, layout.shape)


def _penalty(job: Job, penalty: JobPenalty, sets: Sets | None) -> Any:
    if job.regularization == "ridge":
        return L1L2(l1_ratio=0)
    return L1() if penalty.l1_ratio == 1 else SOS(sets, l1_ratio=penalty.l1_ratio)


def solve_job(
    job: Job, subjects: list[FilteredSubject], penalties: list[JobPenalty], tol: float, n_jobs: int | None
) -> list[SubjectFit]:
    """Fit every model. The subject varies fastest, then the seed, the holdout and the penalty."""
    check_holdouts(job, subjects)
    sets = {layout: _sets(job, subjects, layout) for layout in dict.fromkeys(p.layout for p in penalties)}
    labels = [subject.folds[subject.rows] for subject in subjects]
    folds = {number: Fold.holding_out(labels, [number]) for number in job.cvholdout}
    targets = targets_by_seed(job, subjects)
    for seed, y in targets.items():
        names = [f"subject {subject.id}" + f" (RandomSeed {seed})" * bool(seed) for subject in subjects]
        check_folds(Problem([s.X for s in subjects], y, "logistic"), list(folds.values()), list(folds), names)

    @functools.lru_cache(maxsize=2)
    def normalized(holdout: int) -> list[np.ndarray]:
        everywhere = job.normalize_wrt == "all_examples"
        return [
            normalize(subject.X, job.normalize_data, np.arange(len(subject.X)) if everywhere else train)
            for subject, train in zip(subjects, folds[holdout].train, strict=True)
        ]

    def fit(request: tuple[int, int, int]) -> list[SubjectFit]:
        holdout, seed, candidate = request
        X, y, penalty = normalized(holdout), targets[seed], penalties[candidate]
        problem = Problem(X, y, "logistic", fit_intercept=job.bias, tol=tol)
        own = _penalty(job, penalty, sets[penalty.layout])
        model = problem.path(own, folds[holdout].train, alphas=[penalty.alpha], warn=False)
        fits = []
        for task, margins in enumerate(model.predict(X)):
            scores = count_outcomes(y[task], margins[:, 0], labels[task] == holdout)
            fits.append(SubjectFit(penalty, holdout, seed, task, model, margins[:, 0], scores))
        return fits

    requests = list(itertools.product(folds, targets, range(len(penalties))))
    fitted = dict(zip(requests, parallel_map(fit, requests, n_jobs), strict=True))
    return [fit for request in sorted(requests, key=lambda request: request[2]) for fit in fitted[request]]
