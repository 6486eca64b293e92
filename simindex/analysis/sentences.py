"""Sentence, line and paragraph boundaries, decided from the chunks on both sides of each gap."""

import re
from functools import cache, lru_cache
from itertools import product

import numpy as np

from simindex.analysis.string_pool import decode_pool, find_spans, intern_spans
from simindex.results import SPLITS
from simindex.runtime.arrays import Array, encode_utf8
from simindex.runtime.kernels import kernel
from simindex.runtime.patterns import define_pattern

# The gap before a chunk is its number of line breaks, capped at 2, or this value.
PIECE_START = 3

# Text without punctuation is split after this many chunks, or at this many characters.
MAX_SENTENCE_CHUNKS, MAX_SENTENCE_LENGTH = 200, 4000
# Shorter or longer lines are not the result of hard wrapping.
_MIN_WRAP_WIDTH, _MAX_WRAP_WIDTH = 30, 130
# A line is full if the next word would extend it to this fraction of the paragraph's width.
_FULL_LINE_FRACTION = 0.8

_SENTENCE_MODE = SPLITS.index("sentence")
# For each split mode, the minimum gap that is always a passage boundary.
_BOUNDARY_GAPS = np.array(
    [{"line": 1, "sentence": 2, "paragraph": 2}.get(split, PIECE_START) for split in SPLITS],
    np.uint8,
)
# A chunk's flags for the gap after it:
_WEAK_TERMINATOR = 1  # It ends a sentence unless lowercase follows.
_STRONG_TERMINATOR = 2  # It always ends a sentence.
_CONTINUATION = 4  # It ends in a comma or a hyphen, so a line break after it is a wrap.
_ABBREVIATION = 8  # Its period belongs to an abbreviation.
_ORDINAL = 16  # Its period may mark an ordinal number.
# Its flags for the gap before it:
_LOWERCASE = 32  # It starts with a lowercase letter.
_BULLET = 64  # It starts a list item.
_SENTENCE_STARTER = 128  # It starts a sentence even after an abbreviation.
_AFTER_ORDINAL = 256  # It often follows an ordinal number.
_UNRESOLVED = 512  # Its first and last byte do not determine its flags.

_A, _Z, _UPPER_Q, _ZERO, _NINE = b"azQ09"
_LOWERCASE_BIT = 32

_CLOSING_MARKS = "\"')]”’»«“」』）*_\xa0"
_CJK_TERMINATORS = "。！？"
_TERMINATORS = ".!?…।؟۔։" + _CJK_TERMINATORS
_FOOTNOTE_MARKS = define_pattern(r"(?<=[^\w\]])(?:\[\d{1,3}\]){1,8}$")  # end.[1][2]
_BULLETS = frozenset("-*+•‣◦")
_INITIALS = define_pattern(r"(?:[^\W\d]{1,2}\.)+[^\W\d]|[^\W\d]")
_ABBREVIATION_LIST = """
    mr mrs ms dr prof sr jr st mt ft gen col lt sgt capt rev hon gov sen rep vs cf al fig figs eq
    vol pp ch sec approx dept est inc ltd co corp ave jan feb apr aug sep sept oct nov dec
    hr fr nr bzw ca vgl evtl ggf inkl str abs mme mlle sra srta dott sig ул им см рис стр проф
"""
_ABBREVIATIONS = frozenset(_ABBREVIATION_LIST.split())
# Capitalized words that disambiguate a preceding period: "vitamin C. It helps", "am 3. Oktober".
_STARTER_LIST = "The This That These Those There Then It Its They She We You But However"
_AFTER_ORDINAL_LIST = """
    Januar Februar März April Mai Juni Juli August September Oktober November Dezember Jahrhundert
"""
_CUE_WORD_FLAGS = dict.fromkeys(_STARTER_LIST.split(), _SENTENCE_STARTER) | {
    word + mark: _AFTER_ORDINAL for word in _AFTER_ORDINAL_LIST.split() for mark in ("", ",", ".")
}


@lru_cache(1024)
def _compute_flags(chunk: str) -> int:
    """Define a chunk's flags. The tables and the masking below only avoid most calls to this."""
    flags = _LOWERCASE if chunk[0].islower() else _CUE_WORD_FLAGS.get(chunk, 0)
    if chunk[-1].isalnum():
        return flags
    if chunk in _BULLETS:
        return _BULLET
    stripped = _FOOTNOTE_MARKS.sub("", chunk).rstrip(_CLOSING_MARKS)
    if not stripped or stripped[-1] not in _TERMINATORS:
        return flags | (_CONTINUATION if chunk[-1] in ",-" else 0)
    word = stripped[:-1].lstrip("\"'([“‘«„")
    if stripped[-1] in _CJK_TERMINATORS or not word:
        return flags | _WEAK_TERMINATOR | _STRONG_TERMINATOR
    if stripped[-1] == ".":
        is_initials = (len(word) == 1 or "." in word) and _INITIALS.fullmatch(word)
        if is_initials or word.lower() in _ABBREVIATIONS or word == "No":
            return flags | _ABBREVIATION
        if word.isdigit() and len(word) <= 2:
            return _WEAK_TERMINATOR | _ORDINAL
    # After a full word, a terminator ends the sentence even in all-lowercase text.
    is_full_word = stripped == chunk and len(word) >= 4 and word.isalpha()
    return flags | _WEAK_TERMINATOR | (_STRONG_TERMINATOR if is_full_word else 0)


@cache
def _build_flag_table() -> Array:
    """Return the flags that a chunk's first and last byte determine, or `_UNRESOLVED`."""
    table = np.full((256, 256), _UNRESOLVED, np.uint16)
    printable = set(map(chr, range(33, 128)))
    for first, last in product(printable, printable.difference(_CLOSING_MARKS, _TERMINATORS)):
        table[ord(first), ord(last)] = _compute_flags(f"{first}_{last}")
    for word in map(encode_utf8, [*_CUE_WORD_FLAGS, *_BULLETS]):
        table[word[0], word[-1]] = _UNRESOLVED
    return table


@cache
def _build_cue_filter() -> Array:
    """Mark the runs of ASCII letters in the words that `_compute_flags` lists.

    The table is indexed by a run's first letter, last letter and length, so it has false positives.
    """
    table = np.zeros((32, 32, 16), np.bool_)
    cue_words = encode_utf8(" ".join([*_ABBREVIATIONS, *_CUE_WORD_FLAGS, "No"]))
    for run in re.findall(b"[A-Za-z]+", cue_words):
        table[run[0] % 32, run[-1] % 32, len(run) % 16] = True
    return table


def compute_pool_flags(chunk_pool: Array, starts: Array, ends: Array) -> Array:
    """Return `_compute_flags` of each string of `chunk_pool`."""
    flags = _build_flag_table()[chunk_pool.take(starts), chunk_pool.take(ends - 1)]
    [unresolved] = (flags == _UNRESOLVED).nonzero()
    starts, ends, masked_pool = starts.take(unresolved), ends.take(unresolved), chunk_pool.copy()
    _mask_words(masked_pool, starts, ends, _build_cue_filter())
    shape_ids, shape_pool = intern_spans(masked_pool, starts, ends)
    shape_flags = np.fromiter(map(_compute_flags, decode_pool(shape_pool)), np.uint16)
    flags.put(unresolved, shape_flags.take(shape_ids))
    return np.asarray(flags)


@kernel
def _mask_words(text: Array, starts: Array, ends: Array, cue_filter: Array) -> None:
    """Replace digits with 0 and the letters of unlisted words with Q or q, to leave few shapes."""
    for chunk in range(len(starts)):
        run_start = starts[chunk]
        for offset in range(run_start, ends[chunk] + 1):
            if _ZERO <= text[offset] <= _NINE:
                text[offset] = _ZERO
            if not _A <= text[offset] | _LOWERCASE_BIT <= _Z:
                length = offset - run_start
                if (
                    length
                    and not cue_filter[text[run_start] & 31, text[offset - 1] & 31, length & 15]
                ):
                    for letter in range(run_start, offset):
                        text[letter] = _UPPER_Q | text[letter] & _LOWERCASE_BIT
                run_start = offset + 1


def mark_passage_starts(
    chunk_pool: Array,
    chunk_ids: Array,
    starts: Array,
    ends: Array,
    gaps: Array,
    split_modes: Array,
    piece_ends: Array,
) -> Array:
    """Return whether each chunk starts a passage.

    `chunk_ids` indexes `chunk_pool`, and `starts` and `ends` are character offsets. Each piece of
    text has an item of `split_modes`, and its chunks end at its item of `piece_ends`.
    """
    chunk_counts = piece_ends.copy()
    chunk_counts[1:] -= piece_ends[:-1]
    is_start: Array = gaps >= _BOUNDARY_GAPS.take(split_modes).repeat(chunk_counts)
    if _SENTENCE_MODE in split_modes:
        [boundaries] = np.append(is_start, True).nonzero()
        pieces = piece_ends.searchsorted(boundaries[:-1], "right")
        has_sentences = split_modes.take(pieces) == _SENTENCE_MODE
        paragraphs = boundaries[:-1][has_sentences], boundaries[1:][has_sentences]
        flags = compute_pool_flags(chunk_pool, *find_spans(chunk_pool)).take(chunk_ids)
        _mark_sentence_starts(*paragraphs, flags, starts, ends, gaps, is_start)
    return is_start


@kernel
def _mark_sentence_starts(
    first_chunks: Array,
    end_chunks: Array,
    flags: Array,
    starts: Array,
    ends: Array,
    gaps: Array,
    is_start: Array,
) -> None:
    """Set `is_start` for the sentences of each paragraph, which is a range of chunks."""
    for paragraph in range(len(first_chunks)):
        sentence_start, paragraph_end = first_chunks[paragraph], end_chunks[paragraph]
        width, line_start, has_terminator = 0, 0, False
        for chunk in range(sentence_start, paragraph_end):
            if gaps[chunk]:
                line_start = starts[chunk]
            if ends[chunk] - line_start > width:
                width = ends[chunk] - line_start
            has_terminator |= flags[chunk] & (_WEAK_TERMINATOR | _ORDINAL) == _WEAK_TERMINATOR
        line_start = starts[sentence_start]
        for chunk in range(sentence_start + 1, paragraph_end):
            previous, current = flags[chunk - 1], flags[chunk]
            is_boundary = previous & _STRONG_TERMINATOR != 0
            if previous & _WEAK_TERMINATOR and not current & _LOWERCASE:
                # An ordinal number starts a line, or precedes a word such as "Oktober".
                is_boundary |= not (
                    previous & _ORDINAL and (gaps[chunk - 1] or current & _AFTER_ORDINAL)
                )
            elif previous & _ABBREVIATION and current & _SENTENCE_STARTER:
                is_boundary = True
            if gaps[chunk]:
                line_width, extended_width = ends[chunk - 1] - line_start, ends[chunk] - line_start
                in_range = (extended_width >= _MIN_WRAP_WIDTH) & (line_width <= _MAX_WRAP_WIDTH)
                is_full = (extended_width >= _FULL_LINE_FRACTION * width) & (
                    width <= _MAX_WRAP_WIDTH
                )
                is_wrap = previous & (_CONTINUATION | _ABBREVIATION) != 0
                is_wrap |= in_range & (is_full | (current & _LOWERCASE != 0))
                # The lines of a paragraph without any terminator are a list, not wrapped prose.
                is_boundary |= (not (is_wrap & has_terminator)) | (current & _BULLET != 0)
                line_start = starts[chunk]
            is_boundary |= ends[chunk] - starts[sentence_start] > MAX_SENTENCE_LENGTH
            if is_boundary or chunk - sentence_start >= MAX_SENTENCE_CHUNKS:
                is_start[chunk] = True
                sentence_start = chunk
