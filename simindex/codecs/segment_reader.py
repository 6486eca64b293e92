"""The reader of a segment: an immutable set of documents with all their index structures."""

from typing import TYPE_CHECKING

import numpy as np

from simindex.codecs.doc_values import DocValuesReader
from simindex.codecs.ids import GeneratedId, load_ids
from simindex.codecs.labels import Labels, find_caption_labels
from simindex.codecs.passages import PassageLayout
from simindex.codecs.sections import Sections
from simindex.codecs.stored_fields import StoredFieldsReader
from simindex.results import Document, Origin
from simindex.runtime.arrays import Array, StringTable, gather_run_positions, make_readonly
from simindex.runtime.properties import lazy_property
from simindex.sources.records import Record
from simindex.storage.checksums import CheckedArrays
from simindex.storage.manifest import SegmentManifest

# These modules load numba or FAISS, so they are imported on first use to keep `open` fast.
if TYPE_CHECKING:
    from simindex.codecs.captions import CaptionReader
    from simindex.codecs.forward_index import ForwardIndex
    from simindex.codecs.outline import Outline
    from simindex.codecs.postings import Postings
    from simindex.codecs.vectors import PassageVectors
    from simindex.embeddings.bag_of_words import Bags
    from simindex.runtime.pinned import Pinned

# The two row types, each with its own forward index and postings.
PASSAGES, LABELS = "passages", "labels"


class SegmentReader:
    """Document ids and passage ids are local, from 0. Deletions are recorded by the snapshot.

    Each structure is loaded, and its checksum verified, on first use.
    """

    def __init__(self, arrays: CheckedArrays, manifest: SegmentManifest) -> None:
        self._arrays = arrays
        self.manifest = manifest
        self.document_count = manifest.document_count
        self.passage_count = manifest.passage_count
        self.stored_fields = StoredFieldsReader(arrays, manifest.document_types)
        self.passage_layout = PassageLayout(arrays, self.document_count)
        self.read_metadata = self.stored_fields.read_metadata
        self._section_labels_by_field: dict[str, Array] = {}
        self._live_mask_cache: tuple[Array, Array, Array] | None = None

    @lazy_property
    def ids(self) -> StringTable:
        """The external id of each document."""
        return load_ids(self._arrays)

    @lazy_property
    def doc_values(self) -> DocValuesReader:
        return DocValuesReader(self._arrays, self.manifest.fields, self.document_count)

    @lazy_property
    def sections(self) -> Sections | None:
        return Sections.load(self._arrays)

    @lazy_property
    def labels(self) -> Labels:
        return Labels.load(self._arrays)

    @lazy_property
    def forward_index(self) -> ForwardIndex:
        from simindex.codecs.forward_index import ForwardIndex

        return ForwardIndex.load(self._arrays, PASSAGES)

    @lazy_property
    def label_forward_index(self) -> ForwardIndex:
        from simindex.codecs.forward_index import ForwardIndex

        return ForwardIndex.load(self._arrays, LABELS)

    @lazy_property
    def postings(self) -> Postings:
        from simindex.codecs.postings import Postings

        return Postings.load(self._arrays, PASSAGES, self.manifest.token_count)

    @lazy_property
    def pinned_postings(self) -> Pinned:
        from simindex.runtime.pinned import Pinned

        return Pinned(self.postings)

    @lazy_property
    def label_postings(self) -> Postings:
        from simindex.codecs.postings import Postings

        if not self.manifest.label_count:
            return Postings.create_empty()
        return Postings.load(self._arrays, LABELS, token_count=0)

    @lazy_property
    def document_frequencies(self) -> Array:
        """For each term id up to the segment's highest, how many passages and labels have it."""
        all_postings = self.postings, self.label_postings
        max_term = max(int(postings.terms.max(initial=-1)) for postings in all_postings)
        frequencies = np.zeros(max_term + 1, np.int32)
        for postings in all_postings:
            postings.add_document_frequencies(frequencies)
        return make_readonly(frequencies)

    @lazy_property
    def label_sizes(self) -> dict[str, tuple[int, int]]:
        """For each label field, its label count and total token count."""
        sizes = {}
        for field_index, field in enumerate(self.manifest.label_fields):
            lengths = self.label_postings.lengths[self.labels.fields == field_index]
            sizes[field] = len(lengths), int(lengths.sum())
        return sizes

    @lazy_property
    def outline(self) -> Outline:
        from simindex.codecs.outline import build_outline

        fields, lengths = self.manifest.label_fields, self.postings.lengths
        return build_outline(self.passage_layout, self.sections, self.labels, fields, lengths)

    @lazy_property
    def vectors(self) -> PassageVectors:
        from simindex.codecs.vectors import PassageVectors

        return PassageVectors(self._arrays, self.manifest.calibration)

    @lazy_property
    def _caption_reader(self) -> CaptionReader:
        from simindex.codecs.captions import CaptionReader

        label_ids = find_caption_labels(self.labels.fields, self.manifest.label_fields)
        passage_ids = self.passage_layout.offsets[self.labels.documents[label_ids]]
        return CaptionReader(self.label_forward_index, label_ids, passage_ids, self.passage_count)

    def read_embedded_bags(self, passage_ids: Array) -> Bags:
        """Return the words that the vectors of `passage_ids` are sums of."""
        from simindex.embeddings.bag_of_words import build_bags

        rows = self.forward_index.read_rows(passage_ids)
        if self.manifest.embeds_captions:
            rows = self._caption_reader.prepend_captions(passage_ids, *rows)
        return build_bags(*rows)

    def get_section_labels(self, field: str | None) -> Array:
        """Return each section's label id in `field`, or -1. Empty if the field has no labels."""
        if field not in self.manifest.label_fields:
            return np.zeros(0, np.int64)
        if (label_ids := self._section_labels_by_field.get(field)) is None:
            label_ids = self.outline.map_sections_to_labels(self.manifest.label_fields.index(field))
            self._section_labels_by_field[field] = label_ids
        return label_ids

    def get_live_masks(self, deleted_ids: Array) -> tuple[Array, Array]:
        """Return the masks of live documents and live passages, given `deleted_ids`."""
        cache = self._live_mask_cache  # Most commits delete nothing more from this segment.
        if cache is None or not np.array_equal(cache[0], deleted_ids):
            live_docs = np.ones(self.document_count, bool)
            live_docs[deleted_ids] = False
            live_passages = self.passage_layout.expand_document_mask(live_docs)
            cache = deleted_ids, make_readonly(live_docs), make_readonly(live_passages)
            self._live_mask_cache = cache
        return cache[1], cache[2]

    def get_external_id(self, document_id: int) -> str:
        """Return the id that users know a document by, as a `GeneratedId` if it was generated."""
        external_id = self.ids.get_string(document_id)
        _, is_generated = self.stored_fields.get_document_type(document_id)
        return GeneratedId(external_id) if is_generated else external_id

    def read_origins(self) -> tuple[list[Origin | None], Array | None]:
        """Return the distinct origins and each document's index among them; None if none has."""
        return self.stored_fields.origins, self.stored_fields.origin_ordinals

    def read_record(self, document_id: int) -> Record:
        """Return the record that a document was written from, for a merge to write it again."""
        vectors = None
        if self.manifest.is_dense:
            start, end = self.passage_layout.offsets[document_id : document_id + 2]
            vectors = self.vectors.dense[start:end]
        return Record(
            self.stored_fields.stream_text(document_id),
            self.get_external_id(document_id),
            self.read_metadata(document_id),
            self.stored_fields.get_document_type(document_id)[0],
            self.sections.get_document_sections(document_id) if self.sections else (),
            self.stored_fields.get_origin(document_id),
            vectors,
            self.stored_fields.read_lines(document_id),
        )

    def read_document(self, document_id: int) -> Document:
        """Return a document with its full text."""
        return self.read_record(document_id).to_document()

    def get_passage_ids(self, document_ids: Array) -> Array:
        """Return the ids of all passages of `document_ids`."""
        return gather_run_positions(self.passage_layout.offsets, document_ids)[0]

    def count_text_bytes(self, document_ids: Array) -> int:
        """Return the total uncompressed UTF-8 size of `document_ids`."""
        offsets = np.asarray(self.stored_fields.text_offsets)
        return int((offsets[document_ids + 1] - offsets[document_ids]).sum())

    def read_word_ids(self, document_ids: Array) -> Array:
        """Return the word id of every token in the passages and labels of `document_ids`."""
        word_ids, _ = self.forward_index.read_rows(self.get_passage_ids(document_ids))
        if not self.manifest.label_count:
            return word_ids
        label_ids = np.flatnonzero(np.isin(self.labels.documents, document_ids))
        return np.concatenate([word_ids, self.label_forward_index.read_rows(label_ids)[0]])
