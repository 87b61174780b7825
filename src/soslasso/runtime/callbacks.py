"""Scalar functions that kernels call by address, so that one cached kernel serves every penalty."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

ScalarFunction = Callable[[float, float, float, float], float]

_SIGNATURE = numba.float64(numba.float64, numba.float64, numba.float64, numba.float64)


@functools.cache
def _compiled(function: ScalarFunction) -> Any:
    try:
        return numba.cfunc(_SIGNATURE, cache=True, error_model="numpy")(function)
    except RuntimeError:  # no writable folder, or a function typed at a prompt
        return numba.cfunc(_SIGNATURE, error_model="numpy")(function)


def address_of(function: ScalarFunction) -> int:
    """Compile a function of four floats, and return where it lives for the rest of this process."""
    return _compiled(function).address


def _call(typing_context: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 4)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return numba.float64(numba.int64, *_SIGNATURE.args), generate


# Inside a kernel: call(address, a, b, c, d).
call: Callable[..., float] = intrinsic(_call)
