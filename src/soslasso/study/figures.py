"""The report's pictures."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from soslasso.report import new_figure, plain_text
from soslasso.study.analysis import Tuned
from soslasso.study.maps import AXES, GroupMaps
from soslasso.study.pieces import Workload
from soslasso.study.space import CommonGrid

_BLUE, _RED, _GREY = "#2b6cb0", "#c53030", "#a9b1c0"
_OUTLINE = ListedColormap(["#ffffff", "#dfe3ea"])
# The axis that each view looks along.
_VIEWS = {"From above": 2, "From behind": 1, "From the right": 0}
_DIRECTIONS = ("x (left to right)", "y (back to front)", "z (down to up)")
_FAINTEST = 0.03
_SUBJECTS_PER_ROW, _SUBJECTS_SHOWN = 5, 40


def strongest(volume: np.ndarray, along: int) -> np.ndarray:
    """The value farthest from zero on each line of sight, as an image."""
    return np.take_along_axis(volume, np.abs(volume).argmax(along, keepdims=True), along).squeeze(along).T


def _extent(grid: CommonGrid, along: int) -> tuple[float, ...]:
    low = grid.origin - grid.spacing / 2
    high = low + grid.spacing * np.array(grid.shape)
    return tuple(edge for axis in range(3) if axis != along for edge in (low[axis], high[axis]))


def draw_projection(
    ax: Axes, grid: CommonGrid, covered: np.ndarray, volume: np.ndarray, along: int, signed: bool = False
) -> Any:
    """Look through a volume, as through glass, with the data's own outline behind it."""
    peak = float(np.abs(volume).max()) or 1.0
    placed: dict[str, Any] = {"origin": "lower", "extent": _extent(grid, along), "interpolation": "nearest"}
    placed["aspect"] = "equal" if grid.n_axes > 1 else "auto"
    ax.imshow(covered.any(along).T, cmap=_OUTLINE, vmin=0, vmax=1, **placed)
    view = np.ma.masked_inside(strongest(volume, along), -_FAINTEST * peak, _FAINTEST * peak)
    ax.spines[:].set_visible(False)
    colours = "RdBu_r" if signed else "YlOrRd"
    return ax.imshow(view, cmap=colours, vmin=-peak * signed, vmax=peak, **placed)


def group_figure(grid: CommonGrid, maps: GroupMaps, level: float) -> Figure:
    """The group's weight map, with the significant cells outlined."""
    weight = maps.volumes["weight"]
    significant = maps.volumes.get("p_corrected", np.ones(grid.shape)) <= level
    if grid.n_axes == 1:
        figure, x = new_figure(8.5, 2.8), grid.places(np.arange(grid.shape[0]))[:, 0]
        ax = figure.subplots()
        ax.plot(x, weight.ravel(), color=_BLUE)
        ax.fill_between(x, weight.ravel(), where=significant.ravel(), color=_RED, alpha=0.5)
        ax.set(xlabel="x", ylabel="weight")
        return figure
    views = _VIEWS if grid.n_axes == 3 else {"": 2}
    figure = new_figure(8.8, 3.5)
    widths = [grid.shape[1 if along == 0 else 0] for along in views.values()]
    axes = figure.subplots(1, len(views), width_ratios=widths, squeeze=False)[0]
    for ax, (title, along) in zip(axes, views.items(), strict=True):
        shown = draw_projection(ax, grid, maps.covered, weight, along)
        if significant.any():
            outline = np.kron(significant.any(along).T, np.ones((4, 4)))  # so that lines follow cells' edges
            ax.contour(outline, [0.5], colors="black", linewidths=1, origin="lower", extent=_extent(grid, along))
        across, up = (name for axis, name in enumerate(_DIRECTIONS if title else AXES) if axis != along)
        ax.set(title=title, xlabel=across, ylabel=up)
        ax.tick_params(labelsize=8)
    figure.colorbar(shown, ax=axes, shrink=0.6, label="weight")
    return figure


def subjects_figure(work: Workload, ids: Sequence[str], weights: Sequence[np.ndarray]) -> Figure:
    """Each subject's signed weights, seen from above."""
    grid, count = work.space, min(len(ids), _SUBJECTS_SHOWN)
    assert grid
    columns = min(count, _SUBJECTS_PER_ROW)
    rows = math.ceil(count / columns)
    figure = new_figure(1.75 * columns, (2.1 if grid.n_axes > 1 else 0.7) * rows)
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for ax, name, xyz, own in zip(axes, ids[:count], work.xyz, work.as_fitted(weights), strict=False):
        covered = grid.smooth(xyz, np.ones(len(xyz)))[1]
        draw_projection(ax, grid, covered, grid.smooth(xyz, own)[0], 2, signed=True)
        ax.set_title(plain_text(name), fontsize=10)
    for ax in axes:
        ax.set_axis_off()
    return figure


def scores_figure(ids: Sequence[str], scores: np.ndarray, chance: float, metric: str) -> Figure:
    """Each subject's test score, as a bar from chance."""
    figure = new_figure(min(8.8, 3.5 + 0.45 * len(ids)), 3.2)
    ax = figure.subplots()
    ax.bar(range(len(ids)), scores - chance, bottom=chance, color=_BLUE, width=0.65)
    ax.axhline(chance, color="black", linewidth=1, label="chance")
    ax.axhline(scores.mean(), color=_RED, linestyle="--", linewidth=1, label="mean")
    ax.set_xticks(range(len(ids)), [plain_text(name[:20]) for name in ids], rotation=90 * (len(ids) > 12))
    ax.set(ylabel=f"test {metric}", ylim=(min(scores.min(), chance) - 0.1, 1.02), xlim=(-0.8, len(ids) - 0.2))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def null_figure(null: np.ndarray, observed: float, label: str) -> Figure:
    """The permutations' values, against the real labels'."""
    figure = new_figure(6, 2.6)
    ax = figure.subplots()
    low, high = min(null.min(), observed), max(null.max(), observed)
    ax.hist(null, 40, range=(low - 1e-9, high + 1e-9), color=_GREY, label="permuted labels")
    ax.axvline(observed, color=_RED, label="real labels")
    ax.set(xlabel=label, ylabel="permutations")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def tuning_figure(work: Workload, tuned: Tuned) -> Figure:
    """The held-out loss of every model, with the final choice and the outer folds' choices."""
    n_candidates, values = len(work.candidates), work.grid.values
    figure = new_figure(8.5, min(12, 1.7 + 0.3 * n_candidates))
    ax = figure.subplots()
    figure.colorbar(ax.imshow(tuned.final_loss, aspect="auto", cmap="viridis_r"), label="tuning loss", aspect=10)
    *outer, final = np.array(tuned.choices)
    ax.plot(*np.array(outer).T[::-1], "o", color="white", markeredgecolor="black", label="chosen in an outer fold")
    ax.plot(*final[::-1], "*", color=_RED, markeredgecolor="white", markersize=16, label="final model")
    several_sets = len({candidate.sets_name for candidate in work.candidates}) > 1
    names = [f"{each.sets_name}: " * several_sets + f"{each.l1_ratio:g}" for each in work.candidates]
    ticks = np.unique(np.linspace(0, len(values) - 1, 7).round().astype(int))
    ax.set_yticks(range(n_candidates), [plain_text(name) for name in names])
    ax.set_xticks(ticks, [f"{value:.2g}" for value in values[ticks]])
    ax.set(ylabel="l1_ratio", xlabel="alpha" + ", as a fraction of the largest" * (work.grid.kind == "fractions"))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
