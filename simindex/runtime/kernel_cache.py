"""The disk cache of `compiler.py`, which replaces numba's.

numba's cache misses a changed callee in another file, fails on a corrupt file, ignores a read-only
directory, and loads the whole compiler even for a hit.

Each compiled signature is one file, `<function>-<source hash>-<CPU hash>.kernel`, which contains a
checksum and the pickled object code. The source hash covers the toolchain, the argument types, and
the bytecode and constants that the kernel transitively refers to. It is computed from the loaded
objects, so a file that is edited while a process runs cannot give old code a new name.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.core.typing.templates import builtin_registry
from xxhash import xxh3_64_hexdigest, xxh3_128, xxh3_128_digest

from simindex.runtime.cache_files import read_checked_entry, write_checked_entry
from simindex.runtime.cpu_levels import list_supported_levels
from simindex.runtime.interrupts import defer_interrupts
from simindex.runtime.numba_settings import describe_toolchain

_SCALAR_TYPES = int, float, str, bytes, slice, np.generic, np.dtype


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The cache interface of a numba dispatcher. Every failure is treated as a miss."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        for name in self._iter_file_names(signature, context.codegen()):
            if (payload := read_checked_entry(name)) is not None:
                _define_runtime_symbols(context, payload)
                # Unpickling fails if a class in the signature has been moved or renamed.
                with defer_interrupts(), suppress(ImportError, AttributeError):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # The code contains addresses of this process.
            return
        payload = serialize.dumps(result._reduce())
        name = next(self._iter_file_names(signature, result.codegen))
        write_checked_entry(name, payload)

    def _iter_file_names(self, signature: Any, codegen: Any) -> Iterator[str]:
        """Yield the name for the target CPU, then those for the portable levels that it can run."""
        function = self._dispatcher.py_func
        digest = xxh3_128(_hash_compiler() + describe_toolchain())
        digest.update(repr(list(map(_describe_type, signature))).encode())
        packages = {_get_package(function.__module__), _get_package(__name__)}
        for item in _list_hash_inputs(self._dispatcher, packages):
            digest.update(item if isinstance(item, bytes) else repr(item).encode())

        def format_name(*target: str) -> str:
            cpu_hash = xxh3_64_hexdigest(repr(target).encode())
            return f"{function.__name__.strip('<>')}-{digest.hexdigest()}-{cpu_hash}.kernel"

        triple, cpu, features = codegen.magic_tuple()
        yield format_name(triple, cpu, features)
        if not numba.config.CPU_NAME:
            yield from (format_name(triple, level, "") for level in list_supported_levels())


def _define_runtime_symbols(context: Any, payload: bytes) -> None:
    """Define the symbols that object code links to, without loading the rest of the compiler."""
    rtsys.initialize(context)
    if b"_numba_hashsecret" in payload:
        import numba.cpython.hashing  # noqa: F401


@cache
def _hash_compiler() -> bytes:
    """Hash the bytecode of `compiler.py`, on which every kernel depends."""
    spec: Any = find_spec(f"{__package__}.compiler")
    inputs = _list_hash_inputs(spec.loader.get_code(spec.name), set())
    return xxh3_128_digest(repr(inputs).encode())


def _get_package(module_name: str) -> str:
    return module_name.partition(".")[0]


def _describe_type(numba_type: Any) -> object:
    """Describe a type with its fields' order, which numba's name for a named tuple omits."""
    members = numba_type.types if isinstance(numba_type, numba.types.BaseTuple) else ()
    return str(numba_type), getattr(numba_type, "fields", None), list(map(_describe_type, members))


def _list_hash_inputs(root: Any, packages: set[str]) -> list[object]:
    """List all that determines the code compiled from `root`: bytecode, constants and callees.

    Functions outside of `packages` are identified by name. File names and line numbers are omitted.
    """
    inputs: list[object] = []
    overloads = defaultdict(list)
    for template in builtin_registry.functions:
        if hasattr(template, "_overload_func"):
            overloads[id(template.key)].append(template._overload_func)
    visited, stack = set(), [root]
    while stack:
        value = stack.pop()
        children: Sequence[Any] = ()
        if isinstance(value, _SCALAR_TYPES):
            inputs.append((type(value), value))
        elif isinstance(value, FunctionType):
            inputs.append((value.__module__, value.__qualname__))
            if _get_package(value.__module__) in packages and id(value) not in visited:
                visited.add(id(value))
                children = _list_dependencies(value, packages) + overloads[id(value)]
        elif isinstance(value, CodeType):
            code = value
            inputs.append((code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable))
            children = code.co_consts
        elif isinstance(value, np.ndarray):
            inputs += (value.dtype, value.shape), value.tobytes()
        elif isinstance(value, tuple | list):
            inputs.append((len(value), getattr(value, "_fields", None)))
            children = value
        elif isinstance(value, dict):
            children = list(value.items())
        elif isinstance(value, set | frozenset):
            inputs.append(sorted(map(repr, value)))
        elif isinstance(value, type):
            enum_members = getattr(value, "__members__", None)
            inputs.append((value.__qualname__, getattr(value, "_fields", None), enum_members))
        elif isinstance(value, numba.core.dispatcher.Dispatcher):
            children = [value.py_func, value.targetoptions, value.locals]
        elif isinstance(value, numba.types.Type):
            inputs.append(_describe_type(value))
        elif "__wrapped__" in getattr(value, "__dict__", ()):  # An intrinsic, or a wrapped kernel.
            children = [value.__wrapped__]
        else:  # A module or a C function.
            inputs.append(getattr(value, "__name__", type(value).__name__))
        stack += reversed(children)
    return inputs


def _list_dependencies(function: FunctionType, packages: set[str]) -> list[Any]:
    """List a function's code, defaults, closure and referenced globals."""
    names = list(_iter_global_names(function.__code__))
    referenced = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [value for value in referenced if isinstance(value, ModuleType)]:
        if _get_package(module.__name__) in packages:
            referenced += [vars(module)[name] for name in names if name in vars(module)]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, *closure, *referenced]


def _iter_global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_global_names(constant)
