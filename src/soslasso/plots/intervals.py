"""Estimates with their credible or confidence intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from soslasso.plots.axes import GUIDE, axes_or_new, feature_label


def plot_intervals(
    estimate: Any,
    lower: Any,
    upper: Any,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
    *,
    max_features: int = 30,
) -> Axes:
    """Draw one interval per feature, in colour where it excludes zero.

    Parameters
    ----------
    estimate, lower, upper : array
        One entry per feature.
    feature_names : list of str, optional
    ax : matplotlib axes, optional
    max_features : int
        Of more than this, draw those whose estimates are largest beside the width of their intervals.
    """
    estimate, lower, upper = (np.asarray(values, dtype=float) for values in (estimate, lower, upper))
    with np.errstate(divide="ignore", invalid="ignore"):
        strength = np.abs(estimate) / (upper - lower)
    shown = np.sort(np.argsort(-strength, kind="stable")[:max_features])
    ax = axes_or_new(ax, figsize=(6.4, 1.2 + 0.25 * len(shown)))
    rows = np.arange(len(shown))
    colours = np.where((lower[shown] > 0) | (upper[shown] < 0), "C0", "0.55").tolist()
    ax.hlines(rows, lower[shown], upper[shown], colors=colours)
    ax.scatter(estimate[shown], rows, c=colours, s=16, zorder=3)
    ax.axvline(0, **GUIDE)
    ax.set_yticks(rows, [feature_label(feature_names, index) for index in shown])
    ax.yaxis.set_inverted(True)
    left_out = f" ({len(shown)} of {len(estimate)} shown)" if len(shown) < len(estimate) else ""
    ax.set_xlabel(f"coefficient{left_out}")
    return ax
