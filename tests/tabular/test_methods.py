"""Each option gives what the library gives when it is called directly."""

import numpy as np
import pandas as pd
import pytest

import soslasso as sl
from soslasso.penalties import L1, L1L2, MCP, SCAD, SOS, Group, Lq

FEATURES = [*"abcde"]


def assert_matches_path(result, X, y, penalty=None, loss="squared", **options):
    path = sl.path(X, y, penalty, loss, alphas=[result.summary["alpha"]], standardize=True, tol=1e-10, **options)
    np.testing.assert_allclose(result.coefficients["coefficient"], path.coef.toarray()[0], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "penalty"),
    [
        ({}, L1()),
        ({"alpha": 0}, L1()),
        ({"alpha": 100}, L1()),
        ({"unpenalized": "D"}, L1(weights=[1, 1, 1, 0, 1])),
        ({"penalty": "elastic-net", "l1_ratio": 0.3}, L1L2(0.3)),
        ({"penalty": "ridge"}, L1L2(0)),
        ({"penalty": "scad", "gamma": 5, "alpha": 0.5}, SCAD(5)),
        ({"penalty": "mcp"}, MCP()),
        ({"penalty": "lq", "q": 0.7}, Lq(0.7)),
    ],
)
def test_penalties(frame, fit, options, penalty):
    assert_matches_path(fit(frame, **options), frame[FEATURES], frame["y"], penalty)


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ({"penalty": "constrained", "radius": 2}, sl.ConstrainedLasso(2, standardize=True)),
        ({"penalty": "basis-pursuit", "max_rss": 15}, sl.BasisPursuit(15, standardize=True)),
        ({"penalty": "least-squares"}, sl.LinearRegression()),
        ({"penalty": "bayesian"}, sl.BayesianLasso(standardize=True, random_state=0)),
    ],
)
def test_methods_without_tuning(frame, fit, options, estimator):
    result = fit(frame, **options)
    estimator.fit(frame[FEATURES].to_numpy(), frame["y"])
    np.testing.assert_allclose(result.model.predict(frame)["prediction"], estimator.predict(frame[FEATURES].to_numpy()))
    assert result.test_score > 0.7


def test_classes_counts_and_weights(frame, fit):
    X, bands = frame[FEATURES], pd.qcut(frame["y"], 3, labels=["low", "mid", "top"]).astype(str)
    result = fit(frame.assign(y=bands), alpha=0.03)
    assert_matches_path(result, X, bands, loss="multinomial")
    assert (result.model.predict(frame)["prediction"] == bands).mean() > 0.8
    counts = np.random.default_rng(0).poisson(np.exp(frame["y"] / 3))
    result = fit(frame.assign(y=counts), kind="counts")
    assert_matches_path(result, X, counts, loss="poisson")
    assert result.model.predict(frame)["prediction"].mean() == pytest.approx(counts.mean(), rel=1e-3)
    weights = np.arange(60) % 4
    assert_matches_path(fit(frame.assign(w=weights), weights="w"), X, frame["y"], sample_weight=weights)
    top = (bands == "top").to_numpy()
    result = fit(frame.assign(y=top), balance=True, alpha=0.05)
    assert_matches_path(result, X, top, loss="logistic", sample_weight=1 + top)


def test_gamma_suits_the_loss(frame, fit):
    assert fit(frame, penalty="mcp", alpha=0.1).path.penalty.gamma == 3
    assert fit(frame.assign(y=frame["y"] > 0), penalty="mcp", alpha=0.1).summary["method"] == "MCP (gamma = 12)"


@pytest.mark.parametrize(
    ("options", "n_pictures"),
    [
        ({"debias": True, "stability": True}, 5),
        ({"alpha": 100}, 3),
        ({"alpha": 0}, 4),
        ({"penalty": "least-squares"}, 2),
        ({"penalty": "constrained", "radius": 1}, 2),
    ],
)
@pytest.mark.filterwarnings("ignore:The data cannot tell")
def test_reports(frame, fit, tmp_path, options, n_pictures):
    result = fit(frame.assign(constant=1.0), out=tmp_path, **options)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == n_pictures
    assert result.sentences()["score"] in page


def test_a_larger_gamma_is_tried_where_the_classes_are_soon_separated(shared, fit, tmp_path):
    golub = np.load(shared / "data/regression/golub.npz")
    result = fit(pd.DataFrame(golub["X"]).add_prefix("gene").assign(y=golub["y"]), penalty="mcp", out=tmp_path)
    assert result.summary["tried"] == ["gamma = 12", f"gamma = {result.path.penalty.gamma:g}"]
    assert result.summary["test_scores"]["log_loss"] < 0.4


def test_several_ratios_are_tuned_over(frame, fit):
    assert fit(frame, penalty="elastic-net", l1_ratio=[0.01, 1], alpha=0.2).summary["l1_ratio"] == 1


def test_a_text_column_is_one_set(frame, fit):
    frame["site"], frame["noise"] = np.resize([*"xyz"], 60), np.resize([*"pqrs"], 60)
    frame["y"] += 3 * (frame["site"] == "x")
    result = fit(frame, alpha=0.3)
    X = pd.get_dummies(frame.drop(columns="y"), prefix_sep="=", dtype=float)
    assert result.model.features == list(X)
    assert_matches_path(result, X, frame["y"], Group([0, 1, 2, 3, 4, 5, 5, 5, 6, 6, 6, 6]))
    assert set(result.summary["selected"]) == {"a", "b", "site=x", "site=y", "site=z"}
    contrasts = fit(frame, penalty="least-squares").coefficients.set_index("feature")
    assert contrasts.loc["site=y", "lower"] < -3 < contrasts.loc["site=y", "upper"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sets.gmt", "first\t\ta\tb\tc\nsecond\t\tc\tsite\tunknown\n"),
        ("sets.csv", "gene,pathway\nA,first\nb,First\nc,first\nc,second\nsite,second\nunknown,second\n"),
        ("sets.tsv", "first\ta\nfirst\tb\nfirst\tc\nsecond\tc\nsecond\tsite\n"),
    ],
)
def test_sets_files(frame, fit, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    frame["site"] = np.resize([*"xyz"], 60)
    result = fit(frame, sets=tmp_path / name, alpha=0.3)
    X = pd.get_dummies(frame.drop(columns="y"), dtype=float)
    assert_matches_path(result, X, frame["y"], SOS(sl.Sets.from_lists([[0, 1, 2], [2, 5, 6, 7]], 8)))
    assert result.summary["active_sets"] == ["first"]


def test_tasks(frame, fit):
    frame["school"] = np.resize(["north", "south"], 60)
    frame.loc[frame["school"] == "south", "y"] *= -1
    result, tasks = fit(frame, task="school"), [rows for _, rows in frame.groupby("school")]
    assert_matches_path(result, [t[FEATURES] for t in tasks], [t["y"] for t in tasks], SOS([np.arange(5)] * 2))
    assert min(task["test_score"] for task in result.summary["tasks"].values()) > 0.8
    assert np.corrcoef(result.model.predict(frame[::-1])["prediction"], frame["y"][::-1])[0, 1] > 0.95


@pytest.mark.parametrize("penalty", ["lasso", "sos"])
def test_tasks_classes_text_and_gaps_together(frame, fit, penalty, tmp_path):
    frame = pd.concat([frame, frame], ignore_index=True).assign(school=np.repeat([1, 2], 60))
    frame["y"], frame["site"] = pd.qcut(frame["y"], 3, labels=[*"lmt"]), np.resize([*"xyz"], 120)
    frame.loc[5, ["a", "site"]] = None
    result = fit(
        frame,
        task="school",
        penalty=penalty,
        missing="impute",
        alpha=0.03,
        stability=True,
        out=tmp_path / "out",
    )
    table = result.coefficients.set_index(["task", "class", "feature"])["coefficient"]
    assert table["2", "t", "a"] > 0 > table["2", "l", "a"]
    assert set(result.summary["stability"]["selected"]) <= {"a", "b"}


def test_stability_and_debiasing(frame, fit):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 80))).add_prefix("n")
    frame = frame.join(noise)
    result, X = fit(frame, stability=True, debias=True, level=0.9), frame.drop(columns="y")
    assert (
        {"a", "b"} == set(result.summary["stability"]["selected"]) == set(result.summary["debiasing"]["selected_holm"])
    )
    stable = sl.StabilitySelection(random_state=0).fit(X, frame["y"])
    np.testing.assert_allclose(result.coefficients["frequency"], stable.frequencies_)
    intervals = sl.DebiasedLasso().fit(X, frame["y"]).confidence_interval(0.9)
    np.testing.assert_allclose(result.coefficients[["lower", "upper"]], intervals, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"penalty": "lasoo"}, "--penalty must be one of"),
        ({"alpha": float("nan")}, "--alpha must be finite"),
        ({"gamma": 3}, "--gamma needs --penalty scad or mcp"),
        ({"penalty": "least-squares", "alpha": 0}, "--alpha needs"),
        ({"penalty": "constrained"}, "needs --radius"),
        ({"penalty": "bayesian", "kind": "counts"}, "is for regression"),
        ({"debias": True, "weights": "c"}, "not --weights"),
        ({"weights": "c"}, "a weight is negative at row"),
        ({"groups": "y"}, "is the target"),
        ({"drop": FEATURES}, "no columns to predict"),
        ({"drop": "z"}, "no column 'z'"),
    ],
)
def test_options_that_cannot_work_are_refused(frame, fit, options, cause):
    with pytest.raises(ValueError, match=cause):
        fit(frame, **options)
