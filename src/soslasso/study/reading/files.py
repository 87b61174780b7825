"""Finding each subject's files."""

import contextlib
import glob
import re
from collections.abc import Iterator
from pathlib import Path

from soslasso.study.schema import StudyFile, SubjectSection

_SINGLE = ("matrix", "coordinates", "mask", "samples")
_PER_RUN = ("images", "events", "confounds")
# The table reader words its advice for the command line.
_TABLE_OPTION = re.compile(r"(?<=[ (])--(encoding|delimiter|decimal|sheet|header-row)\b")


def natural_order(text: object) -> list[str | int]:
    """A sort key that puts run2 before run10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(text)))]


@contextlib.contextmanager
def advising_keys(section: str) -> Iterator[None]:
    """Where the table reader advises a flag, name the study file's key instead."""
    try:
        yield
    except ValueError as error:
        message = _TABLE_OPTION.sub(lambda flag: f"{flag[1].replace('-', '_')} under [{section}]", str(error))
        raise ValueError(message) from None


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


def find_all(folder: Path, pattern: Path, subject: str = "") -> list[Path]:
    """The files that a path from the study file stands for. It may hold `{subject}` and wildcards."""
    name = Path(str(pattern).replace("{subject}", subject)).expanduser()
    if (folder / name).is_file():
        return [folder / name]
    matches = glob.glob(str(name), root_dir=folder)  # noqa: PTH207  Path.glob refuses absolute patterns
    files = [folder / match for match in sorted(matches, key=natural_order) if (folder / match).is_file()]
    if not files:
        raise FileNotFoundError(f"there is no file {folder / name}")
    return files


def find_one(folder: Path, pattern: Path, subject: str = "") -> Path:
    """Like `find_all`, where only one file makes sense."""
    first, *others = find_all(folder, pattern, subject)
    if others:
        raise ValueError(f"{pattern} must name one file, but it matches {first} and {others[0]}")
    return first


def subject_files(settings: StudyFile, folder: Path) -> list[SubjectSection]:
    """One entry per subject, with every path leading to a file that exists."""
    entries = []
    for entry in settings.subjects:
        for subject in entry.id:
            found: dict[str, object] = {"id": [subject]}
            with naming(subject):
                for key in _SINGLE:
                    if pattern := getattr(entry, key):
                        found[key] = find_one(folder, pattern, subject)
                for key in _PER_RUN:
                    if patterns := getattr(entry, key):
                        found[key] = [file for each in patterns for file in find_all(folder, each, subject)]
            entries.append(entry.model_copy(update=found))
    _refuse_shared_data(entries)
    return entries


def _refuse_shared_data(entries: list[SubjectSection]) -> None:
    # A copy would count as independent evidence, and a repeated run would sit on both sides of a fold.
    owners: dict[tuple[object, ...], str] = {}
    for entry in entries:
        for file in filter(None, [entry.matrix, *(entry.images or ())]):
            key = (file.resolve(), entry.matrix_variable, entry.mask)
            if key in owners:
                raise ValueError(
                    f"Subject {entry.id[0]}: {file} is already listed for subject {owners[key]}. "
                    "Is {subject} missing from the path?"
                )
            owners[key] = entry.id[0]
