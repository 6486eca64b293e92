"""The command line's first run, and how each command grows with the index."""

from collections.abc import Iterator
from typing import Any

from tools.benchmark import jobs
from tools.benchmark.suites.interfaces import write_documents_file
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import run_in_new_process, time_call
from tools.benchmark.workspace import Workspace

_QUERY = "the capital city of France"


def _define_commands(workspace: Workspace, count: int) -> dict[str, list[Any]]:
    """Return each command's arguments, in an order in which they can run."""
    index, added_path = workspace.scratch / f"{count}.h5", workspace.scratch / "added.txt"
    added_path.write_text(_QUERY)
    arguments = {
        "build": [write_documents_file(workspace, count), "--overwrite"],
        "similar": ["city"],
        "search": [_QUERY],
        "search --rerank=wmd": [_QUERY],
        "search --mode=wmd": [_QUERY],
        "suggest": ["captial"],
        "correct": ["the captial city"],
        "info": [],
        "verify": [],
        "duplicates": [],
        "cluster": ["-n", 20],
        "evaluate": [workspace.data / "wordsim/ws353.tsv"],
        "export": [workspace.scratch / "vectors.txt", "--overwrite"],
        "plot": ["city", "--output", workspace.scratch / "city.png", "--overwrite"],
        "add": [added_path],
        "delete": ["7"],
        "compact": [],
        "retrain": [],
    }
    commands = {name: [*name.split(), index, *tail] for name, tail in arguments.items()}
    return commands | {"compare": ["compare", _QUERY, "a town in Europe", "--index", index]}


def measure_first_run(workspace: Workspace) -> Iterator[Row]:
    commands, caches = _define_commands(workspace, 10_000), workspace.create_cold_environment()
    names = ["build", "similar", "search", "search --rerank=wmd", "suggest", "correct"]
    cold, warm = (
        [time_call(jobs.run_command, *commands[name], **caches).seconds for name in names]
        for _ in range(2)
    )
    for name, cold_seconds, warm_seconds in zip(names, cold, warm, strict=True):
        yield Row(
            f"First run: {name}", cold_seconds, "kernels cached", warm_seconds, "10,000 documents"
        )
    yield Row("Compiling, in all", sum(cold) - sum(warm), note="the commands above")
    yield Row("--help", time_call(jobs.run_command, "--help").seconds)


def measure_growth(workspace: Workspace) -> Iterator[Row]:
    tiny, medium, largest = (
        _define_commands(workspace, count) for count in (1000, 10_000, 100_000)
    )
    for name in medium:
        jobs.run_command(*tiny[name])  # Compiles what the command needs.
        small, large = (
            run_in_new_process(jobs.run_command, *commands[name]) for commands in (medium, largest)
        )
        note = (
            f"peak {format_value(large.peak, 'bytes')} against {format_value(small.peak, 'bytes')}"
        )
        yield Row(f"{name}, 100,000 documents", large.seconds, "10,000", small.seconds, note)
