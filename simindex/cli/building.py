"""`build`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, get_args

import click

import simindex
from simindex.cli.inspecting import summarize_index
from simindex.cli.options import (
    PATH,
    decode_argument,
    define_command,
    overwrite_option,
    resolve_model_options,
    resource_options,
    should_show_progress,
    teacher_options,
)
from simindex.cli.output import CommandResult
from simindex.cli.source_options import get_read_report, open_reader, source_options
from simindex.errors import InputError
from simindex.results import SPLITS, Split, validate_split
from simindex.settings import Solver


def _parse_split(
    _context: click.Context, _option: click.Parameter, argument: str | None
) -> Split | None:
    if argument is None:
        return None
    numbers = [int(part) if part.strip().isdecimal() else part for part in argument.split(",")]
    try:
        return validate_split(numbers if len(numbers) > 1 else numbers[0])
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def _parse_field_weights(
    _context: click.Context, _option: click.Parameter, arguments: list[str]
) -> dict[str, float] | None:
    pairs = (field.rsplit("=", 1) if "=" in field else (field, "1") for field in arguments)
    try:
        return {name: float(weight) for name, weight in pairs} or None
    except ValueError:
        raise click.BadParameter("expected NAME or NAME=WEIGHT, such as brand or title=3") from None


@define_command
@click.argument("index", type=PATH)
@source_options
@click.option(
    "--word-list",
    "word_lists",
    type=click.Path(readable=False, path_type=Path),
    multiple=True,
    help="Valid words, one per line, with or without counts. Repeatable.",
)
@click.option(
    "--language", default="auto", metavar="CODES", help="Such as de or en,fr; by default detected."
)
@click.option(
    "--split",
    callback=_parse_split,
    metavar="RULE",
    help=f"The passage unit: {', '.join(SPLITS)}, a size in words (200), or a size and an "
    "overlap (200,40). By default a sentence of a file, or a whole row.",
)
@click.option(
    "--field",
    "fields",
    type=decode_argument,
    multiple=True,
    callback=_parse_field_weights,
    metavar="NAME[=WEIGHT]",
    help="Search this column too; a title has weight 3 by default. Repeatable.",
)
@click.option("--words-only", is_flag=True, help="Keep word vectors and spelling, but no passages.")
@click.option("--dim", type=int, help="Dimensions of the word vectors.")
@click.option("--window", type=int, help="Context words on each side.")
@click.option("--min-count", type=int, help="Minimum occurrences for a word to get a vector.")
@click.option("--max-words", type=int, help="Maximum number of word vectors; default 200,000.")
@click.option(
    "--solver", type=click.Choice(get_args(Solver)), default="randomized", help="The SVD solver."
)
@click.option("--textbook", is_flag=True, help="The plain UΣ of plain PPMI.")
@click.option(
    "--auto-retrain/--no-auto-retrain",
    default=True,
    help="Retrain the model when the vocabulary drifts (default).",
)
@click.option(
    "--dictionary/--no-dictionary",
    default=True,
    help="Use the language's general dictionary for spelling (default).",
)
@click.option(
    "--embeddings", type=decode_argument, metavar="COLUMN", help="The column with your own vectors."
)
@click.option(
    "--vectors", type=PATH, help="Import word vectors from this file instead of training."
)
@click.option("--encoder", metavar="MODEL", help="An ONNX sentence model to embed all passages.")
@teacher_options
@click.option("--seed", type=int, default=0, help="The same input and seed give the same index.")
@resource_options
@click.option("--scheduler", metavar="ADDRESS", help="Process the shards on this Dask cluster.")
@overwrite_option
def build(
    index: str, sources: tuple[str, ...], language: str, scheduler: str | None, **options: Any
) -> CommandResult:
    """Build an index from files and directories.

    It reads text, source code, Markdown, MDX, reStructuredText, AsciiDoc, HTML, PDF, Word,
    PowerPoint, OpenDocument, EPUB, notebooks, mail, subtitles, CSV, TSV, JSON and workbooks,
    compressed or not; - is standard input. Omitted settings are chosen from the corpus.

    \b
    Examples:
      simindex build notes.h5 notes/
      simindex build tickets.h5 tickets.csv --text subject --text body --id id
    """
    if not (sources or options["word_lists"] or options["vectors"] or options["teacher"]):
        raise click.UsageError("Name the index, then files or directories; - is standard input.")
    options = resolve_model_options(options)
    with open_reader(sources, options) as documents, ExitStack() as stack:
        if scheduler:
            from simindex.runtime.dask_cluster import connect_client

            options["client"] = stack.enter_context(connect_client(scheduler))
        language_codes = language.replace(",", " ").split()
        new_index = simindex.build(
            index, documents, language=language_codes, progress=should_show_progress(), **options
        )
    return summarize_index("Built", new_index, **get_read_report(documents))
