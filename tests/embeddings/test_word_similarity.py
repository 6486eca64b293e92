"""Word similarity: neighbors, import and export."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from simindex import SimIndexError
from simindex.ann.neighbors import normalize_rows
from simindex.embeddings import word_space
from tests.corpora import SUPPORT_TEXTS, WORD_VECTORS_2D, WORDS, generate_topical_texts


@pytest.fixture(scope="module")
def support_index(make_index):
    return make_index(SUPPORT_TEXTS)


@pytest.fixture(scope="module")
def topical_index(make_index):
    return make_index(generate_topical_texts(2000), dim=16)


@pytest.fixture
def import_index(make_index, tmp_path):
    def build(content, **options):
        (path := tmp_path / "in.vec").write_text(content, "utf-8")
        return make_index(vectors=path, **options)

    return build


def round_scores(neighbors):
    return [(word, round(score, 4)) for word, score in neighbors]


def test_five_short_texts_give_word_neighbors(make_index):
    texts = ["toner is low", "ink is low", "order toner", "order ink", "paper jam"]
    index = make_index(texts)
    assert set(index.words) == set(" ".join(texts).split())
    assert index.most_similar("toner", topn=1)[0].word == "ink"
    assert index.most_similar("Toner") == index.most_similar("toner")
    assert index.most_similar(" TONER? ") == index.most_similar("toner")


def test_an_unknown_word_error_suggests_a_spelling(support_index):
    with pytest.raises(KeyError, match="did you mean 'order'"):
        support_index.most_similar("odrer")


def test_an_unknown_word_is_inferred_from_its_subwords(support_index):
    assert "printers" not in support_index.words
    assert support_index.similarity("printers", "printer") > 0.9


def test_among_restricts_the_candidates(import_index):
    neighbors = import_index(WORD_VECTORS_2D).most_similar("toner", among=["tray", "paper"])
    assert round_scores(neighbors) == [("paper", 0), ("tray", -1)]


def test_similarity_ignores_vector_norms(import_index):
    index = import_index(WORD_VECTORS_2D.replace("4 2", "5 2") + "crate 30 40\n")
    assert round_scores(index.most_similar("toner", topn=2)) == [("ink", 0.8), ("crate", 0.6)]
    assert index.vector("crate", unit=False) == pytest.approx([30, 40])
    assert index.similarity("crate", "crate") <= 1


def test_a_word_without_contexts_has_no_neighbors(make_index):
    index = make_index([*SUPPORT_TEXTS, "zq", "zq"])
    assert np.isfinite(index.vectors).all()
    assert index.most_similar("zq") == index.most_similar("zq", space="ppmi") == []
    assert index.similarity("zq", "printer") == 0


def test_a_wrong_header_is_reported_with_both_numbers(import_index):
    with pytest.raises(ValueError, match=r"\b4\b.*\b3\b|\b3\b.*\b4\b"):
        import_index(WORD_VECTORS_2D.removesuffix("tray -1 0\n"))


def test_the_first_of_two_cases_is_imported(import_index):
    index = import_index("Ink 1 0\nink 0 1\ntray 0 2\nbin 1 1\n", max_words=2)
    assert (list(index.words), index.vectors.tolist()) == (["ink", "tray"], [[1, 0], [0, 1]])


@pytest.mark.parametrize("binary", [False, True])
def test_an_export_round_trips_and_loads_in_gensim(make_index, tmp_path, gensim, binary):
    index = make_index(
        [*generate_topical_texts(300), "größe c++ 東京 don't 3.5"], dim=8, min_count=1
    )
    index.export(path := tmp_path / "out", binary=binary)
    for imported_index in make_index(vectors=path), make_index(vectors=index.path):
        assert list(imported_index.words) == list(index.words)
        assert imported_index.vectors == pytest.approx(index.vectors, abs=1e-6)
    reference = gensim.models.KeyedVectors.load_word2vec_format(path, binary=binary)
    for query in ([WORDS[0]], []), (WORDS[:2], WORDS[2:3]):
        expected = dict(reference.most_similar(*query))
        assert dict(index.most_similar(*query)) == pytest.approx(expected, abs=1e-5)


def test_an_export_needs_overwrite_and_never_replaces_an_index(support_index, tmp_path):
    (path := tmp_path / "out").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite"):
        support_index.export(path)
    with pytest.raises(FileExistsError, match="index"):
        support_index.export(support_index.path, overwrite=True)
    assert path.read_text() == "mine"


def test_a_word_that_cannot_be_exported_is_named(import_index, tmp_path):
    with pytest.raises(ValueError, match="new york"):
        import_index("ink 1 0\nnew york 0 1\n").export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["svd", "ppmi"])
def test_neighbors_equal_a_scan(topical_index, name):
    rows = topical_index.vectors if name == "svd" else topical_index.ppmi.toarray()
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    for row in range(0, len(rows), 37):
        cosines = np.delete(rows @ rows[row], row)
        neighbors = topical_index.most_similar(topical_index.words[row], space=name)
        assert [neighbor.score for neighbor in neighbors] == pytest.approx(
            np.sort(cosines)[:-11:-1], abs=1e-5
        )
        for word, score in neighbors:
            assert rows[topical_index.words.index(word)] @ rows[row] == pytest.approx(
                score, abs=1e-5
            )


def test_a_batch_equals_single_queries(topical_index):
    words = topical_index.words[::7]
    for word, neighbors in zip(
        words, topical_index.most_similar_many(words, 3, threads=2), strict=True
    ):
        assert dict(neighbors) == pytest.approx(
            dict(topical_index.most_similar(word, topn=3)), abs=1e-5
        )


@pytest.mark.parametrize("dim", [1, 15, 32])
def test_faiss_reaches_the_recall_target(make_index, monkeypatch, dim):
    monkeypatch.setattr(word_space, "MAX_EXACT_SCAN_SIZE", 0)
    index = make_index(
        generate_topical_texts(5000, 1500, 30), dim=dim, min_count=1, words_only=True
    )
    is_match = []
    for word in index.words[::13]:
        neighbors, exact = index.most_similar(word), index.most_similar(word, exact=True)
        assert len(neighbors) == len(set(neighbors)) == 10
        assert neighbors[0].score == pytest.approx(
            index.similarity(word, neighbors[0].word), abs=1e-5
        )
        is_match += [score >= exact[-1].score - 1e-5 for _, score in neighbors]
    assert np.mean(is_match) >= 0.98


@pytest.mark.parametrize(
    ("call", "error_type"),
    [
        (lambda index: index.most_similar(), ValueError),
        (lambda index: index.most_similar(""), KeyError),
        (lambda index: index.most_similar(None), TypeError),
        (lambda index: index.most_similar([1]), TypeError),
        (lambda index: index.most_similar("printer", 5), TypeError),
        (lambda index: index.most_similar("printer", topn=0), ValueError),
        (lambda index: index.most_similar("printer", among="order"), TypeError),
        (lambda index: index.most_similar("printer", among=["zzqx"]), KeyError),
        (lambda index: index.most_similar("printer", space="glove"), ValueError),
        (lambda index: index.most_similar("printers", space="ppmi"), KeyError),
        (lambda index: index.most_similar_many("printer"), TypeError),
        (lambda index: index.similarity("printer", None), TypeError),
        (lambda index: index.vector("zzqx"), KeyError),
        (lambda index: index.words.index("zzqx"), ValueError),
        (lambda index: index.export(None), TypeError),
    ],
)
def test_invalid_queries_are_rejected(support_index, call, error_type):
    with pytest.raises(error_type) as caught:
        call(support_index)
    assert isinstance(caught.value, SimIndexError)


@pytest.mark.parametrize("noise_scale", [0.01, 1.0])
@pytest.mark.parametrize("dim", [1, 3, 50, 700])
def test_int8_pruning_preserves_exact_results(dim, noise_scale):
    """With little noise, the distances between vectors are below the int8 resolution."""
    rng = np.random.default_rng(dim)
    rows = normalize_rows(
        np.float32(rng.normal(size=dim) + noise_scale * rng.normal(size=(500, dim)))
    )[0]
    space = word_space.WordSpace(rows, {}, None)
    queries = np.concatenate([rows[:20], -rows[:5]])
    for query, (neighbors, cosines) in zip(
        queries, space.find_nearest_batch(queries, 7, False), strict=True
    ):
        assert cosines == pytest.approx(np.sort(rows @ query)[:-8:-1], abs=1e-6)
        assert cosines == pytest.approx(rows[neighbors] @ query, abs=1e-6)
        assert len(set(neighbors)) == 7


@pytest.fixture(scope="module")
def faiss_index(make_index):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(word_space, "MAX_EXACT_SCAN_SIZE", 0)
        return make_index(
            generate_topical_texts(5000, 1500, 30), dim=16, min_count=1, words_only=True
        )


def test_threads_and_batches_match_single_queries(faiss_index):
    words = [*faiss_index.words[::5], " ".join(faiss_index.words[:2])]
    expected = [faiss_index.most_similar(word) for word in words]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(faiss_index.most_similar, words)) == expected
    assert faiss_index.most_similar_many(words, threads=2) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_faiss_starts_no_threads(faiss_index):
    code = f"""if True:
        import faiss, os, simindex
        index, before = simindex.open({str(faiss_index.path)!r}), os.listdir("/proc/self/task")
        index.most_similar(index.words[0])
        index.most_similar_many(index.words[:200], threads=1)
        assert os.listdir("/proc/self/task") == before and faiss.omp_get_max_threads() == 4
    """
    threads = {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | threads)
