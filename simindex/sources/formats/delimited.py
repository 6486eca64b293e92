"""The parser for CSV and TSV, with dialect detection."""

import importlib.util
import io
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from types import ModuleType
from typing import Any, NamedTuple

from simindex.errors import InputError
from simindex.sources import limits
from simindex.sources.blocks import align_blocks_to_lines, normalize_blocks
from simindex.sources.formats.base import ParseContext
from simindex.sources.tables.cells import create_row, find_repeated_names
from simindex.sources.tables.columns import ColumnSelection
from simindex.sources.tables.header import (
    find_header,
    format_preamble_note,
    get_column_names,
    get_filled_width,
)
from simindex.sources.tables.rows import SAMPLE_ROW_COUNT, NumberedRow, Table

_QUOTING_REMEDY = (
    'put a field that holds the delimiter, a line break or a quote in quotes, as in "a ""b"", c"'
)
# A row may span several lines.
_SAMPLE_LINE_COUNT = 10 * SAMPLE_ROW_COUNT


class Dialect(NamedTuple):
    """Keyword arguments of `csv.reader`."""

    delimiter: str
    quotechar: str | None = '"'
    skipinitialspace: bool = False


_PUNCTUATION_DIALECTS = [
    Dialect(delimiter, skipinitialspace=is_padded)
    for delimiter in ",;|"
    for is_padded in (False, True)
]
# The candidates of each format. A tie in `_score_dialect` selects the earlier one.
UNQUOTED_TSV_DIALECTS = [Dialect("\t", quotechar=None)]
CSV_DIALECTS = [*_PUNCTUATION_DIALECTS, Dialect("\t"), *UNQUOTED_TSV_DIALECTS]
TSV_DIALECTS = [Dialect("\t"), *UNQUOTED_TSV_DIALECTS, *_PUNCTUATION_DIALECTS]


@cache
def _load_csv_module() -> ModuleType:
    """Load a private instance of `_csv`, because its field size limit is module state."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.get_max_row_size())
    return module


def parse_delimited(
    dialects: Sequence[Dialect], blocks: Iterator[str], context: ParseContext
) -> Iterator[Table]:
    """Yield the file's table, parsed with the best fitting of `dialects`."""
    # Threads may race to fill the cache, and each instance has its own `Error` class.
    csv = _load_csv_module()
    aligned_blocks = align_blocks_to_lines(normalize_blocks(blocks), context.name)
    lines = chain.from_iterable(map(io.StringIO, aligned_blocks))
    sample_lines = list(islice(lines, _SAMPLE_LINE_COUNT))
    samples = {dialect: _parse_sample(csv, sample_lines, dialect) for dialect in dialects}
    dialect = max(samples, key=lambda dialect: _score_dialect(*samples[dialect], context.columns))
    sample, _ = samples[dialect]
    preamble = sample[: find_header(sample, context.columns).row_index] if sample else []
    if preamble:
        context.add_note(format_preamble_note(preamble))
    reader = _create_reader(csv, chain(sample_lines, lines), dialect)
    try:
        header: list[str] = next(islice(filter(get_filled_width, reader), len(preamble), None), [])
    except csv.Error as error:
        raise InputError(
            f"{context.name}, line {reader.line_num}: {error}; {_QUOTING_REMEDY}"
        ) from None
    names = get_column_names(header)
    rows = _iter_rows(csv, reader, header, names, context)
    yield Table(context.name, "line", rows, names, is_normalized=True)


def _create_reader(csv: ModuleType, lines: Iterable[str], dialect: Dialect) -> Any:
    return csv.reader(lines, strict=True, **dialect._asdict())


def _parse_sample(
    csv: ModuleType, lines: list[str], dialect: Dialect
) -> tuple[list[list[str]], bool]:
    """Return the first rows that are not blank, and whether the quoting is valid."""
    rows: list[list[str]] = []
    try:
        for row in filter(get_filled_width, _create_reader(csv, lines, dialect)):
            rows.append(row)
    except csv.Error as error:
        ends_in_quoted_field = "end of data" in str(error) and len(lines) == _SAMPLE_LINE_COUNT
        return rows[:SAMPLE_ROW_COUNT], ends_in_quoted_field
    return rows[:SAMPLE_ROW_COUNT], True


def _score_dialect(
    rows: list[list[str]], has_valid_quoting: bool, requested: ColumnSelection
) -> tuple[Any, ...]:
    """Return a sort key that is larger for a better fit, with the most reliable signal first."""
    if not rows:
        return ()
    header_index, evidence = find_header(rows, requested)
    header = rows[header_index]
    width = get_filled_width(header)
    ragged_row_count = sum(
        len(row) < width or get_filled_width(row) > len(header) for row in rows[header_index:]
    )
    is_padded = all(cell.startswith(" ") for cell in header[1:])
    return (
        evidence,
        width > 1,
        -header_index,
        has_valid_quoting,
        -ragged_row_count,
        not is_padded,
        width,
    )


def _iter_rows(
    csv: ModuleType, reader: Any, header: list[str], names: list[str], context: ParseContext
) -> Iterator[NumberedRow]:
    width, min_width = len(header), get_filled_width(header)
    last_line, repeated_names = reader.line_num, find_repeated_names(names)
    try:
        for cells in reader:
            first_line, last_line = last_line + 1, reader.line_num
            if len(cells) != width:
                if not get_filled_width(cells):
                    continue
                if len(cells) < min_width or get_filled_width(cells) > width:
                    raise InputError(
                        f"{context.name}, line {first_line}: {len(cells)} field(s), but the header "
                        f"has {min_width}, in the row that starts {cells[0][:30]!r}; give each row "
                        f"every field, and {_QUOTING_REMEDY}"
                    )
            if cells == header and width > 1:
                context.add_note(f"left out line {first_line}, which repeats the header")
            elif repeated_names or "" in cells:
                row = create_row(names, cells, repeated_names)
                yield first_line, {name: value for name, value in row.items() if value}
            else:
                yield first_line, dict(zip(names, cells))  # noqa: B905 - the keyword is slow
    except csv.Error as error:
        remedy = _QUOTING_REMEDY
        if reader.dialect.delimiter == "\t":
            remedy += ", or if quotes are plain text in this file, use the format unquoted-tsv"
        raise InputError(f"{context.name}, line {last_line + 1}: {error}; {remedy}") from None
