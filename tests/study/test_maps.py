from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from soslasso.study.schema import MapsSection
from soslasso.study.spaces import find_space
from soslasso.study.statistics.maps import add_subjects, group_maps


def space_around(xyz, **maps):
    subjects = [SimpleNamespace(id="s", xyz=own, xyz_file=None, mask=None) for own in xyz]
    return find_space(subjects, MapsSection(**maps), "maps")


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_smoothing_is_a_gaussian_of_the_given_width_at_the_exact_place(n_axes):
    rng = np.random.default_rng(0)
    xyz, values = rng.uniform(-20, 20, (7, n_axes)), rng.standard_normal(7)
    grid = space_around([xyz, xyz * 2, -xyz * 2], fwhm=9)
    distances = np.linalg.norm(grid.places(np.arange(np.prod(grid.shape)))[:, None] - xyz, axis=2)
    kernels = 0.5 ** ((distances / 4.5) ** 2)
    smooth, near = grid.smooth(0, values)
    np.testing.assert_allclose(smooth.ravel(), kernels / kernels.sum(axis=0) @ values, atol=1e-5)
    np.testing.assert_array_equal(near.ravel(), distances.min(axis=1) <= 4.5)


def test_without_smoothing_a_weight_goes_to_its_nearest_cell():
    xyz = np.array([[0.9, 4.2], [7.0, -1.0]])
    grid = space_around([xyz], fwhm=0, voxel_size=2)
    smooth, _ = grid.smooth(0, np.array([2.0, 0.0]))
    assert grid.places(np.flatnonzero(smooth)).tolist() == [[0, 4]]
    assert smooth.sum() == 2


def test_each_subject_counts_once_whatever_its_scale():
    xyz = [np.array([[0.0], [30.0]])] * 3
    grid = space_around(xyz)
    total, _ = add_subjects(grid, [np.array([1e6, -3e6]), np.array([1e-6, 0]), np.zeros(2)])
    left = grid.places(np.arange(total.size))[:, 0] < 15
    np.testing.assert_allclose([total.ravel()[left].sum(), total.sum()], [1.25, 2], atol=1e-3)


def test_clusters_signs_and_the_count_test():
    xyz = [np.array([[-30.0, 6, 0], [30, -9, 3], [0, 60, 0]])] * 4
    weights = [np.array([2.0, 1, 0]), np.array([2.0, -1, 0]), np.array([2.0, -1, 0]), np.array([2, -1, 0.01])]
    grid = space_around(xyz)
    peak = add_subjects(grid, weights)[0].max()
    null = np.r_[np.full(38, 0.1 * peak), 0.7 * peak]
    maps = group_maps(grid, weights, null, np.full(grid.shape, 15), 0.05, lambda clusters: np.array([0, 4, 3]))
    columns = ["x", "y", "z", "p_corrected", "subjects", "sign_agreement"]
    assert maps.clusters[columns].to_numpy().tolist() == [
        [-30, 6, 0, 1 / 40, 4, 1],
        [30, -9, 3, 2 / 40, 3, -0.5],
    ]
    assert maps.clusters.size_mm3.sum() == 27 * np.count_nonzero(maps.volumes["weight"] > 0.1 * peak)
    lone = tuple(((xyz[0][2] - grid.origin) / 3).astype(int))
    assert maps.volumes["count_p_approximate"][lone] == pytest.approx(1 - (1 - 16 / 158) ** 4)
    p, q = (maps.volumes[f"count_{kind}_approximate"] for kind in "pq")
    assert p.min() == pytest.approx(stats.binom.pmf(4, 4, 16 / 158))
    assert q.min() == pytest.approx(p.min() * 3 / 2)
