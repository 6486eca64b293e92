"""The spelling arrays that a build stores: the corpus's delete index, bigrams and totals."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from simindex.runtime.arrays import Array, Arrays
from simindex.runtime.parallel import run_concurrently
from simindex.spelling.alphabet import encode_code_points, is_spellable
from simindex.spelling.bigrams import build_bigram_table
from simindex.spelling.delete_index import ALL_KEYS, EMPTY_INDEX, NEAR_KEYS, build_delete_index
from simindex.spelling.priors import compute_half_discount_count, discount_frequency

if TYPE_CHECKING:
    from scipy.sparse import csr_array

WORDS_DATASET, BIGRAMS_DATASET = "spelling/words", "spelling/pairs"
_TOTALS_DATASET = "spelling/totals"

# Word list counts are scaled to sum to at most the corpus size, or this if the corpus is smaller.
_MIN_WORD_LIST_TOKENS = 1_000_000
# Rarer words are indexed under `NEAR_KEYS` only, so that the index grows slowly.
_MAX_ALL_KEYS_WORDS = 60_000

_SUFFIX_SAMPLE_SIZE = 20_000  # Enough words to identify the most frequent suffixes.
_SUFFIX_COUNT = 5  # In English: s, ed, ing, d and ly.
_MAX_SUFFIX_LENGTH = 3  # The most frequent inflections of European languages are no longer.
_MIN_STEM_LENGTH = 4  # A shorter word is often a prefix of another by chance.


class CorpusTotals(NamedTuple):
    """The stored totals, in the order of their dataset."""

    total_frequency: float  # `token_count` plus the word lists' counts times `word_list_scale`.
    token_count: float
    word_list_scale: float
    spellable_count: float  # Distinct spellable words.
    singleton_count: float  # Those that occur once and are in no word list.

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> CorpusTotals:
        return cls(*arrays[_TOTALS_DATASET].tolist())


def build_spelling_arrays(
    words: list[str], counts: Array, word_list_counts: Array, bigram_counts: csr_array, threads: int
) -> dict[str, Array]:
    """All inputs are indexed by vocabulary id. `bigram_counts[i, j]` counts word j after word i."""
    max_list_tokens = max(int(counts.sum()), _MIN_WORD_LIST_TOKENS)
    list_scale = min(1.0, max_list_tokens / max(1.0, word_list_counts.sum(dtype=float)))
    frequencies = counts + list_scale * word_list_counts
    total_frequency = frequencies.sum()
    is_indexed = np.fromiter(map(is_spellable, words), bool, len(words)) & (frequencies > 0)
    word_ids = np.flatnonzero(is_indexed)
    indexed_words = [words[word_id] for word_id in word_ids.tolist()]
    is_listed = word_list_counts[word_ids] > 0
    half_discount_count = compute_half_discount_count(total_frequency)
    delete_index, bigrams = run_concurrently(
        threads,
        lambda: build_corpus_index(
            indexed_words, word_ids, frequencies[word_ids], is_listed, half_discount_count
        ),
        lambda: build_bigram_table(bigram_counts),
    )
    singleton_count = int(np.count_nonzero((counts[word_ids] == 1) & ~is_listed))
    totals = CorpusTotals(total_frequency, counts.sum(), list_scale, len(word_ids), singleton_count)
    return {
        WORDS_DATASET: delete_index,
        BIGRAMS_DATASET: bigrams,
        _TOTALS_DATASET: np.array(totals, np.float64),
    }


def build_corpus_index(
    words: Sequence[str],
    word_ids: Array,
    frequencies: Array,
    is_valid: Array,
    half_discount_count: float,
) -> Array:
    """Build a delete index of spellable words in any order. `is_valid` marks the user's words."""
    if not words:
        return EMPTY_INDEX
    discounted = discount_frequency(frequencies, half_discount_count)
    weights = np.log(np.where(is_valid, frequencies, discounted))
    order = np.argsort(-weights, kind="stable")
    words = [words[word_index] for word_index in order.tolist()]
    is_valid, weights = is_valid[order], weights[order]
    cutoff_weight = weights[_MAX_ALL_KEYS_WORDS] if len(words) > _MAX_ALL_KEYS_WORDS else -np.inf
    key_levels = np.where(is_valid | (weights > cutoff_weight), ALL_KEYS, NEAR_KEYS)
    inflection_scores = _compute_inflection_scores(words, frequencies[order])
    return build_delete_index(
        words, word_ids[order], weights, is_valid, key_levels, inflection_scores
    )


def _compute_inflection_scores(words: Sequence[str], frequencies: Array) -> Array:
    """Return the nats of evidence that each word is correct, from the frequency of its inflections.

    `words` must be sorted with the most frequent first.
    """
    word_indices = dict(zip(words, range(len(words)), strict=True))
    letters = encode_code_points(words)
    word_ends = np.flatnonzero(letters == 0)
    inflected_totals = np.zeros(len(words) + 1)  # The last item collects the unknown stems.
    for suffix in _find_frequent_suffixes(words[:_SUFFIX_SAMPLE_SIZE]):
        endings = letters[word_ends[:, None] + np.arange(-len(suffix), 0)]
        forms = np.flatnonzero((endings == encode_code_points([suffix])[:-1]).all(axis=1))
        stems = [word_indices.get(words[form][: -len(suffix)], -1) for form in forms.tolist()]
        inflected_totals[stems] += frequencies[forms]
    scores: Array = 2 * np.log1p(inflected_totals[:-1] / frequencies)
    return scores


def _find_frequent_suffixes(words: Sequence[str]) -> list[str]:
    """Return the suffixes that most often turn one of `words` into another, such as "s"."""
    stems = {word for word in words if len(word) >= _MIN_STEM_LENGTH}
    lengths = range(1, _MAX_SUFFIX_LENGTH + 1)
    suffix_counts = Counter(
        word[-length:] for word in words for length in lengths if word[:-length] in stems
    )
    return [suffix for suffix, _ in suffix_counts.most_common(_SUFFIX_COUNT)]
