"""Measures on two vectors of probabilities or counts, or on the word counts of two texts."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from simindex.errors import InputError
from simindex.measures.rows import Formula, Vector, apply_per_row, evaluate_pair
from simindex.runtime.arrays import Array


def kl_divergence(a: Vector, b: Vector, *, smoothing: float = 0.0) -> float:
    """Return Σ pᵢ ln(pᵢ / qᵢ) in nats (Kullback and Leibler 1951); infinite if some qᵢ = 0 < pᵢ.

    p and q are a and b with `smoothing` added to each entry, normalized to a sum of 1.

    Args:
        a: Counts or probabilities, or a text, which is converted to word counts.
        b: A vector of the same length, or a text if `a` is a text.
        smoothing: The pseudocount that is added to each entry.

    >>> round(measures.kl_divergence([1, 0], [1, 1]), 3)
    0.693
    """
    return evaluate_pair(partial(_compute_kl_divergence, smoothing=smoothing), a, b)


def js_similarity(a: Vector, b: Vector) -> float:
    """Return 1 − the base-2 Jensen-Shannon divergence (Lin 1991); 0 if either side is empty.

    Args:
        a: Counts or probabilities, or a text, which is converted to word counts.
        b: A vector of the same length, or a text if `a` is a text.

    >>> round(measures.js_similarity("ink toner", "toner tray"), 3)
    0.5
    """
    return evaluate_pair(_compute_js_similarity, a, b)


def _reject_negative_values(row: Array, right: Array) -> None:
    minimum = min(row.min(initial=0), right.min(initial=0))
    if minimum < 0:
        raise InputError(f"a distribution contains {minimum:g}; its values must not be negative")


@apply_per_row
def _compute_kl_divergence(
    row: Array, right: Array, dimensions: Array, smoothing: float = 0.0
) -> Array:
    from scipy.special import rel_entr

    _reject_negative_values(row, right)
    if not 0 <= smoothing < math.inf:
        raise InputError(f"smoothing={smoothing} must be finite and not negative")
    if not (smoothing or (row.any() and right.any(axis=1).all())):
        raise InputError("an empty text or a zero vector requires smoothing > 0")
    total_smoothing = smoothing * dimensions.clip(min=1)
    p_total, q_total = row.sum() + total_smoothing, right.sum(axis=1) + total_smoothing
    terms = rel_entr((row + smoothing) / p_total[:, None], (right + smoothing) / q_total[:, None])
    # Dimensions that are zero on both sides have equal terms, and may have no column.
    is_nonzero = row + right > 0
    zero_term = rel_entr(smoothing / p_total, smoothing / q_total)
    zero_total = (dimensions - is_nonzero.sum(axis=1)) * zero_term
    return np.asarray(terms.sum(axis=1, where=is_nonzero) + zero_total).clip(min=0)


@apply_per_row
def _compute_js_similarity(row: Array, right: Array, _: Array) -> Array:
    # scipy's jensenshannon takes a square root, which is NaN if rounding makes it negative.
    from scipy.special import rel_entr

    _reject_negative_values(row, right)
    similarities = np.zeros(len(right))
    is_defined = right.any(axis=1) & row.any()
    if is_defined.any():
        p, q = row / row.sum(), right[is_defined] / right[is_defined].sum(axis=1, keepdims=True)
        mean = (p + q) / 2
        divergences = (rel_entr(p, mean) + rel_entr(q, mean)).sum(axis=1) / math.log(4)
        similarities[is_defined] = 1 - divergences
    return similarities.clip(0, 1)


FORMULAS: Mapping[Callable[..., float], Formula] = {
    kl_divergence: _compute_kl_divergence,
    js_similarity: _compute_js_similarity,
}
