"""The validated options of a search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isnan
from numbers import Real
from typing import Any, Literal, TypedDict, get_args

from simindex.errors import InputError, InputTypeError
from simindex.settings import validate_choice, validate_int

Mode = Literal["hybrid", "vector", "keyword", "wmd"]
MODES: tuple[Mode, ...] = get_args(Mode)
Match = Literal["any", "all"]
Where = Mapping[str, Any] | None
# Takes a query and passage texts, and returns a score for each text: higher is more relevant.
Reranker = Callable[[str, list[str]], Sequence[float]]


class SearchOptions(TypedDict, total=False):
    """The options of `Index.search` that all queries of a batch can share."""

    mode: Mode
    where: Where
    min_score: float | None
    rerank: str | Reranker | None
    candidates: int
    exact: bool
    correct: bool
    per_document: int
    explain: bool
    syntax: bool
    match: Match | None
    prefix: bool
    sort: str | Sequence[str] | None
    offset: int
    facets: str | Sequence[str] | None
    count: bool


@dataclass(slots=True)
class SearchRequest:
    """The parameters of `Index.search` after the query, in the same order."""

    topn: int = 10
    mode: Mode = "hybrid"
    where: Where = None
    min_score: float | None = None
    rerank: str | Reranker | None = None
    candidates: int = 100
    exact: bool = False
    correct: bool = True
    per_document: int = 0
    explain: bool = False
    syntax: bool = False
    match: Match | None = None
    prefix: bool = False
    sort: str | Sequence[str] | None = None
    offset: int = 0
    facets: str | Sequence[str] | None = None
    count: bool = False
    vector: Any = None
    # Whether the result depends on every match, and not only on the top ones.
    needs_all_matches: bool = field(init=False)
    # The number of hits up to the end of the requested page.
    page_end: int = field(init=False)

    def __post_init__(self) -> None:
        self.needs_all_matches = bool(self.count or self.facets or self.sort)
        self.topn = validate_int("topn", self.topn, 0 if self.count or self.facets else 1)
        self.candidates = validate_int("candidates", self.candidates, 1)
        self.offset = validate_int("offset", self.offset, 0)
        self.page_end = self.offset + self.topn
        if self.per_document in (None, False, True):
            self.per_document = 1 if self.per_document else 0
        else:
            self.per_document = validate_int("per_document", self.per_document, 0)
        validate_choice("mode", self.mode, MODES)
        if self.match is None:
            self.match = "all" if self.needs_all_matches else "any"
        else:
            validate_choice("match", self.match, get_args(Match))
        if self.rerank not in (None, "wmd") and not callable(self.rerank):
            from simindex.measures import TEXT_SIMILARITIES

            validate_choice("rerank", self.rerank, ["wmd", *TEXT_SIMILARITIES])
        min_score = self.min_score
        if min_score is not None and (not isinstance(min_score, Real) or isnan(min_score)):
            raise InputError(f"min_score must be a number, not {min_score!r}")


def create_batch_request(topn: int, options: SearchOptions) -> SearchRequest:
    """Return the request of `Index.search_many`, which takes only `SearchOptions`."""
    request = SearchRequest(topn, **options)
    if request.vector is not None:
        raise InputTypeError(
            "search_many does not take vector, because each query needs its own; "
            "call search(query, vector=...) for each query"
        )
    return request
