"""Conversion of the rows of any table to records."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from simindex.errors import InputError
from simindex.results import Origin
from simindex.sources.records import Record, create_unsplit_record
from simindex.sources.tables.cells import (
    find_repeated_names,
    is_html_column,
    strip_cell,
    strip_markup,
    strip_row,
)
from simindex.sources.tables.columns import (
    ID_OPTION,
    ColumnError,
    ColumnSelection,
    normalize_column_name,
    resolve_columns,
)
from simindex.sources.values import convert_to_string, normalize_row

# This many rows suffice to detect the dialect, the header and the type of each column.
SAMPLE_ROW_COUNT = 100

NumberedRow = tuple[int, dict[str, Any]]


class Table(NamedTuple):
    """A stream of rows. An error message locates a row as "`name`, `row_unit` number".

    Attributes:
        header: The column names. If empty, the keys of the sampled rows are used.
        is_normalized: Whether `normalize_row` would leave the rows unchanged.
        default_ids: The id for each row number, used if the table has no id column.
    """

    name: str
    row_unit: str
    rows: Iterator[NumberedRow]
    header: Sequence[str] = ()
    is_normalized: bool = False
    default_ids: Sequence[str] | None = None


class TableSample(NamedTuple):
    rows: list[NumberedRow]
    column_names: Sequence[str]


class DuplicateIdError(InputError):
    """Two documents with the same id."""

    @staticmethod
    def format_message(id: str) -> str:
        return (
            f"the id {id!r} was used before; make the ids unique, or name others with {ID_OPTION}"
        )


def sample_table(table: Table) -> TableSample:
    """Consume the first rows of `table`, and determine its column names."""
    rows = list(islice(table.rows, SAMPLE_ROW_COUNT))
    keys = (unicodedata.normalize("NFC", key) for _, row in rows for key in row)
    return TableSample(rows, table.header or list(dict.fromkeys(keys)))


def convert_table(
    table: Table,
    sample: TableSample,
    requested: ColumnSelection,
    ids: set[str],
    add_note: Callable[[str], None],
    origin: Origin | None = None,
) -> Iterator[Record]:
    """Yield a record for each row of `sample`, then for each remaining row of `table`.

    `ids` holds the ids of the pass so far, and receives those of the table.
    """
    if not sample.rows:
        return
    sample_rows = [row for _, row in sample.rows]
    columns = resolve_columns(requested, sample.column_names, sample_rows, table.name)
    text_columns, id_column, _ = columns
    if id_column in find_repeated_names(table.header):
        raise ColumnError(f"{table.name} has several columns {id_column!r}; rename all but one")
    if not requested.text and normalize_column_name(text_columns[0]) != "text":
        add_note(f"took the text from the column {text_columns[0]!r}")
    html_columns = {
        name
        for name in text_columns
        if is_html_column(name, (row.get(name) for row in sample_rows))
    }
    if html_columns:
        add_note(f"left out the HTML markup of {', '.join(map(repr, sorted(html_columns)))}")
    if origin is not None:
        origin = origin._replace(columns=(*text_columns, id_column) if id_column else text_columns)
    has_fast_path = len(text_columns) == 1 and id_column not in text_columns and not html_columns
    text_column = text_columns[0]
    default_ids = None if id_column else table.default_ids
    is_normalized, has_header, empty_text_count = table.is_normalized, bool(table.header), 0
    for row_number, row in chain(sample.rows, table.rows):
        try:
            if not is_normalized:
                row = normalize_row(row)
            text = row.get(text_column)
            id = row.get(id_column) if id_column else None
            # Fast path: strings without markup, formula guard or padding.
            if (
                has_fast_path
                and type(text) is str
                and text[0] not in "<= "
                and (not id_column or (type(id) is str and id[0] != "=" and id == id.strip()))
            ):
                del row[text_column]
                if id_column:
                    del row[id_column]
            else:
                text, id = _extract_text_and_id(row, columns, html_columns, has_header)
            if row and has_header:  # JSON is written by programs, so its padding is intentional.
                strip_row(row)
            if not text or text.isspace():
                if id is None and not any(str(value).strip() for value in row.values()):
                    continue
                empty_text_count += 1
            if default_ids:
                id = default_ids[row_number]
            if id is not None:
                if id in ids:
                    raise DuplicateIdError(DuplicateIdError.format_message(id))
                ids.add(id)
        except InputError as error:
            raise type(error)(f"{table.name}, {table.row_unit} {row_number}: {error}") from None
        yield create_unsplit_record(text, id, row, origin)
    if empty_text_count:
        add_note(f"{empty_text_count} row(s) have no text")


def _extract_text_and_id(
    row: dict[str, Any], columns: ColumnSelection, html_columns: set[str], has_header: bool
) -> tuple[str, str | None]:
    """Remove the id and a single text column from `row`. Several text columns stay as metadata."""

    def find_key(column: str | None) -> str | None:
        """Without a header, the letter case of a key may vary between rows."""
        if column is None or column in row:
            return column
        if has_header:
            return None
        normalized = normalize_column_name(column)
        return next((key for key in row if normalize_column_name(key) == normalized), None)

    texts = []
    text_keys = {column: key for column in columns.text if (key := find_key(column)) is not None}
    for column, key in text_keys.items():
        text = convert_to_string(row[key], key)
        text = strip_cell(text) if has_header and text.startswith('="') else text
        texts.append(strip_markup(text, column in html_columns))
        if type(row[key]) is str and texts[-1]:
            row[key] = texts[-1]
    text = "\n".join(filter(None, texts))
    if not text.strip() and (key := find_key(columns.title)):
        text = convert_to_string(row[key], key)
    id = convert_to_string(row.pop(key), key) if (key := find_key(columns.id)) else ""
    id = strip_cell(id) if has_header else id
    if len(columns.text) == 1:
        for key in text_keys.values():
            row.pop(key, None)
    return text, id if id.strip() else None
