"""Rearranging labels as the null hypothesis allows."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from soslasso.resampling.splits import LabelledFolds
from soslasso.study.grouping import codes, first_rows, is_split, joined, linked, split_like
from soslasso.study.reading.subjects import Subject
from soslasso.study.target import Target


class Permutations:
    """An endless, seeded sequence of relabellings, of which asking for more never changes the first.

    A unit is rows whose labels move together: a block, joined with any others that show one of its `items`, in
    any subject. Units trade labels within a stratum, which holds those that share run and fold in some subject.
    `orders` gives each subject's permutations of its table's rows, in place of random ones.
    """

    def __init__(
        self,
        subjects: Sequence[Subject],
        target: Target,
        seed: int,
        *,
        match_sizes: bool = False,
        items: np.ndarray | None = None,
        orders: Sequence[np.ndarray] | None = None,
    ) -> None:
        self._target = target
        self._seed = seed
        self._y = [subject.y for subject in subjects]
        self._folds = [subject.fold for subject in subjects]
        splits = LabelledFolds(self._folds, nested=items is not None)
        self._trained_on = np.array([np.isin(range(splits.n_outer), own, invert=True) for own in splits.left_out])
        owner = np.repeat(np.arange(len(subjects)), [len(own) for own in self._y])
        block_rows = [subject.rows[first_rows(subject.block)][subject.block] for subject in subjects]
        unit = codes(owner, np.concatenate(block_rows))
        if items is not None:
            unit = linked(unit, items)
        cell = codes(owner, np.concatenate([_trading_cells(subject, match_sizes) for subject in subjects]))
        self.units = split_like(unit, self._y)
        self.stratum = linked(unit, cell)[first_rows(unit)]
        self.is_shared = items is not None
        y = np.concatenate(self._y)
        self._unit_labels = None if is_split(unit, y).any() else y[first_rows(unit)]
        self._rows_by_unit = [
            subject.in_time[np.argsort(own[subject.in_time], kind="stable")]
            for subject, own in zip(subjects, self.units, strict=True)
        ]
        self._keys = None
        if orders is not None:
            places = [np.argsort(own, axis=1)[:, np.unique(rows)] for own, rows in zip(orders, block_rows, strict=True)]
            self._keys = np.hstack(places)
        # What the sequence depends on, besides the labels.
        self.identity = [seed, self.stratum, self.units, self._rows_by_unit, self._keys]

    def labels(self, number: int) -> list[np.ndarray]:
        """Every subject's labels in permutation `number`, counting from 0."""
        if self._keys is not None:
            return self._relabel(self._keys[number])
        rng = np.random.default_rng([self._seed, number])
        while not self.can_be_fitted(labels := self.draw(rng)):
            pass
        return labels

    def draw(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Every subject's labels in a random permutation, which may leave a class in too few folds."""
        return self._relabel(rng.random(len(self.stratum)))

    def can_be_fitted(self, labels: Sequence[np.ndarray]) -> bool:
        """Whether every fit has each class of each subject. Only items can take a label out of its fold."""
        if not (self.is_shared and self._target.classes):
            return True
        for y, folds in zip(labels, self._folds, strict=True):
            present = np.zeros((len(self._target.outcomes), self._trained_on.shape[1]), bool)
            present[self._target.outcome_codes(y), folds] = True
            if not (present @ self._trained_on.T).all():
                return False
        return True

    def _relabel(self, keys: np.ndarray) -> list[np.ndarray]:
        """Within each stratum the units line up by their keys, and give their labels in that order."""
        donors = np.empty(len(keys), np.int64)
        donors[np.argsort(self.stratum, kind="stable")] = np.lexsort((keys, self.stratum))
        if self._unit_labels is not None:
            return [self._unit_labels[donors[units]] for units in self.units]
        return [self._hand_over(subject, donors) for subject in range(len(self.units))]

    def _hand_over(self, subject: int, donors: np.ndarray) -> np.ndarray:
        """Where units hold several labels, each takes the sequence that its donor has in this subject."""
        y, rows = self._y[subject], self._rows_by_unit[subject]
        unit = self.units[subject][rows]
        sizes = np.bincount(unit, minlength=len(donors))
        starts = np.cumsum(sizes) - sizes
        donor = donors[unit]
        # Passing over the units that this subject lacks leaves a permutation of those that it has.
        while (lacking := sizes[donor] == 0).any():
            donor[lacking] = donors[donor[lacking]]
        position = np.arange(len(y)) - starts[unit]
        moved = np.empty_like(y)
        moved[rows] = y[rows[starts[donor] + position % sizes[donor]]]
        return moved

    def log_orders(self, contrast: int) -> float:
        """The logarithm of the number of distinct arrangements of one contrast's labels."""
        sequences = defaultdict(list)
        for y, units, rows in zip(self._y, self.units, self._rows_by_unit, strict=True):
            response = self._target.response(y, contrast) if self._target.classes else y
            for unit, label in zip(units[rows].tolist(), response[rows].tolist(), strict=True):
                sequences[unit].append(label)
        alike = Counter(
            (self.stratum[unit], *(labels if len(set(labels)) > 1 else labels[:1]))
            for unit, labels in sequences.items()
        )
        return float(gammaln(np.bincount(self.stratum) + 1).sum() - gammaln(np.add(list(alike.values()), 1)).sum())


def _trading_cells(subject: Subject, match_sizes: bool) -> np.ndarray:
    """Number the rows by their block's fold and runs, and by its size if it must hand over a whole sequence."""
    columns = [subject.fold, subject.tested, joined(subject.block, subject.labels.get("spanned runs", subject.runs))]
    if match_sizes and is_split(subject.block, subject.y).any():
        columns.append(np.bincount(subject.block)[subject.block])
    return codes(*columns)


def p_values(observed: np.ndarray | float, null: np.ndarray) -> np.ndarray:
    """The share of the permutations, with the real labels as one of them, that reach each observed value."""
    # Scores that are equal but for rounding are ties, and a tie counts against significance.
    below = np.searchsorted(np.sort(null), observed - 1e-9 * np.maximum(np.abs(observed), np.abs(null).max()))
    return (1 + len(null) - below) / (1 + len(null))
