"""File operations with all-or-nothing outcomes, and the translation of their errors."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from simindex.errors import BusyError, MissingFileError, SimIndexError, StorageError
from simindex.runtime import system
from simindex.runtime.cleanup import interrupt_safe_contextmanager
from simindex.runtime.interrupts import temporary_files

_TEMPORARY_SUFFIX, _BACKUP_SUFFIX = "tmp", "old"
_POLL_INTERVAL_SECONDS = 0.05


@contextmanager
def translate_os_errors(action: str) -> Iterator[None]:
    """Raise an `OSError` as a `StorageError`. `action` has the form "write tickets.h5".

    Keep user code, such as a generator of documents, outside the block.
    """
    try:
        yield
    except SimIndexError:
        raise
    except OSError as cause:
        error_type = MissingFileError if isinstance(cause, FileNotFoundError) else StorageError
        error = error_type(f"cannot {action}: {cause.strerror or cause}")
        error.errno = cause.errno
        raise error from cause


def run_with_rollback(operation: Callable[[], None], roll_back: Callable[[], None]) -> None:
    """If `operation` fails, restore the previous state, or else report that it is unknown."""
    try:
        operation()
    except BaseException as failure:
        try:
            roll_back()
        except OSError as cause:
            if isinstance(failure, OSError):
                reason = f"{failure.strerror}; rollback failed too, so the change may be committed"
                raise OSError(failure.errno, reason) from cause
        raise


def read_into(descriptor: int, buffer: memoryview, offset: int) -> None:
    """Fill `buffer` with the bytes at `offset`, retrying after short reads."""
    bytes_read = 0
    while bytes_read < len(buffer):
        if not (count := system.read_some(descriptor, buffer[bytes_read:], offset + bytes_read)):
            raise OSError(f"unexpected end of file at offset {offset + bytes_read}")
        bytes_read += count


def write_at(descriptor: int, data: bytes | bytearray | memoryview, offset: int) -> None:
    """Write all of `data` at `offset`, retrying after short writes."""
    view, bytes_written = memoryview(data), 0
    while bytes_written < len(view):
        bytes_written += system.write_some(descriptor, view[bytes_written:], offset + bytes_written)


def open_for_reading(path: Path) -> int:
    """Return a descriptor of the file at `path`, even during or after an unfinished replacement."""
    if not system.HAS_ATOMIC_REPLACE:
        for candidate in (path, get_sidecar_path(path, _BACKUP_SUFFIX)):
            with suppress(FileNotFoundError):
                return system.open_existing(candidate, writable=False)
    return system.open_existing(path, writable=False)


def is_same_file(path: Path, descriptor: int) -> bool:
    """Return whether `path` still refers to the open file `descriptor`."""
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


@interrupt_safe_contextmanager
def reopen_for_writing(path: Path, descriptor: int) -> Iterator[int]:
    """Yield a writable descriptor of the open file `descriptor`, if `path` still refers to it."""
    with translate_os_errors(f"write {path}"):
        writable_descriptor = system.open_existing(path, writable=True)
        try:
            # `mv` takes no lock, and a write would corrupt the file that it moved to `path`.
            if not os.path.sameopenfile(writable_descriptor, descriptor):
                raise OSError("another program replaced the file during the transaction; retry")
            yield writable_descriptor
        finally:
            os.close(writable_descriptor)


def get_sidecar_path(path: Path, suffix: str) -> Path:
    """Return the path of a hidden file in the same directory, and so on the same file system."""
    return path.parent / f".{path.name}.{suffix}"


def try_remove(path: Path) -> None:
    """Ignore errors, which would mask the operation's outcome. The next writer retries."""
    with suppress(OSError):
        system.remove_file(path)


def remove_stale_files(path: Path) -> None:
    """Remove what a killed `write_atomically` left behind. The caller holds the write lock."""
    _restore_missing_target(path)
    for suffix in (_TEMPORARY_SUFFIX, _BACKUP_SUFFIX):
        with suppress(FileNotFoundError):
            system.remove_file(get_sidecar_path(path, suffix))


def _restore_missing_target(path: Path) -> None:
    if not (system.HAS_ATOMIC_REPLACE or path.exists()):
        with suppress(FileNotFoundError):
            get_sidecar_path(path, _BACKUP_SUFFIX).rename(path)


def wait_until_replaceable(path: Path, timeout: float) -> None:
    """Raise `BusyError` if another program still prevents it after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not system.can_replace(path):
        if time.monotonic() >= deadline:
            raise _make_in_use_error(path)
        time.sleep(_POLL_INTERVAL_SECONDS)


def _make_in_use_error(path: Path) -> BusyError:
    return BusyError(f"cannot replace {path}: another program has it open; close it and retry")


@interrupt_safe_contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` if the block succeeds. The caller holds the write lock.

    Raises `BusyError` if another program's open handle prevents the replacement.
    """
    temporary_path, action = get_sidecar_path(path, _TEMPORARY_SUFFIX), f"write {path}"
    try:
        temporary_files.add(temporary_path)
        with ExitStack() as stack:
            with translate_os_errors(action):
                descriptor = system.create_replacement(temporary_path, path)
                file = stack.enter_context(os.fdopen(descriptor, "r+b", 0))
            yield file
            with translate_os_errors(action):
                if target_exists := path.exists():
                    system.copy_permissions(path, temporary_path, file.fileno())
                system.sync_file(file.fileno())
                _replace_durably(path, temporary_path, target_exists)
    finally:
        try_remove(temporary_path)
        temporary_files.discard(temporary_path)


def _replace_durably(path: Path, temporary_path: Path, target_exists: bool) -> None:
    backup_path = get_sidecar_path(path, _BACKUP_SUFFIX)

    def restore_target() -> None:
        if target_exists:
            backup_path.replace(path)
        else:
            path.unlink()

    try:
        system.replace_file(temporary_path, path, backup_path)
        run_with_rollback(partial(system.sync_directory, path.parent), restore_target)
    except BlockingIOError as cause:
        raise _make_in_use_error(path) from cause
    finally:
        _restore_missing_target(path)
        try_remove(backup_path)
