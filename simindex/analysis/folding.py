"""Character foldings: the spellings that a search treats as equal, and alphabetical order."""

import unicodedata
from collections.abc import Callable
from functools import cache

from simindex.analysis.languages import get_language
from simindex.runtime.patterns import define_pattern

_HAN_BLOCKS = range(0x3400, 0xA000)
_HAN = define_pattern("[\u3400-\u9fff]")
_KATAKANA_TO_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}
# Alef maksura and the Persian yeh and kaf: keyboards and national conventions differ in them.
_ARABIC_VARIANTS = str.maketrans("ىیک", "ييك")
# Letters that Unicode does not decompose into a base letter and a mark.
_SPECIAL_LETTERS = {
    "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "ß": "ss", "ð": "d", "þ": "th",
    "ħ": "h", "ŧ": "t", "ŋ": "n", "ə": "e", "ё": "е", "ς": "σ", "أ": "ا", "إ": "ا", "آ": "ا",
}  # fmt: skip
# The Latin and Greek blocks. In other scripts a mark is usually part of a distinct letter.
_ACCENTED_BLOCKS = range(0xC0, 0x250), range(0x386, 0x3CF), range(0x1E00, 0x2000)
_COMBINING_MARKS = dict.fromkeys(range(0x300, 0x370), "")
_PRIVATE_USE_START = 0x100000  # It sorts after every letter.


def fold_kana(text: str) -> str:
    """Return `text` with hiragana for katakana."""
    return text.translate(_KATAKANA_TO_HIRAGANA)


@cache
def _build_han_table() -> dict[int, str]:
    """Map each traditional character to its simplified form, without context."""
    from opencc import OpenCC

    characters, convert = list(map(chr, _HAN_BLOCKS)), OpenCC("tw2s").convert
    # A simplified character may have a variant itself, so one pass would not be idempotent.
    simplified = convert(convert("\n".join(characters))).split("\n")
    return {ord(old): new for old, new in zip(characters, simplified, strict=True) if old != new}


def fold_script_variants(text: str) -> str:
    """Return `text` in simplified Chinese, hiragana, and the Arabic forms of yeh and kaf."""
    if text.isascii():
        return text
    if _HAN.search(text):
        text = text.translate(_build_han_table())
    return fold_kana(text).translate(_ARABIC_VARIANTS)


@cache
def _build_accent_table() -> dict[int, str]:
    special_letters = str.maketrans(_SPECIAL_LETTERS)
    return (
        special_letters
        | {
            code: unicodedata.normalize("NFD", chr(code)).translate(
                _COMBINING_MARKS | special_letters
            )
            for block in _ACCENTED_BLOCKS
            for code in block
        }
        | _COMBINING_MARKS
    )


def strip_accents(text: str) -> str:
    """Return the lowercase `text` as it is typed without accents and special letters."""
    return text if text.isascii() else text.translate(_build_accent_table())


def list_folded_forms(word: str) -> list[str]:
    """Return the forms of `word` that a prefix may match after `fold_script_variants`."""
    folded = fold_script_variants(word)
    return list(dict.fromkeys([folded, strip_accents(folded)]))


@cache
def create_collation_key(language: str) -> Callable[[str], str]:
    """Return a function from a case-folded text to its key in the alphabet of `language`.

    An accented letter has the key of its base letter, unless the alphabet lists it separately.
    """
    table = dict(_build_accent_table())
    for letters in get_language(language).letter_order:
        for rank, letter in enumerate(letters[1:]):
            table[ord(letter)] = letters[0] + chr(_PRIVATE_USE_START + rank)
    return lambda text: unicodedata.normalize("NFC", text).translate(table)
