"""`collocations`, `phrases`, `keywords` and `concordance`."""

import sys
from typing import Any

import click

from simindex import ConcordanceLine, Index
from simindex.cli.options import decode_argument, define_command, index_argument, topn_option
from simindex.cli.output import CommandResult, HighlightedText
from simindex.cli.streams import join_arguments, run_queries
from simindex.cli.where import filter_option, where_option

_min_count_option = click.option(
    "--min-count",
    type=click.IntRange(1),
    metavar="N",
    help="Minimum count; default 2, or more in a large corpus.",
)


@define_command
@index_argument
@click.argument("words", nargs=-1, type=decode_argument)
@topn_option(10)
@click.option(
    "--measure",
    type=click.Choice(["likelihood", "pmi"]),
    default="likelihood",
    help="Log-likelihood (default), or PMI, which favors rare words.",
)
@click.option("--window", default=5, help="Context words on each side; default 5.")
@_min_count_option
@where_option
def collocations(index: Index, words: list[str], **options: Any) -> None:
    """List the words that co-occur with a word.

    Several WORDS are a phrase. Without any, each line of standard input is a query.

    \b
    Example:
      simindex collocations wiki.h5 tea
    """

    def run_query(query: str) -> CommandResult:
        results = index.collocations(query, **options)
        note = "" if results else f"No collocations for {query!r:.80}."
        return CommandResult({"collocations": results}, ("word", "score", "count"), results, note)

    run_queries(join_arguments(words), run_query)


@define_command
@index_argument
@topn_option(20)
@_min_count_option
@where_option
def phrases(index: Index, **options: Any) -> CommandResult:
    """List the corpus's multi-word terms.

    \b
    Example:
      simindex phrases wiki.h5 -n 50
    """
    keyphrases = index.phrases(**options)
    note = "" if keyphrases else "No phrase occurs often enough."
    return CommandResult({"phrases": keyphrases}, ("phrase", "score", "count"), keyphrases, note)


@define_command
@index_argument
@topn_option(20)
@where_option
@filter_option("--against", help="The documents to compare with; default all the others.")
def keywords(index: Index, **options: Any) -> CommandResult:
    """List the words that set some documents apart.

    \b
    Examples:
      simindex keywords tickets.h5 --where team=it
      simindex keywords reviews.h5 --where stars=1 --against stars=5
    """
    results = index.extract_keywords(**options)
    note = "" if results else "No word is more frequent in the selected documents."
    columns = "keyword", "score", "passages", "against"
    return CommandResult({"keywords": results}, columns, results, note)


@define_command
@index_argument
@click.argument("words", nargs=-1, type=decode_argument)
@topn_option(20)
@click.option("--width", default=30, help="Characters on each side; default 30.")
@where_option
def concordance(index: Index, words: list[str], **options: Any) -> None:
    """Show a word or phrase in its contexts.

    Without WORDS, each line of standard input is a query.

    \b
    Example:
      simindex concordance wiki.h5 green tea
    """

    def format_row(line: ConcordanceLine) -> tuple[Any, ...]:
        if not sys.stdout.isatty():
            return line.id, line.left, line.match, line.right
        from rich.cells import cell_len

        left = " " * (options["width"] - cell_len(line.left)) + line.left
        span = len(left), len(left) + len(line.match)
        return line.id, HighlightedText(left + line.match + line.right, [span])

    def run_query(query: str) -> CommandResult:
        lines = index.concordance(query, **options)
        note = "" if lines else f"No passage contains {query!r:.80}."
        return CommandResult({"lines": lines}, (), map(format_row, lines), note)

    run_queries(join_arguments(words), run_query)
