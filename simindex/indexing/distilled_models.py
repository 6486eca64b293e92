"""The model sources whose word vectors are distilled from a sentence model, the teacher.

Both also train PPMI and SVD vectors on the corpus. Those predict the vectors of the words that the
teacher did not embed.
"""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from simindex.embeddings import teacher
from simindex.embeddings.embedders import Embedder
from simindex.embeddings.float16 import as_float32, downcast_if_large
from simindex.embeddings.model import COMMON, DISTILLED, PREDICTED, WordVectors
from simindex.embeddings.text_vectors import WordWeights, compute_distilled_idf
from simindex.embeddings.training_config import choose_training_config
from simindex.errors import InputError
from simindex.indexing.model_sources import (
    ModelData,
    TrainingCorpus,
    WordCounts,
    fit_word_weights,
    submit_topic_fitting,
    train_on_corpus,
)
from simindex.runtime.arrays import Array
from simindex.settings import Settings
from simindex.storage.checksums import Datasets

# A distilled model counts as fitted on at least this much text, so that smaller changes do not
# trigger retraining.
_MIN_FITTED_BYTES = 1 << 18


@dataclass(frozen=True, kw_only=True)
class DistilledModel:
    """Word vectors that are fitted to the teacher's embeddings of sampled words and passages."""

    teacher: Embedder

    def select_words(self, word_counts: WordCounts, settings: Settings) -> list[str]:
        common_words = self._list_common_words(word_counts.word_list_counts)
        words = _select_words(word_counts, settings, teacher.MAX_CORPUS_WORDS, common_words)
        if not words:
            raise InputError("teacher has no vocabulary, so build needs documents or word_lists")
        return words

    def build_model(self, corpus: TrainingCorpus) -> ModelData:
        topics = submit_topic_fitting(corpus)
        trained, matrices = train_on_corpus(corpus)
        features = _collect_features(corpus, trained)
        common_words = set(self._list_common_words(corpus.word_list_counts))
        is_common = np.array([word in common_words for word in corpus.selected_words])
        is_embedded = is_common | (np.arange(len(is_common)) < teacher.MAX_CORPUS_WORDS)
        dim = corpus.settings.dim or max(teacher.MIN_DIM, trained.vectors.shape[1])
        corpus.resources.check_memory(len(corpus.words), len(corpus.passages), len(is_common) * dim)
        rows, norms = teacher.distill_word_vectors(
            self.teacher, features, is_embedded, _sample_texts(corpus), dim, corpus.resources.report
        )
        vectors = _replace_vectors(trained, rows, norms, np.where(is_common, COMMON, DISTILLED))
        return _assemble_model(corpus, vectors, [topics, *matrices])

    def _list_common_words(self, word_list_counts: Mapping[str, int]) -> list[str]:
        """Return the words that get a vector even if the corpus lacks them."""
        listed_words = sorted(word_list_counts, key=word_list_counts.__getitem__, reverse=True)
        teacher_words = teacher.extract_common_words(self.teacher.get_vocabulary())
        return [*teacher_words, *listed_words[: teacher.MAX_COMMON_WORDS]]


@dataclass(frozen=True, kw_only=True)
class ExtendedDistilledModel:
    """Retraining without the teacher: distilled vectors stay, and new words' are predicted."""

    old_words: list[str]
    old: WordVectors

    def select_words(self, word_counts: WordCounts, settings: Settings) -> list[str]:
        old_provenance = np.asarray(self.old.provenance)
        retained_words = [
            word
            for word, provenance in zip(self.old_words, old_provenance, strict=True)
            if provenance == COMMON or (provenance == DISTILLED and word_counts.is_in_text(word))
        ]
        return _select_words(word_counts, settings, 0, retained_words)

    def build_model(self, corpus: TrainingCorpus) -> ModelData:
        topics = submit_topic_fitting(corpus)
        vectors, matrices = train_on_corpus(corpus)
        row_by_word = {word: row for row, word in enumerate(self.old_words)}
        old_rows = np.array([row_by_word.get(word, -1) for word in corpus.selected_words], np.int64)
        provenance = np.append(np.asarray(self.old.provenance), PREDICTED)[old_rows]
        is_known = provenance != PREDICTED
        # If every distilled word was deleted, the result is a plain trained model.
        if is_known.any():
            rows = as_float32(self.old.vectors[old_rows])
            features = _collect_features(corpus, vectors)
            rows[~is_known] = teacher.predict_missing_rows(features, rows, is_known)
            norms = np.where(is_known, self.old.norms[old_rows], 1)
            vectors = _replace_vectors(vectors, rows, norms, provenance)
        return _assemble_model(corpus, vectors, [topics, *matrices])


def _select_words(
    word_counts: WordCounts, settings: Settings, min_corpus_words: int, extra_words: list[str]
) -> list[str]:
    """Return the words that training selects, by descending count, and then `extra_words`.

    Unless `min_count` is set, the first part is extended to `min_corpus_words` words.
    """
    counts = word_counts.counts
    ranked_ids = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    limit = (
        choose_training_config(settings, counts[ranked_ids]).word_count if len(ranked_ids) else 0
    )
    if not settings.min_count:
        limit = max(limit, min_corpus_words)
    corpus_words = map(list(word_counts.word_ids).__getitem__, ranked_ids[:limit].tolist())
    return list(dict.fromkeys([*corpus_words, *extra_words]))[: settings.max_words]


def _sample_texts(corpus: TrainingCorpus) -> list[str]:
    """Return the texts that the teacher embeds: chunks of a random sample of passages."""
    if corpus.settings.words_only:
        return []
    lengths = np.diff(corpus.passages.offsets)
    passage_ids, max_tokens = teacher.sample_passages(lengths, corpus.settings.seed)
    texts = corpus.read_passage_texts(passage_ids) if len(passage_ids) else []
    return [chunk for text in texts for chunk in teacher.split_passage(text, max_tokens)]


def _collect_features(corpus: TrainingCorpus, trained: WordVectors) -> teacher.WordFeatures:
    word_count = len(corpus.selected_words)
    padding = (0, word_count - len(trained.vectors)), (0, 0)
    return teacher.WordFeatures(
        corpus.selected_words,
        corpus.counts[:word_count],
        np.pad(as_float32(trained.vectors), padding),
        _compute_idf_weights(corpus),
        corpus.get_vocabulary().table.get_primary_terms(slice(word_count)),
    )


def _compute_idf_weights(corpus: TrainingCorpus) -> Array:
    return compute_distilled_idf(
        corpus.get_vocabulary().table,
        corpus.get_document_frequencies(),
        corpus.nonblank_passage_count,
        len(corpus.selected_words),
    )


def _replace_vectors(
    trained: WordVectors, rows: Array, norms: Array, provenance: Array
) -> WordVectors:
    """Return distilled vectors that keep the training configuration of `trained`."""
    return replace(
        trained,
        source="taught",
        vectors=downcast_if_large(rows),
        norms=norms.astype(np.float32),
        singular_values=None,
        provenance=provenance.astype(np.uint8),
    )


def _assemble_model(
    corpus: TrainingCorpus, vectors: WordVectors, pending_datasets: list[Future[Datasets]]
) -> ModelData:
    if vectors.provenance is None:
        weights = fit_word_weights(corpus, vectors)
    else:
        weights = WordWeights.from_distilled(
            vectors.norms * _compute_idf_weights(corpus),
            np.asarray(vectors.provenance == PREDICTED),
            vectors.vectors.shape[1],
            corpus.nonblank_passage_count,
        )
    return ModelData(
        vectors=vectors,
        weights=weights,
        pending_datasets=pending_datasets,
        fitted_counts=corpus.counts,
        fitted_bytes=max(corpus.text_bytes, _MIN_FITTED_BYTES),
    )
