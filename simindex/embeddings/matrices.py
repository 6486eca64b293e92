"""The storage encoding of the co-occurrence and PPMI matrices.

The counts are symmetric, so only the upper triangle is stored, with one byte for each column gap
and each count. PPMI has the same sparsity pattern. PMI(i, j) and PMI(j, i) differ only by
skews[i] - skews[j], so the larger of the two is stored, with one skew for each word.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, triu

from simindex.embeddings.ppmi import compute_context_probabilities, compute_positive_pmi
from simindex.runtime.arrays import Array, make_balanced_slices
from simindex.runtime.parallel import map_in_threads
from simindex.storage.checksums import Datasets
from simindex.storage.sparse import BLOCK_ENTRIES, SpilledCsr, make_csr
from simindex.storage.spill import SpillStore

# This byte means that the value is the next element of a second array, of a wider dtype.
_ESCAPE = 255
# With more entries, PPMI is stored as float16. With fewer, that would save less than a megabyte.
_MAX_FLOAT32_ENTRIES = 1 << 19
_DATASET_NAMES = (
    "cooccurrence/gaps",
    "cooccurrence/wide_gaps",
    "cooccurrence/counts",
    "cooccurrence/wide_counts",
    "ppmi/larger",
    "cooccurrence/indptr",
    "ppmi/skews",
)


def _encode_escaped(values: Array) -> tuple[Array, Array]:
    return np.minimum(values, _ESCAPE), values[values >= _ESCAPE]


def _decode_escaped(narrow_values: Array, wide_values: Array) -> Array:
    values = narrow_values.astype(np.int32)
    values[narrow_values == _ESCAPE] = wide_values
    return values


def pack_matrices(
    counts: csr_array | SpilledCsr,
    row_totals: Array,
    smoothing: float,
    spill_store: SpillStore,
    threads: int,
    min_row_count: int = 0,
) -> Datasets:
    """Encode `counts`, a symmetric matrix or its upper triangle, and its PPMI.

    `row_totals` has the row sums of the full matrix. Empty rows are added up to `min_row_count`.
    """
    probabilities, indptr = compute_context_probabilities(row_totals, smoothing), counts.indptr[:]
    totals32, probabilities32 = row_totals.astype(np.float32), probabilities.astype(np.float32)

    def encode_block(rows: slice) -> tuple[Array, ...]:
        block = counts[rows]
        row_ids = np.repeat(np.arange(rows.start, rows.stop, dtype=np.int32), np.diff(block.indptr))
        entries = np.flatnonzero(block.indices >= row_ids)
        row_ids, column_ids = row_ids.take(entries), block.indices.take(entries)
        data, offsets = block.data.take(entries), np.searchsorted(entries, block.indptr)
        gaps = np.diff(column_ids, prepend=np.int32(0))
        row_starts = offsets[:-1][np.diff(offsets) > 0]
        gaps[row_starts] = column_ids[row_starts] - row_ids[row_starts]
        upper = compute_positive_pmi(data, totals32.take(row_ids), probabilities32.take(column_ids))
        lower = compute_positive_pmi(data, totals32.take(column_ids), probabilities32.take(row_ids))
        return *_encode_escaped(gaps), *_encode_escaped(data), np.maximum(upper, lower), offsets[1:]

    word_count = len(row_totals)
    ppmi_dtype = np.float16 if indptr[-1] > _MAX_FLOAT32_ENTRIES else np.float32
    dtypes = np.uint8, np.min_scalar_type(word_count), np.uint8, np.int32, ppmi_dtype, np.int64
    *entry_arrays, upper_indptr = map(spill_store.create_array, dtypes)
    upper_indptr.append(np.zeros(1))
    blocks = make_balanced_slices(indptr, BLOCK_ENTRIES)
    for *block_arrays, row_ends in map_in_threads(encode_block, blocks, threads):
        upper_indptr.append(row_ends + len(entry_arrays[0]))
        for array, values in zip(entry_arrays, block_arrays, strict=True):
            array.append(values)
    upper_indptr.append(np.full(max(0, min_row_count - word_count), len(entry_arrays[0])))
    skews, nonempty = (
        np.zeros(max(min_row_count, word_count), np.float32),
        np.flatnonzero(row_totals),
    )
    grand_total = row_totals.sum(dtype=np.float64)
    skews[nonempty] = np.log(row_totals[nonempty] / probabilities[nonempty] / grand_total)
    return dict(zip(_DATASET_NAMES, [*entry_arrays, upper_indptr, skews], strict=True))


def pack_in_memory_counts(
    counts: csr_array, smoothing: float, spill_store: SpillStore, threads: int
) -> Datasets:
    """Call `pack_matrices` on a symmetric matrix, or its upper triangle, without known totals."""
    upper = triu(counts, format="csr")
    row_totals = upper.sum(0, np.float64) + upper.sum(1, np.float64) - upper.diagonal()
    return pack_matrices(upper, row_totals, smoothing, spill_store, threads)


class Matrices(NamedTuple):
    """A decoder of the datasets of `pack_matrices`."""

    arrays: Datasets

    def get_datasets(self) -> Datasets:
        return {name: self.arrays[name] for name in _DATASET_NAMES}

    def load_upper_counts(self) -> csr_array:
        gaps, wide_gaps, counts, wide_counts, indptr = (
            self.arrays[name][:] for name in _DATASET_NAMES if name.startswith("cooccurrence")
        )
        # The cumulative sums may wrap around in int32; their differences within a row do not.
        columns = np.cumsum(_decode_escaped(gaps, wide_gaps), dtype=np.int32)
        row_bases = np.append(np.int32(0), columns)[indptr[:-1]]
        word_count = len(row_bases)
        columns += np.repeat(np.arange(word_count, dtype=np.int32) - row_bases, np.diff(indptr))
        return make_csr(_decode_escaped(counts, wide_counts), columns, indptr, word_count)

    def load_cooccurrence(self) -> csr_array:
        upper = self.load_upper_counts()
        return upper + triu(upper, 1).T.tocsr()

    def load_ppmi(self) -> csr_array:
        pattern = self.load_upper_counts()
        larger, skews = self.arrays["ppmi/larger"][:], self.arrays["ppmi/skews"][:]

        def build_triangle(deficits: Array) -> csr_array:
            values = np.maximum(larger - deficits.clip(0), 0)
            return csr_array((values, pattern.indices, pattern.indptr), pattern.shape)

        differences = np.repeat(skews, np.diff(pattern.indptr)) - skews[pattern.indices]
        upper, lower = build_triangle(differences), build_triangle(-differences)
        return upper + triu(lower, 1).T.tocsr()  # The addition drops explicit zeros.
