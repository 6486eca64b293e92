"""Leader clustering of word sets by cosine similarity, as a set similarity join.

In a single pass, each set joins the nearest earlier leader or becomes a leader. Three filters avoid
comparing all pairs:

- Prefix filter: two sets that reach the threshold share one of their few rarest words, so only
  those are indexed (Bayardo et al. 2007).
- Positional filter: the shared word's positions bound the overlap (Xiao et al. 2008).
- Signature filter: the Hamming distance of two 64-bit signatures bounds the symmetric difference.
"""

from typing import NamedTuple

import numpy as np

from simindex.runtime.arrays import Array, compute_offsets
from simindex.runtime.kernels import kernel, subkernel
from simindex.runtime.parallel import make_slices

# Cosines that differ by less are equal, so that rounding decides neither a threshold nor a tie.
_EPSILON = 1e-10
# The kernel returns after this many steps, about 0.1 s, so that Python can handle Ctrl-C.
_STEPS_PER_CALL = 30_000_000
# The number of sets that are sorted at a time, which bounds the memory of the sort keys.
_SORT_BLOCK_SIZE = 1 << 14


class _Sets(NamedTuple):
    words: Array  # Frequency ranks, rarest first within each set.
    offsets: Array
    signatures: Array  # int64; each word flips one bit.


class _PrefixIndex(NamedTuple):
    """An inverted index of the leaders' prefixes, with capacity for every set to become a leader.

    A bucket holds the sets of one size that have a word at one position, so the positional filter
    rejects a whole bucket at once. Otherwise lines from one template would take quadratic time.
    """

    prefix_offsets: Array  # By set: offsets into `prefix_buckets`.
    prefix_buckets: Array  # The bucket of each prefix word.
    word_offsets: Array  # By word: its range of buckets, in ascending order of set size.
    set_sizes: Array  # By bucket.
    suffix_lengths: Array  # By bucket: the number of words from the indexed one on.
    bucket_starts: Array
    bucket_ends: Array  # Grows as leaders are inserted.
    entry_sets: Array
    entry_signatures: Array


def assign_leaders(
    words: Array, sizes: Array, threshold: float, leader_count: int | None = None
) -> tuple[Array, Array]:
    """Return each set's leader (or its own index, if it has none) and their cosine.

    `words` holds the concatenated sets. The leaders are the first `leader_count` sets or, if that
    is None, the sets that reach `threshold` with no earlier leader. Ties go to the earlier leader.
    """
    sets = _sort_by_frequency(words, sizes)
    index = _allocate_prefix_index(sets, sizes, threshold)
    leaders, cosines = np.arange(len(sizes)), np.ones(len(sizes))
    last_compared = np.full(len(sizes), -1, np.int32)  # By leader: the last set verified with it.
    next_set, fixed_count = 0, -1 if leader_count is None else leader_count
    while next_set < len(sizes):
        next_set = _assign_batch(
            sets, index, threshold, fixed_count, next_set, last_compared, leaders, cosines
        )
    return leaders, cosines


def _sort_by_frequency(words: Array, sizes: Array) -> _Sets:
    ranks = np.bincount(words).argsort(kind="stable").argsort().astype(np.int32)
    words, offsets = ranks[words], compute_offsets(sizes)
    signatures = np.zeros(len(sizes), np.int64)
    word_bits = 1 << np.random.default_rng(0).integers(64, size=len(ranks))
    for block in make_slices(len(sizes), _SORT_BLOCK_SIZE):
        block_words = words[offsets[block.start] : offsets[block.stop]]
        set_ids = np.repeat(np.arange(block.start, block.stop), sizes[block])
        np.bitwise_xor.at(signatures, set_ids, word_bits[block_words])
        block_words[:] = np.sort(set_ids << 32 | block_words) & 0xFFFFFFFF
    return _Sets(words, offsets, signatures)


def _allocate_prefix_index(sets: _Sets, sizes: Array, threshold: float) -> _PrefixIndex:
    # A set shares at least threshold² of its words with any set that reaches the threshold.
    min_overlaps = np.ceil(threshold**2 * sizes - _EPSILON * sizes).clip(min=1).astype(np.int64)
    prefix_lengths = sizes - min_overlaps + 1
    prefix_offsets = compute_offsets(prefix_lengths)
    positions = np.arange(prefix_offsets[-1]) - np.repeat(prefix_offsets[:-1], prefix_lengths)

    # A bucket's key is (word, slot), where the slot enumerates the pairs (set size, position).
    distinct_sizes, size_ranks = np.unique(sizes, return_inverse=True)
    slot_offsets = compute_offsets(distinct_sizes)
    keys = sets.words[np.repeat(sets.offsets[:-1], prefix_lengths) + positions].astype(np.int64)
    keys <<= 32
    keys |= np.repeat(slot_offsets[size_ranks], prefix_lengths) + positions
    del positions
    keys, prefix_buckets, capacities = np.unique(keys, return_inverse=True, return_counts=True)
    slots, bucket_starts = keys & 0xFFFFFFFF, compute_offsets(capacities)
    bucket_size_ranks = slot_offsets.searchsorted(slots, "right") - 1
    return _PrefixIndex(
        prefix_offsets=prefix_offsets,
        prefix_buckets=prefix_buckets,
        word_offsets=(keys >> 32).searchsorted(np.arange(sets.words.max(initial=0) + 2)),
        set_sizes=distinct_sizes[bucket_size_ranks].astype(np.int32),
        suffix_lengths=(slot_offsets[bucket_size_ranks + 1] - slots).astype(np.int32),
        bucket_starts=bucket_starts,
        bucket_ends=bucket_starts.copy(),
        entry_sets=np.empty(prefix_offsets[-1], np.int32),
        entry_signatures=np.empty(prefix_offsets[-1], np.int64),
    )


@subkernel
def _count_overlap(words: Array, left: int, left_end: int, right: int, right_end: int) -> int:
    """Count the words that two sorted ranges have in common, with a branchless merge."""
    overlap = 0
    while left < left_end and right < right_end:
        left_word, right_word = words[left], words[right]
        overlap += left_word == right_word
        left += left_word <= right_word
        right += right_word <= left_word
    return overlap


@subkernel
def _count_bits(bits: int) -> int:
    count = 0
    while bits:  # LLVM compiles this loop to one popcount instruction.
        bits &= bits - 1
        count += 1
    return count


@kernel
def _assign_batch(
    sets: _Sets,
    index: _PrefixIndex,
    threshold: float,
    leader_count: int,
    set_id: int,
    last_compared: Array,
    leaders: Array,
    cosines: Array,
) -> int:
    """Assign sets from `set_id` on, for about `_STEPS_PER_CALL` steps, and return the next id.

    A negative `leader_count` lets any set become a leader.
    """
    words, offsets, signatures = sets
    prefix_offsets, prefix_buckets, word_offsets, set_sizes, suffix_lengths = index[:5]
    bucket_starts, bucket_ends, entry_sets, entry_signatures = index[5:]
    steps = 0
    while set_id < len(leaders) and steps < _STEPS_PER_CALL:
        start, end, signature = offsets[set_id], offsets[set_id + 1], signatures[set_id]
        size, best_leader, best_cosine = end - start, set_id, threshold
        prefix_start, prefix_end = prefix_offsets[set_id], prefix_offsets[set_id + 1]
        for position in range(prefix_end - prefix_start if set_id >= leader_count else 0):
            word = words[start + position]
            for bucket in range(word_offsets[word], word_offsets[word + 1]):
                steps += 1
                leader_size, suffix_length = set_sizes[bucket], suffix_lengths[bucket]
                # The remaining words cannot reach `best_cosine` with a set of this size or larger.
                # The square is an integer, so adding 0.5 absorbs rounding errors.
                if best_cosine * best_cosine * size * leader_size > (size - position) ** 2 + 0.5:
                    break
                if bucket_starts[bucket] == bucket_ends[bucket]:
                    continue
                norm = np.sqrt(np.float64(size * leader_size))
                max_cosine = min(size - position, suffix_length) / norm
                for entry in range(bucket_starts[bucket], bucket_ends[bucket]):
                    steps += 1
                    leader = entry_sets[entry]
                    min_cosine = best_cosine + (-_EPSILON if leader < best_leader else _EPSILON)
                    if max_cosine < min_cosine:  # Later entries have the same or a higher minimum.
                        break
                    min_difference = _count_bits(signature ^ entry_signatures[entry])
                    if (
                        size + leader_size - min_difference < 2 * min_cosine * norm
                        or last_compared[leader] == set_id
                    ):
                        continue
                    last_compared[leader], leader_end = set_id, offsets[leader + 1]
                    overlap = _count_overlap(
                        words, start + position, end, leader_end - suffix_length, leader_end
                    )
                    steps += size
                    if overlap >= min_cosine * norm:
                        best_leader = leader
                        best_cosine = 1.0 if overlap * 2 == size + leader_size else overlap / norm
        if best_leader != set_id:
            leaders[set_id], cosines[set_id] = best_leader, best_cosine
        elif leader_count < 0 or set_id < leader_count:
            for prefix_index in range(prefix_start, prefix_end):
                bucket = prefix_buckets[prefix_index]
                entry_sets[bucket_ends[bucket]] = set_id
                entry_signatures[bucket_ends[bucket]] = signature
                bucket_ends[bucket] += 1
        set_id += 1
    return set_id
