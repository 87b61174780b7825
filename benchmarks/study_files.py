"""Turning arrays into the files of a study."""

from pathlib import Path

import numpy as np
from nibabel.gifti import GiftiDataArray, GiftiImage

from soslasso import Study
from soslasso.formats.tsv import write_table


def matrix_study(folder: Path, subjects: dict[str, tuple], **settings) -> Study:
    """`subjects` maps each id to its matrix, its coordinates and the columns of its samples table."""
    for name, (X, xyz, samples) in subjects.items():
        np.save(folder / f"{name}_X.npy", X)
        if xyz is not None:
            np.save(folder / f"{name}_xyz.npy", xyz)
        write_table(folder / f"{name}.tsv", samples)
    files = {"matrix": "{subject}_X.npy", "coordinates": "{subject}_xyz.npy", "samples": "{subject}.tsv"}
    if xyz is None:
        del files["coordinates"]
    return Study({"target": "label", **settings, "subjects": [{"id": list(subjects), **files}]}, folder)


def folded_sheet(
    across: int = 24, along: int = 12, step: float = 3.0, gap: float = 2.0
) -> tuple[np.ndarray, np.ndarray]:
    """The points and faces of a sheet of `across` x `along` vertices, folded like a sulcus whose banks are `gap` apart.

    Vertex `i * along + j` faces vertex `(across - 1 - i) * along + j` on the other bank.
    """
    i, j = np.divmod(np.arange(across * along), along)
    from_fold = i - (across - 1) / 2
    points = np.column_stack([-30 + np.sign(from_fold) * gap / 2, step * j, step * np.abs(from_fold)])
    first = np.flatnonzero((i < across - 1) & (j < along - 1))[:, None]
    return points, np.vstack([first + np.array([0, along, 1]), first + np.array([1, along, along + 1])])


def write_mesh(file: Path, points: np.ndarray, faces: np.ndarray) -> None:
    arrays = [GiftiDataArray(points.astype("f4"), "pointset"), GiftiDataArray(faces.astype("i4"), "triangle")]
    GiftiImage(darrays=arrays).to_filename(file)


def write_gifti(file: Path, rows: np.ndarray) -> None:
    """An array for each row, as fMRIPrep and FreeSurfer write them."""
    GiftiImage(darrays=[GiftiDataArray(row.astype("f4"), "time series") for row in rows]).to_filename(file)


def mesh_study(folder: Path, mesh: tuple[np.ndarray, np.ndarray], subjects: dict[str, tuple], **settings) -> Study:
    """`subjects` maps each id to its matrix and the columns of its samples table.

    `mesh` is the left hemisphere, such as `folded_sheet()`, and the right is its mirror image. A matrix has a column
    for each vertex of the left, and may go on with those of the right.
    """
    points, faces = mesh
    write_mesh(folder / "left.surf.gii", points, faces)
    write_mesh(folder / "right.surf.gii", points * [-1, 1, 1], faces[:, ::-1])
    files = {"samples": "{subject}.tsv"}
    for name, (X, samples) in subjects.items():
        write_table(folder / f"{name}.tsv", samples)
        for side, rows in zip(("left", "right"), np.hsplit(X, X.shape[1] // len(points)), strict=False):
            write_gifti(folder / f"{name}_{side}.func.gii", rows)
            files[side] = f"{{subject}}_{side}.func.gii"
    meshes = {"left": "left.surf.gii", "right": "right.surf.gii"}
    return Study({"target": "label", "mesh": meshes, **settings, "subjects": [{"id": list(subjects), **files}]}, folder)
