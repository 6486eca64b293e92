"""Translation of a syntax tree into the Boolean constraint that every hit must satisfy."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from simindex.analysis.terms import is_contracted_negation
from simindex.analysis.tokenizer import iter_query_variants, split_unspaced_word, tokenize
from simindex.codecs.value_encoding import format_value
from simindex.errors import InputError
from simindex.runtime.arrays import Array
from simindex.search.query.constraints import (
    ConjunctionQuery,
    Constraint,
    DisjunctionQuery,
    FilterQuery,
    PhraseQuery,
)
from simindex.search.query.expansion import QueryExpander
from simindex.search.query.predicates import EqualsIgnoreCasePredicate, PrefixPredicate
from simindex.search.query.syntax import Group, Leaf, Node, Text
from simindex.search.scoring.bm25 import Bm25Scorer
from simindex.search.statistics import QueryWord

# Each required word costs a pass over its postings.
MAX_REQUIRED_WORDS = 1024


class ConstraintBuilder:
    """Builds the constraint of one query. With `match_all`, unmarked words are required."""

    def __init__(self, bm25: Bm25Scorer, expander: QueryExpander, match_all: bool) -> None:
        self._bm25 = bm25
        self._statistics = bm25.statistics
        self._expander = expander
        self._match_all = match_all
        self._required_word_count = 0

    def build_group(self, group: Group, require_any: bool) -> Constraint | None:
        """Return the constraint of `group`. Optional words alone give None unless `require_any`."""
        optional = [node for node in group.plain if not self._is_stop_text(node)]
        if not (optional or group.must or group.should):
            optional = list(group.plain)
        required = self._build_nodes([*group.must, *(optional if self._match_all else ())], True)
        if group.should:
            required.append(DisjunctionQuery(self._build_nodes(group.should, True)))
        if not required and (require_any or group.must_not):
            clauses = self._build_nodes(optional, False)
            required = [DisjunctionQuery(clauses)] if clauses else []
        excluded = self._build_nodes(group.must_not, True)
        return ConjunctionQuery(required, excluded) if required or excluded else None

    def build_text(self, leaf: Text, require_all: bool, skip_stop_words: bool) -> Constraint | None:
        """Return a constraint for all or any words of `leaf`. A variant can replace a word."""
        finished_text, prefix = leaf.split_prefix()
        field, tokens = leaf.searched_field, tokenize(finished_text)
        words = {word.text: word for word in self._get_required_words(tokens)}
        if skip_stop_words and (prefix or not all(word.is_stop for word in words.values())):
            words = {text: word for text, word in words.items() if not word.is_stop}
        forms = {text: self._build_forms(word, field, require_all) for text, word in words.items()}
        for pair in pairwise(tokens):
            if compound := self._statistics.find_compound(*pair):
                for text in forms.keys() & pair:
                    forms[text].append(PhraseQuery(compound.terms[:1], field))
        for originals, replacements in iter_query_variants(finished_text):
            variants = list(map(self._statistics.get_word, replacements))
            if not all(word.is_stop for word in variants):  # "U.S." must not match "us".
                terms = [PhraseQuery(word.terms[:1], field) for word in variants]
                for text in forms.keys() & originals:
                    forms[text].append(ConjunctionQuery(terms))
        clauses = [
            choices[0] if len(choices) == 1 else DisjunctionQuery(choices)
            for choices in forms.values()
        ]
        if prefix:
            clauses.append(PhraseQuery((), field, self._find_prefix_ids(prefix)))
        if len(clauses) > 1:
            return ConjunctionQuery(clauses) if require_all else DisjunctionQuery(clauses)
        return clauses[0] if clauses else None

    def _is_stop_text(self, node: Node) -> bool:
        if not isinstance(node, Text) or node.prefix:
            return False
        return self._statistics.vocabulary.stop_words.issuperset(tokenize(node.text))

    def _build_nodes(self, nodes: Sequence[Node], require_all: bool) -> list[Constraint]:
        constraints = (
            self.build_group(node, require_any=True)
            if isinstance(node, Group)
            else self._build_leaf(node, require_all)
            for node in nodes
        )
        return [constraint for constraint in constraints if constraint]

    def _build_leaf(self, leaf: Leaf, require_all: bool) -> Constraint | None:
        if not leaf.is_searched(self._bm25.field_weights):
            field = leaf.field or ""
            if leaf.prefix:
                return FilterQuery(PrefixPredicate(field, (leaf.text,), ignore_case=True))
            return FilterQuery(EqualsIgnoreCasePredicate(field, (format_value(leaf.text),)))
        if isinstance(leaf, Text):
            return self.build_text(leaf, require_all, skip_stop_words=False)
        finished_text, prefix = leaf.split_prefix()
        words = self._get_required_words(tokenize(finished_text))
        last_word_ids = self._find_prefix_ids(prefix) if prefix else None
        phrase = PhraseQuery([word.terms[0] for word in words], leaf.searched_field, last_word_ids)
        # All negations share their first term, but "can't" in quotes must not match "didn't".
        negations = [
            PhraseQuery(word.terms[-1:], leaf.searched_field)
            for word in words
            if is_contracted_negation(word.text)
        ]
        if negations:
            return ConjunctionQuery([phrase, *negations])
        return phrase if words or prefix else None

    def _build_forms(
        self, word: QueryWord, field: str | None, require_all: bool
    ) -> list[Constraint]:
        """Return the ways to match `word`: itself, another spelling, or all or any of its parts."""
        whole, *parts = (PhraseQuery([term], field) for term in word.terms)
        forms: list[Constraint] = [whole]
        for text in self._expander.find_alternatives(word):
            forms.append(PhraseQuery(self._statistics.get_word(text).terms[:1], field))
        if halves := self._expander.split_compound(word):
            forms.append(PhraseQuery([half.terms[0] for half in halves], field))
        if not require_all:
            forms += parts
        elif parts and not split_unspaced_word(word.text):
            # In a script without spaces, the two characters of a bigram must be adjacent.
            forms.append(ConjunctionQuery(parts))
        return forms

    def _get_required_words(self, tokens: list[str]) -> list[QueryWord]:
        self._required_word_count += len(tokens)
        if self._required_word_count > MAX_REQUIRED_WORDS:
            raise InputError(
                f"a query whose words must match can have up to {MAX_REQUIRED_WORDS:,} words; "
                "shorten it, or search without match='all', syntax, count, facets and sort"
            )
        return self._statistics.get_words(tokens)

    def _find_prefix_ids(self, prefix: str) -> Array:
        return np.sort(self._statistics.vocabulary.find_ids_by_prefix(prefix))
