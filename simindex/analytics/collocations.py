"""Collocations: the words that occur near a word more often than expected by chance."""

import math
from itertools import islice

import numpy as np

from simindex.analytics.association import compute_log_likelihood, compute_pmi
from simindex.analytics.occurrences import Corpus
from simindex.analytics.whole_words import WordResolver
from simindex.errors import NotFoundError
from simindex.results import Collocation

MEASURES = {"likelihood": compute_log_likelihood, "pmi": compute_pmi}


def find_collocations(
    corpus: Corpus,
    resolver: WordResolver,
    word: str,
    topn: int,
    measure: str,
    window: int,
    min_count: int | None,
) -> list[Collocation]:
    """Rank the collocates of a word or phrase.

    Every token outside of the matches is one observation. Its two events are being within `window`
    of a match, and being the candidate word.
    """
    word_ids, vocabulary = corpus.find_word_ids(word), corpus.vocabulary
    match_count, context_counts = (
        corpus.count_context_words(word_ids, window) if word_ids else (0, np.zeros(0))
    )
    if not match_count:
        raise NotFoundError(f"{word!r:.80} does not occur in the selected documents")
    context_size = int(context_counts.sum())
    total = corpus.token_count - match_count * len(word_ids)
    # The larger the context, the more rare words occur in it by chance.
    min_count = min_count or min(match_count, max(2, round(math.log10(max(1, context_size)))))
    context_counts[word_ids] = 0
    candidates = np.flatnonzero(context_counts >= min_count)
    candidates = candidates[~vocabulary.table.is_stop_word(candidates)]
    is_attracted = (
        context_counts[candidates] * total >= context_size * corpus.word_counts[candidates]
    )
    candidates = candidates[is_attracted]
    joint_counts = context_counts[candidates]
    scores = MEASURES[measure](joint_counts, context_size, corpus.word_counts[candidates], total)
    order = np.lexsort((-joint_counts, -scores)).tolist()
    tokens = ((vocabulary.get_word(int(candidates[index])), index) for index in order)
    collocations = (
        Collocation(collocate, float(scores[index]), int(joint_counts[index]))
        for collocate, index in resolver.iter_words(tokens, query=word)
    )
    return list(islice(collocations, topn))
