"""The quality of search and of text similarity, each index built from its own set alone."""

import random
from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any

import simindex
from simindex import evaluate
from tools.benchmark import peers
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import time_call
from tools.benchmark.typos import add_typo
from tools.benchmark.workspace import ENGLISH_SETS, SENTENCE_MODEL, Workspace

_ENGLISH = dict.fromkeys(ENGLISH_SETS, "en")
_OTHERS = {"xquad_de": "de", "xquad_zh": "zh"}


def compute_ndcg(index: simindex.Index, queries: list[evaluate.Case]) -> float:
    return evaluate.score_queries(
        queries, lambda text: [hit.id for hit in index.search(text)]
    ).value


def _compute_bm25s_ndcg(workspace: Workspace, name: str, language: str) -> float:
    documents = list(simindex.read(workspace.get_corpus_path(name)))
    search = peers.create_bm25s_search(
        peers.index_bm25s([document.text for document in documents], language), language
    )
    queries = workspace.read_queries(name)
    return evaluate.score_queries(
        queries, lambda text: [documents[number].id for number in search(text)]
    ).value


def _score_sets(
    workspace: Workspace, sets: dict[str, str], typos: bool, **settings: Any
) -> Iterator[Row]:
    english_rows: dict[str, list[Row]] = {}
    for name, language in sets.items():
        build = time_call(
            workspace.build_in_process,
            workspace.get_corpus_path(name),
            language=language,
            **settings,
        )
        queries, rng = workspace.read_queries(name), random.Random(0)
        clean = compute_ndcg(build.value, queries)
        scores = {"nDCG@10": (clean, "bm25s", _compute_bm25s_ndcg(workspace, name, language))}
        if typos:
            misspelled_queries = [(add_typo(text, rng), relevant) for text, relevant in queries]
            scores["nDCG@10 with a typo"] = (
                compute_ndcg(build.value, misspelled_queries),
                "no typo",
                clean,
            )
        note = f"{len(queries):,} queries; built in {format_value(build.seconds)}"
        for measure, cells in scores.items():
            yield (row := Row(f"{measure}, {name}", *cells, note, "score"))
            if language == "en":
                english_rows.setdefault(measure, []).append(row)
    for measure, rows in english_rows.items():
        simindex_result, peer_result = (
            fmean(row.value for row in rows),
            fmean(row.peer_value for row in rows),
        )
        yield Row(
            f"{measure}, mean of the English sets",
            simindex_result,
            rows[0].peer,
            peer_result,
            unit="score",
        )


def measure_judged_queries(workspace: Workspace) -> Iterator[Row]:
    yield from _score_sets(workspace, _ENGLISH | _OTHERS, typos=True)


def measure_encoder(workspace: Workspace) -> Iterator[Row]:
    yield from _score_sets(workspace, _ENGLISH, typos=False, encoder=SENTENCE_MODEL)


def measure_sentence_pairs(workspace: Workspace) -> Iterator[Row]:
    train, pairs = (workspace.read_cases(f"sts/stsb_en_{part}.tsv") for part in ("train", "dev"))
    index = workspace.build_in_process([text for pair in train for text in pair[:2]])
    simindex_result, baseline = (
        evaluate.score_pairs(pairs, partial(index.text_similarity, average=average)).value
        for average in (False, True)
    )
    note = f"{len(pairs):,} pairs"
    yield Row(
        "text_similarity, Spearman on STS",
        simindex_result,
        "averaged vectors",
        baseline,
        note,
        "score",
    )
