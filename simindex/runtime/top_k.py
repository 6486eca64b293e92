"""A bounded min-heap that keeps the k highest-scoring ids, as an int64 array of length k.

An entry holds the bits of a float32 score in its upper half and the complement of a 32-bit id in
its lower half. Integer order is therefore score order, ties go to the lower id, and 0 is an empty
slot. The root is the last element, so an array in descending order is a valid heap: a kernel
sorts the heap when it finishes a segment, and the next segment's kernel continues with it.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import gil_kernel, subkernel

ScoredIds = tuple[Array, Array]  # int64 ids and their scores

_ID_MASK = (1 << 32) - 1


def create_heaps(heap_count: int, k: int) -> Array:
    return np.zeros((heap_count, k), np.int64)


def decode_scores(entries: Array) -> Array:
    """Return a float32 view of the scores in an array of entries."""
    return entries.view(np.float32)[..., 1::2]


def decode_heap(heap: Array) -> ScoredIds:
    """Return the ids and scores of a heap whose empty slots are at the end."""
    entries = heap[: np.count_nonzero(heap)]
    return decode_id(entries), decode_scores(entries)


@register_jitable  # type: ignore[untyped-decorator]
def decode_id(entry: Any) -> Any:
    return ~entry & _ID_MASK


@subkernel
def encode_entry(score: float, id: int) -> Any:
    return np.int64(np.float32(score).view(np.int32)) << 32 | _ID_MASK - id


@subkernel
def decode_score(entry: int) -> Any:
    return np.float64(np.int32(entry >> 32).view(np.float32))


@subkernel
def collect_hit(heap: Array, score: float, id: int) -> Any:
    """Replace the root if `score` is positive and ranks higher. Return the new root's score."""
    entry, root, node = encode_entry(score, id), len(heap) - 1, 0
    if entry > heap[root] and entry > _ID_MASK:
        while 2 * node < root:
            child = 2 * node + 1
            if child < root:
                child += heap[np.uint64(root - child - 1)] < heap[np.uint64(root - child)]
            if heap[np.uint64(root - child)] > entry:
                break
            heap[np.uint64(root - node)], node = heap[np.uint64(root - child)], child
        heap[root - node] = entry
    return decode_score(heap[root])


@subkernel
def sort_descending(values: Array, count: int) -> None:
    """Sort the first `count` values with Shellsort, which compiles faster than numba's sort."""
    gap = 1
    while 3 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for end in range(gap, count):
            index, value = end, values[np.uint64(end)]
            while index >= gap and values[np.uint64(index - gap)] < value:
                values[np.uint64(index)] = values[np.uint64(index - gap)]
                index -= gap
            values[np.uint64(index)] = value
        gap //= 3


@gil_kernel
def collect_hits(ids: Array, scores: Array, min_score: float, id_base: int, heap: Array) -> None:
    """Collect `id_base + id` for each id that scores at least `min_score`, then sort the heap."""
    for index in range(len(ids)):
        if scores[index] >= min_score:
            root_score = collect_hit(heap, np.float64(scores[index]), id_base + ids[index])
            min_score = max(min_score, root_score)
    sort_descending(heap, len(heap))
