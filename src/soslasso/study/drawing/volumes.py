"""Maps on the MNI template or on a given anatomy, drawn by nilearn."""

import functools
import warnings
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.path import Path

from soslasso.report import new_figure
from soslasso.study.drawing.colours import add_colour_bar, colour_scale

_N_SLICES = 5
_SLICES_APART_MM = 9
_FINER = 3  # so that outlines follow the edges of cells


@functools.cache
def mni_template() -> Any:
    from nilearn.datasets import load_mni152_template

    return load_mni152_template(1)


@functools.cache
def _outline() -> tuple[list[Path], tuple[float, ...]]:
    """The lines of nilearn's glass brain from above and their bounds, in mm. It takes long to add them one by one."""
    from nilearn.plotting.glass_brain import plot_brain_schematics

    ax = new_figure().add_subplot()
    bounds = plot_brain_schematics(ax, "z")
    return [(line.get_transform() - ax.transData).transform_path(line.get_path()) for line in ax.patches], bounds


def draw_outline(ax: Axes) -> None:
    """The MNI brain from above."""
    lines, (left, right, back, front) = _outline()
    ax.add_collection(PathCollection(lines, facecolors="none", edgecolors="black", linewidths=0.4, alpha=0.3))
    ax.set(xlim=(left, right), ylim=(back, front))


def _heights(values: np.ndarray, significant: np.ndarray, covered: np.ndarray, affine: np.ndarray) -> list[float]:
    """Axial slices through the highest peaks, with those of significant clusters first."""
    levels = np.flatnonzero(covered.any(axis=(0, 1)))
    ranks = np.lexsort([(values * part).max(axis=(0, 1))[levels] for part in (covered, significant)])[::-1]
    chosen: list[float] = []
    for height in (affine[2, 2] * levels[ranks] + affine[2, 3]).tolist():
        if all(abs(height - other) >= _SLICES_APART_MM for other in chosen):
            chosen.append(height)
    return sorted(chosen[:_N_SLICES])


def _finer(chosen: np.ndarray, affine: np.ndarray) -> nib.Nifti1Image:
    """The box around the chosen cells, with each cut into smaller ones."""
    cells = np.argwhere(chosen)
    low, high = cells.min(axis=0), cells.max(axis=0) + 1
    box = np.pad(chosen[tuple(map(slice, low, high))], 1).astype(np.uint8)
    to_cells = nib.affines.from_matvec(np.eye(3) / _FINER, low - 1.5 + 0.5 / _FINER)
    return nib.Nifti1Image(np.kron(box, np.ones((_FINER,) * 3, np.uint8)), affine @ to_cells)


def brain_figure(
    values: np.ndarray,
    covered: np.ndarray,
    significant: np.ndarray,
    affine: np.ndarray,
    anatomy: Any,
    is_mni: bool,
    label: str,
) -> Figure:
    """A glass brain, or outside MNI space three cuts through the peak, above axial slices. The axes are x, y and z."""
    from nilearn import plotting

    figure, scale = new_figure(8.8, 4.8), colour_scale(values)
    figure.set_layout_engine("none")
    upper, lower = (figure.add_axes((0.01, bottom, 0.88, 0.47)) for bottom in (0.51, 0.01))
    on_anatomy = {"figure": figure, "black_bg": False, "draw_cross": False, "colorbar": False, "annotate": False}
    on_anatomy |= {"anat_img": anatomy, "threshold": 1e-6, "dim": -0.4, "cmap": "gray"}
    outline = _finer(significant, affine) if significant.any() else None
    with warnings.catch_warnings(action="ignore"):  # of slices that hold no cluster
        if is_mni:
            overview = plotting.plot_glass_brain(
                None, figure=figure, axes=upper, display_mode="lyrz", annotate=False, alpha=0.5
            )
        else:
            peak = np.unravel_index(np.argmax(np.where(significant if outline else covered, values, -1)), values.shape)
            overview = plotting.plot_anat(cut_coords=nib.affines.apply_affine(affine, peak), axes=upper, **on_anatomy)
        heights = _heights(values, significant, covered, affine)
        slices = plotting.plot_anat(cut_coords=heights, display_mode="z", axes=lower, **on_anatomy)
        image = nib.Nifti1Image(values.astype(np.float32), affine)
        for display in (overview, slices):
            display.add_overlay(image, threshold=None, cmap=scale.cmap, vmin=0, vmax=scale.norm.vmax)
            if outline:
                display.add_contours(outline, levels=[0.5], colors="black", linewidths=0.9)
            display.annotate(size=8)
    add_colour_bar(figure.add_axes((0.905, 0.25, 0.016, 0.5)), scale, label)
    return figure
