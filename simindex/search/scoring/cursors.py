"""The parts that all BM25 algorithms share: term cursors, score bounds and score accumulation.

A query's weights are normalized by the highest score that its own words could reach, so a score
lies in [0, 1) unless variants add to it.
"""

from typing import Any

import numpy as np

from simindex.analysis.term_weighting import saturate_tf
from simindex.codecs.postings import BLOCK_BITS, Postings, find_posting_range, seek_posting
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import inline_subkernel, subkernel
from simindex.runtime.top_k import decode_id, sort_descending

# Heaps compare scores as float32, so every upper bound includes this margin for rounding.
SCORE_EPSILON = 1e-6
# `accumulate_score` can skip terms below this index, as one int64 has a bit for each.
MAX_SKIPPABLE_TERMS = 63

# A distinct term of a query, and an iterator over its postings in one segment.
TERM_CURSOR = np.dtype(
    [
        ("term_id", np.int64),
        ("weight", np.float64),  # normalized
        ("covered_words", np.int64),  # These two are as in `TERM_RECORD`.
        ("is_required", np.bool_),
        ("start", np.int64),  # These three are indexes into `Postings.entries`.
        ("end", np.int64),
        ("position", np.int64),
        ("max_score", np.float64),  # an upper bound on its contribution to a score
        ("remaining_max_score", np.float64),  # the same for all later cursors together
    ],
    align=True,
)
TermCursor = Any


@subkernel
def load_terms(records: Array, start: int, term_ids: Array, cursors: Array) -> tuple[int, int]:
    """Load the distinct in-vocabulary terms of the query that begins at `records[start]`.

    Fills the int64 `term_ids` and the `cursors` in ascending order of term id; both need the
    capacity of `records`. Returns the number of terms and the start of the next query.
    """
    end, record_count, total_weight = start, 0, 0.0
    while not records[end].is_terminator:
        if not records[end].is_variant:
            total_weight += records[end].weight
        if records[end].term_id >= 0:
            term_ids[record_count] = ~(np.int64(records[end].term_id) << 32 | end)  # a sort key
            record_count += 1
        end += 1
    sort_descending(term_ids, record_count)
    term_count = 0
    for index in range(record_count):
        record = records[decode_id(term_ids[index])]
        is_new_term = not term_count or term_ids[term_count - 1] != record.term_id
        term_count += is_new_term
        cursor = cursors[term_count - 1]
        if is_new_term:
            cursor.term_id = term_ids[term_count - 1] = record.term_id
            cursor.weight, cursor.covered_words, cursor.is_required = 0.0, 0, False
        if is_new_term or not record.is_variant:
            cursor.weight += record.weight / total_weight
        cursor.covered_words |= record.covered_words
        cursor.is_required |= record.is_required
    return term_count, end + 1


@inline_subkernel
def open_cursor(postings: Postings, cursor: TermCursor) -> None:
    """Position a cursor at the first posting of its term."""
    start, end = find_posting_range(cursor.term_id, postings.terms, postings.offsets)
    cursor.start, cursor.end, cursor.position = start, end, start


@subkernel
def compute_block_scale(postings: Postings, mean_length: float) -> float:
    """Return the factor that converts a stored block maximum to a bound on `saturate_tf`.

    The maxima were computed for the segment's own mean length. A greater `mean_length` raises no
    score by more than the ratio of the two.
    """
    return max(1.0, mean_length / postings.mean_length) / 255


@subkernel
def compute_max_score(postings: Postings, cursor: TermCursor, mean_length: float) -> Any:
    """Return an upper bound on the score of any posting of an open cursor."""
    block_max = 0
    for block in range(cursor.start >> BLOCK_BITS, ((cursor.end - 1) >> BLOCK_BITS) + 1):
        block_max = max(block_max, np.int64(postings.block_max_scores[np.uint64(block)]))  # type: ignore[assignment]
    return cursor.weight * min(1.0, block_max * compute_block_scale(postings, mean_length))


@subkernel
def sort_cursors(cursors: Array, sort_keys: Array, sorted_cursors: Array) -> float:
    """Copy cursors into `sorted_cursors` by descending priority, and set `remaining_max_score`.

    `sort_keys[index]` is `encode_entry(priority, index)`, for as many cursors as `sorted_cursors`
    holds. Returns an upper bound on the score of the whole query.
    """
    sort_descending(sort_keys, len(sorted_cursors))
    max_score = SCORE_EPSILON
    for index in range(len(sorted_cursors) - 1, -1, -1):
        sorted_cursors[index] = cursors[decode_id(sort_keys[index])]
        sorted_cursors[index].remaining_max_score = max_score
        max_score += sorted_cursors[index].max_score
    return max_score


@inline_subkernel
def read_posting(postings: Postings, position: int) -> tuple[Any, Any]:
    """Return the row id and the term frequency of a posting."""
    entry = np.int64(postings.entries[np.uint64(position)])
    row_id = entry >> postings.frequency_bits
    return row_id, entry - (row_id << postings.frequency_bits)


@inline_subkernel
def advance_cursor(postings: Postings, cursor: TermCursor, row_id: int) -> Any:
    """Advance to the first posting at or after `row_id`. Return the term's frequency in that row.

    Successive calls on a cursor must pass ascending row ids.
    """
    target = row_id << postings.frequency_bits
    cursor.position = seek_posting(postings.entries, cursor.position, cursor.end, target)
    if cursor.position >= cursor.end:
        return 0
    next_row_id, term_frequency = read_posting(postings, cursor.position)
    return term_frequency if next_row_id == row_id else 0


@subkernel
def score_term(cursor: TermCursor, term_frequency: Any, length_norm: Any) -> Any:
    """Return one term's contribution to a BM25 score."""
    return cursor.weight * saturate_tf(term_frequency, length_norm)


@subkernel
def accumulate_score(
    postings: Postings,
    cursors: Array,
    first_index: int,
    absent_terms: int,
    passage_id: int,
    length_norm: float,
    score: float,
    remaining_max_score: float,
    min_competitive_score: float,
) -> float:
    """Add the contributions of `cursors[first_index:]` to a passage's partial `score`.

    `absent_terms` has a bit for each cursor whose term the passage is known to lack, and
    `remaining_max_score` bounds the others. Returns 0 as soon as the passage lacks a required
    term or cannot reach `min_competitive_score`.
    """
    for index in range(first_index, len(cursors)):
        if score + remaining_max_score < min_competitive_score:
            return 0.0
        if not absent_terms >> min(index, MAX_SKIPPABLE_TERMS) & 1:
            cursor = cursors[np.uint64(index)]
            remaining_max_score -= cursor.max_score
            term_frequency = advance_cursor(postings, cursor, passage_id)
            if term_frequency:
                score += score_term(cursor, term_frequency, length_norm)
            elif cursor.is_required:
                return 0.0
    return score if score + SCORE_EPSILON >= min_competitive_score else 0.0
