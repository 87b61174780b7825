"""Checks on the data that `path` is given. Errors name the argument, the task and the place."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from soslasso.data import as_matrix, column_names, is_task_list
from soslasso.losses import Loss
from soslasso.runtime.arrays import Floats, as_floats, finite_floats, refuse_entry


@dataclass
class Task:
    """One checked data set. `y` and `offset` have a row for each output, and `weight` sums to 1."""

    X: Any
    y: Floats
    weight: Floats
    offset: Floats | None
    suffix: str


@dataclass
class Data:
    tasks: list[Task]
    multi_task: bool
    multi_output: bool
    classes: np.ndarray | None
    feature_names: list[list[str] | None] | None

    @property
    def n_features(self) -> tuple[int, ...]:
        return tuple(task.X.shape[1] for task in self.tasks)

    @property
    def n_outputs(self) -> int:
        return len(self.tasks[0].y)


def per_task(values: Any, name: str, n_tasks: int) -> list[Any]:
    """An argument that must come once for each task, or not at all."""
    if values is None:
        return [None] * n_tasks
    if not isinstance(values, list | tuple | np.ndarray) or len(values) != n_tasks:
        found = f"it has {len(values)} items" if hasattr(values, "__len__") else f"it is {values!r}"
        raise ValueError(f"X is a list of {n_tasks} tasks, so {name} must be a list of {n_tasks} too; {found}.")
    return list(values)


def task_suffixes(n_tasks: int, multi_task: bool) -> list[str]:
    """What follows an argument's name in a message."""
    return [f" of task {task}" for task in range(n_tasks)] if multi_task else [""]


def _check_rows(array: np.ndarray, name: str, n_rows: int, max_ndim: int) -> None:
    if not 1 <= array.ndim <= max_ndim or len(array) != n_rows or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, but needs one entry for each of X's {n_rows} rows.")


def _weights(values: Any, name: str, n_rows: int) -> Floats:
    if values is None:
        return np.full(n_rows, 1 / n_rows)
    weight = finite_floats(values, name, non_negative=True)
    weight = np.full(n_rows, weight) if weight.ndim == 0 else weight
    _check_rows(weight, name, n_rows, 1)
    if not weight.any():
        raise ValueError(f"{name} is zero in every row; at least one weight must be positive.")
    weight = weight / weight.max()
    return weight / weight.sum()


def read_offset(values: Any, name: str, n_rows: int, n_outputs: int) -> Floats | None:
    """An offset with a row for each output."""
    if values is None:
        return None
    offset = finite_floats(values, name)
    offset = np.full(n_rows, offset) if offset.ndim == 0 else offset
    if offset.shape not in ((n_rows,), (n_rows, 1), (n_rows, n_outputs)):
        shapes = f"({n_rows},)" + (f" or ({n_rows}, {n_outputs})" if n_outputs > 1 else "")
        raise ValueError(f"{name} has shape {offset.shape}, but needs {shapes}.")
    return np.broadcast_to(np.atleast_2d(offset.T), (n_outputs, n_rows))


def _labels(values: Any, name: str, n_rows: int) -> np.ndarray:
    labels = np.asarray(values)
    labels = labels.ravel() if labels.shape == (n_rows, 1) else labels
    _check_rows(labels, name, n_rows, 1)
    if labels.dtype.kind == "f":
        finite_floats(labels, name)
    elif labels.dtype == object:
        for row, label in enumerate(labels):
            if label is None or type(label).__name__ == "NAType" or label != label:
                raise ValueError(f"{name} has a missing label ({label!r}) at index {row}.")
    return labels


def _class_indicators(
    labels: list[np.ndarray], weights: list[Floats], suffixes: list[str], loss: Loss, classes: Any
) -> tuple[list[Floats], np.ndarray]:
    if len({own.dtype.kind in "US" for own in labels if own.dtype != object}) > 1:
        raise ValueError("y holds text labels in some tasks and numbers in others.")
    used = [own[weight > 0] for own, weight in zip(labels, weights, strict=True)]
    try:
        classes = np.unique(np.concatenate(used) if classes is None else classes)
    except TypeError as error:
        raise ValueError(f"y's labels cannot be sorted, as they are of mixed kinds: {error}") from None
    if len(classes) > 2 and not loss.couples_outputs:
        raise ValueError(f"y has {len(classes)} classes, but loss={loss.name!r} takes two; use loss='multinomial'.")
    if len(classes) > max(20, sum(map(len, used)) / 2):
        raise ValueError(f"y has {len(classes)} classes in {sum(map(len, used))} rows; is it a measurement?")
    coded = []
    for own, kept, suffix in zip(labels, used, suffixes, strict=True):
        if (kept == kept[0]).all():
            raise ValueError(f"y{suffix} has only one class, {kept[:1].tolist()[0]!r}, in its weighted rows.")
        unknown = kept[~np.isin(kept, classes)]
        if len(unknown):
            raise ValueError(f"y{suffix} has the label {unknown[:1].tolist()[0]!r}, which is not in classes.")
        coded.append((own == (classes if loss.couples_outputs else classes[1:])[:, None]).astype(float))
    return coded, classes


def _responses(values: Any, name: str, n_rows: int, loss: Loss) -> Floats:
    y = as_floats(values, name)
    _check_rows(y, name, n_rows, 2)
    if not np.abs(y).max() < 1e150:
        refuse_entry(name, y, np.abs(finite_floats(y, name)) >= 1e150, "it is too large to square")
    if loss.mean_range[0] == 0:
        refuse_entry(name, y, y < 0, "counts cannot be negative")
    return y


def read_data(X: Any, y: Any, loss: Loss, sample_weight: Any, offset: Any, classes: Any) -> Data:
    """Check everything but the entries of X, which are checked as they are first read."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    multi_task = is_task_list(X)
    if not multi_task:
        X, y, sample_weight, offset = [X], [y], [sample_weight], [offset]
    suffixes = task_suffixes(len(X), multi_task)
    matrices = [as_matrix(own, f"X{suffix}") for own, suffix in zip(X, suffixes, strict=True)]
    rows = [matrix.shape[0] for matrix in matrices]

    def each(read: Any, values: Any, name: str, *more: Any) -> list[Any]:
        given = zip(per_task(values, name, len(X)), suffixes, rows, strict=True)
        return [read(own, name + suffix, n_rows, *more) for own, suffix, n_rows in given]

    weights = each(_weights, sample_weight, "sample_weight")
    if loss.classifies:
        ys, classes = _class_indicators(each(_labels, y, "y"), weights, suffixes, loss, classes)
        multi_output = loss.couples_outputs
    else:
        ys, classes = each(_responses, y, "y", loss), None
        if len({own.shape[1:] for own in ys}) > 1:
            shapes = ", ".join(str(own.shape) for own in ys)
            raise ValueError(f"y must have the same number of responses in every task, but has shapes {shapes}.")
        multi_output = ys[0].ndim == 2
        ys = [own.T if multi_output else own[None] for own in ys]
    offsets = each(read_offset, offset, "offset", len(ys[0]))
    names = [column_names(own) for own in X]
    tasks = [Task(*fields) for fields in zip(matrices, ys, weights, offsets, suffixes, strict=True)]
    return Data(tasks, multi_task, multi_output, classes, names if any(names) else None)
