import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    """Sixty rows in which `y` depends on `a` and `b` alone, and the columns differ in scale."""
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 5))
    frame = pd.DataFrame(X * [1, 100, 0.01, 1, 1], columns=[*"abcde"])
    return frame.assign(y=2 * X[:, 0] - 1.5 * X[:, 1] + 0.5 * random.normal(size=60))


@pytest.fixture
def fit():
    """`fit_table` with few folds, on one core."""
    from soslasso import fit_table

    return lambda table, target="y", **options: fit_table(table, target, **{"n_folds": 3, "jobs": 1} | options)
