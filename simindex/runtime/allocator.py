"""Returning freed memory to the system, without which a build can exceed its `memory_limit`.

glibc's malloc retains up to 64 MB of freed memory per thread, and the gaps between live blocks.
With other allocators these functions do nothing.
"""

import os

from simindex.runtime.overrides import Override
from simindex.runtime.system import find_libc_function

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.
# The value that glibc's dynamic threshold reaches once large arrays have been freed.
_DEFAULT_MMAP_THRESHOLD = 32 << 20
# numpy requests huge pages from this size on, so a fresh mapping per array is cheap.
_LOW_MMAP_THRESHOLD = 4 << 20


def release_memory() -> None:
    """Release the free gaps in the heap, which are too small for the next stage's arrays."""
    if malloc_trim := find_libc_function("malloc_trim"):
        malloc_trim(0)


def _set_mmap_threshold(threshold_bytes: int) -> None:
    # glibc's thresholds cannot be read, so values that the user has set could not be restored.
    has_tunables = "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "")
    if has_tunables or {"MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"} & os.environ.keys():
        return
    if mallopt := find_libc_function("mallopt"):
        mallopt(_M_MMAP_THRESHOLD, threshold_bytes)
        mallopt(_M_TRIM_THRESHOLD, 2 * threshold_bytes)  # The ratio that glibc maintains itself.


# Within `with frugal_allocation():`, a large array is unmapped as soon as it is freed.
frugal_allocation = Override(
    lambda: _set_mmap_threshold(_LOW_MMAP_THRESHOLD),
    lambda: _set_mmap_threshold(_DEFAULT_MMAP_THRESHOLD),
)
