"""Transformations of a stream of text blocks, whose boundaries are arbitrary."""

import sys
import unicodedata
from collections.abc import Iterable, Iterator

from simindex.sources import limits

# The largest header of a `str` object: that of a string with 4 bytes per character.
_STRING_HEADER_BYTES = sys.getsizeof("\U0010ffff") - 4
# Unicode's stream-safe format allows 30 consecutive combining marks. A run that exceeds this
# limit is normalized in two parts.
_MAX_COMBINING_RUN = 64


def normalize_blocks(blocks: Iterable[str]) -> Iterator[str]:
    """Convert to NFC. A block's last base character is deferred, as combining marks may follow."""
    pending = ""
    for block in blocks:
        text = pending + block
        tail_offsets = range(len(text))[::-1][:_MAX_COMBINING_RUN]
        boundary = next(
            (offset for offset in tail_offsets if not _is_combining(text[offset])), len(text)
        )
        pending = text[boundary:]
        # Per line, because one combining mark disables the fast path for the whole string.
        lines = text[:boundary].split("\n")
        yield "\n".join([unicodedata.normalize("NFC", line) for line in lines])
    yield unicodedata.normalize("NFC", pending)


def _is_combining(character: str) -> bool:
    is_hangul_vowel_or_final = "\u1160" <= character <= "\u11ff"
    return is_hangul_vowel_or_final or unicodedata.category(character).startswith("M")


def align_blocks_to_lines(blocks: Iterable[str], name: str) -> Iterator[str]:
    """Move the block boundaries so that each block ends at the end of a line."""
    pending: list[str] = []
    max_line_length = limits.get_max_row_size()
    for block in blocks:
        complete_lines, newline, partial_line = block.rpartition("\n")
        if newline:
            yield "".join([*pending, complete_lines, newline])
            pending = []
        pending.append(partial_line)
        limits.check_size(f"a line of {name}", sum(map(len, pending)), max_line_length)
    if last_line := "".join(pending):
        yield last_line


def join_blocks(blocks: Iterable[str], name: str) -> str:
    """Concatenate `blocks`, provided that they and the result fit in memory together."""
    buffered: list[str] = []
    character_count, buffered_bytes, character_width = 0, 0, 1
    for block in filter(None, blocks):
        buffered.append(block)
        character_count += len(block)
        buffered_bytes += (block_bytes := sys.getsizeof(block))
        # CPython stores all characters of a string at the width of the widest: 1, 2 or 4 bytes.
        block_width = round((block_bytes - _STRING_HEADER_BYTES) / len(block))
        character_width = max(character_width, block_width)
        if not limits.fits_in_memory(buffered_bytes + character_width * character_count):
            raise limits.LimitError(
                f"{name} cannot be held whole within the limit, half of the memory; "
                "split it, or pass it to build, which streams it"
            )
    return "".join(buffered)


def limit_total_size[Block: (bytes, str)](
    max_size: int, blocks: Iterable[Block], name: str
) -> Iterator[Block]:
    """Yield `blocks`, and raise `LimitError` once their total length exceeds `max_size`."""
    total_size = 0
    for block in blocks:
        total_size += len(block)
        limits.check_size(name, total_size, max_size)
        yield block
