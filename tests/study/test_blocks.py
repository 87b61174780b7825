import itertools

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from soslasso import Study
from tests.study.lab import AFFINE, MODEL, SHAPE, draws

BLOCKED = np.repeat(list("ababaabbbabaabba"), 3)


def give(lab, *labels, **columns):
    """Make a subject of noise for each sequence of labels."""
    rng = np.random.default_rng(0)
    lab.X = {f"s{index}": rng.standard_normal((len(own), 60)) for index, own in enumerate(labels)}
    lab.samples = {f"s{index}": pd.DataFrame({"label": own} | columns) for index, own in enumerate(labels)}


def n_stretches(values):
    return 1 + np.count_nonzero(np.diff(values))


@pytest.mark.parametrize("named", [None, np.arange(48) // 3, np.arange(48) // 3 % 4])
def test_blocks_move_whole_whether_or_not_they_are_named(lab, named):
    lab.set_column("label", BLOCKED)
    lab.set_column("block", named)
    permuted = draws(lab.check(blocks=None if named is None else "block"), 60).reshape(60, 16, 3)
    assert not np.ptp(permuted, axis=2).any()
    assert len(np.unique(permuted[:, :4, 0], axis=0)) == 6


def test_blocks_stay_whole_in_seeded_folds(lab):
    lab.set_column("label", BLOCKED)
    assert not np.ptp(lab.check(runs=None).subjects[0].fold.reshape(16, 3), axis=1).any()


def test_a_block_of_mixed_labels_hands_over_its_sequence(lab):
    lab.set_column("block", np.arange(48) // 4)
    plan = lab.check(blocks="block")
    real, permuted = plan.work.y[0].reshape(12, 4), draws(plan, 1).reshape(12, 4)
    assert sorted(real.tolist()) == sorted(permuted.tolist())
    assert (real != permuted).any()


@pytest.mark.parametrize("missing", [[0], [4], [7, 30], [1, 10, 20, 33, 47]])
def test_blocks_survive_missing_rows(lab, missing):
    lab.set_column("label", BLOCKED)
    lab.X["s1"][missing] = np.nan
    lab.X["s2"], lab.samples["s2"] = np.delete(lab.X["s2"], missing, axis=0), lab.samples["s2"].drop(missing)
    plan, true_block = lab.check(), np.delete(np.arange(48) // 3, missing)
    for subject in (0, 1):
        assert (pd.DataFrame(draws(plan, 20, subject).T).groupby(true_block).nunique() == 1).all(axis=None)


@pytest.mark.parametrize("trial", [["x", "press"], ["x", "x", "press"]])
def test_rows_between_trials_do_not_cut_a_block(lab, trial):
    give(lab, [row.replace("x", label) for label in "abababab" for row in trial * 6])
    block = lab.check(runs=None, classes=["a", "b"]).subjects[0].block
    np.testing.assert_array_equal(block, np.repeat(range(8), 6 * trial.count("x")))


@pytest.mark.parametrize("values", ["abababab", [1.5, 7, 3, 9, 2, 8, 4, 6]])
def test_blocks_may_be_uneven_and_hold_numbers(lab, values):
    lengths = [7, 8, 6, 9, 7, 8, 9, 6]
    give(lab, np.repeat(list(values), lengths))
    np.testing.assert_array_equal(lab.check(runs=None).subjects[0].block, np.repeat(range(8), lengths))


def test_a_sorted_table_has_no_blocks(lab):
    for labels in (np.repeat([0, 1], 30), np.repeat([0, 1, 0], 20), np.arange(60.0)):
        give(lab, labels)
        assert lab.check(runs=None).blocks.kind == "none"


def test_a_rapid_design_has_no_blocks_though_half_its_trials_are_repeated_at_once(lab):
    rng = np.random.default_rng(0)
    orders = [np.repeat(rng.integers(3, size=200), rng.choice([1, 1, 2], 200))[:200] for _ in range(8)]
    give(lab, *orders, run=np.arange(200) // 50)
    assert not any(subject.has_blocks for subject in lab.check(kind="classes").subjects)


def test_one_decision_covers_every_subject_and_is_stated(lab):
    give(lab, BLOCKED, BLOCKED, np.tile(np.repeat(list("ab"), 2), 12), run=np.arange(48) // 12)
    result = lab.run(out=lab.folder / "out")
    assert all(subject.has_blocks for subject in result.plan.subjects)
    statement = result.summary["blocks"]["statement"]
    assert f"{(9 + 9 + 20) / (3 * 24):.2f} times as much" in statement
    assert statement in str(result.plan)
    assert "So the labels come in blocks" in (lab.folder / "out/report.html").read_text(encoding="utf-8")


def test_the_measure_of_change_averages_1_over_all_orders(lab):
    orders = set(itertools.permutations("aabbc"))
    give(lab, np.concatenate(sorted(orders)), run=np.repeat(range(len(orders)), 5))
    assert "1.00 times as much" in lab.check().blocks.statement


def test_folds_may_hold_whole_blocks_but_not_split_them(lab):
    lab.set_column("label", BLOCKED)
    lab.set_column("block", np.arange(48) // 3)
    lab.set_column("fold", np.arange(48) // 3 % 3)
    np.testing.assert_array_equal(lab.check(folds="fold").subjects[0].block, np.arange(48) // 3)
    lab.set_column("fold", np.arange(48) % 3)
    with pytest.raises(ValueError, match="a block must stay in one"):
        lab.check(folds="fold", blocks="block")
    with pytest.raises(ValueError, match=r"Subject s1: .*the folds split them.*blocks = false"):
        lab.check(folds="fold")
    assert not lab.check(folds="fold", blocks=False).subjects[1].has_blocks
    give(lab, np.repeat(list("abababab"), 12), fold=np.arange(96) // 6 % 3)
    with pytest.raises(ValueError, match="the folds split them"):
        lab.check(runs=None, folds="fold")


def test_a_slowly_changing_number_is_tested_on_stretches_of_time(lab):
    rng = np.random.default_rng(0)
    give(lab, *lfilter([1], [1, -0.9], rng.standard_normal((2, 200))), fold=np.arange(200) % 4)
    lab.X = {name: lfilter([1], [1, -0.8], X, axis=0) for name, X in lab.X.items()}
    result = lab.run(runs=None, maps={"stability": True, "stability_pairs": 2})
    np.testing.assert_array_equal(result.plan.subjects[0].fold, np.arange(200) * 3 // 200)
    assert result.summary["test_score"] < 0.1 < lab.run(runs=None, blocks=False).summary["test_score"]
    with pytest.raises(ValueError, match="folds part rows from their neighbours"):
        lab.check(runs=None, folds="fold")


def test_a_slowly_changing_number_is_permuted_in_long_stretches_or_not_at_all(lab):
    slow = lfilter([1], [1, -0.7], np.random.default_rng(0).standard_normal((2, 900)))
    give(lab, *slow, run=np.arange(900) // 300)
    permuted = draws(lab.check(permutations={"accuracy": 20}), 5)
    assert (permuted != slow[0]).mean() > 0.5
    assert min(np.corrcoef(own[1:], own[:-1])[0, 1] for own in permuted) > 0.65
    give(lab, *slow[:, :90], run=np.arange(90) // 30, block=np.arange(90) // 10)
    with pytest.raises(ValueError, match="changes slowly"):
        lab.check(permutations={"accuracy": 20})
    lab.check(permutations={"accuracy": 20}, blocks="block")


def test_in_a_cohort_each_person_is_a_block(lab):
    people = np.tile(np.arange(24), 2)
    give(lab, np.array(list("abab"))[people // 6], participant_id=[f"sub-{n:02}" for n in people])
    subject = lab.check(runs=None).subjects[0]
    np.testing.assert_array_equal(subject.block, people)
    np.testing.assert_array_equal(subject.fold[:24], subject.fold[24:])
    assert not lab.check(runs=None, blocks=False).subjects[0].has_blocks


def one_run(folder, gap=3.0, **settings):
    """A rapid run of 96 trials, whose events file is in no order."""
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"onset": gap * np.arange(96), "duration": 1, "label": rng.permutation(96) % 2})
    events.assign(fold=np.arange(96) % 4).sample(frac=1, random_state=0).to_csv(
        folder / "events.tsv", sep="\t", index=False
    )
    nib.Nifti1Image(rng.normal(100, size=(*SHAPE, int(48 * gap) + 10)), AFFINE).to_filename(folder / "bold.nii")
    nib.Nifti1Image(np.ones(SHAPE), AFFINE).to_filename(folder / "mask.nii")
    subject = {"id": "s", "images": "bold.nii", "events": "events.tsv", "mask": "mask.nii"}
    return Study({"target": "label", "model": MODEL, "glm": {"tr": 2}, "subjects": [subject]} | settings, folder)


def test_a_single_runs_trials_are_folded_with_their_neighbours(tmp_path):
    plan = one_run(tmp_path, permutations={"accuracy": 20}).check()
    (subject,) = plan.subjects
    assert n_stretches(subject.fold[np.argsort(subject.onsets)]) == len(plan.fold_names) == 10


def test_folds_may_part_trials_only_if_their_responses_do_not_overlap(tmp_path):
    with pytest.raises(ValueError, match="responses overlap"):
        one_run(tmp_path, folds="fold").check()
    assert len(one_run(tmp_path, gap=14, folds="fold").check().fold_names) == 4


def test_settings_for_a_shuffle_are_refused_where_there_is_none(lab):
    for key in ("n_folds", "seed"):
        with pytest.raises(ValueError, match=f"'{key}' cannot apply, since the folds come from the runs"):
            lab.check(**{key: 3})
        with pytest.raises(ValueError, match=f"'{key}' cannot apply, since the folds come from column 'run'"):
            lab.check(folds="run", **{key: 3})
    lab.check(seed=3, maps={"stability": True})
    with pytest.raises(ValueError, match="'seed' cannot apply"):
        one_run(lab.folder, seed=3).check()
