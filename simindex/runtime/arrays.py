"""Flat layouts for ragged arrays and strings, which can be memory-mapped without parsing.

A ragged array is stored as its concatenated runs and n + 1 offsets: run i is
`values[offsets[i] : offsets[i + 1]]`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, repeat
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Array = NDArray[Any]
Arrays = Mapping[str, Array]


def compute_offsets(lengths: Array | Sequence[int]) -> Array:
    """Return the n + 1 int64 offsets of n concatenated runs."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def gather_run_positions(offsets: Array, runs: Array) -> tuple[Array, Array]:
    """Return the positions of all items of the selected `runs`, and the offsets of the result."""
    starts = offsets[runs]
    lengths = offsets[runs + 1] - starts
    new_offsets = compute_offsets(lengths)
    positions = np.arange(new_offsets[-1]) + np.repeat(starts - new_offsets[:-1], lengths)
    return positions, new_offsets


def make_balanced_slices(offsets: Array, size: int) -> list[slice]:
    """Partition the runs into consecutive slices of about `size` items each."""
    split_points = np.searchsorted(offsets, np.arange(size, offsets[-1], size))
    boundaries = np.unique([0, *split_points, len(offsets) - 1]).tolist()
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


def narrow_dtype(values: Array) -> Array:
    """Convert non-negative integers to the smallest unsigned dtype that holds them."""
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))


def find_run_starts(values: Array) -> Array:
    """Return the indices at which a run of equal values starts."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start.nonzero()[0]


def make_readonly(array: Array) -> Array:
    """Return a read-only view.

    numba gives it the type of a memory-mapped array, so one compiled signature serves both.
    """
    view = array.view()
    view.flags.writeable = False
    return view


def append_to_buffer(buffer: Array, size: int, values: Array) -> Array:
    """Write `values` after the first `size` items, reallocating if `buffer` is full or read-only.

    Returns the buffer that holds the result.
    """
    end = size + len(values)
    if end > len(buffer) or not buffer.flags.writeable:
        old_buffer, buffer = buffer, np.empty(end + end // 4, buffer.dtype)
        buffer[:size] = old_buffer[:size]
    buffer[size:end] = values
    return buffer


def encode_utf8(text: str) -> bytes:
    """Encode as UTF-8, preserving the unpaired surrogates that JSON and file names can contain."""
    return text.encode("utf-8", "surrogatepass")


def encode_utf8_batch(texts: Iterable[str]) -> list[bytes]:
    """Apply `encode_utf8` to each text, at half the cost of separate calls."""
    return list(map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass")))


def decode_utf8(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogatepass")


def build_string_arrays(name: str, strings: Iterable[bytes]) -> dict[str, Array]:
    """Build the datasets that `StringArray` reads."""
    encoded = list(strings)
    offsets = compute_offsets(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    return {
        f"{name}/bytes": np.frombuffer(b"".join(encoded), np.uint8),
        f"{name}/offsets": narrow_dtype(offsets),
    }


def hash_strings(strings: Iterable[bytes]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, strings), np.uint64)


def build_hash_arrays(name: str, hashes: Array) -> dict[str, Array]:
    """Build the hash table of a `StringTable`: string indices, grouped by hash % bucket count."""
    bucket_count = max(1, len(hashes))
    buckets = (hashes % np.uint64(bucket_count)).astype(np.int64)
    members = np.sort(buckets << 32 | np.arange(len(hashes)))  # Much faster than a stable argsort.
    bucket_sizes = np.bincount(buckets, minlength=bucket_count)
    return {
        f"{name}/buckets": narrow_dtype(compute_offsets(bucket_sizes)),
        f"{name}/members": members.astype(np.uint32),
    }


def build_table_arrays(name: str, strings: Iterable[str]) -> dict[str, Array]:
    """Build all datasets that `StringTable` reads. The strings must be distinct."""
    encoded = encode_utf8_batch(strings)
    return build_string_arrays(name, encoded) | build_hash_arrays(name, hash_strings(encoded))


class StringArray(Sequence[str]):
    """Strings stored as UTF-8 bytes and offsets."""

    def __init__(self, arrays: Arrays, name: str) -> None:
        self.bytes = arrays[f"{name}/bytes"]
        self.offsets = arrays[f"{name}/offsets"]
        # Scalar indexing is several times faster on a memoryview than on an ndarray.
        self._bytes = self.bytes.data
        self._offsets = self.offsets.data

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def get_string(self, index: int) -> str:
        """Return one string. `index` must be in range and not negative."""
        return decode_utf8(self._bytes[self._offsets[index] : self._offsets[index + 1]])

    def get_strings(self, indices: Iterable[int]) -> list[str]:
        """Apply `get_string` to each index, at half the cost of separate calls."""
        data, offsets = self._bytes, self._offsets
        return [
            str(data[offsets[index] : offsets[index + 1]], "utf-8", "surrogatepass")
            for index in indices
        ]

    @overload
    def __getitem__(self, item: int) -> str: ...
    @overload
    def __getitem__(self, item: slice) -> list[str]: ...
    def __getitem__(self, item: int | slice) -> str | list[str]:
        indices = range(len(self))[item]
        return self.get_string(indices) if isinstance(indices, int) else self.get_strings(indices)

    def __iter__(self) -> Iterator[str]:
        data = self._bytes
        return (decode_utf8(data[start:end]) for start, end in pairwise(self._offsets))


class StringTable(StringArray):
    """Distinct strings with a stored hash table, so that opening builds no dictionary."""

    def __init__(self, arrays: Arrays, name: str) -> None:
        super().__init__(arrays, name)
        self._buckets = arrays[f"{name}/buckets"].data
        self._members = arrays[f"{name}/members"].data

    def find(self, text: str) -> int:
        """Return the index of `text`, or -1."""
        key, buckets, offsets = encode_utf8(text), self._buckets, self._offsets
        bucket = xxh3_64_intdigest(key) % (len(buckets) - 1)
        position, end = buckets[bucket], buckets[bucket + 1]
        while position < end:
            start = offsets[index := self._members[position]]
            if (
                offsets[index + 1] - start == len(key)
                and self._bytes[start : start + len(key)] == key
            ):
                return index
            position += 1
        return -1

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str) and self.find(text) >= 0
