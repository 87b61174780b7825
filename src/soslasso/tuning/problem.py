"""The data and settings that every fold of one analysis shares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from soslasso import solvers
from soslasso.data import as_design, as_matrix, is_task_list
from soslasso.losses import get_loss
from soslasso.penalties.base import Penalty, coefficient_sources, flatten
from soslasso.runtime.arrays import finite_floats
from soslasso.solvers.arguments import per_task

ClassWeight = str | Mapping[Any, float] | None
# One array of row indices per task.
Rows = Sequence[np.ndarray]


def row_counts(rows: np.ndarray, n_rows: int) -> np.ndarray:
    """How often each row occurs among indices or in a mask. In a bootstrap sample it can be twice."""
    return np.bincount(np.arange(n_rows)[rows], minlength=n_rows)


def weigh_classes(y: np.ndarray, class_weight: ClassWeight, weights: np.ndarray) -> np.ndarray:
    """Multiply one task's row weights by those of their classes."""
    if class_weight is None:
        return weights
    labels, codes = np.unique(y, return_inverse=True)
    if isinstance(class_weight, Mapping):
        factors = np.array([class_weight.get(label, 1.0) for label in labels.tolist()], dtype=float)
    elif class_weight == "balanced":
        totals = np.bincount(codes, weights)
        share = totals.sum() / max(np.count_nonzero(totals), 1)
        factors = np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)
    else:
        raise ValueError(f"class_weight must be 'balanced', a dict or None, not {class_weight!r}.")
    return weights * factors[codes]


class Problem:
    """One task or several, ready to be fitted on any subset of rows without copying X.

    Parameters
    ----------
    X, y, loss, sample_weight, offset
        As for `soslasso.path`.
    class_weight : "balanced" or dict, optional
        Balanced weights are worked out within each task, from the rows in use alone.
    **options
        Passed to `soslasso.path` in every fit: `standardize`, `bounds`, `tol` and so on.

    Attributes
    ----------
    X, y, sample_weight, offset : list
        One entry per task, also when there is one task.
    classes : ndarray or None
        The sorted labels of all the tasks, for the logistic and multinomial losses.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: str = "squared",
        *,
        sample_weight: Any = None,
        offset: Any = None,
        class_weight: ClassWeight = None,
        **options: Any,
    ) -> None:
        self.multi_task = is_task_list(X)
        self.loss, self.class_weight, self.options = loss, class_weight, options
        # Converted here once, so that no fold pays for it.
        tasks = [as_matrix(x, f"X{self.of_task(task)}") for task, x in enumerate(X if self.multi_task else [X])]
        self.X = [sparse.csc_array(x, dtype=float) if sparse.issparse(x) else x for x in tasks]
        self.y = self.per_task("y", y, 2)
        self.offset = self.per_task("offset", offset, 2)
        self.sample_weight = [
            np.ones(self.X[task].shape[0])
            if weights is None
            else finite_floats(weights, f"sample_weight{self.of_task(task)}", non_negative=True)
            for task, weights in enumerate(self.per_task("sample_weight", sample_weight))
        ]
        self.classes = np.unique(np.concatenate(self.y)) if get_loss(loss).classifies else None
        self.weighted = sample_weight is not None
        if isinstance(class_weight, Mapping) and self.classes is not None:
            labels = set(self.classes.tolist())
            if (unknown := set(class_weight) - labels) and labels - set(class_weight):
                raise ValueError(f"class_weight names {list(unknown)}, but the classes are {sorted(labels)}.")

    @property
    def n_outputs(self) -> int:
        """How many blocks of coefficients each task has: one per response, or per class if multinomial."""
        if self.classes is not None:
            return len(self.classes) if self.loss == "multinomial" else 1
        return self.y[0].shape[1] if self.y[0].ndim == 2 else 1

    @property
    def n_coefficients(self) -> int:
        """Their number over all the tasks and blocks."""
        return self.n_outputs * sum(x.shape[1] for x in self.X)

    def task_blocks(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut one value per coefficient into an array of blocks x features for each task."""
        edges = self.n_outputs * np.cumsum([x.shape[1] for x in self.X])
        return [part.reshape(self.n_outputs, -1) for part in np.split(values, edges[:-1])]

    def spread(self, name: str, values: Any, default: float) -> np.ndarray:
        """One value per coefficient, from feature weights or bounds in any form that `path` takes."""
        values = np.asarray(flatten(default if values is None else values), dtype=float)
        if len(values) == 1:
            return np.full(self.n_coefficients, values[0])
        return values[coefficient_sources(len(values), [x.shape[1] for x in self.X], self.n_outputs, name)]

    def feature_weights(self, penalty: Penalty) -> np.ndarray:
        """The penalty's weight on each coefficient."""
        return penalty.resolve_weights([x.shape[1] for x in self.X], self.n_outputs)

    def column_scales(self, rows: Rows | None = None) -> np.ndarray:
        """For each coefficient, what standardising on `rows` divides its column by."""
        factors = [
            as_design(x, weights / weights.sum(), centre=True, standardize=True).factor
            for x, weights in zip(self.X, self.weights(rows), strict=True)
        ]
        return 1 / self.spread("X", [np.where(factor > 0, factor, 1.0) for factor in factors], 1.0)

    def per_task(self, name: str, values: Any, max_ndim: int = 1) -> list[Any]:
        """Turn an argument with one value per row into a list of arrays, one per task."""
        if values is None:
            return [None] * len(self.X)
        values = per_task(values, name, len(self.X)) if self.multi_task else [values]
        arrays = [
            None if value is None else np.full(x.shape[0], value) if np.isscalar(value) else np.asarray(value)
            for x, value in zip(self.X, values, strict=True)
        ]
        for task, (x, array) in enumerate(zip(self.X, arrays, strict=True)):
            if array is not None and (array.shape[:1] != x.shape[:1] or array.ndim > max_ndim):
                raise ValueError(
                    f"{name}{self.of_task(task)} has shape {array.shape}, but needs one entry for each of "
                    f"X's {x.shape[0]} rows."
                )
        return arrays

    def of_task(self, task: int) -> str:
        """Words that place an error in its task, if there are several."""
        return f" of task {task}" if self.multi_task else ""

    def as_given(self, entries: Sequence[Any]) -> Any:
        """A list if X was a list of tasks, and otherwise the only entry."""
        if all(entry is None for entry in entries):
            return None
        return list(entries) if self.multi_task else entries[0]

    def weights(self, rows: Rows | None = None) -> list[np.ndarray]:
        """The weight of every row of each task: zero outside `rows`, and including the class weights."""
        weights = self.sample_weight
        if rows is not None:
            weights = [w * row_counts(kept, len(w)) for w, kept in zip(weights, rows, strict=True)]
        return [weigh_classes(y, self.class_weight, w) for y, w in zip(self.y, weights, strict=True)]

    def _arguments(self, penalty: Any, rows: Rows | None) -> dict[str, Any]:
        unweighted = rows is None and not self.weighted and self.class_weight is None
        return {
            "X": self.as_given(self.X),
            "y": self.as_given(self.y),
            "penalty": penalty,
            "loss": self.loss,
            "sample_weight": None if unweighted else self.as_given(self.weights(rows)),
            "offset": self.as_given(self.offset),
            "classes": self.classes,
            **self.options,
        }

    def path(self, penalty: Any, rows: Rows | None = None, **options: Any) -> "solvers.PathResult":
        """Fit on `rows` (by default all). The options, such as `fractions`, go to `soslasso.path`."""
        return solvers.path(**self._arguments(penalty, rows) | options)

    def alpha_grid(self, penalty: Any, **options: Any) -> np.ndarray:
        """The default grid for all the rows."""
        return solvers.alpha_grid(**self._arguments(penalty, None) | options)


def held_out_loss(problem: Problem, rows: Rows, margins: Sequence[np.ndarray]) -> np.ndarray:
    """The loss at each alpha: a weighted mean over each task's `rows`, then a mean over the tasks.

    It is measured from the saturated model, so it is half the mean deviance. The rows may pool several
    folds. Tasks with no weighted row are left out, and the result is NaN if that is all of them.
    """
    loss, means = get_loss(problem.loss), []
    for y, weights, kept, margin in zip(problem.y, problem.sample_weight, rows, margins, strict=True):
        y, weights = y[kept], weigh_classes(y[kept], problem.class_weight, weights[kept])
        if not (counted := weights > 0).any():
            continue
        y, weights = y[counted], weights[counted]
        y = y.astype(float) if problem.classes is None else np.searchsorted(problem.classes, y)
        total = weights @ loss.pointwise(y, margin[counted]) - weights @ loss.saturated(y)
        means.append(total / weights.sum())
    return np.mean(means, axis=0) if means else np.full(margins[0].shape[1], np.nan)
