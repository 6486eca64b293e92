"""Scoring of query records against one or more record indexes, and the choice of matches."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple, cast

import numpy as np

from simindex.analytics.matching.alignment import create_edit_table
from simindex.analytics.matching.features import FEATURE_NAMES, compute_features
from simindex.analytics.matching.records import RecordSet
from simindex.analytics.matching.retrieval import RecordIndex, compute_idf
from simindex.runtime.arrays import Array
from simindex.runtime.machine import get_available_threads
from simindex.runtime.parallel import make_slices, map_in_threads
from simindex.runtime.top_k import decode_id

DEFAULT_THRESHOLD = 0.5
CANDIDATE_COUNT = 12
# A pair's distance is the weighted sum of its features. tools/fit_matching_weights.py fits these
# weights and the penalty.
FEATURE_WEIGHTS = np.array([0.329, 0.063, 0.25, 0.2, 1.052, 0.25], np.float32)
AMBIGUITY_PENALTY = 0.25
# A candidate that is this much nearer than every other one is unambiguous.
DECISIVE_LEAD = 0.5
# In a smaller table, a word that occurs once is not known to be rare.
_MIN_TABLE_SIZE = 200
_PAIRS_PER_BLOCK = 1 << 15


class Candidates(NamedTuple):
    """Arrays of shape (queries, candidates), nearest first. Unused slots have infinite distance."""

    leader_ids: Array  # numbered through all indexes
    distances: Array


class RecordMatch(NamedTuple):
    query_id: int
    record_id: int  # numbered through all indexes
    score: float


class Selection(NamedTuple):
    """The masks of the records of one index that may be matched, and of their leaders.

    In a list of selections, None selects nothing.
    """

    live_records: Array
    live_leaders: Array


def select_records(index: RecordIndex, live_records: Array | None) -> Selection:
    if live_records is None:
        return Selection(index.all_live, index.all_live)
    live_leaders = np.zeros(len(live_records), bool)
    live_leaders[index.leaders[live_records]] = True
    return Selection(live_records, live_leaders)


def compute_scores(distances: Array, penalty: float = AMBIGUITY_PENALTY) -> Array:
    """Convert `Candidates.distances` to scores from 0 to 1.

    A candidate loses up to `penalty` unless it is clearly the nearest, because a record that
    resembles several others usually matches none. Near-equal records are exempt.
    """
    bounded = np.minimum(distances, 1 + DECISIVE_LEAD)
    leads = np.zeros_like(bounded)
    leads[:, 0] = (bounded[:, 1] if bounded.shape[1] > 1 else np.inf) - bounded[:, 0]
    penalties = penalty * np.maximum(0, 1 - leads / DECISIVE_LEAD)
    # Rounding makes the score of equal records exactly 1.
    scores = 1 - bounded.astype(np.float64) - np.minimum(bounded, penalties)
    return np.maximum(0, scores.round(5))


class Matcher:
    """Compares queries with the records of `indexes`, by their combined term statistics."""

    def __init__(self, indexes: Sequence[RecordIndex]) -> None:
        self.indexes = indexes
        self.record_bases = [0, *accumulate(len(index.records) for index in indexes)]
        self._group_count = sum(len(index.leader_ids) for index in indexes)
        self._max_idf = float(compute_idf(np.ones(1), max(self._group_count, _MIN_TABLE_SIZE))[0])
        self._idf = [compute_idf(self._count_groups(index), self._group_count) for index in indexes]

    def _count_groups(self, index: RecordIndex) -> Array:
        """Return the frequency of each term of `index` in all indexes."""
        frequencies = np.zeros(len(index.frequencies) + 1, np.int64)  # The last takes term -1.
        for other in self.indexes:
            if other is index:
                frequencies[:-1] += index.frequencies
            else:
                frequencies[index.records.find_terms(other.records.term_keys)] += other.frequencies
        return frequencies[:-1]

    def iter_features(
        self,
        queries: RecordSet,
        query_ids: Array,
        selections: Sequence[Selection | None],
        count: int,
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the candidates' leader ids (-1 for none) and features, by blocks of `query_ids`."""
        term_maps = [index.records.find_terms(queries.term_keys) for index in self.indexes]
        frequencies = np.zeros(len(queries.term_keys), np.int64)
        for index, term_map in zip(self.indexes, term_maps, strict=True):
            is_known = term_map >= 0
            frequencies[is_known] += index.frequencies[term_map[is_known]]
        query_idf = compute_idf(frequencies, self._group_count)
        compare = partial(self._compare_block, queries, query_idf, term_maps, selections, count)
        block_size = max(1, _PAIRS_PER_BLOCK // count)
        blocks = [query_ids[block] for block in make_slices(len(query_ids), block_size)]
        return map_in_threads(compare, blocks, get_available_threads() if blocks[1:] else 1)

    def _compare_block(
        self,
        queries: RecordSet,
        query_idf: Array,
        term_maps: Sequence[Array],
        selections: Sequence[Selection | None],
        count: int,
        query_ids: Array,
    ) -> tuple[Array, Array]:
        shape = len(self.indexes), len(query_ids), count
        leader_ids = np.full(shape, -1)
        features = np.zeros((*shape, len(FEATURE_NAMES)), np.float32)
        for number, (index, selection) in enumerate(zip(self.indexes, selections, strict=True)):
            if selection is None:
                continue
            workspace, term_map = index.acquire_workspace(), term_maps[number]
            heaps = index.retrieve_candidates(
                queries, query_ids, term_map, selection.live_leaders, count, workspace
            )
            compute_features(
                queries.pinned.address,
                index.records.pinned.address,
                query_ids,
                heaps,
                term_map,
                query_idf,
                self._idf[number],
                self._max_idf,
                workspace.term_flags,
                np.empty(queries.max_word_count),
                np.empty(index.records.max_word_count),
                create_edit_table(),
                features[number],
            )
            index.release_workspace(workspace)
            leader_ids[number] = np.where(heaps, decode_id(heaps) + self.record_bases[number], -1)
        return np.concatenate(leader_ids, axis=1), np.concatenate(features, axis=1)

    def rank_candidates(
        self,
        queries: RecordSet,
        query_ids: Array,
        selections: Sequence[Selection | None],
        count: int = CANDIDATE_COUNT,
    ) -> Iterator[Candidates]:
        """Yield the `count` nearest groups of each of `query_ids`, by blocks."""
        for leader_ids, features in self.iter_features(queries, query_ids, selections, count):
            distances = np.where(leader_ids < 0, np.inf, (features * FEATURE_WEIGHTS).sum(axis=2))
            order = np.lexsort((leader_ids, distances))[:, :count]
            rows = np.arange(len(order))[:, None]
            yield Candidates(leader_ids[rows, order], distances[rows, order])

    def find_matches(
        self,
        queries: RecordSet,
        selections: Sequence[Selection | None],
        topn: int,
        threshold: float,
        one_to_one: bool,
        penalty: float = AMBIGUITY_PENALTY,
    ) -> list[RecordMatch]:
        """Return the matches in the order of the queries, and for each query best first."""
        pairs: list[RecordMatch] = []
        count, first_query = CANDIDATE_COUNT + min(topn, self._group_count) - 1, 0
        query_ids = np.arange(len(queries) if self._group_count else 0)
        for leader_ids, distances in self.rank_candidates(
            queries, query_ids, selections, max(1, count)
        ):
            scores = compute_scores(distances, penalty)
            is_match = (scores >= threshold) & (leader_ids >= 0)
            rows, slots = np.nonzero(is_match if one_to_one else is_match[:, :topn])
            columns = rows + first_query, leader_ids[rows, slots], scores[rows, slots]
            pairs += map(RecordMatch, *(column.tolist() for column in columns))
            first_query += len(scores)
        if one_to_one:
            pairs.sort(key=lambda pair: -pair.score)
        matches, match_counts = [], [0] * len(queries)
        members: dict[int, Iterator[int] | list[int]] = {}
        for query_id, leader_id, score in pairs:
            if leader_id not in members:
                record_ids = self._get_live_members(leader_id, selections)
                # An iterator is used up, so that each record is assigned once.
                members[leader_id] = iter(record_ids) if one_to_one else record_ids
            for record_id in islice(members[leader_id], topn - match_counts[query_id]):
                matches.append(RecordMatch(query_id, record_id, score))
                match_counts[query_id] += 1
        return sorted(matches, key=lambda match: match.query_id)

    def locate_record(self, record_id: int) -> tuple[int, int]:
        """Return the number of the index that has `record_id`, and the record's id there."""
        number = bisect_right(self.record_bases, record_id) - 1
        return number, record_id - self.record_bases[number]

    def _get_live_members(
        self, leader_id: int, selections: Sequence[Selection | None]
    ) -> list[int]:
        number, local_id = self.locate_record(leader_id)
        members = self.indexes[number].get_members(local_id)
        live_members = members[cast(Selection, selections[number]).live_records[members]]
        return (live_members + self.record_bases[number]).tolist()  # type: ignore[no-any-return]
