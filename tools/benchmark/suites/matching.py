"""Record matching beside character TF-IDF and rapidfuzz."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import regex

import simindex
from tools.benchmark import THREADS
from tools.benchmark.table import Row
from tools.benchmark.timing import run_in_new_process, time_call, time_calls
from tools.benchmark.typos import misspell_word
from tools.benchmark.workspace import Workspace

_JOIN_SIZE = 100_000
_PEER_THRESHOLDS = np.arange(0.3, 0.95, 0.05)
_CAPITALIZED_RUN = regex.compile(r"\p{Lu}[\w-]+(?: \p{Lu}[\w-]+){1,4}")


def _read_rows(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_text("utf-8").splitlines()))


def _vectorize(references: Sequence[str], queries: Sequence[str], sizes: tuple[int, int]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=sizes, dtype=np.float32)
    return vectorizer.fit_transform(references), vectorizer.transform(queries)


def _compute_f1(matched_ids: Sequence[str | None], queries: Sequence[dict[str, Any]]) -> float:
    pairs = list(zip(matched_ids, queries, strict=True))
    correct_count = sum(id in query["relevant"] for id, query in pairs)
    return (
        2 * correct_count / sum((id is not None) + bool(query["relevant"]) for id, query in pairs)
    )


def _compute_pair_f1(labels: Sequence[Any], expected: Sequence[Any]) -> float:
    def count_pairs(keys: Iterable[Any]) -> int:
        return sum(size * (size - 1) for size in Counter(keys).values())

    correct_count = count_pairs(zip(labels, expected, strict=True))
    return 2 * correct_count / (count_pairs(labels) + count_pairs(expected))


def measure_quality(workspace: Workspace) -> Iterator[Row]:
    from scipy.sparse.csgraph import connected_components

    scores, peer_scores = [], []
    for directory in sorted(workspace.data.glob("matching/*/")):
        corpus, queries = (
            _read_rows(directory / f"{name}.jsonl") for name in ("corpus", "queries")
        )
        texts = [query["text"] for query in queries]
        matches = workspace.build_in_process(corpus).find_matches(texts)
        ids = {int(match.query_id): match.id for match in matches}
        scores.append(_compute_f1(list(map(ids.get, range(len(queries)))), queries))
        references, vectors = _vectorize([row["text"] for row in corpus], texts, (3, 3))
        cosines = (vectors @ references.T).toarray()
        nearest = list(zip(cosines.argmax(axis=1), cosines.max(axis=1), strict=True))
        peer_ids = (
            [corpus[row]["id"] if cosine >= threshold else None for row, cosine in nearest]
            for threshold in _PEER_THRESHOLDS
        )
        peer_scores.append([_compute_f1(ids, queries) for ids in peer_ids])
    peer, peer_score = "trigram TF-IDF", np.mean(peer_scores, axis=0).max()
    note = f"{len(scores)} sets; the peer at its best single threshold"
    yield Row("Matching, mean F1", fmean(scores), peer, peer_score, note, "score")
    for path in sorted(workspace.data.glob("matching/*.jsonl")):
        rows = _read_rows(path)
        texts, expected = [row["text"] for row in rows], [row["cluster"] for row in rows]
        labels = list(range(len(rows)))
        for group in workspace.build_in_process(texts).duplicates(measure="fuzzy"):
            for hit in group:
                labels[int(hit.id)] = int(group[0].id)
        vectors, _ = _vectorize(texts, texts[:1], (2, 4))
        cosines = vectors @ vectors.T
        peer_score = max(
            _compute_pair_f1(connected_components(cosines >= threshold)[1].tolist(), expected)
            for threshold in _PEER_THRESHOLDS
        )
        score, note = _compute_pair_f1(labels, expected), "the peer at this set's best threshold"
        yield Row(f"Duplicates, F1, {path.stem}", score, "TF-IDF", peer_score, note, "score")


def _extract_names(workspace: Workspace) -> list[str]:
    """Return the distinct runs of capitalized words in simplewiki, shuffled."""
    text = workspace.prepare_text().read_text("utf-8")
    names = list(dict.fromkeys(_CAPITALIZED_RUN.findall(text)))
    random.Random(0).shuffle(names)
    return names


def _distort_name(name: str, rng: random.Random) -> str:
    words = name.split()
    position = rng.randrange(len(words))
    if len(words[position]) > 3:
        words[position] = misspell_word(words[position], rng)
    return " ".join(words[::-1] if rng.random() < 0.2 else words)


def _join_names(references: list[str], queries: list[str]) -> list[str | None]:
    left, right = [{"query": text} for text in queries], [{"name": text} for text in references]
    return [row["name"] for row in simindex.join_tables(left, right, "query", "name")]


def _join_by_tfidf(references: list[str], queries: list[str]) -> None:
    from sparse_dot_topn import sp_matmul_topn

    reference_vectors, vectors = _vectorize(references, queries, (3, 3))
    sp_matmul_topn(vectors, reference_vectors.T.tocsr(), 1, threshold=0.6, n_threads=THREADS)


def _match_exhaustively(references: list[str], queries: list[str]) -> list[str | None]:
    from simindex.analytics.matching import matcher
    from simindex.analytics.matching.records import RecordSet
    from simindex.analytics.matching.retrieval import RecordIndex

    index = RecordIndex(references)
    blocks = matcher.Matcher([index]).rank_candidates(
        RecordSet(queries),
        np.arange(len(queries)),
        [matcher.select_records(index, None)],
        len(references),
    )
    return [
        references[ids[0]] if score >= matcher.DEFAULT_THRESHOLD else None
        for leader_ids, distances in blocks
        for ids, score in zip(leader_ids, matcher.compute_scores(distances)[:, 0], strict=True)
    ]


def measure_join(workspace: Workspace) -> Iterator[Row]:
    from rapidfuzz import fuzz, process

    names, rng = _extract_names(workspace), random.Random(0)
    references = names[:_JOIN_SIZE]
    # A third of the queries has no counterpart.
    queries = [_distort_name(name, rng) for name in names[_JOIN_SIZE // 3 :][:_JOIN_SIZE]]
    rng.shuffle(queries)
    _join_names(references[:100], queries[:100])  # Compiles the kernels.
    run = run_in_new_process(_join_names, references, queries)
    expected = _match_exhaustively(references, queries[:600])
    is_found = [actual == name for actual, name in zip(run.value, expected, strict=False) if name]
    note = f"{fmean(is_found):.3f} of {len(is_found)} exhaustive matches; {run.peak / 1e9:.2f} GB"
    measure = f"Joining {len(queries):,} names with {len(references):,}"
    peer_run = run_in_new_process(_join_by_tfidf, references, queries)
    yield Row(measure, run.seconds, "TF-IDF, sparse_dot_topn", peer_run.seconds, note)
    sample = queries[:1000]
    options = {"scorer": fuzz.token_sort_ratio, "score_cutoff": 80, "dtype": np.uint8}
    peer_run = time_call(process.cdist, sample, references, workers=THREADS, **options)
    peer_seconds = peer_run.seconds * len(queries) / len(sample)
    yield Row(measure, run.seconds, "rapidfuzz cdist", peer_seconds, "scaled from 1,000 queries")


def measure_single_record(workspace: Workspace) -> Iterator[Row]:
    names, rng = _extract_names(workspace), random.Random(0)
    words = [name.split()[-1] for name in names]
    texts = [f"{name} {rng.choice(words)}" for name in islice(names * 9, 1_000_000)]
    index = workspace.build_in_process(texts)
    queries = [_distort_name(text, rng) for text in rng.sample(texts, 300)]
    first_call = time_call(index.find_matches, queries[:1])
    timings = time_calls(lambda query: index.find_matches([query]), queries)
    note = f"the first call takes {first_call.seconds:.1f} s"
    search_seconds = time_calls(index.search, queries).best
    yield Row(
        f"One record against {len(texts):,}", timings.best, "hybrid search", search_seconds, note
    )
