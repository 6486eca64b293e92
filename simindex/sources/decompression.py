"""Reading a file as byte blocks, with transparent gzip, bzip2 and xz decompression."""

import bz2
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

from simindex.errors import InputError, StorageError
from simindex.sources import limits
from simindex.sources.listing import SourceFile

# Most documents fit in one block, and the overhead per block is negligible at this size.
BLOCK_SIZE = 2**20
# The length of the longest signature in `_DECOMPRESSORS`, that of bzip2.
_SIGNATURE_BYTES = 10

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}

# Receives each piece of raw, still compressed input as it is consumed.
ReadCallback = Callable[[bytes], None]


class _ObservedStream:
    """Reports the bytes that are read. `head` previews the first ones, as a pipe cannot seek."""

    def __init__(self, stream: IO[bytes], on_read: ReadCallback) -> None:
        self._stream = stream
        self._on_read = on_read
        self.head = stream.read(_SIGNATURE_BYTES)
        self.byte_count = 0

    def read(self, size: int) -> bytes:
        head, self.head = self.head[:size], self.head[size:]
        data = head + self._stream.read(size - len(head))
        self.byte_count += len(data)
        self._on_read(data)
        return data


def read_byte_blocks(file: SourceFile, on_read: ReadCallback) -> Generator[bytes]:
    """Yield the decompressed content of `file`."""
    try:
        with Path(file.path).open("rb") if file.path else nullcontext(sys.stdin.buffer) as stream:
            yield from decompress_stream(stream, file.name, on_read)
    except OSError as error:
        raise StorageError(f"cannot read {file.name}: {error.strerror or error}") from error


def decompress_stream(stream: IO[bytes], name: str, on_read: ReadCallback) -> Generator[bytes]:
    """Yield the content of `stream`, decompressed if it starts with a known signature."""
    source = _ObservedStream(stream, on_read)
    for signature, open_decompressor in _DECOMPRESSORS.items():
        if re.match(signature, source.head):
            yield from _decompress(open_decompressor, source, name)
            return
    yield from iter(lambda: source.read(BLOCK_SIZE), b"")


def _decompress(
    open_decompressor: Callable[[Any], Any], source: _ObservedStream, name: str
) -> Iterator[bytes]:
    output_size = 0
    try:
        with open_decompressor(source) as decompressor:
            while block := decompressor.read(BLOCK_SIZE):
                output_size += len(block)
                max_size = limits.MAX_COMPRESSION_RATIO * source.byte_count
                if output_size > max(limits.UNCHECKED_DECOMPRESSED_SIZE, max_size):
                    raise limits.LimitError(
                        f"{name} expands to more than {limits.MAX_COMPRESSION_RATIO} times its "
                        "size; if that is intended, decompress it first"
                    )
                yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        # The decompressors report invalid data as OSError without an errno.
        if isinstance(error, OSError) and error.errno:
            raise
        raise InputError(f"{name} is damaged or truncated ({error}); copy it again") from error
