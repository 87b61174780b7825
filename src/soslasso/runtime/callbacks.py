"""Functions that kernels call by address, so that one cached kernel serves every penalty and loss."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from soslasso.runtime.compiling import FAST_MATH
from soslasso.runtime.disk_cache import keep_on_disk


@functools.cache
def _compiled(function: Callable[..., Any], signature: Any = None) -> Any:
    fastmath = False if signature is None else FAST_MATH
    if signature is None:
        signature = numba.float64(*[numba.float64] * function.__code__.co_argcount)
    # numba.cfunc would compile before the cache could be chosen.
    callback = CFunc(
        function, (signature.args, signature.return_type), {}, {"error_model": "numpy", "fastmath": fastmath}
    )
    keep_on_disk(callback, signature.return_type, fastmath)
    callback.compile()
    return callback


def address_of(function: Callable[..., Any], signature: Any = None) -> int:
    """Compile a function, and return where it lives for the rest of this process.

    With no numba `signature` it is a function of floats, whose arithmetic happens exactly as written.
    """
    return _compiled(function, signature).address


def _caller(result: Any) -> Any:
    def typed(typing_context: Any, address: Any, values: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            unpacked = [builder.extract_value(arguments[1], at) for at in range(len(values))]
            kind = ir.FunctionType(context.get_value_type(result), [value.type for value in unpacked])
            return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), unpacked)

        return result(numba.int64, values), generate

    return intrinsic(typed)


# Inside a kernel: call(address, a tuple of arguments), which must have exactly the function's types.
call: Callable[..., float] = _caller(numba.float64)
# The same, for a function that returns nothing.
invoke: Callable[..., None] = _caller(numba.void)
