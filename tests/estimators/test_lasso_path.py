"""scikit-learn's paths and MultiTaskLassoCV, against scikit-learn's own."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

import soslasso as sl
from tests.estimators.simulated import regression

X, Y = regression(40, 6)
RESPONSES = np.column_stack([Y, X[:, 4] - Y, np.cos(Y)])
TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.filterwarnings("ignore:.*n_alphas:FutureWarning")
@pytest.mark.parametrize("y", [Y, Y[:, None], RESPONSES], ids=["vector", "column", "responses"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lasso_path", {"n_alphas": 6}),
        ("enet_path", {"n_alphas": 6, "eps": 0.05}),
        ("enet_path", {"alphas": [0.1, 30, 1], "l1_ratio": 0.2, "return_n_iter": True}),
        ("enet_path", {"alphas": [0.1, 1], "l1_ratio": 0.0}),
    ],
)
def test_paths(name, options, y):
    ours, expected = (getattr(library, name)(X, y, **options, **TIGHT) for library in (sl, linear_model))
    assert [np.shape(part) for part in ours] == [np.shape(part) for part in expected]
    np.testing.assert_allclose(ours[0], expected[0], rtol=1e-12)
    np.testing.assert_allclose(ours[1], expected[1], atol=1e-5)
    assert (ours[2] < 1e-9).all()


@pytest.mark.parametrize("storage", [sparse.csc_matrix, np.float32])
def test_storage_a_start_and_positive(storage):
    options = {"alphas": [1.0, 0.1], "positive": True}
    ours = sl.lasso_path(storage(X), Y, coef_init=np.ones(6), **options)[1]
    expected = linear_model.lasso_path(storage(X), Y, tol=1e-6, **options)[1]
    np.testing.assert_allclose(ours, expected, atol=1e-3, strict=True)
    with pytest.raises(ValueError, match="not allowed for multi-output"):
        sl.lasso_path(X, RESPONSES, positive=True)


def test_the_gap_of_several_responses_bounds_their_objective():
    def objective(coef):
        penalty = 0.3 * np.linalg.norm(coef, axis=0).sum() + 0.35 * np.sum(coef**2)
        return np.sum((RESPONSES - X @ coef.T) ** 2) / 80 + 0.5 * penalty

    (_, rough, gap), (_, exact, _) = (
        sl.enet_path(X, RESPONSES, l1_ratio=0.3, alphas=[0.5], tol=t) for t in (0.1, 1e-12)
    )
    assert 0 < objective(rough[..., 0]) - objective(exact[..., 0]) <= gap[0] <= 0.1 * objective(rough[..., 0])


@pytest.mark.parametrize("y", [Y[:, None], RESPONSES], ids=["column", "responses"])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}])
def test_multi_task_lasso_cv(options, y):
    grid = {"alphas": np.geomspace(0.003, 3, 8), "cv": 3}
    ours, expected = (own.MultiTaskLassoCV(**grid, **options, **TIGHT).fit(X, y) for own in (sl, linear_model))
    assert expected.get_params().keys() - {"n_alphas"} <= ours.get_params().keys()
    assert {name for name in vars(expected) if name.endswith("_")} <= vars(ours).keys()
    for name in ("alpha_", "alphas_", "mse_path_", "coef_", "intercept_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(expected, name), atol=1e-5, strict=True)


def test_multi_task_lasso_cv_has_the_same_grid():
    ours, expected = (own.MultiTaskLassoCV(cv=2, eps=0.1).fit(X, RESPONSES) for own in (sl, linear_model))
    np.testing.assert_allclose(ours.alphas_, expected.alphas_)
    with pytest.raises(ValueError, match="For one response, use LassoCV"):
        sl.MultiTaskLassoCV().fit(X, Y)
