"""`show`."""

import math
import re
import sys

import click

from simindex import Index, presentation
from simindex.cli.options import decode_argument, define_command, index_argument, is_json_requested
from simindex.cli.output import CommandResult, escape_control_characters
from simindex.errors import InputError

_RANGE = re.compile(r"(\d{0,18})(?:([-:,])(\d{0,18}))?")
_CONTEXT_LINE_COUNT = 10


def _parse_range(text: str) -> tuple[int | None, int | None]:
    """Parse "3-9", "3-", "-9" or "3"."""
    if not (match := _RANGE.fullmatch(text.replace(" ", ""))) or not (match[1] or match[3]):
        raise click.BadParameter(f"{text!r} is not a range such as 10-25")
    first, last = (
        int(number) if number else None for number in (match[1], match[3 if match[2] else 1])
    )
    if first is not None and last is not None and first > last:
        raise click.BadParameter(f"the range {text} ends before it starts")
    return first, last


@define_command
@index_argument
@click.argument("document", type=decode_argument)
@click.option(
    "--lines",
    type=_parse_range,
    metavar="FIRST-LAST",
    help="Lines of the source file, or else of the text; also 10-, -25 or 10.",
)
@click.option("--span", type=_parse_range, metavar="START-END", help="Offsets, as in a hit's span.")
@click.option(
    "--section",
    type=decode_argument,
    metavar="NAME",
    help="The text under this heading or anchor, up to the next heading.",
)
@click.option("--page", type=click.IntRange(1), metavar="N", help="A page or a slide.")
@click.option(
    "--numbers/--no-numbers", default=None, help="Number the lines; default on a terminal."
)
def show(
    index: Index,
    document: str,
    lines: tuple[int | None, int | None] | None,
    span: tuple[int | None, int | None] | None,
    section: str | None,
    page: int | None,
    numbers: bool | None,
) -> CommandResult | None:
    """Print a document's stored text, or a range of it.

    DOCUMENT is an id or the path of a source file. With :LINE, as search prints it, the range is
    that line and ten lines on each side.

    \b
    Examples:
      simindex show manual.h5 setup.md
      simindex show manual.h5 docs/setup.md:42
      simindex show manual.h5 setup.md --lines 10-25
      simindex show manual.h5 report.pdf --page 3
    """
    stored, line = presentation.resolve_document(index, document)
    has_section = section is not None or page is not None
    if (line is not None) + (lines is not None) + (span is not None) + has_section > 1:
        raise click.UsageError("Pass only one of :LINE, --lines, --span, and --section or --page.")
    start, end = 0, len(stored.text)
    if line is not None:
        lines = max(1, line - _CONTEXT_LINE_COUNT), line + _CONTEXT_LINE_COUNT
    if lines:
        last_line = math.inf if lines[1] is None else lines[1]
        start, end = presentation.find_line_span(stored, lines[0] or 1, last_line)
    elif has_section:
        start, end = presentation.find_section_span(stored, section, page)
    elif span:
        start, end = span[0] or 0, end if span[1] is None else min(end, span[1])
        if start > end:
            raise InputError(f"--span starts at {start}, but {stored.id} has {end:,} characters")
    text = stored.text[start:end]
    if is_json_requested():
        line = stored.line_map.find_line(start) if stored.line_map else None
        data = {"id": stored.id, "line": line, "span": (start, end), "text": text}
        return CommandResult(data | {"metadata": stored.metadata})
    if sys.stdout.isatty() if numbers is None else numbers:
        numbered_lines = presentation.extract_numbered_lines(stored, (start, end))
        width = len(str(max((number for number, _ in numbered_lines), default=0)))
        for number, content in numbered_lines:
            prefix = click.style(f"{number if content else '':>{width}}", dim=True)
            click.echo(f"{prefix}  {_escape_line(content)}".rstrip())
    else:
        for content in text.rstrip("\n").split("\n"):
            print(_escape_line(content))
    return None


def _escape_line(line: str) -> str:
    """Tabs stay, because they indent source code."""
    return "\t".join(map(escape_control_characters, line.split("\t")))
