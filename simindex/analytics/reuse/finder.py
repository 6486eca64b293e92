"""Reuse in a text, or among the stored documents, of one snapshot."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from simindex.analysis.tokenizer import split_unspaced_word, tokenize_with_spans
from simindex.analytics.reuse.alignment import (
    DOCUMENT,
    END,
    SOURCE,
    SOURCE_END,
    SOURCE_START,
    START,
    align_documents,
)
from simindex.analytics.reuse.seeds import TrigramIndex, compute_keys, get_trigram_index
from simindex.analytics.reuse.stretches import mark_pair_starts, select_stretches
from simindex.analytics.reuse.token_stream import locate_tokens
from simindex.codecs.vocabulary import Vocabulary
from simindex.embeddings.word_table import ASCII_FLAG
from simindex.results import TextReuse
from simindex.runtime.arrays import Array, compute_offsets, make_balanced_slices
from simindex.runtime.machine import get_available_threads
from simindex.runtime.parallel import map_in_threads
from simindex.runtime.properties import lazy_property
from simindex.search.index_reader import IndexReader

# A term's weight is its surprisal in bits. The maximum keeps a few rare names from being evidence.
_STOP_WORD_WEIGHT, _MIN_WEIGHT, _MAX_WEIGHT = 2, 4, 12
# In a smaller corpus a word is frequent because of the topic, or because it was copied.
_MIN_CORPUS_TOKENS = 100_000
_BLOCK_TOKENS = 1 << 18


def compute_term_weights(vocabulary: Vocabulary, excluded_terms: Array) -> Array:
    """Return each term's weight, and 0 for the id -1. `excluded_terms` are tokens not to count."""
    table = vocabulary.table
    terms = table.get_primary_terms(slice(None))
    counts = np.bincount(terms, vocabulary.counts, vocabulary.term_count)
    counts -= np.bincount(excluded_terms, minlength=len(counts))
    surprisals = np.log2(max(counts.sum(), _MIN_CORPUS_TOKENS) / np.maximum(counts, 1))
    weights = np.clip(surprisals, _MIN_WEIGHT, _MAX_WEIGHT).round().astype(np.uint8)
    weights[terms[table.is_stop_word(slice(None))]] = _STOP_WORD_WEIGHT
    # The character bigrams of a script without spaces overlap, so each has half the information.
    candidates = np.flatnonzero((table.flags & ASCII_FLAG == 0) & (np.diff(table.term_offsets) > 1))
    bigrams = [id for id in candidates.tolist() if split_unspaced_word(vocabulary.get_word(id)[0])]
    weights[terms[bigrams]] //= 2
    return np.append(weights, np.uint8(0))


class ReuseFinder:
    """Document ids run through the segments of `reader`."""

    def __init__(self, reader: IndexReader, vocabulary: Vocabulary) -> None:
        self._reader = reader
        self._vocabulary = vocabulary
        self._document_bases = [0, *accumulate(item.document_count for item in reader.segments)]

    @lazy_property
    def _index(self) -> TrigramIndex:
        return get_trigram_index(self._reader.segments, self._vocabulary.table)

    @lazy_property
    def _term_weights(self) -> Array:
        duplicate_terms = self._index.get_duplicate_terms(self._select_documents(None))
        return compute_term_weights(self._vocabulary, duplicate_terms)

    def find_reuse(self, text: str | None, where: object, against: object) -> list[TextReuse]:
        """See `Index.find_reuse`."""
        checked_mask = source_mask = self._select_documents(where)
        if against is not None:
            source_mask = self._select_documents(against)
            if text is not None:
                source_mask &= checked_mask
            elif where is None:
                checked_mask &= ~source_mask
        if not (checked_mask.any() and source_mask.any()):
            return []
        if text is None:
            return self._check_documents(checked_mask, source_mask)
        return self._check_text(text, source_mask)

    def _select_documents(self, where: object) -> Array:
        """Return the mask of the live documents that pass a filter."""
        mask = np.zeros(self._document_bases[-1], bool)
        bases = dict(zip(self._reader.passage_bases, self._document_bases, strict=True))
        for doc_set in self._reader.select_passages(where):
            first_passages, base = (
                doc_set.segment.passage_layout.offsets,
                bases[doc_set.passage_base],
            )
            mask[base : base + doc_set.segment.document_count] = (
                doc_set.is_match_all or doc_set.mask[first_passages[:-1]]
            )
        return mask

    def _check_text(self, text: str, source_mask: Array) -> list[TextReuse]:
        tokens, vocabulary = tokenize_with_spans(text), self._vocabulary
        term_by_word = {
            word: vocabulary.get_term_ids(word, vocabulary.find_word_id(word))[0]
            for word in {token[0] for token in tokens}
        }
        terms = np.array([term_by_word[token[0]] for token in tokens], np.int32)
        offsets = np.array([0, len(terms)], np.int64)
        seeds = self._index.find_seeds(compute_keys(terms, offsets), len(terms), source_mask, False)
        weights, documents = self._term_weights[terms], np.zeros(1, np.int64)
        rows = align_documents(self._index, terms, weights, seeds, offsets, documents)
        if not len(rows := select_stretches(rows)):
            return []
        ranges = rows[:, [START, END]].tolist()
        spans = [[tokens[start][1], tokens[end - 1][2]] for start, end in ranges]
        source_spans = self._locate_ranges(rows[:, [SOURCE_START, SOURCE_END]])
        return self._create_results(rows, spans, source_spans, np.diff(offsets), False)

    def _check_documents(self, checked_mask: Array, source_mask: Array) -> list[TextReuse]:
        index, documents = self._index, np.flatnonzero(checked_mask)
        terms, lengths = index.stream.terms, index.stream.document_lengths
        seeds = index.find_seeds(index.select_keys(checked_mask), len(terms), source_mask, True)
        weights, offsets = self._term_weights[terms], index.document_offsets

        def check_block(block: slice) -> Array:
            rows = align_documents(index, terms, weights, seeds, offsets, documents[block])
            return select_stretches(rows)

        blocks = make_balanced_slices(compute_offsets(lengths[documents]), _BLOCK_TOKENS)
        row_blocks = list(map_in_threads(check_block, blocks, get_available_threads()))
        if not any(map(len, row_blocks)):
            return []
        rows = np.concatenate(row_blocks)
        spans = self._locate_ranges(rows[:, [START, END, SOURCE_START, SOURCE_END]].reshape(-1, 2))
        return self._create_results(rows, spans[::2], spans[1::2], lengths, True)

    def _locate_ranges(self, ranges: Array) -> list[list[int]]:
        """Convert ranges of positions to character spans in their documents."""
        index, positions = self._index, (ranges - [0, 1]).ravel()
        spans = locate_tokens(
            index.stream, index.passage_offsets, self._reader.hit_reader, positions
        )
        return list(spans.reshape(-1, 4)[:, [0, 3]].tolist())

    def _create_results(
        self,
        rows: Array,
        spans: Sequence[Sequence[int]],
        source_spans: Sequence[Sequence[int]],
        lengths: Array,
        is_stored: bool,
    ) -> list[TextReuse]:
        """Return one result per document and source, by descending coverage."""
        pair_starts = np.flatnonzero(mark_pair_starts(rows))
        documents, sources = rows[pair_starts, DOCUMENT], rows[pair_starts, SOURCE]
        coverages = np.add.reduceat(rows[:, END] - rows[:, START], pair_starts) / lengths[documents]
        span_pairs = [
            ((span[0], span[1]), (source_span[0], source_span[1]))
            for span, source_span in zip(spans, source_spans, strict=True)
        ]
        results = map(
            TextReuse,
            self._get_external_ids(documents) if is_stored else [None] * len(documents),
            self._get_external_ids(sources),
            coverages.tolist(),
            (span_pairs[start:end] for start, end in pairwise([*pair_starts.tolist(), len(rows)])),
        )
        return sorted(results, key=lambda result: -result.coverage)

    def _get_external_ids(self, documents: Array) -> list[str]:
        documents, inverse = np.unique(documents, return_inverse=True)
        segment_indices = np.searchsorted(self._document_bases, documents, "right") - 1
        ids = [
            self._reader.segments[index].get_external_id(document - self._document_bases[index])
            for index, document in zip(segment_indices.tolist(), documents.tolist(), strict=True)
        ]
        return list(map(ids.__getitem__, inverse.tolist()))
