"""The sources of a new file's model: its own text, imported vectors or an existing model.

A source is immutable and writes nothing. The base writer calls it twice, and stores the result:

1. `select_words` returns the words whose vectors the source supplies. They get the lowest word ids.
2. `build_model` receives the corpus with its final word ids, and returns a `ModelData`.

The sources that use a teacher are in `distilled_models`.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Protocol

import numpy as np

from simindex.codecs.forward_index import ShardSource
from simindex.codecs.vocabulary import BaseVocabulary
from simindex.embeddings.cooccurrence import create_cooccurrence_counter
from simindex.embeddings.matrices import Matrices, pack_in_memory_counts, pack_matrices
from simindex.embeddings.model import WordVectors, is_corpus_derived
from simindex.embeddings.text_vectors import WordWeights
from simindex.embeddings.topics import Topics
from simindex.embeddings.training import (
    compute_adjacent_ppmi,
    compute_row_totals,
    train_word_vectors,
)
from simindex.embeddings.training_config import choose_training_config
from simindex.embeddings.word_space import WordIndex
from simindex.errors import InputError
from simindex.runtime.allocator import release_memory
from simindex.runtime.arrays import Array, StringTable
from simindex.runtime.resources import Resources
from simindex.settings import Settings
from simindex.storage.checksums import Datasets
from simindex.storage.sparse import ShardedCsrSum, SpilledCsr
from simindex.storage.spill import SpillStore

# Without word vectors, a text vector is a sum of hash vectors of this dimension.
_UNTRAINED_DIM = 64
# Larger shards leave fewer partial matrices to sum, but are too few to keep all threads busy.
_MAX_SHARD_TOKENS = 5_000_000
# The size of the LSA sample, which bounds the cost of fitting the topics.
_MAX_TOPIC_PASSAGES, _MAX_TOPIC_TOKENS = 100_000, 2_000_000


class WordCounts(NamedTuple):
    """The distinct words of the corpus, before they get their final ids."""

    word_ids: Mapping[str, int]  # provisional ids, in id order
    counts: Array  # occurrences, by provisional id
    word_list_counts: Mapping[str, int]

    def is_in_text(self, word: str) -> bool:
        return word in self.word_ids and bool(self.counts[self.word_ids[word]])


@dataclass(frozen=True, kw_only=True)
class TrainingCorpus:
    """The corpus with its final word ids, and the resources for training on it."""

    settings: Settings
    resources: Resources
    spill_store: SpillStore
    # Runs `job(*arguments)` in the background. A job may wait for one that was submitted earlier.
    submit: Callable[..., Future[Datasets]]
    selected_words: list[str]  # the result of `select_words`; a prefix of `words`
    words: list[str]
    counts: Array
    word_list_counts: Mapping[str, int]
    passages: ShardSource
    nonblank_passage_count: int
    text_bytes: int
    read_passage_texts: Callable[[Array], list[str]]
    bigram_counts: Future[SpilledCsr]  # entry (i, j) counts word j directly after word i
    # These two block until the vocabulary and the postings are built.
    get_vocabulary: Callable[[], BaseVocabulary]
    get_document_frequencies: Callable[[], Array]  # by term id


@dataclass(frozen=True, kw_only=True)
class ModelData:
    """All that a file stores of its model."""

    vectors: WordVectors
    weights: WordWeights
    # The topics, and newly counted matrices: results of background jobs, which may still run.
    pending_datasets: list[Future[Datasets]]
    fitted_counts: Array  # each word's count when the model was fitted
    fitted_bytes: int  # the size of the text that it was fitted on
    changed_bytes: int = 0  # the text that was added or deleted since
    word_index: WordIndex | None = None  # None if it must be built from `vectors`


class ModelSource(Protocol):
    def select_words(self, word_counts: WordCounts, settings: Settings) -> list[str]:
        """Return the distinct words that must come first in the vocabulary, in that order."""

    def build_model(self, corpus: TrainingCorpus) -> ModelData: ...


@dataclass(frozen=True)
class TrainedModel:
    """Word vectors, weights and topics that are all trained on the corpus."""

    required: bool = True  # whether it is an error if no word reaches `min_count`

    def select_words(self, word_counts: WordCounts, settings: Settings) -> list[str]:
        return []

    def build_model(self, corpus: TrainingCorpus) -> ModelData:
        if self.required and corpus.passages.token_count and not _is_trainable(corpus):
            raise InputError(
                f"min_count is {corpus.settings.min_count}, "
                f"but no word occurs more than {corpus.counts[0]} times"
            )
        topics = submit_topic_fitting(corpus)
        vectors, matrices = train_on_corpus(corpus)
        return ModelData(
            vectors=vectors,
            weights=fit_word_weights(corpus, vectors),
            pending_datasets=[topics, *matrices],
            fitted_counts=corpus.counts,
            fitted_bytes=corpus.text_bytes,
        )


@dataclass(frozen=True, kw_only=True)
class ImportedModel:
    """Existing word vectors, with weights and topics that are fitted on the corpus."""

    words: list[str]
    vectors: WordVectors
    index: WordIndex | None = None

    def select_words(self, word_counts: WordCounts, settings: Settings) -> list[str]:
        return self.words

    def build_model(self, corpus: TrainingCorpus) -> ModelData:
        topics = submit_topic_fitting(corpus)
        return ModelData(
            vectors=self.vectors,
            weights=fit_word_weights(corpus, self.vectors),
            pending_datasets=[topics],
            fitted_counts=corpus.counts,
            fitted_bytes=corpus.text_bytes,
            word_index=self.index,
        )


@dataclass(frozen=True, kw_only=True)
class ReusedModel:
    """The model of an existing file, unchanged except for the new word and term ids."""

    words: list[str]
    vectors: WordVectors
    index: WordIndex | None
    old_weights: WordWeights
    old_topics: Topics
    old_terms: StringTable
    fitted_counts: Mapping[str, int]
    fitted_bytes: int
    changed_bytes: int
    erase: bool = False  # whether to drop corpus-derived words that no longer occur in the text

    def select_words(self, word_counts: WordCounts, settings: Settings) -> list[str]:
        if not self.erase:
            return self.words
        is_in_text = np.fromiter(map(word_counts.is_in_text, self.words), bool, len(self.words))
        is_erasable = is_corpus_derived(self.vectors.source, self.vectors.provenance)
        return list(compress(self.words, is_in_text | ~is_erasable))

    def build_model(self, corpus: TrainingCorpus) -> ModelData:
        def remap_topics() -> Datasets:
            if corpus.settings.words_only:
                return {}
            new_terms = corpus.get_vocabulary().terms
            return self.old_topics.remap_terms(self.old_terms, new_terms).to_arrays()

        topics = corpus.submit(remap_topics)
        vectors, weights, word_index = self.vectors, self.old_weights, self.index
        if len(corpus.selected_words) < len(self.words):
            selected = set(corpus.selected_words)
            rows = np.flatnonzero([word in selected for word in self.words])
            vectors = _select_rows(vectors, rows, corpus)
            weights, word_index = weights._replace(weights=weights.weights[rows]), None
        fitted_counts = [self.fitted_counts.get(word, 0) for word in corpus.words]
        return ModelData(
            vectors=vectors,
            weights=weights,
            pending_datasets=[topics],
            fitted_counts=np.array(fitted_counts, np.int64),
            fitted_bytes=self.fitted_bytes if corpus.selected_words else 0,
            changed_bytes=self.changed_bytes,
            word_index=word_index,
        )


def train_on_corpus(corpus: TrainingCorpus) -> tuple[WordVectors, list[Future[Datasets]]]:
    """Count co-occurrences and train word vectors. Also return the job that packs the matrices.

    The matrices have at least one row for each of `corpus.selected_words`. If no word reaches
    `min_count`, there are no vectors and no job.
    """
    settings, resources, spill_store = corpus.settings, corpus.resources, corpus.spill_store
    if not _is_trainable(corpus):
        no_vectors = np.zeros((0, settings.dim or _UNTRAINED_DIM), np.float32)
        return WordVectors("none", no_vectors, np.zeros(0, np.float32)), []
    config = choose_training_config(settings, corpus.counts)
    word_count = config.word_count
    resources.check_memory(len(corpus.words), len(corpus.passages), word_count * config.dim)
    # A token takes 4 bytes in each of three arrays, and 8 bytes for each of its contexts.
    shard_size = resources.get_shard_size(
        item_bytes=12 + 16 * config.window, max_size=_MAX_SHARD_TOKENS
    )
    shard_counts = resources.map(
        create_cooccurrence_counter(config, corpus.counts, settings.seed),
        corpus.passages.iter_shards(shard_size, "Counting"),
    )
    shape = word_count, word_count
    counts = ShardedCsrSum(spill_store, np.int32, shape, shard_counts).compute_sum(
        resources.threads
    )
    totals = compute_row_totals(counts, resources.threads)
    matrices = corpus.submit(
        pack_matrices, counts, totals, config.smoothing, spill_store, 1, len(corpus.selected_words)
    )

    resources.report("Learning word vectors", None)
    release_memory()
    vectors = train_word_vectors(
        counts,
        totals,
        compute_adjacent_ppmi(corpus.bigram_counts.result()[:word_count], config),
        corpus.words[:word_count],
        corpus.counts[:word_count],
        config,
        settings,
        spill_store,
        resources.threads,
        resources.budget,
    )
    release_memory()
    return vectors, [matrices]


def submit_topic_fitting(corpus: TrainingCorpus) -> Future[Datasets]:
    """Fit LSA topics in the background. A `words_only` index has none."""

    def fit_topics() -> Datasets:
        if corpus.settings.words_only:
            return {}
        seed, vocabulary = corpus.settings.seed, corpus.get_vocabulary()
        tokens, offsets = corpus.passages.sample_rows(_MAX_TOPIC_PASSAGES, _MAX_TOPIC_TOKENS, seed)
        return Topics.fit(
            tokens, offsets, vocabulary.table, len(vocabulary.terms), seed, corpus.resources.threads
        ).to_arrays()

    return corpus.submit(fit_topics)


def fit_word_weights(corpus: TrainingCorpus, vectors: WordVectors) -> WordWeights:
    return WordWeights.fit(
        vectors.vectors,
        corpus.counts,
        corpus.get_vocabulary().table,
        corpus.get_document_frequencies(),
        corpus.nonblank_passage_count,
        is_trained=vectors.source == "trained",
    )


def _is_trainable(corpus: TrainingCorpus) -> bool:
    min_count = corpus.settings.min_count or 1
    return bool(corpus.passages.token_count and corpus.counts[0] >= min_count)


def _select_rows(vectors: WordVectors, rows: Array, corpus: TrainingCorpus) -> WordVectors:
    """Restrict word vectors and their matrices to `rows`."""
    selected = replace(vectors, vectors=vectors.vectors[rows], norms=vectors.norms[rows])
    if vectors.provenance is not None:
        selected.provenance = vectors.provenance[rows]
    if vectors.training_config:
        selected.matrices = pack_in_memory_counts(
            Matrices(vectors.matrices).load_upper_counts()[rows][:, rows],
            vectors.training_config["smoothing"],
            corpus.spill_store,
            corpus.resources.threads,
        )
    return selected
