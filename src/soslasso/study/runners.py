"""Computing the pieces that are not yet done."""

import contextlib
import itertools
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any, Protocol

import joblib

from soslasso.study import worker
from soslasso.study.checkpoints import Checkpoints
from soslasso.study.pieces import Arrays, Piece, Workload
from soslasso.tuning import parallel_map

Save = Callable[[Piece, Arrays], None]
Advance = Callable[[float], None]
# About what it takes to start the processes.
_PATIENCE_SECONDS = 3.0
_MOST_BYTES_COPIED = 2**31


class Runner(Protocol):
    """Computes pieces in any order, saving each as it finishes and reporting the fits made."""

    def __call__(self, pieces: Sequence[Piece], save: Save, advance: Advance) -> None: ...


class LocalRunner(contextlib.ExitStack):
    """This machine's cores. Leaving it as a context ends its workers.

    Work starts on threads, which cost nothing to start and compile the solvers once for all. A fit holds the
    GIL for a fifth of its time or more, so work that proves long moves to processes. Large data stay on
    threads, which share them and spend longer in compiled code.
    """

    def __init__(self, work: Workload, jobs: int) -> None:
        super().__init__()
        self._work, self._jobs = work, joblib.effective_n_jobs(jobs)
        self._may_move = self._jobs > 1 and self._jobs * sum(X.nbytes for X in work.X) <= _MOST_BYTES_COPIED
        self._pool: Any = None

    def __call__(self, pieces: Sequence[Piece], save: Save, advance: Advance) -> None:
        while pieces and self._pool is None:
            left = self._on_threads(pieces, save, advance)
            if 2 * len(left) > len(pieces):
                self._start_processes()
            pieces = left
        if pieces:
            self._on_processes(pieces, save, advance)

    def _on_threads(self, pieces: Sequence[Piece], save: Save, advance: Advance) -> list[Piece]:
        """Returns the pieces that had not begun when patience ran out."""
        stopped, counting = threading.Event(), threading.Lock()
        deadline, begun = time.monotonic() + _PATIENCE_SECONDS, itertools.count()

        def tick() -> None:
            if stopped.is_set():
                raise futures.CancelledError
            with counting:
                advance(1)

        def attempt(piece: Piece) -> Piece | None:
            if self._may_move and next(begun) and time.monotonic() > deadline:
                return piece
            save(piece, piece.compute(self._work, tick))
            return None

        try:
            return list(filter(None, parallel_map(attempt, pieces, self._jobs)))
        finally:
            stopped.set()  # Ctrl-C reaches only the main thread

    def _start_processes(self) -> None:
        # Unlike the standard library's, loky's workers do not run the caller's script again.
        from joblib.externals.loky import ProcessPoolExecutor

        self._pool = ProcessPoolExecutor(
            self._jobs,
            initializer=worker.start,
            initargs=(os.getpid(), pickle.dumps(self._work)),
            env=dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
        )
        self.callback(self._pool.shutdown, kill_workers=True)

    def _on_processes(self, pieces: Sequence[Piece], save: Save, advance: Advance) -> None:
        waiting, running = iter(pieces), dict[futures.Future, Piece]()
        try:
            while True:
                for piece in itertools.islice(waiting, 2 * self._jobs - len(running)):
                    running[self._pool.submit(worker.compute, piece)] = piece
                if not running:
                    return
                for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                    save(piece := running.pop(future), future.result())
                    advance(piece.n_fits)
        except futures.BrokenExecutor:
            raise OSError(
                "A worker process was killed, most likely for lack of memory. The same command resumes the "
                "study, and a lower --jobs needs less."
            ) from None
        finally:
            # loky fails if it is shut down before it has queued all that was submitted. Two a worker fit.
            while not all(future.running() or future.done() for future in running):
                time.sleep(0.001)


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
                raise OSError("A checkpoint was removed or damaged during the run. Run the same command again.")
            self.n_fits += piece.n_fits
            self.n_unconverged += int((~result["converged"]).sum())
            yield result
