"""Designs in which noise could pass for a finding."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import study_awkward as awkward
from benchmarks.study_evidence import unequal_regions
from benchmarks.study_null import noise
from soslasso import Sets
from soslasso.study.candidates import size_weights


def planned(design, folder):
    return design(folder, np.random.default_rng(0)).check()


def test_a_copied_run_or_subject_is_refused(lab):
    original = lab.X["s2"].copy()
    lab.X["s2"][40] = original[3]
    with pytest.raises(ValueError, match=r"s2\.tsv, row 42 are a copy of those of .*s2\.tsv, row 5 \(subject s2\)"):
        lab.check()
    lab.X["s2"] = lab.X["s1"][::-1]
    with pytest.raises(ValueError, match=r"Subject s2: .* a copy of those of .*s1\.tsv, row 49 \(subject s1\)"):
        lab.check()
    # Within a fold a copy leaks nothing, and rows of flags agree by chance.
    lab.X["s2"] = original[[0, *range(47)]]
    lab.X["s1"] = (lab.X["s1"][np.arange(48) % 20] > 0).astype(float)
    assert len(lab.check().subjects) == 2


@pytest.mark.parametrize(("column", "n_groups"), [("PTID", 40), ("scanner", 4)])
def test_shuffled_folds_do_not_split_groups_that_share_their_target(tmp_path, column, n_groups):
    rng, group = np.random.default_rng(0), np.random.default_rng(1).permutation(80) % n_groups
    X, labels = noise(rng, group, 0), group % 2
    samples = {"label": labels, column: [f"g{own}" for own in group], "alias": np.array(["a", "b"])[labels]}
    with pytest.raises(ValueError, match=f"rows with the same '{column}' have like data and like targets"):
        awkward.lone(tmp_path, X, samples).check()
    assert awkward.lone(tmp_path, X, samples, blocks=False).check().fold_origin.startswith("a stratified shuffle")
    # Neither like data alone nor like targets alone is a leak, however strong the signal.
    awkward.lone(tmp_path, X, samples | {"label": rng.permutation(labels)}).check()
    awkward.lone(tmp_path, awkward.drift(rng, 80, 0) + 5 * labels[:, None], samples).check()


@pytest.mark.parametrize("labels", [np.arange(80) // 40, np.linspace(20, 80, 80)], ids=["classes", "numbers"])
def test_a_sorted_table_is_refused_only_if_its_noise_drifts(tmp_path, labels):
    rng, signal = np.random.default_rng(0), 5 * labels[:, None]
    with pytest.raises(ValueError, match="neighbouring rows have like data and like targets"):
        awkward.lone(tmp_path, awkward.drift(rng, 80, 0.6), {"label": labels}).check()
    assert awkward.lone(tmp_path, awkward.drift(rng, 80, 0) + signal, {"label": labels}).check().blocks.kind == "none"
    assert awkward.lone(tmp_path, awkward.drift(rng, 80, 0.6), {"label": rng.permutation(labels)}).check().fold_names


def test_whole_numbers_are_removed_as_codes_and_as_amounts(tmp_path):
    rng, site = np.random.default_rng(0), np.arange(60) % 4
    X = awkward.drift(rng, 60, 0)
    X[:, 0], X[:, 1] = np.array([3.0, -1, 5, 0])[site], 2.0 * site
    samples = {"label": rng.permutation(60) % 2, "site": site}
    (cleaning,) = awkward.lone(tmp_path, X, samples, covariates="site").check().work.cleanings
    assert not cleaning(X, np.ones(60))[:, :2].any()
    # The slope carries over to a level that no training row has.
    means, slopes = cleaning.effects(X, cleaning.covariates, site < 3)
    assert np.ptp(X[:, 1] - (cleaning.covariates - means) @ slopes[:, 1]) < 1e-4


def test_a_saved_model_takes_new_levels_of_a_numbered_covariate(tmp_path):
    study = awkward.numbered_sites(tmp_path, np.random.default_rng(0))
    model, keys = study.run(jobs=1).model, study.settings.model_dump(mode="json", exclude_unset=True)
    keys["subjects"][0] |= {key: str(tmp_path / f"a{end}") for key, end in (("matrix", "_X.npy"), ("samples", ".tsv"))}
    del keys["subjects"][0]["coordinates"]
    before = model.predict(keys)
    assert np.ptp(before.decision.groupby(before.row // 20).mean()) < 1e-6 < before.decision.std()
    samples = pd.read_csv(tmp_path / "a.tsv", sep="\t")
    samples.assign(site=samples.site.replace(5, 6)).to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    np.testing.assert_allclose(model.predict(keys).decision[:80], before.decision[:80])


def test_blocks_are_found_in_averages_in_one_response_and_among_like_items(tmp_path):
    plan = planned(awkward.averaged_blocks, tmp_path)
    assert np.bincount(plan.subjects[0].block).tolist() == [4] * 12
    assert planned(awkward.one_slow_response, tmp_path).fold_origin == "stretches of time"
    assert planned(awkward.like_items_together, tmp_path).fold_origin == "the runs"


def test_blocks_without_runs_are_folded_in_order(tmp_path):
    plan = planned(awkward.blocks_in_one_run, tmp_path)
    assert plan.subjects[0].fold.tolist() == np.repeat(range(10), 16).tolist()


def test_intervals_allow_for_uneven_runs_and_a_rare_class(tmp_path):
    plan = planned(awkward.uneven_runs, tmp_path)
    assert plan.work.units.of_score[0].tolist() == plan.subjects[0].fold.tolist()
    summary = awkward.rare_class(tmp_path, np.random.default_rng(0)).run(jobs=1).summary
    # One more of the eight, rightly told, would add a sixteenth.
    assert summary["interval"][1] - summary["test_score"] >= 3 / 16


def test_a_far_off_target_is_pointed_out(lab):
    ratings = np.random.default_rng(0).integers(1, 8, 48)
    lab.set_column("rating", ratings)
    lab.samples["s2"].loc[[3, 30], "rating"] = 999
    notes = lab.check(target="rating", kind="numbers").notes
    assert any("s2.tsv, row 5: 999 is far from the rest of 'rating'" in note for note in notes)


def test_noise_opens_small_and_large_sets_about_as_often():
    sets = Sets.from_labels(np.repeat(np.arange(40), [4] * 20 + [400] * 20))
    gradients = np.random.default_rng(0).standard_normal((300, sets.n_features))
    norms = np.sqrt(np.add.reduceat(gradients**2, sets.indptr[:-1], axis=1))
    assert (norms.argmax(axis=1) >= 20).all()
    reach = (norms / size_weights(sets)).reshape(300, 2, 20).max(axis=2).mean(axis=0)
    assert 0.7 < reach[0] / reach[1] < 1


def test_a_small_region_is_found_beside_large_ones(tmp_path):
    model = {"l1_ratio": 0, "alphas": 3.3, "tol": 1e-3}
    for weights, is_found in (("equal", False), (None, True)):
        _, small, _, other = unequal_regions(tmp_path, np.random.default_rng(0), weights, **model)
        assert (small, other) == (is_found, False)
