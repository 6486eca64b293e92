"""Exact top-k BM25 among the passages that contain all of a query's required words and phrases.

Verifying a phrase means decoding a passage's tokens, and "of the" has hundreds of thousands of
candidates. Passages are therefore scored first, and only the competitive ones are verified.
"""

import numpy as np

from simindex.analysis.term_weighting import compute_length_norm
from simindex.codecs.postings import load_pinned_postings
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel
from simindex.runtime.top_k import collect_hit, decode_score, encode_entry, sort_descending
from simindex.search.query.constraints import contains_phrase
from simindex.search.scoring.cursors import (
    TERM_CURSOR,
    accumulate_score,
    compute_max_score,
    load_terms,
    open_cursor,
    read_posting,
    score_term,
    sort_cursors,
)


@kernel
def collect_conjunction(
    address: int,
    term_records: Array,
    mean_length: float,
    phrase_terms: Array,
    phrase_offsets: Array,
    token_data: Array,
    token_offsets: Array,
    term_offsets: Array,
    word_terms: Array,
    mask: Array,
    passage_base: int,
    heaps: Array,
) -> None:
    """Like `collect_max_score`, for queries that have required terms and share their phrases.

    `token_data` and `token_offsets` are the segment's `ForwardIndex`; `term_offsets` and
    `word_terms` belong to the `WordTable`.
    """
    postings, capacity, record_start = load_pinned_postings(address), len(term_records), 0
    sort_keys = np.empty(capacity, np.int64)
    terms, cursor_buffer = np.empty(capacity, TERM_CURSOR), np.empty(capacity, TERM_CURSOR)
    for query_index in range(len(heaps)):
        term_count, record_start = load_terms(term_records, record_start, sort_keys, terms)
        cursors, heap = cursor_buffer[:term_count], heaps[query_index]
        # The rarest required term leads, as it rejects the most passages. Optional terms are last.
        for index in range(term_count):
            term = terms[index]
            open_cursor(postings, term)
            term.max_score = compute_max_score(postings, term, mean_length)
            priority = 1 / (1 + term.end - term.start) if term.is_required else 0.0
            sort_keys[index] = encode_entry(priority, index)
        sort_cursors(terms, sort_keys, cursors)
        lead, min_competitive_score = cursors[0], decode_score(heap[-1])
        for position in range(lead.start, lead.end):
            passage_id, term_frequency = read_posting(postings, position)
            if len(mask) and not mask[np.uint64(passage_id)]:
                continue
            length_norm = compute_length_norm(postings.lengths[np.uint64(passage_id)], mean_length)
            score = accumulate_score(
                postings, cursors, 1, 0, passage_id, length_norm,
                score_term(lead, term_frequency, length_norm), lead.remaining_max_score,
                min_competitive_score,
            )  # fmt: skip
            if not score or encode_entry(score, passage_base + passage_id) <= heap[-1]:
                continue
            for index in range(len(phrase_offsets) - 1):
                phrase = phrase_terms[phrase_offsets[index] : phrase_offsets[index + 1]]
                if not contains_phrase(
                    token_data, token_offsets, passage_id, term_offsets, word_terms, phrase,
                    phrase[:0],
                ):  # fmt: skip
                    break
            else:
                min_competitive_score = collect_hit(heap, score, passage_base + passage_id)
        sort_descending(heap, len(heap))
