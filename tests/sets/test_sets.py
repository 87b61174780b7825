import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from soslasso.sets import Sets, as_sets


def as_lists(sets):
    return [members.tolist() for members in sets]


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series, pd.Categorical, lambda x: np.array(x, str)])
def test_labels_match_brute_force(form):
    labels = np.random.default_rng(0).integers(0, 9, 60).tolist()
    expected = [[j for j, label in enumerate(labels) if label == value] for value in sorted(set(labels))]
    assert as_lists(Sets.from_labels(form(labels))) == expected


def test_equal_labels_join_across_tasks_and_types():
    sets = as_sets([np.array([2, 1]), [1.0, "1", (0, 1)], np.array(["1"])])
    assert as_lists(sets) == [[0], [1, 2], [3, 5], [4]]
    assert (sets.names, sets.task_sizes) == ((2, 1, "1", (0, 1)), (2, 3, 1))
    assert as_lists(as_sets([(0, 1), (0, 2), (0, 1)])) == [[0, 2], [1]]


@pytest.mark.parametrize(
    "labels",
    [
        [None, 7, None, 7],
        np.array([np.nan, 7, np.nan, 7]),
        [np.nan, "a", np.nan, "a"],
        pd.Series([pd.NA, 7, pd.NA, 7], dtype="Int64"),
        pd.Series([None, "a", None, "a"], dtype="category"),
        pd.to_datetime([None, "2020-01-01", None, "2020-01-01"]),
        np.ma.masked_equal([0, 7, 0, 7], 0),
    ],
)
def test_each_unlabelled_feature_stands_alone(labels):
    assert as_lists(Sets.from_labels(labels)) == [[1, 3], [0], [2]]


def test_lists_are_sorted_merged_and_completed():
    sets = Sets.from_lists([[2, 0, 2], {3, 2}, range(2, 4), np.array([1.0])], n_features=6)
    assert as_lists(sets) == [[0, 2], [2, 3], [2, 3], [1], [4], [5]]
    assert sets.sizes.tolist() == [2, 2, 2, 1, 1, 1]
    assert sets[-1].tolist() == [5]
    assert Sets.from_lists({"a": [0]}, 2).names == ("a", "feature 1")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sets.from_lists([[0], []], 3), "Set 1 is empty"),
        (lambda: Sets.from_lists({"a": [0], "b": [1, 3]}, 3), r"Set 1 \('b'\) has index 3 at position 1"),
        (lambda: Sets.from_lists([[-1]], 3), "index -1"),
        (lambda: Sets.from_lists([[0.5]], 3), "index 0.5"),
        (lambda: Sets.from_lists([[True, False]], 3), "flatnonzero"),
        (lambda: Sets.from_lists([0, 0, 1], 3), "from_labels"),
        (lambda: Sets.from_lists([range(10**12)], 3), "more indices"),
        (lambda: Sets.from_lists([[0]], 10**12), "n_features"),
        (lambda: Sets.from_lists([[0]], 1, names="ab"), "2 names for 1"),
        (lambda: Sets.from_labels([[1], []]), r"labels\[1\] is empty"),
        (lambda: Sets.from_labels(np.zeros((2, 2))), r"shape \(2, 2\)"),
        (lambda: Sets.from_labels([1, [2]]), "unhashable"),
        (lambda: Sets.from_labels("sets.gmt"), "not str"),
        (lambda: as_sets(None), "not NoneType"),
        (lambda: Sets([0, 2], [0, 5], 3), "do not describe"),
        (lambda: Sets([0, 2], [1, 1], 2), "do not describe"),
        (lambda: Sets([0, 0, 1], [0], 1), "do not describe"),
        (lambda: Sets([0, 1], [0], 2), "do not describe"),
    ],
)
def test_errors_name_the_place(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_immutable_also_after_pickling():
    original = as_sets([[1, 2], [2]])
    sets = pickle.loads(pickle.dumps(original))
    assert sets == original and hash(sets) == hash(original) and sets.task_sizes == (2, 1)
    assert sets != as_sets([1, 1, 2])
    with pytest.raises(ValueError, match="read-only"):
        sets[0][0] = 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        sets.n_features = 9


def test_summary():
    assert as_sets([["a", "a", "b"], ["a", None]]).summary().splitlines() == [
        "Sets: 3",
        "Features: 5",
        "Memberships: 5",
        "Features per set: 1 to 3 (median 1)",
        "Sets per feature: 1 (no overlap)",
        "Tasks per set: 1 to 2 (median 1), of 2",
        "Features given a set of their own: 1",
    ]


def test_importing_needs_only_numpy():
    code = "import sys, soslasso.sets; print({'scipy', 'numba', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
