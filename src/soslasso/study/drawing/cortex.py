"""The views of both hemispheres and the subcortex, laid out as a figure or as one small panel."""

import functools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import sparse

from soslasso.report import new_figure
from soslasso.study.drawing.colours import add_colour_bar, colour_scale
from soslasso.study.drawing.surfaces import View, VoxelView, surface_views

_SUBCORTEX = {"subcortex, from the right": 0, "subcortex, from behind": 1, "subcortex, from above": 2}
_PANEL_STEP = 3  # pixels


class CortexPictures:
    """Rows of three views, of maps with `n_cells` values."""

    def __init__(self, n_cells: int) -> None:
        self._n_cells = n_cells
        self._rows: list[list[View]] = []

    def add_hemisphere(
        self, name: str, side: str, points: np.ndarray, faces: np.ndarray, vertices: np.ndarray, cells: np.ndarray
    ) -> None:
        """A mesh, on which `vertices` are these `cells`."""
        same = sparse.csr_array((np.ones(len(cells), "f4"), (vertices, cells)), shape=(len(points), self._n_cells))
        self._rows.append([*surface_views(name, side, points, faces, same)])

    def add_voxels(self, cells: np.ndarray, places: np.ndarray, size: float) -> None:
        """Cells at these places, which are `size` mm apart."""
        voxels = np.rint((places - places.min(axis=0)) / size).astype(np.int64)
        self._rows.append([VoxelView(title, cells, voxels, along) for title, along in _SUBCORTEX.items()])

    def figure(self, values: np.ndarray, covered: np.ndarray, significant: np.ndarray, label: str) -> Figure:
        figure, scale = new_figure(8.8, 2.05 * len(self._rows)), colour_scale(values)
        figure.set_layout_engine("none")
        margins = {"left": 0.01, "right": 0.89, "bottom": 0.01, "top": 1 - 0.12 / len(self._rows)}
        grid = figure.subplots(
            len(self._rows), 3, squeeze=False, gridspec_kw=margins | {"wspace": 0.02, "hspace": 0.14}
        )
        for ax, view in zip(grid.flat, (view for row in self._rows for view in row), strict=True):
            ax.imshow(view.paint(values, covered, scale), origin="lower")
            if (outline := view.seen(significant)).max() > 0.5:
                ax.contour(outline, [0.5], colors="black", linewidths=0.9)
            ax.set_title(view.title, fontsize=9, pad=2)
            ax.set_axis_off()
        add_colour_bar(figure.add_axes((0.905, 0.25, 0.016, 0.5)), scale, label)
        return figure

    @functools.cached_property
    def _small(self) -> list[tuple[View, tuple[float, float]]]:
        """Views with their centres: a column for each hemisphere, and the subcortex below."""
        placed: list[tuple[View, tuple[float, float]]] = []
        for column, row in enumerate(self._rows):
            for number, view in enumerate(row):
                if isinstance(view, VoxelView):
                    placed.append((view, (2 / 3 * number - 1 / 6, -2.05)))
                else:
                    placed.append((view.smaller(_PANEL_STEP), (column, -0.69 * number)))
        return placed

    def panel(self, ax: Axes, values: np.ndarray, covered: np.ndarray) -> None:
        scale = colour_scale(values, signed=True)
        for view, (x, y) in self._small:
            picture = view.paint(values, covered, scale)
            half = (
                np.array(picture.shape[1::-1]) / max(picture.shape[:2]) * (0.32 if isinstance(view, VoxelView) else 0.5)
            )
            ax.imshow(picture, origin="lower", extent=(x - half[0], x + half[0], y - half[1], y + half[1]))
        ax.set(xlim=(-0.5, 1.5), ylim=(min(y for _, (_, y) in self._small) - 0.35, 0.35))
