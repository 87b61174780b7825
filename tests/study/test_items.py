"""Subjects who saw the same items."""

import numpy as np
import pandas as pd
import pytest

from tests.study.lab import XYZ, draws

LABELS = np.random.default_rng(0).permuted(np.tile([0, 1], (4, 6)), axis=1).ravel()
TABLE = pd.DataFrame({"label": LABELS, "run": np.arange(48) // 12, "item": [f"pic{n}" for n in range(48)]})


def give(lab, *tables):
    rng = np.random.default_rng(0)
    lab.samples = {f"s{index}": table for index, table in enumerate(tables)}
    lab.X = {name: rng.standard_normal((len(table), len(XYZ))) for name, table in lab.samples.items()}


def in_other_runs(table, rng):
    """The same items, dealt afresh to runs that are balanced in the target."""
    table = table.sample(frac=1, random_state=rng).sort_values("label", kind="stable")
    runs = rng.permuted(np.tile(range(4), (len(table) // 4, 1)), axis=1).ravel()
    return table.assign(run=runs).sample(frac=1, random_state=rng).sort_values("run", kind="stable")


def labels_by_item(lab, plan, count=20):
    """For each item, the labels that its rows get in all the subjects: a column for each permutation."""
    items = [lab.samples[subject.id].item.to_numpy()[subject.rows] for subject in plan.subjects]
    permuted = np.hstack([draws(plan, count, subject) for subject in range(len(items))])
    return pd.DataFrame(permuted.T).groupby(np.char.lower(np.concatenate(items).astype(str)))


def assert_shared(lab, plan):
    by_item = labels_by_item(lab, plan)
    assert (by_item.nunique() == 1).all(axis=None)
    assert len(by_item.first().T.drop_duplicates()) == 20
    assert not plan.scheme.items_fixed


def assert_runs_keep_their_labels(plan, subject):
    runs = plan.subjects[subject].runs
    totals = pd.DataFrame(draws(plan, 20, subject).T).groupby(runs).sum()
    assert totals.eq(pd.Series(plan.work.y[subject]).groupby(runs).sum(), axis=0).all(axis=None)


@pytest.mark.parametrize("key", ["items", "average"])
def test_an_item_gets_one_label_whatever_the_order_of_the_trials_and_runs(lab, key):
    shuffled = TABLE.sample(frac=1, random_state=1).assign(run=lambda table: 3 - table.run)
    give(lab, TABLE, shuffled.assign(item=shuffled.item.str.upper()), TABLE.drop([3, 17, 40]), TABLE[12:])
    plan = lab.check(**{key: "item"})
    assert_shared(lab, plan)
    assert_runs_keep_their_labels(plan, 1)


def test_an_item_gets_one_label_though_subjects_met_it_in_other_runs(lab):
    rng = np.random.default_rng(0)
    give(lab, *(in_other_runs(TABLE, rng)[cut:] for cut in range(4)))
    assert_shared(lab, lab.check(items="item"))


def test_an_item_that_comes_in_every_run_keeps_one_label(lab):
    give(lab, pd.concat([TABLE[:12].sample(frac=1, random_state=run).assign(run=run) for run in range(4)]))
    plan = lab.check(items="item", permutations={"maps": 20})
    assert (labels_by_item(lab, plan).nunique() == 1).all(axis=None)
    assert_runs_keep_their_labels(plan, 0)
    folds = lab.check(items="item", runs=None).subjects[0].fold
    assert (pd.Series(folds).groupby(lab.samples["s0"].item.to_numpy()).nunique() == 1).all()


def test_each_subjects_own_ratings_move_by_the_same_permutation(lab):
    rated = TABLE.assign(label=np.random.default_rng(0).permutation(48))
    give(lab, rated, rated.assign(label=rated.label + 100)[::-1], rated.assign(label=rated.label + 200).drop([5]))
    plan = lab.check(items="item")
    first, second, third = (draws(plan, 20, subject) for subject in range(3))
    np.testing.assert_array_equal(second[:, ::-1], first + 100)
    assert (third != np.delete(first, 5, axis=1) + 200).sum(axis=1).max() == 1
    assert_runs_keep_their_labels(plan, 2)


def test_identical_designs_need_no_column_though_rows_and_runs_are_missing(lab):
    # The row that is deleted has no twin beside it, so its place is certain.
    alone = next(row for row in range(1, 11) if LABELS[row - 1] != LABELS[row] != LABELS[row + 1])
    give(lab, TABLE.drop([alone]), TABLE, TABLE, TABLE[TABLE.run != 1])
    lab.X["s1"][[2, 30]], lab.X["s2"][[9]] = np.nan, np.nan
    assert_shared(lab, lab.check())
    plan = lab.check(items=False)
    assert plan.scheme.items_fixed
    assert (labels_by_item(lab, plan).nunique() > 1).any(axis=None)


def test_identical_runs_are_found_under_other_numbers(lab):
    without_one = TABLE[TABLE.run != 1].assign(run=np.arange(36) // 12)
    give(lab, TABLE, without_one, TABLE.assign(run=3 - TABLE.run).sort_values("run", kind="stable"))
    assert_shared(lab, lab.check())


def test_identical_block_designs_share_whole_blocks(lab):
    table = TABLE.assign(label=np.repeat(list("ababbabaababbaba"), 3), item=(np.arange(48) // 3).astype(str))
    give(lab, table, table)
    assert_shared(lab, lab.check())


def test_where_nothing_tells_the_items_the_results_say_that_they_are_fixed(lab):
    result = lab.run(out=lab.folder / "out", permutations={"maps": 20})
    assert result.summary["items"]["fixed"]
    assert any("treat the items as fixed" in note for note in result.summary["notes"])
    assert "treat the items as fixed" in (lab.folder / "out/report.html").read_text(encoding="utf-8")
    give(lab, TABLE, TABLE, TABLE[::-1])
    assert "does not cover all the subjects" in str(lab.check())


def test_items_that_cannot_trade_labels_are_refused(lab):
    give(lab, TABLE.assign(item=LABELS), TABLE.assign(item=LABELS)[::-1])
    with pytest.raises(ValueError, match=r"too few distinct orders\. Set items = false"):
        lab.check(items="item", permutations={"maps": 20})
    # Each run is nearly all of one class.
    rng = np.random.default_rng(0)
    runs = np.r_[np.repeat([0, 1], 11), 2, 3, np.repeat([2, 3], 11), 0, 1]
    give(lab, *(TABLE.sample(frac=1, random_state=rng).sort_values("label").assign(run=runs) for _ in range(4)))
    with pytest.raises(ValueError, match="tie between the labels and the runs"):
        lab.check(items="item", blocks=False, permutations={"maps": 20})


def test_a_rare_class_stays_in_three_folds(lab):
    rng = np.random.default_rng(0)
    rare = TABLE.assign(label=np.arange(48) < 4)
    give(lab, in_other_runs(rare, rng), in_other_runs(rare, rng))
    plan = lab.check(items="item", blocks=False)
    assert min(len(set(plan.subjects[1].fold[own == 1])) for own in draws(plan, 50, 1)) == 3


def test_the_map_test_holds_its_level_only_if_subjects_share_permutations(lab):
    """The labels are coin flips, but the same for everyone, and so is the items' likeness."""
    rejected = {"item": 0, False: 0}
    for seed in range(30):
        rng = np.random.default_rng(seed)
        table = TABLE.assign(label=rng.permutation(LABELS))
        give(lab, *(in_other_runs(table, rng) for _ in range(6)))
        likeness = rng.standard_normal((48, len(XYZ)))
        for name, own in lab.samples.items():
            lab.X[name] += 2 * likeness[own.index]
        for items in rejected:
            settings = {"model": {"penalty": "lasso", "alphas": 0.1}, "maps": {"fwhm": 0}, "blocks": False}
            result = lab.run(items=items, permutations={"maps": 19, "seed": seed}, **settings)
            rejected[items] += result.summary["contrasts"]["1"]["map_p_value"] <= 0.05
    assert rejected["item"] <= 4
    assert rejected[False] >= 15


@pytest.mark.parametrize("column", ["stim_file", "identifier"])
def test_a_bids_column_of_stimuli_names_the_items(lab, column):
    table = TABLE.assign(**{column: TABLE.item})
    give(lab, table, table.sample(frac=1, random_state=0))
    assert_shared(lab, lab.check())
    # With one picture for each class, nothing can be said of other pictures.
    lab.set_column(column, pd.Series(LABELS))
    assert "too few distinct orders, so the permutation tests treat the items as fixed" in str(lab.check())


def test_numbers_that_are_spread_evenly_over_the_runs_do_not_beat_their_permutations_for_that(lab):
    rng = np.random.default_rng(0)
    rated = TABLE.assign(label=rng.standard_normal(48))
    give(lab, *(in_other_runs(rated, rng) for _ in range(4)))
    empty = {"penalty": "lasso", "alphas": 100}
    assert lab.run(items="item", model=empty, permutations={"accuracy": 19}).summary["p_value"] == 1
