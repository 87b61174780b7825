"""Group maps: where the subjects' weights gather, and how surely."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from soslasso.study.grouping import first_rows
from soslasso.study.spaces.base import Space
from soslasso.study.statistics.permutations import p_values


def add_subjects(space: Space, weights: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The sum of the subjects' smoothed shares of weight, and how many have a weight near each cell."""
    total, counts = np.zeros(space.shape), np.zeros(space.shape, np.int32)
    for subject, own in enumerate(weights):
        if own.any():
            smooth, near = space.smooth(subject, np.abs(own) / np.abs(own).sum())
            total += smooth
            counts += near
    return total, counts


@dataclass(frozen=True)
class GroupMaps:
    """One contrast's maps, in the space that the subjects share."""

    volumes: dict[str, np.ndarray]  # by the name of the file that each is written to
    covered: np.ndarray  # the cells near any subject's features
    significant: np.ndarray  # after correction
    null_maxima: np.ndarray  # the largest value of each permutation's map
    clusters: pd.DataFrame  # the connected groups of significant cells


def group_maps(
    space: Space, weights: Sequence[np.ndarray], null_maxima: np.ndarray, null_counts: np.ndarray, level: float,
    with_evidence: Callable[[np.ndarray], np.ndarray],
) -> GroupMaps:  # fmt: skip
    """Compare the subjects' weights with the permutations' maxima, and with the sum of their counts.

    `with_evidence` counts, for each of a map's numbered clusters, the subjects who have evidence of their own there.
    """
    total, counts = add_subjects(space, weights)
    votes, present = np.zeros(space.shape), np.zeros(space.shape, np.int32)
    for subject, own in enumerate(weights):
        signed, near = space.smooth(subject, own)
        votes += np.sign(signed) * near
        present += space.smooth(subject, np.ones_like(own))[1]
    volumes = {"weight": total, "sign_agreement": votes / np.maximum(counts, 1), "subject_count": counts}
    covered, significant = present > 0, np.zeros(space.shape, bool)
    if len(null_maxima):
        volumes["p_corrected"] = p_values(total, null_maxima)
        significant = volumes["p_corrected"] <= level
        # One success and one failure are added, so that a cell no permutation reached is not certain.
        rate = (null_counts[covered] + 1) / (present[covered] * len(null_maxima) + 2)
        p = stats.binom.sf(counts[covered] - 1, present[covered], rate)
        for name, values in (("p", p), ("q", stats.false_discovery_control(p))):
            volumes[f"count_{name}_approximate"] = np.ones(space.shape)
            volumes[f"count_{name}_approximate"][covered] = values
        covered = covered | significant
    return GroupMaps(volumes, covered, significant, null_maxima, _clusters(space, volumes, significant, with_evidence))


def cluster_peaks(space: Space, significant: np.ndarray, *heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbered clusters, and each one's highest cell, highest first. Later `heights` break ties."""
    labels, cells = space.clusters(significant), np.flatnonzero(significant)
    cells = cells[np.lexsort([-height.flat[cells] for height in reversed(heights)])]
    return labels, cells[np.sort(first_rows(labels.flat[cells]))]


def _clusters(
    space: Space,
    volumes: dict[str, np.ndarray],
    significant: np.ndarray,
    with_evidence: Callable[[np.ndarray], np.ndarray],
) -> pd.DataFrame:
    labels, peaks = cluster_peaks(space, significant, volumes["weight"])
    return pd.DataFrame(
        {
            "cluster": np.arange(len(peaks)) + 1,
            **space.describe_clusters(labels, peaks),
            "peak_weight": volumes["weight"].flat[peaks],
            "p_corrected": volumes["p_corrected"].flat[peaks] if len(peaks) else np.empty(0),
            "subjects": with_evidence(labels)[labels.flat[peaks]],
            "sign_agreement": volumes["sign_agreement"].flat[peaks],
        }
    )
