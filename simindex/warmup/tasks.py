"""What a worker process runs. Arguments and results are picklable."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from simindex.errors import StorageError
from simindex.runtime import cache_files


class KernelSignature(NamedTuple):
    module_name: str
    kernel_name: str
    argument_types: tuple[Any, ...]


def _require_writable_cache() -> None:
    if cache_files.write_errors:
        raise StorageError(cache_files.describe_write_error(cache_files.write_errors[0]))


def run_job(job: Callable[[Path], None], directory: Path) -> set[KernelSignature]:
    """Run one of `workload.JOBS`, and return all that this process has compiled or loaded."""
    from simindex.runtime.kernels import dispatchers

    directory.mkdir()
    job(directory)
    _require_writable_cache()
    return {
        KernelSignature(dispatcher.py_func.__module__, dispatcher.py_func.__name__, signature)
        for dispatcher in dispatchers
        for signature in dispatcher.signatures
    }


def prepare_dictionary(language: str) -> None:
    from simindex.spelling.dictionaries import load_dictionary

    load_dictionary(language)
    _require_writable_cache()


def select_cpu(cpu: str) -> None:
    """Make a process that has not imported numba compile for `cpu`."""
    os.environ |= {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}


def compile_signature(signature: KernelSignature) -> None:
    """Compile without running, as this machine may lack the selected CPU's instructions."""
    kernel = getattr(import_module(signature.module_name), signature.kernel_name)
    kernel.compile(signature.argument_types)
    _require_writable_cache()
