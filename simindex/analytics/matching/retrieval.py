"""Candidate retrieval: an inverted index over the words and trigrams of distinct records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simindex.analytics.matching.records import RecordArrays, RecordSet, load_records
from simindex.runtime.arrays import Array, compute_offsets, find_run_starts
from simindex.runtime.kernels import kernel, subkernel
from simindex.runtime.pinned import Float32Array, Int32Array, Int64Array, Pinned, make_loader
from simindex.runtime.top_k import collect_hit, create_heaps, sort_descending

# A query reads the postings of its rarest terms until it has seen this many, or a fixed fraction
# of a large table. That bounds its cost whatever the records have in common.
_MIN_POSTING_BUDGET = 3072
_RECORDS_PER_BUDGETED_POSTING = 32
# In a table of a few rows, one more occurrence says little about a term.
_PRIOR_RECORD_COUNT = 16
_TERM_MASK = (1 << 32) - 1


class _Postings(NamedTuple):
    offsets: Int64Array  # (terms + 1,)
    record_ids: Int32Array
    inverse_norms: Float32Array  # (records,)
    squared_idf: Float32Array  # (terms,)


_load_postings = make_loader(_Postings)


class Workspace(NamedTuple):
    """The buffers of one thread for one `RecordIndex`. Kernels leave them zeroed."""

    scores: Array  # (records,) float32
    term_flags: Array  # (terms,) uint8


class RecordIndex:
    """Records with the same words form a group. Only its first, the *leader*, has postings.

    Attributes:
        leaders: The leader of each record.
        frequencies: For each term, the number of groups that have it.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.records = records = RecordSet(texts)
        self._members = np.argsort(records.hashes, kind="stable")
        starts = find_run_starts(records.hashes[self._members])
        sizes = np.diff(starts, append=len(records))
        self.leader_ids = self._members[starts]
        self.leaders = np.empty(len(records), np.int64)
        self.leaders[self._members] = np.repeat(self.leader_ids, sizes)
        self._member_ranges = np.zeros((len(records), 2), np.int64)
        self._member_ranges[self.leader_ids] = np.column_stack([starts, starts + sizes])
        self.leader_ids.sort()
        self.all_live = np.ones(len(records), bool)

        term_count, address = len(records.term_keys), records.pinned.address
        cursors = np.zeros(term_count, np.int64)
        _scatter_postings(address, self.leader_ids, cursors, np.zeros(term_count, np.int32), _EMPTY)
        self.frequencies, offsets = cursors, compute_offsets(cursors)
        record_ids = np.empty(offsets[-1], np.int32)
        last_records = np.zeros(term_count, np.int32)
        _scatter_postings(address, self.leader_ids, offsets[:-1].copy(), last_records, record_ids)
        squared_idf = (compute_idf(self.frequencies, len(self.leader_ids)) + 1) ** 2
        squared_norms = np.zeros(len(records), np.float32)
        _sum_term_weights(offsets, record_ids, squared_idf, squared_norms)
        inverse_norms = 1 / np.sqrt(np.maximum(squared_norms, 1))
        self._postings = Pinned(_Postings(offsets, record_ids, inverse_norms, squared_idf))
        self._idle_workspaces: list[Workspace] = []

    def get_members(self, leader_id: int) -> Array:
        """Return the records of a group in ascending order."""
        return self._members[slice(*self._member_ranges[leader_id])]

    def acquire_workspace(self) -> Workspace:
        """Reusing one saves a single query the page faults of new buffers."""
        try:
            return self._idle_workspaces.pop()
        except IndexError:
            term_flags = np.zeros(len(self.frequencies), np.uint8)
            return Workspace(np.zeros(len(self.records), np.float32), term_flags)

    def release_workspace(self, workspace: Workspace) -> None:
        self._idle_workspaces.append(workspace)

    def retrieve_candidates(
        self,
        queries: RecordSet,
        query_ids: Array,
        term_map: Array,
        live_leaders: Array,
        count: int,
        workspace: Workspace,
    ) -> Array:
        """Return a heap (see `top_k`) of at most `count` live leaders for each of `query_ids`.

        `term_map` has this index's id for each term of `queries`, or -1.
        """
        budget = max(_MIN_POSTING_BUDGET, len(self.records) // _RECORDS_PER_BUDGETED_POSTING)
        budget = max(budget, 64 * count)
        heaps = create_heaps(len(query_ids), count)
        _retrieve_candidates(
            queries.pinned.address,
            self._postings.address,
            query_ids,
            term_map,
            live_leaders,
            budget,
            np.empty(len(term_map), np.int64),
            np.empty(min(2 * budget, len(self.records)) + 1, np.int32),
            workspace.scores,
            workspace.term_flags,
            heaps,
        )
        return heaps


_EMPTY = np.zeros(0, np.int32)


def compute_idf(frequencies: Array, record_count: int) -> Array:
    """A term that no record has is as rare as one that a single record has."""
    return np.log(
        (record_count + _PRIOR_RECORD_COUNT) / np.maximum(frequencies, 1), dtype=np.float32
    )


@subkernel
def count_terms(records: RecordArrays, record: int) -> int:
    """Return the number of words and trigrams of `record`."""
    word_count = records.record_offsets[record + 1] - records.record_offsets[record]
    return word_count + records.trigram_offsets[record + 1] - records.trigram_offsets[record]  # type: ignore[no-any-return]


@subkernel
def get_term(records: RecordArrays, record: int, index: int) -> int:
    """Return one of the `count_terms` terms of `record`. The words come first."""
    word = records.record_offsets[record] + index
    overflow = word - records.record_offsets[record + 1]
    if overflow < 0:
        return records.word_terms[word]  # type: ignore[no-any-return]
    return records.trigram_terms[records.trigram_offsets[record] + overflow]  # type: ignore[no-any-return]


@kernel
def _scatter_postings(
    address: int, leader_ids: Array, cursors: Array, last_records: Array, record_ids: Array
) -> None:
    """Append each leader to its terms' postings. With empty `record_ids`, only count them."""
    records = load_records(address)
    for record in leader_ids:
        for index in range(count_terms(records, record)):
            term = get_term(records, record, index)
            if last_records[term] != record + 1:
                last_records[term] = record + 1
                if len(record_ids):
                    record_ids[cursors[term]] = record
                cursors[term] += 1


@kernel
def _sum_term_weights(offsets: Array, record_ids: Array, weights: Array, sums: Array) -> None:
    for term in range(len(weights)):
        for position in range(offsets[term], offsets[term + 1]):
            sums[record_ids[position]] += weights[term]


@kernel
def _retrieve_candidates(
    queries_address: int,
    postings_address: int,
    query_ids: Array,
    term_map: Array,
    live_leaders: Array,
    budget: int,
    sort_keys: Array,
    touched: Array,
    scores: Array,
    term_flags: Array,
    heaps: Array,
) -> None:
    """Rank by the part of the tf-idf cosine that the rarest terms contribute."""
    queries, postings = load_records(queries_address), _load_postings(postings_address)
    for row in range(len(query_ids)):
        term_count = 0
        for index in range(count_terms(queries, query_ids[row])):
            term = term_map[get_term(queries, query_ids[row], index)]
            if term >= 0 and not term_flags[term]:
                term_flags[term] = 1
                frequency = postings.offsets[term + 1] - postings.offsets[term]
                sort_keys[term_count] = -frequency << 32 | term
                term_count += 1
        sort_descending(sort_keys, term_count)
        posting_count = touched_count = 0
        for index in range(term_count):
            term = sort_keys[index] & _TERM_MASK
            term_flags[term] = 0
            if posting_count >= budget:
                continue
            weight = postings.squared_idf[term]
            for position in range(postings.offsets[term], postings.offsets[term + 1]):
                record = np.uint64(postings.record_ids[np.uint64(position)])
                if live_leaders[record]:
                    touched[np.uint64(touched_count)] = record
                    touched_count += scores[record] == 0
                    scores[record] += weight
                    posting_count += 1
                    if posting_count == 2 * budget:
                        break
        heap, min_score = heaps[row], 0.0
        for index in range(touched_count):
            record = np.uint64(touched[index])
            score = np.float64(scores[record] * postings.inverse_norms[record])
            scores[record] = 0
            if score >= min_score:
                min_score = collect_hit(heap, score, np.int64(record))  # type: ignore[arg-type]
