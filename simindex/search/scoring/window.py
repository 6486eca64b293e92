"""The features from a candidate's neighbors in its section.

The words of a question are often spread over the sentences around its answer. The window feature is
therefore BM25 of the surrounding text, in which a word counts less with its distance from the
candidate, as in positional language models (Lv and Zhai 2009).
"""

import numpy as np

from simindex.analysis.term_weighting import compute_length_norm
from simindex.embeddings.word_table import STOP_WORD_FLAG
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import subkernel
from simindex.runtime.top_k import decode_id
from simindex.search.hit_reader import find_segment_index
from simindex.search.query.parsed_query import VARIANT_WEIGHT
from simindex.search.scoring.candidates import load_candidate_segment
from simindex.search.scoring.cursors import advance_cursor, open_cursor, read_posting, score_term
from simindex.search.scoring.features import REDUNDANCY, VERBATIM, WINDOW
from simindex.search.scoring.structure import STUB, WINDOW_RADIUS, compute_window_weight

# The weighted length of a window in prose with paragraphs of a few sentences.
_TYPICAL_WINDOW_LENGTH = 120.0
# A hit next to a better one loses up to this fraction of its score, as it adds little to the page.
_MAX_REDUNDANCY_PENALTY = 0.25
_SEGMENT_POSITION_BITS = 48


@subkernel
def read_structure(segments: Array, candidates: Array, positions: Array, is_stub: Array) -> None:
    """Fill the candidates' ascending `positions` across all segments, and `is_stub`."""
    for candidate in range(len(candidates)):
        global_id = decode_id(candidates[candidate])
        segment_index = find_segment_index(segments[0], global_id)
        segment = load_candidate_segment(segments[1, segment_index])
        structure, passage_id = segment.structure, global_id - segments[0, segment_index]
        positions[candidate], is_stub[candidate] = global_id * WINDOW_RADIUS, False
        if len(structure.positions):
            segment_position = segment_index << _SEGMENT_POSITION_BITS
            positions[candidate] = segment_position + structure.positions[passage_id]
            is_stub[candidate] = structure.roles[passage_id] == STUB


@subkernel
def compute_window_scores(
    segments: Array,
    candidates: Array,
    aligned_words: Array,
    terms: Array,
    features: Array,
) -> None:
    """Set `WINDOW`.

    `segments` is as for `gather_tokens`. The cursors in `terms` are overwritten.
    """
    stop_terms, has_content_word = 0, False  # Stop words have the longest posting lists.
    for index in range(len(aligned_words)):
        word = aligned_words[index]
        if not word.flags & STOP_WORD_FLAG:
            has_content_word = True
        elif 0 <= word.term_index < 63:
            stop_terms |= 1 << word.term_index
    stop_terms *= has_content_word
    open_segment_index = -1
    for candidate in range(len(candidates)):
        global_id = decode_id(candidates[candidate])
        segment_index = find_segment_index(segments[0], global_id)
        segment = load_candidate_segment(segments[1, segment_index])
        postings, centers = segment.postings, segment.structure.positions
        if segment_index != open_segment_index:
            open_segment_index = segment_index
            for index in range(len(terms)):
                open_cursor(postings, terms[index])
        start = global_id - segments[0, segment_index]
        center, length = centers[start], 0.0
        while start and center - centers[np.uint64(start - 1)] < WINDOW_RADIUS:
            start -= 1
        end = start
        while end < len(centers) and centers[np.uint64(end)] - center < WINDOW_RADIUS:
            weight = compute_window_weight(centers[np.uint64(end)] - center)
            length += weight * postings.lengths[np.uint64(end)]
            end += 1
        length_norm, score = compute_length_norm(length, _TYPICAL_WINDOW_LENGTH), 0.0
        for index in range(len(terms)):
            if stop_terms >> min(index, 63) & 1:
                continue
            cursor, weighted_frequency = terms[index], 0.0
            advance_cursor(postings, cursor, start)
            for position in range(cursor.position, cursor.end):
                passage_id, term_frequency = read_posting(postings, position)
                if passage_id >= end:
                    break
                distance = centers[np.uint64(passage_id)] - center
                weighted_frequency += term_frequency * compute_window_weight(distance)
            score += score_term(cursor, weighted_frequency, length_norm)
        features[candidate, WINDOW] = min(1.0, score)


@subkernel
def replace_stubs(
    is_stub: Array, positions: Array, alignments: Array, scores: Array, features: Array
) -> None:
    """Swap a stub's score with that of the best nearby sentence that covers the query as well.

    A stub that matches, such as a term in a definition list, is good evidence but a poor answer.
    """
    for stub in range(len(is_stub)):
        if not is_stub[stub] or features[stub, VERBATIM]:
            continue
        best = -1
        for step in range(-1, 2, 2):
            other = stub + step
            while 0 <= other < len(is_stub):
                if abs(positions[other] - positions[stub]) >= WINDOW_RADIUS:
                    break
                covers_query = alignments[other] >= VARIANT_WEIGHT * alignments[stub] - 1e-6
                if (
                    covers_query
                    and not is_stub[other]
                    and (best < 0 or scores[other] > scores[best])
                ):
                    best = other
                other += step
        if best >= 0 and scores[best] < scores[stub]:
            scores[best], scores[stub] = scores[stub], scores[best]
            for feature in range(REDUNDANCY):
                value = features[stub, feature]
                features[stub, feature], features[best, feature] = features[best, feature], value


@subkernel
def penalize_redundancy(scores: Array, positions: Array, features: Array) -> None:
    """Set the negative `REDUNDANCY`, by the distance to the nearest better candidate."""
    for candidate in range(len(scores)):
        max_weight = 0.0
        for step in range(-1, 2, 2):
            neighbor = candidate + step
            while 0 <= neighbor < len(scores):
                weight = compute_window_weight(positions[neighbor] - positions[candidate])
                is_tie = scores[neighbor] == scores[candidate] and neighbor < candidate
                if not weight or is_tie or scores[neighbor] > scores[candidate]:
                    max_weight = max(max_weight, weight)
                    break
                neighbor += step
        features[candidate, REDUNDANCY] = -_MAX_REDUNDANCY_PENALTY * max_weight * scores[candidate]
