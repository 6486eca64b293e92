"""The ranked passages that scorers return and collectors combine."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simindex.runtime.arrays import Array
from simindex.runtime.kernels import gil_kernel
from simindex.runtime.top_k import decode_id, decode_score


class Ranking(NamedTuple):
    """The hits of a batch of queries as parallel arrays, ordered by query and then by rank."""

    query_indexes: Array  # int64, within the batch
    passage_ids: Array  # int64, global
    scores: Array
    signals: dict[str, Array]  # with `explain`, each feature's contribution to the scores

    def select(self, indexer: Array | slice) -> Ranking:
        signals = {name: values[indexer] for name, values in self.signals.items()}
        return Ranking(
            self.query_indexes[indexer], self.passage_ids[indexer], self.scores[indexer], signals
        )

    def select_ranks(self, start: int, stop: int) -> Ranking:
        """Return the hits of each query from rank `start`, counted from 0, to before `stop`."""
        hit_count = len(self.passage_ids)
        if not (hit_count and self.query_indexes[-1]):  # Only one query has hits.
            return self.select(slice(min(start, hit_count), min(stop, hit_count)))
        ranks = np.arange(hit_count) - self.query_indexes.searchsorted(self.query_indexes)
        return self.select((ranks >= start) & (ranks < stop))

    def select_min_score(self, min_score: float) -> Ranking:
        # float32 scores must not round the threshold.
        return self.select(self.scores.astype(np.float64) >= min_score)


def create_ranking(
    passage_ids: Array, scores: Array, signals: dict[str, Array] | None = None
) -> Ranking:
    """Return the ranking of a single query."""
    return Ranking(np.zeros(len(passage_ids), np.int64), passage_ids, scores, signals or {})


EMPTY_RANKING = create_ranking(np.zeros(0, np.int64), np.zeros(0))


def concatenate_rankings(rankings: Sequence[Ranking]) -> Ranking:
    """Join consecutive parts of one ranking. A signal that a part lacks is 0 there."""
    if len(rankings) <= 1:
        return rankings[0] if rankings else EMPTY_RANKING
    query_indexes, passage_ids, scores, _ = zip(*rankings, strict=True)
    signals = {
        name: np.concatenate(
            [part.signals.get(name, np.zeros(len(part.scores))) for part in rankings]
        )
        for name in dict.fromkeys(name for part in rankings for name in part.signals)
    }
    return Ranking(
        np.concatenate(query_indexes), np.concatenate(passage_ids), np.concatenate(scores), signals
    )


def read_heaps(heaps: Array) -> Ranking:
    """Return the ranking in a sorted heap per query, with scores capped at 1."""
    # numba is slow to return arrays, so they are allocated here.
    ids, scores = np.empty((2, heaps.size), np.int64), np.empty(heaps.size)
    hit_count = _flatten_heaps(heaps, ids, scores)
    return Ranking(ids[0, :hit_count], ids[1, :hit_count], scores[:hit_count], {})


@gil_kernel
def _flatten_heaps(heaps: Array, ids: Array, scores: Array) -> int:
    """Write each hit's query index and passage id to a column of `ids`. Return the hit count."""
    hit_count = 0
    for query_index in range(len(heaps)):
        for rank in range(heaps.shape[1]):
            entry = heaps[query_index, rank]
            if not entry:
                break
            ids[0, hit_count], ids[1, hit_count] = query_index, decode_id(entry)
            scores[hit_count] = min(1.0, decode_score(entry))
            hit_count += 1
    return hit_count
