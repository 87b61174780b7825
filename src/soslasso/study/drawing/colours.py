"""The colours of maps. They fade towards 0, so that weak values show without a threshold."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize

_OPAQUE_FROM = 0.5  # of a map's peak


def colour_scale(values: np.ndarray, signed: bool = False) -> ScalarMappable:
    """From 0, or from minus the peak, to the peak."""
    peak = float(np.abs(values).max()) or 1.0
    levels = np.linspace(-signed, 1, 255)
    colours = colormaps["RdBu_r"]((levels + 1) / 2) if signed else colormaps["YlOrRd"](0.15 + 0.8 * levels)
    colours[:, 3] = np.minimum(np.abs(levels) / _OPAQUE_FROM, 1) ** (1 if signed else 1.5)
    return ScalarMappable(Normalize(-peak * signed, peak), ListedColormap(colours))


def add_colour_bar(ax: Axes, scale: ScalarMappable, label: str) -> None:
    ax.figure.colorbar(scale, cax=ax, label=label).outline.set_linewidth(0.5)
    ax.tick_params(labelsize=8)
