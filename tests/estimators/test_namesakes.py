import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold

import soslasso as sl
from tests.estimators.simulated import regression

NAMES = ["Lasso", "ElasticNet", "MultiTaskLasso", "LassoCV", "ElasticNetCV"]
ALGORITHM_ATTRIBUTES = {"n_iter_", "dual_gap_", "eps_"}


def assert_same_fit(name, X, y, sample_weight=None, **parameters):
    ours = getattr(sl, name)(tol=1e-12, **parameters).fit(X, y, sample_weight)
    theirs = getattr(linear_model, name)(tol=1e-13, max_iter=100_000, **parameters).fit(X, y, sample_weight)
    for attribute in (key for key in vars(theirs) if key.endswith("_")):
        mine, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert np.shape(mine) == np.shape(expected), attribute
        if attribute == "feature_names_in_":
            np.testing.assert_array_equal(mine, expected)
        elif attribute not in ALGORITHM_ATTRIBUTES:
            np.testing.assert_allclose(mine, expected, rtol=1e-5, atol=1e-6, err_msg=attribute)
    assert ours.predict(X).shape == theirs.predict(X).shape
    return ours, theirs


@pytest.mark.parametrize("name", NAMES)
def test_takes_every_argument(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (sl, linear_model))
    for key, parameter in theirs.items():
        assert ours[key].kind == parameter.kind
        if key not in ("tol", "max_iter") and parameter.default not in ("warn", "deprecated"):
            assert ours[key].default == parameter.default, key


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X).add_prefix("x")])
@pytest.mark.parametrize(
    "parameters", [{}, {"fit_intercept": False}, {"positive": True}, {"sample_weight": np.arange(60) % 4}]
)
def test_same_answers(name, storage, parameters):
    X, y = regression()
    size = {"alphas": 12} if name.endswith("CV") else {"alpha": 0.1}
    assert_same_fit(name, storage(X), y, **size, **parameters)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "MultiTaskLasso"])
@pytest.mark.parametrize("n_responses", [1, 3])
def test_several_responses(name, n_responses):
    X, y = regression()
    Y = np.column_stack([y, X[:, 4] - y, X[:, 0] ** 2])[:, :n_responses]
    ours, theirs = assert_same_fit(name, X, Y, alpha=0.3)
    np.testing.assert_allclose(ours.sparse_coef_.toarray(), theirs.sparse_coef_.toarray(), atol=1e-5)
    np.testing.assert_allclose(ours.set_params(warm_start=True).fit(X, Y).coef_, theirs.coef_, atol=1e-5)


@pytest.mark.parametrize("alphas", [8, [0.01, 1, 0.1]])
def test_list_of_l1_ratios(alphas):
    cv = KFold(4, shuffle=True, random_state=0)
    assert_same_fit("ElasticNetCV", *regression(30, 40), l1_ratio=[0.2, 0.6, 1.0], alphas=alphas, eps=0.01, cv=cv)


def test_multi_task_lasso_refuses_one_response():
    with pytest.raises(ValueError, match="use Lasso"):
        sl.MultiTaskLasso().fit(*regression())


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf, [1, 2], "big"])
def test_bad_alpha_is_named(alpha):
    with pytest.raises(ValueError, match="alpha must be"):
        sl.Lasso(alpha).fit(*regression())


@pytest.mark.parametrize("name", [*NAMES, "Ridge", "RidgeCV", "LinearRegression"])
def test_float32_stays_float32(name):
    X, y = regression()
    X, y = X.astype(np.float32), np.column_stack([y, -y]) if name == "MultiTaskLasso" else y
    ours, theirs = (getattr(module, name)().fit(X, y.astype(np.float32)) for module in (sl, linear_model))
    assert ours.coef_.dtype == ours.intercept_.dtype == ours.predict(X).dtype == theirs.coef_.dtype
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-2)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet", "MultiTaskLasso"])
def test_several_responses_without_an_intercept(name):
    X, y = regression()
    assert_same_fit(name, X, np.column_stack([y, X[:, 4] - y]), alpha=0.3, fit_intercept=False)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_zero_alpha_is_least_squares(name):
    X, y = regression()
    expected = linear_model.LinearRegression().fit(X, y)
    np.testing.assert_allclose(getattr(sl, name)(0).fit(X, y).coef_, expected.coef_, atol=1e-8)
