"""Measuring time and memory, in this process or in a new one."""

import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple


class Measurement(NamedTuple):
    seconds: float
    value: Any
    peak: int = 0


class CallTimings(NamedTuple):
    """Mean seconds per call, in the best pass and in the first."""

    best: float
    first: float
    results: list[Any]


def time_call(function: Callable[..., Any], *args: Any, **options: Any) -> Measurement:
    start = time.perf_counter()
    value = function(*args, **options)
    return Measurement(time.perf_counter() - start, value)


def time_calls(
    function: Callable[[Any], Any], items: Sequence[Any], passes: int = 3
) -> CallTimings:
    """Time a call per item, after a warm-up on every 20th item that loads and compiles kernels."""
    for item in items[::20]:
        function(item)
    runs = [time_call(lambda: list(map(function, items))) for _ in range(passes)]
    seconds = [run.seconds / len(items) for run in runs]
    return CallTimings(min(seconds), seconds[0], runs[0].value)


def time_batch_per_item(
    batch: Callable[[Any], Any], items: Sequence[Any], passes: int = 3
) -> float:
    return time_calls(batch, [items], passes).best / len(items)


def read_memory_status(field: str) -> int:
    """Return bytes from this process's status, which unlike `getrusage` exclude the parent's."""
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def get_bytes_written() -> int:
    """Return the bytes that this process has passed to write calls, including temporary files."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def run_in_new_process(
    job: Callable[..., Any], *args: Any, imported: str = "sys", **options: Any
) -> Measurement:
    """Run a job in a new process. Its imports are timed too, except the module `imported`."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure_job, imported, job, args, options).result()


def _measure_job(imported: str, job: Callable[..., Any], args: Any, options: Any) -> Measurement:
    import_module(imported)
    run = time_call(job, *args, **options)
    children_peak = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return run._replace(peak=max(read_memory_status("VmHWM"), children_peak))
