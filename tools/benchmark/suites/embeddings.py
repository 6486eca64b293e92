"""A teacher's gain and cost, and search among users' own vectors."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

import simindex
from simindex import evaluate
from simindex.embeddings.embedders import create_embedder
from tools.benchmark import THREADS
from tools.benchmark.suites.retrieval import compute_ndcg
from tools.benchmark.suites.words import score_word_vectors
from tools.benchmark.table import Row
from tools.benchmark.timing import time_call, time_calls
from tools.benchmark.workspace import ENGLISH_SETS, SENTENCE_MODEL, Workspace, sample_evenly

_RECORD_COUNT, _QUERY_COUNT = 100_000, 300
# What simindex calibrates its own search to.
_TARGET_RECALL = 0.98

Search = Callable[[np.ndarray], Iterable[int]]


def measure_teacher(workspace: Workspace) -> Iterator[Row]:
    scores = []
    for name in ENGLISH_SETS:
        queries, baseline = (
            workspace.read_queries(name),
            workspace.build_in_process(workspace.get_corpus_path(name)),
        )
        distilled = simindex.open(
            workspace.time_build(workspace.get_corpus_path(name), name, teacher=SENTENCE_MODEL).path
        )
        scores.append((compute_ndcg(distilled, queries), compute_ndcg(baseline, queries)))
        yield Row(f"nDCG@10, {name}", scores[-1][0], "untaught", scores[-1][1], unit="score")
        texts = [text for text, _ in queries]
        simindex_result, peer_result = (
            time_calls(index.search, texts).best for index in (distilled, baseline)
        )
        yield Row(f"A query, {name}", simindex_result, "untaught", peer_result)
        if name == "banking77":
            yield _score_word_pairs(workspace, distilled)
    simindex_result, peer_result = map(fmean, zip(*scores, strict=True))
    yield Row(
        "nDCG@10, mean of the English sets", simindex_result, "untaught", peer_result, unit="score"
    )


def _score_word_pairs(workspace: Workspace, index: simindex.Index) -> Row:
    scores = [
        evaluate.score_pairs(
            workspace.read_cases(f"wordsim/{name}.tsv"), index.similarity, set(index.words)
        )
        for name in ("ws353", "men3000", "simlex999")
    ]
    _, values, covered, totals = zip(*scores, strict=True)
    note = f"{sum(covered) / sum(totals):.1%} of the pairs covered"
    return Row("Word pairs, taught on banking77", fmean(values), note=note, unit="score")


def measure_taught_simplewiki(workspace: Workspace) -> Iterator[Row]:
    built, sentences = (
        workspace.time_build(workspace.prepare_text(), teacher=SENTENCE_MODEL),
        workspace.read_sentences(),
    )
    sample = sample_evenly(sentences, 5000)
    seconds = time_call(create_embedder(SENTENCE_MODEL, THREADS).embed_documents, sample).seconds
    note = f"scaled from {len(sample):,} sentences; {built.describe_sizes()}"
    total_seconds = seconds * len(sentences) / len(sample)
    yield Row("Build with a teacher", built.seconds, "encoding every sentence", total_seconds, note)
    indexes = simindex.open(built.path), workspace.open_index()
    simindex_result, peer_result = (
        time_calls(index.search, workspace.read_questions()).best for index in indexes
    )
    yield Row("A query, simplewiki", simindex_result, "untaught", peer_result)
    simindex_result, peer_result = (score_word_vectors(workspace, index) for index in indexes)
    for name in ("Mean of three", "Analogies"):
        yield Row(
            name, simindex_result[name].value, "untaught", peer_result[name].value, unit="score"
        )


def _load_sentence_vectors(workspace: Workspace, texts: list[str]) -> np.ndarray:
    """Encoding takes many minutes, so it is done once."""
    if not (path := workspace.directory / f"minilm-{len(texts)}.npy").exists():
        np.save(path, create_embedder(SENTENCE_MODEL, THREADS).embed_documents(texts))
    return np.load(path)


def measure_own_vectors(workspace: Workspace) -> Iterator[Row]:
    texts = sample_evenly(workspace.read_sentences(), _RECORD_COUNT)
    vectors = _load_sentence_vectors(workspace, texts)
    yield from compare_vector_stores(
        workspace,
        texts,
        vectors,
        _load_sentence_vectors(workspace, workspace.read_questions()[:_QUERY_COUNT]),
    )


def compare_vector_stores(
    workspace: Workspace, texts: list[str], vectors: np.ndarray, queries: np.ndarray
) -> Iterator[Row]:
    """Compare with peers, each at its lowest effort that reaches the recall, or its highest."""
    scores = queries @ vectors.T
    tenth_scores = np.partition(scores, -10)[:, -10] - 1e-6

    def compute_recall(search: Search) -> float:
        results = map(list, map(search, queries))
        return fmean(
            (scores[number, rows] >= tenth_scores[number]).sum() / 10
            for number, rows in enumerate(results)
        )

    def search_index(query: np.ndarray) -> list[int]:
        return [int(hit.id) for hit in build.value.search(None, vector=query, mode="vector")]

    rows = [
        {"id": number, "text": texts[number], "vector": row} for number, row in enumerate(vectors)
    ]
    for _ in range(2):  # The first may compile kernels.
        build = time_call(workspace.build_in_process, rows, embeddings="vector", threads=THREADS)
    seconds, index_recall = time_calls(search_index, queries).best, compute_recall(search_index)
    # LanceDB's default of few lists builds faster, and the usual √n lists search faster.
    list_count = round(len(texts) ** 0.5)
    peers = {"usearch": _build_usearch, "LanceDB": partial(_build_lancedb, None)}
    for name, peer in (
        peers | {f"LanceDB, {list_count} lists": partial(_build_lancedb, list_count)}
    ).items():
        run = time_call(peer, workspace, texts, vectors)
        yield Row(f"Build, {len(texts):,} records", build.seconds, name, run.seconds)
        search = next(
            (candidate for candidate in run.value if compute_recall(candidate) >= _TARGET_RECALL),
            run.value[-1],
        )
        note = f"recall@10 {index_recall:.3f} and {compute_recall(search):.3f}"
        yield Row("A query by vector", seconds, name, time_calls(search, queries).best, note)


def _build_usearch(workspace: Workspace, texts: list[str], vectors: np.ndarray) -> list[Search]:
    """It stores no text."""
    from usearch.index import Index

    index = Index(ndim=vectors.shape[1], metric="cos")
    index.add(np.arange(len(vectors)), vectors, threads=THREADS)
    index.save(workspace.scratch / "usearch.bin")

    def search(expansion: int, query: np.ndarray) -> Any:
        index.expansion_search = expansion
        return index.search(query, 10, threads=1).keys

    return [partial(search, round(16 * 1.2**step)) for step in range(22)]


def _build_lancedb(
    list_count: int | None, workspace: Workspace, texts: list[str], vectors: np.ndarray
) -> list[Search]:
    import lancedb
    import pyarrow as pa
    from lancedb.index import IvfSq

    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    data = pa.table({"id": np.arange(len(texts)), "text": texts, "vector": column})
    table = lancedb.connect(workspace.scratch / "lance").create_table(f"records-{list_count}", data)
    table.create_index("vector", config=IvfSq(distance_type="dot", num_partitions=list_count))

    def search(probes: int, query: np.ndarray) -> Any:
        request = table.search(query).distance_type("dot").nprobes(probes).refine_factor(2)
        return request.select(["id", "text", "_distance"]).limit(10).to_arrow()["id"].to_pylist()

    return [partial(search, round(2 * 1.4**step)) for step in range(16)]
