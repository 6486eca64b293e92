"""Next-word prediction from the corpus, fast enough to run at each keystroke."""

import numpy as np

from simindex.analysis.tokenizer import tokenize
from simindex.analytics.occurrences import ROW_SEPARATOR, Corpus
from simindex.runtime.arrays import Array

# Earlier words have little effect on the next one.
_MAX_CONTEXT_WORDS = 4
# For a frequent context, a uniform sample of rows with about this many tokens is read.
_SAMPLE_TOKENS = 60_000
# A sample without a match is retried at this multiple of its size.
_SAMPLE_GROWTH_FACTOR = 8


def find_continuations(corpus: Corpus, text: str, prefix: str, topn: int) -> list[str]:
    """Return the most frequent words that follow `text` and start with `prefix`.

    The context backs off to the longest suffix of `text` that has any such word.
    """
    if not corpus.row_sets:
        return []
    vocabulary, allowed_ids = corpus.vocabulary, None
    if prefix:
        allowed_ids = vocabulary.find_ids_by_prefix(prefix)
        allowed_ids = allowed_ids[vocabulary.counts[allowed_ids] > 0]
        if not len(allowed_ids):
            return []
    word_ids = list(map(vocabulary.find_word_id, tokenize(text)[-_MAX_CONTEXT_WORDS:]))
    for start in range(len(word_ids)):
        context = word_ids[start:]
        if min(context) >= 0 and len(next_ids := _sample_next_words(corpus, context, allowed_ids)):
            candidates, counts = np.unique(next_ids, return_counts=True)
            top = np.lexsort((-vocabulary.counts[candidates], -counts))[:topn]
            return list(map(vocabulary.get_word, candidates[top].tolist()))
    return []


def _sample_next_words(corpus: Corpus, context: list[int], allowed_ids: Array | None) -> Array:
    """Return the word id after each sampled occurrence of `context`, if it is in `allowed_ids`."""
    counts = corpus.vocabulary.counts
    is_allowed = np.full(len(counts) + 1, allowed_ids is None)
    is_allowed[ROW_SEPARATOR] = False  # The extra last item.
    max_matches = counts[context].min()
    if allowed_ids is not None:
        is_allowed[allowed_ids] = True
        max_matches = min(max_matches, counts[allowed_ids].sum())
    sample_step = 1 + int(max_matches * corpus.row_sets[0].postings.mean_length / _SAMPLE_TOKENS)
    while True:
        blocks = corpus.iter_occurrences(context, sample_step, allowed_ids)
        next_ids_by_block = [block.tokens[block.starts + block.length] for block in blocks]
        next_ids = np.concatenate([np.zeros(0, np.int32), *next_ids_by_block])
        next_ids = next_ids[is_allowed[next_ids]]
        if len(next_ids) or sample_step == 1:
            return np.asarray(next_ids)
        sample_step = -(-sample_step // _SAMPLE_GROWTH_FACTOR)
