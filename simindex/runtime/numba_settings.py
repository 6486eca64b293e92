"""Which compilation backend applies, and the settings on which compiled code depends."""

import os
import re
import sys

import llvmlite
import numba
import numpy as np

# The minor releases with which `compiler.py` and `kernel_cache.py` work. Run tests/runtime before
# adding one.
TESTED_VERSIONS = {"0.68"}

# Settings that do not affect generated code, or that the CPU's part of a cache key covers. Any
# other, including one that a later numba adds, is part of the key.
_IGNORED_SETTINGS = re.compile("CACHE|THREAD|CUDA|GDB|^CPU_|AVX")


def use_custom_pipeline() -> bool:
    """Return whether this numba's private API may be used. SIMINDEX_STOCK_NUMBA=1 forbids it."""
    minor_version = ".".join(numba.__version__.split(".")[:2])
    return minor_version in TESTED_VERSIONS and os.environ.get("SIMINDEX_STOCK_NUMBA") != "1"


def describe_toolchain() -> bytes:
    """Serialize the compiler's versions and settings, such as NUMBA_BOUNDSCHECK, for cache keys."""
    versions = sys.implementation.cache_tag, np.__version__, numba.__version__, llvmlite.__version__
    settings = {
        name: value
        for name, value in sorted(vars(numba.config).items())
        if name.isupper() and isinstance(value, int | str) and not _IGNORED_SETTINGS.search(name)
    }
    return repr((versions, settings)).encode()
