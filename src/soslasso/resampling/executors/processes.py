"""Worker processes on this machine, and the choice between them and threads."""

import itertools
import os
import pickle
import time
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any

import joblib

from soslasso.resampling.executors import worker
from soslasso.resampling.executors.base import Advance, Arrays, Executor, Piece
from soslasso.resampling.executors.threads import Threads
from soslasso.runtime.threads import one_blas_thread

# Roughly what a path costs: a part in Python, and a part that grows with the data.
_SECONDS_PER_FIT = 0.007
_SECONDS_PER_FIT_AND_BYTE = 8e-9
# With less work than this, starting the processes takes longer than they save.
_LEAST_SECONDS = 10.0
_MOST_BYTES_COPIED = 2**31
# So few threads seldom wait for the GIL on data this large, and copies would take several times the memory.
_FEW_WORKERS, _LARGE_BYTES = 4, 2e8
_PIECES_PER_WORKER = 2


def local_executor(work: Any, n_jobs: int, *, n_bytes: int, n_fits: int) -> Executor:
    """The faster way to make `n_fits` fits on this machine, to data of `n_bytes`. `n_jobs` is -1 for all cores.

    A fit holds the GIL for a fifth of its time or more, so long work goes to processes. Large data stay on
    threads, which share them and spend longer in compiled code.
    """
    n_workers = joblib.effective_n_jobs(n_jobs)
    seconds = n_fits * (_SECONDS_PER_FIT + n_bytes * _SECONDS_PER_FIT_AND_BYTE)
    is_large = n_workers * n_bytes > _MOST_BYTES_COPIED or (n_workers <= _FEW_WORKERS and n_bytes > _LARGE_BYTES)
    if n_workers > 1 and seconds >= _LEAST_SECONDS and not is_large:
        return Processes(work, n_workers)
    return Threads(work, n_workers)


class Processes(Executor):
    """Processes that each hold a copy of the work. They start when the first piece is asked for."""

    def __init__(self, work: Any, n_workers: int) -> None:
        super().__init__(work)
        self._n_workers = n_workers
        self._pool: Any = None
        self._submitted: dict[futures.Future, Piece] = {}

    def completed(self, pieces: Sequence[Piece], advance: Advance) -> Iterator[tuple[Piece, Arrays]]:
        waiting = iter(pieces)
        submitted = self._submitted = {}

        def feed_workers() -> None:
            unfinished = sum(not future.done() for future in submitted)
            for piece in itertools.islice(waiting, _PIECES_PER_WORKER * self._n_workers - unfinished):
                submitted[self._pool.submit(worker.compute, piece)] = piece

        def tick() -> None:
            advance(1)
            feed_workers()

        if not pieces:
            return
        try:
            if self._pool is None:
                # The workers are fed only after one fit here, so that they find the kernels compiled.
                self._start()
                first = next(waiting)
                with one_blas_thread():
                    arrays = first.compute(self.work, tick)
                yield first, arrays
            feed_workers()
            while submitted:
                for future in futures.wait(submitted, return_when=futures.FIRST_COMPLETED).done:
                    piece, arrays = submitted.pop(future), future.result()
                    feed_workers()
                    advance(piece.n_fits)
                    yield piece, arrays
        except futures.BrokenExecutor:
            raise OSError(
                "A worker process was killed, most likely for lack of memory. A lower --jobs needs less, and the "
                "same command resumes from any checkpoints."
            ) from None

    def _start(self) -> None:
        # Unlike the standard library's, loky's workers do not run the caller's script again.
        from loky import ProcessPoolExecutor

        self._pool = ProcessPoolExecutor(
            self._n_workers,
            initializer=worker.start,
            initargs=(os.getpid(), pickle.dumps(self.work)),
            env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        self.callback(self._stop)
        self._pool.submit(int)  # loky starts its workers with the first task

    def _stop(self) -> None:
        # loky fails if it is shut down before it has queued all that was submitted.
        while not all(future.running() or future.done() for future in self._submitted):
            time.sleep(0.001)
        self._pool.shutdown(kill_workers=True)
