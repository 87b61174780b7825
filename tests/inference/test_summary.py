"""`summary` of unpenalised fits. The reference numbers are from R's glm, and coxph in survival 3.8."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import soslasso as sl
from soslasso.inference import information
from soslasso.losses import Huber, NegativeBinomial, Quantile


def table(n=120):
    rng = np.random.RandomState(0)
    X = np.column_stack([rng.normal(50, 10, n), rng.rand(n) < 0.4, rng.normal(size=n)])
    offset = rng.normal(0, 0.3, n)
    signal = X @ [0.03, -0.6, 0.3] - 1.2 + offset
    mean = np.exp(signal)
    stop = np.ceil(5 * rng.exponential(1 / mean))
    return X, {
        "offset": offset,
        "whole": rng.randint(1, 4, n),
        "fractional": rng.uniform(0.3, 3, n),
        "case": rng.rand(n) < mean / (1 + mean),
        "count": rng.poisson(mean),
        "spread": rng.poisson(3 * mean * rng.exponential(size=n)),
        "amount": mean * rng.gamma(2, 0.5, n),
        "claim": mean * rng.gamma(2, 0.5, n) * (rng.rand(n) < 0.6),
        "heavy": signal + rng.standard_t(3, n),
        "kind": np.digitize(signal + rng.logistic(size=n), [-0.5, 0.8]),
        "stop": stop,
        "start": np.floor(stop * rng.uniform(0, 0.6, n)),
        "event": rng.rand(n) < 0.7,
        "site": rng.randint(3, size=n),
    }


X, D = table()
TIMES = sl.Survival(D["stop"], D["event"], D["start"], D["site"])
OUTCOMES = {"logistic": D["case"], "poisson": D["count"], "tweedie": D["claim"], "cox": TIMES, "multinomial": D["kind"]}


def model(loss, **options):
    if loss in ("logistic", "multinomial"):
        return sl.SparseClassifier(alpha=0, **options)
    return sl.SparseCox(alpha=0, **options) if loss == "cox" else sl.SparseRegressor(alpha=0, loss=loss, **options)


def errors(loss, X, y, *more, **options):
    return model(loss, **options).fit(X, y, *more).summary().table.standard_error.to_numpy()


@pytest.mark.parametrize(
    ("loss", "y", "weights", "expected"),
    [
        ("logistic", "case", "whole", [0.8261545, 0.01572933, 0.3067399, 0.1803303]),
        ("poisson", "count", "whole", [0.3315047, 0.005841155, 0.1265107, 0.069708]),
        ("gamma", "amount", "whole", [0.2935525, 0.005507761, 0.1181061, 0.06472957]),
        ("tweedie", "claim", "fractional", [0.6163067, 0.01112046, 0.2583487, 0.1260462]),
        # HC3, from R's own residuals and leverages.
        ("logistic", "case", "fractional", [1.183249, 0.02231356, 0.4797422, 0.2150356]),
        (NegativeBinomial(2), "spread", None, [0.5876928, 0.01073032, 0.1979019, 0.1120938]),
    ],
)
def test_errors_match_glm(loss, y, weights, expected):
    assert_allclose(errors(loss, X, D[y], D.get(weights), D["offset"]), expected, rtol=2e-6)


@pytest.mark.parametrize(
    ("ties", "weights", "expected"),
    [
        ("efron", "whole", [0.008009489, 0.1753667, 0.09834981]),
        ("breslow", "whole", [0.007996876, 0.1756124, 0.09696321]),
        ("efron", "fractional", [0.01156737, 0.2299052, 0.1199669]),
        ("breslow", "fractional", [0.01074076, 0.214362, 0.1093045]),
    ],
)
def test_errors_match_coxph(ties, weights, expected):
    assert_allclose(errors("cox", X, TIMES, D[weights], D["offset"], ties=ties), expected, rtol=2e-6)


def test_huber_errors_match_the_sandwich_in_r():
    assert_allclose(errors(Huber(1), X, D["heavy"]), [0.5269011, 0.009940904, 0.2319129, 0.0997944], rtol=2e-6)


def test_tests_ratios_and_deviance_match_glm():
    labels = np.where(D["case"], "ill", "healthy")
    odds = model("logistic").fit(X, labels, D["whole"], D["offset"]).summary()
    assert_allclose(odds.table.p_value, [6.999534e-07, 1.945269e-07, 0.009094439, 0.004147206], rtol=1e-4)
    assert_allclose(odds.table.loc["x1", ["ratio_lower", "ratio_upper"]], [0.2462705, 0.8196099], rtol=1e-5)
    assert "odds ratio" in repr(odds) and "'ill' against 'healthy'" in repr(odds) and "z" in odds.table
    costs = model("gamma").fit(X, D["amount"], D["whole"], D["offset"]).summary()
    assert_allclose(costs.table.p_value, [8.731482e-06, 7.258736e-09, 3.815728e-09, 0.001300651], rtol=1e-4)
    assert_allclose([costs.dispersion, costs.deviance], [0.7885016, 99.35999], rtol=1e-6)
    assert "ratio of means" in repr(costs) and "t" in costs.table


def test_classes_are_compared_with_the_first():
    """R fitted the equivalent Poisson model, with a level for each row."""
    found = model("multinomial").fit(X, np.array(list("abc"))[D["kind"]]).summary()
    assert found.reference == "a"
    assert_allclose(found.table.loc["c"].coefficient, [-1.96861, 0.04675197, -1.226641, 0.6393803], rtol=1e-5)
    assert_allclose(found.table.loc["b"].standard_error, [1.223703, 0.02345015, 0.4768746, 0.2692086], rtol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_squared_loss_gives_the_table_of_least_squares(fit_intercept):
    Y = np.column_stack([D["amount"], D["heavy"]])
    ours, direct = model("squared", fit_intercept=fit_intercept), sl.LinearRegression(fit_intercept=fit_intercept)
    tables = [each.fit(X, Y, D["whole"]).summary(0.9, response=1).table for each in (ours, direct)]
    pd.testing.assert_frame_equal(*tables, rtol=1e-6)


@pytest.mark.parametrize(("loss", "y"), [("logistic", "case"), ("huber", "heavy"), ("quantile", "heavy")])
def test_whole_weights_are_copies(loss, y):
    weights = D["whole"] - 1
    weighted = model(loss).fit(X, D[y], weights).summary(robust=True)
    copied = model(loss).fit(X.repeat(weights, axis=0), D[y].repeat(weights)).summary(robust=True)
    pd.testing.assert_frame_equal(weighted.table, copied.table, rtol=1e-5)


def test_class_weights_do_not_pass_for_more_rows():
    fits = [model("logistic", class_weight={False: k, True: 3 * k}).fit(X, D["case"]).summary() for k in (1, 100)]
    pd.testing.assert_frame_equal(fits[0].table, fits[1].table, rtol=1e-6)


@pytest.mark.parametrize("loss", ["negative-binomial", "huber", Quantile(0.5), Quantile(0.9)])
def test_sandwich_intervals_cover(loss):
    """The second feature explains most of y, so the loss's defaults are far from the noise's own scale."""
    rng, covered, t = np.random.default_rng(0), [], []
    for _ in range(150):
        design = rng.normal(size=(200, 3))
        signal = design @ [0, 1, 0.3]
        counts = rng.poisson(np.exp(signal) * rng.gamma(2, 0.5, 200))
        y = counts if loss == "negative-binomial" else 5 * signal + rng.standard_t(4, 200)
        found = model(loss).fit(design, y).summary().table[1:]
        truth = np.array([0, 1, 0.3]) * (1 if y is counts else 5)
        covered.append((found.lower < truth) & (truth < found.upper))
        t.append((found.coefficient - truth) / found.standard_error)
    assert np.mean(covered) > 0.92 and np.std(t) > 0.8


def test_a_term_that_one_row_decides_has_no_sandwich_error():
    found = model("huber").fit(np.column_stack([X, np.arange(120) == 3]), D["heavy"]).summary()
    assert list(found.table.p_value.isna()) == [False] * 4 + [True] and "single row decides them: x3" in repr(found)


def test_overdispersion_is_pointed_out():
    assert "overdispersed" in repr(model("poisson").fit(X, D["spread"], offset=D["offset"]).summary())
    assert "overdispersed" not in repr(model("poisson").fit(X, D["count"], offset=D["offset"]).summary())


@pytest.mark.parametrize("loss", OUTCOMES)
def test_aliased_columns_leave_the_other_tests_alone(loss):
    y = OUTCOMES[loss]
    found = model(loss).fit(np.column_stack([X, 2 * X[:, 0] - X[:, 2]]), y).summary()
    assert found.aliased == ["x3"] and not found.separated
    tested = found.table.standard_error.dropna()
    assert set(tested.index.get_level_values(-1)) - {"intercept"} == {"x1"}
    assert_allclose(tested, model(loss).fit(X, y).summary().table.standard_error[tested.index], rtol=1e-6)


def test_a_column_that_is_constant_within_strata_is_aliased():
    found = model("cox").fit(np.column_stack([X, D["site"]]), TIMES).summary()
    assert found.aliased == ["x3"] and not found.separated
    assert_allclose(found.table.standard_error, [*errors("cox", X, TIMES), np.nan], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [2, None])
@pytest.mark.parametrize("loss", ["logistic", "poisson", "tweedie", "cox"])
def test_a_group_with_no_events_has_no_test(loss, max_iter):
    y = OUTCOMES[loss]
    group = ((D["event"] if loss == "cox" else y) == 0) & (np.arange(120) < 40)
    found = model(loss, max_iter=max_iter).fit(np.column_stack([X, group]), y).summary(robust=True)
    assert found.separated == ["x3"] and found.table.loc["x3"].iloc[1:].isna().all()
    assert ("monotone likelihood" if loss == "cox" else "separation") + ": x3" in repr(found)
    rest = model(loss).fit(X[~group], y[~group]).summary(robust=True).table[["coefficient", "standard_error"]]
    assert_allclose(found.table[:-1][rest.columns], rest, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_complete_separation_leaves_no_test():
    score = stats.zscore(X[:, 0]) + X[:, 2]
    for loss, y in ("logistic", score > 0), ("multinomial", np.digitize(score, [-1, 1])):
        found = model(loss).fit(X, y).summary()
        assert found.table.p_value.isna().all() and len(found.separated) == len(found.table)
    assert model("cox").fit(X[:, :1], sl.Survival(X[:, 0], D["event"])).summary().separated == ["x0"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("loss", ["poisson", "negative-binomial", "tweedie", "cox"])
def test_data_with_no_events_leave_no_test(loss):
    y = sl.Survival(D["stop"], np.zeros(120)) if loss == "cox" else np.zeros(120)
    assert model(loss).fit(X, y).summary().table.p_value.isna().all()


def test_a_class_that_a_group_lacks_leaves_the_other_classes_tested():
    group = (D["kind"] < 2) & (np.arange(120) < 30)
    assert model("multinomial").fit(np.column_stack([X, group]), D["kind"]).summary().separated == [(2, "x3")]


@pytest.mark.parametrize("loss", OUTCOMES)
def test_units_storage_and_blocks_change_nothing(loss, monkeypatch):
    expected, units = model(loss).fit(X, OUTCOMES[loss]).summary(robust=True), np.array([1e-6, 1e5, 1])
    monkeypatch.setattr(information, "_BLOCK_CELLS", 1)
    monkeypatch.setattr("soslasso.linalg.centred._SMALL_CELLS", 0)
    found = model(loss, standardize=True).fit(sparse.csr_array(X * units), OUTCOMES[loss]).summary(robust=True)
    assert_allclose(found.table.p_value, expected.table.p_value, rtol=1e-5)


def test_each_task_has_its_own_summary_which_survives_saving(tmp_path):
    frames = [pd.DataFrame(X, columns=["age", "treated", "marker"]), X[:60, :2]]
    sl.save(model("cox").fit(frames, [TIMES, TIMES[:60]]), tmp_path / "model")
    for found, frame in zip(sl.load(tmp_path / "model").summary(), frames, strict=True):
        alone = model("cox").fit(frame, TIMES[: len(frame)]).summary()
        pd.testing.assert_frame_equal(found.table, alone.table, rtol=1e-5)
        assert "hazard ratio" in repr(found)


@pytest.mark.parametrize("change", [{"alpha": 0.01}, {"positive": True}])
def test_a_penalised_or_bounded_fit_is_refused(change):
    refitted = model("logistic").fit(X, D["case"]).set_params(**change).fit(X, D["case"])
    with pytest.raises(ValueError, match=r"alpha=0.*DebiasedLasso"):
        refitted.summary()


def test_a_wide_fit_is_refused():
    with pytest.raises(ValueError, match="more rows than features"):
        model("squared").fit(X[:3], D["heavy"][:3]).summary()
