"""Hybrid search: keywords and vectors retrieve candidates, and a linear model ranks them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simindex.codecs.labels import HEADING
from simindex.embeddings.float16 import view_for_kernels
from simindex.embeddings.topics import TOPIC_COUNT
from simindex.runtime.arrays import Array
from simindex.runtime.pinned import Pinned
from simindex.runtime.properties import lazy_property
from simindex.runtime.top_k import create_heaps, decode_heap, decode_scores
from simindex.search.index_reader import DocIdSet
from simindex.search.planner import QueryPlan
from simindex.search.query.encoding import encode_for_rescoring
from simindex.search.query.parsed_query import ParsedQuery
from simindex.search.ranking import Ranking, read_heaps
from simindex.search.request import SearchRequest
from simindex.search.scoring.bm25 import Bm25Scorer
from simindex.search.scoring.candidates import CandidateSegment
from simindex.search.scoring.features import FEATURE_NAMES, WordData
from simindex.search.scoring.feedback import add_dense_features
from simindex.search.scoring.rescoring import FeatureModel, compute_features, rank_candidates
from simindex.search.scoring.vectors import QueryVectors, VectorRetriever
from simindex.search.scoring.weights import DEFAULT_WEIGHTS, RankingWeights, compute_feature_weights
from simindex.search.text_model import TextModel

# In the labels feature, the heading's part if the index has both headings and other labels.
_HEADING_FRACTION = 0.6
# Each source retrieves this many candidates beyond the requested k.
_EXTRA_KEYWORD_CANDIDATES, _EXTRA_WORD_SUM_CANDIDATES, _EXTRA_DENSE_CANDIDATES = 40, 20, 40
# A passage without a query term seldom outranks one with this BM25 score. If the top k all reach
# it, the ANN search is skipped.
_SUFFICIENT_KEYWORD_SCORE = 0.25
# The minimum cosine of a candidate that only the vectors retrieve.
_MIN_CANDIDATE_COSINE = 0.3
# Below this `split_ratio` most passages are whole records, and their labels count as text.
_MAX_RECORD_SPLIT_RATIO = 0.5
# In a page, a passage of a few words is often a list item or a link. A query that equals a passage
# counts as a quotation of it only from this many words on.
_MIN_VERBATIM_LENGTH = 5


class HybridState(NamedTuple):
    """A batch of queries and their feedback centroids, which only the first round sets."""

    queries: Sequence[ParsedQuery]
    vectors: QueryVectors
    topic_centroids: Array
    dense_centroids: Array | None  # None if the index has no dense features


class HybridModel:
    """Retrieves and ranks the candidates of hybrid queries in one snapshot."""

    def __init__(
        self,
        bm25: Bm25Scorer,
        vectors: VectorRetriever,
        text_model: TextModel,
        weights: RankingWeights = DEFAULT_WEIGHTS,
    ) -> None:
        self._weights = weights
        self._bm25, self._vectors, self._text_model = bm25, vectors, text_model
        distilled_dim = len(text_model.embedding.center) if text_model.is_distilled else 0
        self._dense_feature_dim = text_model.dense_dim or distilled_dim

    def create_state(self, queries: Sequence[ParsedQuery], vector: Array | None) -> HybridState:
        """Return the initial state for `queries`. `vector` is the user's, for a single query."""
        dim = self._dense_feature_dim
        return HybridState(
            queries,
            QueryVectors(self._text_model, queries, vector),
            np.zeros((len(queries), TOPIC_COUNT), np.float32),
            np.zeros((len(queries), dim), np.float32) if dim else None,
        )

    def find_top_k(
        self,
        state: HybridState,
        plan: QueryPlan,
        request: SearchRequest,
        doc_sets: list[DocIdSet],
        k: int,
    ) -> Ranking:
        """Return each query's top k, or with `request.per_document` all its candidates."""
        queries = state.queries
        keyword_count = (k + _EXTRA_KEYWORD_CANDIDATES) * (2 if plan.bm25.max_per_document else 1)
        keyword_heaps = self._bm25.collect(queries, plan.bm25, doc_sets, keyword_count)
        vector_heaps = self._collect_by_vector(state, plan, keyword_heaps, doc_sets, k)
        capacity = keyword_count + vector_heaps.shape[1]
        candidates, positions = np.empty((2, len(queries), capacity), np.int64)
        features = np.zeros((len(queries), capacity, len(FEATURE_NAMES)))
        compute_features(
            self._feature_model.address, *encode_for_rescoring(queries), keyword_heaps,
            vector_heaps, state.topic_centroids, candidates, positions, features,
        )  # fmt: skip
        if state.dense_centroids is not None:
            for index, centroid in enumerate(state.dense_centroids):
                if candidates[index, 0] and (vector := state.vectors[index]) is not None:
                    passage_vectors = self._vectors.read_vectors(decode_heap(candidates[index])[0])
                    add_dense_features(passage_vectors, vector, centroid, features[index])
        hit_count = k if plan.rescorer else min(k, request.page_end)
        heaps = create_heaps(len(queries), capacity if request.per_document else hit_count)
        rank_candidates(candidates, positions, features, heaps)
        ranking = read_heaps(heaps)
        if request.explain:
            candidate_indexes = decode_heap(candidates[0])[0].searchsorted(ranking.passage_ids)
            ranking.signals.update(self._name_features(state, features[0, candidate_indexes]))
        return ranking

    def _collect_by_vector(
        self,
        state: HybridState,
        plan: QueryPlan,
        keyword_heaps: Array,
        doc_sets: list[DocIdSet],
        k: int,
    ) -> Array:
        """Return a heap of vector candidates for each query; empty where keywords suffice."""
        is_dense = bool(self._text_model.dense_dim)
        extra_count = _EXTRA_DENSE_CANDIDATES if is_dense else _EXTRA_WORD_SUM_CANDIDATES
        heaps = create_heaps(len(keyword_heaps), k + extra_count)
        if plan.bm25.algorithm == "conjunction":  # `doc_sets` includes passages that violate it.
            return heaps
        can_skip = self._vectors.has_ann_index and not is_dense
        keyword_scores = decode_scores(keyword_heaps)
        for index in range(len(heaps)):
            if can_skip and keyword_scores.item(index, k - 1) >= _SUFFICIENT_KEYWORD_SCORE:
                continue
            if (vector := state.vectors[index]) is not None:
                self._vectors.collect_candidates(
                    vector, _MIN_CANDIDATE_COSINE, doc_sets, plan.exact, heaps[index]
                )
        return heaps

    def _name_features(self, state: HybridState, features: Array) -> dict[str, Array]:
        """Return the columns of a single query's `features` that apply to it, by name."""
        columns = dict(zip(FEATURE_NAMES, features.T, strict=True))
        has_dense_features = state.dense_centroids is not None and state.vectors[0] is not None
        is_applicable = {
            "context": self._bm25.has_context,
            "window": self._bm25.has_context and self._bm25.split_ratio > 0,
            "labels": self._bm25.has_labels,
            "redundancy": columns["redundancy"].any(),
            "encoder": has_dense_features,
            "feedback": has_dense_features,
            "verbatim": columns["verbatim"].any(),
        }
        return {name: column for name, column in columns.items() if is_applicable.get(name, True)}

    @lazy_property
    def _candidate_segments(self) -> list[Pinned]:
        bm25 = self._bm25
        return [
            Pinned(
                CandidateSegment.from_segment(
                    segment,
                    bm25.get_structure(segment) if bm25.has_context else None,
                    bm25.has_labels,
                )
            )
            for segment in bm25.reader.segments
        ]

    @lazy_property
    def _feature_model(self) -> Pinned:
        bm25, statistics = self._bm25, self._bm25.statistics
        word_table, topics = statistics.vocabulary.table, self._text_model.model.topics
        vectors = self._text_model.embedding.vectors
        is_float16 = vectors.dtype == np.int16
        word_data = WordData._make([
            word_table.term_offsets, word_table.word_terms, word_table.flags,
            statistics.document_frequencies,
            vectors if is_float16 else None, None if is_float16 else vectors,
            topics.term_rows, view_for_kernels(topics.table),
            statistics.passage_count, statistics.mean_length,
        ])  # fmt: skip
        addresses = [pinned.address for pinned in self._candidate_segments]
        heading_fraction = _HEADING_FRACTION if bm25.has_document_labels else 1.0
        return Pinned(
            FeatureModel(
                word_data,
                segments=np.array([bm25.reader.passage_bases[:-1], addresses], np.int64),
                weights=compute_feature_weights(self._weights, bm25),
                heading_fraction=heading_fraction * (HEADING in bm25.label_fields),
                appends_caption=bm25.split_ratio < _MAX_RECORD_SPLIT_RATIO,
                min_verbatim_length=_MIN_VERBATIM_LENGTH if bm25.has_context else 1,
            )
        )
