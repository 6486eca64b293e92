"""Transactions, sync and maintenance."""

import os
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from simindex.errors import InputError, InputTypeError, MissingFileError
from simindex.index.base import IndexBase
from simindex.indexing.snapshot import Snapshot
from simindex.indexing.writer import Writer
from simindex.results import Changes
from simindex.runtime.cleanup import interrupt_safe_contextmanager
from simindex.runtime.progress import ProgressCallback, open_progress
from simindex.runtime.resources import Resources
from simindex.runtime.system import resolve_path
from simindex.settings import validate_path
from simindex.storage.files import wait_until_replaceable
from simindex.storage.locking import LOCK_TIMEOUT, acquire_write_lock

if TYPE_CHECKING:
    from simindex.indexing.merge import MergeMode


class WriteOperations(IndexBase):
    """The part of `Index` that writes."""

    @interrupt_safe_contextmanager
    def _lock_for_writing(self, timeout: float, replaces_file: bool = False) -> Iterator[Snapshot]:
        """Hold the write lock and yield the latest commit, then refresh this index."""
        if not isinstance(timeout, Real) or not float(timeout) >= 0:
            raise InputError(f"timeout must be a number of seconds, not {timeout!r}")
        path = resolve_path(self.path)
        if replaces_file:  # Wait without the lock, so that others can commit meanwhile.
            wait_until_replaceable(path, float(timeout))
        with acquire_write_lock(path, float(timeout)):
            yield (latest := self._state.load_latest(path))
            if self._snapshot:
                self._snapshot = latest.load_latest(path)

    @interrupt_safe_contextmanager
    def writer(
        self,
        timeout: float = LOCK_TIMEOUT,
        *,
        threads: int | None = None,
        memory_limit: int | str | None = None,
    ) -> Iterator[Writer]:
        """Run one transaction, as a context manager that yields a `Writer`. An error aborts it.

        Args:
            timeout: The maximum wait for the write lock in seconds, before `BusyError`.
            threads: The number of threads for the commit and any merge, by default one per core.
            memory_limit: The memory budget, such as "2GB". By default half of the RAM.

        >>> with index.writer() as writer:
        ...     ids = writer.upsert([{"id": "T-9", "text": "Scanner jams", "team": "it"}])
        >>> index.search("scanner")[0].id
        'T-9'
        """
        from simindex.indexing.transaction import run_transaction

        resources = Resources(threads, memory_limit)
        with (
            self._lock_for_writing(timeout) as latest,
            run_transaction(latest, resources) as transaction,
        ):
            yield Writer(transaction)

    def sync(
        self,
        source: Any,
        *,
        text: str | Sequence[str] | None = None,
        id: str | None = None,
        encoding: str | None = None,
        format: str | None = None,
        exclude: str | Iterable[str] | None = None,
        include_ignored: bool | None = None,
        force: bool = False,
        timeout: float = LOCK_TIMEOUT,
        threads: int | None = None,
        memory_limit: int | str | None = None,
    ) -> Changes:
        """Make the index match a directory or a table, in one transaction, and count the changes.

        It adds what is new, replaces what has changed, and deletes what is gone or excluded.
        Documents from other sources stay, and so do those of a file that cannot be read.

        The index stores each source's read options, so pass only those that change.

        Args:
            source: A directory, a file or a list of them. Or pass what `read` returns, whose
                `skipped` and `notes` then list what was skipped and assumed.
            text: The text columns of tables.
            id: The column with the ids. Rows without ids are identified by their contents.
            encoding: Overrides encoding detection.
            format: Overrides the files' suffixes.
            exclude: Additional patterns of files to skip. An empty list clears the stored ones.
            include_ignored: Also read what ignore files and the default rules skip.
            force: Allow the deletion of all of a source's documents, or of most of a large one.
                Also proceed where it is unclear whether the source is one that the index has.
            timeout: The maximum wait for the write lock in seconds, before `BusyError`.
            threads: The number of threads, by default one per core.
            memory_limit: The memory budget, such as "2GB". By default half of the RAM.

        >>> from pathlib import Path
        >>> _ = Path("notes.txt").write_text("The scanner needs a new lamp.")
        >>> index.sync("notes.txt")
        Changes(added=1, replaced=0, deleted=0, unchanged=0)
        """
        from simindex.indexing.sync import sync_source
        from simindex.sources.reader import Reader, read

        options: dict[str, Any] = {
            "text": text,
            "id": id,
            "encoding": encoding,
            "format": format,
            "exclude": exclude,
            "include_ignored": include_ignored,
        }
        if not isinstance(source, Reader):
            source = read(source, **options)
        elif names := [name for name, value in options.items() if value is not None]:
            raise InputError(f"source is a Reader, so pass {', '.join(names)} to read instead")
        if not isinstance(force, bool):
            raise InputTypeError(f"force must be True or False, not {force!r:.80}")
        with self.writer(timeout, threads=threads, memory_limit=memory_limit) as writer:
            return sync_source(writer._transaction, source, force)

    def move_source(
        self,
        old_path: str | os.PathLike[str],
        new_path: str | os.PathLike[str],
        *,
        timeout: float = LOCK_TIMEOUT,
    ) -> int:
        """Record that a directory or a file was renamed, and return the number of its documents.

        They keep their ids and their read options, and no file is read.

        Args:
            old_path: The path that is recorded in the index.
            new_path: Where that directory or file is now.
            timeout: The maximum wait for the write lock in seconds, before `BusyError`.

        >>> from pathlib import Path
        >>> _ = Path("draft.txt").write_text("The scanner needs a new lamp.")
        >>> _ = index.sync("draft.txt")
        >>> index.move_source("draft.txt", Path("draft.txt").rename("final.txt"))
        1
        """
        old, new = validate_path(old_path), validate_path(new_path)
        if not new.exists():
            raise MissingFileError(f"new_path {os.fspath(new_path)!r} does not exist")
        self._state.require_documents()
        with self.writer(timeout) as writer:
            transaction = writer._transaction
            return len(
                transaction.put_records(transaction.registry.move_source(str(old), str(new)))
            )

    def compact(
        self,
        *,
        timeout: float = LOCK_TIMEOUT,
        progress: bool | ProgressCallback = False,
        threads: int | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        """Merge all segments, and erase deleted text and its orphaned words from the file.

        Args:
            timeout: The maximum wait for the write lock in seconds, before `BusyError`.
            progress: True for progress bars, or a callback, as in `build`.
            threads: The number of threads, by default one per core.
            memory_limit: The memory budget, such as "2GB". By default half of the RAM.

        >>> index.compact()
        >>> index.info["segments"]
        1
        """
        self._force_merge("compact", timeout, progress, threads, memory_limit)

    def retrain(
        self,
        *,
        teacher: Any = None,
        timeout: float = LOCK_TIMEOUT,
        progress: bool | ProgressCallback = False,
        threads: int | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        """Compact, and retrain the model on the current documents.

        Commits do this by themselves when it is due, unless `auto_retrain` is False.

        Args:
            teacher: A sentence model to distill, as in `build`. Without one, distilled vectors
                are kept, and the vectors of new words are predicted from their contexts.
            timeout: The maximum wait for the write lock in seconds, before `BusyError`.
            progress: True for progress bars, or a callback, as in `build`.
            threads: The number of threads, by default one per core.
            memory_limit: The memory budget, such as "2GB". By default half of the RAM.

        >>> index.retrain()
        >>> index.info["retrain_due"]
        False
        """
        self._state.require_documents()
        self._force_merge("retrain", timeout, progress, threads, memory_limit, teacher)

    def upgrade(self, *, timeout: float = LOCK_TIMEOUT) -> None:
        """Convert a file of an older format permanently and atomically. Any other is left as it is.

        Args:
            timeout: The maximum wait for the write lock in seconds, before `BusyError`.

        >>> index.upgrade()
        >>> index.info["format_version"]
        3
        """
        self._force_merge("merge", timeout, False, None, None)

    def _force_merge(
        self,
        mode: MergeMode,
        timeout: float,
        progress: bool | ProgressCallback,
        threads: int | None,
        memory_limit: int | str | None,
        teacher: Any = None,
    ) -> None:
        from simindex.indexing.merge import force_merge

        with (
            self._lock_for_writing(timeout, replaces_file=True) as latest,
            open_progress(progress) as report,
        ):
            resources = Resources(threads, memory_limit, report=report)
            force_merge(latest, mode, resources, teacher)
