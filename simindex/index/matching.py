"""Record matching and duplicates."""

from typing import Literal, get_args

from simindex.index.base import IndexBase
from simindex.result_lists import DuplicateGroups, Matches
from simindex.results import Hits
from simindex.search.request import Where
from simindex.settings import validate_choice, validate_int, validate_threshold
from simindex.sources.documents import Documents, convert_to_records

DuplicateMeasure = Literal["words", "fuzzy"]
_DEFAULT_WORD_COSINE = 0.9
_MAX_TOPN = 1000


class MatchingOperations(IndexBase):
    def find_matches(
        self,
        records: Documents,
        topn: int = 1,
        threshold: float | None = None,
        one_to_one: bool = False,
        where: Where = None,
    ) -> Matches:
        """Return the documents that denote the same thing as each of `records`.

        It tolerates typos, abbreviations, word order and joined words. The matches are in the
        order of `records`, best first for each. A record without a counterpart has none.

        Args:
            records: What `read` returns, or strings, dicts or `Document`s, as `build` takes them.
            topn: The maximum number of matches per record, up to 1,000.
            threshold: The minimum score of a match; 0.5 by default.
            one_to_one: Assign each document to at most one record, best scores first.
            where: A filter on the documents.

        >>> matches = index.find_matches(["printer needs tonner TK410", "Lost my badge"])
        >>> [(match.query_id, match.id) for match in matches]
        [('0', 'T-4')]
        """
        from simindex.analytics.matching.documents import match_documents
        from simindex.analytics.matching.matcher import DEFAULT_THRESHOLD

        state, topn = self._state, validate_int("topn", topn, 1, _MAX_TOPN)
        min_score = validate_threshold(threshold, DEFAULT_THRESHOLD)
        queries = convert_to_records(records, embeddings=state.settings.embeddings, is_build=True)
        fields = state.settings.field_weights
        return Matches(
            match_documents(state.reader, fields, queries, topn, min_score, one_to_one, where)
        )

    def duplicates(
        self,
        threshold: float | None = None,
        *,
        where: Where = None,
        against: Where = None,
        measure: DuplicateMeasure = "words",
    ) -> DuplicateGroups:
        """Return groups of near-duplicates, largest first, and each in the order of the index.

        Args:
            threshold: The minimum similarity; by default 0.9 for "words" and 0.5 for "fuzzy".
            where: A filter on the documents to compare.
            against: A filter for a reference set, such as training data. Each group then has a
                member of that set, followed by its duplicates outside the set.
            measure: With "words", each passage joins the group whose first passage has the most
                similar set of words, so keeping only the first loses no distinct content. With
                "fuzzy", whole documents are compared as in `find_matches`.

        >>> [[hit.id for hit in group] for group in index.duplicates(0.4)]
        [['T-1', 'T-4']]
        """
        validate_choice("measure", measure, get_args(DuplicateMeasure))
        state = self._state
        if measure == "words":
            from simindex.analytics.duplicates import find_duplicate_groups

            min_cosine = validate_threshold(threshold, _DEFAULT_WORD_COSINE)
            return DuplicateGroups(
                map(Hits, find_duplicate_groups(state.reader, min_cosine, where, against))
            )
        from simindex.analytics.matching.documents import find_fuzzy_duplicates
        from simindex.analytics.matching.matcher import DEFAULT_THRESHOLD

        min_score = validate_threshold(threshold, DEFAULT_THRESHOLD)
        fields = state.settings.field_weights
        return DuplicateGroups(
            map(Hits, find_fuzzy_duplicates(state.reader, fields, min_score, where, against))
        )
