"""Coefficients with their features' names, as pandas objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

INTERCEPT = "(intercept)"


def names_or_numbers(names: Sequence[str] | None, count: int) -> list[str]:
    """The features' names, or x0, x1 and so on."""
    return [f"x{index}" for index in range(count)] if names is None else list(names)


def labelled(coef: np.ndarray, intercept: Any, names: Sequence[str] | None, classes: np.ndarray | None) -> Any:
    """One task's coefficients, after any intercept: a Series, or a frame with a column for each class or response."""
    import pandas as pd

    values = np.atleast_2d(coef).T
    index = names_or_numbers(names, len(values))
    if intercept is not None:
        values = np.vstack([np.broadcast_to(intercept, values.shape[1]), values])
        index = [INTERCEPT, *index]
    if coef.ndim == 1 or (classes is not None and len(coef) == 1):
        return pd.Series(values[:, 0], index, name="coefficient")
    return pd.DataFrame(values, index, classes)
