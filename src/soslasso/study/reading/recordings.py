"""Reading one subject's files, with every row they hold."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from soslasso.formats.tables import Table, read_table
from soslasso.study.reading.files import SubjectFiles
from soslasso.study.reading.images import Image, Voxels, blank_rows, front_of_brain, read_mask, read_volumes
from soslasso.study.reading.pairing import images_of_rows, pair_with_runs
from soslasso.study.reading.runs import Design, design_runs
from soslasso.study.reading.tables import (
    ROLES,
    read_labels,
    read_numbers,
    read_options,
    read_per_column,
    read_with_points,
    rows_in_use,
)
from soslasso.study.reading.trials import apply_filters
from soslasso.study.schema import StudyFile, TablesSection

# BIDS's column for a stimulus, and two names that data sets use instead.
_STIMULUS_COLUMNS = ("stim_file", "identifier", "stimulus")


@dataclass
class Recording:
    """A subject's rows, as its files give them.

    `labels` holds the text of the column that plays each of `ROLES`, with "" where it is missing.
    `xyz_file` is for messages.
    """

    id: str
    X: np.ndarray
    file: Path
    tables: list[Table]
    labels: dict[str, np.ndarray]
    xyz: np.ndarray | None = None
    xyz_file: Path | None = None
    voxels: Voxels | None = None
    columns: np.ndarray | None = None  # of a matrix, those that its mask keeps
    digest: str | None = None  # of the raw files, when X is computed from them
    onsets: np.ndarray | None = None  # of events: seconds into each row's run, or NaN
    stimuli: np.ndarray | None = None  # what each row showed, where a column of the usual names says so
    merged: bool = False  # each row stands for a block or condition, and the tables hold its first event
    notes: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        """Where a user finds a row."""
        for table in self.tables:
            if row < len(table):
                return f"{table.source}, row {table.row_numbers[row]}"
            row -= len(table)
        raise IndexError(row)


def read_recording(entry: SubjectFiles, settings: StudyFile) -> Recording:
    """Read the files of an entry from `subject_files`."""
    if entry.samples:
        tables = [read_table(entry.samples, read_options(settings.tables))]
    else:
        events = pair_with_runs(entry.images or (), entry.events or (), "events")
        tables = [read_with_points(file, settings.tables) for file in events]
    labels = {}
    for role in ROLES:
        column = getattr(settings, role)
        # Events come in a file per run, so they need no column that says which.
        says_run = column.casefold() == "run" if column else role == "runs"
        if entry.events and says_run and not (column and any(column in table for table in tables)):
            labels[role] = np.repeat(np.arange(1, len(tables) + 1), [len(table) for table in tables]).astype(str)
        elif column:
            labels[role] = read_labels(tables, column)
    source = entry.matrix or (entry.images or [])[0]
    recording = Recording(entry.id[0], np.empty((0, 0)), source, tables, labels)
    for column in _STIMULUS_COLUMNS:
        if all(column in table for table in tables) and any(stimuli := read_labels(tables, column)):
            recording.stimuli = stimuli
            break
    if entry.images:
        _read_images(recording, entry, settings)
    else:
        _read_matrix(recording, entry, settings.matrices)
    if "runs" not in labels and all("run" in table for table in tables):
        recording.notes.append('The samples have a column "run", but the study does not say runs = "run".')
    return recording


def _read_images(recording: Recording, entry: SubjectFiles, settings: StudyFile) -> None:
    assert entry.images and entry.mask
    images = [Image.open(file) for file in entry.images]
    voxels = read_mask(entry.mask, images[0])
    recording.voxels, recording.xyz, recording.xyz_file = voxels, voxels.xyz, recording.file
    if not images[0].space:
        recording.notes.append("The images have no sform or qform, so left, right and the origin are guesses.")
    if entry.events:
        _estimate(recording, entry, images, settings)
        return
    volumes, needed = {image.file: image.n_volumes for image in images}, rows_in_use(recording.labels, settings)
    rows = images_of_rows(recording.tables[0], volumes, needed, entry.row_images, recording.notes)
    recording.X = blank_rows(len(recording.tables[0]), voxels, recording.file)
    runs = np.zeros(len(recording.X), int)
    for run, image in enumerate(images, start=1):
        read_volumes(image, voxels, entry.mask, recording.X, rows[image.file])
        runs[rows[image.file]] = run
    if len(images) > 1 and min(volumes.values()) > 1:
        recording.labels.setdefault("runs", runs.astype(str))


def _estimate(recording: Recording, entry: SubjectFiles, images: list[Image], settings: StudyFile) -> None:
    assert entry.mask and recording.voxels
    designs = design_runs(images, entry, recording.tables, recording.labels, settings, recording.notes)
    recording.digest = _digest(images, designs)
    _merge_rows(recording, designs, settings)
    ends = np.cumsum([len(design.filters) for design in designs])
    recording.X = blank_rows(ends[-1], recording.voxels, recording.file)
    for image, design, estimates in zip(images, designs, np.split(recording.X, ends[:-1]), strict=True):
        volumes = blank_rows(image.n_volumes, recording.voxels, image.file)
        read_volumes(image, recording.voxels, entry.mask, volumes, np.arange(image.n_volumes))
        estimates[:] = apply_filters(design.filters, volumes)


def _digest(images: list[Image], designs: list[Design]) -> str:
    """The estimates' last digits vary between machines, and a study should resume on any of them."""
    digest = hashlib.sha256()
    for image, design in zip(images, designs, strict=True):
        digest.update(design.events.times.tobytes())
        for file in filter(None, [image.nifti.file_map["image"].filename, design.events.source, design.confounds]):
            with Path(file).open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _merge_rows(recording: Recording, designs: list[Design], settings: StudyFile) -> None:
    """Keep a row for each estimate. What it showed is the set of things that its events showed."""
    starts = np.cumsum([0, *map(len, recording.tables)])[:-1]
    members = [start + rows for start, design in zip(starts, designs, strict=True) for rows in design.members]
    first = [rows[0] for rows in members]
    recording.onsets = np.concatenate([design.events.onsets for design in designs])[first]
    recording.merged = settings.glm.estimates != "trial"
    if not recording.merged:
        return

    def joined(labels: np.ndarray) -> np.ndarray:
        return np.array(["+".join(sorted(set(labels[rows]) - {""})) for rows in members])

    for role, labels in recording.labels.items():
        recording.labels[role] = joined(labels) if role in ("average", "items") else labels[first]
    if recording.stimuli is not None:
        recording.stimuli = joined(recording.stimuli)
    recording.tables = [
        table.take(np.array([rows[0] for rows in design.members]))
        for table, design in zip(recording.tables, designs, strict=True)
    ]


def _read_matrix(recording: Recording, entry: SubjectFiles, options: TablesSection) -> None:
    X = read_numbers(recording.file, options, entry.matrix_variable)
    n_samples, n_columns = len(recording.tables[0]), X.shape[1]
    if len(X) != n_samples:
        hint = ". It should be rows by features, so transpose it." if n_columns == n_samples else ""
        raise ValueError(f"{entry.samples} has {n_samples} rows, but {recording.file} has {len(X)}{hint}")
    columns = np.arange(n_columns)
    if entry.mask:
        mask = read_per_column(entry.mask, n_columns, options)
        if mask.shape[1] != 1 or not len(columns := np.flatnonzero(np.nan_to_num(mask))):
            raise ValueError(f"the mask {entry.mask} must be one vector, with at least one value that is not 0")
    recording.X, recording.columns = X if len(columns) == n_columns else X[:, columns], columns
    if entry.coordinates:
        xyz = read_per_column(entry.coordinates, n_columns, options, entry.coordinates_variable)[columns]
        if xyz.shape[1] > 3:
            raise ValueError(f"{entry.coordinates} has {xyz.shape[1]} coordinates for each feature, not 1, 2 or 3")
        if len(unknown := np.flatnonzero(~np.isfinite(xyz).all(axis=1))):
            raise ValueError(f"{entry.coordinates} gives no place for feature {columns[unknown[0]]} (counting from 0)")
        if entry.afni_axes:
            xyz[:, :2] = 0 - xyz[:, :2]  # unlike negation, this leaves no -0 to print
        if front_of_brain(xyz) < 0:
            recording.notes.append(
                "The coordinates reach further forward than a brain does, so the maps may be mirrored left to "
                f"right and front to back. If so, set afni_axes = {str(not entry.afni_axes).lower()}."
            )
        recording.xyz, recording.xyz_file = xyz, entry.coordinates
