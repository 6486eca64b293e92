"""A vector for a phrase, inferred from its context words."""

import numpy as np

from simindex.analytics.occurrences import Corpus
from simindex.embeddings.float16 import as_float32
from simindex.embeddings.ppmi import compute_positive_pmi
from simindex.runtime.arrays import Array

# The training window of a large corpus. A wider one gave no better vectors.
_WINDOW = 5
# The sample size, in rows that contain the phrase's rarest word. More barely change the vector.
_MAX_SAMPLE_ROWS = 50_000


def embed_phrase_contexts(corpus: Corpus, vectors: Array, text: str) -> tuple[int, Array] | None:
    """Return a phrase's match count and the PPMI-weighted sum of its context words' vectors.

    Word vectors are a projection of PPMI rows. The projection matrix is not stored, but PPMI is
    nearly symmetric, so the word vectors approximate it.
    """
    if not (word_ids := corpus.find_word_ids(text)):
        return None
    counts = corpus.vocabulary.counts
    sample_step = 1 + int(counts[word_ids].min()) // _MAX_SAMPLE_ROWS
    match_count, context_counts = corpus.count_context_words(word_ids, _WINDOW, sample_step)
    context_counts[word_ids] = 0
    if not len(context_ids := np.flatnonzero(context_counts[: len(vectors)])):
        return None
    weights = compute_positive_pmi(
        context_counts[context_ids],
        context_counts.sum(keepdims=True),
        counts[context_ids] / counts.sum(),
    )
    return match_count, weights @ as_float32(vectors[context_ids])
