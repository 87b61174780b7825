"""Names, levels and seeds, as all the estimators here read them."""

from typing import Any

import numpy as np

from soslasso.runtime.arrays import number_in, one_of


def feature_names(model: Any) -> list[str]:
    """The names seen in `fit`, or x0, x1 and so on."""
    if hasattr(model, "feature_names_in_"):
        return [str(name) for name in model.feature_names_in_]
    return [f"x{index}" for index in range(model.n_features_in_)]


def check_flags(model: Any, *names: str) -> None:
    """Refuse any of these parameters that is not True or False."""
    for name in names:
        one_of(getattr(model, name), name, (True, False))


def check_level(level: float) -> float:
    """Refuse a probability that is not one, such as a percentage."""
    return number_in(level, "level", 0, 1, ends=False)


def generator(random_state: Any) -> np.random.Generator:
    """A generator that can spawn others, which one wrapped around a RandomState cannot."""
    return np.random.default_rng(np.random.default_rng(random_state).integers(2**63, size=2))
