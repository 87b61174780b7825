"""Penalties beside their thresholding operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from soslasso.plots.axes import GUIDE, literal


def plot_penalties(
    penalties: Any, alpha: float = 1.0, axes: Sequence[Axes] | None = None, *, limit: float | None = None
) -> Sequence[Axes]:
    """Draw each penalty of one coefficient on the left, and its thresholding operator on the right.

    Parameters
    ----------
    penalties : penalty, or list of them
        Penalties that treat each coefficient alone, without feature weights.
    alpha : float
    axes : two matplotlib axes, optional
    limit : float, optional
        The largest coefficient drawn. The default is 5 alpha.
    """
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained")[1]
    left, right = axes
    inputs = np.linspace(-1, 1, 601) * (limit or 5 * alpha)
    for penalty in penalties if isinstance(penalties, list | tuple) else [penalties]:
        left.plot(
            inputs, [penalty.value(w, alpha) for w in inputs[:, None]], label=literal(repr(penalty.with_defaults()))
        )
        right.plot(inputs, penalty.prox(inputs, alpha))
    right.plot(inputs, inputs, linestyle=":", **GUIDE)
    left.set(xlabel="coefficient", ylabel="penalty")
    right.set(xlabel="least-squares estimate", ylabel="thresholded estimate")
    left.legend(fontsize="small", frameon=False)
    return axes
