"""Text vectors: weighted sums of centered word vectors.

Each word also has a hash vector: a pseudo-random direction, nearly orthogonal to all others. Its
weight grows as the word's count falls, so that rare names and codes match themselves and little
else. A word without a trained vector has only its hash vector.
"""

from typing import NamedTuple

import numpy as np

from simindex.analysis.term_weighting import compute_idf
from simindex.ann.neighbors import normalize_rows
from simindex.embeddings.bag_of_words import (
    Bags,
    has_vector,
    sum_log_tf_rows,
    widen_to_float32,
)
from simindex.embeddings.float16 import as_float32, view_for_kernels
from simindex.embeddings.word_table import WordTable
from simindex.runtime.arrays import Array, Arrays, make_readonly
from simindex.runtime.kernels import kernel

# With idf weights alone, stop words would make all texts similar.
_STOP_WORD_WEIGHT = 0.1
# In a corpus of this many passages, trained vectors and hash vectors have equal weight.
_HALF_CONFIDENCE_PASSAGES = 20
# Distilled vectors of rare words and of stop words are more informative than trained ones.
_DISTILLED_IDF_POWER, _DISTILLED_STOP_WORD_WEIGHT = 0.75, 0.3
# Two offsets into sign sequences of this length select one of four million hash vectors.
_SIGN_OFFSETS = 2048
# The rows of this many words fit in the L1 cache.
_WORD_BLOCK_SIZE = 16


class WordWeights(NamedTuple):
    """The parameters that combine word vectors into a text vector. All are float32."""

    weights: Array  # (words with vectors, 2): the weights of the word vector and the hash vector
    rare_weight: Array  # (1,): the weight of the hash vector of a word that has no word vector
    center: Array  # (dim,): subtracted from each word vector
    signs: Array  # (2, _SIGN_OFFSETS + dim): random signs, from which hash vectors are made

    @classmethod
    def fit(
        cls,
        vectors: Array,
        counts: Array,
        table: WordTable,
        document_frequencies: Array,
        passage_count: int,
        is_trained: bool,
    ) -> WordWeights:
        """Weight words by √idf. Imported vectors (not `is_trained`) get no hash component."""
        word_count = len(vectors)
        terms = table.get_primary_terms(slice(word_count))
        weights = np.sqrt(compute_idf(document_frequencies[terms], passage_count))
        weights *= np.where(table.is_stop_word(slice(word_count)), _STOP_WORD_WEIGHT, 1)
        shrinkage = _HALF_CONFIDENCE_PASSAGES / (_HALF_CONFIDENCE_PASSAGES + passage_count)
        hash_fractions = np.maximum(1 / (1 + counts[:word_count]), shrinkage) * is_trained
        masses = (weights * counts[:word_count]).astype(np.float32)
        # Shrink the mean toward zero: subtracting the full mean of a few passages cancels them.
        center = masses @ as_float32(vectors) / max(float(masses.sum()), 1e-9) * (1 - shrinkage)
        rare_weight = np.sqrt(compute_idf(np.ones(1), max(1, passage_count)))
        return cls._create(weights, hash_fractions, rare_weight, center)

    @classmethod
    def from_distilled(
        cls, weights: Array, is_predicted: Array, dim: int, passage_count: int
    ) -> WordWeights:
        """Distilled vectors are centered already. A predicted one is half a hash vector."""
        rare_weight = compute_idf(np.zeros(1), passage_count) ** _DISTILLED_IDF_POWER
        return cls._create(weights, is_predicted / 2, rare_weight, np.zeros(dim))

    @classmethod
    def _create(
        cls, weights: Array, hash_fractions: Array, rare_weight: Array, center: Array
    ) -> WordWeights:
        """Split each squared weight between the word vector and the hash vector."""
        fractions = np.stack([1 - hash_fractions, hash_fractions], axis=1)
        signs = np.random.default_rng(0).choice([-1, 1], (2, _SIGN_OFFSETS + len(center)))
        arrays = weights[:, None] * np.sqrt(fractions), rare_weight, center, signs
        return cls(*(array.astype(np.float32) for array in arrays))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> WordWeights:
        return cls(
            arrays["embedding/weights"],
            arrays["embedding/rare_weight"],
            arrays["embedding/center"],
            arrays["embedding/signs"],
        )

    def to_arrays(self) -> dict[str, Array]:
        return {
            "embedding/weights": self.weights,
            "embedding/rare_weight": self.rare_weight,
            "embedding/center": self.center,
            "embedding/signs": self.signs,
        }


def compute_distilled_idf(
    table: WordTable, document_frequencies: Array, passage_count: int, word_count: int
) -> Array:
    """Return the weights of the first `word_count` words in a distilled model, without norms."""
    terms = table.get_primary_terms(slice(word_count))
    weights = compute_idf(document_frequencies[terms], passage_count) ** _DISTILLED_IDF_POWER
    weights *= np.where(table.is_stop_word(slice(word_count)), _DISTILLED_STOP_WORD_WEIGHT, 1)
    return np.asarray(weights, np.float32)


class TextEmbedding(NamedTuple):
    """Word vectors, hash seeds and the fields of `WordWeights`, as one tuple for kernels."""

    vectors: Array  # from `view_for_kernels`
    seeds: Array
    weights: Array
    rare_weight: Array
    center: Array
    signs: Array

    @classmethod
    def create(cls, vectors: Array, table: WordTable, weights: WordWeights) -> TextEmbedding:
        return cls(*map(make_readonly, (view_for_kernels(vectors), table.seeds, *weights)))

    def compute_word_rows(self, word_ids: Array) -> Array:
        """Return each word's weighted contribution to a text vector, (words, dim) float32."""
        rows = np.empty((len(word_ids), len(self.center)), np.float32)
        _fill_rows(rows, word_ids, tuple(self))
        return rows

    def embed_bags(self, bags: Bags) -> tuple[Array, Array]:
        """Return unit text vectors, and their norms before normalization."""
        return normalize_rows(sum_log_tf_rows(bags, self.compute_word_rows(bags.word_ids)))

    def compute_bag_products(self, bags: Bags, query: Array) -> Array:
        """Return each unnormalized text vector times `query`, without building the vectors."""
        return sum_log_tf_rows(bags, self.compute_word_products(bags.word_ids, query))[:, 0]

    def compute_word_products(self, word_ids: Array, query: Array) -> Array:
        """Return `compute_word_rows(word_ids) @ query`, with shape (words, 1)."""
        return _compute_word_products(word_ids, query, tuple(self))


@kernel
def _fill_rows(rows: Array, word_ids: Array, embedding: tuple[Array, ...]) -> None:
    """The hash vector is the product of two slices of `signs`, at offsets from the word's seed."""
    vectors, seeds, weights, rare_weight, center, signs = embedding
    dim = len(center)
    for row in range(len(word_ids)):
        word_id = word_ids[row]
        is_known = has_vector(vectors, word_id)
        if is_known:
            weight = weights[word_id, 0]
            for axis in range(dim):
                value = widen_to_float32(vectors[np.uint64(word_id), axis])
                rows[row, axis] = weight * (value - center[axis])
        for axis in range(0 if is_known else dim):
            rows[row, axis] = 0
        scale = np.float32((weights[word_id, 1] if is_known else rare_weight[0]) / np.sqrt(dim))
        first_offset = np.uint64(seeds[word_id] % _SIGN_OFFSETS)
        second_offset = np.uint64(seeds[word_id] // _SIGN_OFFSETS % _SIGN_OFFSETS)
        for axis in range(dim):
            index = np.uint64(axis)
            rows[row, axis] += (
                scale * signs[0, first_offset + index] * signs[1, second_offset + index]
            )


@kernel
def _compute_word_products(word_ids: Array, query: Array, embedding: tuple[Array, ...]) -> Array:
    """Words are processed in blocks, as each call updates the reference counts of `embedding`."""
    products = np.empty((len(word_ids), 1), np.float32)
    rows = np.empty((_WORD_BLOCK_SIZE, len(query)), np.float32)
    for start in range(0, len(word_ids), _WORD_BLOCK_SIZE):
        block = word_ids[start : start + _WORD_BLOCK_SIZE]
        _fill_rows(rows, block, embedding)
        for row in range(len(block)):
            product = np.float32(0)
            for axis in range(len(query)):
                product += rows[row, axis] * query[axis]
            products[start + row, 0] = product
    return products
