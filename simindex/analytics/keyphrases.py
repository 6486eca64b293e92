"""Multiword terms of the corpus, such as "new york" and "bill of rights".

An n-gram's score is the minimum association between its two parts over all split points. A phrase
may contain stop words, but not begin or end with one.
"""

import math
from typing import NamedTuple

import numpy as np

from simindex.analysis.tokenizer import join_tokens
from simindex.analytics.association import compute_log_likelihood, compute_npmi
from simindex.analytics.occurrences import ROW_SEPARATOR, Corpus
from simindex.analytics.whole_words import WordResolver
from simindex.codecs.vocabulary import Vocabulary
from simindex.results import Keyphrase
from simindex.runtime.arrays import Array

# Enough for "united states of america". Each additional word costs another sort of the tokens.
MAX_PHRASE_WORDS = 4
# A larger corpus is sampled, which bounds the time at seconds and the memory at 300 MB.
MAX_SAMPLE_TOKENS = 4_000_000
# Below this normalized PMI an n-gram is merely frequent, like "many people".
MIN_NPMI = 0.4
# An n-gram is a fragment, like "york city", if a longer phrase has this fraction of its count.
FRAGMENT_FRACTION = 0.8


class Ngrams(NamedTuple):
    """The frequent n-grams of one length."""

    ids: Array  # For each token position, the id of the n-gram that starts there, or -1.
    counts: Array  # By n-gram id.
    first_positions: Array  # By n-gram id.

    def get_counts_at(self, positions: Array) -> Array:
        return np.asarray(self.counts[self.ids[positions]])


def extract_keyphrases(
    corpus: Corpus, resolver: WordResolver, topn: int, min_count: int | None
) -> list[Keyphrase]:
    sample_step = max(1, math.ceil(corpus.token_count / MAX_SAMPLE_TOKENS))
    tokens = sample_tokens(corpus, sample_step)
    total = int(np.count_nonzero(tokens != ROW_SEPARATOR))
    # The default is 2 for a few pages, and 5 for a million words.
    min_count = min_count or max(2, round(math.log10(max(1, total * sample_step))) - 1)
    min_sample_count = math.ceil(min_count / sample_step)
    ngrams, phrase_lengths = count_ngrams(tokens, min_sample_count), range(2, MAX_PHRASE_WORDS + 1)
    candidates = [_select_phrases(corpus, ngrams, length, total) for length in phrase_lengths]
    scores, positions, counts, lengths = map(np.concatenate, zip(*candidates, strict=True))
    keyphrases: list[Keyphrase] = []
    for index in np.lexsort((positions, -scores)):
        word_ids = tokens[positions[index] : positions[index] + lengths[index]].tolist()
        words = list(map(corpus.vocabulary.get_word, word_ids))
        if is_number_or_abbreviation(words):
            continue
        if not resolver.is_whole_phrase(words):
            continue
        count = int(counts[index]) if sample_step == 1 else _count_exactly(corpus, word_ids)
        if count >= min_count:
            score = float(scores[index]) * sample_step
            keyphrases.append(Keyphrase(join_tokens(words), score, count))
        if len(keyphrases) == topn:
            break
    return keyphrases


def is_number_or_abbreviation(words: list[str], max_length: int = 2) -> bool:
    """Whether there are only numbers and short ASCII words, as in "e.g." or "km/h"."""
    return all(word.isdigit() or (word.isascii() and len(word) <= max_length) for word in words)


def count_ngrams(tokens: Array, min_count: int) -> dict[int, Ngrams]:
    """Return all words, and the n-grams that occur `min_count` times or more, by length."""
    counts = np.bincount(tokens + 1)[1:]
    first_positions = np.zeros(len(counts) + 1, np.int64)  # The last item is the separator's.
    first_positions[tokens[::-1]] = np.arange(len(tokens))[::-1]
    ngrams = {1: Ngrams(tokens, counts, first_positions[:-1])}
    for length in range(2, MAX_PHRASE_WORDS + 1):
        ngrams[length] = _extend_ngrams(ngrams[length - 1], tokens, length, min_count)
    return ngrams


def sample_tokens(corpus: Corpus, sample_step: int) -> Array:
    """Return the word ids of one random row in `sample_step`, delimited by `ROW_SEPARATOR`."""
    blocks, generator = [np.full(1, ROW_SEPARATOR, np.int32)], np.random.default_rng(0)
    for row_set in corpus.row_sets:
        rows = np.flatnonzero(generator.random(len(row_set.postings.lengths)) * sample_step < 1)
        blocks += [tokens for _, tokens in row_set.iter_token_blocks(row_set.apply_mask(rows))]
    return np.concatenate(blocks)


def _count_exactly(corpus: Corpus, word_ids: list[int]) -> int:
    return sum(len(block.starts) for block in corpus.iter_occurrences(word_ids))


def _extend_ngrams(shorter: Ngrams, tokens: Array, length: int, min_count: int) -> Ngrams:
    """Find the frequent n-grams of `length`, whose prefix and suffix must both be in `shorter`."""
    positions = np.flatnonzero((shorter.ids[:-1] >= 0) & (shorter.ids[1:] >= 0))
    keys = shorter.ids[positions].astype(np.int64) << 32 | tokens[positions + length - 1]
    _, first_indices, inverse, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    is_frequent = counts >= min_count
    ids = np.full(len(tokens), -1, np.int32)
    ids[positions] = np.where(is_frequent, np.cumsum(is_frequent) - 1, -1)[inverse]
    return Ngrams(ids, counts[is_frequent], positions[first_indices[is_frequent]])


def score_ngrams(
    vocabulary: Vocabulary, ngrams: dict[int, Ngrams], length: int, total: int
) -> tuple[Array, Array]:
    """Return which n-grams of `length` qualify as phrases, and the scores of all."""
    _, counts, positions = ngrams[length]
    tokens, is_stop_word = ngrams[1].ids, vocabulary.table.is_stop_word
    is_phrase = ~is_stop_word(tokens[positions]) & ~is_stop_word(tokens[positions + length - 1])
    scores = np.full(len(counts), np.inf)
    for split in range(1, length):
        left_counts = ngrams[split].get_counts_at(positions)
        right_counts = ngrams[length - split].get_counts_at(positions + split)
        table = counts, left_counts, right_counts, total
        is_phrase &= compute_npmi(*table) >= MIN_NPMI
        scores = np.minimum(scores, compute_log_likelihood(*table))
    return is_phrase, scores


def _select_phrases(
    corpus: Corpus, ngrams: dict[int, Ngrams], length: int, total: int
) -> tuple[Array, ...]:
    """Return the scores, first positions, counts and lengths of the phrases, without fragments."""
    ids, counts, positions = ngrams[length]
    is_phrase, scores = score_ngrams(corpus.vocabulary, ngrams, length, total)
    for outer_length in range(length + 1, MAX_PHRASE_WORDS + 1):
        is_outer_phrase, _ = score_ngrams(corpus.vocabulary, ngrams, outer_length, total)
        outer_counts = ngrams[outer_length].counts[is_outer_phrase]
        outer_positions = ngrams[outer_length].first_positions[is_outer_phrase]
        for offset in range(outer_length - length + 1):
            inner_ids = ids[outer_positions + offset]
            is_phrase[inner_ids[outer_counts >= FRAGMENT_FRACTION * counts[inner_ids]]] = False
    lengths = np.full(is_phrase.sum(), length)
    return scores[is_phrase], positions[is_phrase], counts[is_phrase], lengths
