"""Finished pieces, kept under names that change with everything they depend on."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from soslasso.formats.atomic import atomic_file
from soslasso.study.pieces import Arrays, Piece
from soslasso.study.plan import Plan, digest


class Checkpoints:
    """A file for each piece or, without a folder, a dictionary."""

    def __init__(self, plan: Plan, folder: Path | None) -> None:
        self._plan, self._folder = plan, folder and folder / plan.fits_digest
        self._memory: dict[Piece, Arrays] = {}

    def _file(self, piece: Piece) -> Path:
        assert self._folder
        orders = None if piece.permutation is None else self._plan.orders_digest
        return self._folder / f"{type(piece).__name__.lower()}-{digest(piece, orders)}.npz"

    def load(self, piece: Piece) -> Arrays | None:
        """The piece's result, or None if it is missing or damaged."""
        if self._folder is None:
            return self._memory.get(piece)
        try:
            with self._file(piece).open("rb") as stream, np.lib.npyio.NpzFile(stream) as stored:
                arrays = dict(stored)
        except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            return None
        # A zip file's own sums cover its members' contents, but not their names or number.
        expected = arrays.pop("digest", None)
        return arrays if str(expected) == self._seal(piece, arrays) else None

    def save(self, piece: Piece, arrays: Arrays) -> None:
        arrays = {name: np.asarray(array) for name, array in arrays.items()}
        if self._folder is None:
            self._memory[piece] = arrays
            return
        with atomic_file(self._file(piece)) as partial:
            np.savez_compressed(partial, digest=self._seal(piece, arrays), **arrays)  # type: ignore[arg-type]

    def _seal(self, piece: Piece, arrays: Arrays) -> str:
        shapes = sorted((name, np.shape(array)) for name, array in arrays.items())
        return digest(self._plan.fits_digest, self._file(piece).name, shapes)
