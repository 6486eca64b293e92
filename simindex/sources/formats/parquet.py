"""The parser for Parquet files, based on pyarrow."""

from collections.abc import Iterator
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import Any

from simindex.errors import MissingExtraError
from simindex.sources.formats.base import ParseContext, UnreadableFileError
from simindex.sources.tables.columns import normalize_column_name
from simindex.sources.tables.rows import NumberedRow, Table

# The schema is at the end of the file, so a stream is copied first: beyond this size, to disk.
_MAX_BUFFER_BYTES = 1 << 26
_BATCH_SIZE = 1000
# pandas stores an unnamed index under this prefix.
_PANDAS_INDEX_PREFIX = "__index_level_"


def parse_parquet(blocks: Iterator[bytes], context: ParseContext) -> Iterator[Table]:
    """Yield the file's one table. Columns of bytes, such as images, are omitted."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        reason = f"not read: {MissingExtraError.for_extra('parquet', 'Parquet')}"
        raise UnreadableFileError(context.name, reason) from None

    def create_error(cause: Exception) -> UnreadableFileError:
        return UnreadableFileError(context.name, f"not a readable Parquet file ({cause})")

    def iter_rows(file: Any, names: list[str]) -> Iterator[NumberedRow]:
        try:
            batches = file.iter_batches(_BATCH_SIZE, columns=names, use_threads=False)
            rows = (batch.to_pylist(maps_as_pydicts="strict") for batch in batches)
            yield from enumerate(chain.from_iterable(rows), 1)
        except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
            raise create_error(error) from error

    with SpooledTemporaryFile(_MAX_BUFFER_BYTES) as buffer:
        for block in blocks:
            buffer.write(block)
        try:
            file = pq.ParquetFile(buffer, page_checksum_verification=True)
            fields = [
                field
                for field in file.schema_arrow
                if not field.name.startswith(_PANDAS_INDEX_PREFIX)
            ]
        except (pa.ArrowException, OSError, ValueError) as error:
            raise create_error(error) from error
        # A requested column of bytes stays, so that the error names the cause.
        requested = set(
            map(normalize_column_name, [*context.columns.text, context.columns.id or ""])
        )
        omitted = [
            field.name
            for field in fields
            if _contains_bytes(field.type) and normalize_column_name(field.name) not in requested
        ]
        if omitted:
            context.add_note(f"left out the binary column(s) {', '.join(map(repr, omitted))}")
        names = [field.name for field in fields if field.name not in omitted]
        yield Table(context.name, "row", iter_rows(file, names), names)


def _contains_bytes(data_type: Any) -> bool:
    from pyarrow import types

    if types.is_dictionary(data_type):
        return _contains_bytes(data_type.value_type)
    checks = (
        types.is_binary,
        types.is_large_binary,
        types.is_binary_view,
        types.is_fixed_size_binary,
    )
    child_types = (data_type.field(index).type for index in range(data_type.num_fields))
    return any(check(data_type) for check in checks) or any(map(_contains_bytes, child_types))
