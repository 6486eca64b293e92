"""Search through the public interface."""

from collections import Counter

import numpy as np
import pytest

from simindex import SimIndexError
from simindex.codecs.ids import GeneratedId
from simindex.search.request import MODES
from tests.corpora import (
    SUPPORT_TEXTS,
    WORD_VECTORS_2D,
    WORDS,
    generate_topical_texts,
    get_integer_ids,
    get_scores,
)

every_mode = pytest.mark.parametrize("mode", MODES)
QUERIES = generate_topical_texts(8, max_length=4, seed=1)


def limit_hits(hits, limit):
    ids = [hit.id for hit in hits]
    return [hit for rank, hit in enumerate(hits) if ids[:rank].count(hit.id) < limit]


@pytest.fixture(scope="module")
def support_index(make_index):
    return make_index(SUPPORT_TEXTS)


@pytest.fixture(scope="module")
def page_index(make_index):
    """Sixty documents of ten passages each. Documents n and n + 10 share a topic."""
    lines = generate_topical_texts(600)
    records = [{"text": "\n".join(lines[id::60]), "price": id * 7 % 60} for id in range(60)]
    return make_index(records, split="line", dim=16)


@pytest.fixture(scope="module")
def updated_index(make_index):
    """Several segments, with deleted documents."""

    def make_records(count, seed):
        texts = generate_topical_texts(count, seed=seed)
        return [{"text": text, "price": index * 37 % 101} for index, text in enumerate(texts)]

    index = make_index(make_records(500, seed=0), dim=16)
    for seed in (2, 3):
        with index.writer() as writer:
            writer.upsert(make_records(40, seed))
            writer.delete([str(seed)])
    return index


@every_mode
def test_results_are_not_padded_with_unrelated_passages(make_index, support_index, mode):
    assert len(make_index(["toner", "Toner!"]).search("toner", 3, mode=mode)) == 2
    for query in ("zzqx", "", " ?! ", "\0\ud800"):
        assert support_index.search(query, mode=mode) == []


@pytest.mark.parametrize("mode", ["hybrid", "vector", "wmd"])
def test_imported_vector_finds_passages_without_its_word(make_index, tmp_path, mode):
    (path := tmp_path / "words.vec").write_text(WORD_VECTORS_2D)
    assert make_index(["tray", "ink"], vectors=path).search("toner", mode=mode)[0].text == "ink"


@every_mode
def test_typo_is_corrected_and_reported(support_index, mode):
    hits = support_index.search("pasword reset", mode=mode)
    assert (hits[0].text, hits.corrected) == ("reset my password", "password reset")
    assert support_index.search("password reset", mode=mode).corrected is None
    assert support_index.search("pasword", mode=mode, correct=False) == []


def test_only_misspelled_words_are_replaced(make_index):
    texts = ["the tower is tall"] * 50
    hits = make_index(texts).search("towre")
    assert (hits[0].text, hits.corrected) == ("the tower is tall", "tower")
    hits = make_index(texts).search("toner")
    assert (hits, hits.corrected) == ([], None)
    hits = make_index([*texts, "toner low"]).search("toner")
    assert (hits[0].text, hits.corrected) == ("toner low", None)


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
def test_similar_codes_are_distinguished(make_index, mode):
    texts = ["Toner TK-418", "Toner TK-410", "C tutorial", "C# tutorial", "C++ tutorial"]
    index = make_index(texts)
    for query, expected_id in {"TK-410": 1, "TK-418": 0, "C++": 4, "C#": 3, "C": 2}.items():
        assert get_integer_ids(index.search(query, 1, mode=mode)) == [expected_id]
    assert index.search("TK-411", mode=mode).corrected is None


def test_code_matches_regardless_of_separators(make_index):
    index = make_index(["Toner TK-418", "Toner TK-410"])
    for query in "tk410", "TK 410", "TK–410", "410":
        assert get_integer_ids(index.search(query, 1)) == [1]


@every_mode
def test_ties_are_broken_by_passage_order(support_index, mode):
    assert get_integer_ids(support_index.search("printer offline", 4, mode=mode)) == [0, 3, 6, 9]


@every_mode
@pytest.mark.parametrize("rerank", [None, "wmd", "jaro"])
def test_signals_sum_to_the_score(page_index, mode, rerank):
    for query in (QUERIES[0], page_index.documents["3"].text.split("\n")[0]):
        hits = page_index.search(query, mode=mode, rerank=rerank, candidates=20, explain=True)
        scores = get_scores(hits)
        assert scores.tolist() == sorted(scores, reverse=True) != []
        assert [sum(hit.signals.values()) for hit in hits] == pytest.approx(scores, abs=1e-6)


@every_mode
def test_min_score_drops_lower_scores(page_index, mode):
    hits = page_index.search(QUERIES[1], 20, mode=mode)
    min_score = hits[7].score
    expected = [hit for hit in hits if hit.score >= min_score]
    assert page_index.search(QUERIES[1], 20, mode=mode, min_score=min_score) == expected


@pytest.mark.parametrize("sort", ["price", "-price"])
@pytest.mark.parametrize(
    ("fixture", "per_document"),
    [("updated_index", False), ("page_index", False), ("page_index", True)],
)
def test_min_score_applies_before_a_sorted_page_is_cut(request, fixture, per_document, sort):
    index, options = request.getfixturevalue(fixture), {"sort": sort, "per_document": per_document}
    all_hits = index.search(WORDS[0], 10**6, **options)
    scores = np.sort(get_scores(all_hits))
    for min_score in 0, scores[len(scores) // 2], scores[-3], 2:
        expected = [hit for hit in all_hits if hit.score >= min_score]
        for offset, topn in (0, 1), (0, 5), (2, 3), (len(expected), 2):
            hits = index.search(WORDS[0], topn, offset=offset, min_score=min_score, **options)
            assert hits == expected[offset : offset + topn]
            assert hits.total == len(all_hits)


def test_min_score_applies_to_a_sorted_vector_query(make_index):
    vectors = [[0, 1], [-1, 0], [3, 4], [1, 0]]
    records = [{"text": "item", "price": id, "v": vector} for id, vector in enumerate(vectors)]
    hits = make_index(records, embeddings="v").search(vector=[1, 0], sort="price", min_score=0.5)
    assert get_integer_ids(hits) == [2, 3]
    assert get_scores(hits) == pytest.approx([0.6, 1], abs=1e-3)


def test_search_many_refuses_one_vector_for_all_queries(support_index):
    [vector] = support_index.embed(["printer"])
    with pytest.raises(TypeError, match="search_many does not take vector"):
        support_index.search_many(["invoice", "password"], vector=vector)


def test_hit_id_is_marked_if_it_was_generated(make_index):
    index = make_index([{"id": "manual", "text": "red fox"}, {"text": "red hen"}])
    with index.writer() as writer:
        writer.upsert(["red cub"])
    id_types = {hit.text: type(hit.id) for hit in index.search("red")}
    assert id_types == {"red fox": str, "red hen": GeneratedId, "red cub": GeneratedId}


@pytest.mark.parametrize("mode", ["keyword", "vector", "wmd"])
@pytest.mark.parametrize("limit", [True, 2, 3, 10**9])
def test_per_document_returns_the_top_passages_of_each(page_index, mode, limit):
    for query in QUERIES[:3]:
        expected = limit_hits(page_index.search(query, 600, mode=mode), limit)[:25]
        assert page_index.search(query, 25, mode=mode, per_document=limit) == expected


@pytest.mark.parametrize("options", [{}, {"sort": "price"}, {"count": True}, {"rerank": "wmd"}])
@pytest.mark.parametrize("query", [None, WORDS[0]])
def test_per_document_pages_equal_one_result_within_the_limit(page_index, query, options):
    hits = page_index.search(query, 600, per_document=2, **options)
    assert max(Counter(hit.id for hit in hits).values()) == 2
    assert len({(hit.id, hit.span) for hit in hits}) == len(hits)
    assert hits.total in (None, len(hits))
    for offset in 0, 3, 11:
        page = page_index.search(query, 5, offset=offset, per_document=2, **options)
        assert page == hits[offset : offset + 5]


def test_sorted_per_document_returns_the_best_matches_of_each(page_index):
    all_hits = page_index.search(WORDS[0], 600, sort="price")
    all_hits = sorted(all_hits, key=lambda hit: (hit.metadata["price"], -hit.score))
    assert page_index.search(WORDS[0], 600, sort="price", per_document=2) == limit_hits(all_hits, 2)


@pytest.mark.parametrize("limit", [-1, 1.5, "2"])
def test_invalid_per_document_is_refused(page_index, limit):
    with pytest.raises(SimIndexError, match="per_document must be"):
        page_index.search(WORDS[0], per_document=limit)


def test_similar_documents_share_the_topic(page_index):
    ids = get_integer_ids(page_index.similar_documents("7", 5))
    assert len(set(ids) - {7}) == 5
    assert sum(id % 10 == 7 for id in ids) >= 4


def test_similar_documents_exclude_blank_passages_with_an_encoder(make_index):
    texts = ["red fox", "", "green tea"]
    index = make_index(texts, encoder=lambda texts: np.ones((len(texts), 4)), split="none")
    assert get_integer_ids(index.similar_documents("0")) == [2]


@every_mode
@pytest.mark.parametrize(
    "options",
    [{}, {"offset": 2}, {"min_score": 0.4}, {"match": "all"}, {"explain": True}, {"count": True}],
    ids=str,
)
def test_batch_equals_single_queries(updated_index, mode, options):
    queries = [*QUERIES, QUERIES[-1], "", "zzqx", QUERIES[0]]
    expected = [updated_index.search(query, 3, mode=mode, **options) for query in queries]
    actual = updated_index.search_many(iter(queries), 3, mode=mode, threads=2, **options)
    assert [hits.as_dict() for hits in actual] == [hits.as_dict() for hits in expected]


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
@pytest.mark.parametrize("topn", [1, 4, 10, 12])
def test_short_page_is_a_prefix_of_a_long_one(updated_index, mode, topn):
    long_query = " ".join(generate_topical_texts(20, seed=5))
    queries = [*generate_topical_texts(30, max_length=5, seed=4), long_query]
    expected = [updated_index.search(query, 40, mode=mode)[:topn] for query in queries]
    assert updated_index.search_many(queries, topn, mode=mode) == expected
    assert all(expected)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_clusters_separate_the_topics(support_index):
    clusters = support_index.cluster(5)
    member_ids = sorted(sorted(map(int, cluster.ids)) for cluster in clusters)
    assert member_ids == [list(range(topic, 15, 3)) for topic in range(3)]
    for cluster in clusters:
        assert cluster.size == 5
        assert cluster.words
        assert all(f" {label} " in f" {cluster.example} " for label in cluster.words)
        assert {"the", "my"}.isdisjoint(cluster.words)


def test_text_similarity_is_symmetric_and_orders_texts(support_index):
    compute_similarity = support_index.text_similarity
    text, related, unrelated = "printer is offline", "offline printers", "reset my password"
    assert compute_similarity(text, text) == pytest.approx(1)
    assert compute_similarity(text, related) == pytest.approx(compute_similarity(related, text))
    assert compute_similarity(text, related) > compute_similarity(text, unrelated) >= 0
    assert compute_similarity("", "") == 0
    left, right = (sum(map(support_index.vector, item.split())) for item in (text, unrelated))
    cosine = left @ right / np.linalg.norm(left) / np.linalg.norm(right)
    assert compute_similarity(text, unrelated, average=True) == pytest.approx(cosine, abs=1e-5)


@pytest.mark.parametrize(
    ("call", "error_type"),
    [
        (lambda index: index.search(b"printer"), TypeError),
        (lambda index: index.search("a " * 10**6), ValueError),
        (lambda index: index.search("a", 0), ValueError),
        (lambda index: index.search("a", 2.0), TypeError),
        (lambda index: index.search("a", mode="fuzzy"), ValueError),
        (lambda index: index.search("a", rerank=["wmd"]), ValueError),
        (lambda index: index.search("a", candidates=-1), ValueError),
        (lambda index: index.search("a", min_score=float("nan")), ValueError),
        (lambda index: index.search("a", min_score="0.5"), ValueError),
        (lambda index: index.search_many("printer"), TypeError),
        (lambda index: index.search_many(["a"], threads=0), ValueError),
        (lambda index: index.similar_documents("none"), KeyError),
        (lambda index: index.similar_documents(0), KeyError),
        (lambda index: index.duplicates(0), ValueError),
        (lambda index: index.duplicates(90), ValueError),
        (lambda index: index.cluster(16), ValueError),
        (lambda index: index.embed("printer"), TypeError),
        (lambda index: index.text_similarity("a", 1), TypeError),
        (lambda index: index.wmdistance(["a"], ["b"]), TypeError),
    ],
)
def test_invalid_arguments_raise_library_errors(support_index, call, error_type):
    with pytest.raises(error_type) as error:
        call(support_index)
    assert isinstance(error.value, SimIndexError)
