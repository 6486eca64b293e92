"""Compressed byte strings with random access. Importing this module does not load numba."""

from typing import TYPE_CHECKING

import numpy as np

from simindex.runtime.arrays import Arrays
from simindex.runtime.parallel import make_slices, map_in_threads
from simindex.runtime.properties import lazy_property
from simindex.storage.spill import ArraySource, NarrowedArray, SpillArray, SpillStore

if TYPE_CHECKING:
    from simindex.runtime.pinned import Pinned
    from simindex.storage.fsst import FsstBuffers

# Shorter data is stored uncompressed: the saving would not justify fitting a symbol table.
MIN_COMPRESSED_BYTES = 1 << 21
# The symbol table is fitted on a sample in which each code occurs about 40 times.
_SAMPLE_COUNT, _SAMPLE_BYTES = 1024, 512
_TASK_BYTES = 1 << 21  # The input of one thread's task: a multiple of the FSST block size.


def compress_bytes(
    name: str, data: SpillArray, spill_store: SpillStore, threads: int
) -> dict[str, ArraySource]:
    """Return the datasets of the group `name`, which `CompressedBytes` reads."""
    if len(data) < MIN_COMPRESSED_BYTES:
        return {f"{name}/bytes": data}
    from simindex.storage.fsst import SymbolTable, pack_codes

    starts = range(0, len(data), max(_SAMPLE_BYTES, len(data) // _SAMPLE_COUNT))
    sample = np.concatenate([data[start : start + _SAMPLE_BYTES] for start in starts])
    table, code_count = SymbolTable.fit(sample), 0
    packed_codes = spill_store.create_array(np.uint8)
    block_offsets = spill_store.create_array(np.int64)
    for codes, offsets in map_in_threads(
        lambda span: table.encode(data[span]), make_slices(len(data), _TASK_BYTES), threads
    ):
        packed_codes.append(pack_codes(codes))
        block_offsets.append(offsets + code_count)
        code_count += len(codes)
    return {
        f"{name}/codes": packed_codes,
        f"{name}/blocks": NarrowedArray(block_offsets, code_count),
        f"{name}/symbols": table.pad_symbols(),
        f"{name}/symbol_lengths": table.symbol_lengths,
    }


class CompressedBytes:
    """Reads the group `name` of `arrays`, compressed or not. Concurrent reads are safe."""

    def __init__(self, arrays: Arrays, name: str) -> None:
        self._arrays = arrays
        self._name = name
        self._uncompressed = arrays.get(f"{name}/bytes")

    @lazy_property
    def buffers(self) -> FsstBuffers:
        """The data in the form that kernels take."""
        from simindex.runtime.pinned import view_packed_uints
        from simindex.storage.fsst import FsstBuffers

        if self._uncompressed is not None:
            return FsstBuffers.from_uncompressed(self._uncompressed)
        codes, blocks, symbols, lengths = (
            self._arrays[f"{self._name}/{suffix}"]
            for suffix in ("codes", "blocks", "symbols", "symbol_lengths")
        )
        return FsstBuffers(lengths[:0], codes, view_packed_uints(blocks), symbols, lengths)

    @lazy_property
    def _pinned(self) -> Pinned:
        from simindex.runtime.pinned import Pinned

        return Pinned(self.buffers)

    def read(self, start: int, end: int) -> memoryview:
        """Return the uncompressed bytes from `start` to `end`."""
        if self._uncompressed is not None:
            return self._uncompressed.data[start:end]
        from simindex.storage.fsst import MAX_SYMBOL_LENGTH, read_range

        output = np.empty(end - start + MAX_SYMBOL_LENGTH, np.uint8)
        read_range(self._pinned.address, start, end, output)
        return output.data[: end - start]
