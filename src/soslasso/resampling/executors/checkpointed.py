"""Finished pieces, kept under names that change with everything they depend on."""

import hashlib
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import soslasso
from soslasso.resampling.executors.base import Advance, Arrays, Executor, Piece

_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_SEAL = "checkpoint_seal"


class Checkpointed(Executor):
    """Keeps a file for each piece in `folder`, and gives `executor` only the pieces that have none.

    `identify(piece)` stands for whatever in the work that piece's result depends on, such as a hash of the
    data. `n_reused` counts the fits that were read instead of made.
    """

    def __init__(self, executor: Executor, folder: Path, identify: Callable[[Piece], str]) -> None:
        super().__init__(executor.work)
        self._executor = self.enter_context(executor)
        self._folder = folder
        self._identify = identify
        self.n_reused = 0

    def completed(self, pieces: Sequence[Piece], advance: Advance) -> Iterator[tuple[Piece, Arrays]]:
        missing = []
        for piece in pieces:
            arrays = _load(self._file(piece))
            if arrays is None:
                missing.append(piece)
            else:
                self.n_reused += piece.n_fits
                advance(piece.n_fits)
                yield piece, arrays
        for piece, computed in self._executor.completed(missing, advance):
            # As they would be read back, so that a resumed run sees the same types.
            arrays = {name: np.asarray(array) for name, array in computed.items()}
            _save(self._file(piece), arrays)
            yield piece, arrays

    def _file(self, piece: Piece) -> Path:
        key = repr((soslasso.__version__, self._identify(piece), piece))
        return self._folder / f"{type(piece).__name__.lower()}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"


def _seal(file: Path, arrays: Arrays) -> str:
    # A zip file's own sums cover its members' contents, but not their names or number.
    return repr((file.name, sorted((name, array.shape) for name, array in arrays.items())))


def _load(file: Path) -> Arrays | None:
    """The file's arrays, or None if it is missing or damaged."""
    try:
        with file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
            arrays = {name: np.asarray(array) for name, array in stored.items()}
    except _DAMAGE:
        return None
    seal = str(arrays.pop(_SEAL, None))
    return arrays if seal == _seal(file, arrays) else None


def _save(file: Path, arrays: Arrays) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".partial-{file.name}")
    try:
        np.savez_compressed(partial, **arrays, **{_SEAL: _seal(file, arrays)})  # type: ignore[arg-type]
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
