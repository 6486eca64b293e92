"""The parts of a hit that are read on demand: its source file, its line and its context."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Self

from simindex.analysis.batches import iter_batches
from simindex.analysis.passages import split_batch
from simindex.codecs.origins import get_display_paths
from simindex.codecs.segment_reader import SegmentReader
from simindex.codecs.text_ranges import TextRangeReader
from simindex.line_maps import Anchors
from simindex.results import Span
from simindex.runtime.properties import lazy_property
from simindex.snippets import extend_span

_MAX_CACHED_DOCUMENTS = 256


class _StoredDocument:
    """One document of a segment. Each part is loaded on first use."""

    def __init__(self, segment: SegmentReader, doc_id: int) -> None:
        self._segment, self._doc_id = segment, doc_id
        self._fields = segment.stored_fields

    @lazy_property
    def paths(self) -> tuple[str, str] | None:
        return get_display_paths(self._fields.get_origin(self._doc_id))

    @lazy_property
    def _text(self) -> TextRangeReader:
        start, end = self._fields.text_offsets[self._doc_id : self._doc_id + 2]
        return TextRangeReader(self._fields.text, start, end)

    @lazy_property
    def _lines(self) -> Anchors | None:
        encoded = self._fields.read_lines(self._doc_id)
        return Anchors.decode(encoded) if encoded else None

    def find_line(self, offset: int) -> int | None:
        if self._lines is None:
            return None
        return self._lines.find_line(offset, self._text.count_line_breaks)

    def read_context(self, span: Span, size: int) -> tuple[int, str]:
        # One character more than can fit, so that a sentence that is cut off is never selected.
        slack = max(0, size - (span[1] - span[0])) + 1
        section_start, section_end = self._find_section_body(span)
        start = max(section_start, span[0] - slack)
        text = self._text.read_range(start, min(section_end, span[1] + slack))
        boundaries = self._find_sentence_starts(start, text)
        first, end = extend_span(text, (span[0] - start, span[1] - start), boundaries, size)
        return start + first, text[first:end]

    def _find_section_body(self, span: Span) -> tuple[int, float]:
        """Return the range of the sections that `span` touches, without the first one's heading."""
        start, end, heading = 0, float("inf"), ""
        if sections := self._segment.sections:
            low = bisect_left(sections.documents.data, self._doc_id)
            high = bisect_right(sections.documents.data, self._doc_id, low)
            starts = sections.starts.data
            if (index := bisect_right(starts, span[0], low, high) - 1) >= low:
                start, heading = starts[index], sections.headings.get_string(index)
            if (index := bisect_left(starts, span[1], low, high)) < high:
                end = starts[index]
        body_start = start + len(heading) + 1
        if heading and body_start <= span[0]:
            has_heading = self._text.read_range(start, body_start) == f"{heading}\n"
            return body_start if has_heading else start, end
        return start, end

    def _find_sentence_starts(self, start: int, text: str) -> list[int]:
        """Return offsets in `text`, which is the part of the document from `start` on."""
        if self._fields.get_document_type(self._doc_id)[0] != "sentence":
            batches = map(split_batch, iter_batches([(text, "sentence", ())], len(text)))
            return [offset for batch in batches for offset in batch.locations[:, 2].tolist()]
        layout = self._segment.passage_layout
        offsets = layout.character_offsets.data
        low, high = layout.offsets.data[self._doc_id : self._doc_id + 2]
        low = bisect_left(offsets, start, low, high)
        high = bisect_left(offsets, start + len(text), low, high)
        return [offset - start for offset in offsets[low:high]]


def _find_document(segments: Sequence[SegmentReader], id: str) -> _StoredDocument:
    """Only the newest version of a document can be live."""
    for segment in reversed(segments):
        if (doc_id := segment.ids.find(id)) >= 0:
            return _StoredDocument(segment, doc_id)
    raise AssertionError(f"the id {id!r} of a hit is not in its snapshot")


class StoredHitSource:
    """The `HitSource` that all hits of a snapshot share, so that creating a hit reads nothing."""

    def __init__(self, segments: Sequence[SegmentReader]) -> None:
        self._get_document = lru_cache(_MAX_CACHED_DOCUMENTS)(partial(_find_document, segments))
        self._has_files = any(segment.stored_fields.has_origins for segment in segments)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It is immutable, and `dataclasses.asdict` copies each field of a hit.

    def get_paths(self, id: str) -> tuple[str, str] | None:
        return self._get_document(id).paths if self._has_files else None

    def find_line(self, id: str, offset: int) -> int | None:
        return self._get_document(id).find_line(offset) if self._has_files else None

    def read_context(self, id: str, span: Span, size: int) -> tuple[int, str]:
        return self._get_document(id).read_context(span, size)
