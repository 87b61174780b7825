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
_FINER = 2  # so that outlines follow the edges of cells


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


def _image(volume: np.ndarray, affine: np.ndarray, finer: int = 1) -> nib.Nifti1Image:
    """With each cell cut into smaller ones, and wide enough to cross x = 0, where nilearn parts the hemispheres."""
    midline = round(-affine[0, 3] / affine[0, 0])
    margins = np.ones((3, 2), int)
    margins[0] += max(-midline, 0), max(midline - len(volume) + 1, 0)
    volume = np.pad(volume, margins)
    for axis in range(3):
        volume = volume.repeat(finer, axis)
    return nib.Nifti1Image(
        volume, affine @ nib.affines.from_matvec(np.eye(3) / finer, 0.5 / finer - 0.5 - margins[:, 0])
    )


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
    outline = _image(significant.astype(np.uint8), affine, _FINER) if significant.any() else None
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
        image = _image(values.astype(np.float32), affine)
        for display in (overview, slices):
            display.add_overlay(image, threshold=None, cmap=scale.cmap, vmin=0, vmax=scale.norm.vmax)
            if outline:
                display.add_contours(outline, levels=[0.5], colors="black", linewidths=0.9)
            display.annotate(size=8)
    add_colour_bar(figure.add_axes((0.905, 0.25, 0.016, 0.5)), scale, label)
    return figure
