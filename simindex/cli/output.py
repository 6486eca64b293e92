"""All printing: aligned tables on a terminal, tab-separated rows in a pipe, or JSON."""

import dataclasses
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import click

from simindex.presentation import format_breadcrumb, format_source, select_inline_snippet
from simindex.results import Hit, Span
from simindex.snippets import Snippet, select_snippet

# Control characters, line separators, bidirectional controls, and surrogates from invalid UTF-8.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# A cell that a spreadsheet evaluates, even after spaces or quotes. Signed numbers are exempt.
_FORMULA = re.compile(r'(?![+-][\d.,]*(?:e[+-]?\d+)?$)[\s"]*[=+\-@＝＋－＠]')
_WHITESPACE = re.compile(r"\s+")
# Three lines of a narrow terminal.
_SNIPPET_LENGTH = 200


class HighlightedText(NamedTuple):
    """A table cell with a rich `style` for the whole text, and `span_style` for its `spans`."""

    text: str
    spans: Sequence[Span] = ()
    style: str = ""
    span_style: str = "bold yellow"


class CommandResult(NamedTuple):
    """`data` is printed for --json, otherwise `rows` under `columns`. `note` goes to stderr."""

    data: Mapping[str, Any]
    columns: Sequence[str] = ()
    rows: Iterable[Sequence[Any]] = ()
    note: str = ""


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_passage(text: str, matches: Sequence[Span] = ()) -> HighlightedText:
    """Return a passage on one line; on a terminal, its snippet with the matches highlighted."""
    if not sys.stdout.isatty():
        return HighlightedText(" ".join(text.split()))
    return _format_snippet(select_snippet(text, list(matches), _SNIPPET_LENGTH), text.strip())


def format_hit_rows(hit: Hit) -> list[list[Any]]:
    """Return score, id and text. On a terminal, a row with the hit's location precedes the text."""
    if not sys.stdout.isatty():
        return [[hit.score, hit.id, format_passage(hit.text)]]
    passage = format_passage(hit.text, hit.matches)
    if breadcrumb := format_breadcrumb(hit):
        return [[hit.score, hit.id, HighlightedText(breadcrumb, style="cyan")], ["", "", passage]]
    return [[hit.score, hit.id, passage]]


def format_context_rows(hit: Hit, max_length: int) -> list[list[Any]]:
    """Return score, "path:line" and text. On a terminal, the text is below its location."""
    source = format_source(hit)
    if not sys.stdout.isatty():
        return [[hit.score, source, format_passage(hit.text)]]
    text = _format_snippet(*select_inline_snippet(hit, max_length))
    # The id of a row, unlike that of a file, is not evident from its path.
    is_id_evident = hit.path is None or hit.path.endswith(hit.id)
    heading = "  ".join(filter(None, [source, "" if is_id_evident else f"[{hit.id}]"]))
    location = "  ".join(filter(None, [heading, format_breadcrumb(hit)]))
    return [[hit.score, HighlightedText(location, [(0, len(source))], "cyan", "bold")], ["", text]]


def _format_snippet(snippet: Snippet, passage: str) -> HighlightedText:
    """Collapse whitespace, shift the spans accordingly, and mark truncated ends with "..."."""
    text, spans, offset = snippet.text, [], 0
    line = "" if passage.startswith(text.strip()) else "..."
    for start, end in snippet.matches:
        line = _WHITESPACE.sub(" ", line + text[offset:start]).lstrip()
        spans.append((len(line), len(line) + end - start))
        line, offset = line + text[start:end], end
    tail = _WHITESPACE.sub(" ", text[offset:]).rstrip()
    line += tail if spans else tail.lstrip()
    return HighlightedText(line if passage.endswith(text.strip()) else f"{line}...", spans)


def escape_control_characters(text: str) -> str:
    """Escape every character that could control a terminal or split a row."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_note(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def print_error(message: str) -> None:
    print_note(f"simindex: error: {message}")


def print_heading(title: str) -> None:
    title = escape_control_characters(title)
    use_color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(click.style(title, "cyan", bold=True) if use_color else title)


def print_result(result: CommandResult, as_json: bool, query: str | None = None) -> None:
    """Print a result. `query` labels it within a stream: as a heading, or as the first column."""
    if as_json:
        print(json.dumps(_convert_to_json_value(result.data)), flush=True)
        return
    if sys.stdout.isatty():
        if query is not None:
            print_heading(query)
        _print_table(result.columns, list(result.rows))
    else:
        for row in result.rows:
            cells = row if query is None else (query, *row)
            print("\t".join(map(_format_tsv_cell, cells)))
    sys.stdout.flush()
    if result.note:
        print_note(result.note)


def _convert_to_json_value(value: Any) -> Any:
    """Convert result types to dicts and lists, and NaN and infinity, which JSON lacks, to None."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif isinstance(value, Hit):
        value = value.as_dict()
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _convert_to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_convert_to_json_value, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _format_cell(value: Any) -> str:
    match value:
        case HighlightedText():
            return value.text
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.3f}"
        case Mapping():
            return ", ".join(f"{key}={_format_cell(item)}" for key, item in value.items())
        case list():
            return ", ".join(map(_format_cell, value))
    return str(value)


def escape_formula(text: str) -> str:
    """A leading apostrophe makes a spreadsheet treat the cell as text."""
    return f"'{text}" if _FORMULA.match(text) else text


def _format_tsv_cell(value: Any) -> str:
    text = escape_control_characters(_format_cell(value))
    if not isinstance(value, float):
        text = escape_formula(text)
    # CSV readers treat only a leading quote as syntax. `csv.writer` would also quote cells with an
    # inner quote, which `cut` and `awk` would then show doubled.
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def _print_table(columns: Sequence[str], rows: list[Sequence[Any]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def render_cell(value: Any) -> Text:
        """Return a `Text`, because rich would interpret markup in a string."""
        if not isinstance(value, HighlightedText):
            value = HighlightedText(f"{value:,}" if type(value) is int else _format_cell(value))
        cell, offset = Text(style=value.style), 0
        for start, end in value.spans:
            cell.append(escape_control_characters(value.text[offset:start]))
            cell.append(escape_control_characters(value.text[start:end]), value.span_style)
            offset = end
        return cell.append(escape_control_characters(value.text[offset:]))

    if not rows:
        return
    table = Table(box=None, pad_edge=False, show_header=bool(columns), header_style="dim")
    for column_index, values in enumerate(zip(*rows, strict=True)):
        is_numeric = all(type(value) in (int, float) for value in values if value not in (None, ""))
        table.add_column(
            columns[column_index] if columns else "",
            justify="right" if is_numeric else "left",
            overflow="fold",
            no_wrap=is_numeric,
        )
    for row in rows:
        table.add_row(*map(render_cell, row))
    Console().print(table)
