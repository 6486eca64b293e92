"""The query planner: every choice of how a search is executed, as pure functions.

`plan_query` chooses the scorer, the rescorer and the collector. The two choices that depend on how
many passages of a segment remain, `should_look_up_passages` and `select_vector_scan`, are made
for each segment during execution.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from simindex.analysis.tokenizer import has_unspaced_letter
from simindex.search.query.constraints import ConjunctionQuery, Constraint, PhraseQuery
from simindex.search.query.parsed_query import ParsedQuery
from simindex.search.request import Mode, SearchRequest
from simindex.storage.manifest import SegmentManifest

# The first round of an approximate scorer asks for this many hits.
_FIRST_ROUND_SIZE = 10
# Above this many hits per query, the heaps of a batch cost more than batching saves.
_MAX_BATCHED_HITS = 100
# Up to this `per_document`, BM25 applies the limit too. Above, only the collector does.
_MAX_RETRIEVAL_LIMIT = 16
# MaxScore may look up each posting in all other terms. With more terms than this, scoring
# document at a time is faster.
_MAX_PRUNED_TERMS = 24
# Listed passages are looked up one by one below this fraction of a segment. Above, pruning wins.
_MAX_LOOKUP_FRACTION = 1 / 16
# Up to this many passages, computing their cosines is faster than a FAISS search or a full scan.
_MAX_DIRECT_VECTORS = 2000
# To retrieve more than this fraction of the allowed passages, a full scan is faster than FAISS.
_MAX_ANN_FRACTION = 0.05
# A longer query is a text to compare, not a string to find.
_MAX_WHOLE_STRING_TOKENS = 64

Rescorer = Literal["wmd", "measure", "function"]
# "top_hits" returns the passages that the scorer retrieves. "all_matches" appends the matches that
# it gives no score, in index order. "sorted" orders all matches by `request.sort`.
Collector = Literal["top_hits", "all_matches", "sorted"]
VectorScan = Literal["ann", "int8", "direct", "exact"]


class IndexProfile(NamedTuple):
    """The properties of a snapshot that plans depend on."""

    has_labels: bool  # titles, headings or searched fields
    has_context: bool  # see `Bm25Scorer`
    has_split_documents: bool  # whether some document has several passages
    has_dense_vectors: bool  # from an encoder or the user
    has_encoder: bool
    has_ann_index: bool
    hides_blank_passages: bool  # An encoder embeds even an empty text, which must not be a hit.
    word_vector_count: int


class Bm25Plan(NamedTuple):
    """How `Bm25Scorer` retrieves passages. Every algorithm is exact."""

    algorithm: Literal["max_score", "by_document", "conjunction"]
    uses_context: bool = False  # BM25F over sections, documents and labels, or else plain BM25
    max_per_document: int = 0  # 0 for no limit
    required_phrases: Sequence[Sequence[int]] = ()  # as term ids; a word is a phrase of one


class QueryPlan(NamedTuple):
    """How to execute one query.

    Attributes:
        matches_nothing: The index knows none of the query's words.
        excludes_blank: Passages without words cannot be hits.
        prefilter: A constraint to evaluate before scoring.
        scorer: None if there is nothing to score by.
        bm25: How that scorer retrieves by keywords, if it does.
        exact: Whether that scorer must not use an ANN index.
        rescorer: What reorders the scorer's top `request.candidates`, if anything.
        collector: What selects and orders the hits.
        first_round_size: None if the top k are always a prefix of the top k + 1. Otherwise the
            collector requests hits in rounds, and this many in the first.
        prefers_whole_string: Passages with the whole query, in a script without spaces, rank first.
        is_batchable: Queries with equal plans can share their kernel calls.
    """

    matches_nothing: bool
    excludes_blank: bool
    prefilter: Constraint | None
    scorer: Mode | None
    bm25: Bm25Plan
    exact: bool
    rescorer: Rescorer | None
    collector: Collector
    first_round_size: int | None
    prefers_whole_string: bool
    is_batchable: bool


_MAX_SCORE_PLAN = Bm25Plan("max_score")


def plan_query(
    text: str | None,
    query: ParsedQuery,
    request: SearchRequest,
    index: IndexProfile,
    is_stored_document: bool = False,
) -> QueryPlan:
    """Return the plan for `query`, which was parsed from `text`.

    With `is_stored_document`, the query is a document's text, which may be empty.
    """
    has_vector, constraint = request.vector is not None, query.constraint
    mode: Mode = "vector" if has_vector and not (text or is_stored_document) else request.mode
    is_match_all = text is None or (request.needs_all_matches and not text.strip())
    # BM25 finds out by itself that no word is indexed, but a count would include every passage.
    needs_known_word = mode != "keyword" or request.needs_all_matches
    matches_nothing = needs_known_word and not (
        is_match_all or constraint or has_vector or _can_retrieve(query, mode, index)
    )

    collector: Collector = "all_matches" if is_match_all or constraint else "top_hits"
    rescorer, exact = _select_rescorer(request) if request.rerank else None, request.exact
    if request.sort:
        # Only the hits of the page are scored, so each needs a score of its own.
        collector, rescorer, exact = "sorted", None, True
        mode = "keyword" if query.words else "vector"
    scorer = mode if query.words or has_vector else None

    if constraint and (phrases := _find_required_phrases(query, mode, request, index)):
        bm25 = Bm25Plan("conjunction", required_phrases=phrases)
        constraint, collector = None, "top_hits"
    else:
        uses_context = index.has_context if mode == "hybrid" else index.has_labels
        limit = request.per_document if index.has_split_documents else 0
        if not 0 < limit <= _MAX_RETRIEVAL_LIMIT or mode not in ("keyword", "hybrid"):
            limit = 0
        elif mode == "hybrid":
            limit += 1  # The other features may prefer BM25's runner-up.
        bm25 = plan_bm25(query, uses_context, limit)

    if rescorer:
        first_round_size: int | None = request.candidates
    elif mode == "hybrid" or (mode == "vector" and index.has_ann_index and not exact):
        first_round_size = _FIRST_ROUND_SIZE
    else:
        first_round_size = None

    prefers_whole_string = (
        has_unspaced_letter(query.text)
        and scorer in ("keyword", "hybrid")
        and not (rescorer or request.sort or is_stored_document)
        and len(query.sequence) <= _MAX_WHOLE_STRING_TOKENS
    )
    # The scorer must take batches, and the collector must finish in one round for every query.
    is_batchable = (
        scorer in ("keyword", "hybrid")
        and collector == "top_hits"
        and not prefers_whole_string
        and request.page_end <= (first_round_size or _MAX_BATCHED_HITS)
        and not (rescorer or request.per_document or request.explain or request.needs_all_matches)
    )
    excludes_blank = index.hides_blank_passages and not is_match_all
    return QueryPlan(
        matches_nothing, excludes_blank, constraint, scorer, bm25, exact, rescorer, collector,
        first_round_size, prefers_whole_string, is_batchable,
    )  # fmt: skip


def plan_bm25(query: ParsedQuery, uses_context: bool, max_per_document: int = 0) -> Bm25Plan:
    """Return the plan for retrieving by a query's words, with no required phrases."""
    if not (uses_context or max_per_document):
        term_count = len(query.variants)
        for word in query.content_words:
            term_count += len(word.terms)
        if term_count <= _MAX_PRUNED_TERMS:
            return _MAX_SCORE_PLAN
    return Bm25Plan("by_document", uses_context, max_per_document)


def should_look_up_passages(listed_count: int, segment: SegmentManifest) -> bool:
    """Return whether to score a list of passages one by one, instead of running MaxScore."""
    return listed_count < _MAX_LOOKUP_FRACTION * segment.passage_count


def select_vector_scan(
    allowed_count: int, segment: SegmentManifest, k: int, exact: bool
) -> VectorScan:
    """Return how to find the k nearest of `allowed_count` passages in a segment.

    "ann" searches the FAISS index, and "int8" scans the quantized vectors of a small segment.
    "direct" computes the cosines of the allowed passages, and "exact" those of all passages.
    """
    is_few = allowed_count <= _MAX_DIRECT_VECTORS
    if not exact and not segment.calibration:
        return "direct" if segment.is_dense else "int8"
    if not exact and not is_few and k < allowed_count * _MAX_ANN_FRACTION:
        return "ann"
    return "direct" if is_few else "exact"


def _can_retrieve(query: ParsedQuery, mode: Mode, index: IndexProfile) -> bool:
    """Return whether the index, or else its encoder, knows any of a query's words."""
    if index.has_encoder and mode in ("hybrid", "vector"):
        return bool(query.words)
    return query.is_known(index.word_vector_count)


def _select_rescorer(request: SearchRequest) -> Rescorer:
    if request.rerank == "wmd":
        return "wmd"
    return "measure" if isinstance(request.rerank, str) else "function"


def _find_required_phrases(
    query: ParsedQuery, mode: Mode, request: SearchRequest, index: IndexProfile
) -> list[Sequence[int]]:
    """Return the query's constraint as phrases, if plain BM25 can enforce it while it retrieves."""
    if request.needs_all_matches or mode not in ("keyword", "hybrid") or index.has_labels:
        return []
    if request.per_document and index.has_split_documents:
        return []
    # Hybrid search qualifies only where it would take no candidates from the vectors.
    is_hybrid = mode == "hybrid"
    has_dense_signal = index.has_dense_vectors or request.vector is not None
    if is_hybrid and (index.has_context or has_dense_signal or not index.has_ann_index):
        return []
    phrases, pending = [], [query.constraint]
    while pending:
        match pending.pop():
            case ConjunctionQuery() as conjunction if not conjunction.excluded:
                pending += conjunction.clauses
            case PhraseQuery(field=None, last_word_ids=None) as phrase:
                phrases.append(phrase.terms)
            case _:
                return []
    # Every match must get a positive score, and optional words would need vector candidates.
    required_terms = {term_id for terms in phrases for term_id in terms}
    is_required = [word.terms[0] in required_terms for word in query.content_words]
    return phrases if any(is_required) and (all(is_required) or not is_hybrid) else []
