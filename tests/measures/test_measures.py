import math
import subprocess
import sys
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.metrics import distance as nltk_distance
from scipy import sparse, stats
from scipy.spatial.distance import jensenshannon

from simindex import measures
from simindex.errors import InputError
from simindex.measures.similarities import compute_similarities

STRING_MEASURES = [
    measures.hamming,
    measures.levenshtein,
    measures.damerau_levenshtein,
    measures.lcs,
    measures.jaro,
    measures.jaro_winkler,
]
VECTOR_MEASURES = [
    measures.manhattan,
    measures.euclidean,
    measures.manhattan_similarity,
    measures.euclidean_similarity,
    measures.cosine,
    measures.jaccard,
    measures.js_similarity,
]
strings = st.text("abcé", max_size=8)
texts = st.lists(st.sampled_from(["ink", "Ink", "toner", "tray", "?"]), max_size=6).map(" ".join)
counts = st.lists(st.integers(0, 3), min_size=5, max_size=5).filter(any).map(np.array)


@pytest.mark.parametrize(
    ("measure", "a", "b", "expected"),
    [
        (measures.hamming, "restaurant", "westauwang", 3),
        (measures.hamming, "restaurant", "resturant", 6),
        (measures.levenshtein, "restaurant", "resturant", 1),
        (measures.damerau_levenshtein, "ca", "abc", 2),
        (measures.jaro, "MARTHA", "MARHTA", 17 / 18),
        (measures.jaro_winkler, "MARTHA", "MARHTA", 17 / 18 + 0.3 / 18),
        (measures.manhattan, "Ink, ink and toner", "toner tray", 4),
        (measures.cosine, "ink toner", "toner tray", 0.5),
        (measures.cosine, [1, 0], [-3, 0], -1),
        (measures.jaccard, [1, 2, 0, 0], [0, 5, 0, 0], 0.5),
        (measures.manhattan_similarity, [0.2, 0.5, 0], [0.8, 0.5, 0], 0.8),
        (measures.manhattan_similarity, [10, -2], [5, 2], 0.25),
        (measures.euclidean_similarity, [0, 0, 0, 0], [1, 0, 0, 0], 0.5),
        (measures.euclidean_similarity, "ink", "toner tray", 0),
        (measures.kl_divergence, "ink", "ink toner", math.log(2)),
        (measures.kl_divergence, "ink toner", "ink", math.inf),
        (measures.js_similarity, "ink", "toner", 0),
        (measures.cosine, [0, 0], [1, 2], 0),
        (measures.cosine, "", "", 0),
        (measures.jaccard, "", "", 1),
        (measures.jaccard, "", "ink", 0),
        (measures.js_similarity, "", "ink", 0),
        (measures.euclidean, [], [], 0),
        (measures.manhattan_similarity, "", "", 1),
    ],
)
def test_known_values(measure, a, b, expected):
    assert measure(a, b) == pytest.approx(expected)


def test_costs_are_for_insertion_deletion_and_substitution():
    pairs = [("a", "ab"), ("ab", "a"), ("a", "b")]
    assert [measures.levenshtein(a, b, costs=(2, 3, 4)) for a, b in pairs] == [2, 3, 4]


@given(strings, strings)
def test_edit_measures_agree_with_reference_implementations(a, b):
    @cache
    def compute_lcs(left, right):
        if not (left and right):
            return 0
        diagonal = compute_lcs(left[1:], right[1:]) + (left[0] == right[0])
        return max(compute_lcs(left[1:], right), compute_lcs(left, right[1:]), diagonal)

    assert measures.levenshtein(a, b) == nltk_distance.edit_distance(a, b)
    assert measures.damerau_levenshtein(a, b) == nltk_distance.edit_distance(
        a, b, transpositions=True
    )
    assert measures.lcs(a, b) == compute_lcs(a, b)


@pytest.mark.parametrize("measure", STRING_MEASURES)
@given(strings, strings)
def test_word_mode_equals_character_mode_on_equivalent_input(measure, a, b):
    word_texts = (", ".join(f"{letter}X" for letter in text) for text in (a, b))
    assert measure(*word_texts, words=True) == measure(a, b)


@given(counts, counts, st.sampled_from([np.array, sparse.csr_array, sparse.coo_matrix]))
def test_vectors_agree_with_the_definitions(a, b, convert):
    vector_a, vector_b = convert(a), convert(b)
    assert measures.manhattan(vector_a, vector_b) == np.abs(a - b).sum()
    assert measures.euclidean(vector_a, b) == pytest.approx(math.dist(a, b))
    assert measures.cosine(vector_a, vector_b) == pytest.approx(
        a @ b / math.hypot(*a) / math.hypot(*b)
    )
    assert measures.jaccard(vector_a, vector_b) == pytest.approx(
        np.count_nonzero(a * b) / np.count_nonzero(a + b)
    )
    assert measures.manhattan_similarity(vector_a / 3, vector_b / 3) == pytest.approx(
        1 - np.abs(a - b).mean() / 3
    )
    assert measures.kl_divergence(vector_a, vector_b) == pytest.approx(stats.entropy(a, b))
    assert measures.kl_divergence(vector_a, vector_b, smoothing=0.5) == pytest.approx(
        stats.entropy(a + 0.5, b + 0.5)
    )
    assert measures.js_similarity(vector_a, vector_b) == pytest.approx(
        1 - jensenshannon(a, b, 2) ** 2
    )


@pytest.mark.parametrize(
    ("measure", "options"),
    [
        *((measure, {}) for measure in STRING_MEASURES + VECTOR_MEASURES),
        (measures.levenshtein, {"costs": (1, 2, 3), "words": True}),
        (measures.kl_divergence, {"smoothing": 0.1}),
        (measures.TEXT_SIMILARITIES["lcs"], {}),
    ],
)
def test_pairwise_equals_single_calls(measure, options, monkeypatch):
    monkeypatch.setattr("simindex.measures.rows._MAX_BLOCK_ROWS", 2)
    a, b = ["ink ink toner", "", "paper tray", "Toner", "tray jam"], ["toner", "jam jam ink", ""]
    expected = np.array([[measure(left, right, **options) for right in b] for left in a])
    assert measures.pairwise(measure, iter(a), b, **options) == pytest.approx(expected)
    assert measures.pairwise(measure, a, **options).shape == (5, 5)
    assert measures.pairwise(measure, [], b, **options).shape == (0, 3)


@pytest.mark.parametrize("measure", VECTOR_MEASURES)
def test_pairwise_accepts_dense_and_sparse_matrices(measure):
    matrix = sparse.random_array((70, 30), density=0.1, rng=np.random.default_rng(0))
    dense = matrix.toarray()
    assert measures.pairwise(measure, matrix) == pytest.approx(measures.pairwise(measure, dense))
    assert measures.pairwise(measure, dense)[3, 68] == pytest.approx(measure(dense[3], dense[68]))


def test_sparse_vectors_are_not_densified():
    vector = sparse.csr_array(([3.0], [7], [0, 1]), shape=(1, 10**12))
    assert measures.euclidean(vector, vector * 2) == 3


@given(texts, texts)
def test_text_similarities_are_in_range_and_highest_for_a_copy(a, b):
    for name, similarity in measures.TEXT_SIMILARITIES.items():
        assert name in measures.__all__
        assert 0 <= similarity(a, b) <= 1
        assert similarity(f"{a} jam", f"{a} jam") == pytest.approx(1)
        assert similarity(f"{a} jam", "") == pytest.approx(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: measures.cosine([1, 2], [1, 2, 3]), r"lengths \[2, 3\]"),
        (lambda: measures.cosine("ink", [1]), "text with a vector"),
        (lambda: measures.cosine(["ink"], ["ink"]), "numeric vector"),
        (lambda: measures.cosine(np.eye(2), np.eye(2)), "pairwise"),
        (lambda: measures.cosine([1, math.nan], [1, 2]), "NaN"),
        (lambda: measures.js_similarity([1, -2], [1, 2]), "-2"),
        (lambda: measures.kl_divergence("", "ink"), "smoothing"),
        (lambda: measures.kl_divergence("ink", "ink", smoothing=-1), "smoothing=-1"),
        (lambda: measures.jaro(None, "ink"), "None"),
        (
            lambda: measures.pairwise(measures.levenshtein, ["a"], costs=(1, 1, 1.5)),
            "non-negative integers",
        ),
        (lambda: measures.pairwise(measures.jaro, "ink"), "list"),
        (
            lambda: measures.pairwise(measures.cosine, [], words=True),
            "cosine has no option 'words'",
        ),
        (
            lambda: measures.pairwise(measures.kl_divergence, ["a"], smooth=1),
            r"'smooth'.*\['smoothing'\]",
        ),
        (
            lambda: measures.pairwise(measures.jaro, ["a"], costs=(1, 1, 1)),
            "jaro has no option 'costs'",
        ),
        (lambda: measures.pairwise("jaro", ["ink"]), "function"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_import_does_not_load_heavy_libraries():
    code = "import sys, simindex.measures; print(*sys.modules)"
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True
    )
    assert not {"nltk", "scipy", "ot", "numba"} & set(output.split())


def test_a_result_larger_than_memory_is_rejected():
    with pytest.raises(InputError, match="1,000,000 × 1,000,000 results"):
        measures.pairwise(measures.jaro, ["a"] * 10**6)


def test_peak_memory_is_bounded_for_wide_sparse_rows():
    rows, width = 40, 5000
    csr_parts = np.ones(rows * width), np.arange(rows * width), np.arange(rows + 1) * width
    tracemalloc.start()
    try:
        result = measures.pairwise(measures.manhattan, sparse.csr_array(csr_parts))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(result, 2 * width * (1 - np.eye(rows)))
    assert peak < 8 * rows * rows * width


@pytest.mark.parametrize("measure", STRING_MEASURES)
def test_the_cdist_path_equals_the_direct_path(measure, monkeypatch):
    expected = measure("restaurant", "resturnat")
    monkeypatch.setattr("simindex.measures.strings._MIN_CDIST_PAIRS", 0)
    assert repr(measure("restaurant", "resturnat")) == repr(expected)
    assert measures.levenshtein("ab", "b", costs=(1, 5, 9)) == 5


def test_reranking_limits_character_pairs():
    articles = ["ink " * 12_500] * 100
    assert compute_similarities("ink ", articles, "levenshtein") == pytest.approx(
        [4 / 50_000] * 100
    )
    with pytest.raises(InputError, match="50,000,000,000 pairs"):
        compute_similarities(articles[0], articles, "damerau_levenshtein")


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_cosine_does_not_depend_on_scale(scale):
    assert measures.cosine([3 * scale, 4 * scale], [scale, 0]) == pytest.approx(0.6)


@pytest.mark.parametrize("measure", measures.TEXT_SIMILARITIES)
def test_a_reranked_hit_has_the_score_of_its_text(make_index, measure):
    texts = ["The printer's XR-200 toner, toner and ink", "Printer wi-fi 1,000", "Größe: printer"]
    index = make_index([{"text": text, "title": "Printer help"} for text in texts], language="en")
    query = "printer toner toner zzyzx qwrty"
    hits = index.search(query, rerank=measure, correct=False)
    expected = [measures.TEXT_SIMILARITIES[measure](query, hit.text) for hit in hits]
    assert len(hits) == 3
    assert [hit.score for hit in hits] == pytest.approx(expected, abs=1e-6)
