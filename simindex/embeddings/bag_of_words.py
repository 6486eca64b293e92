"""Passages as bags of words, and the kernels that combine them with word vectors."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from simindex.embeddings.float16 import FLOAT16_MASK, FLOAT16_SCALE, FLOAT16_SHIFT
from simindex.runtime.arrays import Array
from simindex.runtime.kernels import kernel, prefetch, subkernel


class Bags(NamedTuple):
    """A CSR matrix of term frequencies, with a column for each word that the passages contain."""

    word_ids: Array  # (columns,) int32: each column's vocabulary id
    columns: Array  # (entries,) int32
    counts: Array  # (entries,) float32
    offsets: Array  # (passages + 1,) int64


def build_bags(tokens: Array, offsets: Array) -> Bags:
    """`tokens[offsets[i] : offsets[i + 1]]` are the word ids of passage i."""
    return Bags(*count_words(tokens, offsets)[:4])


@kernel
def count_words(tokens: Array, offsets: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Return the fields of `Bags`, and each token's column."""
    token_count = offsets[-1] - offsets[0]
    # An open-addressing hash table from word id to column, with a load factor of at most 0.8.
    mask = 15
    while mask < token_count + token_count // 4:
        mask = 2 * mask + 1
    slots = np.empty(mask + 1, np.int32)
    for slot in range(mask + 1):
        slots[slot] = -1
    word_ids = np.empty(token_count, np.int32)
    last_entries = np.empty(token_count, np.int32)  # by column
    columns = np.empty(token_count, np.int32)
    counts = np.empty(token_count, np.float32)
    entry_offsets = np.empty(len(offsets), np.int64)
    token_columns = np.empty(token_count, np.int32)
    entry_offsets[0] = column_count = entry_count = 0
    for bag in range(len(offsets) - 1):
        for position in range(offsets[bag], offsets[bag + 1]):
            word_id = tokens[position]
            slot = word_id & mask
            while slots[slot] >= 0 and word_ids[slots[slot]] != word_id:
                slot = (slot + (word_id >> 2 | 1) * 40503) & mask
            if slots[slot] < 0:
                slots[slot] = column_count
                word_ids[column_count], last_entries[column_count] = word_id, -1
                column_count += 1
            column = token_columns[position - offsets[0]] = slots[slot]
            if last_entries[column] < entry_offsets[bag]:
                last_entries[column] = entry_count
                columns[entry_count], counts[entry_count] = column, 0
                entry_count += 1
            counts[last_entries[column]] += 1
        entry_offsets[bag + 1] = entry_count
    return (
        word_ids[:column_count],
        columns[:entry_count],
        counts[:entry_count],
        entry_offsets,
        token_columns,
    )


def compute_log_tf(term_frequency: Any) -> Any:
    """Return the sublinear weight 1 + ln tf of a number or an array. In a kernel it is float32."""
    return 1 + np.log(term_frequency)


@overload(compute_log_tf)  # type: ignore[untyped-decorator]
def _compile_log_tf(term_frequency: Any) -> Any:
    def compute(term_frequency: Any) -> Any:
        # Most term frequencies are 1, which needs no call of the logarithm.
        return np.float32(1 if term_frequency == 1 else 1 + np.log(term_frequency))

    return compute


def sum_log_tf_rows(bags: Bags, word_rows: Array) -> Array:
    """Return each bag's sum of `word_rows` (one for each column), weighted by log tf."""
    sums = np.empty((len(bags.offsets) - 1, word_rows.shape[1]), np.float32)
    _sum_log_tf_rows(bags.columns, bags.counts, bags.offsets, word_rows, sums)
    return sums


@kernel
def _sum_log_tf_rows(
    columns: Array, counts: Array, offsets: Array, word_rows: Array, sums: Array
) -> None:
    for bag in range(len(sums)):
        for axis in range(sums.shape[1]):
            sums[bag, axis] = 0
        for entry in range(offsets[bag], offsets[bag + 1]):
            column, weight = np.uint64(columns[entry]), compute_log_tf(counts[entry])
            for axis in range(sums.shape[1]):
                sums[bag, axis] += weight * word_rows[column, axis]


@kernel
def compute_row_products(matrix: Array, rows: Array, vector: Array) -> Array:
    """Return matrix[rows] @ vector. Unlike BLAS it uses one thread, and equal rows tie exactly."""
    products = np.empty(len(rows), np.float32)
    for index in range(len(rows)):
        row, product = rows[index], np.float32(0)
        for axis in range(len(vector)):
            product += np.float32(matrix[row, axis]) * vector[axis]
        products[index] = product
    return products


def widen_to_float32(value: Any) -> Any:
    """In kernels only: convert an element of `float16.view_for_kernels` to float32."""
    raise NotImplementedError


@overload(widen_to_float32)  # type: ignore[untyped-decorator]
def _compile_widen_to_float32(value: Any) -> Any:
    def keep_float32(value: Any) -> Any:
        return value

    def decode_float16(value: Any) -> Any:
        bits = np.int32(np.int32(value) << FLOAT16_SHIFT & FLOAT16_MASK)
        return bits.view(np.float32) * FLOAT16_SCALE

    return keep_float32 if value.bitwidth == 32 else decode_float16


@subkernel
def has_vector(vectors: Array, word_id: int) -> bool:
    """Return whether the word has a row of `vectors`, and that row is not zero."""
    if 0 <= word_id < len(vectors):
        for axis in range(vectors.shape[1]):
            if vectors[word_id, axis] != 0:
                return True
    return False


@kernel
def compute_word_distances(vectors: Array, row_ids: Array, column_ids: Array) -> Array:
    """Return the Euclidean distances between two lists of words' unit vectors, in float32.

    A word without a vector has distance 0 from itself and √2 from any other word.
    """
    distances = np.empty((len(row_ids), len(column_ids)), np.float32)
    dim = vectors.shape[1]
    for row in range(len(row_ids)):
        for axis in range(0, dim, 16):
            prefetch(vectors, row_ids[min(row + 2, len(row_ids) - 1)] * dim + axis)
        row_has_vector = has_vector(vectors, row_ids[row])
        for column in range(len(column_ids)):
            squared_distance = np.float32(0 if row_ids[row] == column_ids[column] else 2)
            if squared_distance and row_has_vector and has_vector(vectors, column_ids[column]):
                left_id, right_id = np.uint64(row_ids[row]), np.uint64(column_ids[column])
                squared_distance = np.float32(0)
                for axis in range(dim):
                    left = widen_to_float32(vectors[left_id, axis])
                    difference = left - widen_to_float32(vectors[right_id, axis])
                    squared_distance += difference * difference
            distances[row, column] = np.sqrt(squared_distance)
    return distances
