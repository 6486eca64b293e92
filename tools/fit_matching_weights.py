"""Fit the weights of record matching: python -m tools.fit_matching_weights DATA_DIRECTORY

Each subdirectory of DATA_DIRECTORY/matching is a set, with corpus.jsonl and queries.jsonl. It
prints the constants for simindex/analytics/matching/matcher.py, and each set's F1 under constants
that were fitted on the other sets.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from simindex.analytics.matching import matcher
from simindex.analytics.matching.features import FEATURE_NAMES
from simindex.analytics.matching.records import RecordSet
from simindex.analytics.matching.retrieval import RecordIndex

LOG_ODDS_PER_DISTANCE = 10
# More than a query gets, so that the fit sees more pairs that do not match.
CANDIDATE_COUNT = 24
# Lower bounds in log odds. The sets are large tables of encyclopedia titles, with few pairs that
# differ in only a number or one word. In tables of products or people, such pairs are the rule.
MIN_WEIGHTS = {"numbers": 2.5, "query_words": 2.5, "reference_words": 2.0}


class LabelledSet(NamedTuple):
    features: np.ndarray  # (queries, candidates, features)
    is_candidate: np.ndarray
    is_relevant: np.ndarray
    counterpart_count: int


def load_set(directory):
    corpus, queries = (
        list(map(json.loads, (directory / name).read_text("utf-8").splitlines()))
        for name in ("corpus.jsonl", "queries.jsonl")
    )
    index = RecordIndex([row["text"] for row in corpus])
    blocks = matcher.Matcher([index]).iter_features(
        RecordSet([row["text"] for row in queries]),
        np.arange(len(queries)),
        [matcher.select_records(index, None)],
        CANDIDATE_COUNT,
    )
    leader_ids, features = map(np.concatenate, zip(*blocks, strict=True))
    is_relevant = [
        [id >= 0 and corpus[id]["id"] in query["relevant"] for id in ids]
        for query, ids in zip(queries, leader_ids, strict=True)
    ]
    counterpart_count = sum(bool(query["relevant"]) for query in queries)
    return LabelledSet(features, leader_ids >= 0, np.array(is_relevant), counterpart_count)


def fit_log_odds(sets):
    """Logistic regression over candidate pairs, in which each set has the same total weight."""
    features = np.concatenate([item.features[item.is_candidate] for item in sets]).astype(float)
    labels = np.concatenate([item.is_relevant[item.is_candidate] for item in sets])
    weights = np.concatenate(
        [np.full(item.is_candidate.sum(), 1 / len(item.features)) for item in sets]
    )
    inputs = np.column_stack([-features, np.ones(len(features))])

    def compute_loss(parameters):
        logits = inputs @ parameters
        loss = weights @ (np.logaddexp(0, logits) - labels * logits)
        return loss, (weights * (1 / (1 + np.exp(-logits)) - labels)) @ inputs

    bounds = [(MIN_WEIGHTS.get(name, 0), None) for name in FEATURE_NAMES] + [(None, None)]
    return minimize(compute_loss, np.ones(len(bounds)), jac=True, bounds=bounds).x[:-1]


def compute_f1(item, weights, penalty):
    distances = np.where(item.is_candidate, item.features @ weights, np.inf)
    scores = matcher.compute_scores(np.sort(distances), penalty)[:, 0]
    is_matched = scores >= matcher.DEFAULT_THRESHOLD
    is_correct = item.is_relevant[np.arange(len(scores)), distances.argmin(axis=1)]
    return 2 * (is_matched & is_correct).sum() / (is_matched.sum() + item.counterpart_count)


def fit_constants(sets):
    """Return the weights and the ambiguity penalty with the best mean F1."""
    weights = fit_log_odds(sets) / LOG_ODDS_PER_DISTANCE
    grid = [(weights, penalty) for penalty in (0.15, 0.2, 0.25, 0.3, 0.35)]
    return max(grid, key=lambda constants: sum(compute_f1(item, *constants) for item in sets))


def main(data_directory):
    sets = {path.name: load_set(path) for path in sorted(data_directory.glob("matching/*/"))}
    scores = {}
    for name, item in sets.items():
        other_sets = [other for other in sets.values() if other is not item]
        scores[name] = compute_f1(item, *fit_constants(other_sets))
        print(f"{name}: {scores[name]:.3f}")
    print(f"Mean F1, leaving each set out: {np.mean(list(scores.values())):.3f}")
    weights, penalty = fit_constants(list(sets.values()))
    mean_f1 = np.mean([compute_f1(item, weights, penalty) for item in sets.values()])
    print(f"Mean F1, fitted on all: {mean_f1:.3f}")
    print(f"FEATURE_WEIGHTS = {weights.round(3).tolist()}\nAMBIGUITY_PENALTY = {penalty}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
