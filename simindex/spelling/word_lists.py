"""Reading the user's word lists, including SymSpell frequency dictionaries."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from simindex.analysis.tokenizer import tokenize
from simindex.errors import InputError, InputTypeError, MissingFileError, StorageError
from simindex.sources.decoding import decode_blocks

WordList = str | os.PathLike[str] | Iterable[str] | Mapping[str, int]

# Spreadsheets put a comma or a semicolon before the count, and may quote either field.
_WORD_WITH_COUNT = re.compile(r'"?([^\s,;"]+)"?[\s,;]+"?([0-9]{1,18})"?[\s,;]*')
_WORD_WITHOUT_COUNT = re.compile(r'"?([^\s,;"]+)"?[\s,;]*')
_HEADER_LINE = re.compile(r'"?(word|term)"?[\s,;]+"?(count|freq|frequency)"?', re.IGNORECASE)
# A Hunspell dictionary starts with its number of stems, and a slash precedes affix flags.
_HUNSPELL_STEM_COUNT = re.compile(r"\s*\d+[ \t]*\n")
_HUNSPELL_AFFIX_FLAGS = re.compile(r"^[^\s/#]++/\S", re.MULTILINE)
_MAX_COUNT = 10**18  # It fits in int64.
_BLOCK_BYTES = 1 << 20  # Large, because the encoding is detected from one block.


def read_word_lists(word_lists: Any) -> Counter[str]:
    """Return the summed word counts of one `WordList`, or of a list of them."""
    is_list = isinstance(word_lists, Iterable) and not isinstance(word_lists, str | Mapping)
    sources = list(word_lists) if is_list else [word_lists]
    if (
        is_list
        and all(isinstance(source, str) for source in sources)
        and _is_list_of_words(sources)
    ):
        sources = [sources]
    counts: Counter[str] = Counter()
    for source in sources:
        counts.update(read_word_list(source))
    return counts


def _is_list_of_words(strings: list[str]) -> bool:
    """The strings are paths if all exist, if all resemble paths, or if one does both."""
    path_like = [string for string in strings if "." in string or "/" in string or os.sep in string]
    if len(path_like) == len(strings) or all(map(os.path.isfile, strings)):
        return False
    return not any(map(os.path.isfile, path_like))


def read_word_list(source: WordList) -> dict[str, int]:
    """Return normalized words with their counts, from a file, an iterable or a mapping.

    A word without a count has the count 1. An entry such as "well-known" adds each of its words.
    """
    entries: Iterable[tuple[object, object]]
    if isinstance(source, str | os.PathLike):
        entries = _iter_file_entries(Path(source))
    elif isinstance(source, Mapping):
        entries = source.items()
    elif isinstance(source, Iterable) and not isinstance(source, bytes):
        entries = ((word, 1) for word in source)
    else:
        raise InputTypeError(
            f"a word list must be a path, words or a dict of counts, not {source!r}"
        )
    counts: Counter[str] = Counter()
    for entry, count in entries:
        if not isinstance(entry, str):
            raise InputTypeError(f"a word list must contain strings, not {entry!r}")
        if not isinstance(count, Integral) or int(count) < 0:
            raise InputError(f"the count of {entry!r} must be an integer >= 0, not {count!r}")
        for word in tokenize(entry):
            # A listed word is valid regardless of its count, but a stored 0 means not listed.
            counts[word] = min(counts[word] + max(int(count), 1), _MAX_COUNT)
    return dict(counts)


def _iter_file_entries(path: Path) -> Iterator[tuple[str, int]]:
    try:
        with path.open("rb") as file:
            blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
            text = "".join(decode_blocks(blocks, str(path), None, lambda note: None))
    except FileNotFoundError:
        raise MissingFileError(f"no word list at {path}; pass a file or a list of words") from None
    except OSError as error:
        raise StorageError(f"cannot read the word list {path}: {error.strerror}") from None
    if _HUNSPELL_AFFIX_FLAGS.search(text) and (
        path.suffix.lower() == ".dic" or _HUNSPELL_STEM_COUNT.match(text)
    ):
        raise InputError(
            f"{path} is a Hunspell dictionary, which has stems without their inflections; "
            "expand it with Hunspell's unmunch, or omit it if the index's language has a "
            "general dictionary"
        )
    for line_number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("#"):
            continue
        if match := _WORD_WITH_COUNT.fullmatch(line):
            yield match[1], int(match[2])
        elif match := _WORD_WITHOUT_COUNT.fullmatch(line):
            yield match[1], 1
        elif line.strip(",;") and not _HEADER_LINE.fullmatch(line):
            raise InputError(
                f"{path}, line {line_number}: cannot read {line[:60]!r}; "
                "expected one word per line, optionally followed by an integer count"
            )
