"""Word vectors from co-occurrence counts: PPMI, truncated SVD and subword smoothing."""

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from simindex.ann.neighbors import normalize_rows
from simindex.embeddings import svd
from simindex.embeddings.float16 import downcast_if_large
from simindex.embeddings.model import WordVectors
from simindex.embeddings.ppmi import (
    compute_context_probabilities,
    compute_ppmi_matrix,
    compute_row_sums,
)
from simindex.embeddings.sparse_products import PanelMatrix, SparseMatrix
from simindex.embeddings.subword_smoothing import smooth_vectors
from simindex.embeddings.subwords import SubwordIndex
from simindex.embeddings.training_config import TrainingConfig
from simindex.errors import InputError
from simindex.runtime.arrays import Array
from simindex.runtime.parallel import map_in_threads, run_concurrently
from simindex.settings import Settings, Solver
from simindex.storage.sparse import SpilledCsr
from simindex.storage.spill import SpillStore

# An entry of the SVD's input takes 8 bytes in each of three copies: blocks, stacked, transposed.
_BYTES_PER_ENTRY = 24


def compute_adjacent_ppmi(bigram_counts: csr_array, config: TrainingConfig) -> csr_array:
    """Return each word's weighted PPMI with its frequent right neighbors, then its left ones.

    `bigram_counts[i, j]` counts word j directly after word i. Directional contexts: Schütze 1993.
    """
    if not config.adjacent_count:
        return csr_array((config.word_count, 0), dtype=np.float32)
    right_counts = bigram_counts[: config.word_count, : config.word_count]
    blocks = []
    for counts in (right_counts, right_counts.T.tocsr()):
        probabilities = compute_context_probabilities(counts.sum(axis=0), config.smoothing)
        blocks.append(compute_ppmi_matrix(counts, probabilities, config.adjacent_count))
    return hstack(blocks, "csr") * np.float32(config.adjacent_weight)


def train_word_vectors(
    cooccurrence: SpilledCsr,
    row_totals: Array,
    adjacent_ppmi: csr_array,
    words: list[str],
    word_counts: Array,
    config: TrainingConfig,
    settings: Settings,
    spill_store: SpillStore,
    threads: int,
    memory_budget: int,
) -> WordVectors:
    """Train a vector for each row of the symmetric matrix `cooccurrence`.

    The SVD streams its input from disk if that does not fit in `memory_budget` bytes.
    """
    probabilities = compute_context_probabilities(row_totals, config.smoothing)
    fitted_count = config.fitted_word_count
    # With a boundary at `fitted_count`, each block is either all fitted or all projected.
    boundaries = sorted({0, fitted_count, *(rows.stop for rows in cooccurrence.split_row_blocks())})
    blocks = list(map(slice, boundaries, boundaries[1:]))

    def compute_features(rows: slice) -> csr_array:
        ppmi = compute_ppmi_matrix(cooccurrence[rows], probabilities, config.context_count)
        return hstack([ppmi, adjacent_ppmi[rows]], "csr") if config.adjacent_count else ppmi

    def build_svd_input() -> SparseMatrix:
        fitted_blocks = [rows for rows in blocks if rows.stop <= fitted_count]
        features = map_in_threads(compute_features, fitted_blocks, threads)
        entry_count = cooccurrence.indptr[:][fitted_count] + adjacent_ppmi.nnz
        if _should_load_into_memory(entry_count, settings.solver, memory_budget):
            return vstack(list(features), "csr")
        column_count = config.context_count + adjacent_ppmi.shape[1]
        return SpilledCsr(spill_store, np.float32, column_count, features)

    svd_input, subwords = run_concurrently(
        threads, build_svd_input, lambda: SubwordIndex.from_words(words)
    )
    if settings.solver == "arpack":
        basis, singular_values = svd.compute_arpack_svd(svd_input, config.dim, settings.seed)
    else:
        basis, singular_values = svd.compute_randomized_svd(
            svd_input,
            config.dim,
            settings.seed,
            threads,
            config.power_iterations,
            config.use_bfloat16,
        )
    # A row of PPMI times VΣ^(p - 1) is its row of UΣ^p.
    basis *= svd.compute_nonzero_power(singular_values, config.singular_power - 1)
    projection = PanelMatrix(basis, threads, config.use_bfloat16)
    del basis
    vectors = np.empty((config.word_count, config.dim), np.float32)
    projection.multiply(svd_input, vectors[:fitted_count], threads)
    del svd_input

    def project_and_normalize(rows: slice) -> Array:
        if rows.start >= fitted_count:
            projection.multiply(compute_features(rows), vectors[rows], 1)
        return normalize_rows(vectors[rows])[1]

    norms = np.concatenate(list(map_in_threads(project_and_normalize, blocks, threads)))
    if config.reliable_count:
        smooth_vectors(vectors, subwords, word_counts, config.reliable_count, threads)
    return WordVectors(
        "trained", downcast_if_large(vectors), norms, singular_values, config.to_json()
    )


def _should_load_into_memory(entry_count: int, solver: Solver, memory_budget: int) -> bool:
    """ARPACK cannot stream its input, so for it an input beyond the budget is an error."""
    required_bytes = entry_count * _BYTES_PER_ENTRY
    if solver != "arpack":
        return required_bytes <= memory_budget // 3  # The dense arrays need much of the rest.
    if required_bytes > memory_budget:
        raise InputError(
            f"the arpack solver needs {(required_bytes - memory_budget) // 10**6 + 1}MB more than "
            "memory_limit allows; raise memory_limit, or use the default solver"
        )
    return True


def compute_row_totals(counts: SpilledCsr, threads: int) -> Array:
    def sum_block(rows: slice) -> Array:
        block = counts[rows]
        return compute_row_sums(block.data, block.indptr)

    return np.concatenate(list(map_in_threads(sum_block, counts.split_row_blocks(), threads)))
