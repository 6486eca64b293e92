"""Queries from the arguments, or line by line from standard input."""

import sys
from collections.abc import Callable, Iterator, Sequence

from simindex.cli.options import emit_result
from simindex.cli.output import CommandResult, print_note
from simindex.cli.program import continue_on_error
from simindex.errors import InputError
from simindex.runtime.system import END_OF_INPUT_KEYS

_UTF16_BOMS = b"\xff\xfe", b"\xfe\xff"


def read_input_lines() -> Iterator[str]:
    """Yield each line on arrival, with its line ending. Invalid UTF-8 becomes surrogates."""
    if sys.stdin is None:
        raise InputError("standard input is closed; pass the query as an argument")
    if sys.stdin.isatty():
        print_note(f"Type one line at a time; {END_OF_INPUT_KEYS} ends.")
    for line_index, line in enumerate(sys.stdin.buffer):
        if line_index == 0 and line.startswith(_UTF16_BOMS):
            raise InputError("standard input is UTF-16; pass it through iconv -f UTF-16 -t UTF-8")
        yield line.decode(errors="surrogateescape")


def read_input_items() -> Iterator[str]:
    """Yield the non-blank lines of standard input, stripped."""
    return filter(None, (line.lstrip("\ufeff").strip() for line in read_input_lines()))


def run_queries(queries: Sequence[str], run_query: Callable[[str], CommandResult]) -> None:
    """Print the result of each query, or of each input line if `queries` is empty."""
    for query in queries or read_input_items():
        with continue_on_error(query=query):
            result = run_query(query)
            labelled_result = result._replace(data={"query": query, **result.data})
            emit_result(labelled_result, None if len(queries) == 1 else query)


def join_arguments(arguments: Sequence[str]) -> list[str]:
    """Return the arguments as a single query, so that it needs no quotes; or no query at all."""
    return [" ".join(arguments)] if arguments else []
