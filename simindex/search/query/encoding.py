"""Encodes a batch of parsed queries as the record arrays that kernels take."""

from collections.abc import Iterable, Sequence
from heapq import nlargest

import numpy as np

from simindex.runtime.arrays import Array
from simindex.search.query.parsed_query import MAX_ALIGNED_WORDS, ParsedQuery
from simindex.search.query.records import (
    WORD_RECORD,
    join_term_records,
    pack_required_term,
    pack_variant,
)
from simindex.search.statistics import QueryWord


def encode_for_retrieval(
    queries: Sequence[ParsedQuery], required_terms: Iterable[int] = ()
) -> Array:
    """Return the `TERM_RECORD`s of each query's content words, variants and `required_terms`."""
    suffix = b"".join(map(pack_required_term, required_terms)) if required_terms else b""
    return join_term_records(
        [_pack_terms(query, query.content_words, 0) + suffix for query in queries]
    )


def encode_for_rescoring(queries: Sequence[ParsedQuery]) -> tuple[Array, Array, Array]:
    """Return the `TERM_RECORD`s and `WORD_RECORD`s of all words, and offsets into the latter.

    Each query has two runs of word records: its distinct words, then its token sequence. The
    first `MAX_ALIGNED_WORDS` distinct words, the aligned words, are those with the highest weights.
    """
    packed_terms, packed_words, offsets = [], [], [0]
    for query in queries:
        words = query.words
        if len(words) > MAX_ALIGNED_WORDS:
            aligned_words = set(nlargest(MAX_ALIGNED_WORDS, words, lambda word: word.weights[0]))
            words = sorted(words, key=lambda word: word not in aligned_words)
        packed_terms.append(_pack_terms(query, words, MAX_ALIGNED_WORDS))
        for run in (words, query.sequence):
            packed_words += [word.word_record for word in run]
            offsets.append(len(packed_words))
    word_records = np.frombuffer(b"".join(packed_words), WORD_RECORD)
    return join_term_records(packed_terms), word_records, np.array(offsets, np.int64)


def _pack_terms(query: ParsedQuery, words: Sequence[QueryWord], aligned_count: int) -> bytes:
    records = [word.term_records for word in words]
    if query.variants:
        word_bits = {word.text: 1 << index for index, word in enumerate(words[:aligned_count])}
        for word, weight, covered_texts in query.variants:
            covered_words = sum({word_bits.get(text, 0) for text in covered_texts})
            records.append(pack_variant(word.terms[0], weight, covered_words))
    return b"".join(records)
