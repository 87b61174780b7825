"""Finding each subject's files."""

import contextlib
import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from soslasso.study.grouping import natural_order
from soslasso.study.reading.tables import advising_keys, read_samples
from soslasso.study.schema import StudyFile, SubjectSection

_PLACEHOLDER = re.compile(r"\{([^{}:]+)(?::0(\d)d?)?\}")


class SubjectFiles(SubjectSection):
    """An entry with its paths found. Where the table's columns filled them, `row_images` has each row's."""

    data: list[Path]  # the images, or the matrix
    row_images: list[Path] | None = None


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


def _find_files(entry: SubjectSection, subject: str, folder: Path, settings: StudyFile) -> SubjectFiles:
    found: dict[str, Any] = {"id": [subject]}
    for key in ("matrix", "coordinates", "mask", "samples"):
        if pattern := getattr(entry, key):
            found[key] = find_one(folder, pattern, subject)
    images = [str(pattern).replace("{subject}", subject) for pattern in entry.images or ()]
    if entry.samples and len(images) == 1 and _PLACEHOLDER.search(images[0]) and not (folder / images[0]).is_file():
        found["row_images"] = _fill_from_columns(images[0], found["samples"], folder, settings)
        found["images"] = [file for file in dict.fromkeys(found["row_images"]) if file.is_file()]
        if not found["images"]:
            raise FileNotFoundError(f"there is no file {found['row_images'][0]}")
    for key in ("images", "events", "confounds"):
        if key not in found:
            found[key] = [file for each in getattr(entry, key) or () for file in find_all(folder, each, subject)]
    return SubjectFiles.model_construct(**(dict(entry) | found), data=found["images"] or [found["matrix"]])


def subject_files(settings: StudyFile, folder: Path) -> list[SubjectFiles]:
    """One entry per subject, with every path leading to a file."""
    entries, owners = [], dict[tuple[object, ...], str]()
    for entry in settings.subjects:
        for subject in entry.id:
            with naming(subject):
                files = _find_files(entry, subject, folder, settings)
                # A copy would count as independent evidence, and a repeated run would sit on both sides of a fold.
                for file in files.data:
                    key = (file.resolve(), files.matrix_variable, files.mask)
                    if key in owners:
                        hint = "Is {subject} missing from the path?"
                        raise ValueError(f"{file} is already listed for subject {owners[key]}. {hint}")
                    owners[key] = subject
            entries.append(files)
    return entries
