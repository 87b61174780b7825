import numpy as np
import pytest
from sklearn import linear_model
from sklearn.model_selection import KFold

import soslasso as sl
from soslasso.penalties import L1
from tests.estimators.simulated import classification, regression, tasks


def reference_lasso(X, y, alpha):
    model = linear_model.Lasso(alpha, tol=1e-13, max_iter=100_000) if alpha else linear_model.LinearRegression()
    return model.fit(X, y).coef_


@pytest.mark.parametrize("relax", [0, 0.3, 1])
def test_relaxed_lasso_refits_the_support(relax):
    X, y = regression(40, 60)
    support, expected = reference_lasso(X, y, 0.3) != 0, np.zeros(60)
    expected[support] = reference_lasso(X[:, support], y, 0.3 * relax)
    np.testing.assert_allclose(sl.RelaxedLasso(0.3, relax).fit(X, y).coef_, expected, atol=1e-7)


def test_relaxing_keeps_tasks_responses_weights_and_bounds_apart():
    X, y = tasks(shapes=[(40, 6), (50, 6)])
    Y = [np.column_stack([y[0], X[0][:, 5] * 3]), np.zeros((50, 2))]
    settings = {"penalty": L1([1, 1, 9, 1, 1, 2]), "alpha": 0.4, "relax": 0.1, "bounds": (-0.5, None)}
    first, second = sl.SparseRegressor(**settings).fit(X, Y).coef_
    alone = [sl.SparseRegressor(**settings).fit(X[0], response).coef_ for response in Y[0].T]
    np.testing.assert_allclose(first, alone, atol=1e-6)
    assert first.min() == pytest.approx(-0.5) and not second.any()


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("standardize", [False, True])
def test_adaptive_lasso_is_a_lasso_on_rescaled_columns(power, standardize):
    X, y = regression()
    scale = X.std(axis=0)
    ridge = linear_model.Ridge(alpha=10).fit(X / scale, y).coef_
    factor = abs(ridge) ** power / scale if standardize else abs(ridge / scale) ** power
    model = sl.AdaptiveLasso(0.05, power, standardize=standardize, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.coef_, reference_lasso(X * factor, y, 0.05) * factor, atol=1e-6)


@pytest.mark.parametrize("settings", [{"relax": [0.0, 0.5]}, {"adaptive": 1.0}, {"relax": 0.2, "adaptive": 2}])
def test_both_stages_happen_inside_each_fold(settings):
    X, y = regression(40, 30)
    tuned = sl.SparseRegressorCV(alphas=[2, 0.6, 0.5, 0.1], cv=3, **settings).fit(X, y)
    shares = np.atleast_1d(settings.get("relax")).tolist()

    def model(share, alpha):
        return sl.SparseRegressor(alpha=alpha, relax=share, adaptive=settings.get("adaptive"))

    expected = [
        np.mean((y[test] - model(share, alpha).fit(X[train], y[train]).predict(X[test])) ** 2) / 2
        for train, test in KFold(3).split(X)
        for share in shares
        for alpha in tuned.alphas
    ]
    np.testing.assert_allclose(tuned.cv_loss_.ravel(), expected, rtol=1e-5)
    np.testing.assert_allclose(tuned.coef_, model(tuned.relax_, tuned.alpha_).fit(X, y).coef_, atol=1e-6)


def test_relaxed_classifier_shrinks_less_on_no_more_features():
    X, y = classification()
    plain, relaxed = (sl.SparseClassifier(alpha=0.1, relax=relax).fit(X, y).coef_ for relax in (None, 0.1))
    assert not relaxed[plain == 0].any()
    assert abs(relaxed).sum() > 1.5 * abs(plain).sum()
