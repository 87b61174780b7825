"""Which rows train and which are held out."""

import itertools
import numbers
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from soslasso.data import Dataset
from soslasso.runtime.arrays import Ints, finite_floats, refuse_entry

_DEFAULT_FOLDS = 5
# Stratifying takes a Python loop over the groups, and this many balance themselves.
_MANY_GROUPS = 2000
_MOST_BANDS = 5


class UntrainableFoldError(ValueError):
    """Leaving out `fold` takes away all of a `task`'s rows or, if `label` is not None, all those of that class."""

    def __init__(self, message: str, fold: Any = None, task: int = 0, label: Any = None) -> None:
        super().__init__(message)
        self.fold, self.task, self.label = fold, task, label


class Fold(NamedTuple):
    """Row indices, one array per task. A task that lacks the fold has no test rows."""

    train: list[np.ndarray]
    test: list[np.ndarray]

    @classmethod
    def holding_out(cls, labels: Sequence[np.ndarray], values: Any) -> "Fold":
        """Hold out the rows whose label (one array per task) is among `values`."""
        held = [np.isin(task, values) for task in labels]
        return cls([np.flatnonzero(~mask) for mask in held], [np.flatnonzero(mask) for mask in held])


def make_folds(problem: Dataset, cv: Any = None, groups: Any = None) -> list[Fold]:
    """Turn scikit-learn's `cv` argument into checked folds.

    Parameters
    ----------
    cv : int, splitter, array or iterable of (train, test), optional
        A number of folds (5 by default) is stratified for classes, and keeps `groups` whole. An array has each
        row's fold number. With several tasks, give a list of such arrays, in which equal numbers match, or
        splits with a list of index arrays on each side.
    groups : array, or one per task, optional
        Rows that must stay on one side of every split. Equal values match across tasks.
    """
    names = None
    if _holds_fold_numbers(problem, cv):
        labels = _fold_numbers(problem, cv)
        names = np.unique(np.concatenate(labels)).tolist()
        folds = [Fold.holding_out(labels, name) for name in names]
    elif cv is not None and not isinstance(cv, numbers.Integral | str) and not hasattr(cv, "split"):
        folds = [Fold(_listed(problem, train), _listed(problem, test)) for train, test in cv]
    elif groups is None:
        folds = _split_each_task(problem, cv)
    else:
        folds = _split_by_group(problem, cv, np.concatenate(problem.per_task("groups", groups)))
    if groups is not None:
        _check_groups(problem, folds, problem.per_task("groups", groups), names)
    check_folds(problem, folds, names)
    return folds


def _holds_fold_numbers(problem: Dataset, cv: Any) -> bool:
    """Splits lie deeper: they are pairs of index arrays or, for tasks, pairs of lists of them."""
    for _ in range(1 + problem.multi_task):
        if isinstance(cv, str) or not isinstance(cv, Collection) or not len(cv):
            return False
        cv = next(iter(cv))
        if isinstance(cv, str) or not isinstance(cv, Iterable):
            return True
    return False


def _fold_numbers(problem: Dataset, cv: Any) -> list[Ints]:
    labels = []
    for task, given in enumerate(problem.per_task("cv", cv)):
        name = f"cv{problem.of_task(task)}"
        own = finite_floats(given, name)
        # scikit-learn's PredefinedSplit reads -1 as no fold at all, so it must not pass for one here.
        refuse_entry(name, own, (own < 0) | (own % 1 > 0), "fold numbers must be whole, and zero or more")
        labels.append(own.astype(np.int64))
    return labels


def _listed(problem: Dataset, rows: Any) -> list[np.ndarray]:
    try:
        tasks = zip(problem.y, rows if problem.multi_task else [rows], strict=True)
        return [np.arange(len(y))[np.asarray(kept) if len(kept) else []] for y, kept in tasks]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"Each side of a split in cv must hold row indices for every task: {error}") from None


def _to_split_by(problem: Dataset) -> tuple[list[np.ndarray], bool]:
    """What a splitter is given as each task's y, and whether that is labels to share out evenly."""
    kinds = [problem.loss.kinds_of_row(y) for y in problem.y]
    labels = [own for own in kinds if own is not None]
    return labels or problem.y, bool(labels)


def _split_each_task(problem: Dataset, cv: Any) -> list[Fold]:
    from sklearn.model_selection import check_cv

    ys, stratify = _to_split_by(problem)
    splits = [check_cv(cv, y, classifier=stratify).split(np.empty((len(y), 1)), y) for y in ys]
    folds = []
    for per_task in itertools.zip_longest(*splits):
        sides = [split or (np.arange(len(y)), np.arange(0)) for split, y in zip(per_task, problem.y, strict=True)]
        folds.append(Fold([train for train, _ in sides], [test for _, test in sides]))
    return folds


def _split_by_group(problem: Dataset, cv: Any, groups: np.ndarray) -> list[Fold]:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    if cv is None:
        cv = min(_DEFAULT_FOLDS, max(len(np.unique(groups)), 2))
    ys, stratify = _to_split_by(problem)
    if not hasattr(cv, "split") or isinstance(cv, str):
        cv = StratifiedGroupKFold(cv) if stratify else GroupKFold(cv)
    edges = np.cumsum([0, *map(len, problem.y)])

    def by_task(rows: np.ndarray) -> list[np.ndarray]:
        return [rows[(start <= rows) & (rows < stop)] - start for start, stop in itertools.pairwise(edges)]

    splits = cv.split(np.empty((len(groups), 1)), np.concatenate(ys), groups)
    return [Fold(by_task(train), by_task(test)) for train, test in splits]


def _check_groups(problem: Dataset, folds: Sequence[Fold], groups: Sequence[np.ndarray], names: Any) -> None:
    for number, fold in zip(names or range(len(folds)), folds, strict=True):
        for task, (labels, train, test) in enumerate(zip(groups, *fold, strict=True)):
            if len(shared := np.intersect1d(labels[train], labels[test])):
                raise ValueError(
                    f"Fold {number}{problem.of_task(task)} has group {shared.tolist()[0]!r} on both sides. "
                    "Give cv as a number, or as a splitter that respects groups, such as GroupKFold."
                )


def check_folds(
    problem: Dataset,
    folds: Sequence[Fold],
    fold_names: Sequence[Any] | None = None,
    task_names: Sequence[str] | None = None,
    *,
    fewest: int = 2,
) -> None:
    """Refuse folds that leave a task nothing to train on, or take one of its classes away.

    The message says that each class must be in `fewest` folds.
    """
    if not folds:
        raise ValueError("cv gives no folds.")
    classes = [None] if problem.classes is None else problem.classes.tolist()
    for task, weights in enumerate(problem.sample_weight):
        where = f" of {task_names[task]}" if task_names else problem.of_task(task)
        numbers = np.zeros(len(weights), int) if problem.classes is None else problem.targets[task]
        present = np.bincount(numbers, weights, len(classes)) > 0
        for name, fold in zip(fold_names or range(len(folds)), folds, strict=True):
            train = fold.train[task]
            kept = np.bincount(numbers[train], weights[train], len(classes)) > 0
            if not kept.any():
                raise UntrainableFoldError(f"Fold {name} leaves no training rows{where}.", name, task)
            if (lost := present & ~kept).any():
                label = classes[lost.argmax()]
                message = (
                    f"Fold {name} leaves no training rows{where} in class {label!r}. "
                    f"Each class needs rows in at least {'two' if fewest == 2 else 'three'} folds."
                )
                raise UntrainableFoldError(message, name, task, label)


def _by_appearance(codes: np.ndarray) -> Ints:
    """Renumber in the order of the rows, so that a label's spelling has no say in the folds."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def quantile_bands(y: np.ndarray, n_folds: int) -> Ints:
    """Strata for a numeric target: a few bands of equally many rows."""
    n_bands = np.clip(len(y) // (2 * n_folds), 1, _MOST_BANDS)
    return np.argsort(np.argsort(y, kind="stable")) * n_bands // len(y)


def deal_folds(
    n_folds: int, strata: np.ndarray | None, groups: np.ndarray | None, random: np.random.RandomState
) -> Ints:
    """A random fold for each row, counting from 0. `groups` stay whole, and `strata` are shared out evenly.

    There are fewer than `n_folds` where there are too few rows or groups to fill them.
    """
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold

    groups = None if groups is None else _by_appearance(groups)
    if groups is not None and (strata is None or groups.max() >= _MANY_GROUPS):
        splitter, most, strata = GroupKFold, groups.max() + 1, groups
    else:
        assert strata is not None
        strata = _by_appearance(strata)
        splitter, most = StratifiedKFold, np.bincount(strata).max()
        if groups is not None:
            splitter, most = StratifiedGroupKFold, min(most, groups.max() + 1)
    labels = np.zeros(len(strata), np.int64)
    if most > 1:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")  # some folds just go without it
            splits = splitter(min(n_folds, most), shuffle=True, random_state=random).split(strata, strata, groups)
            for fold, (_, test) in enumerate(splits):
                labels[test] = fold
    return np.unique(labels, return_inverse=True)[1]
