"""Awkward but valid input, through every regressor."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import soslasso as sl
from soslasso.penalties import MCP
from tests.estimators.simulated import regression

MODELS = [
    sl.Lasso(0.1),
    sl.ElasticNet(0.1),
    sl.LassoCV(alphas=8),
    sl.ElasticNetCV(alphas=8),
    sl.Ridge(),
    sl.RidgeCV(),
    sl.LinearRegression(),
    sl.SparseRegressor(MCP(), 0.1),
    sl.SparseRegressorCV(n_alphas=8, standardize=True),
    sl.SparseRegressorIC(n_alphas=8),
    sl.SOSLasso(np.arange(20) // 4, 0.1),
    sl.RelaxedLasso(0.1),
    sl.AdaptiveLasso(0.1),
    sl.ConstrainedLasso(2),
    sl.BasisPursuit(300),
]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def test_a_constant_response_is_all_intercept(model):
    model.fit(regression(50, 20)[0], np.ones(50))
    np.testing.assert_allclose([model.intercept_, *model.coef_], [1] + [0] * 20, atol=1e-12)


def test_constant_columns_get_no_coefficient(model):
    X, y = regression(50, 20)
    X[:, 15], X[:, 16:] = 1, 0
    model.fit(X, y)
    np.testing.assert_allclose(model.coef_[15:], np.zeros(5), atol=1e-12)
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize(("storage", "error"), [(sparse.csr_array, 1e-6), (np.float32, 1e-4)])
def test_storage_does_not_change_the_fit(model, storage, error):
    X, y = regression(50, 20)
    X, y = np.maximum(X, 0), y + 10
    np.testing.assert_allclose(model.fit(storage(X), y).coef_, clone(model).fit(X, y).coef_, atol=error)


@pytest.mark.parametrize("order", "CF")
def test_the_callers_arrays_are_only_read(model, order):
    X, y = regression(50, 20)
    data = [np.array(X, order=order), y] + [np.linspace(0, 2, 50)] * (not isinstance(model, sl.SparseRegressorIC))
    before = [array.copy() for array in data]
    for array in data:
        array.flags.writeable = False
    model.fit(*data)
    for array, copy in zip(data, before, strict=True):
        np.testing.assert_array_equal(array, copy)
