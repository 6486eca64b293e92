"""An inverted index from character n-grams to the words that contain them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simindex.embeddings.float16 import as_float32
from simindex.runtime.arrays import Array, compute_offsets, gather_run_positions

# fastText also uses 3-grams. Here an n-gram averages its words, and a 3-gram has too many.
_MIN_NGRAM_LENGTH, _MAX_NGRAM_LENGTH = 4, 6
# With fewer known n-grams, a word shares only a suffix or an accidental syllable with others.
_MIN_KNOWN_FRACTION = 1 / 6
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / φ, as in Fibonacci hashing


class SubwordIndex(NamedTuple):
    hashes: Array  # uint64, ascending: one for each distinct n-gram
    offsets: Array  # into `word_ids`
    word_ids: Array

    @classmethod
    def from_words(cls, words: Sequence[str]) -> SubwordIndex:
        hashes, word_ids = _hash_ngrams(words)
        order = np.argsort(hashes, kind="stable")
        hashes, word_ids = hashes[order], word_ids[order]
        is_run_start = np.ones(len(hashes), bool)
        is_run_start[1:] = hashes[1:] != hashes[:-1]
        is_distinct = is_run_start | (np.diff(word_ids, prepend=-1) != 0)
        offsets = np.flatnonzero(np.append(is_run_start[is_distinct], True))
        return cls(hashes[is_run_start], offsets, word_ids[is_distinct])

    def infer_vector(self, vectors: Array, word: str) -> Array | None:
        """Return a unit vector from the words that share n-grams with `word`; None if too few."""
        hashes = np.unique(_hash_ngrams([word])[0])
        indexes = np.searchsorted(self.hashes, hashes)
        known_ngrams = indexes[np.searchsorted(self.hashes, hashes, "right") > indexes]
        if len(known_ngrams) < max(1, _MIN_KNOWN_FRACTION * len(hashes)):
            return None
        positions, offsets = gather_run_positions(self.offsets, known_ngrams)
        sizes = np.diff(offsets)
        weights = np.repeat(1 / sizes, sizes).astype(np.float32)
        vector = weights @ as_float32(vectors[self.word_ids[positions]])
        norm = np.linalg.norm(vector)
        return vector / norm if norm > 0 else None


def _hash_ngrams(words: Sequence[str]) -> tuple[Array, Array]:
    """Return the hash of each n-gram of each "<word>", and the index of its word."""
    text = "".join([f"<{word}>" for word in words]).encode("utf-32-le", "surrogatepass")
    code_points = np.frombuffer(text, "<u4")
    lengths = np.fromiter(map(len, words), np.int64, len(words)) + 2
    word_ids = np.repeat(np.arange(len(words), dtype=np.int32), lengths)
    remaining_lengths = compute_offsets(lengths)[1:][word_ids] - np.arange(len(code_points))
    rolling_hashes = np.zeros(len(code_points), np.uint64)
    ngram_hashes, ngram_word_ids = [], []
    for length in range(1, _MAX_NGRAM_LENGTH + 1):
        rolling_hashes = (rolling_hashes + np.roll(code_points, 1 - length)) * _HASH_MULTIPLIER
        rolling_hashes ^= rolling_hashes >> np.uint64(32)
        if length >= _MIN_NGRAM_LENGTH:
            ngram_hashes.append(rolling_hashes[remaining_lengths >= length])
            ngram_word_ids.append(word_ids[remaining_lengths >= length])
    return np.concatenate(ngram_hashes), np.concatenate(ngram_word_ids)
