"""Running independent pieces of work side by side."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  Loads the BLAS that kernels call, so that the controller finds it.
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

from soslasso.runtime.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_limits: list[Any] = []


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, which also fixes the order of its sums."""
    # The limit belongs to the whole process: the first thread in sets it, and the last one out lifts it.
    with _lock:
        _limits.append(_limits[0] if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def _run(function: Callable[[Item], Result], item: Item) -> Result:
    with one_blas_thread():
        return function(item)


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None = None,
    *,
    description: str = "Fitting",
    processes: bool = False,
) -> list[Result]:
    """Return `[function(item) for item in items]`, with a progress bar. Results do not depend on `n_jobs`.

    Workers are threads, which share the data and start at once. Choose `processes` for long work that
    spends its time in Python. `n_jobs` is as in scikit-learn, and `joblib.parallel_config` is obeyed.
    """
    items, results = list(items), []
    with progress(description, len(items)) as advance, one_blas_thread():
        for result in _results(function, items, n_jobs, "processes" if processes else "threads"):
            results.append(result)
            advance()
    return results


def _results(
    function: Callable[[Item], Result], items: list[Item], n_jobs: int | None, prefer: str
) -> Iterator[Result]:
    backend, configured = get_active_backend(prefer=prefer)
    if not isinstance(backend, ThreadingBackend):
        parallel = joblib.Parallel(n_jobs, prefer=prefer, return_as="generator")
        yield from parallel(joblib.delayed(_run)(function, item) for item in items)
    elif (workers := min(backend.effective_n_jobs(configured if n_jobs is None else n_jobs), len(items))) <= 1:
        yield from map(function, items)
    else:
        # joblib's own threads are polled every 10 ms, which is longer than many a whole search.
        yield from _on_threads(function, items, workers)


def _on_threads(function: Callable[[Item], Result], items: list[Item], workers: int) -> Iterator[Result]:
    """Yields the results in order, but raises an error as soon as it happens."""

    def attempt(index: int) -> tuple[int, Any, BaseException | None]:
        try:
            return index, function(items[index]), None
        except BaseException as error:  # SystemExit would end the pool's thread, and leave the caller waiting
            return index, None, error

    finished: dict[int, Result] = {}
    with ThreadPool(workers) as pool:
        outcomes = pool.imap_unordered(attempt, range(len(items)))
        for wanted in range(len(items)):
            while wanted not in finished:
                index, finished[index], error = next(outcomes)
                if error is not None:
                    raise error
            yield finished.pop(wanted)
