"""Append-only arrays that spill to temporary files while an index is built."""

import math
import os
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import IO, Self

import numpy as np
from numpy.typing import DTypeLike

from simindex.runtime.arrays import Array
from simindex.storage.files import read_into, translate_os_errors, write_at

# An array spills above this size. A build has about forty arrays, so their total stays small, and
# a small commit creates no file.
SPILL_BYTES = 1 << 21
# Large enough to amortize the overhead of a call, and small enough to stay in the CPU cache.
BLOCK_BYTES = 1 << 23


class SpillArray:
    """An append-only array that moves to a file in `directory` once it exceeds `SPILL_BYTES`.

    The file is temporary, so not even a killed process leaves it behind. It is closed with the
    last reference to the array. Reads copy rather than map, so the file never counts toward the
    build's resident memory. Concurrent reads are safe.
    """

    def __init__(
        self, directory: Path | None, dtype: DTypeLike, row_shape: tuple[int, ...] = ()
    ) -> None:
        self.dtype = np.dtype(dtype)
        self._directory = directory
        self._row_shape = row_shape
        self._row_bytes = self.dtype.itemsize * math.prod(row_shape)
        self._row_count = 0
        self._buffer = bytearray()
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return self._row_count

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._row_count, *self._row_shape)

    def append(self, rows: Array) -> None:
        data = np.ascontiguousarray(rows, self.dtype).data
        if self._file or (self._directory and len(self._buffer) + data.nbytes > SPILL_BYTES):
            with translate_os_errors(f"write in {self._directory}"):
                self._append_to_file(data.cast("B") if data.nbytes else memoryview(b""))
        else:
            self._buffer += data
        self._row_count += len(rows)

    def _append_to_file(self, data: memoryview) -> None:
        if not self._file:
            self._file = tempfile.TemporaryFile(  # noqa: SIM115
                buffering=0, prefix=".", dir=self._directory
            )
            weakref.finalize(self, self._file.close)
            write_at(self._file.fileno(), self._buffer, 0)
            self._buffer = bytearray()
        write_at(self._file.fileno(), data, self._row_count * self._row_bytes)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self._row_count)
        shape, byte_offset = (stop - start, *self._row_shape), start * self._row_bytes
        if not self._file:
            return np.ndarray(shape, self.dtype, self._buffer[byte_offset : stop * self._row_bytes])
        block = np.empty(shape, self.dtype)
        with translate_os_errors(f"read a spill file in {self._directory}"):
            read_into(self._file.fileno(), block.reshape(-1).view(np.uint8).data, byte_offset)
        return block

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._buffer = bytearray()


class NarrowedArray:
    """A view of integers from 0 to `max_value`, in the narrowest dtype that holds them."""

    def __init__(self, array: SpillArray, max_value: int) -> None:
        self._array = array
        self.dtype = np.min_scalar_type(max_value)
        self.shape = array.shape

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, rows: slice) -> Array:
        return self._array[rows].astype(self.dtype)


type ArraySource = Array | SpillArray | NarrowedArray


def iter_blocks(array: ArraySource) -> Iterable[Array]:
    """Return consecutive blocks of rows, each of at most `BLOCK_BYTES` or a single row."""
    if (byte_count := array.dtype.itemsize * math.prod(array.shape)) <= BLOCK_BYTES:
        return [array[:]] if len(array) else []
    block_rows = max(1, BLOCK_BYTES * len(array) // byte_count)
    return (array[start : start + block_rows] for start in range(0, len(array), block_rows))


class SpillStore:
    """Creates arrays that spill to `directory`, or never if it is None, and closes them on exit."""

    def __init__(self, directory: str | os.PathLike[str] | None) -> None:
        self._directory = Path(directory) if directory else None
        self._arrays: weakref.WeakSet[SpillArray] = weakref.WeakSet()

    def create_array(self, dtype: DTypeLike, *row_shape: int) -> SpillArray:
        self._arrays.add(array := SpillArray(self._directory, dtype, row_shape))
        return array

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for array in self._arrays:
            array.close()


class RaggedArrayWriter:
    """Variable-length rows, stored as their concatenated `values` and n + 1 `offsets`."""

    def __init__(self, spill_store: SpillStore, dtype: DTypeLike) -> None:
        self.values = spill_store.create_array(dtype)
        self.offsets = spill_store.create_array(np.int64)
        self.offsets.append(np.zeros(1, np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def append(self, values: Array, end_offsets: Array) -> None:
        """Append one row for each of `end_offsets`, which are relative to `values`."""
        self.offsets.append(end_offsets + len(self.values))
        self.values.append(values)

    def append_strings(self, strings: Sequence[bytes]) -> None:
        end_offsets = np.fromiter(accumulate(map(len, strings)), np.int64, len(strings))
        self.append(np.frombuffer(b"".join(strings), np.uint8), end_offsets)

    def read(self, rows: slice) -> tuple[Array, Array]:
        """Return the concatenated values of `rows`, and the rows' offsets into them."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        return self.values[offsets[0] : offsets[-1]], offsets - offsets[0]

    def get_narrowed_offsets(self) -> NarrowedArray:
        return NarrowedArray(self.offsets, len(self.values))

    def get_datasets(self, name: str) -> dict[str, ArraySource]:
        """Return the datasets of a `strings` group called `name` (see docs/format.md)."""
        return {f"{name}/bytes": self.values, f"{name}/offsets": self.get_narrowed_offsets()}
