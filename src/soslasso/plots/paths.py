"""Pictures along the alphas: coefficients, and the cross-validation curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy import sparse

from soslasso.plots.axes import GUIDE, axes_or_new, feature_label, label_alpha_axis, literal

# Beyond this many, the smallest paths only thicken the zero line.
_MOST_LINES = 2000


def plot_path(
    alphas: Any,
    coef: Any,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
    *,
    chosen: float | None = None,
    n_labels: int = 10,
) -> Axes:
    """Draw each coefficient against alpha.

    Parameters
    ----------
    alphas : array
    coef : array or sparse matrix, alphas x features
    feature_names : list of str, optional
    ax : matplotlib axes, optional
    chosen : float, optional
        An alpha to mark.
    n_labels : int
        How many features to colour and name: the largest at `chosen`, or else anywhere on the path.
        Up to 2,000 more are drawn in grey.
    """
    ax = axes_or_new(ax)
    order = np.argsort(alphas)[::-1]
    alphas, coef = np.asarray(alphas, dtype=float)[order], sparse.csr_array(coef)[order]
    peak = abs(coef).max(axis=0).toarray().ravel()
    size = peak if chosen is None else abs(coef[[np.abs(alphas - chosen).argmin()]]).toarray().ravel()
    shown = np.lexsort((-peak, -size))[: min(np.count_nonzero(peak), n_labels + _MOST_LINES)]
    values = coef[:, shown].toarray().T

    label_alpha_axis(ax, alphas)
    others = [np.column_stack([alphas, row]) for row in values[n_labels:]]
    ax.add_collection(LineCollection(others, colors="0.75", linewidths=0.6, zorder=1))
    marker = "o" if len(alphas) == 1 else ""
    lines = [ax.plot(alphas, row, marker=marker)[0] for row in values[:n_labels]]
    if lines:
        names = [feature_label(feature_names, index) for index in shown[:n_labels]]
        # Only a figure with a layout engine makes room beside its axes.
        place: dict[str, Any] = (
            {"loc": "upper left", "bbox_to_anchor": (1, 1)} if ax.figure.figure.get_layout_engine() else {}
        )
        ax.legend(lines, names, fontsize="small", frameon=False, **place)
    ax.axhline(0, **GUIDE)
    if chosen is not None:
        ax.axvline(chosen, linestyle="--", color="black", linewidth=1)
    ax.set_ylabel("coefficient")
    return ax


def plot_cv(
    alphas: Any,
    mean: Any,
    error: Any,
    ax: Axes | None = None,
    *,
    chosen: float | None = None,
    labels: Sequence[str] | None = None,
    xlabel: str = "alpha",
    ylabel: str = "held-out loss (for tuning)",
) -> Axes:
    """Draw the cross-validation curve with error bars.

    Parameters
    ----------
    alphas, mean, error : array
        One entry per alpha, or one row of them per curve.
    ax : matplotlib axes, optional
    chosen : float, optional
        An alpha to mark.
    labels : list of str, optional
        A name for each curve.
    xlabel, ylabel : str
    """
    ax = axes_or_new(ax)
    alphas, mean, error = np.broadcast_arrays(*np.atleast_2d(alphas, mean, error))
    label_alpha_axis(ax, alphas, xlabel)
    curves = [
        ax.errorbar(*curve, marker="o", markersize=3, linewidth=1, elinewidth=0.5)
        for curve in zip(alphas, mean, error, strict=True)
    ]
    if labels is not None:
        ax.legend(curves, [literal(label) for label in labels], fontsize="small", frameon=False)
    if chosen is not None:
        ax.axvline(chosen, linestyle="--", color="black", linewidth=1)
    ax.set_ylabel(literal(ylabel))
    return ax
