"""The lexical and topical features of a candidate passage in hybrid search, each in [0, 1].

Candidates are bags of words. Whatever depends on a word alone is computed once per distinct word,
which is a column of the bags. Each subkernel loops over all candidates and indexes matrices by row,
because a view or a call with many arrays per candidate costs atomic reference count updates.
"""

from typing import Any, NamedTuple

import numpy as np

from simindex.analysis.term_weighting import STOP_WEIGHT, compute_idf, compute_length_norm
from simindex.codecs.postings import find_sorted_index
from simindex.embeddings.bag_of_words import compute_log_tf, widen_to_float32
from simindex.embeddings.topics import TOPIC_COUNT
from simindex.embeddings.word_table import ASCII_FLAG, STOP_WORD_FLAG
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import inline_subkernel, prefetch, subkernel
from simindex.runtime.pinned import Float32Matrix, Int16Matrix, Int32Array, UInt8Array
from simindex.search.scoring.cursors import score_term

# The keys of `Hit.signals`, and the columns of a feature matrix.
FEATURE_NAMES = (
    "keywords", "alignment", "wording", "topic", "proximity", "prominence", "brevity", "expansion",
    "context", "window", "labels", "encoder", "feedback", "redundancy", "verbatim",
)  # fmt: skip
(
    KEYWORDS, ALIGNMENT, WORDING, TOPIC, PROXIMITY, PROMINENCE, BREVITY, EXPANSION,
    CONTEXT, WINDOW, LABELS, ENCODER, FEEDBACK, REDUNDANCY, VERBATIM,
) = range(len(FEATURE_NAMES))  # fmt: skip
# A query word that first occurs after this many tokens has half its prominence.
_HALF_PROMINENCE_POSITION = 20
# Two words count as close with at most this many more words between them than in the query.
_MAX_SLOP = 3

# One of the query's `MAX_ALIGNED_WORDS` highest-weighted words.
ALIGNED_WORD = np.dtype(
    [
        ("weight", np.float64),  # These five are as in `WORD_RECORD`.
        ("word_id", np.int64),
        ("fallback_id", np.int64),
        ("term_id", np.int64),
        ("flags", np.int64),
        ("position", np.int64),  # of its first occurrence in the query's token sequence
        ("term_index", np.int64),  # of its term among the query's distinct terms, or -1
    ],
    align=True,
)
# How a distinct word of the candidates matches the query. A mask has a bit per aligned word.
WORD_MATCH = np.dtype(
    [
        ("exact_mask", np.int64),  # it is that word
        ("form_mask", np.int64),  # it is that word or another form of it
        ("missing_mask", np.int64),  # a text that contains it has no form of that word
        ("has_query_term", np.bool_),
    ],
    align=True,
)


class CandidateTexts(NamedTuple):
    """The candidates' passages as token sequences and as bags of words."""

    word_ids: Array  # of each column
    token_columns: Array
    token_offsets: Array  # (candidates + 1,), into `token_columns`
    lengths: Array  # (candidates,), without the unordered extra tokens at the end of each
    bag_columns: Array
    bag_counts: Array
    bag_offsets: Array  # (candidates + 1,), into the previous two


class WordData(NamedTuple):
    """The per-word and per-term arrays of one snapshot that features are computed from."""

    term_offsets: Int32Array  # These three are those of the `WordTable`.
    word_terms: Int32Array
    flags: UInt8Array
    document_frequencies: Int32Array
    float16_vectors: Int16Matrix  # The word vectors are in one of these two.
    float32_vectors: Float32Matrix
    term_topic_rows: Int32Array
    topic_table: Int16Matrix
    passage_count: int
    mean_length: float


@subkernel
def compute_dot_product(matrix: Array, row: int, vector: Array) -> Any:
    """Return the dot product of `matrix[row]` and `vector`."""
    total = np.float32(0)
    for index in range(len(vector)):
        total += matrix[np.uint64(row), index] * vector[index]
    return total


@subkernel
def normalize_row(matrix: Array, row: int) -> None:
    squared_norm = np.float32(0)
    for index in range(matrix.shape[1]):
        squared_norm += matrix[np.uint64(row), index] * matrix[np.uint64(row), index]
    scale = np.float32(1) / np.sqrt(max(squared_norm, np.float32(1e-30)))
    for index in range(matrix.shape[1]):
        matrix[np.uint64(row), index] *= scale


@inline_subkernel
def add_topic_vector(word_data: WordData, word_id: int, scale: Any, sums: Array, row: int) -> None:
    """Add `scale` times the LSA vectors of a word's terms to `sums[row]`."""
    term_topic_rows, topic_table = word_data.term_topic_rows, word_data.topic_table
    for index in range(word_data.term_offsets[word_id], word_data.term_offsets[word_id + 1]):
        term_id = word_data.word_terms[np.uint64(index)]
        table_row = term_topic_rows[np.uint64(term_id)] if term_id < len(term_topic_rows) else -1
        if table_row >= 0:
            for topic in range(sums.shape[1]):
                value = widen_to_float32(topic_table[np.uint64(table_row), topic])
                sums[np.uint64(row), topic] += scale * value


@subkernel
def _prefetch_words(word_data: WordData, word_ids: Array, has_topics: bool) -> None:
    """Prefetch the data of `word_ids`. Each pass reads what the previous one prefetched."""
    for pass_index in range(2 + has_topics):
        for word_id in word_ids:
            if word_id < 0:
                continue
            term_offset = word_data.term_offsets[np.uint64(word_id)]
            if pass_index == 0:
                prefetch(word_data.word_terms, term_offset)
                prefetch(word_data.flags, word_id)
                continue
            term_id = word_data.word_terms[np.uint64(term_offset)]
            if pass_index == 1:
                prefetch(word_data.term_topic_rows, term_id)
                prefetch(word_data.document_frequencies, term_id)
            elif term_id < len(word_data.term_topic_rows):
                row_start = word_data.term_topic_rows[np.uint64(term_id)] * TOPIC_COUNT
                prefetch(word_data.topic_table, row_start)
                prefetch(word_data.topic_table, row_start + TOPIC_COUNT - 1)


@subkernel
def describe_words(
    word_data: WordData,
    word_ids: Array,
    aligned_words: Array,
    term_ids: Array,
    terms: Array,
    matches: Array,
    idfs: Array,
    topic_vectors: Array,
) -> None:
    """Fill the zero-initialized `matches`, `idfs` and `topic_vectors` for each of `word_ids`.

    `term_ids` and `terms` are the query's, from `load_terms`.
    """
    _prefetch_words(word_data, word_ids, topic_vectors.shape[1] > 0)
    term_filter = 0  # A 64-bit Bloom filter rejects most terms without a binary search.
    for term_id in term_ids:
        term_filter |= 1 << (term_id & 63)
    for column in range(len(word_ids)):
        word_id = word_ids[column]
        if word_id < 0:
            continue
        term_start, flags = word_data.term_offsets[word_id], word_data.flags[word_id]
        document_frequency = word_data.document_frequencies[word_data.word_terms[term_start]]
        idfs[column] = compute_idf(document_frequency, word_data.passage_count) * (
            STOP_WEIGHT if flags & STOP_WORD_FLAG else 1.0
        )
        if topic_vectors.shape[1]:
            add_topic_vector(word_data, word_id, np.float32(1), topic_vectors, column)
        for term_offset in range(term_start, word_data.term_offsets[word_id + 1]):
            term_id = word_data.word_terms[np.uint64(term_offset)]
            if not term_filter >> (term_id & 63) & 1:
                continue
            term_index = find_sorted_index(term_id, term_ids, len(term_ids))
            if term_index < 0:
                continue
            match = matches[column]
            match.has_query_term = True
            if term_offset > term_start:  # Only a word's primary term makes it a form of another.
                continue
            match.form_mask |= terms[term_index].covered_words
            for index in range(len(aligned_words)):
                word = aligned_words[index]
                # Stemming removes accents, which can distinguish two words.
                is_form = term_id == word.term_id and not (flags ^ word.flags) & ASCII_FLAG
                match.form_mask |= is_form << index
                match.exact_mask |= (word_id == word.word_id) << index


@subkernel
def compute_keyword_scores(
    word_data: WordData,
    texts: CandidateTexts,
    matches: Array,
    aligned_words: Array,
    term_ids: Array,
    terms: Array,
    term_scores: Array,
    features: Array,
) -> None:
    """Set `KEYWORDS`: BM25 for all the query's words. `term_scores` is scratch space per term."""
    word_ids, _, _, lengths, bag_columns, bag_counts, bag_offsets = texts
    term_offsets, word_terms = word_data.term_offsets, word_data.word_terms
    for candidate in range(len(lengths)):
        for term_index in range(len(terms)):
            term_scores[term_index] = 0
        for entry in range(bag_offsets[candidate], bag_offsets[candidate + 1]):
            column = np.uint64(bag_columns[np.uint64(entry)])
            if matches[column].has_query_term:
                word_id = word_ids[column]
                for offset in range(term_offsets[word_id], term_offsets[word_id + 1]):
                    term_index = find_sorted_index(word_terms[offset], term_ids, len(terms))
                    if term_index >= 0:
                        term_scores[term_index] += bag_counts[entry]  # at first, its frequency
        length_norm, score = compute_length_norm(lengths[candidate], word_data.mean_length), 0.0
        for term_index in range(len(terms)):
            term_frequency = term_scores[term_index]
            term_scores[term_index] = score_term(terms[term_index], term_frequency, length_norm)
            score += term_scores[term_index]
        # A passage with "wi-fi" has both words and their compound. Subtract what counts twice.
        for term_index in range(len(terms)):
            covered_words, variant_score = terms[term_index].covered_words, term_scores[term_index]
            if not (covered_words and variant_score):
                continue
            for index in range(len(aligned_words)):
                covered_term = aligned_words[index].term_index
                if covered_term >= 0 and covered_term != term_index and covered_words >> index & 1:
                    overlap = min(variant_score, term_scores[covered_term])
                    score, variant_score = score - overlap, variant_score - overlap
        features[candidate, KEYWORDS] = min(1.0, score)


@subkernel
def compute_wording_and_topics(
    texts: CandidateTexts,
    idfs: Array,
    query_tf_idf: Array,
    word_topics: Array,
    topics: Array,
    tf_idf_norms: Array,
    features: Array,
) -> None:
    """Set `WORDING`, `tf_idf_norms`, and the zero-initialized `topics` to unit LSA vectors.

    `WORDING` is the cubed tf-idf cosine, which is negligible except for near-duplicates.
    """
    _, _, _, lengths, bag_columns, bag_counts, bag_offsets = texts
    for candidate in range(len(lengths)):
        dot_product = squared_norm = 0.0
        for entry in range(bag_offsets[candidate], bag_offsets[candidate + 1]):
            column = np.uint64(bag_columns[np.uint64(entry)])
            log_tf = compute_log_tf(bag_counts[np.uint64(entry)])
            weight = log_tf * idfs[column]
            dot_product += weight * query_tf_idf[column]
            squared_norm += weight * weight
            for topic in range(topics.shape[1]):
                topics[candidate, topic] += log_tf * word_topics[column, topic]
        normalize_row(topics, candidate)
        tf_idf_norms[candidate] = norm = np.sqrt(squared_norm)
        cosine = min(1.0, dot_product / norm) if dot_product else 0.0
        features[candidate, WORDING] = cosine * cosine * cosine


@subkernel
def compute_proximities(
    texts: CandidateTexts,
    matches: Array,
    aligned_words: Array,
    last_positions: Array,
    pair_scores: Array,
    features: Array,
) -> None:
    """Set `PROXIMITY`: the weighted fraction of adjacent query words that are close in a passage.

    Stop words are skipped, and a pair in reverse order counts half. The same pass sets
    `PROMINENCE`: how early the query's words first occur, as a text names its subject early.
    `last_positions` and `pair_scores` are scratch space per aligned word.
    """
    _, token_columns, token_offsets, lengths, _, _, _ = texts
    word_count, content_weight = len(aligned_words), 0.0
    for index in range(word_count):
        content_weight += aligned_words[index].weight * (
            not aligned_words[index].flags & STOP_WORD_FLAG
        )
    for candidate in range(len(lengths)):
        for index in range(word_count):
            last_positions[index], pair_scores[index] = -1e9, 0
        start, seen_mask, prominence = token_offsets[candidate], 0, 0.0
        for position in range(start + lengths[candidate], token_offsets[candidate + 1]):
            seen_mask |= matches[np.uint64(token_columns[np.uint64(position)])].form_mask
        for index in range(word_count if seen_mask else 0):  # A label precedes the text.
            if seen_mask >> index & 1 and not aligned_words[index].flags & STOP_WORD_FLAG:
                prominence += aligned_words[index].weight
        for position in range(start, start + lengths[candidate]):
            column = np.uint64(token_columns[np.uint64(position)])
            form_mask, index = matches[column].form_mask, -1
            while form_mask:
                form_mask, index = form_mask >> 1, index + 1
            if index < 0 or aligned_words[index].flags & STOP_WORD_FLAG:
                continue
            if not seen_mask >> index & 1:
                seen_mask |= 1 << index
                delay = (position - start) / _HALF_PROMINENCE_POSITION
                prominence += aligned_words[index].weight / (1 + delay)
            for step in range(-1, 2, 2):
                neighbor = index + step
                while 0 <= neighbor < word_count and aligned_words[neighbor].flags & STOP_WORD_FLAG:
                    neighbor += step
                if 0 <= neighbor < word_count:
                    distance = abs(aligned_words[index].position - aligned_words[neighbor].position)
                    slop = position - last_positions[neighbor] - distance
                    score = (1.0 if step < 0 else 0.5) * min(1.0, 1 - slop / (_MAX_SLOP + 1))
                    pair = max(index, neighbor)
                    pair_scores[pair] = max(pair_scores[pair], score)
            last_positions[index] = position
        weighted_sum = total_weight = previous_weight = 0.0
        for index in range(word_count):
            word = aligned_words[index]
            if not word.flags & STOP_WORD_FLAG:
                pair_weight, previous_weight = min(previous_weight, word.weight), word.weight
                weighted_sum += pair_weight * pair_scores[index]
                total_weight += pair_weight
        features[candidate, PROXIMITY] = weighted_sum / total_weight if total_weight else 0.0
        features[candidate, PROMINENCE] = prominence / content_weight if content_weight else 0.0


@subkernel
def mark_verbatim(
    texts: CandidateTexts, query_tokens: Array, min_length: int, features: Array
) -> None:
    """Set `VERBATIM` to 1 for a passage that equals a query of at least `min_length` words."""
    word_ids, token_columns, token_offsets, lengths, _, _, _ = texts
    for candidate in range(len(lengths)):
        is_verbatim, position = min_length <= len(query_tokens) == lengths[candidate], 0
        while is_verbatim and position < len(query_tokens):
            word_id = word_ids[token_columns[token_offsets[candidate] + position]]
            is_verbatim, position = word_id == query_tokens[position].word_id, position + 1
        features[candidate, VERBATIM] = is_verbatim
