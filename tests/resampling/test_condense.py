import numpy as np
import pytest
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import soslasso as sl
from soslasso.penalties import L1, L1L2
from soslasso.resampling.condense import condense
from soslasso.resampling.splits import GivenFolds
from soslasso.tuning import Problem, cross_validate, make_folds
from tests.estimators.simulated import regression, tasks

N = 1200


def assert_same_tables(problem, cv, n_rows):
    folds = make_folds(problem, cv)
    short, splits = condense(problem, GivenFolds(folds))
    assert sum(map(len, short.y)) <= n_rows
    tables = [
        cross_validate(*pair, [L1(), L1L2()], fractions=[0.9, 0.1, 1e-3])
        for pair in ((problem, folds), (short, splits.folds))
    ]
    np.testing.assert_allclose(tables[1].loss, tables[0].loss, rtol=1e-7)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"fit_intercept": False}, {"bounds": (-1, 1)}])
@pytest.mark.parametrize(
    "cv",
    [
        KFold(4, shuffle=True, random_state=0),
        TimeSeriesSplit(3),
        ShuffleSplit(3, random_state=0),
        [(np.r_[:900, :300], np.r_[897:N])],
    ],
    ids=["k-fold", "series", "overlapping", "repeats"],
)
def test_losses_are_unchanged(cv, options):
    X, y = regression(N)
    problem = Problem(X, y, sample_weight=np.arange(N) % 3, offset=np.sin(X[:, 5]), **options)
    assert_same_tables(problem, cv, 100)


def test_awkward_columns():
    X, y = regression(N)
    X[:, 4], X[:, 5], X[:, 6], X[:, 7] = X[:, 0], 0.1, X[:, 6] + 1e6, np.arange(N) < 400
    X[7, 8] = 1e12
    assert_same_tables(Problem(X.astype(np.float32), y, standardize=True), 3, 40)


def test_tasks_and_responses():
    X, y = tasks(shapes=[(40, 6), (N, 8)])
    Y = [np.column_stack([own, x[:, 3] ** 2]) for x, own in zip(X, y, strict=True)]
    assert_same_tables(Problem(X, Y, offset=[x[:, 0] for x in X]), 3, 80)


def test_many_distinct_folds_are_left_alone():
    problem = Problem(*regression(N))
    assert condense(problem, GivenFolds(make_folds(problem, 100))) is None


def test_bad_values_are_named_by_their_own_row():
    X, y = regression(N)
    X[1100, 2] = np.nan
    with pytest.raises(ValueError, match="row 1100, column 2"):
        sl.LassoCV().fit(X, y)
