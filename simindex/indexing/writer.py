"""The public interface of a transaction."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from simindex.errors import InputError, InputTypeError
from simindex.sources.documents import Documents, convert_to_records, normalize_id
from simindex.sources.records import Record

if TYPE_CHECKING:  # `simindex` exports Writer, but a search needs none of its dependencies.
    from simindex.indexing.transaction import Transaction


class Writer:
    """Collects changes, which take effect together when the `with` block ends without an error.

    Get one from `Index.writer`. A call that raises has changed nothing. Threads may share it.

    >>> with index.writer() as writer:
    ...     writer.upsert([{"id": "T-9", "text": "Scanner jams", "team": "it"}])
    ...     writer.delete(["T-9"])
    ['T-9']
    ['T-9']
    """

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def upsert(self, documents: Documents) -> list[str]:
        """Add documents, replacing any with the same id, and return their ids.

        An indexed file keeps its id, by whichever path it is passed. A new file gets an unused id.

        Args:
            documents: What `read` returns, or strings, dicts or `Document`s, as `build` takes them.

        >>> with index.writer() as writer:
        ...     writer.upsert([{"id": "T-1", "text": "The printer is back"}, "Scanner jams"])
        ['T-1', '0']
        """
        from simindex.indexing.file_ids import assign_file_ids
        from simindex.sources.reader import Reader

        transaction = self._transaction
        transaction.snapshot.require_documents()
        embeddings = transaction.snapshot.settings.embeddings
        unread_records = convert_to_records(documents, embeddings=embeddings)
        records = list(map(Record.materialize_text, unread_records))
        with transaction.lock:
            records, new_files = assign_file_ids(records, transaction.registry, transaction.checker)
            ids = transaction.put_records(records)
            transaction.registry.register_files(new_files)
            if isinstance(documents, Reader):
                for path, options in documents.get_options_by_path().items():
                    transaction.registry.options.merge_options([path], options)
                transaction.registry.register_named_paths(documents.get_root_paths())
        return ids

    def delete(
        self, ids: Iterable[str] | None = None, *, where: Mapping[str, Any] | None = None
    ) -> list[str]:
        """Remove documents, and return their ids.

        Args:
            ids: The documents' ids. An unknown id is an error, as it may be mistyped.
            where: Instead of `ids`, a filter as in `search`. An empty one is refused,
                and so is an empty prefix.

        >>> with index.writer() as writer:
        ...     writer.delete(where={"team": "it"})
        ['T-1', 'T-2']
        """
        transaction = self._transaction
        transaction.snapshot.require_documents()
        if where is not None:
            if ids is not None:
                raise InputError("delete takes either ids or where, not both")
            with transaction.lock:
                return transaction.delete_ids(transaction.find_matching_ids(where))
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            raise InputTypeError(f"delete takes a list of ids, such as [{ids!r:.80}], or where")
        unique_ids = list(dict.fromkeys(map(normalize_id, ids)))
        with transaction.lock:
            return transaction.delete_ids(unique_ids)

    def protect(self, words: Iterable[str]) -> None:
        """Exempt words from spelling correction.

        Args:
            words: The words or codes, in any letter case.

        >>> with index.writer() as writer:
        ...     writer.protect(["Printr"])
        >>> index.correct("printr ofline").text
        'printr offline'
        """
        with self._transaction.lock:
            changes = self._transaction.changes
            changes.rules = changes.rules.merge(words)

    def replace(self, replacements: Mapping[str, str]) -> None:
        """Add corrections that are always applied.

        Args:
            replacements: The replacement of each word, such as {"pw": "password"}.

        >>> with index.writer() as writer:
        ...     writer.replace({"pw": "password"})
        >>> index.correct("Reset my pw").text
        'Reset my password'
        """
        with self._transaction.lock:
            changes = self._transaction.changes
            changes.rules = changes.rules.merge((), replacements)
