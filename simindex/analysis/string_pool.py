"""String pools: UTF-8 strings in one uint8 array, each terminated by a line feed.

A build keeps its chunks and words in this form, to create as few Python strings as possible.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from simindex.runtime.arrays import Array, decode_utf8, encode_utf8
from simindex.runtime.kernels import kernel, prefetch, subkernel

LINE_FEED = 10
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # That of xorshift64*.
_PREFETCH_DISTANCE = 16  # In spans.
_PADDING = np.zeros(8, np.uint8)


def encode_pool(strings: Iterable[str]) -> Array:
    return np.frombuffer(encode_utf8("\n".join([*strings, ""])), np.uint8)


def decode_pool(pool: Array) -> list[str]:
    return decode_utf8(pool.data).split("\n")[:-1]


def find_spans(pool: Array) -> tuple[Array, Array]:
    """Return the int32 start and end offset of each string."""
    ends = (pool == LINE_FEED).nonzero()[0].astype(np.int32)
    starts = np.zeros(len(ends), np.int32)
    np.add(ends[:-1], 1, out=starts[1:])
    return starts, ends


def intern_spans(text: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Return each span's string id, and a pool of the distinct strings by first occurrence."""
    span_count = len(starts)
    if not span_count:
        return np.empty(0, np.int32), np.empty(0, np.uint8)
    padded = np.concatenate([text, _PADDING])
    blocks = np.ndarray(len(text) + 1, "<i8", padded, strides=1)  # The 8 bytes at each offset.
    # Some slots stay free even if all spans differ.
    hash_bits = (span_count + span_count // 8 + 8).bit_length()
    string_ids = np.zeros(span_count + _PREFETCH_DISTANCE, np.int32)
    pool = np.empty(_hash_spans(blocks, starts, ends, hash_bits, string_ids), np.uint8)
    slots, entries = np.zeros(1 << hash_bits, np.int32), np.empty((span_count + 1, 2), np.int64)
    pool_size = _insert_spans(padded, blocks, starts, ends, slots, entries, string_ids, pool)
    return string_ids[:span_count], pool[:pool_size]


@subkernel
def _read_block(blocks: Array, start: Any, end: Any) -> Any:
    """Return up to 8 bytes of the span `start:end` as one integer."""
    size = end - start if end - start < 8 else 8
    return blocks[np.uint64(start)] & ((1 << 4 * size << 4 * size) - 1)


@kernel
def _hash_spans(blocks: Array, starts: Array, ends: Array, hash_bits: int, hashes: Array) -> int:
    """Write each span's hash to `hashes`, and return the size of a pool of all spans."""
    pool_size = 0
    for span in range(len(starts)):
        offset, end, state = np.int64(starts[span]), np.int64(ends[span]), 0
        pool_size += int(end - offset) + 1
        while offset < end:
            state = (state ^ state >> 29 ^ _read_block(blocks, offset, end)) * _HASH_MULTIPLIER
            offset += 8
        state = (state ^ state >> 29) * _HASH_MULTIPLIER
        hashes[span] = state >> (64 - hash_bits) & (1 << hash_bits) - 1
    return pool_size


@kernel
def _insert_spans(
    text: Array,
    blocks: Array,
    starts: Array,
    ends: Array,
    slots: Array,
    entries: Array,
    string_ids: Array,
    pool: Array,
) -> int:
    """Replace the hashes in `string_ids` with ids, fill `pool`, and return its size.

    `slots` is a linear-probing hash table whose items are 0 or a row of `entries`. A row has a
    span's first 8 bytes, and its start and size in one integer.
    """
    entry_count = pool_size = 0
    for span in range(len(starts)):
        prefetch(slots, string_ids[span + _PREFETCH_DISTANCE])
        start, end, slot = np.int64(starts[span]), np.int64(ends[span]), np.int64(string_ids[span])
        first_block, size = _read_block(blocks, start, end), end - start
        while slots[np.uint64(slot)]:
            entry = np.uint64(slots[np.uint64(slot)])
            other_start, offset = entries[entry, 1] >> 32, 8
            mismatch = entries[entry, 0] ^ first_block
            mismatch |= entries[entry, 1] ^ (other_start << 32 | size)
            while offset < size and not mismatch:
                other_block = _read_block(blocks, other_start + offset, other_start + size)
                mismatch = _read_block(blocks, start + offset, end) ^ other_block
                offset += 8
            if not mismatch:
                break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[np.uint64(slot)]:
            slots[slot] = entry_count = entry_count + 1
            entries[entry_count, 0], entries[entry_count, 1] = first_block, start << 32 | size
            for offset in range(size + 1):
                pool[pool_size + offset] = text[start + offset] if offset < size else LINE_FEED
            pool_size += int(size) + 1
        string_ids[span] = slots[np.uint64(slot)] - 1
    return pool_size
