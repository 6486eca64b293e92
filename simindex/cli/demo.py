"""`demo`."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

import simindex
from simindex.cli.demo_corpus import collect_docstrings
from simindex.cli.inspecting import summarize_index
from simindex.cli.options import (
    PATH,
    define_command,
    emit_result,
    is_json_requested,
    should_show_progress,
)
from simindex.cli.output import (
    CommandResult,
    HighlightedText,
    escape_control_characters,
    format_hit_rows,
    print_heading,
    print_note,
)
from simindex.errors import ExistingFileError, FormatError
from simindex.runtime.parallel import resolve_thread_count
from simindex.runtime.progress import compile_callbacks

# Rarer words are mostly identifiers, which would dominate the lists of neighbors.
_MIN_COUNT = 15

_WORDS = ("socket", "month", "median", "zip")
_QUERIES = ("recursivly delete a directroy", "eigenvalues of a symetric matrix")
_PREFIXES = ("singular v", "number of ")
_MISSPELLED_TEXT = "Retrun the standrad deviaton of a sparce matrix, ignoring NaN valeus."


@define_command
@click.argument("index", type=PATH, default="simindex-demo.h5")
def demo(index: str) -> CommandResult | None:
    """Index Python's own docstrings, and show example queries.

    The text is that of the standard library, numpy, scipy and scikit-learn on this machine.
    The index goes to simindex-demo.h5 unless you name another file, and a second run reuses it.

    \b
    Example:
      simindex demo
    """
    is_reused = Path(index).exists()
    demo_index = _open_demo_index(index) if is_reused else _build_demo_index(index)
    # The exact scan needs no kernel compilation.
    neighbors = {
        word: [neighbor.word for neighbor in demo_index.most_similar(word, topn=6, exact=True)]
        for word in _WORDS
    }
    hits_by_query = {query: demo_index.search(query, 3, per_document=True) for query in _QUERIES}
    completions = {prefix: demo_index.complete(prefix, 3) for prefix in _PREFIXES}
    correction, quoted_path = demo_index.correct(_MISSPELLED_TEXT), shlex.quote(index)
    next_commands = [
        f"simindex search {quoted_path} read a csv file --where package=python",
        f"simindex similar {quoted_path} regression",
        f"simindex collocations {quoted_path} matrix",
        f"simindex suggest {quoted_path} algoritm",
        "simindex build mine.h5 YOUR_FILES_OR_DIRECTORIES",
    ]
    if is_json_requested():
        searches = [
            {"query": query, "corrected": hits.corrected, "hits": hits}
            for query, hits in hits_by_query.items()
        ]
        return CommandResult(
            {
                "path": index,
                "similar": neighbors,
                "searches": searches,
                "correction": correction,
                "next": next_commands,
                "completions": completions,
            }
        )
    emit_result(summarize_index("Reusing" if is_reused else "Built", demo_index))
    _print_section("Related words, learned from this text alone", list(neighbors.items()))
    for query, hits in hits_by_query.items():
        rows = [row for hit in hits for row in format_hit_rows(hit)]
        _print_section(f'Search for "{query}"', rows)
    _print_section(
        "As you type", [(f"{prefix}...", texts) for prefix, texts in completions.items()]
    )
    typed = HighlightedText(_MISSPELLED_TEXT, [change.span for change in correction.changes])
    _print_section("Spelling", [("typed", typed), ("fixed", correction.text)])
    _print_section("Try next", [])
    for command in next_commands:
        print(f"  {escape_control_characters(command)}")
    return None


def _build_demo_index(path: str) -> simindex.Index:
    """Build the index while child processes fill the kernel cache by using a tiny index.

    Compilation dominates a first run; on two cores, overlapping it saves about a third.
    """
    from simindex.spelling.dictionaries import load_dictionary

    print_note("Indexing the docstrings of the standard library, numpy, scipy and scikit-learn.")
    with TemporaryDirectory() as directory:
        tiny_path = Path(directory, "tiny.h5")

        def compile_build() -> None:
            simindex.build(tiny_path, ["\n\n".join(_QUERIES)], split="paragraph")

        def compile_spelling() -> None:
            simindex.open(tiny_path).correct(_MISSPELLED_TEXT)

        def compile_search() -> None:
            simindex.open(tiny_path).search(_QUERIES[1], per_document=True, correct=False)

        with _warm_cache_in_child(compile_build):
            documents = collect_docstrings()
            load_dictionary("en")
        with _warm_cache_in_child(compile_spelling), _warm_cache_in_child(compile_search):
            progress = should_show_progress()
            return simindex.build(
                path, documents, split="paragraph", min_count=_MIN_COUNT, progress=progress
            )


@contextmanager
def _warm_cache_in_child(job: Callable[[], None]) -> Iterator[None]:
    """Run `job` in a forked process during the block, and wait for it at the end.

    A thread would not help, because numba compiles one function at a time per process.
    """
    from multiprocessing import get_context

    def run_silently() -> None:
        compile_callbacks.clear()
        with suppress(BaseException):  # A failure only leaves the compilation to the parent.
            job()

    if resolve_thread_count(None) == 1:
        yield
        return
    child = get_context("fork").Process(target=run_silently)
    child.start()
    try:
        yield
        child.join()
    finally:
        child.kill()


def _open_demo_index(path: str) -> simindex.Index:
    with suppress(FormatError):
        index = simindex.open(path)
        if index.info["documents"] and "shutil.rmtree" in index.documents:
            return index
    raise ExistingFileError(f"{path} exists and is not the demo index; try simindex demo OTHER.h5")


def _print_section(title: str, rows: Sequence[Sequence[Any]]) -> None:
    print()
    print_heading(title)
    emit_result(CommandResult({}, (), rows))
