"""Topics by latent semantic analysis (Deerwester et al. 1990) of the passage-term matrix."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from simindex.analysis.term_weighting import STOP_WEIGHT, compute_idf
from simindex.embeddings.bag_of_words import compute_log_tf
from simindex.embeddings.word_table import WordTable
from simindex.runtime.arrays import Array, Arrays, StringTable, make_readonly

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# With oversampling, this fills one panel of the SVD's sparse products.
TOPIC_COUNT = 48
# Later topics are noisier. The weight of topic i is 1 / hypot(1, i / this).
_DECAY_SCALE = 24
# A smaller matrix is fast in float32, and its rank may be so low that rounding would add topics.
_MIN_BFLOAT16_ENTRIES = 100_000


class Topics(NamedTuple):
    """Each term's weight in each topic. A passage's topic vector is the sum of its terms' rows."""

    term_rows: Array  # (terms,) int32: each term's row of `table`, or -1
    table: Array  # (rows, TOPIC_COUNT) float16

    @classmethod
    def fit(
        cls,
        tokens: Array,
        offsets: Array,
        word_table: WordTable,
        term_count: int,
        seed: int,
        threads: int,
    ) -> Topics:
        """Fit on a sample of passages. Only terms that occur in two or more of them get a row."""
        from simindex.embeddings.svd import compute_randomized_svd
        from simindex.storage.sparse import make_csr

        def build_indicator(indices: Array, indptr: Array, column_count: int) -> csr_array:
            return make_csr(np.ones(len(indices), np.float32), indices, indptr, column_count)

        counts = build_indicator(tokens, offsets, len(word_table.flags))
        counts = counts @ build_indicator(
            word_table.word_terms, word_table.term_offsets, term_count
        )
        document_frequencies = np.bincount(counts.indices, minlength=term_count)
        weights = compute_idf(document_frequencies, counts.shape[0])
        weights[word_table.get_primary_terms(word_table.is_stop_word(slice(None)))] *= STOP_WEIGHT
        term_ids = np.flatnonzero(document_frequencies > 1)
        table = np.zeros((len(term_ids), TOPIC_COUNT), np.float32)
        if len(term_ids):
            matrix = counts[:, term_ids]
            matrix.data[:] = compute_log_tf(matrix.data) * weights[term_ids][matrix.indices]
            matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(axis=1)), np.diff(matrix.indptr))
            basis, _ = compute_randomized_svd(
                matrix, TOPIC_COUNT, seed, threads, use_bfloat16=matrix.nnz > _MIN_BFLOAT16_ENTRIES
            )
            decay = np.hypot(1, np.arange(TOPIC_COUNT) / _DECAY_SCALE)
            table[:] = basis * weights[term_ids, None] / decay
        return cls._from_rows(term_ids, table, term_count)

    @classmethod
    def _from_rows(cls, term_ids: Array, table: Array, term_count: int) -> Topics:
        term_rows = np.full(term_count, -1, np.int32)
        term_rows[term_ids] = np.arange(len(term_ids))
        return cls(term_rows, table.astype(np.float16))

    def remap_terms(self, old_terms: StringTable, new_terms: StringTable) -> Topics:
        """Return the topics for the ids of `new_terms`, without the terms that it lacks."""
        old_ids = np.flatnonzero(self.term_rows >= 0)
        terms = map(old_terms.get_string, old_ids.tolist())
        new_ids = np.array(list(map(new_terms.find, terms)), np.int64)
        table = self.table[self.term_rows[old_ids[new_ids >= 0]]]
        return self._from_rows(new_ids[new_ids >= 0], table, len(new_terms))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Topics:
        return cls(make_readonly(arrays["topics/rows"]), make_readonly(arrays["topics/table"]))

    def to_arrays(self) -> dict[str, Array]:
        return {"topics/rows": self.term_rows, "topics/table": self.table}
