"""What all the pictures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 0.8, "zorder": 0}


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
    elif alphas.any():
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.xaxis.set_inverted(True)
    ax.set_xlabel(label)
