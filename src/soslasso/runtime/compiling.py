"""The decorators for compiled kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from soslasso.runtime.disk_cache import keep_on_disk
from soslasso.runtime.returning import InterruptibleCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough for sums to vectorise. With "nsz" too, LLVM would regroup other arithmetic, and differently in a kernel
# that is fresh than in one from the cache, so that processes would disagree in their last digits.
FAST_MATH = {"reassoc", "contract"}
_INNER = {"_nrt": False, "no_cpython_wrapper": True}

# An unsigned index spares the test for a negative one, which would stop its loop vectorising.
unsigned = cast(Callable[[Any], int], np.uint64)
# A constant passed through this is an ordinary integer, and does not get its own copy of the callee.
variable = cast(Callable[[Any], int], np.int64)


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(function, pipeline_class=InterruptibleCompiler, **options)
    keep_on_disk(compiled)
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


def spliced_kernel(function: Function) -> Function:
    """A part of one kernel, compiled as if written there. As a kernel, it would compile all its callees again."""
    return _compile(function, fastmath=FAST_MATH, inline="always", **_INNER)


def ordered_inline_kernel(function: Function) -> Function:
    """An `inline_kernel` whose arithmetic keeps its order."""
    return _compile(function, fastmath={"contract"}, forceinline=True, **_INNER)
