"""A subject's brain images as rows of features, and values for those features as images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from soslasso.study.notes import Caution
from soslasso.study.reading.atlases import values_on
from soslasso.study.reading.checkpoints import file_digests, remembered
from soslasso.study.reading.files import SubjectFiles, find_one
from soslasso.study.reading.images import Image, Mask, Scan, in_mask, indices_on
from soslasso.study.reading.meshes import Mesh, MeshMask, fsaverage5, read_mesh
from soslasso.study.reading.pairing import images_of_rows
from soslasso.study.reading.runs import estimate_runs
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.surfaces import CORTEX, Cifti, Hemispheres, open_image
from soslasso.study.schema import MeshSection, StudyFile

_LONGEST_LINE = 2000  # of voxels, in an MGH file that is not an overlay of a surface


def open_images(files: SubjectFiles) -> list[Image | Hemispheres | Cifti]:
    """The headers of a subject's images."""
    return [Hemispheres(files.sides[file]) if files.sides else open_image(file) for file in files.data]


def read_images(subject: Subject, settings: StudyFile, cache: Path | None) -> None:
    """Give the subject its `X`, `mask` and `xyz`. Estimates from raw runs are kept in the folder `cache`."""
    files, images = subject.files, open_images(subject.files)
    subject.notes += map(Caution, files.notes)
    mask: Mask | MeshMask
    if isinstance(images[0], Image):
        mask = _voxels(subject, images[0], images, settings, cache)
    else:
        mask = MeshMask(images[0], _meshes(files, settings))
        if files.masks:
            values = np.concatenate([own for own, _ in values_on(files.masks, mask.structures, subject.file)])
            mask.keep(in_mask(values, files.masks[0]))
    for image in images:
        mask.within(image)  # so that a stray file is refused before the others are read
    if files.events:
        groups = estimate_runs(subject, images, mask, settings, cache)
    else:
        _read_volumes(subject, images, mask)
        groups = [subject.X]
    if isinstance(mask, MeshMask) and not files.masks:
        # Such as the medial wall. Without any data, the subject is refused when its rows are selected.
        kept = np.all([_holds_data(rows.T) for rows in groups if np.isfinite(rows).any()], axis=0)
        if kept.any() and not kept.all():
            mask.keep(kept)
            subject.X = subject.X.compress(kept, axis=1)
    subject.mask, subject.xyz = mask, mask.xyz


def _holds_data(volumes: np.ndarray) -> np.ndarray:
    return (np.isfinite(volumes) & (volumes != 0)).any(axis=-1)


def _voxels(subject: Subject, first: Image, images: Sequence[Scan], settings: StudyFile, cache: Path | None) -> Mask:
    """Those of the masks. Without any, those that hold data in some image or, for raw runs, in all."""
    if first.format == "MGH" and first.shape[0] > _LONGEST_LINE:
        raise ValueError(f"{first.file} holds values on a surface, so give it as 'left' or 'right', with a 'mesh'")
    if settings.mesh:
        raise ValueError(f"{first.file} is a volume, so 'mesh' cannot apply")
    if not first.space:
        lack = "no sform or qform" if first.format == "NIfTI" else "no orientation in Analyze's format"
        subject.notes.append(Caution(f"The images have {lack}, so left, right and the origin are guesses."))
    if subject.files.masks:
        return Mask.from_files(subject.files.masks, first)

    def find() -> np.ndarray:
        counts = np.zeros(first.shape, np.int32)
        for image in images:
            if not isinstance(image, Image):
                raise ValueError(f"{image.file} is on the surface, but {first.file} is a volume")
            present = np.any([_holds_data(chunk) for chunk in image.chunks()], axis=0)
            counts[indices_on(first, image, np.argwhere(present))] += 1
        return np.argwhere(counts >= (len(images) if subject.files.events else 1))

    cache = cache if subject.files.events else None
    indices = remembered(cache, (file_digests(image.stored) for image in images), find)
    if not len(indices):
        raise ValueError(f"no voxel holds data in {first.file}" + " and all the other images" * (len(images) > 1))
    if subject.files.events:
        subject.notes.append(Caution("There is no mask, so every voxel with a signal is used, in the brain or not."))
    return Mask(first, indices)


def _meshes(files: SubjectFiles, settings: StudyFile) -> dict[str, Mesh]:
    if isinstance(settings.mesh, MeshSection):
        given = {side: find_one(files.folder, file) for side, file in settings.mesh if file}
        return {CORTEX[side]: read_mesh(file, side) for side, file in given.items()}
    if not (settings.mesh or files.space == "fsaverage5"):
        raise ValueError(
            f'{files.data[0]} is on the surface, so the study needs a mesh: mesh = "fsaverage5", or its midthickness '
            'surfaces as mesh = { left = "L.midthickness.surf.gii", right = "R.midthickness.surf.gii" }'
        )
    if files.space and not files.space.startswith("fsaverage"):
        raise ValueError(f"{files.data[0]} is in the space {files.space}, but the mesh is fsaverage5")
    return {name: fsaverage5(side) for side, name in CORTEX.items()}


def _read_volumes(subject: Subject, images: Sequence[Scan], mask: Mask | MeshMask) -> None:
    volumes = {image.file: image.n_volumes for image in images}
    rows = images_of_rows(subject.tables[0], volumes, subject.in_use, subject.files.row_images, subject.notes)
    subject.X, runs = mask.blank_rows(len(subject.rows)), np.zeros_like(subject.rows)
    for run, image in enumerate(images, start=1):
        mask.read(image, subject.X, rows[image.file])
        runs[rows[image.file]] = run
    if len(images) > 1 and min(volumes.values()) > 1:
        subject.labels.setdefault("runs", runs.astype(str))


def write_image(subject: Subject, values: np.ndarray, folder: Path, name: str) -> None:
    """Save a value for each feature: as NIfTI, GIFTI or CIFTI, whichever is like the subject's own images."""
    assert subject.mask
    subject.mask.save(values, folder / f"{subject.id}_{name}")
