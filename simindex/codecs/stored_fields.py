"""Stored fields: each document's original text, metadata, type, origin and source lines.

A *document type* is the pair of a document's split and whether its id was generated. A segment has
few distinct types and origins, so each document stores their ordinals.
"""

import codecs
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from simindex.analysis.batches import MAX_PIECE_LENGTH, TextBatch
from simindex.codecs.ids import GeneratedId, IdGenerator, IdWriter
from simindex.codecs.origins import OriginReader, build_origin_arrays
from simindex.line_maps import EncodedLines
from simindex.results import Origin, Split, validate_split
from simindex.runtime.arrays import Array, StringArray, decode_utf8, encode_utf8
from simindex.runtime.properties import lazy_property
from simindex.sources.documents import serialize_metadata
from simindex.sources.records import Record
from simindex.storage.checksums import CheckedArrays, Datasets
from simindex.storage.compression import CompressedBytes, compress_bytes
from simindex.storage.spill import ArraySource, NarrowedArray, RaggedArrayWriter, SpillStore

_TEXT_GROUP, _METADATA_GROUP = "documents/text", "documents/metadata"
_TEXT_OFFSETS_DATASET = f"{_TEXT_GROUP}/offsets"
_METADATA_OFFSETS_DATASET = f"{_METADATA_GROUP}/offsets"
_TYPES_DATASET, _ORIGINS_DATASET = "documents/kinds", "documents/origins"
_ANCHORS_GROUP = "documents/line_anchors"
_ANCHOR_OFFSETS_DATASET = f"{_ANCHORS_GROUP}/offsets"
_MAX_PENDING_DOCUMENTS = 1 << 14
# Twice as fast as `json.loads` for a short record.
_decode_json = json.JSONDecoder().raw_decode


def parse_metadata(data: bytes | memoryview) -> dict[str, Any]:
    """Parse the stored JSON of one document's metadata."""
    metadata: dict[str, Any] = _decode_json(decode_utf8(data))[0]
    return metadata


def parse_metadata_batch(items: Iterable[bytes]) -> list[dict[str, Any]]:
    """Parse the non-empty `items` as one JSON array, which is faster than one at a time."""
    data = b",".join(filter(None, items))
    return _decode_json(decode_utf8(b"[%b]" % data))[0] if data else []


class StoredFieldsWriter:
    """Takes each record through `add`, and the texts separately through `add_text`."""

    def __init__(self, spill_store: SpillStore, id_generator: IdGenerator) -> None:
        self.document_count = self.text_bytes = 0
        self.ids = IdWriter(spill_store, id_generator)
        self.text = spill_store.create_array(np.uint8)
        self.document_types: defaultdict[tuple[Split, bool], int] = defaultdict(count().__next__)
        self.origins: defaultdict[Origin | None, int] = defaultdict(count(1).__next__, {None: 0})
        self._spill_store = spill_store
        self._text_offsets = spill_store.create_array(np.int64)
        self._metadata = RaggedArrayWriter(spill_store, np.uint8)
        self._type_ordinals = spill_store.create_array(np.uint32)
        self._origin_ordinals = spill_store.create_array(np.uint32)
        self._line_anchors = RaggedArrayWriter(spill_store, np.uint8)
        self._pending: list[tuple[str | None, bytes, int, int, EncodedLines]] = []

    def add(self, record: Record, split: Split) -> None:
        """Add all of `record` but its text. `split` is the one that its passages are cut by."""
        is_generated = record.id is None or type(record.id) is GeneratedId
        type_ordinal = self.document_types[split, is_generated]
        metadata = encode_utf8(serialize_metadata(record.metadata)) if record.metadata else b""
        origin_ordinal = self.origins[record.origin]
        self._pending.append((record.id, metadata, type_ordinal, origin_ordinal, record.lines))
        self.document_count += 1
        if len(self._pending) >= _MAX_PENDING_DOCUMENTS:
            self.flush()

    def add_text(self, batch: TextBatch) -> TextBatch:
        """Store the text of `batch`, and return `batch` for the next pipeline stage."""
        document_starts = batch.piece_offsets[:-1][batch.character_offsets == 0]
        self._text_offsets.append(document_starts + len(self.text))
        self.text.append(np.frombuffer(batch.text, np.uint8))
        self.text_bytes = len(self.text)
        return batch

    def flush(self) -> None:
        """Move the pending records to the spill store."""
        if self._pending:
            ids, metadata, type_ordinals, origin_ordinals, lines = zip(*self._pending, strict=True)
            self.ids.add(list(ids))
            self._metadata.append_strings(metadata)
            self._type_ordinals.append(np.array(type_ordinals))
            self._origin_ordinals.append(np.array(origin_ordinals))
            self._line_anchors.append_strings(lines)
            self._pending = []

    def build_datasets(self, threads: int, index_directory: Path) -> Datasets:
        """Return all datasets but the ids. Origins are stored relative to `index_directory`."""
        self._text_offsets.append(np.array([len(self.text)]))
        datasets: dict[str, ArraySource] = compress_bytes(
            _TEXT_GROUP, self.text, self._spill_store, threads
        )
        datasets[_TEXT_OFFSETS_DATASET] = NarrowedArray(self._text_offsets, len(self.text))
        if len(metadata := self._metadata.values):
            datasets |= compress_bytes(_METADATA_GROUP, metadata, self._spill_store, threads)
            datasets[_METADATA_OFFSETS_DATASET] = self._metadata.get_narrowed_offsets()
        if len(self.document_types) > 1:
            datasets[_TYPES_DATASET] = NarrowedArray(self._type_ordinals, len(self.document_types))
        if len(self.origins) > 1:
            datasets[_ORIGINS_DATASET] = NarrowedArray(self._origin_ordinals, len(self.origins))
            datasets |= build_origin_arrays(list(filter(None, self.origins)), index_directory)
        if len(self._line_anchors.values):
            datasets |= self._line_anchors.get_datasets(_ANCHORS_GROUP)
        return datasets


class StoredFieldsReader:
    """`document_types` is the manifest's list of `StoredFieldsWriter.document_types`."""

    def __init__(self, arrays: CheckedArrays, document_types: list[Any]) -> None:
        self._arrays = arrays
        self._document_types = [
            (validate_split(split), is_generated) for split, is_generated in document_types
        ]
        self.has_metadata = _METADATA_OFFSETS_DATASET in arrays
        self.has_origins = _ORIGINS_DATASET in arrays
        self._has_line_anchors = _ANCHOR_OFFSETS_DATASET in arrays

    @lazy_property
    def text(self) -> CompressedBytes:
        """The concatenated UTF-8 of all documents."""
        return CompressedBytes(self._arrays, _TEXT_GROUP)

    @lazy_property
    def text_offsets(self) -> memoryview:
        return self._arrays[_TEXT_OFFSETS_DATASET].data

    @lazy_property
    def stored_metadata(self) -> tuple[CompressedBytes, memoryview]:
        """The concatenated JSON of all documents, and its offsets. Requires `has_metadata`."""
        offsets = self._arrays[_METADATA_OFFSETS_DATASET].data
        return CompressedBytes(self._arrays, _METADATA_GROUP), offsets

    @lazy_property
    def origins(self) -> list[Origin | None]:
        """None, followed by the distinct origins."""
        return [None, *(self._origin_reader.read_all() if self.has_origins else ())]

    @lazy_property
    def _origin_reader(self) -> OriginReader:
        return OriginReader(self._arrays)

    @lazy_property
    def _line_anchors(self) -> StringArray:
        return StringArray(self._arrays, _ANCHORS_GROUP)

    @property
    def origin_ordinals(self) -> Array | None:
        """Each document's index in `origins`, or None if no document has an origin."""
        return self._arrays.get(_ORIGINS_DATASET)

    @property
    def generated_id_flags(self) -> Array:
        """Whether each document's id was generated; a single flag if it is the same for all."""
        flags = np.array([flag for _, flag in self._document_types] or [False], bool)
        return flags[self._arrays[_TYPES_DATASET]] if flags.any() != flags.all() else flags[:1]

    def read_text(self, document_id: int) -> str:
        """Return the full text of a document."""
        offsets = self.text_offsets
        return decode_utf8(self.text.read(offsets[document_id], offsets[document_id + 1]))

    def read_text_prefix(self, document_id: int, max_bytes: int) -> str:
        """Return the first `max_bytes` bytes of the text. A cut character becomes U+FFFD."""
        start, end = self.text_offsets[document_id : document_id + 2]
        return str(self.text.read(start, min(end, start + max_bytes)), "utf-8", "replace")

    def stream_text(self, document_id: int) -> str | Iterator[str]:
        """Return the text as a `Record` takes it: a string, or an iterator of blocks if long."""
        start, end = self.text_offsets[document_id : document_id + 2]
        if end - start <= MAX_PIECE_LENGTH:
            return self.read_text(document_id)
        blocks = (
            self.text.read(block_start, min(block_start + MAX_PIECE_LENGTH, end))
            for block_start in range(start, end, MAX_PIECE_LENGTH)
        )
        return codecs.iterdecode(map(bytes, blocks), "utf-8", "surrogatepass")

    def read_metadata(self, document_id: int) -> dict[str, Any]:
        """Return a new dict with the metadata of a document."""
        if not self.has_metadata:
            return {}
        data, offsets = self.stored_metadata
        start, end = offsets[document_id], offsets[document_id + 1]
        return parse_metadata(data.read(start, end)) if start < end else {}

    def get_document_type(self, document_id: int) -> tuple[Split, bool]:
        """Return a document's split, and whether its id was generated."""
        has_ordinals = len(self._document_types) > 1
        ordinal = self._arrays[_TYPES_DATASET][document_id] if has_ordinals else 0
        return self._document_types[ordinal]

    def get_origin(self, document_id: int) -> Origin | None:
        """Return the file that a document was read from, if any."""
        ordinal = int(self._arrays[_ORIGINS_DATASET][document_id]) if self.has_origins else 0
        return self._origin_reader.read_origin(ordinal - 1) if ordinal else None

    def read_lines(self, document_id: int) -> EncodedLines:
        """Return the source lines of a document, which are empty if unknown."""
        if self._has_line_anchors:
            start, end = self._line_anchors.offsets[document_id : document_id + 2]
            return self._line_anchors.bytes[start:end].tobytes()
        return b""
