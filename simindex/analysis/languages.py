"""Each supported language's stemmer and stop words, read from `languages.toml`."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from simindex.errors import InputError
from simindex.settings import validate_strings

AUTO = "auto"
# Used while a corpus gives no evidence of its language.
DEFAULT_LANGUAGES = ("en",)


class Language(NamedTuple):
    stemmer: str | None
    stop_words: frozenset[str]
    homographs: frozenset[str]  # content words that are spelled like stop words of other languages
    letter_order: list[str]  # each item is a letter, then those that follow it in the alphabet


@cache
def _load_languages() -> dict[str, Language]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {
        code: Language(
            entry.get("stemmer"),
            frozenset(entry.get("stop_words", "").split()),
            frozenset(entry.get("homographs", "").split()),
            entry.get("letter_order", "").split(),
        )
        for code, entry in entries.items()
    }


def get_language_codes() -> list[str]:
    """Return the ISO 639-1 codes of all supported languages, English first."""
    return list(_load_languages())


def get_language(code: str) -> Language:
    """Return the language with the ISO 639-1 `code`."""
    languages = _load_languages()
    if code not in languages:
        raise InputError(
            f"unknown language {code!r}; use auto, or one of {', '.join(sorted(languages))}"
        )
    return languages[code]


@cache
def get_stop_words(codes: tuple[str, ...], keep_homographs: bool = False) -> frozenset[str]:
    """Return the union of the languages' stop words, which never include negations.

    Unless `keep_homographs`, a content word of one of them is left out: "war" for en and de.
    """
    languages = list(map(get_language, codes))
    stop_words = frozenset[str]().union(*(language.stop_words for language in languages))
    if keep_homographs:
        return stop_words
    return stop_words.difference(*(language.homographs for language in languages))


def parse_language_codes(language: str | Iterable[str]) -> tuple[str, ...]:
    """Return validated, distinct codes for input such as "de", "en,de" or ["en-US", "DE"].

    "auto" gives no codes.
    """
    if isinstance(language, str):
        language = language.split(",")
    else:
        language = validate_strings("language", language)
    codes = tuple(dict.fromkeys(re.split("[-_]", tag.strip().lower())[0] for tag in language))
    if AUTO in codes:
        if len(codes) > 1:
            raise InputError(f"language must be {AUTO!r} or a list of codes, not both: {codes}")
        return ()
    for code in codes or [""]:
        get_language(code)
    return codes
