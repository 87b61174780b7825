"""What the rest of a study asks of the space that its subjects share."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from soslasso.sets import Sets
from soslasso.study.schema import Size

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AXES = ("x", "y", "z")
SIGMAS_PER_FWHM = 1 / math.sqrt(8 * math.log(2))


class NoSharedSpace(ValueError):
    """The subjects' features cannot be placed among each other."""


class Space(Protocol):
    """The places of every subject's features, and the cells that group maps are made of.

    A map is an array of `shape`, and a cell is a flat index into it. Subjects are given by their number.
    A space holds no data, and is sent to workers.
    """

    shape: tuple[int, ...]
    panel_height: float  # in inches, of what `draw_subject` draws

    def check_overlap(self, reach: float) -> None:
        """Raise NoSharedSpace unless chains of features, each within `reach` mm of the next, tie all subjects."""

    def sets(self, shape: str, diameter: Size, overlap: Size) -> Sets:
        """Sets of neighbouring features, across all the subjects."""

    def smooth(self, subject: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A map of one value for each feature, which keeps their sum; and which cells are near a nonzero one."""

    def describe_smoothing(self) -> str:
        """What `smooth` does, in words that follow "were" in a methods paragraph."""

    def clusters(self, chosen: np.ndarray) -> np.ndarray:
        """A map that numbers the connected groups of chosen cells from 1, and is 0 elsewhere."""

    def describe_clusters(self, clusters: np.ndarray, peaks: np.ndarray) -> dict[str, np.ndarray]:
        """Columns that say where each peak cell is, and how large its cluster is, and with an atlas its region."""

    def write(self, folder: Path, maps: Mapping[str, np.ndarray], covered: np.ndarray) -> None:
        """Save the group's maps, by name. `covered` marks the cells that are near any data."""

    def draw_group(self, values: np.ndarray, covered: np.ndarray, significant: np.ndarray, label: str) -> Figure:
        """A map of values from 0 up, with the significant cells marked. `label` goes on its colour bar."""

    def draw_subject(self, ax: Axes, weight: np.ndarray, covered: np.ndarray) -> None:
        """A map of signed values, as one small panel."""
