"""Computing the pieces that are not yet done."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Protocol

from soslasso.study.checkpoints import Checkpoints
from soslasso.study.pieces import Arrays, Piece, Workload
from soslasso.tuning import parallel_map

Save = Callable[[Piece, Arrays], None]
Advance = Callable[[float], None]


class Runner(Protocol):
    """Computes pieces in any order, saving each as it finishes and reporting the fits made."""

    def __call__(self, pieces: Sequence[Piece], save: Save, advance: Advance) -> None: ...


@dataclass(frozen=True)
class LocalRunner:
    """Threads of this process, which share the data."""

    work: Workload
    jobs: int

    def __call__(self, pieces: Sequence[Piece], save: Save, advance: Advance) -> None:
        stopped, counting = threading.Event(), threading.Lock()

        def tick() -> None:
            if stopped.is_set():
                raise CancelledError
            with counting:
                advance(1)

        try:
            parallel_map(lambda piece: save(piece, piece.compute(self.work, tick)), pieces, self.jobs)
        finally:
            stopped.set()  # Ctrl-C reaches only the main thread


@dataclass
class Ledger:
    """Hands out pieces' results, from the checkpoints where it can, and counts the fits behind them."""

    runner: Runner
    checkpoints: Checkpoints
    advance: Advance
    n_fits: int = 0
    n_reused: int = 0
    n_unconverged: int = 0

    def results(self, pieces: Sequence[Piece]) -> Iterator[Arrays]:
        """One result for each piece, in their order, so that sums do not depend on who finished first."""
        missing = [piece for piece in pieces if self.checkpoints.load(piece) is None]
        reused = sum(piece.n_fits for piece in pieces) - sum(piece.n_fits for piece in missing)
        self.n_reused += reused
        self.advance(reused)
        if missing:
            self.runner(missing, self.checkpoints.save, self.advance)
        for piece in pieces:
            if (result := self.checkpoints.load(piece)) is None:
                raise OSError(
                    "A checkpoint was removed or damaged during the run. Run the same command again."
                )
            self.n_fits += piece.n_fits
            self.n_unconverged += int((~result["converged"]).sum())
            yield result
