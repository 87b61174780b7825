"""Running independent pieces of work side by side, on threads that share the data."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

import joblib
from joblib.parallel import ThreadingBackend, get_active_backend

from soslasso.data.convoy import in_convoy, own_cores
from soslasso.resampling.executors.base import Advance, Arrays, Executor, Piece, Tick
from soslasso.runtime.progress import progress
from soslasso.runtime.threads import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")


def _on_one_blas_thread(function: Callable[[Item], Result], item: Item) -> Result:
    with one_blas_thread():
        return function(item)


def _on_threads(function: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[tuple[int, Any]]:
    def attempt(index: int) -> tuple[int, Any, BaseException | None]:
        try:
            return index, _on_one_blas_thread(function, items[index]), None
        except BaseException as error:  # SystemExit would end the pool's thread, and leave the caller waiting
            return index, None, error

    # joblib's own threads are polled every 10 ms, which is longer than many a whole search.
    with ThreadPool(workers) as pool:
        for index, result, error in pool.imap_unordered(attempt, range(len(items))):
            if error is not None:
                raise error
            yield index, result


def _finishing(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    prefer: str = "threads",
    data: Any = None,
) -> Iterator[tuple[int, Result]]:
    """Each item's index and result, as they finish. An error is raised as soon as it happens."""
    backend, configured = get_active_backend(prefer=prefer)
    if not isinstance(backend, ThreadingBackend):
        parallel = joblib.Parallel(n_jobs, prefer=prefer, return_as="generator")
        return enumerate(parallel(joblib.delayed(_on_one_blas_thread)(function, item) for item in items))
    cores = own_cores(getattr(data, "storages", ()))
    if cores and len(items) > 1:
        return in_convoy(functools.partial(_on_one_blas_thread, function), items, cores)
    workers = min(backend.effective_n_jobs(configured if n_jobs is None else n_jobs), len(items))
    if workers > 1:
        return _on_threads(function, items, workers)
    return ((index, _on_one_blas_thread(function, item)) for index, item in enumerate(items))


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None = None,
    *,
    description: str = "Fitting",
    processes: bool = False,
    data: Any = None,
) -> list[Result]:
    """Return `[function(item) for item in items]`, with a progress bar. Results do not depend on `n_jobs`.

    Workers are threads, which share the data and start at once. Choose `processes` for long work that
    spends its time in Python. `n_jobs` is as in scikit-learn, and `joblib.parallel_config` is obeyed.
    Fits of one `Dataset`, given as `data`, share their passes over any file that it reads.
    """
    items = list(items)
    results: list[Any] = [None] * len(items)
    with progress(description, len(items)) as advance, one_blas_thread():
        for index, result in _finishing(function, items, n_jobs, "processes" if processes else "threads", data):
            results[index] = result
            advance()
    return results


def _compute(work: Any, tick: Tick, piece: Piece) -> Arrays:
    return piece.compute(work, tick)


class Threads(Executor):
    """This process's threads. `n_jobs` is as in scikit-learn, and `joblib.parallel_config` is obeyed."""

    def __init__(self, work: Any, n_jobs: int | None = None) -> None:
        super().__init__(work)
        self._n_jobs = n_jobs

    def completed(self, pieces: Sequence[Piece], advance: Advance) -> Iterator[tuple[Piece, Arrays]]:
        stopped, counting = threading.Event(), threading.Lock()

        def tick() -> None:
            if stopped.is_set():
                raise CancelledError
            with counting:
                advance(1)

        in_this_process = isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)
        compute = functools.partial(_compute, self.work, tick if in_this_process else lambda: None)
        try:
            for index, arrays in _finishing(compute, pieces, self._n_jobs, data=getattr(self.work, "problem", None)):
                if not in_this_process:
                    advance(pieces[index].n_fits)
                yield pieces[index], arrays
        finally:
            stopped.set()  # Ctrl-C reaches only the main thread
