"""The regressions that fit word vectors to a sentence model on one corpus. Arrays are float32.

A text's vector is the sum of its words' rows, weighted by log tf. The rows are initialized with
the teacher's embeddings of the isolated words. Ridge regression then adjusts them until the sums
match its embeddings of whole passages. model2vec (Tulkens and van Dongen 2024) has only the first
step.

The constants were tuned on four of the benchmark's English data sets. Small changes to them hardly
affect retrieval, or the agreement with the teacher on held-out queries.
"""

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, hstack

from simindex.ann.neighbors import normalize_rows
from simindex.runtime.arrays import Array

# The L2 penalties, each in units of training examples. This one is for one word's correction.
_WORD_PENALTY = 0.4
# For a linear map that all words share.
_MAP_PENALTY = 10
# For the map of the teacher's own vectors. With less, a narrow corpus would distort common words.
_TEACHER_MAP_PENALTY = 100
# More iterations of conjugate gradients only overfit the passages.
_CG_ITERATIONS = 10


def center_and_normalize(vectors: Array) -> Array:
    """Return unit rows with the mean subtracted. Zero rows stay zero."""
    is_nonzero = vectors.any(axis=1, keepdims=True)
    # Shrink the mean toward zero: subtracting the full mean of a few rows cancels them.
    mean = vectors.sum(axis=0) / np.float32(is_nonzero.sum() + _MAP_PENALTY)
    return normalize_rows(vectors - is_nonzero * mean)[0]


def compute_principal_axes(dim: int, *matrices: Array) -> Array:
    """Return at most `dim` principal axes as columns. The matrices have equal total weight."""
    second_moments = sum(rows.T @ rows / max(1, len(rows)) for rows in matrices)
    return np.ascontiguousarray(np.linalg.eigh(second_moments)[1][:, ::-1][:, :dim], np.float32)


def solve_dense_ridge(features: Array, targets: Array, penalty: float) -> Array:
    """Return the X that minimizes |features X - targets|² + penalty |X|²."""
    gram = features.T @ features + penalty * np.eye(features.shape[1])
    return np.asarray(np.linalg.solve(gram, features.T @ targets), np.float32)


def solve_sparse_ridge(
    features: csr_array, targets: Array, penalty: float, iterations: int
) -> Array:
    """Approximate `solve_dense_ridge` for sparse `features`, for all target columns at once.

    This is Jacobi-preconditioned conjugate gradients on the normal equations. scipy's solvers take
    one column at a time, and would read the matrix once for each.
    """

    def dot_columns(left: Array, right: Array) -> Array:
        return np.asarray(np.maximum(np.einsum("ij,ij->j", left, right), np.float32(1e-30)))

    transposed = features.T.tocsr()
    preconditioner = (1 / (transposed.power(2).sum(axis=1) + penalty)).astype(np.float32)[:, None]
    residual = transposed @ targets
    solution, direction = np.zeros_like(residual), preconditioner * residual
    rho = dot_columns(residual, direction)
    for _ in range(iterations):
        product = transposed @ (features @ direction) + np.float32(penalty) * direction
        step_size = rho / dot_columns(direction, product)
        solution += step_size * direction
        residual -= step_size * product
        preconditioned = preconditioner * residual
        rho, previous_rho = dot_columns(residual, preconditioned), rho
        direction = preconditioned + rho / previous_rho * direction
    return np.asarray(solution)


def fit_word_rows(
    log_tf: csr_array,
    targets: Array,
    teacher_rows: Array,
    corpus_rows: Array,
    word_weights: Array,
    stem_ids: Array,
) -> Array:
    """Return word rows such that `log_tf @ (word_weights * rows)` is parallel to `targets`.

    `log_tf` is (passages, words). `teacher_rows` and `corpus_rows` have each word's vector from the
    teacher and from PPMI and SVD.
    """
    design = log_tf @ diags_array(word_weights)
    norms = np.sqrt(design.power(2).sum(axis=1)).clip(min=1e-9)
    design = csr_array(diags_array(1 / norms) @ design, dtype=np.float32)
    sums = design @ teacher_rows
    # Rescale first, so that words outside a small sample keep norms like those of the others.
    scale = ((sums * targets).sum() + 1) / ((sums * sums).sum() + 1)
    rows = teacher_rows * np.float32(max(scale, 0.1))
    # Two shared linear corrections, which generalize to words outside the sample.
    for features, penalty in (teacher_rows, _TEACHER_MAP_PENALTY), (corpus_rows, _MAP_PENALTY):
        rows += features @ solve_dense_ridge(design @ features, targets - design @ rows, penalty)
    # Then a correction for each sampled word and each sampled stem.
    tying = _build_tying_matrix(stem_ids, np.unique(design.indices))
    residual = targets - design @ rows
    rows += tying @ solve_sparse_ridge(design @ tying, residual, _WORD_PENALTY, _CG_ITERATIONS)
    return np.asarray(rows, np.float32)


def _build_tying_matrix(stem_ids: Array, sampled_ids: Array) -> csr_array:
    """Return (words, parameters): a word's correction is half its own and half its stem's."""
    word_count = len(stem_ids)
    by_stem = csr_array((np.ones(word_count), (np.arange(word_count), stem_ids)))
    by_stem = by_stem[:, np.unique(stem_ids[sampled_ids])]
    by_word = eye_array(word_count, format="csr")[:, sampled_ids]
    return csr_array(hstack([by_word, by_stem]) * 0.5**0.5, dtype=np.float32)


def predict_rows(features: Array, targets: Array, sample_weights: Array) -> Array:
    """Return the predictions of a weighted ridge regression of `targets` on `features`."""
    scales = np.sqrt(sample_weights, dtype=np.float32)[:, None]
    coefficients = solve_dense_ridge(features * scales, targets * scales, _MAP_PENALTY)
    return np.asarray(features @ coefficients)


def combine_spaces(
    distilled_rows: Array, corpus_rows: Array, confidences: Array, corpus_weight: float, dim: int
) -> Array:
    """Concatenate two sets of unit rows, and reduce them to unit rows of at most `dim` columns.

    Up to `corpus_weight` of a cosine comes from `corpus_rows`. A corpus row with low confidence is
    interpolated with its prediction from the distilled row.
    """
    # A poor prediction has a small norm. It is not normalized, so it has little effect.
    predictions = predict_rows(distilled_rows, corpus_rows, confidences)
    corpus_rows = confidences[:, None] * corpus_rows + (1 - confidences[:, None]) * predictions
    combined = np.hstack(
        [
            distilled_rows * np.float32((1 - corpus_weight) ** 0.5),
            corpus_rows * np.float32(corpus_weight**0.5),
        ]
    )
    return normalize_rows(combined @ compute_principal_axes(dim, combined))[0]
