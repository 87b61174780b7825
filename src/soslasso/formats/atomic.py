"""Output that appears whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

# What file browsers leave in any folder that they show.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def _beside(path: Path, role: str) -> Path:
    # The name ends as the real one does, since writers choose a format by the suffix.
    return path.with_name(f".{role}-{secrets.token_hex(4)}-{path.name}")


def _flush(file: Path) -> None:
    with file.open("r+b") as stream:
        os.fsync(stream.fileno())


@contextlib.contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which takes the place of `path` if the block succeeds."""
    path = Path(path).resolve()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, so a file cannot be written there.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _beside(path, "partial")
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_folder(path: str | os.PathLike[str], replaces: Collection[str] = ()) -> None:
    """Raise unless `atomic_folder(path, replaces)` could go ahead. Call it before long work."""
    path = Path(path).resolve()
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file, so results cannot be written in it.")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"{nearest} cannot be written to.")
    others = sorted({entry.name for entry in path.glob("*")} - {*replaces} - _LITTER)
    if others := [name for name in others if not name.startswith(".partial-")]:
        raise FileExistsError(f"{path} already holds {others[0]}. Choose a new or empty folder.")


@contextlib.contextmanager
def atomic_folder(path: str | os.PathLike[str], replaces: Collection[str] = ()) -> Iterator[Path]:
    """Yield a temporary folder to fill, whose contents become those of `path` if the block succeeds.

    An existing folder may hold only entries named in `replaces`, which all go. Anything else in it is
    an error, so a user's own files are never lost.
    """
    check_folder(path, replaces)
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder stays where it is: it may be a mount point, or a shell's working directory.
    existed = path.exists()
    partial = _beside(path / "new" if existed else path, "partial")
    partial.mkdir()
    try:
        yield partial
        for file in filter(Path.is_file, partial.rglob("*")):
            _flush(file)
        if existed:
            written = list(partial.iterdir())
            # The old entries all leave first, so that old and new are never seen together.
            for old in [entry for entry in path.iterdir() if entry.name in replaces]:
                old.rename(_beside(partial / old.name, "old"))
            for new in written:
                new.rename(path / new.name)
        else:
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
