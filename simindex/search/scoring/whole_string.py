"""Ranks passages that have a whole query string first, for scripts without spaces.

Their tokens are character bigrams, so BM25 alone prefers a short passage with most of a query's
bigrams to a long one with the string itself.
"""

from collections.abc import Callable

import numpy as np

from simindex.analysis.tokenizer import split_unspaced_word, tokenize
from simindex.search.index_reader import DocIdSet
from simindex.search.query.constraints import ConjunctionQuery, PhraseQuery, apply_constraint
from simindex.search.query.parsed_query import ParsedQuery
from simindex.search.ranking import Ranking, concatenate_rankings
from simindex.search.statistics import CollectionStatistics

# The whole string as typed, the string in another script variant, and all other passages.
_TIER_COUNT = 3


def split_into_tiers(
    query: ParsedQuery,
    doc_sets: list[DocIdSet],
    statistics: CollectionStatistics,
    uses_labels: bool,
) -> list[list[DocIdSet]]:
    """Return the disjoint tiers of `doc_sets`, best first. A tier may be empty."""
    phrases = [statistics.get_words(tokenize(chunk)) for chunk in query.text.split()]
    table = statistics.vocabulary.table
    any_variant = [PhraseQuery([word.terms[0] for word in words]) for words in phrases if words]
    matches = apply_constraint(doc_sets, ConjunctionQuery(any_variant), table, uses_labels)
    # Variants have the same terms but different word ids.
    as_typed = [
        PhraseQuery((), None, np.array([word.id] * (word.id >= 0), np.int32))
        for word in query.words
        if len(split_unspaced_word(word.text)) == 2
    ]
    exact_matches = apply_constraint(matches, ConjunctionQuery(as_typed), table, uses_labels)
    return [exact_matches, _subtract(matches, exact_matches), _subtract(doc_sets, matches)]


def _subtract(doc_sets: list[DocIdSet], subsets: list[DocIdSet]) -> list[DocIdSet]:
    removed_ids = {subset.passage_base: subset.passage_ids for subset in subsets}
    differences = (
        doc_set.subtract(removed_ids[doc_set.passage_base])
        if doc_set.passage_base in removed_ids
        else doc_set
        for doc_set in doc_sets
    )
    return [doc_set for doc_set in differences if doc_set.size]


def rank_by_tier(
    find_top_k: Callable[[list[DocIdSet], int], Ranking], tiers: list[list[DocIdSet]], k: int
) -> Ranking:
    """Return the top `k` of `tiers`. Each tier's scores are mapped to its own part of 0 to 1."""
    rankings = []
    for index, doc_sets in enumerate(tiers):
        if k > 0 and (size := sum(doc_set.size for doc_set in doc_sets)):
            ranking, bonus = find_top_k(doc_sets, min(k, size)), _TIER_COUNT - 1 - index
            signals = {name: values / _TIER_COUNT for name, values in ranking.signals.items()}
            if signals:
                signals["whole_string"] = np.full(len(ranking.scores), bonus / _TIER_COUNT)
            scores = (ranking.scores + bonus) / _TIER_COUNT
            rankings.append(ranking._replace(scores=scores, signals=signals))
            k -= len(scores)
    return concatenate_rankings(rankings)
