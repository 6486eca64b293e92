"""The list type for each type of result, so that an empty list still knows its columns."""

from simindex.results import (
    Cluster,
    Collocation,
    ConcordanceLine,
    Correction,
    Finding,
    Flow,
    Hits,
    Keyphrase,
    Keyword,
    Match,
    Neighbor,
    Suggestion,
    TextReuse,
)
from simindex.tabular import Columns, ResultGroups, ResultList


class Neighbors(ResultList[Neighbor]):
    __slots__ = ()
    _field_names = Neighbor._fields


class Suggestions(ResultList[Suggestion]):
    __slots__ = ()
    _field_names = Suggestion._fields


class Corrections(ResultList[Correction]):
    __slots__ = ()
    _field_names = Correction._fields


class Findings(ResultList[Finding]):
    __slots__ = ()
    _field_names = Finding._fields


class Collocations(ResultList[Collocation]):
    __slots__ = ()
    _field_names = Collocation._fields


class Keyphrases(ResultList[Keyphrase]):
    __slots__ = ()
    _field_names = Keyphrase._fields


class Keywords(ResultList[Keyword]):
    __slots__ = ()
    _field_names = Keyword._fields


class Concordance(ResultList[ConcordanceLine]):
    __slots__ = ()
    _field_names = ConcordanceLine._fields


class Flows(ResultList[Flow]):
    __slots__ = ()
    _field_names = Flow._fields


class Matches(ResultList[Match]):
    __slots__ = ()
    _field_names = Match._fields


class TextReuses(ResultList[TextReuse]):
    __slots__ = ()
    _field_names = TextReuse._fields


class Clusters(ResultList[Cluster]):
    __slots__ = ()
    _field_names = Cluster._fields


class Completions(ResultList[str]):
    __slots__ = ()
    _field_names = ("text",)

    def _get_columns(self) -> Columns:
        return {"text": list(self)}


class NeighborLists(ResultGroups[Neighbors]):
    __slots__ = ()
    _group_type = Neighbors


class SuggestionLists(ResultGroups[Suggestions]):
    __slots__ = ()
    _group_type = Suggestions


class HitLists(ResultGroups[Hits]):
    __slots__ = ()
    _group_type = Hits


class DuplicateGroups(ResultGroups[Hits]):
    __slots__ = ()
    _group_type = Hits
    _position_column = "group"
