"""The debiased lasso and stability selection beyond least squares, and the curves that judge a survival model."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import soslasso as sl
from benchmarks.error_control import OUTCOMES
from soslasso.inference.survival_curves import brier_score, survival_at
from soslasso.resampling.concordance import auc_influence, concordance_influence
from tests import outcomes


@pytest.mark.parametrize("name", OUTCOMES)
def test_null_tests_hold_their_level_on_rare_variants(name):
    (loss, outcome), rng, p_values = OUTCOMES[name], np.random.default_rng(0), []
    for _ in range(40):
        X = rng.binomial(2, np.geomspace(0.004, 0.3, 40), (300, 40))
        p_values.append(sl.DebiasedLasso(loss=loss).fit(X, outcome(rng, np.zeros(300))).p_values_)
    assert 0.01 < np.mean(np.less(p_values, 0.05)) < 0.06
    assert np.sum(np.min(p_values, axis=1) < 0.05 / 40) <= stats.binom.isf(0.02, 40, 0.05)


def test_a_feature_that_was_selected_by_chance_among_five_cases_is_seldom_a_finding():
    rng, y = np.random.default_rng(0), np.arange(100) < 5
    found = [sl.DebiasedLasso(loss="logistic").fit(rng.normal(size=(100, 60)), y).get_support() for _ in range(300)]
    assert np.any(found, axis=1).mean() <= 0.05


@pytest.mark.parametrize("name", ["50% cases", "overdispersed", "30% censored"])
def test_effects_are_found_and_covered_with_more_features_than_rows(name):
    (loss, outcome), rng = OUTCOMES[name], np.random.default_rng(0)
    X = rng.normal(size=(300, 320))
    X[:, 1] += X[:, 0]  # a bystander, which a test of one column at a time would report
    model = sl.DebiasedLasso(loss=loss).fit(X * 10, outcome(rng, 1.3 * X[:, 0]))
    lower, upper = model.confidence_interval(0.99).T
    assert model.get_support(indices=True).tolist() == [0] and lower[0] < 0.13 < upper[0]
    assert model.summary()["ratio"].iloc[0] == pytest.approx(np.exp(model.coef_[0]))


@pytest.mark.parametrize(("loss", "plain"), [("logistic", sl.SparseClassifier), ("cox", sl.SparseCox)])
def test_many_rows_give_the_unpenalised_fits_answers(loss, plain):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(4000, 4)) @ rng.normal(size=(4, 4)), rng.normal(size=4000)
    margin = X @ [0.2, 0, -0.1, 0] + offset
    y = rng.logistic(size=4000) < margin if loss == "logistic" else outcomes.survival(rng, margin)
    model, table = sl.DebiasedLasso(loss=loss).fit(X, y, offset), plain(alpha=0).fit(X, y, None, offset).summary().table
    np.testing.assert_allclose(model.coef_, table["coefficient"][-4:], atol=2e-3)
    np.testing.assert_allclose(model.standard_error_, table["standard_error"][-4:], rtol=0.02)


def test_a_variant_that_only_cases_carry_has_a_finite_estimate():
    """With no intercept, Firth's estimate from k cases among k carriers is log((k + 1/2) / (1/2))."""
    X, y = np.repeat([[1.0], [0.0]], [12, 88], axis=0), np.arange(100) < 40
    model = sl.DebiasedLasso(loss="logistic", fit_intercept=False).fit(X, y)
    best = optimize.minimize_scalar(lambda b: -12.5 * special.log_expit(b) - 0.5 * special.log_expit(-b)).x
    assert model.coef_[0] == pytest.approx(best, abs=1e-3) and best == pytest.approx(np.log(25))
    assert model.p_values_[0] < 0.01


@pytest.mark.parametrize("name", OUTCOMES)
def test_features_that_cannot_be_tested_get_no_test(name):
    (loss, outcome), rng = OUTCOMES[name], np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    X[:, 0], X[:, 1], X[:, 2] = 7, X[:, 3], np.arange(200) == 5
    model = sl.DebiasedLasso(loss=loss).fit(X, outcome(rng, X[:, 4]))
    assert model.unidentified_.tolist() == [0, 1, 2, 3] and (model.p_values_[:4] == 1).all()


def test_outcomes_with_nothing_to_explain_give_no_findings():
    X = np.random.default_rng(0).normal(size=(30, 4))
    for loss, y in ("poisson", np.zeros(30)), ("cox", sl.Survival(np.arange(30), np.zeros(30))):
        assert (sl.DebiasedLasso(loss=loss).fit(X, y).p_values_ > 0.5).all()


def test_labels_factors_and_refusals():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=300), "site": pd.Categorical(rng.choice([*"abc"], 300))})
    y = np.where(rng.logistic(size=300) < 2 * X["dose"], "sick", "healthy")
    model = sl.DebiasedLasso(loss="logistic").fit(X, y)
    assert model.summary().index.tolist() == ["dose", "site=b", "site=c"] and model.coef_[0] > 1
    assert model.predict(X).mean() == pytest.approx(np.mean(y == "sick"), abs=1e-4) and 0.2 < model.score(X, y) < 0.5
    with pytest.raises(ValueError, match="no tests for the gamma loss"):
        sl.DebiasedLasso(loss="gamma").fit(X, np.exp(X["dose"]))
    with pytest.raises(ValueError, match="loss='logistic'"):
        sl.DebiasedLasso().fit(X, y == "sick")


@pytest.mark.parametrize("name", outcomes.OUTCOMES)
def test_stability_selection_under_every_loss(name):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 60))
    loss, (y,) = outcomes.outcome(rng, name, [X[:, 3] - X[:, 7]])
    model = sl.StabilitySelection(loss="auto" if name == "cox" else loss, n_pairs=10, random_state=0).fit(X, y)
    assert np.flatnonzero(model.frequencies_ > 0.95).tolist() == [3, 7] and model.get_support().sum() <= 4


def test_stability_selection_keeps_a_factors_column():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 20))).add_prefix("x")
    X.insert(0, "site", pd.Categorical(rng.choice([*"abcd"], 120)))
    y = 3 * (X["site"] == "c") + X["x5"] + 0.1 * rng.normal(size=120)
    model = sl.StabilitySelection(n_selected=2, threshold=0.9, n_pairs=10, random_state=0).fit(X, y)
    assert model.transform(X).columns.tolist() == model.get_feature_names_out().tolist() == ["site", "x5"]


ROW = np.arange(1, 61)
TIME, EVENT = 1 + ROW * 7 % 11 + np.round(3 * (1 - np.sin(ROW))), ROW % 4 != 0
START, WEIGHT, RISK = np.minimum(ROW * 5 % 4, TIME - 1), 1 + ROW % 5 / 2, np.round(3 * np.sin(ROW) + np.cos(5 * ROW))


def test_errors_curves_and_brier_scores_match_rs_survival_package():
    plain, full = sl.Survival(TIME, EVENT), sl.Survival(TIME, EVENT, START, ROW % 2)
    for y, weight, error in (full, WEIGHT, 0.04390463613), (plain, np.ones(60), 0.0455471426):
        assert np.linalg.norm(concordance_influence(y, RISK[:, None], weight)) == pytest.approx(error, rel=1e-8)
    curve = [survival_at(full, WEIGHT, time) for time in (4, 8, 12)]
    np.testing.assert_allclose(curve, [0.8566956096, 0.6074206846, 0.2799980554], rtol=1e-9)
    risks = 1 - sl.SparseCox(alpha=0, ties="breslow").fit(RISK[:, None], plain).predict_survival(RISK[:, None], [6, 9])
    scores = [brier_score(plain, np.ones(60), own, time) for own, time in zip(risks.T, (6, 9), strict=True)]
    np.testing.assert_allclose(scores, [0.1492333271, 0.2279638198], rtol=1e-7)


def test_the_aucs_variance_is_delongs():
    wins = (1 + np.sign(RISK[EVENT, None] - RISK[~EVENT])) / 2
    variance = wins.mean(axis=1).var() / EVENT.sum() + wins.mean(axis=0).var() / (~EVENT).sum()
    assert np.sum(auc_influence(EVENT * 1, RISK[:, None], np.ones(60)) ** 2) == pytest.approx(variance)
