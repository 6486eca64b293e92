"""The plans that `plan_query` chooses."""

import pytest

from simindex.search.planner import plan_query
from simindex.search.query.parser import QueryParser
from simindex.search.request import SearchRequest
from tests.corpora import WORDS

LONG_QUERY = " ".join(WORDS[:25])


@pytest.fixture(scope="module")
def make_plan(make_index):
    """Plan a query on a small index of records, with changes to its profile."""
    searcher = make_index(["red fox", "the red hen", LONG_QUERY])._state.searcher

    def make_plan(text, profile=(), **options):
        request, reader = SearchRequest(**options), searcher.reader
        parser = QueryParser(
            reader, searcher.bm25, searcher._speller, request, reader.select_passages(None)
        )
        index = searcher.profile._replace(**dict(profile))
        return plan_query(text, parser.parse(text or ""), request, index)

    return make_plan


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("red", {}, ("hybrid", None, "top_hits")),
        ("red", {"mode": "wmd", "rerank": "jaro"}, ("wmd", "measure", "top_hits")),
        ("red", {"rerank": "wmd"}, ("hybrid", "wmd", "top_hits")),
        ("red", {"rerank": max, "count": True}, ("hybrid", "function", "all_matches")),
        ("red", {"sort": "price", "rerank": "wmd"}, ("keyword", None, "sorted")),
        ("red -hen", {"syntax": True}, ("hybrid", None, "all_matches")),
        (None, {}, (None, None, "all_matches")),
        (None, {"vector": [1.0]}, ("vector", None, "all_matches")),
        (None, {"vector": [1.0], "sort": "price"}, ("vector", None, "sorted")),
    ],
)
def test_scorer_rescorer_and_collector(make_plan, text, options, expected):
    plan = make_plan(text, **options)
    assert (plan.scorer, plan.rescorer, plan.collector) == expected


@pytest.mark.parametrize(
    ("text", "profile", "options", "expected"),
    [
        ("red fox", {}, {}, "max_score"),
        (" ".join(WORDS[:24]), {}, {}, "max_score"),
        (LONG_QUERY, {}, {}, "by_document"),
        ("red fox", {"has_labels": True}, {}, "by_document"),
        ("red fox", {}, {"per_document": True}, "max_score"),
        ("red fox", {"has_split_documents": True}, {"per_document": True}, "by_document"),
        ("red fox", {}, {"match": "all"}, "conjunction"),
        ("red fox", {}, {"match": "all", "count": True}, "max_score"),
        ("red fox", {"has_labels": True}, {"match": "all"}, "by_document"),
        ("red fox", {}, {"match": "all", "mode": "hybrid"}, "max_score"),
        ("red fox", {"has_ann_index": True}, {"match": "all", "mode": "hybrid"}, "conjunction"),
        ("+red fox", {"has_ann_index": True}, {"syntax": True, "mode": "hybrid"}, "max_score"),
    ],
)
def test_bm25_algorithm(make_plan, text, profile, options, expected):
    plan = make_plan(text, profile, **{"mode": "keyword"} | options)
    assert plan.bm25.algorithm == expected
    has_constraint = "match" in options or "syntax" in options
    assert (plan.prefilter is not None) == (has_constraint and expected != "conjunction")


def test_only_single_round_plans_are_batchable(make_plan):
    for options in {}, {"topn": 4, "offset": 6, "min_score": 0.5}, {"mode": "keyword", "topn": 100}:
        assert make_plan("red", **options).is_batchable
    for options in {"offset": 1}, {"per_document": True}, {"rerank": "wmd"}, {"mode": "vector"}:
        assert not make_plan("red", **options).is_batchable
