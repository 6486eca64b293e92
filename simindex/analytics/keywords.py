"""Keywords: the words and phrases that set a group of passages apart from the other groups.

A candidate counts once per passage, so that repetition within one passage earns nothing. Its score
is the log-likelihood ratio of its rates inside and outside the group (Rayson and Garside 2000).
"""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from simindex.analysis.tokenizer import join_tokens
from simindex.analytics.association import compute_log_likelihood
from simindex.analytics.keyphrases import (
    FRAGMENT_FRACTION,
    MAX_PHRASE_WORDS,
    count_ngrams,
    is_number_or_abbreviation,
    sample_tokens,
    score_ngrams,
)
from simindex.analytics.occurrences import ROW_SEPARATOR, Corpus
from simindex.analytics.whole_words import WordResolver
from simindex.codecs.vocabulary import Vocabulary
from simindex.errors import InputError
from simindex.results import Keyword
from simindex.runtime.arrays import Array, find_run_starts
from simindex.search.index_reader import DocIdSet, IndexReader, subtract_passages

# The most tokens that are sampled from each side of a comparison.
MAX_SAMPLE_TOKENS = 2_000_000
# In a large corpus, a frequent word is significant at a difference too small to be of interest.
MIN_RATE_RATIO = 1.5
_MIN_PHRASE_COUNT = 2


class Candidates(NamedTuple):
    """An item for each pair of a group and an n-gram that occurs in it."""

    groups: Array
    positions: Array  # Of one occurrence in the tokens.
    lengths: Array
    counts: Array  # The group's passages that have the n-gram.
    other_counts: Array  # Those of the other groups.
    scores: Array  # 0 unless the n-gram is a keyword of the group.
    is_best_group: Array  # Whether no other group has a higher score for the n-gram.

    def select(self, items: Array | slice) -> Candidates:
        return Candidates(*(column[items] for column in self))


def extract_keywords(
    reader: IndexReader, vocabulary: Vocabulary, topn: int, where: object, against: object
) -> list[Keyword]:
    """See `Index.extract_keywords`."""
    if where is None and against is None:
        raise InputError("keywords compare two subsets of the documents; pass where or against")
    subset, reference = reader.select_passages(where), reader.select_passages(against)
    if where is None:
        subset = _subtract_sets(subset, reference)
    else:
        reference = _subtract_sets(reference, subset)
    if subset and not reference:
        raise InputError("no document outside the subset is left to compare it with")
    corpora = Corpus(vocabulary, subset), Corpus(vocabulary, reference)
    steps = [max(1, -(-corpus.token_count // MAX_SAMPLE_TOKENS)) for corpus in corpora]
    samples = list(map(sample_tokens, corpora, steps))
    tokens, groups = np.concatenate(samples), np.repeat([0, 1], list(map(len, samples)))
    candidates = score_candidates(vocabulary, tokens, groups)
    candidates = candidates.select((candidates.groups == 0) & (candidates.scores > 0))
    keywords, resolver = [], WordResolver(corpora[0])
    distinct = _iter_distinct(vocabulary, resolver, tokens, candidates)
    for item, word_ids, text in islice(distinct, topn):
        counts = [int(candidates.counts[item]), int(candidates.other_counts[item])]
        for side, corpus in enumerate(corpora):
            if steps[side] > 1:
                counts[side] = corpus.count_rows(word_ids)
        keywords.append(Keyword(text, float(candidates.scores[item]), *counts))
    return keywords


def _subtract_sets(doc_sets: list[DocIdSet], excluded_sets: list[DocIdSet]) -> list[DocIdSet]:
    excluded_ids = [doc_set.passage_ids + doc_set.passage_base for doc_set in excluded_sets]
    return subtract_passages(doc_sets, np.concatenate([np.zeros(0, int), *excluded_ids]), False)


def label_groups(
    vocabulary: Vocabulary,
    resolver: WordResolver,
    tokens: Array,
    groups: Array,
    group_count: int,
    label_size: int,
) -> list[list[str]]:
    """Return up to `label_size` keywords per group. Each labels only the group that it fits best.

    A group without such a keyword gets its most frequent words; failing those, one stop word.
    """
    candidates = score_candidates(vocabulary, tokens, groups)
    candidates = candidates.select(np.argsort(candidates.groups, kind="stable"))
    offsets = candidates.groups.searchsorted(np.arange(group_count + 1))
    labels = []
    for start, end in pairwise(offsets.tolist()):
        members = candidates.select(slice(start, end))
        options = members.select((members.scores > 0) & members.is_best_group)
        texts = (text for _, _, text in _iter_distinct(vocabulary, resolver, tokens, options))
        if not (label := list(islice(texts, label_size))):
            words = members.select(members.lengths == 1)
            word_ids = tokens[words.positions[np.argsort(-words.counts, kind="stable")]]
            content_ids = word_ids[~vocabulary.table.is_stop_word(word_ids)].tolist()
            items = resolver.iter_words((vocabulary.get_word(id), id) for id in content_ids)
            label = [word for word, _ in islice(items, label_size)]
            label = label or list(map(vocabulary.get_word, word_ids[:1].tolist()))
        labels.append(label)
    return labels


def _iter_distinct(
    vocabulary: Vocabulary, resolver: WordResolver, tokens: Array, candidates: Candidates
) -> Iterator[tuple[int, list[int], str]]:
    """Yield each candidate's index, word ids and text, best first, in its best inflection only."""
    seen: set[bytes | str] = set()
    for item in np.lexsort((candidates.positions, -candidates.scores)):
        word_ids = tokens[candidates.positions[item] :][: candidates.lengths[item]]
        words = list(map(vocabulary.get_word, word_ids.tolist()))
        terms = vocabulary.table.get_primary_terms(word_ids).tobytes()
        if terms in seen or is_number_or_abbreviation(words, min(len(words), 2)):
            continue
        if len(words) == 1:
            text = resolver.resolve_token(words[0])
        else:
            text = join_tokens(words) if resolver.is_whole_phrase(words) else None
        if text and text not in seen:
            seen |= {terms, text}
            yield int(item), word_ids.tolist(), text


def score_candidates(vocabulary: Vocabulary, tokens: Array, groups: Array) -> Candidates:
    """Score the words and phrases of `tokens`, whose rows `ROW_SEPARATOR` delimits.

    `groups` has the group of each token.
    """
    is_separator = tokens == ROW_SEPARATOR
    ngrams, rows = count_ngrams(tokens, _MIN_PHRASE_COUNT), is_separator.cumsum()
    row_groups, token_count = np.zeros(rows[-1] + 1, np.int64), int((~is_separator).sum())
    row_groups[rows[~is_separator]] = groups[~is_separator]
    keys: dict[int, Array] = {}  # A group above an n-gram id, ascending.
    by_length: dict[int, Candidates] = {}
    for length, (ids, _, first_positions) in ngrams.items():
        is_counted = ids >= 0
        if length > 1:
            is_phrase, _ = score_ngrams(vocabulary, ngrams, length, token_count)
            is_counted[is_counted] = is_phrase[ids[is_counted]]
        row_keys = np.sort(rows[is_counted] << 32 | ids[is_counted])
        row_keys = row_keys[find_run_starts(row_keys)]
        group_keys = row_groups[row_keys >> 32] << 32 | row_keys & 0xFFFFFFFF
        keys[length], counts = np.unique(group_keys, return_counts=True)
        item_groups, item_ids = keys[length] >> 32, keys[length] & 0xFFFFFFFF
        if length == 1:
            group_sizes = np.bincount(item_groups, counts)
            is_eligible = ~vocabulary.table.is_stop_word(item_ids)
        else:
            is_eligible = counts >= _MIN_PHRASE_COUNT
        total_counts = np.bincount(item_ids, counts)[item_ids]
        other_counts = total_counts - counts
        sizes, total = group_sizes[item_groups], group_sizes.sum()
        is_eligible &= counts * (total - sizes) >= MIN_RATE_RATIO * other_counts * sizes
        scores = compute_log_likelihood(counts, total_counts, sizes, total)
        scores = np.where(is_eligible & (sizes < total), scores, 0)
        best_scores = np.zeros(len(first_positions))
        np.maximum.at(best_scores, item_ids, scores)
        by_length[length] = Candidates(
            item_groups, first_positions[item_ids], np.full(len(counts), length), counts,
            other_counts, scores, scores == best_scores[item_ids],
        )  # fmt: skip

    # A part that occurs mostly inside a longer keyword of its group is no keyword itself.
    for outer_length in range(2, MAX_PHRASE_WORDS + 1):
        outer = by_length[outer_length].select(by_length[outer_length].scores > 0)
        for length in range(1, outer_length):
            inner, inner_keys = by_length[length], np.append(keys[length], 1 << 62)
            for offset in range(outer_length - length + 1):
                part_keys = outer.groups << 32 | ngrams[length].ids[outer.positions + offset]
                items = inner_keys.searchsorted(part_keys)
                is_listed = inner_keys[items] == part_keys
                items, outer_counts = items[is_listed], outer.counts[is_listed]
                inner.scores[items[outer_counts >= FRAGMENT_FRACTION * inner.counts[items]]] = 0
    return Candidates(*map(np.concatenate, zip(*by_length.values(), strict=True)))
