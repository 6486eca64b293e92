"""The scorers and rescorers that a `QueryPlan` names, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast, override

import numpy as np

from simindex.analysis.tokenizer import tokenize
from simindex.ann.neighbors import select_top_k
from simindex.errors import InputError
from simindex.runtime.arrays import Array
from simindex.runtime.top_k import ScoredIds, decode_heap
from simindex.search.index_reader import DocIdSet, IndexReader
from simindex.search.planner import QueryPlan
from simindex.search.query.parsed_query import ParsedQuery
from simindex.search.ranking import EMPTY_RANKING, Ranking, create_ranking, read_heaps
from simindex.search.request import Reranker, SearchRequest
from simindex.search.scoring.bm25 import Bm25Scorer
from simindex.search.scoring.hybrid import HybridModel
from simindex.search.scoring.vectors import KEYWORD_CANDIDATES, QueryVectors, VectorRetriever
from simindex.search.scoring.whole_string import rank_by_tier, split_into_tiers
from simindex.search.text_model import TextModel

if TYPE_CHECKING:
    from simindex.search.wmd import WmdSearcher

# Between sums of word vectors, a cosine up to this means that the texts share no word.
_MIN_WORD_SUM_COSINE = 1e-6


class SearchContext(NamedTuple):
    """The components of a snapshot that scorers use."""

    reader: IndexReader
    text_model: TextModel
    bm25: Bm25Scorer
    vectors: VectorRetriever
    hybrid: HybridModel


class Scorer(ABC):
    """Ranks passages for one batch of queries, and keeps state between a collector's rounds.

    Only the keyword and hybrid scorers take more than one query.
    """

    is_constant = False  # whether every passage scores 0

    def __init__(
        self,
        context: SearchContext,
        plan: QueryPlan,
        queries: Sequence[ParsedQuery],
        request: SearchRequest,
    ) -> None:
        self._context, self._plan, self._queries, self._request = context, plan, queries, request

    @abstractmethod
    def find_top_k(self, doc_sets: list[DocIdSet], k: int) -> Ranking:
        """Return each query's top k hits in the non-empty `doc_sets`, or all if there are fewer.

        It may omit hits beyond the requested page. With `per_document` it may return more than k,
        and several from one document.
        """

    def _create_ranking(self, signal_name: str, hits: ScoredIds) -> Ranking:
        passage_ids, scores = hits
        signals = {signal_name: scores} if self._request.explain else {}
        return create_ranking(passage_ids, scores, signals)

    def _create_wmd_searcher(self, k: int) -> WmdSearcher:
        from simindex.search.wmd import WmdSearcher

        text_model, [query] = self._context.text_model, self._queries
        stop_word_mask = text_model.statistics.stop_word_mask
        return WmdSearcher(text_model.embedding.vectors, stop_word_mask, query.content_words, k)


class _NullScorer(Scorer):
    """For a query with neither words nor a vector."""

    is_constant = True

    @override
    def find_top_k(self, doc_sets: list[DocIdSet], k: int) -> Ranking:
        return EMPTY_RANKING


class _KeywordScorer(Scorer):
    @override
    def find_top_k(self, doc_sets: list[DocIdSet], k: int) -> Ranking:
        heaps = self._context.bm25.collect(self._queries, self._plan.bm25, doc_sets, k)
        ranking = read_heaps(heaps)
        if self._request.explain:
            ranking.signals["keyword"] = ranking.scores
        return ranking


class _VectorScorer(Scorer):
    def __init__(
        self,
        context: SearchContext,
        plan: QueryPlan,
        queries: Sequence[ParsedQuery],
        request: SearchRequest,
    ) -> None:
        super().__init__(context, plan, queries, request)
        self._vectors = QueryVectors(context.text_model, queries, request.vector)

    @override
    def find_top_k(self, doc_sets: list[DocIdSet], k: int) -> Ranking:
        context, plan, [query] = self._context, self._plan, self._queries
        if (vector := self._vectors[0]) is None:
            raise InputError("this index holds your own vectors; pass the query's as vector=")
        if not vector.any():
            return EMPTY_RANKING
        keyword_ids = None
        if context.vectors.has_ann_index and not plan.exact and query.words:
            heaps = context.bm25.collect(
                [query], plan.bm25, doc_sets, max(KEYWORD_CANDIDATES, 2 * k)
            )
            keyword_ids, _ = decode_heap(heaps[0])
        passage_ids, cosines = context.vectors.find_nearest(
            vector, k, doc_sets, plan.exact, keyword_ids
        )
        if not context.text_model.dense_dim:  # Dense vectors have no such threshold.
            is_related = cosines > _MIN_WORD_SUM_COSINE
            passage_ids, cosines = passage_ids[is_related], cosines[is_related]
        return self._create_ranking("vector", (passage_ids, np.minimum(cosines, 1)))


class _WmdScorer(Scorer):
    @override
    def find_top_k(self, doc_sets: list[DocIdSet], k: int) -> Ranking:
        searcher = self._create_wmd_searcher(k)
        searcher.search(doc_sets)
        return self._create_ranking("wmd", searcher.get_top_k())


class _HybridScorer(Scorer):
    def __init__(
        self,
        context: SearchContext,
        plan: QueryPlan,
        queries: Sequence[ParsedQuery],
        request: SearchRequest,
    ) -> None:
        super().__init__(context, plan, queries, request)
        self._state = context.hybrid.create_state(queries, request.vector)

    @override
    def find_top_k(self, doc_sets: list[DocIdSet], k: int) -> Ranking:
        return self._context.hybrid.find_top_k(self._state, self._plan, self._request, doc_sets, k)


class _WholeStringScorer(Scorer):
    """Ranks by the plan's scorer within the tiers of `split_into_tiers`."""

    def __init__(
        self,
        context: SearchContext,
        plan: QueryPlan,
        queries: Sequence[ParsedQuery],
        request: SearchRequest,
    ) -> None:
        super().__init__(context, plan, queries, request)
        self._scorer = _SCORERS[plan.scorer](context, plan, queries, request)
        self._has_match = False  # Later rounds keep the first round's scale.

    @override
    def find_top_k(self, doc_sets: list[DocIdSet], k: int) -> Ranking:
        tiers = split_into_tiers(
            self._queries[0],
            doc_sets,
            self._context.text_model.statistics,
            self._context.bm25.has_labels,
        )
        self._has_match = self._has_match or any(tiers[:-1])
        if not self._has_match:
            return self._scorer.find_top_k(doc_sets, k)
        return rank_by_tier(self._scorer.find_top_k, tiers, k)


class _Rescorer(Scorer):
    """Reorders the top k of the plan's scorer by WMD, a text measure or the user's function."""

    def __init__(
        self,
        context: SearchContext,
        plan: QueryPlan,
        queries: Sequence[ParsedQuery],
        request: SearchRequest,
    ) -> None:
        super().__init__(context, plan, queries, request)
        self._first_stage = _SCORERS[plan.scorer](context, plan, queries, request)

    @override
    def find_top_k(self, doc_sets: list[DocIdSet], k: int) -> Ranking:
        passage_ids = np.sort(self._first_stage.find_top_k(doc_sets, k).passage_ids[:k])
        if not len(passage_ids):
            return EMPTY_RANKING
        if self._plan.rescorer == "wmd":
            return self._create_ranking("wmd", self._rescore_by_wmd(passage_ids, k))
        if self._plan.rescorer == "measure":
            signal_name = cast(str, self._request.rerank)
            scores = self._apply_measure(signal_name, passage_ids)
        else:
            signal_name, function = "rerank", cast(Reranker, self._request.rerank)
            result = function(self._queries[0].original_text, self._read_texts(passage_ids))
            scores = _validate_rerank_scores(result, len(passage_ids))
        order = select_top_k(scores, k)
        return self._create_ranking(signal_name, (passage_ids[order], scores[order]))

    def _read_texts(self, passage_ids: Array) -> list[str]:
        hits = self._context.reader.hit_reader.read_hits(passage_ids, np.zeros(len(passage_ids)))
        return [hit.text for hit in hits]

    def _apply_measure(self, measure: str, passage_ids: Array) -> Array:
        from simindex.measures import similarities

        query_text = self._queries[0].text
        if measure not in similarities.WORD_FORMULAS:
            return similarities.compute_similarities(
                query_text, self._read_texts(passage_ids), measure
            )
        # The forward index has the passages' words already, which spares tokenizing their text.
        vocabulary, words = self._context.text_model.statistics.vocabulary, tokenize(query_text)
        ids_by_word = {word: vocabulary.find_word_id(word) for word in words}
        for unused_id, (word, word_id) in enumerate(ids_by_word.items(), len(vocabulary)):
            ids_by_word[word] = word_id if word_id >= 0 else unused_id
        query_ids = np.array([ids_by_word[word] for word in words], np.int64)
        word_ids, offsets = self._context.reader.read_tokens(passage_ids)
        texts = np.split(word_ids, offsets[1:-1])
        return similarities.compute_word_similarities(query_ids, texts, measure)

    def _rescore_by_wmd(self, passage_ids: Array, k: int) -> ScoredIds:
        reader, request = self._context.reader, self._request
        passage_ids = passage_ids[np.diff(reader.read_tokens(passage_ids)[1]) > 0]
        # If the page ends before the candidates do, bounds prune most exact solutions.
        searcher = self._create_wmd_searcher(
            k if request.per_document else min(k, request.page_end)
        )
        searcher.collect_passages(passage_ids, reader.read_bags(passage_ids))
        return searcher.get_top_k()


def _validate_rerank_scores(result: object, text_count: int) -> Array:
    try:
        scores = np.array(result if isinstance(result, np.ndarray) else list(result), np.float64)  # type: ignore[call-overload]
    except TypeError, ValueError:
        scores = np.zeros(0)
    if scores.shape != (text_count,) or np.isnan(scores).any():
        raise InputError(
            f"the rerank function was given a query and {text_count} texts, and must return a "
            f"number for each text, not {result!r:.80}"
        )
    return scores


_SCORERS: dict[str | None, type[Scorer]] = {
    None: _NullScorer,
    "hybrid": _HybridScorer,
    "keyword": _KeywordScorer,
    "vector": _VectorScorer,
    "wmd": _WmdScorer,
}


def create_scorer(
    context: SearchContext, plan: QueryPlan, queries: Sequence[ParsedQuery], request: SearchRequest
) -> Scorer:
    """Return the plan's scorer, wrapped in its rescorer if it has one."""
    if plan.prefers_whole_string:
        return _WholeStringScorer(context, plan, queries, request)
    scorer_type = _Rescorer if plan.rescorer else _SCORERS[plan.scorer]
    return scorer_type(context, plan, queries, request)
