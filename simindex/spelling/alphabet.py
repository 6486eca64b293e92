"""The words that spelling applies to, their layout in kernels, and the classes of their letters."""

import struct
import unicodedata
from codecs import utf_32_le_encode
from collections.abc import Sequence
from typing import Any

import numpy as np

from simindex.analysis.tokenizer import MAX_WORD_LENGTH, split_unspaced_word
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import subkernel
from simindex.runtime.patterns import define_unicode_pattern

# An item of a structured array. Kernels pass it by reference, as one pointer. It does not keep its
# array alive, so a kernel passes an array that it allocates, and the callee takes the item.
Record = Any

# A token of `MAX_WORD_LENGTH` characters may have been truncated, so it is never corrected.
MAX_LETTERS = MAX_WORD_LENGTH - 1
# `letters` holds code points, of which only the first `length` are defined.
WORD = np.dtype([("length", np.int32), ("letters", np.int32, MAX_LETTERS)])
_WORD_STRUCT = struct.Struct(f"<i{4 * MAX_LETTERS}s")

# Edit costs are indexed by letter class: "?" is any other letter, and "^" the word boundary.
LETTER_CLASSES = "abcdefghijklmnopqrstuvwxyz'?^"
CLASS_COUNT = len(LETTER_CLASSES)
OTHER_CLASS = LETTER_CLASSES.index("?")
BOUNDARY_CLASS = LETTER_CLASSES.index("^")

# Higher code points include no accented Latin, Greek or Cyrillic letters.
_FOLDING_TABLE_SIZE = 0x2000
_LATIN_EQUIVALENTS = dict(
    zip(
        "абвгдежзиклмнопрстуфхцчшщъыьэюяіє" + "αβγδεζηθικλμνξοπρστυφχω",
        "abvgdejziklmnoprstufhsssshyheuaie" + "avgdezitiklmnxoprstifho",
        strict=True,
    )
)
# What users type for a letter that their keyboard lacks. The second letter is optional.
_TRANSLITERATIONS = {
    **{"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "æ": "ae", "œ": "oe", "ø": "oe", "å": "aa"},
    **{"þ": "th", "ð": "d", "đ": "d", "ł": "l", "ı": "i", "ς": "σ"},
}
_ALPHABETIC_WORD = define_unicode_pattern(r"\p{L}[\p{L}\p{M}]*+(?:'\p{L}++)*+")


def is_spellable(word: str) -> bool:
    """Whether a normalized word is alphabetic, in a script with spaces, and fits in a `WORD`."""
    if len(word) > MAX_LETTERS:
        return False
    if word.isalpha():
        return word.isascii() or not split_unspaced_word(word)
    is_alphabetic = bool(_ALPHABETIC_WORD.fullmatch(word, concurrent=False))
    return is_alphabetic and not split_unspaced_word(word)


def pack_word(word: str) -> bytes:
    """Return the bytes of the `WORD` record for a spellable word."""
    return _WORD_STRUCT.pack(len(word), utf_32_le_encode(word)[0])


def encode_code_points(words: Sequence[str]) -> Array:
    """Concatenate spellable words as int32 code points, each terminated by a zero."""
    return np.frombuffer(bytearray(utf_32_le_encode("\0".join([*words, ""]))[0]), np.int32)


def _build_folding_table() -> Array:
    """Return the result of `fold_letter` for each code point, as the rows of an array."""
    table = np.zeros((_FOLDING_TABLE_SIZE, 3), np.int16)
    letters = map(chr, range(_FOLDING_TABLE_SIZE))
    table[:, 0] = [ord(unicodedata.normalize("NFD", letter)[0]) for letter in letters]
    for letter, spelling in _TRANSLITERATIONS.items():
        table[ord(letter), ::2] = list(map(ord, spelling.ljust(2, "\0")))
    classes = np.full(_FOLDING_TABLE_SIZE, OTHER_CLASS)
    classes[list(map(ord, LETTER_CLASSES[:OTHER_CLASS]))] = range(OTHER_CLASS)
    for letter, latin in _LATIN_EQUIVALENTS.items():
        classes[ord(letter)] = classes[ord(latin)]
    table[:, 1] = classes[table[:, 0]]
    return table


_FOLDING_TABLE = _build_folding_table()


@subkernel
def fold_letter(letter: Any) -> tuple[Any, Any, Any]:
    """Return a code point without diacritics, its class, and a second letter or 0, all int32."""
    if letter >= _FOLDING_TABLE_SIZE:
        return letter, np.int32(OTHER_CLASS), np.int32(0)
    row = np.uint64(letter)
    return (
        np.int32(_FOLDING_TABLE[row, 0]),
        np.int32(_FOLDING_TABLE[row, 1]),
        np.int32(_FOLDING_TABLE[row, 2]),
    )


@subkernel
def append_letters(source: Record, start: int, end: int, target: Record) -> None:
    """Append the letters `start:end` of the `WORD` `source` to the `WORD` `target`."""
    length = target.length
    for position in range(end - start):
        target.letters[length + position] = source.letters[start + position]
    target.length = length + end - start
