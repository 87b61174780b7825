"""Giving each row a fold, and checking that nested cross-validation can run on them."""

from collections.abc import Sequence

import numpy as np

from soslasso.study.reading.files import naming
from soslasso.study.schema import MAX_FOLDS, StudyFile
from soslasso.study.statistics.blocks import codes
from soslasso.study.subjects import Subject
from soslasso.study.target import Target, Vocabulary

# One is tested, one tunes, and one trains.
FEWEST_FOLDS = 3
_STRETCH_MEMORIES = 20


def assign_folds(subjects: Sequence[Subject], target: Target, settings: StudyFile) -> tuple[list[str], str]:
    """Set each subject's `fold`. Returns the folds' names, and words that say where they came from."""
    with_runs = all("runs" in subject.labels for subject in subjects)
    n_runs = len({run for subject in subjects for run in subject.runs}) if with_runs else 0
    if settings.folds or n_runs >= FEWEST_FOLDS or (settings.runs and n_runs > 1):
        role = "folds" if settings.folds else "runs"
        vocabulary = Vocabulary(np.concatenate([subject.labels[role] for subject in subjects]), settings)
        for subject in subjects:
            subject.fold = vocabulary.codes(subject.labels[role])
        names, origin = vocabulary.names, f"column '{settings.folds}'" if settings.folds else "the runs"
    else:
        dealt = [_dealing_order(subject, target, settings.seed) for subject in subjects]
        count = max(FEWEST_FOLDS, min(settings.n_folds, *(most for _, most in dealt)))
        for subject, (turn, _) in zip(subjects, dealt, strict=True):
            if subject.drift_order is None:
                subject.fold = (turn % count)[subject.block]
            else:
                subject.fold = np.argsort(subject.drift_order) * count // len(subject.y)
                subject.notes.append(f"'{target.column}' changes slowly, so each fold is one stretch of time.")
        names = [str(number) for number in range(1, count + 1)]
        origin = f"a {'stratified ' * bool(target.classes)}shuffle with seed {settings.seed}"
        if all(subject.drift_order is not None for subject in subjects):
            origin = "stretches of time"
    if not FEWEST_FOLDS <= len(names) <= MAX_FOLDS:
        raise ValueError(
            f"Nested cross-validation takes {FEWEST_FOLDS} to {MAX_FOLDS} folds, but there are {len(names)} "
            f"in {origin} ({subjects[0].table_file}). Name a column of folds with 'folds'."
        )
    for subject in subjects:
        with naming(subject.id):
            _check_training_rows(subject, target, names)
    return names, origin


def _dealing_order(subject: Subject, target: Target, seed: int) -> tuple[np.ndarray, int]:
    """Each block's turn when they are dealt out class by class, and the most folds that they can fill."""
    first = np.unique(subject.block, return_index=True)[1]
    # One seed for all: subjects who saw the same items get the same folds.
    # A child stream, since the seed's own is also that of the first permutation.
    shuffle = np.random.default_rng(seed).spawn(1)[0].random(len(first))
    if subject.drift_order is not None:  # rows near a stretch's ends still resemble the training rows
        y = subject.y[subject.drift_order]
        memory = 2 * y.var() / np.mean(np.diff(y) ** 2)  # in rows: 1 / (1 - autocorrelation)
        return first, int(len(y) / (_STRETCH_MEMORIES * memory))
    if not target.classes:
        return np.argsort(np.argsort(shuffle)), len(first) // 2
    order = np.lexsort((shuffle, codes(subject.runs[first]), subject.y[first]))
    outcomes = subject.y if len(target.positives) > 1 else target.response(subject.y, 0)
    return np.argsort(order), int(np.unique(outcomes[first], return_counts=True)[1].min())


def _check_training_rows(subject: Subject, target: Target, names: list[str]) -> None:
    if not target.classes:
        groups = {"rows": np.ones(len(subject.y), bool)}
        if np.ptp(subject.y) == 0:
            raise ValueError(f"{subject.table_file}: '{target.column}' has only one value")
    else:
        outcomes = subject.y if len(target.positives) > 1 else target.response(subject.y, 0)
        groups = {f"rows of class {name!r}": outcomes == index for index, name in enumerate(target.outcomes)}
    for what, rows in groups.items():
        folds = [names[fold] for fold in np.unique(subject.fold[rows])]
        if not folds:
            raise ValueError(f"{subject.table_file} has no {what}")
        if len(folds) < FEWEST_FOLDS:
            raise ValueError(
                f"{subject.table_file} has {what} only in fold {' and '.join(folds)}. Nested "
                f"cross-validation holds out two folds at once, so it needs them in at least {FEWEST_FOLDS}."
            )
