"""`reuse`."""

from functools import lru_cache
from typing import Any

import click

from simindex import Index
from simindex.cli.options import PATH, define_command, index_argument, overwrite_option
from simindex.cli.output import CommandResult, format_count, format_passage
from simindex.cli.reuse_report import MAX_REPORTED_PAIRS, render_report
from simindex.cli.source_options import open_reader, reader_options
from simindex.cli.table_output import create_output_file
from simindex.cli.where import filter_option, where_option

_EXCERPT_LENGTH = 80


@define_command
@index_argument
@click.argument("files", nargs=-1, type=PATH)
@where_option
@filter_option("--against", help="A filter on the sources, in the same forms.")
@click.option("--html", type=PATH, metavar="FILE", help="Write a page with the texts side by side.")
@overwrite_option
@reader_options
def reuse(
    index: Index, files: list[str], html: str | None, overwrite: bool, **options: Any
) -> CommandResult:
    """Find the stretches of text that come from stored documents.

    FILES are read as by build, and - is standard input. Without any, the stored documents are
    checked against each other.

    \b
    Examples:
      simindex reuse library.h5 essay.docx --html report.html
      simindex reuse essays.h5 --where year=2027 --against year=2026
    """
    filters = {name: options.pop(name) for name in ("where", "against")}
    results, checked_texts = [] if files else index.find_reuse(**filters), []
    if files:
        with open_reader(files, options) as reader:
            for position, document in enumerate(reader):
                for result in index.find_reuse(document.text, **filters):
                    results.append(result._replace(id=document.id or str(position)))
                    checked_texts.append(document.text)

    @lru_cache(maxsize=16)
    def read_stored_text(id: str) -> str:
        return index.documents[id].text

    def get_checked_text(position: int) -> str:
        return checked_texts[position] if files else read_stored_text(results[position].id)

    def format_row(position: int) -> tuple[Any, ...]:
        id, source_id, coverage, spans = results[position]
        start, end = max((span for span, _ in spans), key=lambda span: span[1] - span[0])
        excerpt = get_checked_text(position)[start : min(end, start + _EXCERPT_LENGTH)]
        suffix = "..." if end - start > _EXCERPT_LENGTH else ""
        return coverage, id, source_id, len(spans), format_passage(excerpt + suffix)

    note = "" if results else "No reused text."
    if html:
        pairs = [
            (result, get_checked_text(position), read_stored_text(result.source_id))
            for position, result in enumerate(results[:MAX_REPORTED_PAIRS])
        ]
        page = render_report(pairs, len(results))
        with create_output_file(html, overwrite) as file:
            file.write(page)
        note = f"Wrote {len(pairs):,} of {format_count(len(results), 'pair')} to {html}."
    columns = "coverage", "id", "source", "stretches", "longest"
    return CommandResult({"reuse": results}, columns, map(format_row, range(len(results))), note)
