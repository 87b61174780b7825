"""Cox regression. The numbers are from R's survival 3.8 and glmnet 5.0."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import soslasso as sl
from soslasso.losses import Cox
from soslasso.losses.evaluate import evaluate
from soslasso.penalties import SOS
from tests.outcomes import survival, terms

ROW = np.arange(1, 61)
X = np.column_stack([np.sin(ROW), np.cos(2 * ROW), ROW % 3 == 0])
TIME, EVENT = 1 + ROW * 7 % 11 + np.round(3 * (1 - X[:, 0])), ROW % 4 != 0
PLAIN = sl.Survival(TIME, EVENT)
FULL = sl.Survival(TIME, EVENT, np.minimum(ROW * 5 % 4, TIME - 1), ROW % 2)
WEIGHT = 1 + ROW % 5 / 2
FOLDS = [((fold != ROW % 3).nonzero()[0], (fold == ROW % 3).nonzero()[0]) for fold in range(3)]


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("ties", "expected"),
    [
        ("efron", [0.880668951996, -0.0504648046737, -0.285020292743]),
        ("breslow", [0.778520311424, -0.0535717579026, -0.266612619166]),
    ],
)
def test_coefficients_match_coxph_with_weights_offsets_starts_and_strata(ties, expected, store):
    model = sl.SparseCox(alpha=0, ties=ties).fit(store(X), FULL, WEIGHT, offset=0.1 * np.cos(ROW))
    np.testing.assert_allclose(model.coef_, expected, atol=1e-9)


@pytest.mark.parametrize("shift", [0, 5000])
@pytest.mark.parametrize(
    ("ties", "curves", "concordance"),
    [
        ("efron", [0.22214227, 0.0579616, 0.0058352242, 0.70945859, 0.49800699, 0.13538125], 0.655130607296),
        ("breslow", [0.23024097, 0.072209493, 0.011473726, 0.73156423, 0.52631845, 0.19265946], 0.653367133253),
    ],
)
def test_curves_and_concordance_match_survfit_wherever_zero_lies(ties, curves, concordance, shift):
    model = sl.SparseCox(alpha=0, ties=ties).fit(X + shift, FULL, WEIGHT)
    found = model.predict_survival(X[:2] + shift, [0, 5, 9, 12], strata=[1, 0])
    np.testing.assert_allclose(found, np.insert(np.reshape(curves, (2, 3)), 0, 1, axis=1), rtol=1e-6)
    assert model.score(X + shift, FULL, WEIGHT) == pytest.approx(concordance, rel=1e-10)


@pytest.mark.parametrize(("ties", "log_likelihood"), [("efron", -135.328351247), ("breslow", -140.93683752)])
def test_the_objective_is_minus_the_mean_log_partial_likelihood(ties, log_likelihood):
    assert -60 * sl.SparseCox(alpha=0, ties=ties).fit(X, PLAIN).objective_ == pytest.approx(log_likelihood, rel=1e-10)


@pytest.mark.parametrize(
    ("ties", "expected"),
    [
        ("efron", [-1.14093245138, -0.03045497975, 1.19592539525]),
        ("breslow", [-1.14076577436, -0.03042037715, 1.19612489665]),
    ],
)
def test_recurrent_infections_match_coxph(shared, ties, expected):
    table = pd.read_csv(shared / "data/more/survival/cgd.csv")
    features = table[["age", "steroids"]].assign(treated=table["treat"] == "rIFN-g")[["treated", "age", "steroids"]]
    y = sl.Survival(table["tstop"], table["status"], table["tstart"], table["hos.cat"])
    np.testing.assert_allclose(sl.SparseCox(alpha=0, ties=ties).fit(features, y).coef_, expected, atol=1e-9, rtol=0)


def test_cross_validation_matches_glmnets_grouped_deviance():
    model = sl.SparseCoxCV(ties="breslow", alphas=[0.2, 0.05, 0.01], cv=FOLDS).fit(X, PLAIN)
    np.testing.assert_allclose(
        2 * model.cv_loss_.mean(axis=0), [3.09676784801, 3.03826683709, 3.03281391394], rtol=1e-6
    )
    np.testing.assert_allclose(sl.SparseCox(alpha=0.05).fit(X, PLAIN).coef_, [0.733584819507, 0, 0], atol=1e-7)


def test_a_fold_is_scored_by_what_it_adds_to_the_training_rows():
    model = sl.SparseCoxCV(alphas=[0.1, 0.01], cv=FOLDS, tol=1e-10).fit(X, FULL, 7 * WEIGHT)
    train, test = FOLDS[1]
    margin = sl.SparseCox(alpha=0.01).fit(X[train], FULL[train], WEIGHT[train]).predict(X)
    together, alone = (terms(Cox(), FULL[rows], margin[rows], WEIGHT[rows])[0] for rows in (slice(None), train))
    assert model.cv_loss_[1, 1] == pytest.approx((together - alone) / WEIGHT[test].sum(), rel=1e-7)


@pytest.mark.parametrize("seed", range(20))
def test_hazard_ratios_of_any_size_lose_no_digits(seed):
    rng = np.random.default_rng(seed)
    y, margin, weight = np.asarray(survival(rng, np.zeros(70))), 2000 * rng.normal(size=70), np.full(70, 1 / 70)
    value, local = evaluate(Cox().on_rows(y, weight), margin)
    above, _, pull, _ = terms(Cox(), y, margin, weight)
    assert value == pytest.approx(above, rel=1e-12)
    np.testing.assert_allclose(local.residual, pull, atol=1e-14)


@pytest.mark.parametrize("seed", range(20))
def test_concordance_counts_every_comparable_pair(seed):
    rng = np.random.default_rng(seed)
    y, risk, weight = survival(rng, np.zeros(40)), rng.integers(6, size=40), rng.integers(4, size=40) / 3
    start = y["start"] if "start" in y.dtype.names else np.full(40, -1)
    strata = y["strata"] if "strata" in y.dtype.names else np.zeros(40)
    time = y.time[:, None]
    at_risk = (strata == strata[:, None]) & (start < time) & ((y.time > time) | ((y.time == time) & ~y.event))
    pairs = at_risk * np.outer(weight * y.event, weight)
    expected = (pairs * (1 + np.sign(risk[:, None] - risk)) / 2).sum() / pairs.sum()
    assert sl.concordance(y, risk, weight) == pytest.approx(expected)


def test_sos_finds_a_pathway_that_cohorts_share_though_their_baselines_differ():
    rng = np.random.default_rng(0)
    Xs = [rng.normal(size=(n, 40)) for n in (90, 70, 110)]
    times = [rng.exponential(np.exp(-1.5 * own[:, 10 + at] - at)) for at, own in enumerate(Xs)]
    ys = [sl.Survival(time, rng.random(len(time)) < 0.7) for time in times]
    model = sl.SparseCoxCV(SOS(np.arange(40) // 5), n_alphas=10, alpha_min_ratio=0.05, rule="1se").fit(Xs, ys)
    assert [np.argmax(own) for own in model.coef_] == [10, 11, 12] and model.score(Xs, ys) > 0.75
    assert [own.shape for own in model.predict_survival(Xs, [1, 2])] == [(90, 2), (70, 2), (110, 2)]


def test_folds_share_out_few_events_that_lie_together():
    y = sl.Survival(TIME, ROW <= 5)
    model = sl.SparseCoxCV(n_alphas=3, alpha_min_ratio=0.3, scoring=lambda model, X, y: y["event"].sum()).fit(X, y)
    assert (model.cv_loss_ == -1).all()


def test_no_events_give_the_empty_model():
    model = sl.SparseCox(alpha=1e-6).fit(X, sl.Survival(TIME, 0 * TIME))
    assert model.converged_ and not model.coef_.any() and (model.predict_survival(X, [5]) == 1).all()


def test_scikit_survivals_arrays_and_scikit_learns_searches_work(tmp_path):
    theirs = np.array(list(zip(EVENT, TIME - TIME.min(), strict=True)), dtype=[("Status", "?"), ("Days", "f8")])
    pipeline = make_pipeline(StandardScaler(), sl.SparseCox())
    first, second = (
        GridSearchCV(pipeline, {"sparsecox__alpha": [0.01, 9]}, cv=KFold(3)).fit(X, y) for y in (theirs, PLAIN)
    )
    assert first.best_score_ == second.best_score_ > 0.6 and first.cv_results_["mean_test_score"][1] == 0.5
    model = sl.SparseCoxCV(n_alphas=5).fit(X, pickle.loads(pickle.dumps(FULL)))
    sl.save(model, tmp_path / "model")
    assert (sl.load(tmp_path / "model").predict_survival(X, [5], 1) == model.predict_survival(X, [5], 1)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, -2, 3], [1, 0, 1]), "time contains -2 at index 1"),
        (([1, np.nan, 3], [1, 0, 1]), "time contains NaN at index 1"),
        (([1, 2, 3], [1, 0, 2]), "event contains 2 at index 2"),
        (([1, 2, 3], [1, None, 1]), "event contains NaN at index 1"),
        (([1, 2, 3], ["dead", "alive", "dead"]), "event contains 'dead' at index 0"),
        (([1, 2, 3], [1, 0]), "event has shape"),
        (([1, 2, 3], [1, 0, 1], [0, 5, 0]), "start contains 5 at index 1; a start must not be after"),
        (([1, 2, 3], [1, 0, 1], [0, 2, 3]), "start contains 3 at index 2; an event must come after"),
        (([1, 2, 3], [1, 0, 1], None, ["a", None, "b"]), r"strata has a missing label \(None\) at index 1"),
    ],
)
def test_a_bad_outcome_is_refused_by_its_row(arguments, message):
    with pytest.raises(ValueError, match=message):
        sl.Survival(*arguments)


def test_events_may_be_coded_as_in_r():
    np.testing.assert_array_equal(sl.Survival(TIME, 1 + EVENT), PLAIN)


def test_other_refusals():
    with pytest.raises(ValueError, match=r"must be a soslasso\.Survival"):
        sl.SparseCox().fit(X, np.column_stack([TIME, EVENT]))
    with pytest.raises(ValueError, match="60 rows"):
        sl.SparseCox().fit(X, PLAIN[:50])
    with pytest.raises(ValueError, match="fitted with none"):
        sl.SparseCox().fit(X, PLAIN).predict_survival(X, [1], strata=0)
    for strata, message in (None, "give strata"), (7, "stratum 7 was not in the fit"):
        with pytest.raises(ValueError, match=message):
            sl.SparseCox().fit(X, FULL).predict_survival(X, [1], strata)
