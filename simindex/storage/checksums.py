"""Memory-mapped arrays, each verified against its checksum on first use."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from simindex.errors import DamageError
from simindex.runtime.arrays import Array
from simindex.storage.spill import ArraySource, iter_blocks

Datasets = Mapping[str, ArraySource]


class ArrayEntry(NamedTuple):
    """An array's manifest entry. It is stored as a JSON list, so the field order is fixed."""

    dtype: str
    shape: list[int]
    offset: int
    checksum: int

    @property
    def byte_count(self) -> int:
        return np.dtype(self.dtype).itemsize * math.prod(self.shape)


def make_damage_error(path: Path, part: str) -> DamageError:
    return DamageError(f"{path} is damaged in {part}; restore a backup or rebuild the index")


def iter_checksummed_bytes(array: ArraySource, hasher: xxh3_64) -> Iterator[memoryview]:
    """Yield the bytes of `array` in blocks, and update `hasher` with each."""
    for block in iter_blocks(array):
        if block.size:
            data = np.ascontiguousarray(block).data.cast("B")
            hasher.update(data)
            yield data


class CheckedArrays(Mapping[str, Array]):
    """Arrays by dataset name. Kernels check no bounds, so none is returned unverified.

    `entries` has the fields of each `ArrayEntry` as parsed from JSON, with offsets into `data`.
    """

    def __init__(self, path: Path, data: memoryview, entries: Mapping[str, Sequence[Any]]) -> None:
        self.path = path
        self._data = data
        self._entries = entries
        self._verified_arrays: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> Array:
        if name not in self._verified_arrays:
            self._verified_arrays[name] = self._load_array(name)
        return self._verified_arrays[name]

    def _load_array(self, name: str) -> Array:
        entry = ArrayEntry(*self._entries[name])
        data = self._data[entry.offset : entry.offset + (byte_count := entry.byte_count)]
        if len(data) != byte_count or xxh3_64_intdigest(data) != entry.checksum:
            raise make_damage_error(self.path, name)
        return np.frombuffer(data, entry.dtype).reshape(entry.shape)

    def verify_checksums(self) -> None:
        """Verify every array, including those that were verified before."""
        for name in self:
            self._load_array(name)

    def get_byte_counts(self) -> dict[str, int]:
        return {name: ArrayEntry(*fields).byte_count for name, fields in self._entries.items()}
