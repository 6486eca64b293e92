"""Thread pools and BLAS thread limits. A pool lasts for one call, so no fork inherits one."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from operator import call
from typing import Any, NamedTuple

from simindex.runtime.machine import get_available_threads
from simindex.runtime.overrides import Override
from simindex.settings import validate_int

# Large enough to amortize the dispatch to a thread, and small enough to balance the load.
_BATCH_SIZE = 64


def resolve_thread_count(threads: int | None) -> int:
    """Validate a `threads` argument. None means all available cores."""
    return get_available_threads() if threads is None else validate_int("threads", threads, 1)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map`, on a thread pool, with at most `threads + 1` items in flight."""
    if threads == 1 or (isinstance(items, Sequence) and len(items) <= 1):
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads, initializer=_initialize_worker) as pool:
        yield from pool.map(function, items, buffersize=threads)


def run_concurrently(threads: int, *jobs: Callable[[], Any]) -> list[Any]:
    """Run independent jobs on a thread pool, and return their results in order."""
    return list(map_in_threads(call, jobs, threads))


def make_slices(total: int, size: int) -> list[slice]:
    """Partition `range(total)` into consecutive slices of at most `size` items."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def map_in_batches[Item, Result](
    function: Callable[[list[Item]], list[Result]],
    items: list[Item],
    threads: int,
    size: int = _BATCH_SIZE,
) -> list[Result]:
    """Call `function` on batches of at most `size` items, and concatenate the results."""
    batches = [items[batch] for batch in make_slices(len(items), size)]
    return [result for results in map_in_threads(function, batches, threads) for result in results]


class _BlasLibraries(NamedTuple):
    """threadpoolctl's controllers, by the scope of their thread limit."""

    process_wide: list[Any]
    thread_local: list[Any]


def _get_blas_libraries() -> _BlasLibraries:
    return _scan_blas_libraries(len(sys.modules))


@lru_cache(maxsize=1)
def _scan_blas_libraries(module_count: int) -> _BlasLibraries:
    """A scan takes a millisecond. Only an import loads a library, so `module_count` is the key."""
    from threadpoolctl import ThreadpoolController

    libraries = _BlasLibraries([], [])
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        is_thread_local = library.internal_api == "mkl" or "openmp" in library.info().values()
        (libraries.thread_local if is_thread_local else libraries.process_wide).append(library)
    return libraries


def _set_single_threaded(libraries: list[Any]) -> list[tuple[Any, int]]:
    """Limit each library to one thread. Return those that changed, with their previous limits."""
    previous = [(library, limit) for library in libraries if (limit := library.num_threads) != 1]
    _apply_limits([(library, 1) for library, _ in previous])
    return [(library, limit) for library, limit in previous if library.num_threads == 1]


def _apply_limits(limits: list[tuple[Any, int]]) -> None:
    """Set each library's thread limit, in reverse order, and empty the list."""
    while limits:
        library, limit = limits.pop()
        library.set_num_threads(limit)
        if library.internal_api == "openblas":  # Otherwise threadpoolctl ignores other threads.
            library.clear_controlling_thread()


_saved_limits: list[tuple[Any, int]] = []
_limit_process_wide_blas = Override(
    lambda: _saved_limits.extend(_set_single_threaded(_get_blas_libraries().process_wide)),
    lambda: _apply_limits(_saved_limits),
)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Make BLAS single-threaded. Its threads would compete with ours, and change the rounding.

    This applies to the libraries that are already loaded. Contexts may nest and overlap; the
    previous limits are restored when the last one exits.
    """
    with _limit_process_wide_blas():
        thread_limits = _set_single_threaded(_get_blas_libraries().thread_local)
        try:
            yield
        finally:
            _apply_limits(thread_limits)


def _initialize_worker() -> None:
    if _limit_process_wide_blas.is_active:
        _set_single_threaded(_get_blas_libraries().thread_local)
