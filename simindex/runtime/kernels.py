"""The decorators for all JIT-compiled functions.

A kernel releases the GIL and does not check bounds. It may call subkernels and overloads from any
module; its cached code is invalidated when one of them or a constant changes. Closures,
comprehensions and `inline="always"` are not supported.

Every user waits for compilation once. To keep that short, and the code fast:

- Write explicit loops. Array expressions, slice assignments, sorting and most numpy functions each
  compile a library function.
- Call a function with the same types everywhere, because each signature is compiled separately.
  A read-only array is a distinct type (see `arrays.make_readonly`), as is int32 beside int64.
- Allocate arrays in Python. numpy requests huge pages, which are much faster to fill.
- Avoid creating views in inner loops: each costs an atomic reference count update, unless the
  array comes from `pinned.py`.
"""

import gc
from annotationlib import Format, get_annotations
from collections.abc import Callable
from contextlib import ExitStack
from functools import update_wrapper
from typing import Any, cast, get_args
from weakref import WeakSet

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, typeof_impl

from simindex.runtime.arrays import Array
from simindex.runtime.forks import SharedLock, fork_locks
from simindex.runtime.interrupts import defer_interrupts
from simindex.runtime.numba_settings import use_custom_pipeline
from simindex.runtime.progress import compile_callbacks

if use_custom_pipeline():
    from simindex.runtime.compiler import create_kernel, create_subkernel
else:
    from simindex.runtime.stock_compiler import create_kernel, create_subkernel

CACHE_LINE_BYTES = 64  # On x86 and most ARM processors.

# Reassociation lets sums vectorize. Infinities and NaN keep their IEEE semantics.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}

# The compiler allocates many long-lived objects, which frequent collections would keep scanning.
_COMPILE_GC_THRESHOLD = 100_000

# The numba dispatcher of every kernel.
dispatchers: WeakSet[Any] = WeakSet()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a function that Python calls. It is compiled on first use and cached on disk."""
    return cast(Function, _declare_kernel(function, release_gil=True))


def gil_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a kernel that holds the GIL, as it returns before a waiting thread could wake up."""
    return cast(Function, _declare_kernel(function, release_gil=False))


def subkernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a function that only kernels call. It is cached as part of them."""
    return cast(Function, create_subkernel(function, _OPTIONS))


def inline_subkernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a subkernel that LLVM always inlines: a small one that inner loops pass arrays to."""
    return cast(Function, create_subkernel(function, _OPTIONS | {"forceinline": True}))


def _declare_kernel(function: Callable[..., Any], release_gil: bool) -> Any:
    return_type = get_annotations(function, format=Format.FORWARDREF).get("return", Any)
    if any(hasattr(hint, "_fields") for hint in (return_type, *get_args(return_type))):
        raise TypeError(
            f"kernel {function.__qualname__} returns a named tuple, which crashes numba if a "
            "signal is pending; return a plain tuple"
        )
    dispatcher = create_kernel(function, _OPTIONS | {"nogil": release_gil})
    dispatchers.add(dispatcher)
    is_scalar = return_type in (None, bool, int, float)
    return dispatcher if is_scalar else _InterruptibleKernel(dispatcher)


class _InterruptibleKernel:
    """A kernel that may return arrays, and propagates exceptions from signal handlers unchanged.

    To box an array numba calls Python code, which runs the handlers of signals that arrived during
    the kernel. numba does not check for the resulting exception, so CPython wraps it in one
    SystemError per subsequent call.
    """

    def __init__(self, dispatcher: Any) -> None:
        self.__wrapped__ = dispatcher
        update_wrapper(self, dispatcher, updated=())

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self.__wrapped__(*arguments, **keywords)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> str:
        return str(self.__wrapped__.__qualname__)  # Pickled by reference, like a function.


typeof_impl.register(_InterruptibleKernel, lambda wrapper, _: numba.typeof(wrapper.__wrapped__))


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Announces the compilation of a kernel, and defers Ctrl-C and most GC until it ends.

    LLVM calls Python through ctypes, which would discard the KeyboardInterrupt and leave the kernel
    without object code. numba's compiler lock serializes these events.
    """

    def __init__(self) -> None:
        self._scopes: dict[int, ExitStack] = {}

    def on_start(self, compile_event: Any) -> None:
        if compile_event.data["dispatcher"] in dispatchers:
            scope = self._scopes[id(compile_event.data)] = ExitStack()
            scope.enter_context(defer_interrupts())
            if 0 < (threshold := gc.get_threshold()[0]) < _COMPILE_GC_THRESHOLD:
                scope.callback(gc.set_threshold, threshold)
                gc.set_threshold(_COMPILE_GC_THRESHOLD)
            for callback in compile_callbacks:
                callback()

    def on_end(self, compile_event: Any) -> None:
        if scope := self._scopes.pop(id(compile_event.data), None):
            scope.close()


class _CompilerLockListener(event.Listener):  # type: ignore[misc]
    """Blocks forks while another thread holds numba's compiler lock, to compile or to load code."""

    def __init__(self) -> None:
        self._lock = SharedLock()
        fork_locks.insert(0, self._lock)  # First, so that no other lock is held during the wait.

    def on_start(self, _: Any) -> None:
        self._lock.acquire_shared()

    def on_end(self, _: Any) -> None:
        self._lock.release_shared()


event.register("numba:compile", _CompileListener())
event.register("numba:compiler_lock", _CompilerLockListener())


def _define_prefetch(_: Any, array: Any, flat_index: Any) -> Any:
    """Prefetch the item of a contiguous array at `flat_index`. An invalid index has no effect."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = cgutils.create_struct_proxy(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        # Read access, maximum locality, data cache.
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return numba.void(array, numba.intp), generate_code


prefetch: Callable[[Array, int], None] = intrinsic(_define_prefetch)
