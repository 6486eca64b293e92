"""Temporary overrides of process-wide settings, reference-counted across threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from simindex.runtime.forks import fork_locks
from simindex.runtime.system import register_at_fork


class Override:
    """A context manager factory: `apply` runs on each entry, and `restore` after the last exit."""

    def __init__(self, apply: Callable[[], None], restore: Callable[[], None]) -> None:
        self._apply, self._restore = apply, restore
        self._lock = threading.RLock()
        self._thread_ids: dict[object, int] = {}  # By the token of each open context.
        fork_locks.append(self._lock)
        register_at_fork(after_in_child=self._release_other_threads)

    @property
    def is_active(self) -> bool:
        return bool(self._thread_ids)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        token = object()
        try:
            with self._lock:
                self._thread_ids[token] = threading.get_ident()
                self._apply()
            yield
        finally:
            self._release_token(token)

    def _release_token(self, token: object) -> None:
        with self._lock:
            if self._thread_ids.pop(token, None) is not None and not self._thread_ids:
                self._restore()

    def _release_other_threads(self) -> None:
        for token, thread_id in list(self._thread_ids.items()):
            if thread_id != threading.get_ident():
                self._release_token(token)
