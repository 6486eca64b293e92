"""The parser for Jupyter notebooks: their cells, and the outputs that are text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from simindex.errors import InputError
from simindex.runtime.patterns import define_pattern
from simindex.sources import limits
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.formats.content import (
    Block,
    DocumentBuilder,
    Heading,
    ParsedDocument,
    find_leading_heading,
)
from simindex.sources.formats.html import extract_html_blocks
from simindex.sources.formats.markdown import extract_markdown_blocks

_TERMINAL_ESCAPE = define_pattern(r"\x1b\[[0-9;?]*[A-Za-z]")
# A carriage return overwrites its line, as a progress bar does.
_OVERWRITTEN_TEXT = define_pattern(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)
# The fallback for a rich output, such as "<Figure size 640x480 with 1 Axes>".
_OBJECT_PLACEHOLDER = define_pattern(r"\[?<[^\n]*>\]?\s*")


def parse_notebook(text_blocks: Iterator[str], context: ParseContext) -> ParsedDocument:
    source = "".join(context.limit_size(text_blocks, limits.MAX_ROW_SIZE))
    limits.check_tree_memory(context.name, source, ",", limits.BYTES_PER_JSON_VALUE)
    try:
        notebook = json.loads(source)
        # Version 3 of the format groups the cells in worksheets.
        sheets = notebook.get("worksheets", [notebook])
        cells = (cell for sheet in sheets for cell in sheet["cells"])
        blocks = [block for cell in cells for block in _extract_cell(cell, context.name)]
        title = _join_lines(notebook.get("metadata", {}).get("title"))
    except InputError:
        raise
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        reason = "a damaged notebook; resolve any merge conflict, or save it again"
        raise UnreadableFileError(context.name, reason) from None
    builder = DocumentBuilder()
    builder.set_default_title(title or find_leading_heading(blocks))
    builder.add_blocks(map(_assign_anchor, blocks))
    return builder.build_document()


def _extract_cell(cell: dict[str, Any], name: str) -> Iterator[Block]:
    source = _join_lines(cell.get("source", cell.get("input")))
    if cell["cell_type"] == "markdown":
        limits.check_tree_memory(name, source, "\n", limits.BYTES_PER_MARKDOWN_LINE)
        yield from extract_markdown_blocks(source, name)
    elif cell["cell_type"] == "heading":
        yield Heading(source, None, cell.get("level", 1))
    else:
        yield source
    for output in cell.get("outputs", ()):
        for block in _extract_output(output, name):
            yield block.text if isinstance(block, Heading) else block


def _extract_output(output: dict[str, Any], name: str) -> list[Block]:
    data = output.get("data", {})
    text = _join_lines(data.get("text/plain", output.get("text")))
    if "ename" in output:
        text = f"{output['ename']}: {output.get('evalue', '')}"
    elif "text/markdown" in data:
        return extract_markdown_blocks(_join_lines(data["text/markdown"]), name)
    elif output.get("output_type") != "stream" and (
        not text or _OBJECT_PLACEHOLDER.fullmatch(text)
    ):
        markup = _join_lines(data.get("text/html"))
        limits.check_tree_memory(name, markup, "<", limits.BYTES_PER_HTML_TAG)
        return extract_html_blocks(markup, is_web_page=False) if markup else []
    text = _TERMINAL_ESCAPE.sub("", text)
    return [_OVERWRITTEN_TEXT.sub("", text) if "\r" in text else text]


def _join_lines(lines: str | list[str] | None) -> str:
    return lines if isinstance(lines, str) else "".join(lines or ())


def _assign_anchor(block: Block) -> Block:
    """Jupyter's anchor is the heading with hyphens for spaces."""
    if isinstance(block, Heading) and not block.anchor:
        return block._replace(anchor="-".join(block.text.split()))
    return block
