"""Features on a line, in a plane or in a volume: straight distances, and a regular grid of cells."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial import KDTree

from soslasso.formats.tsv import write_table
from soslasso.report import new_figure
from soslasso.sets import Sets
from soslasso.study.drawing import strongest
from soslasso.study.reading.images import Mask, as_image
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import MapsSection, Size
from soslasso.study.spaces.anatomy import find_anatomy
from soslasso.study.spaces.base import AXES, SIGMAS_PER_FWHM, NoSharedSpace, Space
from soslasso.study.spaces.regions import Regions
from soslasso.study.spaces.spreading import Spreader

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_MAP_CELLS = 20_000_000  # a head at 0.7 mm
_CELLS_PER_FWHM = 3
_UNSMOOTHED_SPACING = 3.0
_POINTS_SAMPLED = 200
_FAINTEST_DRAWN = 0.03  # of a map's peak
# The axis that each view of a volume looks along.
_VIEWS = {"From above": 2, "From behind": 1, "From the right": 0}
_DIRECTIONS = ("x (left to right)", "y (back to front)", "z (down to up)")


class GridSpace(Space):
    """A regular grid around all the subjects. It has three axes, of size 1 where the data have none."""

    def __init__(self, subjects: Sequence[Subject], maps: MapsSection) -> None:
        self.xyz = [np.asarray(subject.xyz) for subject in subjects]
        self.n_axes = self.xyz[0].shape[1]
        for subject, xyz in zip(subjects, self.xyz, strict=True):
            if xyz.shape[1] != self.n_axes:
                raise NoSharedSpace(
                    f"Subject {subject.id}: {subject.xyz_file} has {xyz.shape[1]} coordinates for each "
                    f"feature, but subject {subjects[0].id} has {self.n_axes}."
                )
        nifti_codes = {subject.mask.data.space if isinstance(subject.mask, Mask) else 0 for subject in subjects}
        self._nifti_code = nifti_codes.pop() if len(nifti_codes) == 1 else 0
        self.panel_height = 2.1 if self.n_axes > 1 else 0.7
        self.fwhm = maps.fwhm
        self.spacing = maps.voxel_size or maps.fwhm / _CELLS_PER_FWHM or _UNSMOOTHED_SPACING
        self._ids = [subject.id for subject in subjects]
        self._files = [subject.xyz_file for subject in subjects]
        everyone = np.vstack(self.xyz)
        low = np.floor((everyone.min(axis=0) - self.fwhm) / self.spacing)
        high = np.ceil((everyone.max(axis=0) + self.fwhm) / self.spacing)
        sizes = (high - low + 1).tolist()
        if math.prod(sizes) > MAX_MAP_CELLS:
            raise ValueError(
                f"The group maps would have {' x '.join(f'{size:,.0f}' for size in sizes)} cells of "
                f"{self.spacing:g} mm, and the limit is {MAX_MAP_CELLS:,}. Check that the coordinates are in mm, "
                "or raise voxel_size under [maps]."
            )
        self.shape = (*map(int, sizes), 1, 1)[:3]
        self.origin = np.pad(low * self.spacing, (0, 3 - self.n_axes))
        self._affine = from_matvec(self.spacing * np.eye(3), self.origin)
        self._spreaders: dict[int, Spreader] = {}
        self._anatomy, self._regions = find_anatomy(subjects, maps.anatomy), None
        if maps.atlas:
            self._regions = Regions.in_volume(maps, subjects[0], self.places(np.arange(math.prod(self.shape))))

    def check_overlap(self, reach: float) -> None:
        tied, apart = [0], list(range(1, len(self.xyz)))
        for member in tied:  # which grows as it is walked
            if not apart:
                return
            tree = KDTree(self.xyz[member], balanced_tree=False, compact_nodes=False)
            tied += [other for other in apart if _touches(tree, self.xyz[other], reach)]
            apart = [other for other in apart if other not in tied]
        main, stray = (tied[0], apart[0]) if len(tied) >= len(apart) else (apart[0], tied[0])
        raise NoSharedSpace(
            f"Subject {self._ids[stray]}: {self._files[stray]} does not overlap subject {self._ids[main]} "
            f"in space. Its features are centred on {_centre(self.xyz[stray])}, against "
            f"{_centre(self.xyz[main])}. Bring all the subjects into one space, in mm."
        )

    def sets(self, shape: str, diameter: Size, overlap: Size) -> Sets:
        span = np.ptp(np.vstack(self.xyz), axis=0).max()
        if 0 < span < min(1, np.min(diameter) / 10):
            raise ValueError(f"The coordinates, as in {self._files[0]}, span only {span:.2g}. Give them in mm.")
        if np.min(diameter) > 0:
            self.check_overlap(float(np.max(diameter)))
        return Sets.from_coordinates(self.xyz, diameter, overlap, shape)

    def smooth(self, subject: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        width = self.fwhm / self.spacing
        if subject not in self._spreaders:
            places = np.pad(
                (self.xyz[subject] - self.origin[: self.n_axes]) / self.spacing, [(0, 0), (0, 3 - self.n_axes)]
            )
            self._spreaders[subject] = Spreader(places, self.shape, width * SIGMAS_PER_FWHM)
        radius = max(width, math.sqrt(self.n_axes)) / 2 + 1e-9  # half the FWHM, or as far as the nearest cell
        return self._spreaders[subject].spread(values), self._spreaders[subject].near(values != 0, radius)

    def describe_smoothing(self) -> str:
        return f"smoothed ({self.fwhm:g} mm FWHM) onto a grid of {self.spacing:g} mm"

    def clusters(self, chosen: np.ndarray) -> np.ndarray:
        return ndimage.label(chosen)[0]

    def describe_clusters(self, clusters: np.ndarray, peaks: np.ndarray) -> dict[str, np.ndarray]:
        n_cells = np.bincount(clusters.ravel())[clusters.flat[peaks]]
        places = dict(zip(AXES, self.places(peaks).T, strict=False))
        regions = {"region": self._regions.of_clusters(clusters, peaks)} if self._regions else {}
        return places | {f"size_mm{self.n_axes}": n_cells * self.spacing**self.n_axes} | regions

    def places(self, cells: np.ndarray) -> np.ndarray:
        """The coordinates of these cells."""
        indices = np.column_stack(np.unravel_index(cells, self.shape))
        return (self.origin + self.spacing * indices)[:, : self.n_axes]

    def write(self, folder: Path, maps: Mapping[str, np.ndarray], covered: np.ndarray) -> None:
        if self.n_axes == 3:
            for name, volume in maps.items():
                as_image(volume, self._affine, self._nifti_code).to_filename(folder / f"group_{name}.nii.gz")
        else:
            places = dict(zip(AXES, self.places(np.flatnonzero(covered)).T, strict=False))
            write_table(folder / "group_maps.tsv", places | {name: values[covered] for name, values in maps.items()})

    def draw_subject(self, ax: Axes, weight: np.ndarray, covered: np.ndarray) -> None:
        self._project(ax, weight, covered, along=2, signed=True)
        if self._anatomy and self._anatomy.is_mni:
            from soslasso.study.drawing.volumes import draw_outline

            draw_outline(ax)

    def draw_group(self, values: np.ndarray, covered: np.ndarray, significant: np.ndarray, label: str) -> Figure:
        if self._anatomy:
            from soslasso.study.drawing.volumes import brain_figure

            anatomy = self._anatomy
            return brain_figure(values, covered, significant, self._affine, anatomy.image(), anatomy.is_mni, label)
        if self.n_axes == 1:
            figure, x = new_figure(8.5, 2.8), self.places(np.arange(values.size))[:, 0]
            line = figure.add_subplot(xlabel="x", ylabel=label)
            line.plot(x, values.ravel())
            line.fill_between(x, values.ravel(), where=significant.ravel(), color="tab:red", alpha=0.5)
            return figure
        views, axis_names = (_VIEWS, _DIRECTIONS) if self.n_axes == 3 else ({"": 2}, AXES)
        figure = new_figure(8.8, 3.5)
        widths = [self.shape[1 if along == 0 else 0] for along in views.values()]
        axes = figure.subplots(1, len(views), width_ratios=widths, squeeze=False)[0]
        for ax, (title, along) in zip(axes, views.items(), strict=True):
            shown = self._project(ax, values, covered, along)
            if significant.any():
                outline = np.kron(significant.any(along).T, np.ones((4, 4)))  # so that lines follow cells' edges
                ax.contour(outline, [0.5], colors="black", linewidths=1, origin="lower", extent=shown.get_extent())
            across, up = (name for axis, name in enumerate(axis_names) if axis != along)
            ax.set(title=title, xlabel=across, ylabel=up)
            ax.tick_params(labelsize=8)
        figure.colorbar(shown, ax=axes, shrink=0.6, label=label)
        return figure

    def _project(self, ax: Axes, volume: np.ndarray, covered: np.ndarray, along: int, signed: bool = False) -> Any:
        """Look through a volume, as through glass, with the data's own outline behind it."""
        low = self.origin - self.spacing / 2
        high = low + self.spacing * np.array(self.shape)
        extent = [edge for axis in range(3) if axis != along for edge in (low[axis], high[axis])]
        placed: dict[str, Any] = {"origin": "lower", "extent": extent, "interpolation": "nearest"}
        placed["aspect"] = "equal" if self.n_axes > 1 else "auto"
        ax.imshow(covered.any(along).T, cmap="Greys", vmin=0, vmax=5, **placed)
        ax.spines[:].set_visible(False)
        peak = float(np.abs(volume).max()) or 1.0
        view = np.ma.masked_inside(strongest(volume, along), -_FAINTEST_DRAWN * peak, _FAINTEST_DRAWN * peak)
        if signed:
            return ax.imshow(view, cmap="RdBu_r", vmin=-peak, vmax=peak, **placed)
        return ax.imshow(view, cmap="YlOrRd", vmin=0, vmax=peak, **placed)


def _touches(tree: KDTree, points: np.ndarray, reach: float) -> bool:
    # A sample nearly always settles it.
    samples = (points[:: max(1, len(points) // _POINTS_SAMPLED)], points)
    return any((tree.query(sample, distance_upper_bound=reach)[0] < reach).any() for sample in samples)


def _centre(xyz: np.ndarray) -> str:
    return f"({', '.join(f'{value:.0f}' for value in xyz.mean(axis=0))})"
