"""The journal: commits, appended after the HDF5 image without changing its structure.

A commit appends one frame: the arrays of a segment, then a header. The header points to the
previous live frame, so a frame that merges earlier ones unlinks them by pointing past them. Two
copies of a commit mark, inside the image, point to the newest header. A frame is synced before the
mark, so bytes that are unreachable from a mark are uncommitted, and a fault in the rest is damage.
"""

import json
import mmap
import os
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from simindex.runtime.system import read_at, sync_file
from simindex.storage.checksums import (
    ArrayEntry,
    CheckedArrays,
    Datasets,
    iter_checksummed_bytes,
    make_damage_error,
)
from simindex.storage.files import (
    reopen_for_writing,
    run_with_rollback,
    translate_os_errors,
    write_at,
)
from simindex.storage.manifest import CommitManifest, encode_json

# The two copies of the mark are a page apart, so that one torn write cannot affect both.
_MARK_OFFSETS = (0, 4096)
_POINTER_STRUCT = struct.Struct("<QQQ")
_MARK_BYTES = _POINTER_STRUCT.size + 8  # a pointer and its checksum
# The size of the widest dtype, so that every array is aligned where it is mapped.
_ALIGNMENT = 8
# Small arrays are buffered, so that a small commit needs one write.
_WRITE_BUFFER_BYTES = 1 << 20
# A read that races with a write of the marks can see a torn copy, so it is retried.
_MAX_READ_ATTEMPTS, _RETRY_DELAY_SECONDS = 5, 0.002


class FramePointer(NamedTuple):
    """Locates a frame's header. A later frame has a greater offset. The field order is stored."""

    offset: int
    size: int
    checksum: int


NO_FRAME = FramePointer(0, 0, 0)


class Frame(NamedTuple):
    """One appended commit."""

    pointer: FramePointer
    previous: FramePointer
    byte_count: int  # of the arrays and the header
    manifest: CommitManifest
    arrays: CheckedArrays


def _encode_mark(pointer: FramePointer) -> bytes:
    data = _POINTER_STRUCT.pack(*pointer)
    return data + xxh3_64_intdigest(data).to_bytes(8, "little")


def encode_empty_marks() -> bytes:
    """Return the content of the `journal` dataset in a file without frames."""
    return _encode_mark(NO_FRAME).ljust(_MARK_OFFSETS[1], b"\0") + _encode_mark(NO_FRAME)


def _iter_frame_chunks(
    datasets: Datasets, manifest: CommitManifest, previous: FramePointer
) -> Iterator[bytes | memoryview]:
    """Yield the bytes of a frame. The last chunk is its header."""
    entries, size = {}, 0
    for name, array in datasets.items():
        offset = size
        for data in iter_checksummed_bytes(array, hasher := xxh3_64()):
            size += len(data)
            yield data
        entries[name] = ArrayEntry(array.dtype.str, list(array.shape), offset, hasher.intdigest())
        yield bytes(-size % _ALIGNMENT)
        size += -size % _ALIGNMENT
    yield encode_json(
        {"commit": manifest.to_json(), "previous": previous, "size": size, "arrays": entries}
    )


def _write_frame(
    descriptor: int, chunks: Iterator[bytes | memoryview], offset: int
) -> FramePointer:
    """Write `chunks` contiguously from `offset`, and return a pointer to the last one."""
    buffer = bytearray()
    for chunk in chunks:
        if len(buffer) > _WRITE_BUFFER_BYTES:
            write_at(descriptor, buffer, offset)
            offset, buffer = offset + len(buffer), bytearray()
        buffer += chunk
    write_at(descriptor, buffer, offset)
    return FramePointer(offset + len(buffer) - len(chunk), len(chunk), xxh3_64_intdigest(chunk))


class Journal:
    """The frames of an open file. `marks_offset` is the file offset of the first commit mark."""

    def __init__(self, path: Path, descriptor: int, marks_offset: int) -> None:
        self._path = path
        self._descriptor = descriptor
        self._marks_offset = marks_offset

    def read_head(self, min_valid_marks: int = 1) -> FramePointer:
        """Return the newest committed frame. Fewer than `min_valid_marks` is a `DamageError`."""
        for _ in range(_MAX_READ_ATTEMPTS):
            with translate_os_errors(f"read {self._path}"):
                data = read_at(self._descriptor, _MARK_OFFSETS[1] + _MARK_BYTES, self._marks_offset)
            valid_pointers = []
            for offset in _MARK_OFFSETS:
                mark = data[offset : offset + _MARK_BYTES].ljust(_MARK_BYTES)
                pointer = FramePointer(*_POINTER_STRUCT.unpack_from(mark))
                if _encode_mark(pointer) == mark:
                    valid_pointers.append(pointer)
            if len(valid_pointers) >= min_valid_marks:
                return max(valid_pointers)
            time.sleep(_RETRY_DELAY_SECONDS)
        raise make_damage_error(self._path, "the journal")

    def verify_marks(self) -> None:
        self.read_head(min_valid_marks=len(_MARK_OFFSETS))

    def read_frame(self, pointer: FramePointer) -> Frame:
        with translate_os_errors(f"read {self._path}"):
            header_bytes = read_at(self._descriptor, pointer.size, pointer.offset)
            if xxh3_64_intdigest(header_bytes) != pointer.checksum:
                raise make_damage_error(self._path, "the journal")
            header = json.loads(header_bytes)
            start, byte_count = pointer.offset - header["size"], header["size"] + pointer.size
            padding = start % mmap.ALLOCATIONGRANULARITY
            data = mmap.mmap(
                self._descriptor,
                padding + byte_count,
                access=mmap.ACCESS_READ,
                offset=start - padding,
            )
        arrays = CheckedArrays(self._path, memoryview(data)[padding:], header["arrays"])
        manifest = CommitManifest.from_json(header["commit"])
        return Frame(pointer, FramePointer(*header["previous"]), byte_count, manifest, arrays)

    def append_frame(
        self,
        datasets: Datasets,
        manifest: CommitManifest,
        previous: FramePointer,
        expected_head: FramePointer,
    ) -> None:
        """Durably commit a frame that follows `previous`.

        The caller holds the write lock, and has read `expected_head` under it.
        """
        with reopen_for_writing(self._path, self._descriptor) as descriptor:
            if self.read_head() != expected_head:
                raise OSError("another program committed without the write lock; retry")
            # Never overwrite a frame: a reader may have mapped one that was then rolled back.
            file_size = os.fstat(descriptor).st_size
            try:
                chunks = _iter_frame_chunks(datasets, manifest, previous)
                pointer = _write_frame(descriptor, chunks, file_size + -file_size % _ALIGNMENT)
                sync_file(descriptor)
            except BaseException:
                with suppress(OSError):  # Reclaiming the space is optional.
                    os.ftruncate(descriptor, file_size)
                raise
            set_head = partial(self._write_marks, descriptor)
            run_with_rollback(partial(set_head, pointer), partial(set_head, expected_head))

    def _write_marks(self, descriptor: int, pointer: FramePointer) -> None:
        mark = _encode_mark(pointer)
        for offset in _MARK_OFFSETS:
            write_at(descriptor, mark, self._marks_offset + offset)
        sync_file(descriptor)
