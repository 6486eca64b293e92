"""Word Mover's Distance, against a linear program, gensim and brute force."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from simindex.errors import InputError, SolverError
from simindex.measures import transport
from simindex.search import index_reader, wmd
from tests.corpora import (
    WORD_VECTORS_2D,
    WORDS,
    generate_topical_texts,
    get_integer_ids,
    get_scores,
    make_numbered_documents,
)

TEXTS = [
    *generate_topical_texts(300, words=150),
    "the of",
    f"the {WORDS[0]} of {WORDS[1]}",
    "E404 the",
]
phrases = st.lists(st.sampled_from([*WORDS[:160], "e404", "e500"]), min_size=1, max_size=8)


@pytest.fixture(scope="module")
def index_2d(make_index, tmp_path_factory):
    (path := tmp_path_factory.mktemp("index_2d") / "index_2d.vec").write_text(WORD_VECTORS_2D)
    return make_index(vectors=path)


@pytest.fixture(scope="module")
def index(make_index):
    return make_index(make_numbered_documents(TEXTS), dim=12, min_count=3)


def solve_linear_program(index, a, b):
    def compute_cost(source, target):
        if source in index.words and target in index.words:
            return np.linalg.norm(index.vector(source) - index.vector(target))
        return 0 if source == target else math.sqrt(2)

    supply, demand = Counter(a), Counter(b)
    source_size, target_size = len(supply), len(demand)
    marginals = np.vstack(
        [
            np.kron(np.eye(source_size), np.ones(target_size)),
            np.kron(np.ones(source_size), np.eye(target_size)),
        ]
    )
    masses = [count / len(a) for count in supply.values()]
    masses += [count / len(b) for count in demand.values()]
    costs = [compute_cost(source, target) for source in supply for target in demand]
    return linprog(costs, A_eq=marginals, b_eq=masses).fun


def test_word_counts_are_normalized(index_2d):
    assert index_2d.wmdistance("toner", "toner toner") == 0


@pytest.mark.parametrize("texts", [("toner", "ink paper"), ("ink paper", "toner")])
def test_flows_sum_to_the_distance(index_2d, texts):
    flows = index_2d.align(*texts)
    assert index_2d.wmdistance(*texts) == pytest.approx(1.02333, abs=1e-5)
    assert [flow.mass for flow in flows] == [0.5, 0.5]
    assert sum(flow.mass * flow.cost for flow in flows) == pytest.approx(1.02333, abs=1e-5)


def test_unknown_words_are_not_dropped(index_2d):
    assert index_2d.wmdistance("error E404", "error E500") == pytest.approx(math.sqrt(2) / 2)


def test_stop_words_are_dropped_but_negations_are_not(index_2d):
    assert index_2d.wmdistance("the toner", "toner") == 0
    assert index_2d.wmdistance("the toner", "toner", stop_words=True) > 0
    assert index_2d.wmdistance("no toner", "toner") > 0
    assert index_2d.wmdistance("the", "of") == pytest.approx(math.sqrt(2))


def test_idf_moves_more_of_the_rarer_word(index):
    common, rare = WORDS[0], WORDS[149]
    masses = {flow.source: flow.mass for flow in index.align(f"{common} {rare}", common, idf=True)}
    assert masses[rare] > masses[common]


def test_texts_of_very_different_lengths(index):
    assert 0 < index.wmdistance(" ".join(WORDS[:2]), " ".join(WORDS[:300])) < 2


def test_empty_texts(index_2d):
    assert index_2d.wmdistance("", "toner") == index_2d.wmdistance("toner", "?") == math.inf
    assert index_2d.wmdistance("", "") == 0
    assert index_2d.align("", "toner") == []


@pytest.mark.filterwarnings("ignore:numItermax")
def test_a_solver_that_does_not_converge_is_an_error(index, monkeypatch):
    monkeypatch.setattr(transport, "MAX_ITERATIONS", 1)
    query = " ".join(WORDS[:20])
    with pytest.raises(SolverError):
        index.wmdistance(query, " ".join(WORDS[20:40]))
    with pytest.raises(SolverError):
        index.search(query, mode="wmd")


@given(phrases, phrases)
def test_equals_a_linear_program(index, a, b):
    distance = index.wmdistance(" ".join(a), " ".join(b))
    assert distance == pytest.approx(solve_linear_program(index, a, b), abs=1e-5)


def test_equals_gensim(index, gensim):
    reference = gensim.models.KeyedVectors(index.vectors.shape[1])
    reference.add_vectors(list(index.words), index.vectors)
    for a, b in np.random.default_rng(0).choice(index.words[:40], (20, 2, 6)).tolist():
        distance = index.wmdistance(" ".join(a), " ".join(b))
        assert distance == pytest.approx(reference.wmdistance(a, b), abs=1e-5)


@pytest.mark.parametrize("query", [*generate_topical_texts(6, 150, seed=1), "the", "E404 E500 of"])
def test_search_equals_brute_force(index, monkeypatch, query):
    monkeypatch.setattr(index_reader, "_BLOCK_TOKENS", 1200)
    expected = np.array([1 / (1 + index.wmdistance(query, text)) for text in TEXTS])

    def check_search(rows, topn, **options):
        hits = index.search(query, topn, correct=False, **options)
        assert get_scores(hits) == pytest.approx(np.sort(expected[rows])[::-1][:topn], abs=1e-6)
        assert get_scores(hits) == pytest.approx(expected[get_integer_ids(hits)], abs=1e-6)
        assert set(get_integer_ids(hits)) <= set(rows)

    for topn in (1, 10, 1000):
        check_search(range(len(TEXTS)), topn, mode="wmd")
    check_search(range(250, len(TEXTS)), 10, mode="wmd", where={"n": {"gte": 250}})
    for mode in ("hybrid", "vector", "keyword"):
        candidates = get_integer_ids(index.search(query, 40, mode=mode, correct=False))
        check_search(candidates, 5, mode=mode, rerank="wmd", candidates=40)


def test_a_scan_of_several_segments_with_deletions_equals_brute_force(make_index):
    updated_index = make_index(make_numbered_documents(TEXTS[:200]), dim=12, min_count=3)
    with updated_index.writer() as writer:
        writer.upsert([*make_numbered_documents(TEXTS)[200:], {"id": "blank", "text": "?"}])
        writer.delete(list(updated_index.documents)[:20])
    texts = [document.text for document in updated_index.documents.values() if document.text != "?"]
    for query in [*generate_topical_texts(3, 150, seed=2), "of the", "E404"]:
        expected = sorted(1 / (1 + updated_index.wmdistance(query, text)) for text in texts)[::-1]
        hits = updated_index.search(query, 7, mode="wmd", correct=False)
        assert get_scores(hits) == pytest.approx(expected[:7], abs=1e-6)


def test_texts_with_too_many_word_pairs_are_rejected(index_2d):
    a, b = (" ".join(f"{letter}{number}" for number in range(4000)) for letter in "ab")
    with pytest.raises(InputError, match=r"10,000,000 pairs.* 4,000 × 4,000"):
        index_2d.wmdistance(a, b)
    assert index_2d.wmdistance("toner", b) == pytest.approx(math.sqrt(2))


@pytest.mark.parametrize(
    ("name", "value"), [("_MAX_EXEMPT_PAIRS", 40), ("_MAX_SHORT_QUERY_WORDS", 20)]
)
def test_the_search_pair_limit_exempts_short_queries(index, monkeypatch, name, value):
    monkeypatch.setattr(wmd, name, value)
    monkeypatch.setattr(wmd, "MAX_PAIRS_PER_SEARCH", 1000)
    assert index.search(WORDS[0], rerank="wmd")
    for options in {"rerank": "wmd"}, {"mode": "wmd"}:
        with pytest.raises(InputError, match=r"1,000 pairs.* 30 distinct words"):
            index.search(" ".join(WORDS[:30]), **options)


def test_results_do_not_depend_on_the_block_size(index, monkeypatch):
    expected = index.search(" ".join(WORDS[:5]), mode="wmd")
    monkeypatch.setattr(wmd, "MAX_PAIRS", 300)
    assert index.search(" ".join(WORDS[:5]), mode="wmd") == expected
