"""Word vectors: their quality, and the speed of finding neighbors."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any

from gensim.models import KeyedVectors

import simindex
from simindex import evaluate
from tools.benchmark import peers
from tools.benchmark.table import Row, format_value
from tools.benchmark.timing import time_batch_per_item, time_calls
from tools.benchmark.workspace import Workspace, sample_evenly

_PAIRS = {
    "simplewiki": ["ws353", "men3000", "simlex999"],
    "de_novels": ["de_gur350"],
    "ru_prose": ["ru_hj"],
}


def score_word_vectors(
    workspace: Workspace, model: Any, corpus: str = "simplewiki"
) -> dict[str, evaluate.Score]:
    """The scores of an index, or of gensim's vectors."""
    vocabulary = set(workspace.prepare_dictionary(corpus).read_text("utf-8").split()[::2])
    scores = {
        name: evaluate.score_pairs(
            workspace.read_cases(f"wordsim/{name}.tsv"), model.similarity, vocabulary
        )
        for name in _PAIRS[corpus]
    }
    if corpus == "simplewiki":
        _, values, covered, totals = zip(*scores.values(), strict=True)
        scores["Mean of three"] = evaluate.Score(
            "Spearman", fmean(values), sum(covered), sum(totals)
        )
        is_simindex = isinstance(model, simindex.Index)
        words = model.words if is_simindex else model.index_to_key
        vectors = model.vectors if is_simindex else model.get_normed_vectors()
        questions = workspace.read_cases("wordsim/google_analogies.tsv")
        scores["Analogies"] = evaluate.score_analogies(questions, words, vectors, stride=4)
    return scores


def _compare_with_peer(
    workspace: Workspace, model: str | None, corpus: str = "simplewiki"
) -> Iterator[Row]:
    built = workspace.prepare_index(corpus, words_only=True)
    peer, peer_scores, reuse_note = f"gensim {model}" if model else "", {}, built.reuse_note
    if model:
        trained = workspace.prepare_gensim(model, corpus)
        peer_scores = score_word_vectors(workspace, KeyedVectors.load(str(trained.path)), corpus)
        reuse_note += trained.reuse_note
        yield Row(f"Build, words only, {corpus}", built.seconds, peer, trained.seconds, reuse_note)
    for name, score in score_word_vectors(workspace, simindex.open(built.path), corpus).items():
        note = f"{score.covered:,} of {score.total:,} cases{'' if model else reuse_note}"
        peer_value = peer_scores[name].value if model else None
        yield Row(f"{name}, {score.measure}", score.value, peer, peer_value, note, "score")


def measure_english(workspace: Workspace) -> Iterator[Row]:
    yield from _compare_with_peer(workspace, "skip-gram" if workspace.has_skip_gram() else None)


def measure_skip_gram(workspace: Workspace) -> Iterator[Row]:
    trained = workspace.prepare_gensim()
    note = f"peak {format_value(trained.peak, 'bytes')}{trained.reuse_note}"
    yield Row("Training on simplewiki", None, "gensim skip-gram", trained.seconds, note)


def measure_other_peers(workspace: Workspace) -> Iterator[Row]:
    for model in peers.GENSIM_MODELS:
        if model != "skip-gram":
            yield from _compare_with_peer(workspace, model)


def measure_languages(workspace: Workspace) -> Iterator[Row]:
    for corpus in ("de_novels", "ru_prose"):
        yield from _compare_with_peer(workspace, "skip-gram", corpus)


def measure_neighbors(workspace: Workspace) -> Iterator[Row]:
    index = simindex.open(workspace.prepare_index(words_only=True).path)
    words = [word for word in sample_evenly(index.words, 500) if index.vector(word).any()]
    peer_result = time_calls(
        peers.create_keyed_vectors(index.words, index.vectors).most_similar, words, 2
    )

    def describe_recall(results: list[Any]) -> str:
        pairs = zip(results, peer_result.results, strict=True)
        recall = fmean(len(dict(a).keys() & dict(b).keys()) / 10 for a, b in pairs)
        return f"recall@10 {recall:.4f}; {len(words)} of {len(index.words):,} words, same vectors"

    for measure, exact in (("most_similar", False), ("most_similar, exact", True)):
        simindex_result = time_calls(partial(index.most_similar, exact=exact), words, 2)
        yield Row(
            measure,
            simindex_result.best,
            "gensim",
            peer_result.best,
            describe_recall(simindex_result.results),
        )
    batch, results = (
        time_batch_per_item(index.most_similar_many, words),
        index.most_similar_many(words),
    )
    yield Row(
        "most_similar_many, a word",
        batch,
        "gensim, a loop",
        peer_result.best,
        describe_recall(results),
    )
