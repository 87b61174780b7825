"""A subject's brain images as rows of features, and values for those features as images."""

from pathlib import Path

import numpy as np

from soslasso.study.reading.images import Image, Mask
from soslasso.study.reading.pairing import images_of_rows
from soslasso.study.reading.runs import estimate_runs
from soslasso.study.reading.subjects import Subject
from soslasso.study.schema import StudyFile


def read_images(subject: Subject, settings: StudyFile, cache: Path | None) -> None:
    """Give the subject its `X`, `mask` and `xyz`. Estimates from raw runs are kept in the folder `cache`."""
    files = subject.files
    assert files.mask
    images = [Image(file) for file in files.data]
    subject.mask = mask = Mask(files.mask, images[0])
    subject.xyz = mask.xyz
    if not images[0].space:
        subject.notes.append("The images have no sform or qform, so left, right and the origin are guesses.")
    if files.events:
        estimate_runs(subject, images, mask, settings)
        return
    volumes = {image.file: image.n_volumes for image in images}
    rows = images_of_rows(subject.tables[0], volumes, subject.in_use, files.row_images, subject.notes)
    subject.X, runs = mask.blank_rows(len(subject.rows)), np.zeros_like(subject.rows)
    for run, image in enumerate(images, start=1):
        mask.read(image, subject.X, rows[image.file])
        runs[rows[image.file]] = run
    if len(images) > 1 and min(volumes.values()) > 1:
        subject.labels.setdefault("runs", runs.astype(str))


def write_image(subject: Subject, values: np.ndarray, folder: Path, name: str) -> None:
    """Save a value for each feature, in the format of the subject's own images."""
    assert subject.mask
    subject.mask.image(values).to_filename(folder / f"{subject.id}_{name}.nii.gz")
