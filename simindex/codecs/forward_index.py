"""The forward index: the word ids of each passage or label, for rescoring, phrases and deletion.

A row stores each id plus one as a LEB128 varint. Its *extra* words, which retrieve the row but are
not part of its token sequence, follow after a zero byte.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from simindex.analysis.passages import PassageBatch
from simindex.embeddings.bag_of_words import Bags, build_bags
from simindex.embeddings.shards import Shard
from simindex.runtime.arrays import (
    Array,
    Arrays,
    compute_offsets,
    gather_run_positions,
    make_balanced_slices,
    make_readonly,
)
from simindex.runtime.kernels import kernel, prefetch, subkernel
from simindex.runtime.resources import Resources
from simindex.storage.checksums import Datasets
from simindex.storage.spill import NarrowedArray, RaggedArrayWriter, SpillStore

# For passes that do little work per token. A shard of word ids then takes 8 MB.
_SHARD_TOKEN_COUNT = 1 << 21
_MAX_VARINT_BYTES = 5


class ShardWithExtras(NamedTuple):
    """A shard of rows, with the ids of their extra words."""

    shard: Shard
    extras: Array
    extra_offsets: Array


class ShardSource(ABC):
    """Rows of final word ids that are read in shards."""

    offsets: Array  # of each row's tokens

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def token_count(self) -> int:
        return int(self.offsets[-1])

    @abstractmethod
    def iter_shards(self, max_token_count: int, stage: str = "") -> Iterator[Shard]:
        """Yield all rows in balanced shards, and report progress as `stage` if it is not empty."""

    def sample_rows(
        self, max_row_count: int, max_token_count: int, seed: int
    ) -> tuple[Array, Array]:
        """Return the word ids and offsets of random non-empty rows. The limits hold on average."""
        probability = min(
            max_row_count / max(1, len(self)), max_token_count / max(1, self.token_count)
        )
        is_nonempty = np.diff(self.offsets) > 0
        is_sampled = np.random.default_rng(seed).random(len(self), np.float32) < probability
        is_sampled &= is_nonempty
        is_sampled[np.flatnonzero(is_nonempty)[:1]] = True
        word_ids, lengths = [np.zeros(0, np.int32)], [np.zeros(0, np.int64)]
        for shard in self.iter_shards(_SHARD_TOKEN_COUNT):
            row_indices = np.flatnonzero(
                is_sampled[shard.first_passage :][: len(shard.offsets) - 1]
            )
            positions, offsets = gather_run_positions(shard.offsets, row_indices)
            word_ids.append(shard.tokens[positions])
            lengths.append(np.diff(offsets))
        return np.concatenate(word_ids), compute_offsets(np.concatenate(lengths))


class ForwardIndexWriter(ShardSource):
    """Takes rows with provisional word ids. After `remap_word_ids` they can be read in shards."""

    def __init__(self, spill_store: SpillStore, resources: Resources) -> None:
        self._spill_store = spill_store
        self._resources = resources
        self._sequences = RaggedArrayWriter(spill_store, np.int32)
        self._extras = RaggedArrayWriter(spill_store, np.int32)

    def __len__(self) -> int:
        return len(self._sequences)

    @property
    def token_count(self) -> int:
        return len(self._sequences.values)

    def add(self, passages: PassageBatch, provisional_ids: Array) -> None:
        """Append `passages`. `provisional_ids` has the id of each of the batch's distinct words."""
        self._sequences.append(provisional_ids.take(passages.tokens), passages.offsets[1:])
        self._extras.append(provisional_ids.take(passages.extra_tokens), passages.extra_offsets[1:])

    def read_excerpts(self, positions: Array, max_length: int) -> list[Array]:
        """Return the provisional ids of the distinct blocks that have the token `positions`.

        Each row is divided into blocks of `max_length` tokens.
        """
        offsets = self._sequences.offsets[:]
        rows = offsets.searchsorted(positions, "right") - 1
        starts = positions - (positions - offsets[rows]) % max_length
        ends = np.minimum(starts + max_length, offsets[rows + 1])
        ranges = dict.fromkeys(zip(starts.tolist(), ends.tolist(), strict=True))
        return [self._sequences.values[start:end] for start, end in ranges]

    def iter_provisional_shards(self) -> Iterator[tuple[Array, Array]]:
        """Yield the provisional ids of all rows in blocks, each with its row offsets."""
        for rows in make_balanced_slices(self._sequences.offsets[:], _SHARD_TOKEN_COUNT):
            yield self._sequences.read(rows)

    def remap_word_ids(self, final_ids: Array) -> None:
        """Map each provisional id to its item of `final_ids`. No row can be added afterwards."""
        self._final_ids = final_ids
        self.offsets = self._sequences.offsets[:]

    def read_rows(self, rows: slice) -> tuple[Array, Array]:
        """Return the final word ids of consecutive rows, and the rows' offsets into them."""
        provisional_ids, offsets = self._sequences.read(rows)
        return self._final_ids.take(provisional_ids), offsets

    def iter_shards(self, max_token_count: int, stage: str = "") -> Iterator[Shard]:
        resources, total_size = self._resources, self.token_count + len(self)
        shard_count = -(-total_size // max_token_count)
        if shard_count > 1:
            shard_count += -shard_count % resources.threads  # so that no thread idles at the end
            size_offsets = self.offsets + np.arange(len(self) + 1)
            row_slices = make_balanced_slices(size_offsets, total_size // shard_count + 1)
            del size_offsets
        else:
            row_slices = [slice(0, len(self))] * shard_count
        for rows in row_slices:
            if resources.cancel_event.is_set():
                raise CancelledError
            if stage:
                resources.report(stage, rows.start / len(self))
            yield Shard(*self.read_rows(rows), int(self.offsets[rows.start]), rows.start)

    def iter_shards_with_extras(self, max_token_count: int) -> Iterator[ShardWithExtras]:
        """Like `iter_shards`, with the extra words of each shard."""
        for shard in self.iter_shards(max_token_count):
            rows = slice(shard.first_passage, shard.first_passage + len(shard.offsets) - 1)
            provisional_ids, offsets = self._extras.read(rows)
            yield ShardWithExtras(shard, self._final_ids.take(provisional_ids), offsets)

    def build_datasets(self, name: str) -> Datasets:
        """Return the datasets that `ForwardIndex.load` reads under `name`."""
        encoded_rows = RaggedArrayWriter(self._spill_store, np.uint8)
        for shard, extras, extra_offsets in self.iter_shards_with_extras(_SHARD_TOKEN_COUNT):
            row_ends = np.empty(len(shard.offsets) - 1, np.int64)
            capacity = _MAX_VARINT_BYTES * (len(shard.tokens) + len(extras)) + len(row_ends)
            data = np.empty(capacity, np.uint8)
            _encode_rows(shard.tokens, shard.offsets, extras, extra_offsets, data, row_ends)
            encoded_rows.append(data[: row_ends[-1]], row_ends)
        # Offsets have at least 32 bits, so that kernels are in practice compiled for one dtype.
        offsets = NarrowedArray(encoded_rows.offsets, max(len(encoded_rows.values), 1 << 16))
        return {f"tokens/{name}/bytes": encoded_rows.values, f"tokens/{name}/offsets": offsets}


@subkernel
def _encode_varint(value: int, data: Array, byte_offset: int) -> int:
    """Write `value` at `byte_offset`, and return the offset after it."""
    while value >= 128:
        data[byte_offset] = value & 127 | 128
        byte_offset, value = byte_offset + 1, value >> 7
    data[byte_offset] = value
    return byte_offset + 1


@kernel
def _encode_rows(
    tokens: Array, offsets: Array, extras: Array, extra_offsets: Array, data: Array, row_ends: Array
) -> None:
    byte_offset = np.int64(0)
    for row in range(len(row_ends)):
        for position in range(offsets[row], offsets[row + 1]):
            byte_offset = _encode_varint(tokens[position] + 1, data, byte_offset)  # type: ignore[arg-type, assignment]
        if extra_offsets[row] < extra_offsets[row + 1]:
            data[byte_offset] = 0
            byte_offset += 1
        for position in range(extra_offsets[row], extra_offsets[row + 1]):
            byte_offset = _encode_varint(extras[position] + 1, data, byte_offset)  # type: ignore[arg-type, assignment]
        row_ends[row] = byte_offset


@subkernel
def decode_word_id(data: Array, byte_offset: int) -> tuple[int, int]:
    """Return the word id at `byte_offset`, or -1 before the extra words, and the next offset."""
    value, shift, byte = 0, 0, 128
    while byte >= 128:
        byte = np.int64(data[np.uint64(byte_offset)])  # type: ignore[assignment]
        value |= (byte & 127) << shift
        byte_offset, shift = byte_offset + 1, shift + 7
    return value - 1, byte_offset


@kernel
def decode_rows(data: Array, offsets: Array, row_ids: Array, extras: bool) -> tuple[Array, Array]:
    """Return the word ids of `row_ids` and their offsets; with `extras`, those too, after a -1."""
    capacity = 0
    for row_id in row_ids:
        capacity += np.int64(offsets[row_id + 1]) - np.int64(offsets[row_id])  # type: ignore[assignment]
        prefetch(data, np.int64(offsets[row_id]))  # type: ignore[arg-type]
    tokens, token_offsets = np.empty(capacity, np.int32), np.empty(len(row_ids) + 1, np.int64)
    token_offsets[0] = token_count = 0
    for index in range(len(row_ids)):
        byte_offset, end = np.int64(offsets[row_ids[index]]), np.int64(offsets[row_ids[index] + 1])
        while byte_offset < end:
            word_id, byte_offset = decode_word_id(data, byte_offset)  # type: ignore[arg-type, assignment]
            if word_id < 0 and not extras:
                break
            tokens[token_count] = word_id
            token_count += 1
        token_offsets[index + 1] = token_count
    return tokens[:token_count], token_offsets


class ForwardIndex(NamedTuple):
    """The encoded rows, and their byte offsets in `data`."""

    data: Array
    offsets: Array

    @classmethod
    def load(cls, arrays: Arrays, name: str) -> ForwardIndex:
        """Load the forward index called `name`."""
        data, offsets = arrays[f"tokens/{name}/bytes"], arrays[f"tokens/{name}/offsets"]
        return cls(make_readonly(data), make_readonly(offsets))

    def read_rows(self, row_ids: Array, extras: bool = False) -> tuple[Array, Array]:
        """Return the word ids of `row_ids` and their offsets, as `decode_rows` does."""
        return decode_rows(self.data, self.offsets, row_ids.astype(np.int64), extras)

    def read_bags(self, row_ids: Array) -> Bags:
        """Return `row_ids` as bags of words."""
        return build_bags(*self.read_rows(row_ids))
