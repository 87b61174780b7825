import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor
from sklearn.utils import compute_sample_weight

import soslasso as sl
from soslasso.penalties import L1, L1L2, MCP, SCAD, SOS, Group, Lq
from tests.estimators.simulated import classification, counts, regression, tasks

LABELS = np.arange(10) // 3


def minimum(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(solver=cp.CLARABEL)


def test_sos_lasso_minimises_its_stated_objective():
    X, y = regression()
    model = sl.SOSLasso(LABELS, 0.3, 0.4).fit(X, y)
    w, b = cp.Variable(10), cp.Variable()
    norms = sum(cp.norm(w[np.flatnonzero(label == LABELS)]) for label in range(4))
    objective = cp.sum_squares(y - X @ w - b) / 120 + 0.3 * (0.4 * cp.norm1(w) + 0.6 * norms)
    best = minimum(objective)
    w.value, b.value = model.coef_, model.intercept_
    assert [objective.value, model.objective_] == pytest.approx([best, best], rel=1e-6)
    assert model.active_sets_.tolist() == np.unique(LABELS[model.coef_ != 0]).tolist()


def test_bounded_poisson_with_offset_matches_cvxpy():
    X, y, offset = counts()
    model = sl.SparseRegressor(alpha=0.05, loss="poisson", positive=True, bounds=(None, 0.3))
    model.fit(X, y, offset=offset)
    w, b = cp.Variable(6), cp.Variable()
    margin = X @ w + b + offset
    minimum(cp.mean(cp.exp(margin) - cp.multiply(y, margin)) + 0.05 * cp.norm1(w), w >= 0, w <= 0.3)
    np.testing.assert_allclose(model.coef_, w.value, atol=1e-3)
    np.testing.assert_allclose(model.predict(X, offset), np.exp(margin.value), rtol=1e-2)


def test_poisson_ridge_predicts_and_scores_as_scikit_learn():
    X, y, _ = counts()
    ours = sl.SparseRegressor(L1L2(0), 0.5, loss="poisson", tol=1e-12).fit(X, y)
    theirs = PoissonRegressor(alpha=0.5, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), rel=1e-5)


def test_multinomial_matches_cvxpy():
    X, y = classification(labels=("c", "a", "b"))
    model = sl.SparseClassifier(alpha=0.03).fit(X, y)
    W, b = cp.Variable((10, 3)), cp.Variable((1, 3))
    margin, truth = X @ W + np.ones((60, 1)) @ b, y[:, None] == model.classes_
    loss = cp.sum(cp.log_sum_exp(margin, axis=1)) - cp.sum(cp.multiply(truth, margin))
    best = minimum(loss / 60 + 0.03 * cp.sum(cp.abs(W)))
    by_hand = -model.predict_log_proba(X)[truth].mean() + 0.03 * abs(model.coef_).sum()
    assert by_hand == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        *(sl.SparseClassifier(penalty, 100) for penalty in (L1(), L1L2(), SCAD(), MCP(), Lq(), Group(LABELS))),
        sl.SOSLassoClassifier(LABELS, 100),
        sl.SparseClassifierCV(alphas=[100], cv=3),
        sl.SparseClassifierIC(alphas=[100]),
    ],
    ids=repr,
)
def test_overwhelming_penalty_leaves_the_log_odds(model):
    model.fit(regression(10)[0], np.arange(10) < 7)
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx([np.log(7 / 3)], rel=1e-9)


@pytest.mark.parametrize("class_weight", ["balanced", {"yes": 3.0}])
def test_class_weight_is_a_sample_weight(class_weight):
    X, y = classification()
    y[:20] = "no"
    model = sl.SparseClassifier(alpha=0.02, standardize=True)
    expected = clone(model).fit(X, y, compute_sample_weight(class_weight, y))
    np.testing.assert_allclose(model.set_params(class_weight=class_weight).fit(X, y).coef_, expected.coef_)


@pytest.mark.parametrize("make", [regression, classification])
def test_tasks_at_l1_ratio_one_are_separate_lassos(make):
    X, y = tasks(make)
    sets = [np.arange(6) // 2, np.arange(8) // 2]
    joint, single = (
        (sl.SOSLasso, sl.SparseRegressor) if make is regression else (sl.SOSLassoClassifier, sl.SparseClassifier)
    )
    model = joint(sets, 0.05, 1.0, tol=1e-12).fit(X, y)
    alone = [single(alpha=0.05, tol=1e-12).fit(*task) for task in zip(X, y, strict=True)]
    for task, expected in enumerate(alone):
        np.testing.assert_allclose(model.coef_[task], expected.coef_, atol=1e-5, strict=True)
        np.testing.assert_allclose(model.intercept_[task], expected.intercept_, atol=1e-5, strict=True)
        assert model.predict(X)[task].shape == y[task].shape
    assert model.score(X, y) == pytest.approx(np.mean([m.score(*task) for m, *task in zip(alone, X, y, strict=True)]))


def test_default_sets_tie_each_column_across_tasks():
    X, y = tasks(shapes=[(40, 8), (50, 8)])
    first, second = sl.SOSLasso(alpha=0.3, l1_ratio=0).fit(X, y).coef_
    assert 0 < np.count_nonzero(first) < 8
    np.testing.assert_array_equal(first != 0, second != 0)
    with pytest.raises(ValueError, match="give sets"):
        sl.SOSLasso().fit(*tasks())


def test_prediction_refuses_tasks_unlike_those_fitted():
    X, y = tasks()
    frames = [pd.DataFrame(x).add_prefix("x") for x in X]
    model = sl.SparseRegressor(alpha=0.1).fit(frames, y)
    for wrong, message in [
        (frames[0], "list of 2"),
        (X[::-1], "task 0 has 8 features"),
        ([frames[0], frames[1].iloc[:, ::-1]], "Column 0 of X of task 1 is 'x7', but in the fit it was 'x0'"),
        ([X[0], X[1] * np.nan], "task 1 contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(wrong)


@pytest.mark.parametrize("change", [{"alpha": 0.05}, {"penalty__weights": np.linspace(0, 3, 10)}, {}])
@pytest.mark.parametrize("standardize", [False, True])
def test_warm_start_equals_cold(change, standardize):
    X, y = regression()
    warm = sl.SparseRegressor(L1(), 0.3, standardize=standardize, warm_start=True).fit(X, y)
    cold = clone(warm.set_params(**change)).fit(X, y)
    np.testing.assert_allclose(warm.fit(X, y).coef_, cold.coef_, atol=1e-9)
    assert warm.intercept_ == pytest.approx(cold.intercept_, abs=1e-9)


def test_warm_start_saves_iterations_and_survives_new_columns():
    X, y = regression()
    model = sl.SparseRegressor(alpha=0.1, solver="fista", warm_start=True)
    assert model.fit(X, y).n_iter_ > 10 * model.fit(X, y).n_iter_
    assert model.fit(X[:, :4], y).coef_.shape == (4,)


@pytest.mark.parametrize("penalty", [MCP(), SCAD()], ids=repr)
def test_nonconvex_fit_is_the_one_on_the_path(penalty):
    rng = np.random.default_rng(0)
    X = np.sqrt(0.2) * rng.standard_normal((50, 200)) + np.sqrt(0.8) * rng.standard_normal((50, 1))
    y = X[:, :5] @ [3, -3, 2, -2, 2] + rng.standard_normal(50)
    fit = sl.path(X, y, penalty)
    model = sl.SparseRegressor(penalty, fit.alphas[70]).fit(X, y)
    np.testing.assert_allclose(model.coef_, fit.coef.toarray()[70], atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        sl.Lasso(0.1),
        sl.SparseRegressor(SOS(LABELS), 0.1, standardize=True),
        sl.AdaptiveLasso(0.1),
        sl.RelaxedLasso(0.1),
        sl.ConstrainedLasso(3),
        sl.LassoCV(alphas=10),
    ],
    ids=lambda model: type(model).__name__,
)
class TestInputs:
    def test_constant_response(self, model):
        model = clone(model).fit(regression()[0], np.ones(60))
        assert (model.coef_.any(), model.intercept_, model.converged_) == (False, pytest.approx(1), True)

    def test_constant_columns(self, model):
        X, y = regression()
        X[:, 3:6], X[:, 9] = 0, 1
        coef = clone(model).fit(X, y).coef_
        assert coef[:3].all() and not coef[[3, 4, 5, 9]].any()

    @pytest.mark.parametrize("storage", [sparse.csr_matrix, sparse.coo_array, np.float32, pd.DataFrame, list])
    def test_storage(self, model, storage):
        X, y = regression()
        expected = clone(model).fit(X, y).predict(X)
        np.testing.assert_allclose(clone(model).fit(storage(X), y).predict(storage(X)), expected, atol=2e-3)

    def test_read_only_arrays(self, model):
        arrays = [*regression(), np.arange(60.0)]
        expected = clone(model).fit(*(array.copy() for array in arrays)).coef_
        for array in arrays:
            array.flags.writeable = False
        np.testing.assert_array_equal(clone(model).fit(*arrays).coef_, expected)
        np.testing.assert_array_equal(arrays[0], regression()[0])


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_missing_label_is_named(dtype):
    X, y = classification()
    with pytest.raises(ValueError, match=r"missing label .* at index 0"):
        sl.SparseClassifierCV().fit(X, pd.Series([None, *y[1:]], dtype=dtype))


def test_any_two_labels_will_do():
    X, y = classification(labels=(-0.5, 0.5))
    model = sl.SparseClassifier().fit(X, y)
    np.testing.assert_array_equal(model.coef_, sl.SparseClassifier().fit(X, y > 0).coef_)
    assert set(model.predict(X)) == {-0.5, 0.5}


def test_positive_joins_bounds_given_task_by_task():
    lower = [np.full(6, -1), np.full(8, 0.1)]
    first, second = sl.SparseRegressor(alpha=0.1, positive=True, bounds=(lower, None)).fit(*tasks()).coef_
    assert (first.min(), second.min()) == (0, pytest.approx(0.1))


def test_falling_short_gives_one_warning():
    with pytest.warns(ConvergenceWarning) as caught:
        model = sl.SparseRegressor(alpha=0.01, solver="ista", max_iter=1).fit(*regression())
    assert (len(caught), model.converged_) == (1, False)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sl.SparseRegressor(loss="logistic"), "use a classifier"),
        (sl.SparseRegressor(SOS(LABELS), bounds=(-1, 1)), "SOS"),
        (sl.SparseRegressor(Group(LABELS), relax=0.5), "relax is not supported with the Group"),
        (sl.RelaxedLasso(relax=2), "relax must be"),
        (sl.SparseRegressorCV(relax=True), "relax must be"),
        (sl.SparseRegressorCV(relax=[]), "relax must be"),
        (sl.SparseRegressorCV("lasoo", adaptive=1), "penalty must be"),
        (sl.ElasticNetCV(l1_ratio=[]), "l1_ratio, is empty"),
        (sl.LassoCV(cv=[([0, 99], [1])]), "split in cv"),
        (sl.SparseRegressor(positive=True, bounds=3), "bounds must be a pair"),
        (sl.AdaptiveLasso(power=-1), "power must be"),
        (sl.SparseClassifier(class_weight={"1": 2}), "class_weight names"),
        (sl.SparseClassifier(class_weight="even"), "class_weight must be"),
        (sl.SparseClassifierCV(rule="best"), "rule must be"),
        (sl.SparseClassifierIC(criterion="hqc"), "criterion must be"),
    ],
)
def test_bad_settings_are_refused_by_name(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*classification(labels=(0, 1)))
