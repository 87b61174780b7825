"""The design of each raw run: which events share an estimate, and the filter that gives it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from soslasso.formats.labels import listing
from soslasso.formats.tables import Table
from soslasso.study.reading.bids import volume_times
from soslasso.study.reading.confounds import read_confounds
from soslasso.study.reading.events import Events, check_clock
from soslasso.study.reading.images import Image
from soslasso.study.reading.pairing import pair_with_runs
from soslasso.study.reading.tables import rows_in_use
from soslasso.study.reading.trials import cosine_drifts, event_responses, trial_filters
from soslasso.study.schema import StudyFile, SubjectSection


@dataclass(frozen=True)
class Design:
    """For each estimate, `members` lists its events, and `filters` has a row that is NaN if it cannot be made."""

    events: Events
    confounds: Path | None
    members: list[np.ndarray]
    filters: np.ndarray


def design_runs(
    images: Sequence[Image],
    entry: SubjectSection,
    tables: Sequence[Table],
    labels: dict[str, np.ndarray],
    settings: StudyFile,
    notes: list[str],
) -> list[Design]:
    """Check and design all of a subject's runs, before any volume is read. `tables` has each one's events."""
    runs = [
        Events.of(table, volume_times(image, Path(table.source), settings.glm))
        for image, table in zip(images, tables, strict=True)
    ]
    check_clock(runs)
    confounds: Sequence[Path | None] = [None] * len(runs)
    if entry.confounds:
        confounds = pair_with_runs([image.file for image in images], entry.confounds, "confounds")
    timings = sorted({f"{run.tr:g} s apart, from {run.times[0]:g} s" for run in runs})
    notes.append(f"Each {settings.glm.estimates} was estimated from volumes {' or '.join(timings)}.")
    designs, start = [], 0
    for image, events, file in zip(images, runs, confounds, strict=True):
        own = {role: column[start : start + len(events.onsets)] for role, column in labels.items()}
        designs.append(_design(image, events, file, own, settings, notes))
        start += len(events.onsets)
    if dropped := sum(np.isnan(design.filters[:, 0]).sum() for design in designs):
        notes.append(f"Events dropped for having no time, or too little of their response in the run: {dropped}.")
    if spare := sorted(set(entry.events or ()) - {Path(run.source) for run in runs}):
        notes.append(f"Events files that go with no image: {listing([file.name for file in spare])}.")
    return designs


def _design(
    image: Image,
    events: Events,
    confounds: Path | None,
    labels: dict[str, np.ndarray],
    settings: StudyFile,
    notes: list[str],
) -> Design:
    nuisance = cosine_drifts(events.times, settings.glm.high_pass)
    if confounds:
        columns, remarks = read_confounds(confounds, settings)
        if len(columns) != image.n_volumes:
            raise ValueError(f"{confounds} has {len(columns)} rows, but {image.file} has {image.n_volumes} volumes")
        nuisance = np.hstack([nuisance, columns])
        notes += remarks
    compared = events.usable & rows_in_use(labels, settings)
    members = _members(events, labels, compared, settings.glm.estimates)
    # Every event with a time is modelled, since even one that is dropped adds to the signal.
    each = np.nan_to_num(event_responses(events.onsets, events.durations, events.times, settings.glm.hrf))
    responses = np.column_stack([each[:, rows].sum(axis=1) for rows in members])
    first = [rows[0] for rows in members]
    try:
        filters = trial_filters(responses, nuisance, compared[first])
    except ValueError as error:
        raise ValueError(f"{image.file}: {error}") from None
    filters[~events.usable[first]] = np.nan
    return Design(events, confounds, members, filters)


def _members(events: Events, labels: dict[str, np.ndarray], compared: np.ndarray, estimates: str) -> list[np.ndarray]:
    """The events of each estimate, in the table's order. Those that the study does not use stay apart."""
    if estimates == "trial" or not compared.any():
        return list(np.arange(len(compared))[:, None])
    shared = [labels[role][compared] for role in ("target", "runs", "folds", "blocks") if role in labels]
    if estimates == "block" and "blocks" not in labels:
        shared.append(events.find_blocks(labels["target"][compared], compared))
    keys = dict(zip(np.flatnonzero(compared).tolist(), zip(*shared, strict=True), strict=True))
    members = defaultdict(list)
    for row in range(len(compared)):
        members[keys.get(row, row)].append(row)
    return [np.array(rows) for rows in members.values()]
