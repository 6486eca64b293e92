"""Vector search and duplicates among simplewiki's sentences."""

from collections.abc import Iterator
from functools import cache, partial
from statistics import fmean

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from simindex.analysis.tokenizer import tokenize
from tools.benchmark.suites.keywords import compare_timings
from tools.benchmark.table import Row
from tools.benchmark.timing import time_call, time_calls
from tools.benchmark.workspace import Workspace, collapse_whitespace, sample_evenly


def measure_vectors(workspace: Workspace) -> Iterator[Row]:
    index, questions = workspace.open_index(), workspace.read_questions()
    simindex_result = time_calls(partial(index.search, mode="vector", correct=False), questions)
    matrix, queries = index.embed(workspace.read_sentences()), index.embed(questions)
    scan = time_calls(
        lambda query: np.argpartition(matrix @ query, -10)[-10:], sample_evenly(queries, 20)
    )
    blocks = np.array_split(matrix, 1 + len(matrix) // 50_000)
    top_scores = np.hstack(
        [np.partition(queries @ block.T, -10)[:, -10:].copy() for block in blocks]
    )
    tenth_scores = np.partition(top_scores, -10)[:, -10]
    # Sentences repeat, so a hit counts if it is as close as the tenth of the scan.
    recalls = [
        np.sum(index.embed([hit.text for hit in hits]) @ query >= tenth_score - 1e-5) / 10
        for hits, query, tenth_score in zip(
            simindex_result.results, queries, tenth_scores, strict=True
        )
        if hits
    ]
    quality = (
        f"recall@10 {fmean(recalls):.4f} over the {len(recalls)} with hits, "
        f"{sum(recalls) / len(questions):.4f} over all; correct=False"
    )
    yield compare_timings("Vector query", simindex_result, "numpy scan", scan, quality)


def measure_duplicates(
    workspace: Workspace, threshold: float = 0.9, sample: int = 1000
) -> Iterator[Row]:
    built, sentences = workspace.prepare_index(), workspace.read_sentences()
    workspace.build_in_process(sentences[:100]).duplicates(threshold)
    run = time_call(workspace.open_index().duplicates, threshold)
    # Keeping only the first of each group must leave no two passages that are near each other.
    dropped = {collapse_whitespace(hit.text) for hits in run.value for hit in hits[1:]}
    words = cache(tokenize)
    word_sets = CountVectorizer(
        analyzer=lambda text: [word for chunk in text.split() for word in words(chunk)], binary=True
    ).fit_transform(sentences)
    postings, sizes, pairs = word_sets.T.tocsr(), np.diff(word_sets.indptr), []
    for row in sample_evenly(np.flatnonzero(sizes), sample):
        overlaps = np.bincount(postings[word_sets[row].indices].indices, minlength=len(sizes))
        is_duplicate = (overlaps > 0) & (
            overlaps >= threshold * np.sqrt(sizes * float(sizes[row])) - 1e-9
        )
        pairs += [
            (sentences[row], sentences[other])
            for other in np.flatnonzero(is_duplicate)
            if other != row
        ]
    note = f"{len(run.value):,} groups at {threshold}{built.reuse_note}"
    yield Row("duplicates", run.seconds, "a full build", built.seconds, note)
    for name, subset in (("all", pairs), ("unequal texts", [(a, b) for a, b in pairs if a != b])):
        resolved = fmean(a in dropped or b in dropped for a, b in subset) if subset else None
        note = f"{len(subset):,} pairs, from {sample:,} sentences against all"
        yield Row(f"Brute-force pairs resolved, {name}", resolved, note=note, unit="fraction")
