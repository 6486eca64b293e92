"""Filtering of documents in the middle of a transaction, for `Writer.delete(where=...)`."""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np

from simindex.codecs.doc_values import DocValuesReader
from simindex.codecs.doc_values_writer import DocValuesWriter
from simindex.codecs.field_names import FieldNames
from simindex.indexing.snapshot import Snapshot
from simindex.results import Origin
from simindex.runtime.arrays import Array, StringTable, build_table_arrays
from simindex.runtime.properties import lazy_property
from simindex.search.query.filters import evaluate_filter, parse_deletion_filter
from simindex.sources.records import Record
from simindex.storage.spill import SpillStore


class PendingDocuments:
    """Uncommitted records, with the part of a segment's interface that filters use."""

    def __init__(self, records_by_id: Mapping[str, Record]) -> None:
        self.external_ids = list(records_by_id)
        self._records = list(records_by_id.values())
        self.document_count = len(self._records)
        self.live_docs = np.ones(self.document_count, bool)
        self.ids = StringTable(build_table_arrays("", self.external_ids), "")
        writer = DocValuesWriter(SpillStore(None))
        for doc_id, record in enumerate(self._records):
            writer.add(doc_id, record.metadata)
        datasets, self.fields = writer.finish(self.document_count)
        arrays = {name: dataset[:] for name, dataset in datasets.items()}
        self.doc_values = DocValuesReader(arrays, self.fields, self.document_count)

    def get_external_id(self, doc_id: int) -> str:
        return self.external_ids[doc_id]

    def read_metadata(self, doc_id: int) -> dict[str, Any]:
        return self._records[doc_id].metadata

    def read_origins(self) -> tuple[list[Origin | None], Array | None]:
        return self._origins

    @lazy_property
    def _origins(self) -> tuple[list[Origin | None], Array]:
        ordinals: dict[Origin | None, int] = {None: 0}
        values = [ordinals.setdefault(record.origin, len(ordinals)) for record in self._records]
        return list(ordinals), np.array(values, np.uint32)


class TransactionView:
    """A snapshot with `pending_records` applied, which is updated incrementally.

    The pending records are kept in batches that more than halve in size from each to the next, so
    each record is encoded O(log n) times however filters and upserts alternate.
    """

    def __init__(self, snapshot: Snapshot, pending_records: Mapping[str, Record | None]) -> None:
        self._snapshot = snapshot
        self._pending_records = pending_records
        self._stale_ids = list(pending_records)
        self._batches: list[PendingDocuments] = []
        self._locations: dict[str, tuple[PendingDocuments, int]] = {}
        self._field_names = dict.fromkeys(snapshot.fields)
        self._live_docs = np.ones(snapshot.document_bases[-1], bool)
        self._segment_masks = np.split(self._live_docs, snapshot.document_bases[1:-1])
        for mask, deleted_docs in zip(self._segment_masks, snapshot.deleted_docs, strict=True):
            mask[deleted_docs] = False

    def invalidate(self, ids: Iterable[str]) -> None:
        """Note that the documents with `ids` were added, replaced or deleted."""
        self._stale_ids += ids

    def find_matching_ids(self, where: object) -> list[str]:
        self._apply_changes()
        stored_fields = self._snapshot.fields
        field_names = FieldNames(
            self._field_names, stored_fields.compute_hashes(), "" in stored_fields
        )
        parts: list[tuple[Any, Array]] = [
            (segment, mask)
            for segment, mask in zip(self._snapshot.segments, self._segment_masks, strict=True)
            if segment.document_count
        ]
        parts += [(batch, batch.live_docs) for batch in self._batches]
        segments = [segment for segment, _ in parts]
        filter = parse_deletion_filter(where, field_names)
        masks = evaluate_filter(filter, segments, [mask for _, mask in parts])
        return [
            segment.get_external_id(doc_id)
            for segment, mask in zip(segments, masks, strict=True)
            for doc_id in np.flatnonzero(mask).tolist()
        ]

    def _apply_changes(self) -> None:
        new_records = {}
        for id in dict.fromkeys(self._stale_ids):
            if pending_location := self._locations.pop(id, None):
                batch, doc_id = pending_location
                batch.live_docs[doc_id] = False
            elif stored_location := self._snapshot.documents.find_location(id):
                self._live_docs[stored_location[2]] = False
            if record := self._pending_records[id]:
                new_records[id] = record
        self._stale_ids.clear()
        if not new_records:
            return
        while self._batches and self._batches[-1].document_count <= 2 * len(new_records):
            batch = self._batches.pop()
            live_ids = compress(batch.external_ids, batch.live_docs)
            live_records = {id: record for id in live_ids if (record := self._pending_records[id])}
            new_records = live_records | new_records
        self._batches.append(batch := PendingDocuments(new_records))
        self._field_names.update(dict.fromkeys(batch.fields))
        self._locations.update((id, (batch, doc_id)) for doc_id, id in enumerate(new_records))
