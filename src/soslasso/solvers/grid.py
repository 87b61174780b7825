"""Which alphas to solve: the default grid, and the unseen steps that lead to the caller's."""

from typing import Any, NamedTuple

import numpy as np

from soslasso.data import Dataset
from soslasso.runtime.arrays import Bools, Floats, finite_floats, number_in
from soslasso.solvers.heuristics import LONGEST_FALL, MOST_STEPS

MOST_ALPHAS = 100_000
_DEFAULT_COUNT = 100
_WIDE_RATIO, _TALL_RATIO = 0.01, 1e-4  # of the default grid's last alpha to its first
SHORTEST_RIDGE_SPAN = 0.1
_MOST_GRIDS = 5  # how far past its end the default grid is continued, in its own lengths


class Steps(NamedTuple):
    """Falling alphas, and which of them the caller `wanted`. Each starts from the last that was an anchor."""

    alphas: Floats
    wanted: Bools
    anchors: Bools


def read_alphas(values: Any, name: str) -> Floats:
    alphas = np.array(finite_floats(values, name, non_negative=True), ndmin=1)
    if alphas.ndim != 1 or not 1 <= len(alphas) <= MOST_ALPHAS:
        raise ValueError(f"{name} must be a list of 1 to {MOST_ALPHAS:,} numbers, but has shape {alphas.shape}.")
    return alphas


def geometric(top: float, ratio: float, count: int) -> Floats:
    return top * ratio ** (np.arange(count) / max(count - 1, 1))


def default_ratio(data: Dataset) -> float:
    n_rows = sum(np.count_nonzero(weights) for weights in data.sample_weight)
    return _WIDE_RATIO if sum(data.n_features) > n_rows else _TALL_RATIO


def read_ratio(value: Any) -> float | None:
    return None if value is None else number_in(value, "alpha_min_ratio", 1e-300, 1)


def _merged(alphas: Floats, anchors: Bools, unseen: Floats) -> Steps:
    """The `unseen` alphas are all anchors."""
    merged = np.append(alphas, unseen)
    order = np.argsort(-merged, kind="stable")
    return Steps(merged[order], order < len(alphas), np.append(anchors, np.ones(len(unseen), bool))[order])


def convex_steps(alphas: Floats, top: float, *, direct: bool) -> Steps:
    """The alphas, with steps put into the long gaps unless the way is `direct`."""
    steps, above, every = [], top, np.ones(len(alphas), bool)
    for alpha in () if direct else alphas.tolist():
        if above * LONGEST_FALL > alpha and above < np.inf:
            count = min(int(np.ceil((np.log(alpha) - np.log(above)) / np.log(LONGEST_FALL))), MOST_STEPS)
            steps += geometric(above, alpha / above, count + 1)[1:-1].tolist()
        above = alpha
    return _merged(alphas, every, np.array(steps)) if steps else Steps(alphas, every, every)


def nonconvex_steps(alphas: Floats, top: float, ratio: float) -> Steps:
    """The alphas among the default grid's, which are the anchors, so no fit depends on which others were asked for."""
    rate = np.log(ratio) / (_DEFAULT_COUNT - 1)
    position = (np.log(alphas) - np.log(top)) / rate
    on_grid = (np.abs(position - position.round()) < 1e-9) & (np.diff(position, prepend=-1) > 1e-8)
    spare = np.setdiff1d(np.arange(1, min(position[-1], _MOST_GRIDS * _DEFAULT_COUNT)), position[on_grid].round())
    return _merged(alphas, on_grid, top * np.exp(rate * spare))
