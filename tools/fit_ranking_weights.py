"""Fit the weights of hybrid search: python -m tools.fit_ranking_weights DATA --work DIRECTORY

It prints the tables for simindex/search/scoring/weights.py. For each set it also prints the metric
of real searches: with the current weights, with weights fitted on all sets, and with weights
fitted on the other sets. The last is the estimate for unseen data.

Features are computed once, with the current weights. Those select the candidates for
pseudo-relevance feedback, so after a large change run it again. Indexes are cached in DIRECTORY.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import simindex
from simindex.search.planner import plan_query
from simindex.search.query.parser import QueryParser
from simindex.search.request import SearchRequest
from simindex.search.scoring.features import ENCODER, FEATURE_NAMES
from simindex.search.scoring.hybrid import HybridModel
from simindex.search.scoring.weights import DEFAULT_WEIGHTS, RankingWeights, compute_feature_weights
from tools.benchmark import ranking_sets
from tools.benchmark.ranking_sets import DEPTH, RankingSet
from tools.benchmark.workspace import Workspace

SETS_BY_TABLE = {
    "records": (*ranking_sets.RECORD_SETS, *ranking_sets.KNOWN_ITEM_SETS),
    "pages": ranking_sets.MANUAL_SETS,
    "prose": ranking_sets.QUESTION_SETS,
}
MAX_CANDIDATES = 48
# The cross-entropy method averages good samples, so it finds a broad optimum and not a spike.
ITERATIONS, SAMPLE_COUNT, ELITE_COUNT = 10, 32, 8
INITIAL_DEVIATION, DEVIATION_DECAY = 0.03, 0.9
# Every feature of a table keeps this weight, so that its value can be recovered from its signal.
MIN_WEIGHT = 0.015


class Candidates(NamedTuple):
    """A set's index, and arrays of shape (queries, `MAX_CANDIDATES`)."""

    ranking_set: RankingSet
    index: simindex.Index
    features: np.ndarray  # unweighted, with a last axis of features
    offsets: np.ndarray  # high for an exact match, which ranks first, and low for padding
    factors: np.ndarray  # for redundancy, as under the current weights
    documents: np.ndarray
    is_relevant: np.ndarray

    def compute_metric(self, weights: RankingWeights) -> float:
        vector = compute_feature_weights(weights, self.index._state.searcher.bm25)
        scores = self.features @ vector.astype(np.float32) * self.factors + self.offsets
        order = np.argsort(-scores, axis=1)
        if self.ranking_set.per_document:
            documents = np.take_along_axis(self.documents, order, 1)
            is_repeated = np.tril(documents[:, :, None] == documents[:, None, :], -1).any(axis=2)
            order = np.take_along_axis(order, np.argsort(is_repeated, axis=1, kind="stable"), 1)
        relevance = np.take_along_axis(self.is_relevant, order[:, :DEPTH], 1)
        return self.ranking_set.compute_metric(relevance)


def set_weights(index: simindex.Index, weights: RankingWeights) -> HybridModel:
    searcher = index._state.searcher
    context = searcher._context
    model = HybridModel(context.bm25, context.vectors, context.text_model, weights)
    searcher._context = context._replace(hybrid=model)
    return model


def collect_candidates(workspace: Workspace, name: str) -> Candidates:
    ranking_set, path = ranking_sets.load_set(workspace, name), workspace.directory / f"{name}.h5"
    if not path.exists():
        simindex.build(path, ranking_set.documents, **ranking_set.settings).close()
    index = simindex.open(path)
    searcher, model = index._state.searcher, set_weights(index, DEFAULT_WEIGHTS)
    weights = compute_feature_weights(DEFAULT_WEIGHTS, searcher.bm25)
    # With any `per_document`, the model returns all its candidates.
    request = SearchRequest(explain=True, per_document=1 if ranking_set.per_document else 10**9)
    doc_sets = searcher.reader.select_passages(None)
    parser = QueryParser(searcher.reader, searcher.bm25, searcher._speller, request, doc_sets)
    shape = len(ranking_set.queries), MAX_CANDIDATES
    features, factors = np.zeros((*shape, ENCODER), np.float32), np.ones(shape, np.float32)
    offsets, documents = np.full(shape, -1, np.float32), np.full(shape, -1, np.int32)
    is_relevant = np.zeros(shape, bool)
    for row, query in enumerate(ranking_set.queries):
        parsed = parser.parse(query.text)
        plan = plan_query(query.text, parsed, request, searcher.profile)
        if plan.matches_nothing or not plan.scorer:
            continue
        ranking = model.find_top_k(
            model.create_state([parsed], None), plan, request, doc_sets, DEPTH
        )
        _, passage_ids, scores, signals = ranking.select(slice(MAX_CANDIDATES))
        cells = row, slice(len(passage_ids))
        for column in np.flatnonzero(weights):
            features[*cells, column] = signals.get(FEATURE_NAMES[column], 0) / weights[column]
        totals = features[cells] @ weights
        factors[cells] += signals.get("redundancy", 0) / np.maximum(totals, 1e-9)
        offsets[cells] = scores == 1
        documents[cells] = searcher.reader.get_document_keys(passage_ids)
        hits = searcher.reader.hit_reader.read_hits(passage_ids, scores)
        is_relevant[cells] = [query.is_relevant(hit.id, hit.span) for hit in hits]
    return Candidates(ranking_set, index, features, offsets, factors, documents, is_relevant)


def fit_table(table_name: str, sets: Sequence[Candidates]) -> RankingWeights:
    """Maximize the mean metric over one table. It starts from the current weights."""
    table, rng = getattr(DEFAULT_WEIGHTS, table_name), np.random.default_rng(0)

    def create_weights(values: np.ndarray) -> RankingWeights:
        rounded = dict(zip(table, (values / values.sum()).round(3).tolist(), strict=True))
        return DEFAULT_WEIGHTS._replace(**{table_name: rounded})

    mean = np.array(list(table.values())) / sum(table.values())
    for iteration in range(ITERATIONS):
        deviation = INITIAL_DEVIATION * DEVIATION_DECAY**iteration
        samples = rng.normal(mean, deviation, (SAMPLE_COUNT, len(mean))).clip(MIN_WEIGHT)
        totals = [
            sum(candidates.compute_metric(weights) for candidates in sets)
            for weights in map(create_weights, samples)
        ]
        mean = samples[np.argsort(totals)[-ELITE_COUNT:]].mean(axis=0)
    return create_weights(mean)


def score_weights(candidates: Candidates, weights: RankingWeights) -> float:
    set_weights(candidates.index, weights)
    return candidates.ranking_set.score_index(candidates.index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("data", type=Path, help="the benchmark directory")
    parser.add_argument("--work", type=Path, required=True, help="caches the indexes")
    parser.add_argument("--docs", type=Path, default=Path("/usr/share/doc"))
    parser.add_argument("--table", choices=SETS_BY_TABLE, help="default: all")
    parser.add_argument("--no-validation", action="store_true", help="skip leaving sets out")
    options = parser.parse_args()
    workspace = Workspace(options.data, options.work, options.docs, time.time())
    for table_name in [options.table] if options.table else SETS_BY_TABLE:
        sets = [collect_candidates(workspace, name) for name in SETS_BY_TABLE[table_name]]
        fitted = fit_table(table_name, sets)
        print(f"{table_name}={getattr(fitted, table_name)}\n{'':14}current  fitted  left out")
        for candidates in sets:
            alternatives = [DEFAULT_WEIGHTS, fitted]
            if not options.no_validation:
                others = [other for other in sets if other is not candidates]
                alternatives.append(fit_table(table_name, others))
            metrics = (f"{score_weights(candidates, weights):7.3f}" for weights in alternatives)
            print(f"{candidates.ranking_set.name:13}", *metrics, flush=True)


if __name__ == "__main__":
    main()
