"""Word Mover's Distance (Kusner et al. 2015), and exact top-k search pruned by lower bounds."""

import heapq
import math
from collections.abc import Iterable

import numpy as np

from simindex.embeddings.bag_of_words import Bags, compute_word_distances
from simindex.errors import InputError
from simindex.measures.transport import solve_transport
from simindex.results import Flow
from simindex.runtime.arrays import Array, make_balanced_slices
from simindex.runtime.parallel import make_slices
from simindex.runtime.top_k import ScoredIds
from simindex.search.index_reader import DocIdSet
from simindex.search.statistics import QueryWord
from simindex.search.wmd_bounds import compute_lower_bounds, compute_mean_costs, normalize_bags

# Smaller flows are rounding errors of the solver.
_MIN_FLOW = 1e-12
# Distances are rounded to this many decimals, so that rounding errors cannot break a tie.
_DISTANCE_DECIMALS = 9
# An upper bound, with a wide margin, on the error of a float32 mean of costs.
_FLOAT32_TOLERANCE = 1e-5

# Time and memory grow with the number of pairs of distinct words. This many, as in two texts of
# 3,000 distinct words each, take a few seconds and half a gigabyte.
MAX_PAIRS = 10_000_000
# The limit on the sum over a search's passages. A short query may scan a whole index, so for it
# only passages with more than `_MAX_EXEMPT_PAIRS` count.
MAX_PAIRS_PER_SEARCH = 50_000_000
_MAX_SHORT_QUERY_WORDS, _MAX_EXEMPT_PAIRS = 500, 250_000
# Passages per kernel call of a scan. Python handles Ctrl-C between calls.
_SCAN_BLOCK_SIZE = 1 << 20


def compute_flows(
    vectors: Array, a: list[QueryWord], b: list[QueryWord], a_weights: Array, b_weights: Array
) -> tuple[float, list[Flow]]:
    """Return the distance and the optimal flows. It is infinite if exactly one text is empty."""
    if not a or not b:
        return (math.inf if a or b else 0.0), []
    _check_pair_count(len(a), len(b))
    unknown_ids: dict[str, int] = {}
    a_ids, b_ids = _assign_word_ids(a, unknown_ids), _assign_word_ids(b, unknown_ids)
    costs = compute_word_distances(vectors, a_ids, b_ids)
    distance, plan = solve_transport(a_weights, b_weights, costs)
    return distance, [
        Flow(a[row].text, b[column].text, float(plan[row, column]), float(costs[row, column]))
        for row, column in zip(*np.nonzero(plan > _MIN_FLOW), strict=True)
    ]


def _assign_word_ids(words: Iterable[QueryWord], unknown_ids: dict[str, int]) -> Array:
    """Return vocabulary ids. Each unknown word gets a distinct negative id in `unknown_ids`."""
    word_ids = [
        word.id if word.id >= 0 else unknown_ids.setdefault(word.text, -1 - len(unknown_ids))
        for word in words
    ]
    return np.array(word_ids, np.int32)


def _check_pair_count(first_size: int, second_size: int) -> None:
    if first_size * second_size > MAX_PAIRS:
        raise InputError(
            f"Word Mover's Distance compares up to {MAX_PAIRS:,} pairs of distinct words, and "
            f"these texts have {first_size:,} × {second_size:,}; compare shorter texts"
        )


class WmdSearcher:
    """Collects the exact `k` nearest passages to one query."""

    def __init__(
        self, vectors: Array, stop_word_mask: Array, words: list[QueryWord], k: int
    ) -> None:
        self._vectors = vectors
        self._stop_word_mask = stop_word_mask
        self._query_ids = _assign_word_ids(words, {})
        counts = np.array([word.term_frequency for word in words], np.float64)
        self._query_masses = counts / counts.sum()
        self._k = k
        # This many passages usually give a k-th distance that prunes most of the others.
        self._initial_batch_size = max(128, 4 * k)
        self._heap: list[tuple[float, int]] = []  # A max-heap of (distance, passage id).
        self._pair_count = 0  # Toward `MAX_PAIRS_PER_SEARCH`.
        self._vocabulary_costs: Array | None = None  # (vocabulary, query), cached by a scan.

    def search(self, selections: list[DocIdSet]) -> None:
        """Collect from all passages in `selections`."""
        if not len(self._query_ids):
            return
        token_count = sum(
            selection.size * selection.segment.postings.mean_length for selection in selections
        )
        # A scan compares the query with the whole vocabulary, which pays only for enough tokens.
        is_long_query = len(self._query_ids) > _MAX_SHORT_QUERY_WORDS
        if is_long_query or token_count < len(self._stop_word_mask):
            for selection in selections:
                self._collect_selection(selection)
            return
        word_costs = self._compute_word_costs()
        for selection in selections:
            self._scan_selection(selection.exclude_blank(), word_costs)

    def collect_passages(self, passage_ids: Array, bags: Bags) -> None:
        """Collect from the passages with these ascending ids and bags of words."""
        if not (len(passage_ids) and len(self._query_ids)):
            return
        columns, masses, offsets = normalize_bags(*bags, self._stop_word_mask)
        self._check_pair_limits(np.diff(offsets))
        if len(columns) * len(self._query_ids) <= MAX_PAIRS:
            self._collect_block(passage_ids, bags.word_ids, columns, masses, offsets)
            return
        # Smaller blocks bound the cost matrix, and the latency of Ctrl-C.
        for block in make_balanced_slices(offsets, MAX_PAIRS // len(self._query_ids)):
            block_offsets = offsets[block.start : block.stop + 1]
            entries = slice(block_offsets[0], block_offsets[-1])
            used_columns, block_columns = np.unique(columns[entries], return_inverse=True)
            self._collect_block(
                passage_ids[block],
                bags.word_ids[used_columns],
                block_columns.astype(np.int32),
                masses[entries],
                block_offsets - block_offsets[0],
            )

    def get_top_k(self) -> ScoredIds:
        """Return the passages, nearest first, with the score 1 / (1 + distance)."""
        ranked = sorted(self._heap)
        passage_ids = np.array([passage_id for _, passage_id in ranked], np.int64)
        return passage_ids, np.array([1 / (1 + distance) for distance, _ in ranked])

    def _compute_word_costs(self) -> Array:
        """Return each vocabulary word's distance to the nearest query word."""
        word_ids, minima = np.arange(len(self._stop_word_mask), dtype=np.int32), []
        for block in make_slices(len(word_ids), MAX_PAIRS // len(self._query_ids)):
            costs = compute_word_distances(self._vectors, word_ids[block], self._query_ids)
            # numpy reduces short rows slowly, so a transposed copy is faster.
            minima.append(costs.T.copy().min(axis=0))
        self._vocabulary_costs = costs if len(minima) == 1 else None
        return np.concatenate(minima)

    def _scan_selection(self, selection: DocIdSet, word_costs: Array) -> None:
        """Collect growing batches in order of a bound that needs no bags, until all are pruned."""
        segment, passage_ids = selection.segment, selection.passage_ids
        bounds = np.empty(selection.size, np.float32)
        for block in make_slices(len(passage_ids), _SCAN_BLOCK_SIZE):
            compute_mean_costs(
                *segment.forward_index,
                passage_ids[block],
                word_costs,
                self._stop_word_mask,
                bounds[block],
            )
        batch_size = self._initial_batch_size
        while (is_competitive := bounds <= self._get_max_competitive_bound()).any():
            passage_ids, bounds = passage_ids[is_competitive], bounds[is_competitive]
            is_last_batch = batch_size >= len(bounds)
            cutoff = np.inf if is_last_batch else np.partition(bounds, batch_size)[batch_size]
            in_batch = bounds <= cutoff
            self._collect_selection(
                DocIdSet(segment, selection.passage_base, passage_ids=passage_ids[in_batch])
            )
            passage_ids, bounds = passage_ids[~in_batch], bounds[~in_batch]
            batch_size *= 8

    def _collect_selection(self, selection: DocIdSet) -> None:
        for passage_ids, bags in selection.iter_bag_blocks():
            self.collect_passages(passage_ids, bags)

    def _check_pair_limits(self, bag_sizes: Array) -> None:
        query_size = len(self._query_ids)
        _check_pair_count(query_size, int(bag_sizes.max(initial=0)))
        pair_counts = bag_sizes * query_size
        max_exempt_pairs = _MAX_EXEMPT_PAIRS if query_size <= _MAX_SHORT_QUERY_WORDS else 0
        self._pair_count += int(pair_counts[pair_counts > max_exempt_pairs].sum())
        if self._pair_count > MAX_PAIRS_PER_SEARCH:
            raise InputError(
                f"a search by Word Mover's Distance compares up to {MAX_PAIRS_PER_SEARCH:,} pairs "
                f"of words, and a query of {query_size:,} distinct words "
                "needs more; shorten the query, or re-rank fewer candidates"
            )

    def _collect_block(
        self, passage_ids: Array, word_ids: Array, columns: Array, masses: Array, offsets: Array
    ) -> None:
        """Order bags by the relaxed bound, prune batches by ICT, and solve the rest exactly."""
        if self._vocabulary_costs is None:
            costs = compute_word_distances(self._vectors, word_ids, self._query_ids)
        else:
            costs = self._vocabulary_costs[word_ids]

        def sort_by_bound(bag_indices: Array, use_capacities: bool) -> tuple[Array, Array]:
            bounds = compute_lower_bounds(
                columns, masses, offsets, costs, self._query_masses, bag_indices, use_capacities
            ).round(_DISTANCE_DECIMALS)
            order = np.lexsort((bag_indices, bounds))
            return bag_indices[order], bounds[order]

        candidates, relaxed_bounds = sort_by_bound(np.arange(len(passage_ids)), False)
        start, batch_size = 0, self._initial_batch_size
        while start < len(candidates) and self._is_competitive(
            relaxed_bounds[start], passage_ids[candidates[start]]
        ):
            batch, bounds = sort_by_bound(candidates[start : start + batch_size], True)
            for bag, bound in zip(batch.tolist(), bounds.tolist(), strict=True):
                if not self._is_competitive(bound, passage_id := int(passage_ids[bag])):
                    break
                entries = slice(offsets[bag], offsets[bag + 1])
                distance, _ = solve_transport(
                    masses[entries], self._query_masses, costs[columns[entries]]
                )
                push = heapq.heappush_max if len(self._heap) < self._k else heapq.heappushpop_max
                push(self._heap, (round(distance, _DISTANCE_DECIMALS), passage_id))
            start, batch_size = start + batch_size, 2 * batch_size

    def _is_competitive(self, bound: float, passage_id: int) -> bool:
        return len(self._heap) < self._k or (bound, passage_id) < self._heap[0]

    def _get_max_competitive_bound(self) -> float:
        return self._heap[0][0] + _FLOAT32_TOLERANCE if len(self._heap) == self._k else math.inf
