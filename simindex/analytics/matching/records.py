"""Records as flat arrays of words and character trigrams.

Names and codes are compared without stemming or stop words, so this tokenization is independent
of the index's: a word is a run of letters and digits, without case and accents.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from simindex.runtime.arrays import Array, find_run_starts
from simindex.runtime.kernels import kernel, subkernel
from simindex.runtime.pinned import (
    Int32Array,
    Int64Array,
    Pinned,
    UInt32Array,
    make_loader,
)

# Character classes. An ideograph is a word by itself, and an accent is dropped.
_SEPARATOR, _ALPHANUMERIC, _IDEOGRAPH, _ACCENT = range(4)
MIN_IDEOGRAPH = 0x2E80
_COMBINING_ACCENTS = range(0x300, 0x370)
# Unicode has no decomposition for these.
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
_WORD_BOUNDARY = ord(" ")
_HASH_MULTIPLIER = -0x61C8864680B583EB  # 2^64 divided by the golden ratio, as an int64
_KEY_BITS = 32


class RecordArrays(NamedTuple):
    """A *term* is a word or a trigram. Its id is the position of its hash in `term_keys`."""

    characters: UInt32Array  # the code points of all words, without separators
    word_offsets: Int64Array  # (words + 1,) into `characters`
    record_offsets: Int64Array  # (records + 1,) into the words
    word_terms: Int32Array  # (words,)
    trigram_offsets: Int64Array  # (records + 1,) into `trigram_terms`
    trigram_terms: Int32Array  # distinct within each record
    term_keys: UInt32Array  # ascending


load_records = make_loader(RecordArrays)


class RecordSet:
    """Tokenized texts. `hashes` is equal for records with the same words."""

    def __init__(self, texts: Sequence[str]) -> None:
        characters, word_offsets, record_offsets = _split_words(texts)
        self.max_word_count = int(np.diff(record_offsets).max(initial=0))
        word_count = len(word_offsets) - 1
        self.hashes = np.empty(len(texts), np.int64)
        # A character starts one trigram, and a word adds at most two that span its boundary.
        keys = np.empty(len(characters) + 3 * word_count + len(texts), np.uint32)
        trigram_offsets = np.empty(len(texts) + 1, np.int64)
        _hash_terms(characters, word_offsets, record_offsets, keys, trigram_offsets, self.hashes)
        keys = keys[: trigram_offsets[-1]]
        term_keys = np.sort(keys)
        self.term_keys = term_keys = term_keys[find_run_starts(term_keys)]
        self._directory = np.empty((1 << len(term_keys).bit_length()) + 1, np.int32)
        _fill_directory(term_keys, self._directory)
        terms = self.find_terms(keys)
        _remove_repeated_terms(terms, trigram_offsets, np.zeros(len(term_keys), np.int32))
        self.arrays = RecordArrays(
            characters,
            word_offsets,
            record_offsets,
            terms[:word_count],
            trigram_offsets,
            terms[: trigram_offsets[-1]],
            term_keys,
        )
        self.pinned = Pinned(self.arrays)

    def __len__(self) -> int:
        return len(self.hashes)

    def find_terms(self, keys: Array) -> Array:
        """Return the term id of each of `keys`, or -1 if no record has it."""
        terms = np.empty(len(keys), np.int32)
        _find_terms(self.term_keys, self._directory, keys, terms)
        return terms


def _split_words(texts: Sequence[str]) -> tuple[Array, Array, Array]:
    """Return the characters, word offsets and record offsets of `texts`."""
    normalized = [text.lower() if text.isascii() else _normalize_text(text) for text in texts]
    lengths = np.fromiter(map(len, normalized), np.int64, len(texts))
    joined = "".join(normalized)
    code_points = np.frombuffer(bytearray(joined.encode("utf-32-le", "surrogatepass")), np.uint32)
    classes = _get_ascii_classes()
    if not joined.isascii():
        distinct = np.unique(code_points[code_points > 127]).tolist()
        classes = np.concatenate([classes, np.zeros(distinct[-1] - 127, np.uint8)])
        classes[distinct] = list(map(_classify_character, distinct))
    word_offsets = np.empty(len(code_points) + 1, np.int64)
    record_offsets = np.empty(len(texts) + 1, np.int64)
    _mark_words(code_points, lengths, classes, word_offsets, record_offsets)
    word_offsets = word_offsets[: record_offsets[-1] + 1].copy()
    return code_points[: word_offsets[-1]], word_offsets, record_offsets


def _normalize_text(text: str) -> str:
    text = unicodedata.normalize("NFKD", text).casefold()
    for letter, replacement in _PLAIN_LETTERS.items():
        text = text.replace(letter, replacement)
    return text


@cache
def _get_ascii_classes() -> Array:
    return np.array(list(map(_classify_character, range(128))), np.uint8)


@cache
def _classify_character(code_point: int) -> int:
    if code_point in _COMBINING_ACCENTS:
        return _ACCENT
    character = chr(code_point)
    if unicodedata.category(character)[0] not in "LMN":
        return _SEPARATOR
    return _IDEOGRAPH if unicodedata.name(character, "").startswith("CJK") else _ALPHANUMERIC


@kernel
def _mark_words(
    code_points: Array, lengths: Array, classes: Array, word_offsets: Array, record_offsets: Array
) -> None:
    """Move the characters of all words to the start of `code_points`, and fill the offsets."""
    read_offset = write_offset = word_count = 0
    for record in range(len(lengths)):
        record_offsets[record], previous_class = word_count, _SEPARATOR
        for position in range(read_offset, read_offset + lengths[record]):
            character_class = classes[code_points[position]]
            if character_class == _ACCENT:
                continue
            if character_class != _SEPARATOR:
                if character_class == _IDEOGRAPH or previous_class != _ALPHANUMERIC:
                    word_offsets[word_count] = write_offset
                    word_count += 1
                code_points[write_offset] = code_points[position]
                write_offset += 1
            previous_class = character_class
        read_offset += lengths[record]
    record_offsets[len(lengths)], word_offsets[word_count] = word_count, write_offset


@subkernel
def _mix_hash(state: int, value: int) -> int:
    state = (state ^ value) * _HASH_MULTIPLIER
    return state ^ (state >> 29)


@subkernel
def _hash_trigram(first: int, second: int, third: int) -> int:
    packed = np.int64(first) << 42 | np.int64(second) << 21 | np.int64(third)
    return _mix_hash(_mix_hash(0, packed), 0) >> _KEY_BITS  # type: ignore[arg-type]


@kernel
def _hash_terms(
    characters: Array,
    word_offsets: Array,
    record_offsets: Array,
    keys: Array,
    trigram_offsets: Array,
    record_hashes: Array,
) -> None:
    """Fill `keys` with the hash of each word, followed by those of each record's trigrams."""
    count = len(word_offsets) - 1
    for record in range(len(record_hashes)):
        first_word, end_word = record_offsets[record], record_offsets[record + 1]
        trigram_offsets[record], record_hash = count, 0
        for word in range(first_word, end_word):
            start, end, word_hash = word_offsets[word], word_offsets[word + 1], 1
            for i in range(start, end):
                word_hash = _mix_hash(word_hash, np.int64(characters[i]))  # type: ignore[arg-type]
                left = characters[i - 1] if i > start else _WORD_BOUNDARY
                right = characters[i + 1] if i + 1 < end else _WORD_BOUNDARY
                keys[count] = _hash_trigram(left, np.int64(characters[i]), right)  # type: ignore[arg-type]
                count += 1
                # Trigrams across a boundary relate "wal mart" to "walmart".
                if (i == start or i + 1 == end) and (
                    word_offsets[first_word] < i < word_offsets[end_word] - 1
                ):
                    keys[count] = _hash_trigram(characters[i - 1], characters[i], characters[i + 1])
                    count += 1
            keys[word] = _mix_hash(word_hash, 0) >> _KEY_BITS
            record_hash = _mix_hash(record_hash, word_hash)
        if end_word - first_word >= 3:  # The initials make an acronym a candidate.
            keys[count] = _hash_trigram(
                characters[word_offsets[first_word]],
                characters[word_offsets[first_word + 1]],
                characters[word_offsets[first_word + 2]],
            )
            count += 1
        record_hashes[record] = record_hash
    trigram_offsets[len(record_hashes)] = count


@subkernel
def _get_bucket(key: int, directory: Array) -> int:
    return np.int64(key) * (len(directory) - 1) >> _KEY_BITS  # type: ignore[return-value]


@kernel
def _fill_directory(term_keys: Array, directory: Array) -> None:
    """The keys are uniformly distributed, so their high bits select about one of them."""
    term = 0
    for bucket in range(len(directory)):
        while term < len(term_keys) and _get_bucket(term_keys[term], directory) < bucket:
            term += 1
        directory[bucket] = term


@kernel
def _find_terms(term_keys: Array, directory: Array, keys: Array, terms: Array) -> None:
    for i in range(len(keys)):
        bucket, terms[i] = _get_bucket(keys[i], directory), -1
        for term in range(directory[bucket], directory[bucket + 1]):
            if term_keys[term] == keys[i]:
                terms[i] = term


@kernel
def _remove_repeated_terms(terms: Array, offsets: Array, last_records: Array) -> None:
    """Compact `terms` in place, so that each run of `offsets` holds a term at most once."""
    start = write_offset = offsets[0]
    for record in range(1, len(offsets)):
        for position in range(start, offsets[record]):
            if last_records[terms[position]] != record:
                last_records[terms[position]] = record
                terms[write_offset] = terms[position]
                write_offset += 1
        start, offsets[record] = offsets[record], write_offset
