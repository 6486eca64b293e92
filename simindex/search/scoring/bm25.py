"""Keyword retrieval over all segments of a snapshot, with the algorithm that the plan names."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from simindex.analysis.term_weighting import K1, B
from simindex.codecs.labels import FILE_NAME, HEADING
from simindex.codecs.postings import Postings
from simindex.codecs.segment_reader import SegmentReader
from simindex.runtime.arrays import Array
from simindex.runtime.pinned import Pinned
from simindex.runtime.properties import lazy_property
from simindex.runtime.top_k import ScoredIds, create_heaps, decode_heap
from simindex.search.index_reader import DocIdSet, IndexReader
from simindex.search.planner import Bm25Plan, plan_bm25, should_look_up_passages
from simindex.search.query.encoding import encode_for_retrieval
from simindex.search.query.parsed_query import ParsedQuery
from simindex.search.scoring import bm25f
from simindex.search.scoring.conjunction import collect_conjunction
from simindex.search.scoring.exact_labels import EXACT_BONUS, TitleConventions, compute_query_keys
from simindex.search.scoring.max_score import collect_listed_passages, collect_max_score
from simindex.search.scoring.structure import Structure, build_structure, find_paragraph_breaks
from simindex.search.statistics import CollectionStatistics
from simindex.settings import TITLE_FIELD

# The weights of `bm25f`'s components: passage, section, document, heading and title.
_PASSAGE_ONLY_WEIGHTS = np.array([1.0, 0, 0, 0, 0])
_RECORD_WEIGHTS = np.array([0, 0, 0.8, 0, 0.2])  # A record is its own section and document.
_PAGE_WEIGHTS = np.array([0.1, 0.28, 0.48, 0.05, 0.09])
_PROSE_WEIGHTS = np.array([0.4, 0.1, 0.4, 0.02, 0.08])  # for long documents without headings
_BUILT_IN_FIELD_WEIGHTS = {HEADING: 2.0, FILE_NAME: 2.0}
# k1 and b for a long document. It can name its subject dozens of times, so term frequency
# saturates later than in a record; and its length is more often due to scope than to verbosity.
_PAGE_K1, _PAGE_B = 3.0, 0.3
# The fraction of passages that begin a paragraph in prose. A list of texts has none or all.
_MIN_PROSE_BREAKS, _MAX_PROSE_BREAKS = 0.05, 0.9
_NO_QUERY_KEYS = np.zeros(0, np.int64)

_structures: WeakKeyDictionary[SegmentReader, Structure] = WeakKeyDictionary()


class Bm25Scorer:
    """BM25 and BM25F for one snapshot.

    Attributes:
        field_weights: The weight of each searched field that some segment has labels for.
        has_labels: Whether labels are searched. File names alone count only if they tell several
            documents apart, each of which is short enough to have one subject.
        split_ratio: The fraction of passages that are not the first of their document: 0 for
            records, and near 1 for long documents.
        has_context: Whether labels or the surrounding text are informative about a passage.
    """

    def __init__(
        self, reader: IndexReader, statistics: CollectionStatistics, field_weights: dict[str, float]
    ) -> None:
        self.reader, self.statistics = reader, statistics
        segments, passage_count = reader.segments, reader.passage_bases[-1]
        self.label_fields = {name for segment in segments for name in segment.manifest.label_fields}
        self.field_weights = {
            name: weight for name, weight in field_weights.items() if name in self.label_fields
        }
        self._document_count = max(1, sum(segment.document_count for segment in segments))
        self.split_ratio = 1 - self._document_count / max(1, passage_count)
        layouts = [segment.passage_layout for segment in segments]
        is_coherent = 2 * sum(layout.oversized_passage_count for layout in layouts) < passage_count
        has_peers = self._document_count > 1
        self.has_labels = any(segment.manifest.label_count for segment in segments) and (
            self.label_fields != {FILE_NAME} or (is_coherent and has_peers)
        )
        self.has_context = self.has_labels or (
            self.split_ratio > 0 and is_coherent and (has_peers or _is_prose(segments[0]))
        )

    @property
    def has_document_labels(self) -> bool:
        return self.has_labels and self.label_fields != {HEADING}

    def get_structure(self, segment: SegmentReader) -> Structure:
        """Return a segment's structure, which snapshots share."""
        if (structure := _structures.get(segment)) is None:
            structure = _structures[segment] = build_structure(segment)
        return structure

    def interpolate_parameter(self, record_value: Any, page_value: Any) -> Any:
        """Interpolate by `split_ratio` between the values for records and for long documents."""
        return record_value + self.split_ratio * (page_value - record_value)

    def interpolate_weights(self, records: Array, pages: Array, prose: Array) -> Array:
        """Like `interpolate_parameter`, for long documents with headings and without."""
        long_documents = prose + self._heading_ratio * (pages - prose)
        return np.asarray(self.interpolate_parameter(records, long_documents))

    @lazy_property
    def _heading_ratio(self) -> float:
        """The fraction of the passages that are under a heading."""
        count = 0
        for segment in self.reader.segments:
            if len(headings := segment.get_section_labels(HEADING)):
                count += int(np.diff(segment.outline.section_offsets)[headings >= 0].sum())
        return count / max(1, self.reader.passage_bases[-1])

    def find_top_k(self, query: ParsedQuery, doc_sets: list[DocIdSet], k: int) -> ScoredIds:
        """Return the top k passages for a query's words, ignoring its constraint."""
        return decode_heap(self.collect([query], plan_bm25(query, self.has_labels), doc_sets, k)[0])

    def collect(
        self, queries: Sequence[ParsedQuery], plan: Bm25Plan, doc_sets: list[DocIdSet], k: int
    ) -> Array:
        """Return a sorted heap of the top k passages for each query of a batch."""
        heaps = create_heaps(len(queries), k)
        if plan.algorithm == "conjunction":
            self._collect_conjunction(queries, plan.required_phrases, doc_sets, heaps)
            return heaps
        term_records, mean_length = encode_for_retrieval(queries), self.statistics.mean_length
        uses_labels = plan.uses_context and self.has_labels
        query_keys = compute_query_keys(queries, self.statistics) if uses_labels else _NO_QUERY_KEYS
        for doc_set in doc_sets:
            segment, passage_base = doc_set.segment, doc_set.passage_base
            if plan.algorithm == "by_document":
                weights = self._component_weights if plan.uses_context else _PASSAGE_ONLY_WEIGHTS
                pinned = self._context_segments if plan.uses_context else self._plain_segments
                bm25f.collect_by_document(
                    pinned[segment].address, term_records, query_keys, weights,
                    plan.max_per_document, doc_set.mask, passage_base, heaps,
                )  # fmt: skip
            elif doc_set.is_listed and should_look_up_passages(doc_set.size, segment.manifest):
                collect_listed_passages(
                    segment.pinned_postings.address, term_records, mean_length,
                    doc_set.passage_ids, passage_base, heaps,
                )  # fmt: skip
            else:
                collect_max_score(
                    segment.pinned_postings.address, term_records, mean_length, doc_set.mask,
                    passage_base, heaps,
                )  # fmt: skip
        return heaps

    def _collect_conjunction(
        self,
        queries: Sequence[ParsedQuery],
        required_phrases: Sequence[Sequence[int]],
        doc_sets: list[DocIdSet],
        heaps: Array,
    ) -> None:
        required_terms = {term_id for phrase in required_phrases for term_id in phrase}
        if -1 in required_terms:
            return
        phrase_terms: list[int] = []
        phrase_offsets = [0]
        for phrase in required_phrases:
            if len(phrase) > 1:  # The postings suffice for a single word.
                phrase_terms += phrase
                phrase_offsets.append(len(phrase_terms))
        term_records = encode_for_retrieval(queries, required_terms)
        phrases = np.array(phrase_terms, np.int32), np.array(phrase_offsets, np.int64)
        word_table = self.statistics.vocabulary.table
        for doc_set in doc_sets:
            tokens = doc_set.segment.forward_index
            collect_conjunction(
                doc_set.segment.pinned_postings.address, term_records, self.statistics.mean_length,
                *phrases, tokens.data, tokens.offsets, word_table.term_offsets,
                word_table.word_terms, doc_set.mask, doc_set.passage_base, heaps,
            )  # fmt: skip

    def has_any_term(self, term_ids: list[int], doc_sets: list[DocIdSet]) -> bool:
        """Return whether a passage in `doc_sets`, or one of its labels, has one of `term_ids`."""
        for doc_set in doc_sets:
            segment, mask = doc_set.segment, doc_set.mask
            for term_id in term_ids:
                if segment.postings.has_any(term_id, mask):
                    return True
                label_ids = segment.label_postings.get_row_ids(term_id)
                if (
                    self.has_labels
                    and len(label_ids)
                    and (
                        doc_set.is_match_all
                        or mask[segment.outline.get_passage_ranges(label_ids)[0]].any()
                    )
                ):
                    return True
        return False

    @lazy_property
    def _component_weights(self) -> Array:
        """The weights of `bm25f`'s components, normalized over those that the index has."""
        weights = self.interpolate_weights(_RECORD_WEIGHTS, _PAGE_WEIGHTS, _PROSE_WEIGHTS)
        weights[bm25f.HEADING] *= HEADING in self.label_fields
        weights[bm25f.TITLE] *= self.has_document_labels
        return np.asarray(weights / weights.sum())

    @lazy_property
    def _context_segments(self) -> dict[SegmentReader, Pinned]:
        return self._pin_segments(uses_context=True)

    @lazy_property
    def _plain_segments(self) -> dict[SegmentReader, Pinned]:
        return self._pin_segments(uses_context=False)

    def _pin_segments(self, uses_context: bool) -> dict[SegmentReader, Pinned]:
        uses_labels = uses_context and self.has_labels
        segments, field_mean_lengths = self.reader.segments, self._compute_field_mean_lengths()
        field_weights = self.field_weights | _BUILT_IN_FIELD_WEIGHTS
        max_field_weight = max(
            [1, *(field_weights[name] for name in self.label_fields - {HEADING})]
        )
        conventions = TitleConventions(segments, self.statistics.vocabulary)
        token_count = max(1, sum(segment.manifest.token_count for segment in segments))
        section_count = sum(len(segment.outline.section_lengths) for segment in segments)

        def pin_segment(segment: SegmentReader) -> Pinned:
            names = segment.manifest.label_fields
            weights = np.array([field_weights[name] for name in names], np.float64)
            return Pinned(
                bm25f.Bm25fSegment(
                    segment.postings,
                    segment.label_postings if uses_labels else Postings.create_empty(),
                    segment.outline,
                    self.get_structure(segment) if uses_context else None,  # type: ignore[arg-type]
                    label_keys=conventions.get_label_keys(segment),
                    exact_bonuses=np.array([1.0 + (name == TITLE_FIELD) for name in names])
                    * EXACT_BONUS,
                    field_weights=weights,
                    field_mean_lengths=np.array([field_mean_lengths[name] for name in names]),
                    relative_field_weights=weights / max_field_weight,
                    mean_passage_length=self.statistics.mean_length,
                    mean_section_length=token_count / section_count,
                    mean_document_length=token_count / self._document_count,
                    document_k1=self.interpolate_parameter(K1, _PAGE_K1),
                    document_b=self.interpolate_parameter(B, _PAGE_B),
                )
            )

        return {segment: pin_segment(segment) for segment in segments}

    def _compute_field_mean_lengths(self) -> dict[str, float]:
        label_counts, word_counts = Counter[str](), Counter[str]()
        for segment in self.reader.segments:
            for name, (label_count, word_count) in segment.label_sizes.items():
                label_counts[name] += label_count
                word_counts[name] += word_count
        return {
            name: max(1, word_counts[name]) / max(1, label_counts[name]) for name in label_counts
        }


def _is_prose(segment: SegmentReader) -> bool:
    """Return whether a single document has paragraphs, and is not a list of unrelated texts."""
    return bool(_MIN_PROSE_BREAKS < find_paragraph_breaks(segment).mean() < _MAX_PROSE_BREAKS)
