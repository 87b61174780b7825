"""The independent parts of each subject's test rows, whose scatter measures the noise in its score and its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.study.grouping import codes, first_rows, group_means, is_split
from soslasso.study.reading.subjects import Subject
from soslasso.study.statistics.folds import FEWEST_FOLDS
from soslasso.study.statistics.permutations import Permutations
from soslasso.study.target import Target

# More are pooled with their neighbours, since each costs a smoothing.
_MOST_UNITS = 40
# With fewer runs or items, flipping their signs could not correct a map.
FEWEST_UNITS = 12
# Two folds each train the model that is tested on the other, so every pair's product counts twice.
_PAIRS_OF_FOLDS = 2.0
_UNEVEN = 0.1  # the share of the labels' variance that lies between runs


@dataclass(frozen=True)
class Units:
    """For each subject's rows, the `unit` (-1 if it is not tested) and the `cell` within which it is compared.

    Units that are `shared` are the same items in every subject. `kind` says what they are. A sum over units varies
    `inflation` times as much as their scatter suggests. The units `of_score` are the same, or else whole runs or folds.
    """

    unit: list[np.ndarray]
    cell: list[np.ndarray]
    count: int
    shared: bool
    kind: str
    inflation: list[float]
    of_score: list[np.ndarray]


def find_units(subjects: Sequence[Subject], target: Target, permutations: Permutations, crossed: bool) -> Units:
    """`crossed` is whether the tested rows train no model."""
    items = _shared_items(subjects, permutations)
    by_run = all(len(set(subject.runs[subject.tested])) >= FEWEST_UNITS for subject in subjects)
    if items is not None:
        units, kind = items, "items"
    elif by_run and not any(is_split(subject.block, subject.runs).any() for subject in subjects):
        units, kind = [_pooled(codes(subject.runs), subject.tested) for subject in subjects], "runs"
    else:
        units = [_pooled(_blocks_in_time(subject), subject.tested) for subject in subjects]
        kind = "people" if "people" in subjects[0].labels else "blocks" if subjects[0].has_blocks else "rows"
    cells = [_cells(subject, target) for subject in subjects]
    twice = 1.0 if crossed else _PAIRS_OF_FOLDS
    inflation = [twice / _left_by_centring(target, *own) for own in zip(subjects, units, cells, strict=True)]
    of_score = [_score_units(target, *own) for own in zip(subjects, units, strict=True)]
    return Units(units, cells, 1 + max(map(np.max, units)), items is not None, kind, inflation, of_score)


def _score_units(target: Target, subject: Subject, units: np.ndarray) -> np.ndarray:
    """A run's or a site's level moves all its predictions at once, which changes the score if its labels are uneven."""
    parts = codes(subject.runs if "runs" in subject.labels else subject.fold)
    within, total = (np.sum(_centred_labels(subject, target, own) ** 2) for own in (parts, codes(subject.tested)))
    n_parts, n_rows = len(np.unique(parts[subject.tested])), np.count_nonzero(subject.tested)
    is_uneven = 1 - within / total > _UNEVEN + (n_parts - 1) / n_rows  # the second is what chance gives
    is_coarser = FEWEST_FOLDS <= n_parts < len(np.unique(units[subject.tested]))
    return _pooled(parts, subject.tested) if is_uneven and is_coarser else units


def _pooled(groups: np.ndarray, tested: np.ndarray) -> np.ndarray:
    numbers, units = codes(groups[tested]), np.full(len(groups), -1)
    count = numbers.max() + 1
    units[tested] = numbers * min(count, _MOST_UNITS) // count
    return units


def _blocks_in_time(subject: Subject) -> np.ndarray:
    return np.argsort(subject.in_time)[first_rows(subject.block)][subject.block]


def _shared_items(subjects: Sequence[Subject], permutations: Permutations) -> list[np.ndarray] | None:
    """Those that several subjects saw, if each is new to the model that is tested on it."""
    if len(subjects) == 1 or not permutations.is_shared:
        return None
    if any(is_split(own, subject.fold).any() for own, subject in zip(permutations.units, subjects, strict=True)):
        return None
    tested = np.concatenate([subject.tested for subject in subjects])
    units = _pooled(np.concatenate(permutations.units), tested)
    if units.max() + 1 < FEWEST_UNITS:
        return None
    return np.split(units, np.cumsum([len(subject.y) for subject in subjects])[:-1])


def _centred_labels(subject: Subject, target: Target, cells: np.ndarray) -> np.ndarray:
    labels = target.as_columns(subject.y)
    return (labels - group_means(labels, cells)[cells]) * subject.tested[:, None]


def _cells(subject: Subject, target: Target) -> np.ndarray:
    """Rows are compared within fold and run, so that a run's level is no evidence, unless runs carry the labels."""
    by_fold, by_run = codes(subject.tested, subject.fold), codes(subject.tested, subject.fold, subject.runs)
    within_fold, within_run = (np.sum(_centred_labels(subject, target, own) ** 2) for own in (by_fold, by_run))
    return by_run if within_run > within_fold / 2 else by_fold


def _left_by_centring(target: Target, subject: Subject, units: np.ndarray, cells: np.ndarray) -> float:
    """The share of the units' variance that remains once each cell's mean is gone. It is a half for a pair."""
    labels = _centred_labels(subject, target, cells)

    def squared_sums(groups: np.ndarray) -> np.ndarray:
        return np.sum((group_means(labels, groups) * np.bincount(groups)[:, None]) ** 2, axis=1)

    blocks, pieces = codes(cells, subject.block), codes(cells, units)
    total = np.maximum(squared_sums(blocks), np.bincount(blocks, np.sum(labels**2, axis=1))).sum()
    n_blocks = np.bincount(cells[first_rows(blocks)])
    lost = np.sum(squared_sums(pieces) / n_blocks[cells[first_rows(pieces)]])
    return max(1 - lost / total, 0.5) if total else 1.0
