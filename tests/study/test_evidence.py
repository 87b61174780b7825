import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.study_evidence import ELSEWHERE, MODEL, REGION, signal_subjects
from benchmarks.study_files import matrix_study
from benchmarks.study_null import XYZ, same_design
from soslasso.study.claims import group_evidence
from soslasso.study.claims.population import Estimate, prevalence
from tests.study.lab import SHAPE, SIGNAL, Lab


def group_study(folder, *truth, out=None, **settings):
    subjects = signal_subjects(np.random.default_rng(0), *truth)
    return matrix_study(folder, subjects, **{"runs": "run", "model": MODEL} | settings).run(out, jobs=1)


def distances(table, centre):
    return np.linalg.norm(table[["x", "y"]].to_numpy() - centre, axis=1)


def test_evidence_adds_up_to_the_covariance_of_held_out_decisions_and_labels(lab):
    result = lab.run()
    for (name, table), own in zip(
        result.predictions.groupby("subject"), result.contrasts["house"].evidence, strict=True
    ):
        label = (table.truth == "house") - 0.5
        assert own.of_units().sum() == pytest.approx(np.mean(label * table.decision), rel=1e-6)
        assert own.of_units().argmax() == np.ravel_multi_index(SIGNAL[name], SHAPE)
    assert result.evidence is None
    assert any("takes 5 of them" in note for note in result.notes)


def test_flipping_signs_matches_enumerating_every_t_statistic():
    maps = np.random.default_rng(0).standard_normal((7, 30)) + np.linspace(0, 2, 30)
    floor = group_evidence._FLOOR * np.mean(maps**2, axis=0).max()
    flipped = np.array(list(itertools.product([1, -1], repeat=7)))[:, :, None] * maps
    t = flipped.mean(axis=1) / np.sqrt(flipped.var(axis=1) + floor)
    np.testing.assert_allclose(group_evidence.flip_p_values(maps), (t.max(axis=1)[:, None] >= t[0] - 1e-9).mean(axis=0))
    halved = (t.max(axis=1)[1:, None] >= t[0] / np.sqrt(2)).sum(axis=0)
    np.testing.assert_allclose(group_evidence.flip_p_values(maps, 2), (halved + 1) / 128)


def test_a_region_that_only_shares_noise_has_weight_but_no_evidence(tmp_path, no_pictures):
    result = group_study(tmp_path, 12, 2.0, 1.2, out=tmp_path / "out", permutations={"maps": 19})
    assert distances(result.clusters, ELSEWHERE).min() < 10
    assert distances(result.evidence, REGION).max() < 10
    assert result.evidence.subjects.max() >= 10
    assert result.clusters.subjects[distances(result.clusters, ELSEWHERE) < 10].max() <= 2
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out/evidence.tsv", sep="\t", dtype={"contrast": str}),
        result.evidence,
        check_dtype=False,
    )
    assert result.summary["prevalence"]["lower_bound"] > 0.5
    scores = [own["test_score"] for own in result.summary["subjects"].values()]
    np.testing.assert_allclose(result.summary["interval"], stats.ttest_1samp(scores, 0).confidence_interval())


def test_one_subject_makes_no_group_result(tmp_path):
    result = group_study(tmp_path, 1, 2.0, 0.0, permutations={"maps": 19})
    assert len(result.evidence) == 0
    assert 1 <= result.clusters.subjects.max() <= 2
    assert result.summary["prevalence"]["lower_bound"] == 0


def test_a_chance_likeness_among_shared_items_is_no_evidence(tmp_path):
    widths = []

    def least_p(seed, **settings):
        subjects = {
            f"s{k}": (X, XYZ, own) for k, (X, own) in enumerate(same_design(np.random.default_rng(seed), 12)[0])
        }
        summary = matrix_study(tmp_path, subjects, runs="run", model=MODEL, **settings).run(jobs=1).summary
        widths.append(np.ptp(summary["interval"]))
        return summary["contrasts"]["1"]["evidence_p_value"]

    lucky = next(seed for seed in range(20) if least_p(seed, items=False) <= 0.05)
    assert least_p(lucky) > 0.05
    assert widths[-1] > 1.5 * widths[-2]


def test_a_lone_subject_is_tested_across_its_rows_even_without_coordinates(lab):
    del lab.X["s2"]
    placed = lab.run()
    assert placed.summary["evidence_across"] == "rows"
    assert np.abs(placed.evidence[["x", "y", "z"]].iloc[0] - [-4, 18, 2]).max() <= 3
    unplaced = lab.run(model={"penalty": "lasso"}, subject={"coordinates": None})
    assert unplaced.evidence.feature.tolist() == [np.ravel_multi_index(SIGNAL["s1"], SHAPE)]
    low, high = unplaced.summary["interval"]
    assert 0.5 < low < unplaced.summary["test_score"] <= high


def test_a_perfect_score_still_has_an_interval(tmp_path):
    summary = Lab(tmp_path, effect=20).run().summary
    assert summary["test_score"] == 1 > summary["interval"][0]


def test_a_pattern_has_the_sign_of_the_signal_and_nothing_of_a_suppressor(tmp_path):
    lab, signal = Lab(tmp_path), np.ravel_multi_index(SIGNAL["s1"], SHAPE)
    shared = 3 * np.random.default_rng(1).standard_normal(48)
    lab.X["s1"][:, signal] += shared
    lab.X["s1"][:, 0] = shared
    result = lab.run(model={"penalty": "lasso", "alphas": 0.03})
    weights, pattern = result.weights["house"]["s1"], result.patterns["house"]["s1"]
    decisions = lab.X["s1"] @ weights
    np.testing.assert_allclose(pattern, np.polyfit(decisions, lab.X["s1"], 1)[0], atol=1e-5)
    assert weights[0] < -0.5 * weights[signal]
    assert pattern[signal] > 2 * abs(pattern[0])


def test_compare_is_a_paired_test_against_the_same_study_under_another_penalty(tmp_path, no_pictures):
    out, exact = tmp_path / "out", MODEL | {"tol": 1e-9}  # so that no row near the boundary changes sides
    plain = group_study(tmp_path, 12, 0.7, 0.0, out=out, model=exact)
    result = group_study(tmp_path, 12, 0.7, 0.0, out=out, model=exact | {"compare": ["lasso"]})
    assert result.n_reused == plain.n_fits
    same_grid = {key: value for key, value in exact.items() if key != "l1_ratio"}
    lasso = group_study(tmp_path, 12, 0.7, 0.0, model=same_grid | {"penalty": "lasso"})
    ours, theirs = ([own["test_score"] for own in each.summary["subjects"].values()] for each in (result, lasso))
    compared = result.summary["compare"]["lasso"]
    assert list(compared["subjects"].values()) == theirs
    assert compared["p_value"] == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)
    with pytest.raises(FileExistsError, match="more comparisons"):
        group_study(tmp_path, 12, 0.7, 0.0, out=out, model=exact)


def test_prevalence_and_scores_that_all_agree():
    found = prevalence(np.r_[np.full(9, 0.01), np.full(3, 0.5)], 0.05)
    least = stats.binomtest(9, 12, alternative="greater").proportion_ci().low
    assert found == pytest.approx({"subjects": 9, "estimate": 0.7 / 0.95, "lower_bound": (least - 0.05) / 0.95})
    assert Estimate(0.1, 0.0, 2).p_value == 0.25
    assert Estimate(0.0, 0.0, 2).p_value == 1
