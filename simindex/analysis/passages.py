"""Splitting a batch of texts into passages of word ids.

Kernels find the chunks, which are the runs between whitespace, and intern them, so that each
distinct chunk is tokenized only once.
"""

from typing import NamedTuple

import numpy as np

from simindex.analysis.batches import TextBatch
from simindex.analysis.pool_tokenizer import tokenize_pool
from simindex.analysis.sentences import MAX_SENTENCE_LENGTH, PIECE_START, mark_passage_starts
from simindex.analysis.string_pool import LINE_FEED, find_spans, intern_spans
from simindex.results import SPLITS
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, subkernel

_UNSPLIT_MODE, _SENTENCE_MODE = SPLITS.index("none"), SPLITS.index("sentence")
# A passage with a limit in words has at most this many characters per word of that limit, unless
# it is no longer than a sentence may be.
MAX_CHARACTERS_PER_WORD = 20
# A chunk that is too long for a sentence is cut at punctuation within this many bytes of the limit.
_MAX_CUT_DISTANCE = 100
# It is not whitespace, because the tokenizer must get a terminal escape sequence whole.
_ESCAPE = 27
_SPACE = ord(" ")
# No space follows a Chinese or Japanese sentence terminator, so a chunk ends after one and any
# closing punctuation. The values are the three UTF-8 bytes.
_CJK_TERMINATORS = tuple(int.from_bytes(mark.encode()) for mark in "。！？")
_CJK_CLOSERS = tuple(int.from_bytes(mark.encode()) for mark in "”」』）")


class PassageBatch(NamedTuple):
    """The passages of a batch that have at least one word, by ascending start."""

    words: list[str]  # The batch's distinct words, in order of first occurrence.
    counts: Array  # (words,) int64, occurrences in `tokens`.
    tokens: Array  # (tokens,) int32, indices into `words`.
    offsets: Array  # (passages + 1,) int64, into `tokens`.
    document_ids: Array  # (passages,) int64.
    # (passages, 3) int64: start and end byte in all text, and start character in the document.
    locations: Array
    extra_tokens: Array  # int32, words that match a passage but have no position in it.
    extra_offsets: Array  # (passages + 1,) int64, into `extra_tokens`.


def split_batch(batch: TextBatch) -> PassageBatch:
    text, piece_offsets = np.frombuffer(batch.text, np.uint8), batch.piece_offsets
    max_chunks = len(text) // 2 + len(piece_offsets)
    chunk_spans, gaps = np.empty((4, max_chunks), np.int32), np.empty(max_chunks, np.uint8)
    piece_ends = np.empty(len(batch.split_modes), np.int64)
    chunk_count = _find_chunks(
        text, piece_offsets, batch.split_modes, chunk_spans, gaps, piece_ends
    )
    byte_starts, byte_ends, character_starts, character_ends = chunk_spans[:, :chunk_count]
    chunk_ids, chunk_pool = intern_spans(text, byte_starts, byte_ends)
    words, word_ids, word_offsets = tokenize_pool(chunk_pool, *find_spans(chunk_pool))

    is_start = mark_passage_starts(
        chunk_pool,
        chunk_ids,
        character_starts,
        character_ends,
        gaps[:chunk_count],
        batch.split_modes,
        piece_ends,
    )
    [boundaries] = np.append(is_start, True).nonzero()
    first_chunks, end_chunks = boundaries[:-1], boundaries[1:]
    if batch.max_words.any():
        # A chunk without a word counts as one, so that the limit also holds for `str.split`.
        word_counts = np.maximum((word_offsets[1::2] - word_offsets[:-1:2]).take(chunk_ids), 1)
        ranges = np.empty((2, chunk_count), np.int64)
        passage_count = _pack_sentences(
            is_start,
            word_counts,
            character_starts,
            character_ends,
            piece_ends,
            batch.max_words,
            batch.overlaps,
            ranges,
        )
        first_chunks, end_chunks = ranges[:, :passage_count]
    tokens, offsets, extra_tokens, extra_offsets = _gather_tokens(
        first_chunks, end_chunks, chunk_ids, word_offsets, word_ids
    )

    # A passage without tokens has no extra tokens either.
    [nonempty] = (offsets[1:] > offsets[:-1]).nonzero()
    first_chunks, last_chunks = first_chunks[nonempty], end_chunks[nonempty] - 1
    pieces = piece_ends.searchsorted(first_chunks, "right")
    # An unsplit text keeps its leading and trailing whitespace.
    is_unsplit = batch.split_modes[pieces] == _UNSPLIT_MODE
    locations = np.empty((len(pieces), 3), np.int64)
    locations[:, 0] = np.where(is_unsplit, piece_offsets[pieces], byte_starts[first_chunks])
    locations[:, 1] = np.where(is_unsplit, piece_offsets[pieces + 1], byte_ends[last_chunks])
    locations[:, :2] += batch.base_byte_offset
    locations[:, 2] = np.where(is_unsplit, 0, character_starts[first_chunks])
    locations[:, 2] += batch.character_offsets[pieces]
    offset_indices = np.append(0, nonempty + 1)
    return PassageBatch(
        words,
        np.bincount(tokens, minlength=len(words)),
        tokens,
        offsets[offset_indices],
        batch.document_ids[pieces],
        locations,
        extra_tokens,
        extra_offsets[offset_indices],
    )


@kernel
def _find_chunks(
    text: Array,
    piece_offsets: Array,
    split_modes: Array,
    spans: Array,
    gaps: Array,
    piece_ends: Array,
) -> int:
    """Write each chunk's column of `spans` and its preceding gap, and return the chunk count.

    The rows of `spans` are the start and end byte in `text`, and the start and end character in the
    piece. `piece_ends` gets the number of chunks up to the end of each piece.
    """
    count = 0
    for piece in range(len(piece_ends)):
        offset, end, gap = piece_offsets[piece], piece_offsets[piece + 1], np.int64(PIECE_START)
        byte_excess = offset  # The byte offset minus the character offset.
        max_chunk_size = MAX_SENTENCE_LENGTH if split_modes[piece] == _SENTENCE_MODE else end
        while offset < end:
            byte = text[np.uint64(offset)]
            if byte <= _SPACE and byte != _ESCAPE:
                gap += byte == LINE_FEED and gap < 2
                offset += 1
                continue
            spans[0, count], spans[2, count], gaps[count] = offset, offset - byte_excess, gap
            after_terminator, chunk_end = False, min(end, offset + max_chunk_size)
            while offset < chunk_end:
                byte = text[np.uint64(offset)]
                if after_terminator or not _SPACE < byte < 0x80:
                    if byte <= _SPACE and byte != _ESCAPE:
                        break
                    if byte & 0xC0 == 0x80:  # A UTF-8 continuation byte.
                        byte_excess += 1
                    else:
                        code = 0
                        if byte >= 0xE0:
                            code = byte << 16 | text[offset + 1] << 8 | text[offset + 2]
                        if code in _CJK_TERMINATORS:
                            after_terminator = True
                        elif after_terminator and code not in _CJK_CLOSERS:
                            break
                offset += 1
            if offset == chunk_end < end and text[offset] > _SPACE:
                offset = _find_cut(text, chunk_end)
                for later_offset in range(offset, chunk_end):
                    byte_excess -= text[later_offset] & 0xC0 == 0x80
            spans[1, count], spans[3, count] = offset, offset - byte_excess
            count, gap = count + 1, np.int64(0)
        piece_ends[piece] = count
    return count


@subkernel
def _find_cut(text: Array, limit: int) -> int:
    """Return an offset up to `limit` after punctuation, or else at the start of a character."""
    for offset in range(limit, limit - _MAX_CUT_DISTANCE, -1):
        byte = text[offset - 1]
        if byte < 0x80 and not (0x30 <= byte <= 0x39 or 0x61 <= byte | 0x20 <= 0x7A):
            return offset
    while text[limit] & 0xC0 == 0x80:
        limit -= 1
    return limit


@kernel
def _pack_sentences(
    is_start: Array,
    word_counts: Array,
    starts: Array,
    ends: Array,
    piece_ends: Array,
    max_words: Array,
    overlaps: Array,
    ranges: Array,
) -> int:
    """Write each passage's first and end chunk to `ranges`, and return the passage count.

    The inputs up to `ends` have an item per chunk, and the others one per piece. `starts` and
    `ends` are character offsets. Where `max_words` is 0, a passage extends from one start to the
    next.
    """
    count = start = 0
    for piece in range(len(piece_ends)):
        piece_end, word_limit, overlap = piece_ends[piece], max_words[piece], overlaps[piece]
        max_length = max(MAX_SENTENCE_LENGTH, MAX_CHARACTERS_PER_WORD * word_limit)
        while start < piece_end:
            end, chunk, word_total = start, start, 0
            while chunk < piece_end and (
                word_total + word_counts[chunk] <= word_limit
                and ends[chunk] - starts[start] <= max_length
                if word_limit
                else end == start
            ):
                word_total += word_counts[chunk]
                chunk += 1
                if chunk == piece_end or is_start[chunk]:
                    end = chunk
            if end == start:  # A sentence that exceeds the limit is split between words.
                end = chunk + (chunk == start)
            ranges[0, count], ranges[1, count] = start, end
            if end < piece_end and overlap:
                start = _find_overlap_start(
                    is_start, word_counts, ranges[0, count], end, piece_end, word_limit, overlap
                )
                sentence_end = end + 1
                while sentence_end < piece_end and not is_start[sentence_end]:
                    sentence_end += 1
                if ends[sentence_end - 1] - starts[start] > max_length:
                    start = end  # The overlap would leave no capacity for the next sentence.
            else:
                start = end
            count += 1
    return count


@subkernel
def _find_overlap_start(
    is_start: Array,
    word_counts: Array,
    start: int,
    end: int,
    piece_end: int,
    word_limit: int,
    overlap: int,
) -> int:
    """Return the start of the passage after `start:end`, which repeats up to `overlap` words."""
    # The repeated words must leave capacity for the next sentence.
    capacity, chunk = word_limit - word_counts[end], end + 1
    while chunk < piece_end and is_start[end] and not is_start[chunk] and capacity > 0:
        capacity -= word_counts[chunk]
        chunk += 1
    capacity, next_start = min(capacity, overlap), end
    for chunk in range(end - 1, start, -1):
        capacity -= word_counts[chunk]
        if capacity < 0:
            break
        if is_start[chunk] or not is_start[end]:
            next_start = chunk
    return next_start


def _gather_tokens(
    first_chunks: Array, end_chunks: Array, chunk_ids: Array, word_offsets: Array, word_ids: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the tokens of the chunk ranges, their offsets, and the same for the extra tokens."""
    offsets = np.zeros((2, len(first_chunks) + 1), np.int64)
    capacity = 2 * len(chunk_ids)  # Enough for most text. Otherwise the first pass gives the size.
    while True:
        tokens = np.empty((2, capacity), np.int32)
        _copy_tokens(first_chunks, end_chunks, chunk_ids, word_offsets, word_ids, tokens, offsets)
        token_count, extra_count = offsets[:, -1].tolist()
        if max(token_count, extra_count) <= capacity:
            return tokens[0, :token_count], offsets[0], tokens[1, :extra_count], offsets[1]
        capacity = max(token_count, extra_count)


@kernel
def _copy_tokens(
    first_chunks: Array,
    end_chunks: Array,
    chunk_ids: Array,
    word_offsets: Array,
    word_ids: Array,
    tokens: Array,
    offsets: Array,
) -> None:
    """Fill `offsets`, and `tokens` up to its capacity. Row 1 is for the extra tokens."""
    for row in range(2):
        count = 0
        for passage in range(len(first_chunks)):
            for chunk in range(first_chunks[passage], end_chunks[passage]):
                run = np.uint64(2 * chunk_ids[np.uint64(chunk)] + row)
                for offset in range(word_offsets[run], word_offsets[run + np.uint64(1)]):
                    if count < tokens.shape[1]:
                        tokens[row, count] = word_ids[np.uint64(offset)]
                    count += 1
            offsets[row, passage + 1] = count
