"""The net effect of a transaction as plain data: the input of a commit or a merge."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from simindex.codecs.ids import IdGenerator
from simindex.indexing.snapshot import Snapshot
from simindex.sources.records import Record
from simindex.spelling.rules import SpellingRules
from simindex.storage.manifest import StoredOptions


@dataclass
class PendingChanges:
    """The changes to apply to a snapshot.

    `records` maps an id to its new record, or to None for a deletion. A record that arrived without
    an id is stored unmodified under its generated id: copying each record would add garbage
    collection work to a large transaction.
    """

    numbering: IdGenerator
    records: dict[str, Record | None] = field(default_factory=dict)
    rules: SpellingRules = field(default_factory=SpellingRules)
    read_options: StoredOptions | None = None  # None keeps the stored options

    @classmethod
    def create_empty(cls, snapshot: Snapshot) -> PendingChanges:
        return cls(IdGenerator(*snapshot.commit_manifest.numbering))

    def iterate_added_records(self) -> Iterator[Record]:
        return (
            record if record.id else record.with_id(id)
            for id, record in self.records.items()
            if record
        )

    def iterate_live_records(self, snapshot: Snapshot, first_segment: int = 0) -> Iterator[Record]:
        """Yield the unchanged documents from `first_segment` on, then the added ones."""
        if snapshot.settings.words_only:
            return iter(())
        unchanged_records = (
            segment.read_record(doc_id)
            for segment, live_docs, _ in snapshot.documents.iter_segments(first_segment)
            for doc_id in live_docs.tolist()
            if not self.records or segment.ids.get_string(doc_id) not in self.records
        )
        return chain(unchanged_records, self.iterate_added_records())

    def find_removed_documents(self, snapshot: Snapshot) -> list[int]:
        """Return the global doc ids of the stored documents that are deleted or replaced."""
        # A newly generated id cannot belong to a stored document.
        ids = (id for id, record in self.records.items() if record is None or record.id)
        locations = (snapshot.documents.find_location(id) for id in ids)
        return [location[2] for location in locations if location]
