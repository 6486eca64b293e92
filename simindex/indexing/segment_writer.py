"""The only code that assembles a segment, for a build, a commit or a merge.

Call `add_records`, then `remap_word_ids` with the final word ids, then `finish`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import count
from pathlib import Path
from typing import Protocol

import numpy as np

from simindex.analysis.batches import DocumentText, TextBatch, iter_batches
from simindex.analysis.corpus_languages import (
    EXCERPT_TOKENS,
    assign_word_languages,
    detect_corpus_languages,
    select_sample_positions,
)
from simindex.analysis.passages import PassageBatch, split_batch
from simindex.codecs.captions import CaptionedPassages
from simindex.codecs.dense_vectors import DenseVectorWriter
from simindex.codecs.doc_values_writer import DocValuesWriter
from simindex.codecs.forward_index import ForwardIndexWriter, ShardSource
from simindex.codecs.ids import IdGenerator
from simindex.codecs.labels import LabelWriter
from simindex.codecs.passages import PassageWriter
from simindex.codecs.postings import Postings, build_posting_datasets
from simindex.codecs.sections import SectionWriter
from simindex.codecs.segment_reader import LABELS, PASSAGES
from simindex.codecs.stored_fields import StoredFieldsWriter
from simindex.embeddings.embedders import Embedder
from simindex.embeddings.text_vectors import TextEmbedding
from simindex.embeddings.word_table import WordTable
from simindex.indexing.background import JobRunner
from simindex.indexing.vector_writer import VectorWriter, WordVectorSource
from simindex.runtime.arrays import Array
from simindex.runtime.resources import Resources
from simindex.settings import Settings
from simindex.sources.records import Record
from simindex.storage.checksums import Datasets
from simindex.storage.manifest import Calibration, SegmentManifest
from simindex.storage.spill import ArraySource, SpillArray, SpillStore

# Labels are buffered up to this count, which amortizes the fixed cost of a batch.
_MAX_PENDING_LABELS = 1 << 14
# The memory that splitting and tokenizing need per byte of text.
_ANALYSIS_MEMORY_FACTOR = 20
# Each batch creates Python strings for its distinct words, a cost that larger batches amortize.
_MAX_BATCH_BYTES = 10 << 20

# Returns the postings of the passages and of the labels. It blocks until they are built.
type PostingsLoader = Callable[[], Iterable[Postings]]


class SegmentModel(Protocol):
    """What `SegmentWriter.finish` needs of the model. A commit has one; a build trains it."""

    def get_word_table(self) -> WordTable:
        """Return the terms of each final word id. This may be called from a job's thread."""

    def get_embedding(self, load_postings: PostingsLoader) -> TextEmbedding:
        """Return the embedding of passages."""

    def handle_vectors_encoded(self) -> None:
        """Called when only the writing of the passage vectors remains."""


class SegmentWriter:
    """Streams records through `spill_store`. Only the distinct words stay in memory.

    With `settings.words_only`, it keeps only the word ids of the passages.
    """

    def __init__(
        self,
        spill_store: SpillStore,
        resources: Resources,
        settings: Settings,
        id_generator: IdGenerator,
        embedder: Embedder | None = None,
        dense_dim: int = 0,
    ) -> None:
        self.spill_store, self.resources, self.settings = spill_store, resources, settings
        self.word_ids: defaultdict[str, int] = defaultdict(count().__next__)  # provisional
        self.word_counts = np.zeros(0, np.int64)  # by provisional id
        self.passages = ForwardIndexWriter(spill_store, resources)
        # The rows that are embedded and learned from. `remap_word_ids` adds the captions.
        self.embedded_passages: ShardSource = self.passages
        self.field_names: list[str] = []
        self._needs_texts = bool(settings.is_dense or settings.teacher)  # see `read_passage_texts`
        self._stored_fields = StoredFieldsWriter(spill_store, id_generator)
        self._passage_layout = PassageWriter(spill_store)
        self._doc_values = DocValuesWriter(spill_store)
        self._sections: SectionWriter | None = None
        self._labels = LabelWriter(spill_store, settings.field_weights, self._needs_texts)
        self._label_forward_index: ForwardIndexWriter | None = None
        self._dense_vectors = (
            DenseVectorWriter(spill_store, embedder, dense_dim) if settings.is_dense else None
        )
        self._id_and_column_datasets: Datasets = {}

    @property
    def document_count(self) -> int:
        return self._stored_fields.document_count

    @property
    def nonblank_passage_count(self) -> int:
        """The number of `embedded_passages` that have words."""
        return int(np.count_nonzero(np.diff(self.embedded_passages.offsets)))

    @property
    def text_bytes(self) -> int:
        return self._stored_fields.text_bytes

    @property
    def dense_dim(self) -> int:
        return self._dense_vectors.dim if self._dense_vectors else 0

    def add_word_counts(self, words: Iterable[str], counts: Array | int) -> Array:
        """Add `counts` to those of the distinct `words`, and return their provisional ids."""
        word_ids = np.fromiter(map(self.word_ids.__getitem__, words), np.int32)
        new_counts = np.zeros(len(self.word_ids) - len(self.word_counts), np.int64)
        self.word_counts = np.concatenate([self.word_counts, new_counts])
        self.word_counts[word_ids] += counts
        return word_ids

    def add_records(
        self, records: Iterable[Record], get_progress: Callable[[], float | None] = lambda: None
    ) -> None:
        """Consume all `records`, in one call. A duplicate id raises here, before any training."""
        resources, stores_documents = self.resources, not self.settings.words_only
        texts = self._store_records(records)
        batches = map(self._check_batch_size, iter_batches(texts, self._batch_bytes))
        if stores_documents:
            batches = map(self._stored_fields.add_text, batches)
        resources.report("Reading", None)
        batch = None
        for batch in resources.map(split_batch, batches):
            word_ids = self.add_word_counts(batch.words, batch.counts)
            passages = self._passage_layout.add(batch, 0) if stores_documents else batch
            self.passages.add(passages, word_ids)
            if len(self._labels.pending) >= _MAX_PENDING_LABELS:
                self._flush_labels()
            resources.check_memory(len(self.word_ids), len(self.passages))
            resources.report("Reading", get_progress())
        if not stores_documents:
            return
        # Trailing documents without tokens still need a blank passage each.
        if batch and not self._passage_layout.covers_documents(self.document_count):
            passages = self._passage_layout.add(_drop_passages(batch), self.document_count)
            self.passages.add(passages, word_ids)
        self._stored_fields.flush()
        self._flush_labels()
        column_datasets, self.field_names = self._doc_values.finish(self.document_count)
        self._id_and_column_datasets = {**self._stored_fields.ids.finish(), **column_datasets}

    @property
    def _batch_bytes(self) -> int:
        return self.resources.get_shard_size(
            item_bytes=_ANALYSIS_MEMORY_FACTOR, max_size=_MAX_BATCH_BYTES
        )

    def _check_batch_size(self, batch: TextBatch) -> TextBatch:
        """Only a text that remains a single passage can make a batch far exceed `_batch_bytes`."""
        self.resources.check_passage_size(len(batch.text), _ANALYSIS_MEMORY_FACTOR)
        return batch

    def _store_records(self, records: Iterable[Record]) -> Iterator[DocumentText]:
        """Store all of each record but its text, which is yielded for analysis."""
        forced_split, stores_documents = self.settings.split, not self.settings.words_only
        for doc_id, record in enumerate(records):
            split, sections = forced_split or record.split, record.sections
            if stores_documents:
                self._stored_fields.add(record, split)
                if record.metadata or sections or record.origin:
                    self._store_metadata(doc_id, record)
                if self._dense_vectors:
                    self._dense_vectors.add(record)
            yield record.text, split, [section.start for section in sections] if sections else ()

    def _store_metadata(self, doc_id: int, record: Record) -> None:
        self._doc_values.add(doc_id, record.metadata)
        section_count = len(self._sections or ())
        self._labels.add(doc_id, record.metadata, record.sections, section_count, record.origin)
        if record.sections:
            self._sections = self._sections or SectionWriter(self.spill_store)
            self._sections.add(doc_id, record.sections)

    def _flush_labels(self) -> None:
        if not self._labels.pending:
            return
        if self._label_forward_index is None:
            self._label_forward_index = ForwardIndexWriter(self.spill_store, self.resources)
        nonblank_labels: list[int] = []
        text_batches = iter_batches(self._labels.iter_pending_texts(), self._batch_bytes)
        for batch in map(split_batch, text_batches):
            self._label_forward_index.add(batch, self.add_word_counts(batch.words, batch.counts))
            nonblank_labels += batch.document_ids.tolist()
        self._labels.store_pending(nonblank_labels)

    def _get_forward_indexes(self) -> dict[str, ForwardIndexWriter]:
        labels = self._label_forward_index
        return {PASSAGES: self.passages} | ({LABELS: labels} if labels else {})

    def detect_languages(self) -> tuple[str, ...]:
        """Return the languages of a sample of the passages, or of the labels if they have more."""
        rows = max(self._get_forward_indexes().values(), key=lambda rows: rows.token_count)
        positions = select_sample_positions(rows.token_count, len(rows))
        excerpts, words = rows.read_excerpts(positions, EXCERPT_TOKENS), list(self.word_ids)
        return detect_corpus_languages([[words[i] for i in ids.tolist()] for ids in excerpts])

    def assign_word_languages(self) -> dict[str, tuple[str, ...]]:
        """Return the languages of the words that occur in a mixed index's passages."""
        if len(self.settings.language) == 1 or not self.passages.token_count:
            return {}
        shards = self.passages.iter_provisional_shards()
        return assign_word_languages(list(self.word_ids), shards, self.settings.language)

    def remap_word_ids(self, final_ids: Array) -> None:
        """Replace each provisional word id `i` by `final_ids[i]`."""
        for forward_index in self._get_forward_indexes().values():
            forward_index.remap_word_ids(final_ids)
        label_ids, doc_ids = self._labels.caption_labels
        if self._label_forward_index and len(label_ids):
            passage_ids = self._passage_layout.documents[:].searchsorted(doc_ids)
            self.embedded_passages = CaptionedPassages(
                self.passages, self._label_forward_index, label_ids, passage_ids
            )

    def read_passage_texts(self, passage_ids: Array) -> list[str]:
        """Return an encoder's or a teacher's input for each of the ascending `passage_ids`.

        A passage seldom names its document's subject, so each one follows the caption.
        """
        span, text = slice(passage_ids[0], passage_ids[-1] + 1), self._stored_fields.text
        starts = self._passage_layout.starts[span][passage_ids - span.start]
        sizes = self._passage_layout.sizes[span][passage_ids - span.start]
        byte_ranges = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
        texts = [str(text[start:end].data, "utf-8", "replace") for start, end in byte_ranges]
        if self.embedded_passages is self.passages:
            return texts
        doc_ids = self._passage_layout.documents[span][passage_ids - span.start]
        return [
            text if text.startswith(caption) else f"{caption}\n{text}".rstrip()
            for caption, text in zip(self._labels.read_captions(doc_ids), texts, strict=True)
        ]

    def finish(self, jobs: JobRunner, model: SegmentModel, directory: Path) -> SegmentManifest:
        """Write all datasets of the segment through `jobs`. `directory` contains the index."""
        jobs.write(self._id_and_column_datasets)
        self._id_and_column_datasets = {}  # A reference would keep their spill files open.
        jobs.write(jobs.submit(self._build_text_datasets, directory))
        vectors = self._encode_vectors(self._index_passages(jobs, model))
        model.handle_vectors_encoded()
        return self.build_manifest(vectors.write(jobs.write_with_backpressure))

    def _build_text_datasets(self, directory: Path) -> Datasets:
        """Return the stored fields, the passage layout, sections, labels and forward indexes."""
        stored_fields = self._stored_fields
        is_unsplit = all(split == "none" for split, _ in stored_fields.document_types)
        datasets: dict[str, ArraySource] = {
            **stored_fields.build_datasets(self.resources.threads, directory),
            **self._passage_layout.build_datasets(is_unsplit),
            **(self._sections.finish() if self._sections else {}),
            **(self._labels.build_datasets() if self._label_forward_index else {}),
        }
        for name, forward_index in self._get_forward_indexes().items():
            datasets |= forward_index.build_datasets(name)
        if not self._needs_texts:
            del stored_fields.text  # This frees the uncompressed text.
        return datasets

    def _index_passages(self, jobs: JobRunner, model: SegmentModel) -> WordVectorSource:
        """Write the postings. Their spill files stay open as long as the result is referenced."""
        jobs.write(postings := jobs.submit(self._build_posting_datasets, model))
        load_postings = partial(self._load_postings, postings)
        embedding = model.get_embedding(lambda: map(load_postings, self._get_forward_indexes()))
        return WordVectorSource(embedding, model.get_word_table(), partial(load_postings, PASSAGES))

    def _build_posting_datasets(self, model: SegmentModel) -> Datasets:
        table = model.get_word_table()
        datasets: dict[str, ArraySource] = {}
        for name, rows in self._get_forward_indexes().items():
            datasets |= build_posting_datasets(name, rows, table, self.spill_store, self.resources)
        return datasets

    def _load_postings(self, datasets: Future[Datasets], name: str) -> Postings:
        return Postings.load(datasets.result(), name, self._get_forward_indexes()[name].token_count)

    def _encode_vectors(self, word_vector_source: WordVectorSource) -> VectorWriter:
        source: WordVectorSource | SpillArray = word_vector_source
        if self._dense_vectors:
            doc_ids, get_id = self._passage_layout.documents[:], self._stored_fields.ids.get_id
            source = self._dense_vectors.finish(
                doc_ids, self.read_passage_texts, get_id, self.resources.report
            )
        return VectorWriter(
            self.embedded_passages, source, self.spill_store, self.resources, self.settings.seed
        )

    def build_manifest(self, calibration: Calibration | None = None) -> SegmentManifest:
        return SegmentManifest(
            document_count=self.document_count,
            passage_count=len(self.passages),
            blank_passage_count=self._passage_layout.blank_count,
            token_count=self.passages.token_count,
            text_bytes=self.text_bytes,
            label_count=len(self._label_forward_index or ()),
            fields=self.field_names,
            label_fields=list(self._labels.fields),
            document_types=list(self._stored_fields.document_types),
            is_dense=self._dense_vectors is not None,
            embeds_captions=self.embedded_passages is not self.passages,
            calibration=calibration,
        )


def _drop_passages(batch: PassageBatch) -> PassageBatch:
    """Return a batch with the same words and no passages."""
    words, counts, tokens, offsets, doc_ids, spans, extra_tokens, extra_offsets = batch
    empty_rows = tokens[:0], offsets[:1], doc_ids[:0], spans[:0]
    return PassageBatch(words, counts, *empty_rows, extra_tokens[:0], extra_offsets[:1])
