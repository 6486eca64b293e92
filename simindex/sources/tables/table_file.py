"""A table file as plain rows, for the jobs that write the table out again."""

import os
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

from simindex.errors import InputError
from simindex.sources.decompression import read_byte_blocks
from simindex.sources.formats.content import ParsedDocument
from simindex.sources.formats.registry import MAILBOX_FORMATS
from simindex.sources.listing import FileListing
from simindex.sources.options import ReadOptions
from simindex.sources.parsing import ReadLog, parse_content
from simindex.sources.tables.columns import normalize_column_name
from simindex.sources.tables.rows import sample_table
from simindex.sources.values import normalize_row


class RowTable(NamedTuple):
    """A row has no key for an empty cell."""

    column_names: list[str]
    rows: list[dict[str, Any]]


def find_columns(
    requested: Sequence[str], column_names: Sequence[str], table_name: str
) -> list[str]:
    """Return the table's own spelling of each `requested` column."""
    own_names = {normalize_column_name(str(name)): name for name in reversed(column_names)}
    own_names |= {name: name for name in column_names}
    columns = []
    for name in requested:
        if (column := own_names.get(name, own_names.get(normalize_column_name(name)))) is None:
            listed_names = ", ".join(map(repr, column_names[:50])) or "none"
            raise InputError(f"{table_name} has no column {name!r}; its columns are {listed_names}")
        columns.append(column)
    return columns


def read_table_file(path: str | os.PathLike[str], columns: Sequence[str]) -> RowTable:
    """Read the table that has `columns`: the first such sheet, if `path` is a workbook."""
    if os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"{os.fspath(path)} is a directory, not a table")
    [file] = FileListing([path], ReadOptions(text=tuple(columns))).files
    errors = [InputError(f"{file.name} has no table")]
    with closing(read_byte_blocks(file, lambda _: None)) as blocks:
        tables = parse_content(file, blocks, ReadLog())
        is_mailbox = file.format in MAILBOX_FORMATS
        for table in () if isinstance(tables, ParsedDocument) or is_mailbox else tables:
            sample = sample_table(table)
            try:
                find_columns(columns, sample.column_names, table.name)
            except InputError as error:
                errors.append(error)
                continue
            rows = [
                row if table.is_normalized else normalize_row(row)
                for _, row in chain(sample.rows, table.rows)
            ]
            names = chain(sample.column_names, chain.from_iterable(rows))
            return RowTable(list(dict.fromkeys(names)), list(filter(None, rows)))
    raise errors[-1]
