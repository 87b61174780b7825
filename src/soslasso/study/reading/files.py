"""Finding each subject's files."""

import contextlib
import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from soslasso.runtime.text import natural_order
from soslasso.study.reading.bids import space_of
from soslasso.study.reading.bids_subjects import BidsStudy
from soslasso.study.reading.derivatives import NO_SPACE
from soslasso.study.reading.pairing import pair_hemispheres
from soslasso.study.reading.tables import advising_keys, read_samples
from soslasso.study.schema import StudyFile, SubjectSection

_PLACEHOLDER = re.compile(r"\{([^{}:]+)(?::0(\d)d?)?\}")


class SubjectFiles(SubjectSection):
    """An entry with its paths found. Where the table's columns filled them, `row_images` has each row's."""

    folder: Path  # of the study file
    data: list[Path]  # the images, or the matrix; of two hemispheres' files, the left
    row_images: list[Path] | None = None
    sides: dict[Path, dict[str, Path]] | None = None  # for each of `data`, the files by hemisphere
    masks: Sequence[Path] = ()  # of images; a feature is in all of them, or on a surface in its hemisphere's
    space: str | None = None  # as the images' names give it
    source: str | None = None  # the program that preprocessed them
    notes: Sequence[str] = ()


@contextlib.contextmanager
def naming(subject: str) -> Iterator[None]:
    """Put the subject's id in front of any complaint about its files."""
    try:
        with advising_keys("tables"):
            yield
    except ValueError as error:
        raise ValueError(f"Subject {subject}: {error}") from None
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        raise type(error)(f"Subject {subject}: {cause}") from None


def find_all(folder: Path, pattern: Path | str, subject: str = "") -> list[Path]:
    """The files that a path from the study file stands for. It may hold `{subject}` and wildcards."""
    name = Path(str(pattern).replace("{subject}", subject)).expanduser()
    if (folder / name).is_file():
        return [folder / name]
    matches = glob.glob(str(name), root_dir=folder)  # noqa: PTH207  Path.glob refuses absolute patterns
    # A link to nothing is kept, and refused when it is read: skipping it would lose a run.
    if files := [folder / match for match in sorted(matches, key=natural_order) if not (folder / match).is_dir()]:
        return files
    raise FileNotFoundError(f"there is no file {folder / name}")


def find_one(folder: Path, pattern: Path | str, subject: str = "") -> Path:
    """Like `find_all`, where only one file makes sense."""
    first, *others = find_all(folder, pattern, subject)
    if others:
        raise ValueError(f"{pattern} must name one file, but it matches {first} and {others[0]}")
    return first


def _fill_from_columns(pattern: str, samples: Path, folder: Path, settings: StudyFile) -> list[Path]:
    """Each row's image, which need not exist. `{run:02}` pads a value with zeros."""
    table = read_samples(samples, settings.tables)
    columns = {name: table.texts(name) for name, _ in _PLACEHOLDER.findall(pattern)}

    def image_of(row: int) -> Path:
        name = _PLACEHOLDER.sub(lambda field: glob.escape(columns[field[1]][row].zfill(int(field[2] or 0))), pattern)
        try:
            return find_one(folder, name)
        except FileNotFoundError:
            return folder / name

    return [image_of(row) for row in range(len(table))]


def _find_images(
    patterns: list[Path], subject: str, found: dict[str, Any], folder: Path, settings: StudyFile
) -> list[Path]:
    """The files of these patterns. If the table's columns fill them, `found` gets each row's."""
    first = str(patterns[0]).replace("{subject}", subject)
    if not ("samples" in found and len(patterns) == 1 and _PLACEHOLDER.search(first)) or (folder / first).is_file():
        return [file for pattern in patterns for file in find_all(folder, pattern, subject)]
    of_rows = _fill_from_columns(first, found["samples"], folder, settings)
    found.setdefault("row_images", of_rows)
    if images := [file for file in dict.fromkeys(of_rows) if file.is_file()]:
        return images
    raise FileNotFoundError(f"there is no file {of_rows[0]}")


def _find_files(entry: SubjectSection, subject: str, folder: Path, settings: StudyFile) -> SubjectFiles:
    found: dict[str, Any] = {"id": [subject]}
    for key in ("matrix", "coordinates", "samples"):
        if pattern := getattr(entry, key):
            found[key] = find_one(folder, pattern, subject)
    for key in ("images", "left", "right"):
        if patterns := getattr(entry, key):
            found[key] = _find_images(patterns, subject, found, folder, settings)
    for key in ("events", "confounds"):
        found[key] = [file for each in getattr(entry, key) or () for file in find_all(folder, each, subject)]
    return _completed(dict(entry) | found, folder)


def _completed(fields: dict[str, Any], folder: Path) -> SubjectFiles:
    """Find the mask, pair the hemispheres, and check that all the images are in one space."""
    sides = {side: fields[side] for side in ("left", "right") if fields.get(side)}
    if len(sides) == 2:
        sides["right"] = pair_hemispheres(sides["left"], sides["right"])
    images = fields["images"] = next(iter(sides.values()), fields.get("images") or [])
    if sides:
        fields["sides"] = {own[0]: dict(zip(sides, own, strict=True)) for own in zip(*sides.values(), strict=True)}
    if pattern := fields.get("mask"):
        by_side = sides or str(pattern).endswith((".gii", ".annot"))
        masks = find_all(folder, pattern, fields["id"][0]) if by_side else [find_one(folder, pattern, fields["id"][0])]
        fields["mask"], fields["masks"] = masks[0], [*fields.get("masks", ()), *masks]
    spaces = {space: file for file in reversed(images) if (space := space_of(file))}
    if len(spaces) > 1:
        raise ValueError(f"its images are in different spaces: {' and '.join(map(str, list(spaces.values())[:2]))}")
    fields["space"] = next(iter(spaces), fields.get("space"))
    return SubjectFiles.model_construct(**fields, folder=folder, data=images or [fields["matrix"]])


def _bids_files(settings: StudyFile, folder: Path) -> list[SubjectFiles]:
    assert settings.bids
    study, entries = BidsStudy(settings.bids, folder), []
    for subject in study.subjects:
        with naming(f"sub-{subject}"):
            fields = study.entry(subject) | {"id": [f"sub-{subject}"], "source": study.source, "space": NO_SPACE}
            # In a path, {subject} is the whole id, as it is under [[subjects]].
            entries.append(_completed(fields | {"mask": settings.bids.mask}, folder))
    return entries


def subject_files(settings: StudyFile, folder: Path) -> list[SubjectFiles]:
    """One entry per subject, with every path leading to a file."""
    if settings.bids:
        return _bids_files(settings, folder)
    entries, owners = [], dict[tuple[object, ...], str]()
    for entry in settings.subjects:
        for subject in entry.id:
            with naming(subject):
                files = _find_files(entry, subject, folder, settings)
                # A copy would count as independent evidence, and a repeated run would sit on both sides of a fold.
                for file in [*files.data, *((files.left and files.right) or ())]:
                    key = (file.resolve(), files.matrix_variable, files.mask)
                    if key in owners:
                        hint = "Is {subject} missing from the path?"
                        raise ValueError(f"{file} is already listed for subject {owners[key]}. {hint}")
                    owners[key] = subject
            entries.append(files)
    return entries
