"""Exact top-k BM25 with dynamic pruning, which leaves most postings unread.

Each kernel takes the address of a segment's pinned `Postings`, the `TERM_RECORD`s of a batch and a
heap for each query. It collects `passage_base + passage_id` and leaves the heaps sorted.
"""

import numpy as np

from simindex.analysis.term_weighting import compute_length_norm
from simindex.codecs.postings import BLOCK_BITS, Postings, load_pinned_postings
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, subkernel
from simindex.runtime.top_k import collect_hit, decode_score, encode_entry, sort_descending
from simindex.search.scoring.cursors import (
    MAX_SKIPPABLE_TERMS,
    TERM_CURSOR,
    accumulate_score,
    advance_cursor,
    compute_block_scale,
    compute_max_score,
    load_terms,
    open_cursor,
    read_posting,
    score_term,
    sort_cursors,
)

# A passage's signature is a byte in which term `index` sets bit `(index - 1) % 8`: a Bloom filter
# of the query terms that it contains.
_SIGNATURE_BITS = 8
# This many signatures fit in the L2 cache. Passages that share a slot only cost extra lookups.
_SIGNATURE_SLOTS = 1 << 18
# Multiplying by this repeats a byte in all eight bytes of an int64.
_REPEAT_BYTE = 0x0101010101010101
# Adding this many postings to the signatures takes as long as one lookup.
_POSTINGS_PER_LOOKUP = 16
# Up to this many lookups are faster without signatures.
_MAX_LOOKUPS_WITHOUT_SIGNATURES = 128


@kernel
def collect_max_score(
    address: int,
    term_records: Array,
    mean_length: float,
    mask: Array,
    passage_base: int,
    heaps: Array,
) -> None:
    """Collect the top passages among those in `mask`, or among all if it is empty.

    This is term-at-a-time MaxScore (Turtle and Flood 1995) with block maxima (Ding and Suel 2011).
    The term with the highest bound leads first, and its passages are looked up in the others. That
    soon raises the threshold above what frequent terms reach alone, so they never lead. Before a
    long run of lookups, signatures give each passage a tighter bound for the later terms.
    """
    postings, capacity, record_start = load_pinned_postings(address), len(term_records), 0
    sort_keys = np.empty(capacity, np.int64)
    terms, cursor_buffer = np.empty(capacity, TERM_CURSOR), np.empty(capacity, TERM_CURSOR)
    signatures = np.empty(_SIGNATURE_SLOTS, np.uint8)
    signature_bounds = np.empty(1 << _SIGNATURE_BITS, np.float64)
    for query_index in range(len(heaps)):
        term_count, record_start = load_terms(term_records, record_start, sort_keys, terms)
        cursors, heap, signed_terms = cursor_buffer[:term_count], heaps[query_index], 0
        _open_by_max_score(postings, terms, mean_length, sort_keys, cursors)
        for lead_index in range(term_count):
            lead = cursors[lead_index]
            if lead.max_score + lead.remaining_max_score < decode_score(heap[-1]):
                break
            signed_terms = _update_signatures(
                postings, cursors, lead_index, signed_terms, signatures, signature_bounds
            )
            _collect_lead_term(
                postings, cursors, lead_index, signed_terms, signatures, signature_bounds,
                mean_length, mask, passage_base, heap,
            )  # fmt: skip
        sort_descending(heap, len(heap))


@kernel
def collect_listed_passages(
    address: int,
    term_records: Array,
    mean_length: float,
    passage_ids: Array,
    passage_base: int,
    heaps: Array,
) -> None:
    """Collect the top passages among ascending `passage_ids`, by looking each one up."""
    postings, capacity, record_start = load_pinned_postings(address), len(term_records), 0
    sort_keys = np.empty(capacity, np.int64)
    terms, cursor_buffer = np.empty(capacity, TERM_CURSOR), np.empty(capacity, TERM_CURSOR)
    for query_index in range(len(heaps)):
        term_count, record_start = load_terms(term_records, record_start, sort_keys, terms)
        cursors, heap = cursor_buffer[:term_count], heaps[query_index]
        max_score = _open_by_max_score(postings, terms, mean_length, sort_keys, cursors)
        min_competitive_score = decode_score(heap[-1])
        for passage_id in passage_ids:
            length_norm = compute_length_norm(postings.lengths[passage_id], mean_length)
            score = accumulate_score(
                postings, cursors, 0, 0, passage_id, length_norm, 0.0, max_score,
                min_competitive_score,
            )  # fmt: skip
            min_competitive_score = collect_hit(heap, score, passage_base + passage_id)
        sort_descending(heap, len(heap))


@subkernel
def _open_by_max_score(
    postings: Postings, terms: Array, mean_length: float, sort_keys: Array, cursors: Array
) -> float:
    """Open `terms` as `cursors`, highest bound first. Return the bound of the whole query."""
    for index in range(len(cursors)):
        term = terms[index]
        open_cursor(postings, term)
        term.max_score = compute_max_score(postings, term, mean_length)
        sort_keys[index] = encode_entry(term.max_score, index)
    return sort_cursors(terms, sort_keys, cursors)


@subkernel
def _update_signatures(
    postings: Postings,
    cursors: Array,
    lead_index: int,
    signed_terms: int,
    signatures: Array,
    signature_bounds: Array,
) -> int:
    """Add to the signatures each later term for which that is faster than the lookups it saves.

    `signed_terms` and the result have a bit for each cursor that is in the signatures.
    `signature_bounds` receives, for each signature, the bound of the terms after the lead.
    """
    lead, term_count = cursors[lead_index], len(cursors)
    lookup_count, signature_bounds[0] = lead.end - lead.start, lead.remaining_max_score
    for bit_index in range(_SIGNATURE_BITS):
        bit, bit_max_score = 1 << bit_index, 0.0
        for index in range(bit_index + 1, min(term_count, MAX_SKIPPABLE_TERMS), _SIGNATURE_BITS):
            if index <= lead_index:
                continue
            cursor = cursors[index]
            if (
                not signed_terms >> index & 1
                and lookup_count > _MAX_LOOKUPS_WITHOUT_SIGNATURES
                and lookup_count * _POSTINGS_PER_LOOKUP > cursor.end - cursor.start
            ):
                if not signed_terms:
                    for slot in range(min(_SIGNATURE_SLOTS, len(postings.lengths))):
                        signatures[np.uint64(slot)] = 0
                for position in range(cursor.start, cursor.end):
                    passage_id = postings.entries[np.uint64(position)] >> postings.frequency_bits
                    signatures[np.uint64(passage_id & (_SIGNATURE_SLOTS - 1))] |= bit
                signed_terms |= 1 << index
            if signed_terms >> index & 1:
                bit_max_score += cursor.max_score
        if bit_index + 1 < term_count:
            for lower_bits in range(bit):
                signature_bounds[lower_bits | bit] = signature_bounds[lower_bits]
                signature_bounds[lower_bits] -= bit_max_score
    return signed_terms


@subkernel
def _collect_lead_term(
    postings: Postings,
    cursors: Array,
    lead_index: int,
    signed_terms: int,
    signatures: Array,
    signature_bounds: Array,
    mean_length: float,
    mask: Array,
    passage_base: int,
    heap: Array,
) -> None:
    """Collect the passages that contain the lead term and none of the earlier terms."""
    for index in range(len(cursors)):
        cursors[index].position = cursors[index].start
    lead = cursors[lead_index]
    block_scale = lead.weight * compute_block_scale(postings, mean_length)
    block_end, min_competitive_score = lead.start, decode_score(heap[-1])
    while (
        block_end < lead.end and lead.max_score + lead.remaining_max_score >= min_competitive_score
    ):
        block_start, block = block_end, block_end >> BLOCK_BITS
        block_end = min(lead.end, (block + 1) << BLOCK_BITS)
        block_max_score = postings.block_max_scores[np.uint64(block)] * block_scale
        if block_max_score + lead.remaining_max_score < min_competitive_score:
            continue
        for position in range(block_start, block_end):
            passage_id, term_frequency = read_posting(postings, position)
            slot = np.uint64(passage_id & (_SIGNATURE_SLOTS - 1))
            signature = np.int64(signatures[slot]) if signed_terms else 0
            remaining_max_score = signature_bounds[np.uint64(signature)]
            if block_max_score + remaining_max_score < min_competitive_score or (
                len(mask) and not mask[np.uint64(passage_id)]
            ):
                continue
            absent_terms = signed_terms & ~(signature * _REPEAT_BYTE << 1)
            length_norm = compute_length_norm(postings.lengths[np.uint64(passage_id)], mean_length)
            score = accumulate_score(
                postings, cursors, lead_index + 1, absent_terms, passage_id, length_norm,  # type: ignore[arg-type]
                score_term(lead, term_frequency, length_norm), remaining_max_score,
                min_competitive_score,
            )  # fmt: skip
            if not score:
                continue
            for index in range(lead_index):
                if advance_cursor(postings, cursors[index], passage_id):
                    break  # The passage was scored when that term led.
            else:
                min_competitive_score = collect_hit(heap, score, passage_base + passage_id)
