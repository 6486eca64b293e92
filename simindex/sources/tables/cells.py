"""Cleanup of exported cells: padding, formula guards, HTML markup and repeated column names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from simindex.sources.formats.html import extract_html_text

_COMMON_TAGS = "a|b|blockquote|code|div|em|font|h[1-6]|i|li|ol|p|pre|span|strong|table|td|u|ul"
_MARKUP = re.compile(rf"</(?:{_COMMON_TAGS})>|<(?:br|p) ?/?>", re.IGNORECASE)
_HTML_FRAGMENT = re.compile(r"<(?:div|h[1-6]|html|ol|p|table|ul|!doctype)\b.*>\s*", re.I | re.S)
_TAG_OR_ENTITY = re.compile(r"<[A-Za-z/][^<>]*>|&#?\w+;")


def strip_cell(cell: str) -> str:
    """Remove padding, and the ="007" guard that keeps a spreadsheet from parsing a number."""
    cell = cell.strip()
    is_guarded = len(cell) > 2 and cell[:2] == '="' and cell[-1] == '"' and '"' not in cell[2:-1]
    return cell[2:-1] if is_guarded else cell


def strip_row(row: dict[str, Any]) -> None:
    """Apply `strip_cell` to the strings of `row` in place, and remove those that become empty."""
    for name, cell in tuple(row.items()):
        if type(cell) is str and (cell[0] == "=" or cell != cell.strip()):
            if cell := strip_cell(cell):
                row[name] = cell
            else:
                del row[name]


def is_html_column(name: str, sample: Iterable[Any]) -> bool:
    """Require "html" in `name`, or markup in half of `sample`, as plain text may mention a tag."""
    cells = [cell for cell in sample if cell and isinstance(cell, str)]
    markup_count = sum(bool(_MARKUP.search(cell)) for cell in cells)
    return "html" in name.lower() or 0 < len(cells) <= 2 * markup_count


def strip_markup(cell: str, in_html_column: bool) -> str:
    is_html = _TAG_OR_ENTITY.search(cell) if in_html_column else _HTML_FRAGMENT.fullmatch(cell)
    return extract_html_text(cell) if is_html else cell


def find_repeated_names(names: Sequence[str]) -> frozenset[str]:
    return frozenset(name for name, count in Counter(names).items() if count > 1)


def create_row(
    names: Sequence[str], cells: Sequence[Any], repeated_names: frozenset[str]
) -> dict[str, Any]:
    """Map `names` to `cells`. The non-empty cells of each of `repeated_names` form a list."""
    row = dict(zip(names, cells, strict=False))
    if repeated_names:
        row |= {name: [] for name in repeated_names}
        for name, cell in zip(names, cells, strict=False):
            if name in repeated_names:
                value = strip_cell(cell) if type(cell) is str else cell
                if value is not None and not (type(value) is str and not value):
                    row[name].append(value)
        row = {name: value for name, value in row.items() if name not in repeated_names or value}
    return row
