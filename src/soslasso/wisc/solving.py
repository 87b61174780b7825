"""Fitting the models of one job."""

import itertools

from soslasso.formats.set_files import read_set_file
from soslasso.losses import class_loss
from soslasso.penalties import L1, L1L2, SOS, Penalty
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.choice import Choice
from soslasso.resampling.driver import Driver, threads_for
from soslasso.resampling.folds import Fold, check_folds
from soslasso.resampling.grids import given_grid
from soslasso.resampling.pieces import Workload
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import GivenFolds
from soslasso.runtime.progress import progress
from soslasso.sets import Sets
from soslasso.wisc.normalizing import normalized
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


def _candidates(job: Job, subjects: list[FilteredSubject], penalties: list[JobPenalty]) -> list[Candidate]:
    layouts = dict.fromkeys(penalty.layout for penalty in penalties)
    sets = {layout: _sets(job, subjects, layout) for layout in layouts}

    def converted(penalty: JobPenalty) -> Penalty:
        if job.regularization == "ridge":
            return L1L2(l1_ratio=0)
        return L1() if penalty.l1_ratio == 1 else SOS(sets[penalty.layout], l1_ratio=penalty.l1_ratio)

    return [Candidate(converted(penalty), given_grid([penalty.alpha])) for penalty in penalties]


def solve_job(
    job: Job, subjects: list[FilteredSubject], penalties: list[JobPenalty], tol: float, n_jobs: int | None
) -> list[SubjectFit]:
    """Fit every model. The subject varies fastest, then the seed, the holdout and the penalty."""
    check_holdouts(job, subjects)
    targets = targets_by_seed(job, subjects)
    labels = [subject.folds[subject.rows] for subject in subjects]
    names = [f"subject {subject.id}" for subject in subjects]
    X = [normalized(subject.X, job) for subject in subjects]
    problem = Problem(X, targets[job.seeds[0]], class_loss(2), task_names=names, fit_intercept=job.bias, tol=tol)
    # Yz covers the training rows too, so every row is predicted.
    folds = [Fold(Fold.holding_out(labels, [holdout]).train, problem.all_rows()) for holdout in job.cvholdout]
    for seed, y in targets.items():
        permuted_names = [f"{name} (RandomSeed {seed})" for name in names] if seed else None
        check_folds(problem.relabelled(y), folds, job.cvholdout, permuted_names)
    work = Workload(problem, _candidates(job, subjects, penalties), GivenFolds(folds), relabel=targets.__getitem__)
    # Fits to the same rows follow one another, and share their normalised columns.
    order = itertools.product(range(len(folds)), job.seeds, range(len(penalties)))
    requests = [(seed, split, Choice(candidate, 0)) for split, seed, candidate in order]
    starts = [0, *itertools.accumulate(problem.n_features)]
    columns = list(itertools.starmap(range, itertools.pairwise(starts)))
    fits_by_penalty: list[list[SubjectFit]] = [[] for _ in penalties]
    with progress("Fitting", len(requests)) as advance, threads_for(work, n_jobs) as executor:
        for (seed, split, choice), model in zip(requests, Driver(executor, advance).fit(requests), strict=True):
            holdout, penalty = job.cvholdout[split], penalties[choice.candidate]
            for task, own in enumerate(columns):
                scores = count_outcomes(targets[seed][task], model.margins[task][:, 0], labels[task] == holdout)
                fit = SubjectFit(penalty, holdout, seed, task, model, own, scores)
                fits_by_penalty[choice.candidate].append(fit)
    return [fit for fits in fits_by_penalty for fit in fits]
