"""Both rules' models, held-out predictions, fold numbers and the limit on size."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone, is_classifier
from sklearn.model_selection import PredefinedSplit, ShuffleSplit, cross_val_predict

import soslasso as sl
from soslasso.penalties import L1, L1L2, MCP, Group
from soslasso.resampling import problem as problem_module
from tests.estimators.simulated import classification, counts, regression, tasks

X, Y = regression(noise=2)
RESPONSES = np.column_stack([Y, X[:, 0] - Y])
TIMES = sl.Survival(np.exp(-Y / 3), np.arange(60) % 4 > 0)
FOLDS = 1 + np.arange(60) % 3
GRID = {"n_alphas": 12, "alpha_min_ratio": 0.01, "cv": 3}
CASES = {
    "lasso": (sl.LassoCV(alphas=12, cv=3), X.astype(np.float32), Y),
    "elastic net": (sl.ElasticNetCV(l1_ratio=[0.2, 1.0], alphas=12, cv=3), X, Y),
    "multi-task": (sl.MultiTaskLassoCV(alphas=12, cv=3), X, RESPONSES),
    "penalties": (sl.SparseRegressorCV([Group(np.arange(10) // 3), MCP()], **GRID), X, Y),
    "staged": (sl.SparseRegressorCV(relax=[0.3, 0.6], adaptive=1, **GRID), X, Y),
    "gamma": (sl.SparseRegressorCV(loss="gamma", **GRID), X, np.exp(Y / 4)),
    "quantile": (sl.SparseRegressorCV(loss="quantile", **GRID), *regression(noise=1)),
    "two classes": (sl.SparseClassifierCV(class_weight="balanced", **GRID), *classification()),
    "three classes": (sl.SparseClassifierCV(**GRID), *classification(90, labels=("a", "b", "c"))),
    "cox": (sl.SparseCoxCV(**GRID), X, TIMES),
}


@pytest.mark.parametrize("name", CASES)
def test_the_other_rule_is_as_if_fitted(name, tmp_path):
    model, X, y = CASES[name]
    sl.save(clone(model).fit(X, y), tmp_path / "model")
    least, direct = sl.load(tmp_path / "model"), clone(model).set_params(rule="1se").fit(X, y)
    sparser = least.with_rule("1se")
    assert sparser.rule == "1se" and vars(sparser).keys() == vars(direct).keys()
    assert sparser.alpha_ == direct.alpha_ == least.alpha_1se_ != least.alpha_min_ == least.alpha_
    np.testing.assert_array_equal(sparser.predict(X), direct.predict(X), strict=True)
    np.testing.assert_array_equal(direct.with_rule("min").coef_, least.coef_)
    assert not np.array_equal(sparser.coef_, least.coef_)


def at_one_alpha(model):
    """The plain estimator that a fitted one has chosen."""
    kind = getattr(sl, type(model).__name__.removesuffix("CV"))
    given = {name: getattr(model, f"{name}_", value) for name, value in model.get_params(deep=False).items()}
    given["loss"] = getattr(model, "loss", None)  # whose defaults each fold learns for itself
    return kind(**{name: given[name] for name in kind().get_params(deep=False) if name in given}, alpha=model.alpha_)


@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize("name", CASES)
def test_each_rule_has_its_own_model_and_held_out_predictions(name, rule):
    model, X, y = CASES[name]
    folds = np.resize(FOLDS, len(X))
    model = clone(model).set_params(cv=folds, keep_predictions=True).fit(X, y).with_rule(rule)
    plain, method = at_one_alpha(model), "predict_proba" if is_classifier(model) else "predict"
    expected = cross_val_predict(plain, X, y, cv=PredefinedSplit(folds), method=method)
    np.testing.assert_allclose(model.cv_predictions_, expected, atol=1e-4)
    np.testing.assert_allclose(model.coef_, plain.fit(X, y).coef_, atol=1e-4)


def test_each_rule_has_its_own_baseline_hazard():
    model = sl.SparseCoxCV(**GRID).fit(X, TIMES).with_rule("1se")
    expected = sl.SparseCox(alpha=model.alpha_).fit(X, TIMES).predict_survival(X, [0.5, 1])
    np.testing.assert_allclose(model.predict_survival(X, [0.5, 1]), expected, atol=1e-6)


def test_condensed_rows_are_fitted_and_the_real_ones_predicted(monkeypatch):
    X, y = regression(1500, noise=3)
    weights, offset, folds = 1.0 + np.arange(1500) % 2, np.cos(np.arange(1500)), np.arange(1500) % 3
    heights, path_of = set(), problem_module.path_of
    with monkeypatch.context() as patch:
        patch.setattr(
            problem_module, "path_of", lambda data, *a, **k: heights.update(data.n_rows) or path_of(data, *a, **k)
        )
        model = sl.SparseRegressorCV(**GRID | {"cv": folds}, standardize=True, keep_predictions=True)
        model.fit(X, y, weights, offset)
    assert max(heights) < 100
    test = folds == 1
    plain = at_one_alpha(model).fit(X[~test], y[~test], weights[~test], offset[~test])
    np.testing.assert_allclose(model.cv_predictions_[test], plain.predict(X[test], offset[test]), atol=1e-7)


def test_tasks_share_fold_numbers_and_get_their_own_predictions():
    (X1, y1, o1), (X2, y2, o2) = counts(), counts(50, 4, 1)
    folds = [np.arange(80) % 3, 1 + np.arange(50) % 2]
    model = sl.SparseRegressorCV(loss="poisson", **GRID | {"cv": folds}, keep_predictions=True)
    model.fit([X1, X2], [y1, y2], offset=[o1, o2])
    assert len(model.cv_loss_) == 3
    test = folds[1] == 2
    plain = at_one_alpha(model).fit(X2[~test], y2[~test], offset=o2[~test])
    np.testing.assert_allclose(model.cv_predictions_[1][test], plain.predict(X2[test], o2[test]), atol=1e-6)


def test_rows_held_out_twice_or_never():
    cv = ShuffleSplit(3, test_size=0.4, random_state=0)
    model = sl.LassoCV(alphas=8, cv=cv, keep_predictions=True).fit(X, Y)
    made = np.ma.masked_all((3, 60))
    for row, (train, test) in zip(made, cv.split(X), strict=True):
        row[test] = sl.Lasso(model.alpha_).fit(X[train], Y[train]).predict(X[test])
    assert {0, 2} <= set(made.count(axis=0))
    np.testing.assert_allclose(model.cv_predictions_, made.mean(axis=0).filled(np.nan), atol=1e-7)
    assert not hasattr(model.set_params(keep_predictions=False).fit(X, Y), "cv_predictions_")


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series, np.float64])
@pytest.mark.parametrize(("model", "result"), [(sl.LassoCV(alphas=5), "mse_path_"), (sl.RidgeCV(), "best_score_")])
def test_fold_numbers(model, result, form):
    ours, theirs = (clone(model).set_params(cv=cv).fit(X, Y) for cv in (form(FOLDS), PredefinedSplit(FOLDS)))
    np.testing.assert_array_equal(getattr(ours, result), getattr(theirs, result))


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (FOLDS[1:], None, r"cv has shape \(59,\).* 60 rows"),
        (FOLDS - 2, None, "cv contains -1 at index 0"),
        (FOLDS / 2, None, "cv contains 0.5 at index 0"),
        (np.where(FOLDS == 2, np.nan, FOLDS), None, "cv contains NaN at index 1"),
        (np.full(60, 7), None, "Fold 7 leaves no training rows"),
        (FOLDS, np.arange(60) // 2, "Fold 1 has group 0 on both sides"),
    ],
)
def test_bad_fold_numbers(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        sl.LassoCV(cv=cv).fit(X, Y, groups=groups)


def test_tasks_need_fold_numbers_each():
    with pytest.raises(ValueError, match="cv must be a list of 2"):
        sl.SparseRegressorCV(cv=FOLDS[:40]).fit(*tasks())


@pytest.mark.parametrize("name", CASES)
def test_max_size_bounds_the_model_and_cuts_the_grid(name):
    model, X, y = CASES[name]
    whole, cut = (clone(model).set_params(max_size=limit).fit(X, y) for limit in (None, 2))
    assert np.count_nonzero(cut.coef_) <= 2 < np.count_nonzero(whole.coef_)
    assert cut.stopped_early_ and not whole.stopped_early_
    assert cut.cv_loss_.shape[-1] == cut.alphas_.shape[-1] < 12


def test_grids_cut_at_different_places():
    alphas, penalties = np.geomspace(20, 0.01, 15), [L1L2(0.2), L1()]
    whole, cut = (sl.SparseRegressorCV(penalties, alphas=alphas, max_size=limit).fit(X, Y) for limit in (None, 3))
    short, long = (len(sl.path(X, Y, penalty, alphas=alphas, max_size=3).alphas) for penalty in penalties)
    entries = np.minimum(np.arange(long), short - 1)
    assert short < long
    np.testing.assert_array_equal(cut.alphas_, [alphas[entries], alphas[:long]])
    np.testing.assert_allclose(cut.cv_loss_[:, 0], whole.cv_loss_[:, 0, entries], rtol=1e-4)


def test_max_size_with_a_criterion():
    model = sl.SparseRegressorIC(criterion="aic", max_size=2).fit(X, Y)
    assert np.count_nonzero(model.coef_) == 2 and model.stopped_early_ and len(model.aic_) == len(model.alphas_) < 100


def test_the_plot_shows_both_rules_the_sizes_and_the_loss():
    model = sl.SparseRegressorCV(loss="huber", **GRID).fit(X, Y)
    ax = model.plot_cv(Figure().subplots())
    assert {text.get_text(): text.xy[0] for text in ax.texts} == {"min": model.alpha_min_, "1se": model.alpha_1se_}
    best = model.cv_loss_[:, model.cv_loss_.mean(axis=0).argmin()]
    assert ax.lines[-1].get_ydata()[0] == pytest.approx(best.mean() + best.std(ddof=1) / np.sqrt(3))
    assert ax.child_axes[0].get_xticklabels()[0].get_text() == f"{model.cv_size_[:, -1].mean():.0f}"
    assert "huber" in ax.get_ylabel()
