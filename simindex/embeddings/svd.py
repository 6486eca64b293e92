"""Truncated SVD of a sparse matrix.

Tasks are partitioned by the shape of the matrix alone, so the result is the same for any number
of threads.
"""

import numpy as np
from scipy.sparse import csr_array

from simindex.embeddings.sparse_products import (
    PANEL_WIDTH,
    TASK_ROWS,
    SparseMatrix,
    for_each_row_block,
    multiply_chain,
)
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import make_slices, map_in_threads, run_concurrently
from simindex.storage.sparse import SpilledCsr

# Rounding the width up to whole panels usually oversamples by far more than this.
_MIN_OVERSAMPLING = 4
# Singular values below this fraction of the largest are float32 rounding noise.
_NOISE_FLOOR = 1e-3


def compute_randomized_svd(
    matrix: SparseMatrix,
    rank: int,
    seed: int,
    threads: int,
    power_iterations: int = 3,
    use_bfloat16: bool = False,
) -> tuple[Array, Array]:
    """Return V (columns, rank) and the descending singular values: float32, 0 past the true rank.

    This is randomized subspace iteration (Halko, Martinsson and Tropp 2011, algorithm 4.4) on the
    shorter side of the matrix. It is exact if that side is no longer than `rank`. For
    `use_bfloat16`, see `PanelMatrix`.
    """

    def transpose() -> SparseMatrix:
        return matrix.transpose(threads) if isinstance(matrix, SpilledCsr) else matrix.T.tocsr()

    is_wide = matrix.shape[0] < matrix.shape[1]
    wide = matrix if is_wide else transpose()
    width = min(wide.shape[0], -(-(rank + _MIN_OVERSAMPLING) // PANEL_WIDTH) * PANEL_WIDTH)
    long_side = np.empty((wide.shape[1], width), np.float32)
    basis, image = np.empty((2, wide.shape[0], width), np.float32)
    gram_dtype = np.float32 if use_bfloat16 else np.float64

    def sample_range() -> None:
        np.random.default_rng(seed).random(dtype=np.float32, out=long_side)
        np.subtract(long_side, 0.5, out=long_side)
        multiply_chain([wide], long_side, image, threads, use_bfloat16)

    tall, _ = run_concurrently(threads, transpose if is_wide else lambda: matrix, sample_range)
    _orthonormalize(image, basis, threads)
    for _ in range(power_iterations):
        multiply_chain([wide, tall], basis, image, threads, use_bfloat16)
        # A spectral shift that centers the discarded eigenvalues on 0 speeds up convergence.
        eigenvalues = np.linalg.eigvalsh(_compute_gram(basis, image, gram_dtype, threads))
        basis *= np.float32(eigenvalues.min(initial=np.inf) / 2)
        image -= basis
        _orthonormalize(image, basis, threads)
    multiply_chain([tall], basis, long_side, threads, use_bfloat16)
    del tall
    gram = _compute_gram(long_side, long_side, gram_dtype, threads)
    axes, singular_values = _decompose_gram(gram, rank, _NOISE_FLOOR)
    right_vectors = np.empty((matrix.shape[1], rank), np.float32)
    if is_wide:
        scaled_axes = axes * compute_nonzero_power(singular_values, -1)
        _multiply_dense(long_side, scaled_axes, right_vectors, threads)
    else:
        _multiply_dense(basis, axes, right_vectors, threads)
    return right_vectors, singular_values


def compute_arpack_svd(matrix: csr_array, rank: int, seed: int) -> tuple[Array, Array]:
    """Return the same as `compute_randomized_svd`, from ARPACK and to full precision."""
    from sklearn.decomposition import TruncatedSVD

    right_vectors = np.zeros((matrix.shape[1], rank), np.float32)
    singular_values = np.zeros(rank, np.float32)
    if matrix.nnz:
        # ARPACK cannot compute the last singular value, so a zero row and column are appended.
        count = min(rank, *matrix.shape)
        padded = matrix.astype(np.float64)
        padded.resize(matrix.shape[0] + 1, matrix.shape[1] + 1)
        solver = TruncatedSVD(count, algorithm="arpack", random_state=seed).fit(padded)
        is_significant = solver.singular_values_ > _NOISE_FLOOR * solver.singular_values_[0]
        right_vectors[:, :count] = solver.components_[:, :-1].T * is_significant
        singular_values[:count] = solver.singular_values_ * is_significant
    return right_vectors, singular_values


def compute_nonzero_power(values: Array, exponent: float) -> Array:
    """Return values ** exponent, in which zeros stay zero."""
    return np.asarray(np.power(values, exponent, out=np.zeros_like(values), where=values > 0))


def _orthonormalize(dense: Array, out: Array, threads: int) -> None:
    # The columns were scaled by squared singular values, so the noise floor is squared too.
    gram = _compute_gram(dense, dense, np.float64, threads)
    axes, norms = _decompose_gram(gram, dense.shape[1], _NOISE_FLOOR**2)
    _multiply_dense(dense, axes * compute_nonzero_power(norms, -1), out, threads)


def _compute_gram(left: Array, right: Array, dtype: type, threads: int) -> Array:
    """Return left.T @ right. Blocks of rows are multiplied in `dtype`, and summed in float64."""

    def multiply_block(rows: slice) -> Array:
        block: Array = left[rows].astype(dtype, copy=False)
        return np.asarray(block.T @ (block if right is left else right[rows]))

    products = map_in_threads(multiply_block, make_slices(len(left), TASK_ROWS), threads)
    return sum(products, np.zeros((left.shape[1], right.shape[1])))


def _decompose_gram(gram: Array, count: int, noise_floor: float) -> tuple[Array, Array]:
    """From AᵀA, return A's first right singular vectors and values; 0 below `noise_floor`."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_significant = eigenvalues > noise_floor**2 * eigenvalues.max(initial=0)
    selected = np.flatnonzero(is_significant)[::-1][:count]
    axes, values = np.zeros((len(eigenvectors), count), np.float32), np.zeros(count, np.float32)
    axes[:, : len(selected)] = eigenvectors[:, selected]
    values[: len(selected)] = np.sqrt(eigenvalues[selected])
    return axes, values


def _multiply_dense(left: Array, right: Array, out: Array, threads: int) -> None:
    for_each_row_block(lambda rows: np.matmul(left[rows], right, out=out[rows]), len(left), threads)
