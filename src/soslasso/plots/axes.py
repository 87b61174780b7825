"""What all the pictures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "zorder": 0}

_SIZE_TICKS = 9


def literal(name: Any) -> str:
    """A user's name, escaped so that matplotlib does not read it as mathematics."""
    return str(name).replace("$", r"\$")


def feature_label(feature_names: Any, index: int) -> str:
    """The text that stands for one feature."""
    return f"x{index}" if feature_names is None else literal(np.asarray(feature_names, dtype=object)[index])


def axes_or_new(ax: Axes | None, **figure: Any) -> Axes:
    """The given axes, or those of a new figure."""
    if ax is not None:
        return ax
    # Reports pass their own axes, and so never load pyplot or its window system.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained", **figure)[1]


def label_alpha_axis(ax: Axes, alphas: np.ndarray, label: str = "alpha") -> None:
    """A logarithmic axis on which the penalty weakens to the right, with room for an alpha of 0."""
    if (alphas > 0).all():
        ax.set_xscale("log")
        if alphas.max() < 100 * alphas.min():  # where matplotlib's own labels run into each other
            from matplotlib import ticker

            ax.xaxis.set(major_locator=ticker.LogLocator(subs=(1, 2, 5)), minor_locator=ticker.NullLocator())
            ax.xaxis.set_major_formatter("{x:g}")
    elif alphas.any():
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.xaxis.set_inverted(True)
    ax.set_xlabel(label)


def label_sizes(ax: Axes, alphas: np.ndarray, sizes: np.ndarray, label: str) -> None:
    """An axis along the top that gives the model's size at some of the alphas."""
    alphas, entries = np.unique(alphas, return_index=True)
    scale = ax.xaxis.get_transform()
    places = scale.transform(alphas)
    # The fits nearest to evenly spaced places, so that the numbers do not run together.
    shown = np.unique(np.abs(places - np.linspace(places[0], places[-1], _SIZE_TICKS)[:, None]).argmin(axis=1))
    top = ax.secondary_xaxis("top")
    top.set_xscale("function", functions=(scale.transform, scale.inverted().transform))  # it would miss symlog
    top.set_xticks(alphas[shown], [f"{size:.0f}" for size in sizes[entries[shown]]])
    top.xaxis.set_minor_locator(NullLocator())
    top.set_xlabel(label)
