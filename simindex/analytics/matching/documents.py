"""Record matching over the stored documents of a snapshot.

Each segment's `RecordIndex` is built in memory on first use, so the file stores nothing for it, and
a commit costs only the indexing of its own segment.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress, pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from simindex.analytics.matching.grouping import Group, group_duplicates
from simindex.analytics.matching.matcher import Matcher, Selection, select_records
from simindex.analytics.matching.records import RecordSet
from simindex.analytics.matching.retrieval import RecordIndex
from simindex.codecs.segment_reader import SegmentReader
from simindex.results import Hit, Match
from simindex.runtime.arrays import Array, decode_utf8
from simindex.search.index_reader import DocIdSet, IndexReader
from simindex.sources.records import Record

_record_indexes = WeakKeyDictionary[SegmentReader, RecordIndex]()
_matchers = WeakKeyDictionary[IndexReader, Matcher]()
_selections = WeakKeyDictionary[DocIdSet, Selection]()


def compose_record_text(text: str, metadata: Mapping[str, Any], fields: Collection[str]) -> str:
    """Return what is compared of a document: its searched `fields`, then its text."""
    values = (metadata.get(name) for name in fields)
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    labels = [str(item) for item in items if item is not None and str(item) not in text]
    return "\n".join([*labels, text]) if labels else text


def _read_record_texts(segment: SegmentReader, fields: Collection[str]) -> list[str]:
    stored_fields = segment.stored_fields
    offsets = stored_fields.text_offsets.tolist()
    data = bytes(stored_fields.text.read(0, offsets[-1]))
    texts = [decode_utf8(data[start:end]) for start, end in pairwise(offsets)]
    if not any(name in fields for name in segment.manifest.label_fields):
        return texts
    return [
        compose_record_text(text, segment.read_metadata(doc_id), fields)
        for doc_id, text in enumerate(texts)
    ]


def _get_document_mask(doc_set: DocIdSet) -> Array | None:
    """Return None if `doc_set` has all documents of its segment."""
    segment = doc_set.segment
    if doc_set.size == segment.passage_count:
        return None
    return doc_set.mask[segment.passage_layout.offsets[:-1]]


def _get_matcher(reader: IndexReader, fields: Collection[str]) -> Matcher:
    if (matcher := _matchers.get(reader)) is None:
        for segment in reader.segments:
            if segment not in _record_indexes:
                _record_indexes[segment] = RecordIndex(_read_record_texts(segment, fields))
        indexes = [_record_indexes[segment] for segment in reader.segments]
        matcher = _matchers[reader] = Matcher(indexes)
    return matcher


def _select_documents(
    reader: IndexReader, matcher: Matcher, where: object
) -> list[Selection | None]:
    selections: dict[SegmentReader, Selection | None] = dict.fromkeys(reader.segments)
    for doc_set in reader.select_passages(where):
        if (selection := _selections.get(doc_set)) is None:
            index = matcher.indexes[reader.segments.index(doc_set.segment)]
            selection = _selections[doc_set] = select_records(index, _get_document_mask(doc_set))
        selections[doc_set.segment] = selection
    return list(selections.values())


def match_documents(
    reader: IndexReader,
    fields: Collection[str],
    records: Iterable[Record],
    topn: int,
    threshold: float,
    one_to_one: bool,
    where: object,
) -> list[Match]:
    """Match `records` with the documents that pass `where`. `fields` are the searched fields."""
    matcher = _get_matcher(reader, fields)
    selections = _select_documents(reader, matcher, where)
    queries = list(map(Record.materialize_text, records))
    texts = [compose_record_text(str(query.text), query.metadata, fields) for query in queries]
    matches = []
    for position, record_id, score in matcher.find_matches(
        RecordSet(texts), selections, topn, threshold, one_to_one
    ):
        segment_number, doc_id = matcher.locate_record(record_id)
        segment, query = reader.segments[segment_number], queries[position]
        id, text = segment.get_external_id(doc_id), segment.stored_fields.read_text(doc_id)
        matches.append(Match(query.id or str(position), id, score, str(query.text), text))
    return matches


def find_fuzzy_duplicates(
    reader: IndexReader, fields: Collection[str], threshold: float, where: object, against: object
) -> list[list[Hit]]:
    """Return groups of documents, largest first, each document as a hit on its first passage."""
    texts_by_passage = _collect_texts(reader, fields, where)
    if against is None:
        passage_ids = list(texts_by_passage)
        groups = group_duplicates(list(texts_by_passage.values()), threshold)
    else:
        references = _collect_texts(reader, fields, against)
        # No document may be on both sides, as it would match itself.
        if where is None:
            texts_by_passage = {
                id: text for id, text in texts_by_passage.items() if id not in references
            }
        else:
            references = {id: text for id, text in references.items() if id not in texts_by_passage}
        passage_ids = [*references, *texts_by_passage]
        groups = _group_by_reference(
            list(references.values()), list(texts_by_passage.values()), threshold
        )
    if not groups:
        return []
    groups.sort(key=len, reverse=True)
    record_ids, scores = zip(*(member for group in groups for member in group), strict=True)
    hits = iter(reader.hit_reader.read_hits(np.take(passage_ids, record_ids), np.array(scores)))
    return [[next(hits) for _ in group] for group in groups]


def _collect_texts(reader: IndexReader, fields: Collection[str], where: object) -> dict[int, str]:
    """Return the text of each document that passes `where`, by the id of its first passage."""
    texts_by_passage: dict[int, str] = {}
    for doc_set in reader.select_passages(where):
        passage_ids = doc_set.segment.passage_layout.offsets[:-1] + np.int64(doc_set.passage_base)
        items = zip(passage_ids.tolist(), _read_record_texts(doc_set.segment, fields), strict=True)
        mask = _get_document_mask(doc_set)
        texts_by_passage.update(items if mask is None else compress(items, mask))
    return texts_by_passage


def _group_by_reference(
    references: Sequence[str], texts: Sequence[str], threshold: float
) -> list[Group]:
    """Each group has a reference, then the `texts` nearest to it, numbered after the references."""
    index = RecordIndex(references)
    matches = Matcher([index]).find_matches(
        RecordSet(texts), [select_records(index, None)], 1, threshold, one_to_one=False, penalty=0
    )
    groups: dict[int, Group] = {}
    for position, reference_id, score in matches:
        group = groups.setdefault(reference_id, [(reference_id, 1.0)])
        group.append((len(references) + position, score))
    return list(groups.values())
