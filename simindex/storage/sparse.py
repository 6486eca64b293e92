"""Sparse matrices in spill arrays, processed one block of rows at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from simindex.runtime.arrays import Array, compute_offsets, make_balanced_slices
from simindex.runtime.parallel import map_in_threads
from simindex.storage.spill import SpillStore

# Processing a block allocates a dozen temporary arrays, which at this size stay in the CPU cache.
BLOCK_ENTRIES = 1 << 19
# Each block of a sum reads from every shard, so those blocks are larger by this factor.
_SUM_BLOCK_SCALE = 4


def make_csr(data: Array, indices: Array, indptr: Array, column_count: int) -> csr_array:
    """Wrap `data` and `indices` without a copy: a 64-bit `indptr` makes scipy widen `indices`."""
    narrow_indptr = indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr
    return csr_array((data, indices, narrow_indptr), shape=(len(indptr) - 1, column_count))


class SpilledCsr:
    """A CSR matrix that grows by blocks of rows."""

    def __init__(
        self,
        spill_store: SpillStore,
        dtype: DTypeLike,
        column_count: int,
        blocks: Iterable[csr_array] = (),
    ) -> None:
        self.column_count = column_count
        self._spill_store = spill_store
        self.data = spill_store.create_array(dtype)
        self.indices = spill_store.create_array(np.int32)
        self.indptr = spill_store.create_array(np.int64)
        self.indptr.append(np.zeros(1))
        for block in blocks:
            self.append(block)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.column_count

    def append(self, block: csr_array) -> None:
        self.indptr.append(block.indptr[1:].astype(np.int64) + len(self.data))
        self.data.append(block.data)
        self.indices.append(block.indices)

    def __getitem__(self, rows: slice) -> csr_array:
        start, stop, _ = rows.indices(len(self))
        indptr = self.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        data, indices = self.data[entries], self.indices[entries]
        return make_csr(data, indices, indptr - indptr[0], self.column_count)

    def split_row_blocks(self, scale: int = 1) -> list[slice]:
        """Return row ranges of about `scale * BLOCK_ENTRIES` entries each."""
        return make_balanced_slices(self.indptr[:], scale * BLOCK_ENTRIES)

    def transpose(self, threads: int) -> SpilledCsr:
        def transpose_block(rows: slice) -> csr_array:
            block = self[rows].T.tocsr()
            return make_csr(block.data, block.indices + rows.start, block.indptr, len(self))

        blocks = map_in_threads(transpose_block, self.split_row_blocks(_SUM_BLOCK_SCALE), threads)
        shape = self.column_count, len(self)
        return ShardedCsrSum(self._spill_store, self.data.dtype, shape, blocks).compute_sum(threads)


class ShardedCsrSum:
    """The sum of `shards`, which are matrices of one `shape` with sorted indices."""

    def __init__(
        self,
        spill_store: SpillStore,
        dtype: DTypeLike,
        shape: tuple[int, int],
        shards: Iterable[csr_array],
    ) -> None:
        self._spill_store = spill_store
        self._row_count, column_count = shape
        self._stacked_shards = SpilledCsr(spill_store, dtype, column_count)
        self._entries_per_row = np.zeros(self._row_count, np.int64)
        self._shard_count = 0
        for shard in shards:
            self._stacked_shards.append(shard)
            self._entries_per_row += np.diff(shard.indptr)
            self._shard_count += 1

    def iter_blocks(self, threads: int) -> Iterator[csr_array]:
        """Yield the sum as consecutive blocks of rows."""
        offsets = compute_offsets(self._entries_per_row)
        blocks = make_balanced_slices(offsets, _SUM_BLOCK_SCALE * BLOCK_ENTRIES)
        return map_in_threads(
            lambda rows: self._sum_shards(rows, 0, self._shard_count), blocks, threads
        )

    def compute_sum(self, threads: int) -> SpilledCsr:
        shards = self._stacked_shards
        if self._shard_count == 1:
            return shards
        blocks = self.iter_blocks(threads)
        return SpilledCsr(self._spill_store, shards.data.dtype, shards.column_count, blocks)

    def _sum_shards(self, rows: slice, start_shard: int, end_shard: int) -> csr_array:
        """Sum `rows` of a range of shards, pairwise."""
        if start_shard == end_shard:
            shape = (rows.stop - rows.start, self._stacked_shards.column_count)
            return csr_array(shape, dtype=self._stacked_shards.data.dtype)
        if start_shard + 1 == end_shard:
            row_base = start_shard * self._row_count
            return self._stacked_shards[row_base + rows.start : row_base + rows.stop]
        middle_shard = (start_shard + end_shard) // 2
        left_sum = self._sum_shards(rows, start_shard, middle_shard)
        return left_sum + self._sum_shards(rows, middle_shard, end_shard)
