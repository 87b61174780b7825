"""Every training set of an analysis, and what the fit to each is scored on."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from soslasso.data import Dataset, Rows
from soslasso.data.dataset import row_counts
from soslasso.resampling.folds import Fold, check_folds
from soslasso.resampling.metrics import mean_weights
from soslasso.runtime.arrays import Bools, Floats, Ints

_POOLED_FOLDS = 9
# Up to here, holding out every pair of folds takes no more fits than pooling the inner ones.
_MOST_UNPOOLED = 2 * _POOLED_FOLDS + 1


class HeldOut(NamedTuple):
    """Rows that score a fit, with a weight for each. Their loss goes to the tuning table with this number."""

    table: int
    rows: Rows
    weights: list[Floats]


class Splits(ABC):
    """The first `n_outer` splits are the test folds, and any others are inner ones.

    Table i tunes the model that is tested on fold i, and knows nothing of that fold. Table `n_outer` is
    made from the test folds themselves, and tunes the final model.
    """

    n_outer: int

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def fold(self, split: int) -> Fold: ...

    @abstractmethod
    def held_out(self, split: int, data: Dataset) -> list[HeldOut]: ...

    @abstractmethod
    def treatments(self, task: int, n_rows: int) -> Iterator[Ints]:
        """Arrays of small whole numbers. Rows that agree in all of them are treated alike by every split."""

    @abstractmethod
    def for_stand_ins(self, task: int, n_rows: int, originals: Ints) -> Self:
        """The same splits, where each of a task's new rows is treated as one of its `originals` was."""


class GivenFolds(Splits):
    """Any folds, which count equally. Nothing is nested."""

    def __init__(self, folds: Sequence[Fold]) -> None:
        self.folds, self.n_outer = list(folds), len(folds)

    def __len__(self) -> int:
        return self.n_outer

    def fold(self, split: int) -> Fold:
        return self.folds[split]

    def held_out(self, split: int, data: Dataset) -> list[HeldOut]:
        rows = self.folds[split].test
        return [HeldOut(self.n_outer, rows, mean_weights(data, rows))]

    def treatments(self, task: int, n_rows: int) -> Iterator[Ints]:
        return (row_counts(side[task], n_rows) for fold in self.folds for side in fold)

    def for_stand_ins(self, task: int, n_rows: int, originals: Ints) -> Self:
        splits = copy.copy(self)
        splits.folds = [Fold(list(train), list(test)) for train, test in self.folds]
        for fold in splits.folds:
            for side in fold:
                side[task] = np.arange(len(originals)).repeat(row_counts(side[task], n_rows)[originals])
        return splits


class LabelledFolds(Splits):
    """A fold for each row, counting from 0, in one array per task. A task may lack some folds.

    If `nested`, the other folds tune the model for each. A fit without folds i and j serves twice: its loss on
    j goes to table i, and on i to table j. A table pools its rows, so a fold may be small or lack a class.
    """

    def __init__(self, labels: Sequence[Ints], *, nested: bool = True) -> None:
        self.labels = list(labels)
        self.n_outer = n_outer = 1 + max(int(own.max()) for own in labels)
        # For the folds that each fit leaves out: the tables that it serves, and the folds that score it there.
        uses: dict[tuple[int, ...], list[tuple[int, tuple[int, ...]]]] = {
            (fold,): [(n_outer, (fold,))] for fold in range(n_outer)
        }
        n_inner = n_outer - 1 if n_outer <= _MOST_UNPOOLED else _POOLED_FOLDS
        for outer in range(n_outer if nested else 0):
            others = [fold for fold in range(n_outer) if fold != outer]
            for start in range(n_inner):
                inner = tuple(others[start::n_inner])
                uses.setdefault(tuple(sorted((outer, *inner))), []).append((outer, inner))
        self.left_out, self._uses = list(uses), list(uses.values())

    def __len__(self) -> int:
        return len(self.left_out)

    def fold(self, split: int) -> Fold:
        masks = self._among(self.left_out[split])
        return Fold([(~mask).nonzero()[0] for mask in masks], [mask.nonzero()[0] for mask in masks])

    def _among(self, folds: tuple[int, ...]) -> list[Bools]:
        """Which of each task's rows are in these folds. A look-up is many times faster than `isin`."""
        is_wanted = np.zeros(self.n_outer, bool)
        is_wanted[list(folds)] = True
        return [is_wanted[labels] for labels in self.labels]

    def held_out(self, split: int, data: Dataset) -> list[HeldOut]:
        held = []
        for table, inner in self._uses[split]:
            pooled = data.weights([labels != table for labels in self.labels])
            rows = [mask.nonzero()[0] for mask in self._among(inner)]
            weights = [own[kept] / (own.sum() * len(pooled)) for own, kept in zip(pooled, rows, strict=True)]
            held.append(HeldOut(table, rows, weights))
        return held

    def treatments(self, task: int, n_rows: int) -> Iterator[Ints]:
        yield self.labels[task]

    def for_stand_ins(self, task: int, n_rows: int, originals: Ints) -> Self:
        splits = copy.copy(self)
        splits.labels = list(self.labels)
        splits.labels[task] = self.labels[task][originals]
        return splits

    def check(self, data: Dataset, fold_names: Sequence[str]) -> None:
        """Refuse splits that leave a task nothing to train on, or take one of its classes away."""
        examples = []  # one weighted row of each class in each fold stands for them all
        for labels, y, weights in zip(self.labels, data.targets, data.sample_weight, strict=True):
            rows = weights.nonzero()[0]
            cells = labels[rows] if data.classes is None else labels[rows] * len(data.classes) + y[rows]
            examples.append(rows[np.unique(cells, return_index=True)[1]])
        folds = [
            Fold([rows[~mask[rows]] for mask, rows in zip(self._among(left_out), examples, strict=True)], [])
            for left_out in self.left_out
        ]
        names = [" and ".join(str(fold_names[fold]) for fold in left_out) for left_out in self.left_out]
        check_folds(data, folds, names, fewest=3 if len(self) > self.n_outer else 2)
