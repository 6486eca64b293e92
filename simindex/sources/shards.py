"""Parallel parsing of files in shards, on threads or on a cluster.

A file that exceeds the shard size or raises an error is left for the caller to stream. Errors are
therefore raised in file order, regardless of the workers' scheduling.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from simindex.errors import SimIndexError
from simindex.sources.blocks import limit_total_size
from simindex.sources.decompression import ReadCallback, decompress_stream
from simindex.sources.listing import SourceFile
from simindex.sources.parsing import Parser, ReadLog
from simindex.sources.records import Record, Workers

# A file with a higher compression ratio is streamed instead. Prose has a ratio of 3 to 5.
_MAX_COMPRESSION_RATIO = 8
# The memory of a table's records, per byte of input.
_RECORD_BYTES_PER_INPUT_BYTE = 15
# The fixed cost of a file in time and memory, expressed in bytes of input.
_FILE_OVERHEAD_BYTES = 1024
# Larger shards would leave workers idle on a medium-sized directory.
_MAX_SHARD_BYTES = 4 << 20

# A shard carries each file's content, so that workers need no shared file system.
Shard = list[tuple[SourceFile, bytes | None]]


class ParsedFile(NamedTuple):
    records: list[Record]
    log: ReadLog


def parse_in_parallel(
    parser: Parser, files: list[SourceFile], workers: Workers
) -> Iterator[ParsedFile | None]:
    """Yield one result for each of `files`, or None for a file that the caller must stream."""
    item_bytes = _MAX_COMPRESSION_RATIO * _RECORD_BYTES_PER_INPUT_BYTE
    shards = _create_shards(files, workers.get_shard_size(item_bytes, _MAX_SHARD_BYTES))
    return chain.from_iterable(workers.map(partial(_parse_shard, parser), shards))


def _create_shards(files: Iterable[SourceFile], max_shard_bytes: int) -> Iterator[Shard]:
    shard: Shard = []
    shard_bytes = 0
    for file in files:
        content = None
        if file.path and file.size is not None and file.size <= max_shard_bytes:
            with suppress(OSError):
                content = Path(file.path).read_bytes()
        shard.append((file, content))
        shard_bytes += len(content or b"") + _FILE_OVERHEAD_BYTES
        if shard_bytes >= max_shard_bytes // 2:
            yield shard
            shard, shard_bytes = [], 0
    if shard:
        yield shard


def _parse_shard(parser: Parser, shard: Shard) -> list[ParsedFile | None]:
    return [
        None if content is None else _parse_content(parser, file, content)
        for file, content in shard
    ]


def _parse_content(parser: Parser, file: SourceFile, content: bytes) -> ParsedFile | None:
    def open_blocks(on_read: ReadCallback) -> Generator[bytes]:
        with closing(decompress_stream(BytesIO(content), file.name, on_read)) as blocks:
            yield from limit_total_size(_MAX_COMPRESSION_RATIO * len(content), blocks, file.name)

    log = ReadLog()
    with suppress(SimIndexError):
        records = parser.parse_file(file, open_blocks, log)
        return ParsedFile([record.materialize_text() for record in records], log)
    return None
