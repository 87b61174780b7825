import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score, log_loss, r2_score
from sklearn.utils.class_weight import compute_sample_weight

import soslasso as sl
from soslasso.resampling.problem import Problem
from tests.study.lab import MODEL, SHAPE, SIGNAL, XYZ, Lab


def plain_nested_loop(X, y, folds):
    """The whole procedure by the book: every fit made afresh, on rows copied out and scaled by hand."""
    sets = sl.Sets.from_coordinates([XYZ, XYZ], 18, 9)

    def margins(held, ratio, fraction):
        train = [~np.isin(own, held) for own in folds]
        weights = [compute_sample_weight("balanced", own[rows]) for own, rows in zip(y, train, strict=True)]
        scaled = []
        for x, rows, weight in zip(X, train, weights, strict=True):
            centred = x - np.average(x[rows], axis=0, weights=weight)
            scaled.append(centred / np.sqrt(np.average(centred[rows] ** 2, axis=0, weights=weight)))
        data = [[own[rows] for own, rows in zip(each, train, strict=True)] for each in (scaled, y)]
        fit = sl.path(*data, sl.penalties.SOS(sets, ratio), "logistic", fractions=[fraction], sample_weight=weights)
        return np.concatenate(fit.predict(scaled))[:, 0]

    fold, truth = np.concatenate(folds), np.concatenate(y)
    subject = np.repeat([0, 1], [len(own) for own in y])

    def inner_loss(outer, model):
        pooled = np.zeros(len(fold))
        for inner in set(fold) - {outer}:
            pooled[fold == inner] = margins([outer, inner], *model)[fold == inner]
        kept = [(subject == own) & (fold != outer) for own in (0, 1)]
        return sum(
            log_loss(
                truth[rows],
                1 / (1 + np.exp(-pooled[rows])),
                sample_weight=compute_sample_weight("balanced", truth[rows]),
            )
            for rows in kept
        )

    decisions, models = np.zeros(len(fold)), list(itertools.product([0.3, 0.8], np.geomspace(1, 0.05, 4)))
    chosen = {outer: min(models, key=lambda model: inner_loss(outer, model)) for outer in set(fold)}
    for outer, model in chosen.items():
        decisions[fold == outer] = margins([outer], *model)[fold == outer]
    return decisions, chosen, min(inner_loss(0, model) for model in models) / 2


def test_the_study_equals_a_plain_nested_loop(tmp_path):
    """With uneven classes, an outlier, and a subject who lacks a fold."""
    lab = Lab(tmp_path, effect=1.6, classes=("a", "b", "c"))
    lab.X["s2"], lab.samples["s2"] = lab.X["s2"][12:], lab.samples["s2"][12:]
    lab.X["s1"][0, 5] = 30
    result = lab.run(positive="b", model=MODEL | {"alpha_min_ratio": 0.05})
    y = [(samples.label == "b").to_numpy(int) for samples in lab.samples.values()]
    folds = [samples.run.to_numpy() for samples in lab.samples.values()]
    decisions, chosen, final_loss = plain_nested_loop([X.astype(float) for X in lab.X.values()], y, folds)
    np.testing.assert_allclose(result.predictions.decision, decisions, atol=5e-3)
    assert result.tuning.tuning_loss.min() == pytest.approx(final_loss, abs=1e-4)
    assert len(set(chosen.values())) > 1
    for name, own in result.predictions.groupby("subject"):
        score = balanced_accuracy_score(own.truth, own.prediction)
        assert result.summary["subjects"][name]["test_score"] == pytest.approx(score)
    assert set(result.predictions.truth) == {"b", "not b"}


def test_a_folds_labels_never_reach_its_predictions(tmp_path):
    lab = Lab(tmp_path, effect=1.5)
    before = lab.run().predictions
    for samples in lab.samples.values():
        samples.loc[samples.run == 2, "label"] = list(np.array(["face", "house"])[[0, 1, 1, 0, 1, 1, 1, 0, 1, 1, 0, 1]])
    after, changed = lab.run().predictions, before.fold == "2"
    assert before.decision[changed].any()
    np.testing.assert_array_equal(after.decision[changed], before.decision[changed])
    assert (after.decision[~changed] != before.decision[~changed]).any()


def test_each_pair_of_folds_is_fitted_once(lab, monkeypatch):
    calls, path = [], Problem.path
    monkeypatch.setattr(Problem, "path", lambda *args, **grid: calls.append(1) or path(*args, **grid))
    result = lab.run()
    assert len(calls) == 2 * (6 + 4) + 2
    assert result.n_fits == len(calls) == sum(result.plan.n_fits.values())


@pytest.mark.parametrize("penalty", ["sos", "lasso", "elastic-net", "ridge"])
def test_every_penalty_finds_the_informative_voxel(lab, penalty):
    ratio = {"l1_ratio": 0.5} if penalty in ("sos", "elastic-net") else {}
    result = lab.run(model={"penalty": penalty, "n_alphas": 5} | ratio)
    assert result.summary["test_score"] > (0.65 if penalty == "ridge" else 0.75)  # ridge keeps 59 noisy voxels
    for name, voxel in SIGNAL.items():
        weights = result.weights["house"][name]
        assert weights.argmax() == np.ravel_multi_index(voxel, SHAPE)
        assert weights.all() == (penalty == "ridge")


def test_a_numeric_target_is_scored_by_r_squared(lab):
    for name, samples in lab.samples.items():
        samples["label"] = 100 + 3 * lab.X[name][:, 7] + lab.X[name][:, 40]
    result = lab.run()
    scores = [r2_score(own.truth, own.prediction) for _, own in result.predictions.groupby("subject")]
    assert (result.summary["metric"], result.summary["test_score"]) == ("r2", pytest.approx(np.mean(scores)))
    assert min(scores) > 0.7


def test_three_classes_are_each_set_against_the_rest(tmp_path):
    lab = Lab(tmp_path, classes=(1, 2, 3))
    assert "so this is regression" in lab.check().notes[0]
    result = lab.run(kind="classes")
    alone = lab.run(positive=2)
    np.testing.assert_array_equal(result.predictions.decision_2, alone.predictions.decision)
    assert result.summary["contrasts"]["2"]["test_score"] == alone.summary["test_score"]
    scores = [balanced_accuracy_score(own.truth, own.prediction) for _, own in result.predictions.groupby("subject")]
    assert result.summary["test_score"] == pytest.approx(np.mean(scores))
    assert (result.summary["chance"], min(scores) > 0.7) == (1 / 3, True)


def test_ties_go_to_the_sparser_model_and_an_empty_one_scores_chance(lab):
    result = lab.run(model={"l1_ratio": MODEL["l1_ratio"], "alphas": [50, 100, 20]})
    assert result.summary["contrasts"]["house"]["final_model"]["alpha"] == 100
    assert result.summary["test_score"] == 0.5
    assert "weights are all 0" in result.notes[-1]


def test_a_permutation_repeats_the_whole_procedure(tmp_path):
    lab = Lab(tmp_path)
    result = lab.run(permutations={"accuracy": 4})
    assert result.summary["p_value"] == 1 / 5
    null = result.findings.scores[1:, 0]
    number = np.argmax(abs(null.mean(axis=1) - 0.5))
    for samples, labels in zip(lab.samples.values(), result.plan.work.labels(number), strict=True):
        samples["label"] = labels
    np.testing.assert_array_equal(lab.run().findings.scores[0, 0], null[number])
    assert (null[number] != 0.5).any()


def test_maps_find_the_signal_and_ignore_a_voxels_units(lab):
    clusters = lab.run(permutations={"maps": 19}).clusters
    assert len(clusters) == 1
    assert np.linalg.norm(clusters.loc[0, ["x", "y", "z"]].to_numpy(float) - [-4, 20, 4.5]) < 4
    lab.X["s1"] *= 2.0 ** np.random.default_rng(0).integers(-8, 8, len(XYZ))
    pd.testing.assert_frame_equal(lab.run(permutations={"maps": 19}).clusters, clusters, rtol=1e-2)


def test_stability_selection_is_a_map(lab, no_pictures):
    result = lab.run(out=lab.folder / "out", maps={"stability": True, "stability_pairs": 10})
    for name, voxel in SIGNAL.items():
        frequency = pd.read_csv(lab.folder / f"out/maps/{name}_stability.tsv", sep="\t").frequency
        assert frequency[np.ravel_multi_index(voxel, SHAPE)] == 1
        assert frequency.mean() < 0.2
    assert result.summary["contrasts"]["house"]["stability"]["expected_false_selections"] <= 1
    assert result.contrasts["house"].maps.volumes["stable_count"].max() == 2


def test_fits_that_fall_short_reach_the_caller_once(lab):
    with pytest.warns(ConvergenceWarning, match="fell short") as caught:
        summary = lab.study(model=MODEL | {"max_iter": 1, "tol": 1e-12}).run(jobs=2).summary
    assert len(caught) == 1
    assert not summary["converged"]
