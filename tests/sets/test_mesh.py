import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist, pdist

from benchmarks.study_files import folded_sheet
from soslasso import Sets
from soslasso.sets import geodesics

POINTS, FACES = folded_sheet()
# The same sheet laid flat, where a straight line is the distance along it. Only the fold's own strip is 2 mm wide.
FLAT = np.column_stack([np.sign(POINTS[:, 0] + 30) * (POINTS[:, 2] - 0.5), POINTS[:, 1]])


def test_distances_on_a_sphere_are_great_circles(monkeypatch):
    monkeypatch.setattr(geodesics, "_PAIRS_PER_CALL", 5000)
    heights, turns = np.linspace(-0.999, 0.999, 1000), np.pi * (3 - 5**0.5) * np.arange(1000)
    points = np.column_stack(
        [np.sqrt(1 - heights**2) * np.cos(turns), np.sqrt(1 - heights**2) * np.sin(turns), heights]
    )
    graph = geodesics.path_graph(points, ConvexHull(points).simplices)
    found = geodesics.discs(graph, np.arange(1000), 0.6)[1].toarray()
    np.testing.assert_allclose(found, np.nan_to_num(dijkstra(graph, limit=0.6), posinf=0), atol=1e-6)
    ratios = found[found > 0] / np.arccos((points @ points.T)[found > 0])
    assert ratios.min() > 0.995 and ratios.mean() < 1.02


def test_a_set_follows_the_sheet_and_does_not_jump_its_fold():
    sets = Sets.from_mesh(POINTS, FACES, 18, 9)
    centres = cdist(sets.centres, POINTS).argmin(axis=1)
    for members, distances in zip(sets, cdist(FLAT[centres], FLAT), strict=True):
        assert set(np.flatnonzero(distances < 8)) <= set(members) <= set(np.flatnonzero(distances <= 9.001))
    assert pdist(FLAT[centres]).min() > 8
    assert max(pdist(FLAT[members]).max() for members in Sets.from_coordinates(POINTS, 18, 9)) > 60


def test_tasks_share_the_sets_of_their_vertices():
    whole, vertices = Sets.from_mesh(POINTS, FACES, 18, 9), [np.arange(288)[::-1], np.arange(5, 288, 7)]
    sets = Sets.from_mesh(POINTS, FACES, 18, 9, vertices=vertices)
    assert sets.task_sizes == (288, 41)
    for members, expected in zip(sets, whole, strict=True):
        np.testing.assert_array_equal(members, np.flatnonzero(np.isin(np.concatenate(vertices), expected)))


def test_features_between_sets_join_one_on_their_own_piece():
    points, faces = np.vstack([POINTS, POINTS + 0.1, POINTS[:1]]), np.vstack([FACES, FACES + 288])
    sets = Sets.from_mesh(points, faces, 12)
    assert all(len(set(members // 288)) == 1 for members in sets)
    assert sets[-1].tolist() == [576] and "joined the nearest" in sets.summary()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"faces": FACES + 1}, "faces has vertex 288"),
        ({"faces": FACES.T}, "3 vertices for each face"),
        ({"coordinates": POINTS * [1, np.nan, 1]}, "Vertex 0"),
        ({"vertices": [-1]}, "vertices has vertex -1"),
        ({"vertices": np.ones(288, bool)}, "flatnonzero"),
        ({"overlap": 18}, "overlap < diameter"),
        ({"diameter": [18, 18, 9]}, "one number each"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        Sets.from_mesh(**{"coordinates": POINTS, "faces": FACES, "diameter": 18} | change)
