"""Random access by character offset to a document's stored UTF-8."""

import codecs
from bisect import bisect_right
from operator import attrgetter
from typing import NamedTuple

from simindex.storage.compression import CompressedBytes

_BLOCK_BYTES = 1 << 14


class _Checkpoint(NamedTuple):
    offset: int  # in characters, from the start of the document
    byte_offset: int  # in the text of the segment
    line_break_count: int


_get_offset = attrgetter("offset")


class TextRangeReader:
    """Reads the document in `data[start:end]`. Threads may share it.

    It scans the text once, as far as requested, and keeps a checkpoint for each block. A later
    call decodes only the blocks that it needs.
    """

    def __init__(self, data: CompressedBytes, start: int, end: int) -> None:
        self._data, self._end = data, end
        self._checkpoints = [_Checkpoint(0, start, 0)]
        self._last_block = -1, "", 0

    def read_range(self, start: int, end: float) -> str:
        """Return the characters from `start` to `end`, or to the end of the document."""
        offset, byte_offset, _ = self._seek(start)
        parts = []
        while offset < end and byte_offset < self._end:
            block, byte_offset = self._read_block(byte_offset)
            parts.append(block[max(0, start - offset) : int(min(end - offset, len(block)))])
            offset += len(block)
        return "".join(parts)

    def count_line_breaks(self, start: int, end: int) -> int:
        """Return the number of line feeds among the characters from `start` to `end`."""
        if end - start <= _BLOCK_BYTES:
            return self.read_range(start, end).count("\n") if start < end else 0
        return self._count_preceding_breaks(end) - self._count_preceding_breaks(start)

    def _count_preceding_breaks(self, offset: int) -> int:
        checkpoint = self._seek(offset)
        return checkpoint.line_break_count + self.read_range(checkpoint.offset, offset).count("\n")

    def _read_block(self, byte_offset: int) -> tuple[str, int]:
        """Return the whole characters of the block at `byte_offset`, and their end in bytes."""
        if (cached := self._last_block)[0] != byte_offset:
            data = self._data.read(byte_offset, min(byte_offset + _BLOCK_BYTES, self._end))
            block, size = codecs.utf_8_decode(data, "surrogatepass", False)
            cached = self._last_block = byte_offset, block, byte_offset + size
        return cached[1:]

    def _seek(self, target: int) -> _Checkpoint:
        """Return the last checkpoint at or before the character offset `target`."""
        checkpoints, new_checkpoints = self._checkpoints, []
        offset, byte_offset, line_break_count = checkpoints[-1]
        while offset < target and byte_offset + _BLOCK_BYTES < self._end:
            block, byte_offset = self._read_block(byte_offset)
            offset, line_break_count = offset + len(block), line_break_count + block.count("\n")
            new_checkpoints.append(_Checkpoint(offset, byte_offset, line_break_count))
        if new_checkpoints:  # Replace the list instead of mutating it, for other threads.
            checkpoints = self._checkpoints = checkpoints + new_checkpoints
        return checkpoints[bisect_right(checkpoints, target, key=_get_offset) - 1]
