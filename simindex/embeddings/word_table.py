"""Each word's search terms, flags and hash seed, as arrays that kernels can read."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simindex.analysis.terms import Analyzer
from simindex.runtime.arrays import Array, compute_offsets, encode_utf8_batch, hash_strings

STOP_WORD_FLAG, ASCII_FLAG = 1, 2


class WordTable(NamedTuple):
    """One row for each word. A word's first term, the primary one, represents the whole word."""

    term_offsets: Array  # (words + 1,) int32, into `word_terms`
    word_terms: Array  # int32 term ids
    flags: Array  # (words,) uint8, of STOP_WORD_FLAG and ASCII_FLAG
    seeds: Array  # (words,) uint32, a hash of the word

    @classmethod
    def from_words(
        cls,
        words: Sequence[str],
        analyzer: Analyzer,
        assign_term_id: Callable[[str], int],
        word_languages: Mapping[str, Sequence[str]] | None,
    ) -> WordTable:
        term_counts, terms = analyzer.analyze_words(words, word_languages)
        stop_words = analyzer.stop_words
        is_stop_word = np.fromiter(map(stop_words.__contains__, words), np.uint8, len(words))
        is_ascii = np.fromiter(map(str.isascii, words), np.uint8, len(words))
        return cls(
            compute_offsets(term_counts).astype(np.int32),
            np.fromiter(map(assign_term_id, terms), np.int32, len(terms)),
            is_stop_word * np.uint8(STOP_WORD_FLAG) | is_ascii * np.uint8(ASCII_FLAG),
            hash_strings(encode_utf8_batch(words)).astype(np.uint32),
        )

    def slice_rows(self, start: int, end: int) -> WordTable:
        offsets = self.term_offsets[start : end + 1]
        terms = self.word_terms[offsets[0] : offsets[-1]]
        return WordTable(offsets - offsets[0], terms, self.flags[start:end], self.seeds[start:end])

    def get_primary_terms(self, word_ids: Array | slice) -> Array:
        return np.asarray(self.word_terms[self.term_offsets[:-1][word_ids]])

    def is_stop_word(self, word_ids: Array | slice) -> Array:
        return np.asarray(self.flags[word_ids] & STOP_WORD_FLAG != 0)


def estimate_document_frequencies(
    word_counts: Array, table: WordTable, term_count: int, passage_count: int
) -> Array:
    """Estimate how many passages have each term, by a Poisson model, where postings are absent."""
    occurrences = np.bincount(
        table.word_terms, np.repeat(word_counts, np.diff(table.term_offsets)), term_count
    )
    probabilities = -np.expm1(-occurrences / max(1, passage_count))
    return np.asarray(np.ceil(passage_count * probabilities), np.int32)
