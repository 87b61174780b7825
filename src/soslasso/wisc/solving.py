"""Fitting the models of one job, and choosing those that are saved."""

import itertools

import numpy as np

from soslasso.formats.set_files import read_set_file
from soslasso.losses import class_loss
from soslasso.penalties import L1, L1L2, SOS, Penalty
from soslasso.resampling.candidates import Candidate
from soslasso.resampling.choice import Choice, choose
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
from soslasso.wisc.penalty import JobPenalty, SetLayout, count_models
from soslasso.wisc.results import SubjectFit, count_outcomes
from soslasso.wisc.similarity import fit_subject
from soslasso.wisc.subjects import FilteredSubject, check_holdouts, targets_by_seed


def _sets(job: Job, subjects: list[FilteredSubject], layout: SetLayout) -> Sets | None:
    if layout.shape == "unitary":
        return None
    if layout.shape == "sosgroups":
        return read_set_file(job.sosgroups[0], [subject.X.shape[1] for subject in subjects])
    xyz = [subject.coords["xyz"][subject.columns] for subject in subjects]
    return Sets.from_coordinates(xyz, layout.diameter, layout.overlap, layout.shape)


def _candidates(job: Job, subjects: list[FilteredSubject], penalties: list[JobPenalty]) -> list[Candidate]:
    layouts = dict.fromkeys(penalty.layout for penalty in penalties)
    sets = {layout: _sets(job, subjects, layout) for layout in layouts}

    def converted(penalty: JobPenalty) -> Penalty:
        if job.regularization == "ridge":
            return L1L2(l1_ratio=0)
        return L1() if penalty.l1_ratio == 1 else SOS(sets[penalty.layout], l1_ratio=penalty.l1_ratio)

    return [Candidate(converted(penalty), given_grid([penalty.alpha])) for penalty in penalties]


def _classify(
    job: Job, subjects: list[FilteredSubject], penalties: list[JobPenalty], tol: float, n_jobs: int | None
) -> np.ndarray:
    """The fits, as penalties x holdouts x seeds x subjects."""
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
    order = list(itertools.product(range(len(folds)), range(len(job.seeds)), range(len(penalties))))
    requests = [(job.seeds[seed], split, Choice(penalty, 0)) for split, seed, penalty in order]
    columns = list(itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(problem.n_features)])))
    fits = np.empty((len(penalties), len(folds), len(job.seeds), len(subjects)), object)
    with progress("Fitting", len(requests)) as advance, threads_for(work, n_jobs) as executor:
        for (split, seed, penalty), model in zip(order, Driver(executor, advance).fit(requests), strict=True):
            holdout = job.cvholdout[split]
            for task, positive in enumerate(targets[job.seeds[seed]]):
                scores = count_outcomes(positive, model.margins[task][:, 0], labels[task] == holdout)
                fit = SubjectFit(penalties[penalty], holdout, job.seeds[seed], task, model, columns[task], scores)
                fits[penalty, split, seed, task] = fit
    return fits


def _regress(
    job: Job, subjects: list[FilteredSubject], penalties: list[JobPenalty], tol: float, n_jobs: int | None
) -> np.ndarray:
    """The same for a similarity analysis."""
    targets, fits = targets_by_seed(job, subjects), []
    with progress("Fitting", len(subjects) * count_models(job, len(penalties))) as advance:
        for task, subject in enumerate(subjects):
            own = {seed: of_all[task] for seed, of_all in targets.items()}
            fits.append(fit_subject(job, subject, task, own, penalties, tol, n_jobs, advance))
    return np.stack(fits, axis=-1)


def solve_job(
    job: Job, subjects: list[FilteredSubject], penalties: list[JobPenalty], tol: float, n_jobs: int | None
) -> list[SubjectFit]:
    """The fits to save, in the toolbox's order: the subject varies fastest, then the seed, holdout and penalty."""
    check_holdouts(job, subjects)
    fits = (_regress if job.is_similarity else _classify)(job, subjects, penalties, tol, n_jobs)
    if job.searchwithhyperband:  # which leaves the holdout varying faster than the seed
        n_groups = 1 if job.regularization == "soslasso" else len(subjects)  # of subjects who share a penalty
        by_seed = np.moveaxis(fits, 2, 0)
        fits = np.array([np.hstack([_winner(group) for group in np.split(own, n_groups, axis=2)]) for own in by_seed])
    return fits.ravel().tolist()


def _winner(fits: np.ndarray) -> np.ndarray:
    """Of penalties x holdouts x subjects, those of the penalty with the least mean test error, then the sparsest."""
    if len(fits) == 1:
        return fits[0]
    by_penalty = fits.reshape(len(fits), -1).T
    errors = np.array([[fit.scores["err1"] for fit in row] for row in by_penalty])
    support = np.array([[np.count_nonzero(fit.weights()) for fit in row] for row in by_penalty])
    errors = errors[~np.isnan(errors[:, 0])]
    if not len(errors):
        lacking = "both classes" if fits.flat[0].target is None else "any rows"
        raise ValueError(f"Hyperband cannot choose, since no cvholdout has {lacking} of a subject.")
    return fits[choose(errors[:, :, None], support[:, :, None]).candidate]
