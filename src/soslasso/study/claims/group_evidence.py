"""The group's evidence maps: tested by flipping signs, and corrected over all the cells and windows at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from soslasso.resampling.executors.threads import one_blas_thread
from soslasso.study.claims.evidence import Evidence, count_subjects
from soslasso.study.spaces.base import Space
from soslasso.study.spaces.unplaced import Unplaced
from soslasso.study.statistics.maps import cluster_peaks
from soslasso.study.statistics.permutations import p_values
from soslasso.study.statistics.units import FEWEST_UNITS
from soslasso.study.work import StudyWork

FEWEST_SUBJECTS = 5  # whose 32 patterns of signs can give p < 0.05
N_FLIPS = 4096
# Of the largest variance, added to all. Otherwise cells where everyone has a speck would set the threshold.
_FLOOR = 0.05
_CELLS_AT_ONCE = 2048


@dataclass(frozen=True)
class GroupEvidence:
    """`mean` and `p` are windows x the `cells` that are near any data. Without a test, `p` is None."""

    shape: tuple[int, ...]
    cells: np.ndarray
    mean: np.ndarray
    p: np.ndarray | None
    clusters: list[pd.DataFrame]  # of each window

    def as_map(self, values: np.ndarray | bool, elsewhere: float = 0) -> np.ndarray:
        whole = np.full(self.shape, elsewhere, np.asarray(values).dtype)
        whole.flat[self.cells] = values
        return whole


def tested_across(work: StudyWork) -> str | None:
    """What the evidence is tested across, or None if there are too few of them."""
    n_subjects, units = len(work.y), work.units
    if n_subjects == 1:
        return units.kind if units.count >= FEWEST_UNITS else None
    if n_subjects < FEWEST_SUBJECTS or work.space is None:
        return None
    return "subjects and items" if units.shared else "subjects"


def flip_p_values(maps: np.ndarray, inflation: float = 1.0) -> np.ndarray:
    """For independent maps, one to a row: each cell's p-value for a mean above zero, corrected over the cells.

    The mean varies `inflation` times as much as the maps' scatter suggests.
    """
    count, squares = len(maps), np.sum(maps**2, axis=0)
    live, p = np.flatnonzero(squares), np.ones(maps.shape[1])
    if not len(live):
        return p
    # Their sum rises with the t statistic, and flipping signs leaves the divisor as it is.
    scaled = maps[:, live] / np.sqrt(squares[live] + _FLOOR * squares.max())
    observed = scaled.sum(axis=0)
    observed *= np.sqrt(count / (inflation * count - (inflation - 1) * observed**2))
    if 2**count <= N_FLIPS:
        signs = 1.0 - 2 * ((np.arange(2 ** (count - 1))[:, None] >> np.arange(count)) & 1)
    else:
        signs = np.vstack([np.ones(count), np.random.default_rng(0).choice([-1.0, 1.0], (N_FLIPS // 2 - 1, count))])
    highest, lowest = np.full(len(signs), -np.inf), np.full(len(signs), np.inf)
    with one_blas_thread():
        for start in range(0, len(live), _CELLS_AT_ONCE):
            sums = signs @ scaled[:, start : start + _CELLS_AT_ONCE]
            highest, lowest = np.maximum(highest, sums.max(axis=1)), np.minimum(lowest, sums.min(axis=1))
    # Each pattern also stands for its opposite. The first is the real one, which `p_values` counts.
    p[live] = p_values(observed, np.append(highest[1:], -lowest))
    return p


def subject_factors(maps: np.ndarray) -> np.ndarray:
    """What each subject's map is multiplied by, so that a strong one does not drown the rest. Signs play no part."""
    sizes = np.sqrt(np.sum(maps**2, axis=1))
    return np.divide(1, sizes, np.zeros(len(sizes)), where=sizes > 0)


def group_evidence(work: StudyWork, evidence: Sequence[Sequence[Evidence]]) -> GroupEvidence | None:
    """From each window's evidence of each subject. There is none unless the subjects share a space."""
    by_subject = list(zip(*evidence, strict=True))
    if work.space is None and len(by_subject) > 1:
        return None
    space: Space = work.space or Unplaced(work.columns)  # type: ignore[assignment]
    cells = np.flatnonzero(np.any(work.covered, axis=0) if work.space else np.ones(space.shape))

    def smoothed(subject: int, units: slice | int = slice(None)) -> np.ndarray:
        return np.concatenate(
            [space.smooth(subject, own.of_units(units))[0].flat[cells] for own in by_subject[subject]]
        )

    maps = np.array([smoothed(subject) for subject in range(len(by_subject))])
    across, mean, shape = tested_across(work), maps.mean(axis=0), (len(evidence), len(cells))
    if not across:
        return GroupEvidence(space.shape, cells, mean.reshape(shape), None, [])
    factors, p = subject_factors(maps), np.zeros(len(mean))
    if len(maps) > 1:
        p = flip_p_values(factors[:, None] * maps)
    # A chance likeness among one class's items is there for every subject, so the items are tested too.
    if len(maps) == 1 or work.units.shared:
        units = range(work.units.count)
        of_units = [sum(factor * smoothed(subject, unit) for subject, factor in enumerate(factors)) for unit in units]
        p = np.maximum(p, flip_p_values(np.array(of_units), max(work.units.inflation)))
    found = GroupEvidence(space.shape, cells, mean.reshape(shape), p.reshape(shape), [])
    found.clusters.extend(_clusters(work, space, found, window, own) for window, own in enumerate(evidence))
    return found


def _clusters(
    work: StudyWork, space: Space, found: GroupEvidence, window: int, evidence: Sequence[Evidence]
) -> pd.DataFrame:
    assert found.p is not None
    mean, p = found.as_map(found.mean[window]), found.as_map(found.p[window], 1)
    labels, peaks = cluster_peaks(space, p <= work.settings.maps.level, -p, mean)
    return pd.DataFrame(
        {
            "cluster": np.arange(len(peaks)) + 1,
            **space.describe_clusters(labels, peaks),
            "evidence": mean.flat[peaks],
            "p": p.flat[peaks],
            "subjects": count_subjects(work, space, evidence, labels)[labels.flat[peaks]],
        }
    )
