"""Brute-force inner products of a query with int8-quantized vectors.

The codes are stored by dimension, (dim, vectors), so that the inner loop is vectorized over the
vectors, and reads a quarter of the bytes of float32. There are two quantizations:

- `scan_int8` has a scale for each vector, and accumulates in float32.
- `Int8Vectors` has one scale for all vectors, whose norms are at most 1. The query is quantized
  too, and the sums fit in int16, which doubles the SIMD lanes. A cosine's error is about 0.003.
"""

from typing import Any, NamedTuple

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, subkernel

_MAX_INT8, _MAX_INT16 = 127, 32767
# The dimensions that are added in one pass over the sums. This is twice as fast as a dot product
# for each vector.
_UNROLL = 4
# The exponential rate at which a query's nprobe falls with its cosine to the nearest centroid. On
# two corpora's word vectors this value scanned the fewest codes at equal recall: about half as
# many as a fixed nprobe.
_NPROBE_DECAY = 4.0


class Int8Vectors(NamedTuple):
    codes: Array  # (dim, vectors) int8
    query_scale: float  # the largest norm of a quantized query for which no int16 sum overflows
    max_error: float  # the largest distance between a vector and its quantized form

    @classmethod
    def quantize(cls, vectors: Array) -> Int8Vectors:
        codes, dim = np.rint(vectors * _MAX_INT8), vectors.shape[1]
        max_error = float(np.linalg.norm(codes / _MAX_INT8 - vectors, axis=1).max(initial=0))
        # Rounding adds at most 0.5 to each component of the query.
        query_scale = _MAX_INT16 / (_MAX_INT8 * (1.01 + max_error)) - dim**0.5 / 2
        return cls(codes.T.astype(np.int8, order="C"), query_scale, max_error)


@subkernel
def _multiply_codes(codes: Array, weights: Array, sums: Array) -> None:
    """sums = weights @ codes. `weights` is zero-padded to a multiple of `_UNROLL`."""
    for row in range(len(sums)):
        sums[row] = 0
    last_axis = len(codes) - 1
    for axis in range(0, len(codes), _UNROLL):
        w0, w1, w2, w3 = weights[axis], weights[axis + 1], weights[axis + 2], weights[axis + 3]
        c0, c1 = codes[axis], codes[min(axis + 1, last_axis)]
        c2, c3 = codes[min(axis + 2, last_axis)], codes[min(axis + 3, last_axis)]
        for row in range(len(sums)):
            partial_sum = w0 * c0[row] + w1 * c1[row]
            sums[row] += partial_sum + w2 * c2[row] + w3 * c3[row]


@kernel
def scan_int8(codes: Array, scales: Array, query: Array, scores: Array) -> None:
    """scores = (query @ codes) * scales. `codes` is (dim, vectors) int8; the rest is float32."""
    weights = np.zeros(len(query) + _UNROLL, np.float32)
    for axis in range(len(query)):
        weights[axis] = query[axis]
    _multiply_codes(codes, weights, scores)
    for row in range(len(scores)):
        scores[row] *= scales[row]


@subkernel
def scan_quantized_query(
    codes: Array, query_scale: float, query: Array, sums: Array
) -> tuple[float, float]:
    """Fill the int16 `sums` with approximate cosines in fixed point.

    Return the cosine that a sum of 1 represents, and the quantization error of the unit query.
    """
    squared_norm, squared_error = 1e-30, 0.0
    for axis in range(len(query)):
        squared_norm += query[axis] * query[axis]
    weights, factor = np.zeros(len(codes) + _UNROLL, np.int16), query_scale / np.sqrt(squared_norm)
    for axis in range(len(query)):
        weights[axis] = np.rint(query[axis] * factor)
        error = weights[axis] - query[axis] * factor
        squared_error += error * error
    _multiply_codes(codes, weights, sums)
    return 1 / (_MAX_INT8 * query_scale), np.sqrt(squared_error) / query_scale


@subkernel
def insert_neighbor(ids: Array, scores: Array, new_id: int, score: Any) -> None:
    """Insert into a list that is sorted by descending score, then by id. Ignore a duplicate."""
    rank = len(ids)
    while rank and (
        scores[rank - 1] < score or (scores[rank - 1] == score and ids[rank - 1] > new_id)
    ):
        rank -= 1
    if rank < len(ids) and not (rank and ids[rank - 1] == new_id):
        for index in range(len(ids) - 1, rank, -1):
            ids[index], scores[index] = ids[index - 1], scores[index - 1]
        ids[rank], scores[rank] = new_id, score


@subkernel
def clear_neighbors(ids: Array, scores: Array) -> None:
    for rank in range(len(ids)):
        ids[rank], scores[rank] = -1, -np.inf


@kernel
def select_nearest_lists(
    centroid_codes: Array,
    query_scale: float,
    median_cosine: float,
    nprobe: int,
    queries: Array,
    list_ids: Array,
    cosines: Array,
) -> None:
    """Fill each query's row of `list_ids` with its nearest centroids, padded with -1.

    If `median_cosine` is 0, each query gets `nprobe` lists. Otherwise `nprobe` is for a query with
    that cosine to its nearest centroid: a closer query gets fewer lists, and a distant one more.
    """
    sums = np.empty(centroid_codes.shape[1], np.int16)
    for query in range(len(queries)):
        step, _ = scan_quantized_query(centroid_codes, query_scale, queries[query], sums)
        max_sum = 0
        for centroid in range(len(sums)):
            max_sum = max(max_sum, sums[centroid])
        factor = np.exp(_NPROBE_DECAY * (median_cosine - max_sum * step))
        list_count = 1 + int(nprobe * factor) if median_cosine else nprobe
        clear_neighbors(list_ids[query], cosines[query])
        top_ids, top_cosines = list_ids[query, :list_count], cosines[query, :list_count]
        for centroid in range(len(sums)):
            if sums[centroid] * step > top_cosines[-1]:
                insert_neighbor(top_ids, top_cosines, centroid, np.float32(sums[centroid] * step))
