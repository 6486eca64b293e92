"""Each feature by single call, batch and command line, cold and warm, on many corpora."""

import json
import random
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import simindex
from simindex.analysis.tokenizer import split_unspaced_word
from tools.benchmark import jobs
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import time_call, time_calls
from tools.benchmark.typos import add_typo, misspell_word
from tools.benchmark.workspace import (
    BuildResult,
    Workspace,
    collapse_whitespace,
    iter_passages,
    sample_evenly,
)

_CALL_COUNT = 100  # calls of each feature
# A command that reads standard input gets this many lines, to amortize its startup.
_LINE_COUNT = 10_000


class Feature(NamedTuple):
    """`inputs` is the key of the arguments of `method` in `_sample_inputs`."""

    method: str
    inputs: str
    batch: str = ""
    command: str = ""
    options: tuple[tuple[str, Any], ...] = ()
    reads_lines: bool = False


_FEATURES = [
    Feature("most_similar", "words", "most_similar_many", "similar", reads_lines=True),
    Feature("search", "queries", "search_many", "search", reads_lines=True),
    Feature("search", "queries", "search_many", "search", (("mode", "keyword"),)),
    Feature("search", "queries", "search_many", "", (("mode", "vector"),)),
    Feature("search", "queries", "search_many", "", (("per_document", True),)),
    Feature("search", "queries", "search_many", "", (("match", "all"),)),
    Feature("search", "queries", "search_many", "search", (("rerank", "wmd"),)),
    Feature("search", "queries", "search_many", "", (("rerank", "cosine"),)),
    Feature("search", "a few queries", "", "", (("mode", "wmd"),)),
    Feature("suggest", "typos", "suggest_many", "suggest", reads_lines=True),
    Feature("correct", "mistyped queries", "", "correct", reads_lines=True),
    Feature("check", "mistyped queries"),
    Feature("complete", "prefixes", "", "complete"),
    Feature("collocations", "words"),
    Feature("concordance", "words"),
    Feature("similar_documents", "ids"),
    Feature("embed", "lists"),
    Feature("text_similarity", "pairs"),
    Feature("wmdistance", "pairs"),
    Feature("phrases", "twenty"),
    Feature("cluster", "twenty"),
    Feature("duplicates", "threshold"),
]


def _sample_inputs(index: simindex.Index) -> dict[str, list[tuple[Any, ...]]]:
    """The arguments of each call, drawn from the index's own text."""
    rng, words = random.Random(0), sample_evenly(index.words, _CALL_COUNT)
    texts = [
        collapse_whitespace(passage)
        for passage in islice(iter_passages(index), 50_000)
        if passage.strip()
    ]
    queries = [" ".join(text.split()[:8])[:60] for text in sample_evenly(texts, _CALL_COUNT)]
    single = {
        "words": words,
        "queries": queries,
        "a few queries": sample_evenly(queries, 5),
        "twenty": [20],
        "threshold": [0.9],
        # Spelling does not apply to scripts without spaces, and the command says so as an error.
        "typos": [
            misspell_word(word, rng) or word for word in words if not split_unspaced_word(word)
        ],
        "mistyped queries": [add_typo(query, rng) for query in queries],
        "prefixes": [word[:3] for word in words],
        "ids": list(islice(index.documents, 10)),
        "lists": [[query] for query in queries],
    }
    pairs = list(zip(queries, reversed(queries), strict=True))
    return {name: list(zip(items)) for name, items in single.items()} | {"pairs": pairs}


def _time_feature(
    corpus: str, path: Path, feature: Feature, calls: list[Any], startup_seconds: float
) -> Iterator[Row]:
    index, options = simindex.open(path), dict(feature.options)
    name = f"{corpus}: {feature.method}" + "".join(
        f", {key}={value}" for key, value in feature.options
    )
    method, items = partial(getattr(index, feature.method), **options), [call[0] for call in calls]
    method(*calls[0])  # Imports, and compiles or loads the kernels.
    fresh_method = getattr(simindex.open(path), feature.method)
    first = time_call(fresh_method, *calls[0], **options).seconds
    warm = time_calls(lambda arguments: method(*arguments), calls, 1).best
    yield Row(
        name, warm, note=f"mean of {len(calls)}; the first after open takes {format_value(first)}"
    )
    if feature.batch:
        # An index caches analyzed query words, so the batch gets an equally cold index.
        batch_method = partial(getattr(simindex.open(path), feature.batch), **options)
        batch_method(items[::20])
        batch = time_call(batch_method, items).seconds / len(items)
        yield Row(f"{name}, batch", batch, "single calls", warm)
    if feature.command:
        arguments = [feature.command, path, *(f"--{key}={value}" for key, value in feature.options)]
        command_seconds = time_call(jobs.run_command, *arguments, "--", items[0]).seconds
        yield Row(
            f"{name}, command",
            command_seconds,
            "simindex --version",
            startup_seconds,
            "a new process",
        )
    if feature.reads_lines:
        lines = "\n".join(islice(cycle(items), _LINE_COUNT))
        seconds = time_call(jobs.run_command, *arguments, lines=lines).seconds / _LINE_COUNT
        note = f"a line of {_LINE_COUNT:,}, {len(items)} of them distinct; the start is included"
        yield Row(f"{name}, standard input", seconds, "single calls", warm, note)


def _build_corpora(workspace: Workspace) -> Iterator[tuple[str, BuildResult]]:
    for count in (100, 10_000):
        yield f"{count:,} documents", workspace.time_build(write_documents_file(workspace, count))
    articles = workspace.prepare_text().read_text("utf-8").split("\n\n")
    longest = sorted(articles, key=len)[-200:]
    (path := workspace.scratch / "articles.json").write_text(json.dumps(longest))
    yield f"{len(longest)} longest articles", workspace.time_build(path)
    for corpus in ("simplewiki", "zhwiki"):
        yield corpus, workspace.prepare_index(corpus)
    yield "Python's manual", workspace.time_build(workspace.prepare_manual("python"))


def write_documents_file(workspace: Workspace, count: int) -> Path:
    """Sentences of simplewiki, each a document whose id is its number."""
    rows = [
        {"id": str(number), "text": text}
        for number, text in enumerate(sample_evenly(workspace.read_sentences(), count))
    ]
    (path := workspace.scratch / f"{count}.json").write_text(json.dumps(rows, indent=0))
    return path


def measure_features(workspace: Workspace) -> Iterator[Row]:
    startup_seconds = time_call(jobs.run_command, "--version").seconds
    for corpus, built in _build_corpora(workspace):
        yield Row(f"{corpus}: build", built.seconds, note=built.describe_sizes() + built.reuse_note)
        inputs = _sample_inputs(simindex.open(built.path))
        for feature in _FEATURES:
            if calls := inputs[feature.inputs]:
                yield from _time_feature(corpus, built.path, feature, calls, startup_seconds)
