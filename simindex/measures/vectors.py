"""Measures on two vectors, dense or sparse, or on the word counts of two texts."""

from collections.abc import Callable, Mapping

import numpy as np

from simindex.measures.rows import Formula, Vector, apply_per_row, evaluate_pair
from simindex.runtime.arrays import Array


def manhattan(a: Vector, b: Vector) -> float:
    """Return the distance Σ |aᵢ − bᵢ|.

    Args:
        a: A dense or sparse vector, or a text, which is converted to word counts.
        b: A vector of the same length, or a text if `a` is a text.

    >>> measures.manhattan([0, 0], [3, 4])
    7.0
    """
    return evaluate_pair(_compute_manhattan, a, b)


def euclidean(a: Vector, b: Vector) -> float:
    """Return the distance √Σ (aᵢ − bᵢ)².

    Args:
        a: A dense or sparse vector, or a text, which is converted to word counts.
        b: A vector of the same length, or a text if `a` is a text.

    >>> measures.euclidean([0, 0], [3, 4])
    5.0
    """
    return evaluate_pair(_compute_euclidean, a, b)


def manhattan_similarity(a: Vector, b: Vector) -> float:
    """Return 1 − manhattan / n, with each of the n dimensions scaled to [0, 1].

    A dimension's range is the smallest interval that contains 0, 1 and both values, so values in
    [0, 1] are unchanged.

    Args:
        a: A dense or sparse vector, or a text, which is converted to word counts.
        b: A vector of the same length, or a text if `a` is a text.

    >>> measures.manhattan_similarity([1, 0], [1, 0.5])
    0.75
    """
    return evaluate_pair(_compute_manhattan_similarity, a, b)


def euclidean_similarity(a: Vector, b: Vector) -> float:
    """Return 1 − euclidean / √n, with the n dimensions scaled as in `manhattan_similarity`.

    Args:
        a: A dense or sparse vector, or a text, which is converted to word counts.
        b: A vector of the same length, or a text if `a` is a text.

    >>> round(measures.euclidean_similarity([1, 0], [1, 0.5]), 3)
    0.646
    """
    return evaluate_pair(_compute_euclidean_similarity, a, b)


def cosine(a: Vector, b: Vector) -> float:
    """Return the similarity a·b / (|a| |b|), in [−1, 1]; 0 if either vector is zero.

    Args:
        a: A dense or sparse vector, or a text, which is converted to word counts.
        b: A vector of the same length, or a text if `a` is a text.

    >>> round(measures.cosine("ink toner", "toner tray"), 3)
    0.5
    """
    return evaluate_pair(_compute_cosine, a, b)


def jaccard(a: Vector, b: Vector) -> float:
    """Return |A ∩ B| / |A ∪ B| for the sets of nonzero dimensions; 1 if both are empty.

    Args:
        a: A dense or sparse vector, or a text, which is converted to word counts.
        b: A vector of the same length, or a text if `a` is a text.

    >>> round(measures.jaccard("ink toner", "toner tray"), 3)
    0.333
    """
    return evaluate_pair(_compute_jaccard, a, b)


def _compute_manhattan(left: Array, right: Array, _: int | None) -> Array:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(left, right, "cityblock"))


def _compute_euclidean(left: Array, right: Array, _: int | None) -> Array:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(left, right, "euclidean"))


def _compute_scaled_similarity(row: Array, right: Array, dimensions: Array, order: int) -> Array:
    ranges = np.maximum(row, right).clip(min=1) - np.minimum(row, right).clip(max=0)
    distances = np.linalg.norm((row - right) / ranges, order, axis=1)
    return np.asarray(1 - distances / dimensions.clip(min=1) ** (1 / order)).clip(0, 1)


@apply_per_row
def _compute_manhattan_similarity(row: Array, right: Array, dimensions: Array) -> Array:
    return _compute_scaled_similarity(row, right, dimensions, 1)


@apply_per_row
def _compute_euclidean_similarity(row: Array, right: Array, dimensions: Array) -> Array:
    return _compute_scaled_similarity(row, right, dimensions, 2)


def _compute_cosine(left: Array, right: Array, _: int | None) -> Array:
    # Scaling by a power of two is exact, and prevents overflow and underflow in the squares.
    left, right = (
        rows / np.ldexp(0.5, np.frexp(np.abs(rows).max(axis=1, keepdims=True, initial=0))[1])
        for rows in (left, right)
    )
    norms = np.sqrt(np.outer((left**2).sum(axis=1), (right**2).sum(axis=1)))
    cosines = np.divide(left @ right.T, norms, out=np.zeros_like(norms), where=norms > 0)
    return np.asarray(cosines).clip(-1, 1)


def _compute_jaccard(left: Array, right: Array, _: int | None) -> Array:
    left_support, right_support = (left != 0).astype(np.float64), (right != 0).astype(np.float64)
    intersections = left_support @ right_support.T
    unions = left_support.sum(axis=1)[:, None] + right_support.sum(axis=1) - intersections
    return np.asarray(np.divide(intersections, unions, out=np.ones_like(unions), where=unions > 0))


FORMULAS: Mapping[Callable[..., float], Formula] = {
    manhattan: _compute_manhattan,
    euclidean: _compute_euclidean,
    manhattan_similarity: _compute_manhattan_similarity,
    euclidean_similarity: _compute_euclidean_similarity,
    cosine: _compute_cosine,
    jaccard: _compute_jaccard,
}
