"""The decorators for compiled kernels."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import serialize

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels in these packages call one another across files.
_ENGINE = ("data", "linalg", "losses", "penalties", "runtime", "solvers")
# Files that hold no kernel, but whose numbers are compiled into kernels.
_CONSTANTS = ("losses/base.py", "solvers/heuristics.py", "solvers/lasso/run_state.py", "runtime/callbacks.py")
# Enough for sums to vectorise. With "nsz" too, LLVM would regroup other arithmetic, and differently in a kernel
# that is fresh than in one from the cache, so that processes would disagree in their last digits.
FAST_MATH = {"reassoc", "contract"}
_INNER = {"_nrt": False, "no_cpython_wrapper": True}

# An unsigned index spares the test for a negative one, which would stop its loop vectorising.
unsigned = cast(Callable[[Any], int], np.uint64)
# A constant passed through this is an ordinary integer, and does not get its own copy of the callee.
variable = cast(Callable[[Any], int], np.int64)

# numba looks up a returned array's type through this Python function. A Ctrl-C that came during the kernel is
# raised there, where numba does not expect it, and crashes. Behind a C cache, no Python runs until it is safe.
if hasattr(serialize, "_numba_unpickle"):
    serialize._numba_unpickle = functools.cache(serialize._numba_unpickle)


@functools.cache
def _engine_digest() -> str:
    root = Path(__file__).parent.parent
    sources = {file: file.read_bytes() for name in _ENGINE for file in sorted((root / name).rglob("*.py"))}
    constants = {root / name for name in _CONSTANTS}
    compiled = [text for file, text in sources.items() if b"runtime.compiling import" in text or file in constants]
    return hashlib.sha1(b"".join(compiled), usedforsecurity=False).hexdigest()[:8]


def _compile(function: Function, **options: Any) -> Function:
    # numba keys its cache on the kernel's own file, so an edited callee would leave callers stale.
    function.__qualname__ += f"_{_engine_digest()}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(function, **options)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the machine code on disk."""
    return _compile(function, fastmath=FAST_MATH, _nrt=True)


def exact_kernel(function: Function) -> Function:
    """Like `kernel`, but arithmetic happens exactly as written, as compensated sums need."""
    return _compile(function, fastmath=False, _nrt=True)


def lean_kernel(function: Function) -> Function:
    """A kernel that creates and returns no arrays. It counts no references, which costs more than a short dot."""
    return _compile(function, fastmath=FAST_MATH, _nrt=False)


def inner_kernel(function: Function) -> Function:
    """A `lean_kernel` that only other kernels may call. It compiles faster for having no way in from Python."""
    return _compile(function, fastmath=FAST_MATH, **_INNER)


def inline_kernel(function: Function) -> Function:
    """A small `inner_kernel` that is compiled into its callers."""
    return _compile(function, fastmath=FAST_MATH, forceinline=True, **_INNER)


def ordered_inline_kernel(function: Function) -> Function:
    """An `inline_kernel` whose arithmetic keeps its order."""
    return _compile(function, fastmath={"contract"}, forceinline=True, **_INNER)
