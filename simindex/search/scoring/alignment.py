"""The alignment feature: the weighted mean, over the query's words, of a text's best match.

The word itself scores 1, and another form of it `VARIANT_WEIGHT`. If a text has neither, the
highest squared cosine between word vectors counts, times `VARIANT_WEIGHT`.
"""

import numpy as np

from simindex.embeddings.bag_of_words import widen_to_float32
from simindex.embeddings.word_table import STOP_WORD_FLAG
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import CACHE_LINE_BYTES, inline_subkernel, prefetch, subkernel
from simindex.search.query.parsed_query import VARIANT_WEIGHT
from simindex.search.scoring.features import WordData

_PREFETCH_DISTANCE = 4  # in words
_FLOAT16_PER_CACHE_LINE = CACHE_LINE_BYTES // 2
# Four dot products in one loop take little longer than one.
_UNROLL_FACTOR = 4


@subkernel
def compute_alignments(
    word_data: WordData,
    word_ids: Array,
    columns: Array,
    offsets: Array,
    matches: Array,
    aligned_words: Array,
    alignments: Array,
) -> None:
    """Fill `alignments` for the bags that `columns` and `offsets` describe."""
    word_count = len(aligned_words)
    dim = word_data.float16_vectors.shape[1] + word_data.float32_vectors.shape[1]
    # Each aligned content word that has a vector gets a slot in `query_vectors`.
    query_vectors = np.zeros((word_count + _UNROLL_FACTOR, dim), np.float32)
    slot_words = np.empty(word_count, np.int64)
    slot_count, vector_mask, total_weight = 0, 0, 0.0
    for index in range(word_count):
        word = aligned_words[index]
        total_weight += word.weight
        if not word.flags & STOP_WORD_FLAG and _copy_vector(
            word_data, word.fallback_id, query_vectors[slot_count]
        ):
            slot_words[slot_count] = index
            slot_count += 1
            vector_mask |= 1 << index

    missing_masks = np.empty(len(alignments), np.int64)
    for bag in range(len(alignments)):
        exact_mask = form_mask = 0
        for entry in range(offsets[bag], offsets[bag + 1]):
            match = matches[np.uint64(columns[np.uint64(entry)])]
            exact_mask, form_mask = exact_mask | match.exact_mask, form_mask | match.form_mask
        alignments[bag], missing_masks[bag] = 0, vector_mask & ~form_mask
        for index in range(word_count):
            score = 1.0 if exact_mask >> index & 1 else VARIANT_WEIGHT * (form_mask >> index & 1)
            alignments[bag] += aligned_words[index].weight * score / total_weight
        if missing_masks[bag]:
            for entry in range(offsets[bag], offsets[bag + 1]):
                matches[np.uint64(columns[np.uint64(entry)])].missing_mask |= missing_masks[bag]

    cosines = np.zeros((slot_count + _UNROLL_FACTOR, len(word_ids)), np.float32)
    pending_columns = np.empty(len(word_ids) + 1, np.int64)
    _compute_cosines(
        word_data, word_ids, matches, query_vectors, slot_count, pending_columns, cosines
    )
    for bag in range(len(alignments)):
        for slot in range(slot_count):
            if missing_masks[bag] >> slot_words[slot] & 1:
                max_cosine = np.float32(0)
                for entry in range(offsets[bag], offsets[bag + 1]):
                    column = np.uint64(columns[np.uint64(entry)])
                    max_cosine = max(max_cosine, cosines[slot, column])
                score = VARIANT_WEIGHT * min(1.0, float(max_cosine * max_cosine))
                alignments[bag] += aligned_words[slot_words[slot]].weight * score / total_weight


@inline_subkernel
def _copy_vector(word_data: WordData, word_id: int, vector: Array) -> bool:
    """Copy a word's vector as float32. Return whether it has one."""
    if 0 <= word_id < len(word_data.float16_vectors):
        for index in range(len(vector)):
            vector[index] = widen_to_float32(word_data.float16_vectors[np.uint64(word_id), index])
        return True
    if 0 <= word_id < len(word_data.float32_vectors):
        for index in range(len(vector)):
            vector[index] = word_data.float32_vectors[np.uint64(word_id), index]
        return True
    return False


@subkernel
def _compute_cosines(
    word_data: WordData,
    word_ids: Array,
    matches: Array,
    query_vectors: Array,
    slot_count: int,
    pending_columns: Array,
    cosines: Array,
) -> None:
    """Fill `cosines[slot, column]` for the content words that have a `missing_mask`.

    `pending_columns` and the last row of `query_vectors` are scratch space.
    """
    pending_count, vector = 0, query_vectors[len(query_vectors) - 1]
    for column in range(len(word_ids)):
        word_id, pending_columns[pending_count] = word_ids[column], column
        pending_count += (
            matches[column].missing_mask != 0
            and word_id >= 0
            and not word_data.flags[word_id] & STOP_WORD_FLAG
        )
    for pending_index in range(pending_count):
        upcoming_index = min(pending_index + _PREFETCH_DISTANCE, pending_count - 1)
        upcoming_start = word_ids[pending_columns[upcoming_index]] * len(vector)
        for offset in range(0, word_data.float16_vectors.shape[1], _FLOAT16_PER_CACHE_LINE):
            prefetch(word_data.float16_vectors, upcoming_start + offset)
        column = pending_columns[pending_index]
        if not _copy_vector(word_data, np.int64(word_ids[column]), vector):  # type: ignore[arg-type]
            continue
        for slot in range(0, slot_count, _UNROLL_FACTOR):
            sum_0 = sum_1 = sum_2 = sum_3 = np.float32(0)
            for index in range(len(vector)):
                sum_0 += vector[index] * query_vectors[slot, index]
                sum_1 += vector[index] * query_vectors[slot + 1, index]
                sum_2 += vector[index] * query_vectors[slot + 2, index]
                sum_3 += vector[index] * query_vectors[slot + 3, index]
            cosines[slot, column], cosines[slot + 1, column] = sum_0, sum_1
            cosines[slot + 2, column], cosines[slot + 3, column] = sum_2, sum_3
