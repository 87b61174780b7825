"""Group maps: where the subjects' weights gather, and how surely."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage, stats

from soslasso.study.permutations import p_values
from soslasso.study.space import CommonGrid

AXES = ("x", "y", "z")


def add_subjects(
    grid: CommonGrid, xyz: Sequence[np.ndarray], weights: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The sum of the subjects' smoothed shares of weight, and how many have a weight near each cell."""
    total, counts = np.zeros(grid.shape), np.zeros(grid.shape, np.int32)
    for places, own in zip(xyz, weights, strict=True):
        if own.any():
            smooth, near = grid.smooth(places, np.abs(own) / np.abs(own).sum())
            total += smooth
            counts += near
    return total, counts


@dataclass(frozen=True)
class GroupMaps:
    """One contrast's maps on the common grid.

    Attributes
    ----------
    volumes : dict of ndarray
        By the name of the file that each is written to.
    covered : ndarray
        The cells near any subject's features.
    null_maxima : ndarray
        The largest value of each permutation's map.
    clusters : DataFrame
        The connected stretches of cells that are significant after correction.
    """

    volumes: dict[str, np.ndarray]
    covered: np.ndarray
    null_maxima: np.ndarray
    clusters: pd.DataFrame


def group_maps(
    grid: CommonGrid,
    xyz: Sequence[np.ndarray],
    weights: Sequence[np.ndarray],
    null_maxima: np.ndarray,
    null_counts: np.ndarray,
    level: float,
) -> GroupMaps:
    """Compare the subjects' weights with the permutations' maxima, and with the sum of their counts."""
    total, counts = add_subjects(grid, xyz, weights)
    votes, present = np.zeros(grid.shape), np.zeros(grid.shape, np.int32)
    for places, own in zip(xyz, weights, strict=True):
        signed, near = grid.smooth(places, own)
        votes += np.sign(signed) * near
        present += grid.smooth(places, np.ones(len(places)))[1]
    volumes = {"weight": total, "sign_agreement": votes / np.maximum(counts, 1), "subject_count": counts}
    covered, significant = present > 0, np.zeros(grid.shape, bool)
    if len(null_maxima):
        volumes["p_corrected"] = p_values(total, null_maxima)
        significant = volumes["p_corrected"] <= level
        # One success and one failure are added, so that a cell no permutation reached is not certain.
        rate = (null_counts[covered] + 1) / (present[covered] * len(null_maxima) + 2)
        p = stats.binom.sf(counts[covered] - 1, present[covered], rate)
        for name, values in (("p", p), ("q", stats.false_discovery_control(p))):
            volumes[f"count_{name}_approximate"] = np.ones(grid.shape)
            volumes[f"count_{name}_approximate"][covered] = values
        covered = covered | significant
    return GroupMaps(volumes, covered, null_maxima, _clusters(grid, volumes, significant))


def _clusters(grid: CommonGrid, volumes: dict[str, np.ndarray], significant: np.ndarray) -> pd.DataFrame:
    labels, count = ndimage.label(significant)
    cells = np.flatnonzero(significant)
    cells = cells[np.argsort(-volumes["weight"].flat[cells], kind="stable")]
    peaks = cells[np.sort(np.unique(labels.flat[cells], return_index=True)[1])]
    sizes = np.bincount(labels.ravel())[labels.flat[peaks]]
    return pd.DataFrame(
        {
            "cluster": np.arange(1, count + 1),
            **dict(zip(AXES, grid.places(peaks).T, strict=False)),
            f"size_mm{grid.n_axes}": sizes * grid.spacing**grid.n_axes,
            "peak_weight": volumes["weight"].flat[peaks],
            "p_corrected": volumes["p_corrected"].flat[peaks] if count else np.empty(0),
            "subjects": volumes["subject_count"].flat[peaks],
            "sign_agreement": volumes["sign_agreement"].flat[peaks],
        }
    )
