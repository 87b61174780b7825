"""What is reported as found, and how well it predicts."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics

import soslasso as sl
from soslasso.penalties import L1L2, MCP, SCAD, Group, Lq


@pytest.fixture
def cohort():
    """`y` depends on a gene and on age, and not on the clinic."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 12))).add_prefix("gene")
    table = table.assign(age=rng.normal(60, 10, 120), clinic=rng.choice([*"abc"], 120))
    X, noise = pd.get_dummies(table, dtype=float), rng.normal(size=120)
    noise -= X @ np.linalg.lstsq(X, noise)[0]  # so that no column matters by chance
    return table.assign(y=7 + 2 * table["gene0"] + 0.3 * table["age"] + noise)


def rare_outcome(shares, n_rows=1500):
    """Classes with these shares, each of which shifts a feature of its own."""
    rng = np.random.default_rng(0)
    codes = rng.choice(len(shares), n_rows, p=shares)
    table = pd.DataFrame(rng.normal(size=(n_rows, 4)) + (codes[:, None] == np.arange(1, 5))).add_prefix("x")
    return table.assign(y=np.array([*"abc"])[codes])


FORCED = ["age", "clinic=b", "clinic=c"]


def test_a_forced_covariate_is_no_finding(cohort, fit, tmp_path):
    result = fit(
        cohort, unpenalized=["age", "clinic"], stability=True, max_false=0.1, debias=True, rule="1se", out=tmp_path
    )
    summary, table = json.loads((tmp_path / "summary.json").read_text()), result.coefficients.set_index("feature")
    assert summary["selected"] == result.selected["feature"].tolist() == ["gene0"]
    assert summary["stability"]["selected"] == table.index[table["stable"]].tolist() == ["gene0"]
    assert summary["debiasing"]["selected_holm"] == summary["debiasing"]["selected_bh"] == ["gene0"]
    assert summary["unpenalized"] == result.covariates["feature"].tolist() == FORCED
    assert table.loc[FORCED, ["frequency", "p_holm", "p_bh"]].isna().all(axis=None)
    assert table.loc["age", "lower"] < 0.3 < table.loc["age", "upper"]
    genes = table.drop(FORCED)
    np.testing.assert_allclose(genes["p_bh"], stats.false_discovery_control(genes["p_value"]))
    assert genes["p_holm"].min() == pytest.approx(12 * genes["p_value"].min(), abs=0)
    findings, covariates = str(result).split("Covariates")
    assert "Selected 1 of 12" in findings and " age " not in findings and " age " in covariates
    before, _, after = (tmp_path / "report.html").read_text().partition("<h2>Intercept and covariates")
    assert "1 of 12" in before and "<td>age</td>" not in before and after.count("<td>age</td>") == 1


@pytest.mark.parametrize("options", [{"penalty": "group"}, {"l1_ratio": 0.5}, {"l1_ratio": 1}])
def test_a_forced_covariate_makes_no_set_a_finding(cohort, fit, tmp_path, options):
    (tmp_path / "sets.gmt").write_text("true\t\tgene0\tgene1\nfalse\t\tage\tgene2\n")
    options = options | {"sets": tmp_path / "sets.gmt", "unpenalized": ["age", "clinic"]}
    summary = fit(cohort, alpha=0.5, stability=True, max_false=0.1, **options).summary
    assert summary["active_sets"] == summary["stability"].get("sets", ["true"]) == ["true"]


def test_forced_covariates_with_tasks_and_classes(cohort, fit):
    cohort = cohort.assign(y=pd.qcut(cohort["y"], 3, labels=[*"lmt"]), site=np.arange(120) % 2)
    result = fit(cohort, task="site", unpenalized="gene1", alpha=0.05, stability=True)
    assert len(result.covariates) == 6 and result.covariates["coefficient"].all()
    assert "gene1" not in result.summary["selected"] + result.summary["stability"]["selected"]
    assert "age" in result.summary["selected"]


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1}, {"penalty": "ridge"}])
def test_the_score_is_set_beside_that_of_the_covariates_alone(cohort, fit, options):
    cohort["fold"] = np.arange(120) % 3
    result = fit(cohort, unpenalized="age", folds="fold", **options)
    alone = fit(cohort[["age", "fold", "y"]], penalty="least-squares", folds="fold")
    assert result.summary["covariates_score"] == pytest.approx(alone.test_score, abs=1e-4)
    assert f"alone give R² {alone.test_score:.3g}" in str(result)


def test_the_intercept_is_printed_reported_and_tabled(frame, fit, tmp_path):
    result = fit(frame.assign(y=frame["y"] + 1234), penalty="least-squares", out=tmp_path)
    expected = np.linalg.lstsq(frame.assign(y=1.0), frame["y"] + 1234)[0][-1]
    assert pd.read_csv(tmp_path / "intercepts.tsv").to_dict("list") == {"intercept": [pytest.approx(expected)]}
    assert "Intercept: 1234." in str(result)
    assert ">1234</td>" in (tmp_path / "report.html").read_text()


def test_the_two_tables_rebuild_the_predictions(frame, fit):
    frame = frame.assign(y=pd.qcut(frame["y"], 3, labels=[*"lmt"]), site=["north", "south"] * 30)
    result = fit(frame, task="site", alpha=0.05)
    coef = result.coefficients.pivot(index=["task", "class"], columns="feature", values="coefficient")
    margins = coef @ frame.loc[1, [*"abcde"]].astype(float) + result.intercepts.set_index(["task", "class"]).intercept
    predicted = result.model.predict(frame).loc[1, [f"probability_{label}" for label in margins["south"].index]]
    np.testing.assert_allclose(predicted.astype(float), special.softmax(margins["south"]))


@pytest.mark.parametrize("shares", [(0.94, 0.06), (0.88, 0.06, 0.06)])
def test_a_rare_outcomes_headline_is_the_area_under_the_curve(fit, shares):
    result = fit(rare_outcome(shares))
    rows = result.predictions
    areas = [metrics.roc_auc_score(rows["truth"] == k, rows[f"probability_{k}"]) for k in result.model.classes]
    assert result.summary["metric"] == "auc"
    assert result.test_score == pytest.approx(np.mean(areas))
    assert result.test_score > 0.68 and result.summary["test_scores"]["balanced_accuracy"] < 0.52


@pytest.mark.parametrize("shares", [(0.92, 0.08), (0.84, 0.08, 0.08)])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.12, "weights": "w", "repeats": 2}])
def test_balancing_moves_the_decisions_and_leaves_the_risks(fit, tmp_path, shares, options):
    table = rare_outcome(shares)
    weights = np.where(table["y"] == "a", 2.0, 1.0) if options else np.ones(len(table))
    result = fit(table.assign(w=weights) if options else table, balance=True, out=tmp_path, **options)
    observed = np.average(table["y"] == "b", weights=weights)
    fitted, held_out = sl.load(tmp_path).predict(table), result.predictions
    assert np.average(fitted["probability_b"], weights=weights) == pytest.approx(observed, rel=1e-4)
    weights = np.resize(weights, len(held_out))
    assert np.average(held_out["probability_b"], weights=weights) == pytest.approx(observed, rel=0.05)
    assert result.summary["calibration"][1]["probability"] == pytest.approx(observed, rel=0.05)
    truth, scores = held_out["truth"], result.summary["test_scores"]
    risks = held_out.filter(like="probability")
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(truth, risks, sample_weight=weights))
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, held_out["prediction"]))
    for rows, labels in ((held_out, truth), (fitted, table["y"])):
        assert (rows["prediction"][labels == "b"] == "b").mean() > 0.5


def test_each_task_keeps_its_own_risk_under_balancing(fit):
    table = pd.concat([rare_outcome((0.95, 0.05)).assign(site=1), rare_outcome((0.7, 0.3)).assign(site=2)])
    table.iloc[::9, 0] = np.nan
    result = fit(table, task="site", balance=True, alpha=0.05, missing="impute")
    sites = table["site"].to_numpy()
    for rows in (result.predictions, result.model.predict(table)):
        risks, observed = rows["probability_b"].groupby(sites).mean(), (table["y"] == "b").groupby(sites).mean()
        np.testing.assert_allclose(risks, observed, rtol=0.05)


@pytest.mark.parametrize(
    ("values", "kind"), [([0, 1], "regression"), ([1.5, 2.5], "regression"), (["a", "b", "c"], "auto")]
)
def test_debiasing_is_neither_run_nor_advised_where_it_has_no_test(frame, fit, tmp_path, monkeypatch, values, kind):
    frame["y"] = np.array(values)[pd.qcut(frame["y"], len(values), labels=False)]
    fit(frame, kind=kind, alpha=0.05, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "--stability" in page and "--debias" not in page
    monkeypatch.setattr("soslasso.tabular.workflow.fit_path", None)
    with pytest.raises(ValueError, match=r"--debias needs --kind classification|no tests for the multinomial"):
        fit(frame, kind=kind, debias=True)


def test_two_classes_are_debiased_by_the_logistic_loss(frame, fit):
    features, cases = frame.drop(columns="y"), frame["y"] + 2 * np.sin(np.arange(60)) > 0
    result = fit(features.assign(y=np.where(cases, "a", "b")), positive="a", alpha=0.05, debias=True)
    expected = sl.DebiasedLasso(loss="logistic").fit(features, cases).summary()
    np.testing.assert_allclose(
        result.coefficients[["debiased_ratio", "p_value"]], expected[["ratio", "p_value"]], rtol=1e-6
    )


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize(
    ("method", "penalty"),
    [("lasso", None), ("group", None), ("elastic-net", L1L2()), ("scad", SCAD()), ("mcp", MCP()), ("lq", Lq())],
)
def test_a_given_alpha_gives_the_librarys_fit_in_any_order_of_columns(cohort, fit, method, penalty, loss):
    cohort["y"] += 2 * (cohort["clinic"] == "b")
    if loss == "logistic":
        cohort["y"] = cohort["y"] + 3 * np.random.default_rng(1).normal(size=120) > 25
    X = pd.get_dummies(cohort.drop(columns="y"), prefix_sep="=", dtype=float)
    penalty = penalty or Group([*range(13), 13, 13, 13])
    expected = sl.path(X, cohort["y"], penalty, loss, alphas=[0.03], standardize=True, tol=1e-13).task_coef()[0]
    for table in (cohort, cohort.iloc[:, ::-1]):
        found = fit(table, penalty=method, alpha=0.03).coefficients.set_index("feature")["coefficient"]
        np.testing.assert_allclose(found[X.columns], expected, rtol=0, atol=1e-6)
