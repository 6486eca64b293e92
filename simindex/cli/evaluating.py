"""`evaluate`."""

from typing import Any

import click

from simindex import Index
from simindex import evaluate as evaluation
from simindex.cli.options import PATH, define_command, expand_paths, index_argument
from simindex.cli.output import CommandResult
from simindex.cli.source_options import file_options


@define_command
@index_argument
@click.argument("files", nargs=-1, type=PATH, required=True, callback=expand_paths)
@click.option(
    "--kind",
    type=click.Choice(list(evaluation.COLUMNS_BY_KIND)),
    help="The kind of table; detected by default.",
)
@click.option("--per-query", is_flag=True, help="Print a row for each query instead of the means.")
@file_options
def evaluate(index: Index, files: list[str], per_query: bool, **options: Any) -> CommandResult:
    """Score an index on labelled tables.

    \b
    A table's columns determine its kind:
      pairs      word1, word2, score
      texts      text1, text2, score
      analogies  a, a_star, b, b_star
      spelling   typed, intended
      queries    text, relevant (comma-separated ids, which must be in the index),
                 and optionally span (a character range such as 120-480)

    \b
    Example:
      simindex evaluate tickets.h5 typos.csv queries.csv
    """
    if per_query and options.pop("kind") not in (None, "queries"):
        raise click.UsageError("--per-query applies only to --kind queries.")
    score_file = evaluation.evaluate_queries if per_query else evaluation.evaluate
    columns = ("file", *(evaluation.QueryScore if per_query else evaluation.Score)._fields)
    rows = [(file, *score) for file in files for score in score_file(index, file, **options)]
    scores = [dict(zip(columns, row, strict=True)) for row in rows]
    return CommandResult({"queries" if per_query else "scores": scores}, columns, rows)
