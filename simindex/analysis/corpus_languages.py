"""The languages of a corpus, and in a mixed corpus the languages of each word."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched, chain

import numpy as np

from simindex.analysis.language_detection import detect_language
from simindex.analysis.languages import DEFAULT_LANGUAGES, get_language, get_language_codes
from simindex.analysis.tokenizer import join_tokens
from simindex.runtime.arrays import Array

# An excerpt is a run of at most this many tokens of one passage: about a long sentence.
EXCERPT_TOKENS = 24
# One excerpt is sampled per this many tokens, which keeps detection a small part of a build.
_TOKENS_PER_EXCERPT, _MIN_EXCERPTS, _MAX_EXCERPTS = 1500, 48, 400
# For an excerpt, and for a batch of concatenated excerpts.
_MIN_CONFIDENCE, _MIN_BATCH_CONFIDENCE = 0.9, 0.5
# A language with a smaller fraction of the excerpts is taken for quotations. In a sample of more
# than `_SMALL_SAMPLE_SIZE`, so is a single excerpt.
_MIN_LANGUAGE_FRACTION, _SMALL_SAMPLE_SIZE = 0.02, 20
_MIN_SHORT_ROW_FRACTION = 0.1  # This replaces it if most excerpts are not identified.
# Prose has a variety of stop words. The particles of names together count as one.
_NAME_PARTICLES = frozenset(
    {
        "al",
        "da",
        "de",
        "del",
        "della",
        "den",
        "der",
        "di",
        "do",
        "dos",
        "du",
        "el",
        "la",
        "le",
        "van",
        "von",
    }
)
_MIN_STOP_WORDS, _MIN_STOP_WORD_FRACTION = 2, 0.06
# The model also gives these labels to Latin text, and they have no stop words to refute that.
_NON_LATIN_LANGUAGES = frozenset(
    {"bg", "bn", "he", "hy", "ja", "km", "ko", "lo", "mk", "my", "ne", "ta", "th", "ur", "yi", "zh"}
)
# A word belongs to each language that has this fraction of its occurrences.
_MIN_WORD_FRACTION = 0.2


def select_sample_positions(token_count: int, passage_count: int) -> Array:
    """Return ascending token positions, one from each of equal strata, to take excerpts at."""
    count = min(max(token_count // _TOKENS_PER_EXCERPT, _MIN_EXCERPTS), _MAX_EXCERPTS)
    # Short rows give short excerpts, so more of them make the same amount of text.
    mean_length = max(1, token_count // max(1, passage_count))
    count = min(token_count, count * min(3, max(1, EXCERPT_TOKENS // 2 // mean_length)))
    strata = np.arange(count) + np.random.default_rng(0).random(count)
    return np.asarray(strata * token_count / max(1, count)).astype(np.int64)


def _get_script(word: str) -> str:
    return "LATIN" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]


def _count_stop_words(words: Iterable[str], language: str) -> int:
    """Count distinct stop words, except Latin letters, which are often initials or units."""
    stop_words = get_language(language).stop_words.intersection(words)
    return sum(len(word) > 1 or not word.isascii() for word in stop_words)


def _identify_prose(words: list[str], min_confidence: float) -> str | None:
    """Return the supported language of `words`, or None if they may be names, code or too few."""
    language, confidence = detect_language(join_tokens(words))
    scripts = Counter(_get_script(word) for word in words if word.isalpha())
    if confidence < min_confidence or language not in get_language_codes() or not scripts:
        return None
    if language == "ja" and not scripts.keys() & {"HIRAGANA", "KATAKANA"}:
        language = "zh"
    # Code and foreign names are in the Latin script, so only there are stop words required.
    stop_words = get_language(language).stop_words
    if 2 * scripts["LATIN"] <= scripts.total():
        # The model gives an arbitrary label to a script that it has no features for.
        [(script, _)] = scripts.most_common(1)
        return language if not stop_words or script in map(_get_script, stop_words) else None
    if not stop_words:
        # A few words that every row repeats are no prose.
        is_prose = len(set(filter(str.isalpha, words))) >= EXCERPT_TOKENS // 2
        return language if is_prose and language not in _NON_LATIN_LANGUAGES else None
    particles = _NAME_PARTICLES.intersection(words)
    count = _count_stop_words({*words} - particles, language)
    count += bool(_count_stop_words(particles, language))
    return language if count >= max(_MIN_STOP_WORDS, _MIN_STOP_WORD_FRACTION * len(words)) else None


def _group_by_language(
    excerpts: Iterable[list[str]], min_confidence: float
) -> dict[str, list[list[str]]]:
    """Return the excerpts that are identified, by language, the most frequent first."""
    groups: dict[str, list[list[str]]] = {}
    for words in excerpts:
        if language := _identify_prose(words, min_confidence):
            groups.setdefault(language, []).append(words)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _detect_main_language(excerpts: Sequence[list[str]]) -> str:
    """Return the language of most of the concatenated `excerpts`, or else the default."""
    words = (word for word in chain(*excerpts) if word.isalpha())
    batches = list(map(list, batched(words, 2 * EXCERPT_TOKENS, strict=False)))
    is_latin = all(_get_script(batch[0]) == "LATIN" for batch in batches)
    groups = _group_by_language(batches, _MIN_BATCH_CONFIDENCE if is_latin else 0)
    majority = (code for code, members in groups.items() if 2 * len(members) >= len(batches))
    return next(majority, DEFAULT_LANGUAGES[0])


def _is_distinct(words: list[str], language: str, others: Iterable[str]) -> bool:
    """The detector confuses related languages, which their stop words then tell apart."""
    count = _count_stop_words(words, language)
    rival_counts = filter(None, (_count_stop_words(words, other) for other in others))
    return all(count > rival_count for rival_count in rival_counts)


def detect_corpus_languages(excerpts: Sequence[list[str]]) -> tuple[str, ...]:
    """Return the languages of a sample of token sequences, the most frequent first.

    Without evidence, as in a list of names or codes, the result is `DEFAULT_LANGUAGES`.
    """
    groups = _group_by_language(excerpts, _MIN_CONFIDENCE)
    languages, min_fraction = [], _MIN_LANGUAGE_FRACTION
    if 2 * sum(map(len, groups.values())) <= len(excerpts):
        # Most rows are too short to identify, or are not prose, so the others are no fair sample.
        languages, min_fraction = [_detect_main_language(excerpts)], _MIN_SHORT_ROW_FRACTION
    min_count = max(min_fraction * len(excerpts), 1 + (len(excerpts) > _SMALL_SAMPLE_SIZE))
    for language, members in groups.items():
        count = sum(_is_distinct(words, language, languages) for words in members)
        if language not in languages and (count >= min_count or not languages):
            languages.append(language)
    return tuple(languages)


def assign_word_languages(
    words: Sequence[str], shards: Iterable[tuple[Array, Array]], languages: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    """Return the languages of the passages in which each word occurs, the most frequent first.

    A shard has indices into `words`, and each passage's offset into those. A passage is in the
    language that has the most stop words in it. Words without such a passage are omitted, and so
    are all words unless two of `languages` share a script.
    """
    stop_lists = {code: stop for code in languages if (stop := get_language(code).stop_words)}
    codes, scripts = list(stop_lists), [_get_script(min(stop)) for stop in stop_lists.values()]
    if len(set(scripts)) == len(scripts):
        return {}
    is_stop_word = [
        np.fromiter(map(stop_words.__contains__, words), bool, len(words))
        for stop_words in stop_lists.values()
    ]
    votes = np.zeros((len(codes), len(words)), np.int64)
    for tokens, offsets in shards:
        passage_count = len(offsets) - 1
        passages = np.repeat(np.arange(passage_count), np.diff(offsets))
        stop_counts = np.array(
            [np.bincount(passages[mask[tokens]], minlength=passage_count) for mask in is_stop_word]
        )
        is_best = stop_counts == stop_counts.max(axis=0)
        for row, is_member in enumerate(is_best & (is_best.sum(axis=0) == 1)):
            votes[row] += np.bincount(tokens[is_member[passages]], minlength=len(words))
    # A Latin word in a Russian passage is not Russian.
    votes *= np.array(scripts)[:, None] == np.array(list(map(_get_script, words)), str)
    kept_counts = ((votes > 0) & (votes >= _MIN_WORD_FRACTION * votes.sum(axis=0))).sum(axis=0)
    rankings = np.array(codes, object)[np.argsort(-votes, axis=0, kind="stable")].T.tolist()
    return {
        word: tuple(ranking[:count])
        for word, ranking, count in zip(words, rankings, kept_counts.tolist(), strict=True)
        if count
    }
