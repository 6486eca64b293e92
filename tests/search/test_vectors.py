"""Vector search, by scan and through FAISS, against dot products of `embed`."""

import h5py
import numpy as np
import pytest

from simindex.codecs import vectors as vector_codec
from simindex.indexing import vector_recall, vector_writer
from simindex.search import planner
from tests.corpora import (
    generate_topical_texts,
    get_integer_ids,
    get_scores,
    make_numbered_documents,
)

TEXTS = [*generate_topical_texts(6000, 900, 30), "unique zq17"]
QUERIES = generate_topical_texts(30, 900, 30, max_length=5, seed=1)


@pytest.fixture(scope="module", params=[(0, 32), (1, 31), (3, 32)], ids=str)
def index(request, make_index):
    part_count, dim = request.param
    with pytest.MonkeyPatch.context() as patch:
        if part_count:
            patch.setattr(vector_codec, "MAX_EXACT_SCAN_SIZE", 0)
            patch.setattr(vector_writer, "_MAX_PART_SIZE", len(TEXTS) // part_count + 1)
        index = make_index(make_numbered_documents(TEXTS), dim=dim, min_count=2)
    with h5py.File(index.path, "r") as file:
        assert len(file.get("vectors/faiss", ())) == part_count
    return index


@pytest.fixture(scope="module")
def cosine_matrix(index):
    return index.embed(QUERIES) @ index.embed(TEXTS).T


@pytest.mark.parametrize("max_direct_vectors", [0, 2000])
@pytest.mark.parametrize(
    "filter_ids",
    [None, range(0, 6000, 2), range(3000, 6000), range(3, 6000, 10), range(0, 6000, 23), [9]],
)
def test_exact_and_approximate_search_find_nearest_neighbors(
    index, cosine_matrix, monkeypatch, filter_ids, max_direct_vectors
):
    monkeypatch.setattr(planner, "_MAX_DIRECT_VECTORS", max_direct_vectors)
    options = {"mode": "vector", "correct": False, "where": filter_ids and {"n": filter_ids}}
    allowed_ids, is_true_neighbor = list(filter_ids or range(len(TEXTS))), []
    exact_results = index.search_many(QUERIES, exact=True, **options)
    approximate_results = index.search_many(QUERIES, **options)
    for cosines, exact_hits, hits in zip(
        cosine_matrix, exact_results, approximate_results, strict=True
    ):
        top_cosines = np.sort(cosines[allowed_ids])[:-11:-1]
        assert get_scores(exact_hits) == pytest.approx(top_cosines[top_cosines > 1e-6], abs=1e-5)
        assert get_scores(hits) == pytest.approx(cosines[get_integer_ids(hits)], abs=1e-5)
        assert len(set(get_integer_ids(hits)).intersection(allowed_ids)) == len(exact_hits)
        is_true_neighbor += [hit.score >= top_cosines[-1] - 1e-5 for hit in hits]
    assert np.mean(is_true_neighbor) >= 0.95


@pytest.mark.parametrize("mode", ["vector", "hybrid"])
def test_word_without_vector_finds_its_passage(index, mode):
    assert get_integer_ids(index.search("zq17", 1, mode=mode)) == [6000]


def test_embeddings_are_unit_or_zero_vectors(index):
    vectors = index.embed([QUERIES[0], "", "zzqx"])
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 0, 0])


@pytest.mark.parametrize("count", [5, 33, 700, 4099])
def test_recall_reference_is_the_exact_top_k(count):
    random = np.random.default_rng(count)
    vectors, queries = (random.standard_normal((rows, 8), "f") for rows in (count, 7))
    ids, scores = vector_recall.find_exact_top_k(vectors, 100, queries)
    actual = np.take_along_axis(ids, np.argsort(-scores), 1)[:, : min(count, 32)]
    np.testing.assert_array_equal(actual, 100 + np.argsort(-queries @ vectors.T)[:, :32])
