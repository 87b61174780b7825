"""Arrays with names go by name. Each fit must equal that of the same values in the columns' order."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import soslasso as sl
from soslasso.penalties import L1, MCP, SOS, Group
from tests.estimators.simulated import regression

X, Y = regression(60, 4)
FRAME = pd.DataFrame(X, columns=list("abcd"))
WEIGHTS = pd.Series({"a": 9.0, "b": 0.0, "c": 1.0, "d": 3.0})
LABELS = pd.Series({"a": "u", "b": "v", "c": "v", "d": "v"})
MODELS = {
    "weights": lambda put: sl.SparseRegressor(L1(put(WEIGHTS)), 0.3),
    "nonconvex": lambda put: sl.SparseRegressor(MCP(weights=put(WEIGHTS)), 0.3),
    "two stages": lambda put: sl.SparseRegressorCV(L1(put(WEIGHTS)), alphas=[1, 0.3], adaptive=1, relax=0.5),
    "criterion": lambda put: sl.SparseRegressorIC(L1(put(WEIGHTS)), alphas=[1, 0.3]),
    "sets": lambda put: sl.SOSLasso(put(LABELS), 0.5, weights=put(WEIGHTS)),
    "set weights": lambda put: sl.SparseRegressor(Group(list(LABELS), set_weights=put(pd.Series({"u": 9, "v": 0.1})))),
    "bounds": lambda put: sl.SparseRegressor(alpha=0.1, bounds=(put(WEIGHTS - 5), put(WEIGHTS + 0.1)), positive=True),
}


@pytest.mark.parametrize("named", [lambda values: values[::-1], lambda values: values[::-1].to_dict()])
@pytest.mark.parametrize("name", MODELS)
def test_names_decide(name, named):
    expected = MODELS[name](pd.Series.to_numpy).fit(X, Y).coef_
    np.testing.assert_allclose(clone(MODELS[name](named)).fit(FRAME, Y).coef_, expected, atol=1e-9)
    assert not np.allclose(MODELS[name](lambda values: values[::-1].to_numpy()).fit(X, Y).coef_, expected)


@pytest.mark.parametrize("weights", [WEIGHTS, [WEIGHTS[::-1], WEIGHTS]])
def test_each_task_is_matched_by_its_own_names(weights):
    frames = [FRAME, FRAME[["d", "b", "a"]]]
    fit = sl.path(frames, [Y, Y], SOS([list(frame) for frame in frames], weights=weights), alphas=[1e3])
    assert [coef.nonzero()[0].tolist() for coef in fit.task_coef()] == [[1], [1]]


def test_a_stable_feature_is_forced_by_name():
    selection = sl.StabilitySelection(L1(WEIGHTS[::-1]), n_pairs=3, random_state=0).fit(FRAME, FRAME.c)
    assert selection.get_support().tolist() == [False, True, True, False]


def test_a_numbered_series_goes_by_position():
    weights = pd.Series(WEIGHTS.to_numpy(), index=[7, 3, 9, 1])
    for data in (X, FRAME):
        assert sl.path(data, Y, L1(weights), alphas=[1e3]).coef.indices.tolist() == [1]


@pytest.mark.parametrize(
    ("data", "weights", "message"),
    [
        (FRAME, WEIGHTS.rename({"c": "C"}), "no entry for 'c'"),
        (FRAME, WEIGHTS.rename({"c": "a"}), "'a' occurs twice"),
        (X, WEIGHTS, "has names, such as 'a', but the features have none"),
    ],
)
def test_names_that_cannot_be_matched_are_refused(data, weights, message):
    with pytest.raises(ValueError, match=message):
        sl.path(data, Y, L1(weights))
