"""Tokenization of a whole pool of chunks at once.

Kernels handle the most frequent shapes: an ASCII word, its possessive, and two hyphenated words.
Only the distinct remaining chunks go to the tokenizer, and tests compare the kernels with it.
"""

import numpy as np

from simindex.analysis.string_pool import decode_pool, encode_pool, find_spans, intern_spans
from simindex.analysis.tokenizer import MAX_WORD_LENGTH, PUNCTUATION, tokenize_chunk
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, subkernel

_IS_PUNCTUATION = np.isin(np.arange(256), list(PUNCTUATION.encode()))
_UPPER_A, _UPPER_Z, _LOWER_A, _LOWER_Z, _ZERO, _NINE, _HYPHEN, _APOSTROPHE, _S = b"AZaz09-'s"
_LOWERCASE_BIT = 32  # Digits already have it.
# A chunk's shape is one of these, or the offset of the hyphen between its two words.
_COMPLEX, _EMPTY, _SINGLE_WORD = -3, -2, -1


def tokenize_pool(chunk_pool: Array, starts: Array, ends: Array) -> tuple[list[str], Array, Array]:
    """Return the distinct words in order of first occurrence, indices into them, and run offsets.

    Chunk n has two runs of indices: run 2n has its tokens, and run 2n + 1 its extra tokens.
    """
    starts, ends, shapes = starts.copy(), ends.copy(), np.empty(len(starts), np.int32)
    _classify_chunks(chunk_pool, starts, ends, _IS_PUNCTUATION, shapes)

    [complex_chunks] = (shapes == _COMPLEX).nonzero()
    complex_ids, complex_pool = intern_spans(
        chunk_pool, starts.take(complex_chunks), ends.take(complex_chunks)
    )
    words: list[str] = []
    run_ends = [0]
    for tokens, extra_tokens in map(tokenize_chunk, decode_pool(complex_pool)):
        run_ends += (len(words) + len(tokens), len(words) + len(tokens) + len(extra_tokens))
        words += tokens
        words += extra_tokens
    word_pool, run_offsets = encode_pool(words), np.array(run_ends, np.int64)

    complex_word_count = int((run_offsets[2::2] - run_offsets[:-1:2]).take(complex_ids).sum())
    word_spans = np.empty((2, 3 * len(shapes) + complex_word_count), np.int32)
    text, offsets = np.concatenate([word_pool, chunk_pool]), np.zeros(2 * len(shapes) + 1, np.int64)
    chunks = starts + len(word_pool), ends + len(word_pool), shapes
    _write_word_spans(
        text, *chunks, complex_ids, *find_spans(word_pool), run_offsets, word_spans, offsets
    )
    word_ids, distinct_pool = intern_spans(text, *word_spans[:, : offsets[-1]])
    return decode_pool(distinct_pool), word_ids, offsets


@subkernel
def _find_word_end(text: Array, start: int, end: int) -> int:
    """Return the end of a run of ASCII letters and digits, or -1 if it is empty or camel case."""
    offset, has_lowercase, has_inner_uppercase = start, False, False
    while offset < end:
        if _LOWER_A <= text[offset] <= _LOWER_Z:
            has_lowercase = True
        elif _UPPER_A <= text[offset] <= _UPPER_Z:
            has_inner_uppercase = has_inner_uppercase or offset > start
        elif not _ZERO <= text[offset] <= _NINE:
            break
        offset += 1
    return -1 if (has_lowercase and has_inner_uppercase) or offset == start else offset


@kernel
def _classify_chunks(
    text: Array, starts: Array, ends: Array, is_punctuation: Array, shapes: Array
) -> None:
    """Fill `shapes`, and narrow `starts` and `ends` to exclude punctuation and a possessive."""
    for chunk in range(len(starts)):
        start, end = np.int64(starts[chunk]), np.int64(ends[chunk])
        while start < end and is_punctuation[text[start]]:
            start += 1
        while start < end and is_punctuation[text[end - 1]]:
            end -= 1
        shape, word_end = _COMPLEX, _find_word_end(text, start, end)  # type: ignore[arg-type]
        if start == end:
            shape = _EMPTY
        elif word_end < 0 or end - start > MAX_WORD_LENGTH:
            shape = _COMPLEX
        elif word_end == end:
            shape = _SINGLE_WORD
        elif word_end + 2 == end and text[word_end] == _APOSTROPHE and text[word_end + 1] == _S:
            shape, end = _SINGLE_WORD, np.int64(word_end)
        elif (
            text[word_end] == _HYPHEN
            and (text[start] > _NINE) & (text[word_end - 1] > _NINE) & (text[word_end + 1] > _NINE)
            and _find_word_end(text, word_end + 1, end) == end  # type: ignore[arg-type]
        ):
            shape = int(word_end - start)
        starts[chunk], ends[chunk], shapes[chunk] = start, end, shape


@kernel
def _write_word_spans(
    text: Array,
    starts: Array,
    ends: Array,
    shapes: Array,
    complex_ids: Array,
    complex_starts: Array,
    complex_ends: Array,
    complex_run_offsets: Array,
    spans: Array,
    offsets: Array,
) -> None:
    """Write the start and end byte in `text` of each chunk's words, and the offsets of its runs.

    The nth complex chunk takes the pretokenized words of `complex_ids[n]`. Other chunks are
    lowercased in place, and their hyphen is removed.
    """
    count = complex_count = 0
    for chunk in range(len(shapes)):
        shape, start, extra_count = shapes[chunk], starts[chunk], 0
        if shape == _COMPLEX:
            run = 2 * complex_ids[complex_count]
            complex_count += 1
            for word in range(complex_run_offsets[run], complex_run_offsets[run + 2]):
                spans[0, count], spans[1, count] = complex_starts[word], complex_ends[word]
                count += 1
            extra_count = complex_run_offsets[run + 2] - complex_run_offsets[run + 1]
        elif shape != _EMPTY:
            end = start
            for offset in range(start, ends[chunk]):
                if offset - start != shape:
                    text[end] = text[offset] | _LOWERCASE_BIT
                    end += 1
            if shape != _SINGLE_WORD:  # Both words, and their concatenation as an extra token.
                spans[0, count], spans[1, count] = start, start + shape
                spans[0, count + 1], spans[1, count + 1] = start + shape, end
                count, extra_count = count + 2, 1
            spans[0, count], spans[1, count] = start, end
            count += 1
        offsets[2 * chunk + 1], offsets[2 * chunk + 2] = count - extra_count, count
