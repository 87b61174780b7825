"""Distances along a triangle mesh."""

from typing import Any

import numpy as np
from scipy import sparse

from soslasso.runtime.compiling import exact_kernel

from .members import MAX_MEMBERSHIPS, pointers

_PAIRS_PER_CALL = 2**20


def as_mesh(coordinates: Any, faces: Any) -> tuple[np.ndarray, np.ndarray]:
    """The vertices' places as floats and the triangles' corners as integers, checked."""
    points, corners = np.asarray(coordinates), np.asarray(faces)
    if points.dtype.kind not in "iuf" or points.ndim != 2 or points.shape[1] not in (2, 3):
        raise ValueError(f"A mesh needs 2 or 3 coordinates for each vertex, not an array of shape {points.shape}.")
    if not (np.abs(points) < 1e30).all():
        raise ValueError(f"Vertex {np.argwhere(~(np.abs(points) < 1e30))[0, 0]} of the mesh has no finite place.")
    if corners.dtype.kind not in "iuf" or corners.ndim != 2 or corners.shape[1] != 3 or not len(corners):
        raise ValueError(f"A mesh needs 3 vertices for each face, not an array of shape {corners.shape}.")
    return points.astype(float), as_vertices(corners, len(points), "faces")


def as_vertices(numbers: np.ndarray, n_vertices: int, name: str) -> np.ndarray:
    """Vertex numbers as integers, checked."""
    if len(wrong := numbers[~np.isin(numbers, np.arange(n_vertices))]):
        raise ValueError(f"{name} has vertex {wrong[0]}, but the mesh's are numbered from 0 to {n_vertices - 1}.")
    return numbers.astype(np.int64)


def vertex_areas(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """A third of each triangle that a vertex is a corner of."""
    doubled = np.linalg.norm(np.cross(*(points[faces[:, corner]] - points[faces[:, 0]] for corner in (1, 2))), axis=1)
    return np.bincount(faces.ravel(), np.repeat(doubled / 6, 3), len(points))


def _sides(faces: np.ndarray) -> np.ndarray:
    """A row for each side of each triangle: its lower end, its higher end, and the corner opposite."""
    turned = np.concatenate([np.roll(faces, turn, axis=1) for turn in range(3)])
    turned[:, :2].sort(axis=1)
    return turned[np.lexsort((turned[:, 1], turned[:, 0]))]


def _graph(ends: np.ndarray, lengths: np.ndarray, n_vertices: int) -> sparse.csr_array:
    """A symmetric graph, with the shortest of any edges that repeat."""
    order = np.argsort(np.tile(lengths, 2), kind="stable")
    starts, stops = np.concatenate([ends, ends[:, ::-1]])[order].T
    first = np.unique(starts * n_vertices + stops, return_index=True)[1]
    pairs = starts[first].astype(np.int32), stops[first].astype(np.int32)
    return sparse.csr_array((np.tile(lengths, 2)[order][first], pairs), shape=(n_vertices, n_vertices))


def edge_graph(faces: np.ndarray, n_vertices: int) -> sparse.csr_array:
    """1 between the vertices that share a side."""
    return _graph(_sides(faces)[:, :2], np.ones(faces.size), n_vertices)


def path_graph(points: np.ndarray, faces: np.ndarray) -> sparse.csr_array:
    """The lengths of the sides, and of the straight lines across each two triangles when they are laid flat.

    Along the sides alone, paths zigzag and come out up to 15% too long.
    """
    sides = _sides(faces)
    lengths = np.linalg.norm(points[sides[:, 1]] - points[sides[:, 0]], axis=1)
    shared = np.flatnonzero((sides[:-1, :2] == sides[1:, :2]).all(axis=1) & (lengths[:-1] > 0))
    tips = np.column_stack([sides[shared, 2], sides[shared + 1, 2]])
    start = points[sides[shared, 0]]
    direction = (points[sides[shared, 1]] - start) / lengths[shared, None]
    offsets = points[tips] - start[:, None]
    along = np.einsum("sta,sa->st", offsets, direction)
    heights = np.linalg.norm(offsets - along[..., None] * direction[:, None], axis=2)
    width = heights.sum(axis=1)
    crossing = (along * heights[:, ::-1]).sum(axis=1)  # where the line meets the shared side, times `width`
    inside = (crossing > 0) & (crossing < lengths[shared] * width)
    across = np.hypot(along[:, 0] - along[:, 1], width)
    return _graph(np.concatenate([sides[:, :2], tips[inside]]), np.concatenate([lengths, across[inside]]), len(points))


def discs(
    graph: sparse.csr_array, candidates: np.ndarray, radius: float, spacing: float = 0.0
) -> tuple[np.ndarray, sparse.csr_array]:
    """Centres, and for each a row of the distances to the vertices within `radius`, which include its own 0.

    Each candidate in turn becomes a centre, unless an earlier centre is nearer than `spacing`.
    """
    n_vertices = graph.shape[0]
    arrays = graph.indptr.astype(np.int64), graph.indices.astype(np.int64), graph.data
    candidates, sizes = candidates.astype(np.int64), np.zeros(len(candidates), np.int64)
    barred, members, distances, done = np.zeros(n_vertices, bool), [], [], 0
    while done < len(candidates):
        found, far = np.empty(n_vertices + _PAIRS_PER_CALL, np.int32), np.empty(n_vertices + _PAIRS_PER_CALL, "f4")
        done, count = _walk(*arrays, candidates, done, float(radius), float(spacing), barred, sizes, found, far)
        members.append(found[:count])
        distances.append(far[:count])
        if sizes.sum() > MAX_MEMBERSHIPS:
            raise ValueError(f"Discs of radius {radius:g} on this mesh hold over {MAX_MEMBERSHIPS:,} vertices in all.")
    rows = np.concatenate(distances), np.concatenate(members), pointers(sizes[sizes > 0]).astype(np.int32)
    return candidates[sizes > 0], sparse.csr_array(rows, shape=(np.count_nonzero(sizes), n_vertices))


@exact_kernel
def _walk(
    indptr: np.ndarray,
    neighbours: np.ndarray,
    lengths: np.ndarray,
    candidates: np.ndarray,
    first: int,
    radius: float,
    spacing: float,
    barred: np.ndarray,
    sizes: np.ndarray,
    found: np.ndarray,
    far: np.ndarray,
) -> tuple[int, int]:
    """Fill `found` and `far` with discs, from candidate `first` on. Return the next candidate, and the count."""
    n_vertices, count, reach = len(barred), 0, max(radius, spacing)
    best, waiting = np.full(n_vertices, np.inf), np.zeros(n_vertices, np.bool_)
    queue, reached = np.zeros(n_vertices, np.int64), np.zeros(n_vertices, np.int64)
    for number in range(first, len(candidates)):
        centre = candidates[number]
        if barred[centre]:
            continue
        if count + n_vertices > len(found):
            return number, count
        best[centre], queue[0], reached[0] = 0.0, centre, centre
        head, tail, n_reached = 0, 1, 1
        while head < tail:  # over so small a patch, going back to a vertex costs less than a heap
            vertex = queue[head % n_vertices]
            head, waiting[vertex] = head + 1, False
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                other, distance = neighbours[edge], best[vertex] + lengths[edge]
                if distance <= reach and distance < best[other]:
                    if best[other] == np.inf:
                        reached[n_reached] = other
                        n_reached += 1
                    best[other] = distance
                    if not waiting[other]:
                        queue[tail % n_vertices], waiting[other] = other, True
                        tail += 1
        for place in range(n_reached):
            vertex = reached[place]
            if best[vertex] < spacing:
                barred[vertex] = True
            if best[vertex] <= radius:
                found[count], far[count] = vertex, best[vertex]
                count, sizes[number] = count + 1, sizes[number] + 1
            best[vertex] = np.inf
    return len(candidates), count
