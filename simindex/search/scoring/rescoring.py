"""The kernels that compute the features of hybrid search's candidates and rank by their sum."""

from typing import NamedTuple

import numpy as np

from simindex.codecs.postings import find_sorted_index
from simindex.embeddings.bag_of_words import compute_log_tf, count_words
from simindex.embeddings.topics import TOPIC_COUNT
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import gil_kernel, kernel, subkernel
from simindex.runtime.pinned import Float64Array, Int64Matrix, make_loader
from simindex.runtime.top_k import collect_hit, decode_id, decode_score, sort_descending
from simindex.search.query.parsed_query import MAX_ALIGNED_WORDS
from simindex.search.scoring.alignment import compute_alignments
from simindex.search.scoring.candidates import (
    CAPTION_TEXT,
    HEADING_TEXT,
    gather_tokens,
    merge_candidates,
)
from simindex.search.scoring.cursors import TERM_CURSOR, load_terms
from simindex.search.scoring.exact_labels import split_bonus
from simindex.search.scoring.features import (
    ALIGNED_WORD,
    ALIGNMENT,
    BREVITY,
    CONTEXT,
    EXPANSION,
    KEYWORDS,
    LABELS,
    REDUNDANCY,
    TOPIC,
    VERBATIM,
    WINDOW,
    WORD_MATCH,
    WORDING,
    CandidateTexts,
    WordData,
    add_topic_vector,
    compute_dot_product,
    compute_keyword_scores,
    compute_proximities,
    compute_wording_and_topics,
    describe_words,
    mark_verbatim,
    normalize_row,
)
from simindex.search.scoring.feedback import (
    FEEDBACK_DEPTH,
    LEXICAL_INVERSE_TEMPERATURE,
    compute_centroid,
    compute_expansions,
)
from simindex.search.scoring.window import (
    compute_window_scores,
    penalize_redundancy,
    read_structure,
    replace_stubs,
)

# The weights of keywords, alignment, wording and the query's own topic, which is unreliable, in
# selecting the candidates for topic feedback.
_FEEDBACK_SELECTION_WEIGHTS = 0.4, 0.15, 0.25, 0.11


class FeatureModel(NamedTuple):
    """The data and weights that `compute_features` needs of one snapshot."""

    word_data: WordData
    segments: Int64Matrix  # as `gather_tokens` takes them
    weights: Float64Array  # of each feature before `ENCODER`
    heading_fraction: float  # the heading's part of `LABELS`; the rest is the document's labels'
    appends_caption: int  # whether a document's labels count as part of its passages' text
    min_verbatim_length: int  # the fewest query words for which `VERBATIM` applies


_load_model = make_loader(FeatureModel)


@kernel
def compute_features(
    address: int,
    term_records: Array,
    word_records: Array,
    word_offsets: Array,
    keyword_heaps: Array,
    vector_heaps: Array,
    topic_centroids: Array,
    candidates: Array,
    positions: Array,
    features: Array,
) -> None:
    """Merge each query's two heaps into `candidates`, and fill their weighted `features`.

    `address` is a pinned `FeatureModel`, and the next three are from `encode_for_rescoring`.
    `features` is (queries, candidates, features), all zero; `VERBATIM` is set to 0 or 1. A zero row
    of `topic_centroids` is computed from these candidates. `positions` is for `rank_candidates`.
    """
    model, capacity, record_start = _load_model(address), len(term_records), 0
    term_ids, terms = np.empty(capacity, np.int64), np.empty(capacity, TERM_CURSOR)
    for index in range(len(keyword_heaps)):
        term_count, record_start = load_terms(term_records, record_start, term_ids, terms)
        count = merge_candidates(
            model.segments, keyword_heaps[index], vector_heaps[index], candidates[index]
        )
        if count:
            query_words = word_records[word_offsets[2 * index] : word_offsets[2 * index + 1]]
            query_tokens = word_records[word_offsets[2 * index + 1] : word_offsets[2 * index + 2]]
            _compute_query_features(
                model, query_words, query_tokens, term_ids[:term_count], terms[:term_count],
                candidates[index][:count], topic_centroids[index], positions[index],
                features[index],
            )  # fmt: skip


@subkernel
def _load_aligned_words(
    query_words: Array, query_tokens: Array, term_ids: Array, aligned_words: Array
) -> None:
    position = 0  # Aligned words are in the order of their first occurrences.
    for index in range(len(aligned_words)):
        word, aligned_word = query_words[index], aligned_words[index]
        while position < len(query_tokens) and (
            query_tokens[position].word_id != word.word_id
            or query_tokens[position].term_id != word.term_id
        ):
            position += 1
        aligned_word.weight, aligned_word.flags = word.weight, word.flags
        aligned_word.word_id, aligned_word.fallback_id = word.word_id, word.fallback_id
        aligned_word.term_id, aligned_word.position = word.term_id, position
        aligned_word.term_index = find_sorted_index(word.term_id, term_ids, len(term_ids))
        position = min(position + 1, len(query_tokens))


@subkernel
def _vectorize_query(
    word_data: WordData, query_words: Array, columns: Array, tf_idf: Array, topics: Array
) -> None:
    """Fill the query's unit `tf_idf`, and the last row of `topics`. `columns` has each word's."""
    squared_norm = 0.0
    for index in range(len(query_words)):
        word = query_words[index]
        log_tf = compute_log_tf(np.float32(word.term_frequency))
        tf_idf[columns[index]] = weight = log_tf * word.weight
        squared_norm += weight * weight
        if word.fallback_id >= 0:
            add_topic_vector(word_data, word.fallback_id, log_tf, topics, len(topics) - 1)
    if squared_norm:
        for column in range(len(tf_idf)):
            tf_idf[column] /= np.sqrt(squared_norm)
    normalize_row(topics, len(topics) - 1)


@subkernel
def _read_tokens(model: FeatureModel, query_words: Array, candidates: Array) -> tuple[Array, Array]:
    """Return word ids and offsets: the query's words, so they get columns, then the texts."""
    text_count = CAPTION_TEXT + 1 if model.weights[LABELS] else 1
    offsets, tokens = np.zeros(2 + text_count * len(candidates), np.int64), np.empty(0, np.int32)
    offsets[1] = len(query_words)
    capacity = gather_tokens(model.segments, candidates, model.appends_caption, tokens, offsets)
    tokens = np.empty(capacity, np.int32)
    for index in range(len(query_words)):
        tokens[index] = query_words[index].word_id
    gather_tokens(model.segments, candidates, model.appends_caption, tokens, offsets)
    return tokens, offsets


@subkernel
def _compute_query_features(
    model: FeatureModel,
    query_words: Array,
    query_tokens: Array,
    term_ids: Array,
    terms: Array,
    candidates: Array,
    topic_centroid: Array,
    positions: Array,
    features: Array,
) -> None:
    word_data, count = model.word_data, len(candidates)
    aligned_words = np.empty(min(MAX_ALIGNED_WORDS, len(query_words)), ALIGNED_WORD)
    _load_aligned_words(query_words, query_tokens, term_ids, aligned_words)
    tokens, token_offsets = _read_tokens(model, query_words, candidates)
    word_ids, columns, counts, bag_offsets, token_columns = count_words(tokens, token_offsets)

    matches, idfs = np.zeros(len(word_ids), WORD_MATCH), np.zeros(len(word_ids), np.float64)
    topic_count = TOPIC_COUNT if model.weights[TOPIC] else 0
    word_topics = np.zeros((len(word_ids), topic_count), np.float32)
    describe_words(word_data, word_ids, aligned_words, term_ids, terms, matches, idfs, word_topics)
    query_tf_idf = np.zeros(len(word_ids), np.float64)
    topics = np.zeros((count + 1, topic_count), np.float32)
    _vectorize_query(word_data, query_words, token_columns, query_tf_idf, topics)
    alignments = np.empty(len(token_offsets) - 2, np.float64)
    compute_alignments(
        word_data, word_ids, columns, bag_offsets[1:], matches, aligned_words, alignments
    )

    lengths = np.zeros(count, np.int64)
    for candidate in range(count):
        start = end = token_offsets[candidate + 1]
        while end < token_offsets[candidate + 2] and tokens[np.uint64(end)] >= 0:
            end += 1  # The tokens after a -1 are unordered extras.
        lengths[candidate] = end - start
        size = token_offsets[candidate + 2] - start
        features[candidate, BREVITY] = word_data.mean_length / (word_data.mean_length + size)
    texts = CandidateTexts(
        word_ids, token_columns, token_offsets[1:], lengths, columns, counts, bag_offsets[1:]
    )
    term_scores = np.empty(len(terms), np.float64)
    compute_keyword_scores(
        word_data, texts, matches, aligned_words, term_ids, terms, term_scores, features
    )
    norms = np.empty(count, np.float64)
    compute_wording_and_topics(texts, idfs, query_tf_idf, word_topics, topics, norms, features)
    last_positions = np.empty(len(aligned_words), np.float64)
    pair_scores = np.empty(len(aligned_words), np.float64)
    compute_proximities(texts, matches, aligned_words, last_positions, pair_scores, features)
    mark_verbatim(texts, query_tokens, model.min_verbatim_length, features)
    if model.weights[WINDOW]:
        compute_window_scores(model.segments, candidates, aligned_words, terms, features)
    scores = np.empty(count, np.float64)
    _weight_features(model, candidates, alignments, topics, topic_centroid, scores, features)
    if model.weights[EXPANSION]:
        heap, centroid = np.zeros(FEEDBACK_DEPTH, np.int64), np.zeros(len(word_ids), np.float64)
        compute_expansions(texts, idfs, norms, scores, heap, centroid, features)
        for candidate in range(count):
            features[candidate, EXPANSION] *= model.weights[EXPANSION]
            scores[candidate] += features[candidate, EXPANSION]
    is_stub = np.empty(count, np.bool_)
    read_structure(model.segments, candidates, positions, is_stub)
    replace_stubs(is_stub, positions, alignments, scores, features)


@subkernel
def _weight_features(
    model: FeatureModel,
    candidates: Array,
    alignments: Array,
    topics: Array,
    topic_centroid: Array,
    scores: Array,
    features: Array,
) -> None:
    """Set the remaining lexical features, weight them, apply topic feedback, and sum to `scores`.

    The last row of `topics` is the query's.
    """
    weights, count = model.weights, len(candidates)
    query_topic = topics[count]
    keyword_weight, alignment_weight, wording_weight, topic_weight = _FEEDBACK_SELECTION_WEIGHTS
    for candidate in range(count):
        features[candidate, ALIGNMENT] = alignments[candidate]
        features[candidate, CONTEXT] = min(1.0, split_bonus(decode_score(candidates[candidate]))[1])
        if len(alignments) > count:
            caption = alignments[CAPTION_TEXT * count + candidate]
            heading = alignments[HEADING_TEXT * count + candidate]
            features[candidate, LABELS] = caption + model.heading_fraction * (heading - caption)
        cosine = max(0.0, compute_dot_product(topics, candidate, query_topic))
        scores[candidate] = (
            keyword_weight * features[candidate, KEYWORDS]
            + alignment_weight * features[candidate, ALIGNMENT]
            + wording_weight * features[candidate, WORDING]
            + topic_weight * cosine
        )
    if weights[TOPIC]:
        heap = np.zeros(FEEDBACK_DEPTH, np.int64)
        compute_centroid(scores, topics, LEXICAL_INVERSE_TEMPERATURE, heap, topic_centroid)
        for candidate in range(count):
            cosine = compute_dot_product(topics, candidate, topic_centroid)
            features[candidate, TOPIC] = max(0.0, cosine)
    for candidate in range(count):
        scores[candidate] = 0
        for feature in range(len(weights)):
            features[candidate, feature] *= weights[feature]
            scores[candidate] += features[candidate, feature]


@gil_kernel
def rank_candidates(candidates: Array, positions: Array, features: Array, heaps: Array) -> None:
    """Collect each query's candidates into its heap by their feature sums, and sort the heap.

    For a verbatim passage or an exact label, `VERBATIM` becomes whatever raises the sum to 1. The
    latter keeps its bonus in the heap.
    """
    scores = np.empty(candidates.shape[1], np.float64)
    for query_index in range(len(heaps)):
        heap, query_features, count = heaps[query_index], features[query_index], 0
        while count < len(scores) and candidates[query_index, count]:
            scores[count] = 0
            for feature in range(REDUNDANCY):
                scores[count] += query_features[count, feature]
            count += 1
        penalize_redundancy(scores[:count], positions[query_index], query_features)
        for candidate in range(count):
            entry = candidates[query_index, candidate]
            score = scores[candidate] + query_features[candidate, REDUNDANCY]
            bonus, _ = split_bonus(decode_score(entry))
            is_verbatim = query_features[candidate, VERBATIM] > 0
            query_features[candidate, VERBATIM] = (1 - score) * (is_verbatim or bonus > 0)
            collect_hit(heap, bonus + (1.0 if is_verbatim else score), decode_id(entry))
        sort_descending(heap, len(heap))
