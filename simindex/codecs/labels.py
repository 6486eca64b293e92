"""Labels: titles, searched fields, file names and headings.

A label applies to all passages in its scope. A document's title and searched fields are also its
*caption*, which is embedded and learned from together with its text.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from simindex.codecs.value_encoding import format_value, get_items
from simindex.results import Origin, Section
from simindex.runtime.arrays import Array, Arrays, encode_utf8, make_readonly, narrow_dtype
from simindex.runtime.properties import lazy_property
from simindex.settings import TITLE_FIELD
from simindex.storage.checksums import Datasets
from simindex.storage.spill import RaggedArrayWriter, SpillStore

# The field name of headings, which cannot collide with a searched metadata key.
HEADING = ""
# The field name of file names. It is reserved, like "$path" in filters.
FILE_NAME = "$file"
_COMPRESSION_SUFFIXES = ".gz", ".bz2", ".xz", ".zst"
_DATASETS = "labels/documents", "labels/fields", "labels/sections"


def get_title(metadata: Mapping[str, Any]) -> str | None:
    """Return the text of the title field in `metadata`, or None if it is missing or empty."""
    for key in (TITLE_FIELD, "Title", "TITLE"):
        if key in metadata:
            return format_field_text(metadata[key]) or None
    return None


def format_field_text(value: Any) -> str:
    """Return the searchable text of a metadata `value`, with one line per item of a list."""
    return value if type(value) is str else "\n".join(map(format_value, get_items(value)))


def format_file_name(origin: Origin) -> str:
    """Return the searchable text of a source file's name: its words, without the suffix."""
    path = PurePath(origin.link or origin.path)
    if path.suffix in _COMPRESSION_SUFFIXES:
        path = PurePath(path.stem)
    return path.stem.replace("_", " ")


def find_caption_labels(label_fields: Array, field_names: Sequence[str]) -> Array:
    """Return the ids of the labels that are part of a caption, given each label's field index."""
    is_caption = np.array([name not in (HEADING, FILE_NAME) for name in field_names], bool)
    return np.flatnonzero(is_caption[label_fields])


class LabelWriter:
    """Collects labels. The keys of `field_weights` are the metadata fields that are searched.

    With `keeps_captions`, `read_captions` works.
    """

    def __init__(
        self, spill_store: SpillStore, field_weights: Mapping[str, float], keeps_captions: bool
    ) -> None:
        self.fields: defaultdict[str, int] = defaultdict(count().__next__)
        # The text, document id, field index and section id of each label not yet tokenized.
        self.pending: list[tuple[str, int, int, int]] = []
        self._searched_fields = [field for field in field_weights if field != TITLE_FIELD]
        self._searches_titles = TITLE_FIELD in field_weights
        self._rows = spill_store.create_array(np.int64, len(_DATASETS))
        self._label_texts = RaggedArrayWriter(spill_store, np.uint8) if keeps_captions else None

    def add(
        self,
        document_id: int,
        metadata: Mapping[str, Any],
        sections: Sequence[Section],
        first_section_id: int,
        origin: Origin | None,
    ) -> None:
        """Add the labels of a document, whose `sections` are numbered from `first_section_id`."""
        if self._searches_titles and (title := get_title(metadata)):
            self.pending.append((title, document_id, self.fields[TITLE_FIELD], 0))
        for field in self._searched_fields:
            if field in metadata:
                text = format_field_text(metadata[field])
                self.pending.append((text, document_id, self.fields[field], 0))
        if self._searches_titles and origin and origin.path and not origin.is_row:
            self.pending.append((format_file_name(origin), document_id, self.fields[FILE_NAME], 0))
        for section_id, section in enumerate(sections, first_section_id):
            if heading := section.heading:
                self.pending.append((heading, document_id, self.fields[HEADING], section_id))

    def iter_pending_texts(self) -> Iterator[tuple[str, Any, Sequence[int]]]:
        """Yield each pending label as an unsplit document for the tokenizer."""
        return ((text, "none", ()) for text, *_ in self.pending)

    def store_pending(self, indices: Sequence[int]) -> None:
        """Store the pending labels at `indices`, those that have tokens, and drop the rest."""
        self._rows.append(np.array([self.pending[index][1:] for index in indices]))
        if self._label_texts is not None:
            self._label_texts.append_strings(
                [encode_utf8(self.pending[index][0]) for index in indices]
            )
        self.pending = []

    @lazy_property
    def caption_labels(self) -> tuple[Array, Array]:
        """The ids of the captions' labels, and their document ids. Read it after the last label."""
        document_ids, fields, _ = self._rows[:].T
        label_ids = find_caption_labels(fields, list(self.fields))
        return label_ids, document_ids[label_ids]

    def read_captions(self, document_ids: Array) -> list[str]:
        """Return the caption of each of `document_ids`, with a line for each label."""
        label_texts, (label_ids, label_documents) = self._label_texts, self.caption_labels
        assert label_texts is not None
        captions = {}
        for document_id in set(document_ids.tolist()):
            start, end = label_documents.searchsorted([document_id, document_id + 1])
            rows = (label_texts.read(slice(row, row + 1))[0] for row in label_ids[start:end])
            captions[document_id] = "\n".join(str(row.data, "utf-8", "replace") for row in rows)
        return [captions[document_id] for document_id in document_ids.tolist()]

    def build_datasets(self) -> Datasets:
        """Return the datasets that `Labels.load` reads."""
        return dict(zip(_DATASETS, map(narrow_dtype, self._rows[:].T), strict=True))


class Labels(NamedTuple):
    """Parallel int32 arrays with one item per label."""

    documents: Array
    fields: Array  # indices into the manifest's `label_fields`
    sections: Array  # meaningful only for a heading

    @classmethod
    def load(cls, arrays: Arrays) -> Labels:
        """Load the labels of a segment, which may have none."""
        columns = (arrays.get(name, np.zeros(0)) for name in _DATASETS)
        return cls(*(make_readonly(column.astype(np.int32)) for column in columns))
