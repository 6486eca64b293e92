"""The term statistics of a snapshot, and the query word weights that follow from them."""

from dataclasses import dataclass, field

import numpy as np

from simindex.analysis.term_weighting import STOP_WEIGHT, compute_idf
from simindex.analysis.terms import ThreadLocalAnalyzer
from simindex.codecs.segment_reader import SegmentReader
from simindex.codecs.vocabulary import Vocabulary
from simindex.embeddings.word_table import ASCII_FLAG, STOP_WORD_FLAG, estimate_document_frequencies
from simindex.runtime.arrays import Array, make_readonly
from simindex.runtime.properties import lazy_property
from simindex.search.query.records import pack_term, pack_word

# The weight of each part of a code or compound, relative to the whole word.
PART_WEIGHT = 0.25
# Words recur across queries, and this many cached words take a few megabytes.
_MAX_CACHED_WORDS = 1 << 14


@dataclass(slots=True, eq=False)
class QueryWord:
    """A distinct word of a query, resolved against the vocabulary."""

    text: str
    term_frequency: int  # its number of occurrences in the query
    id: int  # -1 if out of vocabulary
    fallback_id: int  # `id`, else the id of the most frequent word with the same stem, else -1
    terms: list[int]  # the primary term, then the parts; -1 for one that is out of vocabulary
    term_texts: list[str]
    weights: list[float]  # of each term, for one occurrence
    is_stop: bool
    is_indexed: bool  # whether a passage or label, possibly deleted, contains one of its terms
    term_records: bytes = field(init=False)  # a packed `TERM_RECORD` for each term
    word_record: bytes = field(init=False)  # its packed `WORD_RECORD`

    def __post_init__(self) -> None:
        frequency = self.term_frequency
        total_weights = [weight * frequency for weight in self.weights]
        self.term_records = b"".join(map(pack_term, self.terms, total_weights))
        flags = STOP_WORD_FLAG * self.is_stop | ASCII_FLAG * self.text.isascii()
        self.word_record = pack_word(
            self.weights[0], self.id, self.fallback_id, self.terms[0], frequency, flags
        )

    def copy_with_frequency(self, term_frequency: int) -> QueryWord:
        # This is several times faster than `dataclasses.replace`.
        return QueryWord(
            self.text, term_frequency, self.id, self.fallback_id, self.terms, self.term_texts,
            self.weights, self.is_stop, self.is_indexed,
        )  # fmt: skip


class CollectionStatistics:
    """Statistics over all segments. Deleted passages count until a merge removes them."""

    def __init__(
        self, vocabulary: Vocabulary, segments: list[SegmentReader], words_only: bool
    ) -> None:
        self.vocabulary = vocabulary
        self.term_analyzer = ThreadLocalAnalyzer(
            vocabulary.base.languages, vocabulary.base.tokenizer_version
        )
        manifests = [segment.manifest for segment in segments]
        self.passage_count = sum(
            manifest.passage_count - (0 if manifest.label_count else manifest.blank_passage_count)
            for manifest in manifests
        )
        token_count = sum(manifest.token_count for manifest in manifests)
        self.mean_length = max(1.0, token_count / max(1, self.passage_count))
        if words_only:
            frequencies = estimate_document_frequencies(
                vocabulary.counts, vocabulary.table, vocabulary.term_count, self.passage_count
            )
        else:
            frequencies = _sum_document_frequencies(segments, vocabulary.term_count)
        self.document_frequencies = make_readonly(frequencies)
        self._frequency_view = frequencies.data  # A memoryview is faster to index than an array.
        self._stop_words = vocabulary.stop_words
        self._word_cache: dict[str, QueryWord] = {}
        self._absent_compounds: set[str] = set()
        # For cached words, the alternative spellings that unfiltered searches add as variants.
        self.alternatives_cache: dict[str, list[str]] = {}

    def get_document_frequency(self, term_id: int) -> int:
        return self._frequency_view[term_id] if term_id >= 0 else 0

    def compute_term_idf(self, term_id: int) -> float:
        return float(compute_idf(self.get_document_frequency(term_id), self.passage_count))

    @lazy_property
    def stop_word_mask(self) -> Array:
        """For each word id, whether it is a stop word."""
        return self.vocabulary.table.is_stop_word(slice(None))

    def get_word(self, text: str) -> QueryWord:
        """Return the `QueryWord` for one occurrence of a normalized word."""
        if word := self._word_cache.get(text):
            return word
        if len(self._word_cache) >= _MAX_CACHED_WORDS:
            self._word_cache, self.alternatives_cache = {}, {}
        word = self._word_cache[text] = self._create_word(text)
        return word

    def get_words(self, tokens: list[str]) -> list[QueryWord]:
        """Return `get_word` of each token."""
        words = list(map(self._word_cache.get, tokens))
        return words if all(words) else list(map(self.get_word, tokens))  # type: ignore[return-value]

    def _create_word(self, text: str) -> QueryWord:
        vocabulary = self.vocabulary
        word_id = vocabulary.find_word_id(text)
        terms = vocabulary.get_term_ids(text, word_id)
        if word_id >= 0:
            fallback_id, term_texts = word_id, list(map(vocabulary.get_term, terms))
        else:
            fallback_id = vocabulary.get_example_word_id(terms[0])
            term_texts = vocabulary.analyze_unknown_word(text)
        is_stop = text in self._stop_words
        word_weight = STOP_WEIGHT if is_stop else 1.0
        weights = [
            self.compute_term_idf(term_id) * word_weight * (PART_WEIGHT if index else 1)
            for index, term_id in enumerate(terms)
        ]
        is_indexed = any(map(self.get_document_frequency, terms))
        return QueryWord(
            text, 1, word_id, fallback_id, terms, term_texts, weights, is_stop, is_indexed
        )

    def find_compound(self, first: str, second: str) -> QueryWord | None:
        """Return the concatenation of two adjacent words, if it is an indexed content word.

        A stop word never starts a compound, so "a round" does not match "around".
        """
        if first in self._stop_words or (text := first + second) in self._absent_compounds:
            return None
        if not self.vocabulary.occurs_in_text(text):
            if len(self._absent_compounds) >= _MAX_CACHED_WORDS:
                self._absent_compounds = set()
            self._absent_compounds.add(text)
            return None
        word = self.get_word(text)
        return word if word.is_indexed and not word.is_stop and not word.text.isdigit() else None


def _sum_document_frequencies(segments: list[SegmentReader], term_count: int) -> Array:
    """Return, for each term, the number of passages and labels that contain it."""
    base, *deltas = segments
    frequencies = np.zeros(term_count, np.int32)
    frequencies[: len(base.document_frequencies)] = base.document_frequencies
    for segment in deltas:
        if segment.document_count:
            segment.postings.add_document_frequencies(frequencies)
            segment.label_postings.add_document_frequencies(frequencies)
    return frequencies
