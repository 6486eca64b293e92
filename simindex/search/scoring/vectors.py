"""Nearest-neighbor retrieval of passages: approximate candidates, rescored with exact cosines."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from simindex.ann.calibration import RECALL_AT
from simindex.ann.int8_scan import scan_int8
from simindex.ann.neighbors import SearchParameters, select_top_k
from simindex.codecs.segment_reader import SegmentReader
from simindex.embeddings.bag_of_words import compute_log_tf, compute_row_products
from simindex.embeddings.text_vectors import TextEmbedding
from simindex.runtime.arrays import Array, compute_offsets, make_balanced_slices
from simindex.runtime.top_k import ScoredIds, collect_hits
from simindex.search.index_reader import DocIdSet, IndexReader
from simindex.search.planner import select_vector_scan
from simindex.search.query.parsed_query import ParsedQuery
from simindex.search.text_model import TextModel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# BM25 adds this many candidates, as FAISS's lists miss a passage that shares one rare word with the
# query and is otherwise about something else.
KEYWORD_CANDIDATES = 50
# The maximum error of a cosine from int8 and from float32 vectors. All passages within it of the
# k-th are rescored.
_INT8_ERROR, _FLOAT32_ERROR = 0.004, 1e-6
# Hybrid search probes this fraction of the calibrated lists. Its candidates count only if they are
# close, so under a filter the fraction grows only with the square root of the selectivity.
_HYBRID_PROBE_FRACTION = 1 / 12
# FAISS's product codes, with four bits per two dimensions, shrink a cosine by about this factor.
_PQ_COSINE_SHRINKAGE = 0.9

# The matrix below is built in blocks of about this many tokens, with an allowance per caption.
_BLOCK_TOKENS, _CAPTION_LENGTH = 1 << 18, 8

# For exact scans: each segment's matrix of passages by words, with values 1 + ln tf.
_log_tf_matrices: WeakKeyDictionary[SegmentReader, csr_array] = WeakKeyDictionary()


class QueryVectors(dict[int, Array | None]):
    """The vector of each query of a batch by index, embedded on first access.

    A vector is None if the index holds the user's vectors and the request has none.
    """

    def __init__(
        self, text_model: TextModel, queries: Sequence[ParsedQuery], vector: Array | None
    ) -> None:
        self._text_model, self._queries = text_model, queries
        if vector is not None:
            self[0] = vector

    def __missing__(self, index: int) -> Array | None:
        vector = self[index] = self._text_model.embed_query(self._queries[index])
        return vector


class VectorRetriever:
    """Finds the passages nearest to a unit query vector in one snapshot."""

    def __init__(self, reader: IndexReader, embedding: TextEmbedding) -> None:
        self._reader = reader
        self._embedding = embedding
        self.has_ann_index = any(segment.manifest.calibration for segment in reader.segments)

    def find_nearest(
        self,
        query: Array,
        k: int,
        doc_sets: list[DocIdSet],
        exact: bool,
        extra_ids: Array | None = None,
    ) -> ScoredIds:
        """Return the top k by exact cosine. `extra_ids` are candidates that FAISS might miss."""
        id_parts, cosine_parts = [], []
        for doc_set in doc_sets:
            passage_ids, cosines, error = self._estimate_cosines(doc_set, query, k, exact, False)
            indexes = _find_top_k_within_error(cosines, k, error)
            id_parts.append(passage_ids[indexes] + doc_set.passage_base)
            cosine_parts.append(cosines[indexes])
        passage_ids = np.concatenate(id_parts)
        if not self.has_ann_index and len(doc_sets) > 1:
            cosines = np.concatenate(cosine_parts)
            passage_ids = passage_ids[_find_top_k_within_error(cosines, k, _INT8_ERROR)]
        # For so few ids, a set is faster than `np.union1d`.
        candidates = {*passage_ids.tolist(), *(() if extra_ids is None else extra_ids.tolist())}
        passage_ids = np.array(sorted(candidates), np.int64)
        cosine_parts = [
            self._compute_cosines(segment, local_ids, query)
            for segment, local_ids in self._reader.group_by_segment(passage_ids)
        ]
        cosines = np.concatenate([np.zeros(0, np.float32), *cosine_parts])
        order = select_top_k(cosines, k)
        return passage_ids[order], cosines[order]

    def collect_candidates(
        self, query: Array, min_cosine: float, doc_sets: list[DocIdSet], exact: bool, heap: Array
    ) -> None:
        """Fill a heap with hybrid search's candidates whose cosines reach `min_cosine`.

        Other features rank them, so for sums of word vectors the estimated cosines suffice.
        """
        if doc_sets[0].segment.manifest.is_dense:
            collect_hits(*self.find_nearest(query, len(heap), doc_sets, exact), min_cosine, 0, heap)
            return
        for doc_set in doc_sets:
            passage_ids, cosines, _ = self._estimate_cosines(doc_set, query, len(heap), exact, True)
            collect_hits(passage_ids, cosines, min_cosine, doc_set.passage_base, heap)

    def read_vectors(self, passage_ids: Array) -> Array:
        """Return the unit vectors of ascending global `passage_ids`, to within `_INT8_ERROR`."""
        parts = [
            self._read_segment_vectors(segment, local_ids)
            for segment, local_ids in self._reader.group_by_segment(passage_ids)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _read_segment_vectors(self, segment: SegmentReader, passage_ids: Array) -> Array:
        if segment.manifest.is_dense:
            return segment.vectors.dense.take(passage_ids, axis=0)
        if segment.manifest.calibration:
            return self._embedding.embed_bags(segment.read_embedded_bags(passage_ids))[0]
        codes, scales = segment.vectors.quantized
        return np.asarray(codes.take(passage_ids, axis=0) * scales.take(passage_ids)[:, None])

    def _estimate_cosines(
        self, doc_set: DocIdSet, query: Array, k: int, exact: bool, is_hybrid: bool
    ) -> tuple[Array, Array, float]:
        """Return passage ids that include the top k, their cosines, and the error of those."""
        segment = doc_set.segment
        match select_vector_scan(doc_set.size, segment.manifest, k, exact):
            case "ann":
                return *_search_ann_index(doc_set, query, k, is_hybrid), math.inf
            case "int8":
                vectors, cosines = segment.vectors, np.empty(segment.passage_count, np.float32)
                scan_int8(vectors.transposed_codes, vectors.quantized[1], query, cosines)
                error = _INT8_ERROR
            case "direct":
                cosines = self._compute_cosines(segment, doc_set.passage_ids, query)
                return doc_set.passage_ids, cosines, _FLOAT32_ERROR
            case "exact":
                cosines, error = self._compute_all_cosines(segment, query), _FLOAT32_ERROR
        passage_ids = doc_set.passage_ids
        return passage_ids, cosines if doc_set.is_match_all else cosines[passage_ids], error

    def _compute_cosines(self, segment: SegmentReader, passage_ids: Array, query: Array) -> Array:
        if segment.manifest.is_dense:
            return compute_row_products(segment.vectors.dense, passage_ids, query)
        bags = segment.read_embedded_bags(passage_ids)
        products = self._embedding.compute_bag_products(bags, query)
        return _divide_by_norms(products, segment.vectors.norms[passage_ids])

    def _compute_all_cosines(self, segment: SegmentReader, query: Array) -> Array:
        """The exact numpy path."""
        if segment.manifest.is_dense:
            return np.asarray(segment.vectors.dense @ query)
        if (matrix := _log_tf_matrices.get(segment)) is None:
            matrix = _log_tf_matrices[segment] = _build_log_tf_matrix(segment)
        word_ids = np.arange(matrix.shape[1], dtype=np.int32)
        word_products = self._embedding.compute_word_products(word_ids, query)
        return _divide_by_norms(matrix @ word_products[:, 0], segment.vectors.norms)


def _search_ann_index(doc_set: DocIdSet, query: Array, k: int, is_hybrid: bool) -> ScoredIds:
    segment = doc_set.segment
    calibration = segment.manifest.calibration
    assert calibration
    # A filter leaves fewer passages in each list, and more neighbors span more lists.
    selectivity, depth_factor = segment.passage_count / doc_set.size, max(1, k / RECALL_AT) ** 0.5
    filter_factor = _HYBRID_PROBE_FRACTION * selectivity**0.5 if is_hybrid else selectivity
    parameters = SearchParameters(
        nprobe=1 + int(calibration.nprobe * depth_factor * filter_factor),
        extra_candidates=0 if is_hybrid else max(calibration.extra_candidates, k),
    )
    passage_ids, scores = segment.vectors.index.find_candidates(
        query, k, parameters, doc_set.bitmap
    )
    return passage_ids, scores / _PQ_COSINE_SHRINKAGE


def _find_top_k_within_error(scores: Array, k: int, error: float) -> Array | slice:
    """Return an indexer for the scores that are within `error` of the k-th highest, or above."""
    if len(scores) <= k:
        return slice(None)
    return np.flatnonzero(scores >= scores[select_top_k(scores, k)[-1]] - error)


def _build_log_tf_matrix(segment: SegmentReader) -> csr_array:
    from simindex.storage.sparse import make_csr

    row_sizes = np.zeros(segment.passage_count, np.int64)
    token_offsets = compute_offsets(segment.postings.lengths + np.int64(_CAPTION_LENGTH))
    value_parts, word_id_parts = [np.zeros(0, np.float32)], [np.zeros(0, np.int32)]
    for rows in make_balanced_slices(token_offsets, _BLOCK_TOKENS):
        bags = segment.read_embedded_bags(np.arange(rows.start, rows.stop))
        row_sizes[rows] = np.diff(bags.offsets)
        value_parts.append(compute_log_tf(bags.counts))
        word_id_parts.append(bags.word_ids[bags.columns])
    word_ids = np.concatenate(word_id_parts)
    column_count = int(word_ids.max(initial=0)) + 1
    return make_csr(np.concatenate(value_parts), word_ids, compute_offsets(row_sizes), column_count)


def _divide_by_norms(products: Array, norms: Array) -> Array:
    return np.asarray(products / np.maximum(norms, np.float32(1e-9)))
