"""The hash keys under which a word is indexed, and under which its neighbors are looked up.

Delete keys hash the word's prefix with up to two letters deleted (Garbe's symmetric delete).
Phonetic keys hash its phonetic code with up to one symbol deleted.
The file format depends on both.
"""

from typing import Any

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import subkernel
from simindex.spelling.alphabet import (
    BOUNDARY_CLASS,
    CLASS_COUNT,
    LETTER_CLASSES,
    OTHER_CLASS,
    WORD,
    Record,
    fold_letter,
)

_LETTER_PREFIX_LENGTH = 7  # One byte each, so that they fit in 64 bits together with the salt.
_PHONETIC_PREFIX_LENGTH = 6  # Six consonants cover about ten letters.
# A shorter phonetic code with one symbol deleted matches thousands of words.
_MIN_PHONETIC_DELETE_LENGTH = 4
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # That of Vigna's xorshift64*.
_HASH_RADIX = 1_000_003  # A prime above nearly all code points, for polynomial hashes.
_BYTE_MODULUS = 251  # The largest prime below 256, which maps any alphabet evenly to bytes.
_LETTER_SALT, _PHONETIC_SALT = 0, 1

MAX_KEYS = (
    1 + _LETTER_PREFIX_LENGTH * (_LETTER_PREFIX_LENGTH + 1) // 2 + 1 + _PHONETIC_PREFIX_LENGTH
)
WORD_KEYS = np.dtype(
    [
        # In order: the prefix with no or one deletion; with two; the phonetic code with none; with
        # one. The index builder uses the last slot for the hash of the whole word.
        ("hashes", np.int64, MAX_KEYS + 1),
        ("one_edit_end", np.int64),
        ("two_edit_end", np.int64),
        ("key_count", np.int64),
        ("letter_set", np.int64),  # One bit for each folded letter, modulo 32.
        ("phonetic_hash", np.int64),
        ("phonetic_code", WORD),
    ]
)

_VOWEL, _I, _S, _T = map(LETTER_CLASSES.index, "aist")


def _build_phonetic_table() -> Array:
    """Return the phonetic symbol for each letter class and next class. All vowels map to "a"."""
    defaults = [LETTER_CLASSES.index(symbol) for symbol in "abkdafgaagklmnapkrstafasasa?^"]
    table = np.repeat(np.array(defaults, np.int8)[:, None], CLASS_COUNT, axis=1)
    digraphs = {"ce": "s", "ci": "s", "cy": "s", "ch": "s", "ph": "f", "gh": "a", "kn": "n"}
    for digraph, symbol in (digraphs | {"wr": "r"}).items():
        first_class, second_class = map(LETTER_CLASSES.index, digraph)
        table[first_class, second_class] = LETTER_CLASSES.index(symbol)
    return table


_PHONETIC_TABLE = _build_phonetic_table()


@subkernel
def _mix_bits(value: int) -> int:
    value *= _HASH_MULTIPLIER
    return (value ^ value >> 29) * _HASH_MULTIPLIER >> 24 & (1 << 38) - 1


@subkernel
def hash_word(word: Record) -> int:
    """Return the 38-bit hash of a whole `WORD`."""
    value: Any = np.int64(word.length)
    for position in range(word.length):
        value = value * _HASH_RADIX + word.letters[position]
    return _mix_bits(~value)


@subkernel
def _get_letter_class(word: Record, position: int) -> Any:
    return fold_letter(word.letters[position])[1] if position < word.length else BOUNDARY_CLASS


@subkernel
def _compute_phonetic_code(word: Record, code: Record) -> None:
    """Write a word's first sound and later consonants to `code`, merging those that sound alike."""
    length, previous_symbol = 0, -1
    current_class, next_class = _get_letter_class(word, 0), _get_letter_class(word, 1)
    for position in range(word.length):
        third_class = _get_letter_class(word, position + 2)
        symbol = _PHONETIC_TABLE[current_class, next_class]
        if current_class == OTHER_CLASS:
            symbol = word.letters[position]
        is_ti = (current_class == _T) & (next_class == _I)
        if is_ti and _PHONETIC_TABLE[third_class, BOUNDARY_CLASS] == _VOWEL:
            symbol = _S  # As in "nation".
        if length == 0 or (symbol != _VOWEL and symbol != previous_symbol):
            code.letters[length] = previous_symbol = symbol
            length += 1
        current_class, next_class = next_class, third_class
    code.length = length


@subkernel
def _delete_byte(packed: int, position: int) -> int:
    return packed & ((1 << 8 * position) - 1) | packed >> 8 * (position + 1) << 8 * position


@subkernel
def _append_keys(word: Record, length: int, max_deletions: int, salt: int, keys: Record) -> None:
    """Append the hashes of a word's first `length` symbols, with 0 to `max_deletions` deleted.

    The symbols are packed one per byte, so that a deletion takes only a few shifts.
    """
    hashes, start, packed = keys.hashes, keys.key_count, 0
    for position in range(length):
        packed |= (word.letters[position] % _BYTE_MODULUS + 1) << 8 * position
    hashes[start], end = packed, start + 1
    for position in range(length * (max_deletions > 0)):
        hashes[np.uint64(end)] = _delete_byte(packed, position)
        end += 1
    for position in range(length * (max_deletions > 1)):
        shortened = hashes[start + 1 + position]
        for earlier_position in range(position):
            hashes[np.uint64(end)] = _delete_byte(shortened, earlier_position)
            end += 1
    for key_index in range(start, end):
        hashes[np.uint64(key_index)] = _mix_bits(hashes[np.uint64(key_index)] + (salt << 56))
    keys.key_count = end


@subkernel
def compute_keys(word: Record, keys: Record) -> None:
    """Fill in the `WORD_KEYS` record `keys` for the `WORD` `word`."""
    code, letter_set, code_hash = keys.phonetic_code, 0, 0
    for position in range(word.length):
        letter_set |= 1 << (fold_letter(word.letters[position])[0] & 31)
    _compute_phonetic_code(word, code)
    for position in range(code.length):
        code_hash = code_hash * _HASH_RADIX + code.letters[position] + 1
    keys.letter_set, keys.phonetic_hash, keys.key_count = letter_set, _mix_bits(code_hash), 0

    prefix_length = min(word.length, _LETTER_PREFIX_LENGTH)
    _append_keys(word, prefix_length, 2, _LETTER_SALT, keys)
    keys.one_edit_end, keys.two_edit_end = prefix_length + 1, keys.key_count
    max_deletions = 1 if code.length >= _MIN_PHONETIC_DELETE_LENGTH else 0
    prefix_length = min(code.length, _PHONETIC_PREFIX_LENGTH)
    _append_keys(code, prefix_length, max_deletions, _PHONETIC_SALT, keys)
