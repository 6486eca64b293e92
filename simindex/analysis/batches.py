"""Packing texts into batches of about equal size, to be analyzed by threads or workers."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simindex.errors import InputError
from simindex.results import SPLITS, Split
from simindex.runtime.arrays import Array, compute_offsets, encode_utf8

# A longer text is divided into pieces by its content alone, so batch size never changes a result.
MAX_PIECE_LENGTH = 1 << 20
# Even at four bytes per character, offsets in a batch then fit in 32 bits.
MAX_UNSPLIT_LENGTH = 1 << 27
# Batches double from this size, so that threads start early and a small corpus is parallel too.
_INITIAL_BATCH_BYTES = 1 << 21
_PIECE_OVERHEAD_BYTES = 16  # An empty piece takes memory too.

# Piece boundaries in order of preference. Each pattern matches up to the last such boundary.
_BOUNDARY_PATTERNS = [
    re.compile(rf"(?s).*{boundary}")
    for boundary in (r"\n[ \t\r]*\n", r"[.!?]\r?\n", r"\n", r"(?:[.!?] |[。！？])", r"\s")
]

# A document's text, whole or in blocks; its split; and its sections' ascending character offsets.
DocumentText = tuple[str | Iterable[str], Split, Sequence[int]]


class TextBatch(NamedTuple):
    """Concatenated pieces of UTF-8 text. Arrays are int64, with one item per piece."""

    text: bytes
    base_byte_offset: int  # The offset of `text` in the concatenation of all documents.
    piece_offsets: Array  # Byte offsets into `text`, with one more item for the end.
    document_ids: Array
    character_offsets: Array  # The offset of the piece in its document.
    split_modes: Array  # Indices into `SPLITS`.
    max_words: Array  # Sentences are packed into passages of up to this many words, unless it is 0.
    overlaps: Array  # The maximum number of words that such a passage shares with the previous one.


def iter_batches(texts: Iterable[DocumentText], max_bytes: int) -> Iterator[TextBatch]:
    """Yield batches of up to about `max_bytes`."""
    encoded_pieces: list[bytes] = []
    fields: list[int] = []  # Each piece's item of every column from `document_ids` on.
    batch_bytes = base_byte_offset = 0
    previous_split, split_mode, max_words, overlap = None, 0, 0, 0
    for document_id, (text, split, section_starts) in enumerate(texts):
        if split is not previous_split:
            previous_split, (split_mode, max_words, overlap) = split, _encode_split(split)
        if isinstance(text, str) and len(text) <= MAX_PIECE_LENGTH:
            pieces: Iterable[str] = (text,)
        else:
            pieces = _iter_pieces(text, split)
        if len(section_starts) and split != "none":
            pieces = _split_at_sections(pieces, section_starts)
        character_offset = 0
        for piece in pieces:
            encoded_pieces.append(encoded := encode_utf8(piece))
            fields += (document_id, character_offset, split_mode, max_words, overlap)
            character_offset += len(piece)
            batch_bytes += len(encoded) + _PIECE_OVERHEAD_BYTES
            if batch_bytes >= max_bytes or (
                batch_bytes >= _INITIAL_BATCH_BYTES and batch_bytes >= base_byte_offset
            ):
                yield (batch := _make_batch(encoded_pieces, fields, base_byte_offset))
                encoded_pieces, fields, batch_bytes = [], [], 0
                base_byte_offset += len(batch.text)
    if encoded_pieces:
        yield _make_batch(encoded_pieces, fields, base_byte_offset)


def _encode_split(split: Split) -> tuple[int, int, int]:
    """Return a piece's items of `split_modes`, `max_words` and `overlaps`."""
    if isinstance(split, str):
        return SPLITS.index(split), 0, 0
    max_words, overlap = (split, 0) if isinstance(split, int) else split
    return SPLITS.index("sentence"), max_words, overlap


def _iter_pieces(text: str | Iterable[str], split: Split) -> Iterator[str]:
    """Yield `text` in one or more pieces, divided at passage boundaries."""
    pending = ""
    for block in [text] if isinstance(text, str) else text:
        pending += block
        start = 0
        while split != "none" and len(pending) - start > MAX_PIECE_LENGTH:
            end = _find_piece_end(pending, start, split)
            yield pending[start:end]
            start = end
        pending = pending[start:]
        if len(pending) > MAX_UNSPLIT_LENGTH:
            raise InputError(
                f"a text of more than {MAX_UNSPLIT_LENGTH:,} characters cannot be one passage; "
                'use split="sentence", "line" or "paragraph"'
            )
    yield pending


def _find_piece_end(text: str, start: int, split: Split) -> int:
    max_end = start + MAX_PIECE_LENGTH
    # Any line break ends a line. Other splits prefer an earlier paragraph or sentence boundary.
    for pattern in _BOUNDARY_PATTERNS[2:] if split == "line" else _BOUNDARY_PATTERNS:
        if match := pattern.match(text, start + MAX_PIECE_LENGTH // 2, max_end):
            return match.end()
    return max_end


def _split_at_sections(pieces: Iterable[str], section_starts: Sequence[int]) -> Iterator[str]:
    """Divide the pieces of a text again at each section start inside one."""
    piece_start = 0
    for piece in pieces:
        piece_end = piece_start + len(piece)
        inner = slice(
            bisect_right(section_starts, piece_start), bisect_left(section_starts, piece_end)
        )
        for start, end in pairwise([piece_start, *dict.fromkeys(section_starts[inner]), piece_end]):
            yield piece[start - piece_start : end - piece_start]
        piece_start = piece_end


def _make_batch(pieces: list[bytes], fields: list[int], base_byte_offset: int) -> TextBatch:
    columns = np.fromiter(fields, np.int64, len(fields)).reshape(len(pieces), -1).T.copy()
    piece_offsets = compute_offsets(list(map(len, pieces)))
    return TextBatch(b"".join(pieces), base_byte_offset, piece_offsets, *columns)
