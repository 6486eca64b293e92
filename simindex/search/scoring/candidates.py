"""The candidate passages of a hybrid query, and their word ids from the forward index."""

from typing import NamedTuple

import numpy as np

from simindex.codecs.forward_index import decode_word_id
from simindex.codecs.labels import HEADING
from simindex.codecs.outline import Outline
from simindex.codecs.postings import Postings
from simindex.codecs.segment_reader import SegmentReader
from simindex.runtime.arrays import Array, make_readonly
from simindex.runtime.kernels import prefetch, subkernel
from simindex.runtime.pinned import Int64Array, make_loader, read_packed_uint
from simindex.runtime.top_k import decode_id, decode_score, encode_entry, sort_descending
from simindex.search.hit_reader import find_segment_index
from simindex.search.scoring.structure import BARE_HEADING, Structure, TokenRows

# The texts of a candidate, in the order in which `gather_tokens` writes them.
PASSAGE_TEXT, HEADING_TEXT, CAPTION_TEXT = range(3)
# Features read about a hundred words of a label. BM25F reads all of a longer searched field.
_MAX_LABEL_BYTES, _UNLIMITED_BYTES = 200, 1 << 40


class CandidateSegment(NamedTuple):
    """What features read of a segment. A field that the index has no use for is empty."""

    passages: TokenRows
    postings: Postings
    structure: Structure
    labels: TokenRows
    outline: Outline
    section_headings: Int64Array  # label ids, from `get_section_labels`

    @classmethod
    def from_segment(
        cls, segment: SegmentReader, structure: Structure | None, uses_labels: bool
    ) -> CandidateSegment:
        fields = [TokenRows.from_forward_index(segment.forward_index), segment.postings, structure]
        if not (uses_labels and segment.manifest.label_count):
            return cls._make([*fields, None, None, None])
        labels = TokenRows.from_forward_index(segment.label_forward_index)
        headings = make_readonly(segment.get_section_labels(HEADING))
        return cls._make([*fields, labels, segment.outline, headings])


load_candidate_segment = make_loader(CandidateSegment)


@subkernel
def _is_bare_heading(segments: Array, global_id: int) -> bool:
    segment_index = find_segment_index(segments[0], global_id)
    roles = load_candidate_segment(segments[1, segment_index]).structure.roles
    return len(roles) > 0 and roles[global_id - segments[0, segment_index]] == BARE_HEADING


@subkernel
def merge_candidates(
    segments: Array, keyword_heap: Array, vector_heap: Array, candidates: Array
) -> int:
    """Write the union of two heaps to `candidates`, by ascending passage id. Return its size.

    Each is a heap entry with the keyword score, or 0 if it has none. Empty entries follow them.
    Bare headings are left out. `segments` is as for `gather_tokens`.
    """
    entry_count = candidate_count = 0
    for index in range(len(candidates)):
        is_keyword_hit = index < len(keyword_heap)
        entry = keyword_heap[index] if is_keyword_hit else vector_heap[index - len(keyword_heap)]
        candidates[index] = 0
        if entry and (is_keyword_hit or not _is_bare_heading(segments, decode_id(entry))):
            # Swap the halves of the entry, to sort by id first.
            score_bits = entry >> 32 if is_keyword_hit else 0
            candidates[entry_count] = ~decode_id(entry) << 32 | score_bits
            entry_count += 1
    sort_descending(candidates, entry_count)
    for index in range(entry_count):
        sort_key, candidates[index] = candidates[index], 0
        passage_id = ~sort_key >> 32
        if not candidate_count or decode_id(candidates[candidate_count - 1]) != passage_id:
            candidates[candidate_count] = encode_entry(decode_score(sort_key << 32), passage_id)
            candidate_count += 1
    return candidate_count


@subkernel
def _append_row(
    rows: TokenRows, row_id: int, max_bytes: int, tokens: Array, write_offset: int
) -> int:
    """Decode a row into `tokens` and return the new offset; a bound on it if `tokens` is empty."""
    byte_offset = read_packed_uint(rows.offsets, row_id)
    byte_end = min(byte_offset + max_bytes, read_packed_uint(rows.offsets, row_id + 1))
    max_offset, is_decoding = write_offset + byte_end - byte_offset, len(tokens) > 0
    prefetch(rows.data, byte_offset)
    while is_decoding and byte_offset < byte_end:
        tokens[np.uint64(write_offset)], byte_offset = decode_word_id(rows.data, byte_offset)
        write_offset += 1
    return write_offset if is_decoding else max_offset


@subkernel
def gather_tokens(
    segments: Array, candidates: Array, appends_caption: int, tokens: Array, offsets: Array
) -> int:
    """Append the candidates' passages to `tokens`, then their labels if `offsets` has capacity.

    The first run, up to `offsets[1]`, is the caller's. `segments` has two rows: the passage bases,
    and the addresses of the pinned `CandidateSegment`s. A section's lead is followed by -1 and its
    heading, as it stands for that; with `appends_caption`, each passage by its document's labels.
    Returns the token count, or an upper bound on it if `tokens` is empty.
    """
    write_offset, candidate_count = offsets[1], len(candidates)
    for text_type in range((len(offsets) - 2) // candidate_count):
        for index in range(candidate_count):
            global_id = decode_id(candidates[index])
            segment_index = find_segment_index(segments[0], global_id)
            segment = load_candidate_segment(segments[1, segment_index])
            passage_id, outline = global_id - segments[0, segment_index], segment.outline
            is_passage = text_type == PASSAGE_TEXT
            if is_passage:
                write_offset = _append_row(
                    segment.passages, passage_id, _UNLIMITED_BYTES, tokens, write_offset
                )
            if len(outline.label_fields):
                if len(tokens):
                    tokens[write_offset] = -1
                write_offset += 1
                section_id = outline.passage_sections[passage_id]
                is_lead = is_passage and segment.structure.section_leads[section_id] == passage_id
                if len(segment.section_headings) and (is_lead or text_type == HEADING_TEXT):
                    label_id = segment.section_headings[section_id]
                    if label_id >= 0:
                        write_offset = _append_row(
                            segment.labels, label_id, _MAX_LABEL_BYTES, tokens, write_offset
                        )
                if text_type == CAPTION_TEXT or (is_passage and appends_caption):
                    document_id = outline.section_documents[section_id]
                    for label_id in range(
                        outline.label_offsets[document_id], outline.label_offsets[document_id + 1]
                    ):
                        if outline.label_sections[label_id] >= 0:  # Headings come last.
                            break
                        write_offset = _append_row(
                            segment.labels, label_id, _MAX_LABEL_BYTES, tokens, write_offset
                        )
            offsets[2 + text_type * candidate_count + index] = write_offset
    return write_offset  # type: ignore[no-any-return]
