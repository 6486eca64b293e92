"""Document-at-a-time keyword scoring that includes a passage's section, document and labels.

A sentence seldom repeats the subject of its page. Its score is therefore a weighted sum of five
components: its own BM25, BM25F (Robertson, Zaragoza and Taylor 2004) of its section and of its
document, and how well its heading and its document's best label match the whole query.

A bare heading is never collected: its score goes to the lead that follows it (see `structure`).
So does the bonus of a document whose label is exactly the query (see `exact_labels`).
"""

from typing import Any, NamedTuple

import numpy as np

from simindex.analysis.term_weighting import K1, compute_length_norm
from simindex.codecs.outline import Outline
from simindex.codecs.postings import Postings
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import inline_subkernel, kernel, subkernel
from simindex.runtime.pinned import Float64Array, Int64Matrix, make_loader
from simindex.runtime.top_k import (
    collect_hit,
    decode_id,
    decode_score,
    encode_entry,
    sort_descending,
)
from simindex.search.scoring.cursors import (
    SCORE_EPSILON,
    TERM_CURSOR,
    TermCursor,
    advance_cursor,
    load_terms,
    open_cursor,
    read_posting,
    score_term,
    sort_cursors,
)
from simindex.search.scoring.exact_labels import EXACT_BONUS
from simindex.search.scoring.structure import BARE_HEADING, STUB, Structure

# The indexes of `component_weights`, which sum to 1.
PASSAGE, SECTION, DOCUMENT, HEADING, TITLE = range(5)
# The score factor for a passage that contains no query term itself, in a longer document.
_UNMATCHED_PASSAGE_FACTOR = 0.5
# The id of an exhausted cursor, above every row id and document id.
_EXHAUSTED = 1 << 40

# Accumulators for the sections and the labels of the current document.
_SECTION_STATE = np.dtype(
    [
        ("score", np.float64),  # BM25F
        ("term_frequency", np.float64),  # of the current term, weighted and length-normalized
        ("heading_match", np.float64),
    ],
    align=True,
)
_LABEL_STATE = np.dtype(
    [
        ("query_weight", np.float64),  # the total weight of the query terms that it contains
        ("matched_word_count", np.float64),
    ],
    align=True,
)


class Bm25fSegment(NamedTuple):
    """A segment's postings and outline, with the BM25F parameters of one snapshot."""

    postings: Postings
    label_postings: Postings
    outline: Outline
    structure: Structure  # empty for plain BM25
    label_keys: Int64Matrix
    exact_bonuses: Float64Array  # These four are indexed by the segment's label fields.
    field_weights: Float64Array
    field_mean_lengths: Float64Array
    relative_field_weights: Float64Array  # divided by the highest weight
    mean_passage_length: float
    mean_section_length: float
    mean_document_length: float
    document_k1: float
    document_b: float


_load_segment = make_loader(Bm25fSegment)


@kernel
def collect_by_document(
    address: int,
    term_records: Array,
    query_keys: Array,
    component_weights: Array,
    max_per_document: int,
    mask: Array,
    passage_base: int,
    heaps: Array,
) -> None:
    """Like `collect_max_score`, for the `Bm25fSegment` that is pinned at `address`.

    A document contributes at most `max_per_document` passages, unless that is 0. `query_keys` is
    from `compute_query_keys`, or empty.
    """
    segment, capacity, record_start = _load_segment(address), len(term_records), 0
    postings, label_postings, outline = segment.postings, segment.label_postings, segment.outline
    sort_keys, document_heap = np.empty(capacity, np.int64), np.empty(max_per_document, np.int64)
    terms, cursor_buffer = np.empty(capacity, TERM_CURSOR), np.empty(capacity, TERM_CURSOR)
    label_cursors = np.empty(capacity, TERM_CURSOR)
    # These hold one document at a time, so most of their pages are never touched.
    passage_scores = np.empty(len(postings.lengths), np.float64)
    sections = np.empty(len(outline.section_lengths), _SECTION_STATE)
    labels = np.empty(len(label_postings.lengths), _LABEL_STATE)
    for query_index in range(len(heaps)):
        term_count, record_start = load_terms(term_records, record_start, sort_keys, terms)
        cursors, heap = cursor_buffer[:term_count], heaps[query_index]
        for index in range(term_count):
            terms[index].max_score = terms[index].weight
            sort_keys[index] = encode_entry(terms[index].weight, index)
        max_passage_score = sort_cursors(terms, sort_keys, cursors)
        for index in range(term_count):
            label_cursors[index] = cursors[index]
            open_cursor(postings, cursors[index])
            open_cursor(label_postings, label_cursors[index])
        essential_count, query_key = term_count, query_keys[query_index] if len(query_keys) else -1
        while True:
            # As in MaxScore, a document with only non-essential terms cannot enter the heap.
            min_competitive_score = decode_score(heap[-1])
            while essential_count:
                last = cursors[essential_count - 1]
                # An exact label has all the query's words, whose weights sum to 1.
                if last.max_score + last.remaining_max_score >= min(1.0, min_competitive_score):
                    break
                essential_count -= 1
            # The next document is the first with an essential term in a passage or a label.
            passage_id = _find_min_row_id(postings, cursors, essential_count)
            label_id = _find_min_row_id(label_postings, label_cursors, essential_count)
            document_id = _EXHAUSTED
            if passage_id < _EXHAUSTED:
                document_id = outline.section_documents[outline.passage_sections[passage_id]]
            if label_id < _EXHAUSTED:
                document_id = min(document_id, outline.label_documents[label_id])
            if document_id == _EXHAUSTED:
                break
            document_score = _score_document(
                segment, document_id, cursors, label_cursors, passage_scores, sections, labels
            )
            title_match, bonus = _match_labels(segment, document_id, query_key, sections, labels)
            for index in range(max_per_document):
                document_heap[index] = 0
            _collect_passages(
                segment, document_id, component_weights, document_score, title_match, bonus,
                max_passage_score, passage_scores, sections, mask, passage_base,
                min_competitive_score, document_heap if max_per_document else heap,
            )  # fmt: skip
            for index in range(max_per_document):
                entry = document_heap[index]
                collect_hit(heap, decode_score(entry), decode_id(entry))
        sort_descending(heap, len(heap))


@inline_subkernel
def _get_row_id(postings: Postings, cursor: TermCursor) -> Any:
    if cursor.position >= cursor.end:
        return _EXHAUSTED
    return read_posting(postings, cursor.position)[0]


@inline_subkernel
def _find_min_row_id(postings: Postings, cursors: Array, count: int) -> Any:
    """Return the lowest row id at which one of the first `count` cursors stands."""
    row_id = _EXHAUSTED
    for index in range(count):
        row_id = min(row_id, _get_row_id(postings, cursors[np.uint64(index)]))
    return row_id


@subkernel
def _score_document(
    segment: Bm25fSegment,
    document_id: int,
    cursors: Array,
    label_cursors: Array,
    passage_scores: Array,
    sections: Array,
    labels: Array,
) -> float:
    """Return a document's BM25F, and fill the accumulators of its passages, sections and labels."""
    postings, label_postings, outline = segment.postings, segment.label_postings, segment.outline
    section_start = outline.document_offsets[document_id]
    section_end = outline.document_offsets[document_id + 1]
    passage_start = np.int64(outline.section_offsets[section_start])
    passage_end = outline.section_offsets[section_end]
    label_start = np.int64(outline.label_offsets[document_id])
    label_end = outline.label_offsets[document_id + 1]
    for index in range(passage_end - passage_start):
        passage_scores[np.uint64(index)] = 0
    for index in range(section_end - section_start):
        section = sections[index]
        section.score = section.term_frequency = section.heading_match = 0.0
    for index in range(label_end - label_start):
        labels[index].query_weight = labels[index].matched_word_count = 0.0

    document_score = 0.0
    document_norm = compute_length_norm(
        outline.document_lengths[document_id], segment.mean_document_length, segment.document_b
    )
    for term_index in range(len(cursors)):
        cursor, label_cursor = cursors[term_index], label_cursors[term_index]
        # The term's frequency in the document, and the range of the sections that contain it.
        combined_frequency, first_section, last_section = 0.0, section_end - section_start, -1

        advance_cursor(postings, cursor, passage_start)  # type: ignore[arg-type]
        while _get_row_id(postings, cursor) < passage_end:
            passage_id, term_frequency = read_posting(postings, cursor.position)
            cursor.position += 1
            length_norm = compute_length_norm(
                postings.lengths[passage_id], segment.mean_passage_length
            )
            passage_scores[passage_id - passage_start] += score_term(
                cursor, term_frequency, length_norm
            )
            section_id = outline.passage_sections[np.uint64(passage_id)]
            last_section = section_id - section_start
            first_section = min(first_section, last_section)
            sections[last_section].term_frequency += term_frequency / compute_length_norm(
                outline.section_lengths[section_id], segment.mean_section_length
            )
            combined_frequency += term_frequency / document_norm

        advance_cursor(label_postings, label_cursor, label_start)  # type: ignore[arg-type]
        while _get_row_id(label_postings, label_cursor) < label_end:
            label_id, term_frequency = read_posting(label_postings, label_cursor.position)
            label_cursor.position += 1
            labels[label_id - label_start].query_weight += cursor.weight
            labels[label_id - label_start].matched_word_count += term_frequency
            field = outline.label_fields[label_id]
            field_frequency = term_frequency * segment.field_weights[field]
            field_frequency /= compute_length_norm(
                label_postings.lengths[label_id], segment.field_mean_lengths[field]
            )
            if outline.label_sections[label_id] >= 0:
                index = outline.label_sections[label_id] - section_start
                sections[index].term_frequency += field_frequency
                first_section, last_section = min(first_section, index), max(last_section, index)
            else:
                combined_frequency += field_frequency

        # BM25F normalizes each frequency by length before it sums and saturates them.
        document_score += score_term(cursor, combined_frequency, segment.document_k1 / K1)
        for index in range(first_section, last_section + 1):
            section = sections[index]
            section.score += score_term(cursor, section.term_frequency, 1.0)
            section.term_frequency = 0.0
    return document_score


@subkernel
def _match_labels(
    segment: Bm25fSegment, document_id: int, query_key: int, sections: Array, labels: Array
) -> tuple[float, float]:
    """Return the best match and bonus of the document-level labels, and set each `heading_match`.

    A match is the query weight that a label contains, reduced by up to half for its other words.
    """
    outline, title_match, bonus = segment.outline, 0.0, 0.0
    label_start = outline.label_offsets[document_id]
    for label_id in range(label_start, outline.label_offsets[document_id + 1]):
        label = labels[label_id - label_start]
        if not label.query_weight:
            continue
        precision = min(1.0, label.matched_word_count / segment.label_postings.lengths[label_id])
        match = label.query_weight * (1 + precision) / 2
        section_index = outline.label_sections[label_id] - outline.document_offsets[document_id]
        if section_index >= 0:
            section = sections[section_index]
            section.heading_match = max(section.heading_match, match)
        else:
            field, keys = outline.label_fields[label_id], segment.label_keys
            title_match = max(title_match, match * segment.relative_field_weights[field])
            if query_key == keys[label_id, 0] or query_key == keys[label_id, 1]:
                bonus = max(bonus, segment.exact_bonuses[field])
    return title_match, bonus


@subkernel
def _collect_passages(
    segment: Bm25fSegment,
    document_id: int,
    component_weights: Array,
    document_score: float,
    title_match: float,
    bonus: float,
    max_passage_score: float,
    passage_scores: Array,
    sections: Array,
    mask: Array,
    passage_base: int,
    min_competitive_score: float,
    heap: Array,
) -> None:
    """Combine the five components for each passage of a document, and collect the passages."""
    outline, (_, roles, leads) = segment.outline, segment.structure
    section_start = outline.document_offsets[document_id]
    section_end = outline.document_offsets[document_id + 1]
    passage_start = outline.section_offsets[section_start]
    passage_count = outline.section_offsets[section_end] - passage_start
    passage_weight, heading_score = component_weights[PASSAGE], 0.0
    for section_id in range(section_start, section_end):
        section = sections[section_id - section_start]
        context_score = (
            component_weights[DOCUMENT] * document_score
            + component_weights[TITLE] * title_match
            + component_weights[HEADING] * section.heading_match
            + component_weights[SECTION] * section.score
        )
        max_score = max(heading_score, context_score + passage_weight * max_passage_score) + bonus
        lead_id = leads[section_id] if len(leads) else -1
        if max_score + SCORE_EPSILON < min_competitive_score:
            heading_score, bonus = 0.0, bonus * (lead_id < 0)
            continue
        for passage_id in range(
            outline.section_offsets[section_id], outline.section_offsets[section_id + 1]
        ):
            passage_score = passage_scores[np.uint64(passage_id - passage_start)]
            score = context_score + passage_weight * passage_score
            if not passage_score:
                score *= _UNMATCHED_PASSAGE_FACTOR if passage_count > 1 else 1
                if not (title_match or section.heading_match):
                    score = 0.0
            if passage_id == lead_id:
                score = min(max(score, heading_score), EXACT_BONUS - 1) + bonus
                heading_score = bonus = 0.0
            elif score and len(leads):
                role = roles[np.uint64(passage_id)]
                if role == BARE_HEADING:
                    heading_score = max(heading_score, score)
                    continue
                if not passage_score and role == STUB:
                    continue  # A stub is a hit only for its own words.
                score = min(score, EXACT_BONUS - 1)
            is_competitive = score > 0 and score + SCORE_EPSILON >= min_competitive_score
            if is_competitive and (not len(mask) or mask[passage_id]):
                root_score = collect_hit(heap, score, passage_base + passage_id)
                min_competitive_score = max(min_competitive_score, root_score)
