"""A sparse X gives the fit of the same X stored densely, whatever the units of its columns."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import clone
from sklearn.exceptions import ConvergenceWarning

from soslasso import LinearRegression, Ridge, RidgeCV
from soslasso.linalg import rank, ridge

TALL, WIDE = (900, 90), (70, 1000)


def mixed_units(shape, decades, kind):
    rng = np.random.default_rng(0)
    n = shape[0]
    X = sparse.random_array(shape, density=0.05, rng=rng).tocsc()
    if kind == "dependent":
        indicators = np.eye(5)[rng.integers(5, size=n)]
        X = sparse.hstack([X, X[:, :2], X[:, [5]] + X[:, [6]], indicators, np.zeros((n, 1)), np.full((n, 1), 0.1)])
        X = X.tocsr()[np.arange(n) % (n - 2)]
    X = X @ sparse.diags_array(10 ** rng.uniform(-decades, decades, X.shape[1]))
    if kind == "dates":
        X = sparse.hstack([X, np.column_stack([rng.normal(1.7e9, 1e5, n), rng.integers(2000, 2020, n)])])
    dense = X.toarray()
    spread = np.where(np.ptp(dense, axis=0) > 0, dense.std(axis=0), np.inf)
    y = (dense - dense.mean(axis=0)) @ (rng.normal(size=len(spread)) / spread) + rng.normal(5, size=n)
    return X.tocsr(), y


def assert_equals_dense_fit(model, X, y, weights=None, tol=1e-5):
    dense = X.toarray()
    expected = clone(model).fit(dense, y, weights)
    model.fit(X, y, weights)
    effects = expected.coef_ * dense.std(axis=0)
    np.testing.assert_allclose(model.coef_ * dense.std(axis=0), effects, atol=tol * np.abs(effects).max())
    np.testing.assert_allclose(model.predict(X), expected.predict(dense), atol=tol * y.std())
    if isinstance(model, RidgeCV):
        assert model.best_score_ == pytest.approx(expected.best_score_, rel=tol)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(("decades", "kind"), [(1.2, "dependent"), (3, "plain"), (4, "dependent"), (0, "dates")])
@pytest.mark.parametrize(("intercept", "weighted"), [(True, False), (True, True), (False, True)])
def test_every_method(shape, decades, kind, intercept, weighted, monkeypatch):
    X, y = mixed_units(shape, decades, kind)
    weights = np.arange(len(y)) % 7 / 2 if weighted else None
    for model in (LinearRegression(), Ridge(1e-3), RidgeCV([1e-2, 1, 100])):
        assert_equals_dense_fit(model.set_params(fit_intercept=intercept), X, y, weights)
    monkeypatch.setattr(ridge, "_QUICK_SIDE", 0)
    for alpha in (1e-3, 10):
        assert_equals_dense_fit(Ridge(alpha, fit_intercept=intercept), X, y, weights)


@pytest.mark.parametrize(("shape", "decades", "kind"), [(TALL, 6, "dependent"), (TALL, 0, "dates"), (WIDE, 3, "plain")])
@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_iteration_alone_where_x_is_too_large_to_factorise(shape, decades, kind, alpha, monkeypatch):
    monkeypatch.setattr(ridge, "_QUICK_SIDE", 0)
    monkeypatch.setattr(ridge, "LONGEST_SIDE", 0)
    model = Ridge(alpha)
    assert_equals_dense_fit(model, *mixed_units(shape, decades, kind))
    assert model.solver_ == "iterative"


def test_columns_that_defeat_iteration_are_factorised_by_blocks_or_reported(monkeypatch):
    monkeypatch.setattr(rank, "_DENSE_BLOCK_CELLS", 1)
    X, y = mixed_units(TALL, 0, "plain")
    X = sparse.hstack([X[:, :45], X[:, :45] + X[:, 45:] @ sparse.diags_array(np.geomspace(1e-7, 1e-1, 45))]).tocsr()
    model = Ridge(0)
    assert_equals_dense_fit(model, X, y)
    assert model.solver_ == "least_squares"
    monkeypatch.setattr(ridge, "LONGEST_SIDE", 0)
    with pytest.warns(ConvergenceWarning, match="did not reach"):
        model.fit(X, y)


def test_the_callers_matrix_keeps_its_order():
    X, y = mixed_units(TALL, 3, "plain")
    X = sparse.csr_array((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)
    before = X.indices.copy()
    assert not X.has_sorted_indices
    LinearRegression().fit(X, y)
    np.testing.assert_array_equal(X.indices, before)
