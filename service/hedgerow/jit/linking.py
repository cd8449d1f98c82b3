"""How a kernel becomes machine code: its fragment is linked with all that it calls, and optimised as a whole.

numba would optimise each function and make machine code of it, together with all that it calls, so that a kernel ten
calls deep went through LLVM ten times. Here only the kernels that Python asks for do, and only those are cached.
"""

from functools import cached_property
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, registry, types
from numba.core.runtime import rtsys

from hedgerow.jit.fragments import Fragments, returns_arrays

SLOT = codegen.RuntimeLinker.PREFIX
_HIDDEN = {llvm.Linkage.external: llvm.Linkage.internal, llvm.Linkage.common: llvm.Linkage.linkonce_odr}


class Kernel(registry.CPUDispatcher):
    """A kernel as Python sees it."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options)
        self._compiler._compile_core = self._link

    @cached_property
    def _fragments(self) -> Fragments:
        return Fragments(self.py_func, self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._fragments)

    def _link(self, arguments: Any, _: Any) -> Any:
        self._fragments.compile(arguments)
        result = self._fragments.overloads[tuple(arguments)]
        context, function, environment = result.target_context, result.fndesc, result.environment
        program = _Program(context.codegen(), function, result.library.linked())
        if not self.targetoptions.get("no_cpython_wrapper"):
            if not context.enable_nrt and returns_arrays(context, result.signature):
                raise TypeError(f"{function.qualname} counts no references, so it cannot return an array to Python")
            with context.push_code_library(program):
                nogil = self.targetoptions["nogil"]
                context.create_cpython_wrapper(program, function, environment, result.call_helper, nogil)
        entry_point = context.get_executable(program, function, environment)
        result = result._replace(library=program, entry_point=entry_point, metadata={})
        for other in result._find_referenced_environments():
            program.codegen.set_env(other.env_name, other)
        return result


class _Program(codegen.JITCodeLibrary):
    """Linked fragments. Only ``function`` is seen from outside, so LLVM drops the others as it inlines them."""

    def __init__(self, generator: Any, function: Any, module: Any) -> None:
        super().__init__(generator, function.qualname)
        self.enable_object_caching()
        self.add_linking_library(rtsys.library)
        slots = (it.name for it in module.global_variables if it.is_declaration)  # Recursive calls go through these.
        seen = {function.llvm_func_name, function.env_name, *(name.removeprefix(SLOT) for name in slots)}
        for it in (*module.functions, *module.global_variables):
            if not it.is_declaration and it.name not in seen:
                it.linkage = _HIDDEN.get(it.linkage, it.linkage)
        passes, builder = generator._module_pass_manager()
        passes.run(module, builder)
        self._final_module.link_in(module)

    def _optimize_final_module(self) -> None:
        """Python's wrapper has come since, and would only get a second copy of the function."""
