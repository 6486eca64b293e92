"""Vectors and nearest neighbors of words and phrases as users type them."""

from collections.abc import Callable, Sequence

import numpy as np

from simindex.analysis.tokenizer import has_unspaced_letter, normalize, tokenize
from simindex.ann.neighbors import normalize_rows, select_top_k
from simindex.embeddings.float16 import as_float32
from simindex.embeddings.model import Model
from simindex.embeddings.word_space import NeighborList
from simindex.errors import InputError, NotFoundError
from simindex.results import Neighbor
from simindex.runtime.arrays import Array
from simindex.settings import validate_text

# At this count, a phrase's vector weights its contexts and the mean of its words equally.
_HALF_CONFIDENCE_COUNT = 3


class WordSimilarity:
    """Queries on the word vectors of a model.

    Args:
        model: The index's model.
        infer_from_contexts: Returns the vector of a word that has no known subwords, or None.
        get_phrase_contexts: Returns a phrase's count and the vector of its contexts, or None.
        suggest_spelling: Returns the nearest known word, for error messages.
        find_neighbor_words: `WordResolver.find_neighbors`, for scripts without spaces.
    """

    def __init__(
        self,
        model: Model,
        infer_from_contexts: Callable[[str], Array | None],
        get_phrase_contexts: Callable[[str], tuple[int, Array] | None],
        suggest_spelling: Callable[[str], str | None],
        find_neighbor_words: Callable[[Callable[[int], list[Neighbor]], int, str], list[Neighbor]],
    ) -> None:
        self._model = model
        self._space = model.space
        self._vectors = model.space.rows
        self._words = model.words
        self._infer_from_contexts = infer_from_contexts
        self._get_phrase_contexts = get_phrase_contexts
        self._suggest_spelling = suggest_spelling
        self._find_neighbor_words = find_neighbor_words

    def find_row(self, word: str) -> int:
        """Return the row of an unnormalized word, or -1 if it has no vector."""
        row = self._words.find(normalize(validate_text("a word", word)))
        if row < 0 and len(tokens := tokenize(word)) == 1:
            row = self._words.find(tokens[0])
        return row if row < len(self._vectors) else -1

    def get_vector(self, word: str) -> Array:
        """Return a unit vector: stored, inferred, or for a phrase from its contexts and words."""
        if (row := self.find_row(word)) >= 0:
            return as_float32(self._vectors[row])
        tokens = tokenize(word)
        vectors = [vector for vector in map(self._get_token_vector, tokens) if vector is not None]
        if not vectors:
            raise self._create_unknown_word_error(word)
        mean = _normalize_vector(np.sum(vectors, axis=0))
        if len(tokens) > 1 and (contexts := self._get_phrase_contexts(word)):
            count, context_vector = contexts
            context_vector = _normalize_vector(context_vector)
            return _normalize_vector(count * context_vector + _HALF_CONFIDENCE_COUNT * mean)
        return mean

    def _get_token_vector(self, token: str) -> Array | None:
        if (row := self.find_row(token)) >= 0:
            return as_float32(self._vectors[row])
        vector = self._model.subwords.infer_vector(self._vectors, token)
        return self._infer_from_contexts(token) if vector is None else vector

    def _create_unknown_word_error(self, word: str) -> NotFoundError:
        if not len(self._vectors):
            return NotFoundError(f"{word!r} has no vector: this index has no word vectors")
        if normalize(word) == (suggestion := self._suggest_spelling(word)):
            return NotFoundError(f"{word!r} is too rare to have a vector; lower min_count")
        hint = f"; did you mean {suggestion!r}?" if suggestion else ""
        return NotFoundError(f"{word!r} is not in the index, nor is any part of it{hint}")

    def _require_rows(self, words: Sequence[str]) -> Array:
        rows = list(map(self.find_row, words))
        if -1 in rows:
            word = words[rows.index(-1)]
            raise NotFoundError(f"{word!r} is not among the index's words, so it has no PPMI row")
        return np.array(rows, np.int64)

    def find_similar(
        self,
        positive: Sequence[str],
        negative: Sequence[str],
        topn: int,
        among: Sequence[str] | None,
        space: str,
        exact: bool,
    ) -> list[Neighbor]:
        """Return the neighbors of sum(positive) - sum(negative), excluding those words."""
        words = [*positive, *negative]
        if not words:
            raise InputError("most_similar needs at least one word")
        query_rows = self._collect_query_rows(words)
        signs = [1.0] * len(positive) + [-1.0] * len(negative)
        if space == "ppmi":
            scores = self._compute_ppmi_cosines(self._require_rows(words), signs).clip(-1, 1)
            rows = np.flatnonzero(scores) if among is None else np.unique(self._require_rows(among))

            def find_nearest(k: int) -> NeighborList:
                top_rows = rows[select_top_k(scores[rows], k)]
                return top_rows.tolist(), scores[top_rows].tolist()

        else:
            vectors = np.array(list(map(self.get_vector, words)))
            query = _normalize_vector(np.array(signs, np.float32) @ vectors)
            if among is not None:
                return self._rank_candidates(query, among, words)[:topn]
            if not query.any():
                return []

            def find_nearest(k: int) -> NeighborList:
                return self._space.find_nearest(query, k, exact)

        def find_tokens(count: int) -> list[Neighbor]:
            return self._build_neighbors(*find_nearest(count + len(query_rows)), query_rows, count)

        if among is None and has_unspaced_letter(query_text := " ".join(words)):
            return self._find_neighbor_words(find_tokens, topn, normalize(query_text))
        return find_tokens(topn)

    def find_similar_to_word(self, word: str, topn: int, exact: bool) -> list[Neighbor]:
        """A fast path of `find_similar` for the usual query: one word with a stored vector."""
        if (row := self.find_row(word)) >= 0 and not has_unspaced_letter(word):
            rows, cosines = self._space.find_nearest(self._vectors[row], topn + 1, exact)
            if cosines[0]:  # A word without contexts has a zero vector.
                return self._build_neighbors(rows, cosines, {row}, topn)
        return self.find_similar([word], [], topn, None, "svd", exact)

    def find_similar_batch(self, words: list[str], topn: int, exact: bool) -> list[list[Neighbor]]:
        rows = [-1 if has_unspaced_letter(word) else self.find_row(word) for word in words]
        queries = self._vectors[[row for row in rows if row >= 0]]
        nearest = iter(
            self._space.find_nearest_batch(queries, topn + 1, exact) if len(queries) else ()
        )
        results = []
        for word, row in zip(words, rows, strict=True):
            if row >= 0:
                neighbor_rows, cosines = next(nearest)
                if cosines[0]:
                    results.append(self._build_neighbors(neighbor_rows, cosines, {row}, topn))
                    continue
            results.append(self.find_similar_to_word(word, topn, exact))
        return results

    def _compute_ppmi_cosines(self, rows: Array, signs: Sequence[float]) -> Array:
        """Return the cosine of every PPMI row with a signed sum of the normalized `rows`."""
        ppmi, norms = self._model.ppmi, self._model.ppmi_norms
        norms = np.where(norms > 0, norms, 1)
        query = (np.array(signs) / norms[rows]).astype(np.float32) @ ppmi[rows]
        return np.asarray(ppmi @ query / norms / (np.linalg.norm(query) or 1))

    def _collect_query_rows(self, words: list[str]) -> set[int]:
        """Return the rows to exclude from the results: of the words, and of a phrase's tokens."""
        rows = set(map(self.find_row, words))
        if -1 in rows:
            rows.update(self.find_row(token) for word in words for token in tokenize(word))
        return rows

    def _rank_candidates(
        self, query: Array, candidates: Sequence[str], query_words: list[str]
    ) -> list[Neighbor]:
        excluded_words = set(map(normalize, query_words))
        words = dict.fromkeys(normalize(validate_text("a word", word)) for word in candidates)
        neighbors = [
            Neighbor(word, compute_cosine(query, self.get_vector(word)))
            for word in words
            if word not in excluded_words
        ]
        return sorted(neighbors, key=lambda neighbor: -neighbor.score)

    def _build_neighbors(
        self, rows: list[int], scores: list[float], excluded_rows: set[int], topn: int
    ) -> list[Neighbor]:
        for row in excluded_rows.intersection(rows):
            del scores[rows.index(row)]
            rows.remove(row)
        return list(map(Neighbor, self._words.get_strings(rows[:topn]), scores))


def compute_cosine(left: Array, right: Array) -> float:
    """Return the dot product of two unit vectors, clipped to [-1, 1] against rounding errors."""
    return min(max(float(left @ right), -1.0), 1.0)


def _normalize_vector(vector: Array) -> Array:
    return np.asarray(normalize_rows(vector[None])[0][0])
