"""Reading the subjects' files, with every row they hold."""

from pathlib import Path

import numpy as np

from soslasso.formats.labels import label_key
from soslasso.runtime.progress import progress
from soslasso.study.notes import Caution
from soslasso.study.reading.confounds import check_patterns
from soslasso.study.reading.covariates import read_covariates
from soslasso.study.reading.epochs import Epochs, are_epochs, read_epochs
from soslasso.study.reading.files import SubjectFiles, naming, subject_files
from soslasso.study.reading.images import front_of_brain
from soslasso.study.reading.labels import read_labels
from soslasso.study.reading.pairing import pair_with_runs
from soslasso.study.reading.scans import read_images
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.tables import read_numbers, read_per_column, read_samples, read_with_points
from soslasso.study.schema import StudyFile, TablesSection

# No head, or grid of electrodes, is under a millimetre across.
_LEAST_SPAN_MM = 1


def read_subjects(settings: StudyFile, folder: Path, cache: Path | None = None) -> list[Subject]:
    """Find all the files, and then read them."""
    entries, subjects = subject_files(settings, folder), []
    check_patterns([file for entry in entries for file in entry.confounds or ()], settings)
    with progress("Reading", len(entries)) as advance:
        for entry in entries:
            with naming(entry.id[0]):
                subjects.append(_read_subject(entry, settings, cache, alone=len(entries) == 1))
            advance()
    return subjects


def _read_subject(files: SubjectFiles, settings: StudyFile, cache: Path | None, alone: bool) -> Subject:
    epochs = read_epochs(files.matrix) if files.matrix and are_epochs(files.matrix) else None
    if files.samples:
        tables = [read_samples(files.samples, settings.tables)]
    elif epochs:
        tables = [epochs.table]
    else:
        events = pair_with_runs(files.data, files.events or (), "events")
        tables = [read_with_points(file, settings.tables) for file in events]
    subject = Subject(files, tables, read_labels(tables, files, settings, alone), settings)
    if files.images:
        read_images(subject, settings, cache)
    else:
        _read_matrix(subject, settings.matrices, epochs)
    subject.covariates = read_covariates(subject, settings)
    if "runs" not in subject.labels and "run" in tables[0]:
        subject.notes.append(Caution('The samples have a column "run", but the study does not say runs = "run".'))
    return subject


def _read_matrix(subject: Subject, options: TablesSection, epochs: Epochs | None) -> None:
    files, n_samples = subject.files, len(subject.rows)
    X = epochs.rows_for(n_samples) if epochs else read_numbers(subject.file, options, files.matrix_variable, timed=True)
    n_columns, layout = X.shape[1], "rows by features" if X.ndim == 2 else "rows x channels x times"
    if len(X) != n_samples:
        hint = f". It should be {layout}, so transpose it." if n_samples in X.shape else ""
        raise ValueError(f"{files.samples} has {n_samples} rows, but {subject.file} has {len(X)}{hint}")
    if not epochs and subject.file.suffix.lower() not in (".npy", ".npz", ".mat"):
        X = X[_rows_by_name(subject, options)]
    columns = np.arange(n_columns)
    if files.mask:
        mask = read_per_column(files.mask, n_columns, options)
        if mask.shape[1] != 1 or not len(columns := np.flatnonzero(np.nan_to_num(mask))):
            raise ValueError(f"the mask {files.mask} must be one vector, with at least one value that is not 0")
    subject.X, subject.columns = X if len(columns) == n_columns else X[:, columns], columns
    subject.n_columns = n_columns
    if X.ndim == 3:
        subject.X, subject.n_times = subject.X.reshape(n_samples, -1), X.shape[2]
    if epochs:
        subject.xyz, subject.seconds = None if epochs.xyz is None else epochs.xyz[columns], epochs.seconds
    if files.coordinates:
        subject.xyz = xyz = read_per_column(files.coordinates, n_columns, options, files.coordinates_variable)[columns]
        if xyz.shape[1] > 3:
            raise ValueError(f"{files.coordinates} has {xyz.shape[1]} coordinates for each feature, not 1, 2 or 3")
        if len(unknown := np.flatnonzero(~np.isfinite(xyz).all(axis=1))):
            raise ValueError(f"{files.coordinates} gives no place for feature {columns[unknown[0]]} (counting from 0)")
        if X.ndim == 3 and 0 < (span := np.ptp(xyz, axis=0).max()) < _LEAST_SPAN_MM:
            raise ValueError(f"{files.coordinates} spans only {span:.2g}, so it is likely in metres. Give it in mm.")
        if files.afni_axes:
            xyz[:, :2] = 0 - xyz[:, :2]  # unlike negation, this leaves no -0 to print
        if front_of_brain(xyz) < 0:
            caution = (
                "The coordinates reach further forward than a brain does, so the maps may be mirrored left to "
                f"right and front to back. If so, set afni_axes = {str(not files.afni_axes).lower()}."
            )
            subject.notes.append(Caution(caution))


def _rows_by_name(subject: Subject, options: TablesSection) -> np.ndarray | slice:
    """The matrix's row for each sample: by the names in its first column, if the samples have them too."""
    (samples,) = subject.tables
    columns = {name: samples.texts(name) for name in samples.distinct_names if not samples.is_numeric(name)}
    if ids := {name: texts for name, texts in columns.items() if len(set(texts)) == len(texts)}:
        matrix = read_samples(subject.file, options)
        names = matrix.texts(matrix.names[0]) if matrix.names[0] in matrix.distinct_names else []
        places = {label_key(text): row for row, text in enumerate(names)}
        for name, texts in ids.items():
            unknown = [text for text in texts if label_key(text) not in places]
            if not unknown:
                subject.notes.append(f"The matrix's rows were paired by {name}.")
                return np.array([places[label_key(text)] for text in texts])
            if 2 * len(unknown) < len(texts):
                raise ValueError(f"{subject.file} has no row {unknown[0]!r}, which {samples.source} lists")
    return slice(None)
