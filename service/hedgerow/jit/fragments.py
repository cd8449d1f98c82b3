"""A kernel's translation into a *fragment* of LLVM's intermediate code, which ``linking`` makes machine code of.

This is numba's own pipeline, stopped before LLVM optimises anything, and spared some work that large tuples cause.
"""

# mypy: allow-untyped-decorators

import secrets
from collections import Counter
from typing import Any

from llvmlite import binding as llvm
from numba.core import analysis, codegen, compiler, errors, imputils, ir, lowering, registry, typed_passes
from numba.core.compiler_machinery import register_pass
from numba.core.datamodel import models, register_default
from numba.core.types.containers import NamedTuple
from numba.core.types.misc import unliteral


class Fragments(registry.CPUDispatcher):
    """A kernel as other kernels see it: a fragment for each signature."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options | {"no_cpython_wrapper": True}, pipeline_class=_Translator)

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """A constant argument is typed as a variable, or each value would be translated. LLVM still makes use of it."""
        keywords = {name: unliteral(kind) for name, kind in keywords.items()}
        return super().get_call_template(tuple(map(unliteral, arguments)), keywords)


class Fragment(codegen.JITCodeLibrary):
    """One function's intermediate code, and the libraries that it calls."""

    def linked(self) -> Any:
        """A new module with this fragment and all that it calls."""
        module, libraries = self._final_module.clone(), [self]
        for library in libraries:
            if isinstance(library, Fragment):
                libraries += [it for it in dict.fromkeys(library._linking_libraries) if it not in libraries]
        # numba's own libraries come last, as only what has been called for is taken from them.
        for library in sorted(libraries[1:], key=lambda it: not isinstance(it, Fragment)):
            is_ours = isinstance(library, Fragment)
            module.link_in(library._final_module if is_ours else library._get_module_for_linking(), preserve=True)
        return module

    def finalize(self) -> None:
        self._finalized = True

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        """For a caller that is compiled by ``numba.njit``."""
        module = self.linked()
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = llvm.Linkage.linkonce_odr
        return module


def returns_arrays(context: Any, signature: Any) -> bool:
    return context.data_model_manager[signature.return_type].contains_nrt_meminfo()


class _Translator(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        # It goes into symbols, which must differ from those of cached kernels. numba counts from 1 in each process.
        self.state.func_id.unique_id = secrets.randbits(63)
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        ours = {typed_passes.NopythonTypeInference: _Infer, typed_passes.NativeLowering: _Translate}
        idle = () if self.state.flags.nrt else (typed_passes.NopythonRewrites,)  # It fuses expressions that allocate.
        pipeline.passes = [(ours.get(step, step), text) for step, text in pipeline.passes if step not in idle]
        pipeline.finalize()
        return [pipeline]


@register_pass(mutates_CFG=True, analysis_only=False)
class _Infer(typed_passes.NopythonTypeInference):
    """Lets a kernel that counts no references return an array, as ``_Translate`` has its caller take one."""

    _name = "hedgerow_type_inference"

    def run_pass(self, state: Any) -> bool:
        context, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = context


class _Lower(lowering.Lower):
    """With no references to count, no variable is cleared, and those that are set once at the start stay off the stack.

    There each use of a ``Round`` would load all its 90 words, for LLVM to throw most away.
    """

    def _find_singly_assigned_variable(self) -> None:
        super()._find_singly_assigned_variable()
        if not (self.context.enable_nrt or self.generator_info):
            counts = Counter(it.target.name for block in self.blocks.values() for it in block.find_insts(ir.Assign))
            first = {it.target.name for it in self.blocks[self.firstblk].find_insts(ir.Assign)}
            once = {name for name in first if counts[name] == 1}
            self._singly_assigned_vars |= once - analysis.must_use_alloca(self.func_ir.blocks)

    def delvar(self, name: str) -> None:
        if self.context.enable_nrt:
            super().delvar(name)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Translate(typed_passes.NativeLowering):
    _name = "hedgerow_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> bool:
        name, counts_references = state.func_id.func_qualname, state.flags.nrt
        state.library, state.flags.no_compile = Fragment(state.targetctx.codegen(), name), True
        super().run_pass(state)
        plain_call = imputils.user_function(state.cr.fndesc, [state.library])

        def call(caller: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            if counts_references and not caller.enable_nrt and returns_arrays(caller, signature):
                raise errors.NumbaTypeError(f"{name} returns an array that its caller cannot free: make it inner")
            caller.add_linking_libs(plain_call.libs)
            value = plain_call(caller, builder, signature, arguments)
            if counts_references:
                return value
            return imputils.impl_ret_borrowed(caller, builder, signature.return_type, value)

        state.targetctx._defns[call].append(call, plain_call.signature)
        state.cr = state.cr._replace(cfunc=call)
        return True


class _WholeTuple(models.TupleModel):
    """One argument of a call, where numba would write code to take it apart and to put it together again."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@register_default(NamedTuple)
def _model_of(manager: Any, kind: Any) -> Any:
    is_ours = kind.instance_class.__module__.startswith("hedgerow.")
    return (_WholeTuple if is_ours else models.TupleModel)(manager, kind)
