"""Distillation from a teacher: choosing its inputs, and turning its output into word vectors."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from xxhash import xxh3_128_hexdigest

from simindex.analysis.tokenizer import tokenize, tokenize_with_spans
from simindex.ann.neighbors import normalize_rows
from simindex.embeddings import distillation
from simindex.embeddings.bag_of_words import compute_log_tf
from simindex.embeddings.embedders import Embedder
from simindex.runtime.arrays import Array, compute_offsets
from simindex.runtime.cache_files import read_checked_entry, write_checked_entry
from simindex.runtime.parallel import make_slices
from simindex.runtime.progress import ProgressCallback

# The limits on the teacher's input: tokens of passages, distinct words of the corpus, and words of
# its own vocabulary. That is a fifteenth of the work of encoding Simple English Wikipedia.
MAX_SAMPLE_TOKENS, MAX_CORPUS_WORDS, MAX_COMMON_WORDS = 1_000_000, 30_000, 25_000
# Small models truncate their input at about this many words, so longer passages are split.
_CHUNK_TOKENS = 200
# More dimensions do not improve retrieval, and improve word neighbors only slightly.
MIN_DIM = 160
# The weight of corpus vectors in a cosine. More helps large corpora slightly, but hurts small ones.
_CORPUS_WEIGHT = 0.2
# The count at which a word's corpus vector has confidence 0.5.
_HALF_CONFIDENCE_COUNT = 10
# The prefixes with which SentencePiece and byte-level BPE mark the first token of a word.
_WORD_START_MARKERS = ("▁", "Ġ")
_BATCH_SIZE = 512  # the texts in one call of the teacher, between progress reports


def extract_common_words(tokens: Sequence[str]) -> list[str]:
    """Return the whole words of a tokenizer's vocabulary, which is roughly in frequency order."""
    word_starts = [token for token in tokens if token.startswith(_WORD_START_MARKERS)]
    if len(word_starts) > len(tokens) // 10:
        # Byte-level BPE represents non-ASCII letters by other characters, so skip those tokens.
        tokens = [token[1:] for token in word_starts if token[0] == "▁" or token[1:].isascii()]
    tokenized = (tokenize(token) for token in tokens if token.isalpha() and len(token) > 1)
    return list(dict.fromkeys(words[0] for words in tokenized if len(words) == 1))[
        :MAX_COMMON_WORDS
    ]


def sample_passages(lengths: Array, seed: int) -> tuple[Array, int]:
    """Return the ascending ids of random passages, and the token limit for each of them."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(lengths))
    # With a few long passages, the budget is divided equally, so that the first cannot use it up.
    max_tokens = max(_CHUNK_TOKENS, MAX_SAMPLE_TOKENS // max(1, len(order)))
    is_in_budget = np.minimum(lengths[order], max_tokens).cumsum() <= MAX_SAMPLE_TOKENS
    return np.sort(order[is_in_budget]), max_tokens


def split_passage(text: str, max_tokens: int) -> Iterator[str]:
    """Yield the first `max_tokens` tokens of a passage, in chunks that are not truncated."""
    if len(tokenize(text)) <= _CHUNK_TOKENS:
        yield text
        return
    spans = tokenize_with_spans(text)[1 : max_tokens + 1]
    offsets = [0, *(start for _, start, _ in spans), len(text)]
    token_count = min(max_tokens, len(offsets) - 1)
    for start, end in pairwise([*range(0, token_count, _CHUNK_TOKENS), token_count]):
        yield text[offsets[start] : offsets[end]]


class WordFeatures(NamedTuple):
    """The corpus statistics of each word that gets a distilled vector."""

    words: list[str]
    counts: Array
    corpus_rows: Array  # unit rows from PPMI and SVD; zero for a word that has none
    idf_weights: Array
    stem_ids: Array

    @property
    def confidences(self) -> Array:
        """The reliability of each of `corpus_rows`, from 0 to 1."""
        saturated_counts = self.counts / (self.counts + _HALF_CONFIDENCE_COUNT)
        return np.asarray(saturated_counts * self.corpus_rows.any(axis=1), np.float32)


def distill_word_vectors(
    teacher: Embedder,
    features: WordFeatures,
    is_embedded: Array,
    texts: list[str],
    dim: int,
    report: ProgressCallback,
) -> tuple[Array, Array]:
    """Return unit rows (words, dim), and each one's norm in a text vector before idf weighting.

    The teacher embeds the words that the mask `is_embedded` selects, and the passages `texts`.
    """
    words = [features.words[row] for row in np.flatnonzero(is_embedded).tolist()]
    word_targets = distillation.center_and_normalize(_embed_words(teacher, words, report))
    text_targets = np.zeros((0, word_targets.shape[1]), np.float32)
    if texts:
        text_vectors = _embed_texts(teacher, texts, "Teaching passages", report)
        text_targets = distillation.center_and_normalize(text_vectors)
        del text_vectors
    report("Fitting word vectors", None)
    axes = distillation.compute_principal_axes(dim, word_targets, text_targets)
    teacher_rows = np.zeros((len(is_embedded), axes.shape[1]), np.float32)
    teacher_rows[is_embedded] = word_targets @ axes
    teacher_rows[~is_embedded] = predict_missing_rows(features, teacher_rows, is_embedded)
    confidences = features.confidences
    rows = distillation.fit_word_rows(
        _build_log_tf_matrix(texts, features.words),
        text_targets @ axes,
        teacher_rows,
        features.corpus_rows * confidences[:, None],
        features.idf_weights,
        features.stem_ids,
    )
    rows, norms = normalize_rows(rows)
    rows = distillation.combine_spaces(rows, features.corpus_rows, confidences, _CORPUS_WEIGHT, dim)
    return np.pad(rows, ((0, 0), (0, dim - rows.shape[1]))), norms / (np.median(norms) or 1)


def predict_missing_rows(features: WordFeatures, rows: Array, is_known: Array) -> Array:
    """Predict unit rows for the words outside the mask `is_known`, from their corpus vectors."""
    sample_weights = features.confidences * is_known
    predictions = distillation.predict_rows(features.corpus_rows, rows, sample_weights)
    return normalize_rows(predictions[~is_known])[0]


def _embed_words(teacher: Embedder, words: list[str], report: ProgressCallback) -> Array:
    """Embed `words`. Those of the teacher's own vocabulary are cached, and never the user's."""
    stage, common_words = "Teaching words", extract_common_words(teacher.get_vocabulary())
    # Only a fingerprint tells whether a model is the same as before.
    if "fingerprint" not in teacher.identity or not common_words:
        return _embed_texts(teacher, words, stage, report)
    key = json.dumps([teacher.identity, common_words], sort_keys=True)
    name = f"teacher-{xxh3_128_hexdigest(key.encode())}.vectors"
    if (content := read_checked_entry(name)) is None:
        content = _embed_texts(teacher, common_words, stage, report).astype("<f4").tobytes()
        write_checked_entry(name, content)
    blocks = [np.frombuffer(content, "<f4").reshape(len(common_words), -1)]
    rows = {word: row for row, word in enumerate(common_words)}
    if other_words := [word for word in words if word not in rows]:
        blocks.append(_embed_texts(teacher, other_words, stage, report))
        rows.update(zip(other_words, count(len(rows))))
    return np.concatenate(blocks)[[rows[word] for word in words]]


def _embed_texts(
    teacher: Embedder, texts: list[str], stage: str, report: ProgressCallback
) -> Array:
    blocks = []
    for batch in make_slices(len(texts), _BATCH_SIZE):
        report(stage, batch.start / len(texts))
        blocks.append(teacher.embed_documents(texts[batch]))
    return np.concatenate(blocks)


def _build_log_tf_matrix(texts: Iterable[str], words: list[str]) -> csr_array:
    """Return the log tf of each of `words` in each of `texts`, with shape (texts, words)."""
    word_ids = {word: word_id for word_id, word in enumerate(words)}
    rows = [[word_ids[word] for word in tokenize(text) if word in word_ids] for text in texts]
    indices = np.array([word_id for row in rows for word_id in row], np.int32)
    indptr = compute_offsets(list(map(len, rows)))
    matrix = csr_array(
        (np.ones(len(indices), np.float32), indices, indptr), (len(rows), len(words))
    )
    matrix.sum_duplicates()
    matrix.data = compute_log_tf(matrix.data)
    return matrix
