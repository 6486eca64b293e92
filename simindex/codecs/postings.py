"""The inverted index: for each term, the rows that contain it and its frequency in each.

A row is a passage or a label. A posting has 32 bits: the row id, then the term frequency in the
remaining low bits. Postings therefore sort by row and can be searched without decoding. Row lengths
are stored separately, so BM25 can use the current mean length of the whole index.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simindex.analysis.term_weighting import compute_length_norm, saturate_tf
from simindex.codecs.forward_index import ForwardIndexWriter, ShardWithExtras
from simindex.embeddings.word_table import WordTable
from simindex.runtime.arrays import Array, Arrays, find_run_starts, make_readonly
from simindex.runtime.kernels import kernel, subkernel
from simindex.runtime.parallel import map_in_threads
from simindex.runtime.pinned import (
    Int32Array,
    Int64Array,
    UInt8Array,
    UInt16Array,
    UInt32Array,
    make_loader,
)
from simindex.runtime.resources import Resources
from simindex.storage.checksums import Datasets
from simindex.storage.spill import ArraySource, SpillArray, SpillStore

# Each block of 2 ** BLOCK_BITS postings has an upper bound on its saturated tf, in units of 1/255.
BLOCK_BITS = 6
_MAX_ROW_LENGTH = 2**16 - 1
# Sorted shards are merged in blocks of about this many postings.
_MERGE_BLOCK_SIZE = 1 << 21
# The blocks' boundaries are estimated from one key in this many.
_KEY_SAMPLING_STEP = 1 << 11
_DATASET_NAMES = "entries", "offsets", "terms", "peaks", "lengths"


class Postings(NamedTuple):
    """The posting lists of a segment's passages, or of its labels."""

    entries: UInt32Array
    offsets: Int64Array  # (term count + 1,), into `entries`
    terms: Int32Array  # ascending
    block_max_scores: UInt8Array  # per block of entries, at the segment's own `mean_length`
    lengths: UInt16Array  # per row, in tokens
    frequency_bits: int
    mean_length: float

    @classmethod
    def load(cls, arrays: Arrays | Datasets, name: str, token_count: int) -> Postings:
        """Load the postings called `name`, whose rows have `token_count` tokens in total."""
        # During a build `entries` stays on disk, and only `select_terms` reads it.
        entries, *others = (arrays[f"postings/{name}/{dataset}"] for dataset in _DATASET_NAMES)
        offsets, terms, block_max_scores, lengths = (make_readonly(array[:]) for array in others)
        frequency_bits = _compute_frequency_bits(len(lengths))
        mean_length = _compute_mean_length(token_count, len(lengths))
        return cls(entries, offsets, terms, block_max_scores, lengths, frequency_bits, mean_length)  # type: ignore[arg-type]

    @classmethod
    def create_empty(cls) -> Postings:
        """Return postings without terms or rows."""
        return cls(
            entries=make_readonly(np.zeros(0, np.uint32)),
            offsets=make_readonly(np.zeros(1, np.int64)),
            terms=make_readonly(np.zeros(0, np.int32)),
            block_max_scores=make_readonly(np.zeros(0, np.uint8)),
            lengths=make_readonly(np.zeros(0, np.uint16)),
            frequency_bits=1,
            mean_length=1.0,
        )

    def select_terms(self, terms: Array) -> Postings:
        """Copy the lists of the ascending `terms`, all of which must be present, into memory."""
        posting_lists = [self.entries[self._find_slice(term)] for term in terms.tolist()]
        offsets = np.cumsum([0, *map(len, posting_lists)])
        block_max_scores = np.full((offsets[-1] >> BLOCK_BITS) + 1, 255, np.uint8)
        return self._replace(
            entries=make_readonly(np.concatenate(posting_lists)),
            offsets=make_readonly(offsets),
            terms=make_readonly(terms),
            block_max_scores=make_readonly(block_max_scores),
        )

    def _find_slice(self, term: int) -> slice:
        terms, offsets = self.terms.data, self.offsets.data
        index = bisect_left(terms, term)
        if index < len(terms) and terms[index] == term:
            return slice(offsets[index], offsets[index + 1])
        return slice(0, 0)

    def find_ranges(self, terms: Array) -> tuple[Array, Array]:
        """Return the start and end offsets in `entries` for those of `terms` that are present."""
        indices = self.terms.searchsorted(terms)
        indices = indices[indices < self.terms.searchsorted(terms, "right")]
        return self.offsets[indices], self.offsets[indices + 1]

    def get_document_frequency(self, term: int) -> int:
        """Return the number of rows that contain `term`."""
        bounds = self._find_slice(term)
        return int(bounds.stop - bounds.start)

    def get_row_ids(self, term: int) -> Array:
        """Return the ascending int64 ids of the rows that contain `term`."""
        entries = self.entries[self._find_slice(term)]
        return np.asarray(np.right_shift(entries, self.frequency_bits, dtype=np.int64))

    def has_any(self, term: int, row_mask: Array) -> bool:
        """Return whether a row in `row_mask` contains `term`. An empty mask selects all rows."""
        return _has_any(self.entries, self.offsets, self.terms, self.frequency_bits, term, row_mask)

    def add_document_frequencies(self, frequencies: Array) -> None:
        """Add each term's document frequency to its item of `frequencies`."""
        frequencies[self.terms] += self.offsets[1:] - self.offsets[:-1]


load_pinned_postings = make_loader(Postings)


def _compute_mean_length(token_count: int, row_count: int) -> float:
    return max(1.0, token_count / max(1, row_count))


def _compute_frequency_bits(row_count: int) -> int:
    return min(32 - row_count.bit_length(), 16)


@subkernel
def find_sorted_index(value: int, values: Array, count: int) -> int:
    """Return the index of `value` among the first `count` ascending `values`, or -1."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if values[np.uint64(middle)] < value:
            low = middle + 1
        else:
            high = middle
    return low if low < count and values[np.uint64(low)] == value else -1


@subkernel
def find_posting_range(term: int, terms: Array, offsets: Array) -> tuple[int, int]:
    """Return the start and end offset of the postings of `term`; (0, 0) if it is absent."""
    index = find_sorted_index(term, terms, len(terms))
    return (offsets[index], offsets[index + 1]) if index >= 0 else (0, 0)


@subkernel
def seek_posting(entries: Array, position: int, end: int, target: int) -> int:
    """Return the first index in [position, end) with an entry >= `target`, or else `end`.

    This is a galloping search followed by a branch-free binary search.
    """
    step = 1
    while position + step < end and entries[np.uint64(position + step)] < target:
        position += step
        step *= 2
    size = min(position + step, end) - position
    while size > 0:
        half = size >> 1
        is_less = entries[np.uint64(position + half)] < target
        position, size = position + (half + 1) * is_less, size - half - 1 if is_less else half
    return position


@kernel
def _has_any(
    entries: Array, offsets: Array, terms: Array, frequency_bits: int, term: int, row_mask: Array
) -> bool:
    position, end = find_posting_range(term, terms, offsets)
    while position < end and len(row_mask) and not row_mask[entries[position] >> frequency_bits]:
        position += 1
    return position < end


def build_posting_datasets(
    name: str,
    rows: ForwardIndexWriter,
    table: WordTable,
    spill_store: SpillStore,
    resources: Resources,
) -> Datasets:
    """Invert `rows` by an external merge sort of *keys*: postings with their term in bits 32-63."""
    frequency_bits = _compute_frequency_bits(len(rows))
    mean_length = _compute_mean_length(rows.token_count, len(rows))
    lengths = np.minimum(rows.offsets[1:] - rows.offsets[:-1], _MAX_ROW_LENGTH).astype(np.uint16)

    keys, run_offsets = spill_store.create_array(np.int64), [0]
    invert_shard = partial(_invert_shard, table.term_offsets, table.word_terms, frequency_bits)
    # Sorting holds three copies of each 8-byte key.
    shard_size = resources.get_shard_size(item_bytes=24, max_size=3_000_000)
    for shard_keys in resources.map(invert_shard, rows.iter_shards_with_extras(shard_size)):
        keys.append(shard_keys)
        run_offsets.append(len(keys))

    entries = spill_store.create_array(np.uint32)
    block_max_scores = np.zeros((len(keys) >> BLOCK_BITS) + 1, np.uint8)
    terms, offsets, last_term = [np.zeros(0, np.int32)], [], -1
    for merged_keys in _merge_sorted_runs(keys, run_offsets, resources.threads):
        key_terms, base_offset = (merged_keys >> 32).astype(np.int32), len(entries)
        list_starts = find_run_starts(key_terms)
        # The first term may continue the list of the previous block.
        list_starts = list_starts[key_terms[list_starts] > last_term]
        terms.append(key_terms[list_starts])
        offsets.append(list_starts + base_offset)
        last_term = key_terms[-1]
        entries.append(new_entries := merged_keys.astype(np.uint32))
        _update_block_max_scores(
            new_entries, base_offset, frequency_bits, lengths, mean_length, block_max_scores
        )
    arrays: tuple[ArraySource, ...] = (
        entries,
        np.concatenate([*offsets, [len(entries)]]),
        np.concatenate(terms),
        block_max_scores,
        lengths,
    )
    datasets = zip(_DATASET_NAMES, arrays, strict=True)
    return {f"postings/{name}/{dataset}": array for dataset, array in datasets}


def _invert_shard(
    term_offsets: Array, word_terms: Array, frequency_bits: int, rows: ShardWithExtras
) -> Array:
    """Return the sorted keys of one shard."""
    shard, table = rows.shard, (make_readonly(term_offsets), make_readonly(word_terms))
    ragged_arrays = (shard.tokens, shard.offsets), (rows.extras, rows.extra_offsets)
    keys = np.concatenate(
        [_emit_keys(*array, *table, shard.first_passage, frequency_bits) for array in ragged_arrays]
    )
    keys.sort()
    return keys[: _collapse_duplicate_keys(keys, (1 << frequency_bits) - 1)]


@kernel
def _emit_keys(
    tokens: Array,
    offsets: Array,
    term_offsets: Array,
    word_terms: Array,
    first_row_id: int,
    frequency_bits: int,
) -> Array:
    """Return a key with frequency 0 for each term of each token."""
    key_count = 0
    for word_id in tokens:
        key_count += term_offsets[word_id + 1] - term_offsets[word_id]
    keys, write_offset = np.empty(key_count, np.int64), 0
    for row in range(len(offsets) - 1):
        posting = (first_row_id + row) << frequency_bits
        for position in range(offsets[row], offsets[row + 1]):
            word_id = tokens[position]
            for term_index in range(term_offsets[word_id], term_offsets[word_id + 1]):
                keys[write_offset] = np.int64(word_terms[term_index]) << 32 | posting
                write_offset += 1
    return keys


@kernel
def _collapse_duplicate_keys(keys: Array, max_frequency: int) -> int:
    """Replace each run of equal `keys` by one with the run's frequency; return the new length."""
    write_offset = frequency = 0
    for index in range(len(keys)):
        frequency += 1
        if index + 1 == len(keys) or keys[index + 1] != keys[index]:
            keys[write_offset] = keys[index] + min(frequency, max_frequency)
            write_offset, frequency = write_offset + 1, 0
    return write_offset


def _merge_sorted_runs(keys: SpillArray, run_offsets: list[int], threads: int) -> Iterator[Array]:
    """Yield the sorted runs of `keys` as one ascending sequence, in non-empty blocks."""
    runs = list(pairwise(run_offsets))
    if len(runs) <= 1:
        return iter([keys[:]] if len(keys) else [])

    def read_key(index: int) -> int:
        return int(keys[index : index + 1][0])

    def merge_key_range(key_range: tuple[int, int]) -> Array:
        parts = []
        for run_start, run_end in runs:
            start, end = (
                bisect_left(range(run_end), key, run_start, key=read_key) for key in key_range
            )
            parts.append(keys[start:end])
        block = np.concatenate(parts)
        parts.clear()
        block.sort(kind="stable")  # The stable sort detects and merges the runs.
        return block

    sampled_keys = sorted(map(read_key, range(0, len(keys), _KEY_SAMPLING_STEP)))
    splitters = sampled_keys[:: _MERGE_BLOCK_SIZE // _KEY_SAMPLING_STEP][1:]
    key_ranges = list(pairwise([0, *splitters, 1 << 63]))
    return filter(len, map_in_threads(merge_key_range, key_ranges, threads))


@kernel
def _update_block_max_scores(
    entries: Array,
    base_offset: int,
    frequency_bits: int,
    lengths: Array,
    mean_length: float,
    block_max_scores: Array,
) -> None:
    """Raise `block_max_scores` to cover `entries`, which start at `base_offset` of all postings."""
    for index in range(len(entries)):
        norm = compute_length_norm(lengths[entries[index] >> frequency_bits], mean_length)
        term_frequency = entries[index] & ((1 << frequency_bits) - 1)
        upper_bound = min(255, int(255 * saturate_tf(term_frequency, norm)) + 1)
        block = (base_offset + index) >> BLOCK_BITS
        block_max_scores[block] = max(block_max_scores[block], upper_bound)
