"""The write lock, which admits one writer at a time among all threads and processes.

It consists of two locks. A lock file next to the index protects the path, which outlasts the file
when a merge replaces it. A lock on the index's inode protects the content, which other paths may
share through hard links or bind mounts. The operating system releases both if the process dies.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

from simindex.errors import BusyError
from simindex.runtime import system
from simindex.runtime.cleanup import interrupt_safe_contextmanager
from simindex.storage.files import (
    get_sidecar_path,
    is_same_file,
    remove_stale_files,
    translate_os_errors,
    try_remove,
)

# The default time for which a writer waits for another, in seconds.
LOCK_TIMEOUT = 30.0
# About the duration of a small commit.
_POLL_INTERVAL_SECONDS = 0.002
# A queued writer that ignores a free lock for this long is taken to be suspended, as by Ctrl-Z.
_STALL_TIMEOUT_SECONDS = 1.0


class _FileLock:
    """A lock file that exists only while it is in use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: FileIO | None = None
        self._is_held = False

    def try_acquire(self) -> bool:
        try:
            self._file = system.open_lock_file(self.path)
        except BlockingIOError:
            return False
        self._is_held = self._try_lock(self._file)
        if not self._is_held:
            system.close_lock_file(self._file)
        return self._is_held

    def _try_lock(self, file: FileIO) -> bool:
        # The previous holder unlinks the file, so the one that was opened may be obsolete.
        return system.try_lock_file(file) and is_same_file(self.path, file.fileno())

    def release(self) -> None:
        """This is idempotent, and does nothing in a forked child."""
        if self._file and not self._file.closed:
            is_held, self._is_held = self._is_held, False
            with suppress(OSError):
                # Recheck otherwise: Ctrl-C may have interrupted `try_acquire` or `release`.
                if is_held or self._try_lock(self._file):
                    try_remove(self.path)
            system.close_lock_file(self._file)


class _InodeLock:
    """A lock on the file that `path` refers to."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: FileIO | None = None

    def try_acquire(self) -> bool:
        """A missing or read-only file needs no lock, as no commit can be appended to it."""
        if not self._path.is_file():
            return True
        try:
            self._file = system.open_data_file(self._path)
        except FileNotFoundError, PermissionError:
            return True
        except BlockingIOError:  # On Windows, another program has opened it exclusively.
            return False
        if not (is_acquired := system.try_lock_inode(self._file)):
            system.close_lock_file(self._file)
        return is_acquired

    def release(self) -> None:
        """This is idempotent, and does nothing in a forked child."""
        if self._file and not self._file.closed:
            with suppress(OSError):
                system.unlock_inode(self._file)
            system.close_lock_file(self._file)


class _WriteLock:
    """A writer that has to wait holds the queue lock, which later writers must then take first.

    That keeps a writer that commits continuously from starving it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._path_lock = _FileLock(get_sidecar_path(path, "lock"))
        self._queue_lock = _FileLock(get_sidecar_path(path, "next"))
        self._inode_lock = _InodeLock(path)

    def acquire(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        with translate_os_errors(f"write in {self._path.parent}"):
            if not (self._acquire_path_lock(deadline) and self._acquire_inode_lock(deadline)):
                raise BusyError(
                    f"another writer still holds the lock on {self._path} after timeout="
                    f"{timeout:g} s; retry, or increase timeout"
                )
            remove_stale_files(self._path)

    def _acquire_path_lock(self, deadline: float) -> bool:
        if not self._queue_lock.path.exists() and self._path_lock.try_acquire():
            return True
        is_first_in_queue, last_busy_time = False, time.monotonic()
        while True:
            is_first_in_queue = is_first_in_queue or self._queue_lock.try_acquire()
            if is_first_in_queue and self._path_lock.try_acquire():
                self._queue_lock.release()
                return True
            if (now := time.monotonic()) >= deadline:
                return False
            if is_first_in_queue or self._path_lock.path.exists():
                last_busy_time = now
            elif now > last_busy_time + _STALL_TIMEOUT_SECONDS:
                try_remove(self._queue_lock.path)
            time.sleep(_POLL_INTERVAL_SECONDS)

    def _acquire_inode_lock(self, deadline: float) -> bool:
        while not self._inode_lock.try_acquire():
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_INTERVAL_SECONDS)
        return True

    def release(self) -> None:
        for lock in (self._inode_lock, self._path_lock, self._queue_lock):
            lock.release()


@interrupt_safe_contextmanager
def acquire_write_lock(path: Path, timeout: float) -> Iterator[None]:
    """Hold the write lock of the resolved `path`, or raise `BusyError` after `timeout` seconds."""
    lock = _WriteLock(path)
    try:
        try:
            lock.acquire(timeout)
            yield
        finally:
            lock.release()
    except BaseException:
        lock.release()  # Ctrl-C may have interrupted the first call.
        raise
