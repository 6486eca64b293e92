"""From query text to a `ParsedQuery`: syntax, spelling correction, expansion and constraints."""

from collections.abc import Iterator

from simindex.analysis.tokenizer import tokenize
from simindex.runtime.patterns import define_unicode_pattern
from simindex.search.index_reader import DocIdSet, IndexReader
from simindex.search.query.constraint_builder import ConstraintBuilder
from simindex.search.query.expansion import QueryExpander
from simindex.search.query.parsed_query import ParsedQuery, analyze_query
from simindex.search.query.syntax import (
    Group,
    Leaf,
    Node,
    Phrase,
    Text,
    format_words,
    parse_syntax,
    split_last_word,
)
from simindex.search.request import SearchRequest
from simindex.search.scoring.bm25 import Bm25Scorer
from simindex.spelling.speller import Speller

# Matched backwards from the end: a letter or digit with its vowel signs, accents and joiners.
_WORD_END = define_unicode_pattern(r"(?r)[\p{L}\p{N}][\p{M}\u200c\u200d]*")


class QueryParser:
    """Parses the queries of one request, for the passages in `doc_id_sets`."""

    def __init__(
        self,
        reader: IndexReader,
        bm25: Bm25Scorer,
        speller: Speller,
        request: SearchRequest,
        doc_id_sets: list[DocIdSet],
    ) -> None:
        self._reader = reader
        self._bm25 = bm25
        self._speller = speller
        self._request = request
        self._expander = QueryExpander(bm25, speller if request.correct else None, doc_id_sets)

    def parse(self, text: str) -> ParsedQuery:
        """Return the parsed form of `text` under the request's options."""
        request = self._request
        # A trailing space or punctuation mark finishes the last word.
        is_unfinished = request.prefix and _WORD_END.match(text) is not None
        if request.syntax:
            return self._parse_with_syntax(text, is_unfinished)
        finished_text, prefix = split_last_word(text) if is_unfinished else (text, "")
        tokens = tokenize(finished_text)
        searched_text = self._correct_text(finished_text, tokens)
        is_corrected = searched_text != finished_text
        query = analyze_query(
            searched_text, self._bm25.statistics, None if is_corrected else tokens
        )
        query = self._expander.expand_query(query, (prefix,) if prefix else ())
        match_all = request.match == "all"
        has_constraint = (match_all or request.needs_all_matches) and (query.words or prefix)
        if not (has_constraint or is_corrected or prefix):
            return query
        full_text, constraint = searched_text + text[len(finished_text) :], None
        if has_constraint:
            constraint = ConstraintBuilder(self._bm25, self._expander, match_all).build_text(
                Text(full_text, prefix=bool(prefix)), match_all, skip_stop_words=True
            )
        return query._replace(
            original_text=text, constraint=constraint, corrected=full_text if is_corrected else None
        )

    def _parse_with_syntax(self, text: str, is_unfinished: bool) -> ParsedQuery:
        field_names, wildcard = (
            [*self._reader.fields, *self._bm25.field_weights],
            "*" * is_unfinished,
        )
        tree = parse_syntax(text + wildcard, field_names)
        original_text = " ".join(leaf.text for leaf, _ in _iter_positive_leaves(tree))
        searched_text = self._correct_syntax(text, tree) if self._request.correct else text
        if searched_text != text:
            # Parsing again guarantees that `corrected` is the query that is searched.
            tree = parse_syntax(searched_text + wildcard, field_names)
        leaves = [leaf for leaf, _ in _iter_positive_leaves(tree) if self._is_searched(leaf)]
        parts = [leaf.split_prefix() for leaf in leaves]
        query = analyze_query(" ".join(finished for finished, _ in parts), self._bm25.statistics)
        query = self._expander.expand_query(query, [prefix for _, prefix in parts if prefix])
        builder = ConstraintBuilder(self._bm25, self._expander, self._request.match == "all")
        return query._replace(
            original_text=original_text,
            phrases=[leaf.text for leaf in leaves if isinstance(leaf, Phrase)],
            constraint=builder.build_group(tree, require_any=self._request.needs_all_matches),
            corrected=searched_text if searched_text != text else None,
        )

    def _correct_text(self, text: str, tokens: list[str]) -> str:
        if not self._request.correct:
            return text
        return self._speller.correct_query(text, tokens, self._expander.is_findable)

    def _correct_syntax(self, text: str, tree: Group) -> str:
        """Return `text`, of which `tree` is the syntax tree, with its spelling corrected.

        Phrases, prefixes, exclusions and the values of stored fields are never corrected.
        """
        edits = []
        for leaf, is_required in _iter_positive_leaves(tree):
            if isinstance(leaf, Text) and not leaf.prefix and self._is_searched(leaf):
                corrected = self._correct_text(leaf.text, tokenize(leaf.text))
                if corrected != leaf.text:
                    replacement = format_words(corrected, require_all=is_required)
                    edits.append((leaf.start, leaf.start + len(leaf.text), replacement))
        for start, end, replacement in sorted(edits, reverse=True):
            text = text[:start] + replacement + text[end:]
        return text

    def _is_searched(self, leaf: Leaf) -> bool:
        return leaf.is_searched(self._bm25.field_weights)


def _iter_positive_leaves(node: Node, is_required: bool = False) -> Iterator[tuple[Leaf, bool]]:
    """Yield each leaf that is not excluded, and whether a match of it needs all its words."""
    if not isinstance(node, Group):
        yield node, is_required
        return
    for child in *node.must, *node.should:
        yield from _iter_positive_leaves(child, is_required=True)
    for child in node.plain:
        yield from _iter_positive_leaves(child)
