"""What a search box needs: phrases, all words, keystrokes, filters, facets and sorting."""

import random
from collections.abc import Iterator
from statistics import fmean, median, quantiles
from typing import Any

import simindex
from tools.benchmark.engines import Fts5, Tantivy, extract_content_words, split_words
from tools.benchmark.suites.keywords import FTS5_SAMPLE_SIZE, compare_timings, make_text_search
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import time_call, time_calls
from tools.benchmark.workspace import Workspace, sample_evenly

_RECORD_COUNT = 500_000
_MARKER = "stocktaken"  # A word that a fifth of the records get, and that no other has.
_BRANDS = [f"brand {number}" for number in range(100)]
_MAX_PRICE_CENTS = 100_000  # Prices are spread evenly below this.


def _compare_matching(
    workspace: Workspace, measure: str, queries: dict[str, str], **options: Any
) -> Iterator[Row]:
    """`queries` maps each query to its equivalent in tantivy's syntax."""
    index, peer = workspace.open_index(), Tantivy(workspace.prepare_keyword_peer("tantivy").path)
    options |= {"correct": False}
    counts = [
        (index.search(query, mode="keyword", count=True, **options).total, peer.count(peer_query))
        for query, peer_query in queries.items()
    ]
    agreement = fmean(count == peer_count for count, peer_count in counts)
    totals = " against ".join(f"{sum(side):,}" for side in zip(*counts, strict=True))
    peer_result = time_calls(peer.search, list(queries.values()))
    for mode in ("keyword", "hybrid"):
        simindex_result = time_calls(make_text_search(index, mode=mode, **options), list(queries))
        quality = f"{agreement:.0%} have as many matches ({totals} in all)"
        yield compare_timings(
            f"{measure}, {mode}", simindex_result, "tantivy", peer_result, quality
        )


def measure_phrases(workspace: Workspace) -> Iterator[Row]:
    rng, queries = random.Random(0), []
    for words in map(split_words, sample_evenly(workspace.read_sentences(), 400)):
        if len(words) >= (size := rng.choice([2, 3])):
            start = rng.randint(0, len(words) - size)
            queries.append('"' + " ".join(words[start : start + size]) + '"')
    yield from _compare_matching(
        workspace, "Phrase", {query: query for query in queries}, syntax=True
    )
    sample = sample_evenly(queries, FTS5_SAMPLE_SIZE)
    simindex_result = time_calls(
        make_text_search(workspace.open_index(), mode="keyword", syntax=True), sample
    )
    peer_result = time_calls(Fts5(workspace.prepare_keyword_peer("FTS5").path).search, sample, 1)
    yield compare_timings("Phrase, keyword", simindex_result, "SQLite FTS5", peer_result)


def measure_all_words(workspace: Workspace) -> Iterator[Row]:
    queries = {
        query: " ".join(f"+{word}" for word in words)
        for query in workspace.sample_short_queries()
        if len(words := extract_content_words(query)) > 1
    }
    yield from _compare_matching(workspace, 'match="all"', queries, match="all")


def measure_keystrokes(workspace: Workspace) -> Iterator[Row]:
    index = workspace.open_index()
    queries = sample_evenly(workspace.read_questions(), 100) + sample_evenly(
        workspace.sample_short_queries(), 100
    )
    search_whole, search_prefix = make_text_search(index), make_text_search(index, prefix=True)
    time_calls(search_whole, workspace.read_questions()[1::2], 1)
    time_calls(search_prefix, [query[:-3] for query in workspace.read_questions()[1::10]], 1)
    baseline = median(time_call(search_whole, query).seconds for query in queries)
    prefixes = [query[:end] for query in queries for end in range(1, len(query) + 1)]
    seconds = [time_call(search_prefix, text).seconds for text in prefixes]
    note = f"{len(prefixes):,} keystrokes of {len(queries)} queries, in one pass"
    yield Row("A keystroke, median", median(seconds), "a whole query", baseline, note)
    slowest, text = max(zip(seconds, prefixes, strict=True))
    note = f"{text!r}; 99% take under {format_value(quantiles(seconds, n=100)[-1])}"
    yield Row("The slowest keystroke", slowest, "a whole query", baseline, note)


def _generate_records(workspace: Workspace) -> list[dict[str, Any]]:
    """Sentences with synthetic fields, which are independent of their words and their order."""
    rng = random.Random(0)
    return [
        {
            "text": f"{text} {_MARKER}" if rng.random() < 0.2 else text,
            "brand": rng.choice(_BRANDS),
            "category": f"category {min(int(rng.paretovariate(1)), 20)}",
            "price": rng.randrange(_MAX_PRICE_CENTS) / 100,
        }
        for text in sample_evenly(workspace.read_sentences(), _RECORD_COUNT)
    ]


def _time_filters(index: simindex.Index, questions: list[str]) -> Iterator[Row]:
    rng = random.Random(0)

    def make_price_filter(percent: int) -> dict[str, Any]:
        width = _MAX_PRICE_CENTS * percent // 100
        start = rng.randrange(_MAX_PRICE_CENTS - width)
        return {"price": {"gte": start / 100, "lt": (start + width) / 100}}

    def make_brand_filter(percent: int) -> dict[str, Any]:
        selected = rng.sample(_BRANDS, min(percent, 100 - percent))
        return {"brand": selected if percent <= 50 else {"ne": selected}}

    for mode in ("hybrid", "keyword"):
        baseline = time_calls(make_text_search(index, mode=mode), questions).best
        for field, make_filter in ("prices", make_price_filter), ("brands", make_brand_filter):
            for percent in (1, 50, 99):
                cases = [(question, make_filter(percent)) for question in questions]
                calls = time_calls(
                    lambda case, mode=mode: make_text_search(index, mode=mode, where=case[1])(
                        case[0]
                    ),
                    cases,
                )
                measure = f"Filter on {field} that keeps {percent}%, {mode}"
                note = f"{len(index.documents):,} records; another filter for each query"
                yield Row(measure, calls.best, "no filter", baseline, note)


def _compare_facets(index: simindex.Index, peer: Tantivy) -> Iterator[Row]:
    fields, repeats = ["brand", "category"], [_MARKER] * 30
    matches = f"{index.search(_MARKER, count=True).total:,} matches"

    def search_with_facets(query: str) -> Any:
        hits = index.search(query, mode="keyword", facets=fields)
        return [hit.text for hit in hits], hits.facets

    simindex_result = time_calls(search_with_facets, repeats)
    peer_result = time_calls(
        lambda query: (peer.search(query), peer.count_facets(query, fields)), repeats
    )
    aggregation = time_calls(lambda query: peer.count_facets(query, fields), repeats)
    verdict = "the same" if simindex_result.results[0][1] == aggregation.results[0] else "DIFFERENT"
    note = f"{matches}; {verdict} counts; "
    note += f"tantivy's aggregation alone takes {format_value(aggregation.best)}"
    yield Row(
        "Ten hits and facets on two fields", simindex_result.best, "tantivy", peer_result.best, note
    )
    simindex_result = time_calls(
        lambda query: [hit.metadata["price"] for hit in index.search(query, sort="-price")], repeats
    )
    peer_result = time_calls(
        lambda query: peer.search(query, "price", order_by_field="price"), repeats
    )
    verdict = "the same" if simindex_result.results[0] == peer_result.results[0] else "DIFFERENT"
    yield Row(
        "Sort by price",
        simindex_result.best,
        "tantivy",
        peer_result.best,
        f"{matches}; {verdict} prices",
    )


def measure_records(workspace: Workspace) -> Iterator[Row]:
    rows, path = _generate_records(workspace), workspace.scratch / "tantivy"
    index = workspace.build_in_process(rows)
    Tantivy.build(path, rows, labels=["brand", "category"], numbers=["price"])
    del rows  # Otherwise the garbage collector would traverse them during the queries.
    yield from _time_filters(index, sample_evenly(workspace.read_questions(), 100))
    yield from _compare_facets(index, Tantivy(path))
