"""The passages of one snapshot, and the subsets of them that a search may return.

A passage has a local id within its segment. Its global id adds the segment's passage base: the
number of passages in the earlier segments.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from simindex.codecs.doc_values import infer_notation
from simindex.codecs.field_names import FieldNames
from simindex.codecs.segment_reader import SegmentReader
from simindex.embeddings.bag_of_words import Bags, build_bags
from simindex.runtime.arrays import Array, compute_offsets, make_balanced_slices, make_readonly
from simindex.runtime.properties import lazy_property
from simindex.search.hit_reader import HitReader
from simindex.search.query.filters import Filter, evaluate_filter, parse_where

_MATCH_ALL_MASK = make_readonly(np.zeros(0, bool))
_MAX_CACHED_FILTERS = 8
_BLOCK_TOKENS = 1 << 18


class DocIdSet:
    """A set of one segment's passages, from a `mask`, from ascending local ids, or of all.

    The other representations are computed on first use.
    """

    size: int

    def __init__(
        self,
        segment: SegmentReader,
        passage_base: int,
        mask: Array | None = None,
        passage_ids: Array | None = None,
    ) -> None:
        self.segment = segment
        self.passage_base = passage_base
        self.is_listed = passage_ids is not None
        self.is_match_all = passage_ids is None and mask is None
        if passage_ids is not None:
            vars(self).update(passage_ids=passage_ids, size=len(passage_ids))
        elif mask is not None:
            vars(self).update(mask=make_readonly(mask), size=int(np.count_nonzero(mask)))
        else:
            vars(self).update(mask=_MATCH_ALL_MASK, size=segment.passage_count)

    @lazy_property
    def mask(self) -> Array:
        """A flag for each passage; empty if `is_match_all`."""
        mask = np.zeros(self.segment.passage_count, bool)
        mask[self.passage_ids] = True
        return make_readonly(mask)

    @lazy_property
    def passage_ids(self) -> Array:
        """The local ids, ascending."""
        return np.arange(self.size) if self.is_match_all else np.flatnonzero(self.mask)

    @lazy_property
    def bitmap(self) -> Array | None:
        """The mask as FAISS takes it; None if `is_match_all`."""
        return None if self.is_match_all else np.packbits(self.mask, bitorder="little")

    def intersect(self, passage_ids: Array) -> DocIdSet:
        """Return the intersection with ascending local ids."""
        if self.is_listed:
            passage_ids = intersect_sorted(passage_ids, self.passage_ids)
        elif not self.is_match_all:
            passage_ids = passage_ids[self.mask[passage_ids]]
        return DocIdSet(self.segment, self.passage_base, passage_ids=passage_ids)

    def subtract(self, passage_ids: Array) -> DocIdSet:
        if self.is_listed:
            remaining_ids = self.passage_ids[~np.isin(self.passage_ids, passage_ids)]
            return DocIdSet(self.segment, self.passage_base, passage_ids=remaining_ids)
        mask = np.ones(self.segment.passage_count, bool) if self.is_match_all else self.mask.copy()
        mask[passage_ids] = False
        return DocIdSet(self.segment, self.passage_base, mask)

    def exclude_blank(self) -> DocIdSet:
        """Return the subset of the passages that have words."""
        if not self.segment.manifest.blank_passage_count:
            return self
        return self.subtract(np.flatnonzero(self.segment.postings.lengths == 0))

    def iter_bag_blocks(self) -> Iterator[tuple[Array, Bags]]:
        """Yield the passages that have words in blocks: their global ids and their bags."""
        passage_ids, segment = self.exclude_blank().passage_ids, self.segment
        if len(passage_ids):
            token_offsets = compute_offsets(segment.postings.lengths[passage_ids])
            for block in make_balanced_slices(token_offsets, _BLOCK_TOKENS):
                block_ids = passage_ids[block]
                yield block_ids + self.passage_base, segment.forward_index.read_bags(block_ids)


def intersect_sorted(values: Array, sorted_values: Array) -> Array:
    """Return those of `values` that occur in the non-empty, ascending `sorted_values`."""
    nearest = sorted_values.take(sorted_values.searchsorted(values), mode="clip")
    return np.asarray(values[nearest == values])


def intersect_passages(
    doc_sets: list[DocIdSet], global_ids: Array, whole_documents: bool
) -> list[DocIdSet]:
    """Restrict `doc_sets` to `global_ids`, or to all passages of their distinct documents."""
    sorted_ids = np.sort(global_ids)
    return [
        doc_set.intersect(local_ids)
        for doc_set in doc_sets
        if len(local_ids := _to_local_ids(doc_set, sorted_ids, whole_documents))
    ]


def subtract_passages(
    doc_sets: list[DocIdSet], global_ids: Array, whole_documents: bool
) -> list[DocIdSet]:
    """Remove `global_ids`, or all passages of their documents, and drop the empty sets."""
    remaining_sets = []
    for doc_set in doc_sets:
        local_ids = _to_local_ids(doc_set, global_ids, whole_documents)
        remaining_sets.append(doc_set.subtract(local_ids) if len(local_ids) else doc_set)
    return [doc_set for doc_set in remaining_sets if doc_set.size]


def _to_local_ids(doc_set: DocIdSet, global_ids: Array, whole_documents: bool) -> Array:
    segment, local_ids = doc_set.segment, global_ids - doc_set.passage_base
    local_ids = local_ids[(local_ids >= 0) & (local_ids < segment.passage_count)]
    if whole_documents and len(local_ids):
        return segment.get_passage_ids(segment.passage_layout.get_document_ids(local_ids))
    return np.asarray(local_ids)


class IndexReader:
    """The non-empty segments of a snapshot. `deleted_docs` has each segment's deleted documents."""

    def __init__(
        self,
        segments: list[SegmentReader],
        deleted_docs: list[Array],
        fields: FieldNames,
        language: str,
    ) -> None:
        self.fields = fields
        self.language = language  # whose alphabet sorts texts
        self.segments: list[SegmentReader] = []
        self._live_docs: list[Array | None] = []  # a mask per segment, or None if all are live
        passage_masks = []
        for segment, document_ids in zip(segments, deleted_docs, strict=True):
            if segment.document_count:
                masks = segment.get_live_masks(document_ids) if len(document_ids) else (None, None)
                self.segments.append(segment)
                self._live_docs.append(masks[0])
                passage_masks.append(masks[1])
        self.passage_bases = [0, *accumulate(segment.passage_count for segment in self.segments)]
        self._live_sets = self._create_doc_sets(passage_masks)
        self._has_deletions = any(mask is not None for mask in self._live_docs)
        self._filter_cache: dict[Filter, list[DocIdSet]] = {}

    def _create_doc_sets(self, masks: Sequence[Array | None]) -> list[DocIdSet]:
        doc_sets = map(DocIdSet, self.segments, self.passage_bases, masks)
        return [doc_set for doc_set in doc_sets if doc_set.size]

    def is_match_all(self, doc_sets: list[DocIdSet]) -> bool:
        """Return whether `doc_sets` has every passage, so that none is filtered or deleted."""
        if doc_sets is self._live_sets:
            return not self._has_deletions
        return sum(doc_set.size for doc_set in doc_sets) == self.passage_bases[-1]

    def select_passages(self, where: object) -> list[DocIdSet]:
        """Return the live passages that pass a filter, as non-empty sets."""
        if where is None:
            return self._live_sets
        parsed_filter = parse_where(where, self.fields)
        if (doc_sets := self._filter_cache.get(parsed_filter)) is None:
            document_masks = evaluate_filter(parsed_filter, self.segments, self._live_docs)
            doc_sets = self._create_doc_sets(
                [
                    segment.passage_layout.expand_document_mask(mask)
                    for segment, mask in zip(self.segments, document_masks, strict=True)
                ]
            )
            # Replace the dict instead of mutating it, as other threads may be reading it.
            entries = [(parsed_filter, doc_sets), *self._filter_cache.items()]
            self._filter_cache = dict(entries[:_MAX_CACHED_FILTERS])
        return doc_sets

    def infer_notation(self, field: str) -> int:
        """Return the number and date notation that the live documents prove for `field`."""
        columns = [segment.doc_values[field] for segment in self.segments]
        return infer_notation(columns, self._live_docs)

    def group_by_segment(self, global_ids: Array) -> list[tuple[SegmentReader, Array]]:
        """Split ascending global ids into the local ids of each segment that has any."""
        if len(self.segments) == 1:
            return [(self.segments[0], global_ids)]
        ranges = pairwise(global_ids.searchsorted(self.passage_bases).tolist())
        return [
            (segment, global_ids[start:end] - passage_base)
            for segment, passage_base, (start, end) in zip(
                self.segments, self.passage_bases, ranges, strict=False
            )
            if start < end
        ]

    def read_tokens(self, global_ids: Array) -> tuple[Array, Array]:
        """Return the concatenated word ids of ascending passages, and each passage's offset."""
        parts = [
            segment.forward_index.read_rows(local_ids)
            for segment, local_ids in self.group_by_segment(global_ids)
        ]
        if len(parts) == 1:
            return parts[0]
        token_parts, offset_parts, token_count = [np.zeros(0, np.int32)], [np.zeros(1, np.int64)], 0
        for tokens, offsets in parts:
            token_parts.append(tokens)
            offset_parts.append(offsets[1:] + token_count)
            token_count += len(tokens)
        return np.concatenate(token_parts), np.concatenate(offset_parts)

    def read_bags(self, global_ids: Array) -> Bags:
        return build_bags(*self.read_tokens(global_ids))

    def get_document_keys(self, global_ids: Array) -> Array:
        """Return an integer for each passage that is equal exactly for those of one document."""
        if len(self.segments) == 1:
            return self.segments[0].passage_layout.get_document_ids(global_ids)
        order = global_ids.argsort()
        parts = [
            segment.passage_layout.get_document_ids(local_ids)
            for segment, local_ids in self.group_by_segment(global_ids[order])
        ]
        document_ids = np.empty(len(global_ids), np.int64)
        document_ids[order] = np.concatenate([global_ids[:0], *parts])
        segment_keys = np.searchsorted(self.passage_bases, global_ids, "right")
        return np.asarray(document_ids * len(self.passage_bases) + segment_keys)

    def get_external_id(self, global_id: int) -> str:
        """Return the user-visible id of a passage's document."""
        index = bisect_right(self.passage_bases, global_id) - 1
        segment, passage_id = self.segments[index], global_id - self.passage_bases[index]
        return segment.get_external_id(segment.passage_layout.get_document_id(passage_id))

    @lazy_property
    def hit_reader(self) -> HitReader:
        return HitReader(self.segments)
