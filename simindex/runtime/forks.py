"""Fork safety: a fork waits until no other thread is importing or compiling for this package.

Only the forking thread exists in the child, so a lock held by another thread is never released.
"""

# Pre-fork handlers run in reverse order of registration. The handlers of these two modules acquire
# locks that an import or a compilation may need to finish, so they must be registered before ours.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import sys
import threading
import time
from traceback import walk_stack
from typing import Any

from simindex.runtime.system import register_at_fork

# Reentrant locks that the forking thread acquires in this order. Parent and child release them.
fork_locks: list[Any] = []

# The other thread may itself be waiting for the forking one, so the wait must be bounded. No kernel
# takes this long to compile.
_TIMEOUT_SECONDS = 60.0
_POLL_INTERVAL_SECONDS = 0.002
_PACKAGE = __name__.partition(".")[0]
_thread_state = threading.local()


class SharedLock:
    """A reentrant readers-writer lock for `fork_locks`: the forking thread is the writer."""

    def __init__(self) -> None:
        self._writer_lock = threading.RLock()
        self._reader_depths: dict[int, int] = {}  # By thread id.

    def acquire_shared(self) -> None:
        if (thread_id := threading.get_ident()) in self._reader_depths:
            self._reader_depths[thread_id] += 1
        else:
            with self._writer_lock:
                self._reader_depths[thread_id] = 1

    def release_shared(self) -> None:
        """Undo `acquire_shared`. Does nothing for a section that began before the lock existed."""
        if (depth := self._reader_depths.get(thread_id := threading.get_ident(), 0)) > 1:
            self._reader_depths[thread_id] = depth - 1
        else:
            self._reader_depths.pop(thread_id, None)

    def acquire(self, timeout: float) -> bool:
        """Block new readers, and wait up to `timeout` seconds for those on other threads."""
        deadline = time.monotonic() + timeout
        if not self._writer_lock.acquire(timeout=timeout):
            return False
        try:
            while set(self._reader_depths) - {threading.get_ident()}:
                if time.monotonic() > deadline:
                    break
                time.sleep(_POLL_INTERVAL_SECONDS)
        except BaseException:
            self.release()
            raise
        return True

    def release(self) -> None:
        self._writer_lock.release()


def _is_other_thread_importing() -> bool:
    """Return whether another thread is importing this package, or a module on its behalf.

    importlib has no interface to its per-module locks. `sys._current_frames` is documented, despite
    its name.
    """
    for thread_id, top_frame in sys._current_frames().items():
        if thread_id != threading.get_ident():
            modules = [frame.f_globals.get("__name__") or "" for frame, _ in walk_stack(top_frame)]
            packages = {module.partition(".")[0] for module in modules}
            if _PACKAGE in packages and "importlib._bootstrap" in modules:
                return True
    return False


def _acquire_fork_locks() -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while True:
        locks = list(fork_locks)
        _thread_state.held_locks = [
            lock for lock in locks if lock.acquire(timeout=_TIMEOUT_SECONDS)
        ]
        is_safe = locks == fork_locks and not _is_other_thread_importing()
        if is_safe or time.monotonic() > deadline:
            return
        _release_fork_locks()  # The import may need them.
        time.sleep(_POLL_INTERVAL_SECONDS)


def _release_fork_locks() -> None:
    for lock in reversed(vars(_thread_state).pop("held_locks", [])):
        lock.release()


register_at_fork(
    before=_acquire_fork_locks,
    after_in_parent=_release_fork_locks,
    after_in_child=_release_fork_locks,
)
