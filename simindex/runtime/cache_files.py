"""The on-disk cache of derived data: kernels, spelling tables and teachers' word vectors.

An entry's name contains a hash of all its inputs and no path, and entries are written atomically.
Any number of processes, checkouts and package versions can therefore share one directory.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from xxhash import xxh3_128_digest

from simindex.errors import StorageError

# All kernels of one version take about 5 MB, and the spelling tables of English 22 MB.
MAX_CACHE_BYTES = 512 << 20
_DIRECTORY_NAME = "simindex"
_CHECKSUM_BYTES = 16

# The failures of `write_entry` in this process.
write_errors: list[OSError] = []


def get_cache_paths(name: str) -> Iterator[Path]:
    """Yield the locations of an entry. Readers try each; writers use the first writable one.

    The first is under NUMBA_CACHE_DIR if that is set, and otherwise in the package's
    `__pycache__`. The second is in the user's cache directory.
    """
    parent = os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parent.with_name("__pycache__")
    yield Path(parent, _DIRECTORY_NAME, name)

    from platformdirs import user_cache_path  # A hit in the first location saves this import.

    with suppress(RuntimeError):  # A container's user may have no home directory.
        if (directory := user_cache_path(_DIRECTORY_NAME, appauthor=False)).is_absolute():
            yield directory / name


def write_entry(name: str, content: bytes) -> None:
    """Write an entry to the first writable location. If there is none, report that."""
    errors = []
    for path in get_cache_paths(name):
        try:
            return replace_file(path, content)
        except OSError as error:
            errors.append(error)
    report_write_error(errors[0])


def write_checked_entry(name: str, payload: bytes) -> None:
    write_entry(name, xxh3_128_digest(payload) + payload)


def read_checked_entry(name: str) -> bytes | None:
    """Return what `write_checked_entry` wrote, or None if it is missing or damaged."""
    for path in get_cache_paths(name):
        with suppress(OSError):
            content = path.read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == xxh3_128_digest(payload):
                return payload
    return None


def report_write_error(error: OSError) -> None:
    """Log the first failure of this process, which by default goes to standard error."""
    write_errors.append(error)
    if write_errors[0] is error:
        import logging

        logging.getLogger("simindex").warning(
            "simindex: %s. Until then, every process compiles its kernels and builds its word "
            "lists again; `simindex warmup` prepares a cache that can be read-only",
            describe_write_error(error),
        )


def describe_write_error(error: OSError) -> str:
    return (
        f"cannot write the cache in {next(get_cache_paths(''))} ({error.strerror}); "
        "set NUMBA_CACHE_DIR to a writable directory"
    )


def find_writable_directory() -> Path:
    """Return the directory that `write_entry` uses, or raise `StorageError`."""
    errors = []
    for path in get_cache_paths(f"probe-{os.getpid()}"):
        try:
            replace_file(path, b"")
            path.unlink(missing_ok=True)
            return path.parent
        except OSError as error:
            errors.append(error)
    raise StorageError(describe_write_error(errors[0]))


def replace_file(path: Path, content: bytes) -> None:
    """Write an entry atomically to one of its `get_cache_paths`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    evict_entries(path.parent)
    temporary_path = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@cache
def evict_entries(cache_directory: Path) -> None:
    """Delete the least recently used files in excess of `MAX_CACHE_BYTES`, once per process.

    On a file system without access times, the oldest files are deleted instead.
    """
    entries = []
    for directory, _, names in cache_directory.walk():
        for name in names:
            with suppress(OSError):  # Another process has deleted or renamed it.
                status = (path := directory / name).lstat()
                entries.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    total_bytes = 0
    for _, size, path in sorted(entries, reverse=True):
        total_bytes += size
        if total_bytes > MAX_CACHE_BYTES:
            with suppress(OSError):
                path.unlink()
                for directory in path.relative_to(cache_directory).parents[:-1]:
                    (cache_directory / directory).rmdir()  # Fails unless it is empty.
