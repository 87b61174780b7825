"""The ways of taking a step that only large problems choose, forced on small ones and checked against the others."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

import soslasso as sl
from soslasso.data import Dataset, compress, dense
from soslasso.data import sparse as sparse_storage
from soslasso.linalg import cholesky, large_gram, quadratic
from soslasso.linalg.gram import Curvature
from soslasso.solvers import heuristics, newton_system
from soslasso.solvers.descent import multipliers
from soslasso.solvers.prox_newton import ridge, solver
from soslasso.solvers.regression import Regression
from tests.reference import Case
from tests.solvers.optimality import assert_path_is_optimal


def table(n, p, n_responses=1, density=1.0):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))) * (rng.random((n, p)) < density)
    y = X[:, :5] @ rng.normal(size=(5, n_responses)) + rng.normal(size=(n, n_responses))
    return X if density == 1 else sparse.csc_array(X), y.squeeze()


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(None) or original(*arguments))
    return calls


def start_by_gradients(monkeypatch, reluctance=np.inf):
    original = solver._Part.__init__

    def begin(part, *arguments):
        original(part, *arguments)
        part.record["iterative"], part.record["reluctance"] = True, reluctance

    monkeypatch.setattr(solver._Part, "__init__", begin)


def assert_same_optimum(fit, reference):
    assert fit.converged.all()
    assert (fit.objective - fit.gap <= reference.objective + 1e-12).all()
    np.testing.assert_allclose(fit.objective, reference.objective, rtol=3e-6)


OUTCOMES = {
    "squared": lambda y: y,
    "logistic": lambda y: y > 0,
    "multinomial": lambda y: np.digitize(y, [-1, 1]),
    "cox": lambda y: sl.Survival(np.exp(y / 3), np.arange(len(y)) % 3 > 0),
}


@pytest.mark.parametrize("loss", OUTCOMES)
@pytest.mark.parametrize(("penalty", "bounds"), [("l1", None), ("elastic-net", (-0.1, 0.4))])
@pytest.mark.parametrize("density", [1.0, 0.2])
def test_conjugate_gradients_reach_the_factors_optimum(monkeypatch, loss, penalty, bounds, density):
    X, y = table(120, 40, density=density)
    arguments, options = (X, OUTCOMES[loss](y), penalty, loss), {"bounds": bounds, "fractions": [0.5, 0.2, 0.1, 0.02]}
    reference = sl.path(*arguments, **options, tol=1e-10)
    start_by_gradients(monkeypatch)
    calls = count_calls(monkeypatch, solver, "minimise_by_gradients")
    assert_same_optimum(sl.path(*arguments, **options), reference)
    assert calls


@pytest.mark.parametrize("loss", OUTCOMES)
@pytest.mark.parametrize(("penalty", "bounds"), [("l1", None), ("elastic-net", (-0.1, 0.4))])
@pytest.mark.parametrize("caution", [heuristics.SKIP_CAUTION, 1e-4])
def test_interpolated_fits_have_true_objectives_and_gaps(monkeypatch, loss, penalty, bounds, caution):
    X, y = table(600, 20)
    arguments, options = (X, OUTCOMES[loss](y), penalty, loss), {"bounds": bounds, "n_alphas": 60}
    reference = sl.path(*arguments, **options, tol=1e-11)
    if loss == "squared":  # whose factor solves every alpha exactly
        start_by_gradients(monkeypatch)
    monkeypatch.setattr(heuristics, "SKIPPED_COST", 0.0)
    monkeypatch.setattr(heuristics, "SKIP_CAUTION", caution)  # with too little, some must be solved after all
    fit = sl.path(*arguments, **options)
    skipped = (fit.n_iter == 0).nonzero()[0][1:]
    assert len(skipped) > 2
    assert_same_optimum(fit, reference)
    for k in skipped[:: len(skipped) // 2]:
        alpha, coef = fit.alphas[k], fit.task_coef(k)[0]
        margin = X @ coef.T + fit.intercept[k]
        rows = fit_loss(loss, arguments[1], margin)
        size = np.abs(coef).sum() if penalty == "l1" else 0.5 * np.abs(coef).sum() + 0.25 * (coef**2).sum()
        assert rows + alpha * size == pytest.approx(fit.objective[k], rel=1e-11)


def fit_loss(loss, y, margin):
    if loss == "squared":
        return 0.5 * np.mean((y - margin) ** 2)
    if loss == "logistic":
        return np.mean(np.logaddexp(0, margin) - y * margin)
    if loss == "multinomial":
        return np.mean(np.logaddexp.reduce(margin, axis=1) - margin[np.arange(len(y)), y])
    at_risk = np.where(y.time[:, None] <= y.time, margin, -np.inf)
    return np.mean(y.event * (np.logaddexp.reduce(at_risk, axis=1) - margin))


def test_each_method_is_left_where_the_other_costs_less(monkeypatch):
    changes = count_calls(monkeypatch, solver._Part, "change_method")
    X, y = table(3000, 1000, density=0.003)
    fit = sl.path(X, y, fractions=[0.01], fit_intercept=False)
    expected = linear_model.Lasso(fit.alphas[0], fit_intercept=False, tol=1e-12).fit(X, y).coef_
    np.testing.assert_allclose(fit.coef.toarray()[0], expected, atol=1e-7)
    assert len(changes) == 1

    start_by_gradients(monkeypatch, reluctance=1.0)
    X, y = table(60, 50)
    assert sl.path(X.cumsum(axis=1), y).converged.all()
    assert len(changes) == 2


@pytest.mark.parametrize("shape", [(30, 200), (60, 40)])
def test_a_ridge_path_from_one_decomposition_solves_the_normal_equations(monkeypatch, shape):
    X, y = table(*shape, n_responses=2)
    rows, columns = np.linspace(0.5, 2, shape[0]), np.linspace(1, 3, shape[1])
    made = count_calls(monkeypatch, ridge._Spectrum, "__init__")
    fit = sl.path(X, y, sl.penalties.L1L2(0.0, weights=columns), sample_weight=rows, fit_intercept=False, n_alphas=20)
    weighted = X.T * rows / rows.sum()
    for alpha, coef in zip(fit.alphas, fit.coef.toarray(), strict=True):
        expected = np.linalg.solve(weighted @ X + alpha * np.diag(columns), weighted @ y)
        np.testing.assert_allclose(coef, expected.T.ravel(), atol=1e-9)
    assert len(made) == 1


@pytest.mark.parametrize("shape", [(80, 30), (20, 40)])
@pytest.mark.parametrize("by_gradients", [False, True])
def test_responses_share_a_factor_or_a_matrix_product(monkeypatch, shape, by_gradients):
    X, y = table(*shape, n_responses=6)
    monkeypatch.setattr(heuristics, "FEW_ROUNDS", np.inf)  # so that sweeps alone do not finish
    monkeypatch.setattr(multipliers.Multipliers, "_gradient_cost", lambda *_: 1.0 if by_gradients else np.inf)
    owner, name = (multipliers.DisjointSystem, "solve") if by_gradients else (newton_system, "_repeats")
    calls = count_calls(monkeypatch, owner, name)
    expected = linear_model.MultiTaskLasso(0.05, tol=1e-14, max_iter=10**5).fit(X, y).coef_
    model = sl.MultiTaskLasso(0.05).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6)
    assert calls
    assert model.n_iter_ < 25


@pytest.mark.parametrize(
    ("loss", "n_responses", "ratio", "storage"),
    [
        ("squared", 1, 0.0, "dense"),
        ("squared", 4, 0.0, "csc"),
        ("logistic", 1, 0.0, "csc"),
        ("logistic", 1, 0.4, "dense"),
    ],
)
@pytest.mark.parametrize("near", [None, 0.9, 1.2])  # the last leaves out columns that are needed
def test_disjoint_sets_are_solved_many_alphas_to_a_call(monkeypatch, loss, n_responses, ratio, storage, near):
    X, y = table(50, 80, n_responses, density=0.4)
    penalty = sl.penalties.SOS(np.arange(80) // (1 if n_responses > 1 else 4), ratio)
    case = Case([X.toarray()], [OUTCOMES[loss](y) * 1], loss, penalty)
    if near:
        monkeypatch.setattr(heuristics, "NARROW_ABOVE", 0)
        monkeypatch.setattr(heuristics, "NEAR_STRETCH", near)
    alone = count_calls(monkeypatch, multipliers.Multipliers, "improve")
    assert_path_is_optimal(case, case.fit(storage, n_alphas=40, alpha_min_ratio=0.1), every=5)
    assert (len(alone) > 3) == (near == 1.2)


@pytest.mark.parametrize("by_gradients", [False, True])
def test_grouped_classes_are_solved_by_a_factor_or_by_conjugate_gradients(monkeypatch, by_gradients):
    X, y = table(40, 30)
    case = Case([X], [OUTCOMES["multinomial"](y)], "multinomial", sl.penalties.Group(np.arange(30)))
    monkeypatch.setattr(multipliers.Multipliers, "_gradient_cost", lambda *_: 1.0 if by_gradients else np.inf)
    calls = count_calls(monkeypatch, multipliers.DisjointSystem, "solve")
    assert_path_is_optimal(case, case.fit(n_alphas=8))
    assert bool(calls) == by_gradients


def test_responses_of_any_scale_get_the_fits_that_they_would_alone():
    X, y = table(50, 20, n_responses=4)
    y, weights = y * [1, 2, 1e9, 0], np.linspace(1, 2, 50)
    for columns in ([0, 1], [0, 1, 2, 3]):
        together = sl.ElasticNet(0.05).fit(X, y[:, columns], weights)
        for k in columns:
            alone = sl.ElasticNet(0.05).fit(X, y[:, k], weights)
            np.testing.assert_allclose(together.coef_[k], alone.coef_, rtol=1e-7, atol=1e-9)
            assert together.objective_[k] == pytest.approx(alone.objective_, rel=1e-10)
            assert together.dual_gap_[k] <= 1e-6 * alone.objective_


@pytest.mark.parametrize("density", [1.0, 0.4, 0.02])
@pytest.mark.parametrize("done", [0, 7])
def test_a_large_gram_matrix_is_the_plain_product(monkeypatch, density, done):
    X, y = table(9000, 40, density=density)
    stack = Regression(Dataset(X, y > 0, sl.losses.Logistic()).training(), True, False, None, 1).stack
    which, weight = np.arange(stack.n_columns)[::-1].copy(), np.linspace(1, 2, 9000)
    calls = count_calls(monkeypatch, large_gram, "_extend_by_blas" if density > 0.1 else "_extend_by_rows")
    monkeypatch.setattr(large_gram, "_BLAS_COLUMNS", 16)
    monkeypatch.setattr(large_gram, "_WORK_PER_PIECE", 1)
    full = np.c_[X - X.mean(axis=0) if density == 1 else X.toarray(), np.ones(9000)][:, which]
    expected = full.T * weight @ full
    G = np.pad(expected[:done, :done], (0, 41 - done), constant_values=np.nan)
    large_gram.fill_gram(stack.columns(np.arange(41)), which, done, Curvature(weight, np.empty(0), 1), 0, G)
    np.testing.assert_allclose(G, expected, atol=1e-8)
    assert len(calls) > 1


@pytest.mark.parametrize("stored", [np.asfortranarray, np.ascontiguousarray, sparse.csc_array])
@pytest.mark.parametrize("shape", [(40, 2000), (3000, 30)])
def test_threads_change_no_digit(monkeypatch, stored, shape):
    X, y = table(*shape)
    whole = sl.path(stored(X), y, n_alphas=20)
    for module in (dense, sparse_storage):
        monkeypatch.setattr(module, "ENTRIES_PER_PIECE", 1000)
    monkeypatch.setattr(compress, "_WORK_PER_CALL", 1e5)
    one, three = (sl.path(stored(X), y, n_alphas=20, n_jobs=count).coef.toarray() for count in (1, 3))
    assert np.array_equal(one, three)
    np.testing.assert_allclose(one, whole.coef.toarray(), atol=1e-9)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all", True])
def test_a_bad_number_of_threads_is_named(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        sl.Lasso(n_jobs=n_jobs).fit(*table(10, 5))


def test_a_tall_sparse_matrix_is_multiplied_in_bands():
    X, _ = table(10_000, 6, density=0.3)
    design = sparse_storage.SparseStorage(X).design(np.full(10_000, 1e-4), centre=False, standardize=False, name="X")
    vectors, out = np.random.default_rng(1).normal(size=(11, 10_000)), np.empty((11, 6))
    design.correlate(vectors, out)
    np.testing.assert_allclose(out, vectors @ X, atol=1e-10)


@pytest.mark.parametrize("n_rows", [400, 100])
def test_a_large_factor_is_made_of_dependent_columns_too(n_rows):
    X, _ = table(n_rows, 200)
    qp = quadratic.empty_quadratic(X.T @ X)
    qp.w[1:], qp.lower[:], qp.upper[:] = 1.0, -np.inf, np.inf
    qp.ridge[:] = 0.0 if n_rows > 200 else cholesky.DAMPING * qp.G.diagonal()
    assert quadratic.refactor_large(qp, 200) == 199
    R = np.triu(qp.R[:199, :199])
    np.testing.assert_allclose(R.T @ R, qp.G[1:, 1:], atol=1e-6)


def test_thousands_of_classes_are_refused():
    with pytest.raises(ValueError, match="1,500 classes, and the limit is 1,000"):
        sl.SparseClassifier().fit(np.zeros((6000, 2)), np.arange(6000) % 1500)
