"""The stored passage vectors of a segment: scanned if it is small, and in FAISS if it is large.

A vector that is a sum of word vectors is stored only as a quantized code. Codes retrieve
candidates, which are rescored exactly from their words. Dense vectors, from an encoder or the
user, are stored in full.
"""

import numpy as np

from simindex.ann.neighbors import MAX_EXACT_SCAN_SIZE, IvfIndex
from simindex.runtime.arrays import Array, Arrays
from simindex.runtime.properties import lazy_property
from simindex.storage.manifest import Calibration

DENSE_DATASET = "vectors/dense"
NORMS_DATASET = "vectors/norms"
CODES_DATASET = "vectors/codes"
SCALES_DATASET = "vectors/steps"
FAISS_GROUP = "vectors/faiss"


def needs_ann_index(passage_count: int, dim: int) -> bool:
    """Return whether `passage_count` vectors of size `dim` are too many for an exhaustive scan."""
    return passage_count * dim > MAX_EXACT_SCAN_SIZE


class PassageVectors:
    """Reads the vector datasets. `calibration` is None for a segment without a FAISS index."""

    def __init__(self, arrays: Arrays, calibration: Calibration | None) -> None:
        self._arrays = arrays
        self.calibration = calibration

    @lazy_property
    def dense(self) -> Array:
        """The unit vectors of a dense segment."""
        return self._arrays[DENSE_DATASET]

    @lazy_property
    def norms(self) -> Array:
        """The norm of each passage's sum of word vectors."""
        return self._arrays[NORMS_DATASET]

    @lazy_property
    def quantized(self) -> tuple[Array, Array]:
        """The int8 codes of a small segment's vectors, and the scale of each."""
        return self._arrays[CODES_DATASET], self._arrays[SCALES_DATASET]

    @lazy_property
    def transposed_codes(self) -> Array:
        """The int8 codes with shape (dim, passage count), for scanning."""
        return np.ascontiguousarray(self.quantized[0].T)

    @lazy_property
    def index(self) -> IvfIndex:
        """The FAISS index of a large segment."""
        names = sorted(name for name in self._arrays if name.startswith(FAISS_GROUP))
        return IvfIndex([self._arrays[name] for name in names])
