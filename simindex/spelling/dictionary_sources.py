"""Reading the word lists of the general dictionaries from their makers' packages."""

import re
from collections.abc import Iterable
from importlib import resources
from itertools import filterfalse, repeat
from typing import NamedTuple

from simindex.analysis.tokenizer import normalize
from simindex.spelling.alphabet import MAX_LETTERS, is_spellable

SOURCE_PACKAGES = ("wordfreq", "pyspellchecker", "symspellpy")
# wordfreq's large lists go down to a frequency of 1e-8, and its others only to 1e-6. Its Chinese,
# Japanese and Korean lists are segmented unlike our tokens.
LARGE_LIST_LANGUAGES = frozenset(
    "ar bn ca cs de en es fi fr he it mk nl no pl pt ru sv uk".split()  # noqa: SIM905
)
WORDFREQ_LANGUAGES = LARGE_LIST_LANGUAGES.union(
    "bg bs da el fa fil hi hr hu id is lt lv ms ro sk sl sr ta tr ur vi".split()  # noqa: SIM905
)
_PYSPELLCHECKER_LANGUAGES = frozenset(
    ["ar", "de", "en", "es", "eu", "fa", "fr", "it", "lv", "nl", "pt", "ru"]
)
DICTIONARY_LANGUAGES = WORDFREQ_LANGUAGES | _PYSPELLCHECKER_LANGUAGES
_WORDFREQ_CODES = {"no": "nb", "bs": "sh", "hr": "sh", "sr": "sh"}
# wordfreq has Serbian in Latin letters only. Digraphs come first.
_SERBIAN_CYRILLIC = dict(
    zip(
        ["lj", "nj", "dž", *"abvgdđežzijklmnoprstćufhcčš"],
        "љњџабвгдђежзијклмнопрстћуфхцчш",
        strict=True,
    )
)

_THAI_START = "\u0e00"  # No script without spaces has a lower code point.
_DEFAULT_FREQUENCY = 5e-9  # For valid words that wordfreq lacks: half of its minimum.
# wordfreq counts web text, including typos, but hardly any typo is this frequent.
_MIN_VALID_FREQUENCY = 3e-6
# A word is a run-together bigram, such as "alot", if the bigram is this many times as frequent.
_MIN_BIGRAM_RATIO = 20
_MIN_RUN_TOGETHER_LENGTH = 4  # A shorter one is usually an acronym.


class Lexicon(NamedTuple):
    """Relative word frequencies, the words that are known to be correct, and bigram counts."""

    frequencies: dict[str, float]
    valid_words: set[str]
    bigrams: list[tuple[str, str, int]]


def read_lexicon(language: str) -> Lexicon:
    """Return the normalized, spellable words of one of the `DICTIONARY_LANGUAGES`."""
    frequencies = read_frequencies(language, "best") if language in WORDFREQ_LANGUAGES else {}
    curated = _read_pyspellchecker(language) if language in _PYSPELLCHECKER_LANGUAGES else {}
    bigrams = []
    if language == "en":
        # symspellpy has the British spellings that pyspellchecker lacks, and the only bigrams.
        curated |= dict.fromkeys(_read_symspell_fields("dictionary_en_82_765")[::2], 1)
        fields = _read_symspell_fields("bigramdictionary_en_243_342")
        bigrams = list(zip(fields[::3], fields[1::3], map(int, fields[2::3]), strict=True))
    if not frequencies:
        total = sum(curated.values())
        frequencies = {word: count / total for word, count in curated.items()}
        return Lexicon(frequencies, set(curated), bigrams)
    frequent = {word for word, value in frequencies.items() if value >= _MIN_VALID_FREQUENCY}
    if bigrams:
        for word in _find_run_together_words(frequent.difference(curated), frequencies, bigrams):
            frequent.remove(word)
            del frequencies[word]
    uncounted = filterfalse(frequencies.__contains__, curated)
    frequencies.update(dict.fromkeys(uncounted, _DEFAULT_FREQUENCY))
    return Lexicon(frequencies, frequent.union(curated), bigrams)


def _find_run_together_words(
    words: set[str], frequencies: dict[str, float], bigrams: list[tuple[str, str, int]]
) -> set[str]:
    """Return the `words` that lack an apostrophe or a space: the few typos that are frequent."""
    total_count = sum(count for _, _, count in bigrams)
    contractions = {
        joined
        for word, frequency in frequencies.items()
        if "'" in word and (joined := word.replace("'", "")) in words
        if frequency > frequencies[joined]
    }
    joined_bigrams = {
        joined
        for first, second, count in bigrams
        if (joined := first + second) in words
        if count / total_count > _MIN_BIGRAM_RATIO * frequencies[joined]
    }
    return {word for word in contractions | joined_bigrams if len(word) >= _MIN_RUN_TOGETHER_LENGTH}


def read_frequencies(language: str, list_size: str) -> dict[str, float]:
    """Return wordfreq's "small" or "best" list for a language, the most frequent word first."""
    import wordfreq

    frequencies: dict[str, float] = {}
    bands = wordfreq.get_frequency_list(_WORDFREQ_CODES.get(language, language), list_size)
    for centibels, band in enumerate(bands):
        # Alphabetic words take the fast path of `normalize`, which one other word would prevent.
        groups = filter(str.isalpha, band), filterfalse(str.isalpha, band)
        words = [word for group in groups for word in _filter_words(_normalize_words(group))]
        words = _undo_case_folding(words, language)
        new_words = filterfalse(frequencies.__contains__, words)
        frequencies.update(zip(new_words, repeat(wordfreq.cB_to_freq(-centibels))))
    wordfreq.get_frequency_list.cache_clear()
    return frequencies


def _undo_case_folding(words: list[str], language: str) -> list[str]:
    """Return the possible spellings before wordfreq's case folding, which changes ς and ß.

    For Serbian, add the spellings before its transliteration.
    """
    if language == "sr":
        text = "\n".join(words)
        for latin, cyrillic in _SERBIAN_CYRILLIC.items():
            text = text.replace(latin, cyrillic)
        return words + text.split()
    if language == "el":
        return [word[:-1] + "ς" if word.endswith("σ") else word for word in words]
    if language == "de":
        return words + [
            word[: match.start()] + "ß" + word[match.end() :]
            for word in words
            if "ss" in word
            for match in re.finditer("ss", word)
        ]
    return words


def _read_pyspellchecker(language: str) -> dict[str, int]:
    from spellchecker import SpellChecker

    raw_counts = SpellChecker(language).word_frequency.dictionary
    counts = dict(zip(_normalize_words(raw_counts), raw_counts.values(), strict=True))
    return {word: counts[word] for word in _filter_words(counts)}


def _read_symspell_fields(name: str) -> list[str]:
    return (resources.files("symspellpy") / f"frequency_{name}.txt").read_text("utf-8-sig").split()


def _normalize_words(words: Iterable[str]) -> list[str]:
    return normalize("\n".join(words)).split("\n")  # Many times faster than one call per word.


def _filter_words(words: Iterable[str]) -> list[str]:
    """Keep the spellable words, except possessives: the tokenizer drops the suffix 's."""
    return [
        word
        for word in words
        # The first test only saves time: it passes nearly all words.
        if (word.isalpha() and word[0] < _THAI_START > word[-1] and len(word) <= MAX_LETTERS)
        or (is_spellable(word) and not word.endswith("'s"))
    ]
