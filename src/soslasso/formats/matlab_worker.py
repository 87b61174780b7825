"""A process of its own for reading MATLAB files, since one damaged byte can crash or hang SciPy and HDF5."""

import contextlib
import faulthandler
import functools
import mmap
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor

_IDLE_SECONDS = 5  # long enough for one worker to read all of a study's files
_GROWTH_IN_MEMORY = 32
_SPARE_BYTES = 2**27
_SPARE_SECONDS = 20
_SLOWEST_BYTES_PER_SECOND = 100_000


@contextlib.contextmanager
def memory_for(n_bytes: int) -> Iterator[None]:
    """Allow what that many bytes of a file could need. The readers allocate whatever a damaged size asks for."""
    if sys.platform != "linux":  # only Linux grants memory that it does not have
        yield
        return
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    allowed = used + _SPARE_BYTES + _GROWTH_IN_MEMORY * n_bytes
    if soft != resource.RLIM_INFINITY:
        allowed = min(allowed, soft)
    resource.setrlimit(resource.RLIMIT_AS, (allowed, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def _leave_reporting_to_the_parent() -> None:
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _read_in_time(seconds: float, read: Callable[..., Any], *arguments: Any) -> Any:
    if sys.platform != "win32":  # this timer counts CPU time, and its signal ends even a loop in C
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    return read(*arguments)


@functools.cache
def _worker() -> ProcessPoolExecutor:
    # Unlike the standard library's, loky's workers do not run the caller's script again, and leave when idle.
    quiet = {"PYTHONFAULTHANDLER": ""}
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=_leave_reporting_to_the_parent, env=quiet)


def read_in_worker(read: Callable[..., Any], path: Path, *arguments: Any) -> Any:
    """Return `read(path, *arguments)`, or raise a ChildProcessError if that crashes or does not end."""
    seconds = _SPARE_SECONDS + path.stat().st_size / _SLOWEST_BYTES_PER_SECOND
    try:
        _worker().submit(int).result()  # loky misses a crash in the first job after a worker has idled out
        return _worker().submit(_read_in_time, seconds, read, path.absolute(), *arguments).result()
    except BrokenProcessPool:
        _worker.cache_clear()
        raise ChildProcessError("the reader crashed, hung or ran out of memory") from None
    except KeyboardInterrupt:
        _worker().shutdown(wait=False, kill_workers=True)
        _worker.cache_clear()
        raise
