"""A hash of everything that numba compiles into a function, whichever files it comes from."""

import dis
import hashlib
import inspect
import linecache
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.extending import is_jitted

# numba has its own code for what these offer, so their names say all.
_LIBRARIES = {"builtins", "llvmlite", "math", "numba", "numpy", "operator", "scipy"}
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_NAMES_IN_A_BYTE = 128


def fingerprint(function: Callable[..., Any], *settings: Any) -> str:
    """Covers the function's code and options, the values that it names, and in turn the functions that it calls.

    `settings` are whatever else decides the machine code, such as the arguments' types.
    """
    parts = _parts((function, settings), names=(), seen={})
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:32]


def _parts(value: Any, names: tuple[str, ...], seen: dict[Any, int]) -> Iterator[Any]:
    """`names` are those in the code that refers to `value`. `seen` numbers the functions that have been covered."""
    if isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.strides, value.tobytes()
    elif isinstance(value, tuple | list | types.BaseTuple):
        yield len(value)
        for item in (getattr(value, "instance_class", type(value)), *value):  # type: ignore[misc]
            yield from _parts(item, names, seen)
    elif isinstance(value, set | frozenset):
        yield sorted(value, key=repr)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if not _is_library(value.__name__):
            for name in filter(vars(value).__contains__, names):
                yield from _parts(vars(value)[name], tuple(other for other in names if other != name), seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        yield from _parts(value.co_consts, names, seen)
    elif isinstance(value, type):
        members = [(name, member.value) for name, member in getattr(value, "__members__", {}).items()]
        yield value, members, getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
    elif callable(value) and inspect.isfunction(inspect.unwrap(value)):
        yield from _function_parts(value, seen)
    else:
        yield value


def _function_parts(function: Any, seen: dict[Any, int]) -> Iterator[Any]:
    source = inspect.unwrap(function)
    yield source.__module__, source.__qualname__, seen.get(function)
    if function in seen or _is_library(source.__module__):
        return
    seen[function] = len(seen)
    codes = list(_with_nested(source.__code__))
    names = tuple(name for code in codes for name in code.co_names)
    named = [source.__globals__.get(name) for code in codes for name in _globals_in(code)]
    enclosed = [cell.cell_contents for cell in source.__closure__ or ()]
    yield from _parts((source.__code__, source.__defaults__, named, enclosed), names, seen)
    if is_jitted(function):
        yield from _parts(sorted(function.targetoptions.items()), names, seen)
    else:
        # What numba compiles for a plain function may be an overload that stands beside it.
        yield linecache.getlines(source.__code__.co_filename)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _globals_in(code: CodeType) -> tuple[str, ...]:
    """The names that are not attributes. `dis.get_instructions` would slow the start of every process."""
    if len(code.co_names) > _NAMES_IN_A_BYTE:
        return code.co_names
    steps = zip(code.co_code[::2], code.co_code[1::2], strict=True)
    return tuple(dict.fromkeys(code.co_names[argument >> 1] for step, argument in steps if step == _LOAD_GLOBAL))


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
