"""Creates `Hit` objects from global passage ids. One kernel reads the strings of a whole batch."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from simindex.codecs.ids import GeneratedId
from simindex.codecs.labels import get_title
from simindex.codecs.segment_reader import SegmentReader
from simindex.codecs.stored_fields import parse_metadata_batch
from simindex.results import Hit, Hits, Matcher
from simindex.runtime.arrays import Array, StringArray, compute_offsets, decode_utf8
from simindex.runtime.kernels import gil_kernel, subkernel
from simindex.runtime.pinned import (
    BoolArray,
    Int64Array,
    PackedUInts,
    Pinned,
    UInt32Array,
    make_loader,
    read_packed_uint,
    view_packed_uints,
)
from simindex.search.hit_sources import StoredHitSource
from simindex.search.ranking import Ranking, create_ranking
from simindex.storage.compression import CompressedBytes
from simindex.storage.fsst import MAX_SYMBOL_LENGTH, FsstBuffers, decompress_range, prefetch_range

# The strings of a hit. The kernel terminates each with a byte that UTF-8 never contains.
_ID, _TEXT, _METADATA, _HEADING, _ANCHOR, _STRINGS_PER_HIT = range(6)
_SEPARATOR = b"\xff"
_SEPARATOR_BYTE = ord(_SEPARATOR)
# The rows of the kernel's integer output. A page of 0 means none.
_CHARACTER_OFFSET, _PAGE, _HAS_GENERATED_ID, _INTEGERS_PER_HIT = range(4)
# A range of the uncompressed bytes of the `_StringColumn` that is pinned at `address`.
_BYTE_RANGE = np.dtype([("address", np.int64), ("start", np.int64), ("end", np.int64)], align=True)


class _StringColumn(NamedTuple):
    data: FsstBuffers
    offsets: PackedUInts  # empty if the segment has no such strings


class _StoredData(NamedTuple):
    column_addresses: Int64Array  # of the `_StringColumn` for each string of a hit
    generated_id_flags: BoolArray
    document_offsets: PackedUInts  # These four are `PassageLayout.stored_arrays`.
    byte_offsets: PackedUInts
    byte_sizes: PackedUInts
    character_offsets: PackedUInts
    section_documents: UInt32Array
    section_starts: UInt32Array
    section_pages: UInt32Array


_load_column, _load_stored_data = make_loader(_StringColumn), make_loader(_StoredData)

# For each segment, its pinned `_StoredData` and then the columns that this refers to.
_pinned_segments: WeakKeyDictionary[SegmentReader, list[Pinned]] = WeakKeyDictionary()


def _wrap_plain_strings(strings: StringArray) -> _StringColumn:
    data = FsstBuffers.from_uncompressed(strings.bytes)
    return _StringColumn(data, view_packed_uints(strings.offsets))


def _wrap_compressed_strings(data: CompressedBytes, offsets: memoryview) -> _StringColumn:
    return _StringColumn(data.buffers, view_packed_uints(np.asarray(offsets)))


def _pin_segment(segment: SegmentReader) -> list[Pinned]:
    if pinned := _pinned_segments.get(segment):
        return pinned
    fields, sections = segment.stored_fields, segment.sections
    absent = _StringColumn._make([None, None])
    columns = (
        _wrap_plain_strings(segment.ids),
        _wrap_compressed_strings(fields.text, fields.text_offsets),
        _wrap_compressed_strings(*fields.stored_metadata) if fields.has_metadata else absent,
        _wrap_plain_strings(sections.headings) if sections else absent,
        _wrap_plain_strings(sections.anchors) if sections else absent,
    )
    pinned_columns = list(map(Pinned, columns))
    stored_data = _StoredData._make([
        np.array([column.address for column in pinned_columns], np.int64),
        fields.generated_id_flags,
        *map(view_packed_uints, segment.passage_layout.stored_arrays),
        *((sections.documents, sections.starts, sections.pages) if sections else [None] * 3),
    ])  # fmt: skip
    pinned = _pinned_segments[segment] = [Pinned(stored_data), *pinned_columns]
    return pinned


class HitReader:
    """Reads hits from `segments`, whose passages are numbered consecutively."""

    def __init__(self, segments: Sequence[SegmentReader]) -> None:
        self._pinned = list(map(_pin_segment, segments))  # keeps the addresses valid
        passage_bases = compute_offsets([segment.passage_count for segment in segments])[:-1]
        addresses = [pinned[0].address for pinned in self._pinned]
        self._segments = np.array([passage_bases, addresses], np.int64)
        self._source = StoredHitSource(segments)

    def read_hits(
        self, passage_ids: Array, scores: Array, highlighter: Matcher | None = None
    ) -> Hits:
        """Return the hits for `passage_ids`, in their order."""
        ranking = create_ranking(passage_ids.astype(np.int64), scores)
        return self.read_batch(ranking, [highlighter])[0]

    def read_batch(self, ranking: Ranking, highlighters: Sequence[Matcher | None]) -> list[Hits]:
        """Return the hits of each query of `ranking`. `highlighters` has an item per query."""
        results = [Hits() for _ in highlighters]
        integers = np.empty((_INTEGERS_PER_HIT, len(ranking.passage_ids)), np.int64)
        data = _read_stored_fields(self._segments, ranking.passage_ids, integers)
        strings = data.tobytes().split(_SEPARATOR)
        objects = iter(parse_metadata_batch(strings[_METADATA::_STRINGS_PER_HIT]))
        fields = iter(strings)
        for raw_id, raw_text, metadata, heading, anchor, start, page, is_auto, query, score in zip(
            fields, fields, fields, fields, fields, *integers.tolist(),
            ranking.query_indexes.tolist(), ranking.scores.tolist(), strict=False,
        ):  # fmt: skip
            # This loop is a third of a keyword search, so it inlines `decode_utf8`.
            id = raw_id.decode("utf-8", "surrogatepass")
            text = raw_text.decode("utf-8", "surrogatepass")
            hit = Hit(
                GeneratedId(id) if is_auto else id, text, (start, start + len(text)), score,
                next(objects) if metadata else {}, None, None, None, None, page or None,
                highlighters[query], self._source,
            )  # fmt: skip
            if metadata:
                hit.title = get_title(hit.metadata)
            if heading or anchor:
                hit.section, hit.anchor = decode_utf8(heading) or None, decode_utf8(anchor) or None
            results[query].append(hit)
        return results


@subkernel
def find_segment_index(passage_bases: Array, global_id: int) -> int:
    index = 0
    while index + 1 < len(passage_bases) and passage_bases[index + 1] <= global_id:
        index += 1
    return index


@subkernel
def _find_document(document_offsets: PackedUInts, passage_id: int) -> int:
    if not len(document_offsets):
        return passage_id
    low, high = 0, len(document_offsets) - 1
    while low + 1 < high:
        middle = (low + high) >> 1
        if read_packed_uint(document_offsets, middle) <= passage_id:
            low = middle
        else:
            high = middle
    return low


@subkernel
def _find_section(documents: Array, starts: Array, document_id: int, character_offset: int) -> int:
    """Return a document's last section that starts at or before `character_offset`, or -1."""
    low, high, target = 0, len(documents), document_id << 32 | character_offset
    while low < high:
        middle = (low + high) >> 1
        if np.int64(documents[middle]) << 32 | np.int64(starts[middle]) <= target:
            low = middle + 1
        else:
            high = middle
    return low - 1 if low and documents[low - 1] == document_id else -1


@gil_kernel
def _read_stored_fields(segments: Array, global_ids: Array, integers: Array) -> Array:
    """Return the terminated strings of all hits, and fill a column of `integers` for each.

    `segments` has two rows: the passage bases, and the addresses of the pinned `_StoredData`.
    """
    ranges, total_size = np.empty(_STRINGS_PER_HIT * len(global_ids), _BYTE_RANGE), 0
    for hit in range(len(global_ids)):
        segment_index = find_segment_index(segments[0], global_ids[hit])
        stored = _load_stored_data(segments[1, segment_index])
        passage_id = global_ids[hit] - segments[0, segment_index]
        byte_offset = byte_size = character_offset = 0  # A size of 0 means the whole document.
        if len(stored.byte_offsets):
            byte_offset = read_packed_uint(stored.byte_offsets, passage_id)
            byte_size = read_packed_uint(stored.byte_sizes, passage_id)
            character_offset = read_packed_uint(stored.character_offsets, passage_id)
        document_id = _find_document(stored.document_offsets, passage_id)
        section_id = _find_section(
            stored.section_documents, stored.section_starts, document_id, character_offset
        )
        for string_type in range(_STRINGS_PER_HIT):
            address, start, end = stored.column_addresses[string_type], 0, 0
            offsets = _load_column(address).offsets
            row_id = document_id if string_type < _HEADING else section_id
            if string_type == _TEXT and byte_size:
                start, end = byte_offset, byte_offset + byte_size
            elif row_id >= 0 and len(offsets):
                start = read_packed_uint(offsets, row_id)
                end = read_packed_uint(offsets, row_id + 1)
            byte_range = ranges[_STRINGS_PER_HIT * hit + string_type]
            byte_range.address, byte_range.start, byte_range.end = address, start, end
            total_size += end - start + 1
        flags = stored.generated_id_flags
        integers[_CHARACTER_OFFSET, hit] = character_offset
        integers[_PAGE, hit] = stored.section_pages[section_id] if section_id >= 0 else 0
        integers[_HAS_GENERATED_ID, hit] = flags[document_id if len(flags) > 1 else 0]
    for index in range(len(ranges)):
        byte_range = ranges[index]
        if byte_range.start < byte_range.end:
            prefetch_range(_load_column(byte_range.address).data, byte_range.start)
    output, write_offset = np.empty(total_size + MAX_SYMBOL_LENGTH, np.uint8), 0
    for index in range(len(ranges)):
        byte_range = ranges[index]
        write_offset = decompress_range(
            _load_column(byte_range.address).data, byte_range.start, byte_range.end, output,
            write_offset,
        )  # fmt: skip
        output[write_offset] = _SEPARATOR_BYTE
        write_offset += 1
    return output[:total_size]
