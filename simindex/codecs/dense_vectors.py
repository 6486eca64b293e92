"""Dense passage vectors: those that an encoder computes or the user supplies."""

from collections.abc import Callable

import numpy as np

from simindex.embeddings.embedders import Embedder, VectorError, validate_and_normalize
from simindex.errors import InputError
from simindex.runtime.arrays import Array, compute_offsets
from simindex.runtime.parallel import make_slices
from simindex.runtime.progress import ProgressCallback
from simindex.sources.records import Record
from simindex.storage.spill import SpillArray, SpillStore

_MAX_PENDING_RECORDS = 1 << 11
_ENCODER_BATCH_SIZE = 512


class DenseVectorWriter:
    """A record may supply one vector for all its passages or, in a merge, one per passage.

    `embedder` computes the rest. `dim` is 0 until the first vector is known.
    """

    def __init__(self, spill_store: SpillStore, embedder: Embedder | None, dim: int) -> None:
        self.dim = dim
        self._spill_store = spill_store
        self._embedder = embedder
        self._supplied_vectors: SpillArray | None = None
        self._supplied_counts = spill_store.create_array(np.int32)  # per document
        self._pending: list[Record] = []

    def add(self, record: Record) -> None:
        """Add the vectors, if any, of the next document."""
        self._pending.append(record._replace(text=""))
        if len(self._pending) >= _MAX_PENDING_RECORDS:
            self._flush_pending()

    def _flush_pending(self) -> None:
        records, self._pending = self._pending, []
        record_vectors = [() if record.vectors is None else record.vectors for record in records]
        counts = np.array(list(map(len, record_vectors)), np.int32)
        first_document_id = len(self._supplied_counts)
        if self._embedder is None and not counts.all():
            index = int(counts.argmin())
            description = describe_record(records[index].id, first_document_id + index)
            raise InputError(f"{description} has no vector, and the index has no encoder")
        if rows := [row for vectors in record_vectors for row in vectors]:
            try:
                vectors = validate_and_normalize(rows, self.dim or None)
            except VectorError as error:
                index = int(counts.cumsum().searchsorted(error.position, "right"))
                description = describe_record(records[index].id, first_document_id + index)
                raise error.with_owner(description) from None
            # Vectors from a merge stay bit-identical; normalizing them again could change them.
            is_stored = [isinstance(record.vectors, np.ndarray) for record in records]
            if len(stored_indices := np.flatnonzero(np.repeat(is_stored, counts))):
                vectors[stored_indices] = [rows[index] for index in stored_indices]
            self.dim = vectors.shape[1]
            if self._supplied_vectors is None:
                self._supplied_vectors = self._spill_store.create_array(np.float32, self.dim)
            self._supplied_vectors.append(vectors)
        self._supplied_counts.append(counts)

    def finish(
        self,
        passage_document_ids: Array,
        read_texts: Callable[[Array], list[str]],
        get_external_id: Callable[[int], str | None],
        report: ProgressCallback,
    ) -> SpillArray:
        """Return a unit vector per passage. `read_texts` maps passage ids to their texts."""
        self._flush_pending()
        supplied, supplied_counts = self._supplied_vectors, self._supplied_counts[:]
        passage_counts = np.bincount(passage_document_ids)
        if supplied is not None and np.array_equal(supplied_counts, passage_counts):
            return supplied
        supplied_offsets = compute_offsets(supplied_counts)
        passage_offsets, output = compute_offsets(passage_counts), None
        for batch in make_slices(len(passage_document_ids), _ENCODER_BATCH_SIZE):
            passage_ids = np.arange(batch.start, batch.stop)
            document_ids = passage_document_ids[batch]
            has_own_vector = supplied_counts[document_ids] == passage_counts[document_ids]
            is_supplied = has_own_vector | (supplied_counts[document_ids] == 1)
            # A merge may split a text differently than the release that stored it. Without an
            # encoder, its old passages all have the user's vector, so the first one applies.
            is_supplied |= self._embedder is None
            encoded = None
            if self._embedder and not is_supplied.all():
                report("Running the encoder", batch.start / len(passage_document_ids))
                texts = read_texts(passage_ids[~is_supplied])
                try:
                    encoded = validate_and_normalize(
                        self._embedder.embed_documents(texts), self.dim
                    )
                except VectorError as error:
                    document_id = int(document_ids[~is_supplied][error.position])
                    description = describe_record(get_external_id(document_id), document_id)
                    raise error.with_owner(description) from None
                self.dim = encoded.shape[1]
            vectors = np.zeros((len(passage_ids), self.dim), np.float32)
            if encoded is not None:
                vectors[~is_supplied] = encoded
            if supplied is not None and is_supplied.any():
                local_indices = (passage_ids - passage_offsets[document_ids]) * has_own_vector
                indices = (supplied_offsets[document_ids] + local_indices)[is_supplied]
                vectors[is_supplied] = supplied[indices[0] : indices[-1] + 1][indices - indices[0]]
            if output is None:
                output = self._spill_store.create_array(np.float32, self.dim)
            output.append(vectors)
        return self._spill_store.create_array(np.float32, self.dim) if output is None else output


def describe_record(external_id: str | None, index: int) -> str:
    """Name a record in an error message, by `external_id` or else by its `index` in the input."""
    return f"record {external_id!r:.80}" if external_id else f"record {index} (counting from 0)"
