"""Tables in memory: data frames of any library, and iterables of mappings."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from typing import Any, NamedTuple

from simindex.errors import InputError, InputTypeError
from simindex.sources.tables.cells import create_row, find_repeated_names
from simindex.sources.tables.header import get_column_names
from simindex.sources.tables.rows import NumberedRow, Table
from simindex.sources.values import convert_to_string, normalize_value

_FRAME_NAME, _ROWS_NAME = "the data frame", "the table"
# Rows are converted to Python objects in batches, which bounds their memory.
_BATCH_SIZE = 10_000


class MemoryTable(NamedTuple):
    """`open` starts a pass, and takes whether it is for a build. `row_count` may be unknown."""

    open: Callable[[bool], Table]
    row_count: int | None


def wrap_data_frame(source: Any) -> MemoryTable | None:
    """Return None unless `source` is a data frame. A lazy frame or an Arrow stream is collected."""
    # narwhals would hide the index of a pandas frame, and refuses repeated column names.
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        return MemoryTable(partial(_convert_pandas_frame, source), len(source))
    if type(source).__module__ in ("builtins", "pathlib"):
        return None  # Saves the import.
    import narwhals as nw

    try:
        frame = nw.from_native(source, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"{_FRAME_NAME} has repeated column names: {error}") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    elif not isinstance(frame, nw.DataFrame):
        if not (hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema")):
            return None
        frame = nw.from_arrow(source, backend="pyarrow")

    def open_table(_is_build: bool) -> Table:
        names = get_column_names(list(map(str, frame.columns)))
        repeated_names, cell_rows = (
            find_repeated_names(names),
            frame.iter_rows(buffer_size=_BATCH_SIZE),
        )
        rows = (create_row(names, cells, repeated_names) for cells in cell_rows)
        return Table(_FRAME_NAME, "position", enumerate(rows), names)

    return MemoryTable(open_table, len(frame))


def is_mapping(value: object) -> bool:
    """Whether `value` has named cells. A database's row, such as sqlite3's, is no `Mapping`."""
    return callable(getattr(value, "keys", None))


def wrap_mappings(source: Iterable[Any], items: Iterator[Any]) -> MemoryTable:
    """`items` is a started iteration over `source`, which only a collection can repeat."""
    is_collection = isinstance(source, Sized) and not isinstance(source, Iterator)
    unread_passes = [items]

    def open_table(_is_build: bool) -> Table:
        if not (is_collection or unread_passes):
            raise InputError("an iterator of rows can be read only once; pass a list")
        rows = _number_mappings(source if is_collection else unread_passes.pop())
        return Table(_ROWS_NAME, "position", rows)

    return MemoryTable(open_table, len(source) if is_collection else None)  # type: ignore[arg-type]


def _number_mappings(items: Iterable[Any]) -> Iterator[NumberedRow]:
    for position, item in enumerate(items):
        if not is_mapping(item):
            raise InputTypeError(
                f"{_ROWS_NAME}, position {position}: expected a mapping, not {item!r:.80}"
            )
        yield position, {str(name): cell for name, cell in dict(item).items()}


def _convert_pandas_frame(frame: Any, is_build: bool) -> Table:
    """Convert `frame`. Its index is also a column, unless it is unnamed integers or a duplicate.

    A unique index provides the default ids. An unnamed one does so only if `is_build`: every
    frame has the labels 0, 1, ... by default, so they must not replace stored documents.
    """
    index = frame.index
    default_ids = _convert_index_to_ids(index) if is_build or index.name is not None else None
    is_row_numbers = index.name is None and index.dtype.kind in "iu"
    if not is_row_numbers and not set(index.names) & set(frame.columns):
        frame = frame.reset_index()
    names = get_column_names(list(map(str, frame.columns)))
    repeated_names = find_repeated_names(names)

    def iter_rows() -> Iterator[NumberedRow]:
        for start in range(0, len(frame), _BATCH_SIZE):
            batch = frame.iloc[start : start + _BATCH_SIZE].astype(object)
            for position, cells in enumerate(batch.where(batch.notna(), None).to_numpy(), start):
                yield position, create_row(names, cells.tolist(), repeated_names)

    return Table(_FRAME_NAME, "position", iter_rows(), names, default_ids=default_ids)


def _convert_index_to_ids(index: Any) -> list[str] | None:
    """Return None for a multi-level index, or one with missing, blank or duplicate labels."""
    if index.nlevels > 1 or index.hasnans:
        return None
    if index.dtype.kind in "iu":
        ids = list(map(str, index))
    else:
        ids = [convert_to_string(normalize_value(label), "index") for label in index]
    return ids if len(set(ids)) == len(ids) and all(map(str.strip, ids)) else None
