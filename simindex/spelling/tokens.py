"""Conversion of running text to the decoder's token array.

Text is split at whitespace into chunks, and each chunk gives one or more tokens. A chunk without a
correctable word gives one token with an empty word.
"""

import struct
from codecs import utf_32_le_encode
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from simindex.analysis.tokenizer import normalize
from simindex.runtime.arrays import Array
from simindex.runtime.patterns import define_pattern, define_unicode_pattern
from simindex.spelling.alphabet import MAX_LETTERS, WORD, is_spellable

TOKEN = np.dtype([("flags", np.int32), ("word", WORD)])
# Reads a token as a tuple of its flags and its word. `_TOKEN_STRUCT` pads the letters with zeros.
_TOKEN_VIEW = np.dtype(
    {"names": ["flags", "word"], "formats": [np.int32, f"U{MAX_LETTERS}"], "offsets": [0, 8]}
)
_TOKEN_STRUCT = struct.Struct(f"<ii{4 * MAX_LETTERS}s")

# Flags for the token's position in its chunk, and for a chunk that ends a sentence.
FIRST_IN_CHUNK, AT_CHUNK_START, AT_CHUNK_END, ENDS_SENTENCE = 1, 2, 4, 8
# Flags for how it is written. `UPPERCASE` words are also `CAPITALIZED`.
CAPITALIZED, UPPERCASE, MIXED_CASE, HYPHENATED = 16, 32, 64, 128
# Flags that forbid replacing the word, and joining it with a neighbor.
NO_CORRECTION, NO_JOIN = 256, 512
_WHOLE_CHUNK = FIRST_IN_CHUNK | AT_CHUNK_START | AT_CHUNK_END

# A fenced block extends to the matching fence or to the end of the text. More than three tildes are
# a heading's underline.
FENCED_CODE_PATTERN = (
    r"(?:(?<![^\n])\ufeff?[ \t]*+(?P<tildes>~~~)(?!~)|(?<!`)(?P<fence>`{3,}+))"
    r"(?s:.*?)(?:\n[ \t]*+(?P=tildes)|(?P=fence)|(?P<unclosed>\Z))"
)
INLINE_CODE_PATTERN = r"(?<!`)(?P<backticks>`++)[^`\n]*+(?P=backticks)"
_FENCED_CODE = define_pattern(FENCED_CODE_PATTERN)
_CHUNK = define_pattern(
    rf"(?:[^\s`]*+(?=`))?(?:{FENCED_CODE_PATTERN}|{INLINE_CODE_PATTERN})[^\s`]*|\S+"
)

_OPENING = r"""[(\["'“‘„‚«»‹›¿¡*]*+"""
_CLOSING = r"""(?:['’][sS])?[)\]"'”’“‘«»‹›.,;:!?…*،؛؟।]*+"""
_ELISION = r"(?:\p{L}{1,2}['’](?=\p{L}{3}))?"
_LETTERS = r"\p{L}[\p{L}\p{M}]*+(?:['’](?i:t|re|ve|ll|d|m)\b)?"
# Letters next to anything but prose punctuation are part of an identifier, a path or a URL.
_PROSE_CHUNK = define_unicode_pattern(
    rf"{_OPENING}{_ELISION}({_LETTERS})(?:[-–—]({_LETTERS}))*+{_CLOSING}"
)
_PUNCTUATED_CHUNK = define_unicode_pattern(rf"{_OPENING}(.+?){_CLOSING}")

_MIN_CORRECTABLE_LENGTH = 3  # Shorter words have too many neighbors to choose from.
_MAX_CHUNK_LENGTH = 200  # A longer chunk is a URL or data, not prose.
_MAX_CACHED_CHUNKS = 1 << 15  # Covers most running text, in about 10 MB.


class WordSpan(NamedTuple):
    """The normalized `word` that is typed at `start:end` of a chunk."""

    start: int
    end: int
    word: str


def split_chunks(text: str) -> list[str]:
    """Split `text` at whitespace. Inline or fenced code is one chunk, including its whitespace."""
    if "`" in text or "~~~" in text:
        return [match[0] for match in _CHUNK.finditer(text)]
    return text.split()


def has_unclosed_fence(text: str) -> bool:
    """Whether `text` ends inside a fenced code block."""
    return any(match["unclosed"] is not None for match in _FENCED_CODE.finditer(text))


def unpack_tokens(tokens: Array) -> list[tuple[int, str]]:
    """Return the flags and the word of each `TOKEN`."""
    rows: list[tuple[int, str]] = tokens.view(_TOKEN_VIEW).tolist()
    return rows


class ChunkTokenizer(dict[str, bytes]):
    """Tokenizes chunks under the user's rules. As a dict, it caches each chunk's `TOKEN` records.

    `rules` maps a normalized word to its replacement, or to None if it is protected. Threads may
    share an instance: values are immutable, and a race only computes one twice.
    """

    def __init__(self, rules: Mapping[str, str | None]) -> None:
        self.rules = rules
        self.has_replacements = any(rules.values())

    def tokenize(self, chunks: Iterable[str]) -> Array:
        """Return a new array with the `TOKEN` records of all `chunks`."""
        return np.frombuffer(bytearray().join(map(self.__getitem__, chunks)), TOKEN)

    def __missing__(self, chunk: str) -> bytes:
        if (
            chunk.isalpha()
            and chunk.isascii()
            and _MIN_CORRECTABLE_LENGTH <= len(chunk) <= MAX_LETTERS
            and (word := chunk.lower()) not in self.rules
            and chunk[1:] == word[1:]
        ):
            records = _pack_token(_WHOLE_CHUNK | CAPITALIZED * (chunk != word), word)
        else:
            records = _pack_tokens(chunk, self.find_words(chunk))
        if len(self) >= _MAX_CACHED_CHUNKS:
            self.clear()
        if len(chunk) <= _MAX_CHUNK_LENGTH:
            self[chunk] = records
        return records

    def find_words(self, chunk: str) -> list[WordSpan]:
        """Return the spellable words of `chunk` that no rule applies to, one for each token."""
        if len(chunk) > _MAX_CHUNK_LENGTH or self.find_rule_match(chunk):
            return []
        spans = _find_prose_words(chunk)
        return [span for span in spans if span.word not in self.rules] if self.rules else spans

    def find_rule_match(self, chunk: str) -> WordSpan | None:
        """Return the whole chunk, or the part inside its punctuation, if a rule applies to that."""
        if not self.rules or len(chunk) > _MAX_CHUNK_LENGTH:
            return None
        match = _PUNCTUATED_CHUNK.fullmatch(chunk)
        for start, end in [(0, len(chunk)), *([match.span(1)] if match else [])]:
            if (word := normalize(chunk[start:end])) in self.rules:
                return WordSpan(start, end, word)
        return None


def _find_prose_words(chunk: str) -> list[WordSpan]:
    """Return the spellable words of `chunk`. An identifier, a URL or a path has none."""
    if chunk.isascii() and chunk.isalpha() and len(chunk) <= MAX_LETTERS:
        return [WordSpan(0, len(chunk), chunk.lower())]
    match = _PROSE_CHUNK.fullmatch(chunk, concurrent=False)
    if not match:
        return []
    return [
        WordSpan(start, end, word)
        for start, end in match.spans(1) + match.spans(2)
        if is_spellable(word := normalize(chunk[start:end]))
    ]


def _pack_tokens(chunk: str, spans: list[WordSpan]) -> bytes:
    """Return the `TOKEN` records for the words `spans` of `chunk`."""
    chunk_flags = ENDS_SENTENCE * (chunk[-1] in ".!?:")
    if not spans:
        flags = FIRST_IN_CHUNK | NO_CORRECTION | NO_JOIN | UPPERCASE * chunk.isupper()
        return _pack_token(chunk_flags | flags, "")
    chunk_flags |= HYPHENATED * ("-" in chunk) | NO_JOIN * (len(spans) > 1)
    records = b""
    for start, end, word in spans:
        typed = chunk[start:end]
        flags = chunk_flags | FIRST_IN_CHUNK * (not records) | NO_JOIN * ("'" in word)
        flags |= AT_CHUNK_START * (start == 0) | AT_CHUNK_END * (end == len(chunk))
        if not typed.islower():
            is_camel_case = not typed.isupper() and typed[1:] != typed[1:].lower()
            flags |= CAPITALIZED * typed[0].isupper() | UPPERCASE * typed.isupper()
            flags |= (MIXED_CASE | NO_JOIN) * is_camel_case
        flags |= NO_CORRECTION * (len(word) - word.count("'") < _MIN_CORRECTABLE_LENGTH)
        records += _pack_token(flags, word)
    return records


def _pack_token(flags: int, word: str) -> bytes:
    return _TOKEN_STRUCT.pack(flags, len(word), utf_32_le_encode(word)[0])
