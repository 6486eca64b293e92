"""`warmup`, the only command that starts processes: numba compiles on one thread per process."""

import platform
import signal
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from simindex.analysis.languages import parse_language_codes
from simindex.cli.options import define_command, should_show_progress
from simindex.cli.output import CommandResult, format_count
from simindex.errors import InputError, SimIndexError
from simindex.runtime.cache_files import find_writable_directory
from simindex.runtime.cpu_levels import CPU_LEVELS
from simindex.runtime.parallel import resolve_thread_count
from simindex.runtime.progress import open_progress
from simindex.warmup import tasks

# More would spend most of their time importing, and each takes some hundred MB.
_MAX_PROCESSES = 16


@define_command
@click.option(
    "--language",
    "languages",
    multiple=True,
    default=["en"],
    metavar="CODES",
    help="Prepare the word lists of these languages, such as en,de; default en.",
)
@click.option(
    "--cpu",
    "cpus",
    multiple=True,
    type=click.Choice(CPU_LEVELS),
    help="Also compile for every CPU of this level, such as a server's. Repeatable.",
)
@click.option("--threads", type=int, help="Number of processes; default one per core.")
def warmup(languages: Sequence[str], cpus: Sequence[str], threads: int | None) -> CommandResult:
    """Compile all kernels and prepare the word lists.

    No later call compiles, even if the cache is read-only. NUMBA_CACHE_DIR sets its location.

    \b
    Example:
      simindex warmup --cpu generic --language en,de
    """
    from simindex.warmup.workload import JOBS

    if not (language_codes := parse_language_codes(",".join(languages))):
        raise InputError("--language takes codes such as en or de; auto has no word list")
    if {*cpus} - {"generic"} and platform.machine().lower() not in ("x86_64", "amd64"):
        raise InputError(f"on {platform.machine()}, the only value of --cpu is generic")
    process_count, cache_directory = resolve_thread_count(threads), find_writable_directory()
    with open_progress(should_show_progress()) as report, TemporaryDirectory() as directory:
        jobs = [partial(tasks.run_job, job, Path(directory, job.__name__)) for job in JOBS]
        dictionaries = [partial(tasks.prepare_dictionary, code) for code in language_codes]
        results = _run_tasks([*jobs, *dictionaries], process_count, partial(report, "Compiling"))
        signatures = set().union(*results[: len(jobs)])
        compilations = [partial(tasks.compile_signature, signature) for signature in signatures]
        for cpu in cpus:
            _run_tasks(compilations, process_count, partial(report, f"Compiling for {cpu}"), cpu)
    data = {
        "cache": str(cache_directory),
        "kernels": len(signatures),
        "languages": list(language_codes),
        "cpus": ["host", *cpus],
    }
    summary = f"Cached {format_count(len(signatures), 'kernel')} in {cache_directory}"
    return CommandResult(data, rows=[[summary]])


def _run_tasks(
    functions: Sequence[Callable[[], Any]],
    process_count: int,
    report: Callable[[float], None],
    cpu: str | None = None,
) -> list[Any]:
    """Call `functions` in new processes that compile for `cpu`, and return their results."""
    from concurrent.futures import ProcessPoolExecutor, as_completed
    from concurrent.futures.process import BrokenProcessPool
    from multiprocessing import get_context

    report(0)
    process_count = min(process_count, len(functions), _MAX_PROCESSES)
    with ProcessPoolExecutor(process_count, get_context("spawn"), _start_worker, (cpu,)) as pool:
        try:
            futures = list(map(pool.submit, functions))
            for count, future in enumerate(as_completed(futures), 1):
                future.result()
                report(count / len(futures))
        except BrokenProcessPool:
            raise SimIndexError(
                "a worker process died; if memory ran out, lower --threads"
            ) from None
        except BaseException:
            pool.terminate_workers()
            raise
    return [future.result() for future in futures]


def _start_worker(cpu: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent terminates its workers.
    if cpu:
        tasks.select_cpu(cpu)
