"""Embedding and comparison of arbitrary texts, which need not be in the index."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from simindex.analysis.tokenizer import tokenize
from simindex.ann.neighbors import normalize_rows
from simindex.embeddings.bag_of_words import build_bags, compute_log_tf
from simindex.embeddings.embedders import Embedder, validate_and_normalize
from simindex.embeddings.float16 import as_float32
from simindex.embeddings.model import Model
from simindex.embeddings.text_vectors import TextEmbedding
from simindex.errors import InputError
from simindex.results import Flow
from simindex.runtime.arrays import Array, compute_offsets, make_balanced_slices
from simindex.search.query.parsed_query import ParsedQuery, analyze_query
from simindex.search.statistics import CollectionStatistics, QueryWord

# Bounds the tokens that are held as Python objects. Each block builds its own table of word rows.
_BLOCK_CHARACTERS = 1 << 19
_NGRAM_LENGTHS = 2, 3, 4

_SparseVector = dict[str, float]


class TextModel:
    """The index's vector space for texts.

    `dense_dim` is nonzero if the passage vectors come from an encoder or from the user, and zero if
    they are weighted sums of word vectors.
    """

    def __init__(
        self,
        model: Model,
        statistics: CollectionStatistics,
        embedder: Embedder | None,
        dense_dim: int,
    ) -> None:
        self.model = model
        self.statistics = statistics
        self.embedder = embedder
        self.dense_dim = dense_dim
        self.is_distilled = model.manifest.source == "taught"
        self.embedding = TextEmbedding.create(
            model.space.rows, statistics.vocabulary.table, model.weights
        )

    def embed_query(self, query: ParsedQuery) -> Array | None:
        """Return a query's unit vector, or None if the passage vectors are the user's own."""
        if self.embedder:
            vectors = self.embedder.embed_queries([query.original_text])
            return np.asarray(validate_and_normalize(vectors, self.dense_dim)[0])
        if self.dense_dim:
            return None
        words = [word for word in query.words if word.fallback_id >= 0]
        word_ids = np.array([word.fallback_id for word in words], np.int32)
        weights = compute_log_tf(np.array([word.term_frequency for word in words], np.float32))
        vector = weights.dot(self.embedding.compute_word_rows(word_ids))
        return np.asarray(vector / (math.sqrt(vector.dot(vector)) or 1))

    def embed(self, texts: Sequence[str], queries: bool = False) -> Array:
        """Return one row per text. `queries` selects an encoder's query mode."""
        if embedder := self.embedder:
            return embedder.embed_queries(texts) if queries else embedder.embed_documents(texts)
        if self.dense_dim:
            raise InputError(
                "this index holds your own vectors; to embed texts, give it an encoder"
            )
        vectors = np.empty((len(texts), len(self.embedding.center)), np.float32)
        character_offsets = compute_offsets([len(text) + 1 for text in texts])
        for block in make_balanced_slices(character_offsets, _BLOCK_CHARACTERS):
            rows = list(map(self._find_word_ids, texts[block]))
            tokens = np.array([word_id for row in rows for word_id in row], np.int32)
            bags = build_bags(tokens, compute_offsets(list(map(len, rows))))
            vectors[block] = self.embedding.embed_bags(bags)[0]
        return vectors

    def compute_similarity(self, a: str, b: str) -> float:
        """Average the cosines over stems and over character n-grams.

        With an encoder or a teacher, the result is averaged with the cosine of the embeddings.
        """
        (stems_a, ngrams_a), (stems_b, ngrams_b) = map(self._extract_features, (a, b))
        similarity = (_compute_cosine(stems_a, stems_b) + _compute_cosine(ngrams_a, ngrams_b)) / 2
        if (self.embedder or (self.is_distilled and not self.dense_dim)) and stems_a and stems_b:
            vector_a, vector_b = self.embed([a, b])
            similarity = (similarity + max(0, float(vector_a @ vector_b))) / 2
        return min(1.0, similarity)

    def compute_average_similarity(self, a: str, b: str) -> float:
        """Return the cosine of the unweighted means of the texts' word vectors."""
        vectors, sums = self.model.space.rows, []
        for text in a, b:
            word_ids = map(self.statistics.vocabulary.find_word_id, tokenize(text))
            rows = [word_id for word_id in word_ids if 0 <= word_id < len(vectors)]
            sums.append(as_float32(vectors[rows]).sum(axis=0))
        vector_a, vector_b = normalize_rows(np.array(sums))[0]
        return float(np.clip(vector_a @ vector_b, -1, 1))

    def compute_wmd(self, a: str, b: str, idf: bool, stop_words: bool) -> tuple[float, list[Flow]]:
        """Return the Word Mover's Distance and its flows."""
        from simindex.search.wmd import compute_flows

        def compute_mass(word: QueryWord) -> float:
            weight = self.statistics.compute_term_idf(word.terms[0]) if idf else 1
            return word.term_frequency * weight

        queries = analyze_query(a, self.statistics), analyze_query(b, self.statistics)
        words_a, words_b = (query.words if stop_words else query.content_words for query in queries)
        masses = (np.array(list(map(compute_mass, words))) for words in (words_a, words_b))
        return compute_flows(self.embedding.vectors, words_a, words_b, *masses)

    def _find_word_ids(self, text: str) -> list[int]:
        words = map(self.statistics.get_word, tokenize(text))
        return [word.fallback_id for word in words if word.fallback_id >= 0]

    def _extract_features(self, text: str) -> tuple[_SparseVector, _SparseVector]:
        """Return the weights of the text's stems, and of its words' character n-grams."""
        stems, ngrams = defaultdict[str, float](float), defaultdict[str, float](float)
        for word in analyze_query(text, self.statistics).words:
            weight, padded = word.weights[0], f"<{word.text}>"
            for term in word.term_texts:
                stems[term] += weight
            word_ngrams = [
                padded[start : start + length]
                for length in _NGRAM_LENGTHS
                for start in range(len(padded) - length + 1)
            ]
            for ngram, count in Counter(word_ngrams).items():
                ngrams[ngram] += count * weight / len(word_ngrams) ** 0.5
        return stems, ngrams


def _compute_cosine(a: _SparseVector, b: _SparseVector) -> float:
    norm = math.hypot(*a.values()) * math.hypot(*b.values())
    return math.fsum(a[key] * b[key] for key in a.keys() & b.keys()) / norm if norm else 0.0
