"""Giving each row a fold, and checking that nested cross-validation can run on them."""

from collections.abc import Sequence

import numpy as np

from soslasso.study.grouping import codes, first_rows, linked
from soslasso.study.reading.files import naming
from soslasso.study.schema import MAX_FOLDS, StudyFile
from soslasso.study.statistics.blocks import BlockDecision, stretches_of_time
from soslasso.study.statistics.items import Items
from soslasso.study.subjects import Subject, by_subject
from soslasso.study.target import Target, Vocabulary

# One is tested, one tunes, and one trains.
FEWEST_FOLDS = 3
_FEWEST_TRIALS_TOGETHER = 8


def assign_folds(
    subjects: Sequence[Subject], target: Target, settings: StudyFile, blocks: BlockDecision, items: Items | None
) -> tuple[list[str], str]:
    """Set each subject's `fold`. Returns the folds' names, and words that say where they came from."""
    with_runs = all("runs" in subject.labels for subject in subjects)
    n_runs = len({run for subject in subjects for run in subject.runs}) if with_runs else 0
    if settings.folds or n_runs >= FEWEST_FOLDS or (settings.runs and n_runs > 1):
        role = "folds" if settings.folds else "runs"
        vocabulary = Vocabulary(np.concatenate([subject.labels[role] for subject in subjects]), settings)
        for subject in subjects:
            subject.fold = vocabulary.codes(subject.labels[role])
        names = vocabulary.names
        origin = f"column '{settings.folds}'" if settings.folds else "the runs"
    else:
        turns, most_folds, origin = _turns(subjects, target, settings, blocks, items)
        count = max(FEWEST_FOLDS, min(settings.n_folds, most_folds))
        for subject, turn in zip(subjects, turns, strict=True):
            subject.fold = turn % count
        names = [str(number) for number in range(1, count + 1)]
    if not FEWEST_FOLDS <= len(names) <= MAX_FOLDS:
        raise ValueError(
            f"Nested cross-validation takes {FEWEST_FOLDS} to {MAX_FOLDS} folds, but there are {len(names)} "
            f"in {origin} ({subjects[0].table_file}). Name a column of folds with 'folds'."
        )
    for subject in subjects:
        with naming(subject.id):
            _check_training_rows(subject, target, names, blocks)
    return names, origin


def _turns(
    subjects: Sequence[Subject], target: Target, settings: StudyFile, blocks: BlockDecision, items: Items | None
) -> tuple[list[np.ndarray], int, str]:
    """The order in which rows are dealt to the folds, the most folds that they can fill, and a name for it."""
    stretches = []
    if blocks.kind == "time":
        stretches = [subject.block for subject in subjects]
    elif blocks.kind == "none" and settings.blocks is None and all(own.onsets is not None for own in subjects):
        # Neighbouring trials leak into each other's estimates.
        for subject in subjects:
            length = max(len(subject.y) // settings.n_folds, _FEWEST_TRIALS_TOGETHER)
            stretches.append(stretches_of_time(subject, length))
    if stretches:
        return stretches, min(int(own.max()) + 1 for own in stretches), "stretches of time"
    origin = f"a {'stratified ' if target.classes else ''}shuffle with seed {settings.seed}"
    if items:
        numbers = by_subject(subjects, items.numbers)
        repeats = [linked(own, subject.block) for subject, own in zip(subjects, numbers, strict=True)]
        turns, most_folds = _shuffle(subjects, repeats, target, settings.seed)
        if most_folds >= FEWEST_FOLDS:
            return turns, most_folds, f"{origin} that keeps each item in one fold"
    return *_shuffle(subjects, [subject.block for subject in subjects], target, settings.seed), origin


def _shuffle(
    subjects: Sequence[Subject], groups: Sequence[np.ndarray], target: Target, seed: int
) -> tuple[list[np.ndarray], int]:
    """Each row's turn when whole groups are dealt out class by class, and the most folds that they can fill."""
    turns, capacities = [], []
    for subject, group in zip(subjects, groups, strict=True):
        first = first_rows(group)
        # One seed for all: subjects who saw the same items get the same folds.
        # A child stream, since the seed's own is also that of the first permutation.
        shuffle = np.random.default_rng(seed).spawn(1)[0].random(len(first))
        if target.classes:
            order = np.lexsort((shuffle, codes(subject.runs[first]), subject.y[first]))
            capacities.append(np.bincount(target.outcome_codes(subject.y[first]), minlength=2).min())
        else:
            order = np.argsort(shuffle)
            capacities.append(len(first) // 2)
        turns.append(np.argsort(order)[group])
    return turns, int(min(capacities))


def _check_training_rows(subject: Subject, target: Target, names: list[str], blocks: BlockDecision) -> None:
    if target.classes:
        outcomes = target.outcome_codes(subject.y)
        groups = {f"rows of class {name!r}": outcomes == index for index, name in enumerate(target.outcomes)}
    elif np.ptp(subject.y) == 0:
        raise ValueError(f"{subject.table_file}: '{target.column}' has only one value")
    else:
        groups = {"rows": np.ones(len(subject.y), bool)}
    for what, rows in groups.items():
        folds = [names[fold] for fold in np.unique(subject.fold[rows])]
        if not folds:
            raise ValueError(f"{subject.table_file} has no {what}")
        if len(folds) < FEWEST_FOLDS:
            raise ValueError(
                f"{subject.table_file} has {what} only in fold {' and '.join(folds)}. Nested "
                f"cross-validation holds out two folds at once, so it needs them in at least {FEWEST_FOLDS}."
                + blocks.advice
            )
