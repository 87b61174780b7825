"""Data frames as X, with and without categorical columns."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

import soslasso as sl
from soslasso.data import as_matrix, as_storage
from soslasso.penalties import L1, SOS, Group

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": RNG.normal(size=90),
        "site": pd.Categorical(RNG.choice(["north", "east", "west"], 90), ["north", "unused", "east", "west"]),
        "smoker": RNG.random(90) < 0.4,
        "sex": pd.Categorical(RNG.choice(["f", "m"], 90)),
        "ward": pd.Categorical(RNG.choice([10, 20, 30, 40], 90)),
    }
)
NAMES = ["age", "site=north", "site=east", "site=west", "smoker", "sex=m", *(f"ward={n}0" for n in range(1, 5))]
COLUMN = np.array([0, 1, 1, 1, 2, 3, 4, 4, 4, 4])
DUMMIES = pd.get_dummies(FRAME, prefix_sep="=")[NAMES].astype(float)
Y = (DUMMIES @ [1, 2, 0, -1, 0, 1, 0, 0, 0, 0]).to_numpy() + 0.5 * RNG.normal(size=90)
TIMES = sl.Survival(np.exp(-Y), np.arange(90) % 4 > 0)
GRID = {"n_alphas": 4, "alpha_min_ratio": 0.05, "cv": 2}


def shuffled(frame):
    """The same labels, under other codes and types."""
    site = frame["site"].cat.reorder_categories(["west", "east", "unused", "north"])
    return frame.assign(site=site, sex=frame["sex"].astype(str), ward=frame["ward"].astype(float))


@pytest.mark.filterwarnings("ignore:The chains have not mixed")
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sl.Lasso(0.05), Y),
        (sl.MultiTaskLasso(0.05), np.column_stack([Y, Y**2])),
        (sl.ElasticNetCV(alphas=4, cv=2), Y),
        (sl.Ridge(), Y),
        (sl.RidgeCV(cv=2), Y),
        (sl.ConstrainedLasso(2.0), Y),
        (sl.BayesianLasso(n_draws=8, n_warmup=2, n_chains=1, random_state=0), Y),
        (sl.SparseRegressor(alpha=0.02, loss="gamma", relax=0.5, adaptive=1), np.exp(Y)),
        (sl.SparseRegressorCV(scoring="r2", **GRID), Y),
        (sl.SparseRegressorIC(n_alphas=4, alpha_min_ratio=0.05), Y),
        (sl.SparseClassifierCV(**GRID), np.digitize(Y, [0, 1.5])),
        (sl.SparseCoxCV(**GRID), TIMES),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_factor_is_its_indicators_also_once_saved(model, y, tmp_path):
    plain, model = clone(model).fit(DUMMIES, y), clone(model).fit(FRAME, y)
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (5, list(FRAME))
    assert model.coefficients().index.tolist()[-10:] == NAMES
    np.testing.assert_allclose(model.coef_, plain.coef_, atol=1e-9)
    sl.save(model, tmp_path / "model")
    method, rows = "predict_proba" if is_classifier(model) else "predict", (FRAME["site"] != "north").to_numpy()
    found = getattr(sl.load(tmp_path / "model"), method)(shuffled(FRAME)[rows])
    np.testing.assert_allclose(found, getattr(plain, method)(DUMMIES[rows]), atol=1e-9)


def test_a_saved_path_of_tasks_with_their_own_levels(tmp_path):
    bands = FRAME.assign(age=pd.cut(FRAME["age"], 3))
    frames = [FRAME, bands]
    fit, model = (
        sl.path(frames, [Y, -Y], Group(), alphas=[0.02]),
        sl.SparseRegressor(Group(), 0.02).fit(frames, [Y, -Y]),
    )
    sl.save(fit, tmp_path / "path")
    found = sl.load(tmp_path / "path").predict([shuffled(own) for own in frames], alpha=0.02)
    np.testing.assert_allclose(found, model.predict(frames), atol=1e-12)
    assert fit.n_features == (10, 12) and np.corrcoef(found[1], -Y)[0, 1] > 0.85


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (FRAME.assign(site="unused"), "level 'unused' in column 'site', at row 0.*saw 'north', 'east', 'west'"),
        (FRAME.assign(ward=[10, 11] * 45), "level 11 in column 'ward', at row 1"),
        (FRAME.assign(sex=["f", "m", None] * 30), "missing level in column 'sex', at row 2"),
        (FRAME.iloc[:, ::-1], "Column 0 of X is 'ward', but in the fit it was 'age'"),
        (FRAME.iloc[:, 1:], "4 columns, but the fit had 5"),
        (DUMMIES.to_numpy(), "X must be a data frame"),
    ],
)
def test_new_rows_that_do_not_match(new, message):
    for fit in (sl.Lasso().fit(FRAME, Y), sl.path(FRAME, Y, n_alphas=2)):
        with pytest.raises(ValueError, match=message):
            fit.predict(new)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.Categorical(["a", None, "b"] * 30), "missing level in column 'new', at row 1"),
        (pd.Categorical([None] * 90), "missing level in column 'new', at row 0"),
        ("text", r"'new', that is not numeric.*astype\('category'\)"),
        (pd.Timestamp("2020-01-01"), "'new', that is not numeric: convert dates"),
        (np.nan, "NaN at row 0, column 'new'"),
    ],
)
def test_columns_that_cannot_be_fitted(column, message):
    with pytest.raises(ValueError, match=message):
        sl.path(FRAME.assign(new=column), Y)


def test_a_refit_to_numbers_forgets_the_factors():
    model = sl.Lasso(0.05).fit(FRAME, Y)
    expected = model.predict(FRAME)
    np.testing.assert_allclose(model.fit(DUMMIES.to_numpy(), Y).predict(DUMMIES.to_numpy()), expected)


WEIGHTS, LABELS = np.array([0.5, 2, 1, 0, 3]), np.array(["a", "b", "a", "c", "c"])


def named(values):
    return pd.Series(values, list(FRAME))[::-1]


@pytest.mark.parametrize("n_tasks", [1, 2])
@pytest.mark.parametrize(
    ("by_column", "by_feature"),
    [
        ({"penalty": L1(WEIGHTS)}, {"penalty": L1(WEIGHTS[COLUMN])}),
        ({"penalty": L1(named(WEIGHTS))}, {"penalty": L1(WEIGHTS[COLUMN])}),
        ({"penalty": L1(dict(zip(NAMES, range(10), strict=True)))}, {"penalty": L1(np.arange(10))}),
        ({"bounds": (-WEIGHTS / 9, named(WEIGHTS))}, {"bounds": (-WEIGHTS[COLUMN] / 9, WEIGHTS[COLUMN])}),
        ({"penalty": Group(set_weights=named(WEIGHTS))}, {"penalty": Group(COLUMN, set_weights=WEIGHTS)}),
        ({"penalty": Group(named(LABELS))}, {"penalty": Group(LABELS[COLUMN])}),
        ({"penalty": Group(LABELS[COLUMN])}, {"penalty": Group(LABELS[COLUMN])}),
        ({"penalty": Group([0, None, 0, 0, 0])}, {"penalty": Group(COLUMN == 1)}),
        (
            {"penalty": SOS(sl.Sets.from_lists([[0, 1], [1, 2, 3, 4]], 5))},
            {"penalty": SOS(sl.Sets.from_lists([range(4), range(1, 10)], 10))},
        ),
    ],
)
def test_what_is_given_for_a_column_goes_to_its_levels(by_column, by_feature, n_tasks):
    def fitted(X, options):
        data = (X, Y) if n_tasks == 1 else ([X, X[::-1]], [Y, -Y[::-1]])
        return sl.SparseRegressor(alpha=0.05, **options).fit(*data).objective_

    assert fitted(FRAME, by_column) == pytest.approx(fitted(DUMMIES, by_feature), rel=1e-9)


def test_sets_and_weights_given_task_by_task():
    frames, labels = [FRAME, FRAME[["site", "age"]]], [LABELS, LABELS[[1, 3]]]
    dummies, columns = [DUMMIES, DUMMIES.iloc[:, [1, 2, 3, 0]]], [COLUMN, [1, 1, 1, 3]]
    ours = sl.path(frames, [Y, Y], SOS(labels, weights=[WEIGHTS, WEIGHTS[[1, 3]]]), alphas=[0.05])
    plain = SOS([LABELS[own] for own in columns], weights=[WEIGHTS[own] for own in columns])
    assert ours.objective == pytest.approx(sl.path(dummies, [Y, Y], plain, alphas=[0.05]).objective, rel=1e-9)


def test_a_group_penalty_keeps_or_drops_a_factor_whole():
    fit = sl.path(FRAME, Y, Group(), n_alphas=20, alpha_min_ratio=0.01)
    used = fit.coef.toarray() != 0
    assert set(used[:, COLUMN == 1].sum(axis=1)) == {0, 3} and set(used[:, COLUMN == 4].sum(axis=1)) == {0, 4}
    assert [fit.penalty.sets.names[at] for at in fit.active_sets(6)] == ["age", "site", "sex"]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_without_a_penalty_factors_have_a_reference_level(fit_intercept):
    names = [name for name in NAMES if name != "ward=10" and (name != "site=north" or not fit_intercept)]
    expected = sl.LinearRegression(fit_intercept=fit_intercept).fit(DUMMIES[names], Y).coefficients()
    for model in (sl.LinearRegression(), sl.SparseRegressor(alpha=0)):
        model.set_params(fit_intercept=fit_intercept).fit(FRAME, Y)
        pd.testing.assert_series_equal(model.coefficients(), expected, atol=1e-7)
        assert "site=west" in str(model.summary())


def test_without_an_intercept_two_levels_are_two_features():
    fit = sl.path(FRAME[["sex"]], Y, alphas=[0], fit_intercept=False)
    np.testing.assert_allclose(fit.coefficients(0)[1:], pd.Series(Y).groupby(FRAME["sex"], observed=True).mean())
    assert sl.path(FRAME[["sex"]], TIMES, loss="cox", alphas=[0], fit_intercept=False).n_features == (1,)


def test_an_unpenalised_factor_is_fitted():
    penalty = L1({"age": 1, "site": 0, "smoker": 1, "sex": 1, "ward": 1})
    found = sl.SparseClassifier(penalty, alpha=10).fit(FRAME, Y > 0.5).predict_proba(FRAME)[:, 1]
    np.testing.assert_allclose(found, pd.Series(Y > 0.5).groupby(FRAME["site"], observed=True).transform("mean"))


def peak_memory(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_thousands_of_levels_stay_sparse():
    code, x = np.arange(12_000) % 4000, np.cos(np.arange(12_000))
    frame = pd.DataFrame({"before": x, "code": pd.Categorical(code), "after": x**2})
    storage, peak = peak_memory(as_storage, frame)
    assert sparse.issparse(storage.take()) and peak < 5e6
    np.testing.assert_allclose(storage.take() @ np.arange(4002), 1 + code + 4001 * x**2)


def test_a_bool_column_makes_no_python_objects():
    frame = pd.DataFrame(RNG.normal(size=(500, 200))).assign(flag=True)
    matrix, peak = peak_memory(as_matrix, frame)
    assert peak < 1.5 * matrix.nbytes and (matrix[:, -1] == 1).all()


def test_polars():
    pl = pytest.importorskip("polars")
    frame = pl.from_pandas(FRAME.drop(columns="ward")).with_columns(
        pl.col("sex").cast(pl.String).cast(pl.Enum(["f", "m"]))
    )
    model = sl.Ridge().fit(frame, Y)
    expected = sl.Ridge().fit(DUMMIES.iloc[:, :6], Y).predict(DUMMIES.iloc[:, :6])
    np.testing.assert_allclose(model.predict(frame), expected)
    np.testing.assert_allclose(model.predict(FRAME.drop(columns="ward")), expected)
