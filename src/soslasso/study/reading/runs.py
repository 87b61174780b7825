"""Raw runs: which of their events can be estimated, which share one estimate, and the estimates."""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from soslasso.formats.labels import listing
from soslasso.formats.tables import Table
from soslasso.study.grouping import codes, first_rows, joined, split_like
from soslasso.study.reading.bids import volume_times
from soslasso.study.reading.checkpoints import file_digests, remembered
from soslasso.study.reading.confounds import Confounds, read_confounds
from soslasso.study.reading.images import Features, Scan
from soslasso.study.reading.pairing import pair_with_runs
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.trials import RunRecord, apply_filters, cosine_drifts, event_responses, trial_filters
from soslasso.study.schema import StudyFile

MAX_DESIGN_VALUES = 2**26  # a run's events times its volumes
# Seconds. Of an event that ends longer before the first volume, or starts closer to the last, too little is seen.
_LONGEST_BEFORE, _SHORTEST_SEEN = 6.0, 4.0
# Shares of events that start after their run's end: in a typical run, and in one that was cut short.
_MOST_LATE, _MOST_LATE_IN_ONE_RUN = 0.1, 0.5
# Seconds. A longer pause ends a block, and a shorter stretch of one class is a trial or two.
_LONGEST_PAUSE, _SHORTEST_BLOCK = 5.0, 8.0
_MOST_SHORT_BLOCKS = 0.25
_MOST_SCRUBBED = 0.5  # of the energy of a response
_SECONDS_BETWEEN_RUNS = 1e6  # longer than any run


class RawRun:
    """One run's events, in seconds, beside the `times` of its volumes. An event without a time has a NaN onset."""

    def __init__(self, image: Scan, events: Table, confounds: Path | None, settings: StudyFile) -> None:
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
        group = codes(
            group, *(labels[role] for role in ("target", "runs", "folds", "blocks", "side") if role in labels)
        )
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

    def filters(self, leaders: np.ndarray, compared: np.ndarray, notes: list[str]) -> tuple[np.ndarray, RunRecord]:
        """For each of the leaders, the filter that gives its estimate, or NaN if it cannot be made."""
        glm, image = self._settings.glm, self.image
        drifts, confounds = cosine_drifts(self.times, glm.high_pass), self._read_confounds(notes)
        # Every event with a time is modelled, since even one that is dropped adds to the signal.
        each = np.nan_to_num(event_responses(self.onsets, self.durations, self.times, glm.hrf))
        first = np.unique(leaders)
        responses = np.column_stack([each[:, leaders == leader].sum(axis=1) for leader in first])
        is_seen = (responses[confounds.scrubbed] ** 2).sum(axis=0) <= _MOST_SCRUBBED * (responses**2).sum(axis=0)
        try:
            filters = trial_filters(responses, np.hstack([drifts, confounds.values]), compared[first] & is_seen)
        except ValueError as error:
            n_scrubbed = confounds.scrubbed.sum()
            advice = f" Scrubbing takes {n_scrubbed}: raise its thresholds, or leave the run out." * bool(n_scrubbed)
            raise ValueError(f"{image.file}: {error}{advice}") from None
        filters[~(self.usable[first] & is_seen)] = np.nan
        in_time = np.argsort(self.onsets[first], kind="stable")
        design = {"events": responses[:, in_time], "confounds": confounds.values, "drifts": drifts}
        return filters, RunRecord(image.file, self.times, confounds.names, int(confounds.scrubbed.sum()), design)

    def _read_confounds(self, notes: list[str]) -> Confounds:
        n_volumes = self.image.n_volumes
        if not self.confounds:
            return Confounds(np.empty((n_volumes, 0)), [], np.zeros(n_volumes, bool))
        confounds = read_confounds(self.confounds, self._settings, notes)
        if (n_rows := len(confounds.values)) != n_volumes:
            raise ValueError(f"{self.confounds} has {n_rows} rows, but {self.image.file} has {n_volumes} volumes")
        return confounds

    @functools.cached_property
    def image_digest(self) -> bytes:
        return file_digests(self.image.stored)

    def estimates(self, filters: np.ndarray, mask: Features, cache: Path | None) -> np.ndarray:
        """Each filter's estimate at each feature."""

        def estimate() -> np.ndarray:
            volumes = mask.blank_rows(self.image.n_volumes)
            mask.read(self.image, volumes, np.arange(len(volumes)))
            return apply_filters(filters, volumes)

        return remembered(cache, [self.image_digest, filters.astype(np.float32), *mask.within(self.image)], estimate)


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


def _digest(runs: Sequence[RawRun], records: Sequence[RunRecord]) -> str:
    """The estimates' last digits vary between machines, and a study should resume on any of them."""
    digest = hashlib.sha256()
    for run, record in zip(runs, records, strict=True):
        tables = file_digests(filter(None, [run.source, run.confounds]))
        digest.update(run.times.tobytes() + run.image_digest + tables + repr(record.confounds).encode())
    return digest.hexdigest()


def estimate_runs(
    subject: Subject, images: Sequence[Scan], mask: Features, settings: StudyFile, cache: Path | None
) -> list[np.ndarray]:
    """Give the subject a row for each event in use, and return each run's. A block or condition has its first's."""
    files, notes, in_use = subject.files, subject.notes, subject.in_use
    confounds = pair_with_runs(files.data, files.confounds, "confounds") if files.confounds else [None] * len(images)
    runs = [RawRun(*own, settings) for own in zip(images, subject.tables, confounds, strict=True)]
    _check_clock(runs)
    timings = sorted({f"{run.tr:g} s apart, from {run.times[0]:g} s" for run in runs})
    notes.append(f"Each {settings.glm.estimates} was estimated from volumes {' or '.join(timings)}.")
    leader, n_dropped, filters, stored, records = subject.rows.copy(), 0, [], [], list[RunRecord]()
    for run, rows in zip(runs, split_like(subject.rows, subject.tables), strict=True):
        compared = run.usable & in_use[rows]
        leaders = run.leaders({role: column[rows] for role, column in subject.labels.items()}, compared)
        own, record = run.filters(leaders, compared, notes)
        first, leader[rows] = np.unique(leaders), rows[leaders]
        n_dropped += np.isnan(own[:, 0]).sum()
        filters.append(own[compared[first]])
        stored.append(rows[first[compared[first]]])
        records.append(record._replace(design={}) if records else record)
    subject.stored, subject.records = np.concatenate(stored), records
    subject.X = mask.blank_rows(len(subject.stored))
    for run, own, estimates in zip(runs, filters, of_runs := split_like(subject.X, filters), strict=True):
        estimates[:] = run.estimates(own, mask, cache)
    subject.included &= leader == subject.rows
    subject.leaders = leader
    for role in subject.labels.keys() & {"average", "items", "stimuli"}:
        subject.labels[role] = joined(leader, subject.labels[role])
    subject.digest, subject.merged = _digest(runs, records), settings.glm.estimates != "trial"
    subject.onsets = np.concatenate([run.onsets + number * _SECONDS_BETWEEN_RUNS for number, run in enumerate(runs)])
    if n_dropped:
        notes.append(f"Events dropped for having no time, or too little of their response in the run: {n_dropped}.")
    if spare := sorted(set(files.events or ()) - {run.source for run in runs}):
        notes.append(f"Events files that go with no image: {listing([file.name for file in spare])}.")
    return of_runs
