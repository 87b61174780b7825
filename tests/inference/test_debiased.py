import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.feature_selection import SelectFromModel
from sklearn.utils.estimator_checks import parametrize_with_checks

from soslasso import DebiasedLasso, LinearRegression
from soslasso.inference import nodewise
from soslasso.inference.nodewise import LEAST_SIGMA, scaled_lassos
from soslasso.inference.saddlepoint import upper_tail


def draw(n=60, p=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    X[:, 1:] += 0.6 * X[:, :-1]
    coef = np.zeros(p)
    coef[[2, 5, 9]] = 2, -1.5, 1.5
    return X, X @ coef + rng.normal(size=n) + 4, coef


def root_lasso(X, y, level):
    w = cp.Variable(X.shape[1])
    problem = cp.Problem(cp.Minimize(cp.norm2(y - X @ w) + level / np.sqrt(len(y)) * cp.norm1(w)))
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    return np.where(np.abs(w.value) > 1e-6, w.value, 0)


@parametrize_with_checks([DebiasedLasso()])
def test_estimator_checks(estimator, check, monkeypatch):
    """A few checks reuse a classifier's two-valued y, which is refused. They get a third value."""
    read = DebiasedLasso._check_fit_data

    def with_a_third_value(self, X, y, **options):
        X, y, weights = read(self, X, y, **options)
        return X, np.append(y[:-1], y.mean()) if len(np.unique(y)) == 2 else y, weights

    monkeypatch.setattr(DebiasedLasso, "_check_fit_data", with_a_third_value)
    check(estimator)


@pytest.mark.parametrize("values", [(0, 1), (-1.0, 1.0), (1, 2), (False, True), (3.5, 120.0)])
@pytest.mark.parametrize("p", [10, 120])
def test_an_outcome_with_two_values_is_refused(values, p):
    X, y, _ = draw(p=p)
    with pytest.raises(ValueError, match=r"loss='logistic'"):
        DebiasedLasso().fit(X, np.array(values)[(y > 6).astype(int)])


def rare_variants(rng, n, p):
    return rng.binomial(2, np.geomspace(0.004, 0.3, p), (n, p)).astype(float)


@pytest.mark.parametrize("shape", [(150, 70), (70, 80)])
@pytest.mark.parametrize("outcome", ["rare counts", "mostly constant", "log-normal"])
def test_rare_variants_and_a_skewed_outcome_make_no_false_discoveries(shape, outcome):
    n, wrong = shape[0], 0
    for rng in np.random.default_rng(0).spawn(25):
        y = {
            "rare counts": np.append(rng.poisson(0.1, n - 2), [1, 2]),
            "mostly constant": 7 - (np.arange(n) % 12 == 0) * rng.exponential(size=n),
            "log-normal": rng.lognormal(size=n),
        }[outcome]
        wrong += DebiasedLasso().fit(rare_variants(rng, *shape), y).get_support().any()
    assert wrong <= stats.binom.ppf(0.99, 25, 0.05)


@pytest.mark.parametrize("p", [40, 160])
def test_a_real_rare_variant_is_found_and_intervals_agree_with_tests(p):
    rng = np.random.default_rng(0)
    X = rare_variants(rng, 300, p)
    X[:, 0] = np.arange(300) < 8
    model = DebiasedLasso().fit(X, 6 * X[:, 0] + rng.exponential(size=300))
    assert list(model.get_support(indices=True)) == [0]
    lower, upper = model.confidence_interval().T
    np.testing.assert_array_equal((lower > 0) | (upper < 0), model.p_values_ < 0.05)


@pytest.mark.parametrize("carriers", [3, 10, 40])
def test_saddlepoint_tail_matches_the_gamma_distribution(carriers):
    n = 200_000
    pool, scores = stats.expon.ppf((np.arange(n) + 0.5) / n), np.arange(n) < carriers
    for z in (2, 3, 4.5):
        exact = stats.gamma.sf(carriers + z * np.sqrt(carriers), carriers)
        assert upper_tail(stats.zscore(scores), stats.zscore(pool), z) == pytest.approx(exact, rel=0.06)


def test_select_from_model_reads_the_sparse_fit():
    X, y, _ = draw()
    chooser = SelectFromModel(DebiasedLasso(), importance_getter="lasso_coef_").fit(X, y)
    assert {2, 5, 9} <= set(chooser.get_support(indices=True)) == set(np.flatnonzero(chooser.estimator_.lasso_coef_))


def test_matches_the_formula_evaluated_with_cvxpy():
    X, y, _ = draw(40, 60)
    model = DebiasedLasso(penalty_level=2, nodewise_level=1.2).fit(X, y)
    norms = X.std(axis=0) * np.sqrt(40)
    U, y = (X - X.mean(axis=0)) / norms, y - y.mean()
    lasso = root_lasso(U, y, 2)
    residual, df = y - U @ lasso, 39 - np.count_nonzero(lasso)
    np.testing.assert_allclose(model.lasso_coef_, lasso / norms, atol=1e-3)
    for j in (0, 2, 5, 59):
        others = np.delete(U, j, axis=1)
        score = U[:, j] - others @ root_lasso(others, U[:, j], 1.2)
        gain = 39 / df / (score @ U[:, j])
        error = gain * np.linalg.norm(score) * np.linalg.norm(residual) / np.sqrt(39)
        assert model.standard_error_[j] == pytest.approx(error / norms[j], rel=1e-3)
        assert model.coef_[j] == pytest.approx((lasso[j] + gain * score @ residual) / norms[j], abs=1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_nodewise_fits_meet_their_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    n, p, level = rng.integers(3, 30), rng.integers(2, 80), rng.uniform(0.05, 0.6)
    columns = rng.integers(0, 3, (p, n)) + rng.choice([0.01, 10]) * rng.normal(size=n)
    columns[0] = columns[-1]
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    fits = scaled_lassos(columns, columns, level, np.arange(p))
    for node, (coef, residual, _) in enumerate(zip(*fits, strict=True)):
        np.testing.assert_allclose(residual, columns[node] - coef @ columns, atol=1e-10)
        pull = columns @ residual / (level * max(np.linalg.norm(residual), LEAST_SIGMA))
        assert coef[node] == 0
        assert np.abs(np.delete(pull, node)).max() < 1.001
        np.testing.assert_allclose(pull[coef != 0], np.sign(coef[coef != 0]), atol=1e-3)


@pytest.mark.parametrize("tol", [nodewise.GAP_TOL, 0.3])
@pytest.mark.parametrize("level", [0.02, 0.15, 0.4])
def test_nodewise_gaps_bound_the_distance_to_cvxpys_optimum(level, tol, monkeypatch):
    monkeypatch.setattr(nodewise, "GAP_TOL", tol)
    columns = stats.zscore(draw(30, 90)[0]).T.copy() / np.sqrt(30)
    columns[1] = columns[0]
    fits = scaled_lassos(columns, columns[:4], level, np.arange(4))
    for node, (coef, _, gap) in enumerate(zip(*fits, strict=True)):
        w, sigma = cp.Variable(90), cp.Variable()
        loss = cp.quad_over_lin(columns[node] - w @ columns, sigma) / 2 + sigma / 2
        problem = cp.Problem(cp.Minimize(loss + level * cp.norm1(w)), [sigma >= LEAST_SIGMA, w[node] == 0])
        optimum = problem.solve(solver="CLARABEL")
        w.value, sigma.value = coef, max(np.linalg.norm(columns[node] - coef @ columns), LEAST_SIGMA)
        objective = problem.objective.value
        assert objective - gap - 1e-7 <= optimum <= objective + 1e-7
        assert gap <= tol * objective


def test_intervals_cover_null_and_active_coefficients():
    covered = []
    for seed in range(40):
        X, y, coef = draw(seed=seed)
        lower, upper = DebiasedLasso().fit(X, y).confidence_interval().T
        covered.append((lower <= coef) & (coef <= upper))
    assert 0.93 < np.mean(covered, axis=0)[coef == 0].mean() < 0.98
    assert np.mean(covered, axis=0)[coef != 0].mean() > 0.88


def test_with_many_rows_it_is_least_squares():
    X, y, _ = draw(60, 12)
    ours, table = DebiasedLasso().fit(X, y).summary(), LinearRegression().fit(X, y).summary().table[1:]
    shared = ["coefficient", "standard_error", "lower", "upper", "p_value"]
    np.testing.assert_allclose(ours[shared], table[shared])


def test_adjustments_selection_and_plot():
    X, y, _ = draw(100, 150)
    model = DebiasedLasso().fit(X, y)
    assert list(model.get_support(indices=True)) == [2, 5, 9]
    assert model.score(*draw(100, 150, seed=1)[:2]) > 0.8
    assert "x5" in [label.get_text() for label in model.plot(Figure().subplots()).get_yticklabels()]
    model.p_values_ = np.array([0.04, 0.01, 0.6, 0.03])
    np.testing.assert_allclose(model.adjusted_p_values(), [0.09, 0.04, 0.6, 0.09])
    np.testing.assert_allclose(model.adjusted_p_values("bh"), [0.16 / 3, 0.04, 0.6, 0.16 / 3])
    with pytest.raises(ValueError, match="'holm' or 'bh'"):
        model.adjusted_p_values("sidak")


def test_units_column_order_and_threads_change_nothing():
    X, y, _ = draw(40, 300)
    expected, scales = DebiasedLasso().fit(X, y), np.geomspace(1e-8, 1e8, 300)
    np.testing.assert_array_equal(DebiasedLasso(n_jobs=2).fit(X, y).coef_, expected.coef_)
    model = DebiasedLasso().fit((X * scales)[:, ::-1], y * 1e-8)
    np.testing.assert_allclose(model.p_values_[::-1], expected.p_values_, atol=1e-3)
    np.testing.assert_allclose(model.coef_[::-1] * scales * 1e8, expected.coef_, atol=1e-3)


@pytest.mark.parametrize("p", [20, 120])
def test_columns_that_cannot_be_told_apart_are_not_tested(p):
    X, y, _ = draw(p=p)
    X[:, 11], X[:, 12], X[:, 13:16] = -3 * X[:, 2], 0.1, np.eye(3)[np.arange(60) % 3]
    model = DebiasedLasso().fit(X, y)
    assert list(model.unidentified_) == [2, 11, 12, 13, 14, 15]
    assert (model.p_values_[model.unidentified_] == 1).all()
    assert list(model.get_support(indices=True)) == [5, 9]


@pytest.mark.parametrize("p", [20, 120])
def test_constant_and_noise_free_responses(p):
    X, _, coef = draw(p=p)
    for constant in (0.0, 0.1):
        assert (DebiasedLasso().fit(X, np.full(60, constant)).p_values_ == 1).all()
    assert list(DebiasedLasso().fit(X, X @ coef).get_support(indices=True)) == [2, 5, 9]


@pytest.mark.parametrize("p", [5, 110])
def test_one_far_row_or_uneven_noise_makes_no_discovery(p):
    rng, found = np.random.default_rng(0), []
    for _ in range(20):
        X = rng.normal(size=(200, p))
        found.append(DebiasedLasso().fit(X, np.exp(X[:, 0]) * rng.normal(size=200)).p_values_[0] < 0.01)
    assert sum(found) <= 1
    y = rng.normal(size=200)
    X[0, 0] = y[0] = 15
    assert DebiasedLasso().fit(X, y).p_values_[0] > 0.05
