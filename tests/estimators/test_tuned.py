import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer, mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import soslasso as sl
from soslasso.penalties import L1, L1L2, MCP, SOS
from tests.estimators.simulated import classification, counts, regression, tasks


def fold_scores(search):
    return np.array([search.cv_results_[f"split{fold}_test_score"] for fold in range(search.n_splits_)])


@pytest.mark.parametrize("n", [60, 2000])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_scaling_is_learned_inside_each_fold(n, storage):
    X, y = regression(n)
    X[7, 0] = 1e4
    model = sl.SparseRegressorCV(n_alphas=6, standardize=True).fit(storage(X), y)
    plain = make_pipeline(StandardScaler(), linear_model.Lasso(tol=1e-12))
    search = GridSearchCV(plain, {"lasso__alpha": model.alphas_}, scoring="neg_mean_squared_error").fit(X, y)
    np.testing.assert_allclose(2 * model.cv_loss_, -fold_scores(search), rtol=1e-5)
    np.testing.assert_allclose(model.predict(X), search.predict(X), atol=1e-5)


@pytest.mark.parametrize("scoring", [None, "roc_auc_ovr", "balanced_accuracy", lambda m, X, y: -abs(m.coef_).sum()])
@pytest.mark.parametrize("labels", [("no", "yes"), (5, 1, 3)])
def test_classifier_scores_match_a_grid_search(scoring, labels):
    X, y = classification(labels=labels)
    alphas = [0.2, 0.08, 0.03]
    model = sl.SparseClassifierCV(alphas=alphas, cv=3, scoring=scoring, tol=1e-10).fit(X, y)
    search = GridSearchCV(sl.SparseClassifier(tol=1e-10), {"alpha": alphas}, cv=3, scoring=scoring or "neg_log_loss")
    np.testing.assert_allclose(-model.cv_loss_, fold_scores(search.fit(X, y)), atol=1e-4)
    assert model.alpha_ == search.best_params_["alpha"]


@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance"])
def test_offsets_and_weights_reach_the_held_out_score(scoring):
    X, y, offset = counts()
    weights, cv = np.arange(80) % 3, TimeSeriesSplit(2)
    model = sl.SparseRegressorCV(alphas=[0.1], loss="poisson", cv=cv, scoring=scoring).fit(X, y, weights, offset)
    for loss, (train, test) in zip(model.cv_loss_[:, 0], cv.split(X), strict=True):
        fold = sl.SparseRegressor(alpha=0.1, loss="poisson").fit(X[train], y[train], weights[train], offset[train])
        deviance = mean_poisson_deviance(y[test], fold.predict(X[test], offset[test]), sample_weight=weights[test])
        assert loss == pytest.approx(deviance if scoring else deviance / 2, rel=1e-3)


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_tasks_count_equally(scoring):
    X, y = tasks()
    settings = {"alphas": [1, 0.1], "cv": 3, "scoring": scoring}
    alone = [sl.SparseRegressorCV(**settings).fit(*task).cv_loss_ for task in zip(X, y, strict=True)]
    np.testing.assert_allclose(sl.SparseRegressorCV(**settings).fit(X, y).cv_loss_, np.mean(alone, axis=0), rtol=1e-6)


def test_several_responses_with_a_scorer():
    X, y = regression()
    Y, scorer = np.column_stack([y, X[:, 5] - y]), get_scorer("neg_mean_squared_error")
    own, scored = (sl.SparseRegressorCV(n_alphas=4, scoring=scoring).fit(X, Y) for scoring in (None, scorer))
    np.testing.assert_allclose(own.cv_loss_, scored.cv_loss_)
    assert own.coef_.shape == (2, 10)


def test_list_of_penalties_picks_the_best_of_their_own_searches():
    X, y = regression(40, 30)
    penalties = [L1L2(0.0), MCP(), SOS(np.arange(30) // 3)]
    alone = [sl.SparseRegressorCV(penalty, n_alphas=8).fit(X, y) for penalty in penalties]
    best = min(alone, key=lambda model: model.tuning_loss_)
    model = sl.SparseRegressorCV(penalties, alphas=8).fit(X, y)
    assert model.penalty_ is best.penalty_ and model.alpha_ == best.alpha_
    np.testing.assert_array_equal(model.coef_, best.coef_)
    assert (model.alphas_.shape, model.cv_loss_.shape) == ((3, 8), (5, 3, 8))
    legend = model.plot_cv(Figure().subplots()).get_legend().get_texts()
    assert [text.get_text() for text in legend] == ["L1L2 l1_ratio=0", "MCP gamma=3", "SOS l1_ratio=0.5"]


def test_one_standard_error_rule():
    model = sl.LassoCV(alphas=40, rule="1se").fit(*regression(noise=2))
    mean, error = model.mse_path_.mean(axis=1), model.mse_path_.std(axis=1, ddof=1) / np.sqrt(5)
    best = mean.argmin()
    assert model.alpha_ == model.alphas_[mean <= mean[best] + error[best]].max() > model.alphas_[best]
    np.testing.assert_allclose(model.plot_cv(Figure().subplots()).lines[0].get_ydata().astype(float), mean)


@pytest.mark.parametrize("n", [60, 1500])
@pytest.mark.parametrize("make", [regression, classification])
def test_whole_weights_equal_repeated_rows(make, n):
    X, y = make(n)
    weights, folds = np.random.default_rng(0).integers(0, 5, n), np.arange(n) % 3
    tuned = sl.SparseRegressorCV if make is regression else sl.SparseClassifierCV
    settings = {"n_alphas": 6, "alpha_min_ratio": 0.05, "standardize": True, "tol": 1e-12}
    weighted = tuned(cv=PredefinedSplit(folds), **settings).fit(X, y, weights)
    repeated = tuned(cv=PredefinedSplit(folds.repeat(weights)), **settings)
    repeated.fit(X.repeat(weights, axis=0), y.repeat(weights))
    for name in "alphas_", "cv_loss_", "coef_":
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-5)


@pytest.mark.parametrize("n", [60, 3000])
def test_a_fold_with_constant_y_predicts_that_constant(n):
    X, y = regression(n)
    y[n // 3 :] = 4.0
    model = sl.SparseRegressorCV(n_alphas=5, cv=3).fit(X, y)
    np.testing.assert_allclose(model.cv_loss_[0], np.mean((y[: n // 3] - 4) ** 2) / 2)


def test_a_fold_without_weight_is_left_out():
    X, y = regression()
    assert sl.LassoCV(alphas=4, cv=3).fit(X, y, np.arange(60) >= 20).mse_path_.shape == (4, 2)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_fold_that_falls_short_reaches_the_caller(n_jobs):
    model = sl.SparseRegressorCV(n_alphas=7, cv=4, solver="ista", max_iter=1, n_jobs=n_jobs)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(*regression(60, 600))  # large enough for threads
    assert sum("in folds [0, 1, 2, 3]" in str(warning.message) for warning in caught) == 1
    assert model.cv_loss_.shape == model.cv_converged_.shape == (4, 7)
    assert not model.cv_converged_[:, -1].any()


def test_noise_scores_at_chance_though_its_tuning_score_is_higher():
    tested, tuned = [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((60, 500)), rng.permutation(60) % 2
        model = sl.SparseClassifierCV(n_alphas=6, alpha_min_ratio=0.1, cv=3, scoring="accuracy")
        tested.append(cross_val_score(model, X, y, cv=3).mean())
        tuned.append(-model.fit(X, y).tuning_loss_)
    assert abs(np.mean(tested) - 0.5) < 3 * 0.5 / np.sqrt(12 * 60)
    assert np.mean(tuned) > np.mean(tested)


@pytest.mark.parametrize("shape", [(40, 900), (2000, 90)])
def test_results_do_not_depend_on_n_jobs(shape):
    X, y = regression(*shape)
    cv = KFold(4, shuffle=True, random_state=0)
    one, two = (sl.SparseRegressorCV([L1(), L1L2()], cv=cv, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.cv_loss_, two.cv_loss_)
    np.testing.assert_array_equal(one.coef_, two.coef_)


def test_path_carries_the_column_names():
    X, y = regression(p=3)
    model = sl.SparseRegressorCV(n_alphas=5).fit(pd.DataFrame(X, columns=["a", "b", "c"]), y)
    legend = model.path_.plot(Figure().subplots()).get_legend().get_texts()
    assert [text.get_text() for text in legend] == ["a", "b", "c"]


def test_the_default_grid_reaches_the_best_ridge():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 10))
    y = X.sum(axis=1) + 0.5 * random.normal(size=400)
    ridge = sl.penalties.L1L2(0)
    for model in (sl.SparseRegressorCV(ridge, n_alphas=30), sl.SparseRegressorIC(ridge, n_alphas=30)):
        np.testing.assert_allclose(model.fit(X, y).coef_, sl.RidgeCV().fit(X, y).coef_, atol=0.02)


def test_a_grid_that_ends_too_soon_gets_a_warning():
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 3))
    y = X[:, 0] + X[:, 1] + 0.1 * random.normal(size=100)
    with pytest.warns(UserWarning, match="smallest alpha.*standardize=True"):
        sl.SparseRegressorCV(n_alphas=10).fit(X * [3e3, 1, 1e-3], y)
