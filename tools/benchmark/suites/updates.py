"""Changes to a live index."""

import os
import random
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from statistics import fmean, median
from typing import Any

import simindex
from tools.benchmark import jobs
from tools.benchmark.suites.keywords import make_text_search
from tools.benchmark.suites.retrieval import compute_ndcg
from tools.benchmark.suites.startup import time_new_processes
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import get_bytes_written, time_call, time_calls
from tools.benchmark.workspace import Workspace, sample_evenly

_QUERY_THREADS = 16


def _copy_index(workspace: Workspace) -> simindex.Index:
    path = shutil.copy(workspace.prepare_index().path, workspace.scratch / "copy.h5")
    os.sync()  # Otherwise the first commit would wait for the whole copy to reach the disk.
    return simindex.open(path)


def _commit_documents(index: simindex.Index, documents: list[Any]) -> None:
    with index.writer() as writer:
        writer.upsert(documents)


def _load_kernels(workspace: Workspace) -> None:
    """Load the kernels of commits and merges, so that no timed operation does."""
    texts = workspace.read_questions()
    index = workspace.build_in_process(texts[:100])
    for text in texts[100:140]:
        _commit_documents(index, [text])
        index.search(text)
    _commit_documents(index, texts[140:])
    index.compact()


def measure_commits(workspace: Workspace) -> Iterator[Row]:
    _load_kernels(workspace)
    small, questions = (
        workspace.build_in_process(workspace.get_corpus_path("banking77")),
        workspace.read_questions(),
    )
    for name, index in (("banking77", small), ("simplewiki", _copy_index(workspace))):
        search = make_text_search(index)
        baseline = time_calls(search, questions[100:200]).best
        seconds, query_seconds = [], []
        for text, query in zip(questions[:100], questions[100:200], strict=True):
            seconds.append(time_call(_commit_documents, index, [text]).seconds)
            query_seconds.append(time_call(search, query).seconds)
        for measure, times, *peer in (
            ("One-document commit", seconds),
            ("The first query after it", query_seconds, "before the commits", baseline),
        ):
            note = f"mean of {len(times)}; median {format_value(median(times))}, "
            note += f"worst {format_value(max(times))}"
            yield Row(f"{measure}, {name}", fmean(times), *peer, note=note)


def measure_many_commits(
    workspace: Workspace, initial_count: int = 50_000, commit_count: int = 6000
) -> Iterator[Row]:
    _load_kernels(workspace)
    texts, questions = (
        workspace.sample_paragraphs(initial_count + commit_count),
        sample_evenly(workspace.read_questions(), 200),
    )
    split_index = len(texts) * initial_count // (initial_count + commit_count)
    index, added = workspace.build_in_process(texts[:split_index]), texts[split_index:]
    before = get_bytes_written()
    seconds = [time_call(_commit_documents, index, [text]).seconds for text in added]
    written, size = get_bytes_written() - before, sum(len(text.encode()) for text in added)
    note = f"{len(added):,} one-paragraph commits to an index of {split_index:,}"
    yield Row("Bytes written", written, "bytes of text", size, note, "bytes")
    note = f"mean {format_value(fmean(seconds))}, median {format_value(median(seconds))}"
    yield Row("The slowest of those commits", max(seconds), note=note)
    merged = simindex.open(shutil.copy(index.path, workspace.scratch / "merged.h5"))
    merged.compact()
    for mode in ("hybrid", "keyword", "vector"):
        simindex_result, peer_result = (
            time_calls(make_text_search(variant, mode=mode), questions).best
            for variant in (index, merged)
        )
        yield Row(f"After them, a {mode} query", simindex_result, "compacted", peer_result)
    simindex_result, peer_result = (
        time_new_processes(jobs.run_first_call, variant.path, "search", questions[0])
        for variant in (index, merged)
    )
    yield Row(
        "After them, the first answer of a new process", simindex_result, "compacted", peer_result
    )


def _time_concurrent_queries(index: simindex.Index, questions: list[str], commit: bool) -> float:
    """Return seconds per query over three seconds of all threads, with or without commits."""
    start, search = time.perf_counter(), make_text_search(index)

    def run_queries(thread_index: int) -> int:
        queries, count = islice(cycle(questions), thread_index * 31, None), 0
        while time.perf_counter() < start + 3:
            search(next(queries))
            count += 1
        return count

    with ThreadPoolExecutor(_QUERY_THREADS) as pool:
        counts = pool.map(run_queries, range(_QUERY_THREADS))
        for second in range(3 * commit):
            time.sleep(max(0, start + second + 0.2 - time.perf_counter()))
            _commit_documents(index, [questions[second]])
        return 3 / sum(counts)


def measure_busy_readers(workspace: Workspace) -> Iterator[Row]:
    _load_kernels(workspace)
    index, questions = _copy_index(workspace), workspace.read_questions()
    time_calls(index.search, questions, 1)
    rounds = [
        _time_concurrent_queries(index, questions, with_commits)
        for with_commits in (False, True, True, False)
    ]
    busy, quiet = fmean(rounds[1:3]), fmean(rounds[::3])
    measure = f"Throughput of {_QUERY_THREADS} query threads beside a commit a second"
    note = f"{1 / busy:,.0f} queries a second, against {1 / quiet:,.0f} with no commits"
    yield Row(measure, quiet / busy, note=note, unit="fraction")


def measure_bulk(workspace: Workspace) -> Iterator[Row]:
    _load_kernels(workspace)
    built, index = workspace.prepare_index(), _copy_index(workspace)
    texts = [
        " ".join(reversed(text.split()))
        for text in sample_evenly(workspace.read_sentences(), 100_000)
    ]
    seconds = time_call(_commit_documents, index, texts).seconds
    measure = f"One transaction of {len(texts):,} sentences"
    yield Row(measure, seconds, "a full build", built.seconds, built.reuse_note)
    _commit_documents(index, texts[:1])  # In case that the transaction ended in a merge of its own.
    yield Row("compact, after it", time_call(index.compact).seconds, "a full build", built.seconds)


def _compare_incremental_build(
    workspace: Workspace,
    measure: str,
    name: str,
    initial: list[Any],
    added: list[Any],
    batch_size: int,
) -> Row:
    queries = workspace.read_queries(name)
    baseline = compute_ndcg(workspace.build_in_process(initial + added), queries)
    index = workspace.build_in_process(initial)
    for start in range(0, len(added), batch_size):
        _commit_documents(index, added[start : start + batch_size])
    score = compute_ndcg(index, queries)
    note = f"{score - baseline:+.4f}; {batch_size:,} documents a commit"
    return Row(f"nDCG@10, {measure}", score, "a fresh build", baseline, note, "score")


def _shuffle_documents(workspace: Workspace, name: str) -> list[simindex.Document]:
    documents = list(simindex.read(workspace.get_corpus_path(name)))
    return random.Random(0).sample(documents, len(documents))


def measure_growth(workspace: Workspace) -> Iterator[Row]:
    posts = _shuffle_documents(workspace, "stackoverflow")
    measure = "stackoverflow grown from five documents"
    yield _compare_incremental_build(workspace, measure, "stackoverflow", posts[:5], posts[5:], 100)
    wiki = [
        {"id": f"wiki {number}", "text": text}
        for number, text in enumerate(workspace.sample_paragraphs(35_000))
    ]
    measure = f"stackoverflow added to {len(wiki):,} wiki paragraphs"
    yield _compare_incremental_build(workspace, measure, "stackoverflow", wiki, posts, 500)
    texts = _shuffle_documents(workspace, "banking77")
    fifth = len(texts) // 5
    yield _compare_incremental_build(
        workspace, "20% of banking77 added", "banking77", texts[fifth:], texts[:fifth], fifth
    )
