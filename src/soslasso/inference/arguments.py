"""Names, levels and seeds, as all the estimators here read them."""

from typing import Any

import numpy as np

from soslasso.data.labelled import names_or_numbers
from soslasso.runtime.arrays import number_in, one_of


def feature_names(model: Any, task: int = 0) -> list[str]:
    """The names seen in `fit`, or x0, x1 and so on."""
    count = model.coef_[task].shape[-1] if hasattr(model, "task_feature_names_") else model.n_features_in_
    return names_or_numbers(model._feature_names(task), count)


def check_flags(model: Any, *names: str) -> None:
    """Refuse any of these parameters that is not True or False."""
    for name in names:
        one_of(getattr(model, name), name, (True, False))


def check_level(level: float) -> float:
    """Refuse a probability that is not one, such as a percentage."""
    return number_in(level, "level", 0, 1, ends=False)


def which_response(response: int | None, count: int) -> int:
    """The column of y that a summary is of."""
    if response is None and count > 1:
        raise ValueError(f"y had {count} columns. Choose one with summary(response=...).")
    if response is not None and response not in range(-count, count):
        raise ValueError(f"response must be the index of one of y's {count} column(s), not {response!r}.")
    return response or 0


def generator(random_state: Any) -> np.random.Generator:
    """A generator that can spawn others, which one wrapped around a RandomState cannot."""
    return np.random.default_rng(np.random.default_rng(random_state).integers(2**63, size=2))
