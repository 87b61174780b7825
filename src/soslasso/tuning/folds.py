"""Which rows train and which are held out."""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from soslasso.tuning.problem import Problem

_DEFAULT_FOLDS = 5


class Fold(NamedTuple):
    """Row indices, one array per task. A task that lacks the fold has no test rows."""

    train: list[np.ndarray]
    test: list[np.ndarray]

    @classmethod
    def holding_out(cls, labels: Sequence[np.ndarray], values: Any) -> "Fold":
        """Hold out the rows whose label (one array per task) is among `values`."""
        held = [np.isin(task, values) for task in labels]
        return cls([np.flatnonzero(~mask) for mask in held], [np.flatnonzero(mask) for mask in held])


def make_folds(problem: Problem, cv: Any = None, groups: Any = None) -> list[Fold]:
    """Turn scikit-learn's `cv` argument into checked folds.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test), optional
        A number of folds (5 by default) is stratified for classes, and keeps `groups` whole.
        With several tasks, explicit splits hold a list of index arrays on each side.
    groups : array, or one per task, optional
        Rows that must stay on one side of every split. Equal values match across tasks.
    """
    if cv is not None and not isinstance(cv, numbers.Integral | str) and not hasattr(cv, "split"):
        folds = [Fold(_listed(problem, train), _listed(problem, test)) for train, test in cv]
    elif groups is None:
        folds = _split_each_task(problem, cv)
    else:
        folds = _split_by_group(problem, cv, np.concatenate(problem.per_task("groups", groups)))
    if groups is not None:
        _check_groups(problem, folds, problem.per_task("groups", groups))
    check_folds(problem, folds)
    return folds


def _listed(problem: Problem, rows: Any) -> list[np.ndarray]:
    try:
        tasks = zip(problem.y, rows if problem.multi_task else [rows], strict=True)
        return [np.arange(len(y))[np.asarray(kept) if len(kept) else []] for y, kept in tasks]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"Each side of a split in cv must hold row indices for every task: {error}") from None


def _split_each_task(problem: Problem, cv: Any) -> list[Fold]:
    from sklearn.model_selection import check_cv

    stratify = problem.classes is not None
    splits = [check_cv(cv, y, classifier=stratify).split(x, y) for x, y in zip(problem.X, problem.y, strict=True)]
    folds = []
    for per_task in itertools.zip_longest(*splits):
        sides = [split or (np.arange(len(y)), np.arange(0)) for split, y in zip(per_task, problem.y, strict=True)]
        folds.append(Fold([train for train, _ in sides], [test for _, test in sides]))
    return folds


def _split_by_group(problem: Problem, cv: Any, groups: np.ndarray) -> list[Fold]:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    if cv is None:
        cv = min(_DEFAULT_FOLDS, max(len(np.unique(groups)), 2))
    if not hasattr(cv, "split") or isinstance(cv, str):
        cv = GroupKFold(cv) if problem.classes is None else StratifiedGroupKFold(cv)
    edges = np.cumsum([0, *map(len, problem.y)])

    def by_task(rows: np.ndarray) -> list[np.ndarray]:
        return [rows[(start <= rows) & (rows < stop)] - start for start, stop in itertools.pairwise(edges)]

    splits = cv.split(np.empty((len(groups), 1)), np.concatenate(problem.y), groups)
    return [Fold(by_task(train), by_task(test)) for train, test in splits]


def _check_groups(problem: Problem, folds: Sequence[Fold], groups: Sequence[np.ndarray]) -> None:
    for number, fold in enumerate(folds):
        for task, (labels, train, test) in enumerate(zip(groups, *fold, strict=True)):
            if len(shared := np.intersect1d(labels[train], labels[test])):
                raise ValueError(
                    f"Fold {number}{problem.of_task(task)} has group {shared.tolist()[0]!r} on both sides. "
                    "Give cv as a number, or as a splitter that respects groups, such as GroupKFold."
                )


def check_folds(
    problem: Problem,
    folds: Sequence[Fold],
    fold_names: Sequence[Any] | None = None,
    task_names: Sequence[str] | None = None,
) -> None:
    """Refuse folds that leave a task nothing to train on, or take one of its classes away."""
    if not folds:
        raise ValueError("cv gives no folds.")
    for task, (y, weights) in enumerate(zip(problem.y, problem.sample_weight, strict=True)):
        where = f" of {task_names[task]}" if task_names else problem.of_task(task)
        if not weights.any():
            raise ValueError(f"sample_weight{where} is zero in every row.")
        labels = None if problem.classes is None else np.unique(y[weights > 0])
        for name, fold in zip(fold_names or range(len(folds)), folds, strict=True):
            train = y[fold.train[task]][weights[fold.train[task]] > 0]
            if not len(train):
                raise ValueError(f"Fold {name} leaves no training rows{where}.")
            if labels is not None and len(missing := np.setdiff1d(labels, train)):
                raise ValueError(
                    f"Fold {name} leaves no training rows{where} in class {missing.tolist()[0]!r}. "
                    "Each class needs rows in at least two folds."
                )
