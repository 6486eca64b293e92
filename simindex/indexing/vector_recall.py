"""Measurement of the approximate passage search's recall against exact search, on a sample."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from simindex.analysis.term_weighting import compute_idf
from simindex.ann.calibration import RECALL_AT, RecallCheck
from simindex.ann.neighbors import IvfIndex, SearchParameters, normalize_rows
from simindex.codecs.postings import Postings
from simindex.codecs.segment_reader import SegmentReader
from simindex.embeddings.bag_of_words import Bags, build_bags
from simindex.embeddings.text_vectors import TextEmbedding
from simindex.embeddings.word_table import WordTable
from simindex.runtime.arrays import Array, compute_offsets, make_readonly
from simindex.runtime.machine import get_available_threads
from simindex.runtime.parallel import limit_blas_threads, make_slices, map_in_threads
from simindex.runtime.pinned import Pinned
from simindex.runtime.top_k import create_heaps, decode_heap
from simindex.search.query.records import join_term_records, pack_term
from simindex.search.scoring.max_score import collect_max_score
from simindex.search.scoring.vectors import KEYWORD_CANDIDATES

# Above the documented 0.97, to allow for sampling error.
TARGET_RECALL = 0.98
# Blended queries are easier than an encoder's real ones, which are further from all passages:
# questions about Wikipedia sentences missed two to three times as many neighbors.
BLENDED_TARGET_RECALL = 0.995
_QUERY_COUNT = 160
_MAX_QUERY_WORDS = 4
# More than ten exact neighbors are kept, to recognize the passages that tie with the tenth.
_EXACT_K = 32
_TIE_TOLERANCE = 1e-5
_GROUP_SIZE = 16
_BLOCK_SIZE = 4096

# Passage ids and scores, each of shape (query count, at most _EXACT_K), in no order.
type TopK = tuple[Array, Array]


class SampleQueries(NamedTuple):
    vectors: Array
    keyword_candidates: list[Array]  # the passage ids that a search adds to those from FAISS


def sample_word_queries(
    bags: Bags,
    embedding: TextEmbedding,
    table: WordTable,
    postings: Postings,
    checked_count: int,
    seed: int,
) -> SampleQueries:
    """Draw a few words from random `bags`: like real queries, and harder than whole passages.

    Only content words with vectors are drawn, as the distant neighbors of a hashed word are random.
    Keyword candidates come from the first `checked_count` passages.
    """
    rng, query_words, candidates = np.random.default_rng(seed), [], []
    is_eligible = ~table.is_stop_word(bags.word_ids) & (bags.word_ids < len(embedding.vectors))
    is_eligible |= not is_eligible.any()
    eligible_counts = np.diff(compute_offsets(is_eligible[bags.columns])[bags.offsets])
    passage_mask = make_readonly(np.arange(len(postings.lengths)) < checked_count)
    for bag_index in rng.choice(np.flatnonzero(eligible_counts), _QUERY_COUNT):
        columns = bags.columns[bags.offsets[bag_index] : bags.offsets[bag_index + 1]]
        word_ids = rng.permutation(bags.word_ids[columns[is_eligible[columns]]])[:_MAX_QUERY_WORDS]
        query_words.append(word_ids)
        terms = np.unique(table.get_primary_terms(word_ids))
        terms = terms[[postings.get_document_frequency(term) > 0 for term in terms.tolist()]]
        candidates.append(_find_keyword_candidates(postings, terms, passage_mask))
    offsets = compute_offsets(list(map(len, query_words)))
    vectors, _ = embedding.embed_bags(build_bags(np.concatenate(query_words), offsets))
    return SampleQueries(vectors, candidates)


def _find_keyword_candidates(postings: Postings, terms: Array, passage_mask: Array) -> Array:
    """Return the top passages in `passage_mask` by BM25 for `terms`, which `postings` has."""
    if not len(terms):  # The words are only in captions.
        return np.zeros(0, np.int64)
    postings = postings.select_terms(terms)
    weights = compute_idf(np.diff(postings.offsets), len(passage_mask))
    query = join_term_records([b"".join(map(pack_term, postings.terms, weights))])
    pinned, heaps = Pinned(postings), create_heaps(1, KEYWORD_CANDIDATES)
    collect_max_score(pinned.address, query, postings.mean_length, passage_mask, 0, heaps)
    return decode_heap(heaps[0])[0]


def sample_blended_queries(vectors: Array, seed: int) -> SampleQueries:
    """Draw queries for dense `vectors`: each is one random vector plus half of another."""
    primary, secondary = vectors[
        np.random.default_rng(seed).choice(len(vectors), (2, _QUERY_COUNT))
    ]
    queries, _ = normalize_rows(primary + secondary / 2)
    return SampleQueries(queries, [np.zeros(0, np.int64)] * _QUERY_COUNT)


def find_exact_top_k(vectors: Array, first_id: int, queries: Array) -> TopK:
    """Return each query's exact neighbors among `vectors`, whose ids start at `first_id`."""
    group_count = -(-len(vectors) // _GROUP_SIZE)
    scores = np.empty((len(queries), group_count * _GROUP_SIZE), np.float32)
    scores[:, len(vectors) :] = -np.inf
    np.matmul(queries, vectors.T, out=scores[:, : len(vectors)])
    # The top scores are in the strided groups with the top maxima, which are much faster to select.
    maxima = scores.reshape(len(queries), _GROUP_SIZE, -1).max(axis=1)
    groups, _ = _select_top_k(np.broadcast_to(np.arange(group_count), maxima.shape), maxima)
    indices = np.hstack([groups + start for start in range(0, scores.shape[1], group_count)])
    return _select_top_k(first_id + indices, np.take_along_axis(scores, indices, 1))


def merge_top_k(blocks: Sequence[TopK]) -> TopK:
    """Return each query's best neighbors over all `blocks`."""
    return _select_top_k(*(np.hstack(arrays) for arrays in zip(*blocks, strict=True)))


def _select_top_k(ids: Array, scores: Array) -> TopK:
    k = min(_EXACT_K, scores.shape[1])
    indices = np.argpartition(scores, -k, axis=1)[:, -k:]
    return np.take_along_axis(ids, indices, 1), np.take_along_axis(scores, indices, 1)


def create_recall_check(index: IvfIndex, queries: SampleQueries, exact: TopK) -> RecallCheck:
    """Return a check of `index` against the `exact` neighbors of `queries`."""
    sorted_scores = -np.sort(-exact[1], axis=1)
    # If the tie with the tenth extends beyond `_EXACT_K`, a miss cannot be detected.
    is_usable = sorted_scores[:, :RECALL_AT].min(axis=1) > sorted_scores[:, -1] + _TIE_TOLERANCE
    cases = list(compress(zip(*queries, *exact, strict=True), is_usable))

    def find_retrieved_scores(case_index: int, parameters: SearchParameters) -> Array:
        vector, keyword_candidates, exact_ids, exact_scores = cases[case_index]
        candidates, _ = index.find_candidates(vector, RECALL_AT, parameters)
        candidates = np.append(candidates, keyword_candidates)
        return np.asarray(exact_scores[(exact_ids[:, None] == candidates).any(axis=1)])

    return RecallCheck(find_retrieved_scores, list(sorted_scores[is_usable, :RECALL_AT]))


def measure_segment_recall(
    segment: SegmentReader, embedding: TextEmbedding, table: WordTable, seed: int
) -> float:
    """Return the recall over all passages. Pass another `seed` than the one that calibrated it."""
    vectors, passage_count = segment.vectors, segment.passage_count
    if not vectors.calibration:
        return 1.0
    if segment.manifest.is_dense:
        queries = sample_blended_queries(vectors.dense, seed)
    else:
        passage_ids = np.flatnonzero(vectors.norms)
        bags = segment.read_embedded_bags(passage_ids[:: 1 + len(passage_ids) // _BLOCK_SIZE])
        queries = sample_word_queries(bags, embedding, table, segment.postings, passage_count, seed)

    def search_block(rows: slice) -> TopK:
        if segment.manifest.is_dense:
            block = vectors.dense[rows]
        else:
            passage_ids = np.arange(rows.start, rows.stop)
            block, _ = embedding.embed_bags(segment.read_embedded_bags(passage_ids))
        return find_exact_top_k(block, rows.start, queries.vectors)

    with limit_blas_threads():
        slices = make_slices(passage_count, _BLOCK_SIZE)
        blocks = list(map_in_threads(search_block, slices, get_available_threads()))
    check = create_recall_check(vectors.index, queries, merge_top_k(blocks))
    return check.measure_recall(SearchParameters(*vectors.calibration[:2]))
