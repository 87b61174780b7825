"""Pictures by which to check a study's input: a design matrix, and masks on their images."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.figure import Figure

from soslasso.plots import literal
from soslasso.report import new_figure

_MASKS_PER_ROW = 3
_LEAST_WIDTH = 0.18  # of a kind of regressor, as a share of them all
_FINER = 3  # so that outlines follow the edges of voxels


def design_figure(design: Mapping[str, np.ndarray], times: np.ndarray) -> Figure:
    """Each kind of regressor, as volumes x regressors."""
    design = {kind: columns for kind, columns in design.items() if columns.size}
    counts = np.array([columns.shape[1] for columns in design.values()])
    figure = new_figure(8.5, 3.8)
    widths = np.maximum(counts / counts.sum(), _LEAST_WIDTH)
    axes = figure.subplots(1, len(design), sharey=True, squeeze=False, width_ratios=widths)[0]
    for ax, (kind, columns) in zip(axes, design.items(), strict=True):
        scaled = columns / np.maximum(np.abs(columns).max(axis=0), np.finfo(float).tiny)
        extent = (0, columns.shape[1], times[-1], times[0])
        ax.imshow(scaled, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest", extent=extent)
        ax.set(xlabel=f"{kind} ({columns.shape[1]})", xticks=[])
    axes[0].set_ylabel("time (s)")
    return figure


def masks_figure(panels: Sequence[tuple[str, np.ndarray, Any]]) -> Figure:
    """For each name, a volume and the image of its mask, cut three ways through the mask's middle."""
    columns = min(len(panels), _MASKS_PER_ROW)
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(8.7, (0.25 + 3.3 / columns) * rows)
    figure.set_layout_engine("none")
    for number, (name, volume, mask) in enumerate(panels):
        row, column = divmod(number, columns)
        ax = figure.add_axes(((column + 0.02) / columns, (rows - row - 0.98) / rows, 0.96 / columns, 0.8 / rows))
        turn = nib.io_orientation(mask.affine)
        volume, inside = (nib.apply_orientation(own, turn) for own in (volume, np.asarray(mask.dataobj)))
        lengths = np.array(volume.shape) * nib.affines.voxel_sizes(mask.affine)[np.argsort(turn[:, 0])]
        middle = np.median(np.argwhere(inside), axis=0).astype(int)
        cuts = [np.nan_to_num(volume.take(middle[axis], axis).T.astype(float), posinf=0, neginf=0) for axis in range(3)]
        darkest, lightest = np.percentile(np.concatenate(cuts, axis=None), [1, 99])
        left = 0.0
        for axis, cut in enumerate(cuts):
            width, height = np.delete(lengths, axis)
            placed: dict[str, Any] = {"origin": "lower", "extent": (left, left + width, -height / 2, height / 2)}
            ax.imshow(cut, cmap="gray", vmin=darkest, vmax=lightest, interpolation="nearest", **placed)
            outline = np.kron(inside.take(middle[axis], axis).T, np.ones((_FINER, _FINER)))
            outline[[0, -1]] = outline[:, [0, -1]] = 0  # a mask that fills the image still gets a line
            if outline.any():
                ax.contour(outline, [0.5], colors="red", linewidths=0.8, **placed)
            left += width + 0.02 * lengths.max()
        ax.set(xlim=(0, left), ylim=(-lengths[1:].max() / 2, lengths[1:].max() / 2))
        ax.set_title(literal(name), fontsize=9, pad=2)
        ax.set_axis_off()
    return figure
