"""Kernels that find each unit query's nearest word vectors, with exact cosines.

Each fills one row of `neighbor_ids` and of `cosines` for each query, in descending order of
cosine. `vectors` comes from `float16.view_for_kernels`.
"""

from typing import Any

import numpy as np

from simindex.ann.int8_scan import clear_neighbors, insert_neighbor, scan_quantized_query
from simindex.embeddings.bag_of_words import widen_to_float32
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import CACHE_LINE_BYTES, kernel, prefetch, subkernel

_PREFETCH_DISTANCE = 4  # in candidates


@subkernel
def _compute_cosine(vectors: Array, word_id: int, query: Array) -> Any:
    product = np.float32(0)
    for axis in range(len(query)):
        product += widen_to_float32(vectors[np.uint64(word_id), axis]) * query[axis]
    return min(max(product, np.float32(-1)), np.float32(1))


@kernel
def search_all_words(
    vectors: Array,
    codes: Array,
    query_scale: float,
    max_error: float,
    queries: Array,
    neighbor_ids: Array,
    cosines: Array,
) -> None:
    """An exact search. An upper bound from `Int8Vectors` prunes nearly all rows of `vectors`."""
    sums = np.empty(len(vectors), np.int16)
    for index in range(len(queries)):
        query, top_ids, top_cosines = queries[index], neighbor_ids[index], cosines[index]
        step, query_error = scan_quantized_query(codes, query_scale, query, sums)
        margin = max_error + query_error * (1 + max_error)  # by the Cauchy-Schwarz inequality
        clear_neighbors(top_ids, top_cosines)
        min_competitive_sum = -(1 << 15)
        for word_id in range(len(sums)):
            if sums[word_id] >= min_competitive_sum:
                cosine = _compute_cosine(vectors, word_id, query)
                insert_neighbor(top_ids, top_cosines, word_id, cosine)
                min_competitive_sum = int((max(top_cosines[-1], -1) - margin) / step) - 1


@kernel
def rescore_candidates(
    vectors: Array, candidates: Array, queries: Array, neighbor_ids: Array, cosines: Array
) -> None:
    """A row of `candidates` may have duplicates. It and the result may be padded with -1."""
    candidate_count, dim = candidates.shape[1], vectors.shape[1]
    for index in range(len(queries)):
        query, top_ids, top_cosines = queries[index], neighbor_ids[index], cosines[index]
        clear_neighbors(top_ids, top_cosines)
        for position in range(-_PREFETCH_DISTANCE, candidate_count):
            upcoming_id = candidates[index, min(position + _PREFETCH_DISTANCE, candidate_count - 1)]
            for axis in range(0, dim, CACHE_LINE_BYTES // vectors.itemsize):
                prefetch(vectors, upcoming_id * dim + axis)
            word_id = candidates[index, position] if position >= 0 else -1
            if word_id >= 0:
                cosine = _compute_cosine(vectors, word_id, query)
                insert_neighbor(top_ids, top_cosines, word_id, cosine)
