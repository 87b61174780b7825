"""The decorators for compiled kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.core.registry import CPUDispatcher

from soslasso.runtime.disk_cache import keep_on_disk
from soslasso.runtime.linking import Compiler, Entry

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough for sums to vectorise. With "nsz" too, LLVM would regroup other arithmetic, and differently in a kernel
# that is fresh than in one from the cache, so that processes would disagree in their last digits.
FAST_MATH = {"reassoc", "contract"}
_ALWAYS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "boundscheck": None}

# An unsigned index spares the test for a negative one, which would stop its loop vectorising.
unsigned = cast(Callable[[Any], int], np.uint64)
# A constant passed through this is an ordinary integer, and does not get its own copy of the callee.
variable = cast(Callable[[Any], int], np.int64)


def _callee(function: Function, **options: Any) -> Function:
    compiled = CPUDispatcher(function, {}, {"_nrt": False, "no_cpython_wrapper": True} | _ALWAYS | options, Compiler)
    keep_on_disk(compiled)
    return cast(Function, compiled)


def _entry(function: Function, **options: Any) -> Function:
    compiled = Entry(function, {}, _ALWAYS | options, Compiler)
    compiled.callee = _callee(function, **options)
    keep_on_disk(compiled)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the machine code on disk."""
    return _entry(function, fastmath=FAST_MATH, _nrt=True)


def exact_kernel(function: Function) -> Function:
    """Like `kernel`, but arithmetic happens exactly as written, as compensated sums need."""
    return _entry(function, fastmath=False, _nrt=True)


def lean_kernel(function: Function) -> Function:
    """A kernel that creates and returns no arrays. It counts no references, which costs more than a short dot."""
    return _entry(function, fastmath=FAST_MATH, _nrt=False)


def inner_kernel(function: Function) -> Function:
    """A `lean_kernel` that only other kernels may call. It compiles faster for having no way in from Python."""
    return _callee(function, fastmath=FAST_MATH)


def inline_kernel(function: Function) -> Function:
    """A small `inner_kernel` that is compiled into its callers."""
    return _callee(function, fastmath=FAST_MATH, forceinline=True)


def spliced_kernel(function: Function) -> Function:
    """A part of one kernel, compiled as if written there. As a kernel, it would compile all its callees again."""
    return _callee(function, fastmath=FAST_MATH, inline="always")


def ordered_inline_kernel(function: Function) -> Function:
    """An `inline_kernel` whose arithmetic keeps its order."""
    return _callee(function, fastmath={"contract"}, forceinline=True)
