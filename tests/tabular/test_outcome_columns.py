"""Survival times, costs and counts from a table, and scores on a new cohort."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score
from typer.testing import CliRunner

import soslasso as sl
from soslasso.cli import app
from soslasso.losses import Quantile, Tweedie
from soslasso.tabular import score_table


def cohort(seed=0, n=150):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(60, 10, n), "marker": rng.normal(size=n), "noise": rng.normal(size=n)})
    site = rng.choice(["north", "south"], n)
    time = rng.exponential(np.exp(-0.08 * (frame["age"] - 60) + frame["marker"] + (site == "north")))
    end = rng.exponential(4, n)
    return frame.assign(site=site, time=np.minimum(time, end), status=(time <= end).astype(int))


FEATURES = ["age", "marker", "noise"]
COX = {"target": "time", "event": "status", "strata": "site"}


def outcome(frame):
    return sl.Survival(frame["time"], frame["status"], strata=frame["site"])


def test_held_out_hazards_and_risks_come_from_the_other_folds_alone(fit):
    frame = cohort()
    result = fit(frame, **COX, alpha=0.02, horizon=0.7)
    held_out = result.predictions
    for fold in (1, 2, 3):
        train, test = frame[held_out["fold"] != fold], frame[held_out["fold"] == fold]
        model = sl.SparseCox(alpha=0.02, standardize=True).fit(train[FEATURES], outcome(train))
        centred = model.predict(test[FEATURES]) - model.predict(train[FEATURES]).mean()
        risk = 1 - model.predict_survival(test[FEATURES], [0.7], test["site"])[:, 0]
        np.testing.assert_allclose(held_out.loc[test.index, ["prediction", "risk"]].T, [centred, risk], atol=2e-3)
    assert np.ptp(held_out.groupby("fold")["event"].sum()) <= 1
    lower, upper = result.summary["test_interval"]
    assert 0.6 < lower < result.test_score == sl.concordance(outcome(frame), held_out["prediction"]) < upper


def test_recurrent_infections_give_coxphs_hazard_ratios_and_keep_patients_whole(fit, shared):
    frame = pd.read_csv(shared / "data/more/survival/cgd.csv")
    frame = frame[["id", "treat", "age", "steroids", "hos.cat", "tstart", "tstop", "status"]]
    with pytest.warns(UserWarning, match="'id' repeats"):
        result = fit(frame, "tstop", event="status", start="tstart", strata="hos.cat", alpha=0)
    np.testing.assert_allclose(np.log(result.coefficients["ratio"]), [-1.14093245138, -0.03045497975, 1.19592539525])
    assert (result.predictions.groupby("id")["fold"].nunique() == 1).all() and "risk" not in result.predictions


@pytest.mark.parametrize(
    ("codes", "options"),
    [((1, 2), {}), ((False, True), {}), (("No", "Yes"), {}), (("living", "dead"), {"positive": "dead"})],
)
def test_event_codes(fit, codes, options):
    frame = cohort()
    recoded = frame.assign(status=np.array(codes)[frame["status"]])
    expected = fit(frame, **COX, alpha=0.05).coefficients
    pd.testing.assert_frame_equal(fit(recoded, **COX, alpha=0.05, **options).coefficients, expected)


def spoilt(column, value):
    frame = cohort().assign(entry=0.0, years=1.0)
    frame.loc[4, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (spoilt("time", -1), COX, r"row 5, column 'time' \('-1'\)\. No value may be negative"),
        (spoilt("status", 2), COX, r"third event code at row 5, column 'status' \('2'\)"),
        (spoilt("entry", 99), COX | {"start": "entry"}, "row 5, column 'entry'.*must not be after"),
        (spoilt("time", 0), {"target": "time", "loss": "gamma"}, "row 5, column 'time'.*Gamma loss needs"),
        (spoilt("years", 0), {"target": "time", "loss": "gamma", "exposure": "years"}, "row 5, column 'years'"),
        (cohort(), {"target": "time"}, "give --event 'status'. If not, give --kind regression"),
        (cohort().replace({"status": {0: "a", 1: "b"}}), COX, "--positive 'a' or --positive 'b'"),
        (cohort().rename(columns={"status": "censored"}), COX | {"event": "censored"}, "which value of 'censored'"),
        (cohort(), COX | {"horizon": 365}, "no row was followed past"),
        (cohort().assign(status=0), COX, "has 0 event"),
        (cohort(), {"target": "time", "loss": "cox"}, "--loss cox needs --event"),
        (cohort(), COX | {"loss": "gamma"}, "--loss gamma and --event do not go together"),
        (cohort(), {"target": "age", "strata": "site"}, "--strata is for survival times"),
        (cohort(), {"target": "age", "exposure": "time"}, "--exposure multiplies a mean"),
        (cohort(), {"target": "age", "quantile": 0.9}, "--quantile needs --loss quantile"),
        (cohort(), {"target": "age", "loss": "huber", "penalty": "bayesian"}, "needs the squared loss"),
        (cohort(), {"target": "age", "loss": "huber", "debias": True}, "no tests for the huber loss"),
    ],
)
def test_refusals(fit, frame, options, message):
    with pytest.raises(ValueError, match=message):
        fit(frame, **options)


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({}, "poisson"),
        ({"loss": "negative-binomial"}, "negative-binomial"),
        ({"loss": "tweedie", "power": 1.2}, Tweedie(1.2)),
    ],
)
def test_an_exposure_is_an_offset_and_earns_no_credit(fit, options, loss):
    rng = np.random.default_rng(0)
    frame = cohort(n=300)[FEATURES].assign(years=np.exp(rng.normal(size=300)))
    frame["y"] = rng.poisson(frame["years"] * np.exp(1 + 0.5 * frame["marker"]))
    result = fit(frame, exposure="years", alpha=0.01, **options)
    plain = sl.SparseRegressor(alpha=0.01, loss=loss, standardize=True)
    plain.fit(frame[FEATURES], frame["y"], offset=np.log(frame["years"]))
    expected = plain.predict(frame[FEATURES], np.log(frame["years"]))
    np.testing.assert_allclose(result.model.predict(frame)["prediction"], expected, rtol=1e-5)
    assert abs(fit(frame.drop(columns="marker"), exposure="years", alpha=0.01, **options).test_score) < 0.1


@pytest.mark.parametrize(
    ("options", "loss"), [({"loss": "huber"}, "huber"), ({"loss": "quantile", "quantile": 0.8}, Quantile(0.8))]
)
def test_robust_losses_match_the_library(fit, frame, options, loss):
    result = fit(frame, alpha=0.05, **options)
    plain = sl.SparseRegressor(alpha=0.05, loss=loss, standardize=True).fit(frame.drop(columns="y"), frame["y"])
    np.testing.assert_allclose(result.coefficients["coefficient"], plain.coef_, rtol=1e-4)
    assert result.summary["loss_parameters"] == pytest.approx(plain.loss_.get_params())


def test_an_unpenalised_fit_has_its_odds_ratios_tests(fit):
    frame = cohort()[[*FEATURES, "status"]]
    table = sl.SparseClassifier(alpha=0).fit(frame[FEATURES], frame["status"]).summary().table[1:]
    names = ["standard_error", "p_value", "ratio", "ratio_lower", "ratio_upper"]
    np.testing.assert_allclose(fit(frame, "status", alpha=0).coefficients[names], table[names], rtol=1e-5)


@pytest.mark.parametrize("options", [COX, {"target": "time", "kind": "counts"}])
def test_a_far_off_code_in_the_target_is_pointed_out_under_any_loss(fit, options):
    with pytest.warns(UserWarning, match="Far from the rest.*999 at row 5, column 'time'"):
        fit(spoilt("time", 999), **options, alpha=0.05)


def test_an_empty_model_has_no_interval(fit):
    summary = fit(cohort(), **COX, alpha=100).summary
    assert summary["test_score"] == 0.5 and "test_interval" not in summary


def test_pathways_cohorts_and_the_clinical_report(fit, tmp_path):
    frame = pd.concat([cohort(seed).assign(study=f"study {seed}") for seed in (0, 1)], ignore_index=True)
    (sets := tmp_path / "sets.gmt").write_text("risk\t\tage\tmarker\nidle\t\tnoise\n")
    result = fit(frame, **COX, task="study", sets=sets, rule="1se", stability=True, out=tmp_path / "out")
    assert result.summary["features_by_set"] == [{"set": "risk", "size": 2, "selected": ["age", "marker"]}]
    page = (tmp_path / "out/report.html").read_text()
    assert all(words in page for words in ("Kaplan-Meier", "Calibration", "Brier score", "hazard ratio", "2 of 2"))
    fit(frame[[*FEATURES, "status"]], "status", out=tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert all(words in page for words in ("ROC curves", "Calibration", "Brier score", "95% interval", "odds ratio"))


def test_a_new_cohort_is_scored_on_its_rows_with_an_outcome(fit, tmp_path):
    fit(cohort(), **COX, out=tmp_path / "out")
    new, model = cohort(1), sl.load(tmp_path / "out/model")
    predicted = model.predict(new)["prediction"]
    new.assign(status=new["status"].mask(new.index < 10)).to_csv(file := tmp_path / "new.csv", index=False)
    assert score_table(model, file)["test_score"] == pytest.approx(sl.concordance(outcome(new[10:]), predicted[10:]))

    def said():
        result = CliRunner().invoke(app, ["predict", str(tmp_path / "out"), str(file)])
        assert result.exit_code == 0 and len(result.stdout.splitlines()) == 151
        return result.stderr

    assert "On the 140 rows with an outcome: concordance 0." in said()
    new.assign(status=new["status"] + 1).to_csv(file, index=False)
    assert "not scored" in said()
    new[FEATURES].to_csv(file, index=False)
    assert said() == ""


def test_classes_and_amounts_of_a_new_cohort_are_scored_as_scikit_learn_does(fit):
    old, new = (cohort(seed).drop(columns=["time", "site"]) for seed in (0, 1))
    model = fit(old, "status").model
    scores, chances = score_table(model, new)["test_scores"], model.predict(new)["probability_1"]
    assert scores["auc"] == pytest.approx(roc_auc_score(new["status"], chances))
    assert scores["brier"] == pytest.approx(brier_score_loss(new["status"], chances))
    model = fit(old, "marker").model
    assert score_table(model, new)["test_score"] == pytest.approx(
        r2_score(new["marker"], model.predict(new)["prediction"])
    )


def test_a_saved_estimator_with_factors_predicts_tables(tmp_path):
    frame = cohort().astype({"site": "category"})
    model = sl.SparseCox().fit(frame[[*FEATURES, "site"]], sl.Survival(frame["time"], frame["status"]))
    sl.save(model, tmp_path / "model")
    predicted = sl.tabular.TableModel.load(tmp_path / "model").predict(frame)["prediction"]
    np.testing.assert_allclose(predicted, model.predict(frame[[*FEATURES, "site"]]))


@pytest.mark.parametrize(
    ("time", "status"),
    [("stime", "status"), ("rfstime", "recur"), ("OS.time", "OS"), ("days_to_death", "vital_status")],
)
def test_censored_times_are_not_fitted_by_least_squares_nor_used_to_predict_their_event(fit, time, status):
    frame = cohort().rename(columns={"time": time, "status": status})
    with pytest.raises(ValueError, match=f"give --event '{status}'"):
        fit(frame, time)
    with pytest.raises(ValueError, match=f"'{time}' may be a follow-up time.*--target '{time}' --event '{status}'"):
        fit(frame, status)
    assert time in fit(frame, status, keep=time, alpha=0.01).summary["selected"]


def test_another_endpoints_time_and_a_start_are_no_features(fit):
    frame = cohort()
    with pytest.raises(ValueError, match=r"'PFI.time' may be a follow-up time"):
        fit(frame.assign(**{"PFI.time": frame["time"] / 2}), **COX)
    with pytest.raises(ValueError, match="give it to --start"):
        fit(frame.assign(tstart=frame["time"] / 2), **COX)
    assert "protime" in fit(frame.rename(columns={"marker": "protime"}), **COX, alpha=0.01).summary["selected"]


def test_competing_events_are_censored_once_the_event_is_named(fit):
    frame = cohort()
    competing = frame.assign(status=np.where(frame["status"], 2, np.arange(len(frame)) % 2))
    result = fit(competing, **COX, alpha=0.05, positive=2)
    pd.testing.assert_frame_equal(result.coefficients, fit(frame, **COX, alpha=0.05).coefficients)
    assert "Censored: the rows where 'status' is '0', '1'." in result.summary["notes"]
    assert score_table(result.model, competing) == score_table(result.model, competing.replace({"status": {1: 0}}))


def test_an_offset_is_not_credited_to_the_features(fit):
    rng = np.random.default_rng(0)
    X, known = rng.normal(size=(200, 3)), 2 * rng.normal(size=200)
    for loss, y in ("poisson", rng.poisson(np.exp(known))), ("squared", known + rng.normal(size=200)):
        empty = sl.SparseRegressor(alpha=100, loss=loss).fit(X, y, offset=known)
        assert empty.score(X, y, offset=known) == pytest.approx(0, abs=1e-9)
    cases = known + rng.logistic(size=200) > 0
    result = fit(pd.DataFrame(X).assign(known=known, y=cases), offset="known", alpha=100)
    assert result.summary["covariates_score"] == pytest.approx(roc_auc_score(cases, known), abs=0.01)
    assert "The offset alone gives" in str(result)


def test_another_endpoint_is_known_by_the_times_that_it_shares(fit):
    frame = cohort()
    with pytest.raises(ValueError, match="'t1' may be a follow-up time"):
        fit(frame.assign(t1=frame["time"] * (1 + frame["status"])), **COX)


def test_spells_with_one_event_give_the_tests_of_whole_rows(fit):
    frame = cohort().assign(id=np.arange(150) + 7, entry=0.0)
    spells = pd.concat([frame.assign(time=frame["time"] / 2, status=0), frame.assign(entry=frame["time"] / 2)])
    whole, split = (fit(own.reset_index(drop=True), **COX, start="entry", alpha=0) for own in (frame, spells))
    assert split.summary["groups"] == "id"
    np.testing.assert_allclose(split.coefficients["standard_error"], whole.coefficients["standard_error"], rtol=1e-6)


def test_a_new_cohort_in_other_units_is_pointed_out(fit):
    model, new = fit(cohort(), **COX, alpha=0.01).model, cohort(1)
    with pytest.warns(UserWarning, match="Most values of 'age' are over 5 standard deviations"):
        model.predict(new.assign(age=12 * new["age"]))
