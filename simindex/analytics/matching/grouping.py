"""Groups of fuzzy duplicates within one table."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from simindex.analytics.matching.matcher import Matcher, compute_scores, select_records
from simindex.analytics.matching.retrieval import RecordIndex
from simindex.runtime.arrays import Array

# Two groups are not merged if the mean score between them is this far below the threshold. That
# keeps a vague record, such as a surname alone, from chaining unrelated ones.
_MAX_MEAN_SHORTFALL = 0.15

Group = list[tuple[int, float]]  # record ids, each with its best score with another member


def group_duplicates(texts: Sequence[str], threshold: float) -> list[Group]:
    """Return the groups of at least two `texts`, each in ascending order."""
    index = RecordIndex(texts)
    first_ids, second_ids, scores = _score_pairs(index)
    roots = _merge_groups(first_ids, second_ids, scores, threshold)
    best_scores: dict[int, float] = {}
    is_link = scores >= threshold
    for first, second, score in zip(
        first_ids[is_link].tolist(),
        second_ids[is_link].tolist(),
        scores[is_link].tolist(),
        strict=True,
    ):
        if roots[first] == roots[second]:
            for leader in first, second:
                best_scores[leader] = max(score, best_scores.get(leader, 0.0))
    groups: defaultdict[int, Group] = defaultdict(list)
    has_words = np.diff(index.records.arrays.record_offsets) > 0
    for record_id, leader in enumerate(index.leaders.tolist()):
        if has_words[record_id]:
            group = groups[roots.get(leader, leader)]
            group.append((record_id, best_scores[leader] if group and record_id == leader else 1.0))
    return [group for group in groups.values() if len(group) > 1]


def _score_pairs(index: RecordIndex) -> tuple[Array, Array, Array]:
    """Return distinct pairs of leaders, and the mean score of their one or two directions."""
    matcher, selections = Matcher([index]), [select_records(index, None)]
    key_blocks, score_blocks, first_row = [np.zeros(0, np.int64)], [np.zeros(0)], 0
    for leader_ids, distances in matcher.rank_candidates(
        index.records, index.leader_ids, selections
    ):
        query_ids = index.leader_ids[first_row : first_row + len(leader_ids), None]
        first_row += len(leader_ids)
        is_pair = (leader_ids >= 0) & (leader_ids != query_ids)
        keys = np.minimum(query_ids, leader_ids) << 32 | np.maximum(query_ids, leader_ids)
        key_blocks.append(keys[is_pair])
        # Duplicates are rivals of each other, so ambiguity is no evidence here.
        score_blocks.append(compute_scores(distances, penalty=0)[is_pair])
    keys, pair_ids = np.unique(np.concatenate(key_blocks), return_inverse=True)
    sums = np.bincount(pair_ids, np.concatenate(score_blocks), len(keys))
    return keys >> 32, keys & 0xFFFFFFFF, sums / np.bincount(pair_ids, minlength=len(keys))


def _merge_groups(
    first_ids: Array, second_ids: Array, scores: Array, threshold: float
) -> dict[int, int]:
    """Single linkage, strongest link first, with a veto by average linkage.

    Returns the root of each leader that has a link.
    """
    is_link = scores >= threshold
    linked_ids = np.union1d(first_ids[is_link], second_ids[is_link])
    is_relevant = np.isin(first_ids, linked_ids) & np.isin(second_ids, linked_ids)
    order = np.flatnonzero(is_relevant)[np.argsort(-scores[is_relevant], kind="stable")]
    pairs = list(
        zip(
            first_ids[order].tolist(),
            second_ids[order].tolist(),
            scores[order].tolist(),
            strict=True,
        )
    )
    roots = {leader: leader for leader in linked_ids.tolist()}
    members = {leader: [leader] for leader in roots}
    # For two roots, the sum of the known scores between their groups, and their number.
    totals: dict[int, dict[int, tuple[float, int]]] = {leader: {} for leader in roots}
    for first, second, score in pairs:
        totals[first][second] = totals[second][first] = score, 1
    for first, second, _ in pairs[: np.count_nonzero(is_link)]:
        absorbed, root = sorted((roots[first], roots[second]), key=lambda id: len(members[id]))
        if absorbed == root:
            continue
        score_sum, count = totals[root][absorbed]
        if score_sum < (threshold - _MAX_MEAN_SHORTFALL) * count:
            continue
        for other, (score_sum, count) in totals.pop(absorbed).items():
            del totals[other][absorbed]
            if other != root:
                previous_sum, previous_count = totals[root].get(other, (0.0, 0))
                total = previous_sum + score_sum, previous_count + count
                totals[root][other] = totals[other][root] = total
        roots.update(dict.fromkeys(members[absorbed], root))
        members[root] += members.pop(absorbed)
    return roots
