"""The mapping from offsets in a document's text to line numbers of its source file.

An *anchor* is a character offset and its source line. From there to the next anchor, each line
break of the text advances the source line by one, so verbatim text needs a single anchor.
"""

import struct
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from operator import sub
from typing import NamedTuple

# Packed anchors. Empty if the lines are unknown.
EncodedLines = bytes


def encode_anchors(offsets: Sequence[int], lines: Sequence[int]) -> bytes:
    """Pack anchors whose `offsets` ascend from 0: the deltas of both columns, with zlib."""
    deltas = [*map(sub, offsets, [0, *offsets]), *map(sub, lines, [0, *lines])]
    return zlib.compress(struct.pack(f"<{len(deltas)}i", *deltas), level=1)


VERBATIM_LINES = encode_anchors([0], [1])


class Anchors(NamedTuple):
    offsets: list[int]
    lines: list[int]

    @classmethod
    def decode(cls, data: bytes) -> Anchors:
        packed = zlib.decompress(data)
        deltas = struct.unpack(f"<{len(packed) // 4}i", packed)
        count = len(deltas) // 2
        return cls(list(accumulate(deltas[:count])), list(accumulate(deltas[count:])))

    def find_line(self, offset: int, count_line_breaks: Callable[[int, int], int]) -> int:
        """Return the source line of `offset`. `count_line_breaks` takes a range of the text."""
        index = bisect_right(self.offsets, offset) - 1
        return self.lines[index] + count_line_breaks(self.offsets[index], offset)


class LineMap(NamedTuple):
    """The source lines of `text`. It is ignored if a document's text no longer equals `text`."""

    text: str
    encoded: EncodedLines

    def iter_lines(self) -> Iterator[tuple[int, int]]:
        """Yield each offset at which a line of the text or of the source starts, and its line."""
        offsets, lines = Anchors.decode(self.encoded)
        for offset, end, line in zip(offsets, [*offsets[1:], len(self.text)], lines, strict=True):
            yield offset, line
            while 0 < (offset := self.text.find("\n", offset, end) + 1) < end:
                yield offset, (line := line + 1)

    def find_line(self, offset: int) -> int:
        """Return the source line of the character at `offset`."""
        return Anchors.decode(self.encoded).find_line(offset, partial(self.text.count, "\n"))
