"""The hierarchy of a segment's passages, sections and documents, as flat arrays for kernels."""

from typing import NamedTuple

import numpy as np

from simindex.codecs.labels import HEADING, Labels
from simindex.codecs.passages import PassageLayout
from simindex.codecs.sections import Sections
from simindex.runtime.arrays import Array, compute_offsets, make_readonly
from simindex.runtime.pinned import Int32Array


class Outline(NamedTuple):
    """Every passage is in a section here: a document without stored sections counts as one."""

    passage_sections: Int32Array
    section_offsets: Int32Array  # (section count + 1,), into the passages
    section_lengths: Int32Array  # in tokens
    section_documents: Int32Array
    document_offsets: Int32Array  # (document count + 1,), into the sections
    document_lengths: Int32Array  # in tokens
    label_offsets: Int32Array  # (document count + 1,), into the labels
    label_documents: Int32Array
    label_fields: Int32Array
    label_sections: Int32Array  # -1 for a label of the whole document

    def get_passage_ranges(self, label_ids: Array) -> tuple[Array, Array]:
        """Return the start and end of the passage ids that each of `label_ids` applies to."""
        section_ids, document_ids = self.label_sections[label_ids], self.label_documents[label_ids]
        starts = np.where(section_ids < 0, self.document_offsets[document_ids], section_ids)
        ends = np.where(section_ids < 0, self.document_offsets[document_ids + 1], section_ids + 1)
        return self.section_offsets[starts], self.section_offsets[ends]

    def map_sections_to_labels(self, field_index: int) -> Array:
        """Return for each section the id of the label in `field_index` that applies, or -1."""
        label_ids = np.flatnonzero(self.label_fields == field_index)
        is_heading = self.label_sections[label_ids] >= 0
        document_label_ids, heading_ids = label_ids[~is_heading], label_ids[is_heading]
        label_by_document = np.full(len(self.document_lengths), -1, np.int64)
        label_by_document[self.label_documents[document_label_ids]] = document_label_ids
        label_by_section = label_by_document[self.section_documents]
        label_by_section[self.label_sections[heading_ids]] = heading_ids
        return label_by_section


def build_outline(
    layout: PassageLayout,
    sections: Sections | None,
    labels: Labels,
    label_fields: list[str],
    passage_lengths: Array,
) -> Outline:
    """Derive the outline from a segment's stored structures."""
    passage_offsets = section_offsets = layout.offsets
    label_sections = np.full(len(labels.documents), -1)
    if sections:
        first_passage_ids = sections.find_first_passages(layout)
        section_offsets = np.union1d(passage_offsets, first_passage_ids)
        if HEADING in label_fields:
            is_heading = labels.fields == label_fields.index(HEADING)
            heading_starts = first_passage_ids[labels.sections[is_heading]]
            label_sections[is_heading] = section_offsets.searchsorted(heading_starts)
    token_offsets = compute_offsets(passage_lengths)
    outline = Outline(
        passage_sections=np.repeat(np.arange(len(section_offsets) - 1), np.diff(section_offsets)),
        section_offsets=section_offsets,
        section_lengths=np.diff(token_offsets[section_offsets]),
        section_documents=layout.document_ids[section_offsets[:-1]],
        document_offsets=section_offsets.searchsorted(passage_offsets),
        document_lengths=np.diff(token_offsets[passage_offsets]),
        label_offsets=labels.documents.searchsorted(np.arange(len(passage_offsets))),
        label_documents=labels.documents,
        label_fields=labels.fields,
        label_sections=label_sections,
    )
    return Outline(*(make_readonly(array.astype(np.int32, copy=False)) for array in outline))
