"""Giving each row a fold, and checking that nested cross-validation can run on them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from soslasso.data import Dataset
from soslasso.losses import get_loss
from soslasso.resampling.folds import UntrainableFoldError, deal_folds
from soslasso.resampling.splits import LabelledFolds
from soslasso.study.grouping import Vocabulary, codes, first_rows, is_split, linked, split_like
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import MAX_FOLDS, StudyFile
from soslasso.study.statistics.blocks import BlockDecision, stretches_of_time
from soslasso.study.statistics.items import Items
from soslasso.study.statistics.leaks import refuse_copies, refuse_unnamed_groups
from soslasso.study.target import Target

# One is tested, one tunes, and one trains.
FEWEST_FOLDS = 3
_FEWEST_TRIALS_TOGETHER = 8
_FEWEST_ITEMS_CORRELATED = 4  # in a fold


def assign_folds(
    subjects: Sequence[Subject], target: Target, settings: StudyFile, blocks: BlockDecision, items: Items | None
) -> tuple[list[str], str]:
    """Set each subject's `fold`. Returns the folds' names, and words that say where they came from."""
    with_runs = all("runs" in subject.labels for subject in subjects)
    n_runs = len({run for subject in subjects for run in subject.runs}) if with_runs else 0
    has_run_folds = n_runs >= FEWEST_FOLDS or (settings.runs and n_runs > 1)
    by_item = None
    if target.responses and items and not settings.folds and blocks.kind != "time":
        by_item = _item_folds(subjects, settings, items, bool(has_run_folds))
    if settings.folds or (has_run_folds and not by_item):
        role = "folds" if settings.folds else "runs"
        vocabulary = Vocabulary(
            np.concatenate([subject.labels[role] for subject in subjects]), settings.tables.keep_case
        )
        for subject in subjects:
            subject.fold = vocabulary.codes(subject.labels[role])
        names = vocabulary.names
        origin = f"column '{settings.folds}'" if settings.folds else "the runs"
        settings.refuse(f"the folds come from {origin}", "n_folds")
        _refuse_seed(settings, origin)
    else:
        folds, origin = by_item or _make_folds(subjects, target, settings, blocks, items)
        for subject, own in zip(subjects, folds, strict=True):
            subject.fold = own
            if settings.blocks is None:
                refuse_unnamed_groups(subject, target, settings, blocks.kind != "none")
        names = [str(number + 1) for number in range(max(FEWEST_FOLDS, 1 + max(map(np.max, folds))))]
    if settings.generalize:
        names = _join_untrained_folds(subjects, names)
    if not FEWEST_FOLDS <= len(names) <= MAX_FOLDS:
        raise ValueError(
            f"Nested cross-validation takes {FEWEST_FOLDS} to {MAX_FOLDS} folds, but there are {len(names)} "
            f"in {origin} ({subjects[0].table_file}). Name a column of folds with 'folds'."
        )
    _check_training_rows(subjects, target, names, blocks)
    refuse_copies(subjects)
    return names, origin


def _refuse_seed(settings: StudyFile, origin: str) -> None:
    if not settings.maps.stability:
        settings.refuse(f"the folds come from {origin}; that of the permutations goes under [permutations]", "seed")


def _item_folds(
    subjects: Sequence[Subject], settings: StudyFile, items: Items, has_run_folds: bool
) -> tuple[list[np.ndarray], str] | None:
    """Folds of whole items, alike in every subject; or None if the runs are such, or the items are too few."""
    blocks = [subject.block for subject in subjects]
    numbers = split_like(items.numbers, blocks)
    if has_run_folds and not any(
        is_split(own, subject.runs).any() for own, subject in zip(numbers, subjects, strict=True)
    ):
        return None
    owner = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
    groups = linked(items.numbers, codes(owner, np.concatenate(blocks)))
    count = min(settings.n_folds, (groups.max() + 1) // _FEWEST_ITEMS_CORRELATED)
    if count < FEWEST_FOLDS:
        return None
    folds = deal_folds(count, np.zeros(groups.max() + 1), None, np.random.RandomState(settings.seed))[groups]
    return split_like(folds, blocks), f"a shuffle with seed {settings.seed} that keeps each item in one fold"


def _join_untrained_folds(subjects: Sequence[Subject], names: list[str]) -> list[str]:
    """Folds that hold only rows to test would all get the same model, so they become one."""
    trained = np.unique(np.concatenate([subject.fold[subject.trains] for subject in subjects]))
    renumbered = np.full(len(names), len(trained))
    renumbered[trained] = np.arange(len(trained))
    for subject in subjects:
        subject.fold = renumbered[subject.fold]
    others = np.delete(names, trained).tolist()
    return [names[fold] for fold in trained] + (["+".join(others)] if others else [])


def _make_folds(
    subjects: Sequence[Subject], target: Target, settings: StudyFile, blocks: BlockDecision, items: Items | None
) -> tuple[list[np.ndarray], str]:
    """Each subject's folds, where the tables give none, and words for how they were made."""
    stretches = []
    if blocks.kind == "time":
        stretches = [subject.block for subject in subjects]
    elif blocks.kind == "none" and settings.blocks is None and any(own.onsets is not None for own in subjects):
        # Neighbouring trials leak into each other's estimates.
        for subject in subjects:
            length = max(len(subject.y) // settings.n_folds, _FEWEST_TRIALS_TOGETHER)
            stretches.append(stretches_of_time(subject, length))
    if stretches:
        _refuse_seed(settings, "stretches of time")
        count = min(settings.n_folds, *(own.max() + 1 for own in stretches))
        return [own % count for own in stretches], "stretches of time"
    # The blocks beside a block have other labels and share its noise, so training on them gives scores below chance.
    in_order = blocks.kind == "labels" and "seed" not in settings.model_fields_set
    origin = f"a {'stratified ' if target.classes else ''}shuffle with seed {settings.seed}"
    groups = [subject.block for subject in subjects]
    if items:
        numbers = split_like(items.numbers, groups)
        with_repeats = [linked(own, block) for own, block in zip(numbers, groups, strict=True)]
        if _most_folds(subjects, with_repeats, target) >= FEWEST_FOLDS:
            groups, origin, in_order = with_repeats, f"{origin} that keeps each item in one fold", False
    count = max(FEWEST_FOLDS, min(settings.n_folds, _most_folds(subjects, groups, target)))
    folds = []
    for subject, group in zip(subjects, groups, strict=True):
        first = first_rows(group)
        strata = subject.y[first] if target.classes else np.zeros(len(first))
        # One seed for all: subjects who saw the same items get the same folds.
        random = np.random.RandomState(settings.seed)
        folds.append((_in_order(count, strata) if in_order else deal_folds(count, strata, None, random))[group])
    return folds, "successive blocks" if in_order else origin


def _in_order(count: int, strata: np.ndarray) -> np.ndarray:
    """Cut each stratum's blocks, which are numbered in order of time, into even stretches."""
    within = pd.Series(strata).groupby(strata)
    return (within.cumcount() * count // within.transform("size")).to_numpy()


def _most_folds(subjects: Sequence[Subject], groups: Sequence[np.ndarray], target: Target) -> int:
    """How many folds every subject can fill with a group of each class, or with two groups of numbers."""
    labels = [subject.y[first_rows(group)] for subject, group in zip(subjects, groups, strict=True)]
    if target.classes:
        return min(np.bincount(target.outcome_codes(y), minlength=len(target.outcomes)).min() for y in labels)
    return min(len(y) // 2 for y in labels)


def _check_training_rows(subjects: Sequence[Subject], target: Target, names: list[str], blocks: BlockDecision) -> None:
    y = [subject.y for subject in subjects]
    if target.classes:
        y = [np.array(target.outcomes)[target.outcome_codes(own)] for own in y]
    for subject, own in zip(subjects, y, strict=True):
        sides = {" to train on": subject.trains, " to test": subject.tested}
        for side, rows in sides.items() if "side" in subject.labels else [("", subject.trains)]:
            place = f"Subject {subject.id}: {subject.table_file}"
            if target.classes and (absent := np.setdiff1d(target.outcomes, own[rows]).tolist()):
                raise ValueError(f"{place} has no rows of class {absent[0]!r}{side}")
            if len(np.unique(subject.y[rows])) < 2:
                raise ValueError(f"{place}: '{target.column}' has only one value{side}")
        if target.responses and not is_split(codes(subject.fold[subject.tested]), own[subject.tested]).any():
            raise ValueError(f"{place}: the score is a correlation within each fold, but no fold has two targets")
    weights = [subject.trains.astype(float) for subject in subjects]
    data = Dataset(
        [subject.X for subject in subjects], y, None if target.classes else get_loss(), sample_weight=weights
    )
    try:
        LabelledFolds([subject.fold for subject in subjects]).check(data, names)
    except UntrainableFoldError as error:
        subject, what = subjects[error.task], "rows"
        folds = subject.fold[subject.trains]
        if error.label is not None:
            folds, what = folds[y[error.task][subject.trains] == error.label], f"rows of class {error.label!r}"
        raise ValueError(
            f"Subject {subject.id}: {subject.table_file} has {what} only in fold "
            f"{' and '.join(names[fold] for fold in np.unique(folds))}. Nested cross-validation holds out a test "
            f"fold and an inner fold at once, so it needs them in at least {FEWEST_FOLDS}.{blocks.advice}"
        ) from None
