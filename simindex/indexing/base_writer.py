"""Writes a base image (vocabulary, model, one segment) for a build, a full merge or a migration."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from simindex.analysis import tokenizer
from simindex.analysis.stemmers import STEMMER_VERSION
from simindex.codecs.field_names import find_retired_hashes
from simindex.codecs.ids import IdGenerator
from simindex.codecs.vocabulary import BaseVocabulary, build_vocabulary_arrays
from simindex.embeddings.cooccurrence import create_bigram_counter
from simindex.embeddings.embedders import Embedder
from simindex.embeddings.text_vectors import TextEmbedding
from simindex.embeddings.word_space import WordIndex, build_word_index
from simindex.embeddings.word_table import WordTable, estimate_document_frequencies
from simindex.indexing.background import JobRunner, open_job_runner
from simindex.indexing.model_sources import (
    ModelData,
    ModelSource,
    ReusedModel,
    TrainingCorpus,
    WordCounts,
)
from simindex.indexing.segment_writer import PostingsLoader, SegmentWriter
from simindex.runtime.allocator import frugal_allocation, release_memory
from simindex.runtime.arrays import Array, StringArray
from simindex.runtime.parallel import limit_blas_threads
from simindex.runtime.properties import lazy_property
from simindex.runtime.resources import Resources
from simindex.settings import Settings
from simindex.sources.records import Record
from simindex.spelling.corpus_tables import build_spelling_arrays
from simindex.spelling.rules import SpellingRules
from simindex.storage.checksums import Datasets
from simindex.storage.hdf5 import ImageWriter
from simindex.storage.manifest import (
    CommitManifest,
    Manifest,
    ModelManifest,
    SegmentManifest,
    StoredOptions,
)
from simindex.storage.sparse import ShardedCsrSum, SpilledCsr
from simindex.storage.spill import SpillStore

# The minimum count of a stored bigram rises by one per this many tokens, which bounds the table.
_TOKENS_PER_BIGRAM_THRESHOLD = 40_000_000
# The word index is built while encoding the passage vectors leaves threads idle: during k-means
# below this passage count, and otherwise at the end, while their codes are packed.
_LATE_WORD_INDEX_PASSAGES = 500_000


class CorpusCounts(NamedTuple):
    """The statistics of a corpus whose text is unavailable, as in a `words_only` index."""

    words: list[str]
    word_counts: Array
    bigram_counts: csr_array
    passage_count: int


@dataclass(kw_only=True)
class BaseContents:
    """The input of `write_base`."""

    settings: Settings
    records: Iterable[Record] = ()
    model_source: ModelSource
    rules: SpellingRules
    word_list_counts: Mapping[str, int]
    embedder: Embedder | None = None
    dense_dim: int = 0
    id_generator: IdGenerator = field(default_factory=IdGenerator)
    field_hashes: Iterable[int] = ()  # of every field name that the index has had
    read_options: StoredOptions | None = None
    corpus_counts: CorpusCounts | None = None  # replaces `records`
    get_progress: Callable[[], float | None] = lambda: None  # the fraction of `records` consumed
    validate: Callable[[SegmentWriter], None] = lambda _: None  # runs after the last record


def decode_word_list_counts(words: StringArray, counts: Array) -> dict[str, int]:
    """Convert stored counts by word id to `BaseContents.word_list_counts`."""
    word_ids = np.flatnonzero(counts).tolist()
    return {words.get_string(word_id): int(counts[word_id]) for word_id in word_ids}


def write_base(
    output: AbstractContextManager[ImageWriter],
    directory: Path,
    contents: BaseContents,
    resources: Resources,
) -> None:
    """Write an image to `output`, which is entered only after all records are read and valid.

    `directory` holds the spill files, and source paths are stored relative to it.
    """
    allocation = frugal_allocation() if resources.is_memory_constrained else nullcontext()
    with SpillStore(directory) as spill_store, limit_blas_threads(), allocation:
        settings, embedder = contents.settings, contents.embedder
        writer = SegmentWriter(
            spill_store, resources, settings, contents.id_generator, embedder, contents.dense_dim
        )
        if counts := contents.corpus_counts:
            writer.add_word_counts(counts.words, counts.word_counts)
        writer.add_records(contents.records, contents.get_progress)
        contents.validate(writer)
        # A reused model was fitted on the terms of the stored languages.
        if settings.auto_language and not isinstance(contents.model_source, ReusedModel):
            settings = writer.settings = replace(settings, language=writer.detect_languages())
        with output as image:
            with open_job_runner(image.write_datasets, resources, len(writer.word_ids)) as jobs:
                resources.report("Indexing words", None)
                model_writer = _ModelWriter(jobs, writer, contents)
                if settings.words_only:
                    model_writer.train_model(load_postings=None)
                    segment = _build_words_only_manifest(writer, counts)
                else:
                    segment = writer.finish(jobs, model_writer, directory)
                model = model_writer.finish()
            commit = CommitManifest(
                segment=segment,
                numbering=(contents.id_generator.next_plain, contents.id_generator.next_prefixed),
                protected=sorted(contents.rules.protected),
                replacements=contents.rules.replacements,
                retired_fields=find_retired_hashes(contents.field_hashes, segment.fields),
                changed_bytes=model_writer.model.changed_bytes,
                # An encoder that was only passed to `open`, for user vectors, is not recorded.
                embedder=embedder.identity if embedder and settings.encoder else None,
                dense_dim=writer.dense_dim,
                read_options=contents.read_options,
            )
            image.finish(Manifest(settings, tokenizer.VERSION, STEMMER_VERSION, model, commit))


def _build_words_only_manifest(
    writer: SegmentWriter, counts: CorpusCounts | None
) -> SegmentManifest:
    manifest = writer.build_manifest()
    if counts is None:
        return manifest
    token_count = int(counts.word_counts.sum())
    return replace(manifest, passage_count=counts.passage_count, token_count=token_count)


class _ModelWriter:
    """Writes the vocabulary, the spelling tables and the model, and is the `SegmentModel`.

    Each job is submitted as early as possible, and the calling thread runs the critical path. A
    job's spill files are closed once its datasets are written, unless its future is retained.
    """

    model: ModelData  # set by `train_model`

    def __init__(self, jobs: JobRunner, writer: SegmentWriter, contents: BaseContents) -> None:
        self._jobs, self._writer, self._contents = jobs, writer, contents
        self._word_index: Future[WordIndex] | None = None
        self._selected_words = contents.model_source.select_words(
            WordCounts(writer.word_ids, writer.word_counts, contents.word_list_counts),
            writer.settings,
        )
        word_languages = writer.assign_word_languages()
        self._words, self._counts, self._word_list_counts, final_ids = _assign_word_ids(
            writer, self._selected_words, contents.word_list_counts
        )
        self._bigram_counts: Future[SpilledCsr] = jobs.submit(
            _count_bigrams, writer, contents.corpus_counts, final_ids
        )
        self._vocabulary_arrays = jobs.submit(
            build_vocabulary_arrays,
            self._words,
            self._counts,
            self._word_list_counts,
            writer.settings.language,
            word_languages,
        )
        jobs.write(self._vocabulary_arrays)

    @lazy_property
    def _vocabulary(self) -> BaseVocabulary:
        return BaseVocabulary(self._vocabulary_arrays.result(), self._writer.settings.language)

    def get_word_table(self) -> WordTable:
        return self._vocabulary.table

    def get_embedding(self, load_postings: PostingsLoader) -> TextEmbedding:
        self.train_model(load_postings)
        table, vectors = self.get_word_table(), self.model.vectors.vectors
        embedding = TextEmbedding.create(vectors, table, self.model.weights)
        if len(self._writer.passages) < _LATE_WORD_INDEX_PASSAGES:
            self._submit_word_index()
        return embedding

    def handle_vectors_encoded(self) -> None:
        release_memory()
        self._submit_word_index()
        self._writer.resources.report("Writing", None)

    def train_model(self, load_postings: PostingsLoader | None) -> None:
        """Write the spelling tables and all of the model but its word index. Call this once."""
        jobs, writer, contents = self._jobs, self._writer, self._contents
        words, bigram_counts = self._words, self._bigram_counts
        del self._words, self._bigram_counts  # Release them before the passages are encoded.
        jobs.write(jobs.submit(self._build_spelling_datasets, words, bigram_counts))
        corpus = TrainingCorpus(
            settings=writer.settings,
            resources=writer.resources,
            spill_store=writer.spill_store,
            submit=jobs.submit,
            selected_words=self._selected_words,
            words=words,
            counts=self._counts,
            word_list_counts=contents.word_list_counts,
            passages=writer.embedded_passages,
            nonblank_passage_count=writer.nonblank_passage_count,
            text_bytes=writer.text_bytes,
            read_passage_texts=writer.read_passage_texts,
            bigram_counts=bigram_counts,
            get_vocabulary=lambda: self._vocabulary,
            get_document_frequencies=cache(partial(self._count_term_passages, load_postings)),
        )
        model = contents.model_source.build_model(corpus)
        release_memory()
        for datasets in model.pending_datasets:
            jobs.write(datasets)
        jobs.write(model.vectors.to_arrays(model.fitted_counts))
        jobs.write(model.weights.to_arrays())
        self.model = replace(model, pending_datasets=[])

    def _build_spelling_datasets(
        self, words: list[str], bigram_counts: Future[SpilledCsr]
    ) -> Datasets:
        bigrams, threads = bigram_counts.result()[:], self._writer.resources.threads
        return build_spelling_arrays(words, self._counts, self._word_list_counts, bigrams, threads)

    def _count_term_passages(self, load_postings: PostingsLoader | None) -> Array:
        """Return each term's document frequency: exact with postings, and otherwise estimated."""
        table, term_count = self.get_word_table(), len(self._vocabulary.terms)
        if load_postings is None:
            passage_count = self._writer.nonblank_passage_count
            return estimate_document_frequencies(self._counts, table, term_count, passage_count)
        frequencies = np.zeros(term_count, np.int32)
        for postings in load_postings():
            postings.add_document_frequencies(frequencies)
        return frequencies

    def _submit_word_index(self) -> Future[WordIndex]:
        """Start building the word index, unless that has been done."""
        model, seed, threads = (
            self.model,
            self._writer.settings.seed,
            self._writer.resources.threads,
        )
        self._word_index = self._word_index or self._jobs.submit(
            lambda: model.word_index or build_word_index(model.vectors.vectors, seed, threads)
        )
        return self._word_index

    def finish(self) -> ModelManifest:
        """Write the word index, and return the model's manifest."""
        word_index = self._submit_word_index()
        if self._writer.settings.words_only:
            self._writer.resources.report("Writing", None)
        datasets, calibration = word_index.result()
        self._jobs.write(datasets)
        vectors = self.model.vectors
        word_count, dim = vectors.vectors.shape
        return ModelManifest(
            source=vectors.source,
            word_count=word_count,
            dim=dim,
            training_config=vectors.training_config,
            text_bytes=self.model.fitted_bytes,
            calibration=calibration,
        )


def _assign_word_ids(
    writer: SegmentWriter, selected_words: list[str], word_list_counts: Mapping[str, int]
) -> tuple[list[str], Array, Array, Array]:
    """Number `selected_words` first, and the other words by descending count.

    Return the words, their counts and their word list counts, all by final id, and the final id
    of each provisional id.
    """
    selected_ids = writer.add_word_counts(selected_words, 0)
    word_list_ids = writer.add_word_counts(word_list_counts, 0)
    counts, list_counts = writer.word_counts, np.zeros(len(writer.word_ids), np.int64)
    list_counts[word_list_ids] = list(word_list_counts.values())
    other_ids = np.delete(np.arange(len(counts)), selected_ids)
    order = np.concatenate([selected_ids, other_ids[np.argsort(-counts[other_ids], kind="stable")]])
    words = list(map(list(writer.word_ids).__getitem__, order.tolist()))
    final_ids = np.zeros(len(order), np.int32)
    final_ids[order] = np.arange(len(order))
    writer.remap_word_ids(final_ids)
    writer.word_ids.clear()
    return words, counts[order], list_counts[order], final_ids


def _count_bigrams(
    writer: SegmentWriter, corpus_counts: CorpusCounts | None, final_ids: Array
) -> SpilledCsr:
    """Return the matrix whose entry (i, j) counts word j directly after word i."""
    resources, word_count = writer.resources, len(final_ids)
    shape = word_count, word_count
    if corpus_counts:
        stored = corpus_counts.bigram_counts.tocoo()
        matrix = csr_array((stored.data, (final_ids[stored.row], final_ids[stored.col])), shape)
        return SpilledCsr(writer.spill_store, np.int32, word_count, [matrix])
    shard_size = resources.get_shard_size(item_bytes=30, max_size=3_000_000)
    shards = writer.passages.iter_shards(shard_size)
    shard_counts = resources.map(create_bigram_counter(word_count), shards)
    total = ShardedCsrSum(writer.spill_store, np.int32, shape, shard_counts)
    bigram_counts = SpilledCsr(writer.spill_store, np.int32, word_count)
    max_pruned_count = writer.passages.token_count // _TOKENS_PER_BIGRAM_THRESHOLD
    for block in total.iter_blocks(resources.threads):
        if max_pruned_count:
            block.data[block.data <= max_pruned_count] = 0
            block.eliminate_zeros()
        bigram_counts.append(block)
    return bigram_counts
