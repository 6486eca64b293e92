"""The compilation backend for untested numba versions. It uses only numba's public API.

It compiles about half as fast as `compiler.py`, and uses numba's own disk cache.
"""

import atexit
import errno
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numba
from numba.extending import register_jitable
from xxhash import xxh3_128

from simindex.runtime.cache_files import evict_entries, get_cache_paths, report_write_error
from simindex.runtime.numba_settings import describe_toolchain

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_config_lock = Lock()


def create_kernel(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    if (cache_directory := _prepare_cache_directory()) is None:
        return numba.njit(**options)(function)
    # numba reads CACHE_DIR when it decorates a function. The application's value is restored.
    with _config_lock:
        original, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_directory)
        try:
            return numba.njit(cache=True, **options)(function)
        finally:
            numba.config.CACHE_DIR = original


def create_subkernel(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return register_jitable(**options)(function)


@cache
def _prepare_cache_directory() -> Path | None:
    """Return a writable directory named by a hash of all sources and settings, if there is one.

    numba invalidates a function's cache only when its own file changes, not when a callee in
    another file or a setting does.
    """
    digest = xxh3_128(describe_toolchain())
    for source_path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")):
        with suppress(FileNotFoundError):  # An editor's lock file is a dangling symbolic link.
            digest.update(source_path.read_bytes())
    for directory in get_cache_paths(f"stock-{digest.hexdigest()}"):
        with suppress(OSError):
            if not directory.exists():
                evict_entries(directory.parent)
                directory.mkdir(parents=True, exist_ok=True)
            return directory if os.access(directory, os.W_OK) else _copy_cache(directory)
    report_write_error(OSError(errno.EACCES, os.strerror(errno.EACCES)))
    return None


def _copy_cache(directory: Path) -> Path:
    """Return a temporary copy of a read-only cache, which numba would ignore."""
    copy, owner_pid = Path(tempfile.mkdtemp()), os.getpid()
    atexit.register(lambda: os.getpid() == owner_pid and shutil.rmtree(copy, ignore_errors=True))
    for path in directory.rglob("*.nb?"):
        (target := copy / path.relative_to(directory)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    return copy
