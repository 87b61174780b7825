import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

from soslasso import LinearRegression

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


def draw(n, p, seed=0, responses=()):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=p)
    return X, X @ rng.normal(size=(p, *responses)) + rng.normal(size=(n, *responses)) + 3


def exact_least_squares(X, y, weights):
    """The intercept and coefficients, from the normal equations in rational arithmetic."""
    A = np.vectorize(Fraction)(np.column_stack([np.ones(len(y)), X, y]))
    system = (A[:, :-1].T * np.vectorize(Fraction)(weights)) @ A
    for k in range(len(system)):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    return system[:, -1].astype(float)


@parametrize_with_checks([LinearRegression(), LinearRegression(positive=True)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(40, 6), (12, 12), (10, 30)])
@pytest.mark.parametrize("responses", [(), (1,), (3,)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_gives_scikit_learns_answers(shape, responses, intercept, weighted):
    X, y = draw(*shape, responses=responses)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y)) if weighted else None
    ours = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    for name in ("coef_", "intercept_", "rank_", "singular_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)


def test_positive_fit_matches_scikit_learn_and_has_no_summary():
    X, y = draw(50, 8)
    model = LinearRegression().fit(X, y).set_params(positive=True).fit(X, y)
    np.testing.assert_allclose(model.coef_, linear_model.LinearRegression(positive=True).fit(X, y).coef_)
    with pytest.raises(ValueError, match="positive=False"):
        model.summary()


@pytest.mark.parametrize("name", NIST)
def test_nist_digits_in_any_row_order(shared, name):
    folder = shared / "data/regression/nist"
    certified = json.loads((folder / "certified.json").read_text())[name]
    table = np.loadtxt(folder / certified["file"], delimiter=",", skiprows=1)
    X = table[:, 1:] if name == "Longley" else table[:, 1:] ** np.arange(1, certified["degree"] + 1)
    rng, rtol = np.random.default_rng(0), 1e-7 if name == "Filip" else 1e-10
    for _ in range(25):
        rows = rng.permutation(len(X))
        summary = LinearRegression(fit_intercept=certified["intercept"]).fit(X[rows], table[rows, 0]).summary()
        np.testing.assert_allclose(summary.table.coefficient, certified["coef"], rtol=rtol)
        assert summary.r_squared == pytest.approx(certified["r_squared"], rel=1e-9)
        if certified["residual_sd"]:
            assert summary.residual_sd == pytest.approx(certified["residual_sd"], rel=rtol)
            np.testing.assert_allclose(summary.table.standard_error, certified["coef_sd"], rtol=100 * rtol)


@pytest.mark.parametrize("degree", [3, 6, 9])
def test_ill_conditioned_fit_equals_rational_arithmetic(degree):
    rng = np.random.default_rng(degree)
    X = rng.uniform(2, 5, (40, 1)) ** np.arange(1, degree + 1)
    y, weights = X.sum(axis=1) + 1e3 * rng.normal(size=40), rng.uniform(0.5, 2, 40)
    model = LinearRegression().fit(X, y, weights)
    np.testing.assert_allclose([model.intercept_, *model.coef_], exact_least_squares(X, y, weights), rtol=1e-11)


def test_published_prostate_and_diabetes_figures(shared):
    published = json.loads((shared / "data/regression/published.json").read_text())
    data = np.load(shared / "data/regression/prostate.npz")
    Z, y, train = stats.zscore(data["X"], ddof=1), data["y"], data["train"]
    model = LinearRegression().fit(Z[train], y[train])
    table, errors = model.summary().table, (model.predict(Z[~train]) - y[~train]) ** 2
    ours = {"intercept": model.intercept_, "coef": model.coef_}
    ours |= {"intercept_se": table.standard_error.iloc[0], "se": table.standard_error[1:]}
    ours |= {"intercept_z": table.t.iloc[0], "z": table.t[1:]}
    ours |= {"test_error": errors.mean(), "test_error_se": stats.sem(errors)}
    diabetes = np.load(shared / "data/regression/diabetes.npz")
    length = np.abs(LinearRegression().fit(diabetes["X"], diabetes["y"]).coef_).sum()
    assert length == pytest.approx(published["efron_2004_lasso_path"]["published"]["t_ols"], abs=0.01)
    for source in (published["esl_table_3_2"], published["esl_table_3_3_ols"]):
        for name, value in source["published"].items():
            np.testing.assert_allclose(ours[name], value, atol=source["abs_tol"][name], rtol=0)


def test_summary_matches_scipy_on_one_feature():
    X, y = draw(25, 1)
    summary, line = LinearRegression().fit(X, y).summary(0.9), stats.linregress(X[:, 0], y)
    np.testing.assert_allclose(summary.table.standard_error, [line.intercept_stderr, line.stderr])
    slope = summary.table.loc["x0"]
    np.testing.assert_allclose([slope.p_value, summary.f_p_value], line.pvalue)
    np.testing.assert_allclose([slope.lower, slope.upper], stats.t.interval(0.9, 23, line.slope, line.stderr))
    assert summary.r_squared == pytest.approx(line.rvalue**2)
    assert summary.adjusted_r_squared == pytest.approx(1 - (1 - line.rvalue**2) * 24 / 23)
    assert "90% intervals" in str(summary)


def test_weighted_summary_reads_weights_as_inverse_variances():
    X, y = draw(30, 3, responses=(2,))
    weights = np.random.default_rng(2).uniform(0.2, 4, 30)
    model = LinearRegression().fit(np.vstack([X, 1e9 * X[:1]]), np.vstack([y, y[:1]]), [*weights, 0])
    summary, residuals = model.summary(response=1), (y - model.predict(X))[:, 1]
    A, rss = np.column_stack([np.ones(30), X]), weights @ residuals**2
    errors = np.sqrt(np.diag(np.linalg.inv(A.T * weights @ A)) * rss / 26)
    np.testing.assert_allclose(summary.table.standard_error, errors)
    likelihood = stats.norm.logpdf(residuals, scale=np.sqrt(rss / 30 / weights)).sum()
    np.testing.assert_allclose([summary.log_likelihood, summary.aic], [likelihood, 10 - 2 * likelihood])
    with pytest.raises(ValueError, match="response="):
        model.summary()
    with pytest.raises(ValueError, match=r"level must be a number in \(0, 1\)"):
        model.summary(95, response=0)


def test_aliased_columns_are_named_and_the_rest_still_tested():
    X, y = draw(60, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(total=X[:, 0] + X[:, 1], constant=0.1)
    summary, plain = LinearRegression().fit(frame, y).summary(), LinearRegression().fit(X, y).summary()
    assert summary.aliased == ["total", "constant"]
    assert "total, constant" in str(summary)
    np.testing.assert_allclose(summary.table.loc["c"], plain.table.loc["x2"])
    assert summary.table.standard_error.drop("c").isna().all()


@pytest.mark.parametrize("seed", range(150))
def test_dependent_designs_give_least_norm_and_the_later_columns_as_aliased(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 40), rng.integers(1, 90 if seed % 3 == 0 else 12)
    X = rng.integers(-3, 4, (n, p)).astype(float)
    for column in rng.integers(p, size=rng.integers(4)):
        X[:, column] = X[:, rng.integers(p, size=2)] @ rng.integers(-2, 3, 2) + rng.integers(2)
    X[rng.integers(n)] = X[rng.integers(n)]
    y, centred = rng.normal(size=n), X - X.mean(axis=0)
    ranks = [np.linalg.matrix_rank(np.column_stack([np.ones(n), X[:, :k]])) for k in range(p + 1)]
    model = LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.coef_, np.linalg.pinv(centred, rtol=1e-10) @ y, atol=1e-9)
    np.testing.assert_array_equal(model.aliased_, np.flatnonzero(np.diff(ranks) == 0))

    rescaled = X * 10.0 ** rng.integers(-4, 5, p)
    other = LinearRegression().fit(rescaled, y)
    np.testing.assert_array_equal(other.aliased_, model.aliased_)
    np.testing.assert_allclose(other.predict(rescaled), model.predict(X), atol=1e-6)


def test_units_and_offsets_change_neither_rank_nor_split_of_duplicates():
    X, y = draw(80, 4)
    X, scales = np.round(X * 1024) / 1024, np.array([1e-8, 1e8, 1, 1])
    moved = X * scales + [0, 0, 2.0**30, 0]
    model, plain = LinearRegression().fit(moved[:, [0, 1, 2, 3, 1]], y), LinearRegression().fit(X, y)
    assert list(model.aliased_) == [4]
    np.testing.assert_allclose(model.coef_, (plain.coef_ / scales / [1, 2, 1, 1])[[0, 1, 2, 3, 1]], rtol=1e-9)


def test_float32_rounding_does_not_pass_for_rank():
    X, y = draw(200, 3)
    X = np.column_stack([X, X[:, 0] / 3 + X[:, 1]])
    single = LinearRegression().fit(X.astype(np.float32), y)
    assert single.coef_.dtype == np.float32
    assert list(single.aliased_) == [3]
    np.testing.assert_allclose(single.coef_, LinearRegression().fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("shape", [(3000, 100), (100, 3000)])
def test_large_sparse_fit_equals_the_dense_one(shape):
    rng = np.random.default_rng(0)
    X, y = sparse.random_array(shape, density=0.05, rng=rng).tocsr(), rng.normal(10, size=shape[0])
    weights = rng.integers(0, 4, shape[0])
    model, dense = LinearRegression().fit(X, y, weights), LinearRegression().fit(X.toarray(), y, weights)
    np.testing.assert_allclose(model.coef_, dense.coef_, atol=1e-7)
    assert model.intercept_ == pytest.approx(dense.intercept_)


def test_degenerate_inputs_and_the_callers_arrays():
    X, y = draw(20, 3)
    X.flags.writeable = y.flags.writeable = False
    constant = LinearRegression().fit(X, np.ones(20))
    np.testing.assert_allclose([constant.intercept_, *constant.coef_], [1, 0, 0, 0], atol=1e-14)
    assert LinearRegression().fit(X[:1], y[:1]).predict(X) == pytest.approx(np.full(20, y[0]))
    assert LinearRegression().fit(X[:4], y[:4]).summary().table.p_value.isna().all()
    with pytest.raises(ValueError, match="overflow"):
        LinearRegression().fit(X * 1e200, y)
