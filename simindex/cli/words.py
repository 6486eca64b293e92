"""`similar`, `suggest`, `correct` and `complete`."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from simindex import Index
from simindex.analysis.tokenizer import split_unspaced_word
from simindex.cli.options import (
    PATH,
    decode_argument,
    define_command,
    emit_result,
    exact_option,
    index_argument,
    is_json_requested,
    repeatable_option,
    topn_option,
)
from simindex.cli.output import CommandResult, escape_control_characters, format_count, print_note
from simindex.cli.program import continue_on_error
from simindex.cli.streams import join_arguments, read_input_lines, run_queries
from simindex.cli.table_output import output_options, write_table
from simindex.errors import InputError
from simindex.results import Correction

# Up to this vocabulary size, one exact scan is faster than loading the ANN search's kernels.
_MAX_EXACT_SCAN_WORDS = 50_000


@define_command
@index_argument
@click.argument("words", nargs=-1, type=decode_argument)
@topn_option(10)
@repeatable_option("--minus", metavar="WORD", help="Subtract this word.")
@repeatable_option("--among", metavar="WORD", help="Rank only these words.")
@click.option(
    "--space",
    type=click.Choice(["svd", "ppmi"]),
    default="svd",
    help="Compare the vectors (default), or the sparse PPMI rows.",
)
@exact_option
def similar(
    index: Index, words: list[str], minus: list[str], among: list[str], **options: Any
) -> None:
    """List the nearest neighbors of a word.

    The vectors of several WORDS are summed, and words in quotes are a phrase. Without any, each
    line of standard input is a query.

    \b
    Examples:
      simindex similar tickets.h5 printer -n 5
      simindex similar wiki.h5 king woman --minus man
    """
    options["exact"] |= bool(words) and len(index.words) <= _MAX_EXACT_SCAN_WORDS

    def run_query(query: str) -> CommandResult:
        positive = words or query.split()
        neighbors = index.most_similar(positive, minus, among=among or None, **options)
        return CommandResult({"neighbors": neighbors}, ("word", "score"), neighbors)

    run_queries(join_arguments(words), run_query)


@define_command
@index_argument
@click.argument("words", nargs=-1, type=decode_argument)
@topn_option(5)
def suggest(index: Index, words: list[str], topn: int) -> None:
    """Suggest spellings for words.

    Without WORDS, each line of standard input is a word.

    \b
    Example:
      simindex suggest tickets.h5 pasword
    """

    def run_query(word: str) -> CommandResult:
        suggestions = index.suggest(word, topn)
        if not suggestions and split_unspaced_word(word):
            raise InputError(
                f"spelling does not apply to {word!r:.80}: its script has no spaces, so the index "
                "holds character bigrams instead of words; search works"
            )
        note = "" if suggestions else f"No suggestions for {word!r:.80}."
        if note and len(word.split()) > 1:
            note += " For several words, use simindex correct."
        columns = "word", "distance", "score"
        return CommandResult({"suggestions": suggestions}, columns, suggestions, note)

    _reject_file_names("suggest", [word for word in words if not word.isalpha()])
    run_queries(words, run_query)


@define_command
@index_argument
@click.argument("text", nargs=-1, type=decode_argument)
@click.option("--table", type=PATH, metavar="FILE", help="Correct columns of this table.")
@repeatable_option("--column", metavar="NAME", help="A column of --table to correct.")
@output_options("Write the corrected table to FILE, instead of standard output.")
def correct(
    index: Index,
    text: list[str],
    table: str | None,
    column: list[str],
    output: str | None,
    overwrite: bool,
) -> None:
    """Correct the spelling of running text, or of a table's columns.

    Without TEXT, it filters standard input, and preserves every byte outside the corrections.
    The index may have been built from the text or table itself.

    \b
    Examples:
      simindex correct tickets.h5 "Pasword for XR-200?"
      simindex correct tickets.h5 < typed.txt > fixed.txt
      simindex correct tickets.h5 --table tickets.csv --column subject -o fixed.csv
    """
    if table or column or output:
        if text or not (table and column):
            raise click.UsageError("to correct a table, give --table and --column, and no TEXT")
        _correct_table(index, table, column, output, overwrite)
        return
    _reject_file_names("correct", text)
    lines = [f"{' '.join(text)}\n"] if text else _group_fenced_blocks(read_input_lines())
    for line in lines:
        content = line.rstrip("\r\n")
        correction = Correction(content, [])  # A line that fails is passed through unchanged.
        with continue_on_error():
            correction = index.correct(content)
        if is_json_requested():
            emit_result(CommandResult({"query": content, **correction._asdict()}))
        elif sys.stdout.isatty():
            print(
                re.sub(r"[^\t\n]+", lambda run: escape_control_characters(run[0]), correction.text)
            )
        else:
            output = correction.text + line[len(content) :]
            sys.stdout.buffer.write(output.encode(errors="surrogateescape"))
            sys.stdout.buffer.flush()


@define_command
@index_argument
@click.argument("prefixes", nargs=-1, type=decode_argument)
@topn_option(10)
def complete(index: Index, prefixes: list[str], topn: int) -> None:
    """List the most frequent words with a prefix.

    Several words in quotes are continued as in the corpus. Without PREFIXES, each line of
    standard input is a prefix.

    \b
    Examples:
      simindex complete tickets.h5 passw
      simindex complete tickets.h5 "printer is o"
    """

    def run_query(prefix: str) -> CommandResult:
        completions = index.complete(prefix, topn)
        note = "" if completions else f"No word starts with {prefix!r:.80}."
        return CommandResult({"completions": completions}, (), zip(completions), note)

    run_queries(prefixes, run_query)


def _correct_table(
    index: Index, path: str, requested_columns: list[str], output: str | None, overwrite: bool
) -> None:
    from simindex.sources.tables.table_file import find_columns, read_table_file

    table = read_table_file(path, requested_columns)
    change_count = cell_count = 0
    for column in dict.fromkeys(find_columns(requested_columns, table.column_names, path)):
        rows = [row for row in table.rows if isinstance(row.get(column), str)]
        corrections = index.correct_many(row[column] for row in rows)
        for row, (text, changes) in zip(rows, corrections, strict=True):
            row[column] = text
            change_count, cell_count = change_count + len(changes), cell_count + bool(changes)
    write_table(table.rows, output, overwrite, table.column_names)
    print_note(f"{format_count(change_count, 'correction')} in {format_count(cell_count, 'cell')}.")


def _reject_file_names(command_name: str, arguments: Sequence[str]) -> None:
    if arguments and all(map(os.path.isfile, arguments)):
        raise InputError(
            f"{arguments[0]} is a file, but the arguments are the text itself; pass either on "
            f"standard input, as in simindex {command_name} INDEX < FILE, or use simindex check"
        )


def _group_fenced_blocks(lines: Iterable[str]) -> Iterator[str]:
    """Yield each line on arrival, but a fenced code block whole, so that it is recognized."""
    from simindex.spelling.tokens import has_unclosed_fence

    block: list[str] = []
    for line in lines:
        block.append(line)
        # Only a block's first and last lines determine whether it is still open.
        if not has_unclosed_fence(block[0] + line if len(block) > 1 else line):
            yield "".join(block)
            block.clear()
    if block:
        yield "".join(block)
