"""One subject's maps, which go back where its features came from and need no shared space."""

from pathlib import Path

import numpy as np

from soslasso.formats.tsv import write_table
from soslasso.study.spaces.base import AXES
from soslasso.study.subjects import Subject


def write_subject_map(folder: Path, subject: Subject, name: str, column: str, values: np.ndarray) -> None:
    """Save a value for each feature: as an image on the subject's own grid, or as the `column` of a table."""
    if subject.voxels:
        subject.voxels.image(values).to_filename(folder / f"{subject.id}_{name}.nii.gz")
        return
    places = {} if subject.xyz is None else dict(zip(AXES, subject.xyz.T, strict=False))
    write_table(folder / f"{subject.id}_{name}.tsv", {"feature": subject.columns, **places, column: values})
