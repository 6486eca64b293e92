"""The sections of a segment's documents: the start offset, heading, anchor and page of each."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from simindex.codecs.passages import PassageLayout
from simindex.results import Section
from simindex.runtime.arrays import Array, Arrays, StringArray, encode_utf8
from simindex.storage.checksums import Datasets
from simindex.storage.spill import RaggedArrayWriter, SpillStore

# One row per section: the document id, the character offset, and the page or 0.
_LOCATIONS_DATASET = "sections/places"
_HEADINGS_GROUP, _ANCHORS_GROUP = "sections/headings", "sections/anchors"
_MAX_PENDING_SECTIONS = 1 << 12


class SectionWriter:
    """Collects sections in document order. Its length is the id of the next section."""

    def __init__(self, spill_store: SpillStore) -> None:
        self._locations = spill_store.create_array(np.uint32, 3)
        self._headings = RaggedArrayWriter(spill_store, np.uint8)
        self._anchors = RaggedArrayWriter(spill_store, np.uint8)
        self._pending: list[tuple[int, Section]] = []

    def __len__(self) -> int:
        return len(self._locations) + len(self._pending)

    def add(self, document_id: int, sections: Sequence[Section]) -> None:
        """Add the `sections` of a document."""
        self._pending += [(document_id, section) for section in sections]
        if len(self._pending) >= _MAX_PENDING_SECTIONS:
            self._flush_pending()

    def _flush_pending(self) -> None:
        pending, self._pending = self._pending, []
        rows = [(document_id, section.start, section.page or 0) for document_id, section in pending]
        self._locations.append(np.array(rows))
        sections = [section for _, section in pending]
        self._headings.append_strings([encode_utf8(section.heading or "") for section in sections])
        self._anchors.append_strings([encode_utf8(section.anchor or "") for section in sections])

    def finish(self) -> Datasets:
        """Return the datasets that `Sections` reads."""
        self._flush_pending()
        return {
            _LOCATIONS_DATASET: self._locations,
            **self._headings.get_datasets(_HEADINGS_GROUP),
            **self._anchors.get_datasets(_ANCHORS_GROUP),
        }


class Sections:
    """Parallel arrays with one item per section, ordered by document and offset."""

    def __init__(self, arrays: Arrays) -> None:
        columns = arrays[_LOCATIONS_DATASET].T
        self.documents, self.starts, self.pages = (column.copy() for column in columns)
        self.headings = StringArray(arrays, _HEADINGS_GROUP)
        self.anchors = StringArray(arrays, _ANCHORS_GROUP)

    @classmethod
    def load(cls, arrays: Arrays) -> Sections | None:
        """Load the sections of a segment, or return None if it has none."""
        return cls(arrays) if _LOCATIONS_DATASET in arrays else None

    def _read_section(self, section_id: int) -> Section:
        start, page = self.starts.data[section_id], self.pages.data[section_id]
        heading, anchor = self.headings.get_string(section_id), self.anchors.get_string(section_id)
        return Section(start, heading or None, anchor or None, page or None)

    def get_document_sections(self, document_id: int) -> tuple[Section, ...]:
        """Return the sections of one document."""
        start = bisect_left(self.documents.data, document_id)
        end = bisect_right(self.documents.data, document_id, start)
        return tuple(map(self._read_section, range(start, end)))

    def find_first_passages(self, layout: PassageLayout) -> Array:
        """Return each section's first passage id, or its document's last if none follows."""
        passage_keys = layout.document_ids.astype(np.int64) << 32 | layout.character_offsets
        passage_ids = passage_keys.searchsorted(self.documents.astype(np.int64) << 32 | self.starts)
        return np.asarray(np.minimum(passage_ids, layout.offsets[1:][self.documents] - 1))
