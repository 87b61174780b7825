"""From a subject's files to the rows that are fitted: selected, cleaned and averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from soslasso.study.grouping import codes, is_split
from soslasso.study.reading.recordings import Recording
from soslasso.study.schema import StudyFile
from soslasso.study.target import Target, included

_CHUNK_VALUES = 2**22
_GROUPINGS = ("runs", "folds", "blocks", "average", "items", "stimuli")

# The run and the target of each row of a table that has a target, also if the row was then left out.
Design = dict[int, tuple[str, float]]


@dataclass(kw_only=True)
class Subject(Recording):
    """A recording's rows that are fitted, with an entry for each in `y`, `rows`, `block` and `fold`.

    `rows` says where each was in the tables (the first of them, for an average), and `block` numbers those
    that must stay together. An independent trial is a block of its own. Only single trials have `onsets`.
    """

    y: np.ndarray
    rows: np.ndarray
    design: Design
    dropped_trials: int
    dropped_features: int = 0
    permutation_id: str | None = None
    block: np.ndarray = field(init=False)
    fold: np.ndarray = field(init=False)

    @property
    def table_file(self) -> str:
        return self.tables[0].source

    @property
    def has_blocks(self) -> bool:
        return bool(self.block.max() + 1 < len(self.y))

    @property
    def n_axes(self) -> int:
        return 0 if self.xyz is None else self.xyz.shape[1]

    @property
    def runs(self) -> np.ndarray:
        return self.labels.get("runs", np.full(len(self.y), ""))

    @property
    def cells(self) -> np.ndarray:
        """Numbers the rows by their run and by the fold that the table gives them."""
        return codes(self.runs, self.labels.get("folds", self.runs))

    @property
    def in_time(self) -> np.ndarray:
        """The rows run by run, in order of time."""
        return np.lexsort((self.rows if self.onsets is None else self.onsets, self.runs))


def make_subject(recording: Recording, target: Target, settings: StudyFile) -> Subject:
    """Keep the rows that the study asks for and that hold data."""
    y, wanted = target.values(recording), included(recording, settings)
    has_data = np.concatenate([np.isfinite(part).any(axis=1) for part in _row_chunks(recording.X)])
    if settings.classes or recording.onsets is not None:  # events files list more than trials
        wanted &= ~np.isnan(y)
    kept = wanted & has_data
    if not kept.any():
        raise ValueError(f"no row of {recording.tables[0].source} has both a class in use and data in {recording.file}")
    for role, values in recording.labels.items():
        if len(blank := np.flatnonzero(kept & (values == ""))):
            raise ValueError(
                f"{recording.place(blank[0])}: '{getattr(settings, role)}' has no value. Fill it in, or "
                "leave the row out with an 'include' column."
            )
    rows = np.flatnonzero(kept)
    labels = recording.labels if recording.stimuli is None else recording.labels | {"stimuli": recording.stimuli}
    merged = recording.merged or bool(settings.average)
    selected = replace(
        recording,
        X=recording.X if kept.all() else recording.X[rows],
        labels={role: labels[role][rows] for role in _GROUPINGS if role in labels},
        onsets=None if merged or recording.onsets is None else recording.onsets[rows],
        merged=merged,
    )
    subject = Subject(
        **vars(selected),
        y=y[rows].astype(np.int64) if target.classes else y[rows],
        rows=rows,
        design=_design(recording, y),
        dropped_trials=int(np.count_nonzero(wanted & ~has_data)),
    )
    if subject.dropped_trials:
        subject.notes.append(f"Trials dropped for being all NaN: {subject.dropped_trials}.")
    _blank_incomplete_features(subject)
    if not any((part != subject.X[0]).any() for part in _row_chunks(subject.X)):
        raise ValueError(f"every feature of {recording.file} is constant, or missing. Is the mask right?")
    if settings.average:
        _average(subject, target, settings.average)
    subject.block = np.arange(len(subject.y))
    return subject


def _design(recording: Recording, y: np.ndarray) -> Design:
    runs = recording.labels.get("runs", np.full(len(y), ""))
    rows = np.flatnonzero(~np.isnan(y))
    return dict(zip(rows.tolist(), zip(runs[rows].tolist(), y[rows].tolist(), strict=True), strict=True))


def _row_chunks(X: np.ndarray) -> list[np.ndarray]:
    step = max(1, _CHUNK_VALUES // X.shape[1])
    return [X[start : start + step] for start in range(0, len(X), step)]


def _blank_incomplete_features(subject: Subject) -> None:
    """Make each feature that lacks a value constant, so that it keeps its place and gets no weight."""
    present = sum(np.isfinite(part).sum(axis=0) for part in _row_chunks(subject.X))
    incomplete = np.asarray(present < len(subject.X))
    if not incomplete.any():
        return
    partly = incomplete & (present > 0)
    if partly.sum() > (~incomplete).sum():
        worst = subject.rows[np.argmin(np.isfinite(subject.X).sum(axis=1))]
        raise ValueError(
            f"most features of {subject.file} have NaN in some trial. The worst is that of "
            f"{subject.place(worst)}; leave such trials out with an 'include' column."
        )
    subject.X = np.where(incomplete, 0, subject.X)
    subject.dropped_features = int(incomplete.sum())
    subject.notes.append(f"Features left out for holding NaN or infinity: {subject.dropped_features:,}.")


def _average(subject: Subject, target: Target, column: str) -> None:
    items, first, item = np.unique(subject.labels["average"], return_index=True, return_inverse=True)
    must_agree = {"fold": subject.labels.get("folds"), "class": subject.y if target.classes else None}
    for name, values in must_agree.items():
        if values is not None and (split := is_split(item, values)).any():
            raise ValueError(
                f"{subject.table_file}: the rows where '{column}' is '{items[item[split][0]]}' are to be "
                f"averaged, but they are in more than one {name}"
            )
    repeats = [np.flatnonzero(item == index) for index in range(len(items))]
    dtype = np.promote_types(subject.X.dtype, np.float32)
    subject.X = np.array([subject.X[rows].mean(axis=0, dtype=float) for rows in repeats], dtype)
    subject.y = subject.y[first] if target.classes else np.bincount(item, subject.y) / np.bincount(item)
    subject.rows = subject.rows[first]
    # An average belongs to all its runs at once, and can trade labels only with others of the same runs.
    spans_runs = "runs" in subject.labels and is_split(item, subject.labels["runs"]).any()
    subject.labels = {
        role: np.array(["+".join(np.unique(labels[rows])) for rows in repeats])
        for role, labels in subject.labels.items()
    }
    if spans_runs:
        subject.labels["spanned runs"] = subject.labels.pop("runs")


def by_subject(subjects: Sequence[Subject], values: np.ndarray) -> list[np.ndarray]:
    """Split one value for each of all the subjects' rows."""
    return np.split(values, np.cumsum([len(subject.y) for subject in subjects])[:-1])
