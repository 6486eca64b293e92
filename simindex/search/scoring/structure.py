"""The role of each passage in its section, derived from a segment's stored data on first use.

A *bare heading* is a passage that only repeats its section's heading or its document's title. A
*stub* is a passage of a few words, such as a table cell, in a section that also has longer ones.
A section's *lead* is its first passage that is neither.
"""

from typing import NamedTuple

import numpy as np

from simindex.codecs.forward_index import ForwardIndex, decode_word_id
from simindex.codecs.labels import HEADING
from simindex.codecs.outline import Outline
from simindex.codecs.segment_reader import SegmentReader
from simindex.runtime.arrays import Array, compute_offsets, make_readonly
from simindex.runtime.kernels import kernel, subkernel
from simindex.runtime.pinned import (
    Int32Array,
    Int64Array,
    PackedUInts,
    Pinned,
    UInt8Array,
    make_loader,
    read_packed_uint,
    view_packed_uints,
)
from simindex.settings import TITLE_FIELD

TEXT, STUB, BARE_HEADING = range(3)
MAX_STUB_LENGTH = 6
# Passages this many tokens apart do not influence each other. The weight is half at 88 tokens.
WINDOW_RADIUS = 300
# The distance that a paragraph break adds, in tokens. A section break adds `WINDOW_RADIUS`.
_PARAGRAPH_DISTANCE = 70
# Sentences of a paragraph are one byte apart, and paragraphs at least this many.
_MIN_PARAGRAPH_GAP = 2


class TokenRows(NamedTuple):
    """A `ForwardIndex` whose offsets have one kernel type for all integer widths."""

    data: UInt8Array
    offsets: PackedUInts

    @classmethod
    def from_forward_index(cls, forward_index: ForwardIndex) -> TokenRows:
        return cls(forward_index.data, view_packed_uints(forward_index.offsets))


class Structure(NamedTuple):
    """The arrays of a segment that relate a passage to its neighbors."""

    positions: Int64Array  # of each passage's center, in tokens, including the breaks before it
    roles: UInt8Array  # of each passage: `TEXT`, `STUB` or `BARE_HEADING`
    section_leads: Int32Array  # -1 for a section that has only its heading


class _HeadingInput(NamedTuple):
    passages: TokenRows
    labels: TokenRows
    outline: Outline
    section_labels: Int64Array


_load_heading_input = make_loader(_HeadingInput)


def find_paragraph_breaks(segment: SegmentReader) -> Array:
    """Return for each passage but the first whether a blank line can precede it."""
    _, starts, sizes, _ = segment.passage_layout.stored_arrays
    if not len(starts):
        return np.ones(segment.passage_count - 1, bool)
    return np.asarray(np.diff(starts.astype(np.int64)) - sizes[:-1] >= _MIN_PARAGRAPH_GAP)


def build_structure(segment: SegmentReader) -> Structure:
    """Derive the structure of a non-empty segment."""
    outline, lengths = segment.outline, segment.postings.lengths.astype(np.int32)
    section_starts = outline.section_offsets[:-1]
    gaps = np.append(0, find_paragraph_breaks(segment) * _PARAGRAPH_DISTANCE)
    gaps[section_starts] = WINDOW_RADIUS
    positions = compute_offsets(lengths + gaps)[1:] - lengths // 2
    roles = np.full(len(lengths), TEXT, np.uint8)
    if len(section_starts) == segment.document_count == len(lengths):
        return Structure(
            make_readonly(positions), make_readonly(roles), make_readonly(section_starts)
        )

    if segment.manifest.label_count:
        pinned = Pinned(_collect_heading_input(segment))
        _mark_bare_headings(pinned.address, lengths, roles)
    is_long = (roles == TEXT) & (lengths > MAX_STUB_LENGTH)
    has_long = np.logical_or.reduceat(is_long, section_starts)[outline.passage_sections]
    roles[(roles == TEXT) & ~is_long & has_long] = STUB
    passage_ids = np.where(roles == TEXT, np.arange(len(lengths)), len(lengths))
    leads = np.minimum.reduceat(passage_ids, section_starts).astype(np.int32)
    leads[leads == len(lengths)] = -1
    return Structure(make_readonly(positions), make_readonly(roles), make_readonly(leads))


def _collect_heading_input(segment: SegmentReader) -> _HeadingInput:
    """A document's title is the heading of its first section, unless that has its own."""
    outline = segment.outline
    section_labels = np.full(len(outline.section_lengths), -1, np.int64)
    if len(titles := segment.get_section_labels(TITLE_FIELD)):
        first_sections = outline.document_offsets[:-1]
        section_labels[first_sections] = titles[first_sections]
    if len(headings := segment.get_section_labels(HEADING)):
        section_labels = np.where(headings >= 0, headings, section_labels)
    forward_indexes = segment.forward_index, segment.label_forward_index
    passages, labels = map(TokenRows.from_forward_index, forward_indexes)
    return _HeadingInput(passages, labels, outline, section_labels)


@kernel
def _mark_bare_headings(address: int, lengths: Array, roles: Array) -> None:
    """Set `BARE_HEADING` for a section's first passages if they have exactly its heading's tokens.

    A heading that ends its document is not marked, as no text can replace it.
    """
    passages, labels, outline, section_labels = _load_heading_input(address)
    for section_id in range(len(section_labels)):
        label_id, start = section_labels[section_id], np.int64(outline.section_offsets[section_id])
        if label_id < 0:
            continue
        label_offset = read_packed_uint(labels.offsets, label_id)
        label_end = read_packed_uint(labels.offsets, label_id + 1)
        end, is_equal, is_complete = start, True, False
        while is_equal and not is_complete and end < outline.section_offsets[section_id + 1]:
            byte_offset = read_packed_uint(passages.offsets, end)  # type: ignore[arg-type]
            for _ in range(lengths[end]):
                is_equal = label_offset < label_end
                if is_equal:
                    expected_id, label_offset = decode_word_id(labels.data, label_offset)
                    word_id, byte_offset = decode_word_id(passages.data, byte_offset)
                    is_equal = word_id == expected_id
                if not is_equal:
                    break
            # A zero byte precedes a row's extra words.
            is_complete, end = label_offset == label_end or not labels.data[label_offset], end + 1
        last_section = outline.document_offsets[outline.section_documents[section_id] + 1]
        if is_equal and is_complete and end < outline.section_offsets[last_section]:
            for passage_id in range(start, end):
                roles[passage_id] = BARE_HEADING


@subkernel
def compute_window_weight(distance: int) -> float:
    """Return the influence of a passage at `distance` tokens: from 1 down to 0 at the radius."""
    closeness = max(0.0, 1 - abs(distance) * (1 / WINDOW_RADIUS))
    return closeness * closeness
