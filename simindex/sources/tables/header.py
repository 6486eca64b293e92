"""Detection of the header among the first rows of a sheet or a delimited file."""

from collections.abc import Sequence
from operator import itemgetter
from statistics import mode
from typing import NamedTuple

from simindex.runtime.patterns import define_pattern
from simindex.sources.tables.columns import TEXT_COLUMN_NAME, ColumnSelection, normalize_column_name
from simindex.sources.values import normalize_text

_NUMBER_OR_DATE = define_pattern(r"[-+]?\d[\d\W]*")


class Header(NamedTuple):
    """`evidence`: whether the row has the requested names; a text and an id name; a text name."""

    row_index: int
    evidence: tuple[bool, bool, bool]


def get_filled_width(cells: Sequence[str]) -> int:
    """Return the number of cells up to the last one that is not blank."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1].strip()), 0)


def find_header(rows: Sequence[Sequence[str]], requested: ColumnSelection) -> Header:
    """Return the first row with the `requested` or conventional names, or wider than a title.

    `rows` must not contain a blank row.
    """
    requested_names = {
        normalize_column_name(name) for name in (*requested.text, requested.id) if name
    }
    # `mode` returns the first of tied values, so reversing prefers data rows to title rows.
    typical_width = mode(map(get_filled_width, reversed(rows)))
    typical_cell_count = mode(sum(bool(cell.strip()) for cell in row) for row in reversed(rows))
    candidates, is_after_header = [], False
    for row_index, row in enumerate(rows):
        names = set(map(normalize_column_name, row)) - {""}
        has_text = any(map(TEXT_COLUMN_NAME.fullmatch, names))
        has_text_and_id = has_text and "id" in names
        has_requested = bool(requested_names) and requested_names <= names
        is_wide = get_filled_width(row) >= typical_width and len(names) >= min(
            2, typical_cell_count
        )
        # A data row may also contain "id" and "question", but then a header precedes it.
        is_certain = has_text_and_id and not is_after_header and _has_only_labels(row)
        is_after_header |= has_text and is_wide and _has_only_labels(row)
        header = Header(row_index, (has_requested, has_text_and_id, has_text))
        candidates.append(((has_requested, is_certain, has_text or is_wide), header))
    return max(candidates, key=itemgetter(0))[1]


def _has_only_labels(row: Sequence[str]) -> bool:
    """Whether no cell is a number, a date or a sentence."""
    return not any(
        _NUMBER_OR_DATE.fullmatch(cell) or (cell.count(" ") > 1 and cell[-1] in ".!?")
        for cell in map(str.strip, row)
    )


def get_column_names(header: Sequence[str]) -> list[str]:
    return [
        normalize_text(cell).strip() or f"column {number}" for number, cell in enumerate(header, 1)
    ]


def format_preamble_note(rows: Sequence[Sequence[str]]) -> str:
    """Describe the `rows` that precede the header."""
    excerpt = " ".join(filter(None, rows[0]))[:60]
    return f"left out {len(rows)} row(s) above the header, from {excerpt!r}"
