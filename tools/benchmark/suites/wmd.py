"""Word Mover's Distance beside gensim, and as a classifier."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean, mode
from typing import Any

import numpy as np

import simindex
from simindex.analysis.languages import get_stop_words
from simindex.analysis.tokenizer import tokenize
from tools.benchmark import peers
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import time_call, time_calls
from tools.benchmark.workspace import Workspace, sample_evenly


def _extract_content_words(text: str) -> list[str]:
    words, stop_words = tokenize(text), get_stop_words(("en",))
    return [word for word in words if word not in stop_words] or words


def _copy_vectors_to_gensim(index: simindex.Index) -> Any:
    """A word with no vector gets an axis of its own, which puts it at √2 from all others."""
    is_missing = ~index.vectors.any(axis=1)
    axes = np.zeros((len(is_missing), is_missing.sum()), np.float32)
    axes[is_missing] = np.eye(is_missing.sum())
    return peers.create_keyed_vectors(index.words, np.hstack([index.vectors, axes]))


def measure_banking77(workspace: Workspace) -> Iterator[Row]:
    # gensim drops the words that it lacks, so both sides must know them all.
    index = workspace.build_in_process(workspace.get_corpus_path("banking77"), min_count=1)
    peer = _copy_vectors_to_gensim(index)
    words = {id: _extract_content_words(document.text) for id, document in index.documents.items()}
    queries = [
        query
        for query, _ in workspace.read_queries("banking77")
        if all(word in peer for word in _extract_content_words(query))
    ]
    search = partial(index.search, correct=False)

    def compute_distances(query: str, ids: list[str]) -> dict[str, float]:
        query_words = _extract_content_words(query)
        return {id: peer.wmdistance(query_words, words[id], norm=False) for id in ids}

    def compare_rankings(measure: str, candidates: dict[str, list[str]], **options: Any) -> Row:
        simindex_result = time_calls(partial(search, **options), list(candidates))
        compute_distances(queries[0], list(words)[:10])
        runs = [time_call(compute_distances, *case) for case in candidates.items()]
        max_error, agreement_count = 0.0, 0
        for hits, run in zip(simindex_result.results, runs, strict=True):
            actual = np.array([run.value[hit.id] for hit in hits])
            max_error = max(max_error, np.abs(actual - [1 / hit.score - 1 for hit in hits]).max())
            expected = sorted(run.value.values())[:10]
            agreement_count += len(actual) == len(expected) and np.allclose(
                actual, expected, rtol=0, atol=1e-5
            )
        note = f"same top 10, ties aside, for {agreement_count} of {len(runs)} queries; "
        note += f"within {max_error:.0e}"
        peer_result = fmean(run.seconds for run in runs)
        return Row(measure, simindex_result.best, "gensim", peer_result, f"{note}; min_count=1")

    nearest = {
        query: [hit.id for hit in search(query, 100, mode="vector")]
        for query in sample_evenly(queries, 100)
    }
    yield compare_rankings(
        "WMD top 10 of 100, with finding the 100", nearest, mode="vector", rerank="wmd"
    )
    all_candidates = {query: list(words) for query in sample_evenly(queries, 3)}
    yield compare_rankings(f"WMD top 10 of all {len(words):,}", all_candidates, mode="wmd")


def measure_r8(workspace: Workspace) -> Iterator[Row]:
    train, test = (
        list(simindex.read(workspace.data / f"wmd/r8_{part}.tsv", format="unquoted-tsv"))
        for part in ("train", "test")
    )
    sample, index = sample_evenly(test, 300), workspace.build_in_process(train)
    run = time_call(
        index.search_many, [document.text for document in sample], 5, mode="wmd", correct=False
    )
    # In a tie the label of the nearest wins.
    error = fmean(
        mode(hit.metadata["label"] for hit in hits) != document.metadata["label"]
        for hits, document in zip(run.value, sample, strict=True)
    )
    note = f"{len(sample)} of {len(test):,} test documents, "
    note += f"{format_value(run.seconds / len(sample))} each"
    yield Row("5-nearest-neighbor error by WMD, r8", error, note=note, unit="fraction")
