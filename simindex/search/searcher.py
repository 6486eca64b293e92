"""Executes searches: filter, parse, plan, score, collect, and read the hits."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from simindex.ann.neighbors import normalize_rows
from simindex.codecs.labels import format_field_text, get_title
from simindex.codecs.segment_reader import SegmentReader
from simindex.embeddings.embedders import VectorError, validate_and_normalize
from simindex.embeddings.float16 import as_float32
from simindex.results import Hits
from simindex.runtime.arrays import Array
from simindex.search.collectors.matches import MatchSet, append_unscored, collect_sorted_page
from simindex.search.collectors.top_hits import collect_top_hits
from simindex.search.index_reader import DocIdSet, IndexReader, subtract_passages
from simindex.search.planner import IndexProfile, QueryPlan, plan_query
from simindex.search.query.constraints import apply_constraint
from simindex.search.query.parsed_query import ParsedQuery, analyze_query
from simindex.search.query.parser import QueryParser
from simindex.search.request import SearchRequest
from simindex.search.scoring.bm25 import Bm25Scorer
from simindex.search.scoring.hybrid import HybridModel
from simindex.search.scoring.scorers import SearchContext, create_scorer
from simindex.search.scoring.vectors import VectorRetriever
from simindex.search.text_model import TextModel
from simindex.settings import MAX_QUERY_LENGTH, TITLE_FIELD, Settings
from simindex.spelling.speller import Speller

# A stored document retrieves by this many of its top tf-idf words, as in Lucene's MoreLikeThis.
_MAX_DOCUMENT_QUERY_WORDS = 24
# The context vector of a word is computed from this many of the passages that contain it.
_CONTEXT_PASSAGE_COUNT = 32
_MAX_UTF8_BYTES = 4  # per character
# Copies are looked for among at least this many similar documents. Only they score 1.
_MIN_SIMILAR_COUNT, _MAX_NEAR_COPY_SCORE = 10, 0.999

type DocumentLocation = tuple[SegmentReader, int]
type DocumentLocator = Callable[[str], DocumentLocation]


class Searcher:
    """Searches one snapshot. It mutates only caches, so threads can share it."""

    def __init__(
        self, reader: IndexReader, text_model: TextModel, speller: Speller, settings: Settings
    ) -> None:
        self.reader, self._text_model, self._speller = reader, text_model, speller
        self._statistics = text_model.statistics
        self.bm25 = bm25 = Bm25Scorer(reader, text_model.statistics, settings.field_weights)
        vectors = VectorRetriever(reader, text_model.embedding)
        hybrid = HybridModel(bm25, vectors, text_model)
        self._context = SearchContext(reader, text_model, bm25, vectors, hybrid)
        has_dense_vectors = bool(text_model.dense_dim)
        self.profile = IndexProfile(
            has_labels=bm25.has_labels,
            has_context=bm25.has_context,
            has_split_documents=bool(bm25.split_ratio),
            has_dense_vectors=has_dense_vectors,
            has_encoder=bool(text_model.embedder),
            has_ann_index=vectors.has_ann_index,
            hides_blank_passages=has_dense_vectors and not (settings.embeddings or bm25.has_labels),
            word_vector_count=len(text_model.embedding.vectors),
        )

    def search(self, texts: Sequence[str | None], request: SearchRequest) -> list[Hits]:
        """Return the hits for each text. None matches every passage that passes the filter."""
        doc_sets = self.reader.select_passages(request.where)
        if request.vector is not None:
            request = replace(request, vector=self._validate_vector(request.vector))
        parser = QueryParser(self.reader, self.bm25, self._speller, request, doc_sets)
        batches: list[tuple[QueryPlan, list[ParsedQuery]]] = []
        for text in texts:
            query = parser.parse(text or "")
            plan = plan_query(text, query, request, self.profile)
            if batches and plan.is_batchable and plan == batches[-1][0]:
                batches[-1][1].append(query)
            else:
                batches.append((plan, [query]))
        results = []
        for plan, queries in batches:
            results += self._execute(plan, queries, request, doc_sets)
        return results

    def find_similar(
        self, external_id: str, locate: DocumentLocator, request: SearchRequest
    ) -> Hits:
        """Return the documents most similar to a stored one, which is itself excluded.

        Scores are relative to the document's own, so a copy has 1 and a near copy almost 1.
        """
        segment, document_id = locate(external_id)
        topn, min_score = request.topn, request.min_score
        request = replace(request, topn=max(topn, _MIN_SIMILAR_COUNT), min_score=None)
        passage_ids = segment.get_passage_ids(np.array([document_id]))
        passage_base = self.reader.passage_bases[self.reader.segments.index(segment)]
        doc_sets = subtract_passages(
            self.reader.select_passages(request.where),
            passage_ids[:1] + passage_base,
            whole_documents=True,
        )
        if segment.manifest.is_dense:
            mean_vector = segment.vectors.dense[passage_ids].mean(axis=0, keepdims=True)
            request = replace(request, vector=normalize_rows(mean_vector)[0][0])
        query = self._analyze_document(segment, document_id)
        plan = plan_query(query.text, query, request, self.profile, is_stored_document=True)
        [hits] = self._execute(plan, [query], request, doc_sets)
        own_set = DocIdSet(segment, passage_base, passage_ids=passage_ids)
        [own_hits] = self._execute(plan, [query], replace(request, topn=1), [own_set])
        own_score = (own_hits[0].score if own_hits else 0) or 1
        for hit in hits:
            is_copy = self._is_copy((segment, document_id), locate(hit.id))
            hit.score = 1.0 if is_copy else min(hit.score / own_score, _MAX_NEAR_COPY_SCORE)
        ranked_hits = sorted(hits, key=lambda hit: hit.score < 1)[:topn]
        hits[:] = [hit for hit in ranked_hits if min_score is None or hit.score >= min_score]
        return hits

    def _is_copy(self, first: DocumentLocation, second: DocumentLocation) -> bool:
        """Return whether two documents are equal in size and in all that a query takes of them."""
        first_size, second_size = (
            segment.count_text_bytes(np.array([id])) for segment, id in (first, second)
        )
        return first_size == second_size and (
            self._read_document_start(*first) == self._read_document_start(*second)
        )

    def compute_context_vector(self, word: str) -> Array | None:
        """Return a unit vector for a word that has none, from the passages that contain it."""
        query, model = analyze_query(word, self._statistics), self._text_model.model
        doc_sets = self.reader.select_passages(None)
        passage_ids, _ = self.bm25.find_top_k(query, doc_sets, _CONTEXT_PASSAGE_COUNT)
        word_ids = self.reader.read_bags(np.sort(passage_ids)).word_ids
        word_ids = word_ids[word_ids < model.manifest.word_count]
        total = model.weights.weights[None, word_ids, 0] @ as_float32(model.space.rows[word_ids])
        [vector], [norm] = normalize_rows(total)
        return vector if norm else None

    def _execute(
        self,
        plan: QueryPlan,
        queries: list[ParsedQuery],
        request: SearchRequest,
        doc_sets: list[DocIdSet],
    ) -> list[Hits]:
        """Execute the plan for a batch, which has one query unless `plan.is_batchable`."""
        if plan.matches_nothing:
            doc_sets = []
        if plan.excludes_blank:
            doc_sets = [subset for subset in map(DocIdSet.exclude_blank, doc_sets) if subset.size]
        if plan.prefilter:
            word_table, has_labels = self._statistics.vocabulary.table, self.profile.has_labels
            doc_sets = apply_constraint(doc_sets, plan.prefilter, word_table, has_labels)

        scorer = create_scorer(self._context, plan, queries, request)
        matches = MatchSet(doc_sets, request.per_document) if request.needs_all_matches else None
        if matches is not None and plan.collector == "sorted":
            ranking = collect_sorted_page(scorer, matches, self.reader, request)
        else:
            page_end, per_document = request.page_end, request.per_document
            ranking = collect_top_hits(
                scorer, self.reader, doc_sets, page_end, per_document, plan.first_round_size
            )
            if plan.collector == "all_matches":
                ranking = append_unscored(self.reader, ranking, doc_sets, page_end, per_document)
            if request.offset:
                ranking = ranking.select_ranks(request.offset, page_end)
            if request.min_score is not None:
                ranking = ranking.select_min_score(request.min_score)

        analyzer = self._statistics.term_analyzer
        highlighters = [query.create_highlighter(analyzer) for query in queries]
        results = self.reader.hit_reader.read_batch(ranking, highlighters)
        for index, query in enumerate(queries):
            if query.corrected is not None:
                results[index].corrected = query.corrected
        if request.explain:
            for rank, hit in enumerate(results[0]):
                hit.signals = {name: float(part[rank]) for name, part in ranking.signals.items()}
        if matches is not None:
            results[0].total = len(matches)
            results[0].facets = matches.count_facets(request.facets, self.reader)
        return results

    def _validate_vector(self, vector: object) -> Array:
        dim = self._text_model.dense_dim or len(self._text_model.embedding.center)
        try:
            [unit_vector] = validate_and_normalize([vector], dim if self.reader.segments else None)
        except VectorError as error:
            raise error.with_owner("the query") from None
        return np.asarray(unit_vector)

    def _analyze_document(self, segment: SegmentReader, document_id: int) -> ParsedQuery:
        """Return a query of a stored document's searched fields and the start of its text."""
        *labels, text = self._read_document_start(segment, document_id)
        query = analyze_query("\n".join([*labels, text]), self._statistics)
        return query._replace(original_text=text).keep_top_words(_MAX_DOCUMENT_QUERY_WORDS)

    def _read_document_start(self, segment: SegmentReader, document_id: int) -> list[str]:
        """Return the texts of a document's searched fields, then the start of its text."""
        max_bytes = _MAX_UTF8_BYTES * MAX_QUERY_LENGTH
        text = segment.stored_fields.read_text_prefix(document_id, max_bytes)[:MAX_QUERY_LENGTH]
        metadata = segment.read_metadata(document_id)
        labels = [
            get_title(metadata) if name == TITLE_FIELD else format_field_text(metadata.get(name))
            for name in self.bm25.field_weights
        ]
        return [*filter(None, labels), text]
