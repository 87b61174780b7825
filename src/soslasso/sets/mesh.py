"""Overlapping discs, laid along a triangle mesh."""

import numbers
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from .geodesics import as_mesh, as_vertices, discs, path_graph
from .members import MAX_MEMBERSHIPS, Members, is_nested, uncovered


def _features(vertices: Any, n_vertices: int) -> list[np.ndarray]:
    """For each task, the vertex of each feature."""
    if vertices is None:
        return [np.arange(n_vertices)]
    tasks = [np.asarray(task) for task in (vertices if is_nested(vertices) else [vertices])]
    if any(task.ndim != 1 or not len(task) or task.dtype.kind not in "iuf" for task in tasks):
        raise ValueError("vertices must give each feature's vertex by its number. For a mask use np.flatnonzero(mask).")
    return [as_vertices(task, n_vertices, "vertices") for task in tasks]


def mesh_sets(
    coordinates: Any, faces: Any, diameter: Any, overlap: Any, vertices: Any
) -> tuple[Members, list[int], np.ndarray, int]:
    """Return the sets, the tasks' sizes, the centres' places, and how many features had to join the nearest."""
    points, faces = as_mesh(coordinates, faces)
    if not (isinstance(diameter, numbers.Real) and isinstance(overlap, numbers.Real)):
        raise ValueError(f"On a mesh, diameter and overlap are one number each, not {diameter!r} and {overlap!r}.")
    width, shared = float(diameter), float(overlap)
    if not 0 <= shared < width < np.inf:
        raise ValueError(f"Sets need 0 <= overlap < diameter, but overlap={overlap!r} and diameter={diameter!r}.")
    tasks = _features(vertices, len(points))
    places, graph = np.concatenate(tasks), path_graph(points, faces)
    centres, distances = discs(graph, np.unique(places), width / 2, width - shared)
    owners, members = distances.tocoo().coords
    strays = np.intersect1d(uncovered(members, len(points)), places)
    if len(strays):
        nearest = dijkstra(graph, indices=centres, min_only=True, return_predecessors=True)[2]
        owners, members = np.append(owners, np.searchsorted(centres, nearest[strays])), np.append(members, strays)
    n_features_at = np.bincount(places, minlength=len(points))
    if (count := n_features_at[members].sum()) > MAX_MEMBERSHIPS:
        raise ValueError(f"The sets have {count:,} memberships; the limit is {MAX_MEMBERSHIPS:,}.")
    in_set = sparse.csr_array((np.ones(len(owners), bool), (owners, members)), shape=distances.shape)
    at_vertex = sparse.eye_array(len(points), dtype=bool, format="csc")[:, places]
    table = (in_set @ at_vertex).tocsr().sorted_indices()
    sizes = [len(task) for task in tasks]
    return (table.indptr, table.indices), sizes, points[centres], int(n_features_at[strays].sum())
