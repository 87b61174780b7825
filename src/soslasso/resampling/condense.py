"""Tall least-squares data as a few rows per fold, so that all the folds share one pass over X.

The squared loss sees a block of rows only through its weight, means and covariances. Rows that every fold
treats alike form such a block, and about as many rows as there are columns can stand in for it. Blocks are
only ever added together, so a held-out row cannot reach a fit even by rounding.
"""

import functools
from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from soslasso.data.compress import compress
from soslasso.data.dense import DenseStorage
from soslasso.resampling.executors.threads import parallel_map
from soslasso.resampling.problem import Problem
from soslasso.resampling.splits import Splits
from soslasso.runtime.arrays import Floats, Ints

AnySplits = TypeVar("AnySplits", bound=Splits)
# Below this many rows, a fold's own pass over X costs less than condensing would.
_FEW_ROWS = 1000


def condense(problem: Problem, splits: AnySplits, n_jobs: int | None = None) -> tuple[Problem, AnySplits] | None:
    """A problem and splits with the same fits and held-out losses and far fewer rows, if there are such."""
    condensed = None
    for task, storage in enumerate(problem.storages if problem.loss.quadratic else ()):
        (n_rows, n_features), weights = storage.shape, problem.sample_weight[task]
        # A subclass may be preprocessed differently in each fold.
        if type(storage) is not DenseStorage or n_rows < _FEW_ROWS:
            continue
        most = int(np.count_nonzero(weights)) // (2 * (n_features + problem.n_outputs + 1))
        if not (blocks := _blocks(splits.treatments(task, n_rows), weights, most)):
            continue
        parts = parallel_map(functools.partial(_stand_ins, problem, storage, task), blocks, n_jobs)
        table, sizes = np.vstack(parts), np.array([len(part) for part in parts])
        short = DenseStorage(table[:, :n_features])
        short_y = table[:, n_features:].reshape(-1, *problem.output_shape)
        short_weights = np.repeat([weights[rows].sum() for rows in blocks] / sizes, sizes)
        condensed = (condensed or problem).with_task(task, short, short_y, short_weights)
        splits = splits.for_stand_ins(task, n_rows, np.repeat([rows[0] for rows in blocks], sizes))
    return None if condensed is None else (condensed, splits)


def _blocks(treatments: Iterable[Ints], weights: Floats, most: int) -> list[Ints]:
    """The weighted rows, grouped by how the splits treat them. Empty if there are over `most` groups."""
    rows = np.flatnonzero(weights)
    labels = np.zeros(len(rows), int)
    for treatment in treatments:
        labels = labels * (treatment.max() + 1) + treatment[rows]
        present = np.bincount(labels) > 0
        if present.sum() > most:
            return []
        labels = (present.cumsum() - 1)[labels]
    return [rows[labels == label] for label in range(labels.max() + 1)]


def _stand_ins(problem: Problem, storage: DenseStorage, task: int, rows: Ints) -> Floats:
    """Equally weighted rows of [X, y - offset], with the weighted means and covariances of `rows`."""
    given, offset = problem.sample_weight[task], problem.offset[task]
    weight = np.zeros(len(given))
    weight[rows] = given[rows] / given[rows].sum()
    design = storage.design(weight, centre=True, standardize=False, name=f"X{problem.of_task(task)}")
    y = problem.loss.coded(problem.targets[task][rows], problem.n_outputs)
    if offset is not None:
        y -= offset[rows].T
    # Measured from a real row, so that a constant y stays exactly constant.
    level = y[:, 0] + (y - y[:, :1]) @ design.weight
    short, short_y = compress(design, y - level[:, None])
    spread = np.hstack([short.X, short_y.T])
    # One more row and a reflection make the columns sum to zero, and keep their products.
    count = len(spread)
    unit = 1 / np.sqrt(count + 1)
    sums = unit * spread.sum(axis=0)
    centred = np.vstack([spread - unit / (1 - unit) * sums, sums])
    return np.append(design.shift, level) + np.sqrt(1 + 1 / count) * centred
