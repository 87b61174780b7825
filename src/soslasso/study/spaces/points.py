"""Features on a line or in a plane, whose group maps are the columns of a table."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from soslasso.formats.tsv import write_table
from soslasso.report import new_figure
from soslasso.study.spaces.base import AXES
from soslasso.study.spaces.grid import GridSpace

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PointSpace(GridSpace):
    """One axis or two."""

    def write(self, folder: Path, maps: Mapping[str, np.ndarray], covered: np.ndarray) -> None:
        cells = np.flatnonzero(covered)
        places = dict(zip(AXES, self.places(cells).T, strict=False))
        write_table(folder / "group_maps.tsv", places | {name: values.flat[cells] for name, values in maps.items()})

    def draw_group(self, weight: np.ndarray, covered: np.ndarray, significant: np.ndarray) -> Figure:
        if self.n_axes == 2:
            return self._draw_views(weight, covered, significant, {"": 2}, AXES)
        x = self.places(np.arange(weight.size))[:, 0]
        figure = new_figure(8.5, 2.8)
        ax = figure.subplots()
        ax.plot(x, weight.ravel())
        ax.fill_between(x, weight.ravel(), where=significant.ravel(), color="tab:red", alpha=0.5)
        ax.set(xlabel="x", ylabel="weight")
        return figure
