"""The held-out score, against plain loops over scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

import soslasso as sl


def plain_path(train, test):
    """Predictions at 100 fractions of the largest alpha, imputing and scaling from `train` alone."""
    X, y = train[[*"abcde"]], train["y"]
    scaler = StandardScaler().fit(X.fillna(X.mean()))
    Z, held = (scaler.transform(rows[X.columns].fillna(X.mean())) for rows in (train, test))
    alphas = np.geomspace(1, 1e-4, 100) * np.abs(Z.T @ (y - y.mean())).max() / len(y)
    coef = Lasso.path(Z, y - y.mean(), l1_ratio=1, alphas=alphas, tol=1e-12)[1]
    return alphas, held @ coef + y.mean()


def plain_choice(rows):
    losses = []
    for _, test in rows.groupby("fold"):
        predicted = plain_path(rows.drop(test.index), test)[1]
        losses.append(((predicted - test[["y"]].to_numpy()) ** 2).mean(axis=0))
    return np.mean(losses, axis=0).argmin()


def test_nested_predictions_match_a_plain_loop(frame, fit):
    frame["fold"] = np.arange(60) % 4
    frame.loc[::7, "a"] = np.nan
    frame.loc[3, "d"] = 500
    with pytest.warns(UserWarning, match="500 at row 4"):
        result = fit(frame, folds="fold", missing="impute")
    expected = pd.Series(0.0, frame.index)
    for _, test in frame.groupby("fold"):
        train = frame.drop(test.index)
        expected[test.index] = plain_path(train, test)[1][:, plain_choice(train)]
    np.testing.assert_allclose(result.predictions["prediction"], expected, rtol=1e-4, atol=1e-4)
    assert result.test_score == pytest.approx(metrics.r2_score(frame["y"], expected), rel=1e-3)
    alphas, fitted = plain_path(frame, frame)
    assert result.summary["alpha"] == pytest.approx(alphas[plain_choice(frame)])
    np.testing.assert_allclose(result.model.predict(frame)["prediction"], fitted[:, plain_choice(frame)], atol=1e-4)


@pytest.mark.parametrize("n_folds", [3, 21])
def test_a_folds_own_targets_never_reach_its_predictions(frame, fit, n_folds):
    frame["fold"] = np.arange(60) % n_folds
    held = frame["fold"] == 1
    before = fit(frame, folds="fold").predictions["prediction"]
    with pytest.warns(UserWarning, match="50 at row 2"):
        after = fit(frame.assign(y=frame["y"].mask(held, 50)), folds="fold").predictions["prediction"]
    np.testing.assert_allclose(before[held], after[held], atol=1e-9)
    assert not np.allclose(before[~held], after[~held])


def test_noise_scores_chance(fit):
    scores = []
    for seed in range(8):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(40, 100))).assign(y=[0, 1] * 20)
        scores.append(fit(noise).test_score)
    assert abs(np.mean(scores) - 0.5) < 0.07


def test_class_scores_match_scikit_learn(frame, fit):
    result = fit(frame.assign(y=np.where(frame["y"] > 1, "yes", "no"), w=np.arange(60) % 3 + 1), weights="w")
    rows, weights = result.predictions, {"sample_weight": np.arange(60) % 3 + 1}
    assert result.summary["test_scores"] == pytest.approx(
        {
            "balanced_accuracy": metrics.balanced_accuracy_score(rows["truth"], rows["prediction"], **weights),
            "accuracy": metrics.accuracy_score(rows["truth"], rows["prediction"], **weights),
            "auc": metrics.roc_auc_score(rows["truth"], rows["probability_yes"], **weights),
            "brier": metrics.brier_score_loss(rows["truth"] == "yes", rows["probability_yes"], **weights),
            "log_loss": metrics.log_loss(rows["truth"], rows["probability_yes"], **weights),
        }
    )


def test_folds_are_shuffled_stratified_and_seeded(frame, fit):
    frame["y"] = ["rare"] * 9 + ["common"] * 51
    rows = fit(frame, repeats=2, alpha=0.1).predictions
    assert (rows[rows["truth"] == "rare"].groupby(["repeat", "fold"]).size() == 3).all()
    first, second = (folds.tolist() for _, folds in rows.groupby("repeat")["fold"])
    assert sorted(first[:9]) != first[:9] and first != second
    assert fit(frame, alpha=0.1).predictions["fold"].tolist() == first
    assert fit(frame, alpha=0.1, seed=1).predictions["fold"].tolist() != first


@pytest.mark.parametrize(("column", "options"), [("litter", {"groups": "litter"}), ("Patient ID", {})])
def test_groups_stay_together(frame, fit, column, options):
    frame[column] = np.arange(60) % 15
    result = fit(frame, **options)
    assert result.predictions.groupby(frame[column])["fold"].nunique().max() == 1
    assert result.model.features == [*"abcde"]


def test_the_1se_rule_is_sparser_also_with_repeats(frame, fit):
    best = fit(frame).summary["alpha"]
    once, repeated = (fit(frame, rule="1se", n_folds=5, repeats=n).summary["alpha"] for n in (1, 8))
    assert once > best
    assert repeated == pytest.approx(once, rel=0.5)


def test_cores_do_not_matter(frame, fit):
    pd.testing.assert_frame_equal(fit(frame, jobs=2).predictions, fit(frame).predictions)


def test_folds_that_cannot_work_are_refused(frame, fit):
    frame["fold"] = np.arange(60) // 20
    with pytest.raises(ValueError, match="class 'b' are in fold 2"):
        fit(frame.assign(y=["a"] * 50 + ["b"] * 10), folds="fold")
    with pytest.raises(ValueError, match=r"3 folds.*column 'fold' gives 2"):
        fit(frame[:40], folds="fold")
    with pytest.raises(ValueError, match="Group '0' lies in several folds"):
        fit(frame.assign(cage=np.arange(60) % 6), folds="fold", groups="cage")


@pytest.mark.parametrize("options", [{"drop": "site"}, {"task": "site", "penalty": "lasso", "repeats": 2}])
def test_a_long_table_is_tuned_on_condensed_rows_to_the_same_result(options, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2400, 8))).add_prefix("x")
    frame = frame.assign(y=0.2 * frame.x0 + rng.normal(size=2400), w=rng.random(2400), site=["a", "b"] * 1200)
    short = sl.fit_table(frame, "y", weights="w", n_folds=4, **options)
    monkeypatch.setattr("soslasso.resampling.condense._FEW_ROWS", np.inf)
    full = sl.fit_table(frame, "y", weights="w", n_folds=4, **options)
    np.testing.assert_allclose(short.predictions["prediction"], full.predictions["prediction"], atol=1e-9)
