"""Encoding of a segment's metadata in the layout that `doc_values` reads."""

import marshal
from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from simindex.codecs.doc_values import ALIGNMENT, DATA_DATASET, DIRECTORY_DATASET, select_type_code
from simindex.codecs.value_encoding import (
    MAX_ENTRY_LENGTH,
    STRING_TAG,
    encode_entry,
    get_items,
    sort_entries,
)
from simindex.runtime.arrays import Array, encode_utf8
from simindex.storage.spill import SpillArray, SpillStore

_MAX_PENDING_VALUES = 1 << 17  # at up to 200 bytes each
# A layer that under 1/8 of the documents fill is smaller as pairs, and as fast.
_SPARSITY_THRESHOLD = 8

# For each list index j: the documents that have a j-th value, and the entries of those values.
type _Batch = list[tuple[list[int], list[str]]]


class DocValuesWriter:
    """Buffers metadata in `spill_store`, then encodes one field at a time.

    It uses lists rather than numpy, whose fixed costs would dominate a commit of one document.
    """

    def __init__(self, spill_store: SpillStore) -> None:
        self._spill_store = spill_store
        self._pending: dict[str, _Batch] = {}
        self._pending_count = 0
        self._spilled_bytes: SpillArray | None = None
        self._spilled_slices: dict[str, list[slice]] = {}

    def add(self, document_id: int, metadata: Mapping[str, Any]) -> None:
        """Add the JSON-compatible `metadata` of a document. `document_id` must ascend."""
        for field, value in metadata.items():
            if (batch := self._pending.get(field)) is None:
                batch = self._pending[field] = [([], [])]
            if type(value) is str and len(value) <= MAX_ENTRY_LENGTH:
                document_ids, entries = batch[0]
                document_ids.append(document_id)
                entries.append(STRING_TAG + value)
                continue
            for index, item in enumerate(get_items(value)):
                if index == len(batch):
                    batch.append(([], []))
                document_ids, entries = batch[index]
                document_ids.append(document_id)
                entries.append(encode_entry(item))
                self._pending_count += index > 0
        self._pending_count += len(metadata)
        if self._pending_count >= _MAX_PENDING_VALUES:
            self._spill_pending()

    def _spill_pending(self) -> None:
        if self._spilled_bytes is None:
            self._spilled_bytes = self._spill_store.create_array(np.uint8)
        for field, batch in self._pending.items():
            start = len(self._spilled_bytes)
            self._spilled_bytes.append(np.frombuffer(marshal.dumps(batch), np.uint8))
            self._spilled_slices.setdefault(field, []).append(
                slice(start, len(self._spilled_bytes))
            )
        self._pending, self._pending_count = {}, 0

    def _iter_batches(self, field: str) -> Iterator[_Batch]:
        if self._spilled_bytes is not None:
            for byte_range in self._spilled_slices.get(field, ()):
                yield marshal.loads(self._spilled_bytes[byte_range].data)
        yield self._pending.pop(field, [])

    def finish(self, document_count: int) -> tuple[dict[str, Array | SpillArray], list[str]]:
        """Return the datasets and field names for `DocValuesReader`; both empty for no metadata."""
        field_names = list(self._spilled_slices | self._pending)
        if not field_names:
            return {}, []
        # If the input did not fit the buffer, the output is spilled too.
        has_spilled = self._spilled_bytes is not None
        spilled_output = self._spill_store.create_array(np.uint8) if has_spilled else None
        directory, buffer = [], bytearray()
        for field in field_names:
            counts, parts = _encode_column(self._iter_batches(field), document_count)
            directory.append((len(spilled_output or ()) + len(buffer), *counts))
            for part in parts:
                buffer += part
                buffer += bytes(-len(buffer) % ALIGNMENT)
            if spilled_output is not None:
                spilled_output.append(np.frombuffer(buffer, np.uint8))
                buffer = bytearray()
        data = np.frombuffer(buffer, np.uint8) if spilled_output is None else spilled_output
        return {DIRECTORY_DATASET: np.array(directory, np.int64), DATA_DATASET: data}, field_names


def _encode_column(batches: Iterable[_Batch], document_count: int) -> tuple[list[int], list[Any]]:
    """Return a column's directory row without its byte offset, and its arrays as buffers."""
    entries, raw_layers = _intern_entries(batches)
    order, value_types, group_ends = sort_entries(entries)
    ordinal_type = select_type_code(len(order))
    ordinals = [0] * len(order)
    for ordinal, entry_id in enumerate(order):
        ordinals[entry_id] = ordinal
    layers, pair_document_ids, pair_ordinals = array(ordinal_type), array("I"), array(ordinal_type)
    for document_ids, entry_ids in raw_layers:
        if len(document_ids) == document_count:
            layers.extend(map(ordinals.__getitem__, entry_ids))
        elif len(document_ids) * _SPARSITY_THRESHOLD >= document_count:
            layer = array(ordinal_type, [len(order)]) * document_count
            for document_id, entry_id in zip(document_ids, entry_ids, strict=True):
                layer[document_id] = ordinals[entry_id]
            layers += layer
        else:
            pair_document_ids += document_ids
            pair_ordinals.extend(map(ordinals.__getitem__, entry_ids))
    encoded_entries = [encode_utf8(entries[entry_id]) for entry_id in order]
    entry_bytes = b"".join(encoded_entries)
    offset_type = select_type_code(len(entry_bytes))
    offsets = array(offset_type, accumulate(map(len, encoded_entries), initial=0))
    counts = [*group_ends, len(entry_bytes), len(layers) // document_count, len(pair_ordinals)]
    return counts, [value_types, offsets, entry_bytes, layers, pair_document_ids, pair_ordinals]


def _intern_entries(
    batches: Iterable[_Batch],
) -> tuple[list[str], list[tuple[array[int], array[int]]]]:
    """Return the distinct entries, and per list index the document ids and entry ids."""
    entry_ids: dict[str, int] = {}
    raw_layers: list[tuple[array[int], array[int]]] = []
    for batch in batches:
        for index, (document_ids, entries) in enumerate(batch):
            if index == len(raw_layers):
                raw_layers.append((array("I"), array("I")))
            raw_layers[index][0].extend(document_ids)
            raw_layers[index][1].extend(
                [entry_ids.setdefault(entry, len(entry_ids)) for entry in entries]
            )
    return list(entry_ids), raw_layers
