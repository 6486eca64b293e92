"""Word alignment: how well each word of one record is accounted for by the other record."""

import numpy as np

from simindex.analytics.matching.records import RecordArrays
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import subkernel

# Inexact alignment is quadratic, so it considers only this many words, of at most this length.
MAX_ALIGNED_WORDS = 48
MAX_ALIGNED_LENGTH = 48
# The similarity of an acronym, or of a word that is contained in another.
_STRONG = 0.8
# The similarity of an abbreviation ("corp" is strong, "co" and "mfg" are not) or an initial.
_WEAK = 0.6
_MIN_CONTAINED_LENGTH = 4
_MAX_SKIPPED_LENGTH = 3  # An acronym may omit words like "of" and "and".


@subkernel
def _is_digit(character: int) -> bool:
    return ord("0") <= character <= ord("9")


@subkernel
def has_digit(records: RecordArrays, word: int) -> bool:
    for position in range(records.word_offsets[word], records.word_offsets[word + 1]):
        if _is_digit(records.characters[position]):
            return True
    return False


@subkernel
def _have_same_digits(left: Array, right: Array) -> bool:
    j = 0
    for i in range(len(left) + 1):
        if i == len(left) or _is_digit(left[i]):
            while j < len(right) and not _is_digit(right[j]):
                j += 1
            if i < len(left) and (j == len(right) or left[i] != right[j]):
                return False
            j += i < len(left)
    return j == len(right)


@subkernel
def _count_edits(short: Array, long: Array, max_edits: int, table: Array) -> int:
    """Return the optimal string alignment distance, or more than `max_edits` if it exceeds that."""
    for j in range(len(long) + 1):
        table[0, j] = j
    for i in range(1, len(short) + 1):
        table[i, 0] = row_minimum = i
        for j in range(1, len(long) + 1):
            edits = table[i - 1, j - 1] + (short[i - 1] != long[j - 1])
            edits = min(edits, min(table[i - 1, j], table[i, j - 1]) + 1)
            if i > 1 and j > 1 and short[i - 1] == long[j - 2] and short[i - 2] == long[j - 1]:
                edits = min(edits, table[i - 2, j - 2] + 1)
            table[i, j], row_minimum = edits, min(row_minimum, edits)
        if row_minimum > max_edits:
            return row_minimum
    return table[len(short), len(long)]  # type: ignore[no-any-return]


@subkernel
def _compare_words(short: Array, long: Array, table: Array) -> float:
    """Return the similarity of two different words: as a typo, a prefix or an abbreviation."""
    if len(long) > MAX_ALIGNED_LENGTH:
        return 0.0
    similarity, max_edits = 0.0, 2 * len(long) // 5
    if short[0] == long[0]:
        prefix_length = matched_count = 0
        for j in range(len(long)):
            if matched_count < len(short) and long[j] == short[matched_count]:
                prefix_length += j == matched_count
                matched_count += 1
        if matched_count == len(short):
            is_strong = prefix_length == len(short) and len(short) >= _MIN_CONTAINED_LENGTH
            similarity = _STRONG if is_strong else _WEAK
    if len(long) - len(short) <= max_edits:
        edits = _count_edits(short, long, max_edits, table)
        if edits <= max_edits:
            similarity = max(similarity, 1 - edits / len(long))
    # Numbers and model numbers are identifiers, so one other digit makes another word.
    return similarity if similarity and _have_same_digits(short, long) else 0.0


@subkernel
def _get_word(records: RecordArrays, word: int) -> Array:
    return records.characters[records.word_offsets[word] : records.word_offsets[word + 1]]


@subkernel
def _raise_similarities(similarities: Array, start: int, end: int, value: float) -> None:
    for index in range(start, end):
        similarities[index] = max(similarities[index], value)


@subkernel
def _align_with_run(
    word: Array, other: RecordArrays, first_word: int, word_count: int, similarities: Array
) -> float:
    """Match `word` with consecutive words of `other`: as their concatenation, part or acronym.

    Returns its similarity, and raises the `similarities` of the words that it covers.
    """
    offsets, characters, best = other.word_offsets, other.characters, 0.0
    end_offset = offsets[first_word + word_count]
    for index in range(word_count):
        word_start, word_end = offsets[first_word + index], offsets[first_word + index + 1]
        for start in range(word_start, min(word_end, end_offset - len(word) + 1)):
            length = 0
            while length < len(word) and characters[start + length] == word[length]:
                length += 1
            if length < len(word):
                continue
            end, end_index = start + length, index + 1
            while offsets[first_word + end_index] < end:
                end_index += 1
            ends_word = offsets[first_word + end_index] == end
            if start == word_start and ends_word:
                best = 1.0
                _raise_similarities(similarities, index, end_index, 1.0)
            elif length >= _MIN_CONTAINED_LENGTH and not (
                (start > word_start and _is_digit(word[0]) and _is_digit(characters[start - 1]))
                or (not ends_word and _is_digit(word[length - 1]) and _is_digit(characters[end]))
            ):
                best = max(best, _STRONG)
        if len(word) > 1 and characters[word_start] == word[0] and not _is_digit(word[0]):
            length, end_index = 1, index + 1
            while length < len(word) and end_index < word_count:
                start, end = offsets[first_word + end_index], offsets[first_word + end_index + 1]
                if characters[start] == word[length]:
                    length += 1
                elif end - start > _MAX_SKIPPED_LENGTH:
                    break
                end_index += 1
            if length == len(word):
                best = max(best, _STRONG)
                _raise_similarities(similarities, index, end_index, _STRONG)
    return best


@subkernel
def align_words(
    left: RecordArrays,
    left_record: int,
    right: RecordArrays,
    right_record: int,
    left_similarities: Array,
    right_similarities: Array,
    table: Array,
) -> None:
    """Raise the similarity of each word from 0, where 1 marks those with an exact match."""
    left_first, right_first = left.record_offsets[left_record], right.record_offsets[right_record]
    left_count = min(left.record_offsets[left_record + 1] - left_first, MAX_ALIGNED_WORDS)
    right_count = min(right.record_offsets[right_record + 1] - right_first, MAX_ALIGNED_WORDS)
    for j in range(right_count):
        if right_similarities[j] < 1:
            word = _get_word(right, right_first + j)
            similarity = _align_with_run(word, left, left_first, left_count, left_similarities)
            _raise_similarities(right_similarities, j, j + 1, similarity)
    for i in range(left_count):
        if left_similarities[i] < 1:
            word = _get_word(left, left_first + i)
            similarity = _align_with_run(word, right, right_first, right_count, right_similarities)
            _raise_similarities(left_similarities, i, i + 1, similarity)
    for i in range(left_count):
        for j in range(right_count if left_similarities[i] < 1 else 0):
            if right_similarities[j] < 1:
                short, long = _get_word(left, left_first + i), _get_word(right, right_first + j)
                if len(short) > len(long):
                    short, long = long, short
                similarity = _compare_words(short, long, table)
                _raise_similarities(left_similarities, i, i + 1, similarity)
                _raise_similarities(right_similarities, j, j + 1, similarity)


def create_edit_table() -> Array:
    return np.empty((MAX_ALIGNED_LENGTH + 1, MAX_ALIGNED_LENGTH + 1), np.int64)
