"""The location of each passage in its document.

Every document has a passage. A document without tokens gets a *blank* passage that spans its whole
text, so that its labels, metadata or supplied vector can still retrieve it.
"""

from bisect import bisect_right
from typing import TYPE_CHECKING

import numpy as np

from simindex.runtime.arrays import Array, Arrays, compute_offsets, make_readonly, narrow_dtype
from simindex.runtime.properties import lazy_property
from simindex.storage.checksums import Datasets
from simindex.storage.spill import NarrowedArray, SpillStore

if TYPE_CHECKING:
    from simindex.analysis.passages import PassageBatch

_OFFSETS_DATASET = "passages/offsets"
_CHARACTERS_DATASET = "passages/characters"
_LOCATION_DATASETS = "passages/starts", "passages/sizes", _CHARACTERS_DATASET
# A document with more passages has no single topic. A long novel has about this many sentences.
_MAX_COHERENT_PASSAGE_COUNT = 20_000


class PassageWriter:
    """Collects each passage's document id, byte offset, byte size and character offset."""

    def __init__(self, spill_store: SpillStore) -> None:
        self.blank_count = 0
        self.documents = spill_store.create_array(np.int32)
        self.starts = spill_store.create_array(np.int64)
        self.sizes = spill_store.create_array(np.int64)
        self._character_offsets = spill_store.create_array(np.int64)
        self._columns = self.starts, self.sizes, self._character_offsets
        self._column_maxima = [0, 0, 0]
        self._covered_count = 0  # the documents that have a passage so far

    def __len__(self) -> int:
        return len(self.documents)

    def covers_documents(self, document_count: int) -> bool:
        """Return whether each of the first `document_count` documents has a passage."""
        return self._covered_count >= document_count

    def add(self, passages: PassageBatch, finished_count: int) -> PassageBatch:
        """Store and return `passages`, with a blank one inserted for each document they skip.

        The first `finished_count` documents have no further passages.
        """
        document_ids, first_id = passages.document_ids, self._covered_count
        end_id = int(document_ids[-1]) + 1 if len(document_ids) else 0
        self._covered_count = max(first_id, finished_count, end_id)
        is_blank = np.ones(self._covered_count - first_id, bool)
        is_blank[document_ids[document_ids >= first_id] - first_id] = False
        if is_blank.any():
            blank_document_ids = np.flatnonzero(is_blank) + first_id
            passages = _insert_blank_passages(passages, blank_document_ids)
            self.blank_count += len(blank_document_ids)
        starts, ends, character_offsets = passages.locations.T
        self.documents.append(passages.document_ids)
        for index, values in enumerate((starts, ends - starts, character_offsets)):
            self._columns[index].append(values)
            self._column_maxima[index] = int(values.max(initial=self._column_maxima[index]))
        return passages

    def build_datasets(self, is_unsplit: bool) -> Datasets:
        """Return the datasets for `PassageLayout`; none if every document `is_unsplit`."""
        if is_unsplit:
            return {}
        offsets = narrow_dtype(compute_offsets(np.bincount(self.documents[:])))
        columns = map(NarrowedArray, self._columns, self._column_maxima)
        return {_OFFSETS_DATASET: offsets, **dict(zip(_LOCATION_DATASETS, columns, strict=True))}


def _insert_blank_passages(passages: PassageBatch, document_ids: Array) -> PassageBatch:
    indices = passages.document_ids.searchsorted(document_ids)
    return passages._replace(
        offsets=np.insert(passages.offsets, indices, passages.offsets[indices]),
        extra_offsets=np.insert(passages.extra_offsets, indices, passages.extra_offsets[indices]),
        document_ids=np.insert(passages.document_ids, indices, document_ids),
        locations=np.insert(passages.locations, indices, 0, axis=0),
    )


class PassageLayout:
    """Maps between documents and passages. If it `is_unsplit`, their ids are equal."""

    def __init__(self, arrays: Arrays, document_count: int) -> None:
        self._arrays = arrays
        self._document_count = document_count
        self.is_unsplit = _OFFSETS_DATASET not in arrays

    @lazy_property
    def offsets(self) -> Array:
        """The int32 id of each document's first passage, followed by the passage count."""
        if self.is_unsplit:
            return make_readonly(np.arange(self._document_count + 1, dtype=np.int32))
        return make_readonly(self._arrays[_OFFSETS_DATASET].astype(np.int32))

    @lazy_property
    def document_ids(self) -> Array:
        """The int32 document id of each passage."""
        document_ids = np.arange(self._document_count, dtype=np.int32)
        return make_readonly(np.repeat(document_ids, np.diff(self.offsets)))

    @lazy_property
    def oversized_passage_count(self) -> int:
        """The number of passages in documents that are too long to have a single topic."""
        if self.is_unsplit:
            return 0
        passage_counts = np.diff(self.offsets)
        return int(passage_counts[passage_counts > _MAX_COHERENT_PASSAGE_COUNT].sum())

    @property
    def character_offsets(self) -> Array:
        """The offset of each passage's first character in its document."""
        if self.is_unsplit:
            return np.zeros(self._document_count, np.uint8)
        return self._arrays[_CHARACTERS_DATASET]

    @property
    def stored_arrays(self) -> list[Array]:
        """`offsets` as stored, then each passage's byte offset, byte size and character offset.

        A size of 0 stands for the whole document. All are empty if the segment `is_unsplit`.
        """
        names = _OFFSETS_DATASET, *_LOCATION_DATASETS
        return [self._arrays.get(name, np.zeros(0, np.uint8)) for name in names]

    def get_document_id(self, passage_id: int) -> int:
        """Return the document of one passage."""
        return passage_id if self.is_unsplit else bisect_right(self.offsets.data, passage_id) - 1

    def get_document_ids(self, passage_ids: Array) -> Array:
        """Return the document of each of `passage_ids`."""
        return passage_ids if self.is_unsplit else self.document_ids[passage_ids]

    def expand_document_mask(self, document_mask: Array) -> Array:
        """Return the mask of the passages of the documents in `document_mask`."""
        return document_mask if self.is_unsplit else np.repeat(document_mask, np.diff(self.offsets))
