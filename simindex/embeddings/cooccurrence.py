"""Co-occurrence and bigram counts of one shard of passages."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from simindex.embeddings.shards import Shard
from simindex.embeddings.training_config import TrainingConfig
from simindex.runtime.arrays import Array, compute_offsets
from simindex.runtime.kernels import kernel, prefetch
from simindex.storage.sparse import make_csr

_PREFETCH_DISTANCE = 16  # in occurrences of a word
# The multipliers of xorshift64* and of Knuth's MMIX, which hash a position to a random number.
_HASH_MULTIPLIERS = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


def create_cooccurrence_counter(
    config: TrainingConfig, word_counts: Array, seed: int
) -> Callable[[Shard], csr_array]:
    """Return a picklable function that counts co-occurrences of the words that get vectors."""
    keep_probabilities = _compute_keep_probabilities(word_counts, config.subsampling)
    return partial(
        _count_shard,
        window_weights=_compute_window_weights(config.window, config.decay),
        keep_probabilities=keep_probabilities[: config.word_count],
        seed=seed,
    )


def create_bigram_counter(vocabulary_size: int) -> Callable[[Shard], csr_array]:
    """Return a picklable function whose entry (i, j) counts word j directly after word i."""
    return partial(
        _count_shard,
        window_weights=np.array([0, 0, 1], np.int32),
        keep_probabilities=np.ones(vocabulary_size),
        seed=0,
    )


def _compute_keep_probabilities(counts: Array, threshold: float) -> Array:
    """Subsampling of frequent words (Mikolov et al. 2013). A `threshold` of 0 disables it."""
    if not threshold:
        return np.ones(len(counts))
    return np.asarray(np.minimum(1, np.sqrt(threshold * counts.sum() / np.maximum(counts, 1))))


def _compute_window_weights(window: int, decay: bool) -> Array:
    """Return the integer weight of each offset from -window to window."""
    left_weights = np.arange(1, window + 1) if decay else np.ones(window)
    return np.concatenate([left_weights, [0], left_weights[::-1]]).astype(np.int32)


def _count_shard(
    shard: Shard, window_weights: Array, keep_probabilities: Array, seed: int
) -> csr_array:
    """Entry (i, j) sums `window_weights` over the offsets at which word j occurs around word i.

    Word ids beyond `keep_probabilities` are dropped. Subsampling depends only on the seed and the
    token's position in the corpus, so the sum over shards does not depend on their boundaries.
    """
    window, word_count = len(window_weights) // 2, len(keep_probabilities)
    sequence = np.full(len(shard.tokens) + window * len(shard.offsets), word_count, np.int32)
    counts, hash_offset = np.zeros(word_count, np.int64), shard.first_token + (seed << 40)
    length = _subsample_tokens(
        shard.tokens, shard.offsets, keep_probabilities, hash_offset, window, sequence, counts
    )
    indptr = compute_offsets(counts)
    capacity = int(indptr[-1]) * np.count_nonzero(window_weights) + 1
    data, indices = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    positions = np.zeros(indptr[-1] + _PREFETCH_DISTANCE, np.int32)
    accumulator = np.zeros(word_count + 1, np.int32)
    # Count the transpose: transposing it back sorts each row in linear time.
    reversed_weights = window_weights[::-1].copy()
    _count_rows(sequence[:length], indptr, reversed_weights, positions, accumulator, data, indices)
    for array in (data, indices):
        array.resize(indptr[-1], refcheck=False)  # scipy would copy a view that is this short.
    return make_csr(data, indices, indptr, word_count).T.tocsr()


@kernel
def _subsample_tokens(
    tokens: Array,
    offsets: Array,
    keep_probabilities: Array,
    hash_offset: int,
    padding: int,
    sequence: Array,
    counts: Array,
) -> int:
    """Copy the retained tokens to `sequence`, count them, and return the length used.

    `sequence` is prefilled with the padding id, `len(keep_probabilities)`. Each passage gets
    `padding` of those on both sides, so that no window crosses a passage boundary.
    """
    padding_id, write_offset = len(keep_probabilities), padding
    for passage in range(len(offsets) - 1):
        for position in range(offsets[passage], offsets[passage + 1]):
            word_id = np.uint32(tokens[position])
            random_bits = (hash_offset + position) * _HASH_MULTIPLIERS[0]
            random_bits = (random_bits ^ (random_bits >> 29)) * _HASH_MULTIPLIERS[1]
            if word_id < padding_id:
                # Branch-free, because the outcome is unpredictable.
                is_kept = ((random_bits >> 32) & 0xFFFFFF) < keep_probabilities[word_id] * 0x1000000
                sequence[write_offset] = word_id * is_kept + padding_id * (1 - is_kept)
                counts[word_id] += is_kept
                write_offset += is_kept
        write_offset += padding
    return write_offset


@kernel
def _count_rows(
    sequence: Array,
    indptr: Array,
    window_weights: Array,
    positions: Array,
    accumulator: Array,
    data: Array,
    indices: Array,
) -> None:
    """Fill unsorted CSR rows, one word at a time, through a dense `accumulator`.

    On entry `indptr` has the offsets of each word's occurrences, and on return those of its row.
    """
    word_count, window = len(indptr) - 1, len(window_weights) // 2
    # A counting sort of the positions by word. It leaves the end of each word's run in `indptr`.
    for position in range(len(sequence)):
        if sequence[position] < word_count:
            positions[indptr[sequence[position]]] = position
            indptr[sequence[position]] += 1
    write_offset = first_occurrence = 0
    # Four simple loops are faster than one, whose loads would wait for the previous store address.
    for word_id in range(word_count):
        row_start = row_end = write_offset
        for occurrence in range(first_occurrence, indptr[word_id]):
            upcoming_position = positions[np.uint64(occurrence + _PREFETCH_DISTANCE)]
            prefetch(sequence, upcoming_position - window)
            prefetch(sequence, upcoming_position + window)
            position = positions[np.uint64(occurrence)]
            for offset in range(len(window_weights)):
                indices[np.uint64(row_end)] = sequence[np.uint32(position + offset - window)]
                data[np.uint64(row_end)] = window_weights[offset]
                row_end += window_weights[offset] != 0
        entries = range(np.uint64(row_start), np.uint64(row_end))
        for entry in entries:
            accumulator[np.uint32(indices[entry])] += data[entry]
        accumulator[word_count] = 0  # the padding id
        for entry in entries:
            context = np.uint32(indices[entry])
            data[entry], accumulator[context] = accumulator[context], 0
        for entry in entries:
            # Branch-free, because duplicate contexts are unpredictable.
            total = data[entry]
            indices[np.uint64(write_offset)], data[np.uint64(write_offset)] = indices[entry], total
            write_offset += total != 0
        first_occurrence, indptr[word_id] = indptr[word_id], row_start
    indptr[word_count] = write_offset
