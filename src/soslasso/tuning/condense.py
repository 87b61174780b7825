"""Tall least-squares data as a few rows per fold, so that all the folds share one pass over X.

The squared loss sees a block of rows only through its weight, means and covariances. Rows that every fold
treats alike form such a block, and about as many rows as there are columns can stand in for it. Blocks are
only ever added together, so a held-out row cannot reach a fit even by rounding.
"""

import copy
import functools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from soslasso.data.dense import DenseDesign
from soslasso.losses import get_loss
from soslasso.resampling.executors.threads import parallel_map
from soslasso.solvers.arguments import Task, read_data
from soslasso.solvers.compress import compress
from soslasso.tuning.folds import Fold
from soslasso.tuning.problem import Problem, row_counts

# Below this many rows, a fold's own pass over X costs less than condensing would.
_FEW_ROWS = 1000


def condense(problem: Problem, folds: Sequence[Fold], n_jobs: int | None = None) -> tuple[Problem, list[Fold]]:
    """A problem and folds with the same fits and held-out losses, and far fewer rows where that can be."""
    condensed, folds = copy.copy(problem), [Fold(list(train), list(test)) for train, test in folds]
    if problem.loss != "squared":
        return problem, folds
    for name in ("X", "y", "sample_weight", "offset"):
        setattr(condensed, name, list(getattr(problem, name)))
    checked = functools.cache(lambda: _checked_tasks(problem))
    for index, (X, weights) in enumerate(zip(problem.X, problem.sample_weight, strict=True)):
        sides = [side[index] for fold in folds for side in fold]
        most = np.count_nonzero(weights) // (2 * (X.shape[1] + problem.n_outputs + 1))
        if sparse.issparse(X) or len(X) < _FEW_ROWS or not (blocks := _blocks(sides, weights, most)):
            continue
        parts = parallel_map(functools.partial(_stand_ins, checked()[index]), blocks, n_jobs)
        table, sizes = np.vstack(parts), [len(part) for part in parts]
        condensed.X[index], y = table[:, : X.shape[1]], table[:, X.shape[1] :]
        condensed.y[index], condensed.offset[index] = y.reshape(-1, *problem.y[index].shape[1:]), None
        condensed.sample_weight[index] = np.repeat([weights[rows].sum() for rows in blocks] / np.array(sizes), sizes)
        condensed.weighted = True
        originals = np.repeat([rows[0] for rows in blocks], sizes)
        for fold in folds:
            for side in fold:
                side[index] = np.arange(len(table)).repeat(row_counts(side[index], len(X))[originals])
    return condensed, folds


def condense_by_label(
    problem: Problem, labels: Sequence[np.ndarray], n_jobs: int | None = None
) -> tuple[Problem, list[np.ndarray]]:
    """Like `condense`, for any folds that keep each label whole. Labels count from 0, in one array per task."""
    members = [[np.flatnonzero(task == label) for task in labels] for label in range(max(map(np.max, labels)) + 1)]
    problem, folds = condense(problem, [Fold(rows, rows) for rows in members], n_jobs)
    condensed = [np.zeros(len(y), int) for y in problem.y]
    for label, fold in enumerate(folds):
        for task, rows in zip(condensed, fold.test, strict=True):
            task[rows] = label
    return problem, condensed


def _blocks(sides: Sequence[np.ndarray], weights: np.ndarray, most: int) -> list[np.ndarray]:
    """The weighted rows, grouped by how often each side holds them. Empty if there are over `most` groups."""
    rows = np.flatnonzero(weights)
    labels = np.zeros(len(rows), int)
    for side in sides:
        counts = row_counts(side, len(weights))[rows]
        labels = labels * (counts.max(initial=0) + 1) + counts
        present = np.bincount(labels) > 0
        if present.sum() > most:
            return []
        labels = (present.cumsum() - 1)[labels]
    return [rows[labels == label] for label in range(labels.max(initial=-1) + 1)]


def _checked_tasks(problem: Problem) -> list[Task]:
    X, y, weights, offset = map(problem.as_given, (problem.X, problem.y, problem.sample_weight, problem.offset))
    return read_data(X, y, get_loss(problem.loss), weights, offset, None).tasks


def _stand_ins(task: Task, rows: np.ndarray) -> np.ndarray:
    """Equally weighted rows of [X, y - offset], with the weighted means and covariances of `rows`."""
    weight = np.zeros(len(task.weight))
    weight[rows] = task.weight[rows] / task.weight[rows].sum()
    design = DenseDesign(task.X, weight, centre=True, standardize=False, name=f"X{task.suffix}")
    y = (task.y if task.offset is None else task.y - task.offset)[:, rows]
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
