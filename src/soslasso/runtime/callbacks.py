"""Scalar functions that kernels call by address, so that one cached kernel serves every penalty."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic


@functools.cache
def _compiled(function: Callable[..., Any]) -> Any:
    signature = numba.float64(*[numba.float64] * function.__code__.co_argcount)
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(function)
    except RuntimeError:  # no writable folder, or a function typed at a prompt
        return numba.cfunc(signature, error_model="numpy")(function)


def address_of(function: Callable[..., Any]) -> int:
    """Compile a function of floats, and return where it lives for the rest of this process."""
    return _compiled(function).address


def _call(typing_context: Any, address: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(values))
        floats = [builder.extract_value(arguments[1], at) for at in range(len(values))]
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), floats)

    return numba.float64(numba.int64, numba.types.UniTuple(numba.float64, len(values))), generate


# Inside a kernel: call(address, a tuple of floats).
call: Callable[..., float] = intrinsic(_call)
