"""Raw runs: which of their events can be estimated, which share one estimate, and the estimates."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from soslasso.formats.labels import listing
from soslasso.formats.tables import Table
from soslasso.study.grouping import codes, first_rows, joined, split_like
from soslasso.study.reading.bids import volume_times
from soslasso.study.reading.confounds import read_confounds
from soslasso.study.reading.images import Image, Mask
from soslasso.study.reading.pairing import pair_with_runs
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.trials import apply_filters, cosine_drifts, event_responses, trial_filters
from soslasso.study.schema import StudyFile

MAX_DESIGN_VALUES = 2**26  # a run's events times its volumes
# Seconds. Of an event that ends longer before the first volume, or starts closer to the last, too little is seen.
_LONGEST_BEFORE, _SHORTEST_SEEN = 6.0, 4.0
# Shares of events that start after their run's end: in a typical run, and in one that was cut short.
_MOST_LATE, _MOST_LATE_IN_ONE_RUN = 0.1, 0.5
# Seconds. A longer pause ends a block, and a shorter stretch of one class is a trial or two.
_LONGEST_PAUSE, _SHORTEST_BLOCK = 5.0, 8.0
_MOST_SHORT_BLOCKS = 0.25
_SECONDS_BETWEEN_RUNS = 1e6  # longer than any run


class RawRun:
    """One run's events, in seconds, beside the `times` of its volumes. An event without a time has a NaN onset."""

    def __init__(self, image: Image, events: Table, confounds: Path | None, settings: StudyFile) -> None:
        self.image, self.source, self.confounds, self._settings = image, Path(events.source), confounds, settings
        self.times = times = volume_times(image, self.source, settings.glm)
        self.tr = float(np.median(np.diff(times)))
        if len(events) * len(times) > MAX_DESIGN_VALUES:
            raise ValueError(
                f"{self.source} has {len(events):,} events for {len(times):,} volumes; the limit on their product "
                f"is {MAX_DESIGN_VALUES:,}"
            )
        onsets, durations = events.matrix(["onset", "duration"], allow_missing=True).T
        known = durations >= 0
        self.onsets = np.where(durations < 0, np.nan, onsets)
        self.durations = np.where(known, durations, np.median(durations[known]) if known.any() else 0.0)
        ends = self.onsets + self.durations
        self.usable = (ends >= times[0] - _LONGEST_BEFORE) & (self.onsets <= times[-1] - _SHORTEST_SEEN)
        n_timed = int(np.isfinite(self.onsets).sum())
        self.late_share = np.count_nonzero(self.onsets > times[-1] + self.tr) / max(n_timed, 1)

    def leaders(self, labels: dict[str, np.ndarray], compared: np.ndarray) -> np.ndarray:
        """For each event, the first of those that share its estimate. Only those that are `compared` can share."""
        estimates, group = self._settings.glm.estimates, np.arange(len(compared))
        if estimates == "trial" or not compared.any():
            return group
        group[compared] = -1
        if estimates == "block" and "blocks" not in labels:
            group[compared] = -self._find_blocks(labels["target"][compared], compared)
        group = codes(group, *(labels[role] for role in ("target", "runs", "folds", "blocks") if role in labels))
        return first_rows(group)[group]

    def _find_blocks(self, classes: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Number the blocks of `members` from 1. A new one begins after a pause, or where the class changes."""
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

    def filters(self, leaders: np.ndarray, compared: np.ndarray, notes: list[str]) -> np.ndarray:
        """For each of the leaders, the filter that gives its estimate, or NaN if it cannot be made."""
        glm, image = self._settings.glm, self.image
        nuisance = cosine_drifts(self.times, glm.high_pass)
        if self.confounds:
            columns = read_confounds(self.confounds, self._settings, notes)
            if len(columns) != image.n_volumes:
                raise ValueError(
                    f"{self.confounds} has {len(columns)} rows, but {image.file} has {image.n_volumes} volumes"
                )
            nuisance = np.hstack([nuisance, columns])
        # Every event with a time is modelled, since even one that is dropped adds to the signal.
        each = np.nan_to_num(event_responses(self.onsets, self.durations, self.times, glm.hrf))
        first = np.unique(leaders)
        responses = np.column_stack([each[:, leaders == leader].sum(axis=1) for leader in first])
        try:
            filters = trial_filters(responses, nuisance, compared[first])
        except ValueError as error:
            raise ValueError(f"{image.file}: {error}") from None
        filters[~self.usable[first]] = np.nan
        return filters


def _check_clock(runs: Sequence[RawRun]) -> None:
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


def _digest(runs: Sequence[RawRun]) -> str:
    """The estimates' last digits vary between machines, and a study should resume on any of them."""
    digest = hashlib.sha256()
    for run in runs:
        digest.update(run.times.tobytes())
        for file in filter(None, [run.image.nifti.file_map["image"].filename, run.source, run.confounds]):
            with Path(file).open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def estimate_runs(subject: Subject, images: Sequence[Image], mask: Mask, settings: StudyFile) -> None:
    """Give the subject a row for each event. The first event of a block or condition stands for all of it."""
    files, notes, in_use = subject.files, subject.notes, subject.in_use
    confounds = pair_with_runs(files.data, files.confounds, "confounds") if files.confounds else [None] * len(images)
    runs = [RawRun(*own, settings) for own in zip(images, subject.tables, confounds, strict=True)]
    _check_clock(runs)
    timings = sorted({f"{run.tr:g} s apart, from {run.times[0]:g} s" for run in runs})
    notes.append(f"Each {settings.glm.estimates} was estimated from volumes {' or '.join(timings)}.")
    subject.X, leader, n_dropped = mask.blank_rows(len(in_use)), subject.rows.copy(), 0
    for run, rows in zip(runs, split_like(subject.rows, subject.tables), strict=True):
        compared = run.usable & in_use[rows]
        leaders = run.leaders({role: column[rows] for role, column in subject.labels.items()}, compared)
        filters = run.filters(leaders, compared, notes)
        volumes = mask.blank_rows(run.image.n_volumes)
        mask.read(run.image, volumes, np.arange(len(volumes)))
        subject.X[rows[np.unique(leaders)]] = apply_filters(filters, volumes)
        leader[rows] = rows[leaders]
        n_dropped += np.isnan(filters[:, 0]).sum()
    subject.included &= leader == subject.rows
    subject.leaders = leader
    for role in subject.labels.keys() & {"average", "items", "stimuli"}:
        subject.labels[role] = joined(leader, subject.labels[role])
    subject.digest, subject.merged = _digest(runs), settings.glm.estimates != "trial"
    subject.onsets = np.concatenate([run.onsets + number * _SECONDS_BETWEEN_RUNS for number, run in enumerate(runs)])
    if n_dropped:
        notes.append(f"Events dropped for having no time, or too little of their response in the run: {n_dropped}.")
    if spare := sorted(set(files.events or ()) - {run.source for run in runs}):
        notes.append(f"Events files that go with no image: {listing([file.name for file in spare])}.")
