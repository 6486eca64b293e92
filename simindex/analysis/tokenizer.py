"""The tokenizer for indexing, querying and highlighting. No token spans whitespace.

A text has a sequence of tokens, which phrases and word vectors use. It also has extra tokens:
spelling variants without a position, which keyword search matches too.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, filterfalse, groupby, pairwise

from simindex.runtime.patterns import define_pattern, define_unicode_pattern

# Stored in each index. Any change to the tokens of a text or their terms requires a new version.
VERSION = 3

# Longer runs (hashes, encoded blobs) are truncated, which bounds the size of all tables.
MAX_WORD_LENGTH = 64

# A normalized word with its start and end offset in the original text.
Token = tuple[str, int, int]

# A chunk is a run between ASCII whitespace or control characters other than ESC.
_CHUNK = define_pattern(r"[^\0-\x1a\x1c- ]+")
# At either end of a chunk, these never change its tokens.
PUNCTUATION = "!\"$%&'()*,-./:;<=>?@[]_`{|}~"

_UNSPACED_LETTER = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]&&\p{L}]"
)
# Fast paths: no script without spaces precedes Thai in Unicode, and Han has no combining marks.
_THAI_OR_ABOVE, _HAN_RUN = define_pattern(r"[^\0-\u0dff]"), define_pattern(r"[\u4e00-\u9fff]+")
_UNSPACED_CHARACTER = define_unicode_pattern(rf"(?V1){_UNSPACED_LETTER}\p{{M}}*+")
# A flag or a pictograph. Symbols such as ©, arrows, bullets and skin tones are not tokens.
_EMOJI = (
    r"[\U0001f1e6-\U0001f1ff]{2}"
    r"|[\p{Emoji}--[\x00-\u22ff\u25a0-\u25ff\U0001f1e6-\U0001f1ff\U0001f3fb-\U0001f3ff]]"
)
# 1,000 and 1'000, and India's 1,00,000.
_THOUSANDS = r"[1-9](?<!\d[.,'].)\d{0,2}+(?:,\d\d(?=,))*+(?:[,']\d{3})++(?![,']?\d)"
_THOUSANDS_APOSTROPHE = define_pattern(r"'(?=\d)")


def _build_word_pattern(
    first_character: str, next_character: str, letter: str, alternatives: str = ""
) -> str:
    run = rf"(?:{_THOUSANDS}|{first_character}){next_character}*+"
    separator = r"(?:_++|(?<=\d)-|-(?=\d)|(?<=\d)\.(?=\d)|'(?=(?:t|re|ve|ll|d|m)\b))"
    suffix = rf"(?:(?<={letter})(?:\+\+|\#)(?!{letter}|[+\#]))?"
    return rf"({run}(?:{separator}{run})*+{suffix}{alternatives})(?:'s\b)?"


_WORD = define_unicode_pattern(
    "(?V1)"
    + _build_word_pattern(
        # Listing a-z first avoids the script lookup for the most frequent letters.
        rf"[a-z[[\p{{L}}\p{{N}}]--{_UNSPACED_LETTER}]]",
        rf"[a-z[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED_LETTER}]]",
        r"\p{L}",
        rf"|(?:{_UNSPACED_LETTER}\p{{M}}*+)++|{_EMOJI}",
    ),
)
# The same pattern for ASCII text, several times faster.
_ASCII_WORD = define_pattern(_build_word_pattern("[a-z0-9]", "[a-z0-9]", "[a-z]"), re.ASCII)

# Terminal escape sequences, including their escaped forms in logs.
_ESCAPE_SEQUENCE_PATTERN = (
    r"(?:\x1b|\\(?:e|033|x1[bB]|u001[bB])|\^\[|#033)(?:\[[0-9;:?]{0,40}+[A-Za-z]|\(B)"
)
_ESCAPE_SEQUENCE = define_pattern(_ESCAPE_SEQUENCE_PATTERN)
# Invisible characters, and marks that most writers omit: Arabic and Hebrew vowels, Russian stress.
_INVISIBLE = (
    r"\xad\u061c\u200c-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\ufe00-\ufe0f"
    r"\u0640\u064b-\u0652\u0670\u05b0-\u05bc\u05c1\u05c2\u05c7"
)
_IGNORED = define_unicode_pattern(
    rf"[{_INVISIBLE}]|\u0307(?<=i\u0307+)|\u0301(?<=\p{{Cyrillic}}\u0301+)"
)
# Normalizing a run of marks takes quadratic time. No language needs over 30 (Unicode's UAX 15).
_MAX_COMBINING_MARKS = 30
_MARK = rf"[\p{{M}}\uff9e\uff9f{_INVISIBLE}]"
_EXCESS_MARKS = define_unicode_pattern(rf"({_MARK}{{{_MAX_COMBINING_MARKS}}}){_MARK}++")
# NFKC would turn 10⁶ into 106.
_SUPERSCRIPT = "[⁰¹²³⁴-⁹]"
_EXPONENT = define_pattern(rf"{_SUPERSCRIPT}(?<=[0-9].)")
# A unit of normalization: an escape sequence, or a character with its marks or Hangul jamo.
_CLUSTER = define_unicode_pattern(
    rf"(?s){_ESCAPE_SEQUENCE_PATTERN}|[0-9]{_SUPERSCRIPT}|.(?:{_MARK}|[\u1160-\u11ff])*+"
)
# NFKC would expand these to letters or digits, which would become part of the previous word.
_COMPATIBILITY_SYMBOLS = define_pattern(r"[™℠№¼-¾⅐-⅞]")
_THOUSANDS_SPACE = define_pattern(r"[\xa0\u2009\u202f](?<=\d.)(?=\d{3})")
_ASCII_PUNCTUATION = {"’": "'", "ʼ": "'", "‐": "-", "٫": ".", "٬": ","}
_PUNCTUATION_OR_DIGIT_VARIANT = define_pattern(rf"[{''.join(_ASCII_PUNCTUATION)}]|[^\D0-9]")
# Most text needs only lowercasing: Latin-1, Cyrillic, Han, punctuation.
_ONLY_NEEDS_LOWERCASE = define_pattern(r"[\0-\x7f«»À-ÿЀ-џ–—‘“”„、。《-』\u4e00-\u9fff]*+")


def _replace_variant(variant: re.Match[str]) -> str:
    return _ASCII_PUNCTUATION.get(variant[0]) or str(int(variant[0]))


def normalize_thousands_separators(text: str) -> str:
    """Replace narrow spaces between digit groups, the only whitespace in a token, with commas."""
    return text if text.isascii() else _THOUSANDS_SPACE.sub(",", text)


def normalize(text: str) -> str:
    """Return the stored form of `text`: NFKC, lowercase, with ASCII digits and apostrophes."""
    if text.isascii():
        return text.lower()
    # NFKC is slow, and Chinese mostly needs it for this comma alone.
    if _ONLY_NEEDS_LOWERCASE.fullmatch(text := text.replace("，", ",")):
        return text.lower()
    if len(text) > _MAX_COMBINING_MARKS:
        text = _EXCESS_MARKS.sub(r"\1", text, concurrent=False)
    if not unicodedata.is_normalized("NFKC", text):
        text = normalize_thousands_separators(_COMPATIBILITY_SYMBOLS.sub(" ", text))
        text = unicodedata.normalize("NFKC", _EXPONENT.sub(r"^\g<0>", text.replace("´", "'")))
    text = _IGNORED.sub("", text.lower(), concurrent=False)
    text = _PUNCTUATION_OR_DIGIT_VARIANT.sub(_replace_variant, text)
    # Lowercasing or removing a mark can leave a letter next to an accent that it composes with.
    return unicodedata.normalize("NFC", text)


def _strip_escape_sequences(text: str) -> str:
    """A color change may occur inside a word, but a cursor movement separates words."""
    if "[" not in text and "(B" not in text:
        return text
    return _ESCAPE_SEQUENCE.sub(lambda match: "" if match[0][-1] in "mKB" else " ", text)


def split_unspaced_word(word: str) -> list[str]:
    """Return the characters of a word in a script without spaces, or else an empty list."""
    if word.isascii() or not _THAI_OR_ABOVE.search(word):
        return []
    if _HAN_RUN.fullmatch(word):
        return list(word)
    # By default regex releases the GIL for each match, which costs more than the match.
    return list(_UNSPACED_CHARACTER.findall(word, concurrent=False))


def has_unspaced_letter(text: str) -> bool:
    """Return whether `text` has a letter of a script without spaces."""
    if text.isascii() or not _THAI_OR_ABOVE.search(text):
        return False
    return _UNSPACED_CHARACTER.search(text, concurrent=False) is not None


def _canonicalize_word(word: str) -> str:
    word = word.replace(",", "")
    if "'" in word:
        word = _THOUSANDS_APOSTROPHE.sub("", word)
    return word if len(word) <= MAX_WORD_LENGTH else word[:MAX_WORD_LENGTH].rstrip("-_.'+")


def tokenize(text: str) -> list[str]:
    """Return the normalized tokens of `text`, in order.

    Codes such as `XR-200`, `v2.10`, `snake_case` and `C++` stay whole, `1,000` is `1000`, and a
    possessive 's is dropped. An emoji is a token. A run in a script without spaces gives
    overlapping character bigrams.
    """
    normalized = normalize(_strip_escape_sequences(text))
    # Most chunks are one alphanumeric word.
    if normalized.isalnum() and (normalized.isascii() or not _THAI_OR_ABOVE.search(normalized)):
        return [normalized[:MAX_WORD_LENGTH]]
    if normalized.isascii():
        # Most queries are only alphabetic words, which need no regular expression.
        if (
            len(normalized) <= MAX_WORD_LENGTH
            and (stripped := normalized.rstrip("?.")).replace(" ", "").isalpha()
        ):
            return stripped.split()
        return [
            word if word.isalpha() and len(word) <= MAX_WORD_LENGTH else _canonicalize_word(word)
            for word in _ASCII_WORD.findall(normalized)
        ]
    words: list[str] = []
    for word in _WORD.findall(normalized, concurrent=False):
        characters = split_unspaced_word(word)
        if len(characters) > 2:
            words.extend(map(str.__add__, characters, characters[1:]))
        else:
            words.append(_canonicalize_word(word))
    return words


def _tokenize_normalized(normalized: str) -> list[Token]:
    if normalized.isascii():
        return [
            (_canonicalize_word(match[1]), *match.span(1))
            for match in _ASCII_WORD.finditer(normalized)
        ]
    tokens: list[Token] = []
    for match in _WORD.finditer(normalized, concurrent=False):
        characters = split_unspaced_word(match[1])
        if len(characters) > 2:
            offsets = list(accumulate(map(len, characters), initial=match.start()))
            bigrams = map(str.__add__, characters, characters[1:])
            tokens.extend(zip(bigrams, offsets, offsets[2:], strict=False))
        else:
            tokens.append((_canonicalize_word(match[1]), match.start(1), match.end(1)))
    return tokens


@lru_cache(1 << 14)
def _get_normalized_length(cluster: str) -> int:
    return len(normalize(_strip_escape_sequences(cluster)))


def _tokenize_chunk_with_spans(chunk: str) -> list[Token]:
    normalized = normalize(_strip_escape_sequences(chunk))
    tokens = _tokenize_normalized(normalized)
    if not tokens or (
        len(normalized) == len(chunk) and normalized == chunk.lower().replace("，", ",")
    ):
        return tokens
    # For each normalized character, the span of its source cluster in the chunk.
    source_spans: list[tuple[int, int]] = []
    for cluster in _CLUSTER.finditer(chunk, concurrent=False):
        normalized_length = _get_normalized_length(cluster[0][: 2 * _MAX_COMBINING_MARKS])
        source_spans += [cluster.span()] * normalized_length
    last_offset = len(source_spans) - 1  # In rare cases clusters compose with each other.
    return [
        (word, source_spans[min(start, last_offset)][0], source_spans[min(end - 1, last_offset)][1])
        for word, start, end in tokens
    ]


def tokenize_with_spans(text: str) -> list[Token]:
    """Return the tokens of `tokenize`, each with its span in `text`."""
    if text.isascii() and _strip_escape_sequences(text) is text:
        return _tokenize_normalized(text.lower())
    return [
        (word, chunk.start() + start, chunk.start() + end)
        for chunk in _CHUNK.finditer(text)
        for word, start, end in _tokenize_chunk_with_spans(chunk[0])
    ]


def join_tokens(words: list[str]) -> str:
    """Return a text that tokenizes to `words`."""
    text = words[0]
    for previous, word in pairwise(words):
        shared, characters = split_unspaced_word(previous)[1:], split_unspaced_word(word)
        text += characters[1] if len(characters) == 2 and shared == characters[:1] else f" {word}"
    return text


def split_last_prefix(text: str) -> tuple[str, str]:
    """Normalize a partial input, and split it into its complete words and the last prefix."""
    text = normalize(text).lstrip()
    tokens = _tokenize_normalized(text)
    if tokens and text[-1].isspace():
        return text, ""
    start = tokens[-1][1] if len(tokens) > 1 else 0
    return text[:start], text[start:]


_LETTERS = define_pattern(r"[^\W\d_]+")
_CAMEL_PART = define_unicode_pattern(r"\p{Lu}+s?(?!\p{Ll})|\p{Lu}?\p{Ll}+")
_CONNECTORS = {"-": "-", "‐": "-", "‑": "-", ".": ".", "&": "&", "/": "&", "'": "'", "’": "'"}
# All punctuation that can produce an extra token. None does after a Han character.
_VARIANT_PUNCTUATION = define_pattern(
    rf"[{re.escape(''.join(_CONNECTORS))},٫．﹒․－﹣](?<![\u4e00-\u9fff].)."
)
_DOTTED_NUMBER = define_pattern(r"[^\W\d]*+\d++(?:\.\d++)++")
# 1.000, as much of Europe writes it; and phone numbers and ISBNs, which are longer than dates.
_GROUPED_DIGITS = define_pattern(r"[1-9]\d{0,2}(?:\.\d{3})+|(?=.{11})\d+(?:[-.]\d+){2,}")
# Most words of European languages need only lowercasing.
_SIMPLE_WORD = define_pattern(rf"[A-Za-zÀ-ÖØ-öø-ÿЀ-џ][a-zß-öø-ÿа-џ]{{0,{MAX_WORD_LENGTH - 1}}}")
# Longer chains are phrases or addresses, which are not typed as one word.
_MAX_CHAIN_LENGTH = 4


def _has_uniform_case(typed: str) -> bool:
    return typed[1:] == typed[1:].lower() or typed.isupper()


def _split_camel_case(typed: str) -> list[str]:
    """Return quick, note and sync for QuickNoteSync, and nothing for a word of uniform case."""
    if _has_uniform_case(typed) or len(typed) > MAX_WORD_LENGTH:
        return []
    runs = _LETTERS.findall(unicodedata.normalize("NFKC", _strip_escape_sequences(typed)))
    split_runs = [_CAMEL_PART.findall(run, concurrent=False) for run in runs]
    return [
        normalize(part) for parts in split_runs if len(parts) > 1 for part in parts if len(part) > 1
    ]


def _iter_concatenations(connector: str, chain: list[Token]) -> Iterator[Token]:
    """Yield the single-word variants of a `chain` of tokens separated by `connector`."""
    words = [word for word, _, _ in chain]
    is_initialism = max(map(len, words)) <= 2
    if connector == "-":  # wi-fi
        should_join = is_initialism or len(words) <= _MAX_CHAIN_LENGTH
    elif connector == ".":  # N.O.V.A., Ph.D., Node.js
        should_join = is_initialism or len(words) == 2
    elif connector == "&":  # AT&T, I/O
        should_join = is_initialism
    else:  # O'Brien, but not l'été
        should_join = words[0] == "o"
    if should_join:
        yield "".join(words), chain[0][1], chain[-1][2]
    if connector == "-" and len(words) == 3:  # anti-virus-software
        for (first, start, _), (second, _, end) in pairwise(chain):
            yield first + second, start, end


def _iter_chains(text: str, tokens: list[Token]) -> Iterator[tuple[str, list[Token]]]:
    """Yield each run of tokens that are separated by exactly one and the same connector."""
    connector, chain = "", list[Token]()
    for previous, following in pairwise(tokens):
        next_connector = _CONNECTORS.get(text[previous[2] : following[1]], "")
        if next_connector and not (_is_joinable(previous[0]) and _is_joinable(following[0])):
            next_connector = ""
        if next_connector != connector:
            if connector:
                yield connector, chain
            connector, chain = next_connector, [previous]
        if connector:
            chain.append(following)
    if connector:
        yield connector, chain


def _is_joinable(word: str) -> bool:
    return word[0].isalpha() and word[-1] not in "+#" and not split_unspaced_word(word)


def _find_variant_tokens(text: str, tokens: list[Token]) -> list[Token]:
    """Return the spelling variants of `tokens`. Tokens with the same span form one variant.

    QuickNoteSync is also quick, note and sync; wi-fi is wifi; 555-014-2290 is 5550142290.
    """
    variants: list[Token] = []
    for word, start, end in tokens:
        if parts := _split_camel_case(text[start:end]):
            variants += [(part, start, end) for part in parts]
        elif word[0].isdigit() and not word.isdigit() and _GROUPED_DIGITS.fullmatch(word):
            variants.append((word.replace("-", "").replace(".", ""), start, end))
        elif word.isdigit() and "," in (typed := text[start:end]) and ",0" not in typed:
            # 80,443 may be a list.
            variants += [
                (part, start, end) for group in typed.split(",") for part in tokenize(group)
            ]
    if len(tokens) > 1:
        for connector, chain in _iter_chains(text, tokens):
            variants += _iter_concatenations(connector, chain)
    return [token for token in variants if len(token[0]) <= MAX_WORD_LENGTH]


def find_extra_tokens(text: str, tokens: list[Token]) -> list[Token]:
    """Return the spelling variants, and version parts: 10, 10.0 and 19045 for 10.0.19045."""
    extra_tokens = _find_variant_tokens(text, tokens)
    for word, start, end in tokens:
        if "." in word and (number := _DOTTED_NUMBER.match(word)):
            groups = number[0].split(".")
            prefixes = accumulate(groups[:-1], "{}.{}".format)
            build_numbers = [group for group in groups[2:] if len(group) > 3]
            extra_tokens += [
                (part, start, end) for part in (*prefixes, *build_numbers) if part != "0"
            ]
    return extra_tokens


def iter_query_variants(query: str) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Yield pairs of consecutive tokens of `query` and an equivalent sequence of tokens."""
    for chunk in filterfalse(_has_no_variants, dict.fromkeys(_CHUNK.findall(query))):
        tokens = _tokenize_chunk_with_spans(chunk)
        starts = [start for _, start, _ in tokens]
        variant_tokens = _find_variant_tokens(chunk, tokens)
        for (start, end), variant in groupby(variant_tokens, lambda token: token[1:]):
            original = tokens[bisect_left(starts, start) : bisect_left(starts, end)]
            yield tuple(token[0] for token in original), tuple(token[0] for token in variant)


def _has_no_variants(chunk: str) -> bool:
    return _has_uniform_case(chunk) and (chunk.isalnum() or not _VARIANT_PUNCTUATION.search(chunk))


def tokenize_chunk(chunk: str) -> tuple[list[str], list[str]]:
    """Return the tokens and the extra tokens of `chunk`."""
    if _SIMPLE_WORD.fullmatch(chunk):
        return [chunk.lower()], []
    if _has_no_variants(chunk):
        return tokenize(chunk), []
    tokens = _tokenize_chunk_with_spans(chunk)
    return [token[0] for token in tokens], [token[0] for token in find_extra_tokens(chunk, tokens)]
