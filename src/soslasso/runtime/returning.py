"""Handing a kernel's arrays back to Python in a way that Ctrl-C cannot crash.

numba finds a returned array's class by calling a Python function. A Ctrl-C that came during the kernel is raised
inside that call, where numba does not expect it. Our kernels keep the class among their constants instead.
"""

import functools
from typing import Any

from numba.core.compiler import Compiler
from numba.core.pythonapi import PythonAPI


class _PythonAPI(PythonAPI):
    _constants: Any = None

    def from_native_return(self, kind: Any, value: Any, constants: Any) -> Any:
        self._constants = constants
        return super().from_native_return(kind, value, constants)

    def serialize_object(self, value: Any) -> Any:
        if self._constants and isinstance(value, type):
            return value
        return super().serialize_object(value)

    def unserialize(self, serialized: Any) -> Any:
        if not isinstance(serialized, type):
            return super().unserialize(serialized)
        found = self._constants.read_const(self._constants.add_const(serialized))
        self.incref(found)
        return found


class InterruptibleCompiler(Compiler):
    """numba's compiler with that one change. Other people's functions in this process are not affected."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        context = self.state.targetctx
        self.state.targetctx = context.subtarget(get_python_api=functools.partial(_PythonAPI, context))
