"""Features with three coordinates, whose group maps are NIfTI images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from nibabel.affines import from_matvec

from soslasso.study.reading.images import as_image
from soslasso.study.schema import MapsSection
from soslasso.study.spaces.grid import GridSpace
from soslasso.study.subjects import Subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ALIGNED = 2  # NIfTI's code for a space that has no name
# The axis that each view looks along.
_VIEWS = {"From above": 2, "From behind": 1, "From the right": 0}
_DIRECTIONS = ("x (left to right)", "y (back to front)", "z (down to up)")


class VolumeSpace(GridSpace):
    """Axes that run right, anterior and superior."""

    def __init__(self, subjects: Sequence[Subject], maps: MapsSection) -> None:
        super().__init__(subjects, maps)
        codes = {subject.voxels.space if subject.voxels else _ALIGNED for subject in subjects}
        self._nifti_code = codes.pop() if len(codes) == 1 else _ALIGNED

    def write(self, folder: Path, maps: Mapping[str, np.ndarray], covered: np.ndarray) -> None:
        affine = from_matvec(self.spacing * np.eye(3), self.origin)
        for name, volume in maps.items():
            as_image(volume, affine, self._nifti_code).to_filename(folder / f"group_{name}.nii.gz")

    def draw_group(self, weight: np.ndarray, covered: np.ndarray, significant: np.ndarray) -> Figure:
        return self._draw_views(weight, covered, significant, _VIEWS, _DIRECTIONS)
