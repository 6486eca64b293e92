"""Jobs for new processes. Each imports only what it needs, because imports are timed."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from tools.benchmark import THREADS
from tools.benchmark.timing import read_memory_status, time_batch_per_item, time_call


def print_rows(part: str, directories: tuple[Path, Path, Path], start_time: float) -> None:
    from tools.benchmark.workspace import Workspace

    module, function = part.split(".")
    suite = getattr(import_module(f"tools.benchmark.suites.{module}"), f"measure_{function}")
    for row in suite(Workspace(*directories, start_time)):
        print(row, flush=True)


def build(path: Path, source: Any, **settings: Any) -> bool:
    """Build an index, and return whether any kernel had to be compiled."""
    import simindex
    from simindex.runtime.progress import compile_callbacks

    compilations = []
    compile_callbacks.append(lambda: compilations.append(True))
    documents = simindex.read(source) if source else ()
    simindex.build(path, documents, **{"threads": THREADS} | settings)
    return bool(compilations)


def build_on_cluster(path: Path, source: Path) -> float:
    """Return the build's seconds, excluding the cluster's startup."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=THREADS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        return time_call(build, path, source, client=client).seconds


def run_first_call(path: Path, method: str, *args: Any) -> None:
    import simindex

    getattr(simindex.open(path), method)(*args)


def use_tiny_index(path: Path) -> None:
    import simindex

    index = simindex.build(path, ["The printer is offline", "Reset my password"], overwrite=True)
    index.search("printr")
    index.correct("Reset my pasword")


def open_index(path: Path) -> None:
    import simindex

    simindex.open(path)


def time_batches_on_cores(
    path: Path, queries: list[str], modes: dict[str, dict[str, Any]], cores: int
) -> dict[str, float]:
    """Return the seconds per query of `search_many`, for each set of options."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import simindex

    index = simindex.open(path)

    def time_batch(options: dict[str, Any]) -> float:
        return time_batch_per_item(
            lambda batch: [
                hit.text for hits in index.search_many(batch, **options) for hit in hits
            ],
            queries,
        )

    return {name: time_batch(options) for name, options in modes.items()}


def measure_private_memory(path: Path, queries: list[str]) -> int:
    import simindex

    index = simindex.open(path)
    for query, word in zip(queries, index.words, strict=False):
        for mode in ("hybrid", "vector", "keyword"):
            index.search(query, mode=mode)
        index.search(query, rerank="wmd")
        index.most_similar(word)
        index.suggest(word + "x")
        index.correct(query)
    return read_memory_status("RssAnon")


def run_command(*arguments: object, lines: str = "", **environment: str) -> None:
    process = subprocess.run(
        [sys.executable, "-m", "simindex", *map(str, arguments)],
        input=lines,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )
    if process.returncode:
        raise RuntimeError(f"simindex {arguments[0]}: {process.stderr[-200:]}")
