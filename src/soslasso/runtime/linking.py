"""Making machine code once for each kernel that Python calls, and not again for each level of its callees.

numba optimises and assembles every function on its own, and then once more within each caller. Here a callee stays
as LLVM's intermediate code until the kernel at the top is compiled.
"""

import gc
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher

from soslasso.runtime.returning import InterruptibleCompiler


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy up, since the whole is optimised in the end."""
        module.data_layout = self._codegen._data_layout
        builder, passes = self._codegen._pass_builder(), llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, builder)


class Callee(_Library):
    """It never reaches the processor, so it stands in for numba's code generator too."""

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, *_: Any) -> None:
        """Only the way in from Python has an environment."""

    def _optimize_final_module(self) -> None:
        """Its caller does."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def serialize_using_object_code(self) -> bytes:
        return self._final_module.as_bitcode()

    def unserialize_library(self, bitcode: bytes) -> "Callee":
        self._final_module = llvm.parse_bitcode(bitcode)
        self._finalize_final_module()
        return self


class Compiler(InterruptibleCompiler):
    """Gives each function the kind of library that it needs."""

    def compile_extra(self, function: Any) -> Any:
        kind = Callee if self.state.flags.no_cpython_wrapper else _Library
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # compiling makes millions of objects, and frees few
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class Entry(CPUDispatcher):
    """A kernel that Python can call. Other kernels get its twin, the `callee`."""

    callee: Any

    @property
    def _numba_type_(self) -> Any:
        return self.callee._numba_type_
