"""The latency of a new process's first query."""

import os
from collections.abc import Iterator
from statistics import median
from typing import Any
from unittest.mock import patch

from tools.benchmark import jobs, peers
from tools.benchmark.table import Row
from tools.benchmark.timing import run_in_new_process, time_call
from tools.benchmark.workspace import Workspace, sample_evenly


def time_new_processes(*job: Any, **options: Any) -> float:
    """Return the median seconds of three new processes, which discards one that compiles."""
    return median(run_in_new_process(*job, **options).seconds for _ in range(3))


def measure_new_processes(workspace: Workspace) -> Iterator[Row]:
    large, small = (
        workspace.prepare_index().path,
        workspace.build_in_process(workspace.get_corpus_path("banking77")).path,
    )
    questions, note = workspace.read_questions(), "median of 3 processes"
    for name, path in (("banking77", small), ("simplewiki", large)):
        yield Row(
            f"open, {name}",
            time_new_processes(jobs.open_index, path, imported="simindex"),
            note=note,
        )
        seconds = time_new_processes(jobs.run_first_call, path, "search", questions[0])
        yield Row(f"import, open and first search, {name}", seconds, note=note)
    simindex_result = time_new_processes(
        jobs.run_first_call, large, "suggest", "pasword", imported="simindex"
    )
    peer_result = run_in_new_process(
        peers.run_first_lookup, workspace.prepare_dictionary(), "pasword", imported="symspellpy"
    ).seconds
    yield Row(
        "From open to the first suggestion",
        simindex_result,
        "symspellpy, loading",
        peer_result,
        note,
    )
    sample = sample_evenly(questions, 100)
    private = min(
        run_in_new_process(jobs.measure_private_memory, large, sample).value for _ in range(2)
    )
    note = f"all anonymous pages, Python's too, after {len(sample)} queries of each of 7 kinds"
    yield Row("Private memory of a reader, simplewiki", private, note=note, unit="bytes")


def measure_demo(workspace: Workspace) -> Iterator[Row]:
    caches = workspace.create_cold_environment()
    cold, warm = (
        time_call(
            jobs.run_command, "demo", workspace.scratch / f"demo{number}.h5", **caches
        ).seconds
        for number in (1, 2)
    )
    yield Row("The first demo, with compiling", cold, "kernels cached", warm, "each builds anew")


def measure_warmup(workspace: Workspace) -> Iterator[Row]:
    cache_directory = workspace.scratch / "warmup"
    caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(cache_directory))
    yield Row("warmup", time_call(jobs.run_command, "warmup", **caches).seconds)
    entries = set(cache_directory.rglob("*"))
    with patch.dict(os.environ, caches):
        seconds = time_new_processes(jobs.use_tiny_index, workspace.scratch / "tiny.h5")
    note = f"{len(set(cache_directory.rglob('*')) - entries)} new cache entries"
    yield Row("After it: import, build a tiny index, search and correct", seconds, note=note)
