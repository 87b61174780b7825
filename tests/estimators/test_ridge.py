import json

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import config_context, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import soslasso
from soslasso import LinearRegression, Ridge, RidgeCV
from tests.estimators.test_least_squares import draw

ALPHAS = np.geomspace(0.01, 1000, 8)


def assert_same(ours, theirs, *names):
    for name in ("coef_", "intercept_", *names):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-8)


def stacked_ridge(X, y, alpha):
    """Ridge as least squares on extra rows, which the refined solver gets right at any scale."""
    rows = np.vstack([X - X.mean(axis=0), np.sqrt(alpha) * np.eye(X.shape[1])])
    return LinearRegression(fit_intercept=False).fit(rows, np.pad(y - y.mean(), (0, X.shape[1]))).coef_


@parametrize_with_checks([Ridge(), RidgeCV()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(40, 6), (13, 12), (10, 30)])
@pytest.mark.parametrize("responses", [(), (1,), (3,)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_gives_scikit_learns_answers(shape, responses, intercept, weighted):
    data = (*draw(*shape, responses=responses), np.linspace(0.2, 3, shape[0]) if weighted else None)
    for alpha in (2.5, ALPHAS[: np.prod(responses, dtype=int)]):
        assert_same(*(kind(alpha, fit_intercept=intercept).fit(*data) for kind in (Ridge, linear_model.Ridge)))
    for options in ({}, {"scoring": "neg_mean_absolute_error"}, {"alpha_per_target": responses == (3,)}):
        fits = (
            kind(ALPHAS, fit_intercept=intercept, store_cv_results=True, **options).fit(*data)
            for kind in (RidgeCV, linear_model.RidgeCV)
        )
        assert_same(*fits, "alpha_", "best_score_", "cv_results_")


@pytest.mark.parametrize("shape", [(25, 4), (12, 30)])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_leave_one_out_equals_refitting_without_each_row(shape, scale):
    X, y = draw(*shape)
    X[:, 2] *= scale
    model = RidgeCV([1e-3, 5], store_cv_results=True).fit(X, y)
    for row in range(len(y)):
        others = np.arange(len(y)) != row
        for alpha, error in zip(model.alphas, model.cv_results_[row], strict=True):
            coef = stacked_ridge(X[others], y[others], alpha)
            residual = y[row] - y[others].mean() - (X[row] - X[others].mean(axis=0)) @ coef
            assert error == pytest.approx(residual**2, rel=1e-6)


@pytest.mark.parametrize("shape", [(60, 8), (15, 40)])
def test_columns_in_very_different_units(shape):
    X, y = draw(*shape)
    X[:, 1::4] *= 1e8
    X[:, 2::4] *= 1e-3
    for model in (Ridge(0.5), RidgeCV([0.5])):
        np.testing.assert_allclose(model.fit(X, y).coef_, stacked_ridge(X, y, 0.5), rtol=1e-5)


def test_zero_alpha_is_least_norm_least_squares():
    X, y = draw(30, 4, responses=(2,))
    X = X[:, [0, 1, 2, 3, 0]]
    plain = LinearRegression().fit(X, y)
    assert_same(Ridge(0).fit(X, y), plain)
    np.testing.assert_allclose(Ridge([0, 2]).fit(X, y).coef_, [plain.coef_[0], Ridge(2).fit(X, y).coef_[1]])


@pytest.mark.parametrize("shape", [(3000, 100), (100, 3000), (1100, 1050)])
def test_large_sparse_fit_equals_the_dense_one(shape):
    rng = np.random.default_rng(0)
    X, y = sparse.random_array(shape, density=0.03, rng=rng).tocsc(), rng.normal(10, size=shape[0])
    weights = rng.integers(0, 4, shape[0])
    for kind in (Ridge, RidgeCV):
        assert_same(kind().fit(X, y, weights), kind().fit(X.toarray(), y, weights))
    if min(shape) > 1000:
        with pytest.warns(ConvergenceWarning, match="2 iterations"):
            Ridge(max_iter=2).fit(X, y)


def test_positive_fit_matches_nonnegative_least_squares_on_extra_rows():
    X, y = draw(40, 8)
    rows = np.vstack([X - X.mean(axis=0), np.sqrt(3) * np.eye(8)])
    expected = linear_model.LinearRegression(positive=True, fit_intercept=False)
    expected.fit(rows, np.pad(y - y.mean(), (0, 8)))
    np.testing.assert_allclose(Ridge(3, positive=True).fit(X, y).coef_, expected.coef_, atol=1e-6)


def test_given_folds_and_groups():
    X, y = draw(40, 10)
    fits = (kind(ALPHAS, cv=4).fit(X, y) for kind in (RidgeCV, linear_model.RidgeCV))
    assert_same(*fits, "alpha_", "best_score_")
    groups = np.arange(40) % 5
    model = RidgeCV(ALPHAS, cv=GroupKFold(5)).fit(X, y, groups=groups)
    scores = cross_val_score(linear_model.Ridge(model.alpha_), X, y, groups=groups, cv=GroupKFold(5))
    assert model.best_score_ == pytest.approx(scores.mean())
    with pytest.raises(ValueError, match="split the groups"):
        RidgeCV().fit(X, y, groups=groups)


def shortest_model(model, X, y):
    return model.score(X, y) - np.abs(model.coef_).sum()


@pytest.mark.parametrize("shape", [(40, 6), (20, 60)])
@pytest.mark.parametrize("responses", [(), (1,), (2,)])
@pytest.mark.parametrize("alphas", [[3, 0.5], [20, 0, 1, 0.1, 300]])
def test_folds_give_scikit_learns_answers(shape, responses, alphas):
    X, y = draw(*shape, responses=responses)
    alphas = [alpha for alpha in alphas if alpha or shape[0] > shape[1]]
    for options, weights in [
        ({"cv": ShuffleSplit(3, test_size=0.3, random_state=0), "scoring": shortest_model}, None),
        ({"cv": TimeSeriesSplit(2), "fit_intercept": False}, None),
        ({"cv": 3, "scoring": "neg_mean_absolute_error"}, np.linspace(0, 3, len(y))),
    ]:
        fits = (kind(alphas, **options).fit(X, y, weights) for kind in (RidgeCV, linear_model.RidgeCV))
        assert_same(*fits, "alpha_", "best_score_")


def test_folds_of_sparse_x_and_scorers_that_take_no_weights():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((2000, 60), density=0.1, rng=rng).tocsc(), rng.normal(size=2000)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        weighted = RidgeCV(ALPHAS, cv=3, scoring="neg_max_error").fit(X, y, np.ones(2000))
    assert_same(weighted, RidgeCV(ALPHAS, cv=3, scoring="neg_max_error").fit(X.toarray(), y), "best_score_")


@pytest.mark.parametrize("cv", [None, KFold(3), GroupKFold(3)])
@pytest.mark.parametrize("weighted_score", [None, True, False])
def test_metadata_routing_gives_scikit_learns_answers(cv, weighted_score):
    X, y = draw(48, 10)
    params = {"groups": np.arange(48) % 8, "sample_weight": np.linspace(0.2, 3, 48)}
    with config_context(enable_metadata_routing=True):
        scoring = None
        if weighted_score is not None:
            scoring = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=weighted_score)
        searches = []
        for kind in (RidgeCV, linear_model.RidgeCV):
            model = kind(ALPHAS, cv=cv, scoring=scoring)
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
            searches.append(cross_validate(model, X, y, cv=GroupKFold(2), params=params, return_estimator=True))
    for fits in zip(*(search["estimator"] for search in searches), strict=True):
        assert_same(*fits, "alpha_", "best_score_")


def test_a_number_of_folds_keeps_routed_groups_whole():
    X, y = draw(48, 10)
    groups = np.arange(48) % 8
    expected = RidgeCV(ALPHAS, cv=GroupKFold(4)).fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(RidgeCV(ALPHAS, cv=4)).fit(X, y, groups=groups)
    assert_same(pipeline[-1], expected, "best_score_")


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV"])
def test_select_from_model_keeps_what_scikit_learn_does(name):
    X, y = draw(40, 10)
    ours, theirs = (SelectFromModel(getattr(home, name)()).fit(X, y) for home in (soslasso, linear_model))
    np.testing.assert_array_equal(ours.get_support(), theirs.get_support())


@pytest.mark.parametrize("model", [Ridge(-1), Ridge([1, 2]), Ridge([np.nan]), RidgeCV([0, 1]), RidgeCV([])])
def test_bad_alphas_are_refused(model):
    with pytest.raises(ValueError, match="alpha"):
        model.fit(*draw(10, 2))


def test_published_prostate_figures(shared):
    source = json.loads((shared / "data/regression/published.json").read_text())["esl_table_3_3_ridge"]
    data = np.load(shared / "data/regression/prostate.npz")
    Z, train = stats.zscore(data["X"], ddof=1), data["train"]
    y = data["y"] - data["y"][train].mean()
    model = Ridge(source["settings"]["lambda"], fit_intercept=False).fit(Z[train], y[train])
    errors = (model.predict(Z[~train]) - y[~train]) ** 2
    ours = {"coef": model.coef_, "test_error": errors.mean(), "test_error_se": stats.sem(errors)}
    for name, value in ours.items():
        np.testing.assert_allclose(value, source["published"][name], atol=source["abs_tol"][name], rtol=0)


@pytest.mark.parametrize("alpha", [1, 1e-7])
def test_sparse_columns_of_uneven_size_with_a_copy(alpha):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2500, 1001), density=0.02, rng=rng) @ sparse.diags_array(np.geomspace(20, 0.5, 1001))
    X, y = sparse.hstack([X, 3 * X.tocsc()[:, [0]]]).tocsr(), rng.normal(10, size=2500)
    model = Ridge(alpha).fit(X, y)
    np.testing.assert_allclose(model.coef_, Ridge(alpha).fit(X.toarray(), y).coef_, atol=1e-5)
    assert alpha < 1 or model.n_iter_ < 100
