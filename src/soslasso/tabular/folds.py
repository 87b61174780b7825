"""Which fold each row is in."""

import warnings

import numpy as np

from soslasso.resampling.folds import UntrainableFoldError, deal_folds, quantile_bands
from soslasso.resampling.splits import LabelledFolds
from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.settings import MAX_FOLDS

_TEST, _TUNE = {"test", "testing"}, {"tune", "tuning", "val", "valid", "validation"}


def _fold_named(data: EncodedTable, names: set[str]) -> int | None:
    return next(
        (at for at, label in enumerate(data.folds.levels if data.folds else ()) if label.lower() in names), None
    )


def uses_split(data: EncodedTable) -> bool:
    """Whether one split takes the place of nested folds."""
    settings = data.settings
    if settings.validation != "auto" or data.large_from is None:
        return settings.validation == "split"
    return _fold_named(data, _TEST) is not None or (len(data.y) >= data.large_from and settings.repeats == 1)


def roles_of_folds(data: EncodedTable) -> tuple[int, int]:
    """In a split, the fold that tests and the one that tunes."""
    test, tune = _fold_named(data, _TEST), _fold_named(data, _TUNE)
    test = int(tune == 0) if test is None else test
    return test, int(test == 0) if tune is None else tune


def _strata(data: EncodedTable, n_folds: int) -> np.ndarray | None:
    """Each task's classes or events, or for numbers its quantile bands. Whole groups of numbers are not stratified."""
    kinds = data.loss.kinds_of_row(data.y)
    if data.groups and kinds is None and not data.task:
        return None
    within = [quantile_bands(y, n_folds) for y in data.split(data.y)] if kinds is None else data.split(kinds)
    return data.join([task * len(data.y) + strata for task, strata in enumerate(within)])


def _check_groups(data: EncodedTable) -> None:
    """The user's own folds may split groups that we found, but not those that the user named."""
    if data.groups is None or data.folds is None:
        return
    groups = np.unique([data.groups.codes, data.folds.codes], axis=1)[0]
    if len(split := groups[1:][np.diff(groups) == 0]):
        name, fault = data.groups.name, f"{data.groups.levels[split[0]]!r} lies in several folds of {data.folds.name!r}"
        if data.settings.groups:
            raise ValueError(f"Group {fault}.")
        warnings.warn(f"{name} {fault}, so the score is not that for a new {name}.", stacklevel=2)


def _check_count(data: EncodedTable, repeats: list[np.ndarray]) -> None:
    tuned, count = data.settings.tuned, min(labels.max() + 1 for labels in repeats)
    column = data.folds or data.groups
    origin = f"column {column.name!r} gives" if column else "the rows and --n-folds give"
    if count < (3 if tuned else 2):
        why = "Tuning and testing apart take 3 folds (2 with --alpha)" if tuned else "Testing takes 2 folds"
        raise ValueError(f"{why}, and {origin} {count}.")
    if count > MAX_FOLDS:
        raise ValueError(f"The limit is {MAX_FOLDS:,} folds, and {origin} {count:,}. Give it as --groups instead.")


def _check_training_rows(data: EncodedTable, splits: LabelledFolds) -> None:
    names = data.folds.levels if data.folds else [str(fold + 1) for fold in range(splits.n_outer)]
    try:
        splits.check(data.problem, names)
    except UntrainableFoldError as error:
        lost = [f"class {data.classes[error.label]!r}"] if data.classes and error.label is not None else []
        lost += [f"task {data.task.levels[error.task]!r}"] if data.task else []
        raise ValueError(
            f"All the rows of {' in '.join(lost)} are in fold {error.fold}, which leaves none to train on. "
            "They must be spread over 3 folds or groups (2 with --alpha)."
        ) from None


def assign_folds(data: EncodedTable) -> list[LabelledFolds]:
    """The checked folds of each repeat."""
    settings = data.settings
    if data.folds:
        labels = [data.folds.codes]
    else:
        strata, groups = _strata(data, settings.n_folds), data.groups.codes if data.groups else None
        random = np.random.RandomState(settings.seed)
        labels = [deal_folds(settings.n_folds, strata, groups, random) for _ in range(settings.repeats)]
    _check_groups(data)
    _check_count(data, labels)
    repeats = [LabelledFolds(data.split(own), nested=settings.tuned) for own in labels]
    for splits in repeats:
        _check_training_rows(data, splits)
    return repeats
