"""The spelling operations of one snapshot of an index."""

from collections.abc import Iterable
from functools import partial
from heapq import nsmallest
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from simindex.analysis.tokenizer import normalize, split_unspaced_word
from simindex.codecs.vocabulary import Vocabulary
from simindex.results import Correction, Finding, Suggestion
from simindex.runtime.arrays import Arrays
from simindex.runtime.parallel import map_in_batches
from simindex.runtime.properties import lazy_property
from simindex.spelling.alphabet import MAX_LETTERS, is_spellable
from simindex.spelling.corpus_tables import CorpusTotals
from simindex.spelling.dictionary_sources import DICTIONARY_LANGUAGES
from simindex.spelling.priors import compute_trusted_count
from simindex.spelling.rules import SpellingRules
from simindex.spelling.snapshot_tables import SnapshotTables, get_or_compute
from simindex.spelling.tokens import ChunkTokenizer, split_chunks

# The decoder's modules are imported on first use: a search without a suspect word needs none.
if TYPE_CHECKING:
    from simindex.spelling.model import NoisyChannel
    from simindex.spelling.queries import WordPredicate
    from simindex.spelling.routing import LanguageRouter

_BATCH_SIZE = 256  # About 2 ms of work, which amortizes the dispatch to a thread.
_MAX_SUGGESTIONS = 1000  # Far more than any word has neighbors. It bounds the result array.
# A shorter word has so many neighbors that its rarity is no evidence of a typo.
_MIN_EXPANSION_LENGTH = 4


class Speller:
    """Threads and forked children can share it, as it mutates only caches of immutable values.

    `languages` selects the dictionaries. All snapshots of a file share `cache`. Tables are loaded
    on first use, so a search without a suspect word loads none.
    """

    def __init__(
        self,
        arrays: Arrays,
        vocabulary: Vocabulary,
        rules: SpellingRules,
        languages: tuple[str, ...],
        cache: dict[str, Any],
    ) -> None:
        self._arrays, self._vocabulary = arrays, vocabulary
        self._languages, self._cache = tuple(languages), cache
        self._has_dictionary = not DICTIONARY_LANGUAGES.isdisjoint(languages)
        self._tokenizer = get_or_compute(
            cache, "tokenizer", rules, lambda: ChunkTokenizer(rules.to_mapping())
        )
        self._rules = self._tokenizer.rules

    @lazy_property
    def _totals(self) -> CorpusTotals:
        return CorpusTotals.from_arrays(self._arrays)

    @lazy_property
    def _min_trusted_count(self) -> float:
        return compute_trusted_count(self._totals.total_frequency, self._has_dictionary)

    @lazy_property
    def _protected_words(self) -> list[str]:
        return [word for word, replacement in self._rules.items() if replacement is None]

    @lazy_property
    def _tables(self) -> SnapshotTables:
        return SnapshotTables(self._arrays, self._vocabulary, self._protected_words, self._cache)

    @lazy_property
    def _router(self) -> LanguageRouter:
        from simindex.spelling.routing import LanguageRouter

        return LanguageRouter(self._tables, self._languages, self._tokenizer)

    @lazy_property
    def _word_channel(self) -> NoisyChannel | None:
        """The channel for all isolated words, or None if it depends on each word's language."""
        return self._router.select_model(()).word_channel if len(self._languages) <= 1 else None

    def suggest(self, word: str, topn: int) -> list[Suggestion]:
        """Return the most probable intended words, normalized. A score is in nats; 0 is certain."""
        if word.isascii() and word.isalpha() and len(word) <= MAX_LETTERS:  # Saves two calls.
            word = word.lower()
        elif not is_spellable(word := normalize(word).strip()):
            return self._suggest_exact(word)
        channel = self._word_channel or self._router.select_model([word]).word_channel
        suggestions = channel.suggest(word, min(topn, _MAX_SUGGESTIONS))
        if word not in self._rules:
            return suggestions
        [first] = self._suggest_exact(word)
        others = (other for other in suggestions if other.word not in (word, first.word))
        return [first, *others][:topn]

    def suggest_many(self, words: Iterable[str], topn: int, threads: int) -> list[list[Suggestion]]:
        return map_in_batches(partial(self._suggest_batch, topn), list(words), threads, _BATCH_SIZE)

    def correct(self, text: str) -> Correction:
        """Return `text` with its probable errors corrected and everything else unchanged."""
        from simindex.spelling.corrector import correct_text

        return correct_text(text, self._tokenizer, self._router)

    def check(self, text: str, format: str | None = None, unknown: bool = False) -> list[Finding]:
        """Return the probable typos in the prose of `text`, and optionally its unknown words."""
        from simindex.spelling.checker import check_text

        return check_text(text, format, unknown, self._tokenizer, self._router, self._vocabulary)

    def correct_query(self, text: str, words: list[str], is_searchable: WordPredicate) -> str:
        """Replace each probable typo that is not searchable with words that are.

        `words` must be `tokenize(text)`.
        """
        if (
            not self._tokenizer.has_replacements
            and "".join(words).isalpha()
            and all(map(is_searchable, words))
        ):
            return text
        from simindex.spelling import queries

        return queries.correct_query(
            text,
            is_searchable,
            self._tokenizer,
            lambda: self._router.select_query_model(split_chunks(text)).query_channel,
        )

    def find_alternatives(self, word: str, is_searchable: WordPredicate) -> list[str]:
        """Return spellings to add to a query for a normalized corpus word that may be a typo."""
        if (
            len(word) < _MIN_EXPANSION_LENGTH
            or self._vocabulary.get_count(word) >= self._min_trusted_count
        ):
            return []
        from simindex.spelling import queries

        if not self._has_dictionary:
            channel = self._router.get_model(None).check_channel
            return queries.find_alternatives(word, is_searchable, self._tokenizer, channel)
        # The word must have a neighbor in the corpus. Testing that first may avoid loading the
        # dictionary. Once that is loaded, it rejects most words faster.
        if not self._router.has_loaded_dictionary() and not self._has_corpus_neighbor(word):
            return []
        channel = self._router.select_query_model([word]).expansion_channel
        alternatives = queries.find_alternatives(word, is_searchable, self._tokenizer, channel)
        return alternatives if alternatives and self._has_corpus_neighbor(word) else []

    def complete(self, prefix: str, topn: int) -> list[str]:
        """Return the most frequent live, listed or protected words that start with `prefix`.

        They are normalized, and ties are in alphabetical order.
        """
        if not (prefix := normalize(prefix).lstrip()):
            return []
        vocabulary = self._vocabulary
        word_ids = vocabulary.find_ids_by_prefix(prefix)
        frequencies = vocabulary.counts[word_ids].astype(np.float64)
        in_base = word_ids < vocabulary.base_size
        list_counts = vocabulary.word_list_counts[word_ids[in_base]]
        frequencies[in_base] += self._totals.word_list_scale * list_counts
        min_frequency = np.partition(frequencies, -topn)[-topn] if len(word_ids) > topn else 0
        is_selected = (frequencies >= min_frequency) & (frequencies > 0)
        words = map(vocabulary.get_word, word_ids[is_selected].tolist())
        completions = {word: 0.0 for word in self._protected_words if word.startswith(prefix)}
        completions |= zip(words, frequencies[is_selected].tolist(), strict=True)
        return nsmallest(topn, completions, key=lambda word: (-completions[word], word))

    def _has_corpus_neighbor(self, word: str) -> bool:
        from simindex.spelling import queries

        channel = self._router.get_model(None).prefilter_channel
        return bool(queries.find_alternatives(word, bool, self._tokenizer, channel))

    def _suggest_exact(self, word: str) -> list[Suggestion]:
        """Suggest for a word with a rule, or for a code or number, which matches only itself."""
        if replacement := self._rules.get(word):
            from rapidfuzz.distance import OSA

            return [Suggestion(replacement, OSA.distance(word, normalize(replacement)), 0.0)]
        vocabulary = self._vocabulary
        word_id = vocabulary.find_word_id(word)
        is_listed = 0 <= word_id < vocabulary.base_size and vocabulary.word_list_counts[word_id]
        is_known = (is_listed or vocabulary.get_count(word)) and not split_unspaced_word(word)
        return [Suggestion(word, 0, 0.0)] if is_known or word in self._rules else []

    def _suggest_batch(self, topn: int, words: list[str]) -> list[list[Suggestion]]:
        if self._word_channel is None:
            return [self.suggest(word, topn) for word in words]
        normalized_words = list(map(normalize, words))
        is_batched = [is_spellable(word) and word not in self._rules for word in normalized_words]
        batch = list(compress(normalized_words, is_batched))
        results = iter(self._word_channel.suggest_many(batch, min(topn, _MAX_SUGGESTIONS)))
        return [
            next(results) if in_batch else self.suggest(word, topn)
            for word, in_batch in zip(words, is_batched, strict=True)
        ]
