"""A run's events: which can be estimated, and which share one estimate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soslasso.formats.tables import Table

MAX_DESIGN_VALUES = 2**26  # a run's events times its volumes
# Seconds. Of an event that ends longer before the first volume, or starts closer to the last, too little is seen.
_LONGEST_BEFORE, _SHORTEST_SEEN = 6.0, 4.0
# Shares of events that start after their run's end: in a typical run, and in one that was cut short.
_MOST_LATE, _MOST_LATE_IN_ONE_RUN = 0.1, 0.5
# Seconds. A longer pause ends a block, and a shorter stretch of one class is a trial or two.
_LONGEST_PAUSE, _SHORTEST_BLOCK = 5.0, 8.0
_MOST_SHORT_BLOCKS = 0.25


@dataclass(frozen=True)
class Events:
    """One run's events, in seconds, beside the `times` of its volumes. An event without a time has a NaN onset."""

    source: str
    onsets: np.ndarray
    durations: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, table: Table, times: np.ndarray) -> "Events":
        if len(table) * len(times) > MAX_DESIGN_VALUES:
            raise ValueError(
                f"{table.source} has {len(table):,} events for {len(times):,} volumes; the limit on their product "
                f"is {MAX_DESIGN_VALUES:,}"
            )
        onsets, durations = table.matrix(["onset", "duration"], allow_missing=True).T
        known = np.isfinite(durations) & (durations >= 0)
        timed = np.isfinite(onsets) & (known | np.isnan(durations))
        usual = np.median(durations[known]) if known.any() else 0.0
        return cls(table.source, np.where(timed, onsets, np.nan), np.where(known, durations, usual), times)

    @property
    def tr(self) -> float:
        return float(np.median(np.diff(self.times)))

    @property
    def usable(self) -> np.ndarray:
        """Whether enough of each event's response falls within the run."""
        ends = self.onsets + self.durations
        return (ends >= self.times[0] - _LONGEST_BEFORE) & (self.onsets <= self.times[-1] - _SHORTEST_SEEN)

    @property
    def late_share(self) -> float:
        timed = self.onsets[~np.isnan(self.onsets)]
        return np.count_nonzero(timed > self.times[-1] + self.tr) / max(len(timed), 1)

    def find_blocks(self, classes: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Number the blocks of `members`. A new one begins after a pause, or where the class changes."""
        order = np.argsort(self.onsets[members], kind="stable")
        onsets, classes = self.onsets[members][order], classes[order]
        ends = np.maximum.accumulate(onsets + self.durations[members][order])
        pauses = onsets[1:] - ends[:-1] > _LONGEST_PAUSE
        changes = classes[1:] != classes[:-1]
        begins = np.append(True, pauses | changes)
        lengths = np.diff(np.append(onsets[begins], ends[-1]))
        # Blocks cut out of a random order would depend on the labels, and permuting those would not be fair.
        if (changes & ~pauses).any() and np.quantile(lengths, _MOST_SHORT_BLOCKS) < _SHORTEST_BLOCK:
            raise ValueError(
                f'{self.source}: estimates = "block" needs a block design, but the class changes within '
                f"{_SHORTEST_BLOCK:g} s too often. Estimate trials, or name the column of blocks with 'blocks'."
            )
        return np.cumsum(begins)[np.argsort(order)]


def check_clock(runs: Sequence[Events]) -> None:
    """A few events may overrun a scan. Many mean that the volumes or the events are timed wrongly."""
    worst = max(runs, key=lambda run: run.late_share)
    if np.median([run.late_share for run in runs]) > _MOST_LATE or worst.late_share > _MOST_LATE_IN_ONE_RUN:
        raise ValueError(
            f"{worst.source}: {worst.late_share:.0%} of the events, the last at {np.nanmax(worst.onsets):g} s, start "
            f"after the end of their run ({len(worst.times)} volumes, {worst.tr:g} s apart). Are the times in "
            "seconds, and is tr under [glm] right? If the scan was cut short, remove those rows."
        )
    for run in runs:
        if not run.usable.any():
            raise ValueError(f"{run.source}: no event has an onset and a duration that lie within its run")
