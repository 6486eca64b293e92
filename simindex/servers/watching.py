"""Keeps an index in sync with a directory, from a background thread."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from simindex import api
from simindex.errors import InputError, MissingExtraError, SimIndexError

try:
    import watchfiles
except ImportError as error:
    raise MissingExtraError.for_extra("serve", "--watch") from error

# A sync starts once the events pause for the first time span, or last for the second.
_QUIET_MILLISECONDS, _MAX_DELAY_MILLISECONDS = 50, 500
_IDLE_MILLISECONDS = 250
# The delay before a failed sync is retried doubles up to the maximum. An event retries at once.
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 1.0, 60.0
_LOCK_TIMEOUT_SECONDS = 1.0
_IGNORE_FILE_NAMES = ".gitignore", ".ignore"

_logger = logging.getLogger(__name__)


@contextmanager
def watch_directory(index_path: Path, directory: Path) -> Iterator[None]:
    """Sync `directory` now and after each change, until the block ends. It never passes `force`."""
    if not directory.is_dir():
        raise InputError(f"--watch needs a directory, and {directory} is not one")
    watcher = _Watcher(index_path, directory)
    thread = threading.Thread(target=watcher.run, name="simindex-watch", daemon=True)
    thread.start()
    try:
        yield
    finally:
        watcher.stop_event.set()
        thread.join(_LOCK_TIMEOUT_SECONDS)  # A commit is atomic, so a long sync may be abandoned.


class _Watcher:
    def __init__(self, index_path: Path, directory: Path) -> None:
        self.stop_event = threading.Event()
        self._index = api.open(index_path)
        self._index_path, self._directory = index_path.resolve(), directory.absolute()
        self._last_error, self._retry_seconds, self._retry_time = "", _MIN_RETRY_SECONDS, 0.0

    def run(self) -> None:
        with self._index:
            while not self.stop_event.is_set():
                try:
                    self._follow_events()
                except Exception as error:
                    self._report_error(error)
                    self.stop_event.wait(_MIN_RETRY_SECONDS)

    def _follow_events(self) -> None:
        """Return when the directory has been replaced, as a new one needs a new subscription."""
        status, is_synced = self._directory.stat(), False
        batches = watchfiles.watch(
            self._directory.resolve(),
            watch_filter=None,
            debounce=_MAX_DELAY_MILLISECONDS,
            step=_QUIET_MILLISECONDS,
            stop_event=self.stop_event,
            rust_timeout=_IDLE_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        # The first sync follows the subscription, so that no change falls between the two.
        with closing(batches):
            for events in batches:
                root = self._directory.resolve()
                has_changes = any(self._is_source(root, Path(path)) for _, path in events)
                # A directory that is deleted and created again may get the same inode.
                was_deleted = (watchfiles.Change.deleted, str(root)) in events
                if was_deleted or not os.path.samestat(status, root.stat()):
                    return
                is_retry_due = self._last_error and time.monotonic() >= self._retry_time
                if not is_synced or is_retry_due or has_changes:
                    self._sync_directory()
                    is_synced = True

    def _is_source(self, root: Path, path: Path) -> bool:
        """A sync reads no hidden file. The index and its temporary files may be in `root`."""
        if path.parent == self._index_path.parent and path.name.startswith(self._index_path.name):
            return False
        names = path.relative_to(root).parts if path.is_relative_to(root) else ()
        return not any(name.startswith(".") and name not in _IGNORE_FILE_NAMES for name in names)

    def _sync_directory(self) -> None:
        try:
            changes = self._index.sync(self._directory, timeout=_LOCK_TIMEOUT_SECONDS)
        except Exception as error:
            self._report_error(error)
            self._retry_time = time.monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, _MAX_RETRY_SECONDS)
            return
        if any(changes[:3]) or self._last_error:
            _logger.info("Synced: %d added, %d replaced, %d deleted", *changes[:3])
        self._last_error, self._retry_seconds = "", _MIN_RETRY_SECONDS

    def _report_error(self, error: Exception) -> None:
        message = str(error) if isinstance(error, SimIndexError | OSError) else repr(error)
        if message != self._last_error:
            self._last_error = message
            _logger.warning("Not synced, and still watching: %s", message)
