"""Class labels: checking, numbering and weighing them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from soslasso.runtime.arrays import Floats, Ints, check_rows, finite_floats

ClassWeight = str | Mapping[Any, float] | None
# Up to this many classes are believed, however few the rows.
_PLAUSIBLE_CLASSES = 20
# Each class has its own coefficients, and its own margin in every row.
MOST_CLASSES = 1000


def read_labels(values: Any, name: str, n_rows: int) -> np.ndarray:
    labels = np.asarray(values)
    if labels.shape == (n_rows, 1):
        labels = labels.ravel()
    check_rows(labels, name, n_rows)
    if labels.dtype.kind == "f":
        finite_floats(labels, name)
    elif labels.dtype == object:
        for row, label in enumerate(labels):
            if label is None or type(label).__name__ == "NAType" or label != label:
                raise ValueError(f"{name} has a missing label ({label!r}) at index {row}.")
    return labels


def find_classes(labels: Sequence[np.ndarray], given: Any) -> np.ndarray:
    """The sorted labels of all the tasks, or else those `given`."""
    if len({own.dtype.kind in "US" for own in labels if own.dtype != object}) > 1:
        raise ValueError("y holds text labels in some tasks and numbers in others.")
    try:
        classes = np.unique(np.concatenate(labels) if given is None else given)
    except TypeError as error:
        raise ValueError(f"y's labels cannot be sorted, as they are of mixed kinds: {error}") from None
    n_rows = sum(map(len, labels))
    if len(classes) > max(_PLAUSIBLE_CLASSES, n_rows / 2):
        raise ValueError(f"y has {len(classes)} classes in {n_rows} rows; is it a measurement?")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}; is it a measurement?")
    return classes


def class_numbers(labels: np.ndarray, classes: np.ndarray, weights: Floats, name: str) -> Ints:
    """Each row's place among `classes`. Only a row of weight 0 may have another label."""
    matches = labels == classes[:, None]
    unknown = labels[~matches.any(axis=0) & (weights > 0)]
    if len(unknown):
        raise ValueError(f"{name} has the label {unknown[:1].tolist()[0]!r}, which is not in classes.")
    return matches.argmax(axis=0)


def read_class_weight(class_weight: ClassWeight, classes: np.ndarray | None) -> Floats | str | None:
    """None, "balanced", or a factor for each class."""
    if class_weight is None:
        return None
    if classes is None:
        raise ValueError("class_weight needs a loss for classes.")
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        unknown = [label for label in class_weight if label not in labels]
        if unknown and any(label not in class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
        return finite_floats([class_weight.get(label, 1.0) for label in labels], "class_weight", non_negative=True)
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise ValueError(f"class_weight must be 'balanced', a dict or None, not {class_weight!r}.")
    return class_weight


def weigh_classes(numbers: Ints, factors: Floats | str | None, weights: Floats) -> Floats:
    """Multiply one task's row weights by those of their classes, as `read_class_weight` gives them."""
    if factors is None or not len(weights):
        return weights
    if isinstance(factors, str):
        totals = np.bincount(numbers, weights)
        even_share = totals.sum() / max(np.count_nonzero(totals), 1)
        factors = np.divide(even_share, totals, out=np.zeros(len(totals)), where=totals > 0)
    return weights * factors[numbers]
