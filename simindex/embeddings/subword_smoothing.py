"""Smoothing each word vector with those of its subword neighbors: words that share its n-grams."""

import numpy as np
from scipy.sparse import csr_array

from simindex.ann.neighbors import normalize_rows
from simindex.embeddings.sparse_products import for_each_row_block, multiply_chain
from simindex.embeddings.subwords import SubwordIndex
from simindex.runtime.arrays import Array, compute_offsets
from simindex.storage.sparse import make_csr

# The maximum weight of the neighbors' mean, relative to the word's own vector.
_MAX_NEIGHBOR_WEIGHT = 0.7
# That weight rises linearly from 0 to its maximum over this range of the cosine of the two.
_AGREEMENT_RANGE = (0.05, 0.3)
# At this count, a low cosine removes half of the weight. For rarer words it removes less.
_HALF_VETO_COUNT = 3
# A word has half weight as a neighbor at this fraction of `reliable_count`.
_HALF_CONFIDENCE_FRACTION = 0.25


def smooth_vectors(
    vectors: Array, subwords: SubwordIndex, counts: Array, reliable_count: float, threads: int
) -> None:
    """Center unit vectors, and add to each the mean of its subword neighbors, in place.

    Centering follows Mu and Viswanath 2018. A word hardly changes if its count is far above
    `reliable_count`, or if its contexts differ from its neighbors', as for "mother" and "moth".
    """
    confidences = _saturate_counts(counts, _HALF_CONFIDENCE_FRACTION * reliable_count)
    # The mean includes one zero vector, so that a single word does not cancel itself.
    mean = confidences @ vectors / (confidences.sum() + 1)
    max_weights = _MAX_NEIGHBOR_WEIGHT * np.sqrt(1 - _saturate_counts(counts, reliable_count))
    min_agreements = 1 - _saturate_counts(counts, _HALF_VETO_COUNT)

    def center_rows(rows: slice) -> None:
        block = vectors[rows]
        block -= block.any(axis=1, keepdims=True) * mean
        normalize_rows(block)

    def smooth_rows(rows: slice) -> None:
        block, neighbors = vectors[rows], neighbor_sums[rows]
        neighbors -= self_weights[rows, None] * block
        # If only rounding error remains, no neighbor has a vector.
        has_neighbors = normalize_rows(neighbors)[1] > 1e-4
        agreements = np.interp(np.einsum("ij,ij->i", block, neighbors), _AGREEMENT_RANGE, (0, 1))
        weights = has_neighbors * max_weights[rows] * np.maximum(agreements, min_agreements[rows])
        neighbors *= weights[:, None]
        block += neighbors
        normalize_rows(block)

    for_each_row_block(center_rows, len(vectors), threads)
    word_to_ngram, ngram_to_word = _build_ngram_factors(subwords, confidences)
    self_weights = word_to_ngram.sum(axis=1) * confidences
    neighbor_sums = np.empty_like(vectors)
    multiply_chain([word_to_ngram, ngram_to_word], vectors, neighbor_sums, threads)
    for_each_row_block(smooth_rows, len(vectors), threads)


def _saturate_counts(counts: Array, half_count: float) -> Array:
    """Map counts to [0, 1), with 0.5 at `half_count`."""
    return np.asarray(counts / (counts + half_count), np.float32)


def _build_ngram_factors(subwords: SubwordIndex, confidences: Array) -> tuple[csr_array, csr_array]:
    """Return (words, n-grams) and (n-grams, words) weights, whose product links the neighbors.

    An n-gram's words are summed by confidence. Dividing by the square root of the other words'
    total confidence gives the sums of frequent and of rare n-grams about equal noise.
    """
    sizes = np.diff(subwords.offsets)
    word_ids, sizes = subwords.word_ids[np.repeat(sizes > 1, sizes)], sizes[sizes > 1]
    word_count = len(confidences)
    ngram_to_word = make_csr(confidences[word_ids], word_ids, compute_offsets(sizes), word_count)
    weights = (np.repeat(ngram_to_word.sum(axis=1), sizes) - ngram_to_word.data + 1) ** -0.5
    return make_csr(weights, word_ids, ngram_to_word.indptr, word_count).T.tocsr(), ngram_to_word
