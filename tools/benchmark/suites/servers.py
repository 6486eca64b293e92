"""The search page's keystrokes, and the delay of --watch."""

import asyncio
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlencode

import simindex
from simindex.servers import web
from simindex.servers.watching import watch_directory
from tools.benchmark.table import Row
from tools.benchmark.timing import time_calls
from tools.benchmark.workspace import Workspace, sample_evenly

_WATCH_TIMEOUT_SECONDS = 120


async def send_request(app: Any, path: str, **parameters: Any) -> None:
    """Call the ASGI application as the server does, so that no client's time is included."""

    async def send_message(message: dict[str, Any]) -> None:
        assert message.get("status", 200) == 200

    scope = {
        "type": "http",
        "method": "GET",
        "path": path,
        "query_string": urlencode(parameters).encode(),
        "headers": [(b"host", b"localhost")],
    }
    await app(scope, None, send_message)


def measure_keystrokes(workspace: Workspace) -> Iterator[Row]:
    index = workspace.build_in_process(workspace.prepare_manual("postgresql"))
    cases = workspace.read_cases("retrieval/postgres_manual_queries.jsonl")
    keystrokes = [
        query[:length]
        for query, *_ in sample_evenly(cases, 40)
        for length in range(1, len(query) + 1)
    ]
    app = web.create_app(index)
    library = time_calls(
        lambda text: [hit.snippet() for hit in index.search(text, prefix=True)], keystrokes
    )
    note = f"{len(keystrokes)} prefixes of 40 queries, PostgreSQL manual; without HTTP parsing"
    with asyncio.Runner() as runner:
        for measure, path in (
            ("A keystroke on the page", "/page/results"),
            ("The HTTP API", "/api/search"),
        ):

            async def type_queries(texts: list[str], path: str = path) -> None:
                for text in texts:
                    await send_request(app, path, q=text, prefix=1)

            timings = time_calls(lambda texts: runner.run(type_queries(texts)), [keystrokes])
            seconds = timings.best / len(keystrokes)
            yield Row(measure, seconds, "search with snippets", library.best, note)


def measure_watch(workspace: Workspace) -> Iterator[Row]:
    directory = Path(
        shutil.copytree(workspace.prepare_manual("postgresql"), workspace.scratch / "watched")
    )
    index = workspace.build_in_process(directory)
    with watch_directory(index.path, directory):
        delays = [time_saved_file(index, directory / f"note{number}.md") for number in range(8)][1:]
    note = (
        f"{len(index):,} pages; median of {len(delays)} saves; the slowest took {max(delays):.2f} s"
    )
    yield Row("From saving a file to finding it, with --watch", median(delays), note=note)


def time_saved_file(index: simindex.Index, path: Path) -> float:
    start = time.perf_counter()
    path.write_text(f"# Note\n\nThe code word is {path.stem}.", "utf-8")
    while [hit.id for hit in index.search(path.stem, 1, correct=False)] != [path.name]:
        assert time.perf_counter() - start < _WATCH_TIMEOUT_SECONDS
        time.sleep(0.01)
        index.refresh()
    return time.perf_counter() - start
