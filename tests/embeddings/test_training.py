"""Word vector training, against dense reference computations."""

import json
import pickle
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import csr_array

from simindex.ann.neighbors import normalize_rows
from simindex.embeddings import sparse_products, training
from simindex.embeddings.cooccurrence import create_bigram_counter, create_cooccurrence_counter
from simindex.embeddings.matrices import Matrices, pack_matrices
from simindex.embeddings.ppmi import compute_context_probabilities, compute_ppmi_matrix
from simindex.embeddings.shards import Shard
from simindex.embeddings.subword_smoothing import smooth_vectors
from simindex.embeddings.subwords import SubwordIndex
from simindex.embeddings.svd import compute_arpack_svd, compute_randomized_svd
from simindex.embeddings.training_config import choose_training_config
from simindex.errors import InputError
from simindex.runtime.arrays import compute_offsets
from simindex.settings import Settings
from simindex.storage import sparse
from simindex.storage.sparse import SpilledCsr
from simindex.storage.spill import SpillStore

SOLVERS = ["randomized", "arpack"]
SHORT_TEXTS = [
    "the printer is offline again",
    "please check the invoice for order",
    "reset my password",
    "the toner is empty",
    "paper jam",
]


def encode_texts(texts):
    """Return the words by descending count, their counts, and each text as word ids."""
    words, counts = zip(*Counter(" ".join(texts).split()).most_common(), strict=True)
    ids = {word: index for index, word in enumerate(words)}
    return list(words), np.array(counts), [[ids[word] for word in text.split()] for text in texts]


def make_shard(passages, start=0, stop=None):
    tokens = np.array([word for passage in passages[start:stop] for word in passage], np.int32)
    offsets = compute_offsets([len(passage) for passage in passages[start:stop]])
    return Shard(tokens, offsets, sum(map(len, passages[:start])), start)


def generate_texts(seed, topic_count=4, topic_size=15, text_count=400):
    """Each text draws its words from one topic; a word's first letter identifies the topic."""
    rng = np.random.default_rng(seed)
    return [
        " ".join(f"{chr(97 + topic)}{word}" for word in rng.integers(topic_size, size=length))
        for topic, length in rng.integers((topic_count, 12), size=(text_count, 2))
    ]


def compute_dense_counts(passages, size, window, decay=False):
    counts = np.zeros((size, size))
    for passage in passages:
        word_ids = [word for word in passage if word < size]
        for position, word in enumerate(word_ids):
            for context_position, context in enumerate(word_ids):
                if 0 < (distance := abs(position - context_position)) <= window:
                    counts[word, context] += window + 1 - distance if decay else 1
    return counts


def compute_dense_ppmi(counts, smoothing=1.0):
    contexts = counts.sum(axis=0) ** smoothing
    expected = np.outer(counts.sum(axis=1), contexts / contexts.sum())
    return np.log(np.maximum(1, counts / np.maximum(expected, 1e-300)))


def train_model(texts, threads=1, overrides=(), memory_budget=10**9, **options):
    settings = Settings(**options)
    words, counts, passages = encode_texts(texts)
    config = replace(choose_training_config(settings, counts), **dict(overrides))
    adjacent = training.compute_adjacent_ppmi(
        create_bigram_counter(len(words))(make_shard(passages)), config
    )
    words = words[: config.word_count]
    with SpillStore(None) as spill_store:
        rows = SpilledCsr(spill_store, np.int32, config.word_count)
        rows.append(
            create_cooccurrence_counter(config, counts, settings.seed)(make_shard(passages))
        )
        totals = training.compute_row_totals(rows, threads)
        counts = counts[: config.word_count]
        model = training.train_word_vectors(
            rows,
            totals,
            adjacent,
            words,
            counts,
            config,
            settings,
            spill_store,
            threads,
            memory_budget,
        )
        matrices = Matrices(pack_matrices(rows, totals, config.smoothing, spill_store, threads))
        return words, {
            "vectors": model.vectors,
            "norms": model.norms,
            "singular_values": model.singular_values,
            "ppmi": matrices.load_ppmi().toarray(),
        }


def compute_svd(solver, matrix, rank):
    """Return the left singular vectors and the singular values."""
    matrix = csr_array(matrix.T, dtype=np.float32)
    if solver == "arpack":
        return compute_arpack_svd(matrix, rank, seed=0)
    return compute_randomized_svd(matrix, rank, seed=0, threads=2)


def test_the_config_follows_corpus_size_and_settings():
    zipf = 1 / np.arange(1, 400_001)
    configs = [
        choose_training_config(Settings(), np.ceil(zipf[: 10**n] * 10**n).astype(int))
        for n in range(9)
    ]
    for smaller, larger in pairwise(configs):
        assert 64 <= smaller.dim <= larger.dim
        assert smaller.min_count <= larger.min_count
    assert (configs[0].word_count, configs[-1].word_count) == (1, 200_000)
    counts = np.array([9, 5, 5, 1])
    config = choose_training_config(Settings(dim=7, window=3, min_count=5), counts)
    assert (config.dim, config.window, config.min_count, config.word_count) == (7, 3, 5, 3)
    assert json.loads(json.dumps(config.to_json())) == config.to_json()
    assert choose_training_config(Settings(max_words=2), counts).word_count == 2
    assert choose_training_config(Settings(min_count=99), counts).word_count == 1


def test_config_and_subwords_import_neither_numba_nor_scipy():
    code = (
        "import sys, simindex.embeddings.training_config, simindex.embeddings.subwords; "
        "print(*sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numba", "scipy"} & set(result.stdout.split())


@pytest.mark.parametrize("textbook", [False, True])
def test_counts_match_a_dense_count(textbook):
    _, counts, passages = encode_texts(generate_texts(0))
    config = choose_training_config(Settings(window=3, max_words=50, textbook=textbook), counts)
    actual = create_cooccurrence_counter(config, counts, seed=0)(make_shard(passages))
    assert actual.has_sorted_indices
    np.testing.assert_array_equal(
        actual.toarray(), compute_dense_counts(passages, 50, 3, not textbook)
    )


def test_bigrams_are_ordered_and_stay_within_passages():
    _, counts, passages = encode_texts(generate_texts(1))
    count_shard = pickle.loads(pickle.dumps(create_bigram_counter(len(counts))))
    expected = Counter(pair for passage in passages for pair in pairwise(passage))
    assert dict(count_shard(make_shard(passages)).todok()) == expected


@pytest.mark.parametrize("seed", range(8))
def test_subsampled_counts_do_not_depend_on_shard_boundaries(seed):
    _, counts, passages = encode_texts(generate_texts(seed))
    config = choose_training_config(Settings(window=1 + seed, max_words=55), counts)
    count_shard = create_cooccurrence_counter(replace(config, subsampling=0.005), counts, seed)
    count_shard = pickle.loads(pickle.dumps(count_shard))
    boundaries = [
        0,
        *sorted(np.random.default_rng(seed).integers(400, size=seed + 1).tolist()),
        400,
    ]
    expected = count_shard(make_shard(passages)).toarray()
    shard_sum = sum(
        count_shard(make_shard(passages, *bounds)).toarray() for bounds in pairwise(boundaries)
    )
    np.testing.assert_array_equal(shard_sum, expected)
    np.testing.assert_array_equal(expected, expected.T)
    assert 0 < expected.sum() < compute_dense_counts(passages, 55, config.window, decay=True).sum()


@pytest.mark.parametrize("smoothing", [1, 0.75])
def test_ppmi_matches_the_dense_formula(smoothing):
    counts = np.random.default_rng(0).poisson(0.7, (30, 20))
    counts[[0, 7, 29]] = counts[:, 3] = 0
    actual = compute_ppmi_matrix(
        csr_array(counts), compute_context_probabilities(counts.sum(axis=0), smoothing), 17
    )
    assert actual.data.min() > 0
    np.testing.assert_allclose(
        actual.toarray(), compute_dense_ppmi(counts, smoothing)[:, :17], atol=1e-5
    )


@pytest.mark.parametrize(("use_bfloat16", "tolerance"), [(False, 1e-5), (True, 2 * 2**-8)])
@pytest.mark.parametrize("width", [1, 63, 64, 130])
def test_sparse_products_match_dense_ones(width, use_bfloat16, tolerance):
    rng = np.random.default_rng(width)
    left, right = rng.poisson(0.1, (40, 25)), rng.poisson(0.3, (25, 33))
    dense, out = rng.random((33, width), np.float32), np.empty((40, width), np.float32)
    sparse_products.multiply_chain(
        [csr_array(factor, dtype=np.float32) for factor in (left, right)],
        dense,
        out,
        2,
        use_bfloat16,
    )
    np.testing.assert_allclose(out, left @ right @ dense, rtol=tolerance)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(150, 260), (260, 150)])
def test_svd_matches_the_exact_one(solver, shape):
    matrix = np.random.default_rng(0).poisson(0.2, shape) * 0.98 ** np.arange(shape[1])
    exact_left, exact_values, _ = np.linalg.svd(matrix)
    left, values = compute_svd(solver, matrix, 8)
    np.testing.assert_allclose(values, exact_values[:8], rtol=1e-4)
    np.testing.assert_allclose(abs(left.T @ exact_left[:, :8]), np.eye(8), atol=1e-2)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("rows", "columns", "rank"),
    [(1, 1, 1), (1, 9, 1), (9, 1, 1), (5, 5, 5), (4, 3, 0), (90, 120, 3), (120, 90, 3)],
)
def test_svd_pads_a_low_rank_with_zeros(solver, rows, columns, rank):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))
    left, values = compute_svd(solver, matrix, 8)
    assert (left.shape, left.dtype) == ((rows, 8), np.float32)
    assert not values[rank:].any()
    np.testing.assert_allclose(left.T @ left, np.diag(np.arange(8) < rank), atol=1e-4)
    np.testing.assert_allclose(left * values**2 @ left.T, matrix @ matrix.T, rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_textbook_vectors_are_u_sigma_of_plain_ppmi(solver):
    texts = generate_texts(2, topic_count=6, topic_size=25)
    words, arrays = train_model(texts, dim=10, window=2, textbook=True, solver=solver)
    expected = compute_dense_ppmi(
        compute_dense_counts(encode_texts(texts)[2], len(words), window=2)
    )
    np.testing.assert_allclose(arrays["ppmi"], expected, atol=1e-5)
    left, values, _ = np.linalg.svd(expected)
    np.testing.assert_allclose(arrays["singular_values"], values[:10], rtol=1e-4)
    actual, exact = (
        arrays["vectors"] * arrays["norms"][:, None],
        left[:, :10] * values[:10],
    )
    np.testing.assert_allclose(actual * np.sign((actual * exact).sum(axis=0)), exact, atol=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_neighbors_share_a_topic(solver):
    words, arrays = train_model(generate_texts(3), dim=4, solver=solver)
    nearest = np.argsort(-arrays["vectors"] @ arrays["vectors"].T)[:, :15]
    topics = np.array([word[0] for word in words])
    assert (topics[nearest] == topics[:, None]).all()


def test_adjacent_contexts_match_the_dense_formula():
    _, counts, passages = encode_texts(generate_texts(5))
    config = replace(
        choose_training_config(Settings(max_words=50), counts),
        adjacent_count=20,
        adjacent_weight=0.5,
    )
    pairs = create_bigram_counter(len(counts))(make_shard(passages))
    right_counts = pairs.toarray()[:50, :50]
    expected = [
        compute_dense_ppmi(side, config.smoothing)[:, :20] / 2
        for side in (right_counts, right_counts.T)
    ]
    actual = training.compute_adjacent_ppmi(pairs, config).toarray()
    np.testing.assert_allclose(actual, np.hstack(expected), atol=1e-5)


def test_directional_contexts_separate_words_with_equal_neighbors():
    texts = [f"{topic}{n} {word}" for topic in "ab" for n in range(9) for word in ("x", "y")]
    texts += [f"z {topic}{n}" for topic in "ab" for n in range(9)]

    def compute_cosines(**overrides):
        words, arrays = train_model(texts, overrides=overrides | {"reliable_count": 0}, dim=8)
        x, y, z = (arrays["vectors"][words.index(word)] for word in "xyz")
        return x @ y, x @ z

    assert compute_cosines() == pytest.approx((1, 1), abs=1e-4)
    same_side, opposite_side = compute_cosines(adjacent_count=21, adjacent_weight=1)
    assert same_side == pytest.approx(1, abs=1e-4)
    assert opposite_side < 0.8


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"fitted_word_count": 70, "adjacent_count": 9, "adjacent_weight": 1, "use_bfloat16": True},
    ],
)
def test_vectors_do_not_depend_on_threads_or_memory_budget(monkeypatch, overrides):
    monkeypatch.setattr(sparse, "BLOCK_ENTRIES", 500)
    monkeypatch.setattr(sparse_products, "TASK_ENTRIES", 200)
    monkeypatch.setattr(sparse_products, "TASK_ROWS", 32)
    texts = [text.replace("a", "stem") for text in generate_texts(4, topic_size=50)]
    expected = train_model(texts, 1, overrides)
    np.testing.assert_equal(train_model(texts, 3, overrides), expected)
    np.testing.assert_equal(train_model(texts, 2, overrides, memory_budget=0), expected)


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_word_of_a_few_short_texts_gets_a_vector(solver):
    words, arrays = train_model([*SHORT_TEXTS, "printers", "zzqx"], solver=solver)
    assert set(words) == {*" ".join(SHORT_TEXTS).split(), "printers", "zzqx"}
    vectors = arrays["vectors"]
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(
        np.linalg.norm(vectors, axis=1), np.array(words) != "zzqx", atol=1e-5
    )
    assert vectors[words.index("printers")] @ vectors[words.index("printer")] > 0.8


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("texts", [["a"], ["a a a"], ["a b"], ["toner", "toners"]])
def test_degenerate_corpora_give_finite_arrays(solver, texts):
    _, arrays = train_model(texts, solver=solver)
    assert all(np.isfinite(array).all() for array in arrays.values())


def test_smoothing_uses_only_subword_neighbors_with_similar_contexts():
    words = ["printer", "printers", "mother", "moth", *(f"{index}" for index in range(60))]
    vectors = np.eye(64, dtype=np.float32)
    vectors[1, 0] = 0.5
    normalize_rows(vectors)
    original_cosine = vectors[0] @ vectors[1]
    smooth_vectors(
        vectors, SubwordIndex.from_words(words), np.full(64, 100), reliable_count=100, threads=1
    )
    assert vectors[0] @ vectors[1] > original_cosine + 0.3
    assert abs(vectors[2] @ vectors[3]) < 0.05


def test_subword_table_matches_sets_of_strings():
    words = ["banana", "bandana", "nanananana", "größe", "größer", "a", "", "中文", "x\ud800y"]
    word_ids_by_ngram = {}
    for index, word in enumerate(f"<{word}>" for word in words):
        for length in (4, 5, 6):
            for start in range(len(word) - length + 1):
                word_ids_by_ngram.setdefault(word[start : start + length], set()).add(index)
    subwords = SubwordIndex.from_words(words)
    actual = np.split(subwords.word_ids, subwords.offsets[1:-1])
    assert sorted(group.tolist() for group in actual) == sorted(
        map(sorted, word_ids_by_ngram.values())
    )


def test_unknown_words_get_the_vector_of_their_subword_neighbors():
    subwords, vectors = (
        SubwordIndex.from_words(["printer", "scanning", "ink"]),
        np.eye(3, dtype=np.float32),
    )
    for word, row in {"printr": 0, "scanned": 1, "inks": 2}.items():
        np.testing.assert_allclose(subwords.infer_vector(vectors, word), vectors[row], atol=1e-6)
    for word in ["zzqx", "zzqxing", "p", ""]:
        assert subwords.infer_vector(vectors, word) is None
    assert subwords.infer_vector(0 * vectors, "printr") is None
    assert SubwordIndex.from_words([]).infer_vector(vectors[:0], "printr") is None


def test_arpack_rejects_a_matrix_beyond_the_memory_budget():
    with pytest.raises(InputError, match="arpack solver needs 1MB more"):
        train_model(generate_texts(4, topic_size=50), memory_budget=100, solver="arpack")
