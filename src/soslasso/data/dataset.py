"""The data of a fit, checked once. Folds, permutations and candidates all take views of it."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from soslasso.data.classes import (
    ClassWeight,
    class_numbers,
    find_classes,
    read_class_weight,
    read_labels,
    weigh_classes,
)
from soslasso.data.inputs import as_storage, is_task_list, per_task, read_offset, read_weights
from soslasso.data.storage import Design, Storage
from soslasso.losses import Loss, class_loss, get_loss
from soslasso.penalties.base import Penalty, coefficient_sources, flatten
from soslasso.runtime.arrays import Floats, Ints, check_rows

# One array of row indices for each task.
Rows = Sequence[np.ndarray]


def row_counts(rows: np.ndarray, n_rows: int) -> Ints:
    """How often each row occurs among indices or in a mask. In a bootstrap sample it can be twice."""
    return np.bincount(np.arange(n_rows)[rows], minlength=n_rows)


class Dataset:
    """One task or several. Everything is checked here but the entries of X, which are as they are first read.

    The arguments are those of `soslasso.path`. A `loss` of None is the one for y's number of classes, and
    `task_names` stand for the tasks in messages. `fit_intercept` and `penalised` decide how factors are coded.

    Attributes
    ----------
    storages, y, sample_weight, offset, feature_names, codings : list
        One entry for each task, also when there is one task. An offset is rows x outputs, or None.
    given_weight : list
        `sample_weight` as it was before any rows were held out or classes weighed.
    targets : list
        y as the loss reads it, with classes by number.
    classes : ndarray or None
        The sorted labels of all the tasks.
    output_shape : tuple
        Of one row's linear predictor: empty, or the number of responses or classes.
    """

    # Whether a label that occurs only in rows of weight 0 is a class.
    _counts_unweighted_labels = False

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: str | Loss | None = "squared",
        *,
        sample_weight: Any = None,
        offset: Any = None,
        class_weight: ClassWeight = None,
        classes: Any = None,
        task_names: Sequence[str] | None = None,
        fit_intercept: bool = True,
        penalised: bool = True,
    ) -> None:
        if y is None:
            raise ValueError("Fitting requires y to be passed, but the target y is None.")
        self.multi_task, self._task_names = is_task_list(X), task_names
        tasks = X if self.multi_task else [X]
        chosen = None if loss is None else get_loss(loss)
        # A loss with no intercept ignores constants, and so needs none from a factor.
        intercept = fit_intercept or (chosen is not None and not chosen.has_intercept)
        self.storages = [
            as_storage(own, f"X{self.of_task(task)}", penalised=penalised, intercept=intercept)
            for task, own in enumerate(tasks)
        ]
        self.feature_names = [storage.feature_names for storage in self.storages]
        self.codings = [storage.coding for storage in self.storages]
        self.weighted = sample_weight is not None
        self.sample_weight = self.given_weight = self._each(read_weights, sample_weight, "sample_weight")
        self.classes: np.ndarray | None = None
        if chosen is None or chosen.classifies:
            self.y = self._each(read_labels, y, "y")
            self.classes = find_classes(self._counted_labels(), classes)
            self.loss: Loss = chosen or class_loss(len(self.classes))
        else:
            self.y, self.loss = self._each(chosen.read, y, "y"), chosen
        self._read_targets()
        self._class_factors = read_class_weight(class_weight, self.classes)
        self.offset = self._each(read_offset, offset, "offset", self.n_outputs)
        # What the solvers have made of these rows, where fits may share it. See `training`.
        self.prepared: dict[Any, Any] | None = None

    def _each(self, read: Callable[..., Any], values: Any, name: str, *more: Any) -> list[Any]:
        given = per_task(values, name, len(self.storages)) if self.multi_task else [values]
        return [
            read(own, name + self.of_task(task), storage.shape[0], *more)
            for task, (own, storage) in enumerate(zip(given, self.storages, strict=True))
        ]

    def _counted_labels(self) -> list[np.ndarray]:
        if self._counts_unweighted_labels or not self.weighted:
            return self.y
        return [labels[weights > 0] for labels, weights in zip(self.y, self.sample_weight, strict=True)]

    def _read_targets(self) -> None:
        self.targets = self.y
        if self.classes is not None:
            self.targets = [
                class_numbers(labels, self.classes, weights, f"y{self.of_task(task)}")
                for task, (labels, weights) in enumerate(zip(self.y, self.sample_weight, strict=True))
            ]
            self._check_trainable()
        n_classes = 0 if self.classes is None else len(self.classes)
        shapes = [self.loss.output_shape(y, n_classes) for y in self.targets]
        if len(set(shapes)) > 1:
            found = ", ".join(str(y.shape) for y in self.y)
            raise ValueError(f"y must have the same number of responses in every task, but has shapes {found}.")
        self.output_shape = shapes[0]

    def _check_trainable(self) -> None:
        for task, (y, weights) in enumerate(zip(self.targets, self.sample_weight, strict=True)):
            if not weights.any():
                raise ValueError(f"No training row{self.of_task(task)} has a positive weight.")
            if self.classes is not None and len(present := np.bincount(y, weights).nonzero()[0]) == 1:
                label = self.classes[present].tolist()[0]
                raise ValueError(f"y{self.of_task(task)} has only one class, {label!r}, in its weighted rows.")

    @property
    def n_rows(self) -> tuple[int, ...]:
        """Each task's number of rows, whatever their weights."""
        return tuple(storage.shape[0] for storage in self.storages)

    @property
    def n_features(self) -> tuple[int, ...]:
        """Each task's number of features."""
        return tuple(storage.shape[1] for storage in self.storages)

    @property
    def n_columns(self) -> tuple[int, ...]:
        """Each task's number of columns as X was given, where a factor is one."""
        return tuple(
            len(coding.columns) if coding else p for coding, p in zip(self.codings, self.n_features, strict=True)
        )

    @property
    def n_outputs(self) -> int:
        """How many blocks of coefficients each task has: one per response, or per class if multinomial."""
        return self.output_shape[0] if self.output_shape else 1

    @property
    def n_coefficients(self) -> int:
        """Their number over all the tasks and blocks."""
        return self.n_outputs * sum(self.n_features)

    def of_task(self, task: int) -> str:
        """Words that place an error in its task, if there are several."""
        if self._task_names:
            return f" of {self._task_names[task]}"
        return f" of task {task}" if self.multi_task else ""

    def per_task(self, name: str, values: Any, max_ndim: int = 1) -> list[Any]:
        """Turn an argument with one value per row into a list of arrays, one per task."""

        def read(own: Any, own_name: str, n_rows: int) -> np.ndarray | None:
            if own is None:
                return None
            array = np.full(n_rows, own) if np.isscalar(own) else np.asarray(own)
            check_rows(array, own_name, n_rows, max_ndim)
            return array

        return self._each(read, values, name)

    def as_given(self, entries: Sequence[Any]) -> Any:
        """A list if X was a list of tasks, and otherwise the only entry."""
        if all(entry is None for entry in entries):
            return None
        return list(entries) if self.multi_task else entries[0]

    def task_blocks(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut one value per coefficient into an array of blocks x features for each task."""
        edges = itertools.accumulate((self.n_outputs * p for p in self.n_features), initial=0)
        return [values[start:stop].reshape(self.n_outputs, -1) for start, stop in itertools.pairwise(edges)]

    def spread(self, name: str, values: Any, default: float) -> Floats:
        """One value per coefficient, from feature weights or bounds in any form that `path` takes."""
        values = np.asarray(flatten(default if values is None else values), dtype=float)
        if len(values) == 1:
            return np.full(self.n_coefficients, values[0])
        return values[coefficient_sources(len(values), self.n_features, self.n_outputs, name)]

    def feature_weights(self, penalty: Penalty) -> Floats:
        """The penalty's weight on each coefficient."""
        return penalty.resolve_weights(self.n_features, self.n_outputs)

    def column_scales(self, rows: Rows | None = None) -> Floats:
        """For each coefficient, what standardising on `rows` divides its column by."""
        spreads = [design.spread for design in self.training(rows).designs(centre=True, standardize=False)]
        return self.spread("X", [np.where(spread > 0, spread, 1.0) for spread in spreads], 1.0)

    def _sample_weights(self, rows: Rows | None) -> list[Floats]:
        if rows is None:
            return self.sample_weight
        return [own * row_counts(kept, len(own)) for own, kept in zip(self.sample_weight, rows, strict=True)]

    def _with_class_weights(self, weights: Sequence[Floats]) -> list[Floats]:
        return [weigh_classes(y, self._class_factors, own) for y, own in zip(self.targets, weights, strict=True)]

    def weights(self, rows: Rows | None = None) -> list[Floats]:
        """The weight of every row of each task: zero outside `rows`, and including the class weights."""
        return self._with_class_weights(self._sample_weights(rows))

    def weights_within(self, task: int, rows: Ints) -> Floats:
        """The weights of some of a task's rows, with any classes balanced among those rows."""
        weights = self.sample_weight[task][rows]
        if self._class_factors is None:
            return weights
        return weigh_classes(self.targets[task][rows], self._class_factors, weights)

    def training(self, rows: Rows | None = None) -> Self:
        """What a fit on `rows` (by default all) sees. X is not copied: the other rows get a weight of 0.

        Class weights and any preprocessing are learned from these rows alone.
        """
        view, weights = copy.copy(self), self._sample_weights(rows)
        view.storages = [storage.learned_from(own) for storage, own in zip(self.storages, weights, strict=True)]
        view.sample_weight, view._class_factors, view.prepared = self._with_class_weights(weights), None, None
        if rows is not None or self._class_factors is not None:
            view._check_trainable()
        return view

    def relabelled(self, y: Sequence[np.ndarray]) -> Self:
        """The same rows with other values of y, one array for each task, such as a permutation's."""
        view = copy.copy(self)
        view.y, view.prepared = list(y), None
        view._read_targets()
        return view

    def narrowed(self, features: Sequence[Ints]) -> Self:
        """Only these columns of each task."""
        view = copy.copy(self)
        view.storages = [as_storage(X.take(features=own)) for X, own in zip(self.storages, features, strict=True)]
        view.feature_names, view.codings, view.prepared = [None] * len(features), [None] * len(features), None
        return view

    def with_task(self, task: int, storage: Storage, y: Floats, weights: Floats) -> Self:
        """The same data, but for one task, whose rows give way to these. They are numbers, with no offset."""
        view = copy.copy(self)
        changes = {"storages": storage, "y": y, "targets": y, "sample_weight": weights, "offset": None}
        for name, value in changes.items():
            entries = list(getattr(self, name))
            entries[task] = value
            setattr(view, name, entries)
        view.weighted, view.prepared = True, None
        return view

    def coded(self, rows: Rows) -> tuple[list[Floats], list[Floats]]:
        """Copies of these rows' y, as the loss evaluates it, and of their offsets as outputs x rows."""
        ys, offsets = [], []
        for target, offset, own in zip(self.targets, self.offset, rows, strict=True):
            ys.append(self.loss.coded(target[own], self.n_outputs))
            offsets.append(np.zeros((self.n_outputs, len(own))) if offset is None else offset[own].T)
        depth = max(map(len, ys))  # kernels find a task's y by its rows, so all need as many numbers to a row
        return [y if len(y) == depth else np.pad(y, ((0, depth - len(y)), (0, 0))) for y in ys], offsets

    def with_loss(self, loss: Loss) -> Self:
        """The same data, under the same kind of loss with other parameters."""
        view = copy.copy(self)
        view.loss, view.prepared = loss, None
        return view

    def designs(self, *, centre: bool, standardize: bool) -> list[Design]:
        """Each task's X under its row weights. Call it on what `training` returns."""
        designs = []
        for task, (storage, weights) in enumerate(zip(self.storages, self.sample_weight, strict=True)):
            weights = weights / weights.max()  # so that their sum cannot overflow
            name = f"X{self.of_task(task)}"
            designs.append(storage.design(weights / weights.sum(), centre=centre, standardize=standardize, name=name))
        return designs
