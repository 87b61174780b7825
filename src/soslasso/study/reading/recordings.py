"""Reading one subject's files, with every row they hold."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from soslasso.formats.arrays import read_matrix
from soslasso.formats.tables import ReadOptions, Table, read_table
from soslasso.study.reading import bids, events, trials
from soslasso.study.reading.confounds import read_confounds
from soslasso.study.reading.files import advising_keys
from soslasso.study.reading.images import Image, Voxels, front_of_brain, read_mask, read_volumes
from soslasso.study.reading.tables import read_per_column
from soslasso.study.schema import StudyFile, SubjectSection, TablesSection

ROLES = ("target", "runs", "folds", "blocks", "average", "items", "include")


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
    onsets: np.ndarray | None = None  # seconds into the run, for events
    stimuli: np.ndarray | None = None
    merged: bool = False
    notes: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        """Where a user finds a row."""
        for table in self.tables:
            if row < len(table):
                return f"{table.source}, row {table.row_numbers[row]}"
            row -= len(table)
        raise IndexError(row)


def read_recording(entry: SubjectSection, settings: StudyFile) -> Recording:
    """Read the files of an entry from `subject_files`."""
    options = ReadOptions(**settings.tables.model_dump())
    tables = [read_table(file, options) for file in filter(None, [entry.samples, *(entry.events or ())])]
    labels = {}
    for role in ROLES:
        column = getattr(settings, role)
        # Events come in a file per run, so they need no column that says which.
        implied = entry.events and column and column.casefold() == "run"
        if implied and not any(column in table for table in tables):
            labels[role] = _file_numbers([len(table) for table in tables])
        elif column:
            labels[role] = np.concatenate([table.labels(column, allow_missing=True) for table in tables]).astype(str)
    source = entry.matrix or (entry.images or [])[0]
    recording = Recording(entry.id[0], np.empty((0, 0)), source, tables, labels)
    if entry.images:
        _read_images(recording, entry, settings)
    else:
        _read_matrix(recording, entry, settings.matrices)
    if "runs" not in labels and all("run" in table for table in tables):
        recording.notes.append('The samples have a column "run", but the study does not say runs = "run".')
    return recording


def _file_numbers(lengths: list[int]) -> np.ndarray:
    return np.repeat(np.arange(1, len(lengths) + 1), lengths).astype(str)


def _read_images(recording: Recording, entry: SubjectSection, settings: StudyFile) -> None:
    assert entry.images and entry.mask
    images = [Image.open(file) for file in entry.images]
    voxels = read_mask(entry.mask, images[0])
    recording.voxels, recording.xyz, recording.xyz_file = voxels, voxels.xyz, recording.file
    if not images[0].space:
        recording.notes.append("The images have no sform or qform, so left, right and the origin are guesses.")
    rows_per_file = [image.n_volumes for image in images]
    if entry.events:
        _estimate_trials(recording, entry, images, settings)
        rows_per_file = [len(table) for table in recording.tables]
    elif sum(rows_per_file) != len(recording.tables[0]):
        named = f"{recording.file} has" if len(images) == 1 else f"{recording.file} and the other images have"
        raise ValueError(
            f"{entry.samples} has {len(recording.tables[0])} rows, but {named} {sum(rows_per_file)} volumes"
        )
    else:
        recording.X = read_volumes(images, voxels, entry.mask)
    if "runs" not in recording.labels and len(images) > 1 and min(rows_per_file) > 1:
        recording.labels["runs"] = _file_numbers(rows_per_file)


def _estimate_trials(recording: Recording, entry: SubjectSection, images: list[Image], settings: StudyFile) -> None:
    assert entry.events and entry.mask and recording.voxels
    for kind, files in (("events", entry.events), ("confounds", entry.confounds)):
        if files and len(files) != len(images):
            raise ValueError(
                f"there are {len(images)} runs ({images[0].file}...) but {len(files)} {kind} files ({files[0]}...)"
            )
        for image, file in zip(images, files or (), strict=False):
            bids.check_pairing(image, file)
    options = ReadOptions(**settings.tables.model_dump())
    confounds, designs = [read_table(file, options) for file in entry.confounds or ()], []
    for run, (image, table) in enumerate(zip(images, recording.tables, strict=True)):
        nuisance = read_confounds(confounds[run], image, settings.glm) if confounds else None
        designs.append(events.design_matrix(table, image, nuisance, settings.glm))
    recording.X = np.vstack(
        [
            trials.trial_estimates(read_volumes([image], recording.voxels, entry.mask), design, seen)
            for image, (design, seen) in zip(images, designs, strict=True)
        ]
    )
    if unseen := sum(np.count_nonzero(~seen) for _, seen in designs):
        recording.notes.append(f"Events too near their run's edge to be estimated, which get NaN: {unseen}.")
    recording.onsets = np.concatenate([table.numbers("onset") for table in recording.tables])
    times = [bids.repetition_time(image, settings.glm) for image in images]
    # The estimates' last digits vary between machines, and a study should resume on any of them.
    digest = hashlib.sha256(repr(times).encode())
    for file in (
        *(image.nifti.file_map["image"].filename for image in images),
        *entry.events,
        *(entry.confounds or ()),
    ):
        with Path(file).open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    recording.digest = digest.hexdigest()
    recording.notes.append(
        f"Trials were estimated with {', '.join(f'{tr:g}' for tr in sorted(set(times)))} s between volumes."
    )


def _read_matrix(recording: Recording, entry: SubjectSection, options: TablesSection) -> None:
    with advising_keys("matrices"):
        X = np.asarray(read_matrix(recording.file, entry.matrix_variable, **options.model_dump()))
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
