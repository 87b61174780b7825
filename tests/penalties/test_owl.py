import cvxpy as cp
import numpy as np
import pytest
from scipy import linalg, sparse, stats
from scipy.optimize import isotonic_regression
from sklearn import linear_model
from sklearn.base import clone

import soslasso as sl
from soslasso.penalties import OWL
from soslasso.resampling.criteria import information_criteria
from soslasso.resampling.problem import Problem
from soslasso.solvers import heuristics
from tests.reference import Case, correlated
from tests.solvers.optimality import assert_path_is_optimal


def problem(n=50, p=30, responses=None, seed=0):
    rng = np.random.default_rng(seed)
    X = correlated(rng, n, p)
    Y = X[:, :4] @ rng.uniform(1, 2, (4, responses or 1)) + rng.normal(size=(n, responses or 1))
    return X, Y if responses else Y[:, 0]


def test_named_sequences():
    np.testing.assert_allclose(OWL(q=0.2).sequence_for(4), stats.norm.isf([0.025, 0.05, 0.075, 0.1]))
    np.testing.assert_allclose(OWL("linear", spread=2).sequence_for(4), [3, 2.5, 2, 1.5])
    np.testing.assert_allclose(OWL("inf", spread=2).sequence_for(3), [3, 1, 1])
    np.testing.assert_allclose(OWL("exponential").sequence_for(2), [np.sqrt(np.log(4)), 0])


@pytest.mark.parametrize("responses", [1, 3])
@pytest.mark.parametrize("sequence", ["bh", "linear", "exponential", "inf", np.repeat([2.0, 1, 0], 4)], ids=str)
def test_value_and_prox_agree_with_cvxpy(sequence, responses):
    V, penalty = np.random.default_rng(0).normal(size=(responses, 12)).round(1), OWL(sequence, spread=4)
    W = cp.Variable(V.shape)
    norm = cp.dotsort(cp.norm(W, axis=0), penalty.sequence_for(12)[::-1])
    cp.Problem(cp.Minimize(cp.sum_squares(W - V) / 2 + 0.3 * norm)).solve("CLARABEL", tol_gap_rel=1e-10)
    np.testing.assert_allclose(penalty.prox(V, 0.6, 0.5), W.value, atol=3e-4)
    assert penalty.value(W.value, 2) == pytest.approx(2 * norm.value)


@pytest.mark.parametrize("shape", ["normal", "skewed", "tied", "one outlier"])
def test_the_prox_ranks_thousands_of_sizes_however_they_are_spread(shape):
    v = np.random.default_rng(0).normal(size=3000)
    v = {"normal": v, "skewed": v**9, "tied": v.round(), "one outlier": np.append(v[1:], 1e12)}[shape]
    sequence, order = OWL().sequence_for(3000) / 10, np.argsort(-abs(v))
    sizes = isotonic_regression(abs(v)[order] - sequence, increasing=False).x.clip(0)
    np.testing.assert_allclose(OWL(sequence).prox(v, 1, 1)[order], np.sign(v[order]) * sizes, atol=1e-12)


@pytest.mark.parametrize(("responses", "kind"), [(None, linear_model.Lasso), (3, linear_model.MultiTaskLasso)])
def test_a_constant_sequence_is_the_lasso(responses, kind):
    X, y = problem(30, 60, responses)
    found = sl.SparseRegressor(OWL(np.full(60, 2.0)), alpha=0.05, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(found.coef_, kind(0.1, tol=1e-14, max_iter=10**5).fit(X, y).coef_, atol=1e-8)


@pytest.mark.parametrize("responses", [None, 3])
@pytest.mark.parametrize("sequence", ["bh", "linear"])
@pytest.mark.parametrize("n", [40, 500])
def test_identical_columns_get_identical_rows(n, sequence, responses):
    X, y = problem(n, 60, responses)
    X[:, [20, 59]] = X[:, [0]]
    fit = sl.path(X, y, OWL(sequence), n_alphas=15, tol=1e-12)
    W = fit.coef.toarray().reshape(15, -1, 60)
    assert W[-1, :, 0].all()
    np.testing.assert_allclose(W[..., [20, 59]], W[..., [0, 0]], atol=1e-6)


@pytest.mark.parametrize("n_true", [0, 10])
def test_slope_holds_its_false_discovery_rate_on_an_orthogonal_design(n_true):
    rng, (n, p), draws, q = np.random.default_rng(0), (64, 60), 1000, 0.2
    X, truth = linalg.hadamard(n)[:, 1 : p + 1].astype(float), np.arange(p) < n_true
    ys = [X @ truth * 5 / np.sqrt(n) + rng.normal(size=n) for _ in range(draws)]
    fit = sl.path([X] * draws, ys, OWL([OWL(q=q).sequence_for(p)] * draws), alphas=[1 / np.sqrt(n)])
    found = fit.coef.toarray().reshape(draws, p) != 0
    false_shares = found[:, ~truth].sum(axis=1) / found.sum(axis=1).clip(1)
    assert 0.7 * q * (1 - n_true / p) < false_shares.mean() < q * (1 - n_true / p) + 2 * stats.sem(false_shares)
    assert found[:, truth].sum() >= 0.95 * n_true * draws


@pytest.mark.parametrize(
    ("penalty", "cause"),
    [
        (OWL("bonferroni"), "sequence must be"),
        (OWL(np.arange(30.0)), "never rise"),
        (OWL(np.ones(29)), "30 penalised features"),
        (OWL(np.zeros(30)), "start above 0"),
        (OWL(np.linspace(1, -1, 30)), "sequence"),
        (OWL(np.full(30, np.nan)), "sequence"),
        (OWL([np.ones(30)] * 2), "2 tasks"),
        (OWL(q=1), "q must"),
        (OWL("linear", spread=-1), "spread must"),
    ],
)
def test_bad_sequences_are_refused(penalty, cause):
    with pytest.raises(ValueError, match=cause):
        sl.path(*problem(), penalty)


@pytest.mark.parametrize(("loss", "responses"), [("squared", None), ("squared", 2), ("logistic", None)])
def test_working_sets_miss_nothing_on_wide_data(loss, responses, monkeypatch):
    monkeypatch.setattr("soslasso.solvers.descent.solver.RankDescent.all_below", 0)
    monkeypatch.setattr(heuristics, "NARROW_ABOVE", 0)
    X, y = problem(30, 3000, responses)
    case = Case([X], [y if loss == "squared" else (y > 0).astype(int)], loss, OWL())
    assert_path_is_optimal(case, case.fit(n_alphas=12, alpha_min_ratio=0.02), every=4)


@pytest.mark.parametrize("responses", [None, 2])
def test_a_sequence_for_each_task_fits_the_tasks_apart(responses):
    tasks = [problem(n, p, responses, seed=p) for n, p in [(30, 50), (45, 8), (20, 25)]]
    sequences = [
        OWL(name).sequence_for(X.shape[1]) for name, (X, _) in zip(("bh", "inf", "linear"), tasks, strict=True)
    ]
    Xs, ys = [sparse.csr_array(X) for X, _ in tasks], [y for _, y in tasks]
    together = sl.path(Xs, ys, OWL(sequences), alphas=[0.05], tol=1e-10).task_coef(0)
    for found, sequence, task in zip(together, sequences, tasks, strict=True):
        alone = sl.SparseRegressor(OWL(sequence), alpha=0.05, tol=1e-10).fit(*task)
        np.testing.assert_allclose(found, alone.coef_, atol=1e-6)


def test_estimators_tune_clone_and_save(tmp_path):
    X, y = problem(80)
    for penalty in ("slope", OWL(np.linspace(2, 1, 30))):
        model = sl.SparseRegressorCV(penalty, n_alphas=10, cv=3).fit(X, y)
        assert model.coef_[:4].min() > 0.5 > abs(model.coef_[4:]).max()
        sl.save(model, tmp_path / "model.npz")
        for again in (sl.load(tmp_path / "model.npz"), clone(sl.load(tmp_path / "model.npz")).fit(X, y)):
            np.testing.assert_array_equal(again.predict(X), model.predict(X))
    assert sl.SparseClassifierCV("slope", n_alphas=8, cv=3).fit(X, y > 0).score(X, y > 0) > 0.85
    stable = sl.StabilitySelection(OWL(), n_selected=5, n_pairs=10, random_state=0).fit(X, y)
    assert stable.frequencies_[:4].min() > 0.8 > stable.frequencies_[5:].max()


def test_degrees_of_freedom_are_the_divergence_of_the_fitted_values():
    X, y = problem(25, 12)
    X *= np.geomspace(0.1, 10, 12)

    def fitted(y):
        data = Problem(X, y, standardize=True, tol=1e-13)
        fit = data.path(OWL("linear", spread=30), alphas=[0.02])
        return data, fit, data.margins(fit, data.all_rows())[0].ravel()

    data, fit, margins = fitted(y)
    divergence = sum((fitted(y + step)[2] - margins) @ step for step in 1e-4 * np.eye(25)) / 1e-8
    (df,) = information_criteria(data, fit, noise_variance=1).df
    assert df == pytest.approx(divergence - 1, abs=0.01) and df < fit.coef.nnz


def test_a_table_is_fitted_by_slope(tmp_path):
    X, y = problem(80, 10)
    names = [f"x{j}" for j in range(10)]
    np.savetxt(tmp_path / "t.csv", np.column_stack([X, y]), delimiter=",", header=",".join([*names, "y"]), comments="")
    model = sl.fit_table(tmp_path / "t.csv", "y", penalty="slope", alpha=0.1).model
    expected = sl.SparseRegressor(OWL(), alpha=0.1, standardize=True).fit(X, y)
    np.testing.assert_allclose(model.predict(tmp_path / "t.csv")["prediction"], expected.predict(X), atol=1e-4)
