"""The HDF5 image at the start of an index file: checksummed datasets and their manifest."""

import io
import json
import mmap
import os
import stat
import tempfile
import weakref
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from simindex.errors import FormatError, SimIndexError
from simindex.runtime.cleanup import interrupt_safe_contextmanager
from simindex.runtime.system import read_at, sync_file
from simindex.storage.checksums import (
    ArrayEntry,
    CheckedArrays,
    Datasets,
    iter_checksummed_bytes,
    make_damage_error,
)
from simindex.storage.files import (
    is_same_file,
    open_for_reading,
    reopen_for_writing,
    translate_os_errors,
    write_at,
    write_atomically,
)
from simindex.storage.journal import Journal, encode_empty_marks
from simindex.storage.manifest import Manifest, encode_json
from simindex.storage.spill import ArraySource

FORMAT_VERSION = 3
# Later formats only add optional keys and datasets, so this one is read without conversion.
MIN_NATIVE_FORMAT_VERSION = 2
# The start of HDF5's user block. It identifies an index even if the HDF5 structure is damaged.
MAGIC = b"simindex\n"
_USER_BLOCK_BYTES = 512  # HDF5's minimum
# Datasets start on a cache line.
_ALIGNMENT = 64
# A background sync starts after this many bytes, which shortens the final sync.
_SYNC_INTERVAL_BYTES = 1 << 24


def is_index_file(path: Path) -> bool:
    with translate_os_errors(f"read {path}"):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(MAGIC)) == MAGIC


def make_version_error(path: Path, reason: str) -> FormatError:
    return FormatError(f"{path} {reason}; it was written by a newer simindex, so upgrade simindex")


class _MetadataBuffer(io.RawIOBase):
    """The file object given to h5py. It records each write, with its offset, in `writes`.

    h5py treats a short write as complete, and cannot close a file after a failed write.
    """

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []
        self.size = self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def write(self, data: Any) -> int:
        self.writes.append((self._position, chunk := bytes(data)))
        self.size = max(self.size, self.seek(len(chunk), os.SEEK_CUR))
        return len(chunk)

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size


class ImageWriter:
    """h5py only allocates the datasets. Data is written directly, so I/O errors are `OSError`s."""

    def __init__(self, path: Path, descriptor: int, hdf: h5py.File, executor: Executor) -> None:
        self._path = path
        self._descriptor = descriptor
        self._hdf = hdf
        self._executor = executor
        self._pending_syncs: list[Future[None]] = []
        self._unsynced_bytes = 0
        self._entries: dict[str, ArrayEntry] = {}

    def write_datasets(self, datasets: Datasets) -> None:
        for name, array in datasets.items():
            self._entries[name] = self._write_dataset(name, array)
        if self._unsynced_bytes > _SYNC_INTERVAL_BYTES:
            self._pending_syncs.append(self._executor.submit(sync_file, self._descriptor))
            self._unsynced_bytes = 0

    def finish(self, manifest: Manifest) -> None:
        """Write the empty journal and `manifest`, after all other datasets."""
        with translate_os_errors(f"write {self._path}"):
            for sync in self._pending_syncs:
                sync.result()  # The kernel reports a failed writeback to only one fsync call.
        self._write_dataset("journal", np.frombuffer(encode_empty_marks(), np.uint8))
        manifest_bytes = encode_json(manifest.to_json() | {"arrays": self._entries})
        entry = self._write_dataset("manifest", np.frombuffer(manifest_bytes, np.uint8))
        self._hdf.attrs["format_version"] = np.int64(FORMAT_VERSION)
        self._hdf.attrs["manifest_xxh3"] = np.uint64(entry.checksum)

    def _write_dataset(self, name: str, array: ArraySource) -> ArrayEntry:
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        dataset = self._hdf.create_dataset(
            name, array.shape, array.dtype, dcpl=properties, fill_time="never", track_times=False
        )
        start = offset = dataset.id.get_offset() or 0
        for data in iter_checksummed_bytes(array, hasher := xxh3_64()):
            with translate_os_errors(f"write {self._path}"):
                write_at(self._descriptor, data, offset)
            offset += len(data)
        self._unsynced_bytes += offset - start
        return ArrayEntry(array.dtype.str, list(array.shape), start, hasher.intdigest())


@interrupt_safe_contextmanager
def write_image(path: Path, file: IO[bytes]) -> Iterator[ImageWriter]:
    """Write an image into the empty `file`. `path` is used only in error messages."""
    with ThreadPoolExecutor(1) as executor:
        metadata = _MetadataBuffer()
        with h5py.File(
            metadata,
            "w",
            libver=("v110", "v110"),
            userblock_size=_USER_BLOCK_BYTES,
            alignment_threshold=1,
            alignment_interval=_ALIGNMENT,
        ) as hdf:
            yield ImageWriter(path, file.fileno(), hdf, executor)
        with translate_os_errors(f"write {path}"):
            for offset, chunk in [*metadata.writes, (0, MAGIC)]:
                write_at(file.fileno(), chunk, offset)
            file.truncate(metadata.size)


@interrupt_safe_contextmanager
def create_index_file(path: Path) -> Iterator[ImageWriter]:
    """Write an index that atomically replaces `path`. The caller holds the write lock."""
    with write_atomically(path) as file, write_image(path, file) as writer:
        yield writer


def create_temporary_file() -> IO[bytes]:
    """Return an unlinked file in the system's temporary directory."""
    with translate_os_errors("write a temporary file"):
        return tempfile.TemporaryFile(buffering=0)


class IndexFile:
    """A memory-mapped index file of any format version. It stays valid after `path` is replaced.

    If `content` is given, it is read instead of the file at `path`.
    """

    def __init__(self, path: Path, content: IO[bytes] | None = None) -> None:
        self.path = path
        with translate_os_errors(f"open {path}"):
            self.descriptor = os.dup(content.fileno()) if content else open_for_reading(path)
            weakref.finalize(self, os.close, self.descriptor)
            is_regular = stat.S_ISREG(os.fstat(self.descriptor).st_mode)
            if not is_regular or read_at(self.descriptor, len(MAGIC), 0) != MAGIC:
                raise FormatError(f"{path} is not a simindex index; create one with build")
            self.data = memoryview(mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_READ))
        try:
            # Give h5py the mapped descriptor, as `path` may refer to another file by now.
            with open(self.descriptor, "rb", 0, closefd=False) as file, h5py.File(file) as hdf:
                self._read_metadata(hdf)
        except SimIndexError:
            raise
        except (OSError, KeyError, ValueError, RuntimeError, TypeError, OverflowError) as cause:
            raise make_damage_error(path, f"the HDF5 structure ({cause})") from cause

    def _read_metadata(self, hdf: h5py.File) -> None:
        self.version = int(hdf.attrs["format_version"])
        if self.version > FORMAT_VERSION:
            raise make_version_error(self.path, f"has format version {self.version}")
        self.dataset_extents = self._find_dataset_extents(hdf.id)
        offset, size = self.dataset_extents["manifest"]
        manifest_bytes = bytes(self.data[offset : offset + size])
        if xxh3_64_intdigest(manifest_bytes) != int(hdf.attrs["manifest_xxh3"]):
            raise make_damage_error(self.path, "the manifest")
        self.manifest: dict[str, Any] = json.loads(manifest_bytes)
        self.journal = Journal(self.path, self.descriptor, self.dataset_extents["journal"][0])

    def _find_dataset_extents(self, root: Any) -> dict[str, tuple[int, int]]:
        """Return each dataset's offset and size. Reject, unopened, any reference to other files."""
        link_types: dict[str, int] = {}
        root.links.visit(
            lambda name, link: link_types.update({name.decode(): link.type}), info=True
        )
        for name, link_type in link_types.items():
            if link_type != h5py.h5l.TYPE_HARD:
                raise FormatError(f"{self.path}: {name} is a link, which an index may not contain")
        extents = {}
        for name in link_types.keys() - {name.rpartition("/")[0] for name in link_types}:
            dataset = h5py.h5d.open(root, name.encode())
            offset, size = dataset.get_offset() or 0, dataset.get_storage_size()
            if offset < _USER_BLOCK_BYTES:  # Only an empty dataset may lack a file offset.
                properties = dataset.get_create_plist()
                is_contiguous = properties.get_layout() == h5py.h5d.CONTIGUOUS
                if not is_contiguous or properties.get_external_count():
                    raise FormatError(f"{self.path}: {name} is not stored in the file contiguously")
            extents[name] = (offset, size)
        return extents

    def load_arrays(self) -> CheckedArrays:
        return CheckedArrays(self.path, self.data, self.manifest["arrays"])

    @property
    def image_size(self) -> int:
        """The size of the HDF5 image in bytes, excluding appended frames."""
        return max(map(sum, self.dataset_extents.values()))

    @property
    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    @property
    def hard_link_count(self) -> int:
        return os.fstat(self.descriptor).st_nlink

    def is_current(self) -> bool:
        """Return whether `path` still refers to this file."""
        with translate_os_errors(f"open {self.path}"):
            return is_same_file(self.path, self.descriptor)

    def require_writable(self) -> None:
        """Reject a read-only index, which a writable directory would allow to be replaced."""
        with reopen_for_writing(self.path, self.descriptor):
            pass
