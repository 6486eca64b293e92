"""Identification of a few words' language, from their frequencies in each language's word list.

The general detector needs about 30 characters and confuses related languages. So it only proposes
a language here, and the lists decide.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import islice
from math import log

from simindex.analysis.language_detection import detect_language
from simindex.spelling.dictionary_sources import WORDFREQ_LANGUAGES, read_frequencies

# The lists of common words end at a frequency of 1e-6, and a word beyond has about this one.
_UNLISTED_FREQUENCY = 5e-8
# Stands in for each word's frequency in a language that has no list. The geometric mean of a text
# is higher in the list of its own language, and lower in most others.
_LISTLESS_FREQUENCY = 5e-6
_MIN_DETECTOR_CONFIDENCE = 0.8  # From here on, the detector is right for 96% of texts or more.
_LISTED_LANGUAGES = sorted(WORDFREQ_LANGUAGES)
_TIE_MARGIN = 4.0  # In nats. One rare word or listed typo gives a language no more than this.
_FOREIGN_MARGIN = 2.0  # In nats.
_SCRIPT_SAMPLE_SIZE = 20  # The most frequent words of a language are in its own script.


@cache
def _load_common_words(language: str) -> dict[str, float]:
    return read_frequencies(language, "small")


def _get_script(word: str) -> str:
    return unicodedata.name(word[0], "").partition(" ")[0]


@cache
def _find_scripts(language: str) -> frozenset[str]:
    return frozenset(map(_get_script, islice(_load_common_words(language), _SCRIPT_SAMPLE_SIZE)))


def _compute_log_frequencies(words: Sequence[str], language: str) -> list[float]:
    if language not in WORDFREQ_LANGUAGES:
        return [log(_LISTLESS_FREQUENCY)] * len(words)
    frequencies = _load_common_words(language)
    return [log(frequencies.get(word, _UNLISTED_FREQUENCY)) for word in words]


def are_common_words(words: Sequence[str], language: str) -> bool:
    return language in WORDFREQ_LANGUAGES and all(
        map(_load_common_words(language).__contains__, words)
    )


def find_probable_languages(words: Sequence[str], languages: Sequence[str]) -> list[str]:
    """Return the most probable of `languages` for normalized `words`, then those tied with it."""
    listed = [language for language in languages if language in WORDFREQ_LANGUAGES]
    if len(listed) < len(languages):
        detected, confidence = detect_language(" ".join(words), languages)
        if not listed or (detected not in listed and confidence > _MIN_DETECTOR_CONFIDENCE):
            listed.append(detected)
    scripts = set(map(_get_script, words))
    scores = {
        language: sum(_compute_log_frequencies(words, language))
        for language in listed
        if language not in WORDFREQ_LANGUAGES or not scripts.isdisjoint(_find_scripts(language))
    }
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    tied = [language for language in ranked if scores[language] >= scores[ranked[0]] - _TIE_MARGIN]
    return tied or [next((code for code in languages if code not in listed), languages[0])]


def is_foreign(words: Sequence[str], language: str) -> bool:
    """Whether normalized `words` are evidently in a language other than `language`."""
    detected, confidence = detect_language(" ".join(words))
    if detected == language:
        return False
    # English is the commonest foreign language, and the detector often misses it in jargon.
    rivals = {"en"}
    if detected in WORDFREQ_LANGUAGES or confidence > _MIN_DETECTOR_CONFIDENCE:
        rivals.add(detected)
    if detected not in WORDFREQ_LANGUAGES:  # Such as Galician, for a Spanish text.
        rivals.add(detect_language(" ".join(words), [language, *_LISTED_LANGUAGES]).language)
    own_scores = _compute_log_frequencies(words, language)
    for rival in rivals - {language}:
        rival_scores = _compute_log_frequencies(words, rival)
        advantages = [other - own for other, own in zip(rival_scores, own_scores, strict=True)]
        # Any one typo may be a common word of some language, so the strongest word does not count.
        if sum(advantages) - max(advantages, default=0.0) > _FOREIGN_MARGIN:
            return True
    return False
