"""numba's compiler pipeline, less the work that a first run would wait for in vain."""

import gc
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler


class KernelCompiler(compiler.Compiler):
    """Compiles with the garbage collector at rest: it would scan numba's graphs again and again."""

    def compile_extra(self, func: Any) -> Any:  # noqa: D102
        was_on = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_on:
                gc.enable()


class InlineCompiler(compiler.Compiler):
    """Compiles a function to LLVM's code and no further, since only its callers ever run."""

    def compile_extra(self, func: Any) -> Any:  # noqa: D102
        self.state.library = _ForLinking(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


class _ForLinking(codegen.JITCodeLibrary):
    """Keeps its functions for callers to link in, and makes no machine code of them."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # a copy, which it remembers
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = llvm.Linkage.internal
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self._codegen._pass_builder())
        super()._finalize_final_module()
