"""One atomic, durable transaction: its pending changes, and the checks on each."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from simindex.codecs.ids import GeneratedId, has_generated_id_form
from simindex.errors import InputError, NotFoundError
from simindex.indexing.pending_changes import PendingChanges
from simindex.indexing.snapshot import Snapshot
from simindex.indexing.source_checks import SourceChecker
from simindex.indexing.source_registry import SourceRegistry
from simindex.runtime.cleanup import interrupt_safe_contextmanager
from simindex.runtime.properties import lazy_property
from simindex.runtime.resources import Resources
from simindex.sources.records import Record
from simindex.spelling.rules import SpellingRules

if TYPE_CHECKING:
    from simindex.indexing.pending_documents import TransactionView


class Transaction:
    """The changes to `snapshot` so far. A caller holds `lock` while it reads or changes them.

    A method that raises has changed nothing.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        # Reentrant, as Ctrl-C directly after `__enter__` leaves it held, and `close` must follow.
        self.lock = threading.RLock()
        self._changes: PendingChanges | None = PendingChanges.create_empty(snapshot)
        self._registry: SourceRegistry | None = None
        self._view: TransactionView | None = None
        self._vector_dim = snapshot.commit_manifest.dense_dim  # 0 until the first vector

    @property
    def changes(self) -> PendingChanges:
        if self._changes is None:
            raise InputError("this transaction has ended; start another with index.writer()")
        return self._changes

    @property
    def registry(self) -> SourceRegistry:
        if self._registry is None:
            self._registry = SourceRegistry(self.snapshot, self.changes.records)
        return self._registry

    @lazy_property
    def checker(self) -> SourceChecker:
        return SourceChecker(self.registry)

    def put_records(self, records: list[Record]) -> list[str]:
        """Add materialized `records`, each in place of any with its id, and return their ids."""
        changes = self.changes
        vector_dim = self._validate_vectors(records)
        records = list(map(self._resolve_generated_id, records))
        id_generator = replace(changes.numbering)
        id_generator.register_explicit_ids([record.id for record in records if record.id])
        ids = [record.id or id_generator.generate_id() for record in records]
        changes.numbering, self._vector_dim = id_generator, vector_dim
        for id, record in zip(ids, records, strict=True):
            changes.records.pop(id, None)  # A replaced document moves to the end.
            changes.records[id] = record
        if self._view:
            self._view.invalidate(ids)
        return ids

    def delete_ids(self, ids: list[str]) -> list[str]:
        """Delete the documents with these distinct `ids`, and return `ids`."""
        records = self.changes.records
        for id in ids:
            if not records.get(id, id in self.snapshot.documents):
                raise NotFoundError(f"no document has the id {id!r:.200}; nothing was deleted")
        records.update(dict.fromkeys(ids))
        if self._view:
            self._view.invalidate(ids)
        return ids

    def find_matching_ids(self, where: object) -> list[str]:
        """Return the ids that pass the filter `where`, with the pending changes applied."""
        from simindex.indexing.pending_documents import TransactionView

        records = self.changes.records
        if self._view is None:
            self._view = TransactionView(self.snapshot, records)
        return self._view.find_matching_ids(where)

    def close(self) -> PendingChanges | None:
        """End the transaction. Return its changes, or None if it has none."""
        with self.lock:
            changes, self._changes = self._changes, None
        if changes is None:
            return None
        if self._registry:
            changes.read_options = self._registry.encode_changed_options()
        is_empty = not changes.records and changes.rules == SpellingRules()
        return None if is_empty and changes.read_options is None else changes

    def _resolve_generated_id(self, record: Record) -> Record:
        """Raise if the caller's own number would replace a document by coincidence."""
        id = record.id
        if not id or type(id) is GeneratedId or not has_generated_id_form(id):
            return record
        document = self.registry.find_document(id)
        if document is None or type(document[0]) is not GeneratedId:
            return record
        stored = self.registry.read_record(id)
        if id.isdigit() and stored and stored.text != record.text:
            raise InputError(
                f"the id {id!r} was generated for a document that came without one, so your own "
                f"id {id!r} may equal it by coincidence; nothing was changed. Use other ids. To "
                f"replace that document, delete it first, or pass index.documents[{id!r}].id"
            )
        return record.with_id(GeneratedId(id))

    def _validate_vectors(self, records: list[Record]) -> int:
        """Raise what the commit would raise for the vectors of `records`. Return their size."""
        if not self.snapshot.settings.embeddings:
            return self._vector_dim
        from simindex.codecs.dense_vectors import describe_record
        from simindex.embeddings.embedders import VectorError, validate_and_normalize

        vectors, positions = [], []
        for position, record in enumerate(records):
            if record.vectors is not None:
                vectors += list(record.vectors)
                positions += [position] * len(record.vectors)
            elif self.snapshot.embedder is None:
                owner = describe_record(record.id, position)
                raise InputError(f"{owner} has no vector, and the index has no encoder")
        try:
            return int(validate_and_normalize(vectors, self._vector_dim or None).shape[1])
        except VectorError as error:
            position = positions[error.position]
            raise error.with_owner(describe_record(records[position].id, position)) from None


@interrupt_safe_contextmanager
def run_transaction(snapshot: Snapshot, resources: Resources) -> Iterator[Transaction]:
    """Commit when the block ends without an error.

    The caller holds the write lock, and `snapshot` is the latest commit.
    """
    transaction = Transaction(snapshot)
    try:
        yield transaction
    finally:
        changes = transaction.close()
    if changes:
        from simindex.indexing.commit import commit_changes

        commit_changes(snapshot, changes, resources)
