"""Boolean constraints on a search, and their evaluation to the matching passages of a segment.

A passage contains a word if its own text does, or one of its labels: its document's title or
searched fields, or its section's heading. Words are compared by their stems.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simindex.codecs.forward_index import ForwardIndex, decode_word_id
from simindex.codecs.postings import Postings, find_posting_range, seek_posting
from simindex.codecs.segment_reader import SegmentReader
from simindex.embeddings.word_table import WordTable
from simindex.runtime.arrays import Array, compute_offsets, find_run_starts, make_readonly
from simindex.runtime.kernels import kernel, subkernel
from simindex.search.index_reader import DocIdSet, intersect_sorted
from simindex.search.query.filters import Filter, evaluate_filter

_NO_WORD_IDS = make_readonly(np.zeros(0, np.int32))
_NO_ROW_IDS = np.zeros(0, np.int64)
# Below this fraction of a segment, sorting ids is faster than scanning a mask.
_MAX_SORTED_FRACTION = 1 / 16


@dataclass(frozen=True, slots=True, eq=False)
class PhraseQuery:
    """Consecutive `terms`, then one of `last_word_ids` if given. One term is a word query."""

    terms: Sequence[int]
    field: str | None = None  # a label field; None for the text and all labels
    last_word_ids: Array | None = None  # ascending


@dataclass(frozen=True, slots=True)
class ConjunctionQuery:
    clauses: Sequence[Constraint]
    excluded: Sequence[Constraint] = ()


@dataclass(frozen=True, slots=True)
class DisjunctionQuery:
    clauses: Sequence[Constraint]


@dataclass(frozen=True, slots=True)
class FilterQuery:
    filter: Filter


Constraint = PhraseQuery | ConjunctionQuery | DisjunctionQuery | FilterQuery


def apply_constraint(
    doc_sets: list[DocIdSet], constraint: Constraint, word_table: WordTable, uses_labels: bool
) -> list[DocIdSet]:
    """Return the non-empty subsets of `doc_sets` that satisfy `constraint`."""
    subsets = (
        doc_set.intersect(
            _Evaluator(doc_set.segment, word_table, uses_labels).evaluate(constraint, None)
        )
        for doc_set in doc_sets
    )
    return [subset for subset in subsets if subset.size]


class _Evaluator:
    """Evaluates constraints in a segment. Ids are ascending; `candidates` None means all."""

    def __init__(self, segment: SegmentReader, word_table: WordTable, uses_labels: bool) -> None:
        self._segment = segment
        self._has_labels = uses_labels and segment.manifest.label_count > 0
        self._word_table = word_table

    def evaluate(self, constraint: Constraint, candidates: Array | None) -> Array:
        """Return the ids of the `candidates` that satisfy `constraint`."""
        segment = self._segment
        if candidates is not None and not len(candidates):
            return candidates
        if isinstance(constraint, PhraseQuery):
            return self._evaluate_phrase(constraint, candidates)
        if isinstance(constraint, DisjunctionQuery):
            id_lists = [self.evaluate(clause, candidates) for clause in constraint.clauses]
            return id_lists[0] if len(id_lists) == 1 else _unite(id_lists, segment.passage_count)
        if isinstance(constraint, FilterQuery):
            [document_mask] = evaluate_filter(constraint.filter, [segment], [None])
            mask = segment.passage_layout.expand_document_mask(document_mask)
            return np.flatnonzero(mask) if candidates is None else candidates[mask[candidates]]
        for clause in sorted(constraint.clauses, key=self._estimate_match_count):
            candidates = self.evaluate(clause, candidates)
        passage_ids = np.arange(segment.passage_count) if candidates is None else candidates
        for clause in constraint.excluded:
            excluded_ids = self.evaluate(clause, passage_ids)
            passage_ids = np.delete(passage_ids, passage_ids.searchsorted(excluded_ids))
        return passage_ids

    def _estimate_match_count(self, constraint: Constraint) -> int:
        postings, passage_count = self._segment.postings, self._segment.passage_count
        if isinstance(constraint, PhraseQuery):
            frequencies = map(postings.get_document_frequency, constraint.terms)
            return min(frequencies, default=passage_count)
        if isinstance(constraint, FilterQuery):
            return passage_count
        counts = map(self._estimate_match_count, constraint.clauses)
        if isinstance(constraint, DisjunctionQuery):
            return sum(counts)
        return min(counts, default=passage_count)

    def _evaluate_phrase(self, phrase: PhraseQuery, candidates: Array | None) -> Array:
        segment, field, text_ids = self._segment, phrase.field, _NO_ROW_IDS
        if field is None:
            text_ids = self._find_rows(phrase, segment.postings, segment.forward_index, candidates)
        label_fields = segment.manifest.label_fields
        if not self._has_labels or (field is not None and field not in label_fields):
            return text_ids
        label_ids = self._find_rows(
            phrase, segment.label_postings, segment.label_forward_index, None
        )
        if field is not None:
            label_ids = label_ids[segment.labels.fields[label_ids] == label_fields.index(field)]
        starts, ends = segment.outline.get_passage_ranges(label_ids)
        offsets = compute_offsets(ends - starts)
        labeled_ids = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], ends - starts)
        if candidates is not None:
            labeled_ids = intersect_sorted(labeled_ids, candidates)
        return _unite([text_ids, labeled_ids], segment.passage_count)

    def _find_rows(
        self,
        phrase: PhraseQuery,
        postings: Postings,
        forward_index: ForwardIndex,
        row_ids: Array | None,
    ) -> Array:
        """Return the passages or labels among `row_ids` whose own tokens contain `phrase`."""
        word_table, last_word_ids = self._word_table, phrase.last_word_ids
        if last_word_ids is not None and not len(last_word_ids):
            return _NO_ROW_IDS
        posting_arrays = postings.entries, postings.offsets, postings.terms, postings.frequency_bits
        for term_id in sorted(set(phrase.terms), key=postings.get_document_frequency):
            if row_ids is None:
                row_ids = postings.get_row_ids(term_id)
            else:
                row_ids = _intersect_postings(*posting_arrays, term_id, row_ids)
        if row_ids is None:
            assert last_word_ids is not None
            mask = np.zeros(len(postings.lengths), bool)
            term_ids = np.unique(word_table.get_primary_terms(last_word_ids))
            _mark_postings(*posting_arrays, term_ids, mask)
            row_ids = np.flatnonzero(mask)
        if len(phrase.terms) == 1 and last_word_ids is None:
            return row_ids
        return _filter_by_phrase(
            forward_index.data, forward_index.offsets, row_ids, word_table.term_offsets,
            word_table.word_terms, np.array(phrase.terms, np.int32),
            _NO_WORD_IDS if last_word_ids is None else make_readonly(last_word_ids),
        )  # fmt: skip


def _unite(id_lists: list[Array], passage_count: int) -> Array:
    """Return the distinct ids of unordered lists, ascending."""
    passage_ids = np.concatenate([_NO_ROW_IDS, *id_lists])
    if len(passage_ids) < _MAX_SORTED_FRACTION * passage_count:
        passage_ids.sort()
        return passage_ids[find_run_starts(passage_ids)]
    mask = np.zeros(passage_count, bool)
    mask[passage_ids] = True
    return np.flatnonzero(mask)


@kernel
def _intersect_postings(
    entries: Array, offsets: Array, terms: Array, frequency_bits: int, term_id: int, row_ids: Array
) -> Array:
    """Return the ascending `row_ids` that contain a term."""
    position, end = find_posting_range(term_id, terms, offsets)
    matches, match_count = np.empty(len(row_ids), np.int64), 0
    for row_id in row_ids:
        position = seek_posting(entries, position, end, row_id << frequency_bits)
        if position == end:
            break
        matches[match_count] = row_id
        match_count += entries[position] >> frequency_bits == row_id
    return matches[:match_count]


@kernel
def _mark_postings(
    entries: Array, offsets: Array, terms: Array, frequency_bits: int, term_ids: Array, mask: Array
) -> None:
    """Set `mask` for each row that contains one of `term_ids`."""
    for term_id in term_ids:
        start, end = find_posting_range(term_id, terms, offsets)
        for position in range(start, end):
            mask[entries[np.uint64(position)] >> frequency_bits] = True


@subkernel
def contains_phrase(
    token_data: Array,
    token_offsets: Array,
    row_id: int,
    term_offsets: Array,
    word_terms: Array,
    phrase_terms: Array,
    last_word_ids: Array,
) -> bool:
    """Return whether a row of a forward index has consecutive `phrase_terms`.

    Unless the ascending `last_word_ids` is empty, one of those words must follow them.
    """
    byte_offset, byte_end = np.int64(token_offsets[row_id]), np.int64(token_offsets[row_id + 1])
    while byte_offset < byte_end:
        word_id, byte_offset = decode_word_id(token_data, byte_offset)  # type: ignore[arg-type,assignment]
        if word_id < 0 and len(phrase_terms):  # The extra tokens that follow are unordered.
            break
        matched_count, lookahead = 0, byte_offset
        while (
            matched_count < len(phrase_terms)
            and word_id >= 0
            and word_terms[term_offsets[word_id]] == phrase_terms[matched_count]
        ):
            matched_count += 1
            word_id, lookahead = (
                decode_word_id(token_data, lookahead) if lookahead < byte_end else (-1, lookahead)  # type: ignore[arg-type,assignment]
            )
        if matched_count == len(phrase_terms):
            if not len(last_word_ids):
                return True
            index = seek_posting(last_word_ids, 0, len(last_word_ids), word_id)
            if index < len(last_word_ids) and last_word_ids[index] == word_id:
                return True
    return False


@kernel
def _filter_by_phrase(
    token_data: Array,
    token_offsets: Array,
    row_ids: Array,
    term_offsets: Array,
    word_terms: Array,
    phrase_terms: Array,
    last_word_ids: Array,
) -> Array:
    """Return the `row_ids` for which `contains_phrase` holds."""
    matches, match_count = np.empty(len(row_ids), np.int64), 0
    for row_id in row_ids:
        matches[match_count] = row_id
        match_count += contains_phrase(
            token_data, token_offsets, row_id, term_offsets, word_terms, phrase_terms, last_word_ids
        )
    return matches[:match_count]
