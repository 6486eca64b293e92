"""The BM25 reference scan, which needs internals of simindex."""

from collections import Counter

import numpy as np

from simindex import Index
from simindex.analysis.term_weighting import compute_length_norm, saturate_tf
from simindex.search.query.expansion import QueryExpander
from simindex.search.query.parsed_query import analyze_query


def scan_bm25(index: Index, text: str) -> np.ndarray:
    """The ten best keyword scores in (0, 1], from all of the postings, with nothing pruned.

    The index must be a fresh build with no titles, so that one segment's passages are all.
    """
    searcher = index._state.searcher
    [segment], statistics = searcher.reader.segments, searcher.bm25.statistics
    query, postings = analyze_query(text, statistics), segment.postings
    expander = QueryExpander(searcher.bm25, None, searcher.reader.select_passages(None))
    query = expander.expand_query(query, ())
    scores = np.zeros(segment.passage_count)
    weights = Counter[int]()
    for word in query.content_words:
        for term, weight in zip(word.terms, word.weights, strict=True):
            weights[term] += weight * word.term_frequency
    total = sum(weights.values())
    for variant in query.variants:
        weights.setdefault(variant.word.terms[0], variant.weight)
    for term, weight in weights.items():
        if len(rows := postings.get_row_ids(term)):
            counts = postings.select_terms(np.array([term])).entries % (
                1 << postings.frequency_bits
            )
            norms = compute_length_norm(postings.lengths[rows], statistics.mean_length)
            scores[rows] += weight / total * saturate_tf(counts, norms)
    return np.sort(scores[scores > 0])[:-11:-1].clip(max=1)
