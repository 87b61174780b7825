"""One fit's long passes, in pieces that threads can share and Ctrl-C can come between.

The pieces never depend on the number of threads, so neither do the results.
"""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

ENTRIES_PER_PIECE = 1 << 22  # of X, in a pass over it

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_lock = threading.Lock()
_limits: list[Any] = []


@functools.cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  Loads the BLAS that kernels call, so that the controller finds it.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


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


@contextlib.contextmanager
def fitting_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `in_pieces` use this many threads, counted as in scikit-learn. With None, nothing changes."""
    if n_jobs is None:
        yield
        return
    import joblib

    if isinstance(n_jobs, bool) or not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    count = n_jobs if n_jobs > 0 else max(joblib.cpu_count() + 1 + n_jobs, 1)
    pool = ThreadPoolExecutor(count)
    token = _pool.set(pool if count > 1 else None)
    try:
        with one_blas_thread():
            yield
    finally:
        _pool.reset(token)
        pool.shutdown(cancel_futures=True)


def in_pieces(work: Callable[[int, int], Any], first: int, stop: int, length: int) -> list[Any]:
    """`work(a, b)` for each piece a:b of first:stop. No two pieces may write to the same place."""
    if stop - first <= length:
        return [work(first, stop)]
    pieces, pool = itertools.pairwise([*range(first, stop, length), stop]), _pool.get()
    return list((pool.map if pool else map)(lambda piece: work(*piece), pieces))
