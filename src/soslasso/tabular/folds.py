"""Which fold each row is in."""

import warnings

import numpy as np

from soslasso.tabular.encoded import EncodedTable
from soslasso.tabular.settings import MAX_FOLDS, Settings

_INNER_FOLDS = 9
# Stratifying takes a Python loop over the groups, and this many balance themselves.
_MANY_GROUPS = 2000


def _by_appearance(codes: np.ndarray) -> np.ndarray:
    """Renumber from the top of the table, so that a label's spelling has no say in the folds."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def _strata(data: EncodedTable, n_folds: int) -> np.ndarray:
    """Each task's classes, or for numbers its quantile bands."""
    strata = np.empty(len(data.y), int)
    for task, rows in enumerate(data.task_rows):
        within = data.y[rows]
        if data.classes is None:
            n_bands = np.clip(len(rows) // (2 * n_folds), 1, 5)
            within = np.argsort(np.argsort(within, kind="stable")) * n_bands // len(rows)
        strata[rows] = task * len(data.y) + within
    return _by_appearance(strata)


def _draw(data: EncodedTable, n_folds: int, random: np.random.RandomState) -> np.ndarray:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

    strata = _strata(data, n_folds)
    groups = None if data.groups is None else _by_appearance(data.groups.codes)
    splitter, most = StratifiedKFold, np.bincount(strata).max()
    if groups is not None:
        n_groups = groups.max() + 1
        stratify = (data.classes is not None or data.task is not None) and n_groups <= _MANY_GROUPS
        splitter, most = (StratifiedGroupKFold, min(most, n_groups)) if stratify else (GroupKFold, n_groups)
    labels = np.zeros(len(strata), int)
    if most > 1:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")  # some folds just go without it
            splits = splitter(min(n_folds, most), shuffle=True, random_state=random).split(strata, strata, groups)
            for fold, (_, test) in enumerate(splits):
                labels[test] = fold
    return np.unique(labels, return_inverse=True)[1]


def assign_folds(data: EncodedTable, settings: Settings) -> list[np.ndarray]:
    """For each repeat, the fold of every row, counting from 0."""
    if data.folds is None:
        random = np.random.RandomState(settings.seed)
        repeats = [_draw(data, settings.n_folds, random) for _ in range(settings.repeats)]
    else:
        repeats = [data.folds.codes]
        if data.groups is not None:
            pairs = np.unique([data.groups.codes, data.folds.codes], axis=1)[0]
            if len(split := pairs[1:][np.diff(pairs) == 0]):
                problem = f"{data.groups.levels[split[0]]!r} lies in several folds of {data.folds.name!r}"
                if settings.groups:
                    raise ValueError(f"Group {problem}.")
                name = data.groups.name
                warnings.warn(f"{name} {problem}, so the score is not that for a new {name}.", stacklevel=2)
    fewest, count = 3 if settings.tuned else 2, min(labels.max() + 1 for labels in repeats)
    column = data.folds or data.groups
    origin = f"column {column.name!r} gives" if column else "the rows and --n-folds give"
    if count < fewest:
        why = "Tuning and testing apart take 3 folds (2 with --alpha)" if settings.tuned else "Testing takes 2 folds"
        raise ValueError(f"{why}, and {origin} {count}.")
    if count > MAX_FOLDS:
        raise ValueError(f"The limit is {MAX_FOLDS:,} folds, and {origin} {count:,}. Give it as --groups instead.")
    return repeats


def inner_folds(n_folds: int, outer: int) -> list[tuple[int, ...]]:
    """The other folds, which tune the model tested on `outer`. Many of them are pooled into a few."""
    others = [fold for fold in range(n_folds) if fold != outer]
    return [tuple(others[start::_INNER_FOLDS]) for start in range(min(_INNER_FOLDS, len(others)))]


def check_training_rows(data: EncodedTable, labels: np.ndarray, held_out: set[tuple[int, ...]]) -> None:
    """Refuse folds that would take a whole task, or one of a task's classes, out of training."""
    n_classes = len(data.classes or [None])
    cells = (0 if data.task is None else data.task.codes * n_classes) + (data.y if data.classes else 0 * labels)
    cells, places = np.unique(cells, return_inverse=True)
    present = np.zeros((len(cells), labels.max() + 1), bool)
    present[places, labels] = True
    spread = present.sum(axis=1)
    for folds in sorted(held_out, key=len):
        if len(lost := cells[present[:, folds].sum(axis=1) == spread]):
            task, label = divmod(lost[0], n_classes)
            what = [f"class {data.classes[label]!r}"] if data.classes else []
            what += [f"task {data.task.levels[task]!r}"] if data.task else []
            names = [data.folds.levels[fold] if data.folds else str(fold + 1) for fold in folds]
            raise ValueError(
                f"All the rows of {' in '.join(what)} are in fold {' and '.join(names)}, "
                "which leaves none to train on. They must be spread over 3 folds or groups (2 with --alpha)."
            )
