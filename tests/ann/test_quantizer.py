"""List assignment, product codes and the int8 scan, against brute force and FAISS."""

import faiss
import numpy as np
import pytest

from simindex.ann.int8_scan import scan_int8
from simindex.ann.neighbors import normalize_rows
from simindex.ann.product_codes import encode_vectors, fit_codebook
from simindex.ann.quantizer import IvfPqQuantizer


def make_clustered_vectors(row_count, dim):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(30, dim))[rng.integers(30, size=row_count)]
    return normalize_rows((means + rng.normal(size=(row_count, dim))).astype(np.float32))[0]


@pytest.mark.parametrize("dim", [6, 10, 32])
def test_product_codes_match_faiss_in_layout_and_error(dim):
    vectors, reference = make_clustered_vectors(3000, dim), faiss.ProductQuantizer(dim, dim // 2, 4)

    def compute_error():
        return np.square(reference.decode(reference.compute_codes(vectors)) - vectors).sum()

    reference.train(vectors)
    reference_error, codebook = compute_error(), fit_codebook(vectors)
    faiss.copy_array_to_vector(codebook.ravel(), reference.centroids)
    assert compute_error() < 1.25 * reference_error
    assert np.mean(encode_vectors(vectors, codebook) == reference.compute_codes(vectors)) > 0.999


@pytest.mark.parametrize(("max_comparisons", "is_hierarchical"), [(0, True), (10**9, False)])
def test_most_vectors_are_assigned_to_their_nearest_centroid(max_comparisons, is_hierarchical):
    vectors = make_clustered_vectors(20_000, 24)
    quantizer = IvfPqQuantizer.train(vectors[:8000].copy(), len(vectors), 0, 2, max_comparisons)
    candidate_count = quantizer.coarse.candidate_lists.shape[1]
    assert (candidate_count < len(quantizer.centroids) / 3) == is_hierarchical
    expected = (vectors @ quantizer.centroids.T).argmax(axis=1)
    assert np.mean(quantizer.encode(vectors)[0] == expected) > 0.98


@pytest.mark.parametrize("dim", [1, 4, 7, 50])
def test_the_int8_scan_matches_a_matrix_product(dim):
    rng = np.random.default_rng(dim)
    codes = rng.integers(-127, 128, (dim, 37), np.int8)
    scales, query = rng.random(37, np.float32), rng.standard_normal(dim, np.float32)
    scan_int8(codes, scales, query, scores := np.empty(37, np.float32))
    np.testing.assert_allclose(scores, query @ codes * scales, atol=1e-3)
