"""Output that appears whole or not at all."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

# It is the first file to leave a folder and the last to arrive, so a folder that has one is complete.
SUMMARY = "summary.json"
_PARTIAL = ".partial-"
# What file browsers leave in any folder that they show.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def _beside(path: Path) -> Path:
    # The name ends as the real one does, since writers choose a format by the suffix.
    return path.with_name(f"{_PARTIAL}{secrets.token_hex(4)}-{path.name}")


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
    partial = _beside(path)
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(folder: str | os.PathLike[str]) -> None:
    """Raise unless the folder can be made or written in. Call it before long work."""
    folder = Path(folder).resolve()
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file, so results cannot be written in it.")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"{nearest} cannot be written to.")


def check_folder(folder: str | os.PathLike[str], allowed: Collection[str] = ()) -> None:
    """Raise unless the folder is writable, and holds nothing but entries of these names."""
    check_writable(folder)
    others = sorted({entry.name for entry in Path(folder).glob("*")} - {*allowed} - _LITTER)
    if others := [name for name in others if not name.startswith(_PARTIAL)]:
        raise FileExistsError(f"{Path(folder).resolve()} already holds {others[0]}. Choose a new or empty folder.")


def _killed_swaps(folder: Path) -> list[Path]:
    return [old.parent for old in folder.glob(f"{_PARTIAL}*/old")]


def read_summary(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The summary that says whose results a folder holds, or {}. It is found even if their writer was killed."""
    folder = Path(folder)
    for file in [folder / SUMMARY, *(swap / "new" / SUMMARY for swap in _killed_swaps(folder))]:
        if file.is_file():
            try:
                return dict(json.loads(file.read_bytes()))
            except (ValueError, TypeError):
                return {}
    return {}


def _swap(folder: Path, aside: Path, leaving: list[Path], arriving: list[Path]) -> None:
    """Move the old files out and then the new ones in, or on failure move them all back."""
    leaving = sorted(leaving, key=lambda name: name != Path(SUMMARY))
    arriving = sorted(arriving, key=lambda name: name == Path(SUMMARY))
    moves = [(folder / name, aside / "old" / name) for name in leaving]
    moves += [(aside / "new" / name, folder / name) for name in arriving]
    (aside / "old").mkdir()
    with contextlib.ExitStack() as undo:
        for source, target in moves:
            if os.path.lexists(target):
                raise FileExistsError(f"{target} exists already. Move it, or choose another folder.")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
            undo.callback(shutil.move, target, source)
        undo.pop_all()
    for emptied in sorted({parent for name in leaving for parent in name.parents[:-1]}, reverse=True):
        with contextlib.suppress(OSError):  # it still holds something
            (folder / emptied).rmdir()


@contextlib.contextmanager
def atomic_folder(folder: str | os.PathLike[str], replaces: Collection[str | Path] = ()) -> Iterator[Path]:
    """Yield a temporary folder to fill, whose files all move into `folder` if the block succeeds.

    `replaces` names earlier results, relative to `folder`. Those that exist go first, so that old and new are
    never seen together. Other files are left alone, and one that is in a new file's way is an error.
    """
    check_writable(folder)
    folder = Path(folder).resolve()
    # An existing folder stays where it is: it may be a mount point, or a shell's working directory.
    aside = _beside(folder / "results" if folder.exists() else folder)
    new = aside / "new"
    new.mkdir(parents=True)
    try:
        yield new
        arriving = [file.relative_to(new) for file in new.rglob("*") if file.is_file()]
        for name in arriving:
            _flush(new / name)
        if folder.exists():
            superseded = _killed_swaps(folder)
            _swap(folder, aside, [Path(name) for name in replaces if (folder / name).exists()], arriving)
            for swap in superseded:
                shutil.rmtree(swap, ignore_errors=True)
        else:
            new.rename(folder)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
