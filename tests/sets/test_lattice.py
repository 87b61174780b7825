import itertools

import numpy as np
import pytest

from soslasso import Sets


def brute_force(points, diameter, overlap, shape):
    """Test every point against every lattice point. Returns the sets, their centres and the uncovered."""
    size, shared = (np.broadcast_to(value, points.shape[1]) for value in (diameter, overlap))
    axes = []
    for x, width, step in zip(points.T, size, size - shared, strict=True):
        axis = [np.floor(x.min())]
        while axis[-1] + step <= np.ceil(x.max()):
            axis.append(axis[-1] + step)
        if shape == "sphere" and axis[-1] + width / 2 < np.ceil(x.max()):
            axis.append(axis[-1] + step)
        axes.append(axis)
    sets, centres = [], []
    for backwards in itertools.product(*axes[::-1]):
        at = np.array(backwards[::-1])
        if shape == "sphere":
            inside = np.linalg.norm(points - at, axis=1) <= size.min() / 2
        else:
            inside = ((at <= points) & (points < at + size)).all(axis=1)
        if inside.any():
            sets.append(set(np.flatnonzero(inside)))
            centres.append(at if shape == "sphere" else at + size / 2)
    return sets, np.array(centres), set(range(len(points))).difference(*sets)


@pytest.mark.parametrize("shape", ["sphere", "cube"])
@pytest.mark.parametrize("n_axes", [1, 2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_matches_brute_force(shape, n_axes, seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-9, 8, (120, n_axes))
    points = points.round() if seed % 2 else points  # whole numbers fall on the sets' boundaries
    diameter = rng.choice([4.0, 5.0, 8.0], n_axes if seed > 3 else None)
    overlap = diameter * rng.choice([0, 0.25, 0.5, 0.625])
    expected, centres, uncovered = brute_force(points, diameter, overlap, shape)
    sets = Sets.from_coordinates([points[:50], points[50:]], diameter, overlap, shape)
    assert [set(members) - uncovered for members in sets] == expected
    assert sets.task_sizes == (50, 70)
    np.testing.assert_allclose(sets.centres, centres)
    for feature in uncovered:
        (home,) = [g for g, members in enumerate(sets) if feature in members]
        distances = np.linalg.norm(centres - points[feature], axis=1)
        assert distances[home] == pytest.approx(distances.min())


def test_lists_are_rows_and_arrays_are_tasks():
    line = np.arange(6.0)
    whole = Sets.from_coordinates(line, 3, 0, "cube")
    assert [members.tolist() for members in whole] == [[0, 1, 2], [3, 4, 5]]
    assert Sets.from_coordinates(line.tolist(), 3, 0, "cube") == whole
    assert Sets.from_coordinates([[x, 0] for x in line], 3, 0, "cube") == whole
    assert Sets.from_coordinates([np.array([x, 0]) for x in line], 3, 0, "cube") == whole
    assert Sets.from_coordinates([line, line], 3, 0, "cube").task_sizes == (6, 6)
    assert Sets.from_coordinates([[[0], [1]], [[5]]], 3, 0, "cube").task_sizes == (2, 1)


def test_features_are_kept_when_every_sphere_is_empty():
    sets = Sets.from_coordinates([[0.5, 0.5], [9.5, 9.5]], diameter=1)
    assert [members.tolist() for members in sets] == [[0], [1]]


def test_a_vast_lattice_costs_only_the_sets_in_use():
    assert len(Sets.from_coordinates([[0, 0, 0], [900, 900, 900]], diameter=1)) == 2


@pytest.mark.parametrize(
    ("coordinates", "arguments", "message"),
    [
        ([[0, 0, 0], [9999, 9999, 9999]], (1, 0), r"lattice of 1e\+12 sets"),
        ([-1e308, 1e308], (1, 0), "lattice of inf"),
        (np.linspace(0, 90, 3000).reshape(-1, 3), (18, 17.8), "Use less overlap"),
        ([np.zeros((2, 3)), np.array([[0, 0, 0], [1, np.nan, 1]])], (2, 1), r"coordinates\[1\].*row 1"),
        ([np.zeros((2, 3)), np.zeros((2, 2))], (2, 1), r"coordinates\[1\] has 2 axes"),
        (np.zeros((3, 50)), (2, 1), r"shape \(3, 50\)"),
        ([], (2, 1), r"shape \(0,\)"),
        (["a"], (2, 1), "array of numbers"),
        ([0, 1], (2, 2), "overlap < diameter"),
        ([0, 1], (2, -1), "0 <= overlap"),
        ([0, 1], (np.nan, 0), "diameter must be a finite"),
        (np.zeros((2, 3)), ([2, 2], 0), "3 of them"),
        ([0, 1], (2, 1, "ball"), "'ball'"),
    ],
)
def test_refusals(coordinates, arguments, message):
    with pytest.raises(ValueError, match=message):
        Sets.from_coordinates(coordinates, *arguments)


def test_jlp(shared):
    with np.load(shared / "data/fmri/jlp.npz") as data:
        xyz = [data[f"{subject}_xyz"] for subject in data["subjects"]]
    sets = Sets.from_coordinates(xyz, diameter=18, overlap=9)
    assert (len(sets), len(sets.indices)) == (2742, 135_020)
    for overlap, lost_by_the_toolbox in [(6, "402"), (0, "15,648")]:
        sparse = Sets.from_coordinates(xyz, diameter=18, overlap=overlap)
        assert len(np.unique(sparse.indices)) == 32_449
        assert sparse.summary().endswith(f"joined the nearest: {lost_by_the_toolbox}")
