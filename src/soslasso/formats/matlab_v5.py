"""The v5 to v7 MAT formats, read by SciPy in a worker process: one damaged byte can crash its reader."""

import contextlib
import faulthandler
import functools
import mmap
import signal
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .matlab_values import MAX_ITEMS, Refusal, cell_array, check_size, choose_variable, dense

_IDLE_SECONDS = 5  # long enough for one worker to read all of a study's files
_COMPRESSED = 15
_BEST_COMPRESSION, _GROWTH_IN_MEMORY, _SPARE_BYTES = 1032, 32, 2**27


@contextlib.contextmanager
def _memory_for(stored_bytes: int) -> Iterator[None]:
    """SciPy allocates whatever a damaged size asks for, and Linux would grant it until memory ran out."""
    if sys.platform != "linux":
        yield
        return
    import resource

    used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    allowed = used + _SPARE_BYTES + _GROWTH_IN_MEMORY * stored_bytes
    resource.setrlimit(resource.RLIMIT_AS, (allowed if soft == resource.RLIM_INFINITY else min(allowed, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def _plain(value: Any) -> Any:
    if hasattr(value, "indptr"):
        return None if value.dtype.kind == "c" else dense(value.data, value.indices, value.indptr, value.shape)
    if isinstance(value, str):  # what SciPy puts in place of a variable that it cannot read
        raise ValueError(value)
    if type(value) is not np.ndarray:  # SciPy has a subclass for each kind of MATLAB object
        return None
    if value.dtype.kind in "biuf":
        return value.astype(value.dtype.newbyteorder("="), copy=False)
    fields, items = value.dtype.names, value.ravel("F")
    check_size(value.size * len(fields or "1"), MAX_ITEMS)
    if fields:
        return [{field: _plain(record[field]) for field in fields} for record in items]
    if value.dtype.kind == "U":
        rows = items.tolist()
        if len(rows) <= 1 or value.dtype == "U1":  # a row or a column of characters
            return "".join(rows)
        return cell_array([row.rstrip() for row in rows], (len(rows), 1))
    return cell_array([_plain(item) for item in items], value.shape)


def _load(path: Path, name: str | None) -> Any:
    from scipy.io import loadmat

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", np.exceptions.ComplexWarning)  # mat_dtype would drop imaginary parts
        start = file.read(132)
        codec = "utf-16-le" if start[126:128] == b"IM" else "utf-16-be"
        load = functools.partial(loadmat, file, mat_dtype=True, spmatrix=False, uint16_codec=codec)
        try:
            with _memory_for(path.stat().st_size * (_BEST_COMPRESSION if _COMPRESSED in start[128:] else 1)):
                found = load(variable_names=name and [name])
                if name and name not in found:  # only to list the others; whosmat fails on MATLAB objects
                    found = load(mat_dtype=False)
        except np.exceptions.ComplexWarning:
            raise Refusal("it holds complex numbers, and only real ones can be read") from None
        except MemoryError:
            raise Refusal("it is damaged, or declares more entries than memory can hold") from None
        return _plain(found[choose_variable([key for key in found if not key.startswith("__")], name)])


def _leave_reporting_to_the_parent() -> None:
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@functools.cache
def _worker() -> Any:
    # Unlike the standard library's, loky's workers do not run the caller's script again, and leave when idle.
    from joblib.externals.loky import ProcessPoolExecutor

    quiet = {"PYTHONFAULTHANDLER": ""}
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=_leave_reporting_to_the_parent, env=quiet)


def read_v5(path: Path, name: str | None) -> Any:
    """Read one variable."""
    from joblib.externals.loky import BrokenProcessPool

    try:
        _worker().submit(int).result()  # loky misses a crash in the first job after a worker has idled out
        return _worker().submit(_load, path.absolute(), name).result()
    except BrokenProcessPool:
        _worker.cache_clear()
        raise Refusal("it is damaged, or too large for memory: the reader crashed on it") from None
    except KeyboardInterrupt:
        _worker().shutdown(wait=False, kill_workers=True)
        _worker.cache_clear()
        raise
