"""Collectors that need every match: counts, facets, sorting by field, and unscored hits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simindex.runtime.arrays import Array
from simindex.search.collectors.facets import (
    Matches,
    SortField,
    count_facets,
    parse_facets,
    parse_sort,
    sort_matches,
)
from simindex.search.collectors.top_hits import (
    collect_top_hits,
    limit_per_document,
    rank_within_documents,
    subtract_collected,
)
from simindex.search.index_reader import (
    DocIdSet,
    IndexReader,
    intersect_passages,
)
from simindex.search.ranking import Ranking, concatenate_rankings, create_ranking
from simindex.search.request import SearchRequest
from simindex.search.scoring.scorers import Scorer

# When `min_score` rejects too many sorted matches, this many times as many are scored next.
_WINDOW_GROWTH_FACTOR = 4


class MatchSet:
    """All matches in index order, or only the first `per_document` of each document."""

    def __init__(self, doc_sets: list[DocIdSet], per_document: int) -> None:
        self.doc_sets = doc_sets
        self._passage_ids: list[Array] = []
        documents = []
        for doc_set in doc_sets:
            passage_ids, layout = doc_set.passage_ids, doc_set.segment.passage_layout
            document_ids = layout.get_document_ids(passage_ids)
            if per_document and not layout.is_unsplit:
                is_first = np.ones(len(document_ids), bool)
                is_first[per_document:] = (
                    document_ids[per_document:] != document_ids[:-per_document]
                )
                passage_ids, document_ids = passage_ids[is_first], document_ids[is_first]
            self._passage_ids.append(passage_ids)
            documents.append((doc_set.segment, document_ids))
        self._documents: Matches = documents

    def __len__(self) -> int:
        return sum(map(len, self._passage_ids))

    def count_facets(
        self, names: str | Sequence[str] | None, reader: IndexReader
    ) -> dict[str, dict[Any, int]]:
        fields = parse_facets(names, reader.fields) if names else {}
        return {name: count_facets(field, self._documents) for name, field in fields.items()}

    def find_first(self, count: int, sort_fields: tuple[SortField, ...] = ()) -> Array:
        """Return the global passage ids of the first `count` matches in sort or index order."""
        count = min(count, len(self))
        if sort_fields:
            positions = sort_matches(sort_fields, self._documents, count)
        else:
            positions = np.arange(count)
        global_ids, start = np.empty(count, np.int64), 0
        for doc_set, passage_ids in zip(self.doc_sets, self._passage_ids, strict=True):
            in_segment = (positions >= start) & (positions < start + len(passage_ids))
            local_ids = passage_ids[positions[in_segment] - start]
            global_ids[in_segment] = local_ids + doc_set.passage_base
            start += len(passage_ids)
        return global_ids


def append_unscored(
    reader: IndexReader,
    ranking: Ranking,
    doc_sets: list[DocIdSet],
    hit_count: int,
    per_document: int,
) -> Ranking:
    """Extend a query's ranking to `hit_count` hits with the other matches, in index order."""
    missing_count = hit_count - len(ranking.passage_ids)
    if missing_count <= 0:
        return ranking
    unranked_sets = subtract_collected(reader, doc_sets, ranking.passage_ids, per_document)
    passage_ids = MatchSet(unranked_sets, per_document).find_first(hit_count)
    score = min(0.0, ranking.scores[-1]) if len(ranking.scores) else 0.0
    unscored = create_ranking(passage_ids, np.full(len(passage_ids), score))
    if per_document:
        unscored = limit_per_document(reader, unscored, ranking.passage_ids, per_document)
    return concatenate_rankings([ranking, unscored.select_ranks(0, missing_count)])


def collect_sorted_page(
    scorer: Scorer, matches: MatchSet, reader: IndexReader, request: SearchRequest
) -> Ranking:
    """Return the requested page of the matches that reach `min_score`, in the order of `sort`."""
    sort_fields = parse_sort(
        request.sort or (), reader.fields, reader.infer_notation, reader.language
    )
    # Without `min_score` every match qualifies, so those before the page need no scores.
    skipped_count = min(request.offset, len(matches)) if request.min_score is None else 0
    window_start, window_end, qualified_count = skipped_count, request.page_end, skipped_count
    windows = []
    while True:
        passage_ids = matches.find_first(window_end, sort_fields)
        window = _score_in_order(
            scorer, reader, matches, passage_ids, window_start, request.per_document
        )
        if request.min_score is not None:
            window = window.select_min_score(request.min_score)
        windows.append(window)
        qualified_count += len(window.passage_ids)
        if qualified_count >= request.page_end or window_end >= len(matches):
            break
        window_start, window_end = window_end, _WINDOW_GROWTH_FACTOR * window_end
    return concatenate_rankings(windows).select_ranks(
        request.offset - skipped_count, request.page_end - skipped_count
    )


def _score_in_order(
    scorer: Scorer,
    reader: IndexReader,
    matches: MatchSet,
    sorted_ids: Array,
    start: int,
    per_document: int,
) -> Ranking:
    """Score `sorted_ids[start:]` in their order.

    With `per_document`, a document's best match replaces its first one, and so on.
    """
    passage_ids = sorted_ids[start:]
    if scorer.is_constant:
        return create_ranking(passage_ids, np.zeros(len(passage_ids)))
    requested_keys, hit_count, scope_ids = passage_ids, len(passage_ids), passage_ids
    if per_document:
        requested_keys = reader.get_document_keys(passage_ids)
        scope_ids = passage_ids[np.unique(requested_keys, return_index=True)[1]]
        hit_count = per_document * len(scope_ids)
    doc_sets = intersect_passages(matches.doc_sets, scope_ids, per_document > 0)
    ranking = collect_top_hits(scorer, reader, doc_sets, hit_count, per_document, None)
    ranking = append_unscored(reader, ranking, doc_sets, hit_count, per_document)
    ranked_keys, document_ranks = ranking.passage_ids, np.zeros(len(passage_ids), np.int64)
    if per_document:
        ranked_keys = reader.get_document_keys(ranked_keys)
        document_ranks = rank_within_documents(reader, sorted_ids)[start:]
    order = ranked_keys.argsort(kind="stable")
    first_indexes = ranked_keys.searchsorted(requested_keys, sorter=order)
    return ranking.select(order[first_indexes + document_ranks])
