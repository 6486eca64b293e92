"""Keyword and hybrid queries beside keyword engines, on two corpora and with two query types."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import simindex
from tools.benchmark import THREADS, internals, jobs, peers
from tools.benchmark.engines import Fts5, Pisa, Tantivy, extract_content_words
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import (
    CallTimings,
    run_in_new_process,
    time_batch_per_item,
    time_call,
    time_calls,
)
from tools.benchmark.workspace import SPEED_CORPORA, Workspace, sample_evenly

_MODES = {"Keyword": {"mode": "keyword", "correct": False}, "Hybrid": {}}
FTS5_SAMPLE_SIZE = 50  # It takes some tens of milliseconds a query.


def make_text_search(index: simindex.Index, **options: Any) -> Callable[[str], list[str]]:
    """A search that reads the text of each hit, as the peers must."""
    return lambda query: [hit.text for hit in index.search(query, **options)]


def compare_timings(
    measure: str,
    timings: CallTimings,
    peer: str,
    peer_timings: CallTimings,
    quality: str = "",
) -> Row:
    sample = f"{len(timings.results)} queries (the peer {len(peer_timings.results)}), the best pass"
    first_pass = (
        f"first pass {format_value(timings.first)} against {format_value(peer_timings.first)}"
    )
    note = "; ".join(filter(None, (quality, sample, first_pass)))
    return Row(measure, timings.best, peer, peer_timings.best, note)


def _remove_stop_words(queries: list[str]) -> list[str]:
    return [" ".join(extract_content_words(query)) for query in queries]


def _list_workloads(workspace: Workspace) -> Iterator[tuple[str, str, list[str]]]:
    """Each corpus with each query type."""
    for corpus in SPEED_CORPORA:
        yield corpus, "questions", workspace.read_questions()
        yield corpus, "short queries", workspace.sample_short_queries(corpus)


def measure_tantivy(workspace: Workspace) -> Iterator[Row]:
    for corpus, query_type, queries in _list_workloads(workspace):
        peer = Tantivy(workspace.prepare_keyword_peer("tantivy", corpus).path)
        peer_result = time_calls(peer.search, _remove_stop_words(queries))
        for name, options in _MODES.items():
            simindex_result = time_calls(
                make_text_search(workspace.open_index(corpus), **options), queries
            )
            quality = "respelling off" if options else "respelling on"
            yield compare_timings(
                f"{name}, {corpus}, {query_type}", simindex_result, "tantivy", peer_result, quality
            )


def measure_exactness(workspace: Workspace) -> Iterator[Row]:
    index, questions, exact_count = (
        workspace.open_index(),
        sample_evenly(workspace.read_questions(), 100),
        0,
    )
    for question in questions:
        scores = [hit.score for hit in index.search(question, **_MODES["Keyword"])]
        expected = internals.scan_bm25(index, question)
        exact_count += len(scores) == len(expected) and np.allclose(scores, expected, atol=1e-6)
    measure, note = "Keyword queries with the top 10 of a full scan", f"{len(questions)} questions"
    yield Row(measure, exact_count / len(questions), note=note, unit="fraction")


def measure_fts5(workspace: Workspace) -> Iterator[Row]:
    for corpus, query_type, queries in _list_workloads(workspace):
        sample, peer = (
            sample_evenly(queries, FTS5_SAMPLE_SIZE),
            Fts5(workspace.prepare_keyword_peer("FTS5", corpus).path),
        )
        peer_result = time_calls(
            peer.search, [Fts5.format_disjunction(extract_content_words(query)) for query in sample]
        )
        simindex_result = time_calls(
            make_text_search(workspace.open_index(corpus), **_MODES["Keyword"]), sample
        )
        yield compare_timings(
            f"Keyword, {corpus}, {query_type}", simindex_result, "SQLite FTS5", peer_result
        )


def measure_pisa(workspace: Workspace) -> Iterator[Row]:
    for corpus, query_type, queries in _list_workloads(workspace):
        path, peer_queries = (
            workspace.prepare_keyword_peer("PISA", corpus).path,
            _remove_stop_words(queries),
        )
        peer_result, algorithm = min(
            (time_batch_per_item(Pisa(path, name).search_many, peer_queries), name)
            for name in Pisa.ALGORITHMS
        )
        simindex_result = time_batch_per_item(
            partial(workspace.open_index(corpus).search_many, threads=1, **_MODES["Keyword"]),
            queries,
        )
        note = f"one thread each; PISA's quickest is {algorithm}, and it returns no text"
        yield Row(
            f"Keyword, {corpus}, {query_type}, as a batch",
            simindex_result,
            "PISA",
            peer_result,
            note,
        )


def measure_bm25s(workspace: Workspace) -> Iterator[Row]:
    search = peers.create_bm25s_search(
        peers.open_bm25s(workspace.prepare_keyword_peer("bm25s").path)
    )
    simindex_result = time_calls(
        make_text_search(workspace.open_index(), **_MODES["Keyword"]), workspace.read_questions()
    )
    peer_result = time_calls(search, workspace.read_questions())
    yield compare_timings(
        "Keyword, simplewiki, questions", simindex_result, "bm25s with numba", peer_result
    )


def _time_in_threads(search: Callable[[str], Any], queries: list[str], threads: int) -> float:
    partitions = [queries[first::threads] for first in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        run = time_call(
            lambda: list(pool.map(lambda partition: list(map(search, partition)), partitions))
        )
    return run.seconds / len(queries)


def measure_threads(workspace: Workspace) -> Iterator[Row]:
    for corpus in SPEED_CORPORA:
        path, queries = (
            workspace.prepare_index(corpus).path,
            workspace.read_questions() + workspace.sample_short_queries(corpus),
        )
        batches = [
            run_in_new_process(jobs.time_batches_on_cores, path, queries, _MODES, cores).value
            for cores in (THREADS, 1)
        ]
        for name, options in _MODES.items():
            parallel, serial = (seconds[name] for seconds in batches)
            note = f"a query of {len(queries):,}, long and short"
            yield Row(
                f"{name}, {corpus}, search_many on two cores", parallel, "one core", serial, note
            )
            search = make_text_search(workspace.open_index(corpus), **options)
            rounds = [
                [_time_in_threads(search, queries, thread_count) for thread_count in (THREADS, 1)]
                for _ in range(3)
            ]
            parallel, serial = map(min, zip(*rounds, strict=True))
            yield Row(
                f"{name}, {corpus}, two threads of the caller", parallel, "one thread", serial, note
            )
