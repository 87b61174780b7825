from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.io import savemat

from soslasso.study.statistics.permutations import p_values
from tests.study.lab import draws


def test_labels_move_only_within_run_and_fold(lab):
    lab.set_column("fold", np.arange(48) % 3)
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
    assert len(seen) == 24 == round(np.exp(plan.work.permutations.log_orders(0)))
    assert stats.chisquare(list(seen.values())).pvalue > 0.01
    lab.check(permutations={"maps": 24})
    with pytest.raises(ValueError, match=r"too few distinct orders .* 25 permutations: 24"):
        lab.check(permutations={"accuracy": 25})


def test_a_subject_whose_labels_cannot_move_is_refused(lab):
    lab.samples["s2"]["run"] = np.arange(48)
    with pytest.raises(ValueError, match=r"Subject s2: .*s2\.tsv allows too few distinct orders"):
        lab.check(permutations={"maps": 20})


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
