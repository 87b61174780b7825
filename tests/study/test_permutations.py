import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.io import savemat
from scipy.signal import lfilter

from soslasso.study.statistics.blocks import _excess_repeats, find_blocks
from soslasso.study.statistics.permutations import p_values

BLOCKED = np.repeat(list("ababaabbbabaabba"), 3)


def set_column(lab, name, values):
    for samples in lab.samples.values():
        samples[name] = values


def draws(plan, count):
    return np.array([plan.work.labels(number)[0] for number in range(count)])


def test_labels_move_only_within_run_and_fold(lab):
    set_column(lab, "fold", np.arange(48) % 3)
    plan = lab.check(folds="fold")
    cells, y = [lab.samples["s1"].run, lab.samples["s1"].fold], plan.work.y[0]
    permuted = draws(plan, 30)
    for labels in permuted:
        pd.testing.assert_series_equal(pd.Series(labels).groupby(cells).sum(), pd.Series(y).groupby(cells).sum())
    assert len(np.unique(permuted, axis=0)) == 30


def test_every_order_is_as_likely_and_they_are_counted_rightly(lab):
    lab.X = {"s1": lab.X["s1"][:8]}
    lab.samples["s1"] = pd.DataFrame({"label": list("abbaabba"), "run": [1, 1, 1, 1, 2, 2, 3, 3]})
    plan = lab.check()
    seen = Counter(map(tuple, draws(plan, 1200)))
    assert len(seen) == 24 == round(np.exp(plan.work.permutations.exchanges[0].log_orders(plan.work.y[0])))
    assert stats.chisquare(list(seen.values())).pvalue > 0.01
    lab.check(permutations={"maps": 24})
    with pytest.raises(ValueError, match=r"too few distinct orders .* 25 permutations: 24"):
        lab.check(permutations={"accuracy": 25})


def test_a_subject_whose_labels_cannot_move_is_refused(lab):
    lab.samples["s2"]["run"] = np.arange(48)
    with pytest.raises(ValueError, match=r"Subject s2: .*s2\.tsv allows too few distinct orders"):
        lab.check(permutations={"maps": 20})


@pytest.mark.parametrize("named", [None, np.arange(48) // 3, np.arange(48) // 3 % 4])
def test_blocks_move_whole_whether_or_not_they_are_named(lab, named):
    set_column(lab, "label", BLOCKED)
    set_column(lab, "block", named)
    permuted = draws(lab.check(blocks=None if named is None else "block"), 60).reshape(60, 16, 3)
    assert not np.ptp(permuted, axis=2).any()
    assert len(np.unique(permuted[:, 4:8, 0], axis=0)) == 6  # two blocks of a that meet are still two


def test_blocks_stay_whole_in_seeded_folds(lab):
    set_column(lab, "label", BLOCKED)
    assert not np.ptp(lab.check(runs=None).subjects[0].fold.reshape(16, 3), axis=1).any()


def test_a_block_of_mixed_labels_hands_over_its_sequence(lab):
    set_column(lab, "block", np.arange(48) // 4)
    plan = lab.check(blocks="block")
    real, permuted = plan.work.y[0].reshape(12, 4), draws(plan, 1).reshape(12, 4)
    assert sorted(real.tolist()) == sorted(permuted.tolist())
    assert (real != permuted).any()


def test_folds_may_not_split_blocks_that_share_noise(lab):
    set_column(lab, "label", BLOCKED)
    set_column(lab, "block", np.arange(48) // 3)
    set_column(lab, "fold", np.arange(48) % 3)
    assert len(set(lab.check(folds="fold").subjects[0].block)) == 48
    with pytest.raises(ValueError, match="a block must stay in one"):
        lab.check(folds="fold", blocks="block")
    lab.X["s2"] = signal.lfilter([1], [1, -0.4], lab.X["s2"], axis=0)
    with pytest.raises(ValueError, match=r"Subject s2: .*the folds split them"):
        lab.check(folds="fold")
    assert len(set(lab.check(folds="fold", blocks=False).subjects[1].block)) == 48


def test_blocks_of_uneven_length_are_found_and_shuffled_or_sorted_trials_are_not():
    rng, runs, kept = np.random.default_rng(0), np.zeros(60), np.ones(60, bool)
    lengths = [7, 8, 6, 9, 7, 8, 9, 6]
    found = find_blocks(np.repeat(list("abababab"), lengths), runs, kept)
    np.testing.assert_array_equal(found, np.repeat(range(8), lengths))
    assert find_blocks(np.repeat([0, 1, 0], 20), runs, kept) is None
    assert all(find_blocks(rng.permutation(60) % 2, runs, kept) is None for _ in range(200))


@pytest.mark.parametrize("trial", [["x", "press"], ["x", "x", "press"]])
def test_rows_between_trials_do_not_cut_a_block(trial):
    labels = np.array([row.replace("x", label) for label in "abababab" for row in trial * 6])
    found = find_blocks(labels, np.zeros(len(labels)), labels != "press")
    np.testing.assert_array_equal(found, np.repeat(range(8), 6 * trial.count("x")))


def test_a_slowly_changing_number_is_tested_on_stretches_of_time(lab):
    rng = np.random.default_rng(0)
    for name in lab.X:
        lab.X[name] = lfilter([1], [1, -0.8], rng.standard_normal((200, 60)), axis=0)
        slow = lfilter([1], [1, -0.9], rng.standard_normal(200))
        lab.samples[name] = pd.DataFrame({"label": slow, "fold": np.arange(200) % 4})
    np.testing.assert_array_equal(lab.check(runs=None).subjects[0].fold, np.arange(200) * 3 // 200)
    assert lab.run(runs=None).summary["test_score"] < 0.1
    with pytest.raises(ValueError, match="folds part rows from their neighbours"):
        lab.check(runs=None, folds="fold")


def test_the_runs_statistic_has_mean_0_and_variance_1_over_all_orders():
    scores = [_excess_repeats(np.array(order), np.zeros(7)) for order in set(itertools.permutations("aaabbcc"))]
    np.testing.assert_allclose([np.mean(scores), np.var(scores)], [0, 1], atol=1e-12)


def test_a_slowly_changing_number_needs_named_blocks(lab):
    set_column(lab, "label", np.sin(np.arange(48) / 2.2))
    set_column(lab, "block", np.arange(48) // 4)
    with pytest.raises(ValueError, match="changes slowly"):
        lab.check(permutations={"accuracy": 20})
    lab.check(permutations={"accuracy": 20}, blocks="block")


def test_a_files_orders_are_used_as_given_within_runs_and_never_across_them(lab):
    rng = np.random.default_rng(0)
    within = rng.permuted(np.tile(np.arange(48).reshape(4, 12), (20, 1, 1)), axis=2).reshape(20, 48)
    free = rng.permuted(np.tile(np.arange(48), (20, 1)), axis=1)
    records = np.array([(2, free.T + 1), (1, within.T + 1)], [("subject", object), ("permutation_index", object)])
    savemat(lab.folder / "orders.mat", {"PERMUTATION_INDEX": records})
    lab.X["s1"][5] = np.nan
    plan, keep = lab.check(permutations={"maps": 20, "file": "orders.mat"}), np.arange(48) != 5
    y = (lab.samples["s1"].label == "house").to_numpy()
    for number, order in enumerate(within):
        first, second = plan.work.labels(number)
        np.testing.assert_array_equal(first, y[order[keep[order]]])
        np.testing.assert_array_equal(second, plan.work.y[1][sorted(free[number], key=lambda row: row // 12)])
    with pytest.raises(ValueError, match=r"Subject s1: .*holds 20 permutations, fewer than the 21"):
        lab.check(permutations={"maps": 21, "file": "orders.mat"})


def test_p_values_count_the_real_labels_and_ties():
    null = np.array([0.1 + 0.2, 0.5, 0.0, 0.2])
    np.testing.assert_allclose(p_values(np.array([0.6, 0.3 + 1e-15, 0.0]), null), [1 / 5, 3 / 5, 1])
    assert p_values(0.0, np.zeros(9)) == 1


def test_the_first_permutation_owes_nothing_to_the_shuffle_that_dealt_the_folds(lab):
    """Were both drawn from one stream, its labels would nearly alternate within each fold."""
    repeats = []
    for seed in range(20):
        work = lab.check(runs=None, blocks=False, n_folds=3, seed=seed, permutations={"seed": seed}).work
        labels, folds = work.labels(0)[0], work.folds[0]
        repeats += [np.count_nonzero(np.diff(labels[folds == fold]) == 0) for fold in range(3)]
    assert np.mean(repeats) == pytest.approx(7, abs=0.8)  # 8 of each class in random order; the error is 0.25
