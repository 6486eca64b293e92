"""Collects the top hits of a scorer, such that consecutive pages equal one long result.

An approximate scorer's top ten depend on how many hits it is asked for. It is therefore always
asked in the same sequence of rounds, each over the passages that earlier rounds did not return.
"""

import numpy as np

from simindex.runtime.arrays import Array
from simindex.search.index_reader import DocIdSet, IndexReader, subtract_passages
from simindex.search.ranking import EMPTY_RANKING, Ranking, concatenate_rankings
from simindex.search.scoring.scorers import Scorer

# Each round is this many times the previous one, so rounds are few and the first ones cheap.
_ROUND_GROWTH_FACTOR = 3


def collect_top_hits(
    scorer: Scorer,
    reader: IndexReader,
    doc_sets: list[DocIdSet],
    hit_count: int,
    per_document: int,
    first_round_size: int | None,
) -> Ranking:
    """Return the first `hit_count` hits, with at most `per_document` from a document, unless 0.

    `first_round_size` is as in `QueryPlan`. A batch of several queries must end in the first round.
    """
    rounds: list[Ranking] = []
    collected_ids = EMPTY_RANKING.passage_ids
    round_size = first_round_size or hit_count
    while doc_sets and hit_count > 0:
        allowed_count = 0
        for doc_set in doc_sets:
            allowed_count += doc_set.size
        k = min(round_size, allowed_count)
        ranking = scorer.find_top_k(doc_sets, k)
        if not (rounds or per_document) and hit_count <= round_size:
            return ranking if k <= hit_count else ranking.select_ranks(0, hit_count)
        retrieved_count = len(ranking.passage_ids)
        is_exhausted = retrieved_count < k or retrieved_count == allowed_count <= round_size
        if per_document:
            ranking = limit_per_document(reader, ranking, collected_ids, per_document)
        ranking = ranking.select_ranks(0, min(round_size, hit_count))
        rounds.append(_cap_scores(ranking, rounds[-1].scores[-1]) if rounds else ranking)
        hit_count -= len(ranking.passage_ids)
        if is_exhausted or not hit_count:
            break
        collected_ids = np.concatenate([collected_ids, ranking.passage_ids])
        doc_sets = subtract_collected(reader, doc_sets, collected_ids, per_document)
        round_size = _ROUND_GROWTH_FACTOR * round_size if first_round_size else hit_count
    return concatenate_rankings(rounds)


def rank_within_documents(reader: IndexReader, passage_ids: Array) -> Array:
    """Return for each passage the number of earlier ones in `passage_ids` from its document."""
    counts: dict[int, int] = {}
    ranks = []
    for key in reader.get_document_keys(passage_ids).tolist():
        ranks.append(rank := counts.get(key, 0))
        counts[key] = rank + 1
    return np.array(ranks, np.int64)


def limit_per_document(
    reader: IndexReader, ranking: Ranking, collected_ids: Array, per_document: int
) -> Ranking:
    """Drop the hits that, after `collected_ids`, exceed `per_document` for their document."""
    ranks = rank_within_documents(reader, np.concatenate([collected_ids, ranking.passage_ids]))
    return ranking.select(ranks[len(collected_ids) :] < per_document)


def subtract_collected(
    reader: IndexReader, doc_sets: list[DocIdSet], collected_ids: Array, per_document: int
) -> list[DocIdSet]:
    """Remove `collected_ids`, and the documents that have `per_document` hits among them."""
    if per_document:
        is_last = rank_within_documents(reader, collected_ids) == per_document - 1
        doc_sets = subtract_passages(doc_sets, collected_ids[is_last], whole_documents=True)
    return subtract_passages(doc_sets, collected_ids, whole_documents=False)


def _cap_scores(ranking: Ranking, max_score: float) -> Ranking:
    """Cap the scores at the previous round's lowest, and scale the signals to match."""
    scores = np.minimum(ranking.scores, max_score)
    scale = np.divide(scores, ranking.scores, out=np.ones(len(scores)), where=ranking.scores != 0)
    signals = {name: values * scale for name, values in ranking.signals.items()}
    return ranking._replace(scores=scores, signals=signals)
