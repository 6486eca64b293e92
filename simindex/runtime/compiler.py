"""The compilation backend for tested numba versions, about twice as fast as the stock pipeline.

numba takes a pipeline as an option of each function, so an application's own functions are not
affected. This module and `kernel_cache.py` use numba's private API, and are imported only for
`numba_settings.TESTED_VERSIONS`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core import codegen, compiler, typed_passes, typing, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from simindex.runtime.forks import fork_locks
from simindex.runtime.kernel_cache import KernelCache

# numba's default passes, without those for closures, `with`, inlining and array expression fusion.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)

# Finalizers of LLVM objects take this lock outside of any compilation.
fork_locks.append(binding.ffi.lib._lock._lock)


def create_kernel(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    dispatcher = numba.njit(pipeline_class=_Pipeline, no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = KernelCache(dispatcher)
    return dispatcher


def create_subkernel(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return numba.njit(
        pipeline_class=_Pipeline, no_cfunc_wrapper=True, no_cpython_wrapper=True, **options
    )(function)


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        state = self.state
        target_context = state.targetctx  # This function's own copy.
        state.typingctx = target_context.typing_context = _get_typing_context()
        target_context.cached_internal_func = state.typingctx.compiled_helpers
        library_class = _SubkernelLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library_class(target_context.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pass_manager = PassManager("kernel")
        pass_manager._ENFORCING = False  # Otherwise liveness analysis is repeated after each pass.
        for compiler_pass in _PASSES:
            pass_manager.add_pass(compiler_pass)
        pass_manager.finalize()
        return [pass_manager]


class _TypingContext(typing.Context):  # type: ignore[misc]
    """A view of numba's typing context that resolves functions to `_MemoizedFunction`."""

    def __init__(self) -> None:
        self.__dict__.update(vars(cpu_target.typing_context))
        self.compiled_helpers: dict[Any, Any] = {}  # Not shared with the application's functions.

    def resolve_value_type(self, value: Any) -> Any:
        value_type = super().resolve_value_type(value)
        if type(value_type) is types.Function:
            return _get_memoized_function(value_type.templates)
        return value_type

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if isinstance(function, types.Dispatcher):  # Do not specialize for each literal argument.
            arguments = tuple(map(types.unliteral, arguments))
        return super().resolve_function_type(function, arguments, keywords)


class _MemoizedFunction(types.Function):  # type: ignore[misc]
    """The type of an operator or library function, with memoized overload resolution.

    numba tries dozens of templates for each `+` or `[]`, in every iteration of type inference and
    again during lowering.
    """

    def __init__(self, templates: Any) -> None:
        self._signatures: dict[Any, Any] = {}
        super().__init__(templates)

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return super().get_call_type(context, arguments, keywords)
        if (key := tuple(arguments)) not in self._signatures:
            self._signatures[key] = super().get_call_type(context, key, {})
        return self._signatures[key]


register_model(_MemoizedFunction)(models.OpaqueModel)
_get_typing_context = cache(_TypingContext)
_get_memoized_function = cache(_MemoizedFunction)


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A kernel's LLVM module, which is optimized once, together with all its callees.

    numba would optimize each subkernel twice and generate its machine code, and then repeat that
    within each caller.
    """

    def _optimize_functions(self, module: Any) -> None:
        """Promote variables to registers, and prune reference count operations that cancel out."""
        pass_manager = binding.create_new_module_pass_manager()
        pass_manager.add_sroa_pass()
        pass_manager.add_instruction_combine_pass()  # Pruning compares pointers by identity.
        pass_manager.add_simplify_cfg_pass()
        pass_manager.add_refprune_pass()
        pass_manager.run(module, self.codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"  # Enables dead argument elimination.
        # The error path after each call blocks the pruning of reference counts. Constant
        # propagation removes it wherever the callee cannot fail.
        pass_manager = binding.create_new_module_pass_manager()
        pass_manager.add_ipsccp_pass()
        pass_manager.add_simplify_cfg_pass()
        pass_manager.add_refprune_pass()
        pass_manager.run(self._final_module, self.codegen._pass_builder())

        pass_manager, pass_builder = self.codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _SubkernelLibrary(_KernelLibrary):
    """An LLVM module that is only linked into its callers, so it gets no machine code."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for function, shared_function in zip(
            self._final_module.functions, self._shared_module.functions, strict=True
        ):
            if not function.is_declaration:
                function.linkage, shared_function.linkage = "available_externally", "linkonce_odr"
