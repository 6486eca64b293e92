"""The corpus's spelling tables for one snapshot: the stored ones, and those built in memory.

Words that are new since the base image, or much more frequent, are indexed in tiers, so that a
small commit reindexes only a few words. Tiers are immutable, and snapshots share them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simindex.codecs.vocabulary import Vocabulary
from simindex.runtime.arrays import Array, Arrays
from simindex.spelling.alphabet import is_spellable
from simindex.spelling.corpus_tables import (
    BIGRAMS_DATASET,
    WORDS_DATASET,
    CorpusTotals,
    build_corpus_index,
)
from simindex.spelling.delete_index import EMPTY_INDEX
from simindex.spelling.priors import CorpusStatistics, compute_half_discount_count

# A word is reindexed when its count exceeds this multiple of the count that it was indexed with.
_REINDEX_FACTOR = 2
# The maximum word count of each tier after the first. Building them takes about 10 ms and 1 ms.
_TIER_CAPACITIES = 4096, 128


class _Tier(NamedTuple):
    """A delete index of `word_ids`, valid for each word up to its item of `max_counts`."""

    delete_index: Array
    word_ids: Array
    max_counts: Array


_EMPTY_TIER = _Tier(EMPTY_INDEX, np.zeros(0, np.int64), np.zeros(0, np.int64))
_EMPTY_TIERS = (_EMPTY_TIER,) * (1 + len(_TIER_CAPACITIES))


def get_or_compute[Value](
    cache: dict[str, Any], name: str, key: object, compute: Callable[[], Value]
) -> Value:
    """Return the value cached under `name` if its key equals `key`; else compute and replace it.

    The key and the value are stored together, so a race between threads only repeats work.
    """
    entry: tuple[object, Value] | None = cache.get(name)
    if entry is None or (entry[0] is not key and entry[0] != key):
        entry = cache[name] = key, compute()
    return entry[1]


class SnapshotTables:
    """The language-independent data of a snapshot. All snapshots of a file share `cache`."""

    def __init__(
        self,
        arrays: Arrays,
        vocabulary: Vocabulary,
        protected_words: list[str],
        cache: dict[str, Any],
    ) -> None:
        totals = CorpusTotals.from_arrays(arrays)
        self.vocabulary, self.cache = vocabulary, cache
        self.half_discount_count = compute_half_discount_count(totals.total_frequency)
        self._word_list_scale = totals.word_list_scale

        tiers = cache["tiers"] = self._update_tiers(cache.get("tiers", _EMPTY_TIERS))
        protected_index = get_or_compute(
            cache, "protected", protected_words, lambda: self._index_protected(protected_words)
        )
        indexes = arrays[WORDS_DATASET], *(tier.delete_index for tier in tiers), protected_index
        self.delete_indexes = [index for index in indexes if index is not EMPTY_INDEX]
        self.bigrams = arrays[BIGRAMS_DATASET]

        live_tokens = int(vocabulary.counts.sum())
        token_count = max(totals.total_frequency + live_tokens - totals.token_count, 1.0)
        vocabulary_size = totals.spellable_count + len(vocabulary) - vocabulary.base_size
        singleton_rate = totals.singleton_count / token_count
        self.statistics = CorpusStatistics(token_count, vocabulary_size, singleton_rate)

    def _index_protected(self, protected_words: list[str]) -> Array:
        words = list(filter(is_spellable, protected_words))
        word_ids = np.array(list(map(self.vocabulary.find_word_id, words)), np.int64)
        frequencies, is_valid = np.ones(len(words)), np.ones(len(words), bool)
        return build_corpus_index(words, word_ids, frequencies, is_valid, self.half_discount_count)

    def _update_tiers(self, tiers: tuple[_Tier, ...]) -> tuple[_Tier, ...]:
        """Return tiers that cover this vocabulary, reusing those of any snapshot of the file."""
        vocabulary = self.vocabulary
        counts, base_size = vocabulary.counts, vocabulary.base_size
        grown_ids = np.flatnonzero(counts[:base_size] > _REINDEX_FACTOR * vocabulary.base_counts)
        # Item n has the words that neither the base nor the first n tiers cover.
        uncovered_ids = [np.append(grown_ids, base_size + np.flatnonzero(counts[base_size:]))]
        for tier in tiers:
            uncovered_ids.append(_find_uncovered_ids(tier, uncovered_ids[-1], counts))
        if not len(uncovered_ids[-1]):
            return tiers
        level = len(tiers) - 1
        while level and len(uncovered_ids[level]) > _TIER_CAPACITIES[level - 1]:
            level -= 1
        return *tiers[:level], self._build_tier(uncovered_ids[level]), *_EMPTY_TIERS[level + 1 :]

    def _build_tier(self, word_ids: Array) -> _Tier:
        vocabulary = self.vocabulary
        max_counts = _REINDEX_FACTOR * vocabulary.counts[word_ids].astype(np.int64)
        list_counts = np.zeros(len(word_ids))
        base_ids = word_ids[: np.searchsorted(word_ids, vocabulary.base_size)]
        list_counts[: len(base_ids)] = self._word_list_scale * vocabulary.word_list_counts[base_ids]
        is_listed = list_counts > 0
        # With its maximum count as the stored weight, a word is never pruned too early. Its final
        # weight comes from its live count.
        frequencies = np.where(is_listed, max_counts / _REINDEX_FACTOR + list_counts, max_counts)
        words = list(map(vocabulary.get_word, word_ids.tolist()))
        spellable = np.flatnonzero(list(map(is_spellable, words)))
        delete_index = build_corpus_index(
            [words[word_index] for word_index in spellable.tolist()],
            word_ids[spellable],
            frequencies[spellable],
            is_listed[spellable],
            self.half_discount_count,
        )
        return _Tier(delete_index, word_ids, max_counts)


def _find_uncovered_ids(tier: _Tier, word_ids: Array, counts: Array) -> Array:
    """Return those `word_ids` that `tier` lacks, or whose count exceeds their maximum in it."""
    if not len(tier.word_ids):
        return word_ids
    max_counts = np.zeros(max(len(counts), tier.word_ids[-1] + 1), tier.max_counts.dtype)
    max_counts[tier.word_ids] = tier.max_counts
    uncovered_ids: Array = word_ids[counts[word_ids] > max_counts[word_ids]]
    return uncovered_ids
