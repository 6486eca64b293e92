"""Groups of near-duplicate passages, by the cosine similarity of their word sets."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from simindex.analytics.set_join import assign_leaders
from simindex.results import Hit
from simindex.runtime.arrays import Array
from simindex.search.index_reader import IndexReader


class _WordSets(NamedTuple):
    passage_ids: Array
    word_ids: Array  # The distinct words of each passage, concatenated.
    sizes: Array

    def exclude_passages(self, passage_ids: Array) -> _WordSets:
        mask = ~np.isin(self.passage_ids, passage_ids)
        word_mask = np.repeat(mask, self.sizes)
        return _WordSets(self.passage_ids[mask], self.word_ids[word_mask], self.sizes[mask])


def find_duplicate_groups(
    reader: IndexReader, threshold: float, where: object, against: object = None
) -> list[list[Hit]]:
    """Return the groups, largest first. A hit's score is its cosine with its group's first hit.

    With `against`, the first hit of each group matches that filter, and the others match `where`.
    """
    sets, leader_count = _read_word_sets(reader, where), None
    if against is not None:
        leader_sets = _read_word_sets(reader, against)
        # A passage on both sides would match itself.
        if where is None:
            sets = sets.exclude_passages(leader_sets.passage_ids)
        else:
            leader_sets = leader_sets.exclude_passages(sets.passage_ids)
        sets, leader_count = _concatenate_sets([leader_sets, sets]), len(leader_sets.sizes)
    if not len(sets.sizes):
        return []
    leaders, cosines = assign_leaders(sets.word_ids, sets.sizes, threshold, leader_count)
    members = np.flatnonzero(np.bincount(leaders)[leaders] > 1)
    members = members[np.argsort(leaders[members], kind="stable")]
    hits = reader.hit_reader.read_hits(sets.passage_ids[members], cosines[members])
    offsets = [*np.flatnonzero(members == leaders[members]).tolist(), len(hits)]
    return sorted((hits[start:end] for start, end in pairwise(offsets)), key=len, reverse=True)


def _read_word_sets(reader: IndexReader, where: object) -> _WordSets:
    """Read the passages that match `where` and contain a word."""
    blocks = [_WordSets(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64))]
    for selection in reader.select_passages(where):
        for passage_ids, bags in selection.iter_bag_blocks():
            sizes, word_ids = np.diff(bags.offsets), bags.word_ids[bags.columns]
            blocks.append(_WordSets(passage_ids[sizes > 0], word_ids, sizes[sizes > 0]))
    return _concatenate_sets(blocks)


def _concatenate_sets(blocks: list[_WordSets]) -> _WordSets:
    return _WordSets(*map(np.concatenate, zip(*blocks, strict=True)))
