"""Pictures along the alphas: coefficients, and the cross-validation curve."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy import sparse

from soslasso.plots.axes import GUIDE, axes_or_new, feature_label, label_alpha_axis, label_sizes, literal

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
    spreads: Any = None,
    standardize: bool = True,
    sizes: Any = None,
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
    spreads : array, optional
        The features' standard deviations. Coefficients are then ranked per standard deviation and, if
        `standardize`, drawn so too.
    standardize : bool
    sizes : array, optional
        The model's size at each alpha, to show along the top.
    """
    ax = axes_or_new(ax)
    order = np.argsort(alphas)[::-1]
    alphas, coef = np.asarray(alphas, dtype=float)[order], sparse.csr_array(coef)[order]
    effects = coef if spreads is None else sparse.csr_array(coef * np.asarray(spreads))
    peak = abs(effects).max(axis=0).toarray().ravel()
    size = peak if chosen is None else abs(effects[[np.abs(alphas - chosen).argmin()]]).toarray().ravel()
    shown = np.lexsort((-peak, -size))[: min(np.count_nonzero(peak), n_labels + _MOST_LINES)]
    standardize = standardize and spreads is not None
    values = (effects if standardize else coef)[:, shown].toarray().T

    label_alpha_axis(ax, alphas)
    if sizes is not None:
        label_sizes(ax, alphas, np.asarray(sizes)[order], "nonzero coefficients")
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
    ax.set_ylabel("coefficient per standard deviation" if standardize else "coefficient")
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
    marks: Mapping[str, float] | None = None,
    threshold: float | None = None,
    sizes: Any = None,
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
    marks : dict, optional
        Alphas to mark, by name.
    threshold : float, optional
        The least mean plus its standard error, to draw as a level line.
    sizes : array, optional
        The folds' mean model size at each alpha, in the shape of `mean`. Those of the lowest curve go along the top.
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
    if marks:
        _mark_alphas(ax, marks)
    if threshold is not None:
        ax.axhline(threshold, linestyle=":", color="black", linewidth=1)
    if sizes is not None:
        lowest = np.nanargmin(mean) // mean.shape[1]
        of_which = "" if labels is None else f"\nfor {literal(labels[lowest])}"
        label_sizes(ax, alphas[lowest], np.atleast_2d(sizes)[lowest], f"nonzero coefficients (mean of folds){of_which}")
    ax.set_ylabel(literal(ylabel))
    return ax


def _mark_alphas(ax: Axes, marks: Mapping[str, float]) -> None:
    """The first is named to the left of its line and the others to the right, so close lines stay legible."""
    for place, alpha in enumerate(sorted(set(marks.values()), reverse=True)):
        name = " and ".join(name for name, own in marks.items() if own == alpha)
        side, shift = ("left", 3) if place else ("right", -2)
        ax.axvline(alpha, linestyle=":", color="black", linewidth=1)
        ax.annotate(
            literal(name), (alpha, 0.98), (shift, 0), xycoords=("data", "axes fraction"), textcoords="offset points",
            rotation=90, horizontalalignment=side, verticalalignment="top", fontsize="small",
        )  # fmt: skip
