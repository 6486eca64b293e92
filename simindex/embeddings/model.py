"""The stored model: what an index has learned from text. Segments only read it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from simindex.embeddings.subwords import SubwordIndex
from simindex.embeddings.word_space import WordSpace
from simindex.errors import InputError
from simindex.runtime.arrays import Array, Arrays, StringTable, make_readonly, narrow_dtype
from simindex.runtime.properties import lazy_property
from simindex.storage.checksums import Datasets
from simindex.storage.manifest import ModelManifest, VectorSource

# These modules import scipy or numba, which opening an index must not wait for.
if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from simindex.embeddings.matrices import Matrices
    from simindex.embeddings.text_vectors import WordWeights
    from simindex.embeddings.topics import Topics

# The stored provenance of a word in a distilled model: predicted later, without the teacher;
# distilled, and from the corpus; or distilled, and from a general vocabulary.
PREDICTED, DISTILLED, COMMON = range(3)


def is_corpus_derived(source: VectorSource, provenance: Array | None) -> Array:
    """Return whether a word has a vector only because the corpus had it: a mask or a scalar."""
    return np.asarray(source == "trained" if provenance is None else provenance != COMMON)


@dataclass
class WordVectors:
    """Row i is the vector of word id i. The words with higher ids have none."""

    source: VectorSource
    vectors: Array  # unit rows, float32 or float16
    norms: Array  # before normalization
    singular_values: Array | None = None
    training_config: dict[str, Any] | None = None
    matrices: Datasets = field(default_factory=dict)  # from `pack_matrices`
    provenance: Array | None = None  # only in a distilled model

    def to_arrays(self, fitted_counts: Array) -> Datasets:
        """`fitted_counts` has the whole vocabulary's counts at the time of fitting."""
        arrays = {"words/vectors": self.vectors, "words/norms": self.norms}
        if self.singular_values is not None:
            arrays["words/singular_values"] = self.singular_values
        if self.provenance is not None:
            arrays["words/provenance"] = self.provenance
        return {**arrays, "words/counts": narrow_dtype(fitted_counts), **self.matrices}


class Model:
    """Each component is loaded on first use. `words` is the vocabulary of the base."""

    def __init__(self, arrays: Arrays, manifest: ModelManifest, words: StringTable) -> None:
        self._arrays = arrays
        self.manifest = manifest
        self.words = words

    @lazy_property
    def space(self) -> WordSpace:
        return WordSpace(self._arrays["words/vectors"], self._arrays, self.manifest.calibration)

    @property
    def norms(self) -> Array:
        return self._arrays["words/norms"]

    @property
    def fitted_counts(self) -> Array:
        return self._arrays["words/counts"]

    @property
    def provenance(self) -> Array | None:
        return self._arrays.get("words/provenance")

    @lazy_property
    def subwords(self) -> SubwordIndex:
        return SubwordIndex.from_words(self.words[: self.manifest.word_count])

    @lazy_property
    def weights(self) -> WordWeights:
        from simindex.embeddings.text_vectors import WordWeights

        return WordWeights.from_arrays(self._arrays)

    @lazy_property
    def topics(self) -> Topics:
        from simindex.embeddings.topics import Topics

        return Topics.from_arrays(self._arrays)

    @lazy_property
    def cooccurrence(self) -> csr_array:
        return _make_data_readonly(self._get_matrices("cooccurrence").load_cooccurrence())

    @lazy_property
    def ppmi(self) -> csr_array:
        return _make_data_readonly(self._get_matrices("ppmi").load_ppmi())

    @lazy_property
    def ppmi_norms(self) -> Array:
        from simindex.embeddings.ppmi import compute_row_sums

        return compute_row_sums(self.ppmi.data**2, self.ppmi.indptr) ** 0.5

    def load_word_vectors(self) -> WordVectors:
        """Return the word vectors with all that a merge copies to the new file."""
        config = self.manifest.training_config
        return WordVectors(
            self.manifest.source,
            self.space.rows,
            self.norms,
            self._arrays.get("words/singular_values"),
            config,
            self._get_matrices("cooccurrence").get_datasets() if config else {},
            self.provenance,
        )

    def _get_matrices(self, matrix_name: str) -> Matrices:
        from simindex.embeddings.matrices import Matrices

        if not self.manifest.training_config:
            raise InputError(
                f"this index has no {matrix_name} matrix, because it did not train its vectors"
            )
        return Matrices(self._arrays)


def _make_data_readonly(matrix: csr_array) -> csr_array:
    """The matrix is cached, and shared by all callers."""
    matrix.data = make_readonly(matrix.data)
    return matrix
