"""Positive pointwise mutual information."""

import numpy as np
from scipy.sparse import csr_array

from simindex.runtime.arrays import Array
from simindex.storage.sparse import make_csr


def compute_context_probabilities(column_totals: Array, smoothing: float) -> Array:
    """Return P(context) in float64. An exponent `smoothing` below 1 raises that of rare contexts.

    Levy, Goldberg and Dagan 2015.
    """
    smoothed = column_totals.astype(np.float64) ** smoothing
    return np.asarray(smoothed / max(smoothed.sum(), 1))


def compute_positive_pmi(counts: Array, word_totals: Array, context_probabilities: Array) -> Array:
    """Return max(0, ln(P(context | word) / P(context))) in float32 (Church and Hanks 1990).

    Each argument has one element for each (word, context) pair.
    """
    ratios = counts.astype(np.float32)
    ratios /= word_totals.astype(np.float32, copy=False)
    ratios /= context_probabilities.astype(np.float32, copy=False)
    # Without the tolerance, rounding errors would give a vector to a word whose PMI is all zero.
    is_positive = ratios > 1 + 1e-6
    np.log(ratios, out=ratios)
    ratios *= is_positive
    return np.abs(ratios, out=ratios)  # Avoid negative zeros.


def compute_ppmi_matrix(
    counts: csr_array, context_probabilities: Array, column_count: int
) -> csr_array:
    """Return the first `column_count` columns of the PPMI of (words, contexts) counts.

    The rows are independent, so `counts` may be any block of rows.
    """
    row_totals = compute_row_sums(counts.data, counts.indptr, np.float32)
    values = compute_positive_pmi(
        counts.data,
        np.repeat(row_totals, np.diff(counts.indptr)),
        context_probabilities.astype(np.float32).take(counts.indices),
    )
    entries = np.flatnonzero((values > 0) & (counts.indices < column_count))
    indptr = np.searchsorted(entries, counts.indptr)
    return make_csr(values.take(entries), counts.indices.take(entries), indptr, column_count)


def compute_row_sums(data: Array, indptr: Array, dtype: type = np.float64) -> Array:
    """Return the row sums of a CSR matrix as `dtype`. They are accumulated in float64."""
    sums: Array = np.zeros(len(indptr) - 1, dtype)
    nonempty_rows = np.flatnonzero(np.diff(indptr))
    sums[nonempty_rows] = np.add.reduceat(data, indptr[nonempty_rows], dtype=np.float64)
    return sums
