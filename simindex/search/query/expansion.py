"""Query expansion: compounds, word parts, alternative spellings and prefix completions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from simindex.analysis.tokenizer import iter_query_variants
from simindex.ann.neighbors import select_top_k
from simindex.runtime.arrays import Array
from simindex.search.index_reader import DocIdSet
from simindex.search.query.constraints import PhraseQuery, apply_constraint
from simindex.search.query.parsed_query import VARIANT_WEIGHT, ParsedQuery, Variant
from simindex.search.scoring.bm25 import Bm25Scorer
from simindex.search.statistics import QueryWord
from simindex.spelling.speller import Speller

# Most queries consist of such words, for which `iter_query_variants` yields nothing.
_PLAIN_WORDS = re.compile(r"(?:[A-Z]?+[a-z]*+[?!.,]?+(?: |\Z))*+")
# Shorter parts of a word are mostly suffixes.
_MIN_PART_LENGTH = 3
# Completions scored per prefix: enough to fill a page of hits at a low latency.
_COMPLETION_COUNT = 6
# The top passages for the finished words, from which completions are drawn first.
_CONTEXT_PASSAGE_COUNT = 64
# The most frequent completions that are tested against a filter.
_MAX_COMPLETION_CANDIDATES = 2048


class QueryExpander:
    """Finds variants of query words that occur in `doc_id_sets`, the passages a filter selected.

    Without a `speller` it proposes no alternative spellings.
    """

    def __init__(
        self, bm25: Bm25Scorer, speller: Speller | None, doc_id_sets: list[DocIdSet]
    ) -> None:
        self._bm25 = bm25
        self._statistics = bm25.statistics
        self._speller = speller
        self._doc_id_sets = doc_id_sets
        self._is_unfiltered = bm25.reader.is_match_all(doc_id_sets)

    def is_findable(self, text: str) -> bool:
        """Return whether a selected passage has the word, another inflection or a part of it."""
        word = self._statistics.get_word(text)
        return word.is_indexed and (
            self._is_unfiltered or self._bm25.has_any_term(word.terms, self._doc_id_sets)
        )

    def find_alternatives(self, word: QueryWord) -> list[str]:
        """Return the findable spellings of which an indexed word is probably a typo."""
        if self._speller is None or word.is_stop or not word.is_indexed:
            return []
        cache = self._statistics.alternatives_cache if self._is_unfiltered else {}
        if (alternatives := cache.get(word.text)) is None:
            alternatives = self._speller.find_alternatives(word.text, self.is_findable)
            cache[word.text] = alternatives
        return alternatives

    def split_compound(self, word: QueryWord) -> Sequence[QueryWord]:
        """Split an unindexed word into two that are adjacent in a passage: "power point"."""
        if word.is_indexed or not word.text.isalpha():
            return ()
        text, vocabulary = word.text, self._statistics.vocabulary
        for index in range(_MIN_PART_LENGTH, len(text) - _MIN_PART_LENGTH + 1):
            if not (vocabulary.get_count(text[:index]) and vocabulary.get_count(text[index:])):
                continue
            parts = self._statistics.get_words([text[:index], text[index:]])
            if not any(part.is_stop for part in parts):
                phrase = PhraseQuery([part.terms[0] for part in parts])
                if apply_constraint(
                    self._doc_id_sets, phrase, vocabulary.table, self._bm25.has_labels
                ):
                    return parts
        return ()

    def expand_query(self, query: ParsedQuery, prefixes: Sequence[str]) -> ParsedQuery:
        """Return `query` with the variants of its words and the completions of `prefixes`."""
        variants = self._find_compound_variants(query)
        if not _PLAIN_WORDS.fullmatch(query.text):
            variants += self._find_tokenization_variants(query, variants)
        for word in query.content_words:
            if not word.is_indexed:
                variants += _create_part_variants(self.split_compound(word), word.weights[0])
            for text in self.find_alternatives(word):
                alternative = self._statistics.get_word(text)
                weight = VARIANT_WEIGHT * word.weights[0]
                variants.append(Variant(alternative, weight, (word.text,)))
        if variants:
            query = query._replace(variants=variants)
        for prefix in prefixes:
            query = self._add_completions(query, prefix)
        return query

    def _find_compound_variants(self, query: ParsedQuery) -> list[Variant]:
        """Join adjacent words, so that "photo shop" finds Photoshop."""
        statistics, variants = self._statistics, []
        for pair in dict.fromkeys(pairwise([word.text for word in query.sequence])):
            if compound := statistics.find_compound(*pair):
                pair_weight = sum(statistics.get_word(text).weights[0] for text in pair)
                # Cap the weight of a frequent compound: "together" does not mean "to get her".
                weight = VARIANT_WEIGHT * min(pair_weight, 2 * compound.weights[0])
                variants.append(Variant(compound, weight, pair))
        return variants

    def _find_tokenization_variants(
        self, query: ParsedQuery, compounds: Sequence[Variant]
    ) -> list[Variant]:
        """Split or join at case changes and punctuation: QuickNoteSync finds "quick note sync"."""
        get_word, variants = self._statistics.get_word, []
        seen = {word.text for word in query.words} | {variant.word.text for variant in compounds}
        for tokens, replacements in iter_query_variants(query.text):
            weight = sum(get_word(token).weights[0] for token in tokens)
            new_words = [
                word
                for word in map(get_word, replacements)
                if word.is_indexed and not word.is_stop and word.text not in seen
            ]
            seen.update(replacements)
            if len(replacements) > 1:
                variants += _create_part_variants(new_words, weight)
            elif new_words and not (len(tokens) == 2 and self._is_extra_only(new_words[0])):
                variants.append(Variant(new_words[0], VARIANT_WEIGHT * weight, tokens))
        return variants

    def _is_extra_only(self, word: QueryWord) -> bool:
        """Return whether `word` was indexed only as an extra token, and occurs in no text."""
        return word.id >= 0 and not self._statistics.vocabulary.occurs_in_text(word.text)

    def _add_completions(self, query: ParsedQuery, prefix: str) -> ParsedQuery:
        """Add the best completion as a word and the rest as its variants, at their least idf."""
        query_texts = {word.text for word in query.words}
        has_content = any(not word.is_stop for word in query.words)
        completions = [
            word
            for word in map(self._statistics.get_word, self._find_completions(query, prefix))
            if word.text not in query_texts and not (word.is_stop and has_content)
        ]
        prefixes = [*query.prefixes, prefix]
        if not completions:
            return query._replace(prefixes=prefixes)
        weight = min(word.weights[0] for word in completions)
        best = replace(completions[0], terms=completions[0].terms[:1], weights=[weight])
        # Several stop words would read a large fraction of all postings.
        variants = [
            Variant(word, VARIANT_WEIGHT * weight, (best.text,))
            for word in completions[1:]
            if not word.is_stop
        ]
        return query._replace(
            sequence=[*query.sequence, best],
            words=[*query.words, best],
            content_words=[*(query.content_words if has_content else ()), best],
            variants=[*query.variants, *variants],
            prefixes=prefixes,
        )

    def _find_completions(self, query: ParsedQuery, prefix: str) -> list[str]:
        """Return completions that co-occur with `query`, then `prefix`, then the most frequent."""
        vocabulary = self._statistics.vocabulary
        word_ids, completions = vocabulary.find_ids_by_prefix(prefix), []
        if len(word_ids) > 1 and any(word.is_indexed and not word.is_stop for word in query.words):
            word_ids = np.sort(word_ids)
            completions = list(map(vocabulary.get_word, self._rank_by_context(query, word_ids)))
        frequent_count = max(1, _COMPLETION_COUNT - len(completions))
        if vocabulary.find_word_id(prefix) >= 0 and self.is_findable(prefix):
            completions.append(prefix)
        by_frequency = select_top_k(vocabulary.counts[word_ids], _MAX_COMPLETION_CANDIDATES)
        candidates = map(vocabulary.get_word, word_ids[by_frequency].tolist())
        completions += islice(filter(self.is_findable, candidates), frequent_count)
        return list(dict.fromkeys(completions))

    def _rank_by_context(self, query: ParsedQuery, word_ids: Array) -> list[int]:
        """Return those of the ascending `word_ids` that score best in the top hits for `query`."""
        passage_ids, scores = self._bm25.find_top_k(
            query, self._doc_id_sets, _CONTEXT_PASSAGE_COUNT
        )
        order = passage_ids.argsort()
        tokens, offsets = self._bm25.reader.read_tokens(passage_ids[order])
        indices = word_ids.searchsorted(tokens).clip(max=len(word_ids) - 1)
        # The fourth power lets one passage with all query words outweigh many partial matches.
        weights = np.repeat(scores[order] ** 4, np.diff(offsets)) * (word_ids[indices] == tokens)
        weights *= ~self._statistics.vocabulary.table.is_stop_word(tokens)
        totals = np.bincount(indices, weights, len(word_ids))
        best = select_top_k(totals, _COMPLETION_COUNT)
        return list(word_ids[best[totals[best] > 0]].tolist())


def _create_part_variants(parts: Sequence[QueryWord], total_weight: float) -> list[Variant]:
    """Divide the `total_weight` of a query word among `parts`, each capped at half its own."""
    return [
        Variant(part, VARIANT_WEIGHT * min(total_weight / len(parts), part.weights[0] / 2), ())
        for part in parts
    ]
