"""Language identification by Google's CLD3 model, combined with the evidence of stop words.

CLD3 reads character n-grams and is unreliable below about 30 characters. Stop words decide many
such texts, and are absent from names and identifiers.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from simindex.analysis.languages import get_language, get_language_codes
from simindex.analysis.tokenizer import normalize

# More text rarely changes the result, and the model's time is linear in it.
_MAX_TEXT_LENGTH = 300
# The log-odds that a language gains from each of its stop words in a text, and from the model's
# vote: per square root of a byte, times the model's probability.
_STOP_WORD_LOG_ODDS, _MODEL_LOG_ODDS = 2.5, 1.0
_MODEL_LANGUAGE_COUNT = 107
# CLD3 uses withdrawn ISO 639-1 codes for these.
_CODE_BY_MODEL_LABEL = {"iw": "he"}
# Letters between spaces or prose punctuation, which excludes paths, addresses and identifiers.
_PROSE_WORD = re.compile(
    r"(?<![^\s\"'(«»„“”‘¿¡*-])[^\s\d!-@\[-`{-~«»„“”‘¿¡]++(?![.:][^\s.\"']|[\d_/\\(=@])"
)


class Detection(NamedTuple):
    """An ISO 639 code, and the estimated probability that it is right, from 0 to 1."""

    language: str
    confidence: float


@cache
def _load_model() -> Any:
    import gcld3

    return gcld3.NNetLanguageIdentifier(min_num_bytes=0, max_num_bytes=4 * _MAX_TEXT_LENGTH)


@cache
def _get_languages_by_stop_word() -> dict[str, list[str]]:
    languages = defaultdict(list)
    for code in get_language_codes():
        for word in get_language(code).stop_words:
            if len(word) > 1 or not word.isascii():  # A Latin letter is often an initial or a unit.
                languages[word].append(code)
    return dict(languages)


def _extract_prose_words(text: str) -> list[str]:
    return _PROSE_WORD.findall(normalize(text[:_MAX_TEXT_LENGTH]))


def _compute_log_odds(words: list[str]) -> dict[str, float]:
    """Return the evidence for each language that has any."""
    languages_by_word = _get_languages_by_stop_word()
    stop_word_counts = Counter(
        code for word in dict.fromkeys(words) for code in languages_by_word.get(word, ())
    )
    log_odds = {code: _STOP_WORD_LOG_ODDS * count for code, count in stop_word_counts.items()}
    if encoded := " ".join(words).encode(errors="ignore"):
        result = _load_model().FindLanguage(encoded.decode())
        # A romanization, such as ru-Latn, is the model's usual label for names and noise.
        if result.language != "und" and "-" not in result.language:
            code = _CODE_BY_MODEL_LABEL.get(result.language, result.language)
            vote = _MODEL_LOG_ODDS * result.probability * math.sqrt(len(encoded))
            log_odds[code] = log_odds.get(code, 0.0) + vote
    return log_odds


def detect_language(text: str, languages: Sequence[str] | None = None) -> Detection:
    """Return the most probable language of the start of `text`.

    With `languages`, the result is one of them, and the first wins a tie. Without, it may be a
    language that has no stemmer or dictionary, and is "und" for a text without evidence.
    """
    log_odds = _compute_log_odds(_extract_prose_words(text))
    if languages:
        log_odds = {code: log_odds.get(code, 0.0) for code in languages}
    elif not log_odds:
        return Detection("und", 0.0)
    best = max(log_odds, key=log_odds.__getitem__)
    other_count = 0 if languages else _MODEL_LANGUAGE_COUNT - len(log_odds)
    total = sum(math.exp(value - log_odds[best]) for value in log_odds.values())
    return Detection(best, 1 / (total + other_count * math.exp(-log_odds[best])))
